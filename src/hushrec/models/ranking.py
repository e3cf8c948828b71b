"""Scores and top-N lists from tastes, without ever holding a score for every person and item."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.data.runs import Runs
from hushrec.models.scorer import Scorer, Tastes
from hushrec.models.scoring_loops import Filters, Links, dots, fill_lists, fill_reasons, pair_pulls, weighted_sums
from hushrec.threads import in_order

_BLOCK_ROWS = 2**16
_TILE = 128


class Index(NamedTuple):
    """Candidate items by falling `base`: first those with factors, in tiles, and then the rest."""

    items: NDArray[np.int32]
    base: NDArray[np.float32]
    factored: int
    tiles: NDArray[np.float32]
    longest: NDArray[np.float32]

    @classmethod
    def build(cls, base: np.ndarray, head: np.ndarray, factors: np.ndarray, allowed: NDArray[np.bool_]) -> Index:
        slots = np.flatnonzero(allowed[head])
        slots = slots[_falling(base[head[slots]])]
        is_rest = allowed.copy()
        is_rest[head] = False
        rest = np.flatnonzero(is_rest)
        items = np.r_[head[slots], rest[_falling(base[rest])]].astype(np.int32)
        count = -(-len(slots) // _TILE)
        padded = np.zeros((count * _TILE, factors.shape[1]), np.float32)
        padded[: len(slots)] = factors[slots]
        tiles = padded.reshape(count, _TILE, factors.shape[1]).transpose(0, 2, 1).copy()
        return cls(items, base[items], len(slots), tiles, np.linalg.norm(tiles, axis=1).max(axis=1))


def _falling(scores: NDArray[np.float32]) -> NDArray[np.int64]:
    """A stable order. Sorting whole numbers that hold both score and place is several times faster than `argsort`."""
    bits = (np.float32(0) - scores).view(np.int32).astype(np.int64)
    return np.sort(np.where(bits < 0, bits ^ (2**31 - 1), bits) << 32 | np.arange(len(scores))) & (2**32 - 1)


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
        self._scorer, self._allowed = scorer, allowed

    @cached_property
    def _personal(self) -> Index:
        return Index.build(self._scorer.base, self._scorer.head, self._scorer.factors, self._allowed)

    @cached_property
    def _popular(self) -> Index:
        return Index.build(self._scorer.popularity, self._scorer.head[:0], self._scorer.factors[:0], self._allowed)

    def rank[Done](
        self, histories: Histories, n: int, finish: Callable[[Ranked], Done], *, allow_seen: bool = False
    ) -> Iterator[Done]:
        """Find each person's best `n` items, a block at a time. `finish` runs on the block's thread."""
        spans = histories.spans(_BLOCK_ROWS, per_person=max(n // 2, 1))
        return in_order(lambda span: finish(self.top(histories.between(*span), n, allow_seen, first=span[0])), spans)

    def top(self, block: Histories, n: int, allow_seen: bool, filters: Filters | None = None, first: int = 0) -> Ranked:
        """One block's lists. `filters` are for people who each have their own."""
        scorer, people, tastes = self._scorer, block.people, self._scorer.tastes(block)
        filters = filters or (_UNFILTERED if people == 1 else _unfiltered(people))
        items, scores = np.empty((people, n), np.int32), np.empty((people, n), np.float32)
        bonuses = np.zeros(len(block.items), np.float32) if tastes.bonuses is None else tastes.bonuses
        extras, marks = np.zeros(len(scorer.slots), np.float32), np.zeros(len(scorer.slots), np.bool_)
        rows = block.starts, block.items, bonuses, 0.0 if allow_seen else -math.inf, filters, extras, marks
        vectors, links, known = person_vectors(scorer, block, tastes), _links(scorer, tastes), tastes.gain > 0
        count = np.count_nonzero(known)
        if count:
            fill_lists(items, scores, *rows, tastes.offset, tastes.gain, vectors, links, *self._personal)
        if count < people:
            gain = (~known).astype(np.float32)
            fill_lists(items, scores, *rows, np.zeros_like(gain), gain, vectors, links, *self._popular)
        return Ranked(first, block, tastes, items, scores)


def _unfiltered(people: int) -> Filters:
    return Filters(*Runs.empty(people), np.zeros(people, np.bool_))


_UNFILTERED = _unfiltered(1)


def person_vectors(scorer: Scorer, block: Histories, tastes: Tastes) -> NDArray[np.float32]:
    if tastes.vectors is not None:
        return tastes.vectors
    return weighted_sums(block.starts, scorer.slots.take(block.items), tastes.weights, scorer.sources)


def pair_scores(scorer: Scorer, block: Histories, people: np.ndarray, items: np.ndarray) -> NDArray[np.float32]:
    """Scores for (person, item) pairs. An item just past the catalogue's end is an unknown one."""
    tastes = scorer.tastes(block)
    gain = np.where(tastes.gain > 0, tastes.gain, np.float32(1))
    personal = dots(person_vectors(scorer, block, tastes), people, scorer.factors, scorer.slots[items])
    if scorer.neighbours.size:
        order = np.argsort(people, kind="stable")
        links = _links(scorer, tastes)
        personal[order] += pair_pulls(block.starts, block.items, links, people[order], scorer.slots[items[order]])
    if tastes.bonuses is not None and len(block.items):
        own, asked = block.owners() * len(scorer.slots) + block.items, people * np.int64(len(scorer.slots)) + items
        order = np.argsort(own)
        rows = order[np.minimum(np.searchsorted(own[order], asked), len(own) - 1)]
        personal += tastes.bonuses[rows] * (own[rows] == asked)
    return (
        tastes.offset[people] + gain[people] * np.append(scorer.base, np.float32(scorer.unknown_base))[items] + personal
    )


def reasons(scorer: Scorer, block: Histories, tastes: Tastes, items: np.ndarray, count: int = 3) -> NDArray[np.int32]:
    """For each listed item, the person's own items that add most to its score, padded with -1."""
    result = np.full((*items.shape, count), -1, np.int32)
    fill_reasons(result, block.starts, block.items, _links(scorer, tastes), scorer.sources, scorer.factors, items)
    return result


def _links(scorer: Scorer, tastes: Tastes) -> Links:
    return Links(tastes.weights, scorer.slots, scorer.neighbours, scorer.similarities, scorer.damping)
