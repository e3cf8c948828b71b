"""Where devices wait for news: an open round, a duty as a merger, or the finished model."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from hushrec.errors import ProtocolError
from hushrec.fed.wire import Finished, Nothing
from hushrec.trust.federated.messages import Duty
from hushrec.trust.messages import encode

LONGEST_WAIT = 25.0


class Board:
    def __init__(self) -> None:
        self.finished = False
        self._duties: dict[int, tuple[bytes, asyncio.Future[bytes]]] = {}
        self._volunteers: Counter[int] = Counter()
        self._changed = asyncio.Event()

    def wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def finish(self) -> None:
        self.finished = True
        self.wake()

    def volunteers(self) -> list[int]:
        """The devices that are waiting now, and are willing to be mergers."""
        self._volunteers = +self._volunteers
        return list(self._volunteers)

    async def news(self, device: int, call: Callable[[], bytes | None], *, volunteers: bool, wait: bool) -> bytes:
        self._volunteers[device] += volunteers
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_WAIT):
                    while (news := self._news(device, call)) is None and wait:
                        await self._changed.wait()
            return news or encode(Nothing())
        finally:
            self._volunteers[device] -= volunteers

    async def delegate(self, device: int, duty: Duty, seconds: float) -> bytes:
        answer = asyncio.get_running_loop().create_future()
        self._duties[device] = encode(duty), answer
        self.wake()
        try:
            return await asyncio.wait_for(answer, seconds)
        except TimeoutError as error:
            raise ProtocolError(f"An elected merger did not answer in {seconds:g} s.") from error
        finally:
            if self._duties.get(device, (b"", None))[1] is answer:
                del self._duties[device]

    def awaits(self, device: int, ticket: str) -> bool:
        """A duty's ticket is the hash of its message."""
        duty = self._duties.get(device)
        return duty is not None and not duty[1].done() and hashlib.sha256(duty[0]).hexdigest() == ticket

    def settle(self, device: int, ticket: str, answer: bytes) -> None:
        if self.awaits(device, ticket):
            self._duties.pop(device)[1].set_result(answer)

    def _news(self, device: int, call: Callable[[], bytes | None]) -> bytes | None:
        if device in self._duties:
            return self._duties[device][0]
        if self.finished:
            return encode(Finished())
        return call()
