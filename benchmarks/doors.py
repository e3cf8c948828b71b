"""Each feature through the command line, Python and HTTP, on logs of usual and awkward shapes, beside peers."""

import argparse
import logging
import os
import statistics
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import crowds
import httpx
import numpy as np
import peers
import polars as pl
from metering import HUSHREC, metered
from serving import ours as served
from tables import heading, row

import hushrec

PEER = (sys.executable, peers.__file__)
PATIENCE = 100  # seconds, for a peer
TRAIN = "train log.csv --epsilon 5"
# Each has the arguments of a peer that does the same job, if any does.
COMMANDS = {
    "`train`": (f"{TRAIN} -o topn", "implicit log.csv implicit.npz"),
    "`train`, `mf`": (f"{TRAIN} --model mf --scale 1 5 -o mf", "cmfrec log.csv peer"),
    "`train`, `als`": (f"{TRAIN} --model als -o other", "implicit log.csv implicit.npz"),
    "`train`, `knn`": (f"{TRAIN} --model knn -o other", "implicit-knn log.csv peer"),
    "`train`, `bloom`": (f"{TRAIN} --model bloom -o other", "implicit log.csv implicit.npz"),
    "`train`, `markov`": (f"{TRAIN} --model markov -o other", None),
    "`train`, `popular`": (f"{TRAIN} --model popular -o other", None),
    "`recommend`": ("recommend topn log.csv -o lists.csv", "recommend log.csv implicit.npz"),
    "`recommend`, `mf`, `--explain`": ("recommend mf log.csv --explain -o lists.csv", None),
    "`recommend`, one history": ("recommend topn one.csv", None),
    "`predict`": ("predict mf log.csv log.csv -o scores.csv", None),
    "`evaluate`": ("evaluate log.csv --epsilon 5", None),
    "`risk --no-verdict`": ("risk log.csv --no-verdict", None),
    "`synth`": ("synth log.csv --epsilon 5 -o made.csv", None),
}
FIRST_RUNS = ["`train`", "`recommend`", "`train`, `mf`", "`synth`"]
READING = "import hushrec; hushrec.read('log.csv')"


def logs(raw):
    usual = partial(crowds.ratings, seed=7)
    small = pl.read_csv(raw / "ml-latest-small" / "ratings.csv").rename({"userId": "user", "movieId": "item"})
    yield "small", small.with_columns(pl.col("rating").ceil())
    yield "large", usual(5_000_000, 100_000, 30_000)
    wide = usual(3_000_000, 60_000, 20_000)
    yield (
        "a million items",
        wide.with_columns(item=pl.when(pl.row_index() % 3 > 0).then("item").otherwise(pl.row_index())),
    )
    whale = usual(1_000_000, 1, 20_000, seed=8).with_columns(
        user=pl.lit(-1, pl.Int64), item=pl.row_index().cast(int) % 500_000
    )
    yield "a person of a million rows", pl.concat([usual(1_000_000, 20_000, 20_000), whale])
    yield (
        "long ids",
        usual(1_000_000, 20_000, 20_000).with_columns(pl.col("user", "item").cast(str).str.pad_start(200, "x")),
    )


def time_commands(folder, names, results, environment=None):
    known = {}
    for name in names:
        command, peer = COMMANDS[name]
        run = metered(command, folder, HUSHREC, environment)
        if peer and peer not in known:
            known[peer] = metered(peer, folder, PEER, patience=PATIENCE).seconds
        ratio = f", {'over ' * (known[peer] == PATIENCE)}{known[peer] / run.seconds:.1f}x" if peer else ""
        results.setdefault(name, []).append(f"{run.seconds:.1f} s, {run.peak / 1e9:.1f} GB{ratio}")
        print(name, results[name][-1], file=sys.stderr)


def call_ms(work):
    count, _ = (timer := timeit.Timer(work)).autorange()
    return statistics.median(timer.repeat(3, count)) / count * 1e3


