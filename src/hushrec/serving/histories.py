"""Requests' histories as a block of people, equal to that of a file with the same rows."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data import events
from hushrec.data.histories import Histories
from hushrec.data.ids import clean_id
from hushrec.data.origins import Origin, Stretch, refuse
from hushrec.data.people import read_people
from hushrec.data.times import in_seconds, parse_times
from hushrec.errors import InputError
from hushrec.models.model import Model
from hushrec.serving.messages import Event, Person
from hushrec.web.calling import Refusal

_UNKNOWN = "The model knows none of the items in `{}`. Are their ids written alike?"


class Own(NamedTuple):
    """One person's events. Items outside the catalogue are numbered from its end."""

    items: list[int]
    ratings: NDArray[np.float32]
    times: NDArray[np.float64] | None
    notes: list[str]


class Reader:
    def __init__(self, model: Model) -> None:
        self._model, self.ids = model, model.catalogue.ids.to_list()
        self._positions: dict[str | int, int] = {item: position for position, item in enumerate(model.catalogue.keys)}

    def positions(self, ids: Sequence[str | int], field: str) -> list[int]:
        """Where each id is in the catalogue. Each unknown one has a number of its own, past the end."""
        try:
            return [self._positions[item] for item in ids]
        except KeyError:
            known, texts = self._positions, [clean_id(str(item)) for item in ids]
        if "" in texts:
            raise Refusal(422, f"An id is blank - at `$.{field}`")
        others = {item: number for number, item in enumerate(sorted({t for t in texts if t not in known}), len(known))}
        return [known[item] if item in known else others[item] for item in texts]

    def known(self, ids: Sequence[str | int], field: str, notes: list[str]) -> list[int]:
        found = [position for position in self.positions(ids, field) if position < len(self.ids)]
        if ids and not found:
            notes.append(_UNKNOWN.format(field))
        return found

    def own(self, person: Person) -> Own:
        """All that can be wrong with a history is found here, so that it cannot spoil a block."""
        model, history = self._model, [e if isinstance(e, Event) else Event(e) for e in person.history]
        items = self.positions([event.item for event in history], "history")
        ratings = np.array([math.nan if event.rating is None else event.rating for event in history], np.float32)
        if model.scale is not None and (off := events.off_scale(ratings, model.scale, model.unrated)).any():
            row, (low, high) = off.argmax(), model.scale
            raise Refusal(
                422, f"The rating {ratings[row]:g} is off the scale of {low:g} to {high:g} - at `$.history[{row}]`"
            )
        notes = [_UNKNOWN.format("history")] if items and min(items) >= len(self.ids) else []
        times_matter = model.scorer.reads_order or len(set(items)) < len(items)
        return Own(items, ratings, _times(history) if times_matter else None, notes)

    def block(self, people: Sequence[Own]) -> Histories:
        model, lengths = self._model, [len(own.items) for own in people]
        items = np.fromiter(chain.from_iterable(own.items for own in people), np.int32, sum(lengths))
        distinct, codes = np.unique(items, return_inverse=True)
        owners = np.repeat(np.arange(len(people), dtype=np.int32), lengths)

        def times(rows: NDArray[np.int32]) -> NDArray[np.float64]:
            return np.concatenate([np.zeros(len(o.items)) if o.times is None else o.times for o in people])[rows]

        ratings = np.concatenate([own.ratings for own in people])
        rows, sources = events.grouped(owners, len(people), codes.astype(np.int32), len(distinct), ratings, times)
        order = events.in_order(rows, sources, times(sources)) if model.scorer.reads_order else None
        once = events.merged(rows, len(distinct), model.unrated, order)
        return once._replace(items=np.minimum(distinct, len(self.ids))[once.items])

    def described(self, block: Histories, person: Person, notes: list[str]) -> Histories:
        """A block of that one person, with their attributes."""
        if not person.attributes:
            return block
        if not self._model.scorer.reads_attributes:
            raise Refusal(422, f"`attributes` go with a hybrid model, and this one is {self._model.scorer.name}.")
        try:
            traits = read_people(person.attributes).traits
        except InputError as error:
            raise Refusal(422, f"The `attributes` cannot be read: {error}") from error
        if not self._model.knows_any(traits):
            notes.append("The model knows none of these `attributes`. Are they named as in training?")
        return block._replace(traits=traits)


def _times(history: Sequence[Event]) -> NDArray[np.float64]:
    times = [event.timestamp for event in history]
    if str not in map(type, times):
        seconds, mixed = in_seconds(np.array([-math.inf if time is None else time for time in times], np.float64))
        if mixed is None:
            return seconds
    origin = Origin("`$.history`", [Stretch("`$.history`", "row", range(len(times)))])
    seconds, faults = parse_times(pl.Series([None if time is None else str(time) for time in times]), origin)
    try:
        refuse((fault._replace(cure=None) for fault in faults), origin, "Send seconds since 1970, or ISO dates")
    except InputError as error:
        raise Refusal(422, str(error)) from error
    return seconds
