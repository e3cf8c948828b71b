"""The server's record of its local runs, from which it resumes after being killed at any point."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hushrec.state import EXCLUSIVE, State
from hushrec.trust.local.course import Tally
from hushrec.trust.local.questions import Question
from hushrec.trust.messages import decode, encode

_WORD = np.dtype("<i8")
_BYTES_AT_ONCE = 2**22


class Asked(NamedTuple):
    id: int
    question: Question
    is_open: bool


class Tallies(State):
    """A report is kept only until it has been added to its question's total."""

    name = "tallies"
    pragmas = (EXCLUSIVE, "journal_mode = WAL")
    schema = (
        "CREATE TABLE runs (run BLOB PRIMARY KEY, people INTEGER NOT NULL)",
        "CREATE TABLE questions (id INTEGER PRIMARY KEY, run BLOB NOT NULL, step INTEGER NOT NULL,"
        " is_open INTEGER NOT NULL, reports INTEGER NOT NULL, question BLOB NOT NULL, total BLOB NOT NULL)",
        "CREATE TABLE answered (run BLOB NOT NULL, device INTEGER NOT NULL, PRIMARY KEY (run, device)) WITHOUT ROWID",
        "CREATE TABLE spool (id INTEGER PRIMARY KEY, question INTEGER NOT NULL, report BLOB NOT NULL)",
    )

    def people(self, run: bytes, enrolled: int) -> int:
        """How many the run was planned for. Until someone has answered, it is planned afresh."""
        with self.transaction() as database:
            if not self.answers(run):
                database.execute("DELETE FROM questions WHERE run = ?", (run,))
                database.execute("REPLACE INTO runs VALUES (?, ?)", (run, enrolled))
        return self.row("SELECT people FROM runs WHERE run = ?", run)[0]

    def answers(self, run: bytes) -> int:
        return self.row("SELECT count(*) FROM answered WHERE run = ?", run)[0]

    def has_answered(self, run: bytes, device: int) -> bool:
        return self.row("SELECT 1 FROM answered WHERE (run, device) = (?, ?)", run, device) is not None

    def asked(self, run: bytes) -> dict[int, list[Asked]]:
        """The questions of each step that has begun."""
        steps: dict[int, list[Asked]] = {}
        for step, number, question, is_open in self.rows(
            "SELECT step, id, question, is_open FROM questions WHERE run = ? ORDER BY id", run
        ):
            steps.setdefault(step, []).append(Asked(number, decode(question, Question), bool(is_open)))
        return steps

    def begin(self, run: bytes, step: int, questions: Sequence[Question]) -> list[Asked]:
        asked = []
        with self.transaction() as database:
            for question in questions:
                values = run, step, encode(question), question.randomiser.length * _WORD.itemsize
                row = database.execute("INSERT INTO questions VALUES (NULL, ?, ?, 1, 0, ?, zeroblob(?))", values)
                asked.append(Asked(row.lastrowid or 0, question, True))
        return asked

    def accept(self, run: bytes, device: int, asked: Asked, report: bytes) -> bool:
        """False if the device has answered already. A report that comes too late counts only as its answer."""
        with self.transaction() as database:
            is_new = database.execute("INSERT OR IGNORE INTO answered VALUES (?, ?)", (run, device)).rowcount == 1
            if is_new and asked.is_open:
                database.execute("INSERT INTO spool VALUES (NULL, ?, ?)", (asked.id, report))
        return is_new

    def fold(self, step: Sequence[Asked], *, close: bool = False) -> list[Tally]:
        with self.transaction():
            tallies = [self._folded(asked) for asked in step]
            for asked, (total, reports) in zip(step, tallies, strict=True):
                values = asked.is_open and not close, reports, total.astype(_WORD).data, asked.id
                self.rows("UPDATE questions SET is_open = ?, reports = ?, total = ? WHERE id = ?", *values)
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        return tallies

    def _folded(self, asked: Asked) -> Tally:
        stored, count = self.row("SELECT total, reports FROM questions WHERE id = ?", asked.id)
        total, randomiser = np.frombuffer(stored, _WORD).astype(np.int64), asked.question.randomiser
        take = "DELETE FROM spool WHERE id IN (SELECT id FROM spool WHERE question = ? LIMIT ?) RETURNING report"
        while rows := self.rows(take, asked.id, _BYTES_AT_ONCE // randomiser.report_bytes + 1):
            total += randomiser.tally(np.frombuffer(b"".join(row[0] for row in rows), np.uint8).reshape(len(rows), -1))
            count += len(rows)
        return Tally(total, count)
