"""Top-N from implicit feedback: popularity, plus the leading axes of what people like together."""

from typing import ClassVar

import numpy as np
from numba import njit

from hushrec.data.histories import Histories
from hushrec.models.likes import is_like
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays, Scorer, Tastes
from hushrec.models.topn.coordinator import find_axes, find_popular
from hushrec.models.topn.head import Reader


class TopN(Scorer):
    name = "topn"
    # Each row of `inputs` is an item's weight in a history, and how much it lifts popularity and the factors.
    own_arrays: ClassVar = {"inputs": ("head", 3), "min_rating": (1,)}

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        people, popular = yield from find_popular(plan)
        return (yield from find_axes(plan, people, popular, Reader())).arrays(plan)

    def tastes(self, block: Histories) -> Tastes:
        liked = is_like(block, self.arrays["min_rating"].item())
        gain, weights = np.empty(block.people, np.float32), np.zeros(len(liked), np.float32)
        _fill_tastes(gain, weights, block.starts, block.items, liked, self.slots, self.arrays["inputs"])
        return Tastes(np.zeros(block.people, np.float32), gain, weights)


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_tastes(
    gain: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    liked: np.ndarray,
    slots: np.ndarray,
    inputs: np.ndarray,
) -> None:
    for person in range(len(gain)):
        count, squares, mainstream = 0, 0.0, 0.0
        for row in range(starts[person], starts[person + 1]):
            slot = slots[items[row]]
            if liked[row] and slot >= 0:
                count, squares, mainstream = count + 1, squares + inputs[slot, 0] ** 2, mainstream + inputs[slot, 1]
                weights[row] = inputs[slot, 2]
        length = np.sqrt(squares if squares > 1e-12 else 1e-12)
        # Popularity counts for more with people whose items are popular, and when little is known of them.
        gain[person] = 1.2 * mainstream / length + 0.2 / (1 + count) if count else 0.0
        for row in range(starts[person], starts[person + 1]):
            weights[row] /= np.float32(length)
