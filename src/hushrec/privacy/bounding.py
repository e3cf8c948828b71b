"""Bound each person's contribution, and add the contributions exactly.

Claim: whatever `Cells` hold, one person moves the total by a vector of length at most `steps`.
Their repeated cells are merged before the length is measured, so it is the length of what is added. A length
that is not finite, or a row outside the table, makes them add nothing. Scaling stops a little short of
length 1 to cover floating-point error, and rounding toward zero shortens every coordinate. No step reads
another person's cells, and integer addition is exact in any order.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

# With this many grid steps to a unit, a cell fits 32 bits and a total holds 2^38 people.
MOST_STEPS = 2**24

# Summing n squares in float64 errs by at most n / 2^53 of the sum, so this covers 2^32 values a person.
_MARGIN = 1 - 2.0**-21


class Cells(NamedTuple):
    """What a block of people add to one table of public shape.

    Person p adds `values[c]` to row `rows[c]`, for each c from `starts[p]` to `starts[p + 1]`.
    """

    starts: NDArray[np.int64]
    rows: NDArray[np.int32]
    values: NDArray[np.float32]

    @classmethod
    def dense(cls, values: np.ndarray) -> Cells:
        """Person p adds `values[p]` to a table of one row."""
        people = len(values)
        return cls(np.arange(people + 1), np.zeros(people, np.int32), np.ascontiguousarray(values, np.float32))

    @classmethod
    def ones(cls, starts: NDArray[np.int64], rows: NDArray[np.int32]) -> Cells:
        """Each person adds 1 to each of their rows, in a table of one column."""
        return cls(starts, rows, np.ones((len(rows), 1), np.float32))

    def between(self, first: int, last: int) -> Cells:
        """Those of some of the people."""
        own = slice(self.starts[first], self.starts[last])
        return Cells(self.starts[first : last + 1] - self.starts[first], self.rows[own], self.values[own])

    def check(self, columns: int) -> None:
        if self.values.shape != (len(self.rows), columns) or self.starts[-1] > len(self.rows):
            raise ValueError("the query's cells do not have the shape that its round declared")

    def merged(self) -> Cells:
        """With one cell for each of a person's distinct rows, in ascending order."""
        return self if _all_ascend(self.starts, self.rows) else Cells(*_merged(*self))


def add_bounded(total: NDArray[np.signedinteger], cells: Cells, steps: float) -> None:
    """Add each person's cells to `total`, at length at most 1, on a grid of `steps` to the unit."""
    cells.check(total.shape[1])
    _add_people(total, *cells.merged(), float(steps))


def bounded_apart(cells: Cells, rows: int, columns: int) -> NDArray[np.int32]:
    """What `add_bounded` would add for each person on the finest grid, as a row for each."""
    cells.check(columns)
    tables = np.zeros((len(cells.starts) - 1, rows, columns), np.int32)
    _add_apart(tables, *cells.merged(), float(MOST_STEPS))
    return tables.reshape(len(tables), rows * columns)


@njit(cache=True, nogil=True)
def _add_apart(tables: np.ndarray, starts: np.ndarray, rows: np.ndarray, values: np.ndarray, steps: float) -> None:
    for person in range(len(tables)):
        _add_people(tables[person], starts[person : person + 2], rows, values, steps)


@njit(cache=True, nogil=True)
def _add_people(total: np.ndarray, starts: np.ndarray, rows: np.ndarray, values: np.ndarray, steps: float) -> None:
    """Each person's rows ascend. Places are unsigned, which spares a test for negative ones."""
    flat, columns = values.ravel(), total.shape[1]
    for person in range(len(starts) - 1):
        first, last = starts[person], starts[person + 1]
        if last <= first or rows[first] < 0 or rows[last - 1] >= len(total):
            continue
        length = np.sqrt(_sum_of_squares(flat, first * columns, last * columns))
        if not np.isfinite(length):
            continue
        scale = steps * _MARGIN / (length if length > 1 else 1.0)
        for cell in range(np.uint64(first), np.uint64(last)):
            row = np.uint32(rows[cell])
            for column in range(columns):
                total[row, column] += np.int32(values[cell, column] * scale)


@njit(cache=True, nogil=True)
def _all_ascend(starts: np.ndarray, rows: np.ndarray) -> bool:
    falls = 0
    for person in range(len(starts) - 1):
        for cell in range(np.uint64(starts[person] + 1), np.uint64(starts[person + 1])):
            falls += rows[cell] <= rows[cell - np.uint64(1)]
    return falls == 0


@njit(cache=True, nogil=True)
def _merged(starts: np.ndarray, rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One whose rows ascend already keeps their values exactly, so it does not matter who else needs this."""
    new_starts, new_rows, new_values = np.zeros_like(starts), np.empty_like(rows), np.zeros_like(values)
    count = 0
    for person in range(len(starts) - 1):
        for place in np.argsort(rows[starts[person] : starts[person + 1]], kind="mergesort"):
            cell = starts[person] + place
            if count == new_starts[person] or rows[cell] != new_rows[count - 1]:
                new_rows[count] = rows[cell]
                count += 1
            for column in range(values.shape[1]):
                new_values[count - 1, column] += values[cell, column]
        new_starts[person + 1] = count
    return new_starts, new_rows[:count], new_values[:count]


# Only reassociation is allowed: the other fast-math flags would let the compiler assume that NaN never occurs.
@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _sum_of_squares(values: np.ndarray, first: int, last: int) -> float:
    total = 0.0
    for index in range(np.uint64(first), np.uint64(last)):
        total += float(np.float64(values[index]) * np.float64(values[index]))
    return total
