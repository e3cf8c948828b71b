"""Models with no privacy of their own, trained on what `hushrec synth` writes and tested on real people."""

import json
import logging
import runpy
import statistics
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from metering import metered
from scipy import sparse
from task_options import task_parser
from threadpoolctl import threadpool_limits

import hushrec

CASES = [
    ("ml1m-topn", "latent", 1, ""),
    ("ml1m-topn", "latent", 5, ""),
    ("ml1m-topn", "latent", 5, "--trust federated"),
    ("ml1m-topn", "gan", 1, ""),
    ("ml1m-topn", "gan", 5, ""),
    ("ml100k-topn", "latent", 5, ""),
    ("ml100k-topn", "gan", 5, ""),
    ("goodreads-topn", "latent", 1, ""),
    ("goodreads-topn", "gan", 1, ""),
    ("ml1m-ratings", "latent", 1, "--scale 1 5"),
    ("ml1m-ratings", "latent", 5, "--scale 1 5"),
    ("ml100k-ratings", "latent", 5, "--scale 1 5"),
    ("ml1m-next", "latent", 5, ""),
]
RIDGE, MOST_ITEMS = 500, 4000


def matrix(rows, items):
    people, users = pd.factorize(rows.user)
    cells = np.ones(len(rows), np.float32), (people, items.get_indexer(rows.item))
    return sparse.csr_matrix(cells, (len(users), len(items))), users


def ease(train, history):
    """Steck's closed form, over the commonest items."""
    kept = np.argsort(-train.getnnz(axis=0))[:MOST_ITEMS]
    inverse = np.linalg.inv((train[:, kept].T @ train[:, kept]).toarray() + RIDGE * np.eye(len(kept), dtype=np.float32))
    scores = history[:, kept] @ (np.eye(len(kept), dtype=np.float32) - inverse / np.diag(inverse))
    scores[history[:, kept].nonzero()] = -np.inf
    return kept[np.argsort(-scores, axis=1)[:, :20]]


def implicit_als(train, history):
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors=32, regularization=10, random_state=0)
        model.fit(train, show_progress=False)
        return model.recommend(np.arange(history.shape[0]), history, N=20, recalculate_user=True)[0]


def figures(task, folder, name):
    output = folder / "output.csv"
    if not folder.name.endswith("topn"):
        options = {"model": "mf", "scale": (1, 5)} if folder.name.endswith("ratings") else {"model": "markov"}
        model = hushrec.train(folder / name, epsilon=np.inf, ledger=folder.parent / "ledger", **options)
        history = folder / "history.csv"
        (model.predict(history, folder / "pairs.csv") if model.scale else model.recommend(history)).write_csv(output)
        return [task.score(folder, output)]
    items, found = pd.Index(pd.read_csv(folder / "items.csv").item), []
    (train, _), (history, users) = (matrix(pd.read_csv(folder / each), items) for each in (name, "history.csv"))
    for lists in (ease(train, history), implicit_als(train, history)):
        columns = {
            "user": users.repeat(20),
            "item": items[lists.ravel()],
            "rank": np.tile(np.arange(1, 21), len(users)),
        }
        pd.DataFrame(columns).to_csv(output, index=False)
        found.append(task.score(folder, output))
    return found


def row(folder, label, results):
    *scores, length, seconds = map(statistics.mean, zip(*results, strict=True))
    cells = [f"{score:.3f}" for score in scores] + [""] * (2 - len(scores))
    print(
        f"| {folder.name} | {label} | {' | '.join(cells)} | {length:.0f} | {f'{seconds:.1f} s' * bool(seconds)} |",
        flush=True,
    )


def measured(task, folder, name, seconds=0):
    return [*figures(task, folder, name), pd.read_csv(folder / name).user.value_counts().median(), seconds]


def main():
    parser = task_parser(__doc__, runs=3)
    parser.add_argument("--only", default="", help="the start of the names of the tasks to run")
    options = parser.parse_args()
    logging.getLogger("hushrec").setLevel(logging.ERROR)
    tasks = runpy.run_path(str(options.tasks))["TASKS"]
    print(f"| task | trained on | EASE, `mf` or `markov` | `implicit` | median length | `synth` |\n{'|---' * 6}|")
    with tempfile.TemporaryDirectory() as temporary:
        hushrec.budget(Path(temporary, "ledger"), new=True)
        for name, method, epsilon, more in (case for case in CASES if case[0].startswith(options.only)):
            task, folder, results = tasks[name], Path(temporary, name), []
            if not folder.exists():
                task.make(folder, options.seed)
                row(folder, "real people", [measured(task, folder, "train.csv")])
            usual = f"--method {method} --epsilon {epsilon} --delta 1e-5 --items items.csv --ledger ../ledger {more}"
            for _ in range(1 if "federated" in more or name.startswith("goodreads") else options.runs):
                (folder / "made.csv").unlink(missing_ok=True)
                seconds = metered(f"synth train.csv -o made.csv --save generator {usual}", folder)[1]
                results.append(measured(task, folder, "made.csv", seconds))
            row(folder, f"`{method}`, epsilon {epsilon}" + ", federated" * ("federated" in more), results)
            if (method, epsilon, more) in (("latent", 5, ""), ("latent", 5, "--scale 1 5")) and name.startswith("ml1m"):
                for size in (20_000, 200_000):
                    out, seconds, peak, *_ = metered(f"synth generator -o made.csv --size {size} --json", folder)
                    rows = json.loads(out)["rows"] / 1e6
                    print(f"  {rows:.1f} million rows at {rows / seconds:.1f} million a second, in {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
