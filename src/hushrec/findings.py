"""What choosing a run's rows has found amiss in a log, for whoever runs it. None of it is published."""

import logging
import math
import operator
import re
from typing import TYPE_CHECKING, NamedTuple

from hushrec.data.times import LIKE_DATES
from hushrec.errors import InputError
from hushrec.privacy.periods import YEAR_1980

if TYPE_CHECKING:
    from hushrec.scope import Scope

_OUTSIZE, _LEAST_SHARE, _LEAST_PEOPLE = 3, 0.01, 20  # times the next one's rows; of all rows; to judge by
_notes = logging.getLogger("hushrec")


class Findings(NamedTuple):
    """Counts, which add up over shards; the two people with the most rows; and the range of times, if they matter."""

    ids: int = 0
    listed: int = 0
    people: int = 0
    rows: int = 0
    placeholder_rows: int = 0
    a_placeholder: str = ""
    largest: tuple[tuple[int, str], ...] = ()
    times: tuple[float, float] = (math.inf, -math.inf)

    def plus(self, other: Findings) -> Findings:
        counts = map(operator.add, self[:-3], other[:-3], strict=True)
        largest = tuple(sorted(self.largest + other.largest, reverse=True)[:2])
        times = min(self.times[0], other.times[0]), max(self.times[1], other.times[1])
        return Findings._make([*counts, self.a_placeholder or other.a_placeholder, largest, times])

    def report(self, name: str, scope: Scope) -> None:
        """Say what was done with the log of that name, or refuse it."""
        if scope.identities is not None and not self.listed:
            raise InputError(
                f"None of the ids in {name} is in {scope.identities.name}, whose first is"
                f" {scope.identities.ids[0]!r}. Ids match as text, so 7 and 007 differ."
            )
        if scope.identities is not None:
            rest = " Each of the rest is the person of that name, or else a person by itself." * (
                self.listed < self.ids
            )
            _notes.info(
                "%s lists %s of the %s ids.%s", scope.identities.name, f"{self.listed:,}", f"{self.ids:,}", rest
            )
        if self.ids and scope.reads_times:
            self._check_times(name, scope)
        if self.placeholder_rows:
            _notes.warning(
                "Left out the rows of %s whose user is a placeholder such as %r, %s in all. They could be anybody's, so"
                " no guarantee would hold for them. To use them, give each visitor an id.",
                *(name, self.a_placeholder, f"{self.placeholder_rows:,}"),
            )
        if self.ids and not self.rows:
            raise InputError(f"{name} has no row{f' {scope.window}' if scope.window else ''} with a person's id.")
        if self.people >= _LEAST_PEOPLE:
            (most, person), (second, _) = self.largest
            if most > (1 if re.fullmatch("0+", person) else _OUTSIZE) * second and most >= _LEAST_SHARE * self.rows:
                _notes.warning(
                    "The id %r has %.0f%% of the rows of %s, and is taken to be one person. If it stands for visitors"
                    " who are not known, take its rows out: no guarantee holds for them.",
                    *(person, 100 * most / self.rows, name),
                )

    def _check_times(self, name: str, scope: Scope) -> None:
        (first, last), ends = self.times, [end for end in (scope.window.since, scope.window.until) if end is not None]
        if first > last:
            raise InputError(f"Every time in {name} is blank, and --since, --until and --half-life need them.")
        if scope.has_unit:
            return
        are_digits = any(low <= first and last <= high for low, high in LIKE_DATES)
        if are_digits or (last < YEAR_1980 <= max(ends, default=0)):
            raise InputError(
                f"The times in {name}, such as {last:.15g}, would be seconds in the 1970s. Add --time-format days for a"
                " sheet's day numbers, %Y%m%d for digits, or s for seconds."
            )
        if odd := [end for end in ends if 0 < end < 1e8 and first >= YEAR_1980]:
            raise InputError(f"{odd[0]:.15g} would be a time in the 1970s. Write a date as in 2026-03-01.")
