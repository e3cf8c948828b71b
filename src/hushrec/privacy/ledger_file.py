"""The ledger's file: SQLite, with a checksum of its rows, so that damage cannot pass for less spending."""

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hushrec.errors import BudgetError

FORMAT_VERSION = 3
_APPLICATION_ID = int.from_bytes(b"hush")
_SCHEMA = (
    "CREATE TABLE cap (epsilon REAL NOT NULL, delta REAL NOT NULL)",
    "CREATE TABLE runs (id INTEGER PRIMARY KEY, time TEXT NOT NULL, model TEXT NOT NULL, trust TEXT NOT NULL,"
    " epsilon REAL NOT NULL, delta REAL NOT NULL, mu_squared REAL NOT NULL, slack REAL NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
)
_ADDED = {
    "period": "(name TEXT NOT NULL)",
    "details": "(run INTEGER PRIMARY KEY, since REAL, until REAL, settings TEXT, ticket BLOB, sha256 TEXT)",
}
_SUMMED_TABLES = {
    2: ("cap", "runs", "receipts", "stages"),
    3: ("cap", "runs", "receipts", "stages", "period", "details"),
}
_SECONDS_TO_BE_MADE = 2.0


@contextmanager
def transaction(path: Path, *, create: bool) -> Iterator[sqlite3.Connection]:
    """Holds the write lock from the start, so that two runs cannot both read the old total."""
    address = f"{path.as_uri()}?mode={'rwc' if create else 'rw'}"
    try:
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(address, uri=True, timeout=60, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = EXTRA")  # FULL leaves the journal's removal unsynced
            database.execute("BEGIN IMMEDIATE")
            if is_new := create and not _tables(database):
                for statement in _SCHEMA:
                    database.execute(statement)
            else:
                _check(path, database)
            # A ledger of an earlier format is changed only if something is written to it.
            for name, columns in (lacking := _ADDED if _version(database) < FORMAT_VERSION else {}).items():
                database.execute(f"CREATE TEMP TABLE {name} {columns}")
            yield database
            if is_new or database.total_changes:
                for name, columns in lacking.items():
                    database.execute(f"CREATE TABLE main.{name} {columns}")
                    database.execute(f"INSERT INTO main.{name} SELECT * FROM temp.{name}")
                _seal(database)
                database.execute("COMMIT")
    except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
        if isinstance(error, UnicodeDecodeError) or getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_CORRUPT:
            raise _damaged(path, "SQLite cannot read it") from error
        raise BudgetError(f"The ledger {path} cannot be used: {error}.") from error


def refuse_if_emptied(path: Path) -> None:
    """SQLite would take an empty file for a new one. It is empty for a moment while another run makes it."""
    deadline = time.monotonic() + _SECONDS_TO_BE_MADE
    while path.is_file() and not path.stat().st_size:
        if time.monotonic() > deadline:
            raise BudgetError(f"The ledger {path} is empty. Restore it or, if nothing was ever spent, delete it.")
        time.sleep(0.02)


def _check(path: Path, database: sqlite3.Connection) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise BudgetError(f"{path} is not a hushrec ledger. `hushrec budget --new` makes one.")
    if (version := _version(database)) > FORMAT_VERSION:
        raise BudgetError(f"The ledger {path} was written by a newer hushrec. Upgrade to use it.")
    if database.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        raise _damaged(path, "SQLite finds faults in it")
    if version == 1 and "seal" not in _tables(database):  # it has no checksum until it is next written
        amounts = database.execute(
            "SELECT epsilon, delta, mu_squared, slack FROM runs UNION ALL SELECT epsilon, delta, 0.0, 0.0 FROM cap"
        )
        if not all(isinstance(amount, float) and amount >= 0 for row in amounts for amount in row):
            raise _damaged(path, "it holds an amount that no run can have")
    elif not _is_sealed(database, version):
        raise _damaged(path, "its checksum does not match")


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _is_sealed(database: sqlite3.Connection, version: int) -> bool:
    if "seal" not in _tables(database) or version not in _SUMMED_TABLES:
        return False
    return database.execute("SELECT * FROM seal").fetchall() == [(_sum(database, version),)]


def _seal(database: sqlite3.Connection) -> None:
    database.execute("CREATE TABLE IF NOT EXISTS seal (sha256 BLOB NOT NULL)")
    database.execute("DELETE FROM seal")
    database.execute("INSERT INTO seal VALUES (?)", (_sum(database, FORMAT_VERSION),))
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _sum(database: sqlite3.Connection, version: int) -> bytes:
    present = _tables(database)
    rows = [
        database.execute(f"SELECT * FROM {t} ORDER BY 1").fetchall() if t in present else []
        for t in _SUMMED_TABLES[version]
    ]
    return hashlib.sha256(repr(rows).encode()).digest()


def _tables(database: sqlite3.Connection) -> set[str]:
    return {name for (name,) in database.execute("SELECT name FROM sqlite_master")}


def _damaged(path: Path, cause: str) -> BudgetError:
    return BudgetError(
        f"The ledger {path} is cut short or altered: {cause}. Nothing was spent. Restore it from a copy."
    )
