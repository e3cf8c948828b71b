"""One HTTP connection, with the limits that Uvicorn's own lacks."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 30
MOST_HEADER_BYTES = 2**16


class Connection(HttpToolsProtocol):
    """Uvicorn takes a request's headers for ever, so strangers could hold every connection, or all the memory."""

    _undigested = 0  # bytes since the last that were part of a body, or ended a request

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch = self.loop.call_later(STALL_SECONDS, self._check, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._undigested += len(data)
        super().data_received(data)
        if self._undigested > MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are larger than {MOST_HEADER_BYTES:,} bytes.")

    def on_body(self, body: bytes) -> None:
        self._undigested = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._undigested = 0
        super().on_message_complete()

    def _check(self, answered_before: object) -> None:
        if self.cycle is not None and not self.cycle.response_complete:
            self._watch = self.loop.call_later(STALL_SECONDS, self._check, None)
        elif self.cycle is not answered_before:
            self._watch = self.loop.call_later(STALL_SECONDS, self._check, self.cycle)
        else:
            self.transport.abort()
