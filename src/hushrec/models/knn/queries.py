"""Each person's side of the `knn` round: the products of their values for each pair of their items in the head."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.likes import as_present
from hushrec.models.rounds import query
from hushrec.models.shapes import HEAD_WEIGHTS, SLOTS, Shape, gives, takes
from hushrec.models.topn.query import likes_among
from hushrec.privacy.bounding import Cells

MOST_ITEMS = 2000


@query
@gives("pairs")
@takes({"head": MOST_ITEMS}, slots=SLOTS, weights=HEAD_WEIGHTS)
def liked_pairs(
    block: Histories, min_rating: float, slots: NDArray[np.int32], weights: NDArray[np.float32]
) -> dict[str, Cells]:
    own = likes_among(block, min_rating, slots)
    return {"pairs": _pairs(own, weights[own.items])}


@query
@gives("pairs")
@takes(
    {"head": MOST_ITEMS},
    slots=SLOTS,
    biases=Shape(np.float32, ("items",)),
    weights=HEAD_WEIGHTS,
    mainstream=HEAD_WEIGHTS,
)
def rated_pairs(
    block: Histories,
    slots: NDArray[np.int32],
    biases: NDArray[np.float32],
    weights: NDArray[np.float32],
    mainstream: NDArray[np.float32],
    ridge: float,
    limit: float,
) -> dict[str, Cells]:
    """Values are what the items' and the person's biases leave of ratings, cut at `limit`.

    `overlap` is how much weight the person gives to a usual pair: one in the direction of `mainstream`.
    """
    rated = block.rated()
    owners, left = rated.owners(), rated.ratings - biases[rated.items]
    left = left - (np.bincount(owners, left, block.people) / (np.diff(rated.starts) + ridge))[owners]
    own = rated._replace(items=slots[rated.items], ratings=left.clip(-limit, limit).astype(np.float32))
    own = own.where(own.items >= 0)
    own_weights, owners = weights[own.items], own.owners()

    def over_pairs(values: np.ndarray) -> np.ndarray:
        return np.maximum(np.bincount(owners, values, own.people) ** 2 - np.bincount(owners, values**2, own.people), 0)

    wide = own_weights.astype(np.float64) * own.lowered().weights()
    overlap = over_pairs(wide * mainstream[own.items]) / np.sqrt(over_pairs(wide**2) + 1e-30) * own.presence()
    pairs = _pairs(own, own_weights * own.ratings)
    return {"pairs": pairs, "overlap": Cells.dense(overlap[:, None])}


def _pairs(own: Histories, values: NDArray[np.float32]) -> Cells:
    return as_present(Cells(*_products(own.starts, own.items, values * own.lowered().weights())), own)


@njit(cache=True, nogil=True)
def _products(starts: np.ndarray, items: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Items i > j are row i (i - 1) / 2 + j. Everyone with a pair uses their whole unit length."""
    new_starts = np.zeros(len(starts), np.int64)
    for person in range(len(starts) - 1):
        length = starts[person + 1] - starts[person]
        new_starts[person + 1] = new_starts[person] + length * (length - 1) // 2
    rows, products = np.empty(new_starts[-1], np.int32), np.empty((new_starts[-1], 1), np.float32)
    for person in range(len(starts) - 1):
        own_items, own = items[starts[person] : starts[person + 1]], values[starts[person] : starts[person + 1]]
        squares = so_far = 0.0
        for value in own:
            squares += so_far * np.float64(value) ** 2
            so_far += np.float64(value) ** 2
        scale, cell = 1 / np.sqrt(squares) if squares > 0 else 0.0, new_starts[person]
        for later in range(len(own)):
            first, factor = np.int64(own_items[later]) * (own_items[later] - 1) // 2, np.float32(own[later] * scale)
            own_rows, own_products = rows[cell : cell + later], products[cell : cell + later]
            for earlier in range(later):
                own_rows[earlier], own_products[earlier, 0] = first + own_items[earlier], factor * own[earlier]
            cell += later
    return new_starts, rows, products
