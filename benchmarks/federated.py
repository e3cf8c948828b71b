"""Federated training: the protocol beside Flower's SecAgg+, the simulation's cost, and accuracy beside central."""

import json
import logging
import math
import runpy
import secrets
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from accuracy import figure
from metering import metered
from task_options import task_parser

import hushrec
from hushrec.privacy import merging
from hushrec.privacy.bounding import Cells, add_bounded
from hushrec.privacy.terms import Table, Terms, choose_grid
from hushrec.trust.federated import device
from hushrec.trust.federated.messages import Merge, open_upload, words_in
from hushrec.trust.messages import decode, encode

DEVICES, VALUES = 500, 63_000
CASES = [("ml1m-ratings", "mf"), ("ml1m-topn", "topn")]


def one_round(values=VALUES):
    """CPU seconds and bytes for one device. The server's side includes both mergers, and all three's noise."""
    keys, (bits, [steps]) = [merging.new_private_key() for _ in range(2)], choose_grid([1.0], 2**16, 2, 1)
    tables, mergers = (Table("vector", 1, values, 1.0, steps),), tuple(map(merging.public_key_of, keys))
    terms = Terms(secrets.token_bytes(32), 1, "vector", bytes(32), tables, bits, 2**16, mergers, 1)
    vector = np.random.default_rng(0).normal(size=(1, values)).astype(np.float32)
    total, seals, on_devices, on_server = device.silence(terms), [], 0.0, 0.0
    for _ in range(DEVICES):
        started, words = time.process_time(), device.silence(terms)
        add_bounded(words.reshape(1, -1), Cells.dense(vector), steps)
        message, sent = device.upload(terms, words), time.process_time()
        own_seals, remainder = open_upload(terms, message)
        total += remainder
        seals.append(own_seals)
        on_devices, on_server = on_devices + sent - started, on_server + time.process_time() - sent
    started, answers = time.process_time(), []
    for key, own in zip(keys, zip(*seals, strict=True), strict=True):
        duty = decode(encode(Merge(terms, own)), Merge)
        answers.append(words_in(terms, merging.merge(terms, merging.unseal(duty.terms, key, duty.seals)).tobytes()))
    mean = merging.read(terms, merging.combine(terms, total, answers), DEVICES)["vector"].values / DEVICES
    on_server += time.process_time() - started
    np.testing.assert_allclose(mean, vector / np.linalg.norm(vector), atol=8 * 1.23 / DEVICES)
    return {"device": on_devices / DEVICES, "server": on_server / DEVICES, "bytes": len(message)}


def protocol(flower_python):
    flower = [flower_python, Path(__file__).with_name("flower.py"), str(DEVICES), str(VALUES)]
    runs = [(one_round(), json.loads(subprocess.check_output(flower))) for _ in range(5)]
    print("| for one device | hushrec | Flower | ratio |\n|---|---|---|---|")
    for key, unit, scale in [("device", "ms", 1e3), ("server", "ms", 1e3), ("bytes", "kB", 1e-3)]:
        ours, theirs = (statistics.median(run[side][key] for run in runs) * scale for side in (0, 1))
        print(f"| {key} | {ours:.4g} {unit} | {theirs:.4g} {unit} | {theirs / ours:.3g}x |", flush=True)


def simulation(folder, model, epsilon):
    """The whole command. Memory is the peak sum over its processes."""
    options = f"--model {model} --epsilon {epsilon} --delta 1e-5 --items items.csv --ledger ../ledger -o model --json"
    command = f"train train.csv --trust federated {options}" + (" --scale 1 5" if model == "mf" else "")
    output, seconds, peak, *_ = metered(command, folder)
    facts = json.loads(output)
    traffic = f"{facts['round_trips']} | {facts['upload_bytes'] / 1e6:.2f} MB"
    print(f"| `{model}` | {epsilon:g} | {traffic} | {seconds:.1f} s | {peak / 1e6:,.0f} MB |", flush=True)


def accuracy(task, folder, model, runs):
    logs = hushrec.read(folder / "train.csv"), hushrec.read(folder / "history.csv")
    usual = {"ledger": folder.parent / "ledger", "items": folder / "items.csv"}
    cells = []
    for setting in [{}, {"trust": "federated"}, {"trust": "federated", "dropout": 0.2}]:
        figures = [figure(task, folder, logs, model, 5, **usual, **setting) for _ in range(runs)]
        cells.append(f"{statistics.mean(figures):.4f} ({statistics.stdev(figures) / math.sqrt(runs):.4f})")
    cells += [f"{figure(task, folder, logs, model, math.inf, trust=t, **usual):.4f}" for t in ("central", "federated")]
    print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)


def main():
    parser = task_parser(__doc__, runs=5)
    parser.add_argument("flower", type=Path, help="a Python that has flwr")
    options = parser.parse_args()
    logging.getLogger("hushrec").setLevel(logging.ERROR)
    tasks = runpy.run_path(str(options.tasks))["TASKS"]
    protocol(options.flower)
    with tempfile.TemporaryDirectory() as temporary:
        hushrec.budget(Path(temporary, "ledger"), new=True)
        print("\n| model | epsilon | round trips | upload | time | memory |\n|---|---|---|---|---|---|")
        for name, model in CASES:
            tasks[name].make(Path(temporary, name), options.seed)
            for epsilon in (1, 5, 10, math.inf):
                simulation(Path(temporary, name), model, epsilon)
        print("\n| task | central, 5 | federated | a fifth missing | central, inf | federated |\n" + "|---" * 6 + "|")
        for name, model in CASES:
            accuracy(tasks[name], Path(temporary, name), model, options.runs)


if __name__ == "__main__":
    main()
