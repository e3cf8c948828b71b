import csv
import io
import logging
import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from journeys import ring_walks

import hushrec
from hushrec.cli.main import main
from hushrec.data.generated import film_catalogue, film_ratings
from hushrec.models.deep import Schedule
from hushrec.privacy import noise, sampling
from hushrec.recipe import Recipe
from hushrec.trust.federated import simulation as federated
from hushrec.trust.local import simulation as local

RAW = Path(__file__).resolve().parents[2] / "shared" / "data" / "raw"
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # a ledger waits for the disk at every charge


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_ledger(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUSHREC_LEDGER", hushrec.budget(tmp_path_factory.mktemp("session") / "ledger", new=True).ledger)
        yield


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    """Each test runs in an empty folder, with an empty ledger that lies outside it."""
    monkeypatch.chdir(tmp_path)
    logging.getLogger("hushrec").setLevel(logging.NOTSET)
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder:
        hushrec.budget(path := Path(folder, "ledger.sqlite"), new=True)
        monkeypatch.setenv("HUSHREC_LEDGER", str(path))
        yield path


@pytest.fixture(scope="module")
def seeded_noise():
    """Stands in for the secure noise, which has no seed, so that tests of what is learnt cannot fail by chance."""

    drawn, checked = Counter(), Recipe.checked

    def generator(*key):
        drawn[key] += 1
        return np.random.default_rng([*key, drawn[key] - 1])

    def gaussian(shape, deviation):
        return np.rint(generator(*shape, round(deviation)).normal(0, deviation, shape)).astype(np.int64)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Recipe, "checked", lambda **options: drawn.clear() or checked(**options))
        patch.setattr(noise, "gaussian", gaussian)
        patch.setattr(local, "thread_count", lambda: 1)
        patch.setattr(noise, "secure_generator", generator)
        yield


@pytest.fixture(scope="module")
def few_steps():
    """Deep models take two small steps, for tests of anything but what the steps learn."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Schedule, "suiting", lambda *_, **__: Schedule(2, 1 / 32, 1.0, 1e-3))
        patch.setattr(sampling, "_MU_RANGE", (0, 0))  # spares the accountant's search
        yield


@pytest.fixture(scope="module")
def no_masks():
    """Real masks are slow, and other tests show that they change no sum."""
    with pytest.MonkeyPatch.context() as patch:
        run = federated.run
        patch.setattr(federated, "run", lambda *arguments, masks: run(*arguments, masks=False))
        yield


@pytest.fixture(scope="session")
def walks():
    return ring_walks(3000)


@pytest.fixture(scope="session")
def films():
    return film_catalogue(160)


@pytest.fixture(scope="session")
def ratings():
    return film_ratings(4000, 160, mean_length=25)


@pytest.fixture(scope="session")
def crowd():
    """Enough people to randomise one by one."""
    return hushrec.read(film_ratings(150_000, 160, mean_length=15))


@pytest.fixture
def raw():
    if not RAW.exists():
        pytest.skip("the real data sets may not be redistributed, and are not beside this checkout")
    return RAW


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def cli(capfd):
    def run(command):
        capfd.readouterr()
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capfd.readouterr())

    return run
