"""Requests' histories as a block of people, equal to that of a file with the same rows."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.data import events
from hushrec.data.histories import Histories
from hushrec.data.people import read_people
from hushrec.errors import InputError
from hushrec.models.model import Model
from hushrec.serving.messages import Event, Person
from hushrec.web.calling import Refusal


class Own(NamedTuple):
    """One person's events. Items outside the catalogue are numbered from its end."""

    items: list[int]
    ratings: NDArray[np.float32]
    times: list[float] | None
    notes: list[str]


class Reader:
    def __init__(self, model: Model) -> None:
        self._model, self.ids = model, model.catalogue.ids.to_list()
        self._positions: dict[str | int, int] = {item: position for position, item in enumerate(self.ids)}

    def positions(self, ids: Sequence[str | int]) -> list[int]:
        """Where each id is in the catalogue. Each unknown one has a number of its own, past the end."""
        try:
            return [self._positions[item] for item in ids]
        except KeyError:
            known, texts = self._positions, [str(item).strip() for item in ids]
        if "" in texts:
            raise Refusal(422, "An item's id is blank.")
        others = {item: number for number, item in enumerate(sorted({t for t in texts if t not in known}), len(known))}
        return [known[item] if item in known else others[item] for item in texts]

    def known(self, ids: Sequence[str | int]) -> list[int]:
        return [position for position in self.positions(ids) if position < len(self.ids)]

    def own(self, person: Person) -> Own:
        """All that can be wrong with a history is found here, so that it cannot spoil a block."""
        model, history = self._model, [e if isinstance(e, Event) else Event(e) for e in person.history]
        items = self.positions([event.item for event in history])
        ratings = np.array([math.nan if event.rating is None else event.rating for event in history], np.float32)
        times = [event.timestamp for event in history]
        if model.scale is not None and (off := events.off_scale(ratings, model.scale, model.unrated)).any():
            row, (low, high) = off.argmax(), model.scale
            raise Refusal(
                422, f"The rating {ratings[row]:g} is off the scale of {low:g} to {high:g} - at `$.history[{row}]`"
            )
        notes = []
        if items and min(items) >= len(self.ids):
            notes.append("The model knows none of the history's items. Are their ids written alike?")
        seconds = None if times.count(None) == len(times) else [_seconds(time, row) for row, time in enumerate(times)]
        return Own(items, ratings, seconds, notes)

    def block(self, people: Sequence[Own]) -> Histories:
        model, lengths = self._model, [len(own.items) for own in people]
        items = np.fromiter(chain.from_iterable(own.items for own in people), np.int32, sum(lengths))
        distinct, codes = np.unique(items, return_inverse=True)
        owners = np.repeat(np.arange(len(people), dtype=np.int32), lengths)

        def times() -> NDArray[np.float64]:
            return np.concatenate([own.times or np.zeros(len(own.items)) for own in people])

        ratings = np.concatenate([own.ratings for own in people])
        rows, sources = events.grouped(owners, len(people), codes.astype(np.int32), len(distinct), ratings, times)
        order = events.in_order(rows, sources, times()[sources]) if model.scorer.reads_order else None
        once = events.merged(rows, len(distinct), model.unrated, order)
        return once._replace(items=np.minimum(distinct, len(self.ids))[once.items])

    def described(self, block: Histories, person: Person) -> Histories:
        """A block of that one person, with their attributes."""
        if not person.attributes:
            return block
        if not self._model.scorer.reads_attributes:
            raise Refusal(422, f"`attributes` go with a hybrid model, and this one is {self._model.scorer.name}.")
        try:
            return block._replace(traits=read_people(person.attributes).traits)
        except InputError as error:
            raise Refusal(422, f"The `attributes` cannot be read: {error}") from error


def _seconds(time: float | str | None, row: int) -> float:
    """As in a file, no time is earlier than any."""
    if not isinstance(time, str):
        return -math.inf if time is None else time
    try:
        if time.strip().replace(".", "", 1).isdecimal():
            return float(time)
        moment = datetime.fromisoformat(time.strip())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError as error:
        problem = "The time must be a number or an ISO date such as 2024-03-31 14:05:00"
        raise Refusal(422, f"{problem} - at `$.history[{row}].timestamp`") from error
