"""A split as files, for another system to train on and answer. They hold raw data."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from hushrec.data.exports import write_table
from hushrec.data.log import Log
from hushrec.data.names import EVENT, ID_KEYS
from hushrec.data.output import check_writable
from hushrec.data.paths import Place
from hushrec.errors import InputError
from hushrec.evaluation.splits import Split

_notes = logging.getLogger("hushrec")


def export_split(parts: Split, folder: Place, inputs: Iterable[Place], *, with_pairs: bool) -> None:
    """As CSV; or as Parquet, if the folder's name ends so."""
    tables = {name: _table(log) for name, log in parts._asdict().items()}
    tables |= {"pairs": tables["test"].select(ID_KEYS).unique(maintain_order=True)} if with_pairs else {}
    suffix = ".parquet" if Path(folder).suffix.lower() == ".parquet" else ".csv"
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another place.") from error
    paths, inputs = {name: Path(folder, name + suffix) for name in tables}, list(inputs)
    for path in paths.values():
        check_writable(path, inputs)
    for name, table in tables.items():
        write_table([table], paths[name], ids=[])
    _notes.info("Wrote %s to %s. They are raw data.", ", ".join(path.name for path in paths.values()), folder)


def _table(log: Log) -> pl.DataFrame:
    """In the source's order."""
    order = np.argsort(log.source_rows)
    rows, sources = log.rows, log.source_rows[order]
    columns = {"user": log.users.gather(rows.owners()[order]), "item": log.items.ids.gather(rows.items[order])}
    if log.has_ratings:
        columns["rating"] = pl.Series(rows.ratings[order], nan_to_null=True)
    raw = {"timestamp": None if log.raw_times is None else log.raw_times.cells, EVENT: log.raw_events}
    return pl.DataFrame(columns | {name: cells.gather(sources) for name, cells in raw.items() if cells is not None})
