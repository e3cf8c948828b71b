"""Whom privacy costs most: people by the length of their history or by their attributes, and items by popularity."""

import logging
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtri

from hushrec.data.people import Attributes
from hushrec.data.tokens import GROUP_NAME
from hushrec.evaluation.bench import LEAST_SCORED, Bench, by_popularity
from hushrec.studies.comparison.field import Entry
from hushrec.studies.comparison.tallies import SURE
from hushrec.studies.comparison.trials import Trials

_SHARES_OF_ROWS = (1 / 3, 2 / 3, 0.9)
_DOUBT = 0.025
_MOST_COLUMNS, _MOST_CODES, _SMALLEST_SHOWN = 12, 30, 3
_notes = logging.getLogger("hushrec")


class Group(NamedTuple):
    """`rows` marks its hidden rows."""

    kind: str
    name: str
    rows: NDArray[np.bool_]


def groups_of(bench: Bench, attributes: Attributes | None) -> list[Group]:
    found = [*_by_length(bench), *_by_popularity(bench), *(_by_attributes(bench, attributes) if attributes else ())]
    return [group for group in found if group.rows.any()]


def who_pays(trials: Trials, entry: Entry, groups: list[Group]) -> list[dict[str, Any]]:
    """Everyone together, and then each group. One `pays_more` if chance would not put any of them so far above."""
    bench, reference = trials.bench, trials.without_privacy(entry)
    tallies = {each: trials.tallies[entry, each] for each in trials.epsilons if (entry, each) in trials.tallies}
    if reference is None:
        return []
    reach, overall = (
        -ndtri(_DOUBT / len(groups)) / SURE,
        {each: own.cost_beside(reference) for each, own in tallies.items()},
    )

    def at(epsilon: float, rows: NDArray[np.bool_]) -> dict[str, Any]:
        (value, error), cost = tallies[epsilon].estimate(rows), tallies[epsilon].cost_beside(reference, rows)
        pays_more = (
            cost is not None
            and (usual := overall[epsilon]) is not None
            and cost.value - usual.value > reach * math.hypot(cost.error, usual.error)
        )
        costs = {"cost": cost and cost.value, "cost_error": cost and cost.error, "pays_more": bool(pays_more)}
        return {"epsilon": epsilon, bench.figure: value, "error": error} | costs

    return [
        {
            "by": group.kind,
            "group": group.name,
            "people": len(np.unique(bench.owners[group.rows])),
            "baseline": trials.plain.estimate(group.rows).value,
            "no_privacy": reference.estimate(group.rows).value,
            "private": [at(epsilon, group.rows) for epsilon in tallies],
        }
        for group in (Group("all", "everyone", np.ones(len(bench.owners), np.bool_)), *groups)
    ]


def _by_length(bench: Bench) -> Iterator[Group]:
    history = bench.parts.history
    lengths = np.diff(history.histories(history.items).starts)
    for low, high, within in _quarters(lengths, bench.scored):
        yield Group("history", f"histories of {_span(low, high)} item{'s' * (high != 1)}", within[bench.owners])


def _by_popularity(bench: Bench) -> Iterator[Group]:
    train = bench.parts.train
    ranks, cuts = by_popularity(train.histories(train.items), items := len(train.items), _SHARES_OF_ROWS)
    ranks = ranks[bench.items]
    for first, last in pairwise(np.unique([0, *cuts, items]).tolist()):
        count = f"{last - first:,} item{'s' * (last - first > 1)}"
        name = f"the rarest {count}" if last == items else f"items ranked {_span(first + 1, last)}"
        yield Group("item", name if first else f"the top {count}", (first <= ranks) & (ranks < last))


def _by_attributes(bench: Bench, attributes: Attributes) -> Iterator[Group]:
    people = attributes.places_in(bench.parts.test.users, bench.parts.test.name)
    if len(attributes.labels) > _MOST_COLUMNS:
        _notes.warning("Groups are made from the first %d attributes in %s.", _MOST_COLUMNS, attributes.name)
    for label, parts in zip(attributes.labels[:_MOST_COLUMNS], attributes.parts, strict=False):
        parts = parts.with_columns(person=people[attributes.owners[parts["row"].to_numpy()]])
        parts = parts.filter(pl.col("person") >= 0)
        for name, members in _groups_in(parts.filter(bench.scored[parts["person"].to_numpy()])):
            yield Group("attribute", f"{label}: {name}", np.isin(bench.owners, members))


def _groups_in(parts: pl.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Bands of a quantity; or else the largest group, the smallest few that can be measured, and the smaller ones."""
    if parts["number"].n_unique() > _MOST_CODES and not parts["number"].has_nulls():
        for low, high, within in _quarters(parts["number"].to_numpy(), slice(None)):
            yield _span(low, high), parts["person"].to_numpy()[within]
        return
    groups = parts.group_by(text=GROUP_NAME).agg(pl.col("person").unique())
    groups = groups.with_columns(size=pl.col("person").list.len()).sort("size", "text", descending=[True, False])
    shown, small = (groups.filter(each) for each in (pl.col("size") >= LEAST_SCORED, pl.col("size") < LEAST_SCORED))
    for text, members, _ in pl.concat([shown.head(1), shown.slice(1).tail(_SMALLEST_SHOWN)]).iter_rows():
        yield text, np.array(members)
    if len(shown) and small["size"].sum() >= LEAST_SCORED:
        yield f"{len(small):,} small groups together", small["person"].explode().to_numpy()


def _quarters(values: np.ndarray, among: NDArray[np.bool_] | slice) -> Iterator[tuple[float, float, NDArray[np.bool_]]]:
    bands = np.searchsorted(np.quantile(values[among], (0.25, 0.5, 0.75), method="lower"), values)
    for band in np.unique(bands[among]):
        own = values[among][bands[among] == band]
        yield own.min().item(), own.max().item(), bands == band


def _span(low: float, high: float) -> str:
    return f"{low:,.10g}" if low == high else f"{low:,.10g} to {high:,.10g}"
