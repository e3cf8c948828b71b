"""Tables and lists that are in memory."""

import sys
from collections.abc import Mapping, Set
from datetime import datetime
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from hushrec.data.paths import Source
from hushrec.data.tables import Table, in_batches, summary
from hushrec.errors import InputError

_NAME = "the table"


def listed(source: Source) -> Source:
    """A list of items, a list of records or a dict from item to rating, as a table. Other sources stay as they are."""
    if isinstance(source, Mapping):
        source = [{"item": item, "rating": rating} for item, rating in source.items()]
    if not isinstance(source, list | tuple | range | Set) and len(getattr(source, "shape", ())) != 1:
        return source
    entries = list(source)
    if entries and all(isinstance(entry, Mapping) for entry in entries):
        keys = dict.fromkeys(key for entry in entries for key in entry)
        return pl.DataFrame({key: _column([entry.get(key) for entry in entries]) for key in keys})
    return pl.DataFrame({"item": _column(entries)})


def _column(cells: list[Any]) -> pl.Series:
    """Cells of several types become text one by one. A common type would let one of them change the others."""
    types = set(map(type, cells)) - {type(None)}
    if types in ({str}, {float}, {bool}) or (bool not in types and all(issubclass(t, Integral) for t in types)):
        return pl.Series(cells, strict=False)
    return pl.Series(map(cell_text, cells), dtype=pl.String)


def cell_text(cell: object) -> str | None:
    """What the cell would read as in a column of its own type."""
    if isinstance(cell, list | tuple | np.ndarray):
        return "|".join(filter(None, map(cell_text, cell)))
    if cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "NaN", "NaT", "<NA>")):
        return None
    if isinstance(cell, datetime):
        return cell.isoformat(" ", "microseconds")
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)


def open_frame(source: Source) -> Table:
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        # A named index holds data. A column of Python objects has no one type, so each cell is taken as its text.
        source = source.reset_index([name for name in source.index.names if name and name not in source.columns])
        for name, column in source.items():
            if column.dtype == "O" and sys.modules["pandas"].api.types.infer_dtype(column) != "string":
                source[name] = np.array(list(map(cell_text, column)), object)
        source = source.astype({name: "string" for name, dtype in source.dtypes.items() if dtype in ("O", complex)})
    if not hasattr(source, "__arrow_c_stream__"):
        raise InputError(f"Expected a path or a pandas, Polars or Arrow table, not {type(source).__name__}.")
    frame = polars_frame(source)
    return Table(
        _NAME, frame.columns, lambda wanted, _: in_batches(_NAME, {k: frame.to_series(p) for k, p in wanted.items()})
    )


def polars_frame(source: Source) -> pl.DataFrame:
    try:
        return pl.DataFrame(source)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The table cannot be read ({summary(error)}). Give each column one type.") from error
