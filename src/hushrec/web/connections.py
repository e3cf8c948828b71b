"""One HTTP connection, with the limits that Uvicorn's own lacks."""

import asyncio
from itertools import chain
from typing import cast

import httptools
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

ARRIVED = "hushrec.arrived"  # in a request's scope, once all of its body is here
STALL_SECONDS = 30
MOST_HEADER_BYTES = 2**16
_MOST_PIPELINED = 64
_TOO_LONG = f"The headers are larger than {MOST_HEADER_BYTES:,} bytes."


class Connection(HttpToolsProtocol):
    """Uvicorn reads headers for ever and queues any number of requests, so strangers could use up the server."""

    _undigested = 0  # bytes since the last that were part of a body, or ended a request

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch = self.loop.call_later(STALL_SECONDS, self._check, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(b"")  # stops its timer for idle connections
        self._undigested += len(data)
        try:
            while data and self.parser is not None:
                data = self._parsed(data)
        except httptools.HttpParserError:
            self.send_400_response(_TOO_LONG if self._undigested > MOST_HEADER_BYTES else "The request is not HTTP.")
        if self._undigested > MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(_TOO_LONG)

    def _parsed(self, data: bytes | memoryview) -> bytes:
        """Returns what is left to parse.

        Some clients offer an upgrade to HTTP/2, at which the parser drops the body. So it starts again without that.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            kept = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
            if len(kept) == len(self.headers):
                raise httptools.HttpParserError from offer
            first = b"%s %s HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
            self.parser = httptools.HttpRequestParser(self)
            return b"".join([first, *kept, b"\r\n", data[offer.args[0] :]])
        return b""

    def on_headers_complete(self) -> None:
        if (
            self._undigested > MOST_HEADER_BYTES
            and len(self.url) + sum(map(len, chain(*self.headers))) > MOST_HEADER_BYTES
        ):
            raise OverflowError
        if len(self.pipeline) >= _MOST_PIPELINED:
            self.transport.abort()
        elif not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._undigested = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._undigested = 0
        if not self.parser.should_upgrade():
            cast(Scope, self.scope)[ARRIVED] = True
            super().on_message_complete()

    def _check(self, answered_before: object) -> None:
        if self.cycle is not None and not self.cycle.response_complete:
            self._watch = self.loop.call_later(STALL_SECONDS, self._check, None)
        elif self.cycle is not answered_before:
            self._watch = self.loop.call_later(STALL_SECONDS, self._check, self.cycle)
        else:
            self.transport.abort()
