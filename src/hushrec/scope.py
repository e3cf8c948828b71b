"""Whose rows a run reads, and which: ids joined into people, a window of time, and nobody's placeholder.

Each step looks at one person's rows, at their entries in the table of identities, and at what is declared.
"""

import re
from dataclasses import dataclass
from datetime import date
from typing import TypedDict

import numpy as np
import polars as pl

from hushrec.data.heading import Heading
from hushrec.data.identities import Identities, read_identities
from hushrec.data.ids import is_placeholder
from hushrec.data.log import Log
from hushrec.data.origins import Origin
from hushrec.data.paths import Source
from hushrec.data.reading import TIME_UNITS, Reading
from hushrec.data.times import parse_times
from hushrec.errors import InputError
from hushrec.findings import Findings
from hushrec.privacy.periods import ALL_TIME, Window

Moment = str | float | date | None


class ScopeOptions(TypedDict, total=False):
    since: Moment
    until: Moment
    identities: Source


@dataclass(frozen=True)
class Scope:
    """One that `reads_times` has a window or a half-life. It `has_unit` if they are declared to be counted in one."""

    window: Window = ALL_TIME
    identities: Identities | None = None
    reads_times: bool = False
    has_unit: bool = False

    @classmethod
    def checked(cls, reading: Reading, since: Moment, until: Moment, identities: Source, *, fades: bool) -> Scope:
        window = Window(_seconds("--since", since, reading), _seconds("--until", until, reading))
        table = None if identities is None else read_identities(identities, reading)
        return cls(window, table, fades or bool(window), reading.time_format in TIME_UNITS)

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
        found.report(log.name, self)
        return log

    def of(self, log: Log) -> tuple[Log, Findings]:
        log, ids, listed = log.with_parsed_times() if self.reads_times else log, len(log.users), 0
        if self.identities is not None:
            log, listed = log.joined(self.identities)
        found = Findings(ids, listed)
        if self.reads_times and (times := log.times()) is not None:
            known = np.isfinite(times)
            found = found._replace(
                times=(times.min(initial=np.inf, where=known), times.max(initial=-np.inf, where=known))
            )
            log = log.only((times >= self.window.start) & (times < self.window.end)) if self.window else log
        if (is_nobody := is_placeholder(log.users)).any():
            left_out = is_nobody.to_numpy()[log.rows.owners()]
            found = found._replace(placeholder_rows=left_out.sum(), a_placeholder=str(log.users.filter(is_nobody)[0]))
            log = log.only(~left_out)
        lengths = np.diff(log.rows.starts)
        two = np.argpartition(-lengths, 2)[:2] if len(lengths) > 2 else np.arange(len(lengths))
        largest = sorted(((int(lengths[person]), str(log.users[person])) for person in two.tolist()), reverse=True)
        return log, found._replace(people=len(lengths), rows=len(log), largest=tuple(largest))


def _seconds(option: str, moment: Moment, reading: Reading) -> float | None:
    """As a log's times are read; a year or a month is its first moment, and 20260301 is a date."""
    if moment is None:
        return None
    text = moment.isoformat() if isinstance(moment, date) else str(moment).strip()
    if re.fullmatch(r"(19|20|21)\d\d(-\d\d)?", text):
        text = f"{text}-01-01"[:10]
    elif reading.time_format not in TIME_UNITS and re.fullmatch(r"(19|20|21)\d\d(0\d|1[012])[0-3]\d", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    seconds, faults = parse_times(pl.Series([text]), Origin(option, []), reading.time_format)
    if any(fault.bad.any() for fault in faults) or not np.isfinite(seconds[0]):
        raise InputError(
            f"{option} takes a date such as 2026-03-01, or a time as the log has them, and not {moment!r}."
        )
    return float(seconds[0])


EVERYTHING = Scope()
