"""Peers on real sockets, on loopback."""

import json
import re
import socket
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from processes import Process, eventually

import hushrec
from hushrec import InputError, NetworkError
from hushrec.data.catalogue import read_catalogue
from hushrec.data.generated import film_ratings
from hushrec.peers import addresses, canvass, simulation
from hushrec.peers.addresses import Nearness, nearness, origin
from hushrec.peers.book import AddressBook
from hushrec.peers.desk import meet

pytestmark = pytest.mark.filterwarnings("error:http.cookiejar")

LOG = film_ratings(61, 48, mean_length=30).select("user", "item", "rating")
ITEMS = read_catalogue(range(48))
POLICY = 'scale = [1, 5]\nreplacement = "random"\nrate = 0.3\n'
QUESTION = {"scale": [1, 5], "profile": {"1": 5, "2": 1}}


def history(number):
    return dict(LOG.filter(user=number).select(pl.col("item").cast(str), "rating").iter_rows())


def own(number, **options):
    return {"history": history(number), "state": f"peer-{number}", "policy": "policy.toml"} | options


def ask(number=0, **options):
    return hushrec.peer_ask(**own(number, timeout=60) | options)


def url_of(number):
    return eventually(lambda: Path(f"peer-{number}/url").exists() and Path(f"peer-{number}/url").read_text().strip())


@pytest.fixture
def village():
    Path("policy.toml").write_text(POLICY)
    started = []

    def start(peers):
        name = f"village-{len(started)}"
        Path(f"{name}.json").write_text(json.dumps([own(number, port=0, **more) for number, more in peers.items()]))
        started.append(Process(name, f"{Path(__file__).with_name('village.py')} {name}.json").start())
        return started[-1]

    yield start
    for process in started:
        process.kill()
        assert "Traceback" not in process.said()


@pytest.fixture
def impostor():
    """Starts a server that answers every question by calling a function, and notes what it was sent."""
    servers = []

    def start(respond):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                self.server.asked.append((self.headers["Authorization"], json.loads(body)))
                self.send_response(200)
                self.send_header("Set-Cookie", "a=b; max-age")
                self.end_headers()
                respond(self.wfile)

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        server.asked, server.url, server.handle_error = [], f"http://127.0.0.1:{server.server_port}", lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    yield start
    for server in servers:
        server.shutdown()


def saying(**changes):
    answer = {"peer": "impostor", "similarity": 0.5, "mean": 3, "ratings": {}, "peers": []} | changes
    return lambda out: out.write(json.dumps(answer).encode())


def simulated(asker, among):
    """The simulation's predictions for every item, from the profiles that these peers have stored."""
    shown = [
        hushrec.peer_show(**own(number)).profile.select("item", rating="shown", user=pl.lit(number))
        for number in [asker, *among]
    ]
    profiles = hushrec.read(pl.concat(shown)).histories(ITEMS)
    true = hushrec.read(pl.concat(LOG.filter(user=number) for number in [asker, *among])).histories(ITEMS)
    wanted = profiles._replace(starts=np.r_[0, [48] * profiles.people], items=np.arange(48, dtype=np.int32))
    return simulation.predict(true, profiles, wanted._replace(ratings=np.zeros(48, np.float32)), 48, (1, 5), 10)


def test_sixty_peers_give_the_simulations_predictions_and_answer_with_a_third_dead(village):
    doomed = village({number: {} for number in range(41, 61)})
    village({number: {} for number in range(3, 41)})
    village({1: {"peer": [url_of(number) for number in range(3, 32)]}, 2: {"peer": [url_of(n) for n in range(32, 61)]}})
    eventually(lambda: Path("village-2.log").read_text().count("Peers greeted") == 2)
    seeds, everything = [url_of(1), url_of(2)], ITEMS.ids.to_list()

    predicted = ask(about=everything, peer=seeds)
    assert predicted["item"].to_list() == everything
    assert predicted["prediction"].to_numpy() == pytest.approx(simulated(0, range(1, 61)), abs=1e-9)
    assert predicted["peers"].max() == 10
    unseen = predicted.filter(~pl.col("item").is_in(list(history(0))), pl.col("peers") >= 2)
    assert ask(n=3)["item"].to_list() == unseen.sort("prediction", descending=True)["item"][:3].to_list()

    doomed.kill()
    fewer = ask(about=everything)["prediction"].to_numpy()
    assert fewer == pytest.approx(simulated(0, range(1, 41)), abs=1e-9)
    assert fewer != pytest.approx(predicted["prediction"].to_numpy(), abs=1e-3)


