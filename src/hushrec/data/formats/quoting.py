"""Put lines with unusual quotes into the plain form that the fast parser reads.

That parser is lenient: after one person's stray quote, it would take other people's lines for the inside of a cell.
So it gets only rows whose quotes are known to be closed. Other lines go one at a time to a strict parser.
"""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from hushrec.data.formats.streams import MOST_LINE_BYTES, Block
from hushrec.data.origins import Numbers

MOST_LINES_IN_ROW = 1000
_CSV = ",;"  # elsewhere no standard gives quotes a meaning, so they never hold a line break
_QUOTED = r'"([^"\n]|"")*"'


class Records(NamedTuple):
    """Rows in plain form, the line on which each starts, and the lines that are left out for their quotes.

    Numbers that are a range count empty lines too, which the parser passes over.
    """

    content: bytes
    numbers: Numbers
    unclosed: list[int]


def records_of(blocks: Iterator[Block], separator: str) -> Iterator[Records]:
    """A row that is still open at the end of one block is carried over to the next."""
    carried = Block(b"", range(0))
    for block in blocks:
        if carried.content:
            block = Block(carried.content + block.content, range(carried.numbers.start, block.numbers.stop))
        records, carried = _records(block, separator, is_last=False)
        yield records
    if carried.content:
        yield _records(carried, separator, is_last=True)[0]


def cells_of(line: str, separator: str) -> list[str]:
    """One line's cells, for a look at a file's first lines."""
    lines = [line.strip(" ") if separator == " " else line]
    return (_strictly(lines, 0, separator) or (_literally(lines[0], separator), 1))[0]


def _records(block: Block, separator: str, *, is_last: bool) -> tuple[Records, Block]:
    content, first, nothing = block.content, block.numbers.start, Block(b"", range(0))
    is_padded = separator == " " and _is_padded(content)
    if b'"' not in content and not _has_stray_return(content) and not is_padded:
        return Records(content, block.numbers, []), nothing
    text, plain = pl.Series([content]).cast(pl.String), _plain_line(separator)
    if not is_padded and text.str.contains(rf"\A({plain}\n)*\z")[0]:
        return Records(content, block.numbers, []), nothing
    lines = text.str.split("\n").explode()[:-1]
    if is_padded:
        lines = lines.str.strip_chars(" \r")
        lines = lines.zip_with(lines.str.contains('"'), lines.str.replace_all("  +", " "))
    unusual = (~lines.str.contains(f"^{plain}$")).arg_true()

    texts, unclosed, done, carried = lines.to_list(), [], 0, nothing
    for at in unusual:
        if at < done:
            continue
        row = _strictly(texts, at, separator)
        if row is None and separator in _CSV and not is_last and _may_close_later(texts, at):
            carried = Block("\n".join([*texts[at:], ""]).encode(), range(first + at, block.numbers.stop))
            del texts[at:]
            break
        if row is None and separator in _CSV:
            texts[at] = ""
            unclosed.append(first + at)
            continue
        cells, span = row or (_literally(texts[at], separator), 1)
        quoted = separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)
        texts[at : at + span], done = [quoted, *[""] * (span - 1)], at + span
    numbers = first + np.flatnonzero([bool(text.strip("\r")) for text in texts])
    return Records("\n".join([*texts, ""]).encode(), numbers, unclosed), carried


def _plain_line(separator: str) -> str:
    """Each cell is wholly in quotes, or does not start with one."""
    bare = rf'[^" \r\n{separator}][^\r\n{separator}]*'
    cell = f"({_QUOTED}|{bare})" if separator == " " else f"({_QUOTED}| *({bare})?)"
    return rf"({cell}([{separator}]{cell})*)?\r*"


def _strictly(lines: list[str], at: int, separator: str) -> tuple[list[str], int] | None:
    """The cells of the row that starts `at` that line, and how many lines it takes; or None if it is malformed."""
    stop = min(len(lines), at + (MOST_LINES_IN_ROW if separator in _CSV else 1))
    padding = re.compile(rf'" +(?=[{separator}]|\r*$)')
    # Databases write a quote inside quotes with a backslash, and people type spaces after the closing one.
    for escape, has_padding in ((None, False), ("\\", False), (None, True)):
        source = ((padding.sub('"', lines[n]) if has_padding else lines[n]) + "\n" for n in range(at, stop))
        reader = csv.reader(source, delimiter=separator, escapechar=escape, skipinitialspace=True, strict=True)
        try:
            return next(reader), reader.line_num
        except csv.Error:
            if '"' not in lines[at]:
                break
    return None


def _literally(line: str, separator: str) -> list[str]:
    return [re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in line.rstrip("\r").split(separator)]


def _may_close_later(lines: list[str], at: int) -> bool:
    return len(lines) - at < MOST_LINES_IN_ROW and sum(map(len, lines[at:])) < MOST_LINE_BYTES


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
