"""The routes of `hushrec serve`, as one worker's application."""

import asyncio
import gc
import logging
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from hushrec.serving import messages
from hushrec.serving.editions import Editions
from hushrec.serving.metrics import Metrics
from hushrec.serving.spec import JSON, Operation, document
from hushrec.web.calling import Refusal
from hushrec.web.listening import answer, body_of, has_token

_BYTES = "application/octet-stream"
_UNKEPT = {"Cache-Control": "no-store"}
_PAGE_FILES = {
    "/": ("serving", "page.html", "text/html"),
    "/page.js": ("serving", "page.js", "text/javascript"),
    "/page.css": ("serving", "page.css", "text/css"),
    "/style.css": ("reports", "style.css", "text/css"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';"
    " img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_notes = logging.getLogger("hushrec")


class Service:
    def __init__(self, editions: Editions, metrics: Metrics, token: str | None) -> None:
        self._editions, self._metrics, self._token = editions, metrics, token
        self._operations = [
            Operation(
                "POST",
                "/recommend",
                "The best unseen items for a history.",
                self._by_adviser("recommend"),
                messages.Recommend,
                messages.Scores,
            ),
            Operation(
                "POST",
                "/predict",
                "Predicted ratings of some items.",
                self._by_adviser("predict"),
                messages.Predict,
                messages.Predictions,
            ),
            *(
                Operation(
                    method,
                    "/similar",
                    "The items most like one item.",
                    self._by_adviser("similar"),
                    messages.Similar,
                    messages.Scores,
                    [404],
                )
                for method in ("POST", "GET")
            ),
            Operation(
                "POST", "/search", "Items by their titles.", self._by_adviser("search"), messages.Search, messages.Found
            ),
            Operation("GET", "/privacy", "The model's privacy statement.", self._privacy, None, messages.Privacy),
            Operation("GET", "/model", "The model file, for use on a device.", self._file, None, _BYTES, [304, 403]),
            Operation(
                "GET", "/health", "Whether it is serving, and what.", self._health, None, messages.Health, open=True
            ),
            Operation("GET", "/metrics", "Metrics for Prometheus.", self._counts, None, "text/plain"),
            Operation("GET", "/openapi.json", "This document.", self._document, None, JSON, open=True),
        ]
        self._paths: dict[str, dict[str, Operation]] = {}
        for operation in self._operations:
            for method in (operation.method, "HEAD") if operation.method == "GET" else (operation.method,):
                self._paths.setdefault(operation.path, {})[method] = operation
        pages = [
            Route(
                path,
                Response(files(f"hushrec.{package}").joinpath(name).read_bytes(), 200, _PAGE_HEADERS, media),
                methods=["GET"],
            )
            for path, (package, name, media) in _PAGE_FILES.items()
        ]
        self._rest = Starlette(routes=pages, exception_handlers={HTTPException: self._astray}, lifespan=self._following)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Operations are looked up directly, since Starlette's layers would take as long as scoring does."""
        if scope["type"] != "http" or (methods := self._paths.get(scope["path"])) is None:
            await self._rest(scope, receive, send)
            return
        request = Request(scope, receive)
        if (operation := methods.get(scope["method"])) is None:
            response = await self._astray(request, HTTPException(405, headers={"Allow": ", ".join(methods)}))
        else:
            response = await self._respond(operation, request)
        await response(scope, receive, send)

    async def _respond(self, operation: Operation, request: Request) -> Response:
        started = time.perf_counter()
        try:
            if self._token is not None and not operation.open and not has_token(request, self._token):
                raise Refusal(401, "This service needs its token, in the header `Authorization: Bearer TOKEN`.")
            result = await operation.answer(
                request if operation.takes is None else await _asked(request, operation.takes)
            )
            response = result if isinstance(result, Response) else _json(result)
        except Refusal as refusal:
            headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
            response = _json(messages.Problem(str(refusal)), refusal.status, headers)
        except Exception as error:  # its message could quote a history, so only its place is logged
            place = "".join(traceback.format_tb(error.__traceback__))
            _notes.error("A request failed with %s, at:\n%s", type(error).__name__, place)
            response = _json(messages.Problem("The service failed."), 500)
        self._metrics.count_request(operation.path, response.status_code, time.perf_counter() - started)
        return response

    async def _astray(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        self._metrics.count_request("other", error.status_code, 0)
        problem = messages.Problem(f"{error.detail}. GET /openapi.json lists the paths and their methods.")
        return _json(problem, error.status_code, error.headers)

    @asynccontextmanager
    async def _following(self, _: Starlette) -> AsyncIterator[None]:
        gc.collect()
        gc.freeze()  # a full collection would hold up requests for tens of milliseconds
        following = asyncio.create_task(self._editions.follow(self._metrics.count_reload))
        yield
        following.cancel()

    def _by_adviser(self, name: str) -> Callable[[Any], Awaitable[Any]]:
        return lambda asked: getattr(self._editions.current.adviser, name)(asked)

    async def _privacy(self, _: Request) -> messages.Privacy:
        return self._editions.current.adviser.privacy()

    async def _file(self, request: Request) -> Response:
        edition = self._editions.current
        if not edition.model.privacy.private:
            raise Refusal(403, "This model is NOT PRIVATE, so its file is not given out.")
        headers = {"ETag": f'"{edition.sha256}"', "Cache-Control": "no-cache"}
        if edition.sha256 in request.headers.get("If-None-Match", ""):
            return Response(status_code=304, headers=headers)
        response, saved_as = answer(edition.content), 'attachment; filename="model.safetensors"'
        about = {"Content-Type": _BYTES, "Content-Length": str(len(edition.content)), "Content-Disposition": saved_as}
        response.headers.update(headers | about)
        return response

    async def _health(self, _: Request) -> messages.Health:
        edition = self._editions.current
        return messages.Health("ok", edition.sha256, edition.model.privacy.private, self._editions.stale)

    async def _counts(self, _: Request) -> Response:
        return Response(self._metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _document(self, _: Request) -> dict[str, Any]:
        return document(self._operations, has_token=self._token is not None)


async def _asked(request: Request, kind: type) -> object:
    try:
        if request.method != "POST":
            return msgspec.convert(dict(request.query_params), kind, strict=False)
        return msgspec.json.decode(await body_of(request, messages.MOST_BODY_BYTES, None), type=kind)
    except msgspec.ValidationError as error:
        raise Refusal(422, str(error)[:400]) from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refusal(400, f"The body is not JSON in UTF-8: {error}.") from error


def _json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(content), status, {**_UNKEPT, **headers} if headers else _UNKEPT, JSON)
