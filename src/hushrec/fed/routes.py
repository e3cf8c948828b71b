"""The server's HTTP interface, which only enrolled devices may use."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Protocol

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from hushrec.fed.board import Board
from hushrec.fed.roster import Roster
from hushrec.fed.wire import Run
from hushrec.privacy.terms import MOST_VALUES
from hushrec.trust.messages import encode
from hushrec.web.calling import Refusal
from hushrec.web.listening import answer, bearer, body_of
from hushrec.web.rates import RateLimit

_MOST_REQUESTS_A_MINUTE = 600
_MOST_REQUESTS_AT_ONCE = 8
_MOST_TOKEN_BYTES = 256
_CREDENTIAL_LENGTH = 64

Handler = Callable[[Request, int], Awaitable[Response]]


class Collector(Protocol):
    """Whoever asks for uploads and takes them. A `digest` names what an upload answers."""

    def call_for(self, device: int, seen: str) -> bytes | None:
        """What the device should answer now, unless that has the digest that it has `seen`."""

    def most_bytes(self, digest: str) -> int: ...

    def receive(self, device: int, digest: str, message: bytes) -> None: ...


def routes(run: Run, roster: Roster, board: Board, collector: Collector, model: Path) -> list[Route]:
    folder, described = model.parent, encode(run)
    limit = RateLimit(_MOST_REQUESTS_A_MINUTE, _MOST_REQUESTS_AT_ONCE)

    def for_devices(method: str, path: str, handler: Handler) -> Route:
        async def guarded(request: Request) -> Response:
            if (device := roster.device(bearer(request))) is None:
                raise Refusal(401, "This device is not enrolled here, or its token was revoked. It needs a --token.")
            with limit.admitting(device):
                return await handler(request, device)

        return Route(path, guarded, methods=[method])

    async def enrol(request: Request) -> Response:
        token, credential = (await body_of(request, _MOST_TOKEN_BYTES, folder)).decode("latin-1"), bearer(request)
        if len(credential) != _CREDENTIAL_LENGTH or not roster.enrol(token, credential):
            raise Refusal(401, "The token was not issued here, has been revoked, or has enrolled another device.")
        return answer()

    async def describe(request: Request, device: int) -> Response:
        return answer(described)

    async def news(request: Request, device: int) -> Response:
        asked = request.query_params
        flags = {flag: asked.get(flag) == "1" for flag in ("volunteers", "wait")}
        return answer(await board.news(device, lambda: collector.call_for(device, asked.get("seen", "")), **flags))

    async def upload(request: Request, device: int) -> Response:
        digest = request.path_params["digest"]
        collector.receive(device, digest, await body_of(request, collector.most_bytes(digest), folder))
        return answer()

    async def settle(request: Request, device: int) -> Response:
        if board.awaits(device, ticket := request.path_params["ticket"]):
            board.settle(device, ticket, await body_of(request, 8 * MOST_VALUES, folder))
        return answer()

    async def download(request: Request, device: int) -> Response:
        if not board.finished:
            raise Refusal(409, "The run has not finished.")
        return FileResponse(model)

    return [
        Route("/enrolment", enrol, methods=["PUT"]),
        for_devices("GET", "/run", describe),
        for_devices("GET", "/news", news),
        for_devices("PUT", "/uploads/{digest}", upload),
        for_devices("PUT", "/duties/{ticket}", settle),
        for_devices("GET", "/model", download),
    ]
