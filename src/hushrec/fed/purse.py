"""A device's own ledger, which it charges for each round by that round's terms."""

import hashlib
import logging
import math

from hushrec.errors import BudgetError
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
        self._ledger, self._delta = Ledger(outbox.path.with_name("ledger.sqlite")), limit.delta
        if not outbox.has_answered_any():
            self._ledger.create(exist_ok=True)
        elif not self._ledger.path.exists():
            raise BudgetError(f"This device has spent privacy, but {self._ledger.path} is missing. Restore it.")
        if epsilon < math.inf:
            self._ledger.set_cap(Cap(limit.epsilon, limit.delta))
        elif self.balance().cap is None:
            _notes.warning("NOT PRIVATE: with --epsilon inf, this device answers whatever the server asks.")

    def balance(self) -> Balance:
        return self._ledger.balance()

    def check(self, terms: Terms) -> None:
        self._ledger.check(Cost.of_releases(terms.mu_squared, self._delta))

    def pay(self, terms: Terms, model: str, message: bytes) -> None:
        """The same message is charged once, however often it is sent."""
        cost = Cost.of_releases(terms.mu_squared, self._delta)
        self._ledger.charge(cost, model, "federated", receipt=hashlib.sha256(message).digest())

    def compare(self, run: Run) -> None:
        """Tell the owner what the server says that it will ask. Nothing rests on that."""
        asked, left = Cost.of_releases(run.mu_squared, self._delta).epsilon, self.balance().epsilon_left
        room = "no cap" if left is None else f"room for {left:g}, and refuses rounds past that"
        _notes.info("The whole run asks for epsilon %.4g at delta %g. This device has %s.", asked, self._delta, room)