def test_slow_dead_and_nonsensical_peers_change_nothing(village, impostor, caplog):
    village({1: {}, 2: {}})
    good, about, never = [url_of(1), url_of(2)], list(range(48)), threading.Event()
    expected = ask(about=about, peer=good)

    def drip(out):
        while not never.wait(0.05):
            out.write(b" ")

    nonsense = [
        *[lambda out: never.wait()] * 20,
        drip,
        lambda out: out.write(b"\xff<html>"),
        lambda out: out.write(b"[" * 10**6),
        lambda out: out.write(b" " * 10**7),
        saying(similarity=50, ratings={"1": 5}),
        saying(similarity=float("nan")),
        saying(ratings={"1": 99}),
        saying(ratings={"1": 5}, mean=-99),
        saying(ratings={"unasked": 5}),
        saying(
            peers=["file:///x", "http://127.0.0.1:1/admin", "", "http://[", good[0].replace("127.0.0.1", "localhost")]
        ),
    ]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        urls = [impostor(respond).url for respond in nonsense] + [f"http://127.0.0.1:{unused.getsockname()[1]}"]
        with caplog.at_level("INFO", "hushrec"):
            assert ask(about=about, peer=urls, timeout=5).equals(expected)
    never.set()
    assert re.search(r"That did not: 2\d: too slow", caplog.text)


def test_a_question_holds_only_part_of_the_obfuscated_profile(village, impostor):
    Path("policy.toml").write_text('scale = [1, 5]\nreplacement = "neutral"\nrate = 1\nsend = 4\nnever = [7, 8]')
    other, rated = impostor(saying(ratings={"9": 5})), dict.fromkeys(range(20), 5)
    predicted = ask(history=rated, about=[9, 8, 30], peer=other.url)
    assert predicted.rows() == [(9, 5, 1), (8, 5, 0), (30, 5, 0)]
    ask(history=rated)
    (_, first), (_, second) = other.asked
    assert (first["items"], second["items"]) == (["30", "9"], None)
    assert first["profile"] == second["profile"]
    assert list(first["profile"].values()) == [3] * 4


def test_a_peer_that_starts_greets_those_it_is_given_and_they_pass_it_on(village):
    village({1: {}})
    village({2: {"peer": url_of(1)}}).wait_for("Peers greeted: 1.")
    ask(0, peer=url_of(1))
    assert sorted(hushrec.peer_list(state="peer-0").select("url", "answered").rows()) == sorted(
        (url_of(number), True) for number in (1, 2)
    )
    assert hushrec.peer_list(state="peer-0", forget=url_of(1))["url"].to_list() == [url_of(2)]


