"""Another system's answers on a split, as lists or as predicted ratings."""

import logging
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.data.catalogue import find
from hushrec.data.columns import find_layout, shown, sought_in_log
from hushrec.data.formats.frames import listed
from hushrec.data.histories import Histories
from hushrec.data.log import Log
from hushrec.data.names import ID_KEYS, plain, usual_role
from hushrec.data.opening import open_table
from hushrec.data.paths import Source
from hushrec.data.reading import Reading
from hushrec.data.rows import read_rows
from hushrec.errors import InputError

_RANKS, _PREDICTIONS = ("rank", "position"), ("prediction", "predicted", "predictedrating", "estimate")
_notes = logging.getLogger("hushrec")


class Answers(NamedTuple):
    """Rows in the file's order. People and items are the log's, or -1. A higher value is better."""

    name: str
    people: NDArray[np.int32]
    items: NDArray[np.int32]
    values: NDArray[np.float32]

    @classmethod
    def read(cls, source: Source, log: Log, reading: Reading, *, of_ratings: bool) -> Answers:
        """Lists go by their rank, else by their score, else by the order of the rows."""
        table = open_table(listed(source), reading, sought_in_log(None, one_person=False))
        if not set(ID_KEYS) <= set(map(usual_role, table.names)):
            raise InputError(f"{table.name} needs a header with the columns `user` and `item`. {shown(table)}")
        positions, names = find_layout(table, None, ID_KEYS).positions, list(map(plain, table.names))
        ranks = [] if of_ratings else [p for p, name in enumerate(names) if name in _RANKS]
        values = ranks or [p for p, name in enumerate(names) if name in _PREDICTIONS]
        values = values or [p for p, name in enumerate(table.names) if usual_role(name) == "rating"]
        if of_ratings and not values:
            raise InputError(f"{table.name} needs a column `prediction`, for the ratings of pairs.csv. {shown(table)}")
        ids, cells, origin, rows = read_rows(
            table, positions | ({"rating": values[0]} if values else {}), reading, header=True
        )
        merits = cells["rating"].to_numpy() if values else np.zeros(rows, np.float32)
        if np.isnan(merits).any():
            raise InputError(f"{origin.at(int(np.isnan(merits).argmax()))}: {table.names[values[0]]!r} is empty.")
        people, items = find(ids["user"].ids, log.users), log.items.positions(ids["item"].ids)
        if not (people >= 0).any() or not (items >= 0).any():
            raise InputError(
                f"None of the {'items' if (people >= 0).any() else 'people'} in {table.name} is in {log.name}."
                " Ids match as text, so 7 and 007 differ."
            )
        return cls(table.name, people[ids["user"].codes], items[ids["item"].codes], -merits if ranks else merits)

    def lists(self, scored: NDArray[np.bool_], n: int, seen: Histories | None, items: int) -> NDArray[np.int32]:
        """For each scored person, padded with -1. What they have `seen` is passed over, as a model's lists do."""
        order = np.lexsort((-self.values, self.people))
        order = order[np.append(scored, False)[self.people[order]]]
        pairs = self.people[order] * np.int64(items) + self.items[order]
        counts = np.zeros(len(pairs), np.bool_)
        counts[np.unique(np.where(self.items[order] < 0, -1, pairs), return_index=True)[1]] = True
        if seen is not None:
            counts &= ~np.isin(pairs, seen.owners() * items + seen.items)
        order = order[counts | (self.items[order] < 0)]
        people = self.people[order]
        if (missing := np.count_nonzero(scored) - len(np.unique(people))) == np.count_nonzero(scored):
            raise InputError(f"{self.name} has a list for nobody who is scored. {_SAME_SPLIT}")
        if missing:
            _notes.warning(
                "%s has no list for %s of the people who are scored. They get popular items.", self.name, missing
            )
        if np.median(np.unique(people, return_counts=True)[1]) < n:
            _notes.warning("Most lists in %s have fewer than the %s items that are scored. -n sets that.", self.name, n)
        places, lists = (
            np.arange(len(people)) - np.searchsorted(people, people),
            np.full((len(scored), n), -1, np.int32),
        )
        lists[people[places < n], places[places < n]] = self.items[order][places < n]
        return lists[scored]

    def predictions(self, hidden: Histories, items: int) -> NDArray[np.float32]:
        pairs = np.where(self.items < 0, -1, self.people * np.int64(items) + self.items)
        order, wanted = np.argsort(pairs), hidden.owners() * items + hidden.items
        rows = order[np.minimum(np.searchsorted(pairs[order], wanted), len(order) - 1)]
        if missing := np.count_nonzero(pairs[rows] != wanted):
            raise InputError(f"{self.name} lacks {missing:,} of the {len(wanted):,} pairs to predict. {_SAME_SPLIT}")
        return self.values[rows]


_SAME_SPLIT = "Make it from the files that --export writes for the same log and options."
