"""Each person's side of a `topn` round: one step of subspace iteration on their own items."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.likes import as_present, is_like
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
    if own.levels is None:
        values = taste_cells(own.starts, own.items, weights, chances, probes, popularity_part)
    else:
        values = weighted_taste_cells(own, weights[own.items], chances[own.items], probes[own.items], popularity_part)
    return {"co_likes": Cells(own.starts, own.items, values)}


def weighted_taste_cells(
    own: Histories, weights: np.ndarray, chances: np.ndarray, probes: np.ndarray, part: float
) -> NDArray[np.float32]:
    """`taste_cells`, from arrays that have a row for each like."""
    likes = np.arange(len(own.items), dtype=np.int32)
    if own.levels is not None:
        relative = own.lowered().weights()
        weights, probes = weights * relative, probes * relative[:, None]
    return as_present(
        Cells(own.starts, likes, taste_cells(own.starts, likes, weights, chances, probes, part)), own
    ).values


def likes_among(block: Histories, min_rating: float, slots: NDArray[np.int32]) -> Histories:
    """Each person's likes in the head, by their places in it."""
    own = block._replace(items=slots.take(block.items))
    return own.where(is_like(block, min_rating) & (own.items >= 0))


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def taste_cells(
    starts: np.ndarray, items: np.ndarray, weights: np.ndarray, chances: np.ndarray, probes: np.ndarray, part: float
) -> np.ndarray:
    width, longest = probes.shape[1], 0
    for person in range(len(starts) - 1):
        longest = max(longest, starts[person + 1] - starts[person])
    values, taste = np.empty((len(items), width), np.float32), np.empty(width, np.float32)
    echoes = np.empty(longest, np.float32)
    for person in range(len(starts) - 1):
        first, count = np.uint64(starts[person]), np.uint64(starts[person + 1] - starts[person])
        taste[:] = 0
        weight_squares = squares = np.float32(0)
        for row in range(count):
            item = np.uint32(items[first + row])
            for column in range(width):
                taste[column] += probes[item, column]

        for row in range(count):
            item, own = np.uint32(items[first + row]), np.float32(0)
            # An item's own probe is taken out, or short histories would only echo themselves. What a person
            # with this many items would have of it by chance stays in, or it would seem to repel itself.
            echoes[row] = echo = np.float32(1) / (np.float32(1) + chances[item] * (np.float32(count) - np.float32(1)))
            for column in range(width):
                rest = taste[column] - echo * probes[item, column]
                own += rest * rest
            weight_squares += weights[item] * weights[item]
            squares += weights[item] * weights[item] * own

        scale = np.float32(np.sqrt((1 - part) / squares) if squares > 0 else 0)
        mass = np.float32(np.sqrt(part / weight_squares))
        for row in range(count):
            item = np.uint32(items[first + row])
            echo, weight = echoes[row], weights[item] * scale
            for column in range(width):
                values[first + row, column] = weight * (taste[column] - echo * probes[item, column])
            values[first + row, 0] = weights[item] * mass
    return values
