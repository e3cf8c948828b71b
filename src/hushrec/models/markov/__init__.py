"""The next item, from noisy low-rank transitions."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.likes import is_like
from hushrec.models.markov import coordinator
from hushrec.models.markov.queries import DECAY
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays, Scorer, Tastes
from hushrec.models.scoring_loops import weighted_sums

_DECAYS = DECAY ** np.arange(101)


class NextItem(Scorer):
    """What models of order share. Scores are log odds of being next."""

    reads_order = True
    own_arrays: ClassVar = {"min_rating": (1,), "repeat_bonus": (1,), "stay_bonus": (1,)}

    def __init__(self, arrays: Arrays, items: int) -> None:
        super().__init__(arrays, items)
        self.unknown_base = float(self.base.min(initial=0.0))

    def by_recency(self, block: Histories) -> Tastes:
        """Tastes in which later events weigh more."""
        liked, gain = is_like(block, self.arrays["min_rating"].item()), np.zeros(block.people, np.float32)
        known, weights = liked & (block.items < len(self.base)), np.zeros(len(liked), np.float32)
        bonuses, stay = self.arrays["repeat_bonus"] * known, self.arrays["stay_bonus"].item()
        _weigh(gain, weights, bonuses, *block.events(), known, self.slots[block.items], _DECAYS, stay)
        return Tastes(np.zeros(block.people, np.float32), gain, weights, bonuses=bonuses)


@njit(cache=True, nogil=True)
def _weigh(
    gain: np.ndarray,
    weights: np.ndarray,
    bonuses: np.ndarray,
    starts: np.ndarray,
    events: np.ndarray,
    known: np.ndarray,
    slots: np.ndarray,
    decays: np.ndarray,
    stay_bonus: float,
) -> None:
    """From each person's last event back. Only likes in the head have an age, and staying on one does not add to it."""
    for person in range(len(gain)):
        age, later = 0, -1
        for event in range(starts[person + 1] - 1, starts[person] - 1, -1):
            row = events[event]
            if known[row] and not gain[person]:
                gain[person] = 1
                bonuses[row] += np.float32(stay_bonus)
            if known[row] and slots[row] >= 0 and row != later:
                weights[row] += decays[min(age, len(decays) - 1)]
                age, later = age + 1, row


class Markov(NextItem):
    name = "markov"
    carries_on = places = True
    own_arrays: ClassVar = NextItem.own_arrays | {"moves": ("rank", "rank")}

    @cached_property
    def sources(self) -> NDArray[np.float32]:
        return self.factors @ self.arrays["moves"]

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        return (yield from coordinator.rounds(plan, coordinator.NearReader())).arrays

    def tastes(self, block: Histories) -> Tastes:
        tastes = self.by_recency(block)
        past = weighted_sums(block.starts, self.slots[block.items], tastes.weights, self.factors)
        lengths = np.sqrt((past * past).sum(axis=1) + np.float32(1e-12))
        return tastes._replace(weights=tastes.weights / lengths[block.owners()])
