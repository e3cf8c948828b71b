"""Top-N from implicit feedback: popularity, plus the leading axes of what people like together."""

from typing import ClassVar

import numpy as np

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

    def __init__(self, arrays: Arrays, items: int) -> None:
        super().__init__(arrays, items)
        self._inputs = np.vstack([self.arrays["inputs"], np.zeros(3, np.float32)]).T.copy()

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        people, popular = yield from find_popular(plan)
        return (yield from find_axes(plan, people, popular, Reader())).arrays(plan)

    def tastes(self, block: Histories) -> Tastes:
        slots = np.where(is_like(block, self.arrays["min_rating"].item()), self.slots[block.items], -1)
        weight, lift, pull = self._inputs.take(slots, axis=1)
        owners = block.owners()
        count, squares, mainstream = (np.bincount(owners, x, block.people) for x in (slots >= 0, weight**2, lift))
        length = np.sqrt(np.maximum(squares, 1e-12))
        # Popularity counts for more with people whose items are popular, and when little is known of them.
        gain = np.where(count > 0, 1.2 * mainstream / length + 0.2 / (1 + count), 0).astype(np.float32)
        return Tastes(np.zeros_like(gain), gain, pull / length.astype(np.float32)[owners])
