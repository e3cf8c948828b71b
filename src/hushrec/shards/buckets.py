"""Which shard a person is in.

Each shard bounds its own people, so one person in two shards would count twice. A bucket therefore depends only on the
id as `data` reads it, whatever its cell's type or spaces, and on no library's hash, which may differ between machines.
"""

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from hushrec.data.identities import Identities
from hushrec.data.ids import clean_ids

BUCKETS = 2**16 - 1  # so that the end of the last range is a 16-bit number too


def buckets_of_cells(cells: pl.Series, identities: Identities | None = None) -> NDArray[np.uint16]:
    return buckets_of(clean_ids(cells) if cells.dtype == pl.String else cells, identities)


def buckets_of(ids: pl.Series, identities: Identities | None = None) -> NDArray[np.uint16]:
    ids = ids if identities is None else identities.persons_of(ids)[0]
    text = ids.cast(pl.String).to_arrow(compat_level=pl.CompatLevel.oldest())
    _, ends, content = text.buffers()
    return _hashed(np.frombuffer(ends, np.int64)[text.offset :][: len(text) + 1], np.frombuffer(content, np.uint8))


@njit(cache=True, nogil=True)
def _hashed(ends: np.ndarray, content: np.ndarray) -> np.ndarray:
    """FNV-1a, and a multiplication that brings its last bytes to the top."""
    buckets = np.empty(len(ends) - 1, np.uint16)
    for row in range(len(buckets)):
        state = np.uint64(0xCBF29CE484222325)
        for place in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
            state = (state ^ content[place]) * np.uint64(0x100000001B3)
        buckets[row] = ((state * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)) * np.uint64(BUCKETS) >> np.uint64(32)
    return buckets
