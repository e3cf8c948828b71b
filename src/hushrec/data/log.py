"""A log of who rated or clicked what, grouped by person."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data import events
from hushrec.data.catalogue import Catalogue
from hushrec.data.columns import ROLES, Columns, find_layout
from hushrec.data.histories import Histories
from hushrec.data.people import People
from hushrec.data.tables import Origin, Source, Table, listed, open_table
from hushrec.data.values import encode_ids, parse_ratings, parse_times
from hushrec.defaults import ENCODING
from hushrec.errors import InputError

_notes = logging.getLogger("hushrec")
_LONE_PERSON = "you"


@dataclass(frozen=True, repr=False)
class Log:
    """Raw data, which is not private. Rows are sorted by person, then by item id; repeated ratings by time.

    `users` are in order of appearance and keep their type. `rows` may repeat an item, and its items are
    positions in `items`. `source_rows` leads from each row back to `origin` and `raw_times`.
    """

    users: pl.Series
    items: Catalogue
    item_type: pl.DataType
    rows: Histories
    has_ratings: bool
    person_column: str | None
    person_header: str | None
    origin: Origin
    source_rows: NDArray[np.int32]
    raw_times: pl.Series | None
    unread_columns: list[str]
    column_names: dict[str, str]

    def __len__(self) -> int:
        return len(self.rows.items)

    def __repr__(self) -> str:
        return f"<Log of {len(self):,} rows, {len(self.users):,} people and {len(self.items):,} items>"

    @property
    def is_one_person(self) -> bool:
        """Whether it came with no person column."""
        return self.person_column is None

    def histories(self, catalogue: Catalogue, unrated: float | None = None, *, in_order: bool = False) -> Histories:
        """Each person's distinct items in `catalogue`, with their last rating of each; and `in_order`, their trail."""
        rows = self._distinct(unrated, in_order=True) if in_order else self.rows
        return rows.renumbered(catalogue.positions(self.items.ids), unrated)

    def whole_histories(
        self, catalogue: Catalogue, unrated: float | None = None, *, in_order: bool = False
    ) -> Histories:
        """Like `histories`, but every item outside `catalogue` is kept, at the position just past its end."""
        distinct = self._distinct(unrated, in_order=in_order)
        return distinct._replace(items=catalogue.positions_or_end(self.items.ids)[distinct.items])

    def _distinct(self, unrated: float | None, *, in_order: bool) -> Histories:
        return events.merged(self.rows, len(self.items), unrated, self.rows_in_order if in_order else None)

    def commonest(self, most: int = 50_000) -> Catalogue:
        """Its leading items, to stand in for a public list in a measurement. They are not private."""
        return self.items.take(np.sort(np.argsort(-np.bincount(self.rows.items), kind="stable")[:most]))

    @cached_property
    def rows_in_order(self) -> NDArray[np.int32]:
        """By person, and then by time. Without times, and among equal ones, they keep the source's order."""
        return events.in_order(self.rows, self.source_rows, self.times())

    def opens_item(self) -> NDArray[np.bool_]:
        return events.opens_item(self.rows)

    def in_source_order(self) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Each row's person and item, in the order in which the rows were given."""
        order = np.empty(len(self), np.intp)
        order[self.source_rows] = np.arange(len(self))
        return self.rows.owners()[order], self.rows.items[order]

    def times(self) -> NDArray[np.float64] | None:
        return None if self.raw_times is None else parse_times(self.raw_times, self.origin)[self.source_rows]

    def warn_if_untimed(self) -> None:
        if self.raw_times is None:
            cure = f" If one of {self.unread_columns} is the time, name it with --columns." * bool(self.unread_columns)
            _notes.warning(
                "%s has no timestamp column, so its rows are taken to be in order.%s", self.origin.name, cure
            )

    def where(self, keep: NDArray[np.bool_]) -> "Log":
        """Some of the rows. People keep their numbers, even if nothing of theirs is left."""
        return replace(self, rows=self.rows.where(keep), source_rows=self.source_rows[keep])

    def with_people(self, people: People) -> "Log":
        """With their attributes. A log of nobody becomes one of all these people, with no rows."""
        if not len(self.users) and people.users is not None and len(people.users):
            return replace(self, users=people.users, rows=self.rows.with_empty(len(people.users))).with_people(people)
        return replace(self, rows=self.rows._replace(traits=people.traits_of(self.users, lone=self.is_one_person)))

    def off_scale(self, scale: tuple[float, float], unrated: float | None) -> NDArray[np.bool_]:
        return events.off_scale(self.rows.ratings, scale, unrated)

    def check_scale(self, scale: tuple[float, float], unrated: float | None, cure: str | None = None) -> None:
        if len(off := np.flatnonzero(self.off_scale(scale, unrated))):
            first = off[self.source_rows[off].argmin()]
            rating, (low, high) = self.rows.ratings[first], scale
            cure = cure or (
                f"Mend the row, or train with the right --scale, or with --unrated {rating:g} if it means that there"
                " is no rating."
            )
            raise InputError(
                f"{self.origin.at(self.source_rows[first])}: the rating {rating:g} is off the scale of {low:g} to"
                f" {high:g}. {cure}"
            )


