"""Listen for requests, and refuse those that are too large."""

import asyncio
import asyncio.sslproto
import hmac
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from hushrec.data.output import replacing
from hushrec.data.paths import Place
from hushrec.errors import HushrecError, InputError, NetworkError, ProtocolError
from hushrec.options import check_whole
from hushrec.web import connections
from hushrec.web.calling import Refusal, checked_url
from hushrec.web.certificates import chain_in, own_certificate

_MOST_CONNECTIONS = 10_000
_PIECE_BYTES = 2**15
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
        self._tls = Tls.given(tls_cert, tls_key)
        if url is None and host in ("0.0.0.0", "::", ""):
            raise InputError(f"With --host {host}, give --url too: the address at which others reach this machine.")
        named = checked_url(url or address(host, tls=tls), ("https",) if tls else ("http", "https"))
        if tls and self._tls is None:
            self._tls = Tls.given(*own_certificate(folder, named.raw_host.decode()))
        self.certificate = "" if self._tls is None else chain_in(self._tls.certificate)
        self._socket = open_port(host, port)
        self.url = url or str(named.copy_with(port=self._socket.getsockname()[1]))
        with replacing(folder / "url") as file:
            file.write(f"{self.url}\n".encode())

    def close(self) -> None:
        self._socket.close()

    def serve[Done](self, routes: Sequence[Route], work: Callable[[], Coroutine[Any, Any, Done]]) -> Done:
        """Answer requests until `work` ends, or a signal ends the process."""
        app = Starlette(routes=routes, exception_handlers={HushrecError: _refused, Exception: _failed})
        config = settings(
            app, self._tls, lifespan="off", limit_concurrency=_MOST_CONNECTIONS, timeout_graceful_shutdown=1
        )

        async def together() -> Done:
            server, working = uvicorn.Server(config), asyncio.create_task(work())
            working.add_done_callback(lambda _: setattr(server, "should_exit", True))
            await server.serve([self._socket])
            return await working

        asyncio.sslproto.SSLProtocol.max_size = _PIECE_BYTES  # its own is a buffer of 256 KiB for each connection
        _notes.info("Listening at %s.", self.url)
        return asyncio.run(together())


@dataclass(frozen=True)
class Tls:
    """A certificate chain and its key, which have been checked."""

    certificate: Place
    key: Place

    @classmethod
    def given(cls, certificate: Place | None, key: Place | None) -> Tls | None:
        if certificate is None and key is None:
            return None
        if certificate is None or key is None:
            raise InputError("--tls-cert and --tls-key go together.")
        chain_in(certificate)
        (tls := cls(certificate, key)).context()
        return tls

    def context(self, *_: object) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise InputError(
                f"{self.key} is missing, has a password, or is not the key of {self.certificate}."
            ) from error
        return context


def address(host: str, *, tls: bool) -> str:
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}"


def open_port(host: str, port: int) -> socket.socket:
    check_whole("--port", port, 2**16 - 1, least=0)
    try:
        opened = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise NetworkError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port.") from error
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opened


def settings(app: Callable[..., Any], tls: Tls | None, **more: Any) -> uvicorn.Config:
    """Uvicorn's, under which it logs nothing of any request."""
    return uvicorn.Config(
        app,
        ssl_context_factory=None if tls is None else tls.context,
        http=connections.Connection,
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        server_header=False,
        timeout_keep_alive=connections.STALL_SECONDS,
        **more,
    )


def has_token(request: Request, token: str) -> bool:
    return hmac.compare_digest(bearer(request).encode(), token.encode())


def bearer(request: Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


async def body_of(request: Request, most_bytes: int, folder: Path | None) -> bytes:
    """A body waits in `folder` until it is whole, so that many slow senders cannot fill the memory.

    With no folder, none of it reaches a disk.
    """
    if request.scope.get(connections.ARRIVED):  # so it cannot stall, and needs no timer
        if "body" not in (message := await request.receive()):
            raise _cut_short()
        _check_size(len(message["body"]), most_bytes)
        return message["body"]
    _check_size(int(request.headers.get("Content-Length", 0)), most_bytes)
    with BytesIO() if folder is None else SpooledTemporaryFile(_PIECE_BYTES, dir=str(folder)) as file:
        clock = asyncio.get_running_loop().time
        try:
            started = clock()
            async with asyncio.timeout(connections.STALL_SECONDS) as stall:
                async for piece in request.stream():
                    _check_size(file.tell() + len(piece), most_bytes)
                    file.write(piece)
                    stall.reschedule(
                        min(clock(), started + file.tell() / _LEAST_BYTES_A_SECOND) + connections.STALL_SECONDS
                    )
        except (TimeoutError, ClientDisconnect) as error:
            raise _cut_short() from error
        file.seek(0)
        return file.read()


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise Refusal(413, f"The message is larger than {most_bytes:,} bytes.")


def _cut_short() -> Refusal:
    return Refusal(408, "The message stopped short.")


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
