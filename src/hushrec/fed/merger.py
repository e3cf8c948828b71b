"""A merger, whether a pinned helper or an elected device: it answers each round once, across restarts too."""

import hashlib
import secrets
import sqlite3
import threading

from hushrec.data.paths import Place
from hushrec.errors import ProtocolError
from hushrec.privacy import merging
from hushrec.state import EXCLUSIVE, State
from hushrec.trust.federated.messages import Duty, Introduce, Merge, Vet
from hushrec.trust.messages import encode

_ANSWERS_KEPT = 32  # older rounds are remembered only as answered


class Merger(State):
    """The key and the answered rounds share a file, so a merger that loses its record has lost its key too."""

    name = "merger"
    pragmas = (EXCLUSIVE,)
    schema = (
        "CREATE TABLE identity (private_key BLOB NOT NULL, token TEXT NOT NULL)",
        "CREATE TABLE answers (id INTEGER PRIMARY KEY, run BLOB NOT NULL, number INTEGER NOT NULL,"
        " request BLOB NOT NULL, answer BLOB, UNIQUE (run, number))",
    )

    def __init__(self, folder: Place) -> None:
        super().__init__(folder)
        self._private_key, self.token = self.row("SELECT private_key, token FROM identity")
        self.key = merging.public_key_of(self._private_key)
        self._working, self._round = threading.Lock(), b""
        self._unsealed: dict[bytes, bytes | None] = {}

    def create(self, database: sqlite3.Connection) -> None:
        database.execute("INSERT INTO identity VALUES (?, ?)", (merging.new_private_key(), secrets.token_hex(32)))

    def perform(self, duty: Duty) -> bytes:
        if isinstance(duty, Introduce):
            return self.key
        with self._working:
            if isinstance(duty, Vet):
                return bytes(secret is not None for secret in self._secrets(duty))
            return self._merge(duty)

    def _merge(self, duty: Merge) -> bytes:
        """The answer is on disk before it leaves. The same request gets the same bytes, and any other nothing."""
        request, which = hashlib.sha256(encode(duty)).digest(), (duty.terms.run, duty.terms.number)
        with self.transaction() as database:
            stored = database.execute("SELECT request, answer FROM answers WHERE (run, number) = (?, ?)", which)
            if (earlier := stored.fetchone()) is not None:
                if earlier[0] != request or earlier[1] is None:
                    raise ProtocolError(f"Round {duty.terms.number} has been answered, and is answered once only.")
                return earlier[1]
            answer = merging.merge(duty.terms, self._secrets(duty)).tobytes()
            row = database.execute("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?)", (*which, request, answer)).lastrowid
            database.execute("UPDATE answers SET answer = NULL WHERE id = ? - ?", (row, _ANSWERS_KEPT))
        self._unsealed = {}
        return answer

    def _secrets(self, duty: Vet | Merge) -> list[bytes | None]:
        """Unsealing is the dearest step for a short vector, so what was vetted is not unsealed again."""
        if self._round != duty.terms.digest or len(self._unsealed) > duty.terms.most_devices:
            self._round, self._unsealed = duty.terms.digest, {}
        new = [seal for seal in duty.seals if seal not in self._unsealed]
        self._unsealed.update(zip(new, merging.unseal(duty.terms, self._private_key, new), strict=True))
        return [self._unsealed[seal] for seal in duty.seals]
