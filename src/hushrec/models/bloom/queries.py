"""A person's likes as a Bloom filter, and the queries of `topn` put to its bits."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.likes import is_like
from hushrec.models.rounds import query
from hushrec.models.shapes import BIT_SLOTS, MOST_BITS, gives, takes
from hushrec.models.topn.query import CO_LIKE_ARRAYS, weighted_taste_cells
from hushrec.privacy.bounding import Cells

_MULTIPLIERS = np.array([0x9E3779B1, 0x6A09E667, 0xBB67AE85])  # the fractions of the golden ratio, root 2 and root 3
HASHES = len(_MULTIPLIERS)


@njit(cache=True, nogil=True)
def bits_of(items: NDArray[np.integer], bits: int) -> NDArray[np.int64]:
    """For each position in the catalogue, one bit in each third of the filter.

    A run of positions as long as a third is laid on it whole, turned by a hash. So all bits have about as many items.
    """
    size, places = np.uint32(bits // HASHES), np.empty((len(items), HASHES), np.int64)
    for row in range(len(items)):
        run, place = divmod(np.uint32(items[row]), size)
        for third in range(HASHES):
            turned = place + ((run * _MULTIPLIERS[third] & 0xFFFFFFFF) * size >> 32)
            places[row, third] = third * size + (turned - size if turned >= size else turned)
    return places


@query
@gives("bits")
def liked_bits(block: Histories, min_rating: float, bits: float) -> dict[str, Cells]:
    """The person's filter."""
    liked, size = block.where(is_like(block, min_rating)), int(bits)
    if not HASHES <= size <= MOST_BITS:
        raise ValueError("a filter cannot have that many bits")
    weights = np.zeros((len(liked.items), 0), np.float32) if liked.levels is None else liked.weights()[:, None]
    starts, rows, sums = _on_bits(liked.starts, bits_of(liked.items, size), weights, size)
    return {"items": Cells.ones(starts, rows) if liked.levels is None else Cells(starts, rows, sums / HASHES**0.5)}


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
    if len(slots) < HASHES:
        raise ValueError("a filter cannot have so few bits")
    places = slots[bits_of(block.items, len(slots))]
    kept = is_like(block, min_rating) & np.all(places.T.copy() >= 0, axis=0)
    own, places = block.where(kept), places.compress(kept, axis=0).astype(np.int64)
    (own_weights, own_chances), own_probes = _summed(places, np.c_[weights, chances]).T.copy(), _summed(places, probes)
    cells = weighted_taste_cells(own, own_weights, np.maximum(own_chances, 0), own_probes, popularity_part)
    cells /= np.float32(np.sqrt(HASHES))
    return {"co_likes": Cells(*_on_bits(own.starts, places, cells, len(probes)))}


@njit(cache=True, nogil=True)
def _summed(places: np.ndarray, table: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(places), table.shape[1]), np.float32)
    for row in range(len(places)):
        for place in places[row]:
            for column in range(table.shape[1]):
                sums[row, column] += table[np.uint32(place), column]
    return sums


@njit(cache=True, nogil=True)
def _on_bits(
    starts: np.ndarray, places: np.ndarray, values: np.ndarray, height: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cells in which each row of `values` is added at its `places`, in ascending order and with none repeated."""
    new_starts, rows, count = np.zeros_like(starts), np.empty(places.size + 1, np.int32), 0
    sums, cell_of = np.zeros((places.size, values.shape[1]), np.float32), np.empty(height, np.int64)
    words = np.zeros(height // 32 + 1, np.int64)
    for person in range(len(starts) - 1):
        for place in places[starts[person] : starts[person + 1]].ravel():
            words[place >> 5] |= 1 << (place & 31)
        for word in range(len(words)):
            place = 32 * word
            while words[word]:
                rows[count], cell_of[place] = place, count
                count, place = count + (words[word] & 1), place + 1
                words[word] >>= 1
        for row in range(starts[person], starts[person + 1]):
            for place in places[row]:
                for column in range(values.shape[1]):
                    sums[np.uint32(cell_of[place]), column] += values[row, column]
        new_starts[person + 1] = count
    return new_starts, rows[:count], sums[:count]