def read(data: Source, *, columns: Columns = None, encoding: str = ENCODING) -> Log:
    """Read a log from a CSV, TSV, `::` or Parquet file, or from a pandas, Polars or Arrow table."""
    if isinstance(data, Log):
        return _as_read(data, columns)
    log = _from_table(open_table(data, encoding), columns, ROLES, one_person=False)
    if not len(log):
        raise InputError(f"{log.origin.name} has a header but no rows.")
    return log


def read_history(data: Source, columns: Columns = None, encoding: str = ENCODING, roles: Sequence[str] = ROLES) -> Log:
    """Like `read`, but it may be empty, or be one person's: a list of items, or a dict from item to rating."""
    if isinstance(data, Log):
        return _as_read(data, columns)
    table = listed(data)
    return _from_table(open_table(table, encoding), columns if table is data else None, roles, one_person=True)


def _as_read(log: Log, columns: Columns) -> Log:
    if columns is not None:
        raise InputError("This log has been read already, so `columns` would change nothing. Give it to `read`.")
    return log


def _from_table(table: Table, columns: Columns, roles: Sequence[str], *, one_person: bool) -> Log:
    layout = find_layout(table, columns, roles, one_person=one_person)
    cells, origin = table.columns(layout.positions, header=layout.header)
    if not one_person:
        _notes.info("%s: %s.", table.name, ", ".join(f"{r} is {layout.label(table, r)}" for r in layout.positions))
    unknown = [name for p, name in enumerate(table.names) if not (p in layout.positions.values() or name == "title")]
    if columns is None and layout.header and "rating" in roles and "rating" not in cells and unknown:
        _notes.warning(
            "%s has no rating column, so each row is a like. If one of %s is, name it with --columns.",
            table.name,
            unknown[:12],
        )
    count = len(cells["item"])
    if "user" in cells:
        users, user_codes = encode_ids(cells["user"], origin, "user")
    else:
        users, user_codes = pl.Series([_LONE_PERSON]), np.zeros(count, np.int32)
    item_ids, item_codes = encode_ids(cells["item"], origin, "item")
    items, positions = Catalogue.of(item_ids)
    item_codes = positions[item_codes]
    ratings = parse_ratings(cells["rating"], origin) if "rating" in cells else np.full(count, np.nan, np.float32)
    times = partial(parse_times, cells["timestamp"], origin) if {"rating", "timestamp"} <= cells.keys() else None
    rows, order = events.grouped(user_codes, len(users), item_codes, len(items), ratings, times)
    return Log(
        users=users,
        items=items,
        item_type=item_ids.dtype,
        rows=rows,
        has_ratings="rating" in cells,
        person_column=layout.label(table, "user") if "user" in cells else None,
        person_header=table.names[layout.positions["user"]] if "user" in cells and layout.header else None,
        origin=origin,
        source_rows=order,
        raw_times=cells.get("timestamp"),
        unread_columns=unknown[:12] if columns is None and layout.header else [],
        column_names=layout.names(table),
    )
