"""The server's record of its runs, from which it resumes after being killed at any point."""

import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from hushrec.errors import InputError
from hushrec.state import EXCLUSIVE, State
from hushrec.trust.federated.messages import Call, words_in
from hushrec.trust.messages import decode, encode
from hushrec.web.calling import Refusal

Stage = Literal["open", "closed", "summed", "lost"]


class Entry(NamedTuple):
    """A round. `holders` has, for each elected merger, its device.

    `total` is the sum of the remainders that have left the spool and, once the round is summed, the noisy sum.
    """

    id: int
    call: Call
    holders: list[int]
    stage: Stage
    reporters: int
    total: np.ndarray


class Journal(State):
    """An upload waits in the spool until the mergers have vetted its seals: a remainder that has been added cannot
    be taken out again, and would spoil the sum without its masks.
    """

    name = "server"
    pragmas = (EXCLUSIVE, "page_size = 16384", "journal_mode = WAL")  # for many long writes
    schema = (
        "CREATE TABLE runs (name TEXT PRIMARY KEY, id BLOB NOT NULL, options TEXT NOT NULL)",
        "CREATE TABLE rounds (id INTEGER PRIMARY KEY, run BLOB NOT NULL, number INTEGER NOT NULL, stage TEXT NOT NULL,"
        " reporters INTEGER NOT NULL, holders TEXT NOT NULL, call BLOB NOT NULL, total BLOB NOT NULL,"
        " UNIQUE (run, number))",
        "CREATE TABLE seals (round INTEGER NOT NULL, slot INTEGER NOT NULL, device INTEGER NOT NULL,"
        " seal BLOB NOT NULL, PRIMARY KEY (round, slot, device), UNIQUE (round, seal)) WITHOUT ROWID",
        "CREATE TABLE spool (round INTEGER NOT NULL, device INTEGER NOT NULL, remainder BLOB NOT NULL,"
        " PRIMARY KEY (round, device))",
    )

    def run_id(self, name: str, options: Mapping[str, object], has_answers: Callable[[bytes], object]) -> bytes:
        """That of the run with this name, which is begun if it is new. Its options may change until it has a round,
        or `has_answers` elsewhere.
        """
        given = json.dumps(options)
        with self.transaction() as database:
            altered = "SELECT id FROM runs WHERE name = ? AND options != ? AND id NOT IN (SELECT run FROM rounds)"
            if (row := self.row(altered, name, given)) and not has_answers(row[0]):
                database.execute("DELETE FROM runs WHERE name = ?", (name,))
            database.execute("INSERT OR IGNORE INTO runs VALUES (?, ?, ?)", (name, secrets.token_bytes(32), given))
        run, stored = self.row("SELECT id, options FROM runs WHERE name = ?", name)
        changed = [f"{key} {value}" for key, value in json.loads(stored).items() if json.loads(given).get(key) != value]
        if changed:
            raise InputError(
                f"The run {name!r} in {self.path.parent} was begun with {' and '.join(changed)}. Repeat its options to"
                " resume it, or begin a new run with --run NAME."
            )
        return run

    def entry(self, run: bytes, number: int) -> Entry | None:
        columns = "id, call, holders, stage, reporters, total"
        if (row := self.row(f"SELECT {columns} FROM rounds WHERE (run, number) = (?, ?)", run, number)) is None:
            return None
        call: Call = decode(row[1], Call)
        return Entry(row[0], call, json.loads(row[2]), row[3], row[4], words_in(call.terms, row[5]))

    def open_entry(self, run: bytes) -> Entry | None:
        row = self.row("SELECT number FROM rounds WHERE run = ? AND stage = 'open'", run)
        return row and self.entry(run, row[0])

    def begin(self, call: Call, holders: list[int]) -> Entry:
        terms = call.terms
        total = np.zeros(terms.length, terms.word)
        values = (terms.run, terms.number, json.dumps(holders), encode(call), total.data)
        with self.transaction() as database:
            row = database.execute("INSERT INTO rounds VALUES (NULL, ?, ?, 'open', 0, ?, ?, ?)", values).lastrowid
        return Entry(row or 0, call, holders, "open", 0, total)

    def accept(self, entry: Entry, device: int, seals: Sequence[bytes], remainder: np.ndarray) -> bool:
        """False for a retry of an upload that is here already."""
        if (earlier := self.first_seal(entry, device)) is not None:
            if earlier != seals[0]:
                raise Refusal(409, "This device has sent another upload in this round.")
            return False
        rows = [(entry.id, slot, device, seal) for slot, seal in enumerate(seals)]
        with self.transaction() as database:
            if database.executemany("INSERT OR IGNORE INTO seals VALUES (?, ?, ?, ?)", rows).rowcount < len(rows):
                raise Refusal(409, "The upload repeats a seal of this round.")
            database.execute("INSERT INTO spool VALUES (?, ?, ?)", (entry.id, device, remainder.data))
        return True

    def first_seal(self, entry: Entry, device: int) -> bytes | None:
        row = self.row("SELECT seal FROM seals WHERE (round, slot, device) = (?, 0, ?)", entry.id, device)
        return row and row[0]

    def spooled(self, entry: Entry) -> list[int]:
        return [row[0] for row in self.rows("SELECT device FROM spool WHERE round = ? ORDER BY device", entry.id)]

    def seals(self, entry: Entry, slot: int, *, spooled: bool = False) -> tuple[bytes, ...]:
        """One merger's, in order of device."""
        tables = "spool CROSS JOIN seals USING (round, device)" if spooled else "seals"
        rows = self.rows(f"SELECT seal FROM {tables} WHERE round = ? AND slot = ? ORDER BY device", entry.id, slot)
        return tuple(row[0] for row in rows)

    def fold(self, entry: Entry, sound: Mapping[int, bool]) -> Entry:
        """Take these devices' uploads out of the spool: add the sound ones to the total, and forget the others."""
        total, take = entry.total.copy(), "DELETE FROM spool WHERE (round, device) = (?, ?) RETURNING remainder"
        with self.transaction() as database:
            for device, is_sound in sound.items():
                [(remainder,)] = database.execute(take, (entry.id, device))
                if is_sound:
                    total += words_in(entry.call.terms, remainder)
                else:
                    slots = [(entry.id, slot, device) for slot in range(len(entry.call.terms.mergers))]
                    database.executemany("DELETE FROM seals WHERE (round, slot, device) = (?, ?, ?)", slots)
            return self._write(entry._replace(total=total, reporters=entry.reporters + sum(sound.values())))

    def save(self, entry: Entry) -> Entry:
        """Once a round has ended, nothing of any one device's upload is kept."""
        with self.transaction() as database:
            if entry.stage in ("summed", "lost"):
                database.execute("DELETE FROM seals WHERE round = ?", (entry.id,))
                database.execute("DELETE FROM spool WHERE round = ?", (entry.id,))
            self._write(entry)
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        return entry

    def _write(self, entry: Entry) -> Entry:
        values = entry.stage, entry.reporters, entry.total.data, entry.id
        self.rows("UPDATE rounds SET stage = ?, reporters = ?, total = ? WHERE id = ?", *values)
        return entry
