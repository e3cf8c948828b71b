"""Take a local run through its steps: put each group's question to it, and add up the reports until its deadline."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike, NDArray

from hushrec.errors import ProtocolError
from hushrec.fed.board import Board
from hushrec.fed.pace import SECONDS_BETWEEN_NOTES, SPOOL_BYTES, Pace, another_version
from hushrec.fed.tallies import Asked, Tallies
from hushrec.models.scorer import Arrays
from hushrec.trust.local.course import Group, Steps, Tally
from hushrec.trust.local.questions import Poll
from hushrec.trust.messages import encode
from hushrec.web.calling import Refusal

_notes = logging.getLogger("hushrec")


def lots(devices: ArrayLike) -> NDArray[np.float64]:
    """Multiples of the golden ratio fill any range evenly. Lots are the same in each run, so a rerun can be free."""
    return np.multiply(devices, (math.sqrt(5) - 1) / 2) % 1


class Pollster:
    """A device is asked when its group's turn comes. One that has missed its turn joins the largest open group."""

    def __init__(self, run: bytes, tallies: Tallies, board: Board, pace: Pace, charge: Callable[[], object]) -> None:
        self.run = run
        self._tallies, self._board, self._pace, self._charge = tallies, board, pace, charge
        self._begun, self._answers, self._spooled = tallies.asked(run), tallies.answers(run), 0
        self._known = {Poll(run, asked.question).digest.hex(): asked for step in self._begun.values() for asked in step}
        self._posted: list[tuple[Group, str, bytes]] = []

    async def conduct(self, steps: Steps[Arrays]) -> Arrays:
        groups, number = next(steps), 1
        while True:
            tallies = await self._tallied(number, groups)
            try:
                groups, number = steps.send(tallies), number + 1
            except StopIteration as finished:
                self._charge()
                return finished.value

    def call_for(self, device: int, seen: str) -> bytes | None:
        lot = lots(device)
        if not self._posted or lot >= self._posted[-1][0].end or self._tallies.has_answered(self.run, device):
            return None
        _, digest, poll = max(self._posted, key=lambda p: (p[0].start <= lot < p[0].end, p[0].end - p[0].start))
        return None if digest == seen else poll

    def most_bytes(self, digest: str) -> int:
        if digest not in self._known:
            raise Refusal(409, "That question is not one of this run's.")
        return self._known[digest].question.randomiser.report_bytes

    def receive(self, device: int, digest: str, message: bytes) -> None:
        if len(message) != self.most_bytes(digest):
            raise ProtocolError("The report does not have the length that its question gives.")
        if not self._answers:
            self._charge()
        self._answers += self._tallies.accept(self.run, device, self._known[digest], message)
        self._spooled += len(message)
        if not self._known[digest].is_open:
            raise Refusal(409, "That question has closed.")

    async def _tallied(self, number: int, groups: Sequence[Group]) -> list[Tally]:
        step = self._begun.get(number) or self._tallies.begin(self.run, number, [group.question for group in groups])
        # On another processor, the arrays may differ in their last bits.
        if [structs.replace(own.question, public=b"") for own in step] != [
            structs.replace(group.question, public=b"") for group in groups
        ]:
            raise another_version()
        if not step[0].is_open:
            return self._tallies.fold(step)
        polls = [Poll(self.run, asked.question) for asked in step]
        self._known |= {poll.digest.hex(): asked for poll, asked in zip(polls, step, strict=True)}
        self._posted = [(group, poll.digest.hex(), encode(poll)) for group, poll in zip(groups, polls, strict=True)]
        self._board.wake()
        await self._gather(number, step, min(groups[-1].end, 1.0))
        self._posted, tallies = [], self._tallies.fold(step, close=True)
        self._known |= {poll.digest.hex(): own._replace(is_open=False) for poll, own in zip(polls, step, strict=True)}
        _notes.info("Round %d is summed. Devices that reported: %s.", number, f"{sum(t.reports for t in tallies):,}")
        return tallies

    async def _gather(self, number: int, step: Sequence[Asked], end: float) -> None:
        """Until all whose turn has come have answered, or past the deadline their share of a quorum, less by chance."""
        enrolled = lots(self._pace.roster.devices())
        invited, chance = int(np.sum(enrolled < end)), 2 * math.sqrt(len(enrolled) * end * (1 - end))
        needed = min(math.ceil(self._pace.quorum() * end - chance - 1e-3), invited)
        opened = spoke = time.monotonic()
        while self._answers < (needed if time.monotonic() - opened >= self._pace.deadline else invited):
            await asyncio.sleep(0.1)
            if self._spooled >= SPOOL_BYTES:
                self._tallies.fold(step)
                self._spooled = 0
            if time.monotonic() - spoke >= SECONDS_BETWEEN_NOTES:
                spoke, counts = time.monotonic(), (self._answers, invited, max(needed, 0))
                _notes.info("Round %d: %d of the %d devices asked so far; it needs %d.", number, *counts)
