"""`--scheduler`, with a real scheduler and workers that are started as the manual says, over TLS on loopback."""

import math
import os
import socket
import subprocess
import sys
from pathlib import Path

import dask
import numpy as np
import polars as pl
import psutil
import pytest
import trustme
from distributed import Client
from parts import assert_bounded_once, assert_same_model, write_parts
from polars.testing import assert_frame_equal
from processes import eventually

import hushrec
from hushrec import defaults
from hushrec.privacy import noise
from hushrec.shards import cluster as clusters
from hushrec.shards import connecting

pytestmark = pytest.mark.usefixtures("few_steps")
EXACT = {"epsilon": math.inf}


class Deployment:
    def __init__(self, folder):
        authority, self._folder, self.workers = trustme.CA(), folder, []
        authority.cert_pem.write_to_path(folder / "ca.pem")
        authority.issue_cert("dask").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
        files = {"ca-file": "ca.pem", "client.cert": "own.pem"}
        self.settings = {f"distributed.comm.tls.{key}": str(folder / name) for key, name in files.items()}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"tls://127.0.0.1:{probe.getsockname()[1]}"
        self.scheduler = self._start("scheduler", "--host", self.address)

    def _start(self, role, *options):
        tls = ["--tls-ca-file", self._folder / "ca.pem", "--tls-cert", self._folder / "own.pem"]
        command = [sys.executable, "-m", "dask", role, *options, *tls, "--no-dashboard"]
        with (self._folder / "said").open("a") as said:
            return subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0"], stderr=said, cwd=self._folder)

    def staff(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        options = [self.address, "--host=127.0.0.1", "--nthreads=1", "--no-nanny", f"--local-directory={self._folder}"]
        self.workers += [self._start("worker", *options) for _ in range(count - len(self.workers))]
        with Client(self.address, timeout=90) as client:
            eventually(lambda: len(client.nthreads()) == count)

    def stop(self):
        for process in (*self.workers, self.scheduler):
            process.kill()
            process.wait()


def deployed(folder):
    deployment = Deployment(folder)
    try:
        with dask.config.set(deployment.settings):
            yield deployment
    finally:
        deployment.stop()


@pytest.fixture(scope="module")
def lasting(tmp_path_factory):
    yield from deployed(tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def doomed(tmp_path_factory):
    yield from deployed(tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def cluster(lasting, monkeypatch):
    monkeypatch.setattr(clusters.Cluster, "shard_bytes", 2**19)
    lasting.staff(2)
    return lasting


@pytest.fixture
def same_noise(monkeypatch):
    """It is drawn in this process, so a worker that drew any would spoil it. `acts` are called by number of draw."""
    acts, draws = {}, []

    def gaussian(shape, deviation):
        draws.append(shape)
        acts.pop(len(draws), int)()
        return np.random.default_rng(0).normal(0, deviation, shape).astype(np.int64)

    monkeypatch.setattr(noise, "gaussian", gaussian)
    return acts


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("parquet", {"model": "topn"}),
        ("csv", {"model": "mf", "scale": (1, 5)}),
        ("ndjson", {"model": "markov"}),
        ("parquet", {"model": "knn", "items": range(100)}),
        ("csv", {"model": "hybrid", "people": pl.DataFrame({"user": range(900), "age": np.arange(900) % 50})}),
    ],
)
def test_models_and_lists_equal_one_machines(cluster, ratings, kind, options):
    write_parts(ratings, "log", kind)
    model = hushrec.train("log", **options, **EXACT)
    assert_same_model(hushrec.train("log", **options, **EXACT, scheduler=cluster.address), model)
    asked = {"people": options.get("people"), "explain": True}
    assert_frame_equal(model.recommend("log", **asked, scheduler=cluster.address), model.recommend("log", **asked))


def test_a_frame_a_log_and_a_client_of_ones_own(cluster, ratings, films):
    model = hushrec.train(ratings, **EXACT)
    with Client(cluster.address, set_as_default=False) as client:
        for data in (ratings, hushrec.read(ratings)):
            assert_same_model(hushrec.train(data, **EXACT, scheduler=client), model)
        assert hushrec.train(ratings, model="perturbed", items=films, epsilon=5, scheduler=client).privacy.delta == 0
        eventually(lambda: not any(client.has_what().values()))
    with pytest.raises(hushrec.NetworkError, match="client is closed"):
        hushrec.train(ratings, epsilon=1, scheduler=client)


@pytest.mark.parametrize("folder", ["run[1]", "rating=1"])
def test_the_working_folders_name_changes_nothing(cluster, ratings, folder, monkeypatch):
    Path(folder).mkdir()
    monkeypatch.chdir(folder)
    write_parts(ratings.drop("rating"), "log")
    assert_same_model(*(hushrec.train("log/*.parquet", **EXACT, scheduler=s) for s in (cluster.address, None)))
    with pytest.raises(hushrec.InputError, match="Cannot read"):
        hushrec.train("", epsilon=1, scheduler=cluster.address)


def test_a_person_in_several_files_is_bounded_once(cluster):
    assert_bounded_once(scheduler=cluster.address)


def test_killing_a_worker_changes_neither_the_model_nor_the_charge(cluster, ratings, same_noise):
    def kill():
        with Client(cluster.address) as client:
            held, pids = client.has_what(), client.run(os.getpid)
        psutil.Process(pids[max(held, key=lambda worker: len(held[worker]))]).kill()

    write_parts(ratings, "log")
    same_noise[4] = kill
    ledgers = [hushrec.budget(name, new=True).ledger for name in ("one", "other")]
    model = hushrec.train("log", epsilon=4, scheduler=cluster.address, ledger=ledgers[0])
    assert sorted(worker.poll() is None for worker in cluster.workers) == [False, True]
    assert_same_model(model, usual := hushrec.train("log", epsilon=4, ledger=ledgers[1]))
    assert (model.balance.runs, model.balance.epsilon_spent) == (1, usual.balance.epsilon_spent)


def test_a_workers_refusal_reaches_the_user_and_spends_nothing(cluster, ratings, cli):
    write_parts(ratings, "log", "csv")
    with Path("log/part-4.csv").open("a") as file:
        file.write("7,8,nine,1\n")
    outcome = cli(f"train log -o model --epsilon 1 --scheduler {cluster.address}")
    assert (outcome.status, hushrec.budget().runs) == (1, 0)
    assert "part-4.csv, line 14" in outcome.err
    assert "Traceback" not in outcome.err


def test_a_worker_must_have_the_same_files_and_version(cluster, ratings, monkeypatch):
    write_parts(ratings, "log")
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "getsize", lambda _: 1)
        with pytest.raises(hushrec.InputError, match="A worker does not find"):
            hushrec.train("log", epsilon=1, scheduler=cluster.address)
    monkeypatch.setattr(hushrec, "__version__", "0.0.1")
    with pytest.raises(hushrec.NetworkError, match="must be the same"):
        hushrec.train("log", epsilon=1, scheduler=cluster.address)
    assert hushrec.budget().runs == 0


