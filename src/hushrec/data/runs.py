"""A list of whole numbers for each person, kept in one array."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray


class Runs(NamedTuple):
    """Person p has `values[starts[p]:starts[p + 1]]`."""

    starts: NDArray[np.int64]
    values: NDArray[np.int32]

    @classmethod
    def empty(cls, people: int) -> Runs:
        return cls(np.zeros(people + 1, np.int64), np.zeros(0, np.int32))

    @classmethod
    def joined(cls, parts: Sequence[Runs]) -> Runs:
        lengths = np.concatenate([np.diff(part.starts) for part in parts])
        return cls(np.r_[0, np.cumsum(lengths)], np.concatenate([part.values for part in parts]))

    def owners(self) -> NDArray[np.int64]:
        return np.arange(len(self.starts) - 1).repeat(self.starts[1:] - self.starts[:-1])

    def between(self, first: int, last: int) -> Runs:
        starts = self.starts[first : last + 1]
        return Runs(starts - starts[0], self.values[starts[0] : starts[-1]])

    def take(self, people: NDArray[np.integer]) -> Runs:
        starts, places = spread(self.starts, people)
        return Runs(starts, self.values[places])

    def with_empty(self, count: int) -> Runs:
        return Runs(np.pad(self.starts, (0, count), "edge"), self.values)

    def squeezed(self) -> Runs:
        """With one value for each stretch of equal ones. No two people may share a value."""
        is_new = np.diff(self.values, prepend=np.int32(-1)) != 0
        return self if is_new.all() else Runs(np.r_[0, np.cumsum(is_new)][self.starts], self.values[is_new])


def are_positions(array: np.ndarray, count: int) -> bool:
    """Whether it lists distinct ones among so many, in order."""
    return array.ndim == 1 and bool(np.all(np.diff(array, prepend=-1, append=count) > 0))


def spread(starts: NDArray[np.int64], people: NDArray[np.integer]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where the runs of some people start if they are put together, and where their values were. -1 has none."""
    lengths = np.where(people < 0, 0, starts[people + 1] - starts[people])
    new_starts = np.r_[0, np.cumsum(lengths)]
    return new_starts, np.repeat(starts[people] - new_starts[:-1], lengths) + np.arange(new_starts[-1])


@njit(cache=True, nogil=True)
def sorted_by(codes: np.ndarray, distinct: int, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort of `order` by code, and where each code's run starts."""
    starts = np.zeros(distinct + 1, np.int64)
    for code in codes:
        starts[code + 1] += 1
    for code in range(distinct):
        starts[code + 1] += starts[code]
    free, result = starts.copy(), np.empty_like(order)
    for row in order:
        result[free[codes[row]]] = row
        free[codes[row]] += 1
    return result, starts
