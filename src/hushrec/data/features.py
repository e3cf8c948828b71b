"""Public facts about items, as a few numbers for each. Being public, a column may be judged as a whole."""

import hashlib
import logging
import textwrap
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from hushrec.data.catalogue import Catalogue, catalogue_of, open_items
from hushrec.data.description import Description
from hushrec.data.names import ROW_NUMBERS, plain
from hushrec.data.origins import Origin
from hushrec.data.paths import Source
from hushrec.data.reading import USUAL, Reading
from hushrec.data.rows import read_rows
from hushrec.data.runs import Runs
from hushrec.data.tables import Table
from hushrec.data.tokens import parts_of
from hushrec.errors import InputError

MOST_NUMBERS = 4096
_MOST_TOKENS = 1500
_WIDTH = 48
_NO_VALUE = ("na", "n/a", "null", "none", "\\n", "?", "-", "unknown", "inf", "-inf")
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True, repr=False)
class Features:
    """A row of `numbers` and of `tokens` for each item of the `catalogue`, and a hash of the source."""

    catalogue: Catalogue
    numbers: NDArray[np.float32]
    tokens: sparse.csr_array
    digest: str
    lists_items: bool

    @classmethod
    def of(cls, description: Description, catalogue: Catalogue) -> Features:
        return cls(catalogue, description.numbers, description.token_matrix(), digest="", lists_items=False)

    @cached_property
    def values(self) -> NDArray[np.float32]:
        """A few numbers for each item, with a mean squared length of 1."""
        commonest = np.argsort(-self.tokens.power(2).sum(axis=0), kind="stable")[:_MOST_TOKENS]
        return _leading_axes(self.numbers, self.tokens[:, commonest])

    def description(self) -> Description:
        """With every token, and with long embeddings cut to their leading axes."""
        numbers, tokens = self.numbers, self.tokens.tocsr()
        if numbers.shape[1] > _WIDTH:
            numbers = numbers @ np.linalg.eigh(numbers.T @ numbers)[1][:, -_WIDTH:]
        return Description(numbers, Runs(tokens.indptr.astype(np.int64), tokens.indices.astype(np.int32)), tokens.data)


def read_features(source: Source, catalogue: Catalogue | None, reading: Reading = USUAL) -> Features:
    """Every column but the id describes the item. With no `catalogue`, the table's own items are one."""
    table, layout = open_items(source, reading, "--item-features")
    positions = layout.positions | {str(position): position for position in range(len(table.names))}
    coded, cells, origin, _ = read_rows(table, positions, reading, header=layout.header)
    (ids, codes), titles, lists_items = coded["item"], cells.pop("title", None), catalogue is None
    catalogue = catalogue_of(coded["item"], titles, origin) if catalogue is None else catalogue
    digest = _digest(table, list(cells.values()), header=layout.header)
    unnamed = [p for p, name in enumerate(table.names) if layout.header and plain(name) in ROW_NUMBERS]
    cells = {key: column for key, column in cells.items() if int(key) not in (layout.positions["item"], *unnamed)}
    items = catalogue.positions(ids)[codes]
    if not cells:
        raise InputError(f"{table.name} has no column of features beside the item's id.")
    if not (items >= 0).any():
        raise InputError(f"None of the items in {table.name} is in --items. Ids match as text, so 7 and 007 differ.")
    # A row that is given twice counts once.
    kept = pl.DataFrame(cells | {"item": codes}).select(pl.struct(pl.all()).is_first_distinct()).to_series().arg_true()
    cells, items = {key: column.gather(kept) for key, column in cells.items()}, items[kept.to_numpy()]
    origin = origin.take(kept.to_numpy())
    rows = np.flatnonzero(items >= 0)
    # Averages the rows of each item.
    shares = 1 / np.bincount(items[rows])[items[rows]]
    to_items = sparse.csr_array((shares, (items[rows], rows)), shape=(len(catalogue), len(items)), dtype=np.float32)
    _notes.info("Reading the features in %s.", table.name)
    blocks = [_encoded(column, origin) for column in cells.values()]
    names = [repr(table.names[int(key)]) if layout.header else f"column {int(key) + 1}" for key in cells]
    forms = ["words" if sparse.issparse(b) else "a number" if b.shape[1] == 1 else "an embedding" for b in blocks]
    _notes.info(
        "%s: %s.", table.name, textwrap.shorten(", ".join(map(" is ".join, zip(names, forms, strict=True))), 300)
    )
    numbers = np.hstack([np.zeros((len(items), 0), np.float32), *(b for b in blocks if isinstance(b, np.ndarray))])
    if numbers.shape[1] > MOST_NUMBERS:
        raise InputError(f"{table.name} has more than {MOST_NUMBERS:,} numbers for each item. Give fewer.")
    tokens = sparse.hstack([sparse.csr_array((len(items), 0)), *filter(sparse.issparse, blocks)], "csc", np.float32)
    return Features(catalogue, to_items @ numbers, to_items @ tokens, digest, lists_items)


