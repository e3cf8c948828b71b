"""The models of order and `hybrid`, through the command line: accuracy, and the time and memory of training."""

import runpy
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from metering import metered
from task_options import task_parser

import hushrec

SIDE_FILES = {"ml1m": ("ml-1m/movies.dat", "ml-1m/users.dat"), "ml100k": ("ml-100k/u.item", "ml-100k/u.user")}


def next_item_tasks(script, seed):
    """With seed s, each person's last s - 1 items are dropped first, so that another one is hidden."""

    def split(rows, random):
        for _ in range(seed - 1):
            rows = script["hide_last"](rows, random)[0]
        return script["hide_last"](rows, random)

    def tweets():
        path = script["RAW"] / "movietweetings-100k" / "ratings.dat"
        rows = pd.read_csv(path, sep="::", engine="python", names=script["COLUMNS"])
        return rows[rows.groupby("user").item.transform("size") >= 3]

    sources = {"ml1m-next": script["ml1m"], "ml100k-next": script["ml100k"], "tweets-next": tweets}
    return {name: script["Task"](rows, split, script["ndcg_at_10"]) for name, rows in sources.items()}


def measure(task, folder, model, epsilon, runs, training="", asking="", label=""):
    if folder.name.endswith("ratings"):
        training, ask = f"{training} --scale 1 5", "predict model history.csv pairs.csv"
    else:
        ask = "recommend model history.csv -n 20"
    usual = f"--model {model} --epsilon {epsilon} --delta 1e-5 --items items.csv --ledger ../ledger"
    results = []
    for _ in range(1 if epsilon == "inf" else runs):
        for stale in ("model", "output.csv"):
            (folder / stale).unlink(missing_ok=True)
        _, seconds, peak, *_ = metered(f"train train.csv -o model {usual} {training}", folder)
        asked = metered(f"{ask} -o output.csv {asking}", folder)[1]
        results.append((task.score(folder, folder / "output.csv"), seconds, peak / 1e6, asked))
    figure, seconds, peak, asked = map(statistics.mean, zip(*results, strict=True))
    each = ", ".join(f"{result[0]:.4f}" for result in results)
    costs = f"{seconds:.1f} s | {peak:,.0f} MB | {asked:.1f} s"
    print(f"| {folder.name}{label} | `{model}` | {epsilon} | {figure:.4f} ({each}) | {costs} |", flush=True)


def hold_out_films(folder, seed):
    """A tenth of the films leaves the training log and the histories, and all of their ratings are to be predicted."""
    train, test, items = (pd.read_csv(folder / f"{name}.csv") for name in ("train", "test", "items"))
    new = np.random.default_rng(seed).choice(items.item, len(items) // 10, replace=False)
    rows = pd.concat([train, test])
    train, test = train[~train.item.isin(new)], rows[rows.item.isin(new)]
    for name, table in {"train": train, "history": train, "test": test, "pairs": test[["user", "item"]]}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return train, test


def genre_baseline(train, test, films):
    """Each person's mean plus an offset for each genre, by least squares with no privacy."""
    if films.suffix == ".dat":
        genres = pd.read_csv(films, sep="::", engine="python", encoding="latin-1", header=None, index_col=0)[2]
        genres = genres.str.get_dummies("|")
    else:
        genres = pd.read_csv(films, sep="|", encoding="latin-1", header=None, index_col=0).iloc[:, 4:]
    means = train.groupby("user").rating.mean()
    offsets = np.linalg.lstsq(genres.loc[train.item], train.rating - train.user.map(means))[0]
    guesses = (test.user.map(means) + genres.loc[test.item].to_numpy() @ offsets).clip(1, 5)
    return np.sqrt(np.mean((guesses - test.rating) ** 2))


def main():
    parser = task_parser(__doc__, runs=3)
    parser.add_argument("--epsilons", nargs="+", default=["1", "5", "10", "inf"])
    parser.add_argument("--models", nargs="+", default=["popular", "markov", "rnn", "gru", "transformer"])
    parser.add_argument("--only", nargs="+", metavar="TASK")
    options = parser.parse_args()
    script = runpy.run_path(str(options.tasks.absolute()))
    tasks = next_item_tasks(script, options.seed) | {
        n: task for n, task in script["TASKS"].items() if n.split("-")[0] in SIDE_FILES
    }
    print("| task | model | epsilon | figure (each run) | training | memory | answering |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        hushrec.budget(Path(temporary, "ledger"), new=True)
        for name in options.only or tasks:
            (task := tasks[name]).make(folder := Path(temporary, name), options.seed)
            if name.endswith("next"):
                for model in options.models:
                    for epsilon in options.epsilons:
                        measure(task, folder, model, epsilon, options.runs)
                continue
            films, people = (script["RAW"] / path for path in SIDE_FILES[name.split("-")[0]])
            sides = f"--item-features {films} --people {people} --encoding latin-1", f"--people {people}"
            for epsilon in options.epsilons:
                measure(task, folder, "mf" if name.endswith("ratings") else "topn", epsilon, options.runs)
                measure(task, folder, "hybrid", epsilon, options.runs, *sides)
            if name.endswith("ratings"):
                baseline = genre_baseline(*hold_out_films(folder, options.seed), films)
                print(f"| {name}, new films | own mean and genres | | {baseline:.4f} | | | |")
                for epsilon in options.epsilons:
                    measure(task, folder, "hybrid", epsilon, options.runs, *sides, label=", new films")


if __name__ == "__main__":
    main()
