"""Ids: what a cell means as one, and a number for each. No cell's meaning depends on another row."""

import re
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from hushrec.data.origins import Fault, Origin
from hushrec.data.values import as_text, joined
from hushrec.threads import in_order, thread_count

MOST_ID_BYTES = 1024
_EXPONENT = r"\d(\.\d+)?[eE]\+\d{1,3}"
_MOST_IN_EXPONENT = 10**11  # from here a spreadsheet shows a number with an exponent, and saves it so, rounded
_MAY_CHANGE = rf"^[\s\x1c-\x1f\x{{feff}}]|[\s\x1c-\x1f]$|\.0$|^{_EXPONENT}$"
_NO_IDS = ["", "\\N"]
_PLACEHOLDER = (
    r"(?i)^([<(\[#]?(null|none|nil|nan|n/?a|unknown|undefined|missing|empty|not[ _-]?set|anon|anonymous|guest)[>)\]]?"
    r"|-1|[-?_.*]+|0{8}(-?0{4}){3}-?0{12})$"
)
_EXACT_BITS = {"Float64": 53, "Float32": 24, "Float16": 11}
_FEW_ROWS = 2**17
_LEAST_IN_SHARE = 2**21
_ROWS_IN_WAITING = 2**24


class Coded(NamedTuple):
    """The distinct ids, in order of appearance and in their own type, and each row's index into them."""

    ids: pl.Series
    codes: NDArray[np.int32]

    def where(self, keep: NDArray[np.bool_]) -> Coded:
        """Nothing is left of an id whose rows all go."""
        used, codes = numbered(pl.Series(self.codes[keep]))
        return Coded(self.ids.gather(used), codes)


def clean_id(text: str) -> str:
    """Without spaces around it; and 7 for the 7.0 or 7e+00 that a program makes of a whole number."""
    text = text.strip()
    while text.startswith("\ufeff"):
        text = text[1:].lstrip()
    if re.fullmatch(r"-?(0|[1-9][0-9]*)\.0", text):
        return text[:-2]
    if re.fullmatch(_EXPONENT, text, re.ASCII) and (number := Decimal(text)) < _MOST_IN_EXPONENT and not number % 1:
        return str(int(number))
    return text


def is_plain_id(text: str) -> bool:
    """Whether it is surely a good id as it stands."""
    is_short = len(text) <= MOST_ID_BYTES // 4
    return (
        is_short
        and text not in _NO_IDS
        and text.isprintable()
        and not re.search(_EXPONENT, text)
        and text == clean_id(text)
    )


def clean_ids(ids: pl.Series) -> pl.Series:
    places = ids.str.contains(_MAY_CHANGE).arg_true()
    return ids.clone().scatter(places, [clean_id(text) for text in ids.gather(places)]) if len(places) else ids


def id_cells(column: pl.Series, origin: Origin, role: str, *, has_commas: bool) -> tuple[pl.Series, list[Fault]]:
    """The cells as whole numbers or text, and the faults that can be seen before they are numbered."""
    cells, faults = column.fill_nan(None) if column.dtype.is_float() else column, []
    if cells.has_nulls():
        faults.append(Fault(cells.is_null(), cells, f"the {role} id is missing"))
    if cells.dtype.is_float():  # what pandas makes of whole numbers once a column has held a gap
        bad = (cells != cells.floor()) | (cells.abs() >= 2 ** _EXACT_BITS[str(cells.dtype)])
        faults.append(Fault(bad, cells, f"the {role} id must be text or an exact whole number, not {{}}"))
        return cells.cast(pl.Int64, strict=False), faults
    if cells.dtype.is_decimal():  # as text, one id with a fraction would add zeros to everyone's
        whole = cells.cast(pl.Int128)
        faults.append(Fault(cells != whole, cells, f"the {role} id must be text or a whole number, not {{}}"))
        return whole.cast(pl.String), faults
    if cells.dtype.is_integer():
        return cells, faults
    cells = as_text(cells, origin, f"{role} ids")
    if has_commas and cells.str.ends_with(",0").any():
        cells = cells.str.replace(r"^(-?(0|[1-9][0-9]*)),0$", "$1")
    if (cells.str.len_bytes() > MOST_ID_BYTES).any():
        bad = cells.str.strip_chars().str.len_bytes() > MOST_ID_BYTES
        faults.append(Fault(bad, cells, f"the {role} id must have 1 to {MOST_ID_BYTES:,} bytes, not {{}}"))
    return cells, faults


def id_faults(ids: pl.Series, role: str) -> list[Fault]:
    """Of clean text: that it is missing, and that it is rounded."""
    rounded = f"the {role} id {{}} is a number that has lost its last digits; export the column as text"
    return [
        Fault(ids.is_in(_NO_IDS), ids, f"the {role} id is missing"),
        Fault(ids.str.contains(f"^{_EXPONENT}$"), ids, rounded),
    ]


