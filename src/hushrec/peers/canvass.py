"""Put one question to many peers at once, and to the peers that they name, all within one time-out."""

import hashlib
import socket
import ssl
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import httpx
from msgspec import DecodeError, json, structs

from hushrec.errors import InputError, ProtocolError, malformed
from hushrec.peers.addresses import Nearness, nearest_named_by, nearness, origin
from hushrec.peers.book import AddressBook
from hushrec.peers.exchange import check_answer
from hushrec.peers.messages import MOST_BYTES, Answer, Question
from hushrec.threads import in_background
from hushrec.web.calling import Refusal, plain_client, read_answer

_PEERS_REFUSALS = (401, 403, 429)  # a peer that gives one of these is alive, and is not forgotten
_MOST_LEARNT = 500


class _Reply(NamedTuple):
    """`identity` takes in the content too, so that nobody can silence a peer by taking its name."""

    answer: Answer
    identity: bytes
    ip: str


@dataclass
class Outcome:
    answers: list[Answer] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)

    def causes(self) -> str:
        return "; ".join(f"{count}: {cause.rstrip('.')}" for cause, count in self.failures.most_common(5))


@dataclass(frozen=True)
class Canvass:
    """With a `token` or `tls_only`, nothing is sent in the clear, except the token within this machine.

    `before_sending` is called once a peer has been reached, and if it fails that peer is sent nothing.
    """

    question: Question
    token: str | None
    trusted: ssl.SSLContext
    tls_only: bool
    timeout: float
    most_peers: int
    before_sending: Callable[[], object] = lambda: None

    def run(self, book: AddressBook, own_id: str) -> Outcome:
        deadline, waiting, outcome = time.monotonic() + self.timeout, book.known(), Outcome()
        running: dict[Future[_Reply], str] = {}
        replies: dict[str, _Reply] = {}
        tellers: dict[str, str] = {}
        asked, failed = 0, []
        # No connection is used twice, since it was made by number and its certificate checked for one name.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        with plain_client(verify=self.trusted, trust_env=False, timeout=self.timeout, limits=limits) as client:
            while time.monotonic() < deadline:
                for url in list(waiting)[asked : self.most_peers]:
                    running[in_background(self._ask, client, url, waiting[url], deadline)] = url
                    asked += 1
                if not running:
                    break
                for work in wait(running, max(deadline - time.monotonic(), 0), FIRST_COMPLETED).done:
                    url = running.pop(work)
                    try:
                        replies[url] = reply = work.result()
                    except (OSError, UnicodeError, httpx.HTTPError, ProtocolError) as error:
                        outcome.failures[_cause(error)] += 1
                        failed += [] if isinstance(error, Refusal) and error.status in _PEERS_REFUSALS else [url]
                        continue
                    for other in reply.answer.peers:
                        if other not in waiting and len(tellers) < _MOST_LEARNT:
                            with suppress(InputError):
                                if (other := origin(other)) not in waiting:
                                    waiting[other], tellers[other] = nearest_named_by(reply.ip), reply.ip
        outcome.failures += Counter({"too slow": len(running)})
        outcome.answers = [*{r.identity: r.answer for r in replies.values() if r.answer.peer != own_id}.values()]
        others = [url for url, reply in replies.items() if reply.answer.peer != own_id]
        book.learn({url: tellers[url] for url in others if url in tellers}, answered=True)
        book.learn({url: teller for url, teller in tellers.items() if url not in replies})
        book.record(others, [*failed, *running.values()])
        return outcome

    def _ask(self, client: httpx.Client, url: str, nearest: Nearness, deadline: float) -> _Reply:
        """The name is looked up here and the connection made by number, so the address checked is the one used."""
        address = httpx.URL(url)
        host, headers = address.raw_host.decode(), {"Host": address.netloc.decode(), "Content-Type": "application/json"}
        if self.token is not None:
            headers["Authorization"] = f"Bearer {self.token}"
        *others, last = dict.fromkeys(str(entry[4][0]) for entry in socket.getaddrinfo(host, None))

        def attempt(ip: str) -> _Reply:
            if nearness(ip) > nearest:
                raise ProtocolError("Its address is nearer than the peer that named it.")
            if address.scheme != "https" and (self.tls_only or (self.token and nearness(ip) != Nearness.LOOPBACK)):
                raise ProtocolError("It has no TLS.")
            target, body = address.copy_with(host=ip, path="/questions"), json.encode(self.question)
            request = client.build_request("POST", target, content=body, headers=headers)
            request.extensions |= {"sni_hostname": host, "trace": self._on_event}
            answer = self._understood(read_answer(client, request, MOST_BYTES, deadline))
            return _Reply(answer, hashlib.sha256(json.encode(structs.replace(answer, peers=[]))).digest(), ip)

        for ip in others:
            with suppress(httpx.ConnectError):
                return attempt(ip)
        return attempt(last)

    def _on_event(self, event: str, _: object) -> None:
        """httpcore tells of each step before it takes it. Those of connecting send nothing of ours."""
        if not event.startswith("connection."):
            self.before_sending()

    def _understood(self, body: bytes) -> Answer:
        try:
            answer = json.decode(body, type=Answer)
        except (DecodeError, UnicodeDecodeError) as error:
            raise ProtocolError(f"Its answer {malformed(error)}") from error
        check_answer(self.question, answer)
        return answer


def _cause(error: Exception) -> str:
    if isinstance(error, httpx.TimeoutException | TimeoutError):
        return "too slow"
    if isinstance(error, ProtocolError):
        return str(error)
    return "its certificate is not in --ca" if "CERTIFICATE_VERIFY_FAILED" in str(error) else "not reachable"
