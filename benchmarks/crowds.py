"""Large logs of people who do not exist, written in parts so that no size has to fit in memory."""

import numpy as np
import polars as pl

_GROUPS, _ROWS_IN_PART = 16, 2_000_000


def ratings(rows, people, items, seed=0):
    """Events in no order, so that a person's rows lie in any part. Activity and popularity both have long tails."""
    random = np.random.default_rng(seed)
    user = (people * random.random(rows) ** 1.5).astype(np.int64)
    rank = np.expm1(random.random(rows) * np.log(items / _GROUPS / 5 + 1)) * 5  # Zipf's law
    is_own = random.random(rows) < 0.6
    item = rank.astype(np.int64) * _GROUPS + np.where(is_own, user % _GROUPS, random.integers(_GROUPS, size=rows))
    mood = 2.9 + np.sin(user) / 2 + np.sin(item) / 2 + (item % _GROUPS == user % _GROUPS) + random.normal(0, 0.7, rows)
    times = random.integers(10**9, 17 * 10**8, rows)
    return pl.DataFrame({"user": user, "item": item, "rating": mood.round().clip(1, 5), "timestamp": times})


def write_parts(folder, rows, people, items, kind="parquet"):
    folder.mkdir()
    size = min(_ROWS_IN_PART, rows // 4)
    for number in range(rows // size):
        getattr(ratings(size, people, items, number), f"write_{kind}")(folder / f"part-{number}.{kind}")
    return folder
