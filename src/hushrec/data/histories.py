"""Blocks of people: the only form in which a model's query sees data."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray


class Histories(NamedTuple):
    """Person p has `items[starts[p]:starts[p + 1]]`, distinct and ascending, and the ratings beside them.

    Items are positions in a catalogue. A rating of NaN marks an item that was met but not rated.
    """

    starts: NDArray[np.int64]
    items: NDArray[np.int32]
    ratings: NDArray[np.float32]

    @classmethod
    def nobody(cls) -> "Histories":
        return cls(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))

    @property
    def people(self) -> int:
        return len(self.starts) - 1

    def owners(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(self.people), np.diff(self.starts))

    def between(self, first: int, last: int) -> "Histories":
        rows = slice(self.starts[first], self.starts[last])
        return Histories(self.starts[first : last + 1] - self.starts[first], self.items[rows], self.ratings[rows])

    def spans(self, size: int, per_person: int = 1) -> Iterator[tuple[int, int]]:
        """Ranges of whole people, of about `size` rows if each person counts for `per_person` more. Never none."""
        work = self.starts + per_person * np.arange(self.people + 1)
        cuts = np.unique(np.searchsorted(work, np.arange(size, work[-1], size)))
        return pairwise([0, *cuts[cuts < self.people].tolist(), self.people])

    def where(self, keep: NDArray[np.bool_]) -> "Histories":
        """The same people, with only some of their rows."""
        return self if keep.all() else Histories(*_kept(*self, keep))

    def rated(self) -> "Histories":
        return self.where(~np.isnan(self.ratings))

    def of(self, people: NDArray[np.bool_]) -> "Histories":
        """Only some of the people."""
        if people.all():
            return self
        theirs = self.where(np.repeat(people, np.diff(self.starts)))
        return theirs._replace(starts=np.append(theirs.starts[:-1][people], len(theirs.items)))

    def with_empty(self, count: int) -> "Histories":
        """With that many more people, who have no rows."""
        return self._replace(starts=np.pad(self.starts, (0, count), "edge"))

    def renumbered(self, positions: NDArray[np.int32], unrated: float | None = None) -> "Histories":
        """Move to another catalogue in the same order, in which an item at position -1 does not exist."""
        return Histories(*_cleaned(*self, positions, np.float32(np.nan if unrated is None else unrated)))


@njit(cache=True, nogil=True)
def _kept(
    starts: np.ndarray, items: np.ndarray, ratings: np.ndarray, keep: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    new_starts, new_items, new_ratings = np.zeros_like(starts), np.empty_like(items), np.empty_like(ratings)
    count = 0
    for person in range(len(starts) - 1):
        for row in range(starts[person], starts[person + 1]):
            new_items[count], new_ratings[count] = items[row], ratings[row]
            count += keep[row]  # no branch for the processor to guess
        new_starts[person + 1] = count
    return new_starts, new_items[:count], new_ratings[:count]


@njit(cache=True, nogil=True)
def _cleaned(
    starts: np.ndarray, items: np.ndarray, ratings: np.ndarray, positions: np.ndarray, unrated: np.float32
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows that repeat an item, which are adjacent, become one that holds the last rating given."""
    new_starts, new_items, new_ratings = np.zeros_like(starts), np.empty_like(items), np.empty_like(ratings)
    count = 0
    for person in range(len(starts) - 1):
        previous = -1
        for row in range(starts[person], starts[person + 1]):
            item = positions[items[row]]
            if item < 0:
                continue
            rating = np.float32(np.nan) if ratings[row] == unrated else ratings[row]
            if item != previous:
                new_items[count], new_ratings[count] = item, rating
                count += 1
            elif not np.isnan(rating):
                new_ratings[count - 1] = rating
            previous = item
        new_starts[person + 1] = count
    return new_starts, new_items[:count], new_ratings[:count]
