"""From events in any order to each person's history. Files and single requests both come this way."""

from collections.abc import Callable

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec import threads
from hushrec.data.histories import Histories
from hushrec.data.runs import Runs

Codes = NDArray[np.int32]
Times = NDArray[np.float64]

_ROWS_IN_RANGE = 2**17


def grouped(
    owners: Codes,
    people: int,
    items: Codes,
    distinct: int,
    ratings: NDArray[np.float32],
    times: Callable[[Codes], Times] | None,
) -> tuple[Histories, Codes]:
    """Rows by person and then by item, repeats included, and the event that each was.

    `times` matter only to find the last of repeated ratings, so it is asked only about the events that repeat.
    The results take the place of `owners` and `items`.
    """
    rows, order, is_repeat = _sorted(owners, people, items, distinct, ratings)
    if times is not None and is_repeat.any():
        places = np.flatnonzero(is_repeat | np.roll(is_repeat, -1))
        order[places] = order[places][np.lexsort((times(order[places]), np.cumsum(~is_repeat[places])))]
        rows.ratings[places] = ratings[order[places]]
    return rows, order


def _sorted(
    owners: Codes, people: int, items: Codes, distinct: int, ratings: NDArray[np.float32]
) -> tuple[Histories, Codes, NDArray[np.bool_]]:
    item_bits, row_bits = (max(count - 1, 0).bit_length() for count in (distinct, len(items)))
    # People are sorted in ranges that fit in a cache, and whose numbers leave a key room for the item and the event.
    owner_bits = min(63 - item_bits - row_bits, (people * _ROWS_IN_RANGE // max(len(items), 1)).bit_length(), 31)
    keys = np.empty(len(items), np.int64)  # NumPy asks for huge pages, and Numba does not
    starts = _pack(owners, people, items, owner_bits, item_bits, row_bits, keys)
    rows, order, is_repeat = Histories(starts, items, np.empty_like(ratings)), owners, np.empty(len(items), np.bool_)

    def sort(first: int) -> None:
        own = slice(starts[first], starts[min(first + 2**owner_bits, people)])
        keys[own].sort()
        _unpack(keys[own], item_bits, row_bits, order[own], rows.items[own], is_repeat[own])
        ratings.take(order[own], out=rows.ratings[own], mode="clip")

    list(threads.in_order(sort, range(0, people, 2**owner_bits)))
    return rows, order, is_repeat


def in_order(rows: Histories, events: Codes, times: Times | None) -> Codes:
    """Rows by person, and then by their `times`. Without those, and among equal ones, in order of their `events`."""
    order, spare = np.arange(len(events), dtype=np.int32), np.empty(len(events), np.int32)
    moments = np.zeros(len(events)) if times is None else np.require(times, np.float64, "W")

    def sort(people: tuple[int, int]) -> None:
        _sort_by_time(rows.starts[people[0] : people[1] + 1], moments, events, order, spare)

    list(threads.in_order(sort, rows.spans(_ROWS_IN_RANGE) if len(order) > _ROWS_IN_RANGE else [(0, rows.people)]))
    return order


def merged(rows: Histories, unrated: float | None, order: Codes | None) -> Histories:
    """With each of a person's items once; and, given the rows' `order`, with their trail."""
    once = rows.renumbered(None, unrated)
    if order is None:
        return once
    return once._replace(trail=Runs(rows.starts, _trail(rows.starts, rows.items, order)))


def opens_item(rows: Histories) -> NDArray[np.bool_]:
    """Whether each row is the first that its person has of its item."""
    return (np.diff(rows.items, prepend=-1) != 0) | (np.diff(rows.owners(), prepend=-1) != 0)


def off_scale(ratings: NDArray[np.float32], scale: tuple[float, float], unrated: float | None) -> NDArray[np.bool_]:
    off = (ratings < float(scale[0])) | (ratings > float(scale[1]))  # NumPy rounds these to float32
    return off if unrated is None else off & (ratings != np.float32(unrated))


@njit(cache=True, nogil=True)
def _pack(
    owners: np.ndarray, people: int, items: np.ndarray, owner_bits: int, item_bits: int, row_bits: int, keys: np.ndarray
) -> np.ndarray:
    """Person, item and event as one of the `keys` of that person's range. Returns where each person will start."""
    starts = np.zeros(people + 1, np.int64)
    for owner in owners:
        starts[owner + 1] += 1
    for owner in range(people):
        starts[owner + 1] += starts[owner]
    free, mask = starts[:: 1 << owner_bits].copy(), (1 << owner_bits) - 1
    for event, owner in enumerate(owners):
        keys[free[owner >> owner_bits]] = ((owner & mask) << item_bits | items[event]) << row_bits | event
        free[owner >> owner_bits] += 1
    return starts


@njit(cache=True, nogil=True)
def _unpack(
    keys: np.ndarray, item_bits: int, row_bits: int, events: np.ndarray, items: np.ndarray, is_repeat: np.ndarray
) -> None:
    previous = -1
    for place, key in enumerate(keys):
        pair = key >> row_bits
        events[place], items[place] = key & ((1 << row_bits) - 1), pair & ((1 << item_bits) - 1)
        is_repeat[place], previous = pair == previous, pair


@njit(cache=True, nogil=True)
def _sort_by_time(
    starts: np.ndarray, times: np.ndarray, events: np.ndarray, order: np.ndarray, spare: np.ndarray
) -> None:
    """A merge sort of each person's rows. It stays in the cache, as a sort of everyone's does not."""
    for person in range(len(starts) - 1):
        first, last, width = starts[person], starts[person + 1], 1
        while width < last - first:
            for start in range(first, last, 2 * width):
                middle, end = min(start + width, last), min(start + 2 * width, last)
                left, right = start, middle
                for place in range(start, end):
                    one, other = np.uint32(order[min(left, middle - 1)]), np.uint32(order[min(right, end - 1)])
                    is_first = (times[one] < times[other]) | (
                        (times[one] == times[other]) & (events[one] < events[other])
                    )
                    takes_left = (right == end) | ((left < middle) & is_first)
                    spare[place] = one if takes_left else other
                    left, right = left + takes_left, right + 1 - takes_left
            for place in range(first, last):
                order[place] = spare[place]
            width *= 2


@njit(cache=True, nogil=True)
def _trail(starts: np.ndarray, items: np.ndarray, order: np.ndarray) -> np.ndarray:
    """For each row in `order`, the number of its item among its person's distinct ones."""
    numbers, trail = np.empty(len(items), np.int32), np.empty(len(items), np.int32)
    for person in range(len(starts) - 1):
        number, previous = -1, -1
        for row in range(starts[person], starts[person + 1]):
            number += items[row] != previous
            numbers[row], previous = number, items[row]
        for row in range(starts[person], starts[person + 1]):
            trail[row] = numbers[order[row]]
    return trail
