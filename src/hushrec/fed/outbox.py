"""What a device keeps beside its ledger: the secret that it enrols with, and which rounds it has answered."""

import hmac
import secrets
import sqlite3

from hushrec.privacy.terms import Terms
from hushrec.state import State


class Outbox(State):
    """A device makes one message for a round, ever. A second would be hidden by the same noise as the first."""

    name = "device"
    schema = (
        "CREATE TABLE identity (secret BLOB NOT NULL, credential TEXT)",
        "CREATE TABLE messages (run BLOB NOT NULL, number INTEGER NOT NULL, terms BLOB NOT NULL, message BLOB,"
        " PRIMARY KEY (run, number))",
    )

    def create(self, database: sqlite3.Connection) -> None:
        database.execute("INSERT INTO identity VALUES (?, NULL)", (secrets.token_bytes(32),))

    def credential(self, token: str | None) -> str | None:
        """The one for this token, so that no server can pass for this device at another; else the last enrolled."""
        secret, enrolled = self.row("SELECT secret, credential FROM identity")
        return enrolled if token is None else hmac.digest(secret, token.encode(errors="replace"), "sha256").hex()

    def remember(self, credential: str) -> None:
        self.rows("UPDATE identity SET credential = ?", credential)

    def has_answered(self, terms: Terms) -> bool:
        return self.row("SELECT 1 FROM messages WHERE (run, number) = (?, ?)", terms.run, terms.number) is not None

    def has_answered_any(self) -> bool:
        return self.row("SELECT 1 FROM messages") is not None

    def keep(self, terms: Terms, message: bytes) -> None:
        """Unless the round has a message already. Earlier rounds are then remembered only as answered."""
        with self.transaction() as database:
            if not self.has_answered(terms):
                database.execute("UPDATE messages SET message = NULL WHERE message IS NOT NULL")
                values = terms.run, terms.number, terms.digest, message
                database.execute("INSERT INTO messages VALUES (?, ?, ?, ?)", values)

    def message(self, terms: Terms) -> bytes | None:
        row = self.row("SELECT message FROM messages WHERE terms = ?", terms.digest)
        return row and row[0]