def time_calls(folder, one, results):
    model, rated = hushrec.load(folder / "topn"), hushrec.load(folder / "mf")
    history, item = dict(zip(one["item"], one["rating"], strict=True)), model.catalogue.ids[0]
    calls = {
        "Python: `recommend`, one history": partial(model.recommend, history),
        "Python: `predict`, ten items": partial(rated.predict, history, list(history)[:10]),
        "Python: `similar`": partial(model.similar, item),
        "Python: `load`": partial(hushrec.load, folder / "topn"),
    }
    for name, call in calls.items():
        call()
        results.setdefault(name, []).append(f"{call_ms(call):.2f} ms")
    started, body = (
        time.perf_counter(),
        {"history": [{"item": item, "rating": stars} for item, stars in history.items()]},
    )
    with served(folder / "topn") as (process, url), httpx.Client(base_url=url, trust_env=False) as client:
        start = f"{time.perf_counter() - started:.1f} s, {process.memory_info().rss / 1e9:.1f} GB"
        results.setdefault("HTTP: `serve` is ready", []).append(start)
        for path, sent in {"recommend": body, "similar": {"item": item}}.items():
            milliseconds = call_ms(lambda: client.post(path, json=sent).raise_for_status())  # noqa: B023
            results.setdefault(f"HTTP: `/{path}`, with httpx's own time", []).append(f"{milliseconds:.1f} ms")


def time_one_history(raw):
    """The peer is handed its own sparse row, and works out the person's factors from it, as hushrec does."""
    rows = (raw / "ml-1m" / "ratings.dat").read_bytes().replace(b"::", b",")
    log = pl.read_csv(rows, has_header=False, new_columns=["user", "item", "rating", "timestamp"])
    frames = log.filter(pl.col("user") % 60 == 0).partition_by("user")
    forms = {
        "a list": [frame["item"].to_list() for frame in frames],
        "a dict": [dict(zip(frame["item"], frame["rating"], strict=True)) for frame in frames],
        "a Polars frame": frames,
        "a pandas frame": [frame.to_pandas() for frame in frames],
    }
    heading("model", *forms)
    for name in ("topn", "mf", "knn", "markov"):
        scale = (1, 5) if name == "mf" else None
        model = hushrec.train(log, model=name, epsilon=5, scale=scale, items=log["item"].unique())
        each = (call_ms(partial(call_each, model.recommend, histories)) for histories in forms.values())
        row(f"`{name}`", *(f"{milliseconds / len(frames):.2f} ms" for milliseconds in each))
    theirs = peers.fit_implicit(matrix := peers.interactions(log.to_pandas()))
    own_rows = [matrix[number] for number in np.arange(59, matrix.shape[0], 60)]
    milliseconds = call_ms(partial(call_each, partial(theirs.recommend, 0, recalculate_user=True), own_rows))
    print(f"\nimplicit's ALS takes {milliseconds / len(own_rows):.2f} ms.")


def call_each(work, inputs):
    for each in inputs:
        work(each)


def main(raw, only, folder):
    os.environ["HUSHREC_LEDGER"] = hushrec.budget(folder / "ledger", new=True).ledger
    results, first_runs, titles = {}, {}, []
    for title, log in logs(raw):
        if only and title not in only:
            continue
        log.write_csv(folder / "log.csv")
        (one := log.filter(pl.col("user") == log["user"][0]).head(100)).write_csv(folder / "one.csv")
        if not titles:
            uncompiled = os.environ | {"NUMBA_CACHE_DIR": str(folder / "compiled")}
            time_commands(folder, FIRST_RUNS, first_runs, uncompiled)
            call_each(lambda pair: metered(pair[0], folder), COMMANDS.values())
        titles.append(title)
        reading = metered("", folder, (sys.executable, "-c", READING))
        results.setdefault("starting, and reading the log", []).append(f"{reading.seconds:.1f} s")
        time_commands(folder, COMMANDS, results)
        time_calls(folder, one, results)
    for columns, table in ((titles, results), ([f"first run, {titles[0]}"], first_runs)):
        heading("job", *columns)
        for name, cells in table.items():
            row(name, *cells)
    time_one_history(raw)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path, help="the folder of the real data sets")
    parser.add_argument("--only", nargs="+", metavar="LOG", help="some of the logs, by their columns' titles")
    logging.getLogger("hushrec").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as temporary:
        main(**vars(parser.parse_args()), folder=Path(temporary))
