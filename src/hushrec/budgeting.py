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
from hushrec.privacy.balance import Balance
from hushrec.privacy.cap import Cap
from hushrec.privacy.ledger import Ledger, Record

if TYPE_CHECKING:
    import polars as pl

Schedule = str | int | Sequence[float]

MOST_PLANNED = 10_000
_RUNS_IN = {  # the most that each period can hold
    "year": {"daily": 366, "weekly": 53, "monthly": 12, "quarterly": 4},
    "quarter": {"daily": 92, "weekly": 14, "monthly": 3},
    "month": {"daily": 31, "weekly": 5},
    "week": {"daily": 7},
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
    export: bool | str | os.PathLike[str] = False,
) -> Account:
    """What a ledger has spent and has left. `new` makes it first. `cap` caps it at (cap, delta), in each `period`.

    `plan` is a number of runs, their relative sizes, or a word such as monthly. `export` lists the runs, and may be a
    file to write them to.
    """
    accounts = Ledger(ledger)
    if cap is None and (period is not None or (new and (delta is not None or plan is not None))):
        option = "--period" if period else "--plan" if delta is None else "--delta"
        raise InputError(
            f"{option} {'divides' if option == '--plan' else 'is part of'} a cap. Give --cap too, or leave it out."
        )
    before = None if new else accounts.balance()
    period = None if period == "none" else period or (before.period if before else None)
    sizes = None if plan is None else _sizes(plan, period)
    if not isinstance(export, bool):
        from hushrec.data.output import check_writable

        check_writable(export, [accounts.path])
    if before is None:
        accounts.create(None if cap is None else Cap(cap, DELTA if delta is None else delta, period))
    elif cap is not None:
        usual_delta = DELTA if before.cap is None else before.delta
        accounts.set_cap(Cap(cap, usual_delta if delta is None else delta, period))
    epsilons = None if sizes is None else accounts.plan(sizes)
    if epsilons is not None and min(epsilons) < EPSILON_RANGE[0]:
        raise BudgetError(f"Too little is left for that plan. {accounts.path} holds {accounts.balance()}")
    account = Account(**vars(accounts.balance(delta)), plan=epsilons, records=accounts.records() if export else None)
    if not isinstance(export, bool):
        from hushrec.data.exports import write_table

        write_table([account.table()], export, ids=[])
    return account


def _sizes(plan: Schedule, period: str | None) -> list[float]:
    if isinstance(plan, str) and plan in _RUNS_A_YEAR:
        return [1.0] * (_RUNS_A_YEAR[plan] if period is None else _RUNS_IN.get(period, {}).get(plan, 1))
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
