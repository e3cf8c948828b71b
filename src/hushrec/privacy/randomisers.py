"""Local randomisers: they turn one person's cells into a report that is epsilon-DP all by itself.

Both work alike. A report is drawn from a base distribution that is the same for everyone. A person's cells mark out
some favoured reports, whose base probability is exactly c, whatever the cells are. With probability p the draw is
conditioned on being favoured. So every report is either 1 - p or 1 - p + p / c times as likely as in the base, and p
is such that the second is e^epsilon times the first. A report may leave out part of the draw, or round it.

That is exact up to the floating-point error of the samplers.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from hushrec.privacy.bounding import MOST_STEPS, Cells, bounded_apart
from hushrec.privacy.randomised_response import MOST_EPSILON

Reports = NDArray[np.uint8]  # a row for each person

# A value travels as a signed byte. Its grid hides the low bits, which could show which cells were a person's own.
_STEPS = 16


@dataclass(frozen=True)
class Randomiser(ABC):
    """For a table of `rows` by `columns`. It never uses more than `MOST_EPSILON`, past which little would be gained."""

    epsilon: float
    rows: int = 1
    columns: int = 1

    @property
    def length(self) -> int:
        return self.rows * self.columns

    @property
    def odds(self) -> float:
        """e^epsilon - 1."""
        return math.expm1(min(self.epsilon, MOST_EPSILON))

    @property
    def favouring(self) -> float:
        """p."""
        return _favouring(self.odds, self.favoured)

    @property
    @abstractmethod
    def favoured(self) -> float:
        """c."""

    @property
    @abstractmethod
    def variance(self) -> float:
        """Of one report's estimate of a cell that is not the person's own."""

    @property
    @abstractmethod
    def report_bytes(self) -> int: ...

    @abstractmethod
    def randomise(self, cells: Cells, random: np.random.Generator) -> Reports: ...

    @abstractmethod
    def tally(self, reports: Reports) -> NDArray[np.int64]:
        """A total for each cell. Tallies add."""

    @abstractmethod
    def estimate(self, tally: NDArray[np.int64], reports: int) -> NDArray[np.float64]:
        """The sum of those people's contributions, with no bias."""

    def variances(self, tally: NDArray[np.int64], reports: int) -> NDArray[np.float64]:
        """Of each cell of that estimate, as if there were one report at least."""
        return np.full(self.length, self.variance * max(reports, 1))


class PrivUnit(Randomiser):
    """For vectors of length at most 1: the Gaussian form of PrivUnit (Asi, Feldman and Talwar, 2022).

    One more coordinate pads the vector to length exactly 1. The base is the standard normal, and a draw is favoured
    if its part along the vector is among the highest c.
    """

    @property
    def favoured(self) -> float:
        return _best_cap(self.odds)

    @property
    def variance(self) -> float:
        return float(_pull(self.odds, self.favoured) ** -2)

    @property
    def report_bytes(self) -> int:
        return self.length

    def randomise(self, cells: Cells, random: np.random.Generator) -> Reports:
        vectors = bounded_apart(cells, self.rows, self.columns)
        chosen, heights = random.random((2, len(vectors)))
        draws = random.standard_normal((len(vectors), self.length + 1))
        return _turned(draws, vectors, chosen < self.favouring, -ndtri(self.favoured * (1 - heights))).view(np.uint8)

    def tally(self, reports: Reports) -> NDArray[np.int64]:
        return reports.view(np.int8).sum(axis=0, dtype=np.int64)

    def estimate(self, tally: NDArray[np.int64], reports: int) -> NDArray[np.float64]:
        return tally.astype(np.float64) * (math.sqrt(self.variance) / _STEPS)


