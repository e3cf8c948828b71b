"""Take a run through its rounds: open each, gather uploads until its deadline, and have the mergers close it."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence

from hushrec.errors import ProtocolError
from hushrec.fed.board import Board
from hushrec.fed.journal import Entry, Journal, Stage
from hushrec.fed.pace import SECONDS_BETWEEN_NOTES, SPOOL_BYTES, Pace, another_version
from hushrec.fed.panels import Panel
from hushrec.models.scorer import Arrays
from hushrec.privacy import merging
from hushrec.privacy.terms import Terms
from hushrec.trust.federated.course import Course, room_for
from hushrec.trust.federated.messages import Duty, Introduce, Merge, Vet, most_upload_bytes, open_upload, words_in
from hushrec.trust.messages import encode
from hushrec.web.calling import Refusal

_notes = logging.getLogger("hushrec")


class Conductor:
    """Each step is in the journal before anyone learns of it, so a restart neither repeats nor redraws one."""

    def __init__(
        self, run: bytes, journal: Journal, board: Board, panel: Panel, pace: Pace, charge: Callable[[], object]
    ) -> None:
        self.run = run
        self._journal, self._board, self._panel, self._pace, self._charge = journal, board, panel, pace, charge
        self._posted: bytes | None = None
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

    def call_for(self, device: int, seen: str) -> bytes | None:
        entry = self._open
        is_news = entry is not None and entry.call.terms.digest.hex() != seen and not self._has_reported(entry, device)
        return self._posted if is_news else None

    def most_bytes(self, digest: str) -> int:
        return most_upload_bytes(self._open_round(digest).call.terms)

    def receive(self, device: int, digest: str, message: bytes) -> None:
        entry = self._open_round(digest)
        if self._reports >= entry.call.terms.most_devices:
            raise Refusal(409, "The round is full.")
        self._reports += self._journal.accept(entry, device, *open_upload(entry.call.terms, message))

    def _open_round(self, digest: str) -> Entry:
        if self._open is None or self._open.call.terms.digest.hex() != digest:
            raise Refusal(409, "That round is not open.")
        return self._open

    def _take_uploads(self, entry: Entry | None) -> None:
        self._open = entry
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
            raise another_version()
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
        self._posted = encode(entry.call)
        self._board.wake()
        opened = spoke = time.monotonic()
        while True:
            await asyncio.sleep(0.1)
            seconds, spooled = time.monotonic() - opened, (self._reports - entry.reporters) * entry.total.nbytes
            if self._pace.is_due(self._reports, seconds) or spooled >= SPOOL_BYTES:
                entry = await self._folded(entry)
            if self._pace.is_due(entry.reporters, seconds):
                return entry
            if time.monotonic() - spoke >= SECONDS_BETWEEN_NOTES:
                spoke, counts = time.monotonic(), (self._reports, self._pace.roster.size(), self._pace.quorum())
                _notes.info("Round %d: %d of %d devices; it needs %d.", entry.call.terms.number, *counts)

    def _closed(self, entry: Entry, stage: Stage) -> Entry:
        self._take_uploads(None)
        self._posted = None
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
        asking = map(self._panel.ask, entry.call.terms.mergers, entry.holders, duties, strict=True)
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