def test_the_profile_is_published_before_it_is_sent_and_not_if_nobody_is_reached(village, impostor, caplog):
    with socket.socket() as unused, pytest.raises(NetworkError, match="not reachable"):  # noqa: PT012
        unused.bind(("127.0.0.1", 0))
        ask(peer=f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert "This is a draft" in hushrec.peer_show(**own(0)).pending
    assert "No formal guarantee" in caplog.text
    runs = []
    ask(peer=impostor(lambda out: (runs.append(hushrec.budget("peer-0/ledger.sqlite").runs), saying()(out))).url)
    assert runs == [1]


def test_a_peer_does_not_count_its_own_answer(village):
    village({1: {}})
    with pytest.raises(NetworkError, match="the only one known is this one"):
        ask(1, peer=url_of(1).replace("127.0.0.1", "localhost"))


def test_a_peer_limits_size_and_rate_and_refuses_nonsense(village):
    Path("shy.toml").write_text(POLICY + "decline = 1")
    village({1: {"questions_a_minute": 12}, 2: {"policy": "shy.toml"}})
    with httpx.Client(trust_env=False, timeout=60) as client:

        def status(number=1, **body):
            return client.post(f"{url_of(number)}/questions", **body).status_code

        assert status(content=bytes(2**21 + 1)) == 413
        for change in ({"scale": [0, 10]}, {"profile": {"1": "x"}}, {"items": ["a"] * 10_001}, {"truth": True}):
            assert status(json=QUESTION | change) == 400
        assert status(content=b"[" * 10**6) == status(content=b"\xff") == 400
        assert [status(json=QUESTION | {"sender": "nonsense"}) for _ in range(6)] == [200] * 5 + [429]
        assert status(2, json=QUESTION) == 403


def test_a_running_peer_withdraws_what_its_owner_adds_to_never(village):
    village({1: {}}).wait_for("Listening")

    def shown():
        return httpx.post(f"{url_of(1)}/questions", json=QUESTION, trust_env=False, timeout=60).json()["ratings"]

    before, item = shown(), next(iter(history(1)))
    Path("policy.toml").write_text(f"{POLICY}never = [{item}]")
    table = hushrec.peer_show(**own(1), refresh=True).profile.drop_nulls("shown")
    assert (
        shown() == dict(zip(table["item"], table["shown"], strict=True)) == {k: before[k] for k in before if k != item}
    )


def test_a_community_with_a_token_and_tls(village, impostor):
    Path("token").write_text("a-long-enough-token\n")
    Path("wrong").write_text("another-long-token")
    guarded = village({number: {"tls": True, "token_file": "token"} for number in (1, 2, 3)})
    urls, plain = [url_of(number) for number in (1, 2, 3)], impostor(saying())
    Path("ca.pem").write_text("".join(Path(f"peer-{number}/certificate.pem").read_text() for number in (1, 2, 3)))
    for options, cause in [({"ca": "ca.pem"}, "3: .*token"), ({"token_file": "token"}, "3: its certificate")]:
        with pytest.raises(NetworkError, match=cause):
            ask(peer=urls, **options)
    with pytest.raises(NetworkError, match="token"):
        ask(token_file="wrong", ca="ca.pem")
    predicted = ask(about=ITEMS.ids.to_list(), peer=plain.url, token_file="token", ca="ca.pem")
    assert predicted["prediction"].to_numpy() == pytest.approx(simulated(0, [1, 2, 3]), abs=1e-9)
    assert plain.asked == []
    with pytest.raises(InputError, match="in the clear"):
        hushrec.peer_serve(**own(4), host="0.0.0.0", url="http://localhost:1", token_file="token")
    with pytest.raises(InputError, match="another process"):
        hushrec.peer_serve(**own(1), port=0)
    guarded.kill()
    with pytest.raises(InputError, match="last served with --token-file and --tls"):
        hushrec.peer_serve(**own(1), port=0)


@pytest.mark.parametrize("teller", ["1.2.3.4", "10.1.2.3", "fe80::1", "64:ff9b::102:304"])
def test_a_peer_named_from_afar_is_not_asked_on_this_machine(village, impostor, teller):
    near, other = impostor(saying()), impostor(saying())
    hushrec.peer_show(**own(0))
    with closing(AddressBook("peer-0")) as book:
        for url in (near.url, near.url.replace("127.0.0.1", "localhost")):
            meet(book, url, teller)
        assert (len(book.known()), book.to_pass_on()) == (2, [])
        for _ in range(3):
            ask(peer=other.url)
        assert (near.asked, list(book.known())) == ([], [other.url])


def test_a_peer_that_is_not_on_this_machine_gets_no_token_and_cannot_name_one_that_is(village, impostor, monkeypatch):
    """The impostor on 127.0.0.1 plays a peer on the internet."""
    real = addresses.nearness
    for module in (addresses, canvass):
        monkeypatch.setattr(module, "nearness", lambda ip: Nearness.PUBLIC if ip == "127.0.0.1" else real(ip))
    near = impostor(saying())
    far = impostor(saying(peers=[near.url.replace("127.0.0.1", "[::ffff:127.0.0.1]")]))
    ask(peer=far.url)
    assert (len(far.asked), near.asked, len(hushrec.peer_list(state="peer-0"))) == (1, [], 2)
    Path("token").write_text("a-long-enough-token")
    with pytest.raises(NetworkError, match="no TLS"):
        ask(token_file="token")
    assert len(far.asked) == 1


def test_all_peers_share_one_deadline(village, impostor, monkeypatch):
    waits, wait, never = [], canvass.wait, threading.Event()
    monkeypatch.setattr(canvass, "wait", lambda work, seconds, how: waits.append(seconds) or wait(work, seconds, how))
    slow = [impostor(lambda out: never.wait()).url for _ in range(3)]
    ask(peer=impostor(saying(peers=slow)).url, timeout=2)
    never.set()
    assert len(waits) >= 2
    assert all(earlier > later for earlier, later in pairwise([2, *waits]))


def test_addresses_are_told_apart_without_being_contacted():
    kinds = {
        Nearness.PUBLIC: ["1.2.3.4", "2a00::1"],
        Nearness.PRIVATE: ["10.1.2.3", "100.64.0.1", "fd00::1"],
        Nearness.LOOPBACK: ["127.9.9.9", "::1", "::ffff:127.0.0.1"],
        Nearness.GIVEN: ["169.254.7.7", "0.0.0.0", "fe80::1", "224.0.0.1"],
    }
    assert {kind: [ip for ips in kinds.values() for ip in ips if nearness(ip) == kind] for kind in Nearness} == kinds
    assert origin("HTTP://LocalHost:8450/") == "http://localhost:8450"
    for url in ("localhost:8450", "http://a/b", "http://a?b", "http://user@a", "ftp://a", "http://a:99999"):
        with pytest.raises(InputError):
            origin(url)


def test_a_flood_of_addresses_crowds_out_nobody():
    with closing(AddressBook("peer")) as book:
        book.give(["http://given"])
        meet(book, "http://10.0.0.1:1", "10.0.0.1")
        for port in range(1, 200):
            meet(book, f"http://10.0.0.2:{port}", "10.0.0.2")
        known = list(book.known())
        assert (len(known), known[0]) == (2 + 64, "http://given")
        assert "http://10.0.0.1:1" in set(known[:3]) & set(book.to_pass_on())


def test_the_commands_and_the_example_in_the_docs(village, cli):
    page = (Path(__file__).parents[2] / "docs" / "peers.md").read_text()
    Path("policy.toml").write_text(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0])
    for number, name in ((1, "theirs.csv"), (2, "history.csv")):
        LOG.filter(user=number).drop("user").write_csv(name)
    other = Process("other", "-m hushrec peer serve theirs.csv --policy policy.toml --state other", "url").start()
    try:
        other.wait_until_ready().wait_for("No formal guarantee")
        Path("wanted.csv").write_text("item\n3\n007\n")
        command = f"peer ask history.csv --policy policy.toml --state me --peer {other.url} --timeout 60"
        assert [row["item"] for row in cli(f"{command} --about wanted.csv").rows] == ["3", "007"]
        assert cli(command).out.startswith("item,rank,score,peers")
        assert "hushrec's own" in cli(f"{command} -o me/list.csv").err
        LOG.write_csv("ratings.csv")
        [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
        exec(example.replace("http://127.0.0.1:8451", other.url), {})
    finally:
        other.kill()
