"""One run's budget, divided among its releases.

A release with a share s has noise of deviation 1 / (mu sqrt(s)), so it costs s mu^2. Shares may be chosen
from earlier releases; since they never total more than 1, the run costs at most the mu^2 that was charged.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.privacy import noise
from hushrec.privacy.accounting import Cost

# Shares that should total 1 may pass it by a rounding error. The noise is widened to pay for that.
_TOLERANCE = 1e-9


class Reading(NamedTuple):
    """A noisy sum, and the deviation of the noise in each of its values."""

    values: NDArray[np.float64]
    sigma: float

    def variances(self) -> NDArray[np.float64]:
        return np.full(self.values.shape, self.sigma**2)


class UnevenReading(Reading):
    """One whose noise differs from value to value. `sigma` is that of a usual one."""

    _variances: NDArray[np.float64]

    @classmethod
    def of(
        cls, values: NDArray[np.float64], variances: NDArray[np.float64], sigma: float | None = None
    ) -> UnevenReading:
        reading = cls(values, math.sqrt(variances.mean()) if sigma is None else sigma)
        reading._variances = variances
        return reading

    def variances(self) -> NDArray[np.float64]:
        return self._variances


@dataclass
class Release:
    """The right to publish one sum of contributions that were bounded on a grid of `steps`."""

    sigma: float
    steps: float
    used: bool = False

    def publish(self, total: NDArray[np.int64]) -> Reading:
        if self.used:
            raise RuntimeError("a release was published twice")
        self.used = True
        if self.sigma > 0:
            total = total + noise.gaussian(total.shape, self.sigma * self.steps)
        return Reading(total / self.steps, self.sigma)


class Shares(dict[str, float]):
    """What each purpose has taken of a run's budget, or of its people. It never totals more than the whole."""

    @property
    def left(self) -> float:
        return 1 - sum(self.values())

    def take(self, purpose: str, share: float) -> None:
        if not 0 < share <= self.left + _TOLERANCE:
            raise RuntimeError(f"a share of {share} for {purpose} does not fit in the run's budget")
        self[purpose] = self.get(purpose, 0.0) + float(share)


class Budget:
    """Hands out releases until the cost is used up, and remembers what each was for."""

    def __init__(self, cost: Cost, *, samples: bool = False) -> None:
        """One that `samples` people keeps half of the slack for that."""
        self.mu = math.sqrt(cost.mu_squared)
        self.shares = Shares()
        self._sampling_slack = cost.slack / 2 if samples else 0.0
        self._slack = cost.slack - self._sampling_slack

    def reserve(self, purpose: str, share: float) -> Release:
        self.shares.take(purpose, share)
        sigma = (1 + _TOLERANCE) / (self.mu * math.sqrt(share))
        return Release(sigma, noise.grid_steps(sigma))

    def take_rest(self, purpose: str) -> tuple[float, float]:
        """The mu of all that is left, and the slack for sampling."""
        self.shares.take(purpose, share := self.shares.left)
        slack, self._sampling_slack = self._sampling_slack, 0.0
        return self.mu * math.sqrt(share) / (1 + _TOLERANCE), slack

    def take_slack(self) -> float:
        """The probability with which one item selection may fail. It can be taken once."""
        slack, self._slack = self._slack, 0.0
        if slack == 0 and self.mu < math.inf:
            raise RuntimeError("the run has no slack left for selecting items")
        return slack
