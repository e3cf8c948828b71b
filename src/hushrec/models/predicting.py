"""Scores for pairs of a person and an item, as tables."""

import logging
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from hushrec.data.brief import NOBODY_NAMED, as_column, plain_items
from hushrec.data.catalogue import find
from hushrec.data.log import read_history
from hushrec.data.paths import Source
from hushrec.data.reading import Reading
from hushrec.errors import InputError
from hushrec.models import ranking
from hushrec.models.remarks import Remarks

if TYPE_CHECKING:
    from hushrec.models.model import Model

_notes = logging.getLogger("hushrec")


def of_plain(model: Model, history: Source, pairs: Source) -> pl.DataFrame | None:
    """None unless it is one plain history and a plain list of items."""
    if (asked := plain_items(pairs, model.catalogue)) is None or (plain := model.plain(history)) is None:
        return None
    if model.scorer.predicts_ratings and not plain.has_ratings:
        return None
    items, block = np.array(asked, np.int32).clip(max=len(model.catalogue)), model.block_of([plain.events])
    scores = model.on_scale(ranking.pair_scores(model.scorer, block, np.zeros(len(items), np.int64), items))
    user = NOBODY_NAMED.new_from_index(0, len(items))
    return pl.DataFrame([user, as_column("item", pairs), pl.Series("prediction", scores)])


def of_logs(model: Model, history: Source, pairs: Source, people: Source, reading: Reading) -> pl.DataFrame:
    log = read_history(history, reading, model.weighing.roles)
    asked = read_history(pairs, reading, roles=("user", "item"), is_second=True)
    if model.scorer.predicts_ratings and len(log) and not log.has_ratings:
        raise InputError(f"{log.name} has no rating column, or --columns leaves it out. Predictions need it.")
    for one, other in ((asked, log), (log, asked)):
        if one.is_one_person and len(one) and len(other.users) > 1:
            raise InputError(f"{one.name} has no user column, but {other.name} has several people.")
    lone = (asked.is_one_person or log.is_one_person) and len(asked.users) == len(log.users) == 1
    found = np.zeros(1, np.int32) if lone else find(asked.users, log.users)
    if len(log) and len(asked) and found.max() < 0:
        _notes.warning("Nobody in %s has a history in %s.", asked.name, log.name)

    log = model.checked(log, reading)
    Remarks.on(model, log, histories := model.histories(log)).say_of_items(model, log)
    histories, named = histories.take(found), log if lone and asked.is_one_person else asked
    if (table := model.read_people(people, named, reading)) is not None:
        traits = table.traits_of(named.users, lone=named.is_one_person)
        histories = histories._replace(traits=traits if len(found) else None)
        Remarks.on(model, named, histories).say_of_people(table, named)
    users, items = asked.in_source_order()
    positions = model.catalogue.positions_or_end(asked.items.ids)
    scores = model.on_scale(ranking.pair_scores(model.scorer, histories, users, positions[items]))
    ids = asked.items.ids_as(asked.item_type)
    return pl.DataFrame({"user": asked.users.gather(users), "item": ids.gather(items), "prediction": scores})
