"""What a device keeps beside its ledger: the secret that it enrols with, and which rounds it has answered."""

import hmac
import secrets
import sqlite3

from msgspec import Struct, field

from hushrec.errors import InputError
from hushrec.privacy.terms import Terms
from hushrec.state import State
from hushrec.trust.messages import decode, encode


class Report(Struct, frozen=True):
    """The `receipt` is new for each draw, so that one drawn again after this file was lost is charged again."""

    epsilon: float
    content: bytes
    receipt: bytes = field(default_factory=lambda: secrets.token_bytes(32))


class Outbox(State):
    """A device makes one message for a round, ever. A second would be hidden by the same noise as the first.

    Under local trust a run has one round for it, of number 0, and the report is kept for ever, by its question.
    """

    name = "device"
    schema = (
        "CREATE TABLE identity (secret BLOB NOT NULL)",
        "CREATE TABLE enrolments (host TEXT PRIMARY KEY, credential TEXT NOT NULL)",
        "CREATE TABLE messages (run BLOB NOT NULL, number INTEGER NOT NULL, terms BLOB NOT NULL, message BLOB,"
        " PRIMARY KEY (run, number))",
    )

    def create(self, database: sqlite3.Connection) -> None:
        database.execute("INSERT INTO identity VALUES (?)", (secrets.token_bytes(32),))

    def credential(self, host: str, token: str | None) -> str:
        """One for each token, and used only at the host that took it, so no server can pass for this device."""
        if token is not None:
            secret = self.row("SELECT secret FROM identity")[0]
            return hmac.digest(secret, token.encode(errors="replace"), "sha256").hex()
        if (row := self.row("SELECT credential FROM enrolments WHERE host = ?", host)) is None:
            raise InputError(
                f"This device is not enrolled at {host}. It needs a --token from the server's operator, or its old one"
                " if the server has only moved."
            )
        return row[0]

    def remember(self, host: str, credential: str) -> None:
        self.rows("REPLACE INTO enrolments VALUES (?, ?)", host, credential)

    def has_answered(self, terms: Terms) -> bool:
        return self.row("SELECT 1 FROM messages WHERE (run, number) = (?, ?)", terms.run, terms.number) is not None

    def has_answered_any(self) -> bool:
        return self.row("SELECT 1 FROM messages") is not None

    def keep(self, terms: Terms, message: bytes) -> None:
        """Unless the round has a message already. Earlier rounds are then remembered only as answered."""
        with self.transaction() as database:
            if not self.has_answered(terms):
                database.execute("UPDATE messages SET message = NULL WHERE message IS NOT NULL AND number > 0")
                values = terms.run, terms.number, terms.digest, message
                database.execute("INSERT INTO messages VALUES (?, ?, ?, ?)", values)

    def message(self, terms: Terms) -> bytes | None:
        row = self.row("SELECT message FROM messages WHERE terms = ?", terms.digest)
        return row and row[0]

    def question_of(self, run: bytes) -> bytes | None:
        """The key of the question that was answered in that run."""
        row = self.row("SELECT terms FROM messages WHERE (run, number) = (?, 0)", run)
        return row and row[0]

    def keep_report(self, run: bytes, question: bytes, report: Report | None) -> None:
        """Unless the run has an answer already. A question's first report stays its only one."""
        with self.transaction() as database:
            values = run, question, encode(report) if report and self.report(question) is None else None
            database.execute("INSERT OR IGNORE INTO messages VALUES (?, 0, ?, ?)", values)

    def report(self, question: bytes) -> Report | None:
        row = self.row("SELECT message FROM messages WHERE (terms, number) = (?, 0) AND message IS NOT NULL", question)
        return row and decode(row[0], Report)
