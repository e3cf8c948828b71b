"""The coordinator's running estimate of the leading axes of taste, from noisy readings."""

import numpy as np

from hushrec.models.carrying import FORGETTING, ROUNDS, Earlier
from hushrec.models.memory import UNKNOWN, Matrix, Memory
from hushrec.models.topn.head import Head
from hushrec.privacy.budget import Reading

_SHARES = 1.2 ** np.arange(6)  # later rounds have better probes, so they get more


class Subspace:
    """Subspace iteration on the co-occurrence of items, apart from the direction of popularity.

    Two noises limit it: the privacy noise, whose variance is known, and the chance co-occurrences of a finite
    population, which put about people / rank of squared length in every column.
    """

    def __init__(self, head: Head, rank: int, people: float, earlier: Earlier | None = None) -> None:
        self._earlier = earlier
        if earlier is not None:
            rank = max(rank, min(earlier.memory.estimate.shape[1], len(head.items) - 2))
        mass, weights, self._head = head.size * head.weights, head.weights, head.items
        start = np.random.default_rng(0).standard_normal((len(mass), rank))  # public, so it may be seeded
        self.axes = self.probes = _orthonormal(start * mass[:, None], mass)
        self.trust = np.zeros(rank)
        self.evidence = 0.0
        self._weights, self._chance = weights, people / rank
        self._estimate, self._variance = np.zeros_like(start), np.full((1, 1), UNKNOWN)
        self._stretch, self.shares = np.ones(rank), _SHARES / _SHARES.sum()
        if earlier is not None:
            self._carry_on(earlier, mass)

    def _carry_on(self, earlier: Earlier, mass: Matrix) -> None:
        memory, rank = earlier.memory, self.axes.shape[1]
        known = min(memory.estimate.shape[1], rank)
        estimate, variance, axes = memory.rows(self._head, rank)
        scale = earlier.growth * np.sqrt(known / rank)  # people now spread their length over more axes
        self._estimate = scale * estimate
        usual = np.outer(mass / mass.sum(), np.sum(self._estimate**2, axis=0))
        self._variance = np.minimum(scale**2 * variance + 2 * earlier.drift * usual, UNKNOWN)
        axes[:, :known] += 1e-3 * self.axes[:, :known]  # they may have lost all of their items
        self.axes = _orthonormal(np.c_[axes[:, :known], self.axes[:, known:]], mass)
        self._stretch = np.pad(memory.others[:known], (0, rank - known), "edge")
        self.probes, self.shares = self.axes * self._stretch, np.full(ROUNDS, 1 / ROUNDS)

    def leave_in(self, memory: Memory) -> None:
        memory.head, memory.position, memory.others = self._head, self.axes, self._stretch
        memory.estimate, memory.variance = self._estimate, np.broadcast_to(self._variance, self._estimate.shape)

    def update(self, reading: Reading, mass: Matrix) -> None:
        """Take in co-occurrence times `probes`. `mass` is the weight that each item gets from people."""
        items, rank = self._estimate.shape
        first, noise = self._variance.min() == UNKNOWN, reading.sigma**2 + 1e-12

        # A Kalman filter. While the probes are still turning, earlier readings count for half.
        if self._earlier is None:
            gain = 2 * self._variance / (2 * self._variance + noise)
        else:
            gain = self._earlier.gain(FORGETTING * self._variance, noise, (self._chance * mass / mass.sum())[:, None])
        variances = (1 - gain) ** 2 * self._variance + gain**2 * noise
        variance = variances.mean(axis=1, keepdims=True)
        in_all = items * variance.mean()
        estimate = self._estimate + gain * (_apart_from(reading.values, mass) - self._estimate)

        def kept(squared_lengths: Matrix) -> Matrix:
            """A Wiener filter by item and axis, for a signal that is spread over the items as their mass is."""
            signal = np.outer(mass / mass.sum(), np.maximum(squared_lengths - in_all, 0.1 * in_all))
            return signal / (signal + 0.4 * variance)

        # The shift keeps negative eigenvalues from taking up axes, and steadies those near the noise.
        shift = 0.0 if first else np.sqrt(self._chance) + 0.3 * np.sqrt(in_all)
        shifted, reliability = estimate + shift * self.axes, kept(np.sum(estimate**2) / rank)[:, 0]
        strengths, turn = np.linalg.eigh(shifted.T @ (shifted * reliability[:, None]))
        strengths, turn = np.maximum(strengths[::-1], 1e-9), turn[:, ::-1]
        estimate, shifted = estimate @ turn, shifted @ turn

        attracts = np.sum((self.probes @ turn) * estimate, axis=0) > 0
        power = np.maximum(attracts * (reliability @ estimate**2), 1e-12)
        variances = variances @ turn**2 if variances.size > 1 else variances
        from_privacy = np.sum(variances * reliability[:, None], axis=0)
        from_chance = self._chance * np.average(reliability, weights=mass * self._weights)
        self.trust = np.maximum(1 - (0.7 * from_privacy + 1.3 * from_chance) / power, 0)
        # What is left of items' echoes of themselves makes false axes. They outgrow chance in a crowd with few items.
        from_echoes = np.sum((mass / np.average(self._weights, weights=mass)) ** 4) / (self._chance**2 * rank**3)
        self.trust *= power / (power + 1.5 * from_echoes)
        # Where people's choices are independent, the strongest axis reaches about 1 by this measure.
        self.evidence = np.max(power / (1.3 * from_privacy + 4 * from_chance))

        self.axes = _orthonormal(shifted * kept(np.sum(estimate**2, axis=0)), mass)
        self._stretch = (strengths / strengths[0]) ** -0.35  # weak axes get more of people's length
        self.probes, self._estimate, self._variance = self.axes * self._stretch, estimate, variances


def _apart_from(columns: Matrix, direction: Matrix) -> Matrix:
    return columns - np.outer(direction, direction @ columns / (direction @ direction))


def _orthonormal(columns: Matrix, direction: Matrix) -> Matrix:
    """Gram-Schmidt, by Cholesky, which is several times faster than QR on a tall matrix."""
    columns = _apart_from(columns, direction)
    gram = columns.T @ columns
    lower = np.linalg.cholesky(gram + np.diag(1e-9 * np.diag(gram) + 1e-30))
    return columns @ np.linalg.inv(lower).T
