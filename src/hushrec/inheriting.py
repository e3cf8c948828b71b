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
    if not privacy.private and given["epsilon"] != math.inf:
        raise InputError("That model is NOT PRIVATE, and so is any that carries on from it. Train without --from.")
    if privacy.joins_ids != ("identities" in given):
        had = "with" if privacy.joins_ids else "without"
        raise InputError(
            f"That model was trained {had} --identities, and its guarantee cannot be added to one for other people."
            f" Train {had} it again, or without --from."
        )
    fixed = {"model": name, "trust": privacy.trust, "scale": earlier.scale}
    asked = {option: given[option] for option in fixed if option in given}
    for option, value in asked.items():
        if (checked_scale(value) if option == "scale" else value) != fixed[option]:
            raise InputError(f"--{option} cannot change with --from, and that model's is {fixed[option] or 'not set'}.")
    usual = {"unrated": earlier.unrated, "allow_seen": earlier.allow_seen, **asdict(earlier.weighing)}
    usual |= {"delta": privacy.runs[-1].cost.delta} if privacy.runs else {}
    return usual | dict(given) | fixed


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
