"""Put lines with unusual quotes into the plain form that the fast parser reads.

That parser is lenient: after one person's stray quote, it would take other people's lines for the inside of a cell.
So it gets only rows whose quotes are known to be closed. Other lines go one at a time to a strict parser.
"""

import csv
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from hushrec.data.formats.streams import Block
from hushrec.data.origins import Numbers
from hushrec.errors import InputError

MOST_IN_ROW = 2**17  # characters, in a row with line breaks; the strict parser's own limit on a cell
_TOO_LONG = f"a quote is not closed within {MOST_IN_ROW:,} characters, which is the limit"
_CSV = ",;"  # elsewhere no standard gives quotes a meaning, so they never hold a line break
_NOTHING = Block(b"", range(0))
_notes = logging.getLogger("hushrec")


class Records(NamedTuple):
    """Rows in plain form, the line on which each starts, and the lines that are left out for their quotes.

    Numbers that are a range count empty lines too, which the parser passes over.
    """

    content: bytes
    numbers: Numbers
    unclosed: list[int]


class _Attempt(NamedTuple):
    """With no `cells` the row is malformed, or else `is_open` after all the `lines` that it may take."""

    cells: list[str] | None
    lines: int
    is_open: bool = False


class Mender:
    """For the blocks of one file, in order."""

    def __init__(self, name: str, separator: str, width: int) -> None:
        self._name, self._separator, self._width = name, separator, width
        self._plain, self._has_warned = _plain_line(separator), False
        self._given_up: int | None = None  # the line of a quote that was still open at the limit

    def records(self, blocks: Iterator[Block]) -> Iterator[Records]:
        """A row that is still open at the end of one block is carried over to the next."""
        carried = _NOTHING
        for block in blocks:
            if carried.content:
                block = Block(carried.content + block.content, range(carried.numbers.start, block.numbers.stop))
            records, carried = self._of(block, is_last=False)
            yield records
        if carried.content:
            yield self._of(carried, is_last=True)[0]

    def _of(self, block: Block, *, is_last: bool) -> tuple[Records, Block]:
        content, as_it_is = block.content, (Records(block.content, block.numbers, []), _NOTHING)
        is_padded = self._separator == " " and _is_padded(content)
        if b'"' not in content and not _has_stray_return(content) and not is_padded:
            return as_it_is
        text = pl.Series([content]).cast(pl.String)
        if self._given_up is not None:
            self._watch(text[0])
        if not is_padded and text.str.contains(rf"\A({self._plain}\n)*\z")[0]:
            return as_it_is
        if self._separator in _CSV and not is_last and (standard := self._if_standard(block, text)) is not None:
            return standard
        lines = text.str.split("\n").explode()[:-1]
        if is_padded:
            lines = lines.str.strip_chars(" \r")
            lines = lines.zip_with(lines.str.contains('"'), lines.str.replace_all("  +", " "))
        unusual = (~lines.str.contains(f"^{self._plain}$")).arg_true()
        return self._mended(lines.to_list(), unusual.to_list(), block.numbers, is_last=is_last)

    def _if_standard(self, block: Block, text: pl.Series) -> tuple[Records, Block] | None:
        """Where quotes only ever enclose whole cells, a line ends a row if there are evenly many before its end."""
        mark, inside = self._separator, r'"([^"]|"")*'
        cell = rf'({inside}"|[^"\r\n{mark}]*)'
        is_standard = text.str.contains(rf"\A({cell}({mark}|\r*\n))*({inside})?\z")[0]
        if not is_standard or (b"\\" in block.content and b'\\"' in block.content):
            return None
        codes = np.frombuffer(block.content, np.uint8)
        breaks, quotes = (np.flatnonzero(codes == ord(each)) for each in '\n"')
        lasts = np.flatnonzero(np.searchsorted(quotes, breaks) & 1 == 0)
        firsts, offsets = np.r_[0, lasts + 1], np.r_[0, breaks[lasts] + 1, len(codes)]
        if not len(lasts) or np.diff(offsets).max() > MOST_IN_ROW:
            return None
        # Their last lines rule out nearly all of the rows that `_check_span` would point out.
        long, content = np.flatnonzero(np.diff(firsts) > 1), block.content
        spans = zip(long.tolist(), breaks[lasts[long] - 1].tolist(), breaks[lasts[long]].tolist(), strict=True)
        for row in (row for row, start, end in spans if content.count(mark.encode(), start, end) == self._width - 1):
            self._check_span(
                content[offsets[row] : offsets[row + 1] - 1].decode().split("\n"), block.numbers[firsts[row]]
            )
        is_blank = np.isin(codes[offsets[:-2]], list(b"\r\n"))
        records = Records(block.content[: offsets[-2]], block.numbers.start + firsts[:-1][~is_blank], [])
        return records, Block(block.content[offsets[-2] :], block.numbers[firsts[-1] :])

    def _mended(self, lines: list[str], unusual: list[int], numbers: range, *, is_last: bool) -> tuple[Records, Block]:
        unclosed, done, wasted, carried = [], 0, 0, _NOTHING
        for at in unusual:
            if at < done:
                continue
            cells, span, is_open = _strictly(lines, at, self._separator)
            if self._separator not in _CSV:
                literal = _literally(lines[at], self._separator)
                cells = literal if cells is None or len(cells) != self._width == len(literal) else cells
            elif not span:
                raise self._refusal(numbers[at], _TOO_LONG)
            elif is_open and at + span == len(lines) and not is_last:
                carried = Block("\n".join([*lines[at:], ""]).encode(), numbers[at:])
                del lines[at:]
                break
            elif cells is None:
                if (wasted := wasted + span) > 4 * len(lines) + MOST_IN_ROW:
                    raise self._refusal(numbers[at], "a quote is not closed, and neither are many near it")
                if is_open and self._given_up is None:
                    self._given_up = numbers[at]
                    self._watch("\n".join([*lines[at + span :], ""]))
                cells, span = _loosely(lines[at], self._separator), 1
            elif span > 1 and '\\"' in lines[at] and _loosely(lines[at], self._separator):
                raise self._refusal(
                    numbers[at], 'it is unclear whether \\" is an escaped quote, and so where the row ends'
                )
            elif span > 1:
                self._check_span(lines[at : at + span], numbers[at])
            unclosed += [numbers[at]] * (cells is None)
            quoted = self._separator.join('"' + cell.replace('"', '""') + '"' for cell in cells or ())
            lines[at : at + span], done = [quoted, *[""] * (span - 1)], at + span
        starts = numbers.start + np.flatnonzero([bool(line.strip("\r")) for line in lines])
        return Records("\n".join([*lines, ""]).encode(), starts, unclosed), carried

    def _watch(self, text: str) -> None:
        """If the next quote closes the cell that was given up on, the lines between are someone's text."""
        if self._given_up is None or (after := re.match(r'(?:[^"]++|"")*+"(.)', text, re.DOTALL)) is None:
            return
        if after[1] in f"{self._separator}\r\n":
            raise self._refusal(self._given_up, _TOO_LONG)
        self._given_up = None

    def _check_span(self, lines: list[str], line: int) -> None:
        """Two stray quotes can make a valid cell of the rows between them."""
        if (
            not self._has_warned
            and self._width > 2
            and {each.count(self._separator) + 1 for each in lines} == {self._width}
        ):
            self._has_warned = True
            _notes.warning(
                "%s, line %d: a quoted cell runs over lines that look like rows. Is it meant to?", self._name, line
            )

    def _refusal(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._name}, line {line}: {problem}. Mend the row, or export the file as Parquet.")


