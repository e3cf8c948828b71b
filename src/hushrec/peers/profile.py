"""The obfuscated profile, which is drawn once and stored. All that a peer ever sends is a function of it.

Until it has been exposed it is a draft, and follows the history and the policy. After that, a stored item is never
drawn from its true rating again, except by a refresh under randomised response, which is charged.
"""

import math
import secrets
import sqlite3
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec import json

from hushrec.data.catalogue import Catalogue
from hushrec.data.histories import Histories
from hushrec.defaults import DELTA
from hushrec.errors import InputError
from hushrec.peers.obfuscation import decoys, obfuscate
from hushrec.peers.owner import Owner
from hushrec.peers.policy import Obfuscation
from hushrec.privacy.accounting import EPSILON_RANGE, Cost
from hushrec.privacy.ledger import Ledger
from hushrec.privacy.noise import secure_generator
from hushrec.state import State

_CELLS = {"item": pl.String, "rating": pl.Float32}


class Drawing(NamedTuple):
    """How the stored profile was made. `epsilon` is that of all of it, and infinite where there is no guarantee."""

    id: bytes
    how: Obfuscation
    source: bytes
    epsilon: float
    exposed: bool


class Profile(State):
    name = "profile"
    schema = (
        "CREATE TABLE identity (peer TEXT NOT NULL, revision INTEGER NOT NULL)",
        "CREATE TABLE drawing (id BLOB NOT NULL, how TEXT NOT NULL, source BLOB NOT NULL, epsilon REAL NOT NULL,"
        " exposed INTEGER NOT NULL)",
        "CREATE TABLE cells (item TEXT PRIMARY KEY, rating REAL NOT NULL, withheld INTEGER NOT NULL) WITHOUT ROWID",
    )

    def create(self, database: sqlite3.Connection) -> None:
        database.execute("INSERT INTO identity VALUES (?, 0)", (secrets.token_hex(16),))

    @property
    def peer_id(self) -> str:
        return self.row("SELECT peer FROM identity")[0]

    @property
    def revision(self) -> int:
        return self.row("SELECT revision FROM identity")[0]

    @property
    def ledger(self) -> Ledger:
        drawing = self.drawing()
        return Ledger.in_folder(self.path.parent, has_spent=drawing is not None and drawing.exposed)

    def drawing(self) -> Drawing | None:
        row = self.row("SELECT id, how, source, epsilon, exposed FROM drawing")
        return row and Drawing(row[0], json.decode(row[1], type=Obfuscation), row[2], row[3], bool(row[4]))

    def shown(self) -> pl.DataFrame:
        """All that others can learn: item and rating, in order of id."""
        return self._cells("NOT withheld")

    def update(self, owner: Owner, *, expose: bool = False, refresh: bool = False) -> Drawing:
        """Take in the owner's history and policy. The ledger is charged before a drawing can first be seen."""
        with self.transaction() as database:
            ledger, drawing, how = self.ledger, self.drawing(), owner.policy.obfuscation
            if drawing is None or not drawing.exposed:
                if drawing is None or drawing.source != owner.fingerprint():
                    drawing = self._draw(database, owner, exposed=False)
            elif refresh and how.is_formal:
                drawing = self._draw(database, owner, exposed=True)
            elif how != drawing.how:
                _check_change(drawing.how, how, refresh)
                # From what was shown, and never from the truth, so others learn nothing new.
                self._add(database, owner, self._cells("TRUE"), add_decoys=how.hide_items > drawing.how.hide_items)
                drawing = drawing._replace(how=how)
            elif refresh:
                raise InputError(
                    "Only randomised_response can be drawn again: under any other policy, a second view of a rating"
                    " would help to give it away. New ratings are added without a refresh."
                )
            if not how.is_formal:
                new = owner.shareable.join(self._cells("TRUE"), on="item", how="anti", maintain_order="left")
                self._add(database, owner, new, add_decoys=how.hide_items)
            self._withhold(database, owner)
            drawing = drawing._replace(exposed=drawing.exposed or expose)
            if drawing.exposed:
                cost = Cost.pure(drawing.epsilon) if how.is_formal else Cost.gaussian(math.inf, DELTA)
                ledger.charge(cost, how.replacement, "peer", receipt=drawing.id)
            _save(database, drawing)
        return drawing

    def epsilon_spent(self) -> float:
        """Over every drawing that has been exposed. Pure epsilons add, unless the owner's cap counts otherwise."""
        balance = self.ledger.balance()
        return (self.ledger.balance(0) if balance.cap is None else balance).epsilon_spent

    def _draw(self, database: sqlite3.Connection, owner: Owner, *, exposed: bool) -> Drawing:
        how, epsilon = owner.policy.obfuscation, math.inf
        database.execute("DELETE FROM cells")
        if how.epsilon_per_item is not None and owner.catalogue is not None:
            if (epsilon := how.epsilon_per_item * len(owner.catalogue)) > EPSILON_RANGE[1]:
                raise InputError(
                    f"Over {len(owner.catalogue):,} items, the whole profile's epsilon would be {epsilon:,.0f}, which"
                    f" is past {EPSILON_RANGE[1]:,.0f}. Use a shorter list of items."
                )
            self._add(database, owner, owner.shareable, add_decoys=False)
        return Drawing(secrets.token_bytes(32), how, owner.fingerprint(), epsilon, exposed)

    def _add(self, database: sqlite3.Connection, owner: Owner, rows: pl.DataFrame, *, add_decoys: bool) -> None:
        how, random = owner.policy.obfuscation, secure_generator()
        among = owner.catalogue if how.is_formal and owner.catalogue is not None else Catalogue(rows["item"])
        block = Histories(np.array([0, len(rows)]), among.positions(rows["item"]), rows["rating"].to_numpy())
        shown = obfuscate(block, how, len(among), random)
        _store(database, among.ids.gather(shown.items), shown.ratings)
        if add_decoys and owner.catalogue is not None:
            taken = {*self._cells("TRUE")["item"], *owner.shareable["item"], *owner.policy.never_ids}
            items, ratings = decoys(shown.ratings, np.flatnonzero(~owner.catalogue.ids.is_in(taken)), random)
            _store(database, owner.catalogue.ids.gather(items), ratings)

    def _withhold(self, database: sqlite3.Connection, owner: Owner) -> None:
        """A deleted rating is withdrawn too, unless that would show which of the items are real."""
        withheld = owner.policy.never_ids
        if not owner.policy.hides_items:
            withheld |= {*self._cells("TRUE")["item"]} - {*owner.shareable["item"]}
        database.execute("UPDATE cells SET withheld = FALSE WHERE withheld")
        database.executemany("UPDATE cells SET withheld = TRUE WHERE item = ?", zip(withheld))

    def _cells(self, condition: str) -> pl.DataFrame:
        rows = self.rows(f"SELECT item, rating FROM cells WHERE {condition} ORDER BY item")
        return pl.DataFrame(rows, _CELLS, orient="row")


