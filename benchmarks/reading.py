"""Time `hushrec.read` beside the libraries' own bare read and dictionary encoding, in one process."""

import argparse
import gzip
import shutil
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from tables import heading, row

import hushrec

IDS = ("user", "item")


def generated(rows):
    """In no order, as a log of events is, with 33 rows a person and a long tail of items."""
    random = np.random.default_rng(0)
    columns = {"user": random.integers(0, rows // 33, rows), "item": (50_000 * random.random(rows) ** 3).astype(int)}
    columns |= {"rating": random.integers(1, 11, rows) / 2, "timestamp": random.integers(10**9, 17 * 10**8, rows)}
    return pl.DataFrame(columns)


def files(log, folder):
    """Each is written when it is needed, over the last of its kind."""
    user = pl.col("user")
    named = log.with_columns(
        user=pl.format("{}-{}", user.hash(), user.hash(1) % 10**15), item=pl.format("B0{}X", "item")
    )
    reviewed = log.with_columns(review=pl.when(user % 10 == 0).then(pl.lit('A "fine" film,\nand long')))
    dated = log.with_columns(pl.from_epoch("timestamp"))
    for title, name, write in (
        ("CSV, numbers for ids", "log.csv", log.write_csv),
        ("the same, gzipped", "log.csv.gz", lambda path: compress(folder / "log.csv", path)),
        ("CSV, sorted by person", "log.csv", log.sort("user").write_csv),
        ("CSV, ISO times", "log.csv", dated.write_csv),
        ("CSV, every cell in quotes", "log.csv", lambda path: log.write_csv(path, quote_style="always")),
        ("CSV, a tenth with reviews of two lines", "reviews.csv", reviewed.write_csv),
        ("CSV, ids of 36 characters", "log.csv", named.write_csv),
        ("Parquet, numbers for ids", "log.parquet", log.write_parquet),
        ("Parquet, ids of 36 characters", "log.parquet", named.write_parquet),
        ("JSON Lines", "log.jsonl", log.write_ndjson),
    ):
        write(folder / name)
        yield title, folder / name


def compress(source, target):
    with source.open("rb") as plain, gzip.open(target, "wb", compresslevel=1) as packed:
        shutil.copyfileobj(plain, packed)


def by_arrow(path):
    as_csv = partial(
        pyarrow.csv.read_csv, parse_options=pyarrow.csv.ParseOptions(newlines_in_values="review" in path.name)
    )
    read = {".parquet": pyarrow.parquet.read_table, ".jsonl": pyarrow.json.read_json}.get(path.suffix, as_csv)
    table = read(path)
    return [table[name].dictionary_encode() for name in IDS]


def by_polars(path):
    frame = {".parquet": pl.read_parquet, ".jsonl": pl.read_ndjson}.get(path.suffix, pl.read_csv)(path)
    return frame.select(pl.col(name).cast(pl.String).cast(pl.Categorical(pl.Categories.random())) for name in IDS)


def seconds(read, path):
    started = time.perf_counter()
    read(path)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    heading("file", "`hushrec.read`", "Arrow", "ratio", "Polars", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        for title, path in files(generated(options.rows), Path(folder)):
            runs = [[seconds(read, path) for read in (hushrec.read, by_arrow, by_polars)] for _ in range(options.runs)]
            ours, *theirs = map(statistics.median, zip(*runs, strict=True))
            row(title, f"{ours:.2f} s", *(text for each in theirs for text in (f"{each:.2f} s", f"{ours / each:.2f}")))


if __name__ == "__main__":
    main()
