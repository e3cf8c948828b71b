"""What a long-lived party must not forget: an SQLite file that only its owner can read."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from hushrec.data.output import replacing
from hushrec.data.paths import Place
from hushrec.errors import InputError

EXCLUSIVE = "locking_mode = EXCLUSIVE"  # one process at a time holds the file


def claim(folder: Place, role: str, output: Place | None = None) -> None:
    """Refuse a folder that is another kind of party's, or an `output` that could replace a file in it."""
    if folder == "":
        raise InputError("The name of the folder in --state is empty.")
    if output is not None and Path(output).resolve().parent == Path(folder).resolve():
        raise InputError(f"Cannot write {output}: the folder in --state is hushrec's own. Choose another place.")
    marker = Path(folder, "role")
    try:
        marker.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not marker.exists():
            with replacing(marker) as file:
                file.write(f"{role}\n".encode())
        found = marker.read_text(errors="replace").strip()
    except OSError as error:
        raise InputError(f"Cannot use {folder} as the folder in --state: {error.strerror}.") from error
    if found != role:
        raise InputError(f"{folder} is the folder of a {found[:20]}, and not of a {role}. Check --state.")


class State:
    """A transaction is on disk when it ends."""

    name: ClassVar[str]
    schema: ClassVar[Sequence[str]]
    version: ClassVar[int] = 1
    pragmas: ClassVar[Sequence[str]] = ()

    def __init__(self, folder: Place) -> None:
        self.path, self._lock = Path(folder, f"{self.name}.sqlite").absolute(), threading.RLock()
        with self._explained():
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            # Not opened if it exists: closing any descriptor of a file drops this process's locks on it.
            if not self.path.exists():
                self.path.touch(0o600)
            wait = 1 if EXCLUSIVE in self.pragmas else 60
            self._database = sqlite3.connect(self.path, timeout=wait, isolation_level=None, check_same_thread=False)
            for pragma in (*self.pragmas, "secure_delete = ON", "synchronous = EXTRA"):
                self._database.execute(f"PRAGMA {pragma}")
        with self.transaction() as database:
            self.is_new = not database.execute("SELECT 1 FROM sqlite_master").fetchone()
            if self.is_new:
                for statement in (*self.schema, f"PRAGMA user_version = {self.version}"):
                    database.execute(statement)
                self.create(database)
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > self.version:
                raise InputError(f"{self.path} was written by a newer hushrec. Upgrade to use it.")
            database.execute(f"PRAGMA user_version = {version}")  # an exclusive lock is taken by the first write

    def create(self, database: sqlite3.Connection) -> None:
        """Fill a new file."""

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._database as database:
            database.execute("BEGIN IMMEDIATE")
            yield database

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._lock, self._explained():
            return self._database.execute(query, values).fetchall()

    def row(self, query: str, *values: object) -> Any:
        return next(iter(self.rows(query, *values)), None)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            cause = "another process is using it" if busy else error
            raise InputError(f"{self.path} cannot be used: {cause}.") from error
