"""Find out, before anything is spent, whether a run would be wasted on a log. None of it is published."""

import logging
import operator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from hushrec.data.heading import Heading
from hushrec.data.log import Log
from hushrec.data.people import People
from hushrec.data.values import without_gaps
from hushrec.errors import InputError
from hushrec.models.likes import least_possible_like

if TYPE_CHECKING:
    from hushrec.recipe import Recipe

_ROWS_AT_ONCE = 2**18
_notes = logging.getLogger("hushrec")


class Survey(NamedTuple):
    """Counts of rows, which add up over shards, and ids to show in a message."""

    rows: int = 0
    rated: int = 0
    liked: int = 0
    listed: int = 0
    traits: int = 0
    events: int = 0
    an_item: str = ""
    a_person: str = ""

    @classmethod
    def of(cls, log: Log, recipe: Recipe) -> Survey:
        """Times that the run will need and that cannot be read are refused here."""
        if recipe.orders(log):
            _ = log.rows_in_order
        none = np.float32(np.nan if recipe.unrated is None else recipe.unrated)
        least = np.float32(least_possible_like(recipe.scale, recipe.min_rating))
        is_listed = None if recipe.catalogue is None else recipe.catalogue.positions(log.items.ids) >= 0
        rated, liked, listed = 0, 0, 0
        for rows in (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(log), _ROWS_AT_ONCE)):
            ratings = log.rows.ratings[rows]
            unrated = np.isnan(ratings) | (ratings == none)
            rated += int(np.count_nonzero(~unrated))
            counts = True if log.rows.levels is None else log.rows.levels[rows] > -np.inf
            liked += int(np.count_nonzero((unrated | (ratings >= least)) & counts))
            listed += 0 if is_listed is None else int(np.count_nonzero(is_listed.take(log.rows.items[rows])))
        traits = 0 if log.rows.traits is None else len(log.rows.traits.values)
        events = 0
        if recipe.weighing.event_weights is not None and log.raw_events is not None:
            events = without_gaps(log.raw_events.unique().cast(pl.String)).count()
        examples = (str(ids[0]) if len(ids) else "" for ids in (log.items.ids, log.users))
        return cls(len(log), rated, liked, listed, traits, events, *examples)

    def plus(self, other: Survey) -> Survey:
        counts = map(operator.add, self[:-2], other[:-2], strict=True)
        return Survey._make([*counts, self.an_item or other.an_item, self.a_person or other.a_person])

    def check(self, log: Heading, recipe: Recipe, people: People | None) -> None:
        kind, name = recipe.kind, log.name
        if recipe.orders(log):
            log.warn_if_untimed()
        if (kind.predicts_ratings or recipe.min_rating is not None) and not log.has_ratings:
            needs = f"{kind.name} with --scale" if kind.predicts_ratings else "--min-rating"
            raise InputError(f"{name} has no rating column, which {needs} needs. --columns can name it.")
        if kind.predicts_ratings and not self.rated:
            cure = "use --model topn" if kind.name == "mf" else "leave out --scale"
            raise InputError(f"{name} has no rating in any row. For clicks, {cure}.")
        if recipe.weighing.event_weights is not None and not self.events:
            raise InputError(f"Every event in {name} is blank, and --event-weights needs them.")
        if recipe.weighing.event_weights is not None and not log.has_ratings and not self.liked:
            raise InputError(f"Every event in {name} has a weight of 0 in --event-weights.")
        if not kind.predicts_ratings and not self.liked:
            raise InputError(
                f"No rating in {name} reaches that of a like. Set it with --min-rating, or declare a rating that"
                " means none with --unrated."
            )
        if recipe.catalogue is not None:
            self._check_listing(
                name, "--item-features" if recipe.features and recipe.features.lists_items else "--items"
            )
        if people is not None and not self.traits:
            raise InputError(people.mismatch(self.a_person, name))

    def _check_listing(self, name: str, listing: str) -> None:
        if not self.listed:
            raise InputError(
                f"None of the items in {name}, such as {self.an_item!r}, is in {listing}. Ids match as text, so"
                " 7 and 007 differ; and check which column is the item."
            )
        if listing != "--items" and self.listed < self.rows:
            _notes.warning(
                "Items of %s that are not in %s are ignored. To keep them, list them in --items.", name, listing
            )
        elif 2 * self.listed < self.rows:
            _notes.warning("Most rows of %s name items that are not in --items. They are ignored.", name)
