"""The models of ratings and likes under every trust that they take: accuracy, and the costs of the whole command."""

import json
import logging
import math
import runpy
import statistics
import tempfile
from pathlib import Path

import pandas as pd
from accuracy import figure
from metering import metered
from task_options import task_parser

import hushrec
from hushrec.data.generated import film_ratings
from hushrec.models.registry import RECOMMENDERS

EPSILONS = {"ml1m-ratings": 5, "ml1m-topn": 5, "goodreads-topn": 4, "million-ratings": 4, "million-topn": 4}


def is_plain(kind):
    """The others need order or attributes, and `deep.py` measures them."""
    return not (kind.reads_order or kind.reads_attributes)


def generated_tasks(script, seed):
    """A million people, who rate about ten of 200 items each."""

    def million():
        return film_ratings(1_000_000, 200, mean_length=12, seed=seed).to_pandas()[["user", "item", "rating"]]

    task = script["Task"]
    return {
        "million-ratings": task(million, script["hide_ratings"], script["rmse"]),
        "million-topn": task(lambda: script["liked"](million()), script["hide_users"](10_000), script["recall_at_20"]),
    }


def plain_baselines(task, folder):
    """Each person's own mean, and then with item biases, with no privacy."""
    train, pairs = pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "pairs.csv")
    biases = pd.Series(0.0, train.item.unique())
    for name, steps in (("own mean", 0), ("item biases", 5)):
        for _ in range(steps + 1):
            own = (train.rating - train.item.map(biases)).groupby(train.user).mean()
            if steps:
                left = (train.rating - train.user.map(own)).groupby(train.item)
                biases = left.sum() / (left.size() + 5)
        guess = pairs.user.map(own).fillna(train.rating.mean()) + pairs.item.map(biases).fillna(0)
        pairs.assign(prediction=guess.clip(1, 5)).to_csv(folder / "output.csv", index=False)
        print(f"| {folder.name} | {name} | | {task.score(folder, folder / 'output.csv'):.4f} | | | | |", flush=True)


def row(task, folder, logs, model, trust, runs):
    epsilon, usual = EPSILONS[folder.name], {"ledger": folder.parent / "ledger", "items": folder / "items.csv"}
    figures = [figure(task, folder, logs, model, epsilon, trust=trust, **usual) for _ in range(runs)]
    reference = f"{figure(task, folder, logs, model, math.inf, **usual):.4f}" if trust == "central" else ""
    options = f"--model {model} --trust {trust} --epsilon {epsilon} --delta 1e-5 --items items.csv --ledger ../ledger"
    scale = " --scale 1 5" if folder.name.endswith("ratings") else ""
    output, seconds, peak, *_ = metered(f"train train.csv -o model --json {options}{scale}", folder)
    mean = f"{statistics.mean(figures):.4f} ({statistics.stdev(figures) / math.sqrt(runs):.4f})"
    costs = f"{seconds:.1f} s | {peak / 1e6:,.0f} MB | {json.loads(output).get('upload_bytes', '')}"
    print(f"| {folder.name} | `{model}` | {trust} | {mean} | {reference} | {costs} |", flush=True)


def main():
    parser = task_parser(__doc__, runs=5)
    parser.add_argument("--only", nargs="+", choices=EPSILONS, default=list(EPSILONS), metavar="TASK")
    parser.add_argument("--trusts", nargs="+", default=["central", "federated", "local"])
    options = parser.parse_args()
    logging.getLogger("hushrec").setLevel(logging.ERROR)
    script = runpy.run_path(str(options.tasks))
    tasks = script["TASKS"] | generated_tasks(script, options.seed)
    print(
        "| task | model | trust | figure (standard error) | no privacy | time | memory | upload |\n" + "|---" * 8 + "|"
    )
    with tempfile.TemporaryDirectory() as temporary:
        hushrec.budget(Path(temporary, "ledger"), new=True)
        for name in options.only:
            tasks[name].make(folder := Path(temporary, name), options.seed)
            logs = hushrec.read(folder / "train.csv"), hushrec.read(folder / "history.csv")
            if has_ratings := name.endswith("ratings"):
                plain_baselines(tasks[name], folder)
            # With real masks, hundreds of thousands of devices would take an hour.
            trusts = [trust for trust in options.trusts if trust != "federated" or name.startswith("ml1m")]
            for kind in (kind for kind in RECOMMENDERS if kind.predicts_ratings == has_ratings and is_plain(kind)):
                for trust in (trust for trust in trusts if trust not in kind.refusals):
                    row(tasks[name], folder, logs, kind.name, trust, options.runs)


if __name__ == "__main__":
    main()
