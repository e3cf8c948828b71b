"""What the coordinator of `mf` infers from its small noisy sums. Each estimate has a safe value to fall back on."""

from typing import NamedTuple

import numpy as np

from hushrec.models.memory import Matrix
from hushrec.models.mf.queries import MOMENT_WEIGHT
from hushrec.privacy.budget import Reading

FACTOR_SIZE = 0.625  # of a whitened factor in the gradient, beside 1 for the bias
_FACTOR_RIDGE = 0.77


class Spreads(NamedTuple):
    """Deviations of a rating's residual and of people's biases."""

    residual: float = 0.45
    bias: float = 0.7
    variance: float = 0.2  # of a residual; more than the square of its mean deviation, if people differ

    def ridge(self, rank: int) -> Matrix:
        return self.residual**2 * np.r_[self.bias**-2, [_FACTOR_RIDGE] * rank]


class FadingAverage:
    """Readings averaged by their shares of the budget, with the older ones fading."""

    def __init__(self, fading: float) -> None:
        self._fading, self._weight, self._total = fading, 0.0, np.zeros(1)

    def add(self, reading: Reading, share: float) -> Reading:
        self._total = self._fading * self._total + share * reading.values
        self._weight = self._fading * self._weight + share
        return Reading(self._total / self._weight, reading.sigma * np.sqrt(share / self._weight))


def shape_of_histories(popularity: Reading, people: float) -> tuple[float, float]:
    """The mean square root of a history's length, and the popularity of a typical rated item."""
    values, sigma = popularity
    doubt = len(values) * sigma**2 / 25  # the root is 5, give or take 5, until measured
    root_length = float(np.clip((values.sum() * people + 5 * doubt) / (people**2 + doubt), 1, 30))
    squares = values @ values - (len(values) + 2 * np.sqrt(len(values))) * sigma**2
    return root_length, max(squares / (root_length * people), 0.1)


def estimate_spreads(sums: Reading, people: float) -> Spreads:
    """The residual's is two deviations of the noise too low, so that in doubt a model is each person's own mean."""
    (residuals, half_count, biases, squares), doubt = sums.values[0], 2 * sums.sigma + 1e-9
    count = max(2 * half_count, 0) + doubt
    residual = float(np.clip((residuals - doubt) / count, 0.01, 1))
    bias = (biases + doubt * Spreads().bias) / (people + doubt)
    return Spreads(residual, float(np.clip(bias, residual / 4, 1)), max((squares - doubt) / count, residual**2))


def raters(spreads: Reading) -> float:
    """How many people are surely behind those sums."""
    return float(2 * (spreads.values[0, 1] - 2 * spreads.sigma))


def estimate_mass(measured: Reading, popularity: Reading, weights: Matrix) -> Matrix:
    """The weight that each item got: as measured, and as its popularity suggests."""
    guess, noise = popularity.values * weights, measured.sigma**2 + 1e-12
    clear = guess * (popularity.values > 2 * popularity.sigma)
    ratio = np.clip((clear @ measured.values + 2.8 * noise) / (clear @ guess + 4 * noise), 0.01, 2)
    doubt = ratio**2 * ((popularity.sigma * weights) ** 2 + (0.2 * guess) ** 2) + 1e-12
    variance = 1 / (1 / noise + 1 / doubt)
    return np.maximum(variance * (measured.values / noise + ratio * guess / doubt), 0.5 * np.sqrt(variance) + 0.01)


def relative_mass(measured: Reading, expected: Matrix) -> Matrix:
    """An item rated by people with marked tastes is more curved than most, and a usual step would overshoot."""
    doubt = (expected / 2) ** 2
    return np.maximum(1 + (measured.values / expected - 1) * doubt / (doubt + measured.sigma**2), 0.3)


def root_of_moments(sums: Reading, rank: int, bound: float) -> Matrix:
    """The square root of the second moments of people's factors, shrunk toward what whitening aimed for."""
    moments, pretend = sums.values.reshape(rank + 1, rank + 1), 8 * sums.sigma * np.sqrt(rank * (rank + 1)) + 1e-9
    measured = (moments + moments.T)[1:, 1:] / 2 * (bound * MOMENT_WEIGHT) ** 2
    values, axes = np.linalg.eigh(
        (measured + pretend * FACTOR_SIZE**2 * np.eye(rank)) / (max(moments[0, 0], 0) + pretend)
    )
    return axes * np.sqrt(np.maximum(values, 0.4 * max(values.mean(), 0.3))) @ axes.T
