"""Short histories, held in plain Python. A table library's every call costs more than all the work on one."""

import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data import events
from hushrec.data.catalogue import Catalogue
from hushrec.data.formats.frames import polars_frame
from hushrec.data.histories import Histories
from hushrec.data.ids import is_plain_id
from hushrec.data.log import LONE_PERSON
from hushrec.data.names import usual_role
from hushrec.data.paths import Source
from hushrec.data.times import in_seconds

_MOST_ROWS, _LARGE = 5000, 1e30
_TYPES: dict[type, pl.DataType] = {int: pl.Int64(), str: pl.String()}
_NUMBERS = {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt32, pl.UInt16, pl.UInt8}
_UNRATED = np.full(_MOST_ROWS, np.nan)
NOBODY_NAMED = pl.Series("user", [LONE_PERSON])


class Brief(NamedTuple):
    """One person's events, with items as `Catalogue.numbered` gives them. Without `times` they are in order."""

    items: list[int]
    ratings: NDArray[np.float32]
    times: NDArray[np.float64] | None
    levels: NDArray[np.float64] | None = None


class Plain(NamedTuple):
    """One person's history, as `read_history` would read it."""

    user: pl.Series
    item_type: pl.DataType
    has_ratings: bool
    events: Brief


def block_of(people: Sequence[Brief], known: int, unrated: float | None, *, in_order: bool) -> Histories:
    """Equal to `Log.whole_histories` of a file with the same rows, in a catalogue of `known` items."""
    lengths = [len(own.items) for own in people]
    if len(people) == 1 and not in_order and len(set(people[0].items)) == lengths[0]:  # there is nothing to merge
        order = (items := np.array(people[0].items, np.int32)).argsort()
        rows = Histories(np.array([0, len(items)], np.int64), items.take(order), people[0].ratings.take(order))
        rows = rows if people[0].levels is None else rows._replace(levels=people[0].levels.take(order))
        return _within(known, rows if unrated is None else rows.renumbered(None, unrated))
    items = np.fromiter(chain.from_iterable(own.items for own in people), np.int32, sum(lengths))
    owners, distinct = np.arange(len(people), dtype=np.int32).repeat(lengths), known + max(lengths)

    def times(rows: NDArray[np.int32]) -> NDArray[np.float64]:
        return np.concatenate([np.zeros(len(o.items)) if o.times is None else o.times for o in people])[rows]

    ratings = np.concatenate([own.ratings for own in people])
    rows, sources = events.grouped(owners, len(people), items, distinct, ratings, times)
    if any(own.levels is not None for own in people):
        levels = [np.zeros(len(own.items)) if own.levels is None else own.levels for own in people]
        rows = rows._replace(levels=np.concatenate(levels)[sources])
    trail = events.in_order(rows, sources, times(sources)) if in_order else None
    return _within(known, events.merged(rows, unrated, trail))


def _within(known: int, block: Histories) -> Histories:
    np.minimum(block.items, known, out=block.items)
    return block.lowered()


def plain_history(source: Source, catalogue: Catalogue) -> Plain | None:
    """None unless it is one person's, short, and without a cell that needs cleaning or is bad."""
    columns = _columns(source)
    if columns is None or (items := plain_items(columns.get("item"), catalogue)) is None:
        return None
    user = NOBODY_NAMED if "user" not in columns else _lone_id(columns["user"])
    ratings = _numbers(columns["rating"]) if "rating" in columns else _UNRATED[: len(items)]
    times = _seconds(columns["timestamp"]) if "timestamp" in columns else None
    if user is None or ratings is None or (times is None and "timestamp" in columns):
        return None
    brief = Brief(items, ratings.astype(np.float32), times)
    return Plain(user, _type_of(columns["item"]), "rating" in columns, brief)


