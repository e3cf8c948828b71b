"""Each person's side of the `als` rounds: their terms in the normal equations of items.

A person is x = (a constant, their factors). An item of theirs gets their weight times x x^T on the left. Every item is
also filled in with a low value, at the weight `fill`, except for a few unrated ones that the person is likeliest to
want. What is filled in for all items alike is one small sum, so cells are needed only to take it back from those few.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.mf.people import MASS_PART
from hushrec.models.mf.queries import GRADIENT_ARRAYS, factors_and_gradients
from hushrec.models.rounds import query
from hushrec.models.scoring_loops import weighted_sums
from hushrec.models.shapes import HEAD_TABLE, HEAD_WEIGHTS, takes
from hushrec.models.topn.query import CO_LIKE_ARRAYS, co_likes
from hushrec.privacy.bounding import Cells

RATING_LIMITS, LIKE_LIMITS = {"head": 5000, "width": 11}, {"head": 2000, "width": 21}
_MOST_SPARED = 10
LIKER_CONSTANT = 0.5  # beside a taste of length 1


class _Rows(NamedTuple):
    """Each person's own items and the spared ones, in order, and the person's score for the spared."""

    starts: NDArray[np.int64]
    items: NDArray[np.int32]
    sources: NDArray[np.int64]  # among the person's own cells, or -1
    scores: NDArray[np.float32]

    def left(self, squares: np.ndarray, weights: np.ndarray, fill: float) -> Cells:
        own_weights = np.append(weights, np.float32(-fill))[self.sources]
        return Cells(self.starts, self.items, _weighted(self.starts, own_weights, squares))


@query
@takes(RATING_LIMITS, **GRADIENT_ARRAYS, appeal=HEAD_WEIGHTS)
def rating_equations(
    block: Histories, appeal: NDArray[np.float32], fill: float, low: float, longest: float, **public: Any
) -> dict[str, Cells]:
    """`low` is measured from the person's own mean. An item is wanted by its predicted rating plus its `appeal`."""
    factors, cells = factors_and_gradients(block, **public)
    starts, items, gradient = cells["gradient"]
    people = np.c_[np.ones(block.people, np.float32), factors]
    width = people.shape[1]
    rows = _Rows(*_with_spared(starts, items, people / public["whitening"], public["table"].T.copy(), appeal))
    right, spared = np.zeros((len(rows.items), width + 2), np.float32), rows.sources < 0
    right[~spared] = gradient[rows.sources[~spared]]
    pulls = np.float32(fill / public["usual_length"]) * (rows.scores[spared] - np.float32(low))
    right[spared, :width] = pulls[:, None] * np.repeat(people, np.diff(rows.starts), axis=0)[spared]
    left = rows.left(packed_squares(people / np.float32(longest)), gradient[:, width] / np.float32(MASS_PART), fill)
    return cells | {"gradient": Cells(rows.starts, rows.items, right), "left": left}


@query
@takes(LIKE_LIMITS, **CO_LIKE_ARRAYS, directions=HEAD_TABLE)
def like_equations(block: Histories, directions: NDArray[np.float32], fill: float, **public: Any) -> dict[str, Cells]:
    """The low value is 0. An item is wanted by the projection of the person's likes onto `directions`."""
    right = co_likes(block, **public)["co_likes"]
    starts, items, values = right
    weights = values[:, 0] / np.float32(np.sqrt(public["popularity_part"]))
    people = weighted_sums(starts, items, np.ones_like(weights), public["probes"])
    people /= np.sqrt(np.sum(people**2, axis=1, keepdims=True)) + np.float32(1e-30)
    people[:, 0] = LIKER_CONSTANT * (np.diff(starts) > 0)
    people /= np.float32(np.hypot(1, LIKER_CONSTANT))
    wants = weighted_sums(starts, items, weights, directions)
    rows = _Rows(*_with_spared(starts, items, wants, directions.T.copy(), np.zeros(len(directions), np.float32)))
    unit, squares = left_length(fill, len(directions)), packed_squares(people)
    left = rows.left(squares, weights / np.float32(unit), fill / unit)
    return {"co_likes": right, "left": left, "everyone": Cells.dense(squares)}


