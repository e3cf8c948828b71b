"""Parquet, of which only the wanted columns are read."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from urllib.parse import unquote

import polars as pl

from hushrec.data.tables import Parse, Positions, Table, check_height, in_slices, summary
from hushrec.errors import InputError

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(name: str, source: PurePath | bytes, *, is_part: bool) -> Table:
    """A part takes further columns from folders named as `day=2024-03-31`, since writers leave those out of it."""
    with _explained(name):
        scan = pl.scan_parquet(
            source if isinstance(source, bytes) else str(source), glob=False, hive_partitioning=False
        )
        own = scan.collect_schema().names()
    folders = (re.fullmatch(r"(\w+)=(.*)", folder) for folder in PurePath(name).parts[:-1] if is_part)
    partition = {m[1]: None if m[2] == _NO_PARTITION else unquote(m[2]) for m in folders if m and m[1] not in own}
    names = [*own, *partition]

    def batches(positions: Positions, header: bool) -> Iterator[Parse]:
        constants = {name: pl.lit(value, pl.String) for name, value in partition.items()}
        wanted = scan.with_columns(**constants).select(pl.nth(sorted(set(positions.values()))))
        with _explained(name):
            check_height(name, height := scan.select(pl.len().cast(pl.Int64)).collect().item())
            if pl.Binary in (schema := wanted.collect_schema()).dtypes():
                wanted = wanted.with_columns(_as_uuid(column) for column in _uuid_columns(source) if column in schema)

        def sliced(start: int, count: int) -> dict[str, pl.Series]:
            with _explained(name):
                frame = wanted.slice(start, count).collect()
            return {key: frame.get_column(names[position]) for key, position in positions.items()}

        return in_slices(name, height, sliced)

    return Table(name, names, batches)


def _uuid_columns(source: PurePath | bytes) -> list[str]:
    """Polars gives them as bytes."""
    from pyarrow.parquet import read_metadata

    schema = read_metadata(io.BytesIO(source) if isinstance(source, bytes) else source).schema
    return [column.path for column in schema if column.logical_type.type == "UUID"]


def _as_uuid(column: str) -> pl.Expr:
    return pl.col(column).bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"{name} is a damaged Parquet file, or has a column of a rare type ({summary(error)}). Export it again."
        ) from error
