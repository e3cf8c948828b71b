"""What a long-lived party must not forget: an SQLite file that only its owner can read."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from hushrec.data.output import Place
from hushrec.errors import InputError


class State:
    """A transaction is on disk when it ends. An `exclusive` file is held by one process at a time."""

    name: ClassVar[str]
    schema: ClassVar[Sequence[str]]
    version: ClassVar[int] = 1
    exclusive: ClassVar[bool] = False

    def __init__(self, folder: Place) -> None:
        if folder == "":
            raise InputError("The name of the folder in --state is empty.")
        self.path, self._lock = Path(folder, f"{self.name}.sqlite").absolute(), threading.RLock()
        with self._explained():
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            # Not opened if it exists: closing any descriptor of a file drops this process's locks on it.
            if not self.path.exists():
                self.path.touch(0o600)
            wait = 1 if self.exclusive else 60
            self._database = sqlite3.connect(self.path, wait, isolation_level=None, check_same_thread=False)
            if self.exclusive:
                self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
                self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = EXTRA")
        with self.transaction() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in (*self.schema, f"PRAGMA user_version = {self.version}"):
                    database.execute(statement)
                self.create(database)
            if database.execute("PRAGMA user_version").fetchone()[0] > self.version:
                raise InputError(f"{self.path} was written by a newer hushrec. Upgrade to use it.")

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
