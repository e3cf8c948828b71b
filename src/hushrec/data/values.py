"""What a cell means: an id, a rating or a time. No cell's meaning depends on another row."""

from typing import NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.tables import Origin
from hushrec.errors import InputError

MOST_ID_BYTES = 1024
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d")


def encode_ids(column: pl.Series, origin: Origin, role: str) -> tuple[pl.Series, NDArray[np.int32]]:
    """The distinct ids, in order of appearance and in their own type, and each row's index into them."""
    column = _id_column(column, origin, role)
    distinct = column.unique(maintain_order=True)
    if column.dtype == pl.String:
        if not distinct.str.strip_chars().equals(distinct):
            return encode_ids(column.str.strip_chars(), origin, role)
        if not distinct.str.len_bytes().is_between(1, MOST_ID_BYTES).all():
            bad = ~column.str.len_bytes().is_between(1, MOST_ID_BYTES)
            _refuse(origin, bad, column, f"the {role} id must have 1 to {MOST_ID_BYTES:,} bytes")
        codes = column.cast(pl.Enum(distinct)).to_physical()
    else:
        codes = column.replace_strict(distinct, pl.int_range(len(distinct), dtype=pl.Int32, eager=True))
    return distinct, codes.cast(pl.Int32).to_numpy(writable=True)


def _id_column(column: pl.Series, origin: Origin, role: str) -> pl.Series:
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.has_nulls():
        _refuse(origin, column.is_null(), column, f"the {role} id is missing")
    if column.dtype.is_float():  # what pandas makes of whole numbers once a column has held a gap
        exact = 2 ** (53 if column.dtype == pl.Float64 else 24)
        if (bad := (column != column.floor()) | (column.abs() >= exact)).any():
            _refuse(origin, bad, column, f"the {role} id must be text or an exact whole number")
        return column.cast(pl.Int64)
    if column.dtype.is_decimal():  # as text, one id with a fraction would add zeros to everyone's
        if (bad := column != column.cast(pl.Int128)).any():
            _refuse(origin, bad, column, f"the {role} id must be text or a whole number")
        return column.cast(pl.Int128).cast(pl.String)
    if column.dtype.is_integer():
        return column
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{origin.name}: {role} ids must be text or whole numbers, not {column.dtype}.") from error


def parse_ratings(column: pl.Series, origin: Origin) -> NDArray[np.float32]:
    """An empty cell or NaN is an item that was met but not rated, and becomes NaN."""
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        column = as_text(column, origin, "ratings")
    ratings = column.cast(pl.Float32, strict=False)
    if column.dtype == pl.String and ratings.null_count() > column.null_count():
        column = column.str.strip_chars().replace("", None)
        ratings = column.cast(pl.Float32, strict=False)
    if (bad := ratings.is_infinite().fill_null(column.is_not_null())).any():
        _refuse(origin, bad, column, "the rating must be empty, or a number such as 4 or 3.5")
    return ratings.to_numpy()


def parse_times(column: pl.Series, origin: Origin) -> NDArray[np.float64]:
    """Numbers as they are, and dates as seconds since 1970. An empty cell is earlier than any time."""
    if not column.dtype.is_numeric():
        column = as_text(column, origin, "times").str.strip_chars().replace("", None)
    times = column.cast(pl.Float64, strict=False)
    for pattern in _ISO_FORMATS:
        if times.null_count() > column.null_count():
            dates = column.str.replace(" ", "T").str.to_datetime(pattern, strict=False, time_zone="UTC")
            times = times.fill_null(dates.dt.epoch("us") / 1e6)
    if (bad := times.is_null() & column.is_not_null()).any():
        _refuse(origin, bad, column, "the time must be a number or an ISO date such as 2024-03-31 14:05:00")
    return times.fill_nan(None).fill_null(-np.inf).to_numpy()


def as_text(column: pl.Series, origin: Origin, what: str) -> pl.Series:
    try:
        return column.cast(pl.String)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{origin.name}: {what} cannot be read from a column of {column.dtype}.") from error


def _refuse(origin: Origin, bad: pl.Series, column: pl.Series, problem: str) -> NoReturn:
    row = bad.arg_true()[0]
    found = "" if column[row] is None else f", not {str(column[row])[:40]!r}"
    raise InputError(f"{origin.at(row)}: {problem}{found}. Mend the row or remove it.")
