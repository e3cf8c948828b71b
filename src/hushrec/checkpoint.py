"""The file from which a killed deep run goes on, and the ledger's count of how much of the run has been used.

It holds only what the run's accounting treats as published: the outcome of the rounds, and what the noisy steps
have made of that. It has no sample, no state of a generator and no hash of the log.

A stage counts as used in the ledger before anything that depends on it is written, and no stage is used twice. So
copies of a checkpoint cannot get more out of one charge. Work that was lost in memory was seen by nobody.
"""

import hashlib
import json
import logging
import secrets
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from hushrec.data.catalogue import Catalogue
from hushrec.errors import BudgetError, InputError
from hushrec.models import file
from hushrec.models.deep import Schedule
from hushrec.models.scorer import Arrays
from hushrec.privacy.ledger import Ledger

_SECONDS_BETWEEN = 10.0
_notes = logging.getLogger("hushrec")


class Notes(msgspec.Struct, frozen=True):
    """What the rounds have spent and said, and the steps that the rest was divided for, which must not change."""

    shares: dict[str, float] = {}
    estimates: list[str] = []
    warnings: list[str] = []
    schedule: Schedule | None = None


class Outcome(NamedTuple):
    arrays: Arrays
    items: Catalogue
    notes: Notes


class _Header(msgspec.Struct, frozen=True):
    """The first of the `stages` is the rounds, and each other one is a step."""

    run: str
    options: str
    stages: int = 0
    notes: Notes = Notes()


class Checkpoint:
    """Of a run with these public `options`. `stages` of it are used, and `outcome` is the latest that was kept."""

    def __init__(self, path: Path, options: object, ledger: Ledger) -> None:
        self.path, self._ledger, self._written = path, ledger, time.monotonic()
        digest = hashlib.sha256(json.dumps(options).encode()).hexdigest()
        self._header, self.outcome = (
            self._read() if self.path.exists() else (_Header(secrets.token_hex(), digest), None)
        )
        if self._header.options != digest:
            raise self._refusal("is of a run on another file or with other options. Give the same ones to resume it")
        self.receipt = hashlib.sha256(f"{self._header.run} {digest}".encode()).digest()
        self.stages = ledger.stages_used(self.receipt)
        if self.stages < self._header.stages:
            raise self._refusal(f"is ahead of {ledger.path}. Give the ledger that paid for it to resume it")
        if self.stages and self.outcome is None:
            raise self._refusal("is older than what its run has used, and cannot be resumed")
        self.has_lost_steps = self.stages > self._header.stages

    def begin(self) -> None:
        """Call it before the charge, so that a run which is killed at once does not pay again."""
        if self.path.exists():
            _notes.warning("Resuming from %s. The run is charged only once.", self.path)
        else:
            self._write(self._header, Outcome({}, Catalogue.checked([]), Notes()))
            _notes.info("If this run is stopped, the same command resumes it from %s, for no new charge.", self.path)

    def is_due(self) -> bool:
        return time.monotonic() - self._written >= _SECONDS_BETWEEN

    def keep(self, stages: int, outcome: Outcome) -> None:
        if not self._ledger.use_stages(self.receipt, self.stages, stages):
            raise BudgetError(f"Another process has gone on with the run in {self.path}, so this one has stopped.")
        try:
            self._write(msgspec.structs.replace(self._header, stages=stages, notes=outcome.notes), outcome)
        except BaseException:
            if self._read()[0].stages < stages:  # a full disk or an interrupt: nothing was kept, so nothing is used
                self._ledger.use_stages(self.receipt, stages, self.stages)
            raise
        self.stages = stages

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def _write(self, header: _Header, outcome: Outcome) -> None:
        metadata = {"checkpoint": msgspec.to_builtins(header)}
        file.write(self.path, metadata, outcome.items.as_lists(), outcome.arrays, private=True)
        self._written = time.monotonic()

    def _read(self) -> tuple[_Header, Outcome | None]:
        try:
            metadata, items, arrays = file.read(self.path)
            header = msgspec.convert(metadata["checkpoint"], _Header)
            outcome = Outcome(arrays, Catalogue.checked(items["ids"], items["titles"]), header.notes)
        except (InputError, LookupError, TypeError, ValueError) as error:
            raise self._refusal("is damaged, or is not a checkpoint that this hushrec can read") from error
        return header, outcome if header.stages else None

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"{self.path} {problem}. To start a new run, which is charged anew, delete it.")
