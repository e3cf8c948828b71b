"""Text with a row to a line, and a separator between its cells."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit
from pyarrow import csv

from hushrec.data.formats.quoting import Records, cells_of, records_of
from hushrec.data.formats.streams import Block
from hushrec.data.names import ID_KEYS
from hushrec.data.origins import BadRows, Stretch
from hushrec.data.reading import SEPARATORS
from hushrec.data.tables import HEAD_ROWS, Batch, Parse, Positions, Sought, Table, check_width, filled
from hushrec.errors import InputError

_UNIT_SEPARATOR = "\x1f"  # stands in for `::`, since parsers take one character
_MARKS = [mark for mark in SEPARATORS.values() if mark != " "]
_FEW_ROWS = 10_000
_NUMBER = r"[-+]?\d+([.,]\d+)?"


class _Start(NamedTuple):
    line: int
    separator: str
    in_doubt: bool = False


def open_delimited(name: str, first: Block, rest: Iterator[Block], sought: Sought, declared: str | None) -> Table:
    lines = [line.decode().rstrip("\r") for line in first.content.split(b"\n", HEAD_ROWS)[:-1]]
    start, separator, in_doubt = _start(name, lines, sought, declared)
    number = first.numbers[start]
    if "\r" in lines[start]:
        raise InputError(f"{name}, line {number}: this has two kinds of line end. Save it with Unix or Windows ones.")
    head = [_cells(line, separator) for line in lines[start:]]
    names = [cell.strip() for cell in head[0]]
    check_width(f"{name}, line {number}", len(names))

    def batches(positions: Positions, header: bool) -> Iterator[Parse]:
        skipped, mark = start + header, _UNIT_SEPARATOR if separator == "::" else separator
        blocks: Iterator[Block] = chain([Block(first.content.split(b"\n", skipped)[-1], first.numbers[skipped:])], rest)
        if mark != separator:
            blocks = (Block(content.replace(b"::", mark.encode()), numbers) for content, numbers in blocks)
        for records in records_of(blocks, mark):
            yield partial(_parse, name, records, mark, len(names), positions)

    return Table(name, names, batches, head, f"line {number}", separator, in_doubt)


def _cells(line: str, separator: str) -> list[str]:
    if separator == "::":
        return cells_of(line.replace("::", _UNIT_SEPARATOR), _UNIT_SEPARATOR)
    if separator not in _unquoted(line) or (
        separator == " " and any(mark in _unquoted(line) for mark in _MARKS) and not _is_numbers(line)
    ):
        return cells_of(line, _UNIT_SEPARATOR)
    return cells_of(line, separator)


def _start(name: str, lines: list[str], sought: Sought, declared: str | None) -> _Start:
    """Where the table starts, and its separator: the one that divides a header, or else that of its first row."""
    top = next((number for number, line in enumerate(lines) if line.strip()), 0)
    if "::" in lines[top] or PurePath(name).stem == "u":  # MovieLens's files have no title, and films have any name
        return _by_first_row(lines, top, sought, declared)
    found: list[_Start] = []
    for mark in dict.fromkeys([declared or "\t", *SEPARATORS.values()]):
        above = lines[: found[-1].line] if found else lines
        if mark == " " and (found or any(sought.is_header([line]) for line in lines[:5])):  # `Item ID` is one name
            continue
        if any(mark in line for line in above):
            line = sought.header_in(_cells(line, mark) for line in above)
            found += [] if line is None else [_Start(line, mark)]
    if found:
        return found[-1]
    rows = [_cells(line, _likeliest(line, declared, spaces=False)) for line in lines]
    start = _by_first_row(lines, sought.start_in(rows), sought, declared)
    if sought.is_log and any(filled(_cells(line, start.separator)) > 1 for line in lines[: start.line]):
        return _by_first_row(lines, top, sought, declared)  # what is above could be people's rows
    return start


def _by_first_row(lines: list[str], line: int, sought: Sought, declared: str | None) -> _Start:
    separator = _likeliest(lines[line], declared, spaces=sought.is_log)
    words = [cell for cell in _cells(lines[line], separator) if not re.fullmatch(_NUMBER, cell.strip())]
    bare = _unquoted(lines[line])
    in_doubt = any(mark in cell and mark in bare for cell in words for mark in _MARKS)
    return _Start(line, separator, in_doubt and separator != declared)


def _likeliest(line: str, declared: str | None, *, spaces: bool) -> str:
    if declared is not None and declared in line:
        return declared
    if _is_numbers(line):
        return " "
    bare = _unquoted(line)
    present = [mark for mark in _MARKS if mark in bare]
    if not present:
        return " " if spaces and " " in bare.strip() else ","
    if present[0] in ("\t", "::"):
        return present[0]
    for mark in (";", "|"):  # beside these, a comma between digits is a decimal one
        cells = bare.split(mark)
        if len(cells) > 2 and all("," not in cell or re.fullmatch(_NUMBER, cell.strip()) for cell in cells):
            return mark
    return max(present, key=bare.count)


def _unquoted(line: str) -> str:
    return re.sub(r'"[^"]*"', "x", line)


def _is_numbers(line: str) -> bool:
    return bool(re.fullmatch(rf" *{_NUMBER}( +{_NUMBER})+ *", line))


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
    """Ids and times are far cheaper as numbers. That changes nothing if each number's text can be had back."""
    if key in (*ID_KEYS, "timestamp") and column.num_chunks == 1 and len(column) > _FEW_ROWS and not column.null_count:
        _, ends, digits = column.chunk(0).buffers()
        numbers = _plain_numbers(np.frombuffer(ends, np.int32, len(column) + 1), np.frombuffer(digits, np.uint8))
        if len(numbers):
            return pl.Series(numbers)
    return pl.Series(column)


@njit(cache=True, nogil=True)
def _plain_numbers(ends: np.ndarray, digits: np.ndarray) -> np.ndarray:
    """Nothing, unless every cell is up to 18 digits, with no leading zero."""
    numbers = np.empty(len(ends) - 1, np.int64)
    for row in range(len(numbers)):
        start, end, number, largest = ends[row], ends[row + 1], 0, 0
        for place in range(start, end):
            digit = (digits[np.uint32(place)] - 48) & 255
            number, largest = 10 * number + digit, max(largest, digit)
        if largest > 9 or not 0 < end - start < 19 or (digits[start] == 48 and end - start > 1):
            return numbers[:0]
        numbers[row] = number
    return numbers


def _arrows_own(content: bytes) -> pa.Buffer:
    """Arrow lets go of its input on a thread of its own, which must not need Python while that shuts down."""
    stream = pa.BufferOutputStream()
    stream.write(content or b"\n")
    return stream.getvalue()


def _miscount(count: int, width: int) -> str:
    hint = "; a value that holds the separator needs quotes" * (count > width)
    return f"{count} field{'s' * (count != 1)}, where the table has {width}{hint}"
