"""The stored profile: the version that others may have seen, and a draft of the next.

All that a peer ever sends is a function of the published version. The draft is kept so that what its owner was
shown is exactly what is then published.
"""

import math
import secrets
import sqlite3

import msgspec
import polars as pl

from hushrec.data.catalogue import Catalogue
from hushrec.data.paths import Place
from hushrec.defaults import DELTA
from hushrec.errors import InputError
from hushrec.peers.owner import Owner
from hushrec.peers.policy import Obfuscation
from hushrec.peers.versions import CELLS, Version, next_version
from hushrec.privacy.accounting import Cost
from hushrec.privacy.ledger import Ledger
from hushrec.state import State


class Profile(State):
    name = "profile"
    schema = (
        "CREATE TABLE identity (peer TEXT NOT NULL, charging INTEGER NOT NULL)",
        "CREATE TABLE versions (stage TEXT PRIMARY KEY, id TEXT NOT NULL, source BLOB NOT NULL, receipt TEXT NOT NULL,"
        " how BLOB NOT NULL, epsilon REAL NOT NULL, change TEXT, cells BLOB NOT NULL)",
    )

    def __init__(self, folder: Place) -> None:
        super().__init__(folder)
        self.ledger = Ledger.in_folder(self.path.parent, has_spent=self.published_id() is not None)
        has_runs = self.ledger.balance().runs > 0
        self.peer_id, charging = self.row("SELECT peer, charging FROM identity")
        if has_runs and not charging:
            raise InputError(
                f"A profile has been exposed from here, but {self.path} no longer holds it. Restore it: a new one"
                " would give others a second view of your ratings."
            )

    def create(self, database: sqlite3.Connection) -> None:
        database.execute("INSERT INTO identity VALUES (?, FALSE)", (secrets.token_hex(16),))

    def published_id(self) -> str | None:
        row = self.row("SELECT id FROM versions WHERE stage = 'published'")
        return row and row[0]

    def has_published(self, receipt: str) -> bool:
        """Whether others see a version of the drawing with this receipt."""
        return self.row("SELECT 1 FROM versions WHERE stage = 'published' AND receipt = ?", receipt) is not None

    def published(self) -> Version | None:
        return self._stored("stage = 'published'")

    def prepare(self, owner: Owner, *, redraw: bool = False) -> Version:
        """The version that this history and policy lead to. Nothing is published."""
        with self.transaction() as database:
            source, seen = owner.fingerprint(), self.published()
            redraw = redraw and seen is not None and seen.how == owner.policy.obfuscation and seen.how.is_formal
            if not redraw and (version := self._stored("source = ?", source)) is not None:
                return version
            version = next_version(seen, owner, redraw=redraw)
            how, cells = map(msgspec.json.encode, (version.how, version.cells.rows()))
            source = b"" if redraw else source  # if it is not paid for, no other command may take it up
            values = version.id, source, version.receipt, how, version.epsilon, version.change, cells
            database.execute("REPLACE INTO versions VALUES ('draft', ?, ?, ?, ?, ?, ?, ?)", values)
        return version

    def check(self, version: Version) -> None:
        """Refuse what `publish` would, or what only a refresh may publish."""
        if version.change is not None:
            raise InputError(
                f"{version.change} `hushrec peer show` previews the result, and `peer refresh` applies it."
            )
        self.ledger.check(_cost(version), receipt=bytes.fromhex(version.receipt))

    def publish(self, version: Version) -> None:
        """The ledger is charged first. A draft is always of the published version, since publishing uses it up."""
        if self.published_id() == version.id:
            return
        self.rows("UPDATE identity SET charging = TRUE")
        with self.transaction() as database:
            if not self.row("SELECT 1 FROM versions WHERE id = ?", version.id):
                raise InputError("Another command has changed the profile meanwhile. Run this one again.")
            self.ledger.charge(_cost(version), version.how.replacement, "peer", receipt=bytes.fromhex(version.receipt))
            promote = "UPDATE OR REPLACE versions SET stage = 'published', change = NULL WHERE id = ?"
            database.execute(promote, (version.id,))

    def _stored(self, condition: str, *values: object) -> Version | None:
        row = self.row(f"SELECT id, receipt, how, epsilon, change, cells FROM versions WHERE {condition}", *values)
        if row is None:
            return None
        cells = pl.DataFrame(msgspec.json.decode(row[5]), CELLS, orient="row")
        # Were a stored 7.0 not the 7 that the history is read as, that rating would be obfuscated a second time.
        cells = cells.with_columns(Catalogue(cells["item"]).keys)
        return Version(row[0], row[1], msgspec.json.decode(row[2], type=Obfuscation), row[3], row[4], cells)


def _cost(version: Version) -> Cost:
    return Cost.pure(version.epsilon) if version.how.is_formal else Cost.gaussian(math.inf, DELTA)
