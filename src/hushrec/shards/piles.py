"""Rows in order of a key, so that a range of keys can be had without touching the rest."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa


class Pile(NamedTuple):
    """The columns are Arrow's since, unlike Polars's, those are stored and sent with no copy."""

    keys: NDArray[np.integer]
    columns: dict[str, pa.Array]
    types: dict[str, pl.DataType]

    @classmethod
    def of(cls, frame: pl.DataFrame, keys: NDArray[np.integer]) -> Pile:
        """Rows with equal keys keep their order."""
        order = np.argsort(keys, kind="stable")
        plain = frame.cast({pl.Int128: pl.String, pl.UInt128: pl.String})[order]  # Arrow has no such numbers
        columns = {column.name: column.to_arrow(compat_level=pl.CompatLevel.oldest()) for column in plain}
        return cls(keys[order], columns, dict(frame.schema))

    @property
    def size(self) -> int:
        return self.keys.nbytes + sum(column.nbytes for column in self.columns.values())

    def between(self, low: int, high: int) -> Pile:
        """A copy, which does not keep the rest in memory."""
        from pyarrow import concat_arrays

        own = slice(*np.searchsorted(self.keys, np.array([low, high], self.keys.dtype)).tolist())
        columns = {name: concat_arrays([column[own]]) for name, column in self.columns.items()}
        return Pile(self.keys[own].copy(), columns, self.types)

    def cells(self) -> dict[str, pl.Series]:
        return {name: pl.Series(name, column).cast(self.types[name]) for name, column in self.columns.items()}


class Heap(NamedTuple):
    """The piles that one task made, and what it has to say `about` them."""

    piles: list[Pile]
    about: Any = None


def cut(low: int, high: int, heap: Heap) -> list[Pile]:
    return [pile.between(low, high) for pile in heap.piles]


def about(heap: Heap) -> Any:
    return heap.about
