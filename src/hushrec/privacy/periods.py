"""Stretches of time, and what a run costs a person in one period of the calendar.

Neighbours then differ by one person's rows in one period. A run that reads no row of that period does not see the
difference. To a run that reads only that period, it is the person added or removed, as usual. To a run that reads other
periods too, it is one history changed for another, which is a removal and an addition, and so costs twice the mu.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from hushrec.defaults import PERIODS
from hushrec.errors import InputError
from hushrec.privacy.accounting import EPSILON_RANGE, Cost

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_START = datetime(1970, 1, 1, tzinfo=UTC)
YEAR_1980 = 315_532_800
DATED = (-6.2e10, 2.5e11)  # seconds, within the years that a date can have


@dataclass(frozen=True)
class Window:
    """From `since`, up to and not including `until`, in seconds since 1970. None leaves that end open."""

    since: float | None = None
    until: float | None = None

    def __post_init__(self) -> None:
        if not all(end is None or DATED[0] < end < DATED[1] for end in (self.since, self.until)):
            raise InputError("--since and --until take dates, such as 2026-03-01.")
        if self.start >= self.end:
            raise InputError(f"--since must be before --until, and this is {self}.")

    def __bool__(self) -> bool:
        return self.since is not None or self.until is not None

    def __str__(self) -> str:
        ends = {"from": self.since, "before": self.until}
        return " and ".join(f"{word} {as_date(end)}" for word, end in ends.items() if end is not None) or "of any time"

    @property
    def start(self) -> float:
        return -math.inf if self.since is None else self.since

    @property
    def end(self) -> float:
        return math.inf if self.until is None else self.until

    @property
    def is_closed(self) -> bool:
        return self.since is not None and self.until is not None

    @property
    def is_dated(self) -> bool:
        """Counters, and dates in digits, would all pass for one period of the 1970s."""
        return self.is_closed and self.start >= YEAR_1980

    def meets(self, other: Window) -> bool:
        return self.start < other.end and other.start < self.end


ALL_TIME = Window()


@dataclass(frozen=True)
class Run:
    """What was spent, on the rows of which window."""

    cost: Cost
    window: Window = ALL_TIME


def as_date(seconds: float) -> str:
    moment = _START + timedelta(seconds=seconds)
    return moment.date().isoformat() if moment.time() == time() else moment.isoformat()


class Calendar(NamedTuple):
    """Periods of one kind, in UTC. A week starts on Monday."""

    period: str

    @classmethod
    def checked(cls, period: str) -> Calendar:
        if period not in PERIODS:
            raise InputError(f"--period must be one of {', '.join(PERIODS)}, not {period!r}.")
        return cls(period)

    def around(self, seconds: float) -> Window:
        day = (_START + timedelta(days=seconds // 86_400)).date()
        if (months := _MONTHS.get(self.period)) is None:
            first = day - timedelta(day.weekday() * (self.period == "week"))
            ends = [first, first + timedelta(7 if self.period == "week" else 1)]
        else:
            month = (12 * day.year + day.month - 1) // months * months
            ends = [date(each // 12, each % 12 + 1, 1) for each in (month, month + months)]
        return Window(*(86_400.0 * (end - _START.date()).days for end in ends))

    def holds(self, window: Window) -> bool:
        """Whether it lies in one period."""
        return window.is_closed and window.end <= self.around(window.start).end

    def costs(self, runs: Iterable[Run]) -> dict[Window, list[Cost]]:
        """In each period in which a run starts, and so in the dearest of all. `ALL_TIME` stands for one in which none
        does. A run with an open end counts in every period.
        """
        found: dict[Window, list[Cost]] = {ALL_TIME: []}
        wide = []
        for run in runs:
            own = found.setdefault(self.around(run.window.start), []) if run.window.is_closed else []
            if self.holds(run.window):
                own.append(run.cost)
            else:
                wide.append(Run(_twice(run.cost), run.window))
        for period, costs in found.items():
            costs[:0] = [run.cost for run in wide if not run.window.is_closed or (period and period.meets(run.window))]
        return found


def _twice(cost: Cost) -> Cost:
    """For a group of two. Slack has no such simple rule, so a run that has any gets no guarantee."""
    if cost.slack or 2 * cost.epsilon > EPSILON_RANGE[1]:
        return Cost(math.inf, cost.delta, math.inf)
    return Cost.of_releases(4 * cost.mu_squared, cost.delta) if cost.delta else Cost.pure(2 * cost.epsilon)
