"""Who takes part in a federated run, beside the server and the devices."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import ClassVar, Literal

from hushrec.errors import InputError
from hushrec.options import check_whole
from hushrec.privacy.statement import Parties
from hushrec.privacy.terms import MOST_MERGERS, noise_ratio

_MOST_DROPOUT = 0.95
# Elected mergers vanish as devices do, so such a run holds back enough to ask even its last round again.
_HELD_BACK = 0.15


@dataclass(frozen=True)
class Federation:
    """`dropout` is the share of devices that a simulation leaves out of each round."""

    trust: ClassVar[str] = "federated"
    kind: Literal["pinned", "elected", "simulated"]
    mergers: int
    colluders: int
    dropout: float = 0.0

    def __post_init__(self) -> None:
        check_whole("The number of mergers", self.mergers, MOST_MERGERS)
        if not isinstance(self.colluders, Integral) or not 1 <= self.colluders <= self.mergers:
            raise InputError(
                f"--colluders must be a whole number from 1 to the number of mergers, {self.mergers}, not"
                f" {self.colluders!r}. It counts the server, and one party has to be honest."
            )
        if not isinstance(self.dropout, Real) or not 0 <= self.dropout <= _MOST_DROPOUT:
            raise InputError(f"--dropout is a share from 0 to {_MOST_DROPOUT}, such as 0.2, not {self.dropout!r}.")
        # NumPy's numbers cannot be put in a message.
        object.__setattr__(self, "mergers", int(self.mergers))
        object.__setattr__(self, "colluders", int(self.colluders))

    @property
    def simulated(self) -> bool:
        return self.kind == "simulated"

    @property
    def planned_share(self) -> float:
        """How much of the budget a run spends if it loses no round."""
        return 1 - _HELD_BACK if self.kind == "elected" else 1.0

    def effective_mu(self, mu: float) -> float:
        """The mu at which a curator's sums would be as noisy as this federation's. Models plan by it."""
        return mu * math.sqrt(self.planned_share) / noise_ratio(self.mergers, self.colluders)

    def parties(self) -> Parties:
        return Parties(self.kind, self.mergers, self.colluders)
