"""Whose rows a run reads, and which: ids joined into people, a window of time, and nobody's placeholder.

Each step looks at one person's rows, at their entries in the table of identities, and at what is declared.
"""

import logging
import operator
import re
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple, TypedDict

import numpy as np
import polars as pl

from hushrec.data.heading import Heading
from hushrec.data.identities import Identities, read_identities
from hushrec.data.ids import is_placeholder
from hushrec.data.log import Log
from hushrec.data.origins import Origin
from hushrec.data.paths import Source
from hushrec.data.reading import Reading
from hushrec.data.times import parse_times
from hushrec.errors import InputError
from hushrec.privacy.periods import ALL_TIME, Window

Moment = str | float | date | None

_OUTSIZE, _LEAST_SHARE, _LEAST_PEOPLE = 3, 0.01, 20  # times the next one's rows; of all rows; to judge by
_notes = logging.getLogger("hushrec")


class ScopeOptions(TypedDict, total=False):
    since: Moment
    until: Moment
    identities: Source


class Findings(NamedTuple):
    """Counts, which add up over shards, and the two people with the most rows. None of it is published."""

    ids: int = 0
    listed: int = 0
    people: int = 0
    rows: int = 0
    placeholder_rows: int = 0
    a_placeholder: str = ""
    largest: tuple[tuple[int, str], ...] = ()

    def plus(self, other: Findings) -> Findings:
        largest = tuple(sorted(self.largest + other.largest, reverse=True)[:2])
        counts = map(operator.add, self[:-2], other[:-2], strict=True)
        return Findings._make([*counts, self.a_placeholder or other.a_placeholder, largest])


@dataclass(frozen=True)
class Scope:
    window: Window = ALL_TIME
    identities: Identities | None = None

    @classmethod
    def checked(cls, reading: Reading, since: Moment = None, until: Moment = None, identities: Source = None) -> Scope:
        window = Window(_seconds("--since", since, reading), _seconds("--until", until, reading))
        return cls(window, None if identities is None else read_identities(identities, reading))

    def check_heading(self, log: Heading) -> None:
        if self.window and not log.has_times:
            raise InputError(
                f"{log.name} has no timestamp column, which --since and --until need. --columns can name it."
            )

    def person_column(self, log: Heading) -> str:
        """This is published."""
        if self.identities is None:
            return str(log.person_column)
        return f"the column 'person' of --identities, which joins the ids in {log.person_column}"

    def whole(self, log: Log) -> Log:
        """All the steps, for a log that is not in shards."""
        self.check_heading(log)
        log, found = self.of(log)
        self.report(log.name, found)
        return log

    def of(self, log: Log) -> tuple[Log, Findings]:
        ids, listed = len(log.users), 0
        if self.identities is not None:
            log, listed = log.joined(self.identities)
        if self.window and (times := log.times()) is not None:
            log = log.only((times >= self.window.start) & (times < self.window.end))
        found = Findings(ids, listed)
        if (is_nobody := is_placeholder(log.users)).any():
            left_out = is_nobody.to_numpy()[log.rows.owners()]
            found = found._replace(placeholder_rows=left_out.sum(), a_placeholder=str(log.users.filter(is_nobody)[0]))
            log = log.only(~left_out)
        lengths = np.diff(log.rows.starts)
        two = np.argpartition(-lengths, 2)[:2] if len(lengths) > 2 else np.arange(len(lengths))
        largest = sorted(((int(lengths[person]), str(log.users[person])) for person in two.tolist()), reverse=True)
        return log, found._replace(people=len(lengths), rows=len(log), largest=tuple(largest))

    def report(self, name: str, found: Findings) -> None:
        """Say what was done with the log of that name, or refuse it."""
        if self.identities is not None:
            if not found.listed:
                raise InputError(
                    f"None of the ids in {name} is in {self.identities.name}, whose first is"
                    f" {self.identities.ids[0]!r}. Ids match as text, so 7 and 007 differ."
                )
            rest = " Each of the rest is the person of that name, or else a person by itself." * (
                found.listed < found.ids
            )
            _notes.info(
                "%s lists %s of the %s ids.%s", self.identities.name, f"{found.listed:,}", f"{found.ids:,}", rest
            )
        if found.placeholder_rows:
            _notes.warning(
                "Left out %s rows of %s whose user is a placeholder such as %r. They could be anybody's, so no"
                " guarantee would hold for them. To use them, give each visitor an id.",
                *(f"{found.placeholder_rows:,}", name, found.a_placeholder),
            )
        if found.ids and not found.rows:
            raise InputError(f"{name} has no row{f' {self.window}' if self.window else ''} with a person's id.")
        if found.people >= _LEAST_PEOPLE:
            (most, person), (second, _) = found.largest
            is_zero = re.fullmatch("0+", person) is not None
            if most > (1 if is_zero else _OUTSIZE) * second and most >= _LEAST_SHARE * found.rows:
                _notes.warning(
                    "The id %r has %.0f%% of the rows of %s, and is taken to be one person. If it stands for visitors"
                    " who are not known, take its rows out: no guarantee holds for them.",
                    *(person, 100 * most / found.rows, name),
                )


def _seconds(option: str, moment: Moment, reading: Reading) -> float | None:
    """As a log's times are read; and a year or a month is its first moment."""
    if moment is None:
        return None
    text = moment.isoformat() if isinstance(moment, date) else str(moment).strip()
    if re.fullmatch(r"(19|20|21)\d\d(-\d\d)?", text):
        text = f"{text}-01-01"[:10]
    seconds, faults = parse_times(pl.Series([text]), Origin(option, []), reading.time_format)
    if any(fault.bad.any() for fault in faults) or not np.isfinite(seconds[0]):
        raise InputError(
            f"{option} takes a date such as 2026-03-01, or a time as the log has them, and not {moment!r}."
        )
    return float(seconds[0])


EVERYTHING = Scope()
