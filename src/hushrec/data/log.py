"""A log of who rated or clicked what, grouped by person."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Unpack

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data import events
from hushrec.data.catalogue import Catalogue
from hushrec.data.formats.frames import listed
from hushrec.data.heading import Heading, open_log
from hushrec.data.histories import Histories
from hushrec.data.identities import Identities
from hushrec.data.ids import numbered, renumber
from hushrec.data.names import ALL_ROLES, EVENT, ROLES
from hushrec.data.origins import BadRows, Origin
from hushrec.data.paths import Source
from hushrec.data.people import People
from hushrec.data.reading import USUAL, Reading, ReadingOptions
from hushrec.data.rows import Rows, read_rows
from hushrec.data.times import RawTimes
from hushrec.data.values import as_text
from hushrec.data.weighing import Weighing
from hushrec.errors import InputError

LONE_PERSON = "you"


@dataclass(frozen=True, repr=False)
class Log(Heading):
    """Raw data, which is not private. Rows are sorted by person, then by item id; repeated ratings by time.

    `users` are in order of appearance and keep their type. `rows` may repeat an item, and its items are
    positions in `items`. `source_rows` leads from each row back to `origin`, `raw_times` and `raw_events`.
    """

    users: pl.Series
    items: Catalogue
    item_type: pl.DataType
    rows: Histories
    origin: Origin
    source_rows: NDArray[np.int32]
    raw_times: RawTimes | None
    raw_events: pl.Series | None

    def __len__(self) -> int:
        return len(self.rows.items)

    def __repr__(self) -> str:
        return f"<Log of {len(self):,} rows, {len(self.users):,} people and {len(self.items):,} items>"

    @property
    def heading(self) -> Heading:
        return Heading(*(getattr(self, field.name) for field in fields(Heading)))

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
        return events.merged(self.rows, unrated, self.rows_in_order if in_order else None)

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
        return None if self.raw_times is None else self.raw_times.seconds()[self.source_rows]

    def with_parsed_times(self) -> Log:
        """For work that reads them more than once."""
        times = self.raw_times
        return self if times is None else replace(self, raw_times=times._replace(parsed=times.seconds()))

    def where(self, keep: NDArray[np.bool_]) -> Log:
        """Some of the rows. People keep their numbers, even if nothing of theirs is left."""
        return replace(self, rows=self.rows.where(keep), source_rows=self.source_rows[keep])

    def only(self, keep: NDArray[np.bool_]) -> Log:
        """As if the source had no other rows: nothing is left of a person or an item that has none of these."""
        if keep.all():
            return self
        log = self.where(keep)
        present, used = np.diff(log.rows.starts) > 0, np.bincount(log.rows.items, minlength=len(log.items)) > 0
        rows = log.rows.of(present)
        rows = rows._replace(items=(np.cumsum(used, dtype=np.int32) - 1)[rows.items])
        return replace(log, users=log.users.filter(present), items=log.items.take(np.flatnonzero(used)), rows=rows)

    def joined(self, identities: Identities) -> tuple[Log, int]:
        """With one history for each person, whatever their ids. Also how many of the ids were listed."""
        persons, listed = identities.persons_of(self.users)
        users, numbers = numbered(persons)
        order = np.argsort(self.source_rows)
        owners, sources, times = numbers[self.rows.owners()[order]], self.source_rows[order], self.raw_times
        of_repeats = None if times is None or not self.has_ratings else lambda rows: times.seconds(sources[rows])
        cells = self.rows.items[order], len(self.items), self.rows.ratings[order]
        rows, places = events.grouped(owners, len(users), *cells, of_repeats)
        return replace(self, users=users, rows=rows, source_rows=sources[places]), listed

    def weighed(self, weighing: Weighing, bad: BadRows) -> Log:
        """With a level for each row, by whichever of events and times it has. An event of no known kind is bad."""
        levels, kinds = None, self.raw_events
        if weighing.event_weights is not None and kinds is not None:
            levels = weighing.of_events(as_text(kinds, self.origin, "events"))[self.source_rows]
        if weighing.half_life is not None and (times := self.times()) is not None:
            levels = weighing.of_times(times) + (0 if levels is None else levels)
        log = replace(self, rows=self.rows._replace(levels=levels))
        if levels is None or kinds is None or not (is_unknown := np.isnan(levels)).any():
            return log
        first = int(self.source_rows[is_unknown].min())
        cure = "Train with a weight for it in --event-weights, which may be 0"
        bad.add(f"{self.origin.at(first)}: {weighing.unknown(kinds[first])}", int(is_unknown.sum()), cure)
        return log.where(~is_unknown)

    def with_people(self, people: People) -> Log:
        """With their attributes. A log of nobody becomes one of all these people, with no rows."""
        if not len(self.users) and people.users is not None and len(people.users):
            return replace(self, users=people.users, rows=self.rows.with_empty(len(people.users))).with_traits(people)
        return self.with_traits(people)

    def with_traits(self, people: People) -> Log:
        return replace(self, rows=self.rows._replace(traits=people.traits_of(self.users, lone=self.is_one_person)))

    def off_scale(self, scale: tuple[float, float], unrated: float | None) -> NDArray[np.bool_]:
        return events.off_scale(self.rows.ratings, scale, unrated)

    def on_scale(
        self, scale: tuple[float, float] | None, unrated: float | None, reading: Reading, cure: str | None = None
    ) -> Log:
        """A rating off the scale makes a bad row."""
        log = self.sifted(scale, unrated, bad := BadRows(reading.skip_bad_rows), cure)
        bad.report(self.name, len(log))
        return log

    def sifted(
        self, scale: tuple[float, float] | None, unrated: float | None, bad: BadRows, cure: str | None = None
    ) -> Log:
        """`on_scale`, for some of a log's people."""
        if scale is None or not (is_off := self.off_scale(scale, unrated)).any():
            return self
        off = np.flatnonzero(is_off)
        first = off[self.source_rows[off].argmin()]
        rating, (low, high) = self.rows.ratings[first], scale
        problem = (
            f"{self.origin.at(self.source_rows[first])}: the rating {rating:g} is off the scale of {low:g} to {high:g}"
        )
        usual = f"Train with the right --scale, or with --unrated {rating:g} if it means that there is no rating"
        bad.add(problem, len(off), cure or usual)
        return self.where(~is_off)


