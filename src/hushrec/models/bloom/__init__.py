"""Top-N learnt on the bits of Bloom filters, so that neither an upload nor the arrays grow with the catalogue."""

import numpy as np
from numpy.typing import NDArray

from hushrec.models.bloom import coordinator
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays
from hushrec.models.topn import TopN


class Bloom(TopN):
    """Its `popularity` and `base` are stored only for the items at positions `ranked`, one for each bit at most."""

    name = "bloom"
    carries_on = places = False

    def __init__(self, arrays: Arrays, items: int) -> None:
        ranked, whole = arrays["ranked"].astype(np.int32), {}
        for name in coordinator.PER_ITEM:
            whole[name] = np.zeros(items, np.float32)
            whole[name][ranked] = arrays[name]
        super().__init__(arrays | whole, items)
        self.arrays |= {"ranked": ranked} | {name: array[ranked] for name, array in whole.items()}

    def moved(self, positions: NDArray[np.int32], items: int) -> Arrays:
        return self.arrays | {name: positions[self.arrays[name]] for name in ("head", "ranked")}

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        return coordinator.rounds(plan)
