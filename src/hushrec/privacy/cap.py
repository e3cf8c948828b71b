"""What a series of runs costs together, and whether a cap admits it.

A cap (E, D) fixes beforehand how D is divided: 0.9 D for the Gaussian part, 0.1 D for the runs' slacks.
Stopping when the sum of mu^2 would pass a fixed limit is sound for adaptively chosen runs (Smith and Thakurta,
"Fully Adaptive Composition for Gaussian Differential Privacy"); dividing D after the fact is not.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hushrec.privacy.accounting import (
    GAUSSIAN_PART,
    Cost,
    check_delta,
    check_epsilon,
    epsilon_for,
    mu_for,
    pure_epsilon_for,
)
from hushrec.privacy.periods import ALL_TIME, Calendar, Run, Window


@dataclass(frozen=True)
class Cap:
    """With a `period`, it holds anew for each period's rows. The methods that take costs are then about one period."""

    epsilon: float
    delta: float
    period: str | None = None

    def __post_init__(self) -> None:
        check_epsilon(self.epsilon, "--cap")
        if self.delta != 0:
            check_delta(self.delta)
        if self.period is not None:
            Calendar.checked(self.period)
        # NumPy's numbers would be compared in their own precision, and stored by SQLite as bytes.
        object.__setattr__(self, "epsilon", float(self.epsilon))
        object.__setattr__(self, "delta", float(self.delta))

    def accounts(self, runs: Sequence[Run]) -> dict[Window, list[Cost]]:
        """Each list of costs that has to keep within it."""
        return {ALL_TIME: [run.cost for run in runs]} if self.period is None else Calendar(self.period).costs(runs)

    def admits(self, runs: Sequence[Cost]) -> bool:
        if self.delta == 0:
            return all(run.delta == 0 for run in runs) and math.fsum(run.epsilon for run in runs) <= self.epsilon
        # A first run that fits only by its own guarantee is past the limit on mu^2, so nothing can follow it.
        alone = len(runs) == 1 and runs[0].epsilon <= self.epsilon and runs[0].delta <= self.delta
        return alone or self._mu_squared_left(runs) >= 0

    def epsilon_left(self, runs: Sequence[Cost], part: float = 1.0) -> float:
        """The largest epsilon that one more run, at the cap's delta, may have if it takes that `part` of the rest."""
        if self.delta == 0:
            return part * max(self.epsilon - math.fsum(run.epsilon for run in runs), 0.0)
        if not runs and part == 1:
            return self.epsilon
        return epsilon_for(math.sqrt(part * max(self._mu_squared_left(runs), 0.0)), GAUSSIAN_PART * self.delta)

    def pure_epsilon_left(self, runs: Sequence[Cost]) -> float:
        """Likewise for a pure run."""
        if self.delta == 0 or not runs:
            return self.epsilon_left(runs)
        return pure_epsilon_for(math.sqrt(max(self._mu_squared_left(runs), 0.0)))

    def _mu_squared_left(self, runs: Sequence[Cost]) -> float:
        if math.fsum(run.slack for run in runs) > (1 - GAUSSIAN_PART) * self.delta:
            return -math.inf
        return self._mu_squared - math.fsum(run.mu_squared for run in runs)

    @cached_property
    def _mu_squared(self) -> float:
        return mu_for(self.epsilon, GAUSSIAN_PART * self.delta) ** 2


def total_epsilon(runs: Sequence[Cost], delta: float) -> float:
    """The epsilon of all the runs together, at `delta`. It is a record, and can be less than a cap counts."""
    if any(run.epsilon == math.inf for run in runs):
        return math.inf
    if delta == 0:
        return math.fsum(run.epsilon if run.delta == 0 else math.inf for run in runs)
    gaussian_delta = min(GAUSSIAN_PART * delta, delta - math.fsum(run.slack for run in runs))
    total = epsilon_for(math.sqrt(math.fsum(run.mu_squared for run in runs)), gaussian_delta)
    if pure := [run.epsilon for run in runs if run.delta == 0]:
        return min(total, math.fsum(pure) + total_epsilon([run for run in runs if run.delta], delta))
    return min(total, runs[0].epsilon) if len(runs) == 1 and runs[0].delta <= delta else total