def read(data: Source, **reading: Unpack[ReadingOptions]) -> Log:
    """Read a log from a file, parts of one, standard input (`-`), or a pandas, Polars or Arrow table."""
    return read_log(data, Reading(**reading), ALL_ROLES)


def read_log(data: Source, reading: Reading, roles: Sequence[str] = ROLES, *, is_second: bool = False) -> Log:
    if isinstance(data, Log):
        return _as_read(data, reading.without_columns() if is_second else reading)
    log = _read(data, reading, roles, one_person=False, is_second=is_second)
    check_rows(log.name, len(log))
    return log


def check_rows(name: str, rows: int) -> None:
    if not rows:
        raise InputError(f"{name} has a header but no rows.")


def read_history(
    data: Source, reading: Reading = USUAL, roles: Sequence[str] = ROLES, *, is_second: bool = False
) -> Log:
    """Like `read`, but it may be empty, or be one person's: a list of items, or a dict from item to rating."""
    if isinstance(data, Log):
        return _as_read(data, reading.without_columns() if is_second else reading)
    table = listed(data)
    return _read(
        table, reading if table is data else reading.without_columns(), roles, one_person=True, is_second=is_second
    )


def _as_read(log: Log, reading: Reading) -> Log:
    if reading.columns is not None:
        raise InputError("This log has been read already, so `columns` would change nothing. Give it to `read`.")
    if reading.time_format is None or log.raw_times is None or log.raw_times.time_format is not None:
        return log
    return replace(log, raw_times=log.raw_times._replace(time_format=reading.time_format))


def _read(data: Source, reading: Reading, roles: Sequence[str], *, one_person: bool, is_second: bool) -> Log:
    table, layout, heading = open_log(data, reading, roles, one_person=one_person, is_second=is_second)
    return log_of(heading, read_rows(table, layout.positions, reading, header=layout.header), reading)


def log_of(heading: Heading, unsorted: Rows, reading: Reading) -> Log:
    """It uses up the rows, whose memory it needs."""
    ids, cells, origin, _ = unsorted
    item_ids, item_codes = ids["item"]
    users, owners = ids.get("user") or (pl.Series([LONE_PERSON]), np.zeros_like(item_codes))
    items, positions = Catalogue.of(item_ids)
    ratings = cells.pop("rating").to_numpy() if heading.has_ratings else np.full(len(owners), np.nan, np.float32)
    times = RawTimes(cells["timestamp"], origin, reading.time_format) if heading.has_times else None
    of_repeats = times.seconds if times is not None and heading.has_ratings else None
    rows, order = events.grouped(owners, len(users), renumber(item_codes, positions), len(items), ratings, of_repeats)
    return Log(
        **vars(heading),
        users=users,
        items=items,
        item_type=item_ids.dtype,
        rows=rows,
        origin=origin,
        source_rows=order,
        raw_times=times,
        raw_events=cells.get(EVENT),
    )
