"""The next item, from noisy low-rank transitions."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.likes import is_like
from hushrec.models.markov import coordinator
from hushrec.models.markov.queries import DECAY
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays, Scorer, Tastes
from hushrec.models.scoring_loops import weighted_sums


class NextItem(Scorer):
    """What models of order share. Scores are log odds of being next."""

    reads_order = True
    own_arrays: ClassVar = {"min_rating": (1,), "repeat_bonus": (1,), "stay_bonus": (1,)}

    def __init__(self, arrays: Arrays, items: int) -> None:
        super().__init__(arrays, items)
        self.unknown_base = float(self.base.min(initial=0.0))

    def by_recency(self, block: Histories) -> tuple[Tastes, Histories]:
        """Tastes in which later events weigh more; and people's likes in the head, by their places in it."""
        slots, liked = self.slots[block.items], is_like(block, self.arrays["min_rating"].item())
        counted = liked & (slots >= 0)
        own = block._replace(items=slots).where(counted)
        events = own.events().squeezed()
        ages = events.starts[1:][events.owners()] - 1 - np.arange(len(events.values))
        weights = np.zeros(len(block.items), np.float32)
        weights[counted] = np.bincount(events.values, DECAY ** np.minimum(ages, 100), len(own.items))
        known = liked & (block.items < len(self.base))
        starts, rows = block.where(known).events()
        gain, bonuses = (np.diff(starts) > 0).astype(np.float32), self.arrays["repeat_bonus"] * known
        bonuses[np.flatnonzero(known)[rows[starts[1:][gain > 0] - 1]]] += self.arrays["stay_bonus"]
        return Tastes(np.zeros_like(gain), gain, weights, bonuses=bonuses), own


class Markov(NextItem):
    name = "markov"
    own_arrays: ClassVar = NextItem.own_arrays | {"moves": ("rank", "rank")}

    @cached_property
    def sources(self) -> NDArray[np.float32]:
        return self.factors @ self.arrays["moves"]

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        return (yield from coordinator.rounds(plan, coordinator.NearReader())).arrays

    def tastes(self, block: Histories) -> Tastes:
        tastes, _ = self.by_recency(block)
        past = weighted_sums(block.starts, self.slots[block.items], tastes.weights, self.factors)
        lengths = np.sqrt(np.sum(past**2, axis=1) + np.float32(1e-12))
        return tastes._replace(weights=tastes.weights / lengths[block.owners()])
