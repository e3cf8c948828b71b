"""The coordinator's side of `als`: ask for each item's normal equations, and solve them.

An item's matrix is mostly noise unless the item is popular, so it is shrunk toward what its popularity suggests.
"""

from collections.abc import Mapping

import numpy as np

from hushrec.models.als.queries import (
    LIKE_LIMITS,
    LIKER_CONSTANT,
    RATING_LIMITS,
    left_length,
    like_equations,
    rating_equations,
    unpacked,
)
from hushrec.models.memory import Matrix
from hushrec.models.mf.solver import Solver
from hushrec.models.rounds import Round, Rounds, Sum
from hushrec.models.topn.head import Head, Reader
from hushrec.privacy.budget import Reading

_LEFT_PART, _EVERYONE_PART = 0.04, 0.005  # of a round's share
_LOW = -1.1  # the value that is filled in, in spreads of a rating from the person's own mean
_RATINGS_FILL = 0.1  # its weight from everyone, over that of a usual item's ratings
_LIKES_FILL = 30  # its weight in each cell, over the weight that a usual liked item gets from a person
_APPEAL = 0.45  # how much more an item is wanted, in those spreads, for being e times as popular


class EquationSolver(Solver):
    most_items, most_factors, most_rounds = RATING_LIMITS["head"], RATING_LIMITS["width"] - 1, 8

    def __init__(self) -> None:
        self._usual_mass = 0.0  # as last measured, so nothing is filled in during the first round

    def asking(self, current: Round, size: Matrix, people: float) -> Round:
        gradient, width = current.sums["gradient"], current.public["table"].shape[1]
        fill = min(_RATINGS_FILL * self._usual_mass / people, 0.1)
        longest = float(np.hypot(1, current.public["factor_bound"] * (width > 1)))
        self._size, self._length, self._longest = size, current.public["usual_length"], longest
        self._filled = fill * people / self._length  # in the units of an item's curvature
        self._low, appeal = _LOW * current.public["spread"], _APPEAL * current.public["spread"] * np.log(size)
        public = {"appeal": appeal.astype(np.float32), "fill": fill, "low": self._low, "longest": longest}
        sums = {"gradient": gradient._replace(share=gradient.share * (1 - _LEFT_PART)), "left": _left(gradient, width)}
        return Round(rating_equations.__name__, {**current.public, **public}, {**current.sums, **sums})

    def solve(
        self, readings: Mapping[str, Reading], position: Matrix, gradient: Matrix, curvature: Matrix, inverse: Matrix
    ) -> tuple[Matrix, Matrix]:
        """In these coordinates everyone's matrix, which is that of the low values, is a multiple of the identity."""
        identity, unit, (values, sigma) = np.eye(len(inverse)), self._longest**2 / self._length, readings["left"]
        self._usual_mass = float(curvature[:, 0].mean()) * self._length
        measured, expected = unit * inverse @ unpacked(values, len(inverse)) @ inverse, curvature[:, :, None] * identity
        # An item with few ratings would overfit them if its own matrix were believed, even with no privacy noise.
        noise = (unit * sigma * np.linalg.norm(inverse, 2) ** 2) ** 2 + 2 * curvature[:, 0] ** 2 / self._size
        left = expected + _believed(measured - expected, noise, 0.3 * curvature[:, 0]) + self._filled * identity
        right = gradient + self._filled * (self._low * identity[0] - position)
        steps = self.steps(len(inverse))
        return steps * _solved(left, right, 0.5 * curvature.min(axis=1)), steps / (curvature + self._filled)


class EquationReader(Reader):
    most_items, most_axes = LIKE_LIMITS["head"], LIKE_LIMITS["width"] - 1

    def __init__(self, people: float) -> None:
        self._people, self._is_first = people, True

    def read(self, head: Head, current: Round) -> Rounds[Reading]:
        """The items' factors, in the units of `co_likes`, which they would equal if all weights were the same."""
        right, probes, part = current.sums["co_likes"], current.public["probes"], current.public["popularity_part"]
        if (width := probes.shape[1]) == 1 or self._is_first:  # the first factors are random, and say nothing of wants
            self._is_first = False
            return (yield from super().read(head, current))
        mass, usual = head.size * head.weights, np.average(head.size, weights=head.size) / self._people
        fill = float(np.clip(_LIKES_FILL * usual, 0.1, 3))
        directions = np.c_[mass, probes[:, 1:] / head.weights[:, None]]
        directions /= np.linalg.norm(directions, axis=0) + 1e-30
        public = {**current.public, "directions": directions.astype(np.float32, order="C"), "fill": fill}
        sums = {
            "co_likes": right._replace(share=right.share * (1 - _LEFT_PART - _EVERYONE_PART)),
            "left": _left(right, width),
            "everyone": _left(right, width)._replace(rows=1, share=right.share * _EVERYONE_PART),
        }
        readings = yield Round(like_equations.__name__, public, sums)

        # Go to coordinates in which everyone's matrix, which is that of the low values, is the identity.
        values, sigma = readings["everyone"]
        strengths, axes = np.linalg.eigh(unpacked(values, width)[0])
        strengths = np.maximum(strengths, 2 * sigma * np.sqrt(width) + 1e-6 * abs(strengths[-1]) + 1e-9)
        root, inverse = (axes * strengths**power @ axes.T for power in (0.5, -0.5))
        (values, sigma), unit = readings["left"], left_length(fill, len(mass)) / fill
        real = 0.5 * mass / np.sqrt(np.average(head.weights**2, weights=mass)) / fill / strengths.sum()
        noise = (unit * sigma * np.mean(1 / strengths)) ** 2
        left = np.eye(width) + _believed(unit * inverse @ unpacked(values, width) @ inverse, noise, real)
        values, sigma = readings["co_likes"]
        scales = np.r_[LIKER_CONSTANT / np.sqrt(part), np.full(width - 1, 1 / np.sqrt(1 - part))]
        factors = _solved(left, values * scales @ inverse, np.full(len(values), 0.5)) @ root / scales
        return Reading(np.c_[values[:, 0], factors[:, 1:]], sigma)


def _left(right: Sum, width: int) -> Sum:
    return Sum(right.rows, width * (width + 1) // 2, _LEFT_PART * right.share, "the matrices of normal equations")


def _believed(departures: np.ndarray, variance: Matrix | float, real: Matrix) -> np.ndarray:
    """Shrink each item's matrix, whose entries have noise of that `variance`, and are otherwise about `real`."""
    return departures * (real**2 / (real**2 + variance + 1e-30))[:, None, None]


def _solved(left: np.ndarray, right: Matrix, least: Matrix) -> Matrix:
    """With no eigenvalue below `least`: noise can make a matrix singular, or worse."""
    lift = np.maximum(least - np.linalg.eigvalsh(left)[:, 0], 0)
    return np.linalg.solve(left + lift[:, None, None] * np.eye(right.shape[1]), right[:, :, None])[:, :, 0]
