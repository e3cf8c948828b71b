"""What a cell means as a time: seconds since 1970, or just a number. No cell's meaning depends on another row."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.origins import Fault, Origin, refuse
from hushrec.data.reading import DATE_ORDERS, SHEET_DAYS, TIME_UNITS
from hushrec.data.values import as_text, readings, without_gaps
from hushrec.errors import InputError

Seconds = NDArray[np.float64]

_LIKELY = (3e8, 5e9)  # 1979 to 2128. No number is such a date in two units.
_SHEET_DAY_OF_1970 = 25_569
# Numbers that may be meant as a sheet's days, or as digits such as 20240331.
LIKE_DATES = ((_SHEET_DAY_OF_1970, 73_050), (1900_00_00, 2100_00_00))
_YEAR_1000 = -3.06e10
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d")
_ISO_START, _MANY_ROWS = r"^\d{4}-\d\d?-\d\d?([T ]\d|$)", 10_000
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>.*?)"
    r"(?:[T ,]+(?<hour>[01]?\d|2[0-3]):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))?\s?(?<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
_DAYS = {r"\d{4} \d\d? \d\d?": "%Y %m %d", r"\d\d? \pL+ \d{4}": "%d %B %Y", r"\d\d? \pL+ \d\d": "%d %B %y"}
_DAYS |= {r"\pL+ \d\d? \d{4}": "%B %d %Y"}
_EITHER_ORDER = {r"\d\d? \d\d? \d{4}": "%Y", r"\d\d? \d\d? \d\d": "%y"}


class RawTimes(NamedTuple):
    """A column of times, which is parsed only where they matter."""

    cells: pl.Series
    origin: Origin
    time_format: str | None
    parsed: Seconds | None = None

    def seconds(self, rows: NDArray[np.integer] | None = None) -> Seconds:
        if self.parsed is not None:
            return self.parsed if rows is None else self.parsed[rows]
        cells, origin = (self.cells, self.origin) if rows is None else (self.cells.gather(rows), self.origin.take(rows))
        seconds, faults = parse_times(cells, origin, self.time_format)
        refuse(faults, origin, "Give its pattern with --time-format, mend the row, or add --skip-bad-rows")
        return seconds


def parse_times(column: pl.Series, origin: Origin, time_format: str | None = None) -> tuple[Seconds, list[Fault]]:
    """An empty cell is earlier than any time. A date with no zone is in UTC."""
    if column.dtype in (pl.Datetime, pl.Date):
        return (column.dt.epoch("us") / 1e6).fill_null(-np.inf).to_numpy(), []
    if not column.dtype.is_numeric():
        column = as_text(column, origin, "times")
    pattern = time_format if time_format and "%" in time_format else None
    if pattern is None and column.dtype == pl.String and (alike := _all_iso(column)) is not None:
        return alike, []
    numbers, dates, faults = column.cast(pl.Float64, strict=False), None, list[Fault]()
    if numbers.null_count() > column.null_count() or pattern:
        column = without_gaps(column.cast(pl.String))
        numbers, dates, faults = _from_text(column, pattern, time_format if time_format in DATE_ORDERS else None)
    seconds, mixed = in_seconds(numbers.fill_nan(None).fill_null(-np.inf).to_numpy(), time_format)
    if mixed is not None:
        cure = f"Give the unit with --time-format {', '.join(TIME_UNITS)}"
        faults.append(Fault(pl.Series(mixed), column, "the time {} is not a date in the unit of the others", cure))
    if dates is None:
        return seconds, faults
    if time_format not in (*TIME_UNITS, SHEET_DAYS) and (dates > _LIKELY[0]).any():
        cure = f"Add --time-format {SHEET_DAYS} for a sheet's day numbers, %Y%m%d for digits, or s for seconds"
        like_dates = numbers.is_between(*LIKE_DATES[0]) | numbers.is_between(*LIKE_DATES[1])
        faults.append(
            Fault(like_dates, column, "the time {} could be a date, as others are, or a count of seconds", cure)
        )
    return np.where(dates.is_null(), seconds, dates), faults


def with_clock(first: pl.Series, second: pl.Series) -> pl.Series:
    """A date and a time of day, in either order, as one. Where neither is a time of day, it is the first."""
    cells, clock = pl.DataFrame({"a": first, "b": second}), r"^\s*\d\d?:\d\d"
    a, b = pl.col("a").str.strip_chars(), pl.col("b").str.strip_chars()
    both = pl.when(b.str.contains(clock)).then(a + " " + b).when(a.str.contains(clock)).then(b + " " + a)
    return cells.select(both.otherwise(a)).to_series()


def in_seconds(numbers: Seconds, unit: str | None = None) -> tuple[Seconds, NDArray[np.bool_] | None]:
    """A number's size tells its unit. Also which numbers, if any, that would put out of order among the rest."""
    if unit == SHEET_DAYS:
        return (numbers - _SHEET_DAY_OF_1970) * 86_400, None
    if unit in TIME_UNITS:
        return numbers / TIME_UNITS[unit], None
    if numbers.max(initial=0) < _LIKELY[0] * 1e3:
        return numbers, None
    scales = np.ones(len(numbers))
    for scale in TIME_UNITS.values():
        scales[(numbers >= _LIKELY[0] * scale) & (numbers < _LIKELY[1] * scale)] = scale
    mixed = numbers / scales >= _LIKELY[1]
    return numbers / scales, mixed if mixed.any() and scales.max() > 1 else None


