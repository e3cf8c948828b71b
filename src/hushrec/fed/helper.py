"""A pinned merger as a process."""

import asyncio
import logging
from contextlib import closing

from msgspec import json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hushrec import defaults
from hushrec.data.output import replacing
from hushrec.data.paths import Place
from hushrec.fed.merger import Merger
from hushrec.fed.wire import Card
from hushrec.state import claim
from hushrec.threads import in_background
from hushrec.trust.federated.messages import Duty
from hushrec.trust.messages import decode
from hushrec.web.calling import MOST_BYTES, Refusal
from hushrec.web.listening import Listener, answer, body_of, has_token

_notes = logging.getLogger("hushrec")


def fed_merger(
    *,
    state: Place,
    host: str = defaults.HOST,
    port: int = defaults.MERGER_PORT,
    url: str | None = None,
    tls_cert: Place | None = None,
    tls_key: Place | None = None,
) -> None:
    """Answer the server that holds this merger's card, until the process is stopped."""
    claim(state, "merger")
    with closing(Merger(state)) as merger:
        folder = merger.path.parent

        async def perform(request: Request) -> Response:
            if not has_token(request, merger.token):
                raise Refusal(401, "The token is not that of this merger's card.")
            duty: Duty = decode(await body_of(request, MOST_BYTES, folder), Duty)
            return answer(await asyncio.wrap_future(in_background(lambda: merger.perform(duty))))

        with closing(Listener(folder, host, port, url, tls_cert, tls_key)) as listener:
            card = Card(listener.url, merger.key.hex(), merger.token, listener.certificate)
            with replacing(folder / "card.json", private=True) as file:
                file.write(json.format(json.encode(card)))
            _notes.info("Devices pin this %s: %s", "new key" if merger.is_new else "key", card.key)
            _notes.info("The server needs %s, which holds a secret token.", folder / "card.json")
            listener.serve([Route("/duty", perform, methods=["POST"])], asyncio.Event().wait)