def _digest(table: Table, columns: list[pl.Series], *, header: bool) -> str:
    """Checkpoints hold it, so its form stays: the rows as JSON Lines, a grid's with its header as the first."""
    frame = pl.DataFrame({f"column_{p}" if table.is_grid else c.name: c for p, c in enumerate(columns)})
    if table.is_grid and header:
        frame = pl.DataFrame([[cell or None for cell in table.head[0]]], frame.schema, orient="row").vstack(frame)
    return hashlib.sha256(frame.write_ndjson().encode()).hexdigest()


def _encoded(column: pl.Series, origin: Origin) -> np.ndarray | sparse.csr_array:
    """A block for each row, with a squared length of about 1."""
    if isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_float():
        return _embedding(column, origin)
    parts = parts_of(column, origin).filter(~pl.col("text").is_in(_NO_VALUE))
    numbers, several = parts["number"], parts["row"].is_duplicated().any()
    if numbers.has_nulls() or (several and (numbers == numbers.round()).all()):  # lists of whole numbers are codes
        return _words(parts, len(column))
    if several:
        lists = parts.group_by("row").agg("number")
        rows = column.to_frame("cell").with_row_index("row")
        return _embedding(rows.join(lists, "row", "left", maintain_order="left")["number"].rename(column.name), origin)
    ranks, block = numbers.rank().to_numpy(), np.zeros((len(column), 1), np.float32)
    if len(ranks):  # by rank, since prices and counts have long tails
        block[parts["row"].to_numpy(), 0] = (ranks - ranks.mean()) / len(ranks) * np.sqrt(12)
    return block


def _embedding(column: pl.Series, origin: Origin) -> np.ndarray:
    lists = column.cast(pl.List(pl.Float32))
    lengths = lists.list.len().fill_null(0).to_numpy()
    given, block = lengths > 0, np.zeros((len(column), min(lengths.max(), MOST_NUMBERS + 1)), np.float32)
    if len(odd := np.flatnonzero(given & (lengths != lengths[given.argmax()]))):
        raise InputError(f"{origin.at(odd[0])}: the list in {column.name!r} is not as long as the first. Mend the row.")
    if given.any():
        values = lists.filter(given).explode().to_numpy().reshape(-1, lengths.max())[:, : block.shape[1]]
        values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
        values -= values.mean(axis=0)
        block[given] = values / np.sqrt(np.sum(values**2) / len(values) + 1e-60)
    return block


def _words(parts: pl.DataFrame, rows: int) -> sparse.csr_array:
    """Each part and its words. A number of several digits also gives its leading ones, as a year gives its decade."""
    text = pl.col("text")
    words = parts.select("row", text.str.extract_all(r"\w+")).explode("text").drop_nulls()
    decades = words.filter(text.str.contains(r"^\d{3,}$")).with_columns(text.str.replace(r"\d$", "x"))
    tokens = pl.concat([parts.select("row", "text"), words, decades]).unique().filter(pl.len().over("text") > 1)
    row, column = tokens["row"].to_numpy(), tokens["text"].rank("dense").to_numpy().astype(np.int64) - 1
    shape = rows, column.max(initial=-1) + 1
    return sparse.csr_array((np.bincount(row)[row] ** -0.5, (row, column)), shape=shape)


def _leading_axes(numbers: np.ndarray, tokens: sparse.csr_array) -> NDArray[np.float32]:
    """Principal components, partly whitened, so that a column with many values is not drowned by one with few."""
    mixed, means = tokens.T @ numbers, np.r_[numbers.mean(axis=0), tokens.mean(axis=0)]
    moments = np.block([[numbers.T @ numbers, mixed.T], [mixed, (tokens.T @ tokens).toarray()]]) / len(numbers)
    variances, axes = np.linalg.eigh(moments.astype(np.float64) - np.outer(means, means))
    kept = np.flatnonzero(variances > 1e-5)[::-1][:_WIDTH]
    axes = (axes[:, kept] * variances[kept] ** -0.25 / np.sqrt(np.sqrt(variances[kept]).sum())).astype(np.float32)
    return (numbers @ axes[: numbers.shape[1]] + tokens @ axes[numbers.shape[1] :] - means @ axes).astype(np.float32)
