"""Find where a table starts in text, and what divides its cells.

That is decided by the header. With none it is decided by the first row, and nothing that could be a row is a title.
"""

import re
from pathlib import PurePath
from typing import NamedTuple

from hushrec.data.formats.quoting import cells_of
from hushrec.data.names import is_surely_id, usual_role
from hushrec.data.reading import SEPARATORS
from hushrec.data.tables import Sought, with_rows_above

UNIT_SEPARATOR = "\x1f"  # stands in for `::`, since parsers take one character
_MARKS = [mark for mark in SEPARATORS.values() if mark != " "]
_MOVIELENS_FILES = r"u[1-5ab]?\.(data|base|test|item|user)"
_NUMBER = r"[-+]?\d+([.,]\d+)?"


class Start(NamedTuple):
    row: int
    separator: str
    in_doubt: bool = False


def start_of(name: str, rows: list[str], sought: Sought, declared: str | None) -> Start:
    """The first of the `rows` is not blank."""
    if "::" in rows[0] or re.match(_MOVIELENS_FILES, PurePath(name).name):  # no title, and films have any name
        return _by_row(rows, 0, sought, declared)
    is_fixed = declared is not None and sought.could_be_row is not None and any(declared in row for row in rows)
    marks = [declared] if declared and is_fixed else _MARKS
    if (could_be_row := sought.could_be_row) is not None:
        tried = marks if is_fixed else [*marks, " "]
        first = next((n for n, row in enumerate(rows) if any(could_be_row(cells(row, m)) for m in tried)), None)
        if first is not None:
            start = _by_row(rows, first, sought, declared)
            top = with_rows_above([cells(row, start.separator) for row in rows[: first + 1]], first)
            return _header_in(rows[:first], rows, marks, sought, declared) or start._replace(row=top)
    if (header := _header_in(rows, rows, marks, sought, declared)) is not None:
        return header
    split = [cells(row, _likeliest(row, declared, spaces=False)) for row in rows]
    return _by_row(rows, sought.start_in(split), sought, declared)


def cells(row: str, separator: str) -> list[str]:
    if separator == "::":
        return cells_of(row.replace("::", UNIT_SEPARATOR), UNIT_SEPARATOR)
    if separator == " ":
        row = row.removeprefix("# ")  # as NumPy writes a header
    return cells_of(row, separator if separator in _unquoted(row) else UNIT_SEPARATOR)


def _header_in(top: list[str], rows: list[str], marks: list[str], sought: Sought, declared: str | None) -> Start | None:
    """The earliest under any mark; failing that, under spaces."""
    found = None
    for mark in marks:
        above = top if found is None else top[: found.row]
        if any(mark in row for row in above) and (row := sought.header_in(cells(r, mark) for r in above)) is not None:
            found = Start(row, mark)
    if found is not None or (declared != " " and 2 * sum(map(_has_mark, rows)) > len(rows)):
        return found
    row = sought.header_in([text] if _has_mark(text) else cells(text, " ") for text in top)
    if row is None or sought.is_header([top[row]]):  # `Item ID` is one name
        return None
    # In a list of items, `Scary Movie` and `Item 1` are not headers.
    names, below = cells(top[row], " "), cells("".join(rows[row + 1 : row + 2]), " ")
    is_sure = row == 0 and any(map(is_surely_id, names)) and len(below) == len(names) and not {*names} & {*below}
    return Start(row, " ") if sought.is_log or declared == " " or is_sure or all(map(usual_role, names)) else None


def _by_row(rows: list[str], row: int, sought: Sought, declared: str | None) -> Start:
    separator = _likeliest(rows[row], declared, spaces=sought.is_log)
    words = [cell for cell in cells(rows[row], separator) if not re.fullmatch(_NUMBER, cell.strip())]
    in_doubt = any(mark in cell and mark in _unquoted(rows[row]) for cell in words for mark in _MARKS)
    return Start(row, separator, in_doubt and separator != declared)


def _has_mark(row: str) -> bool:
    return any(mark in _unquoted(row) for mark in _MARKS)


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
