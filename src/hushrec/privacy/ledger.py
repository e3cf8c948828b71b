"""The durable record of what has been spent on one population.

The check against the cap and the charge are one transaction, which is on disk before any noise is drawn. So no race,
crash or restart lets out a result that the total does not count. `cap` has the arithmetic.
"""

import json
import math
import os
import sqlite3
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from hushrec.errors import BudgetError
from hushrec.privacy import ledger_file
from hushrec.privacy.accounting import Cost, check_delta
from hushrec.privacy.balance import Balance, account_of, rounded_down
from hushrec.privacy.cap import Cap, total_epsilon
from hushrec.privacy.periods import ALL_TIME, Calendar, Run, Window, as_date

_RUNS = "runs LEFT JOIN details ON run = id ORDER BY id"


@dataclass(frozen=True)
class Details:
    """Which rows a run reads and how it was set. By its `ticket`, its model is named once there is one."""

    window: Window = ALL_TIME
    settings: Mapping[str, Any] = field(default_factory=dict)
    ticket: bytes | None = None


@dataclass(frozen=True)
class Record:
    """One run. `model_sha256` is None if it made no model, or was charged before hashes were kept."""

    run: int
    time: str
    model: str
    trust: str
    epsilon: float
    delta: float
    since: str | None
    until: str | None
    settings: dict[str, Any]
    model_sha256: str | None

    @classmethod
    def of(cls, row: tuple[Any, ...]) -> Record:
        run, time, model, trust, epsilon, delta, *ends, settings, sha256 = row
        since, until = (None if end is None else as_date(end) for end in ends)
        return cls(run, time, model, trust, epsilon, delta, since, until, json.loads(settings or "{}"), sha256)


_NO_DETAILS = Details()


