"""The server's two ways to find mergers for a round, and to ask them."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Sequence
from typing import Protocol

from hushrec.errors import InputError, NetworkError, ProtocolError
from hushrec.fed.board import Board
from hushrec.fed.wire import Card
from hushrec.privacy.merging import is_public_key
from hushrec.threads import in_background
from hushrec.trust.federated.messages import Duty, Introduce, answer_bytes
from hushrec.trust.messages import encode
from hushrec.web.calling import SILENCE_SECONDS, Caller, trusting

_ROLL_CALL_SECONDS = 5.0
_SLOWEST_RATE = 20_000  # bytes a second
_notes = logging.getLogger("hushrec")


class Panel(Protocol):
    """A `ProtocolError` from `ask` loses the round. A `NetworkError` stops the server, and loses nothing."""

    tolerated_losses: int

    async def convene(self) -> dict[bytes, int]:
        """Mergers that are there now: each one's key, and the device that holds it."""

    async def ask(self, key: bytes, holder: int, duty: Duty) -> bytes: ...


class Pinned:
    tolerated_losses = 1

    def __init__(self, cards: Sequence[Card], patience: float) -> None:
        self._callers = {
            bytes.fromhex(card.key): Caller(card.url, card.token, trusting(card.certificate, and_system=True), patience)
            for card in cards
        }
        if len(self._callers) < len(cards):
            raise InputError("Two of the cards in --merger are those of one merger. Each needs a --state of its own.")

    async def convene(self) -> dict[bytes, int]:
        for key, caller in self._callers.items():
            if await self.ask(key, 0, Introduce()) != key:
                raise InputError(f"The merger at {caller.url} has another key than its card says.")
        return dict.fromkeys(self._callers, 0)

    async def ask(self, key: bytes, holder: int, duty: Duty) -> bytes:
        if key not in self._callers:
            raise ProtocolError("One of its mergers has been replaced.")
        caller, request, size = self._callers[key], encode(duty), answer_bytes(duty)
        work = in_background(caller.send, "POST", "/duty", request, None, size)
        try:
            async with asyncio.timeout(caller.patience + SILENCE_SECONDS + (len(request) + size) / _SLOWEST_RATE):
                return await asyncio.wrap_future(work)
        except (NetworkError, TimeoutError) as error:
            cause = str(error) or f"{caller.url} answers too slowly."
            raise NetworkError(
                f"A merger is lost: {cause} Start the server again when it is back, and the run resumes. If it is"
                " gone for good, give another's card in its place."
            ) from error


class Elected:
    """Mergers drawn at random from the devices that are waiting, once `crowd()` of them are, or at the deadline."""

    tolerated_losses = 5

    def __init__(self, board: Board, count: int, crowd: Callable[[], int], deadline: float) -> None:
        self._board, self._count, self._crowd, self._deadline = board, count, crowd, deadline

    async def convene(self) -> dict[bytes, int]:
        elected: dict[bytes, int] = {}
        while len(elected) < self._count:
            candidates, elected = await self._candidates(), {}
            random.SystemRandom().shuffle(candidates)
            # Twice as many as are needed are asked, since some will have gone.
            asked = candidates[: 2 * self._count + 2]
            for device, key in zip(asked, await asyncio.gather(*map(self._key_of, asked)), strict=True):
                if len(elected) < self._count and is_public_key(key):
                    elected[key] = device
        return elected

    async def ask(self, key: bytes, holder: int, duty: Duty) -> bytes:
        return await self._board.delegate(holder, duty, max(self._deadline, 2 * _ROLL_CALL_SECONDS))

    async def _candidates(self) -> list[int]:
        deadline, said = time.monotonic() + self._deadline, False
        while True:
            await asyncio.sleep(0.1)
            waiting, late = self._board.volunteers(), time.monotonic() >= deadline
            if len(waiting) >= self._count and (late or len(waiting) >= self._crowd()):
                return waiting
            if late and not said:
                _notes.info("Waiting for %d devices with --accept-elected to be online together.", self._count)
                said = True

    async def _key_of(self, device: int) -> bytes:
        try:
            return await self._board.delegate(device, Introduce(), _ROLL_CALL_SECONDS)
        except ProtocolError:
            return b""
