"""A log in the form in which a run holds it: in memory, or in shards."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue
from hushrec.data.heading import Heading
from hushrec.data.histories import Histories
from hushrec.data.log import Log, check_rows
from hushrec.data.origins import BadRows
from hushrec.data.paths import Source
from hushrec.data.people import People, read_people
from hushrec.findings import Findings
from hushrec.progress import Progress
from hushrec.recipe import Recipe
from hushrec.shards.crowd import Crowd
from hushrec.shards.dealing import Firsts, deal, firsts_of, opened
from hushrec.shards.stores import MEMORY, Held, Store
from hushrec.survey import Survey


@dataclass(frozen=True)
class Holding:
    """The `crowd`'s items are positions in `items`: the public list, or else all that the log has."""

    heading: Heading
    items: Catalogue
    crowd: Crowd
    has_traits: bool

    @classmethod
    def of(cls, log: Log, recipe: Recipe) -> Holding:
        items, histories = _histories(log, recipe)
        return cls(log.heading, items, Crowd.in_memory(histories), log.rows.traits is not None)

    @classmethod
    def read(cls, data: Source, people: Source, recipe: Recipe, store: Store) -> Holding:
        """With the checks of `Recipe.read`."""
        if store is MEMORY:
            return cls.of(recipe.read(data, people), recipe)
        recipe.check_people(people)
        log, bad = (
            opened(data, recipe.reading, recipe.weighing.roles, one_person=False),
            BadRows(recipe.reading.skip_bad_rows),
        )
        recipe.check_heading(log.heading)
        table = None if people is None else read_people(people, recipe.reading, log.heading.person_header)
        shards = deal(
            log, recipe.reading, store, bad, partial(_shard, recipe, table), identities=recipe.scope.identities
        )
        survey, found, items, sizes = Survey(), Findings(), recipe.catalogue, list[int]()
        progress = Progress("Sorting by person: shard", len(shards))
        for told in store.fetch(attrgetter("told"), shards):
            bad.include(told.bad)
            survey, found, sizes = survey.plus(told.survey), found.plus(told.found), [*sizes, told.people]
            items = recipe.catalogue or (told.items if items is None else items.joined(told.items))
            progress()
        bad.report(log.heading.name, survey.rows)
        found.report(log.heading.name, recipe.scope)
        check_rows(log.heading.name, survey.rows)
        if table is not None:
            table.check_named(sum(sizes))
        survey.check(log.heading, recipe, table)
        assert items is not None
        histories, firsts = store.keep(partial(_among, items), shards), store.keep(attrgetter("firsts"), shards)
        return cls(log.heading, items, Crowd(store, histories, sizes, partial(_joined, store, firsts)), bool(table))


class _Told(NamedTuple):
    """`items` are those that the histories count in, unless the list is public."""

    bad: BadRows
    survey: Survey
    found: Findings
    people: int
    items: Catalogue | None


class _Shard(NamedTuple):
    histories: Histories
    firsts: Firsts
    told: _Told


def _histories(log: Log, recipe: Recipe) -> tuple[Catalogue, Histories]:
    items = log.items if recipe.catalogue is None else recipe.catalogue
    histories = log.histories(items, recipe.unrated, in_order=recipe.orders(log))
    return items, histories.of(np.diff(log.rows.starts) > 0) if recipe.is_randomised else histories


def _shard(recipe: Recipe, people: People | None, log: Log, bad: BadRows) -> _Shard:
    log, found = recipe.sifted(log, bad)
    log = log if people is None else log.with_traits(people)
    survey, (items, histories) = Survey.of(log, recipe), _histories(log, recipe)
    return _Shard(
        histories, firsts_of(log), _Told(bad, survey, found, histories.people, None if recipe.catalogue else items)
    )


def _among(items: Catalogue, shard: _Shard) -> Histories:
    own = shard.told.items
    return shard.histories if own is None else shard.histories.renumbered(items.positions(own.ids))


def _joined(store: Store, firsts: list[Held]) -> NDArray[np.int64]:
    return np.concatenate(list(store.fetch(np.array, firsts)))
