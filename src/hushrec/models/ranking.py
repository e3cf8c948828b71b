"""Scores and top-N lists from tastes, without ever holding a score for every person and item."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.scorer import Scorer, Tastes
from hushrec.threads import Done, in_order

_BLOCK_ROWS = 2**16
_TILE = 128
_FAST = {"contract"}  # no reassociation, so that a score is the same however it is asked for


class Index(NamedTuple):
    """Candidate items by falling `base`: first those with factors, in tiles, and then the rest."""

    items: NDArray[np.int32]
    base: NDArray[np.float32]
    factored: int
    tiles: NDArray[np.float32]
    longest: NDArray[np.float32]

    @classmethod
    def build(cls, base: np.ndarray, head: np.ndarray, factors: np.ndarray, allowed: NDArray[np.bool_]) -> "Index":
        slots = np.flatnonzero(allowed[head])
        slots = slots[np.argsort(-base[head[slots]], kind="stable")]
        is_rest = allowed.copy()
        is_rest[head] = False
        rest = np.flatnonzero(is_rest)
        items = np.r_[head[slots], rest[np.argsort(-base[rest], kind="stable")]].astype(np.int32)
        count = -(-len(slots) // _TILE)
        padded = np.zeros((count * _TILE, factors.shape[1]), np.float32)
        padded[: len(slots)] = factors[slots]
        tiles = padded.reshape(count, _TILE, factors.shape[1]).transpose(0, 2, 1).copy()
        return cls(items, base[items], len(slots), tiles, np.linalg.norm(tiles, axis=1).max(axis=1))


class Ranked(NamedTuple):
    """The lists of a block that starts at person `first`, padded with -1 where too few items are left."""

    first: int
    block: Histories
    tastes: Tastes
    items: NDArray[np.int32]
    scores: NDArray[np.float32]


class Ranker:
    """Ranks the `allowed` items, or all. People of whom the model knows nothing get them by popularity."""

    def __init__(self, scorer: Scorer, allowed: NDArray[np.bool_] | None = None) -> None:
        allowed = np.ones(len(scorer.base), np.bool_) if allowed is None else allowed
        self._scorer = scorer
        self._personal = Index.build(scorer.base, scorer.head, scorer.factors, allowed)
        self._popular = Index.build(scorer.popularity, scorer.head[:0], scorer.factors[:0], allowed)

    def rank(self, histories: Histories, n: int, finish: Callable[[Ranked], Done]) -> Iterator[Done]:
        """Find each person's best `n` unseen items, a block at a time. `finish` runs on the block's thread."""
        spans = histories.spans(_BLOCK_ROWS, per_person=max(n // 2, 1))
        return in_order(lambda span: finish(self._top(span[0], histories.between(*span), n)), spans)

    def _top(self, first: int, block: Histories, n: int) -> Ranked:
        items, scores = np.full((block.people, n), -1, np.int32), np.full((block.people, n), -np.inf, np.float32)
        tastes = self._scorer.tastes(block)
        vectors, seen = person_vectors(self._scorer, block, tastes), np.zeros(len(self._scorer.slots), np.bool_)
        known = tastes.gain > 0
        for index, gain in ((self._personal, tastes.gain), (self._popular, (~known).astype(np.float32))):
            _fill_lists(items, scores, block.starts, block.items, seen, gain, vectors, *index)
        return Ranked(first, block, tastes, items, scores + np.where(known, tastes.offset, np.float32(0))[:, None])


def person_vectors(scorer: Scorer, block: Histories, tastes: Tastes) -> NDArray[np.float32]:
    return _weighted_sums(block.starts, scorer.slots[block.items], tastes.weights, scorer.factors)


def pair_scores(scorer: Scorer, block: Histories, people: np.ndarray, items: np.ndarray) -> NDArray[np.float32]:
    """Scores for (person, item) pairs. An item just past the catalogue's end is an unknown one."""
    tastes = scorer.tastes(block)
    gain = np.where(tastes.gain > 0, tastes.gain, np.float32(1))
    personal = _dots(person_vectors(scorer, block, tastes), people, scorer.factors, scorer.slots[items])
    return (
        tastes.offset[people] + gain[people] * np.append(scorer.base, np.float32(scorer.unknown_base))[items] + personal
    )


def neighbours(scorer: Scorer, item: int) -> tuple[NDArray[np.int32], NDArray[np.float32]] | None:
    """Items with factors, and how like `item` each is; None if it has no factors itself.

    It is the cosine, shrunk for short vectors, whose direction is mostly noise or a guess from popularity.
    """
    slot, squares = scorer.slots[item], np.einsum("ij,ij->i", scorer.factors, scorer.factors, dtype=np.float64)
    if slot < 0 or squares[slot] < 1e-24:
        return None
    typical = np.average(squares, weights=np.maximum(scorer.popularity[scorer.head], 1e-9))
    cosines = scorer.factors @ scorer.factors[slot] / np.sqrt((squares + typical / 2) * squares[slot])
    return scorer.head, cosines.astype(np.float32)


