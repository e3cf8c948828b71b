"""From events in any order to each person's history. Files and single requests both come this way."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.data.runs import Runs, sorted_by

Codes = NDArray[np.int32]
Times = NDArray[np.float64]


def grouped(
    owners: Codes,
    people: int,
    items: Codes,
    distinct: int,
    ratings: NDArray[np.float32],
    times: Callable[[], Times] | None,
) -> tuple[Histories, Codes]:
    """Rows by person and then by item, repeats included, and the event that each was.

    `times` matter only to find the last of repeated ratings, so without repeats they need not be readable.
    """

    def arranged(order: Codes) -> tuple[Codes, NDArray[np.int64]]:
        return sorted_by(owners, people, sorted_by(items, distinct, order)[0])

    order, starts = arranged(np.arange(len(items), dtype=np.int32))
    if times is not None and _has_repeats(starts, items[order]):
        order, starts = arranged(np.argsort(times(), kind="stable").astype(np.int32))
    return Histories(starts, items[order], ratings[order]), order


def in_order(rows: Histories, events: Codes, times: Times | None) -> Codes:
    """Rows by person, and then by their `times`. Without those, and among equal ones, in order of their `events`."""
    order = np.argsort(events)
    if times is not None:
        order = order[np.argsort(times[order], kind="stable")]
    return sorted_by(rows.owners().astype(np.int32), rows.people, order.astype(np.int32))[0]


def merged(rows: Histories, distinct: int, unrated: float | None, order: Codes | None) -> Histories:
    """With each of a person's items once; and, given the rows' `order`, with their trail."""
    once = rows.renumbered(np.arange(distinct, dtype=np.int32), unrated)
    if order is None:
        return once
    numbers = np.cumsum(opens_item(rows)) - 1 - once.starts[rows.owners()]
    return once._replace(trail=Runs(rows.starts, numbers[order].astype(np.int32)))


def opens_item(rows: Histories) -> NDArray[np.bool_]:
    """Whether each row is the first that its person has of its item."""
    return (np.diff(rows.items, prepend=-1) != 0) | (np.diff(rows.owners(), prepend=-1) != 0)


def off_scale(ratings: NDArray[np.float32], scale: tuple[float, float], unrated: float | None) -> NDArray[np.bool_]:
    off = (ratings < np.float32(scale[0])) | (ratings > np.float32(scale[1]))
    return off if unrated is None else off & (ratings != np.float32(unrated))


def _has_repeats(starts: NDArray[np.int64], items: Codes) -> bool:
    seconds = np.flatnonzero(items[1:] == items[:-1]) + 1
    return bool((starts[np.searchsorted(starts, seconds)] != seconds).any())
