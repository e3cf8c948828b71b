"""Time hushrec at epsilon 5 beside its peers, in one run. Run it on an otherwise idle machine."""

import argparse
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import peers

import hushrec

HUSHREC = [str(Path(sys.executable).with_name("hushrec"))]
PEER = [sys.executable, peers.__file__]
RIVALS = {"implicit": ["topn", "als", "bloom"], "implicit-knn": ["knn"], "cmfrec": ["mf", "als"], "surprise": ["mf"]}
# A child's peak memory counts its parent's at the fork, so commands start from this small process.
METER = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def call_seconds(work, repeats=5):
    """The median, after one call that loads compiled code."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def process(command, repeats=5):
    """Median seconds, and peak megabytes."""
    meter = [sys.executable, "-c", METER, *map(str, command)]
    runs = [subprocess.run(meter, check=True, capture_output=True, text=True).stdout.split() for _ in range(repeats)]
    return statistics.median(float(run[0]) for run in runs), max(int(run[1]) for run in runs) / 1024


def report(job, ours, peer="", theirs=None, memory=""):
    beside = f"{peer} | {theirs:.2f} s | {theirs / ours:.1f}x" if theirs else " | |"
    print(f"| {job} | {ours:.3f} s{memory and f', {memory:,.0f} MB'} | {beside} |", flush=True)


def fitting(path):
    """From each library's own prepared input. Ours includes the ledger's transaction."""
    log, frame = hushrec.read(path), peers.read(path)
    clicks, usual = hushrec.read(frame[["user", "item"]]), {"epsilon": 5, "items": frame.item.unique()}
    for name, (prepare, fit) in peers.PEERS.items():
        theirs = call_seconds(partial(fit, prepare(frame)), 3)
        data, scale = (clicks, None) if name.startswith("implicit") else (log, (1, 5))
        for model in RIVALS[name]:
            ours = call_seconds(partial(hushrec.train, data, model=model, scale=scale, **usual))
            report(f"fit `{model}`, MovieLens 1M", ours, name, theirs)


def serving(name, frame, model="topn", peer="implicit"):
    """Ten items for everyone in `frame`, from a model that was trained on it."""
    log, matrix = hushrec.read(frame[["user", "item"]]), peers.interactions(frame)
    ours, theirs = hushrec.train(log, model=model, epsilon=5, items=frame.item.unique()), peers.PEERS[peer][1](matrix)
    their_time = call_seconds(partial(theirs.recommend, np.arange(matrix.shape[0]), matrix, N=10), 3)
    report(f"recommend by `{model}`, {name}", call_seconds(partial(ours.recommend, log)), peer, their_time)


def randomising(frame):
    """Every device's report and their sum, at epsilon 4. The peer is handed one item for each person."""
    log, items = hushrec.read(frame[["user", "item"]]), frame.item.unique()
    ours = call_seconds(partial(hushrec.train, log, model="popular", trust="local", epsilon=4, items=items))
    chosen = frame.assign(item=frame.item.factorize()[0]).groupby("user").item.first().tolist()
    theirs = call_seconds(partial(peers.unary_encoding, chosen, len(items), 4.0), 3)
    report("local `popular`, those people and books", ours, "multi-freq-ldpy", theirs)


def whole_processes(movielens, goodreads, folder):
    train, saved = [*HUSHREC, "train", "--epsilon", 5, "-o", folder / "model"], folder / "peer"
    for model, options, names in [("topn", [], ["implicit"]), ("mf", ["--scale", 1, 5], ["cmfrec", "surprise"])]:
        seconds, memory = process([*train, movielens, "--model", model, *options])
        for name in names:
            theirs = process([*PEER, name, movielens, saved], 3)[0]
            report(f"`train --model {model}`, MovieLens 1M", seconds, name, theirs, memory)
    if goodreads:
        seconds, memory = process([*train, goodreads, "--unrated", 0], 3)
        report("`train`, Goodreads", seconds, "implicit", process([*PEER, "implicit", goodreads, saved], 1)[0], memory)
        seconds, memory = process([*HUSHREC, "recommend", folder / "model", goodreads, "-o", folder / "out.csv"], 3)
        report("`recommend`, Goodreads", seconds, memory=memory)
    report("`--help`", process([*HUSHREC, "--help"])[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path, help="holds ml-1m/ratings.dat and goodreads-5pct/interactions.parquet")
    parser.add_argument("--quick", action="store_true", help="leave out Goodreads")
    options = parser.parse_args()
    logging.getLogger("hushrec").setLevel(logging.ERROR)
    goodreads = None if options.quick else options.raw / "goodreads-5pct" / "interactions.parquet"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["HUSHREC_LEDGER"] = hushrec.budget(folder / "ledger", new=True).ledger
        movielens = folder / "ratings.csv"  # the peers cannot read `::` quickly
        rows = (options.raw / "ml-1m" / "ratings.dat").read_text().replace("::", ",")
        movielens.write_text(f"user,item,rating,timestamp\n{rows}")
        print("| job | hushrec | peer | its time | ratio |\n|---|---|---|---|---|")
        fitting(movielens)
        serving("MovieLens 1M", peers.read(movielens))
        serving("MovieLens 1M", peers.read(movielens), "knn", "implicit-knn")
        if goodreads:
            frame = peers.read(goodreads)
            common = frame.item.isin(frame.item.value_counts().index[:10_000])
            tenth = frame[common & (frame.user % 10 == 0)]
            serving("a tenth of Goodreads' people, 10,000 books", tenth)
            randomising(tenth)
        whole_processes(movielens, goodreads, folder)


if __name__ == "__main__":
    main()
