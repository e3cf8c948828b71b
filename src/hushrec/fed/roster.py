"""Which devices may take part. A token enrols one device, once; only hashes are kept."""

import hashlib
import logging
import secrets
from contextlib import closing

from hushrec.data.paths import Place
from hushrec.errors import InputError
from hushrec.fed.wire import MOST_DEVICES
from hushrec.options import check_whole
from hushrec.state import State, claim

_notes = logging.getLogger("hushrec")


class Roster(State):
    name = "roster"
    schema = (
        "CREATE TABLE devices (id INTEGER PRIMARY KEY AUTOINCREMENT, token BLOB NOT NULL UNIQUE,"
        " credential BLOB UNIQUE)",
    )

    def size(self) -> int:
        return self.row("SELECT count(*) FROM devices")[0]

    def devices(self) -> list[int]:
        return [row[0] for row in self.rows("SELECT id FROM devices")]

    def issue(self, count: int) -> list[str]:
        with self.transaction() as database:
            check_whole("-n", count, MOST_DEVICES - self.size())
            tokens = [secrets.token_hex(16) for _ in range(count)]
            database.executemany("INSERT INTO devices (token) VALUES (?)", ((_hashed(token),) for token in tokens))
        return tokens

    def revoke(self, token: str) -> None:
        with self.transaction() as database:
            if not database.execute("DELETE FROM devices WHERE token = ?", (_hashed(token),)).rowcount:
                raise InputError(f"{self.path} has no such token.")

    def enrol(self, token: str, credential: str) -> bool:
        """A device that has lost its state has lost its ledger too, so it cannot come back unnoticed."""
        claim = "UPDATE OR IGNORE devices SET credential = ?1 WHERE token = ?2 AND coalesce(credential, ?1) = ?1"
        with self.transaction() as database:
            return database.execute(claim, (_hashed(credential), _hashed(token))).rowcount == 1

    def device(self, credential: str) -> int | None:
        row = self.row("SELECT id FROM devices WHERE credential = ?", _hashed(credential))
        return row and row[0]


def fed_tokens(*, state: Place, n: int | None = None, revoke: str | None = None) -> list[str]:
    """Issue `n` enrolment tokens, or shut out the device of one. The server may be running."""
    if (n is None) == (revoke is None):
        raise InputError("Give either -n, to issue tokens, or --revoke.")
    claim(state, "server")
    with closing(Roster(state)) as roster:
        if roster.is_new:
            _notes.info("Began a new roster in %s. The server must be given that --state.", roster.path.parent)
        if revoke is not None:
            roster.revoke(revoke.strip())
            _notes.info("The token is revoked.")
        return [] if n is None else roster.issue(n)


def _hashed(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
