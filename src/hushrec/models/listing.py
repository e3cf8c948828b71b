"""Lists of items as tables: for one short history, for a log in memory, or for one in shards."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.brief import plain_items
from hushrec.data.catalogue import read_catalogue
from hushrec.data.histories import Histories
from hushrec.data.log import Log, read_history
from hushrec.data.origins import BadRows
from hushrec.data.paths import Source
from hushrec.data.people import People
from hushrec.data.reading import Reading
from hushrec.models import ranking
from hushrec.models.remarks import NO_RATINGS, Remarks, warn_of_unknown
from hushrec.models.scoring_loops import Filters
from hushrec.shards.dealing import deal, firsts_of, opened
from hushrec.shards.merging import Outline, in_logs_order, outlined
from hushrec.shards.piles import Heap, about
from hushrec.shards.stores import Store

if TYPE_CHECKING:
    from hushrec.models.model import Model

LONGEST_LIST = 10_000
_RANKS = pl.Series("rank", np.arange(1, LONGEST_LIST + 1))
_notes = logging.getLogger("hushrec")
_ENTRIES_A_ROW = 10  # lists of this length take about the room of the histories


class _Told(NamedTuple):
    """What a shard says beside its lists."""

    outline: Outline
    rows: int
    people: int
    remarks: Remarks
    bad: BadRows


@dataclass(frozen=True)
class Lister:
    """The options of `Model.recommend`. `allowed` is what its lists of items leave, once they have been read."""

    model: Model
    n: int
    explain: bool
    allow_seen: bool
    allowed: NDArray[np.bool_] | None = None

    def of_plain(self, history: Source, only: Source, exclude: Source) -> pl.DataFrame | None:
        """None unless all is so plain that there is nothing to clean or to refuse."""
        model, filters = self.model, None
        if (plain := model.plain(history)) is None:
            return None
        if not (only is exclude is None or (filters := self._plain_filters(only, exclude))):
            return None
        if model.scorer.predicts_ratings and not plain.has_ratings:
            _notes.warning(NO_RATINGS)
        ranked = model.ranker.top(model.block_of([plain.events]), self.n, self.allow_seen, filters)
        return self._table(plain.user, plain.item_type, ranked)

    def _plain_filters(self, only: Source, exclude: Source) -> Filters | None:
        catalogue, known = self.model.catalogue, len(self.model.catalogue)
        kept, barred = ([] if ids is None else plain_items(ids, catalogue) for ids in (only, exclude))
        if kept is None or barred is None or max(min(kept, default=0), min(barred, default=0)) >= known:
            return None
        marked = [item for item in (barred if only is None else {*kept} - {*barred}) if item < known]
        return Filters(np.array([0, len(marked)]), np.array(marked, np.int32), np.array([only is not None]))

    def filtered(self, only: Source, exclude: Source, reading: Reading) -> Lister:
        if only is None and exclude is None:
            return self

        def listed(option: str, source: Source) -> NDArray[np.bool_]:
            items = read_catalogue(source, reading)
            found = items.positions(self.model.catalogue.keys) >= 0
            if len(items) and not found.any():
                warn_of_unknown(option)
            return found

        allowed = self.model.offered if only is None else self.model.offered & listed("--only", only)
        return replace(self, allowed=allowed if exclude is None else allowed & ~listed("--exclude", exclude))

    def of_log(self, history: Source, people: Source, reading: Reading) -> Iterator[pl.DataFrame]:
        model, log = self.model, read_history(history, reading, self.model.weighing.roles)
        table = model.read_people(people, log, reading)
        log = model.checked(log if table is None else log.with_people(table), reading)
        remarks = Remarks.on(model, log, histories := model.histories(log))
        remarks.say_of_items(model, log)
        remarks.say_of_people(table, log)
        return self._tables(log, log.users, histories)

    def of_shards(self, history: Source, people: Source, reading: Reading, store: Store) -> Iterator[pl.DataFrame]:
        """The same lists as `of_log` gives, in the same order."""
        log, bad = opened(history, reading, self.model.weighing.roles, one_person=True), BadRows(reading.skip_bad_rows)
        table, growth = self.model.read_people(people, log.heading, reading), max(self.n / _ENTRIES_A_ROW, 1)
        heaps = deal(log, reading, store, bad, partial(self._of_shard, table), growth)
        told: list[_Told] = list(store.fetch(about, heaps))
        for own in told:
            bad.include(own.bad)
        bad.report(log.heading.name, sum(own.rows for own in told))
        lists, count = in_logs_order(store, heaps, [own.outline for own in told]), sum(own.people for own in told)
        if table is not None:
            table.check_named(count)
            if not count:  # then lists are for all who have attributes
                return self.of_log(next(lists).select("user", "item"), table, reading.without_columns())
        remarks = reduce(Remarks.plus, (own.remarks for own in told))
        remarks.say_of_items(self.model, log.heading)
        remarks.say_of_people(table, log.heading)
        return lists

    def _of_shard(self, people: People | None, log: Log, bad: BadRows) -> Heap:
        firsts, log = firsts_of(log), self.model.sifted(log if people is None else log.with_traits(people), bad)
        histories = self.model.histories(log)
        lists = pl.concat(self._tables(log, pl.int_range(len(log.users), eager=True), histories))
        owners = lists["user"].to_numpy()
        pile, outline = outlined(lists.with_columns(user=log.users.gather(owners)), firsts[owners])
        return Heap([pile], _Told(outline, len(log), len(log.users), Remarks.on(self.model, log, histories), bad))

    def _tables(self, log: Log, users: pl.Series, histories: Histories) -> Iterator[pl.DataFrame]:
        table = partial(self._table, users, log.item_type)
        return self._ranker.rank(histories, self.n, table, allow_seen=self.allow_seen)

    @cached_property
    def _ranker(self) -> ranking.Ranker:
        return self.model.ranker if self.allowed is None else ranking.Ranker(self.model.scorer, self.allowed)

    def _table(self, users: pl.Series, item_type: pl.DataType, ranked: ranking.Ranked) -> pl.DataFrame:
        (first, block, tastes, lists, scores), catalogue = ranked, self.model.catalogue
        ids = catalogue.ids_as(item_type)
        if block.people == 1:  # Polars takes a short list faster than a short array
            count = self.n - (listed := lists[0].tolist()).count(-1)
            items = pl.Series("item", listed[:count], pl.UInt32)
            score = pl.Series("score", scores[0].tolist()[:count], pl.Float32)
            user, ranks = users.new_from_index(first, count), _RANKS.slice(0, count)
        else:
            owners, places = (is_filled := lists >= 0).nonzero()
            items, score = pl.Series(lists[is_filled].view(np.uint32)), pl.Series("score", scores[is_filled])
            user, ranks = users[pl.Series((owners + first).astype(np.uint32))], pl.Series("rank", places + 1)
        # Indexing by a series of that type is ten times faster than `gather`.
        columns = [ids[items], ranks, score, *catalogue.titled("title", items)]
        if self.explain:
            reasons = ranking.reasons(self.model.scorer, block, tastes, lists)[lists >= 0]
            for number, column in enumerate(reasons.T, 1):
                own = pl.Series(column).cast(pl.UInt32, strict=False)  # so -1 is nothing
                columns += [ids[own].alias(f"because_{number}"), *catalogue.titled(f"because_{number}_title", own)]
        return user.alias("user").to_frame().hstack(columns)