def test_a_scheduler_that_cannot_be_reached_spends_nothing(cluster, ratings, cli, monkeypatch):
    monkeypatch.setattr(connecting, "_CONNECTING_SECONDS", 0.5)
    ratings.write_parquet("log.parquet")
    with socket.socket() as deaf, dask.config.set({"distributed.comm.tls.client.cert": None}):
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", cluster.address, "pigeon://127.0.0.1:1", "127.0.0.1"):
            outcome = cli(f"train log.parquet -o model --epsilon 1 --scheduler {address}")
            assert (outcome.status, hushrec.budget().runs, Path("model").exists()) == (1, 0, False)
            assert outcome.err.startswith(f"hushrec: Cannot reach a Dask scheduler at {address}")


def test_a_cluster_with_no_workers_or_that_goes_away_is_an_error(doomed, ratings, same_noise, monkeypatch):
    monkeypatch.setattr(defaults, "PATIENCE", 0.1)
    monkeypatch.setattr(clusters, "_POLL_SECONDS", 0.1)
    doomed.staff(0)
    with monkeypatch.context() as patch:
        patch.setattr(connecting, "_STARTING_SECONDS", 0.2)
        with pytest.raises(hushrec.NetworkError, match="No workers came"):
            hushrec.train(ratings, epsilon=1, scheduler=doomed.address)
    assert hushrec.budget().runs == 0
    doomed.staff(1)
    same_noise[1] = doomed.workers[0].kill
    with pytest.raises(hushrec.NetworkError, match="has had no workers"):
        hushrec.train(ratings, epsilon=1, scheduler=doomed.address)
    doomed.workers[0].wait()
    doomed.staff(1)
    same_noise[2] = doomed.scheduler.kill
    with pytest.raises(hushrec.NetworkError, match="no longer answers"):
        hushrec.train(ratings, epsilon=1, scheduler=doomed.address)


SCRIPT = """
import psutil, hushrec
from hushrec.privacy import noise

def look(*arguments, gaussian=noise.gaussian):
    noise.gaussian, everyone = gaussian, [psutil.Process(), *psutil.Process().children()]
    assert {c.laddr.ip for own in everyone for c in own.net_connections()} == {"127.0.0.1"}
    assert all(" tls://" in " ".join(own.cmdline()) for own in everyone[1:])
    print(*(own.pid for own in everyone[1:]))
    for worker in everyone[1:]:
        worker.kill()
    return gaussian(*arguments)

hushrec.train("log", epsilon=1)
noise.gaussian = look
hushrec.train("log", epsilon=1, scheduler="local", output="model")
assert not psutil.Process().children()
next(abandoned := hushrec.load("model").recommend_in_parts("log", scheduler="local"))
"""


def test_a_local_cluster_replaces_workers_runs_no_script_twice_and_leaves_nothing(ratings, tmp_path):
    write_parts(ratings, "log")
    Path("script.py").write_text(SCRIPT)
    (temporary := tmp_path / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary), "NUMBA_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "script.py"], env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert all("has no workers" in line for line in done.stderr.splitlines())
    assert len(done.stdout.split()) == 2
    assert (hushrec.budget().runs, len(hushrec.load("model").catalogue) > 50) == (2, True)
    assert not list(temporary.iterdir())


def test_a_command_that_is_told_to_end_leaves_nothing(ratings, tmp_path):
    hushrec.train(ratings, epsilon=1, output="model")
    (temporary := tmp_path / "temporary").mkdir()
    command = [
        sys.executable,
        "-m",
        "hushrec",
        "recommend",
        "model",
        "-",
        "-o",
        temporary / "lists",
        "--scheduler=local",
    ]
    with psutil.Popen(command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": str(temporary)}) as process:
        workers = eventually(process.children)
        eventually(lambda: list(temporary.glob("*/dask-scratch-space/worker-*")))
        process.terminate()
    assert process.returncode == 143
    assert not list(temporary.iterdir())
    assert not any(worker.is_running() for worker in workers)
