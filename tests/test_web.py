"""Calling and listening, against plain sockets on loopback."""

import asyncio
import socket
import threading
from contextlib import suppress

import httpx
import pytest
from starlette.routing import Route

from hushrec import ProtocolError
from hushrec.threads import in_background
from hushrec.web import connections, listening
from hushrec.web.calling import read_answer, trusting


@pytest.fixture
def connection(tmp_path):
    """To a party that echoes what is put."""
    listener, done = listening.Listener(tmp_path, "127.0.0.1", 0, None, None, None), threading.Event()

    async def echo(request):
        return listening.answer(await listening.body_of(request, 100, tmp_path))

    def connect():
        plain = socket.create_connection(("127.0.0.1", httpx.URL(listener.url).port), timeout=60)
        return trusting(listener.certificate).wrap_socket(plain, server_hostname="127.0.0.1")

    serving = in_background(listener.serve, [Route("/", echo, methods=["PUT"])], lambda: asyncio.to_thread(done.wait))
    yield connect
    done.set()
    serving.result()


def test_a_caller_that_piles_up_requests_is_cut_off(connection):
    with connection() as opened, suppress(ConnectionResetError):
        opened.sendall(b"PUT / HTTP/1.1\r\nHost: a\r\n\r\n" * 300 + b"PUT / HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert opened.makefile("rb").read().count(b"200 OK") < 100


@pytest.mark.parametrize("cut", [20, 80, 1000])
@pytest.mark.parametrize(
    "body", [b"Content-Length: 3\r\n\r\nabc", b"Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"]
)
def test_an_offer_of_http_2_is_passed_over(connection, body, cut):
    sent = b"PUT / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n" + body
    sent += b"PUT / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 3\r\n\r\nxyz"
    with connection() as opened:
        for part in filter(None, (sent[:cut], sent[cut:])):
            opened.sendall(part)
        answers = opened.makefile("rb").read().split(b"HTTP/1.1 200 OK")
    assert [answer[-3:] for answer in answers] == [b"", b"abc", b"xyz"]


@pytest.mark.parametrize(
    "start", [b"", b"PUT / HTTP/1.1\r\nHo", b"PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\nabc"]
)
def test_a_request_that_stalls_is_cut_off(connection, monkeypatch, start):
    monkeypatch.setattr(connections, "STALL_SECONDS", 0.2)
    with connection() as opened:
        opened.sendall(start)
        assert opened.makefile("rb").read()[:12] == (b"HTTP/1.1 408" if start.endswith(b"abc") else b"")


@pytest.mark.parametrize(
    ("status", "headers", "body"),
    [
        (302, {"Location": "https:x"}, b""),
        (302, {"Location": "https://xn--/"}, b""),
        (302, {"Location": "/elsewhere"}, b""),
        (200, {}, bytes(101)),
        (400, {}, b"\x1b[2J" * 999),
    ],
)
def test_an_odd_answer_is_a_plain_error(status, headers, body):
    transport = httpx.MockTransport(lambda _: httpx.Response(status, headers=headers, content=iter([body])))
    with httpx.Client(transport=transport) as client, pytest.raises(ProtocolError) as caught:
        read_answer(client, client.build_request("GET", "https://localhost/"), 100)
    assert str(caught.value).isprintable()
