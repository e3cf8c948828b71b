"""Answer other peers' questions over HTTP."""

import asyncio
import logging
import random
from collections.abc import Sequence
from contextlib import closing, suppress

import httpx
from msgspec import DecodeError, json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hushrec import defaults
from hushrec.data.columns import Columns
from hushrec.data.output import Place
from hushrec.data.tables import Source
from hushrec.errors import InputError
from hushrec.options import check_whole
from hushrec.peers.addresses import AddressBook, Nearness, nearness, origin
from hushrec.peers.community import given_peers, read_token
from hushrec.peers.disclosure import guarantee
from hushrec.peers.exchange import Face
from hushrec.peers.messages import MOST_BYTES, Question
from hushrec.peers.owner import Owner
from hushrec.peers.profile import Profile
from hushrec.state import claim
from hushrec.web.calling import LOOPBACK, Refusal
from hushrec.web.listening import Listener, body_of, has_token
from hushrec.web.rates import RateLimit

_ALL_ASKERS = 20  # together they may ask this many times as often as one
_notes = logging.getLogger("hushrec")


def peer_serve(
    history: Source,
    *,
    state: Place,
    policy: Place | None = None,
    peer: str | Sequence[str] = (),
    token_file: Place | None = None,
    questions_a_minute: int = defaults.QUESTIONS_A_MINUTE,
    host: str = defaults.HOST,
    port: int = defaults.PEER_PORT,
    url: str | None = None,
    tls: bool = False,
    tls_cert: Place | None = None,
    tls_key: Place | None = None,
    columns: Columns = None,
    encoding: str = defaults.ENCODING,
) -> None:
    """Answer from the stored, obfuscated profile until the process is stopped."""
    owner = Owner.read(history, policy, columns, encoding)
    token, given, tls = read_token(token_file), given_peers(peer), tls or tls_cert is not None
    check_whole("--questions-a-minute", questions_a_minute, 10**6)
    if token is not None and not tls and host not in LOOPBACK:
        raise InputError("A token must not cross a network in the clear. Add --tls, or --tls-cert and --tls-key.")
    claim(state, "peer")
    with (
        closing(Profile(state)) as profile,
        closing(AddressBook(state)) as book,
        closing(Listener(profile.path.parent, host, port, url and origin(url), tls_cert, tls_key, tls=tls)) as listener,
    ):
        _notes.warning("%s", guarantee(profile.update(owner, expose=True), profile.epsilon_spent()))
        book.give(given)
        desk = Desk(profile, book, token, owner.policy.decline, questions_a_minute)
        listener.serve([Route("/questions", desk.answer, methods=["POST"])], asyncio.Event().wait)


class Desk:
    """It is not handed the true ratings, so no question can reach them."""

    def __init__(self, profile: Profile, book: AddressBook, token: str | None, decline: float, rate: int) -> None:
        self._profile, self._book, self._token, self._decline = profile, book, token, decline
        self._each, self._all = RateLimit(rate, at_once=8), RateLimit(_ALL_ASKERS * rate, at_once=128)
        self._revision, self._face = profile.revision, self._stored_face()
        self._face.answer(self._face.question(1, None, None), [])  # compiles, so that the first asker need not wait

    async def answer(self, request: Request) -> Response:
        source = _source(request)
        with self._each.admitting(source):
            if self._token is not None and not has_token(request, self._token):
                raise Refusal(401, "This peer answers only those who have its community's token.")
            if random.random() < self._decline:
                raise Refusal(403, "This peer declines.")
            with self._all.admitting(None):
                question = _question(await body_of(request, MOST_BYTES, self._profile.path.parent))
        if (revision := self._profile.revision) != self._revision:
            self._revision, self._face = revision, self._stored_face()
        answer = self._face.answer(question, self._book.to_pass_on())
        self._meet(question.sender, source)
        return Response(json.encode(answer), media_type="application/json")

    def _stored_face(self) -> Face:
        drawing = self._profile.drawing()
        assert drawing is not None
        return Face(self._profile.shown(), drawing.how.scale, self._profile.peer_id)

    def _meet(self, sender: str | None, source: str) -> None:
        """An asker is believed about its own address. Any other has to answer before it is passed on."""
        with suppress(InputError, ValueError):
            if sender is not None:
                address = origin(sender)
                nearest = min(nearness(source), Nearness.LOOPBACK)
                self._book.learn({address: nearest}, real=httpx.URL(address).host == source)


def _source(request: Request) -> str:
    return request.client.host if request.client else ""


def _question(body: bytes) -> Question:
    try:
        return json.decode(body, type=Question)
    except (DecodeError, UnicodeDecodeError) as error:
        raise Refusal(400, f"The question is malformed: {str(error)[:200]}.") from error
