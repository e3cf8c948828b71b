"""Top-N from implicit feedback: popularity, plus the leading axes of what people like together."""

from typing import ClassVar

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.likes import is_like
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays, Guess, Scorer, Tastes
from hushrec.models.topn.coordinator import find_axes, find_popular
from hushrec.models.topn.head import Reader

_BOLDNESS = 2.0  # guesses are shrunk, and so are the factors that they are made from


class TopN(Scorer):
    name = "topn"
    weighs = carries_on = places = True
    # Each row of `inputs` is an item's weight in a history, and how much it lifts popularity and the factors.
    own_arrays: ClassVar = {"inputs": ("head", 3), "min_rating": (1,)}

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        people, popular = yield from find_popular(plan)
        return (yield from find_axes(plan, people, popular, Reader())).arrays(plan)

    def levelled(self, guesses: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        guesses = np.maximum(guesses, 0.1 * np.abs(guesses).mean() + 1e-9)
        return guesses if own is None else guesses * max(own.mean() / guesses.mean(), 0.02)

    def placed_rows(self, guess: Guess, known: NDArray[np.intp], base: np.ndarray) -> Arrays:
        """Factors grow with the base. In a history, a placed item says half as much as a rare one of the head."""
        slots, rare = self.slots[known], max(np.quantile(self.base[known], 0.1), 1e-9)
        sizes, base = np.maximum(self.base[known], rare), np.maximum(base, 1e-3 * rare)
        directions = guess(known, self.factors[slots] / sizes[:, None], np.sqrt(sizes))
        inputs = np.tile(self.arrays["inputs"][slots[np.abs(self.base[known] - rare).argmin()]], (len(base), 1))
        inputs[:, 2] *= rare / base / _BOLDNESS
        return {"factors": _BOLDNESS * base[:, None] * directions, "inputs": inputs / 2}

    def tastes(self, block: Histories) -> Tastes:
        gain = np.empty(block.people, np.float32)
        weights = is_like(block, self.arrays["min_rating"].item()).astype(np.float32)
        if block.levels is not None:
            weights *= block.weights()
        _fill_tastes(gain, weights, block.starts, block.items, self.slots, self.arrays["inputs"])
        return Tastes(np.zeros(block.people, np.float32), gain, weights)


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_tastes(
    gain: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    items: np.ndarray,
    slots: np.ndarray,
    inputs: np.ndarray,
) -> None:
    """`weights` come in as those of the likes."""
    for person in range(len(gain)):
        count, squares, mainstream = 0.0, 0.0, 0.0
        for row in range(starts[person], starts[person + 1]):
            slot, weight, weights[row] = slots[items[row]], weights[row], 0
            if weight and slot >= 0:
                count, squares = count + weight, squares + (weight * inputs[slot, 0]) ** 2
                mainstream, weights[row] = mainstream + weight * inputs[slot, 1], weight * inputs[slot, 2]
        length = np.sqrt(squares if squares > 1e-24 else 1e-24)
        # Popularity counts for more with people whose items are popular, and when little is known of them.
        gain[person] = 1.2 * mainstream / length + 0.2 / (1 + count) if count else 0.0
        for row in range(starts[person], starts[person + 1]):
            weights[row] /= np.float32(length)