def _all_iso(text: pl.Series) -> Seconds | None:
    """What `_from_text` makes of a column that is all in one ISO form, several times sooner."""
    if len(text) < _MANY_ROWS:
        return None
    forms = (iso.replace("T", gap) for iso in _ISO_FORMATS for gap in "T ")
    form = next((form for form in forms if _by_pattern(text.head(1), form).count()), None)
    if form is None or not text.str.contains(_ISO_START).all() or (seconds := _by_pattern(text, form)).has_nulls():
        return None
    return seconds.to_numpy()


def _from_text(text: pl.Series, pattern: str | None, order: str | None) -> tuple[pl.Series, pl.Series, list[Fault]]:
    """Each cell as a number or else as a date. Each form is tried on the cells that are left, the quickest first."""
    numbers, dates = text.cast(pl.Float64, strict=False), text.clear(len(text)).cast(pl.Float64)
    if pattern is not None:
        # A date of digits alone may have passed through a number, and any number is then meant as such a date.
        width = len(sample) if (sample := datetime(2000, 1, 1).strftime(pattern)).isdecimal() else 0
        digits = text.str.strip_suffix(".0").str.zfill(width)
        dates = _by_pattern(digits if width else text, pattern)
        dates = dates.set((dates < _YEAR_1000).fill_null(False), None)  # %Y takes 24 for the year 24
        numbers = numbers.set(dates.is_not_null() | bool(width), None)

    def left() -> pl.Series:
        return (text.is_not_null() & numbers.is_null() & dates.is_null()).arg_true()

    for iso in _ISO_FORMATS:
        if len(rows := left()):
            cells = text.gather(rows)
            rows, cells = (each.filter(cells.str.contains(r"^\d{4}-")) for each in (rows, cells))
            dates = dates.scatter(rows, _by_pattern(cells.str.replace(" ", "T", literal=True), iso))
    in_doubt = pl.repeat(False, len(text), eager=True)
    if len(rows := left()):
        seconds, either = _as_written(cells := text.gather(rows), order)
        point, comma = readings(cells.set(cells.cast(pl.Float64, strict=False).is_not_null(), None))
        dates, numbers = dates.scatter(rows, seconds), numbers.scatter(rows, comma.fill_null(point))
        in_doubt = in_doubt.scatter(rows, either & (order is None) & (pattern is None))
    bad = text.is_not_null() & numbers.is_null() & dates.is_null() & ~in_doubt
    fits = f"that fits --time-format {pattern or order!r}" if pattern or order else "such as 2024-03-31 14:05:00"
    cure = "Add --time-format day-first or --time-format month-first"
    return (
        numbers,
        dates,
        [
            Fault(in_doubt, text, "the date {} could have its day or its month first", cure),
            Fault(bad, text, f"the time must be a number or a date {fits}, not {{}}"),
        ],
    )


def _by_pattern(text: pl.Series, pattern: str) -> pl.Series:
    try:
        return text.str.to_datetime(pattern, time_unit="us", time_zone="UTC", strict=False).dt.epoch("us") / 1e6
    except pl.exceptions.PolarsError as error:
        raise InputError(f"--time-format {pattern!r} is not a pattern of a date, such as '%d/%m/%Y %H:%M'.") from error


def _as_written(text: pl.Series, order: str | None) -> tuple[pl.Series, pl.Series]:
    """Dates as people and spreadsheets write them, and which of them need an `order` of day and month."""
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    day = parts["day"].str.replace_all(r"[-/., ]+", " ")
    start = "%d %m" if order == "day-first" else "%m %d"
    forms = _DAYS | {shape: f"{start} {year}" for shape, year in _EITHER_ORDER.items() if order}
    days = [
        _by_pattern(day.set(~day.str.contains(f"^{shape}$").fill_null(False), None), p) for shape, p in forms.items()
    ]

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(number("hour") % 12 + 12 * (half == "pm"))
    zone = (3600 * number("hours") + 60 * number("minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = pl.coalesce(map(pl.lit, days)) + 3600 * hour + 60 * number("minute") + number("second") - zone
    return parts.select(seconds).to_series(), day.str.contains(f"^({'|'.join(_EITHER_ORDER)})$").fill_null(False)
