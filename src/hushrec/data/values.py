"""What a cell means as a number or a rating. No cell's meaning depends on another row."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.origins import Fault, Origin
from hushrec.errors import InputError

# What R, databases and pandas write for a gap.
GAPS = ("", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "\\n")
_IN_INT64 = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)
_GAP_IN_DIGITS = r" '\x{a0}\x{202f}\x{2019}"


def as_text(column: pl.Series, origin: Origin, what: str) -> pl.Series:
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{origin.name}: {what} cannot be read from a column of {column.dtype}.") from error


def joined(columns: Sequence[pl.Series]) -> pl.Series:
    """One column from parts."""
    if len(columns) == 1:
        return columns[0]
    columns = [column for column in columns if len(column)] or columns[:1]
    dtype = common_type(columns[0].name, (column.dtype for column in columns))
    return pl.concat([column.cast(dtype) for column in columns], rechunk=False)


def common_type(name: str, dtypes: Iterable[pl.DataType]) -> pl.DataType:
    """One in which no part's cells change. It is text if nothing else will do."""
    if len(types := set(dtypes) - {pl.Null()}) == 1:
        return types.pop()
    if any(dtype.is_nested() for dtype in types):
        raise InputError(f"The column {name!r} is of {' and of '.join(map(str, types))}. Give it one type.")
    return pl.Int64() if types and all(dtype in _IN_INT64 for dtype in types) else pl.String()


def narrowed(column: pl.Series) -> pl.Series:
    """Whole numbers in half the room, if they fit."""
    if column.dtype != pl.Int64 or (narrow := column.cast(pl.UInt32, strict=False)).null_count() > column.null_count():
        return column
    return narrow


def without_gaps(text: pl.Series) -> pl.Series:
    """Trimmed, and null where it says that there is no value."""
    text = text.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(GAPS).fill_null(False), None)


def readings(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell as a number with a decimal point, and as one with a decimal comma; null where it cannot be that."""

    def read(mark: str, other: str) -> pl.Expr:
        cell, group = pl.first().str.replace("\u2212", "-"), f"[{other}{_GAP_IN_DIGITS}]"
        is_grouped = cell.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{mark}]\d+)?$")
        digits = pl.when(is_grouped).then(cell.str.replace_all(group, "")).when(~cell.str.contains(group)).then(cell)
        return digits.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False)

    both = text.to_frame().select(point=read(".", ","), comma=read(",", "."))
    return both["point"], both["comma"]


def with_points(column: pl.Series) -> pl.Series:
    """Cells that are numbers with decimal commas, or lists of them, get points."""
    if column.dtype != pl.String:
        return column
    number = r"\s*[-+]?\d+(,\d+)?([eE][-+]?\d+)?\s*"
    is_numbers = column.str.contains(rf"^{number}(\|{number})*$").fill_null(False)
    return column.str.replace_all(",", ".", literal=True).zip_with(is_numbers, column)


def parse_ratings(
    column: pl.Series, origin: Origin, decimal: str | None, *, has_commas: bool
) -> tuple[NDArray[np.float32], list[Fault]]:
    """An empty cell is an item that was met but not rated, and becomes NaN.

    Only `decimal` can say what 1,234 is; and what 1.234 is, in a file that presumably `has_commas` for decimals.
    """
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        column = as_text(column, origin, "ratings")
    ratings, faults = column.cast(pl.Float32, strict=False), []
    if column.dtype == pl.String and (has_commas or ratings.null_count() > column.null_count()):
        distinct = column.drop_nulls().unique()
        places = column.cast(pl.Enum(distinct)).to_physical()
        point, comma = readings(text := without_gaps(distinct))
        in_doubt = (point != comma) & (text.str.contains(",") | has_commas)
        if decimal is None and in_doubt.any():
            cure = "Say which mark is the decimal one, with --decimal . or --decimal ,"
            faults.append(Fault(in_doubt.gather(places), column, "the rating {} could be thousands or not", cure))
        numbers = comma.fill_null(point) if decimal == "," else point.fill_null(comma)
        ratings, column = numbers.cast(pl.Float32).gather(places), text.gather(places)
    bad = ratings.is_infinite().fill_null(column.is_not_null())
    faults.append(Fault(bad, column, "the rating must be empty, or a number such as 4 or 3.5, not {}"))
    return ratings.to_numpy(), faults
