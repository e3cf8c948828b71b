import pytest
from parties import PUBLIC, Deployment

import hushrec
from hushrec.fed import client as client_module
from hushrec.fed import reporting


@pytest.fixture
def deployment():
    started = Deployment()
    yield started
    started.stop()
    for process in started.processes:
        assert "Traceback" not in process.said()


@pytest.fixture
def take_part(monkeypatch):
    def run(script, history=None, **options):
        monkeypatch.setattr(client_module, "Caller", lambda *_: script)
        usual = {"state": "device", "server": "https://localhost", "token": "t", "epsilon": 5, "delay": 0.01}
        with hushrec.Client(**usual | {"merger": [key.hex() for key in PUBLIC[:2]]} | options) as client:
            client.train({"0": 5} if history is None else history, wait=False)
            assert not script.connected  # or the server could time what the app does next with the history
            return client

    return run


@pytest.fixture
def unhurried(monkeypatch):
    """The device's clock waits for its work, so that a slow machine cannot turn a vector into zeros."""
    start = reporting.in_background

    def finished(*arguments):
        (work := start(*arguments)).exception()
        return work

    monkeypatch.setattr(reporting, "in_background", finished)
