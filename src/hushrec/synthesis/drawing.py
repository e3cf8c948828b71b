"""A generator's people as tables in the form of its log, and as a file that carries the statement."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from hushrec.data.exports import write_table
from hushrec.data.log import Log, read
from hushrec.data.names import ID_KEYS, ROLES
from hushrec.data.output import replacing
from hushrec.data.paths import Place
from hushrec.errors import InputError
from hushrec.models.generators import Generator
from hushrec.models.model import Model
from hushrec.privacy.statement import paragraph
from hushrec.progress import Progress, muted
from hushrec.synthesis.sampler import Sampler
from hushrec.threads import in_order_on, thread_count, workers

NO_ITEMS = "The generator names no items, since too few people share any. It needs --items or a larger epsilon."
_BLOCK_ROWS = 2**17
_PREFIX = "s"  # of people's ids


def usual_size(model: Model) -> int:
    """The noisy count of the real people."""
    return max(round(model.scorer.arrays["crowd"][0].item()), 1)


def parts(model: Model, size: int, *, as_given: bool = True) -> Iterator[pl.DataFrame]:
    """Whole people, a block at a time. Columns are named `as_given` in the log, or else by their roles."""
    assert isinstance(model.scorer, Generator)
    if not len(model.catalogue):
        raise InputError(NO_ITEMS)
    ids = model.catalogue.ids_as(pl.Int64())  # the log's own type could tell of one person's item
    names = model.column_names if as_given else {}
    with workers(thread_count()) as pool:
        sampler = Sampler(model.scorer, model.scale, model.unrated)
        step = max(int(_BLOCK_ROWS / sampler.mean_length), 1)

        def part(first: int) -> pl.DataFrame:
            drawn = sampler.draw(min(step, size - first), np.random.default_rng())
            users = _PREFIX + (pl.int_range(drawn.people, eager=True) + first + 1).cast(pl.String)
            owners = drawn.owners()
            columns = {"user": users.gather(owners), "item": ids.gather(drawn.items)}
            if sampler.rater is not None:
                ratings = pl.Series(drawn.ratings, nan_to_null=True)
                columns["rating"] = ratings.cast(pl.Int64) if sampler.rater.is_whole else ratings
            if sampler.order is not None:
                columns["timestamp"] = pl.Series(np.arange(len(owners)) - drawn.starts[owners] + 1)
            return pl.DataFrame({names.get(role, role): columns[role] for role in (*names, *ROLES) if role in columns})

        progress = Progress("Block of people", len(firsts := range(0, size, step)))
        for rows in in_order_on(pool, part, firsts):
            yield rows
            progress()


def as_log(model: Model) -> Log:
    """As many people as there were real ones."""
    rows = pl.concat(parts(model, usual_size(model), as_given=False))
    with muted():
        return read(rows)


def statement_path(output: Place) -> Path:
    return Path(f"{os.fspath(output)}.privacy.txt")


def statement(model: Model, size: int) -> str:
    about = (
        f"{size:,} people who do not exist, drawn from a {model.scorer.name} generator. What is said here of that model"
        " holds for this file, and for all others drawn from it, together."
    )
    about += " Their number was chosen by whoever drew them, and is treated as public." * (size != usual_size(model))
    about += " Timestamps give only each person's order." * bool(len(model.scorer.arrays["stages"]))
    return f"{model.privacy}\n{paragraph('Synthetic', about)}\n"


def write(model: Model, size: int, output: Place) -> int:
    """The statement goes beside the file, and into it if it is Parquet. Returns the number of rows."""
    rows, text = 0, statement(model, size)

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for part in parts(model, size):
            rows += len(part)
            yield part

    about = {"hushrec": json.dumps(model.described() | {"statement": text})}
    ids = [model.column_names.get(role, role) for role in ID_KEYS]
    with replacing(statement_path(output)) as beside:
        beside.write(text.encode())
        write_table(counted(), output, ids=ids, about=about)
    return rows
