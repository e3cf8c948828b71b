"""Each person's side of the `markov` rounds, on their likes in the head, in order of time.

Staying on an item is not a move, and is only counted.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.rounds import query
from hushrec.models.shapes import HEAD_TABLE, HEAD_WEIGHTS, SLOTS, in_order, takes
from hushrec.models.topn.query import likes_among
from hushrec.privacy.bounding import Cells

DECAY = 0.65  # an event counts for this much of the one after it
CONSTANT = 0.3  # stands beside each vector in `transitions`, so that their sums can be turned into means

_compiled = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@query
@in_order
@takes(slots=SLOTS, weights=HEAD_WEIGHTS, probes=HEAD_TABLE)
def near_likes(
    block: Histories,
    min_rating: float,
    slots: NDArray[np.int32],
    weights: NDArray[np.float32],
    probes: NDArray[np.float32],
    popularity_part: float,
) -> dict[str, Cells]:
    """As `co_likes`, but another item counts for less, the more events lie between the two."""
    own = likes_among(block, min_rating, slots)
    values = _near_cells(own.starts, own.items, *own.events().squeezed(), weights, probes, popularity_part)
    return {"co_likes": Cells(own.starts, own.items, values)}


@query
@in_order
@takes(slots=SLOTS, vectors=HEAD_TABLE, chances=HEAD_WEIGHTS)
def transitions(
    block: Histories,
    min_rating: float,
    slots: NDArray[np.int32],
    vectors: NDArray[np.float32],
    chances: NDArray[np.float32],
) -> dict[str, Cells]:
    """`moves` sums (constant, direction of the past) times (constant, next item's vector), as one row.

    `repeats` is 1, and the shares of the person's steps that stay on an item, that go back to an earlier one, and
    that would go back by `chances`.
    """
    own = likes_among(block, min_rating, slots)
    changes = (events := own.events()).squeezed()
    moves, going_back = _moves(own.items, *changes, vectors, chances)
    lengths = np.diff(events.starts)
    repeats = np.c_[np.maximum(lengths - 1, 0), lengths - np.diff(changes.starts), going_back]
    repeats /= np.maximum(repeats[:, :1], 1)
    return {"moves": Cells.dense(moves), "repeats": Cells.dense(repeats / np.sqrt(3))}


@_compiled
def _near_cells(
    starts: np.ndarray,
    items: np.ndarray,
    event_starts: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    probes: np.ndarray,
    part: float,
) -> np.ndarray:
    width, decay = probes.shape[1], np.float32(DECAY)
    values, near = np.zeros((len(items), width), np.float32), np.empty(width, np.float32)
    echoes, met = np.empty(len(items), np.float32), np.empty(len(items), np.int64)
    for person in range(len(starts) - 1):
        own, trail = slice(starts[person], starts[person + 1]), events[event_starts[person] : event_starts[person + 1]]
        for direction in range(2 if own.stop - own.start > 1 else 0):  # a lone item would leave only rounding errors
            near[:], echoes[own] = 0, 0
            for step in range(len(trail)):
                row = np.uint32(trail[len(trail) - 1 - step if direction else step])
                item = np.uint32(items[row])
                # An item's own repeats are taken out, or each such item would seem to be an axis.
                echo = np.float32(echoes[row] * DECAY ** float(step - 1 - met[row]) if echoes[row] else 0)
                echoes[row], met[row] = decay * echo + 1, step
                for column in range(width):
                    values[row, column] += weights[item] * (near[column] - echo * probes[item, column])
                    near[column] = decay * near[column] + probes[item, column]
        _stretch(values[own].ravel(), 1 - part)
        for cell in range(own.start, own.stop):
            echoes[cell] = weights[items[cell]]
        _stretch(echoes[own], part)
        for cell in range(own.start, own.stop):
            values[cell, 0] = echoes[cell]
    return values


@_compiled
def _moves(
    items: np.ndarray, event_starts: np.ndarray, events: np.ndarray, vectors: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    people, width = len(event_starts) - 1, vectors.shape[1]
    moves, going_back = np.zeros((people, width + 1, width + 1), np.float32), np.zeros((people, 2))
    past, target = np.empty(width, np.float32), np.full(width + 1, CONSTANT, np.float32)
    met = np.zeros(len(items), np.bool_)
    for person in range(people):
        trail, own = events[event_starts[person] : event_starts[person + 1]], moves[person]
        past[:], chance = 0, 0.0
        for step, row in enumerate(trail):
            vector = vectors[items[row]]
            if step:
                scale = np.float32(1 / np.sqrt(_squares(past) + 1e-12))
                for axis in range(width):
                    target[axis + 1] = vector[axis]
                for axis in range(width + 1):
                    source = past[axis - 1] * scale if axis else np.float32(CONSTANT)
                    for other in range(width + 1):
                        own[axis, other] += source * target[other]
                going_back[person, 0] += met[row]
                going_back[person, 1] += chance - chances[items[trail[step - 1]]]
            chance += 0.0 if met[row] else chances[items[row]]
            met[row] = True
            for axis in range(width):
                past[axis] = np.float32(DECAY) * past[axis] + vector[axis]
        _stretch(own.ravel(), 1.0)
    return moves.reshape(people, (width + 1) ** 2), going_back


@_compiled
def _stretch(values: np.ndarray, squared_length: float) -> None:
    squares = _squares(values)
    scale = np.float32(np.sqrt(squared_length / squares) if squares > 1e-20 else 0)
    for index in range(len(values)):
        values[index] *= scale


@_compiled
def _squares(values: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(values)):
        total += values[index] * values[index]
    return total
