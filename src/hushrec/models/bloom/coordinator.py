"""The rounds of `bloom`: those of `topn`, with every table folded onto bits and every sum read back from them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hushrec.models.bloom.queries import HASHES, bits_of, co_liked_bits, liked_bits
from hushrec.models.census import Choice, count_people, measure_popularity, most_popular
from hushrec.models.likes import find_min_rating
from hushrec.models.memory import Matrix
from hushrec.models.rounds import Plan, Round, Rounds
from hushrec.models.scorer import Arrays, slots_of
from hushrec.models.topn.coordinator import find_axes, find_popular
from hushrec.models.topn.head import Head, Reader
from hushrec.models.topn.projection import Projection
from hushrec.privacy.budget import Reading

PER_ITEM = ("popularity", "base")
_LEAST_SHARE = 0.1  # for popularity, which has to be sharp enough to tell items that share bits apart
_LOAD = 0.4  # items in the head for each bit
_MOST_ITEMS = 2000
_RIDGE = 0.05


def rounds(plan: Plan) -> Rounds[Arrays]:
    if plan.items is None:  # naming the items measures their popularity too
        people, found = yield from find_popular(plan)
    else:
        places, plan = bits_of(np.arange(plan.items), plan.bits), replace(plan, items=plan.bits)
        people = yield from count_people(plan)
        min_rating = yield from find_min_rating(plan, people)
        choice = Choice(liked_bits.__name__, {"min_rating": min_rating, "bits": float(plan.bits)})
        of_bits = yield from measure_popularity(plan, people, choice, _LEAST_SHARE, plan.unspent)
        found = Projection(_unfolded(of_bits, places), min_rating)
    found = yield from find_axes(plan, people, found, _BitReader(plan.bits))
    arrays, ranked = found.arrays(plan), most_popular(found.popularity, plan.bits)
    plan.estimates.append(f"filters of {plan.bits:,} bits")
    return arrays | {"ranked": ranked} | {name: arrays[name][ranked] for name in PER_ITEM}


def _unfolded(of_bits: Reading, places: NDArray[np.int64]) -> Reading:
    """Items' popularity, by Richardson-Lucy. It can tell more items than bits apart, since few items are popular."""
    offset = 2 * of_bits.sigma + 1e-6  # keeps the noisy counts positive
    measured = np.maximum(of_bits.values + offset, 0.1 * offset)
    estimate = np.full(len(places), measured.sum() / places.size)
    for _ in range(100):
        expected = np.bincount(places.ravel(), estimate.repeat(HASHES), len(measured)) + offset
        estimate *= (measured / expected)[places].mean(axis=1)
    return Reading(estimate * np.sqrt(HASHES), of_bits.sigma)


class _BitReader(Reader):
    """The head has fewer items than there are bits, so least squares leads from one to the other."""

    def __init__(self, bits: int) -> None:
        self._bits, self.most_items = bits, min(int(_LOAD * bits), _MOST_ITEMS)
        self._head: Head | None = None

    def read(self, head: Head, current: Round) -> Rounds[Reading]:
        if head is not self._head:
            self._head, (self._slots, self._unfolding) = head, _sketch(head.items, self._bits)
        public = {**current.public, "slots": self._slots}
        for name in ("weights", "chances", "probes"):
            public[name] = (self._unfolding.T @ public[name] / np.sqrt(HASHES)).astype(np.float32, order="C")
        sums = {"co_likes": current.sums["co_likes"]._replace(rows=self._unfolding.shape[1])}
        values, sigma = (yield Round(co_liked_bits.__name__, public, sums))["co_likes"]
        return Reading(self._unfolding @ values, sigma * np.sqrt(np.sum(self._unfolding**2) / len(head.items)))


def _sketch(items: NDArray[np.intp], bits: int) -> tuple[NDArray[np.int32], Matrix]:
    """A row for each bit that these items set, and the matrix that leads from those rows back to the items."""
    used, rows = np.unique(bits_of(items, bits), return_inverse=True)
    folding = np.zeros((len(items), len(used)))
    np.put_along_axis(folding, rows, 1 / np.sqrt(HASHES), axis=1)
    overlaps = folding[:, rows].sum(axis=2) / np.sqrt(HASHES)
    return slots_of(used, bits), (1 + _RIDGE) * np.linalg.solve(overlaps + _RIDGE * np.eye(len(items)), folding)
