"""What a run promises, in words that a privacy officer can read."""

import math
import textwrap
from collections import Counter
from dataclasses import dataclass, field, replace

from hushrec.privacy.balance import Balance, rounded_up
from hushrec.privacy.cap import total_epsilon
from hushrec.privacy.periods import Calendar, Run

NOT_PRIVATE = "NOT PRIVATE: this model was trained with epsilon inf."
_RELATIONS = {
    "central": "add or remove one person's whole history",
    "federated": "replace all that one person contributes by zeros",
    "local": "swap one person's whole history for any other",
}
_PERIOD_RELATIONS = {
    "central": "add or remove all of one person's rows in one {}",
    "federated": "replace what one person's rows in one {} contribute by zeros",
    "local": "swap one person's rows in one {} for any others",
}
_OUTSIDERS = "Anyone who sees the model or other people's recommendations, whatever else they know."
_CURATOR = "Not from whoever runs the training, who reads the log."
_IN_GROUPS = "Each person answers once, with all of it. Of the people: "
_INSIDERS = {
    "pinned": "Also {coalition}, even if they lie. The mergers were helpers whose keys the devices pinned.",
    "elected": "Also {coalition}, if the server held its elections honestly: the mergers were devices that it elected.",
    "simulated": "Not from whoever ran this simulation, who read the log. Its noise is that which would hold against"
    " {coalition}.",
    "none": "Also {coalition}, even if it lies: each device randomised its own report.",
}


@dataclass(frozen=True)
class Parties:
    """The mergers of a federated run. Their `kind` is pinned, elected or simulated, or in a real local run none."""

    kind: str
    mergers: int
    colluders: int

    def __post_init__(self) -> None:
        if self.kind not in _INSIDERS:
            raise ValueError(f"there are no {self.kind} mergers")

    def __str__(self) -> str:
        if not self.mergers:
            return _INSIDERS[self.kind].format(coalition="the server")
        everyone = "the server and the " + ("merger" if self.mergers == 1 else f"{self.mergers} mergers")
        coalition = f"any one of {everyone}" if self.colluders == 1 else f"any {self.colluders} of {everyone} together"
        return _INSIDERS[self.kind].format(coalition=coalition)


@dataclass(frozen=True)
class Statement:
    """It travels in the model file, so it holds only declared options and functions of noisy sums.

    `epsilon` is the total of all the `runs` that the model has learnt from, for one `unit`. Where that is a person in a
    `period`, `person_epsilon` is the total for a whole person, with every other run that its ledger had by then.
    """

    trust: str
    epsilon: float
    delta: float
    person_column: str
    public: list[str]
    shares: dict[str, float]
    estimates: list[str]
    warnings: list[str]
    parties: Parties | None = None
    runs: list[Run] = field(default_factory=list)
    period: str | None = None
    person_epsilon: float | None = None

    def __post_init__(self) -> None:
        if self.trust not in _RELATIONS:
            raise ValueError(f"there is no trust setting {self.trust}")
        if self.period is not None and (Calendar.checked(self.period) and self.person_epsilon is None):
            raise ValueError("it has no total for a person")

    def after(self, earlier: list[Run]) -> Statement:
        """For a model that carries on from one that those runs made."""
        if not self.private or not earlier:
            return self
        costs = [run.cost for run in (*earlier, *self.runs)]
        delta = max(cost.delta for cost in costs)
        return replace(self, runs=[*earlier, *self.runs], epsilon=rounded_up(total_epsilon(costs, delta)), delta=delta)

    def under(self, balance: Balance, charged: list[Run]) -> Statement:
        """In the unit of the ledger's cap, if the model has a guarantee in that unit."""
        if balance.period is None or not self.private:
            return self
        delta = max(self.delta, balance.delta) if self.delta or any(run.cost.delta for run in charged) else 0.0
        most = max(total_epsilon(costs, delta) for costs in Calendar(balance.period).costs(self.runs).values())
        if most == math.inf:
            return self
        whole = total_epsilon([run.cost for run in (Counter(charged) | Counter(self.runs)).elements()], delta)
        most, whole = rounded_up(most), rounded_up(whole)
        return replace(self, epsilon=most, delta=delta, period=balance.period, person_epsilon=whole)

    @property
    def unit(self) -> str:
        return "person" if self.period is None else f"person in a {self.period}"

    @property
    def private(self) -> bool:
        return self.epsilon < math.inf

    @property
    def relation(self) -> str:
        return _RELATIONS[self.trust] if self.period is None else _PERIOD_RELATIONS[self.trust].format(self.period)

    def text(self, balance: Balance | None = None) -> str:
        """The statement, with what is left in the ledger if its `balance` is given."""
        title = "Privacy statement" if self.private else NOT_PRIVATE
        return "\n".join([title, *(paragraph(label, text) for label, text in self.clauses(balance))])

    def clauses(self, balance: Balance | None = None) -> list[tuple[str, str]]:
        rows = self._promise() if self.private else [("Protects", "Nobody. No noise was added. Do not publish it.")]
        rows.append(("Estimated", "; ".join(self.estimates) + "."))
        if balance is not None:
            rows += [("Ledger", balance.ledger), ("Spent", str(balance))]
        return rows + [("Warning", warning) for warning in self.warnings]

    def __str__(self) -> str:
        return self.text()

    def _promise(self) -> list[tuple[str, str]]:
        odds = f"{math.exp(self.epsilon):,.1f}" if self.epsilon < 14 else f"e^{self.epsilon:g}"
        guarantee = (
            f"Differential privacy with epsilon {self.epsilon:g} and delta {self.delta:g}: {self.relation}, and no"
            f" outcome becomes more than {odds} times as likely"
        ) + (f", apart from a probability of {self.delta:g}." if self.delta else ".")
        shares = [f"{share:.1%} on {purpose}" for purpose, share in self.shares.items()]
        if (unused := 1 - sum(self.shares.values())) > 1e-3:
            shares.append(f"{unused:.1%} charged but not used")
        return [
            ("Protects", f"{self._protected()} A person is one id in {self.person_column}."),
            ("From", f"{_OUTSIDERS} {self.parties or _CURATOR}"),
            ("Guarantee", guarantee),
            *([("In all", self._in_all())] if self.period else []),
            *([("Runs", self._of_runs())] if len(self.runs) > 1 or any(run.window for run in self.runs) else []),
            ("Public", f"Treated as known, and not protected: {'; '.join(self.public)}."),
            ("Budget", (_IN_GROUPS if self.trust == "local" else "") + "; ".join(shares) + "."),
        ]

    def _protected(self) -> str:
        if self.period is None:
            return "Each person, with all of their rows."
        return f"A {self.unit}: their rows of one calendar {self.period}. That is weaker than a whole person."

    def _in_all(self) -> str:
        return (
            f"For a whole person, this model and all earlier runs on its ledger total epsilon {self.person_epsilon:g}."
            f" That grows with each {self.period}."
        )

    def _of_runs(self) -> str:
        (*earlier, last), rows = self.runs, f"the rows {self.runs[-1].window}"
        if not earlier:
            return f"One, on {rows}."
        return (
            f"The guarantee covers all {len(self.runs)} that this model has learnt from. The last had epsilon"
            f" {last.cost.epsilon:g} and read {rows}; the budget below is its own."
        )


def paragraph(label: str, text: str) -> str:
    return textwrap.fill(
        text,
        width=100,
        initial_indent=f"  {label:<11}",
        subsequent_indent=" " * 13,
        break_long_words=False,
        break_on_hyphens=False,
    )
