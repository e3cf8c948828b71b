"""How much an event counts, by its kind and its age. It depends on its own row and on what is declared."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.heading import Heading
from hushrec.data.ids import clean_id, numbered
from hushrec.data.names import ALL_ROLES, ROLES
from hushrec.data.values import GAPS
from hushrec.errors import InputError

EventWeights = str | Mapping[str, float] | None
HalfLife = str | float | timedelta | None

DAY = 86_400
_DAYS = {"h": 1 / 24, "hour": 1 / 24, "": 1, "d": 1, "day": 1, "w": 7, "week": 7, "month": 30, "y": 365, "year": 365}
_MOST_EVENTS, _WIDEST_RATIO = 1000, 1e6
_LATEST = 2.0**35  # seconds; later times are not dates


@dataclass(frozen=True)
class Weighing:
    """Each kind of event has a weight, which halves in every `half_life` of days."""

    event_weights: dict[str, float] | None = None
    half_life: float | None = None

    @classmethod
    def checked(cls, event_weights: EventWeights = None, half_life: HalfLife = None) -> Weighing:
        return cls(
            None if _is_none(event_weights) else _event_weights(event_weights),
            None if _is_none(half_life) else _half_life(half_life),
        )

    def __bool__(self) -> bool:
        return self.event_weights is not None or self.half_life is not None

    def __str__(self) -> str:
        kinds = [f"{kind} counts {weight:g}" for kind, weight in (self.event_weights or {}).items()]
        return ", ".join(kinds + [f"an event's weight halves in {self.half_life or 0:g} days"] * bool(self.half_life))

    @property
    def roles(self) -> tuple[str, ...]:
        """The columns to read."""
        return ROLES if self.event_weights is None else ALL_ROLES

    def check_heading(self, log: Heading) -> None:
        """Of a log to train on."""
        if self.event_weights is not None and not log.has_events:
            raise InputError(
                f"{log.name} has no column of events, which --event-weights needs. Head it `event`, or give its name or"
                " position fifth in --columns, as in --columns user,item,,timestamp,action."
            )
        if self.half_life is not None and not log.has_times:
            raise InputError(f"{log.name} has no timestamp column, which --half-life needs. --columns can name it.")

    def of_event(self, kind: str | int | None) -> float:
        """Its level: its weight over the greatest, as a power of 2. A blank has the least above 0; an unknown, NaN."""
        return self._levels.get("" if kind is None else _key(kind), math.nan)

    def of_events(self, kinds: pl.Series) -> NDArray[np.float64]:
        """Likewise, for a column of text."""
        distinct, codes = numbered(kinds.fill_null(""))
        return np.array(list(map(self.of_event, distinct)))[codes]

    def of_times(self, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
        """Levels that rise by 1 in a half-life. A row with no time is from before 1970."""
        assert self.half_life is not None
        return seconds.clip(-_LATEST, _LATEST) / (DAY * self.half_life)

    def unknown(self, kind: object) -> str:
        return f"the event {str(kind)[:40]!r} is none of {', '.join(self.event_weights or ())}"

    @cached_property
    def _levels(self) -> dict[str, float]:
        weights = self.event_weights or {}
        levels = {kind: math.log2(w / max(weights.values())) if w else -math.inf for kind, w in weights.items()}
        return dict.fromkeys(GAPS, min(filter(math.isfinite, levels.values()))) | levels


def _is_none(option: object) -> bool:
    """The word turns off what an earlier model had."""
    return option is None or (isinstance(option, str) and option == "none")


def _key(kind: object) -> str:
    return clean_id(str(kind)).casefold()


def _event_weights(given: Any) -> dict[str, float]:
    problem = InputError(
        f"--event-weights takes each kind of event once, with a weight of 0 or more, as in purchase=5,view=1, and not"
        f" {given!r:.200}."
    )
    try:
        pairs = (
            [entry.split("=") for entry in re.split("[,;]", given)] if isinstance(given, str) else list(given.items())
        )
        weights = {_key(kind): float(weight) for kind, weight in pairs}
    except (AttributeError, TypeError, ValueError) as error:
        raise problem from error
    if len(weights) != len(pairs) or "" in weights or not all(0 <= each < math.inf for each in weights.values()):
        raise problem
    if not (positive := [weight for weight in weights.values() if weight]):
        raise problem
    if len(weights) > _MOST_EVENTS or max(positive) > _WIDEST_RATIO * min(positive):
        raise InputError(
            f"--event-weights takes up to {_MOST_EVENTS:,} kinds, none over {_WIDEST_RATIO:,.0f} times another."
        )
    return weights


def _half_life(given: HalfLife) -> float:
    days = math.nan
    if isinstance(given, timedelta | np.timedelta64):
        days = float(np.timedelta64(given, "s").astype(np.int64) / DAY)
    elif isinstance(given, Real) and not isinstance(given, bool):
        days = float(given)
    elif match := re.fullmatch(r"(\d+\.?\d*) ?(h|d|w|y|(?:hour|day|week|month|year)s?|)", str(given).strip().lower()):
        days = float(match[1]) * _DAYS[match[2].removesuffix("s")]
    if not 1 / 24 <= days <= 36_500:
        raise InputError(
            f"--half-life takes days, or a time such as 12h, 30d, 8w or 1y, from an hour to 100 years, and not"
            f" {given!r}."
        )
    return days


UNWEIGHTED = Weighing()
