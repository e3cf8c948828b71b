"""Put shards' results back in the order in which their people first came in the log."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.shards.piles import Pile
from hushrec.shards.stores import Held, Store

Outline = NDArray[np.integer]

_ROWS_A_MARK = 2**10
_MARKS_IN_A_PART = 2**8


def outlined(results: pl.DataFrame, firsts: NDArray[np.int64]) -> tuple[Pile, Outline]:
    """`firsts` has each row's person's. The outline tells roughly how they are spread."""
    pile = Pile.of(results, firsts)
    return pile, pile.keys[_ROWS_A_MARK::_ROWS_A_MARK].copy()


def in_logs_order(store: Store, heaps: Sequence[Held], outlines: Sequence[Outline]) -> Iterator[pl.DataFrame]:
    """In parts that have each person whole. There is at least one."""
    marks, step = np.sort(np.concatenate(outlines)), max(_MARKS_IN_A_PART, 4 * len(heaps))
    return store.regrouped(heaps, [0, *np.unique(marks[step::step]).tolist(), np.iinfo(np.int64).max], _merged)


def _merged(pieces: list[Pile], _: int) -> pl.DataFrame:
    rows = pl.concat([pl.DataFrame(piece.cells()) for piece in pieces], rechunk=True)
    return rows[np.argsort(np.concatenate([piece.keys for piece in pieces]), kind="stable")]