def _save(database: sqlite3.Connection, drawing: Drawing) -> None:
    source = b"" if drawing.exposed else drawing.source  # a hash of true ratings, which only a draft needs
    values = drawing.id, json.encode(drawing.how).decode(), source, drawing.epsilon, drawing.exposed
    database.execute("DELETE FROM drawing")
    database.execute("INSERT INTO drawing VALUES (?, ?, ?, ?, ?)", values)
    database.execute("UPDATE identity SET revision = revision + 1")


def _store(database: sqlite3.Connection, items: pl.Series, ratings: np.ndarray) -> None:
    database.executemany("REPLACE INTO cells VALUES (?, ?, FALSE)", zip(items, ratings.tolist(), strict=True))


def _check_change(old: Obfuscation, new: Obfuscation, refresh: bool) -> None:
    changed = [f"`{name}`" for name in new.__struct_fields__ if getattr(old, name) != getattr(new, name)]
    fault = f"Others may have seen this profile under a policy with another {', '.join(changed)}."
    if not new.is_formal and (old.is_formal or (old.scale, old.step) != (new.scale, new.step)):
        raise InputError(f"{fault} This change would give them a second view of your ratings. Restore the policy.")
    if not new.is_formal and old.hide_items and not new.hide_items:
        raise InputError(f"{fault} Taking its decoys away would show which items are real. Restore `hide_items`.")
    if not refresh:
        effect = "draws it all again, and is charged" if new.is_formal else "applies the new one to what was shown"
        raise InputError(f"{fault} Restore the policy, or run `hushrec peer refresh`, which {effect}.")
