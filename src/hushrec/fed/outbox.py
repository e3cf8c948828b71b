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
        "CREATE TABLE identity (secret BLOB NOT NULL)",
        "CREATE TABLE messages (run BLOB NOT NULL, number INTEGER NOT NULL, terms BLOB NOT NULL, message BLOB,"
        " PRIMARY KEY (run, number))",
    )

    def create(self, database: sqlite3.Connection) -> None:
        database.execute("INSERT INTO identity VALUES (?)", (secrets.token_bytes(32),))

    def credential(self, host: str) -> str:
        """One for each host, so that no server can pass for this device at another."""
        return hmac.digest(self.row("SELECT secret FROM identity")[0], host.encode(), "sha256").hex()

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
