"""The service's operations, and the OpenAPI document that follows from them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from hushrec import __version__
from hushrec.serving.messages import MOST_BODY_BYTES, Problem

JSON = "application/json"
_PROBLEMS = {
    400: "The body is not JSON.",
    401: "The bearer token is missing or wrong.",
    403: "The model is not private, so its file is not given out.",
    404: "The model has no such item.",
    408: "The body stopped short.",
    413: f"The body is larger than {MOST_BODY_BYTES:,} bytes.",
    422: "A field is unknown, past its limit, or does not suit this model.",
}


class Operation(NamedTuple):
    """`answer` is given what it `takes`, from the body or else the query, or failing that the request.

    `gives` is the type of its result, or the media type of its own response. An `open` one needs no token.
    """

    method: str
    path: str
    summary: str
    answer: Callable[[Any], Awaitable[Any]]
    takes: type | None
    gives: type | str
    statuses: Sequence[int] = ()
    open: bool = False


def document(operations: Sequence[Operation], *, has_token: bool) -> dict[str, Any]:
    types = list(
        dict.fromkeys([Problem, *(t for each in operations for t in (each.takes, each.gives) if isinstance(t, type))])
    )
    references, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")

    def content(kind: type | str) -> dict[str, Any]:
        return {"content": {kind: {}} if isinstance(kind, str) else {JSON: {"schema": references[types.index(kind)]}}}

    def described(operation: Operation) -> dict[str, Any]:
        name, statuses = operation.path.strip("/").split(".")[0], list(operation.statuses)
        found: dict[str, Any] = {"operationId": f"{operation.method.lower()}_{name}", "summary": operation.summary}
        if operation.takes is not None and operation.method == "POST":
            found["requestBody"], statuses = (
                {"required": True, **content(operation.takes)},
                [*statuses, 400, 408, 413, 422],
            )
        elif operation.takes is not None:
            found["parameters"], statuses = _parameters(schemas[operation.takes.__name__]), [*statuses, 422]
        if has_token and not operation.open:
            found["security"], statuses = [{"token": []}], [*statuses, 401]
        responses = {"200": {"description": operation.summary, **content(operation.gives)}}
        for status in sorted(statuses):
            unchanged = {"description": "It is the file that If-None-Match names."}
            responses[str(status)] = (
                unchanged if status == 304 else {"description": _PROBLEMS[status], **content(Problem)}
            )
        return found | {"responses": responses}

    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = described(operation)
    about = "Recommendations from a published model. No history is stored or logged."
    return {
        "openapi": "3.1.0",
        "info": {"title": "hushrec", "version": __version__, "description": about},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _parameters(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """In a query, an id is text: the first of its types."""
    return [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": field.get("anyOf", [field])[0]}
        for name, field in schema["properties"].items()
    ]
