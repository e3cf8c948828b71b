"""`hushrec risk` on the real sets: linkage, time and memory, its verdict beside `evaluate`, and the peers' policies."""

import argparse
import logging
import statistics
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from metering import metered
from tables import heading, row

import hushrec
from hushrec.peers.obfuscation import decoys, obfuscate
from hushrec.peers.policy import REPLACEMENTS, Obfuscation

# Each with its scale, and the rating that means none.
SETS = {
    "ml-100k/u.data": ((1, 5), None),
    "ml-1m/ratings.dat": ((1, 5), None),
    "ml-latest-small/ratings.csv": ((0.5, 5), None),
    "movietweetings-100k/ratings.dat": ((0, 10), None),
    "goodreads-5pct/interactions.parquet": ((1, 5), 0),
}
RUNS = 3


def setting(result, known, days):
    return next((each for each in result.linkage if (each["known"], each["days"]) == (known, days)), {})


def linkage(raw):
    heading("log", "dates to 14 days", "false matches", "no dates", "order only", "false matches, no dates", "command")
    for name, (_, unrated) in SETS.items():
        result = hushrec.risk(raw / name, unrated=unrated, verdict=False)
        dated, undated = setting(result, 8, 14), setting(result, 8, None)
        with tempfile.TemporaryDirectory() as folder:
            _, seconds, peak, *_ = metered(f"risk {(raw / name).absolute()}", Path(folder))
        row(
            Path(name).parent.name,
            *(dated.get(key) for key in ("reidentified", "false_matches")),
            *(undated[key] for key in ("reidentified", "reidentified_with_order", "false_matches")),
            f"{seconds:.1f} s, {peak / 1e9:.1f} GB",
        )


def gain_kept(log, epsilon, **options):
    figure, plain = ("rmse", "own_mean") if options["model"] == "mf" else ("recall", "popularity")
    runs = [hushrec.evaluate(log, epsilon=epsilon, **options).results for _ in range(RUNS if len(log) < 2e6 else 1)]
    private, best, base = (
        statistics.mean(run[key][figure] for run in runs) for key in ("private", "no_privacy", plain)
    )
    return (private - base) / (best - base)


def verdicts(raw):
    heading("log", "model", "verdict", "with `--items`", "gain kept at half", "at the verdict", "at twice")
    for name, (scale, unrated) in SETS.items():
        log = hushrec.read(raw / name)
        for options in ({"unrated": unrated}, {"unrated": unrated, "scale": scale}):
            verdict = hushrec.risk(log, **options).verdict
            least = verdict.from_epsilon or 30
            kept = (gain_kept(log, least * times, model=verdict.model, **options) for times in (0.5, 1, 2))
            said = (f"{each:g}" if each else "none" for each in (verdict.from_epsilon, verdict.from_epsilon_with_items))
            row(Path(name).parent.name, f"`{verdict.model}`", *(said if verdict.personal else ("no gain", "")), *kept)


def profiles(log, how):
    """What every peer would show, as one log."""
    random, everything = np.random.default_rng(0), np.arange(len(log.items))
    shown = obfuscate(log.histories(log.items), how, len(everything), random)
    parts = [(shown.owners(), shown.items, shown.ratings)]
    for person in range(shown.people if how.hide_items else 0):
        own = shown.between(person, person + 1)
        items, ratings = decoys(own.ratings, np.setdiff1d(everything, own.items), random)
        parts.append((np.full(len(items), person), items, ratings))
    people, items, ratings = map(np.concatenate, zip(*parts, strict=True))
    return pl.DataFrame({"user": log.users.gather(people), "item": log.items.ids.gather(items), "rating": ratings})


def policies(raw):
    log, cases = hushrec.read(raw / "ml-1m/ratings.dat"), {"none": {"replacement": "neutral", "rate": 0}}
    for name, rate in ((name, rate) for name in REPLACEMENTS for rate in (0.3, 0.9)):
        weights = (6, 11, 26, 35, 22) if name == "distribution" else None
        cases[f"`{name}`, rate {rate}"] = {"replacement": name, "rate": rate, "distribution": weights}
    cases["`distribution`, rate 0.3, `hide_items`"] = cases["`distribution`, rate 0.3"] | {"hide_items": True}
    for epsilon in (8, 6, 4, 2):
        cases[f"`randomised_response`, {epsilon} for an item"] = {
            "replacement": "randomised_response",
            "epsilon_per_item": epsilon,
        }
    heading("policy", "8 known: singled out", "ranked first", "16 known: singled out", "ranked first")
    for name, how in cases.items():
        result = hushrec.risk(log, against=profiles(log, Obfuscation(scale=(1, 5), **how)), verdict=False)
        row(name, *(setting(result, known, None)[key] for known in (8, 16) for key in ("reidentified", "ranked_first")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path, help="the folder of the real data sets")
    logging.getLogger("hushrec").setLevel(logging.ERROR)
    for table in (linkage, verdicts, policies):
        table(parser.parse_args().raw)
