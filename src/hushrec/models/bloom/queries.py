"""A person's likes as a Bloom filter, and the queries of `topn` put to its bits."""

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.likes import is_like
from hushrec.models.rounds import query
from hushrec.models.shapes import BIT_SLOTS, gives, takes
from hushrec.models.topn.query import CO_LIKE_ARRAYS, taste_cells
from hushrec.privacy.bounding import Cells

_MULTIPLIERS = np.array([0x9E3779B1, 0x6A09E667, 0xBB67AE85])  # the fractions of the golden ratio, root 2 and root 3
HASHES = len(_MULTIPLIERS)


def bits_of(items: NDArray[np.integer], bits: int) -> NDArray[np.int64]:
    """For each position in the catalogue, one bit in each third of the filter.

    A run of positions as long as a third is laid on it whole, turned by a hash. So all bits have about as many items.
    """
    size, items = bits // HASHES, items.astype(np.int64)[:, None]
    turns = (items // size * _MULTIPLIERS & 0xFFFFFFFF) * size >> 32
    return (items + turns) % size + size * np.arange(HASHES)


@query
@gives("bits")
def liked_bits(block: Histories, min_rating: float, bits: float) -> dict[str, Cells]:
    """The person's filter."""
    liked, size = block.where(is_like(block, min_rating)), int(bits)
    keys = np.sort(liked.owners()[:, None] * size + bits_of(liked.items, size), axis=None)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return {"items": Cells.ones(np.searchsorted(keys, np.arange(block.people + 1) * size), (keys % size).astype("i4"))}


@query
@takes(**CO_LIKE_ARRAYS | {"slots": BIT_SLOTS})
def co_liked_bits(
    block: Histories,
    min_rating: float,
    slots: NDArray[np.int32],
    weights: NDArray[np.float32],
    chances: NDArray[np.float32],
    probes: NDArray[np.float32],
    popularity_part: float,
) -> dict[str, Cells]:
    """`co_likes`, with an item's public values read as the sum of its bits', and its cells written to its bits.

    An item counts if all of its bits have rows.
    """
    places = slots[bits_of(block.items, len(slots))]
    kept = is_like(block, min_rating) & (places >= 0).all(axis=1)
    starts, places = block.where(kept).starts, places[kept].T
    own_weights, own_chances, own_probes = (array[places].sum(axis=0) for array in (weights, chances, probes))
    likes = np.arange(len(own_weights), dtype=np.int32)
    cells = taste_cells(starts, likes, own_weights, np.maximum(own_chances, 0), own_probes, popularity_part)
    values = np.repeat(cells / np.float32(np.sqrt(HASHES)), HASHES, axis=0)
    return {"co_likes": Cells(HASHES * starts, places.T.ravel(), values)}