def plain_items(source: Source, catalogue: Catalogue) -> list[int] | None:
    """The numbers of a short list of clean ids of one type, or None."""
    if (ids := _listed(source)) is None or len(types := set(map(type, ids))) != 1 or not types <= _TYPES.keys():
        return None
    numbers = catalogue.numbered(ids)
    if max(numbers) < len(catalogue):
        return numbers
    return numbers if all(_is_plain(id) for id, n in zip(ids, numbers, strict=True) if n >= len(catalogue)) else None


def as_column(name: str, ids: Any) -> pl.Series:
    """Of what `plain_items` has accepted."""
    return pl.Series(name, _listed(ids))


def _columns(source: Source) -> dict[str | None, Any] | None:
    if isinstance(source, list) and source and not isinstance(source[0], dict):
        return {"item": source}
    if isinstance(source, Mapping):
        return {"item": list(source), "rating": list(source.values())}
    columns: list[Any]
    if isinstance(source, pl.DataFrame):
        names, columns = source.columns, source.get_columns()
    elif isinstance(source, list) and 0 < len(source) <= _MOST_ROWS and isinstance(source[0], dict):
        if set(map(type, source)) != {dict} or len(set(map(tuple, source))) > 1:
            return None
        names, columns = list(map(str, source[0])), list(map(list, zip(*map(dict.values, source), strict=True)))
    elif "pyarrow" in sys.modules and isinstance(source, sys.modules["pyarrow"].Table) and len(source) <= _MOST_ROWS:
        names, columns = source.column_names, polars_frame(source).get_columns()
    elif "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        if any(source.index.names) or len(source) > _MOST_ROWS:
            return None
        names, columns = list(map(str, source.columns)), [column.to_numpy() for _, column in source.items()]
    else:
        return {"item": _listed(source)}
    by_role = dict(zip(map(usual_role, names), columns, strict=True))
    return None if None in by_role or len(by_role) < len(names) else by_role


def _listed(cells: Any) -> list[Any] | None:
    if isinstance(cells, list):
        return cells if len(cells) <= _MOST_ROWS else None
    if not isinstance(cells, tuple | np.ndarray | pl.Series) or getattr(cells, "ndim", 1) != 1:
        return None
    if len(cells) > _MOST_ROWS or (isinstance(cells, np.ndarray) and cells.dtype.kind not in "iuUO"):
        return None
    if isinstance(cells, pl.Series):
        return cells.to_list()
    return cells.tolist() if isinstance(cells, np.ndarray) else list(cells)


def _type_of(ids: Any) -> pl.DataType:
    if isinstance(ids, list):
        return _TYPES[type(ids[0])]
    if isinstance(ids, np.ndarray):
        return pl.Series(ids[:1]).dtype if ids.dtype.kind in "iu" else pl.String()
    return ids.dtype if ids.dtype.is_integer() else pl.String()


def _lone_id(cells: Any) -> pl.Series | None:
    ids = _listed(cells)
    if not ids or set(map(type, ids)) not in ({int}, {str}) or ids.count(ids[0]) < len(ids) or not _is_plain(ids[0]):
        return None
    return pl.Series("user", [str(ids[0]) if (dtype := _type_of(cells)) == pl.String else ids[0]], dtype)


def _is_plain(id: int | str) -> bool:
    return is_plain_id(id) if isinstance(id, str) else abs(id) < 2**63


def _seconds(cells: Any) -> NDArray[np.float64] | None:
    seconds, mixed = (None, None) if (numbers := _numbers(cells)) is None else in_seconds(numbers)
    return seconds if mixed is None else None


def _numbers(cells: Any) -> NDArray[np.float64] | None:
    """Only ordinary ones."""
    if isinstance(cells, list):
        is_plain = set(map(type, cells)) <= {int, float} and all(abs(cell) < _LARGE for cell in set(cells))
        return np.fromiter(cells, np.float64, len(cells)) if is_plain else None
    if isinstance(cells, pl.Series) and type(cells.dtype) not in _NUMBERS:
        return None
    numbers = cells.to_numpy() if isinstance(cells, pl.Series) else cells
    if numbers.dtype.kind not in "iuf" or not np.abs(numbers := numbers.astype(np.float64)).max() < _LARGE:
        return None
    return numbers
