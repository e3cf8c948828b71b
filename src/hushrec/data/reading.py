"""What users declare about how their files are written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypedDict

from hushrec.defaults import ENCODING
from hushrec.errors import InputError

Columns = str | Sequence[str | int] | Mapping[str, str | int] | None

# In the order in which they are preferred.
SEPARATORS = {"tab": "\t", "::": "::", ",": ",", ";": ";", "|": "|", "space": " "}
TIME_UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
SHEET_DAYS = "days"
DATE_ORDERS = ("day-first", "month-first")


class ReadingOptions(TypedDict, total=False):
    """The keywords of every function that reads a file."""

    columns: Columns
    encoding: str
    separator: str | None
    decimal: str | None
    time_format: str | None
    skip_bad_rows: bool


KEYWORDS = tuple(ReadingOptions.__annotations__)


@dataclass(frozen=True)
class Reading:
    """`columns` is for logs, histories and pairs. The rest holds for all of a command's files."""

    columns: Columns = None
    encoding: str = ENCODING
    separator: str | None = None
    decimal: str | None = None
    time_format: str | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"--encoding {self.encoding} is not a text encoding. Try utf-8, cp1252 or latin-1."
            ) from error
        if self.separator not in (None, *SEPARATORS, *SEPARATORS.values()):
            raise InputError(f"--separator takes one of {' '.join(SEPARATORS)} and not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal takes . or , and not {self.decimal!r}.")
        if self.time_format not in (None, *DATE_ORDERS, *TIME_UNITS, SHEET_DAYS) and "%" not in str(self.time_format):
            raise InputError(
                f"--time-format takes {', '.join([*DATE_ORDERS, *TIME_UNITS, SHEET_DAYS])}, or a pattern such as"
                f" '%d/%m/%Y %H:%M', and not {self.time_format!r}."
            )

    @classmethod
    def among(cls, options: Mapping[str, Any]) -> Reading:
        """From keywords of which only some are about reading."""
        return cls(**{name: options[name] for name in KEYWORDS if name in options})

    @property
    def mark(self) -> str | None:
        """The declared separator as it stands in a file."""
        return self.separator and SEPARATORS.get(self.separator, self.separator)

    def has_commas(self, separator: str | None) -> bool:
        """Whether a file with that separator presumably has them for decimal marks."""
        return self.decimal == "," or (separator == ";" and self.decimal is None)

    def without_columns(self) -> Reading:
        return self if self.columns is None else replace(self, columns=None)

    def declared(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}


USUAL = Reading()
