"""The durable record of what has been spent on one population.

The check against the cap and the charge are one transaction, which is on disk before any noise is drawn. So no race,
crash or restart lets out a result that the total does not count. `cap` has the arithmetic.
"""

import math
import os
import sqlite3
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime
from decimal import ROUND_FLOOR, Context
from pathlib import Path

from platformdirs import user_data_path

from hushrec.defaults import DELTA
from hushrec.errors import BudgetError
from hushrec.privacy import ledger_file
from hushrec.privacy.accounting import Cost, check_delta
from hushrec.privacy.cap import Cap, total_epsilon


@dataclass(frozen=True)
class Balance:
    """A ledger's totals, all at `delta`. `cap` and `epsilon_left` are None where there is no cap."""

    ledger: str
    runs: int
    non_private_runs: int
    epsilon_spent: float
    epsilon_spent_privately: float
    delta: float
    cap: float | None
    epsilon_left: float | None

    def __str__(self) -> str:
        text = f"{self.runs} run{'' if self.runs == 1 else 's'}, epsilon {self.epsilon_spent:.4g} in all"
        text += f" at delta {self.delta:g}"
        if self.non_private_runs:
            text += f" ({self.non_private_runs} NOT PRIVATE; the rest total {self.epsilon_spent_privately:.4g})"
        if self.cap is None:
            return f"{text}. No cap is set: `hushrec budget --cap E` sets one."
        if not self.epsilon_left:
            return f"{text}. The cap of {self.cap:g} is used up."
        kind = "run" if self.delta else "pure run"
        return f"{text}. The cap of {self.cap:g} leaves room for one {kind} of epsilon {self.epsilon_left:g}."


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
        return self._balance(cap, runs, delta)

    def pure_epsilon(self) -> float:
        """The total with no delta at all, which is infinite unless every run was pure."""
        with self._transaction() as database:
            return total_epsilon(_runs(database), 0.0)

    def admits(self, cost: Cost) -> bool:
        with self._transaction() as database:
            return _fits(_cap(database), _runs(database), cost)

    def check(self, cost: Cost, *, receipt: bytes | None = None) -> None:
        """Refuse early what `charge` would refuse, and spend nothing."""
        with self._transaction() as database:
            if not _is_paid(database, receipt):
                self._admit(database, cost)

    def charge(self, cost: Cost, model: str, trust: str, *, receipt: bytes | None = None) -> Balance:
        """Check the cap and record the run, in one transaction that is on disk when this returns.

        A `receipt` names work that may be resumed but is never done twice, and so is charged once.
        """
        with self._transaction() as database:
            if not _is_paid(database, receipt):
                self._admit(database, cost)
                row = (datetime.now(UTC).isoformat(timespec="seconds"), model, trust, *astuple(cost))
                database.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
                if receipt is not None:
                    database.execute("INSERT INTO receipts VALUES (?)", (receipt,))
            return self._balance(_cap(database), _runs(database))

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

    def _admit(self, database: sqlite3.Connection, cost: Cost) -> None:
        cap, runs = _cap(database), _runs(database)
        if _fits(cap, runs, cost):
            return
        assert cap is not None
        if cost.epsilon == math.inf:
            reason = "--epsilon inf is not private, and a ledger with a cap refuses it"
        elif cap.delta == 0 and cost.delta > 0:
            reason = "a cap with delta 0 takes pure-epsilon runs only, such as those of --trust local"
        elif cost.delta == 0:
            room = _rounded_down(cap.pure_epsilon_left(runs))
            reason = (
                f"a run of epsilon {cost.epsilon:g} would exceed the cap, which has room for a pure one of {room:g}"
            )
        elif _fits(cap, runs, replace(cost, slack=0.0)):
            reason = "the cap has too little delta left to choose items or sample people; give a smaller --delta"
        else:
            reason = f"a run of epsilon {cost.epsilon:g} at delta {cost.delta:g} would exceed the cap"
            if cost.delta > cap.delta:
                reason += f", whose delta is {cap.delta:g}; train with that --delta"
        raise BudgetError(f"Nothing was spent: {reason}. {self.path} holds {self._balance(cap, runs)}")

    def _write_cap(self, database: sqlite3.Connection, cap: Cap) -> None:
        runs = _runs(database)
        if not cap.admits(runs) and total_epsilon(runs, cap.delta) <= cap.epsilon and any(r.delta == 0 for r in runs):
            raise BudgetError(
                f"{self.path} is past a cap of {cap.epsilon:g} already, since under a cap with a delta its pure runs"
                " count for far more than their epsilons. Where all runs are pure, a cap with --delta 0 adds them."
            )
        if not cap.admits(runs):
            raise BudgetError(
                f"{self.path} is past a cap of {cap.epsilon:g} already: its runs total epsilon"
                f" {total_epsilon(runs, cap.delta):.4g} at delta {cap.delta:g}."
            )
        database.execute("DELETE FROM cap")
        database.execute("INSERT INTO cap VALUES (?, ?)", astuple(cap))

    def _balance(self, cap: Cap | None, runs: list[Cost], delta: float | None = None) -> Balance:
        private = [run for run in runs if run.epsilon < math.inf]
        if delta is None:
            delta = cap.delta if cap else max((run.delta for run in private), default=DELTA)
        return Balance(
            ledger=str(self.path),
            runs=len(runs),
            non_private_runs=len(runs) - len(private),
            epsilon_spent=round(total_epsilon(runs, delta), 9),
            epsilon_spent_privately=round(total_epsilon(private, delta), 9),
            delta=delta,
            cap=cap.epsilon if cap else None,
            epsilon_left=_rounded_down(cap.epsilon_left(runs)) if cap else None,
        )

    def _transaction(self, *, create: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        if not self.named:
            ledger_file.refuse_if_emptied(self.path)
        elif not create and not self.path.exists():
            raise BudgetError(
                f"There is no ledger at {self.path}. If nothing was ever spent on these people, make one with"
                f" `hushrec budget --new --ledger {self.path}`; otherwise restore the old one."
            )
        return ledger_file.transaction(self.path, create=create or not self.named)


def _fits(cap: Cap | None, runs: list[Cost], cost: Cost) -> bool:
    return cap is None or cap.admits([*runs, cost])


def _is_paid(database: sqlite3.Connection, receipt: bytes | None) -> bool:
    if receipt is None:
        return False
    database.execute("CREATE TABLE IF NOT EXISTS receipts (receipt BLOB PRIMARY KEY)")
    return database.execute("SELECT 1 FROM receipts WHERE receipt = ?", (receipt,)).fetchone() is not None


def _stages_used(database: sqlite3.Connection, receipt: bytes) -> int:
    database.execute("CREATE TABLE IF NOT EXISTS stages (receipt BLOB PRIMARY KEY, used INTEGER NOT NULL)")
    return (database.execute("SELECT used FROM stages WHERE receipt = ?", (receipt,)).fetchone() or [0])[0]


def _cap(database: sqlite3.Connection) -> Cap | None:
    row = database.execute("SELECT epsilon, delta FROM cap").fetchone()
    return Cap(*row) if row else None


def _runs(database: sqlite3.Connection) -> list[Cost]:
    return [Cost(*row) for row in database.execute("SELECT epsilon, delta, mu_squared, slack FROM runs ORDER BY id")]


def _rounded_down(epsilon: float) -> float:
    """Four digits, so that the figure as printed is still admitted."""
    return float(Context(prec=4, rounding=ROUND_FLOOR).create_decimal(repr(epsilon)))
