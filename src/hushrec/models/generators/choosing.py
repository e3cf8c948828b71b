"""Draw made-up people's items, at a cost for each row that hardly grows with the catalogue."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import expit

from hushrec.data.histories import Histories
from hushrec.models.generators.queries import LENGTH_EDGES
from hushrec.models.scorer import slots_of

RELUCTANCE = 3.0  # the log of the odds against taking an item to which one is indifferent
_OFFERS_AN_ITEM = 6
_TASTES_TO_AVERAGE = 128


def draw_lengths(shares: np.ndarray, people: int, items: int, random: np.random.Generator) -> NDArray[np.int64]:
    bins = random.choice(len(shares), people, p=shares.astype(np.float64) / shares.sum(dtype=np.float64))
    low, high = np.log(LENGTH_EDGES[bins]), np.log(LENGTH_EDGES[bins + 1])
    return np.minimum(np.exp(random.uniform(low, high)).astype(np.int64).clip(1), items)


@dataclass(frozen=True)
class Shelf:
    """Items are offered by their `weights`, and one is taken with probability expit(tastes @ its axes - RELUCTANCE).

    Only the items at positions `head` have `axes`. The others are always taken.
    """

    weights: NDArray[np.float64]
    head: NDArray[np.int32]
    axes: NDArray[np.float32]

    def draw(self, lengths: np.ndarray, tastes: NDArray[np.float32], random: np.random.Generator) -> Histories:
        """Each person's items are distinct, but not sorted."""
        items = _chosen(lengths, tastes, self.axes, self.slots, self.weights, *self._offers, random)
        return Histories(np.r_[0, lengths.cumsum()], items, np.full(len(items), np.nan, np.float32))

    def offering(self, appeal: np.ndarray, tastes: NDArray[np.float32]) -> Shelf:
        """With weights at which people with these tastes take items by their `appeal`, until they have had them."""
        taken = np.ones(len(appeal))
        taken[self.head] = expit(self.axes @ tastes[:_TASTES_TO_AVERAGE].T - RELUCTANCE).mean(axis=1)
        return replace(self, weights=appeal / taken)

    @cached_property
    def slots(self) -> NDArray[np.int32]:
        return slots_of(self.head, len(self.weights))

    @cached_property
    def _offers(self) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """The items' cumulative chances, and for evenly spaced chances the first item that reaches each."""
        totals = np.cumsum(self.weights)
        totals /= totals[-1]
        return totals, np.searchsorted(totals, np.arange(4 * len(totals)) / (4 * len(totals))).astype(np.int32)


def corrections(appeal: np.ndarray, drawn: Histories) -> NDArray[np.float64]:
    """What to multiply weights by, for the popularity among people like those `drawn` to be the `appeal`.

    Nobody takes an item twice, so one that most people have needs a larger change. Items that were seldom drawn are
    left alone.
    """
    lengths = np.diff(drawn.starts)
    shares = np.repeat(np.maximum(lengths, 1) ** -0.5, lengths)
    found, padding = np.bincount(drawn.items, shares, len(appeal)), 20 * shares.mean()
    lacking = 1 - np.bincount(drawn.items, minlength=len(appeal)) / drawn.people
    return ((appeal * (found.sum() / appeal.sum()) + padding) / (found + padding)) ** (1 / np.maximum(lacking, 0.35))


@njit(cache=True, nogil=True, fastmath=True)
def _chosen(
    lengths: np.ndarray,
    tastes: np.ndarray,
    axes: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    guide: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Once offers have cost about as much as sorting all items, the rest come from a race with the same chances."""
    items, count = np.empty(lengths.sum(), np.int32), 0
    # For each item, the last person to weigh it, and their chance of taking it, which is 0 once they have.
    weighers, chances = np.full(len(totals), -1, np.int32), np.empty(len(totals), np.float32)
    for person in range(len(lengths)):
        wanted = count + lengths[person]
        for _ in range(_OFFERS_AN_ITEM * len(totals)):
            chance = random.random()
            item = guide[int(chance * len(guide))]
            while totals[item] < chance:
                item += 1
            if weighers[item] != person:
                weighers[item], chances[item] = person, _chance(tastes, person, axes, slots[item])
            if random.random() < chances[item]:
                items[count], chances[item] = item, 0
                count += 1
                if count == wanted:
                    break
        if count < wanted:
            left, times, racing = np.empty(len(totals), np.int32), np.empty(len(totals)), 0
            for item in range(len(totals)):
                if weighers[item] != person:
                    chances[item] = _chance(tastes, person, axes, slots[item])
                if chances[item]:
                    left[racing], times[racing] = item, random.standard_exponential() / (weights[item] * chances[item])
                    racing += 1
            for winner in np.argsort(times[:racing])[: wanted - count]:
                items[count] = left[winner]
                count += 1
    return items


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _chance(tastes: np.ndarray, person: int, axes: np.ndarray, slot: int) -> float:
    if slot < 0:
        return 1.0
    odds = np.float32(RELUCTANCE)
    for axis in range(axes.shape[1]):
        odds -= tastes[person, axis] * axes[slot, axis]
    return float(1 / (1 + np.exp(min(odds, np.float32(50)))))
