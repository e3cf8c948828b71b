"""A small deployment on one machine: the real server and mergers as processes, and devices as threads."""

import logging
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hushrec import defaults
from hushrec.budgeting import budget
from hushrec.data.generated import film_catalogue, film_ratings
from hushrec.errors import NetworkError
from hushrec.fed.client import Client
from hushrec.fed.roster import fed_tokens
from hushrec.fed.wire import read_card
from hushrec.options import check_whole
from hushrec.privacy.balance import Balance
from hushrec.threads import in_background

_ITEMS, _EPSILON = 40, 20  # a loose budget, since so few people could not afford a strict one
_MOST_DEVICES = 200  # each holds a socket and a file or two, and many systems allow a process 1,024
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class FederatedDemo:
    statement: str
    history: pl.DataFrame
    recommendations: pl.DataFrame
    spent: Balance


def fed_demo(*, devices: int = defaults.DEMO_DEVICES, elect: bool = False) -> FederatedDemo:
    """Train `topn` over TLS on loopback, in a temporary folder, and return what one device ends up with."""
    check_whole("--devices", devices, _MOST_DEVICES, least=4)
    films = film_catalogue(_ITEMS)
    histories = film_ratings(devices, _ITEMS, mean_length=12).select("user", "item", "rating").partition_by("user")
    with tempfile.TemporaryDirectory(prefix="hushrec-demo-") as name, ExitStack() as stack:
        folder = Path(name)
        films.write_csv(folder / "items.csv")
        budget(folder / "ledger.sqlite", new=True)
        helpers = [] if elect else ["merger-1", "merger-2"]
        for helper in helpers:
            stack.enter_context(_party(folder, "merger", helper, "card.json"))
        tokens = fed_tokens(state=folder / "server", n=devices)
        mergers = " ".join(f"--merger {helper}/card.json" for helper in helpers) or "--elect 2"
        options = f"-o model.safetensors --epsilon {_EPSILON} --items items.csv --scale 1 5 --ledger ledger.sqlite"
        stack.enter_context(_party(folder, "server", "server", "url", f"{options} {mergers}"))

        _notes.info("Starting %d devices.", devices)
        url = (folder / "server" / "url").read_text().strip()
        keys = [read_card(folder / helper / "card.json").key for helper in helpers]
        clients = [
            Client(
                state=folder / f"device-{number}",
                server=url,
                ca=folder / "server" / "certificate.pem",
                token=token,
                merger=keys,
                accept_elected=elect,
                epsilon=_EPSILON,
                delay=1 + devices / 200,  # they share one interpreter
                patience=30,
            )
            for number, token in enumerate(tokens)
        ]
        stack.enter_context(_only_own_notes())
        for work in [in_background(client.train, own) for client, own in zip(clients, histories, strict=True)]:
            work.result()
        shown = min(range(devices), key=lambda number: abs(len(histories[number]) - 6))
        client, history = clients[shown], histories[shown].drop("user")
        result = FederatedDemo(
            statement=str(client.model.privacy),
            history=history.join(films, on="item"),
            recommendations=client.recommend(history, 5),
            spent=client.spent(),
        )
        for client in clients:
            client.close()
        return result


@contextmanager
def _party(folder: Path, role: str, state: str, ready: str, options: str = "") -> Iterator[None]:
    """Runs the command that a user would, and passes on what it says of rounds."""
    arguments = shlex.split(f"fed {role} --state {state} --port 0 {options}")
    _notes.info("$ hushrec %s", shlex.join(arguments))
    command = [sys.executable, "-m", "hushrec", *arguments]
    path = os.pathsep.join(map(os.path.abspath, sys.path))  # the child starts in another folder
    with subprocess.Popen(
        command, cwd=folder, stderr=subprocess.PIPE, text=True, env=os.environ | {"PYTHONPATH": path}
    ) as process:
        try:
            said = in_background(_relay, process, state)
            while not (folder / state / ready).exists():
                if process.poll() is not None:
                    raise NetworkError(f"The demo's {role} did not start: {said.result()}")
                time.sleep(0.05)
            yield
        finally:
            process.kill()
            said.result()


def _relay(process: subprocess.Popen[str], name: str) -> str:
    line = ""
    for line in process.stderr or ():
        if line.startswith(("Round", "Listening")):
            _notes.info("%s: %s", name, line.rstrip(), extra={"relayed": True})
    return line


@contextmanager
def _only_own_notes() -> Iterator[None]:
    """Hundreds of devices would each tell of every round."""

    def wanted(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO or hasattr(record, "relayed")

    _notes.addFilter(wanted)
    try:
        yield
    finally:
        _notes.removeFilter(wanted)
