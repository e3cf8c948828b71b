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
    def dense(cls, values: np.ndarray) -> "Cells":
        """Person p adds `values[p]` to a table of one row."""
        people = len(values)
        return cls(np.arange(people + 1), np.zeros(people, np.int32), np.ascontiguousarray(values, np.float32))

    @classmethod
    def ones(cls, starts: NDArray[np.int64], rows: NDArray[np.int32]) -> "Cells":
        """Each person adds 1 to each of their rows, in a table of one column."""
        return cls(starts, rows, np.ones((len(rows), 1), np.float32))

    def between(self, first: int, last: int) -> "Cells":
        """Those of some of the people."""
        own = slice(self.starts[first], self.starts[last])
        return Cells(self.starts[first : last + 1] - self.starts[first], self.rows[own], self.values[own])

    def check(self, columns: int) -> None:
        if self.values.shape != (len(self.rows), columns) or self.starts[-1] > len(self.rows):
            raise ValueError("the query's cells do not have the shape that its round declared")


def add_bounded(total: NDArray[np.signedinteger], cells: Cells, steps: float) -> None:
    """Add each person's cells to `total`, at length at most 1, on a grid of `steps` to the unit."""
    cells.check(total.shape[1])
    _add_people(total, *cells, float(steps))


def bounded_apart(cells: Cells, rows: int, columns: int) -> NDArray[np.int32]:
    """What `add_bounded` would add for each person on the finest grid, as a row for each."""
    cells.check(columns)
    tables = np.zeros((len(cells.starts) - 1, rows, columns), np.int32)
    _add_apart(tables, *cells, float(MOST_STEPS))
    return tables.reshape(len(tables), rows * columns)


@njit(cache=True, nogil=True)
def _add_apart(tables: np.ndarray, starts: np.ndarray, rows: np.ndarray, values: np.ndarray, steps: float) -> None:
    for person in range(len(tables)):
        _add_people(tables[person], starts[person : person + 2], rows, values, steps)


@njit(cache=True, nogil=True)
def _add_people(total: np.ndarray, starts: np.ndarray, rows: np.ndarray, values: np.ndarray, steps: float) -> None:
    for person in range(len(starts) - 1):
        own = slice(starts[person], starts[person + 1])
        own_rows, own_values = rows[own], values[own]
        if not _ascending(own_rows):
            own_rows, own_values = _merged(own_rows, own_values)
        if len(own_rows) == 0 or own_rows[0] < 0 or own_rows[-1] >= len(total):
            continue
        length = np.sqrt(_sum_of_squares(own_values.ravel()))
        if not np.isfinite(length):
            continue
        scale = steps * _MARGIN / max(length, 1.0)
        for cell in range(len(own_rows)):
            row = np.uint32(own_rows[cell])
            for column in range(total.shape[1]):
                total[row, column] += np.int32(own_values[cell, column] * scale)


@njit(cache=True, nogil=True)
def _ascending(rows: np.ndarray) -> bool:
    falls = 0
    for cell in range(len(rows) - 1):
        falls += rows[cell + 1] <= rows[cell]
    return falls == 0


@njit(cache=True, nogil=True)
def _merged(rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One cell for each distinct row, in ascending order."""
    merged_rows, merged_values = np.empty_like(rows), np.zeros_like(values)
    count = 0
    for cell in np.argsort(rows, kind="mergesort"):
        if count == 0 or rows[cell] != merged_rows[count - 1]:
            merged_rows[count] = rows[cell]
            count += 1
        for column in range(values.shape[1]):
            merged_values[count - 1, column] += values[cell, column]
    return merged_rows[:count], merged_values[:count]


# Only reassociation is allowed: the other fast-math flags would let the compiler assume that NaN never occurs.
@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _sum_of_squares(values: np.ndarray) -> float:
    total = 0.0
    for index in range(len(values)):
        total += float(np.float64(values[index]) * np.float64(values[index]))
    return total
