"""Logs in parts, and what must be the same wherever they are worked on."""

import math
from pathlib import Path

import numpy as np
import polars as pl

import hushrec

SPELLINGS = ("{}", " {}", "{}.0", '"{}"', "\ufeff{} ")


def write_parts(log, folder, kind="parquet", count=5):
    """In no order, so that a person's rows lie in every part. Returns the rows as they were written."""
    log = log.sample(fraction=1, shuffle=True, seed=0)
    Path(folder).mkdir()
    for number, part in enumerate(log.iter_slices(-(-len(log) // count))):
        getattr(part, f"write_{kind}")(f"{folder}/part-{number}.{kind}")
    return log


def assert_same_model(ours, theirs):
    assert ours.inspect() == theirs.inspect()
    assert ours.scorer.arrays.keys() == theirs.scorer.arrays.keys()
    for name, array in theirs.scorer.arrays.items():
        np.testing.assert_array_equal(ours.scorer.arrays[name], array, name, strict=True)


def assert_bounded_once(**where):
    """Each person has four items of their own in each of five files, which spell their id in five ways.

    With 20 items they give each 1 / sqrt(20), beside 1 from each of nine people who have only the same item.
    """
    Path("spelt").mkdir()
    for number, spelling in enumerate(SPELLINGS):
        rows = [f"{spelling.format(user)},{user}-{number}-{item}" for user in range(300) for item in range(4)]
        rows += [f"lone{user},shared" for user in range(9) if number == 0]
        Path(f"spelt/{number}.csv").write_text("user,item\n" + "\n".join(rows))
    model = hushrec.train("spelt", model="popular", epsilon=math.inf, **where)
    assert model.catalogue.ids[-1] == "shared"
    np.testing.assert_allclose(9 * model.scorer.popularity[:-1], [20**-0.5] * 6000, rtol=1e-5)

    Path("typed").mkdir()
    for number, dtype in enumerate((pl.Int64, pl.UInt16, pl.Float64, pl.String, pl.Int128)):
        users = pl.Series(np.r_[np.arange(300).repeat(4), np.arange(300, 309)]).cast(dtype)
        items = [f"{row}-{number}" for row in range(1200)] + ["shared"] * 9
        pl.DataFrame({"user": users, "item": items}).write_parquet(f"typed/{number}.parquet")
    model = hushrec.train("typed", model="popular", epsilon=math.inf, **where)
    np.testing.assert_allclose(9 * model.scorer.popularity[:-1], [20**-0.5] * 6000, rtol=1e-5)