@njit(cache=True, nogil=True)
def spared_among(head: int) -> int:
    return min(head // 30 + 1, _MOST_SPARED)


def left_length(fill: float, head: int) -> float:
    return float(np.sqrt(1 + spared_among(head) * fill**2))


@njit(cache=True, nogil=True)
def packed_squares(vectors: np.ndarray) -> np.ndarray:
    """The upper triangle of each x x^T, weighted so that it is as long as the whole."""
    width = vectors.shape[1]
    squares = np.empty((len(vectors), width * (width + 1) // 2), np.float32)
    for person in range(len(vectors)):
        vector, place = vectors[person], 0
        for row in range(width):
            for column in range(row, width):
                squares[person, place] = vector[row] * vector[column] * np.float32(1 if row == column else np.sqrt(2))
                place += 1
    return squares


def unpacked(triangles: np.ndarray, width: int) -> np.ndarray:
    rows, columns = np.triu_indices(width)
    matrices = np.empty((len(triangles), width, width))
    matrices[:, rows, columns] = matrices[:, columns, rows] = triangles / np.sqrt(1 + (rows != columns))
    return matrices


@njit(cache=True, nogil=True)
def _weighted(starts: np.ndarray, weights: np.ndarray, of_people: np.ndarray) -> np.ndarray:
    values = np.empty((len(weights), of_people.shape[1]), np.float32)
    for person in range(len(of_people)):
        for cell in range(starts[person], starts[person + 1]):
            own, weight = values[cell], weights[cell]
            for column in range(len(own)):
                own[column] = weight * of_people[person, column]
    return values


@njit(cache=True, nogil=True, fastmath={"contract"})
def _with_spared(
    starts: np.ndarray, items: np.ndarray, vectors: np.ndarray, axes: np.ndarray, appeal: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    room, new_starts, count = len(items) + _MOST_SPARED * len(vectors), np.zeros_like(starts), 0
    new_items, sources, own_scores = np.empty(room, np.int32), np.empty(room, np.int64), np.empty(room, np.float32)
    scores, best = np.empty(len(appeal), np.float32), np.empty(spared_among(len(appeal)), np.int32)
    for person in range(len(vectors)):
        own = items[starts[person] : starts[person + 1]]
        if len(own):
            for item in range(len(scores)):
                scores[item] = appeal[item]
            for axis in range(len(axes)):
                for item in range(len(scores)):
                    scores[item] += vectors[person, axis] * axes[axis, item]
            for item in own:
                scores[item] = -np.inf
            spared = best[: _fill_best(best, scores)]
            mine = theirs = 0
            while mine < len(own) or theirs < len(spared):
                if theirs == len(spared) or (mine < len(own) and own[mine] < spared[theirs]):
                    item, sources[count] = own[mine], starts[person] + mine
                    mine += 1
                else:
                    item, sources[count] = spared[theirs], -1
                    theirs += 1
                new_items[count], own_scores[count] = item, scores[item] - appeal[item]
                count += 1
        new_starts[person + 1] = count
    return new_starts, new_items[:count], sources[:count], own_scores[:count]


@njit(cache=True, nogil=True)
def _fill_best(best: np.ndarray, scores: np.ndarray) -> int:
    """The places of the highest scores, ascending, and how many there are."""
    count, bar = 0, np.float32(-np.inf)
    for item in range(len(scores)):
        if scores[item] > bar:
            count = min(count + 1, len(best))
            place = count - 1
            while place > 0 and scores[best[place - 1]] < scores[item]:
                best[place] = best[place - 1]
                place -= 1
            best[place] = item
            if count == len(best):
                bar = scores[best[-1]]
    for last in range(1, count):
        for place in range(last, 0, -1):
            if best[place - 1] < best[place]:
                break
            best[place - 1], best[place] = best[place], best[place - 1]
    return count
