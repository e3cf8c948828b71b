"""Blocks of people: the only form in which a model's query sees data."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.runs import Runs, spread

_ROWS_AT_ONCE = 2**16
_LOWEST = -1e300  # so that nothing of weight 0 is divided by itself


class Histories(NamedTuple):
    """Person p has `items[starts[p]:starts[p + 1]]`, distinct and ascending, and the ratings beside them.

    Items are positions in a catalogue. A rating of NaN marks an item that was met but not rated.

    Some models need more. `trail` is each person's events in order of time, each as the number of one of their own
    rows, from 0. `traits` are their attributes, as `read_people` gives them. `levels` are the rows' weights as powers
    of 2, where some events count for more than others.
    """

    starts: NDArray[np.int64]
    items: NDArray[np.int32]
    ratings: NDArray[np.float32]
    trail: Runs | None = None
    traits: Runs | None = None
    levels: NDArray[np.float64] | None = None

    @classmethod
    def nobody(cls) -> Histories:
        return cls(*Runs.empty(0), np.zeros(0, np.float32), Runs.empty(0), Runs.empty(0))

    @classmethod
    def joined(cls, blocks: Sequence[Histories]) -> Histories:
        """The people of one block after those of another."""
        rows = Runs.joined([Runs(block.starts, block.items) for block in blocks])
        trail, traits = (runs[0] and Runs.joined(runs) for runs in zip(*(block[3:5] for block in blocks), strict=True))
        levels = [block.levels for block in blocks if block.levels is not None]
        ratings = np.concatenate([block.ratings for block in blocks])
        return cls(*rows, ratings, trail, traits, np.concatenate(levels) if levels else None)

    @property
    def people(self) -> int:
        return len(self.starts) - 1

    def owners(self) -> NDArray[np.int64]:
        return Runs(self.starts, self.items).owners()

    def between(self, first: int, last: int) -> Histories:
        rows = slice(self.starts[first], self.starts[last])
        trail, traits = (runs and runs.between(first, last) for runs in (self.trail, self.traits))
        starts = self.starts[first : last + 1] - rows.start
        return Histories(starts, self.items[rows], self.ratings[rows], trail, traits, self._levels_of(rows))

    def spans(self, size: int, per_person: int = 1) -> Iterator[tuple[int, int]]:
        """Ranges of whole people, of about `size` rows if each person counts for `per_person` more. Never none."""
        work = self.starts + per_person * np.arange(self.people + 1)
        cuts = np.unique(np.searchsorted(work, np.arange(size, work[-1], size)))
        return pairwise([0, *cuts[cuts < self.people].tolist(), self.people])

    def where(self, keep: NDArray[np.bool_]) -> Histories:
        """The same people, with only some of their rows."""
        if np.count_nonzero(keep) == len(keep):  # quicker than `all`
            return self
        rows = _kept(self.starts, self.items, self.ratings, keep)
        return Histories(*rows, self._trail_of(keep), self.traits, self._levels_of(keep))

    def rated(self) -> Histories:
        return self.where(~np.isnan(self.ratings))

    def of(self, people: NDArray[np.bool_]) -> Histories:
        """Only some of the people."""
        return self if people.all() else self.take(np.flatnonzero(people))

    def take(self, people: NDArray[np.integer]) -> Histories:
        """The people with these numbers, among whom -1 is somebody with nothing."""
        starts, rows = spread(self.starts, people)
        trail, traits = (runs and runs.take(people) for runs in (self.trail, self.traits))
        return Histories(starts, self.items[rows], self.ratings[rows], trail, traits, self._levels_of(rows))

    def with_empty(self, count: int) -> Histories:
        """With that many more people, who have nothing."""
        trail, traits = (runs and runs.with_empty(count) for runs in (self.trail, self.traits))
        return Histories(*Runs(self.starts, self.items).with_empty(count), self.ratings, trail, traits, self.levels)

    def renumbered(self, positions: NDArray[np.int32] | None, unrated: float | None = None) -> Histories:
        """Move to another catalogue in the same order, in which an item at position -1 does not exist.

        None stays in this one, and so only merges the rows that repeat an item.
        """
        none = np.float32(np.nan if unrated is None else unrated)
        items = self.items.copy() if positions is None else _looked_up(self.items, positions)
        trail, ratings = self.trail and self._trail_of(items >= 0), np.empty_like(self.ratings)
        levels = None if self.levels is None else _highest_of_each(self.starts, items, self.levels)
        starts = _merge_rows(self.starts, items, self.ratings, none, ratings)
        return Histories(starts, items[: starts[-1]], ratings[: starts[-1]], trail, self.traits, levels)

    def weights(self) -> NDArray[np.float32]:
        """Of each row, from 0 to 1, once the levels have been `lowered`."""
        return np.ones(len(self.items), np.float32) if self.levels is None else np.exp2(self.levels).astype(np.float32)

    def presence(self) -> NDArray[np.float32]:
        """How much each person counts: the length of their weights, up to 1."""
        if self.levels is None:
            return (self.starts[1:] > self.starts[:-1]).astype(np.float32)
        return np.sqrt(np.minimum(np.bincount(self.owners(), self.weights() ** 2, self.people), 1), dtype=np.float32)

    def peaks(self) -> NDArray[np.float64]:
        """Each person's highest level."""
        peaks, present = np.full(self.people, -np.inf), self.starts[1:] > self.starts[:-1]
        peaks[present] = 0 if self.levels is None else np.maximum.reduceat(self.levels, self.starts[:-1][present])
        return peaks

    def lowered(self, level: float = -np.inf) -> Histories:
        """So that a row at that `level` weighs 1. For anyone who has higher ones, it is their highest that does."""
        if self.levels is None:
            return self
        return self._replace(levels=self.levels - np.maximum(self.peaks(), max(level, _LOWEST))[self.owners()])

    def events(self) -> Runs:
        """The trail, as rows of this block. Without one, rows are in their own order."""
        if self.trail is None:
            return Runs(self.starts, np.arange(len(self.items), dtype=np.int32))
        firsts = self.starts[:-1].astype(np.int32).repeat(self.trail.starts[1:] - self.trail.starts[:-1])
        return Runs(self.trail.starts, self.trail.values + firsts)

    def _levels_of(self, rows: slice | np.ndarray) -> NDArray[np.float64] | None:
        return None if self.levels is None else self.levels[rows]

    def _trail_of(self, keep: NDArray[np.bool_]) -> Runs | None:
        return self.trail and Runs(*_kept_events(self.starts, *self.trail, keep))


