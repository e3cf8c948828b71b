"""The coordinator's running estimate of each item's bias and factors, from noisy Newton steps."""

import numpy as np
from numpy.typing import NDArray

from hushrec.models.carrying import FORGETTING, ROUNDS, Earlier
from hushrec.models.memory import UNKNOWN, Matrix

# Variances here are in units of the variance of a rating's residual, so they suit any use of the scale.
_DRIFT = 3e-3  # how far an item's best value moves between rounds
_BIAS_PRIOR, _FACTOR_PRIOR = (0.055, 0.11), (0.017, 0.018)  # variance across items: a guess, and its deviation
_LEAST_VARIANCE = 6e-4
_FEW_RATINGS = 0.05  # the chance in a mean of twenty
_TREND_VARIANCE, _SLOPE_VARIANCE = 0.055, 0.02  # with popularity, and with each public feature


class ItemFilter:
    """A Kalman filter for each cell of the item table, and empirical Bayes across items."""

    def __init__(self, popularity: Matrix, rank: int, features: np.ndarray | None = None) -> None:
        trend = np.log(popularity) - np.average(np.log(popularity), weights=popularity)
        self.features = np.column_stack([np.ones(len(popularity)), trend, *([] if features is None else [features])])
        self.estimate = np.zeros((len(popularity), rank + 1))
        self.variance = np.full_like(self.estimate, UNKNOWN)
        self._earlier: Earlier | None = None

    def carry_on(self, earlier: Earlier, head: NDArray[np.intp], mu: float) -> Matrix:
        """In a run of that `mu`. Returns the table that the earlier one ended with."""
        self._earlier, self._rounds_known = earlier, ROUNDS * (earlier.mu / mu) ** 2 + 1e-9
        self.estimate, self.variance, table = earlier.memory.rows(head, self.estimate.shape[1])
        return table[:, : earlier.memory.estimate.shape[1]]

    def update(self, readings: Matrix, noise: Matrix, chance: Matrix, spread: float) -> Matrix:
        """The table after `readings` of its first columns, whose variance is `noise` from privacy, which averages
        out over rounds, plus `chance` from having few ratings, which does not.
        """
        width = readings.shape[1]
        estimate, variance = self.estimate[:, :width], self.variance[:, :width]
        if self._earlier is None:
            # Earlier readings of factors count for half, since people's own factors have moved.
            before = variance * np.r_[1, [2] * (width - 1)] + _DRIFT * spread**2
            gain = before / (before + noise)
        else:
            # A weak run overrates how sure it is. It cannot have known more than its budget would show now.
            before = np.maximum(variance, noise / self._rounds_known) * np.r_[1, [FORGETTING] * (width - 1)]
            before += _DRIFT * spread**2 * (self._earlier.widening == 1)
            self._rounds_known += 1
            gain = self._earlier.gain(before, noise, chance)
        gain = np.where(variance < UNKNOWN, np.minimum(gain, 0.9), 1)  # full steps would oscillate
        estimate += gain * (readings - estimate)
        variance[:] = (1 - gain) ** 2 * variance + gain**2 * noise
        if width > 1:
            # Turn to the principal axes, so that each can be shrunk by itself. A constant would only copy the
            # people's biases.
            precision = 1 / (_BIAS_PRIOR[0] * spread**2 + variance[:, 1] + chance[:, 1])
            centred = estimate[:, 1:] - precision @ estimate[:, 1:] / precision.sum()
            turn = np.linalg.eigh(centred.T @ (centred * precision[:, None] ** 2))[1][:, ::-1]
            estimate[:, 1:], variance[:, 1:] = centred @ turn, variance[:, 1:] @ turn**2
        return spread * _shrunk(estimate / spread, variance / spread**2, chance / spread**2, self.features)


def _shrunk(estimate: Matrix, noise: Matrix, chance: Matrix, features: Matrix) -> Matrix:
    """Pull each value toward its column's trend with the features, by its share of the column's real variance."""
    width, variance = estimate.shape[1], noise + chance
    guess, deviation = np.array([_BIAS_PRIOR, *[_FACTOR_PRIOR] * (width - 1)]).T
    ridge = np.diag(1 / np.r_[[_TREND_VARIANCE] * 2, [_SLOPE_VARIANCE] * (features.shape[1] - 2)])
    real, trend = guess, np.zeros_like(estimate)
    for _ in range(3):
        precision = 1 / (real + variance)
        normal = np.array([(features.T * column) @ features for column in precision.T]) + ridge
        trend = features @ np.linalg.solve(normal, ((precision * estimate).T @ features)[:, :, None])[:, :, 0].T
        # An item of few ratings is far less of a full step than its mass suggests, and would hide the real variance.
        information = (precision * _FEW_RATINGS / (_FEW_RATINGS + chance)) ** 2 / 2
        excess = np.einsum("ij,ij->j", information, (estimate - trend) ** 2 - variance)
        real = np.maximum((excess + guess / deviation**2) / (information.sum(axis=0) + deviation**-2), _LEAST_VARIANCE)
    return trend + (estimate - trend) * real / (real + 0.77 * noise + chance)