def is_placeholder(ids: pl.Series) -> pl.Series:
    """Whether each clean id is what a system writes for somebody whom it does not know."""
    return ids.str.contains(_PLACEHOLDER) if ids.dtype == pl.String else ids.cast(pl.String) == "-1"


class Coder:
    """Numbers the ids of a column that comes in batches, holding only some millions of its cells at a time."""

    def __init__(self, role: str, *, as_text: bool) -> None:
        self._role, self._as_text, self._known = role, as_text, list[pl.Series]()
        self._waiting, self._rows_waiting, self._codes = list[pl.Series](), 0, list[NDArray[np.int32]]()

    def add(self, cells: pl.Series) -> None:
        self._waiting.append(cells)
        self._rows_waiting += len(cells)
        if self._rows_waiting > max(_ROWS_IN_WAITING, 4 * sum(map(len, self._known))):
            self._number()

    def _number(self) -> None:
        """Each thread numbers a share by itself. Then their ids are numbered, after those that are known."""
        cells = joined(self._waiting)
        size = max(-(-len(cells) // thread_count()), _LEAST_IN_SHARE)
        shares = list(in_order(numbered, (cells.slice(start, size) for start in range(0, len(cells) or 1, size))))
        if self._known or len(shares) > 1:
            ids, numbers = numbered(joined([*self._known, *(share.ids for share in shares)]))
            starts = accumulate((len(share.ids) for share in shares), initial=sum(map(len, self._known)))
            self._codes += in_order(
                lambda pair: renumber(pair[1].codes, numbers[pair[0] :]), zip(starts, shares, strict=False)
            )
        else:
            ids, self._codes = shares[0].ids, [shares[0].codes]
        self._known, self._waiting, self._rows_waiting = [ids], [], 0

    def finish(self) -> tuple[Coded, list[Fault]]:
        """Only the distinct ids need cleaning."""
        if self._waiting:
            self._number()
        ids, codes = self._known[0], self._codes[0] if len(self._codes) == 1 else np.concatenate(self._codes)
        if ids.dtype != pl.String:
            return Coded(ids.cast(pl.String) if self._as_text else ids, codes), []
        if (cleaned := clean_ids(ids)) is not ids:
            ids, numbers = numbered(cleaned)
            codes = renumber(codes, numbers)
        faults = [fault for fault in id_faults(ids, self._role) if fault.bad.any()]
        return Coded(ids, codes), [Fault(f.bad.gather(codes), ids.gather(codes), f.problem) for f in faults]


def numbered(cells: pl.Series) -> Coded:
    # Arrow is several times faster than Polars, which makes up for its import only on a long column.
    if len(cells) < _FEW_ROWS or cells.dtype in (pl.Int128, pl.UInt128):
        ids = cells.unique(maintain_order=True)
        codes = cells.cast(pl.String).cast(pl.Enum(ids.cast(pl.String))).to_physical()
        return Coded(ids, codes.to_numpy().astype(np.int32))
    if cells.dtype.is_signed_integer():
        least, most = cast(int, cells.min()), cast(int, cells.max())
        if most - least < 4 * len(cells):
            return _coded_by_table(cells, least, most)
    import pyarrow as pa

    chunks = pa.chunked_array(cells).dictionary_encode().chunks
    return Coded(pl.Series(chunks[0].dictionary), np.concatenate([np.from_dlpack(chunk.indices) for chunk in chunks]))


def _coded_by_table(cells: pl.Series, least: int, most: int) -> Coded:
    """Numbers that lie close together need no hashing."""
    table, ids = np.zeros(most - least + 1, np.int32), np.empty(min(len(cells), most - least + 1), np.int64)
    codes, done, count = np.empty(len(cells), np.int32), 0, 0
    for chunk in cells.get_chunks():
        count = _look_up(chunk.cast(pl.Int64).to_numpy(), least, table, ids, count, codes[done:])
        done += len(chunk)
    return Coded(pl.Series(ids[:count]).cast(cells.dtype), codes)


@njit(cache=True, nogil=True)
def _look_up(cells: np.ndarray, least: int, table: np.ndarray, ids: np.ndarray, count: int, codes: np.ndarray) -> int:
    """`table` has each number's code plus 1, and `ids` the `count` that have been met. Returns the new count."""
    for row, cell in enumerate(cells):
        if not table[cell - least]:
            ids[count] = cell
            count += 1
            table[cell - least] = count
        codes[row] = table[cell - least] - 1
    return count


@njit(cache=True, nogil=True)
def renumber(codes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """`numbers[codes]` in place. NumPy would make two copies, one of twice the size."""
    for row, code in enumerate(codes):
        codes[row] = numbers[code]
    return codes
