"""Reading, scoring and comparing with none of the product's code."""

import numpy as np
import polars as pl


def ratings_in(folder):
    """The rows of its ratings.dat."""
    rows = pl.read_csv(folder / "ratings.dat", separator=":", has_header=False)
    return rows.select(user=pl.nth(0), item=pl.nth(2), rating=pl.nth(4), timestamp=pl.nth(6))


def recall_at_20(wanted, lists):
    hits = wanted.join(lists.select("user", "item", hit=1), on=["user", "item"], how="left").group_by("user")
    return hits.agg(recall=pl.count("hit") / pl.len().clip(upper_bound=20))["recall"].mean()


def assert_same_arrays(first, second):
    assert first.scorer.arrays.keys() == second.scorer.arrays.keys()
    for name, array in first.scorer.arrays.items():
        np.testing.assert_array_equal(array, second.scorer.arrays[name], name)
