"""The coordinator's running estimate of the leading axes of taste, from noisy readings."""

import numpy as np
from numpy.typing import NDArray

from hushrec.privacy.budget import Reading

Matrix = NDArray[np.float64]


class Subspace:
    """Subspace iteration on the co-occurrence of items, apart from the direction of popularity.

    Two noises limit it: the privacy noise, whose variance is known, and the chance co-occurrences of a finite
    population, which put about people / rank of squared length in every column.
    """

    def __init__(self, mass: Matrix, weights: Matrix, rank: int, people: float) -> None:
        start = np.random.default_rng(0).standard_normal((len(mass), rank))  # public, so it may be seeded
        self.axes = self.probes = _orthonormal(start * mass[:, None], mass)
        self.trust = np.zeros(rank)
        self.evidence = 0.0
        self._weights, self._chance = weights, people / rank
        self._estimate, self._variance = np.zeros_like(start), np.inf

    def update(self, reading: Reading, mass: Matrix) -> None:
        """Take in co-occurrence times `probes`. `mass` is the weight that each item gets from people."""
        items, rank = self._estimate.shape
        first, noise = self._variance == np.inf, reading.sigma**2 + 1e-12

        # A Kalman filter. Earlier readings count for half, since they answered other probes.
        gain = 1.0 if first else 2 * self._variance / (2 * self._variance + noise)
        variance = noise if first else (1 - gain) ** 2 * self._variance + gain**2 * noise
        estimate = self._estimate + gain * (_apart_from(reading.values, mass) - self._estimate)

        def kept(squared_lengths: Matrix) -> Matrix:
            """A Wiener filter by item and axis, for a signal that is spread over the items as their mass is."""
            signal = np.outer(mass / mass.sum(), np.maximum(squared_lengths - items * variance, 0.1 * items * variance))
            return signal / (signal + 0.4 * variance)

        # The shift keeps negative eigenvalues from taking up axes, and steadies those near the noise.
        shift = 0.0 if first else np.sqrt(self._chance) + 0.3 * np.sqrt(items * variance)
        shifted, reliability = estimate + shift * self.axes, kept(np.sum(estimate**2) / rank)[:, 0]
        strengths, turn = np.linalg.eigh(shifted.T @ (shifted * reliability[:, None]))
        strengths, turn = np.maximum(strengths[::-1], 1e-9), turn[:, ::-1]
        estimate, shifted = estimate @ turn, shifted @ turn

        attracts = np.sum((self.probes @ turn) * estimate, axis=0) > 0
        power = np.maximum(attracts * (reliability @ estimate**2), 1e-12)
        from_privacy = variance * reliability.sum()
        from_chance = self._chance * np.average(reliability, weights=mass * self._weights)
        self.trust = np.maximum(1 - (0.7 * from_privacy + 1.3 * from_chance) / power, 0)
        # What is left of items' echoes of themselves makes false axes. They outgrow chance in a crowd with few items.
        from_echoes = np.sum((mass / np.average(self._weights, weights=mass)) ** 4) / (self._chance**2 * rank**3)
        self.trust *= power / (power + 1.5 * from_echoes)
        # Where people's choices are independent, the strongest axis reaches about 1 by this measure.
        self.evidence = power.max() / (1.3 * from_privacy + 4 * from_chance)

        self.axes = _orthonormal(shifted * kept(np.sum(estimate**2, axis=0)), mass)
        self.probes = self.axes * (strengths / strengths[0]) ** -0.35  # weak axes get more of people's length
        self._estimate, self._variance = estimate, variance


def _apart_from(columns: Matrix, direction: Matrix) -> Matrix:
    return columns - np.outer(direction, direction @ columns / (direction @ direction))


def _orthonormal(columns: Matrix, direction: Matrix) -> Matrix:
    """Gram-Schmidt, by Cholesky, which is several times faster than QR on a tall matrix."""
    columns = _apart_from(columns, direction)
    gram = columns.T @ columns
    lower = np.linalg.cholesky(gram + np.diag(1e-9 * np.diag(gram) + 1e-30))
    return columns @ np.linalg.inv(lower).T
