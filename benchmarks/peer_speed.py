"""Predict a tenth of MovieLens 1M by asking peers in simulation, beside Surprise's KNNBasic, in one run."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from speed import call_seconds
from surprise import KNNBasic

import hushrec
from hushrec.peers import simulation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("raw", type=Path, help="holds ml-1m/ratings.dat")
    log = hushrec.read(parser.parse_args().raw / "ml-1m" / "ratings.dat")
    rated = log.histories(log.items)
    is_hidden = np.random.default_rng(0).random(len(rated.items)) < 0.1
    known, hidden = rated.where(~is_hidden), rated.where(is_hidden)

    def ours():
        return simulation.predict(known, known, hidden, len(log.items), (1, 5), 10)

    our_seconds = call_seconds(ours)
    trainset = peers.surprise_set(pd.DataFrame({"user": known.owners(), "item": known.items, "rating": known.ratings}))
    started = time.perf_counter()
    model = KNNBasic(k=10, verbose=False).fit(trainset)
    fitted = time.perf_counter()
    theirs = [model.predict(*pair).est for pair in zip(hidden.owners().tolist(), hidden.items.tolist(), strict=True)]
    ended = time.perf_counter()

    print("| | time | predictions a second | MAE | ratio |\n|---|---|---|---|---|")
    for name, seconds, predictions in [
        ("hushrec, with similarities", our_seconds, ours()),
        ("`KNNBasic`, with similarities", ended - started, theirs),
        ("`KNNBasic`, after fitting", ended - fitted, theirs),
    ]:
        speed, error = len(hidden.items) / seconds, np.abs(predictions - hidden.ratings).mean()
        print(f"| {name} | {seconds:.2f} s | {speed:,.0f} | {error:.3f} | {seconds / our_seconds:.0f}x |")


if __name__ == "__main__":
    main()
