"""Requests' histories as a block of people, equal to that of a file with the same rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data import events
from hushrec.data.brief import Brief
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
    events: Brief
    notes: list[str]


class Reader:
    def __init__(self, model: Model) -> None:
        self._model, self.ids = model, model.catalogue.ids.to_list()

    def positions(self, ids: Sequence[str | int], field: str) -> list[int]:
        """Where each id is in the catalogue. Each unknown one has a number of its own, past the end."""
        catalogue = self._model.catalogue
        if max(numbers := catalogue.numbered(ids), default=0) < len(self.ids):
            return numbers
        texts = [str(id) if n < len(self.ids) else clean_id(str(id)) for id, n in zip(ids, numbers, strict=True)]
        if "" in texts:
            raise Refusal(422, f"An id is blank - at `$.{field}`")
        return catalogue.numbered(texts)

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
        times_matter = model.scorer.reads_order or model.weighing.half_life or len(set(items)) < len(items)
        times = _times(history) if times_matter else None
        return Own(Brief(items, ratings, times, self._levels(history, times) if model.weighing else None), notes)

    def _levels(self, history: Sequence[Event], times: NDArray[np.float64] | None) -> NDArray[np.float64]:
        weighing, levels = self._model.weighing, np.zeros(len(history))
        if weighing.event_weights is not None:
            levels += [weighing.of_event(event.event) for event in history]
            if np.isnan(levels).any():
                row = int(np.isnan(levels).argmax())
                raise Refusal(422, f"T{weighing.unknown(history[row].event)[1:]} - at `$.history[{row}]`")
        return levels if weighing.half_life is None or times is None else levels + weighing.of_times(times)

    def block(self, people: Sequence[Own]) -> Histories:
        return self._model.block_of([own.events for own in people])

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
