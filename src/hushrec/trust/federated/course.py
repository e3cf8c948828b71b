"""The server's side of a run: turn a model's rounds into calls, and noisy sums into its next round."""

import hashlib
from collections.abc import Sequence

from hushrec.errors import BudgetError
from hushrec.models.rounds import Rounds
from hushrec.privacy.budget import Budget, Reading
from hushrec.privacy.terms import Table, Terms, choose_grid
from hushrec.trust.federated.federation import Federation
from hushrec.trust.federated.messages import Call
from hushrec.trust.messages import pack

_USUAL_DEVICES = 2**16
_LEAST_SCALE = 0.1


def room_for(devices: int) -> int:
    """A cap on a round's devices. It is coarse, so that the grid says nothing of their exact number."""
    return max(_USUAL_DEVICES, 1 << (devices - 1).bit_length())


class Course[Result]:
    """After each `call` comes `advance` or `lose`, until there is a `result`."""

    def __init__(self, rounds: Rounds[Result], budget: Budget, federation: Federation, run: bytes) -> None:
        self.current = next(rounds)
        self.result: Result | None = None
        self.calls = self.lost = 0
        self._rounds, self._budget, self._colluders, self._run = rounds, budget, federation.colluders, run
        self._scale, self._planned = federation.planned_share, 1.0

    def call(self, mergers: Sequence[bytes], most_devices: int) -> Call:
        if self._scale < _LEAST_SCALE:
            raise BudgetError("Too little of the run's budget is left to ask the lost round again. Start a new run.")
        sums = self.current.sums
        sigmas = [self._budget.reserve(part.purpose, part.share * self._scale).sigma for part in sums.values()]
        bits, grid = choose_grid(sigmas, most_devices, len(mergers), self._colluders)
        tables = tuple(
            Table(name, int(part.rows or 0), int(part.columns), float(sigma), steps)
            for (name, part), sigma, steps in zip(sums.items(), sigmas, grid, strict=True)
        )
        self.calls += 1
        public = pack(self.current.public)
        terms = Terms(
            run=self._run,
            number=self.calls,
            query=self.current.query,
            public=hashlib.sha256(public).digest(),
            tables=tables,
            bits=bits,
            most_devices=most_devices,
            mergers=tuple(mergers),
            colluders=self._colluders,
        )
        return Call(terms, public)

    def advance(self, readings: dict[str, Reading]) -> None:
        self._planned -= sum(part.share for part in self.current.sums.values())
        try:
            self.current = self._rounds.send(readings)
        except StopIteration as finished:
            self.result = finished.value

    def lose(self) -> None:
        """The round stays charged. It is asked again, and it and the later ones share what is left."""
        self.lost += 1
        self._scale = min(self._scale, self._budget.shares.left / self._planned)
