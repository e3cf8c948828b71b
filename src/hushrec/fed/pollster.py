"""Take a local run through its rounds: put each group's question to it, and add up the reports."""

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
from hushrec.fed.wire import Run, poll_digest
from hushrec.models.scorer import Arrays
from hushrec.trust.local.course import Group, Steps, Tally
from hushrec.trust.local.questions import Poll
from hushrec.trust.messages import encode
from hushrec.web.calling import Refusal

_GRACE_SECONDS = 20.0  # for a device that has been handed a question, since a late report wastes its whole budget
_notes = logging.getLogger("hushrec")


def lots(devices: ArrayLike) -> NDArray[np.float64]:
    """Multiples of the golden ratio fill any range evenly. Lots are the same in each run, so a rerun can be free."""
    return np.multiply(devices, (math.sqrt(5) - 1) / 2) % 1


class Pollster:
    """A device is asked when its group's turn comes. One that has missed its turn joins the largest open group."""

    def __init__(self, run: Run, tallies: Tallies, board: Board, pace: Pace, charge: Callable[[], object]) -> None:
        self._run, self._tallies, self._board, self._pace, self._charge = run, tallies, board, pace, charge
        self._begun, self._answers = tallies.asked(run.id), tallies.answers(run.id)
        self._known = {self._digest(asked): asked for step in self._begun.values() for asked in step}
        self._posted: list[tuple[Group, str, bytes]] = []
        self._thinking: dict[int, float] = {}  # devices that have a question, and when they got it
        self._reports = self._spooled = 0  # in the open round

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
        if not self._posted or lot >= self._posted[-1][0].end or self._tallies.has_answered(self._run.id, device):
            return None
        _, digest, poll = max(self._posted, key=lambda p: (p[0].start <= lot < p[0].end, p[0].end - p[0].start))
        if digest == seen:
            self._thinking.pop(device, None)  # it has refused
            return None
        self._thinking[device] = time.monotonic()
        return poll

    def most_bytes(self, digest: str) -> int:
        if digest not in self._known:
            raise Refusal(409, "That question is not one of this run's.")
        return self._known[digest].question.randomiser.report_bytes

    def receive(self, device: int, digest: str, message: bytes) -> None:
        if len(message) != self.most_bytes(digest):
            raise ProtocolError("The report does not have the length that its question gives.")
        if not self._answers:
            self._charge()
        is_new = self._tallies.accept(self._run.id, device, self._known[digest], message)
        self._answers += is_new
        self._thinking.pop(device, None)
        if not self._known[digest].is_open:
            raise Refusal(409, "That question has closed.")
        self._reports, self._spooled = self._reports + is_new, self._spooled + len(message)

    def _digest(self, asked: Asked) -> str:
        return poll_digest(self._run.id, self._run.key_of(asked.question)).hex()

    async def _tallied(self, number: int, groups: Sequence[Group]) -> list[Tally]:
        run = self._run.id
        step = self._begun.get(number) or self._tallies.begin(run, number, [group.question for group in groups])
        # On another processor, the arrays may differ in their last bits.
        stored, again = ([structs.replace(own.question, public=b"") for own in side] for side in (step, groups))
        if stored != again:
            raise another_version()
        tallies = self._tallies.fold(step)
        if not step[0].is_open:
            return tallies
        named = {self._digest(asked): asked for asked in step}
        self._known, self._reports = self._known | named, sum(tally.reports for tally in tallies)
        self._posted = list(zip(groups, named, (encode(Poll(run, asked.question)) for asked in step), strict=True))
        self._board.wake()
        await self._gather(number, step, groups[0].start, min(groups[-1].end, 1.0))
        self._posted = []
        while time.monotonic() < max(self._thinking.values(), default=-math.inf) + _GRACE_SECONDS:
            await asyncio.sleep(0.1)
        self._thinking, tallies = {}, self._tallies.fold(step, close=True)
        self._known |= {digest: asked._replace(is_open=False) for digest, asked in named.items()}
        _notes.info("Round %d is summed. Devices that reported: %s.", number, f"{self._reports:,}")
        return tallies

    async def _gather(self, number: int, step: Sequence[Asked], start: float, end: float) -> None:
        """Until all whose turn has come have answered, or the deadline has passed and enough have."""
        opened = spoke = time.monotonic()
        enrolled = -1
        while True:
            await asyncio.sleep(0.1)
            if enrolled != self._pace.roster.size():
                drawn = lots(self._pace.roster.devices())
                enrolled, invited = len(drawn), int(np.sum(drawn < end))
                in_round = self._share_of_quorum(invited - int(np.sum(drawn < start)), enrolled)
                in_run = self._share_of_quorum(invited, enrolled)
            is_enough = self._reports >= in_round and self._answers >= in_run
            if self._answers >= invited or (is_enough and time.monotonic() - opened >= self._pace.deadline):
                return
            if self._spooled >= SPOOL_BYTES:
                self._tallies.fold(step)
                self._spooled = 0
            if time.monotonic() - spoke >= SECONDS_BETWEEN_NOTES:
                spoke, missing = time.monotonic(), max(in_round - self._reports, in_run - self._answers, 0)
                _notes.info(
                    "Round %d: %d of the %d asked so far; it needs %d more.", number, self._answers, invited, missing
                )

    def _share_of_quorum(self, devices: int, enrolled: int) -> int:
        """How many of these devices are among a quorum of all, less three deviations for chance."""
        turnout = min(self._pace.quorum() / max(enrolled, 1), 1.0)
        variance = devices * turnout * (1 - turnout) * (1 - devices / max(enrolled, 1))
        return math.ceil(devices * turnout - 3 * math.sqrt(variance) - 1e-6)
