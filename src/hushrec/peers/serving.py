"""Run a peer that answers others."""

import asyncio
import logging
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Unpack

from starlette.routing import Route

from hushrec import defaults
from hushrec.data.paths import Place, Source
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.errors import InputError
from hushrec.options import check_whole
from hushrec.peers.addresses import given_peers, origin
from hushrec.peers.book import AddressBook
from hushrec.peers.canvass import Canvass
from hushrec.peers.desk import Desk
from hushrec.peers.disclosure import guarantee
from hushrec.peers.messages import Question
from hushrec.peers.owner import Owner
from hushrec.peers.policy import PolicySource
from hushrec.peers.profile import Profile
from hushrec.state import EXCLUSIVE, State, claim
from hushrec.threads import in_background
from hushrec.web.calling import trusting_file
from hushrec.web.listening import Listener
from hushrec.web.tokens import read_token

_GREETING_SECONDS, _MOST_GREETED = 15.0, 32
_notes = logging.getLogger("hushrec")


class Door(State):
    """How the peer was last served, so that a forgotten option cannot open it to everyone. One process holds it."""

    name = "door"
    pragmas = (EXCLUSIVE,)
    schema = ("CREATE TABLE door (token INTEGER NOT NULL, tls INTEGER NOT NULL)",)

    def create(self, database: sqlite3.Connection) -> None:
        database.execute("INSERT INTO door VALUES (FALSE, FALSE)")

    def check(self, token: bool, tls: bool) -> None:
        had_token, had_tls = self.row("SELECT token, tls FROM door")
        if dropped := [
            option for option, gone in (("--token-file", had_token > token), ("--tls", had_tls > tls)) if gone
        ]:
            raise InputError(f"This peer was last served with {' and '.join(dropped)}. Give the same, or add --open.")

    def remember(self, token: bool, tls: bool) -> None:
        self.rows("UPDATE door SET token = ?, tls = ?", token, tls)


def peer_serve(
    history: Source,
    *,
    state: Place,
    policy: PolicySource = None,
    peer: str | Sequence[str] = (),
    token_file: Place | None = None,
    ca: Place | None = None,
    questions_a_minute: int = defaults.QUESTIONS_A_MINUTE,
    host: str = defaults.HOST,
    port: int = defaults.PEER_PORT,
    url: str | None = None,
    tls: bool = False,
    tls_cert: Place | None = None,
    tls_key: Place | None = None,
    open: bool = False,
    **reading: Unpack[ReadingOptions],
) -> None:
    """Publish the obfuscated profile, greet the known peers, and answer until the process is stopped."""
    owner = Owner.read(history, policy, Reading(**reading))
    token, trusted, given = read_token(token_file), trusting_file(ca), given_peers(peer)
    guarded = token is not None, (tls := tls or tls_cert is not None)
    check_whole("--questions-a-minute", questions_a_minute, 10**6)
    if token is not None and not tls and host not in defaults.LOOPBACK:
        raise InputError("A token must not cross a network in the clear. Add --tls, or --tls-cert and --tls-key.")
    claim(state, "peer")
    with closing(Door(state)) as door, closing(Profile(state)) as profile, closing(AddressBook(state)) as book:
        if not open:
            door.check(*guarded)
        profile.check(version := profile.prepare(owner))
        listener = Listener(profile.path.parent, host, port, url and origin(url), tls_cert, tls_key, tls=tls)
        with closing(listener):
            door.remember(*guarded)
            profile.publish(version)
            _notes.warning("%s", guarantee(version, profile))
            _notes.info("It answers %s.", "those who have the token" if token else "anyone who can reach it")
            book.give(given)
            desk = Desk(profile, book, token, owner.policy.decline, questions_a_minute)
            hello = Question(owner.policy.scale, {}, [], listener.url)
            greeting = Canvass(hello, token, trusted, ca is not None, _GREETING_SECONDS, _MOST_GREETED)

            async def work() -> None:
                outcome = await asyncio.wrap_future(in_background(greeting.run, book, profile.peer_id))
                if outcome.answers or outcome.failures:
                    _notes.info("Peers greeted: %d. Not greeted: %s.", len(outcome.answers), outcome.causes() or "none")
                await asyncio.Event().wait()

            listener.serve([Route("/questions", desk.answer, methods=["POST"])], work)
