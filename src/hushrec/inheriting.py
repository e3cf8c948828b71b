"""`--from`: which models can be carried on, and the options that a run takes over from one."""

import logging
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from hushrec.data.catalogue import Catalogue
from hushrec.data.weighing import DAY
from hushrec.errors import InputError
from hushrec.models.carrying import Earlier
from hushrec.models.likes import least_possible_like
from hushrec.models.model import Model
from hushrec.models.registry import names_that
from hushrec.options import checked_scale
from hushrec.privacy.ledger import Ledger
from hushrec.privacy.periods import Window

if TYPE_CHECKING:
    from hushrec.data.features import Features

_notes = logging.getLogger("hushrec")


def inherited(earlier: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` has the options that were set. The rest are as they were."""
    privacy, name = earlier.privacy, earlier.scorer.name
    if not earlier.scorer.carries_on:
        raise InputError(f"--from goes with {names_that('carries_on')}. {name} keeps no sums to add to.")
    if earlier.memory is None or (privacy.private and not privacy.runs):
        raise InputError("That model is from before hushrec 0.8, and does not record its noise. Train without --from.")
    if not len(earlier.catalogue) and "items" not in given:
        raise InputError("That model names no items. Give --items, or train without --from.")
    if not privacy.private and given["epsilon"] != math.inf:
        raise InputError("That model is NOT PRIVATE, and so is any that carries on from it. Train without --from.")
    fixed: dict[str, Any] = {"model": name, "trust": privacy.trust, "scale": earlier.scale}
    if privacy.trust == "federated" and privacy.parties is not None:
        fixed |= {"mergers": privacy.parties.mergers, "colluders": privacy.parties.colluders}
    asked = {option: given[option] for option in fixed if option in given}
    for option, value in asked.items():
        if (checked_scale(value) if option == "scale" else value) != fixed[option]:
            raise InputError(f"--{option} cannot change with --from, and that model's is {fixed[option] or 'not set'}.")
    usual = {"unrated": earlier.unrated, "allow_seen": earlier.allow_seen, **asdict(earlier.weighing)}
    usual |= {"delta": privacy.runs[-1].cost.delta} if privacy.runs else {}
    if (
        earlier.scale
        and not earlier.scorer.predicts_ratings
        and earlier.memory.min_rating != least_possible_like(earlier.scale, None)
    ):
        usual["min_rating"] = earlier.memory.min_rating  # it was declared, and the scale would override it
    return usual | dict(given) | fixed


def check_person(earlier: Model, person_column: str) -> None:
    if earlier.privacy.person_column != person_column:
        raise InputError(
            f"In the earlier model a person is one id in {earlier.privacy.person_column}, and here in {person_column}."
            " Guarantees for different people do not add up. If they are the same, name that column and give"
            " --identities as before; otherwise train without --from."
        )


def remembered(earlier: Model, items: Catalogue, window: Window, half_life: float | None) -> Earlier:
    """What it has for a run on those items and that window."""
    assert earlier.memory is not None
    memory = earlier.memory.moved(items.positions(earlier.catalogue.ids), len(items))
    is_before = window.start >= memory.end or (memory.end == math.inf and window.start > memory.start)
    days = window.end / DAY - memory.end / DAY if max(window.end, memory.end) < math.inf else 0.0
    return Earlier(memory, is_before, 0.5 ** (max(days, 0) / (half_life or math.inf)))


def features_for(items: Catalogue, earlier: Model) -> Features | None:
    if earlier.stock.description is None:
        return None
    from hushrec.data.features import Features  # other runs need not load sparse matrices

    return Features.of(earlier.stock.description.take(earlier.catalogue.positions(items.ids)), items)


def warn_if_unpaid(earlier: Model, ledger: Ledger) -> None:
    if Counter(earlier.privacy.runs) - Counter(ledger.runs()):
        _notes.warning(
            "%s does not have every run that the earlier model learnt from. If those were on the same people, its total"
            " and its cap leave them out.",
            ledger.path,
        )
