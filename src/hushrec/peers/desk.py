"""Answer one question over HTTP, from the published profile."""

import random
from contextlib import suppress

import httpx
from msgspec import DecodeError, json
from starlette.requests import Request
from starlette.responses import Response

from hushrec.errors import malformed
from hushrec.peers.addresses import nearness, origin
from hushrec.peers.book import AddressBook
from hushrec.peers.exchange import Face
from hushrec.peers.messages import MOST_BYTES, Question
from hushrec.peers.profile import Profile
from hushrec.web.calling import Refusal
from hushrec.web.listening import body_of, has_token
from hushrec.web.rates import RateLimit

_ALL_ASKERS = 20  # together they may ask this many times as often as one


class Desk:
    """It is not handed the true ratings, so no question can reach them."""

    def __init__(self, profile: Profile, book: AddressBook, token: str | None, decline: float, rate: int) -> None:
        self._profile, self._book, self._token, self._decline = profile, book, token, decline
        self._each, self._all = RateLimit(rate, at_once=64), RateLimit(_ALL_ASKERS * rate, at_once=256)
        self._load()
        self._face.answer(self._face.question(1, None, None), [])  # compiles, so that the first asker need not wait

    async def answer(self, request: Request) -> Response:
        source = request.client.host if request.client else ""
        with self._each.admitting(source):
            if self._token is not None and not has_token(request, self._token):
                raise Refusal(401, "This peer needs its community's token, in --token-file.")
            if random.random() < self._decline:
                raise Refusal(403, "This peer declines.")
            with self._all.admitting(None):
                question = _question(await body_of(request, MOST_BYTES, self._profile.path.parent))
        if self._profile.published_id() != self._version:
            self._load()
        answer = self._face.answer(question, self._book.to_pass_on())
        if question.sender is not None:
            meet(self._book, question.sender, source)
        return Response(json.encode(answer), media_type="application/json")

    def _load(self) -> None:
        version = self._profile.published()
        assert version is not None
        self._version, self._face = version.id, Face(version.shown, version.how.scale, self._profile.peer_id)


def meet(book: AddressBook, sender: str, source: str) -> None:
    """An asker is believed about its own host. Any other address has to answer before it is passed on."""
    with suppress(ValueError):
        address, _ = origin(sender), nearness(source)  # a proxy may report a source that is no address
        book.learn({address: source}, vouched=httpx.URL(address).host == source)


def _question(body: bytes) -> Question:
    try:
        return json.decode(body, type=Question)
    except (DecodeError, UnicodeDecodeError) as error:
        raise Refusal(400, f"The question {malformed(error)}") from error
