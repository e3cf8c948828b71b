"""Rounds and parties that the federated tests share."""

import hashlib
import math
from pathlib import Path

import numpy as np
from processes import Process

import hushrec
from hushrec.fed.wire import Nothing, Run, read_card
from hushrec.privacy import merging
from hushrec.privacy.terms import Table, Terms, choose_grid
from hushrec.trust.federated import device, simulation
from hushrec.trust.federated.messages import open_upload
from hushrec.trust.messages import encode, pack

IDS = sorted(map(str, range(160)))
KEYS = [bytes([number]) * 32 for number in range(1, 6)]
PUBLIC = [merging.public_key_of(key) for key in KEYS]


def terms_for(length=8, sigma=0.0, mergers=PUBLIC[:2], colluders=1, most_devices=2**16, **changes):
    bits, [steps] = choose_grid([sigma], most_devices, len(mergers), colluders)
    fields = {
        "run": b"r" * 32,
        "number": 1,
        "query": "presence",
        "public": hashlib.sha256(pack({})).digest(),
        "tables": (Table("people", 1, length, sigma, steps),),
        "bits": bits,
    }
    return Terms(most_devices=most_devices, mergers=tuple(mergers), colluders=colluders, **fields | changes)


def sent(terms, values):
    """The seals and the remainder of a device whose vector is `values`, in units."""
    words = (np.broadcast_to(values, terms.length) * terms.tables[0].steps).astype(terms.word)
    return open_upload(terms, device.upload(terms, words))


def answers(terms, uploads):
    return [
        merging.merge(terms, merging.unseal(terms, KEYS[PUBLIC.index(key)], [seals[slot] for seals, _ in uploads]))
        for slot, key in enumerate(terms.mergers)
    ]


def summed(terms, uploads):
    remainders = sum((remainder for _, remainder in uploads), device.silence(terms))
    return merging.combine(terms, remainders, answers(terms, uploads))


def recorded_calls(patch, log, **options):
    """The calls of a simulated run whose mergers have `KEYS`."""
    calls, call, run = [], simulation.Course.call, simulation.run
    with patch.context() as patch:
        patch.setattr(
            simulation.Course, "call", lambda own, _, cap: calls.append(call(own, PUBLIC[:2], cap)) or calls[-1]
        )
        patch.setattr(simulation, "run", lambda *arguments, masks: run(*arguments, masks=False))
        hushrec.train(log, trust="federated", **options)
    return calls


class Script:
    """Stands in for the connection, and hands out its news in order."""

    url = host = "the script"

    def __init__(self, news, model=b"", failures=0, **run):
        self.news, self.model, self.failures, self.uploads, self.requests = list(news), model, failures, [], []
        self.run = Run(
            **{"id": b"r" * 32, "model": "mf", "mu_squared": 1.0, "items": IDS, "scale": (1, 5)} | run, unrated=None
        )

    def send(self, method, path, body=None, query=None):
        self.connected = True
        self.requests.append((method, path, len(body or b""), dict(query or {})))
        if path.startswith("/uploads"):
            self.uploads.append(body)
            if len(self.uploads) <= self.failures:
                raise hushrec.NetworkError("down")
        if path == "/news":
            return encode(self.news.pop(0) if self.news else Nothing())
        return self.model if path == "/model" else encode(self.run)

    def hang_up(self):
        self.connected = False


class Deployment:
    """Real processes on loopback, in the test's folder."""

    def __init__(self):
        self.processes, self.mergers, self.server = [], [], None

    def launch(self, name, arguments, ready=None):
        self.processes.append(Process(name, arguments, ready).start())
        return self.processes[-1]

    def merger(self, name, options=""):
        return self.launch(name, f"-m hushrec fed merger --state {name} {options}", "card.json")

    def start(self, options, devices, *, mergers=2, items=range(16)):
        Path("items.csv").write_text("item\n" + "".join(f"{item}\n" for item in items))
        self.tokens = hushrec.fed_tokens(state="server", n=devices)
        self.mergers += [merger.wait_until_ready() for merger in [self.merger(f"merger-{n}") for n in range(mergers)]]
        self.options = f"-m hushrec fed server --state server -o model --items items.csv {options}"
        cards = " ".join(f"--merger {merger.state}/card.json" for merger in self.mergers)
        self.server = self.launch("server", f"{self.options} {cards}", "url").wait_until_ready()

    @property
    def keys(self):
        return [read_card(merger.state / "card.json").key for merger in self.mergers]

    def client_options(self, number, epsilon=math.inf):
        return {
            "state": f"device-{number}",
            "server": self.server.url,
            "ca": "server/certificate.pem",
            "token": self.tokens[number],
            "merger": self.keys,
            "accept_elected": not self.mergers,
            "epsilon": epsilon,
            "delay": 0.4,
            "patience": 60,
        }

    def client(self, number, **changes):
        return hushrec.Client(**self.client_options(number) | changes)

    def stop(self):
        for process in self.processes:
            process.kill()
