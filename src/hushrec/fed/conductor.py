"""Take a run through its rounds: open each, gather uploads until its deadline, and have the mergers close it."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hushrec.errors import InputError, ProtocolError
from hushrec.fed.board import Board
from hushrec.fed.journal import Entry, Journal, Stage
from hushrec.fed.panels import Panel
from hushrec.fed.roster import Roster
from hushrec.models.scorer import Arrays
from hushrec.privacy import merging
from hushrec.privacy.terms import Terms
from hushrec.trust.federated.course import Course, room_for
from hushrec.trust.federated.messages import Duty, Introduce, Merge, Vet, encode, open_upload, words_in
from hushrec.web.calling import Refusal

_SPOOL_BYTES = 2**26
_SECONDS_BETWEEN_NOTES = 10.0
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Pace:
    """A round closes once every device has reported, or its deadline has passed and a quorum has."""

    roster: Roster
    deadline: float
    min_devices: int | None

    def quorum(self) -> int:
        return self.min_devices or max(math.ceil(self.roster.size() / 2), 1)

    def is_due(self, reports: int, seconds: float) -> bool:
        return reports >= self.quorum() and (seconds >= self.deadline or reports >= self.roster.size())


class Conductor:
    """Each step is in the journal before anyone learns of it, so a restart neither repeats nor redraws one."""

    def __init__(
        self, run: bytes, journal: Journal, board: Board, panel: Panel, pace: Pace, charge: Callable[[], object]
    ) -> None:
        self.run = run
        self._journal, self._board, self._panel, self._pace, self._charge = journal, board, panel, pace, charge
        self._take_uploads(journal.open_entry(run))  # devices that were cut off send again at once

    async def conduct(self, course: Course[Arrays]) -> Arrays:
        losses = 0
        while course.result is None:
            entry = await self._next_entry(course)
            if entry.stage in ("open", "closed"):
                entry = await self._finished(entry)
                losses = losses + 1 if entry.stage == "lost" else 0
                if losses > self._panel.tolerated_losses:
                    raise ProtocolError(
                        f"{losses} rounds in a row were lost, so the server has stopped to save what is left of the"
                        " budget. Find the faulty party; starting the server again asks the round again."
                    )
            if entry.stage == "lost":
                course.lose()
            else:
                course.advance(merging.read(entry.call.terms, entry.total, entry.reporters))
        return course.result

    def wants_report(self, device: int, seen: str) -> bool:
        entry = self.open
        return entry is not None and entry.call.terms.digest.hex() != seen and not self._has_reported(entry, device)

    def receive(self, device: int, message: bytes) -> None:
        entry = self.open_round()
        if self._reports >= entry.call.terms.most_devices:
            raise Refusal(409, "The round is full.")
        self._reports += self._journal.accept(entry, device, *open_upload(entry.call.terms, message))

    def open_round(self) -> Entry:
        if self.open is None:
            raise Refusal(409, "No round is open.")
        return self.open

    def _take_uploads(self, entry: Entry | None) -> None:
        self.open = entry
        self._reports = 0 if entry is None else entry.reporters + len(self._journal.spooled(entry))

    def _has_reported(self, entry: Entry, device: int) -> bool:
        return self._journal.first_seal(entry, device) is not None

    async def _next_entry(self, course: Course[Arrays]) -> Entry:
        if (entry := self._journal.entry(self.run, course.calls + 1)) is None:
            mergers = await self._panel.convene()
            call = course.call(list(mergers), room_for(self._pace.roster.size()))
            return self._journal.begin(call, list(mergers.values()))
        stored = entry.call.terms
        if not _ask_alike(stored, course.call(stored.mergers, stored.most_devices).terms):
            raise InputError(
                "This run was begun by a hushrec whose model asks other rounds. Finish it with that version, or"
                " begin a new run with --run NAME."
            )
        return entry

    async def _finished(self, entry: Entry) -> Entry:
        terms = entry.call.terms
        try:
            if entry.stage == "open":
                entry = self._closed(await self._gathered(entry), "closed")
            entry = await self._folded(entry)
            self._charge()
            duties = [Merge(terms, self._journal.seals(entry, slot)) for slot in range(len(terms.mergers))]
            answers = [words_in(terms, answer) for answer in await self._ask_each(entry, duties)]
            total = merging.combine(terms, entry.total, answers)
            merging.read(terms, total, entry.reporters)
        except ProtocolError as error:
            _notes.warning("Round %d is lost and is not used. %s", terms.number, error)
            return self._closed(entry, "lost")
        entry = self._journal.save(entry._replace(stage="summed", total=total))
        _notes.info("Round %d is summed. Devices that reported: %s.", terms.number, f"{entry.reporters:,}")
        return entry

    async def _gathered(self, entry: Entry) -> Entry:
        self._take_uploads(entry)
        await self._ask_each(entry, [Introduce()] * len(entry.holders))  # before more devices pay for the round
        self._board.post(encode(entry.call))
        opened = spoke = time.monotonic()
        while True:
            await asyncio.sleep(0.1)
            seconds, spooled = time.monotonic() - opened, (self._reports - entry.reporters) * entry.total.nbytes
            if self._pace.is_due(self._reports, seconds) or spooled >= _SPOOL_BYTES:
                entry = await self._folded(entry)
            if self._pace.is_due(entry.reporters, seconds):
                return entry
            if time.monotonic() - spoke >= _SECONDS_BETWEEN_NOTES:
                spoke, counts = time.monotonic(), (self._reports, self._pace.roster.size(), self._pace.quorum())
                _notes.info("Round %d: %d of %d devices; it needs %d.", entry.call.terms.number, *counts)

    def _closed(self, entry: Entry, stage: Stage) -> Entry:
        self._take_uploads(None)
        self._board.post(None)
        return self._journal.save(entry._replace(stage=stage))

    async def _folded(self, entry: Entry) -> Entry:
        terms, devices = entry.call.terms, self._journal.spooled(entry)
        if not devices:
            return entry
        duties = [Vet(terms, self._journal.seals(entry, slot, spooled=True)) for slot in range(len(terms.mergers))]
        verdicts = await self._ask_each(entry, duties)
        if any(len(verdict) != len(devices) for verdict in verdicts):
            raise ProtocolError("A merger did not vet the uploads.")
        sound = {device: all(verdict) for device, *verdict in zip(devices, *verdicts, strict=True)}
        if dropped := len(sound) - sum(sound.values()):
            _notes.warning("Round %d: left out %d that a merger cannot unseal.", terms.number, dropped)
            self._reports -= dropped
        return self._journal.fold(entry, sound)

    async def _ask_each(self, entry: Entry, duties: Sequence[Duty]) -> list[bytes]:
        asking = map(self._panel.ask, entry.call.terms.mergers, entry.holders, duties)
        tasks = [asyncio.create_task(question) for question in asking]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()


def _ask_alike(stored: Terms, again: Terms) -> bool:
    """On another processor, shares may differ in their last bits."""
    shapes = [[(table.name, table.rows, table.columns) for table in terms.tables] for terms in (stored, again)]
    return (
        stored.query == again.query
        and shapes[0] == shapes[1]
        and all(math.isclose(a.sigma, b.sigma, rel_tol=1e-10) for a, b in zip(stored.tables, again.tables, strict=True))
    )
