"""Carrying on under one cap, and placing films that were kept out of training, on real logs."""

import argparse
import logging
import math
import statistics
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from tables import heading, row

import hushrec

DELTA, RUNS_IN_A_SERIES = 1e-5, 12
LOGS = {"MovieLens 1M": "ml-1m", "MovieLens 100K": "ml-100k", "MovieTweetings": "movietweetings-100k"}


def rows_of(folder):
    """Ratings from 1 to 5, and films with their titles and genres."""
    if folder.name == "ml-100k":
        log = pl.read_csv(folder / "u.data", separator="\t", has_header=False)
        lines = [line.split("|") for line in (folder / "u.item").read_text("latin-1").splitlines()]
        films = [(*line[:2], "|".join(f"genre{k}" for k, has in enumerate(line[5:]) if has == "1")) for line in lines]
    else:
        log = pl.read_csv(folder / "ratings.dat", separator=":", has_header=False)[:, ::2]
        films = [line.split("::") for line in (folder / "movies.dat").read_text("latin-1").split("\n") if line]
    log.columns = ["user", "item", "rating", "timestamp"]
    log = log.with_columns((pl.col("rating") / (pl.max("rating") / 5)).clip(1, 5))
    films = pl.DataFrame(films, ["item", "title", "genres"], orient="row").cast({"item": int})
    return log, films.join(log, on="item", how="semi").unique("item", maintain_order=True)


def recall(test, lists):
    hits = test.join(lists.select("user", "item", hit=1), on=["user", "item"], how="left").group_by("user")
    return hits.agg(recall=pl.count("hit") / pl.len().clip(upper_bound=20))["recall"].mean()


def split(log, random, *, by_last=False):
    """A fifth of the people stay out of training, and a fifth of their rows, or their last, is hidden."""
    is_new = pl.Series(random.random(log["user"].max() + 1) < 0.2).gather(log["user"])
    is_last = log.select(pl.col("timestamp").rank("ordinal").over("user") == pl.len().over("user")).to_series()
    hidden = is_last if by_last else pl.Series(random.random(len(log)) < 0.2)
    return log.filter(~is_new), log.filter(is_new & ~hidden), log.filter(is_new & hidden)


def series(log, model, cap, seed, folder):
    """A run afresh with a twelfth of the cap; the last of twelve on the log so far; and one with the whole cap."""
    log = log.filter(pl.col("rating") >= 4) if model == "topn" else log
    train, history, test = split(
        log if model == "mf" else log.drop("rating"), np.random.default_rng(seed), by_last=model == "markov"
    )

    def figure(fitted):
        if model != "mf":
            return recall(test, fitted.recommend(history, 20))
        return math.sqrt(((fitted.predict(history, test)["prediction"] - test["rating"]) ** 2).mean())

    options = {
        "model": model,
        "items": log["item"].unique(),
        "delta": DELTA,
        "scale": (1, 5) if model == "mf" else None,
    }
    account = hushrec.budget(
        Path(tempfile.mkdtemp(dir=folder), "ledger"), new=True, cap=cap, delta=DELTA, plan=RUNS_IN_A_SERIES
    )
    read, last = hushrec.read(train), None
    for number, epsilon in enumerate(account.plan, 1):
        until = train["timestamp"].quantile(number / RUNS_IN_A_SERIES) + 1
        last = hushrec.train(read, epsilon=epsilon, until=until, from_=last, ledger=account.ledger, **options)
    afresh, whole = (
        hushrec.train(read, epsilon=each, ledger=folder / "ledger", **options) for each in (account.plan[0], cap)
    )
    return figure(afresh), figure(last), figure(whole)


def cold(log, films, epsilon, seed, folder):
    """Recall among a tenth of the films: by genre; by features in training; and by features afterwards."""
    random, log = np.random.default_rng(seed), log.filter(pl.col("rating") >= 4).select("user", "item")
    kept_out = films.filter(pl.Series(random.random(len(films)) < 0.1))["item"]
    is_cold, is_new = (
        pl.col("item").is_in(kept_out.implode()),
        pl.Series(random.random(log["user"].max() + 1) < 0.2).gather(log["user"]),
    )
    train, history = log.filter(~is_new, ~is_cold), log.filter(is_new, ~is_cold)
    test = log.filter(is_new, is_cold).join(history, on="user", how="semi")
    genres = films.select("item", pl.col("genres").str.split("|")).explode("genres")
    matches = history.join(genres, on="item").group_by("user", "genres").len().join(genres.filter(is_cold), on="genres")
    by_genre = matches.group_by("user", "item").agg(pl.sum("len")).sort("len", pl.col("item").hash(), descending=True)
    options = {"epsilon": epsilon, "delta": DELTA, "ledger": folder / "ledger"}
    models = [
        hushrec.train(train, items=films, item_features=films, **options),
        hushrec.catalogue(
            hushrec.train(train, items=films.filter(~is_cold), **options), items=films, item_features=films
        ),
    ]
    return [recall(test, by_genre.group_by("user").head(20))] + [
        recall(test, each.recommend(history, 20, only=kept_out)) for each in models
    ]


def means(runs):
    return [statistics.mean(column) for column in zip(*runs, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path, help="the folder of data sets")
    parser.add_argument("--runs", type=int, default=5, help="each on a split of its own")
    options = parser.parse_args()
    logging.getLogger("hushrec").setLevel(logging.ERROR)
    logs, seeds = {name: rows_of(options.raw / folder) for name, folder in LOGS.items()}, range(options.runs)
    with tempfile.TemporaryDirectory() as temporary:
        hushrec.budget((folder := Path(temporary)) / "ledger", new=True)
        heading("log", "model", "cap", "afresh with a twelfth", "last of twelve", "change", "one run with it all")
        cases = [
            ("MovieLens 1M", model, cap)
            for model, caps in {"topn": (1, 2, 5, 10), "mf": (1, 5), "markov": (5,)}.items()
            for cap in caps
        ]
        for name, model, cap in cases + [(name, model, 5) for name in list(LOGS)[1:] for model in ("topn", "mf")]:
            afresh, last, whole = means(series(logs[name][0], model, cap, seed, folder) for seed in seeds)
            row(
                name,
                f"`{model}`",
                str(cap),
                f"{afresh:.3f}",
                f"{last:.3f}",
                f"{last / afresh - 1:+.1%}",
                f"{whole:.3f}",
            )
        heading("log", "epsilon", "by genre", "`train --item-features`", "`catalogue`")
        for name, epsilon in ((name, epsilon) for name in LOGS for epsilon in (1, 5)):
            row(
                name,
                str(epsilon),
                *(f"{x:.3f}" for x in means(cold(*logs[name], epsilon, seed, folder) for seed in seeds)),
            )


if __name__ == "__main__":
    main()
