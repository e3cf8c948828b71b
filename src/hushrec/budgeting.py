"""Make, cap and read a ledger, and divide its cap over a schedule."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from numbers import Integral
from typing import TYPE_CHECKING

from hushrec.defaults import DELTA
from hushrec.errors import BudgetError, InputError
from hushrec.privacy.accounting import EPSILON_RANGE, GAUSSIAN_PART, SLACK_PART
from hushrec.privacy.balance import Balance, planned
from hushrec.privacy.cap import Cap
from hushrec.privacy.ledger import Ledger, Record
from hushrec.privacy.periods import Run

if TYPE_CHECKING:
    import polars as pl

Schedule = str | int | Sequence[float]

MOST_PLANNED = 10_000
_RUNS_IN = {  # the most that each period can hold, with weeks cut at its ends
    "year": {"daily": 366, "weekly": 54, "monthly": 12, "quarterly": 4},
    "quarter": {"daily": 92, "weekly": 14, "monthly": 3, "quarterly": 1},
    "month": {"daily": 31, "weekly": 6, "monthly": 1},
    "week": {"daily": 7, "weekly": 1},
    "day": {"daily": 1},
}
_RUNS_A_YEAR = {"daily": 365, "weekly": 52, "monthly": 12, "quarterly": 4}
_MOST_WITH_SLACK = round((1 - GAUSSIAN_PART) / SLACK_PART)


@dataclass(frozen=True)
class Account(Balance):
    """A balance, and if they were asked for, the epsilon of each run in a `plan` and the `records` of past runs."""

    plan: list[float] | None = None
    records: list[Record] | None = None

    def __str__(self) -> str:
        if self.plan is None:
            return super().__str__()
        left = f"A new {self.period}'s cap" if self.period else "What is left"
        runs, delta = f"{len(self.plan):,} run{'s' * (len(self.plan) > 1)}", f"--delta {self.delta:g}"
        if len(set(self.plan)) == 1:
            lines = [f"{left} pays for {runs}, each with --epsilon {self.plan[0]:g} {delta}."]
        else:
            lines = [f"{left} pays for these {runs}:"]
            lines += [f"{number:>5}  --epsilon {each:g} {delta}" for number, each in enumerate(self.plan, 1)]
        lines += [f"Keep each one's --since and --until within the {self.period}."] * bool(self.period)
        lines += ["With `train --from`, each adds to what the one before it learnt."] * (len(self.plan) > 1)
        if self.delta and len(self.plan) + self.runs >= _MOST_WITH_SLACK:
            lines.append(f"Give them --items: the cap's delta has room for under {_MOST_WITH_SLACK} runs without.")
        return "\n".join([super().__str__(), *lines])

    def table(self) -> pl.DataFrame:
        """The records, with each one's settings as JSON."""
        import polars as pl

        # A spreadsheet might start a cell at a semicolon.
        rows = [asdict(r) | {"settings": json.dumps(r.settings).replace(";", "\\u003b")} for r in self.records or ()]
        numbers = {"run": pl.Int64, "epsilon": pl.Float64, "delta": pl.Float64}
        return pl.DataFrame(rows, {field.name: numbers.get(field.name, pl.String) for field in fields(Record)})


def budget(
    ledger: str | os.PathLike[str] | None = None,
    *,
    new: bool = False,
    cap: float | None = None,
    delta: float | None = None,
    period: str | None = None,
    plan: Schedule | None = None,
    export: bool | str | os.PathLike[str] | None = None,
) -> Account:
    """What a ledger has spent and has left. `new` makes it first. `cap` caps it at (cap, delta), in each `period`.

    `plan` is a number of runs, their relative sizes, or a word such as monthly. `export` lists the runs, and may be a
    file to write them to.
    """
    accounts = Ledger(ledger)
    if cap is None and (period is not None or (new and delta is not None)):
        raise InputError(f"{'--period' if period else '--delta'} is part of a cap. Give --cap too, or leave it out.")
    limit = None if new else accounts.cap()
    if cap is not None:
        period = None if period == "none" else period or (limit.period if limit else None)
        limit = Cap(cap, (limit.delta if limit else DELTA) if delta is None else delta, period)
    epsilons = None if plan is None else _planned(plan, limit, [] if new else accounts.runs())
    if isinstance(export, str | os.PathLike):
        from hushrec.data.output import check_writable

        check_writable(export, [accounts.path])
    if new:
        accounts.create(limit)
    elif cap is not None and limit is not None:
        accounts.set_cap(limit)
    account = Account(**vars(accounts.balance(delta)), plan=epsilons, records=accounts.records() if export else None)
    if isinstance(export, str | os.PathLike):
        from hushrec.data.exports import write_table

        write_table([account.table()], export, ids=[])
    return account


def _planned(plan: Schedule, cap: Cap | None, runs: list[Run]) -> list[float]:
    if cap is None:
        raise BudgetError("--plan divides a cap, and the ledger has none. Give --cap too.")
    epsilons = planned(cap, runs, _sizes(plan, cap.period))
    if min(epsilons) < EPSILON_RANGE[0]:
        raise BudgetError(f"Too little is left of a cap of {cap.epsilon:g} for that plan.")
    return epsilons


def _sizes(plan: Schedule, period: str | None) -> list[float]:
    if isinstance(plan, str) and plan in _RUNS_A_YEAR:
        if period is not None and plan not in _RUNS_IN[period]:
            raise InputError(
                f"--plan {plan} does not fit a cap for each {period}, under which a run reads one {period}."
            )
        return [1.0] * (_RUNS_A_YEAR[plan] if period is None else _RUNS_IN[period][plan])
    try:
        if isinstance(plan, Integral) or (isinstance(plan, str) and "," not in plan):
            sizes = [1.0] * min(int(plan), MOST_PLANNED + 1)
        else:
            sizes = [float(size) for size in (plan.split(",") if isinstance(plan, str) else plan)]  # type: ignore[union-attr]
    except TypeError, ValueError:
        sizes = []
    if not 0 < len(sizes) <= MOST_PLANNED or not all(0 < size < 1e9 for size in sizes):
        raise InputError(
            f"--plan takes a number of runs up to {MOST_PLANNED:,}; their relative sizes, as in 3,1,1; or one of"
            f" {', '.join(_RUNS_A_YEAR)}. It cannot be {plan!r:.80}."
        )
    return sizes
