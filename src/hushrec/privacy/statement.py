"""What a run promises, in words that a privacy officer can read."""

import math
import textwrap
from dataclasses import dataclass

from hushrec.privacy.ledger import Balance

UNIT = "person"
NOT_PRIVATE = "NOT PRIVATE: this model was trained with epsilon inf."
_RELATIONS = {
    "central": "add or remove one person's whole history",
    "federated": "replace all that one person contributes by zeros",
    "local": "swap one person's whole history for any other",
}
_OUTSIDERS = "Anyone who sees the model or other people's recommendations, whatever else they know."
_CURATOR = "Not from whoever runs the training, who reads the log."
_IN_GROUPS = "Each person answers once, with all of it. Of the people: "
_INSIDERS = {
    "pinned": "Also {coalition}, even if they lie. The mergers were helpers whose keys the devices pinned.",
    "elected": "Also {coalition}, if the server held its elections honestly: the mergers were devices that it elected.",
    "simulated": "Not from whoever ran this simulation, who read the log. Its noise is that which would hold against"
    " {coalition}.",
    "none": "Also {coalition}, even if it lies: each device randomised its own report.",
}


@dataclass(frozen=True)
class Parties:
    """The mergers of a federated run. Their `kind` is pinned, elected or simulated, or in a real local run none."""

    kind: str
    mergers: int
    colluders: int

    def __post_init__(self) -> None:
        if self.kind not in _INSIDERS:
            raise ValueError(f"there are no {self.kind} mergers")

    def __str__(self) -> str:
        if not self.mergers:
            return _INSIDERS[self.kind].format(coalition="the server")
        everyone = "the server and the " + ("merger" if self.mergers == 1 else f"{self.mergers} mergers")
        coalition = f"any one of {everyone}" if self.colluders == 1 else f"any {self.colluders} of {everyone} together"
        return _INSIDERS[self.kind].format(coalition=coalition)


@dataclass(frozen=True)
class Statement:
    """It travels in the model file, so it holds only declared options and functions of noisy sums."""

    trust: str
    epsilon: float
    delta: float
    person_column: str
    public: list[str]
    shares: dict[str, float]
    estimates: list[str]
    warnings: list[str]
    parties: Parties | None = None

    def __post_init__(self) -> None:
        if self.trust not in _RELATIONS:
            raise ValueError(f"there is no trust setting {self.trust}")

    @property
    def private(self) -> bool:
        return self.epsilon < math.inf

    @property
    def relation(self) -> str:
        return _RELATIONS[self.trust]

    def text(self, balance: Balance | None = None) -> str:
        """The statement, with what is left in the ledger if its `balance` is given."""
        title = "Privacy statement" if self.private else NOT_PRIVATE
        return "\n".join([title, *(paragraph(label, text) for label, text in self.clauses(balance))])

    def clauses(self, balance: Balance | None = None) -> list[tuple[str, str]]:
        rows = self._promise() if self.private else [("Protects", "Nobody. No noise was added. Do not publish it.")]
        rows.append(("Estimated", "; ".join(self.estimates) + "."))
        if balance is not None:
            rows += [("Ledger", balance.ledger), ("Spent", str(balance))]
        return rows + [("Warning", warning) for warning in self.warnings]

    def __str__(self) -> str:
        return self.text()

    def _promise(self) -> list[tuple[str, str]]:
        odds = f"{math.exp(self.epsilon):,.1f}" if self.epsilon < 14 else f"e^{self.epsilon:g}"
        guarantee = (
            f"Differential privacy with epsilon {self.epsilon:g} and delta {self.delta:g}: {self.relation}, and no"
            f" outcome becomes more than {odds} times as likely"
        ) + (f", apart from a probability of {self.delta:g}." if self.delta else ".")
        shares = [f"{share:.1%} on {purpose}" for purpose, share in self.shares.items()]
        if (unused := 1 - sum(self.shares.values())) > 1e-3:
            shares.append(f"{unused:.1%} charged but not used")
        return [
            ("Protects", f"Each person, with all of their rows. A person is one id in {self.person_column}."),
            ("From", f"{_OUTSIDERS} {self.parties or _CURATOR}"),
            ("Guarantee", guarantee),
            ("Public", f"Treated as known, and not protected: {'; '.join(self.public)}."),
            ("Budget", (_IN_GROUPS if self.trust == "local" else "") + "; ".join(shares) + "."),
        ]


def paragraph(label: str, text: str) -> str:
    return textwrap.fill(
        text,
        width=100,
        initial_indent=f"  {label:<11}",
        subsequent_indent=" " * 13,
        break_long_words=False,
        break_on_hyphens=False,
    )
