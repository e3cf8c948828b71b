import csv
import io
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import hushrec
from hushrec.cli.main import main
from hushrec.data.generated import film_catalogue, film_ratings
from hushrec.privacy import noise

RAW = Path(__file__).resolve().parents[2] / "shared" / "data" / "raw"


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_ledger(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUSHREC_LEDGER", hushrec.budget(tmp_path_factory.mktemp("session") / "ledger", new=True).ledger)
        yield


@pytest.fixture(autouse=True)
def ledger(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in an empty folder, with an empty ledger that lies outside it."""
    path = tmp_path_factory.mktemp("ledger") / "ledger.sqlite"
    hushrec.budget(path, new=True)
    monkeypatch.setenv("HUSHREC_LEDGER", str(path))
    monkeypatch.chdir(tmp_path)
    logging.getLogger("hushrec").setLevel(logging.NOTSET)
    return path


@pytest.fixture(scope="module")
def seeded_noise():
    """Stands in for the secure noise, which has no seed, so that tests of what is learnt cannot fail by chance."""

    def gaussian(shape, deviation):
        random = np.random.default_rng([*shape, round(deviation)])
        return np.rint(random.normal(0, deviation, shape)).astype(np.int64)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise, "gaussian", gaussian)
        yield


@pytest.fixture(scope="session")
def films():
    return film_catalogue(160)


@pytest.fixture(scope="session")
def ratings():
    return film_ratings(4000, 160, mean_length=25)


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
