"""Put one question to many peers at once, and to the peers that they name, all within one time-out."""

import socket
import ssl
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field

import httpx
from msgspec import DecodeError, json

from hushrec.errors import InputError, ProtocolError
from hushrec.peers.addresses import AddressBook, Nearness, nearness, origin
from hushrec.peers.exchange import check_answer
from hushrec.peers.messages import MOST_BYTES, Answer, Question
from hushrec.threads import in_background
from hushrec.web.calling import Refusal, read_answer

_PEERS_REFUSALS = (401, 403, 429)  # a peer that gives one of these is alive, and is not forgotten


@dataclass
class Outcome:
    answers: list[Answer] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Canvass:
    """With a `token` or `tls_only`, nothing is sent in the clear, except the token within this machine."""

    question: Question
    token: str | None
    trusted: ssl.SSLContext
    tls_only: bool
    timeout: float
    most_peers: int

    def run(self, book: AddressBook, own_id: str) -> Outcome:
        deadline, waiting = time.monotonic() + self.timeout, book.known()
        asked, named, outcome = {self.question.sender}, {}, Outcome()
        running: dict[Future[tuple[Answer, Nearness]], str] = {}
        answered, failed = [], []
        while True:
            for url in [url for url in waiting if url not in asked][: self.most_peers + 1 - len(asked)]:
                asked.add(url)
                running[in_background(self._ask, url, waiting[url], deadline)] = url
            done = wait(running, max(deadline - time.monotonic(), 0), FIRST_COMPLETED).done
            for work in done:
                url = running.pop(work)
                try:
                    answer, teller = work.result()
                except (OSError, UnicodeError, httpx.HTTPError, ProtocolError) as error:
                    outcome.failures[_cause(error)] += 1
                    failed += [] if isinstance(error, Refusal) and error.status in _PEERS_REFUSALS else [url]
                    continue
                answered.append(url)
                if answer.peer != own_id and not any(_same(answer, other) for other in outcome.answers):
                    outcome.answers.append(answer)
                for other in filter(None, map(_origin_or_none, answer.peers)):
                    if other not in waiting and other != self.question.sender:
                        waiting[other] = named[other] = min(teller, Nearness.LOOPBACK)
            if not done or time.monotonic() >= deadline:
                break
        outcome.failures += Counter({"too slow": len(running)})
        book.learn(named)
        book.record(answered, [*failed, *running.values()])
        return outcome

    def _ask(self, url: str, nearest: Nearness, deadline: float) -> tuple[Answer, Nearness]:
        """The name is looked up here and the connection made by number, so the address checked is the one used."""
        address = httpx.URL(url)
        host, headers = address.raw_host.decode(), {"Host": address.netloc.decode(), "Content-Type": "application/json"}
        if self.token is not None:
            headers["Authorization"] = f"Bearer {self.token}"
        *others, last = dict.fromkeys(str(entry[4][0]) for entry in socket.getaddrinfo(host, None))

        def attempt(ip: str) -> tuple[Answer, Nearness]:
            if nearness(ip) > nearest:
                raise ProtocolError("Its address is nearer than the peer that named it.")
            if address.scheme != "https" and (self.tls_only or (self.token and nearness(ip) != Nearness.LOOPBACK)):
                raise ProtocolError("It has no TLS.")
            with httpx.Client(verify=self.trusted, trust_env=False, timeout=self.timeout) as client:
                target, body = address.copy_with(host=ip, path="/questions"), json.encode(self.question)
                request = client.build_request("POST", target, content=body, headers=headers)
                request.extensions["sni_hostname"] = host
                return self._understood(read_answer(client, request, MOST_BYTES, deadline)), nearness(ip)

        for ip in others:
            with suppress(httpx.ConnectError):
                return attempt(ip)
        return attempt(last)

    def _understood(self, body: bytes) -> Answer:
        try:
            answer = json.decode(body, type=Answer)
        except (DecodeError, UnicodeDecodeError) as error:
            raise ProtocolError("Its answer is malformed.") from error
        check_answer(self.question, answer)
        return answer


def _same(one: Answer, other: Answer) -> bool:
    """By content too, so that nobody can silence a peer by taking its name."""
    return (one.peer, one.similarity, one.mean, one.ratings) == (
        other.peer,
        other.similarity,
        other.mean,
        other.ratings,
    )


def _origin_or_none(url: str) -> str | None:
    with suppress(InputError):
        return origin(url)
    return None


def _cause(error: Exception) -> str:
    if isinstance(error, httpx.TimeoutException | TimeoutError):
        return "too slow"
    if isinstance(error, ProtocolError):
        return str(error)
    return "its certificate is not trusted" if "CERTIFICATE_VERIFY_FAILED" in str(error) else "not reachable"