class Ledger:
    """The named ledger, else that of $HUSHREC_LEDGER, else the one in the user's data directory."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        name = os.environ.get("HUSHREC_LEDGER") if path is None else path
        if name == "":
            raise BudgetError("The ledger's name, in --ledger or $HUSHREC_LEDGER, is empty. Give one, or unset it.")
        self.named = name is not None
        self.path = (user_data_path("hushrec") / "ledger.sqlite" if name is None else Path(name)).absolute()

    @classmethod
    def in_folder(cls, folder: Path, *, has_spent: bool) -> Ledger:
        """One person's own, beside state that knows whether it has spent, so that it cannot restart from zero."""
        ledger = cls(folder / "ledger.sqlite")
        if not (ledger.path.exists() and ledger.path.stat().st_size):
            if has_spent:
                raise BudgetError(f"Privacy has been spent from here, but {ledger.path} is gone or empty. Restore it.")
            ledger.path.touch(0o600)
        if not has_spent:
            with ledger._transaction(create=True):
                pass
        return ledger

    def create(self, cap: Cap | None = None) -> None:
        if self.path.exists():
            raise BudgetError(f"{self.path} exists already, and a ledger is never replaced. Leave out --new.")
        with self._transaction(create=True) as database:
            if cap is not None:
                self._write_cap(database, cap)

    def set_cap(self, cap: Cap) -> None:
        with self._transaction() as database:
            self._write_cap(database, cap)

    def balance(self, delta: float | None = None) -> Balance:
        """Totals at the cap's delta; with no cap, at `delta` or else at the largest of any run."""
        with self._transaction() as database:
            cap, runs = _cap(database), _runs(database)
        if delta:
            check_delta(delta)
            delta = float(delta)
        if cap is not None and delta not in (None, cap.delta):
            raise BudgetError(f"{self.path} keeps its totals at its cap's delta, {cap.delta:g}. Leave out --delta.")
        return Balance.of(str(self.path), cap, runs, delta)

    def cap(self) -> Cap | None:
        with self._transaction() as database:
            return _cap(database)

    def runs(self) -> list[Run]:
        with self._transaction() as database:
            return _runs(database)

    def records(self) -> list[Record]:
        with self._transaction() as database:
            columns = "id, time, model, trust, epsilon, delta, since, until, settings, sha256"
            rows = database.execute(f"SELECT {columns} FROM {_RUNS}").fetchall()
        return list(map(Record.of, rows))

    def pure_epsilon(self) -> float:
        """The total with no delta at all, which is infinite unless every run was pure."""
        return total_epsilon([run.cost for run in self.runs()], 0.0)

    def admits(self, cost: Cost) -> bool:
        with self._transaction() as database:
            return _fits(_cap(database), _runs(database), Run(cost))

    def check(self, cost: Cost, window: Window = ALL_TIME, *, receipt: bytes | None = None) -> None:
        """Refuse early what `charge` would refuse, and spend nothing."""
        with self._transaction() as database:
            if not _is_paid(database, receipt):
                self._admit(database, Run(cost, window))

    def charge(
        self, cost: Cost, model: str, trust: str, details: Details = _NO_DETAILS, *, receipt: bytes | None = None
    ) -> Balance:
        """Check the cap and record the run, in one transaction that is on disk when this returns.

        A `receipt` names work that may be resumed but is never done twice, and so is charged once.
        """
        with self._transaction() as database:
            if not _is_paid(database, receipt):
                self._admit(database, Run(cost, details.window))
                row = (datetime.now(UTC).isoformat(timespec="seconds"), model, trust, *astuple(cost))
                run = database.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
                if details != _NO_DETAILS:
                    more = (run, *astuple(details.window), json.dumps(details.settings), details.ticket)
                    database.execute("INSERT INTO details VALUES (?, ?, ?, ?, ?, NULL)", more)
                if receipt is not None:
                    database.execute("INSERT INTO receipts VALUES (?)", (receipt,))
            return Balance.of(str(self.path), _cap(database), _runs(database))

    def name_model(self, ticket: bytes, sha256: str) -> None:
        with self._transaction() as database:
            database.execute("UPDATE details SET sha256 = ? WHERE ticket = ? AND sha256 IS NULL", (sha256, ticket))

    def stages_used(self, receipt: bytes) -> int:
        with self._transaction() as database:
            return _stages_used(database, receipt)

    def use_stages(self, receipt: bytes, before: int, after: int) -> bool:
        """Count that many stages of paid work as used, unless someone else has gone past `before`."""
        with self._transaction() as database:
            if not _is_paid(database, receipt) or _stages_used(database, receipt) != before:
                return False
            database.execute("REPLACE INTO stages VALUES (?, ?)", (receipt, after))
            return True

    def _admit(self, database: sqlite3.Connection, run: Run) -> None:
        cap, runs = _cap(database), _runs(database)
        if cap is not None and not _fits(cap, runs, run):
            balance = Balance.of(str(self.path), cap, runs)
            raise BudgetError(f"Nothing was spent: {_why_not(cap, runs, run)}. {self.path} holds {balance}")

    def _write_cap(self, database: sqlite3.Connection, cap: Cap) -> None:
        for costs in cap.accounts(_runs(database)).values():
            if cap.admits(costs):
                continue
            if (total := total_epsilon(costs, cap.delta)) <= cap.epsilon and any(cost.delta == 0 for cost in costs):
                raise BudgetError(
                    f"{self.path} is past a cap of {cap.epsilon:g} already, since under a cap with a delta its pure"
                    " runs count for far more than their epsilons. Where all runs are pure, a cap with --delta 0 adds"
                    " them."
                )
            within = f" in one {cap.period}, where those that read other times too count for more" * bool(cap.period)
            raise BudgetError(
                f"{self.path} is past a cap of {cap.epsilon:g} already: its runs total epsilon {total:.4g} at delta"
                f" {cap.delta:g}{within}."
            )
        database.execute("DELETE FROM cap")
        database.execute("DELETE FROM period")
        database.execute("INSERT INTO cap VALUES (?, ?)", (cap.epsilon, cap.delta))
        if cap.period is not None:
            database.execute("INSERT INTO period VALUES (?)", (cap.period,))

    def _transaction(self, *, create: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        if not self.named:
            ledger_file.refuse_if_emptied(self.path)
        elif not create and not self.path.exists():
            raise BudgetError(
                f"There is no ledger at {self.path}. If nothing was ever spent on these people, make one with"
                f" `hushrec budget --new --ledger {self.path}`; otherwise restore the old one."
            )
        return ledger_file.transaction(self.path, create=create or not self.named)


def _fits(cap: Cap | None, runs: list[Run], run: Run) -> bool:
    if cap is None:
        return True
    return (cap.period is None or run.window.is_dated) and all(map(cap.admits, cap.accounts([*runs, run]).values()))


def _why_not(cap: Cap, runs: list[Run], run: Run) -> str:
    cost, account = run.cost, account_of(cap, run.window)
    if cost.epsilon == math.inf:
        return "--epsilon inf is not private, and a ledger with a cap refuses it"
    if cap.delta == 0 and cost.delta > 0:
        return "a cap with delta 0 takes pure-epsilon runs only, such as those of --trust local"
    if cap.period is not None and not run.window.is_dated:
        return (
            f"the cap is for each {cap.period}'s rows, so a run has to say which it reads, with dates from 1980 on in"
            " --since and --until"
        )
    if cap.period is not None and not Calendar(cap.period).holds(run.window):
        return (
            f"a run that reads more than one {cap.period} counts in each as four runs would, or without limit if it"
            f" chooses items or samples people, and would exceed the cap. Train on one {cap.period} of UTC at a time,"
            f" such as the rows {account}, and carry on with --from"
        )
    exceeds = f"would exceed the cap{f' for the rows {account}' if account else ''}"
    if cost.delta == 0:
        room = rounded_down(cap.pure_epsilon_left(cap.accounts([*runs, run])[account][:-1]))
        return f"a run of epsilon {cost.epsilon:g} {exceeds}, which has room for a pure one of {room:g}"
    if _fits(cap, runs, Run(replace(cost, slack=0.0), run.window)):
        return "the cap has too little delta left to choose items or sample people; give a smaller --delta"
    cure = f", whose delta is {cap.delta:g}; train with that --delta" * (cost.delta > cap.delta)
    return f"a run of epsilon {cost.epsilon:g} at delta {cost.delta:g} {exceeds}{cure}"


def _is_paid(database: sqlite3.Connection, receipt: bytes | None) -> bool:
    if receipt is None:
        return False
    database.execute("CREATE TABLE IF NOT EXISTS receipts (receipt BLOB PRIMARY KEY)")
    return database.execute("SELECT 1 FROM receipts WHERE receipt = ?", (receipt,)).fetchone() is not None


def _stages_used(database: sqlite3.Connection, receipt: bytes) -> int:
    database.execute("CREATE TABLE IF NOT EXISTS stages (receipt BLOB PRIMARY KEY, used INTEGER NOT NULL)")
    return (database.execute("SELECT used FROM stages WHERE receipt = ?", (receipt,)).fetchone() or [0])[0]


def _cap(database: sqlite3.Connection) -> Cap | None:
    row = database.execute("SELECT epsilon, delta, name FROM cap LEFT JOIN period").fetchone()
    return Cap(*row) if row else None


def _runs(database: sqlite3.Connection) -> list[Run]:
    rows = database.execute(f"SELECT epsilon, delta, mu_squared, slack, since, until FROM {_RUNS}")
    return [Run(Cost(*row[:4]), Window(*row[4:])) for row in rows]