def reasons(scorer: Scorer, block: Histories, tastes: Tastes, items: np.ndarray, count: int) -> NDArray[np.int32]:
    """For each listed item, the person's own items that add most to its score, padded with -1."""
    result = np.full((*items.shape, count), -1, np.int32)
    _fill_reasons(result, block.starts, block.items, tastes.weights, scorer.slots, scorer.factors, items)
    return result


@njit(cache=True, nogil=True, fastmath=_FAST)
def _weighted_sums(starts: np.ndarray, slots: np.ndarray, weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    vectors = np.zeros((len(starts) - 1, factors.shape[1]), np.float32)
    for person in range(len(starts) - 1):
        for row in range(starts[person], starts[person + 1]):
            if slots[row] >= 0:
                slot, weight = np.uint32(slots[row]), weights[row]
                for axis in range(factors.shape[1]):
                    vectors[person, axis] += weight * factors[slot, axis]
    return vectors


@njit(cache=True, nogil=True, fastmath=_FAST)
def _dots(vectors: np.ndarray, people: np.ndarray, factors: np.ndarray, slots: np.ndarray) -> np.ndarray:
    result = np.zeros(len(people), np.float32)
    for pair in range(len(people)):
        if slots[pair] >= 0:
            for axis in range(factors.shape[1]):
                result[pair] += vectors[people[pair], axis] * factors[slots[pair], axis]
    return result


@njit(cache=True, nogil=True, inline="always")
def _insert(items: np.ndarray, scores: np.ndarray, item: int, score: float) -> None:
    """Put an item into a list that is sorted by falling score, behind its equals, and drop the last."""
    place = len(scores) - 1
    while place > 0 and scores[place - 1] < score:
        items[place], scores[place] = items[place - 1], scores[place - 1]
        place -= 1
    items[place], scores[place] = item, score


@njit(cache=True, nogil=True, fastmath=_FAST)
def _fill_lists(
    lists: np.ndarray,
    list_scores: np.ndarray,
    starts: np.ndarray,
    history: np.ndarray,
    seen: np.ndarray,
    gains: np.ndarray,
    vectors: np.ndarray,
    items: np.ndarray,
    base: np.ndarray,
    factored: int,
    tiles: np.ndarray,
    longest: np.ndarray,
) -> None:
    scores = np.empty(tiles.shape[2], np.float32)
    for person in range(len(starts) - 1):
        gain, vector, best, best_scores = gains[person], vectors[person], lists[person], list_scores[person]
        if not gain > 0:
            continue
        for row in range(starts[person], starts[person + 1]):
            seen[history[row]] = True
        reach, bar = np.sqrt(np.sum(vector * vector)) * 1.001, best_scores[-1]
        for tile in range(len(tiles)):
            first = tile * len(scores)
            if gain * base[first] + reach * longest[tile] < bar:  # by Cauchy-Schwarz, nothing here can enter
                continue
            scores[:] = 0
            for axis in range(len(vector)):
                for place in range(len(scores)):
                    scores[place] += vector[axis] * tiles[tile, axis, place]
            for place in range(min(len(scores), factored - first)):
                score = gain * base[np.uint32(first + place)] + scores[place]
                if score > bar and not seen[items[first + place]]:
                    _insert(best, best_scores, items[first + place], score)
                    bar = best_scores[-1]
        for place in range(factored, len(items)):
            if gain * base[place] <= best_scores[-1]:
                break
            if not seen[items[place]]:
                _insert(best, best_scores, items[place], gain * base[place])
        for row in range(starts[person], starts[person + 1]):
            seen[history[row]] = False


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def _fill_reasons(
    result: np.ndarray,
    starts: np.ndarray,
    history: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    factors: np.ndarray,
    lists: np.ndarray,
) -> None:
    effects = np.empty(result.shape[2], np.float32)
    for person in range(len(lists)):
        for place in range(lists.shape[1]):
            target = slots[lists[person, place]]  # padding reads the last slot, which is -1
            effects[:] = 0
            for row in range(starts[person], starts[person + 1]):
                source = slots[history[row]]
                if target < 0 or source < 0 or weights[row] <= 0:
                    continue
                effect = np.float32(0)
                for axis in range(factors.shape[1]):
                    effect += factors[source, axis] * factors[target, axis]
                if effect * weights[row] > effects[-1]:
                    _insert(result[person, place], effects, history[row], effect * weights[row])
