"""Warn of histories from which a model can make little."""

import logging
from typing import TYPE_CHECKING, NamedTuple

from hushrec.data.heading import Heading
from hushrec.data.histories import Histories
from hushrec.data.log import Log
from hushrec.data.people import People

if TYPE_CHECKING:
    from hushrec.models.model import Model

NO_RATINGS = "The history has no ratings, which this model needs, so these are the popular items."
_notes = logging.getLogger("hushrec")


class Remarks(NamedTuple):
    """Whether anybody has each of these, in a log or in a shard of one; and somebody's id."""

    rows: bool = False
    known_items: bool = False
    traits: bool = False
    known_traits: bool = False
    a_person: str = ""

    @classmethod
    def on(cls, model: Model, log: Log, histories: Histories) -> Remarks:
        rows, traits = len(histories.items) > 0, histories.traits
        known_items = rows and bool(histories.items.min() < len(model.catalogue))
        has_traits, known_traits = (len(traits.values) > 0, model.knows_any(traits)) if traits else (False, False)
        return cls(rows, known_items, has_traits, known_traits, str(log.users[0]) if len(log.users) else "")

    def plus(self, other: Remarks) -> Remarks:
        return Remarks._make(ours or theirs for ours, theirs in zip(self, other, strict=True))

    def say_of_items(self, model: Model, log: Heading) -> None:
        if model.scorer.predicts_ratings and self.rows and not log.has_ratings:
            _notes.warning(NO_RATINGS)
        if not len(model.catalogue):
            _notes.warning("The model names no items: too few people shared any. Train it with --items.")
        elif self.rows and not self.known_items:
            warn_of_unknown(log.name)
        if model.weighing.event_weights and not log.has_events and not log.is_one_person and self.rows:
            _notes.warning("%s has no column of events, so each row counts alike. --columns can name it.", log.name)
        if model.scorer.reads_order and log.unread_columns:
            log.warn_if_untimed()

    def say_of_people(self, people: People | None, log: Heading) -> None:
        if people is not None and self.a_person and not self.traits:
            _notes.warning(people.mismatch(self.a_person, log.name))
        elif people is not None and self.a_person and not self.known_traits:
            _notes.warning(
                "The model knows none of these people's attributes in %s. Are its columns named as in training?",
                people.name,
            )


def warn_of_unknown(source: str) -> None:
    _notes.warning("The model knows none of the items in %s. Are their ids written alike?", source)
