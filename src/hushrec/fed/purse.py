"""A device's own ledger, which it charges for each round by that round's terms."""

import logging
import math

from hushrec.defaults import DELTA
from hushrec.fed.outbox import Outbox, Report
from hushrec.fed.wire import Run
from hushrec.privacy.accounting import EPSILON_RANGE, Cost
from hushrec.privacy.balance import Balance
from hushrec.privacy.cap import Cap
from hushrec.privacy.ledger import Ledger
from hushrec.privacy.terms import Terms
from hushrec.trust.local.questions import Question

_notes = logging.getLogger("hushrec")


class Purse:
    def __init__(self, outbox: Outbox, epsilon: float, delta: float | None, trust: str) -> None:
        self._ledger, self._trust = Ledger.in_folder(outbox.path.parent, has_spent=outbox.has_answered_any()), trust
        if delta is None:  # with no delta, pure epsilons add, which is far cheaper
            delta = 0.0 if trust == "local" and self._ledger.pure_epsilon() < math.inf else DELTA
        limit = Cost.gaussian(epsilon, DELTA if trust == "local" and delta == 0 else delta)
        self._delta = limit.delta
        if epsilon < math.inf:
            self._ledger.set_cap(Cap(limit.epsilon, delta))
        elif self.balance().cap is None:
            _notes.warning("NOT PRIVATE: with --epsilon inf, this device answers whatever the server asks.")

    def balance(self) -> Balance:
        return self._ledger.balance()

    def _price(self, asked: Terms | Question | Report) -> Cost:
        if isinstance(asked, Question | Report):
            return Cost.pure(max(asked.epsilon, EPSILON_RANGE[0]))
        return Cost.of_releases(asked.mu_squared, self._delta)

    def affords(self, asked: Terms | Question) -> bool:
        return self._ledger.admits(self._price(asked))

    def pay(self, asked: Terms | Report, model: str, receipt: bytes) -> None:
        """The `receipt` names a message, which is charged once, however often it is sent."""
        self._ledger.charge(self._price(asked), model, self._trust, receipt=receipt)

    def compare(self, run: Run) -> None:
        """Tell the owner what the server says that it will ask. Nothing rests on that."""
        asked = Cost.of_releases(run.mu_squared, self._delta).epsilon
        _notes.info("The run asks for epsilon %.4g over all its rounds. %s", asked, spending(self.balance()))


def spending(balance: Balance) -> str:
    cap = "with no cap" if balance.cap is None else f"of its cap of {balance.cap:g}"
    rounds = f"{balance.runs} round{'' if balance.runs == 1 else 's'}"
    return f"In {rounds}, this device has spent epsilon {balance.epsilon_spent:.4g} {cap}, at delta {balance.delta:g}."
