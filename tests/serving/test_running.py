"""The real command: its spec, its workers, new model files, and what it leaves behind."""

import asyncio
import errno
import hashlib
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections import Counter

import httpx
import psutil
import pytest
import trustme
from openapi_spec_validator import validate
from processes import eventually
from services import FORMATS, MF, TOKEN, TOPN, running

import hushrec
from hushrec.serving import editions
from hushrec.threads import in_background

ASKED = {"history": [{"item": "0", "rating": 5}, {"item": "a-secret-item", "rating": 4}], "n": 3}


def answer_of(path):
    return tuple(hushrec.load(path).recommend(ASKED["history"], 3)["item"])


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def workers_of(service):
    return [own for own in psutil.Process(service.process.pid).children() if "spawn_main" in " ".join(own.cmdline())]


def count(service, series):
    lines = service.client.get("/metrics").text.splitlines()
    return next((float(line.split()[-1]) for line in lines if line.startswith(series)), 0)


@pytest.mark.parametrize("path", [MF, FORMATS / "hybrid-topn-2.safetensors"], ids=lambda path: path.stem)
def test_the_service_keeps_to_its_own_spec(path, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    # A request may fit the schema and not the model, as when a rating is off its scale.
    (tmp_path / "schemathesis.toml").write_text(
        'checks.positive_data_acceptance.expected-statuses = ["2xx", 404, 413, 422]\n'
        "checks.negative_data_rejection.expected-statuses = [400, 401, 404, 405, 413, 422]"
    )
    with running(tmp_path, path, "--token-file", "token") as service:
        validate(service.client.get("/openapi.json").json())
        options = (
            f"run {service.url}/openapi.json --checks all --phases coverage,fuzzing -n 25 --generation-deterministic"
        )
        command = [sys.executable, "-m", "schemathesis.cli", *options.split(), "-H", f"Authorization: Bearer {TOKEN}"]
        done = subprocess.run(
            [*command, "--suppress-health-check", "all"],
            capture_output=True,
            text=True,
            env=os.environ | {"NO_PROXY": "*"},
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
        service.client.headers["Authorization"] = f"Bearer {TOKEN}"
        assert count(service, 'hushrec_requests_total{path="/recommend",status="200"}') > 10


def test_workers_take_up_good_files_and_refuse_bad_ones_without_dropping_a_request(tmp_path, ratings):
    model, stop, seen = tmp_path / "model", threading.Event(), Counter()
    shutil.copy(TOPN, model)
    hushrec.train(ratings, epsilon=float("inf"), output="open")

    def ask(url):
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
            while not stop.wait(0.01):
                answer = client.post(
                    "/recommend", json=ASKED, headers={"Connection": "close"} if seen.total() % 2 else {}
                )
                seen[tuple(entry["item"] for entry in answer.raise_for_status().json()["items"])] += 1

    with running(tmp_path, model, "--workers", 2) as service:
        asking, refused = in_background(ask, service.url), 'hushrec_reloads_total{outcome="refused"}'
        eventually(lambda: len(list(service.temporary.glob("*/counter_*"))) == 2 and seen)
        model.write_bytes(MF.read_bytes())  # in place, as `cp` does
        eventually(lambda: count(service, 'hushrec_reloads_total{outcome="taken"}') == 2 and answer_of(MF) in seen)
        flipped = TOPN.read_bytes()[:-1] + b"?"
        for number, bad in enumerate(
            [flipped, (FORMATS / "gan-likes-2.safetensors").read_bytes(), (tmp_path / "open").read_bytes(), None], 1
        ):
            model.unlink() if bad is None else model.write_bytes(bad)
            eventually(lambda number=number: count(service, refused) >= 2 * number)
            assert service.client.get("/health").json() == {
                "status": "ok",
                "model_sha256": digest(MF),
                "private": True,
                "stale": True,
            }
        stop.set()
        asking.result()
        assert set(seen) == {answer_of(TOPN), answer_of(MF)}
        assert count(service, 'hushrec_requests_total{path="/recommend",status="200"}') == seen.total()
        assert all(words in service.said() for words in ("checksum", "makes up people", "NOT PRIVATE", "no model file"))

        next(service.temporary.glob("*/model")).unlink()  # as a sweep would
        eventually(lambda: list(service.temporary.glob("*/model")))
        for worker in workers_of(service):
            worker.suspend()
        time.sleep(1)  # so that they die with a health check under way
        for worker in workers_of(service):
            worker.kill()
        with httpx.Client(base_url=service.url, timeout=90, trust_env=False) as client:
            assert client.get("/model").content == MF.read_bytes()
            shutil.copy(TOPN, model)
            eventually(lambda: client.get("/health").json()["model_sha256"] == digest(TOPN))
            assert client.get("/health").json()["stale"] is False
        workers = workers_of(service)
        assert "was replaced" in service.said()
        service.process.kill()
        eventually(lambda: all(not own.is_running() or own.status() == psutil.STATUS_ZOMBIE for own in workers))


def test_it_keeps_no_history_and_leaves_nothing_behind(tmp_path):
    with running(tmp_path, TOPN) as service:
        assert service.url.startswith("http://127.0.0.1:")
        service.client.get("/health")
        before = psutil.Process(service.process.pid).io_counters().write_bytes if sys.platform == "linux" else None
        large = {"history": ASKED["history"] * 5000}
        statuses = [
            service.client.post("/recommend", json=body).status_code for body in (ASKED, large, {"a-secret-item": 1})
        ]
        assert [*statuses, service.client.get("/similar?item=a-secret-item").status_code] == [200, 200, 422, 404]
        assert before is None or psutil.Process(service.process.pid).io_counters().write_bytes == before
        assert not any(b"a-secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        with socket.create_connection(("127.0.0.1", httpx.URL(service.url).port), timeout=60) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\nHost: a\r\nLong: " + b"a" * 66_000)
            assert b"headers are larger" in connection.makefile("rb").read()
        service.process.send_signal(signal.SIGHUP)
        service.process.wait(60)
    assert service.process.returncode == 0
    assert len(service.said().splitlines()) == 1
    assert list(service.temporary.iterdir()) == []


def test_a_worker_that_finds_no_good_copy_does_not_start_on_a_model_that_is_not_private(tmp_path, ratings):
    hushrec.train(ratings, epsilon=float("inf"), output="open")
    with pytest.raises(hushrec.InputError, match="NOT PRIVATE"):
        editions.Editions(tmp_path / "open", tmp_path / "swept", private_only=True)


def test_a_good_file_is_tried_again_after_a_passing_error(tmp_path, monkeypatch):
    shutil.copy(TOPN, "model")
    own, outcomes, failures = editions.Editions(tmp_path / "model", tmp_path / "own"), [], iter(range(3))

    def load(path):
        if next(failures, None) is not None:
            raise OSError(errno.EMFILE, "Too many open files")
        return hushrec.load(path)

    async def follow():
        following = asyncio.create_task(own.follow(outcomes.append))
        await asyncio.to_thread(eventually, lambda: "taken" in outcomes)
        following.cancel()

    monkeypatch.setattr(editions, "load", load)
    monkeypatch.setattr(editions, "POLL_SECONDS", 0.001)
    shutil.copy(MF, "model")
    asyncio.run(follow())
    assert (outcomes, own.stale, own.current.sha256) == (["refused", "taken"], False, digest(MF))


def test_a_script_that_trains_and_serves_over_tls_is_charged_once(tmp_path, ratings):
    ratings.write_parquet("ratings.parquet")
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("tls.pem")
    (tmp_path / "script.py").write_text(
        "import logging, hushrec\nlogging.basicConfig(level=logging.INFO)\n"
        "model = hushrec.train('ratings.parquet', epsilon=5)\n"
        "hushrec.serve(model, port=0, workers=2, tls_cert='tls.pem', tls_key='tls.pem')"
    )
    authority.configure_trust(trusted := ssl.create_default_context())
    with running(tmp_path, program=["script.py"]) as service:
        answer = httpx.post(f"{service.url}/recommend", json=ASKED, verify=trusted, timeout=120, trust_env=False)
        assert len(answer.json()["items"]) == 3
    assert (hushrec.budget().runs, service.process.returncode, list(service.temporary.iterdir())) == (1, 0, [])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("nothing", "no model file"),
        ("short", "short is damaged"),
        (f"{FORMATS}/latent-likes-2.safetensors", "makes up people"),
        (f"{TOPN} --workers 0", "--workers"),
        (f"{TOPN} --port 70000", "--port"),
        (f"{TOPN} --port TAKEN", "another --port"),
        (f"{TOPN} --token-file short", "16 to 256"),
        (f"{TOPN} --tls-key short", "go together"),
    ],
)
def test_it_says_why_it_cannot_start(arguments, words, cli, tmp_path):
    (tmp_path / "short").write_bytes(TOPN.read_bytes()[:500])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli(f"serve {arguments.replace('TAKEN', str(taken.getsockname()[1]))}")
    assert done.status == 1
    assert words in done.err
