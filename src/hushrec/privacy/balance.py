"""A ledger's totals, and how the rest of its cap divides over a schedule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from hushrec.defaults import DELTA
from hushrec.privacy.cap import Cap, total_epsilon
from hushrec.privacy.periods import ALL_TIME, Calendar, Run, Window


@dataclass(frozen=True)
class Balance:
    """All at `delta`. `cap` and `epsilon_left` are None where there is no cap.

    `epsilon_spent` is always for a whole person. Under a cap for each `period`, `epsilon_spent_in_a_period` is the most
    in any, and `epsilon_left` is for the `latest_period`, which is that of the last run.
    """

    ledger: str
    runs: int
    non_private_runs: int
    epsilon_spent: float
    epsilon_spent_privately: float
    delta: float
    cap: float | None
    epsilon_left: float | None
    period: str | None = None
    epsilon_spent_in_a_period: float | None = None
    latest_period: str | None = None

    @classmethod
    def of(cls, ledger: str, cap: Cap | None, runs: Sequence[Run], delta: float | None = None) -> Balance:
        costs = [run.cost for run in runs]
        private = [cost for cost in costs if cost.epsilon < math.inf]
        if delta is None:
            delta = cap.delta if cap else max((cost.delta for cost in private), default=DELTA)
        totals = round(total_epsilon(costs, delta), 9), round(total_epsilon(private, delta), 9)
        so_far = ledger, len(runs), len(runs) - len(private), *totals, delta
        if cap is None:
            return cls(*so_far, None, None)
        accounts, latest = cap.accounts(runs), account_of(cap, runs[-1].window if runs else ALL_TIME)
        left = rounded_down(cap.epsilon_left(accounts[latest]))
        if cap.period is None:
            return cls(*so_far, cap.epsilon, left)
        most = round(max(total_epsilon(own, delta) for own in accounts.values()), 9)
        return cls(*so_far, cap.epsilon, left, cap.period, most, str(latest) if latest else None)

    def __str__(self) -> str:
        text = f"{self.runs} run{'' if self.runs == 1 else 's'}, epsilon {rounded_up(self.epsilon_spent):g} in all"
        text += f"{' for a whole person' if self.period else ''} at delta {self.delta:g}"
        if self.non_private_runs:
            text += f" ({self.non_private_runs} NOT PRIVATE; the rest total {self.epsilon_spent_privately:.4g})"
        if self.cap is None:
            return f"{text}. No cap is set: `hushrec budget --cap E` sets one."
        cap = f"The cap of {self.cap:g}"
        if self.period is not None:
            text += (
                f", and at most {rounded_up(self.epsilon_spent_in_a_period or 0.0):g} for a person in one {self.period}"
            )
            cap += f" is for each {self.period}'s rows, and does not limit the total. For "
            cap += f"those {self.latest_period}, it" if self.latest_period else f"any {self.period}, it"
        if not self.epsilon_left:
            return f"{text}. {cap} is used up."
        kind = "run" if self.delta else "pure run"
        return f"{text}. {cap} leaves room for one {kind} of epsilon {self.epsilon_left:g}."


def account_of(cap: Cap, window: Window) -> Window:
    """Which of the cap's accounts a run on that window starts in."""
    return Calendar(cap.period).around(window.start) if cap.period and window.is_closed else ALL_TIME


def planned(cap: Cap, runs: Sequence[Run], sizes: Sequence[float]) -> list[float]:
    """An epsilon for each run of those relative sizes. Under a cap for each period, they divide a new period's."""
    spent, whole = cap.accounts(runs)[ALL_TIME], math.fsum(sizes)
    epsilons = {size: rounded_down(cap.epsilon_left(spent, size / whole)) for size in set(sizes)}
    return [epsilons[size] for size in sizes]


def rounded_up(epsilon: float) -> float:
    return float(Context(prec=4, rounding=ROUND_CEILING).create_decimal(repr(round(epsilon, 9))))


def rounded_down(epsilon: float) -> float:
    """Four digits, so that the figure as printed is still admitted."""
    return float(Context(prec=4, rounding=ROUND_FLOOR).create_decimal(repr(epsilon)))
