"""A table of raw cells, which is what every kind of file or frame becomes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.names import is_surely_id, usual_role
from hushrec.data.origins import BadRows, Stretch
from hushrec.errors import InputError

MOST_COLUMNS = 10_000
MOST_ROWS = 2**31 - 1
HEAD_ROWS = 100
_BATCH_ROWS = 2**20

Row = Sequence[str]
Positions = dict[str, int]


class Batch(NamedTuple):
    cells: dict[str, pl.Series]
    stretch: Stretch

    def where(self, keep: NDArray[np.bool_] | None) -> Batch:
        if keep is None:
            return self
        return Batch({key: column.filter(keep) for key, column in self.cells.items()}, self.stretch.where(keep))


# Parses a batch, on any thread, and tells of rows that it had to leave out.
Parse = Callable[[BadRows], Batch]


class Files(NamedTuple):
    """A table's parts on disk. `batches` reads some of them in any process, given where that finds each."""

    paths: list[str]
    batches: Callable[[Mapping[str, str], Positions, bool], Iterator[Parse]]


@dataclass(frozen=True)
class Table:
    """`names` are the columns' own names or, in a `grid` such as text or a sheet, its first row, which may prove to
    be data. `head` is a grid's first rows, from that one. `batches` takes the wanted columns, and whether the first
    row is a header; it can be called once.
    """

    name: str
    names: list[str]
    batches: Callable[[Positions, bool], Iterator[Parse]]
    head: Sequence[Row] = field(default_factory=list)
    first: str = "row 1"
    separator: str | None = None
    separator_in_doubt: bool = False
    files: Files | None = None

    def __post_init__(self) -> None:
        check_width(self.name, len(self.names))

    @property
    def is_grid(self) -> bool:
        return bool(self.head)

    def of_files(self, places: Mapping[str, str]) -> Table:
        """Some of its parts, as a table that can be sent to another process."""
        assert self.files is not None
        return replace(self, batches=partial(self.files.batches, places), head=self.head[:1], files=None)

    def names_of(self, positions: Positions) -> dict[str, str]:
        return {key: self.names[position] for key, position in positions.items()}


class Sought(NamedTuple):
    """How a reader knows its header. One that `is_log` needs two columns. If it takes them by position there may be
    no header, and then what `could_be_row` is never a title.
    """

    is_header: Callable[[Row], bool]
    is_log: bool = False
    could_be_row: Callable[[Row], bool] | None = None

    def header_in(self, rows: Iterable[Row]) -> int | None:
        """The first row that names the columns, if what is above it can only be a title."""
        most_above = 0
        for number, row in enumerate(rows):
            if filled(row) > 1 and self.is_header(row):
                return number if most_above < filled(row) else None
            if self.could_be_row is not None and self.could_be_row(row):
                break
            most_above = max(most_above, filled(row))
        return None

    def start_in(self, rows: Sequence[Row]) -> int:
        """The first row of a table that has no known header of several columns."""
        if self.is_log and self.could_be_row is None:
            partly_known = Sought(lambda row: any(map(usual_role, row))).header_in(rows)
            if partly_known is not None:
                return partly_known
        if (could_be_row := self.could_be_row) is not None and any(map(could_be_row, rows)):
            return with_rows_above(rows, next(number for number, row in enumerate(rows) if could_be_row(row)))
        if self.is_log:
            return next((number for number, row in enumerate(rows) if filled(row) > 1), _first_filled(rows))
        for number, row in enumerate(islice(rows, 5)):
            text = " ".join(row).strip()
            if filled(row) == 1 and is_surely_id(text):
                return number
            if text and " " not in text:  # ids seldom have spaces, and titles seldom lack them
                break
        return _first_filled(rows)


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def with_rows_above(rows: Sequence[Row], first: int) -> int:
    """What is right above the `first` good row, and over half as full, is a header or a bad row, and not a title."""
    start = first
    for number in reversed(range(first)):
        if 2 * filled(rows[number]) > filled(rows[first]):
            start = number
        elif filled(rows[number]):
            break
    return start


def _first_filled(rows: Sequence[Row]) -> int:
    return next((number for number, row in enumerate(rows) if filled(row)), 0)


def check_width(place: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{place} has {columns:,} columns, and the limit is {MOST_COLUMNS:,} columns. Remove some.")


def check_height(name: str, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{name} has more than {MOST_ROWS:,} rows, which is the limit.")


def in_batches(name: str, cells: dict[str, pl.Series], first: int = 1) -> Iterator[Parse]:
    """Columns that are in memory already."""
    height = len(next(iter(cells.values())))
    return in_slices(name, height, lambda *rows: {key: column.slice(*rows) for key, column in cells.items()}, first)


def in_slices(
    name: str, height: int, sliced: Callable[[int, int], dict[str, pl.Series]], first: int = 1
) -> Iterator[Parse]:
    """`sliced` gives the cells from a row on, for so many rows."""

    def parse(start: int, _: BadRows) -> Batch:
        count = min(_BATCH_ROWS, height - start)
        return Batch(sliced(start, count), Stretch(name, "row", range(first + start, first + start + count)))

    return (partial(parse, start) for start in range(0, max(height, 1), _BATCH_ROWS))


def summary(error: BaseException) -> str:
    return str(error).partition("\n")[0][:200]