@njit(cache=True, nogil=True)
def _kept_events(
    starts: np.ndarray, event_starts: np.ndarray, events: np.ndarray, keep: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    new_starts, new_events, numbers = np.zeros_like(starts), np.empty_like(events), np.empty(len(keep), np.int32)
    count = 0
    for person in range(len(starts) - 1):
        number = 0
        for row in range(starts[person], starts[person + 1]):
            numbers[row] = number
            number += keep[row]
        for event in range(event_starts[person], event_starts[person + 1]):
            row = starts[person] + events[event]
            new_events[count] = numbers[row]
            count += keep[row]
        new_starts[person + 1] = count
    return new_starts, new_events[:count]


@njit(cache=True, nogil=True)
def _kept(
    starts: np.ndarray, items: np.ndarray, ratings: np.ndarray, keep: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    new_starts, new_items, new_ratings = np.zeros_like(starts), np.empty_like(items), np.empty_like(ratings)
    count = np.uint64(0)  # unsigned places spare a test for negative ones
    for person in range(len(starts) - 1):
        for row in range(np.uint64(starts[person]), np.uint64(starts[person + 1])):
            new_items[count], new_ratings[count] = items[row], ratings[row]
            count += np.uint64(keep[row])  # no branch for the processor to guess
        new_starts[person + 1] = count
    return new_starts, new_items[:count], new_ratings[:count]


@njit(cache=True, nogil=True)
def _highest_of_each(starts: np.ndarray, items: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For each row that `_merge_rows` leaves."""
    highest, count = np.empty_like(levels), 0
    for person in range(len(starts) - 1):
        previous = -1
        for row in range(starts[person], starts[person + 1]):
            if items[row] >= 0:
                count += items[row] != previous
                highest[count - 1] = max(highest[count - 1], levels[row]) if items[row] == previous else levels[row]
                previous = items[row]
    return highest[:count]


def _looked_up(items: NDArray[np.int32], positions: NDArray[np.int32]) -> NDArray[np.int32]:
    """In parts, since NumPy first copies its indexes, at twice their size."""
    found = np.empty_like(items)
    for rows in (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(items), _ROWS_AT_ONCE)):
        positions.take(items[rows], out=found[rows], mode="clip")
    return found


@njit(cache=True, nogil=True)
def _merge_rows(
    starts: np.ndarray, items: np.ndarray, ratings: np.ndarray, unrated: np.float32, new_ratings: np.ndarray
) -> np.ndarray:
    """Rows that repeat an item, which are adjacent, become one that holds the last rating given, and those of item -1
    go. `items` close up in place. Returns the new starts.
    """
    new_starts, count = np.zeros_like(starts), 0
    for person in range(len(starts) - 1):
        previous = -1
        for row in range(starts[person], starts[person + 1]):
            item = items[row]
            if item < 0:
                continue
            rating = np.float32(np.nan) if ratings[row] == unrated else ratings[row]
            if item != previous:
                items[count], new_ratings[count] = item, rating
                count += 1
            elif not np.isnan(rating):
                new_ratings[count - 1] = rating
            previous = item
        new_starts[person + 1] = count
    return new_starts
