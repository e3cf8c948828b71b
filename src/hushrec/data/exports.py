"""Write tables so that ids stay text: CSV for programs, and Parquet or xlsx with titles."""

import io
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from hushrec.data.output import replacing
from hushrec.data.paths import Place
from hushrec.errors import InputError

MOST_SHEET_ROWS = 2**20 - 1
# A spreadsheet that splits lines at semicolons or tabs starts a new cell there.
_FORMULA = r"^[\t\r]|(^|[;\t\r\n])\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"
_PLAIN_NUMBER = r"^[+-]\d+(\.\d+)?$"
_OTHER_FORMATS = (".tsv", ".json", ".jsonl", ".xls", ".ods", ".gz", ".zip", ".pq")
_notes = logging.getLogger("hushrec")


def is_csv(path: Place) -> bool:
    return _suffix(path) not in (".parquet", ".xlsx")


def write_table(
    parts: Iterable[pl.DataFrame], path: Place, *, ids: Iterable[str], about: dict[str, str] | None = None
) -> None:
    """By the name's ending, holding one part in memory at a time. `ids` match the columns that a sheet must hold as
    text even if they are numbers. `about` is Parquet's metadata.
    """
    if _suffix(path) in _OTHER_FORMATS:
        _notes.warning("%s is plain CSV, whatever its name. The other formats are .parquet and .xlsx.", path)
    with replacing(path) as file:
        if is_csv(path):
            write_csv(parts, file)
        elif _suffix(path) == ".xlsx":
            _write_workbook((part.with_columns(pl.col(ids).cast(pl.String)) for part in parts), file)
        else:
            _write_parquet(parts, file, about)


def write_csv(parts: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    for number, part in enumerate(parts):
        for ids in (pl.Series(part.columns), *part.iter_columns()):
            if ids.dtype == pl.String:
                refuse_formulas(ids)
        buffer = io.BytesIO()
        part.write_csv(buffer, include_header=number == 0)
        file.write(buffer.getbuffer())


def refuse_formulas(ids: pl.Series) -> None:
    suspects = ids.filter(ids.str.contains(_FORMULA))
    formulas = suspects.filter(~suspects.str.contains(_PLAIN_NUMBER))
    if len(formulas):
        raise InputError(
            f"A spreadsheet would run {formulas[0]!r} as a formula, so it is not written to CSV."
            " It stays text in -o FILE.parquet or -o FILE.xlsx, and in --export NAME.parquet."
        )


def _suffix(path: Place) -> str:
    return Path(path).suffix.lower()


def _write_parquet(parts: Iterable[pl.DataFrame], file: BinaryIO, about: dict[str, str] | None) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (part.to_arrow() for part in parts)
    first = next(tables)
    with ParquetWriter(file, first.schema.with_metadata(about or {})) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _write_workbook(parts: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    from xlsxwriter import Workbook

    with tempfile.TemporaryDirectory() as folder:  # rows wait there, where only their owner can read them
        book = Workbook(content := io.BytesIO(), {"constant_memory": True, "tmpdir": folder})
        sheet, as_text, row = book.add_worksheet(), book.add_format({"num_format": "@"}), 0
        sheet.freeze_panes(1, 0)
        with book:
            for part in parts:
                if max(row - 1, 0) + len(part) > MOST_SHEET_ROWS:
                    raise InputError(
                        f"A sheet holds {MOST_SHEET_ROWS:,} rows, and there are more. Use .parquet or CSV."
                    )
                # By way of text, so that a sheet shows the digits that CSV has.
                rows = part.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)).rows()
                for cells in rows if row else [tuple(part.columns), *rows]:
                    for column, cell in enumerate(cells):
                        _write_cell(sheet, row, column, cell, as_text)
                    row += 1
    file.write(content.getbuffer())


def _write_cell(sheet: Any, row: int, column: int, cell: str | float | None, as_text: object) -> None:
    if cell is None:
        return
    if not isinstance(cell, str):
        sheet.write_number(row, column, cell)
    elif cell.startswith("<r>"):  # XlsxWriter would take this for its own markup, and copy it in unescaped
        sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:30_000], as_text)
    else:
        sheet.write_string(row, column, cell, as_text)
