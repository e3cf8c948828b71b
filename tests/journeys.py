"""Logs in which order is all that there is to learn."""

import numpy as np
import polars as pl

RING = 60


def ring_walks(people, length=12, stay=0.0, seed=0):
    """People go round a ring of items, one or two forward at a time, or with a chance of `stay` none."""
    random = np.random.default_rng(seed)
    moves = random.choice(3, (people, length), p=[stay, (1 - stay) / 2, (1 - stay) / 2])
    items = (random.integers(RING, size=(people, 1)) + moves.cumsum(axis=1)) % RING
    return pl.DataFrame(
        {"user": np.arange(people).repeat(length), "item": items.ravel(), "timestamp": np.tile(range(length), people)}
    )


def hit_rate(model, log, n=2, **options):
    """How often each person's last item is among the `n` listed for their earlier ones."""
    is_last = pl.col("timestamp") == pl.col("timestamp").max().over("user")
    lists = model.recommend(log.filter(~is_last), n, **options)
    return len(lists.join(log.filter(is_last), on=["user", "item"])) / log["user"].n_unique()
