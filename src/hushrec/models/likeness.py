"""Which items are like one, by people's tastes and by public features."""

import numpy as np
from numpy.typing import NDArray

from hushrec.models.scorer import Scorer
from hushrec.models.stock import Stock

Scored = tuple[NDArray[np.int32], NDArray[np.float32]]

_FEATURES_PART = (0.15, 0.7)  # of the score: for an item that is known well, and for one that is not known at all


def most_alike(scorer: Scorer, stock: Stock, item: int, n: int) -> tuple[NDArray[np.int32], NDArray[np.float32], bool]:
    """The `n` items most like `item`, their scores, and whether any is known. If not, they are the popular ones."""
    found = _with_features(scorer, stock, item, _by_taste(scorer, item))
    candidates, scores = found or (np.arange(len(scorer.base), dtype=np.int32), scorer.popularity)
    if len(stock.retired):
        offered = stock.on_offer(len(scorer.base))[candidates]
        candidates, scores = candidates[offered], scores[offered]
    last = min(n, len(scores) - 1)
    best = np.flatnonzero(scores >= -np.partition(-scores, last)[last]) if len(scores) else candidates
    best = best[np.argsort(-scores[best], kind="stable")]
    best = best[candidates[best] != item][:n]
    return candidates[best], scores[best], found is not None


def _by_taste(scorer: Scorer, item: int) -> Scored | None:
    """Items of the head, and how like `item` each is; None if nothing is known of that.

    With factors it is the cosine, shrunk for short vectors, whose direction is mostly noise or a guess from popularity.
    """
    slot, (squares, typical) = scorer.slots[item], scorer.squared_lengths
    if slot >= 0 and scorer.neighbours.size:
        alike = scorer.similarities[slot] > 0
        return (scorer.head[scorer.neighbours[slot, alike]], scorer.similarities[slot, alike]) if alike.any() else None
    if slot < 0 or squares[slot] < 1e-24:
        return None
    cosines = scorer.factors @ scorer.factors[slot] / np.sqrt((squares + typical / 2) * squares[slot])
    return scorer.head, cosines.astype(np.float32)


def _with_features(scorer: Scorer, stock: Stock, item: int, by_taste: Scored | None) -> Scored | None:
    if stock.description is None or not stock.description.lengths[item]:
        return by_taste
    scores = stock.description.cosines(item) + 1e-3 * scorer.popularity  # that only breaks ties
    if by_taste is not None:
        (squares, typical), slot = scorer.squared_lengths, scorer.slots[item]
        sure = 1.0 if scorer.neighbours.size else (item not in stock.placed) * squares[slot] / typical
        scores *= (part := np.interp(sure, (0, 0.5), _FEATURES_PART[::-1]))
        scores[by_taste[0]] += (1 - part) * by_taste[1] / max(np.abs(by_taste[1]).max(), 1.0)
    return np.arange(len(scores), dtype=np.int32), scores.astype(np.float32)