@dataclass(frozen=True)
class BitFlips(Randomiser):
    """For sets. A person's contribution is 1 / sqrt(`members`) in each of that many of their rows, drawn at random.

    A smaller set is padded with members that are not reported. Where there are several columns, a row's values are
    the chances that each is the one. In the base every bit is set with probability `chance`, and a draw is favoured if
    it has a bit of the set. With one member, this is optimised unary encoding (Wang, Blocki, Li and Jha, 2017).
    """

    members: int = 1

    @property
    def favoured(self) -> float:
        return 1 / (self.odds + 2)

    @property
    def chance(self) -> float:
        return -math.expm1(math.log1p(-self.favoured) / self.members)

    @property
    def variance(self) -> float:
        return self.chance * (1 - self.chance) / self._gain**2

    @property
    def report_bytes(self) -> int:
        return -(-self.length // 8)

    def randomise(self, cells: Cells, random: np.random.Generator) -> Reports:
        cells.check(self.columns)
        people = len(cells.starts) - 1
        reports, place = np.zeros((people, self.report_bytes), np.uint8), -1
        while place < people * self.length:
            gaps = random.geometric(self.chance, int(1.1 * self.chance * people * self.length) + 16)
            place = _set_bits(reports, self.length, place, gaps)
        # Given that some member's bit is set, the number of clear ones before it is geometric, cut off at `members`.
        chosen, firsts = random.random((2, people))
        clear = np.minimum(np.log1p(-self.favoured * firsts) // math.log1p(-self.chance), self.members - 1).astype(int)
        order, picks = random.random((2, len(cells.rows)))
        _favour(reports, *cells, self.rows, np.where(chosen < self.favouring, clear, -1), order, picks)
        return reports

    def tally(self, reports: Reports) -> NDArray[np.int64]:
        return _counts(reports)[: self.length]

    def estimate(self, tally: NDArray[np.int64], reports: int) -> NDArray[np.float64]:
        return (tally - reports * self.chance) / self._gain

    def variances(self, tally: NDArray[np.int64], reports: int) -> NDArray[np.float64]:
        """People's own bits are drawn too, which is most of the noise where epsilon is large."""
        least = max(reports, 1) * self.chance * (1 - self.chance) + 0.1
        return np.maximum(tally * (1 - tally / max(reports, 1)), least) / self._gain**2

    @property
    def _gain(self) -> float:
        """How much likelier a bit is to be set, for each unit that a person adds to it."""
        return self.favouring * self.chance * (1 / self.favoured - 1) * math.sqrt(self.members)


def _favouring(odds: float, favoured: float) -> float:
    return odds * favoured / (1 + odds * favoured)


def _pull(odds: float, favoured: float) -> float:
    """The mean of a PrivUnit draw along the person's vector."""
    return _favouring(odds, favoured) * math.exp(-(ndtri(favoured) ** 2) / 2) / math.sqrt(2 * math.pi) / favoured


@cache
def _best_cap(odds: float) -> float:
    return max(ndtr(-np.arange(120) / 20).tolist(), key=lambda favoured: _pull(odds, favoured))


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _turned(draws: np.ndarray, vectors: np.ndarray, chosen: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The draws as bytes, with the part along each chosen person's vector replaced by their height."""
    reports = np.empty(vectors.shape, np.int8)
    for person in range(len(vectors)):
        draw, vector, squares, along = draws[person], vectors[person], 0.0, 0.0
        for cell in range(len(vector)):
            squares += (vector[cell] / MOST_STEPS) ** 2
            along += draw[cell] * (vector[cell] / MOST_STEPS)
        along += draw[-1] * np.sqrt(max(1 - squares, 0.0))
        shift = (heights[person] - along) / MOST_STEPS if chosen[person] else 0.0
        for cell in range(len(vector)):
            reports[person, cell] = np.int32(np.rint(min(max(_STEPS * (draw[cell] + shift * vector[cell]), -127), 127)))
    return reports


@njit(cache=True, nogil=True)
def _set_bits(reports: np.ndarray, length: int, place: int, gaps: np.ndarray) -> int:
    """Walk on through everyone's bits from `place`, setting one after each gap."""
    for gap in gaps:
        place += gap
        if place >= len(reports) * length:
            break
        person, bit = divmod(place, length)
        reports[person, bit >> 3] |= 1 << (bit & 7)
    return place


@njit(cache=True, nogil=True)
def _favour(
    reports: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    height: int,
    clear: np.ndarray,
    order: np.ndarray,
    picks: np.ndarray,
) -> None:
    """Take each person's distinct rows in random order: clear the bits of the first `clear`, and set the next."""
    for person in range(len(reports)):
        if clear[person] < 0:
            continue
        taken = [np.int32(-1)]
        for cell in starts[person] + np.argsort(order[starts[person] : starts[person + 1]]):
            if not 0 <= rows[cell] < height or rows[cell] in taken:
                continue
            taken.append(np.int32(rows[cell]))
            column, left = 0, picks[cell] - values[cell, 0]
            while left >= 0 and column + 1 < values.shape[1]:
                column += 1
                left -= values[cell, column]
            bit = rows[cell] * values.shape[1] + column
            if len(taken) - 1 > clear[person]:
                reports[person, bit >> 3] |= 1 << (bit & 7)
                break
            reports[person, bit >> 3] &= ~(1 << (bit & 7))


@njit(cache=True, nogil=True)
def _counts(reports: np.ndarray) -> np.ndarray:
    counts = np.zeros(8 * reports.shape[1], np.int64)
    for report in reports:
        for place in range(len(report)):
            if report[place]:
                for bit in range(8):
                    counts[8 * place + bit] += (report[place] >> bit) & 1
    return counts
