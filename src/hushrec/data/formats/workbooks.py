"""A sheet of an Excel workbook. Each cell is read by its own type."""

import io
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import polars as pl
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from hushrec.data.formats.frames import cell_text
from hushrec.data.formats.streams import check_expansion
from hushrec.data.tables import HEAD_ROWS, Parse, Positions, Sought, Table, check_width, filled, in_batches, summary
from hushrec.errors import InputError

_BATCH_ROWS = 2**16
_MOST_EXACT = 1e15  # a spreadsheet keeps fifteen digits


class _Sheet(NamedTuple):
    cells: CalamineSheet
    head: list[list[str]]
    header: int | None


def open_workbook(name: str, content: bytes, sheet: str | None, sought: Sought) -> Table:
    sheets = _sheets(name, content, sheet, sought)
    if not sheets:
        raise InputError(f"{name} is empty.")
    likely = [each for each in sheets if each.header is not None] or sheets
    if len(likely) > 1:
        titles = [each.cells.name for each in likely]
        raise InputError(f"{name} has the sheets {titles}. Say which to read, as in {f'{name}#{titles[0]}'!r}.")
    cells, head, start = likely[0]
    name = f"{name}#{cells.name}" if sheet is not None or len(sheets) > 1 else name
    start = sought.start_in(head) if start is None else start
    # A table need not start in column A. Positions do, or one person's cell could move everyone's columns.
    used = [n for n, cell in enumerate(head[start]) if cell.strip()]
    left, right = (used[0], used[-1] + 1) if sought.could_be_row is None else (0, len(head[start]))
    head, top = [row[left:right] for row in head[start:]], (cells.start or (0, 0))[0] + start + 1

    def batches(positions: Positions, header: bool) -> Iterator[Parse]:
        wanted = [left + position for position in positions.values()]
        rest = (tuple(row[n] for n in wanted) for row in islice(_rows(cells), start + header, None))
        for first in range(top + header, top - start + max(cells.height, start + header + 1), _BATCH_ROWS):
            rows = list(islice(rest, _BATCH_ROWS))
            texts = ([_text(row[n]) for row in rows] for n in range(len(wanted)))
            yield from in_batches(
                name, {k: pl.Series(t, dtype=pl.String) for k, t in zip(positions, texts, strict=True)}, first
            )

    return Table(name, [cell.strip() for cell in head[0]], batches, head, f"row {top}")


def _sheets(name: str, content: bytes, wanted: str | None, sought: Sought) -> list[_Sheet]:
    """Those that are shown and hold something, or the one that is `wanted`."""
    try:
        entries = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if not any(entry.filename.startswith("xl/") for entry in entries):
            raise InputError(
                f"{name} is a zip archive, and not an xlsx workbook. Unpack it, or save it as xlsx or CSV."
            )
        check_expansion(name, len(content), sum(entry.file_size for entry in entries))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if wanted is not None and wanted not in book.sheet_names:
            raise InputError(f"{name} has no sheet {wanted!r}. Its sheets are {book.sheet_names}.")
        shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
        titles = [wanted] if wanted else [s.name for s in book.sheets_metadata if (s.typ, s.visible) == shown]
        sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in titles]
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({summary(error)}). Save it again, or as CSV."
        ) from error
    found = []
    for sheet in (sheet for sheet in sheets if sheet.height):
        check_width(name, sheet.width)
        head = [[_text(cell) or "" for cell in row] for row in islice(_rows(sheet), HEAD_ROWS)]
        found += [_Sheet(sheet, head, sought.header_in(head))] if any(map(filled, head)) else []
    return found


def _rows(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """From the first that holds something, and from column A."""
    top, left = sheet.start or (0, 0)
    return ([""] * (left + sheet.width - len(row)) + row for row in islice(sheet.iter_rows(), top, None))


def _text(cell: object) -> str | None:
    if isinstance(cell, float):
        return f"{cell:.15e}" if abs(cell) >= _MOST_EXACT else str(cell).removesuffix(".0")
    return cell_text(cell) or None
