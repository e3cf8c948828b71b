"""Make, cap and read a ledger."""

import os

from hushrec.defaults import DELTA
from hushrec.errors import InputError
from hushrec.privacy.cap import Cap
from hushrec.privacy.ledger import Balance, Ledger


def budget(
    ledger: str | os.PathLike[str] | None = None,
    *,
    new: bool = False,
    cap: float | None = None,
    delta: float | None = None,
) -> Balance:
    """What a ledger has spent and has left. `new` makes it first; `cap` sets its cap to (cap, delta)."""
    accounts = Ledger(ledger)
    if new:
        if cap is None and delta is not None:
            raise InputError("--delta is part of a cap. Give --cap too, or leave it out.")
        accounts.create(None if cap is None else Cap(cap, DELTA if delta is None else delta))
    elif cap is not None:
        before = accounts.balance()
        usual_delta = DELTA if before.cap is None else before.delta
        accounts.set_cap(Cap(cap, usual_delta if delta is None else delta))
    return accounts.balance(delta)
