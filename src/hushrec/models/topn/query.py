"""Each person's side of a `topn` round: one step of subspace iteration on their own items."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.likes import is_like
from hushrec.models.rounds import query
from hushrec.models.shapes import HEAD_TABLE, HEAD_WEIGHTS, SLOTS, takes
from hushrec.privacy.bounding import Cells

CO_LIKE_ARRAYS = {"slots": SLOTS, "weights": HEAD_WEIGHTS, "chances": HEAD_WEIGHTS, "probes": HEAD_TABLE}


@query
@takes(**CO_LIKE_ARRAYS)
def co_likes(
    block: Histories,
    min_rating: float,
    slots: NDArray[np.int32],
    weights: NDArray[np.float32],
    chances: NDArray[np.float32],
    probes: NDArray[np.float32],
    popularity_part: float,
) -> dict[str, Cells]:
    """For each liked item of the head: its weight times (1, the sum of the probes of the person's other items).

    Column 0 of `probes` is zero. That column takes `popularity_part` of the squared length and the rest take
    the remainder, so that everyone uses their whole unit length.
    """
    own = likes_among(block, min_rating, slots)
    values = taste_cells(own.starts, own.items, weights, chances, probes, popularity_part)
    return {"co_likes": Cells(own.starts, own.items, values)}


def likes_among(block: Histories, min_rating: float, slots: NDArray[np.int32]) -> Histories:
    """Each person's likes in the head, by their places in it."""
    own = block._replace(items=slots[block.items])
    return own.where(is_like(block, min_rating) & (own.items >= 0))


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def taste_cells(
    starts: np.ndarray, items: np.ndarray, weights: np.ndarray, chances: np.ndarray, probes: np.ndarray, part: float
) -> np.ndarray:
    width = probes.shape[1]
    values, taste = np.empty((len(items), width), np.float32), np.empty(width, np.float32)
    for person in range(len(starts) - 1):
        own, cells = items[starts[person] : starts[person + 1]], values[starts[person] : starts[person + 1]]
        taste[:] = 0
        weight_squares = np.float32(0)
        for row in range(len(own)):
            item = np.uint32(own[row])
            weight_squares += weights[item] * weights[item]
            for column in range(width):
                taste[column] += probes[item, column]

        for row in range(len(own)):
            item = np.uint32(own[row])
            # An item's own probe is taken out, or short histories would only echo themselves. What a person
            # with this many items would have of it by chance stays in, or it would seem to repel itself.
            echo, weight = np.float32(1 / (1 + chances[item] * (len(own) - 1))), weights[item]
            for column in range(width):
                cells[row, column] = weight * (taste[column] - echo * probes[item, column])

        flat, squares = cells.ravel(), np.float32(0)
        for index in range(len(flat)):
            squares += flat[index] * flat[index]
        scale = np.float32(np.sqrt((1 - part) / squares) if squares > 0 else 0)
        for index in range(len(flat)):
            flat[index] *= scale
        for row in range(len(own)):
            cells[row, 0] = weights[own[row]] * np.sqrt(part / weight_squares)
    return values