def whole_rows(lines: list[str]) -> dict[int, str]:
    """A file's first lines by their places, with those that a quoted cell runs across joined."""
    rows, at = {}, 0
    while at < len(lines):
        marks = _CSV if lines[at].count('"') % 2 and "\t" not in lines[at] and "::" not in lines[at] else ""
        attempts = (_strictly(lines, at, mark) for mark in marks)
        span = max((each.lines for each in attempts if each.cells and len(each.cells) > 1), default=1)
        rows[at], at = "\n".join(lines[at : at + span]), at + span
    return rows


def cells_of(row: str, separator: str) -> list[str]:
    """One row's cells, for a look at a file's start."""
    row = row.strip(" ") if separator == " " else row
    return _strictly([row], 0, separator).cells or _loosely(row, separator) or _literally(row, separator)


def _plain_line(separator: str) -> str:
    """Each cell is wholly in quotes, or does not start with one."""
    quoted = rf'"([^"\n{"" if separator in _CSV else separator}]|"")*"'
    bare = rf'[^" \r\n{separator}][^\r\n{separator}]*'
    cell = f"({quoted}|{bare})" if separator == " " else f"({quoted}| *({bare})?)"
    return rf"({cell}([{separator}]{cell})*)?\r*"


def _strictly(lines: Sequence[str], at: int, separator: str) -> _Attempt:
    """The row that starts `at` that line."""
    ran_out = False

    def allowed() -> Iterator[str]:
        nonlocal ran_out
        size = 0
        for place in range(at, len(lines) if separator in _CSV else at + 1):
            if (size := size + len(lines[place]) + 1) > MOST_IN_ROW:
                break
            yield lines[place] + "\n"
        ran_out = True

    reader = csv.reader(allowed(), delimiter=separator, skipinitialspace=True, strict=True)
    with suppress(csv.Error, StopIteration):
        return _Attempt(next(reader), reader.line_num)
    return _Attempt(None, reader.line_num if separator in _CSV else 1, ran_out)


def _loosely(line: str, separator: str) -> list[str] | None:
    """One line, with spaces after a closing quote, as people type; or with \\" for a quote, as databases write."""
    unpadded = re.sub(rf'" +(?=[{separator}]|\r*$)', '"', line)
    doubled = re.sub(r'\\(["\\])', lambda escape: '""' if escape[1] == '"' else "\\", unpadded)
    return _strictly([unpadded], 0, separator).cells or _strictly([doubled], 0, separator).cells


def _literally(line: str, separator: str) -> list[str]:
    return [re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in line.rstrip("\r").split(separator)]


def _has_stray_return(content: bytes) -> bool:
    """The fast parser would end a row at a carriage return in the middle of someone's text."""
    if b"\r" not in content:
        return False
    codes = np.frombuffer(content, np.uint8)
    after = codes[np.flatnonzero(codes == ord("\r")) + 1]
    return bool(((after != ord("\n")) & (after != ord("\r"))).any())


def _is_padded(content: bytes) -> bool:
    codes = np.frombuffer(content, np.uint8)
    is_space, is_gap = codes == ord(" "), codes <= ord(" ")
    return bool(is_space[:1].any() or (is_space[1:] & is_gap[:-1]).any() or (is_space[:-1] & is_gap[1:]).any())
