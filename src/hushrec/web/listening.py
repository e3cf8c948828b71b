"""Listen for requests, and refuse those that are too large."""

import asyncio
import asyncio.sslproto
import hmac
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from hushrec.data.output import Place, replacing
from hushrec.errors import HushrecError, InputError, NetworkError, ProtocolError
from hushrec.options import check_whole
from hushrec.web.calling import Refusal, checked_url
from hushrec.web.certificates import chain_in, own_certificate

Done = TypeVar("Done")

_MOST_CONNECTIONS = 10_000
_PIECE_BYTES = 2**15
_STALL_SECONDS = 30
_LEAST_BYTES_A_SECOND = 1000
_notes = logging.getLogger("hushrec")


class Listener:
    """Holds its port and checks its certificate from the start, so that neither can fail after work has begun.

    It writes its address to `url` in `folder`. `certificate` is the text of its chain.
    """

    def __init__(
        self,
        folder: Path,
        host: str,
        port: int,
        url: str | None,
        tls_cert: Place | None,
        tls_key: Place | None,
        *,
        tls: bool = True,
    ) -> None:
        if (tls_cert is None) != (tls_key is None):
            raise InputError("--tls-cert and --tls-key go together.")
        if url is None and host in ("0.0.0.0", "::", ""):
            raise InputError(f"With --host {host}, give --url too: the address at which others reach this machine.")
        own = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}"
        named = checked_url(url or own, ("https",) if tls else ("http", "https"))
        if tls and tls_cert is None:
            tls_cert, tls_key = own_certificate(folder, named.raw_host.decode())
        self.certificate = "" if tls_cert is None else chain_in(tls_cert)
        self._tls = None if tls_cert is None else _serving_context(tls_cert, tls_key)
        check_whole("--port", port, 2**16 - 1, least=0)
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise NetworkError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port."
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = url or str(named.copy_with(port=self._socket.getsockname()[1]))
        with replacing(folder / "url") as file:
            file.write(f"{self.url}\n".encode())

    def close(self) -> None:
        self._socket.close()

    def serve(self, routes: Sequence[Route], work: Callable[[], Coroutine[Any, Any, Done]]) -> Done:
        """Answer requests until `work` ends, or a signal ends the process."""
        tls = self._tls
        app = Starlette(routes=routes, exception_handlers={HushrecError: _refused, Exception: _failed})
        config = uvicorn.Config(
            app,
            ssl_context_factory=None if tls is None else lambda *_: tls,
            http=_Impatient,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",
            access_log=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_keep_alive=_STALL_SECONDS,
            timeout_graceful_shutdown=1,
        )

        async def together() -> Done:
            server, working = uvicorn.Server(config), asyncio.create_task(work())
            working.add_done_callback(lambda _: setattr(server, "should_exit", True))
            await server.serve([self._socket])
            return await working

        asyncio.sslproto.SSLProtocol.max_size = _PIECE_BYTES  # its own is a buffer of 256 KiB for each connection
        _notes.info("Listening at %s.", self.url)
        return asyncio.run(together())


def _serving_context(certificate: Place, key: Place | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise InputError(f"{key} is missing, has a password, or is not the key of {certificate}.") from error
    return context


class _Impatient(H11Protocol):
    """Uvicorn waits for a request's headers for ever, so strangers could hold every connection."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch = self.loop.call_later(_STALL_SECONDS, self._check, None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def _check(self, answered_before: object) -> None:
        if self.cycle is not None and not self.cycle.response_complete:
            self._watch = self.loop.call_later(_STALL_SECONDS, self._check, None)
        elif self.cycle is not answered_before:
            self._watch = self.loop.call_later(_STALL_SECONDS, self._check, self.cycle)
        else:
            self.transport.abort()


def has_token(request: Request, token: str) -> bool:
    return hmac.compare_digest(bearer(request).encode(), token.encode())


def bearer(request: Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")


async def body_of(request: Request, most_bytes: int, folder: Path) -> bytes:
    """A body waits in `folder` until it is whole, so that many slow senders cannot fill the memory."""
    too_large = Refusal(413, f"The message is larger than {most_bytes:,} bytes.")
    if int(request.headers.get("Content-Length", 0)) > most_bytes:
        raise too_large
    with SpooledTemporaryFile(_PIECE_BYTES, dir=str(folder)) as file:
        clock = asyncio.get_running_loop().time
        try:
            started = clock()
            async with asyncio.timeout(_STALL_SECONDS) as stall:
                async for piece in request.stream():
                    if file.tell() + len(piece) > most_bytes:
                        raise too_large
                    file.write(piece)
                    stall.reschedule(min(clock(), started + file.tell() / _LEAST_BYTES_A_SECOND) + _STALL_SECONDS)
        except (TimeoutError, ClientDisconnect) as error:
            raise Refusal(408, "The message stopped short.") from error
        file.seek(0)
        return file.read()


def answer(body: bytes = b"") -> Response:
    """In pieces, so that a crowd that fetches one large body does not each get a copy of it."""

    async def pieces() -> AsyncIterator[bytes]:
        for first in range(0, len(body), _PIECE_BYTES):
            yield body[first : first + _PIECE_BYTES]

    return Response(body) if len(body) <= _PIECE_BYTES else StreamingResponse(pieces())


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, ProtocolError):
        return PlainTextResponse(str(error), error.status if isinstance(error, Refusal) else 400)
    _notes.warning("%s", error)
    return PlainTextResponse("This party cannot use its own files.", 503)


async def _failed(request: Request, error: Exception) -> Response:
    _notes.error("A request failed.", exc_info=error)
    return PlainTextResponse("This party failed.", 500)
