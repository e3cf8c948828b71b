"""Text with a row to a line, and a separator between its cells."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit
from pyarrow import csv

from hushrec.data.formats.quoting import Mender, Records, whole_rows
from hushrec.data.formats.separators import UNIT_SEPARATOR, cells, start_of
from hushrec.data.formats.streams import Block
from hushrec.data.names import ROLES
from hushrec.data.origins import BadRows, Stretch
from hushrec.data.tables import HEAD_ROWS, Batch, Parse, Positions, Sought, Table, check_width
from hushrec.errors import InputError

_FEW_ROWS = 10_000


def open_delimited(name: str, first: Block, rest: Iterator[Block], sought: Sought, declared: str | None) -> Table:
    lines = [line.decode().rstrip("\r") for line in first.content.split(b"\n", HEAD_ROWS)[:-1]]
    places, rows = list(found := whole_rows(lines)), list(found.values())
    start, separator, in_doubt = start_of(name, rows, sought, declared)
    number = first.numbers[places[start]]
    if "\r" in rows[start] and '"' not in rows[start]:
        raise InputError(f"{name}, line {number}: this has two kinds of line end. Save it with Unix or Windows ones.")
    head = [cells(row, separator) for row in rows[start:]]
    names = [cell.strip() for cell in head[0]]
    check_width(f"{name}, line {number}", len(names))

    def batches(positions: Positions, header: bool) -> Iterator[Parse]:
        skipped, mark = [*places, len(lines)][start + header], UNIT_SEPARATOR if separator == "::" else separator
        blocks: Iterator[Block] = chain([Block(first.content.split(b"\n", skipped)[-1], first.numbers[skipped:])], rest)
        if mark != separator:
            blocks = (Block(content.replace(b"::", mark.encode()), numbers) for content, numbers in blocks)
        for records in Mender(name, mark, len(names)).records(blocks):
            yield partial(_parse, name, records, mark, len(names), positions)

    return Table(name, names, batches, head, f"line {number}", separator, in_doubt)


def _parse(name: str, records: Records, separator: str, width: int, positions: Positions, bad: BadRows) -> Batch:
    content, numbers, unclosed = records
    odd: dict[int, int] = {}  # the number of cells in each row that has too many or too few

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = row.actual_columns if row.text.strip(f' \t"`\x1a{separator}') else 0
        return "skip" if bad.skip or not odd[row.number - 1] else "error"

    names = [str(position) for position in range(width)]
    wanted = dict.fromkeys((names[position] for position in positions.values()), pa.string())
    try:
        table = csv.read_csv(
            _arrows_own(content),
            csv.ReadOptions(use_threads=False, block_size=len(content) + 2, column_names=names),
            csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=wanted,
                include_columns=list(wanted),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        if not any(odd.values()):
            raise
        table = None
    if isinstance(numbers, range) and (table is None or len(table) + len(odd) < len(numbers)):
        numbers = numbers.start + np.flatnonzero([bool(line.strip(b"\r")) for line in content.split(b"\n")])
    problems = [(line, "a quote is not closed, or a line break is not in quotes") for line in unclosed]
    problems += [(numbers[row], _miscount(count, width)) for row, count in odd.items() if count]
    if problems:
        bad.add("{}, line {}: {}".format(name, *min(problems)), len(problems))
    stretch = Stretch(name, "line", np.delete(np.asarray(numbers), list(odd)) if odd else numbers)
    return Batch({key: _series(table[names[position]], key) for key, position in positions.items()}, stretch)


def _series(column: pa.ChunkedArray, key: str) -> pl.Series:
    """Cells are far cheaper as numbers. That changes nothing if each number's text can be had back."""
    if key in ROLES and column.num_chunks == 1 and len(column) > _FEW_ROWS and not column.null_count:
        _, ends, digits = column.chunk(0).buffers()
        numbers = _plain_numbers(np.frombuffer(ends, np.int32, len(column) + 1), np.frombuffer(digits, np.uint8))
        if len(numbers):
            return pl.Series(numbers)
    # By the bare protocol, since for an array that it knows, Polars imports all of Arrow's functions.
    return pl.Series(SimpleNamespace(__arrow_c_stream__=column.__arrow_c_stream__))


@njit(cache=True, nogil=True)
def _plain_numbers(ends: np.ndarray, digits: np.ndarray) -> np.ndarray:
    """Nothing, unless every cell is up to 18 digits, with no leading zero."""
    numbers = np.empty(len(ends) - 1, np.int64)
    for row in range(len(numbers)):
        start, end, number, largest = ends[row], ends[row + 1], 0, 0
        for place in range(np.uint64(start), np.uint64(end)):  # unsigned, which spares a test for negative places
            digit = (int(digits[place]) - 48) & 255
            number, largest = 10 * number + digit, max(largest, digit)
        if largest > 9 or not 0 < end - start < 19 or (digits[start] == 48 and end - start > 1):
            return numbers[:0]
        numbers[row] = number
    return numbers


def _arrows_own(content: bytes) -> pa.Buffer:
    """Arrow lets go of its input on a thread of its own, which must not need Python while that shuts down."""
    stream = pa.BufferOutputStream()
    stream.write(b"\n")  # or it would drop a byte-order mark that starts a row, and see a quote that does not
    stream.write(content)
    return stream.getvalue()


def _miscount(count: int, width: int) -> str:
    hint = "; a value that holds the separator needs quotes" * (count > width)
    hint += ", and a column of row names or a separator at the end needs one in the header too" * (count == width + 1)
    return f"{count} field{'s' * (count != 1)}, where the table has {width}{hint}"
