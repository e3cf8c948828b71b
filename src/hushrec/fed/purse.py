"""A device's own ledger, which it charges for each round by that round's terms."""

import hashlib
import logging
import math

from hushrec.fed.outbox import Outbox
from hushrec.fed.wire import Run
from hushrec.privacy.accounting import Cost
from hushrec.privacy.cap import Cap
from hushrec.privacy.ledger import Balance, Ledger
from hushrec.privacy.terms import Terms

_notes = logging.getLogger("hushrec")


class Purse:
    def __init__(self, outbox: Outbox, epsilon: float, delta: float) -> None:
        limit = Cost.gaussian(epsilon, delta)
        self._ledger = Ledger.in_folder(outbox.path.parent, has_spent=outbox.has_answered_any())
        self._delta = limit.delta
        if epsilon < math.inf:
            self._ledger.set_cap(Cap(limit.epsilon, limit.delta))
        elif self.balance().cap is None:
            _notes.warning("NOT PRIVATE: with --epsilon inf, this device answers whatever the server asks.")

    def balance(self) -> Balance:
        return self._ledger.balance()

    def affords(self, terms: Terms) -> bool:
        return self._ledger.admits(Cost.of_releases(terms.mu_squared, self._delta))

    def pay(self, terms: Terms, model: str, message: bytes) -> None:
        """The same message is charged once, however often it is sent."""
        cost = Cost.of_releases(terms.mu_squared, self._delta)
        self._ledger.charge(cost, model, "federated", receipt=hashlib.sha256(message).digest())

    def compare(self, run: Run) -> None:
        """Tell the owner what the server says that it will ask. Nothing rests on that."""
        asked = Cost.of_releases(run.mu_squared, self._delta).epsilon
        _notes.info("The run asks for epsilon %.4g over all its rounds. %s", asked, spending(self.balance()))


def spending(balance: Balance) -> str:
    cap = "with no cap" if balance.cap is None else f"of its cap of {balance.cap:g}"
    rounds = f"{balance.runs} round{'' if balance.runs == 1 else 's'}"
    return f"In {rounds}, this device has spent epsilon {balance.epsilon_spent:.4g} {cap}, at delta {balance.delta:g}."
