"""The compiled loops of ranking and scoring. `Tastes` gives the formula."""

from typing import NamedTuple

import numpy as np
from numba import njit

_FAST = {"contract"}  # no reassociation, so that a score is the same however it is asked for


class Links(NamedTuple):
    """What leads from a block's rows to the neighbours of their items."""

    weights: np.ndarray
    slots: np.ndarray
    neighbours: np.ndarray
    similarities: np.ndarray
    damping: float


class Filters(NamedTuple):
    """A run of items for each person. Where `keeps` is true their list has only those, and elsewhere none of them."""

    starts: np.ndarray
    items: np.ndarray
    keeps: np.ndarray


@njit(cache=True, nogil=True, fastmath=_FAST)
def weighted_sums(starts: np.ndarray, slots: np.ndarray, weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
    vectors = np.zeros((len(starts) - 1, factors.shape[1]), np.float32)
    for person in range(len(starts) - 1):
        for row in range(starts[person], starts[person + 1]):
            if slots[row] >= 0:
                slot, weight = np.uint32(slots[row]), weights[row]
                for axis in range(factors.shape[1]):
                    vectors[person, axis] += weight * factors[slot, axis]
    return vectors


@njit(cache=True, nogil=True, fastmath=_FAST)
def dots(vectors: np.ndarray, people: np.ndarray, factors: np.ndarray, slots: np.ndarray) -> np.ndarray:
    result = np.zeros(len(people), np.float32)
    for pair in range(len(people)):
        if slots[pair] >= 0:
            for axis in range(factors.shape[1]):
                result[pair] += vectors[people[pair], axis] * factors[slots[pair], axis]
    return result


@njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
def _pulls(history: np.ndarray, first: int, last: int, links: Links) -> np.ndarray:
    """What these rows add to each item of the head, as its neighbours."""
    pulls, strengths = np.zeros(len(links.neighbours), np.float32), np.zeros(len(links.neighbours), np.float32)
    for row in range(first, last):
        source, weight = links.slots[history[row]], links.weights[row]
        if source >= 0 and weight != 0:
            for place in range(links.neighbours.shape[1]):
                target, similarity = np.uint32(links.neighbours[source, place]), links.similarities[source, place]
                pulls[target] += weight * similarity
                strengths[target] += abs(similarity)
    for place in range(len(pulls)):
        pulls[place] /= np.float32(1) + np.float32(links.damping) * strengths[place]
    return pulls


@njit(cache=True, nogil=True)
def pair_pulls(
    starts: np.ndarray, history: np.ndarray, links: Links, people: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """For pairs in order of person."""
    result, pulls = np.zeros(len(people), np.float32), np.zeros(0, np.float32)
    for pair in range(len(people)):
        if pair == 0 or people[pair] != people[pair - 1]:
            pulls = _pulls(history, starts[people[pair]], starts[people[pair] + 1], links)
        if slots[pair] >= 0:
            result[pair] = pulls[slots[pair]]
    return result


@njit(cache=True, nogil=True, forceinline=True)
def _insert(items: np.ndarray, scores: np.ndarray, item: int, score: float) -> None:
    """Put an item into a list that is sorted by falling score, behind its equals, and drop the last."""
    place = len(scores) - 1
    while place > 0 and scores[place - 1] < score:
        items[place], scores[place] = items[place - 1], scores[place - 1]
        place -= 1
    items[place], scores[place] = item, score


@njit(cache=True, nogil=True)
def _replace_worst(places: np.ndarray, scores: np.ndarray, size: int, place: int, score: float) -> None:
    """In a heap of that `size`, which has its lowest score first; and of equal scores, the latest place."""
    parent, child = 0, 1
    while child < size:
        if child + 1 < size and _is_worse(places[child + 1], scores[child + 1], places[child], scores[child]):
            child += 1
        if not _is_worse(places[child], scores[child], place, score):
            break
        places[parent], scores[parent] = places[child], scores[child]
        parent, child = child, 2 * child + 1
    places[parent], scores[parent] = place, score


@njit(cache=True, nogil=True, inline="always")
def _is_worse(place: int, score: float, other_place: int, other_score: float) -> bool:
    return (score < other_score) | ((score == other_score) & (place > other_place))


@njit(cache=True, nogil=True, fastmath=_FAST)
def fill_lists(
    lists: np.ndarray,
    list_scores: np.ndarray,
    starts: np.ndarray,
    history: np.ndarray,
    bonuses: np.ndarray,
    if_seen: float,
    filters: Filters,
    extras: np.ndarray,
    marks: np.ndarray,
    offsets: np.ndarray,
    gains: np.ndarray,
    vectors: np.ndarray,
    links: Links,
    items: np.ndarray,
    base: np.ndarray,
    factored: int,
    tiles: np.ndarray,
    longest: np.ndarray,
) -> None:
    """For those with a gain. Each row's bonus, and `if_seen`, are added to its item's score.

    `extras` and `marks` are all zeros, before and after; NumPy's cost nothing where they are not touched.
    Until it is finished, a list is a heap of places in `items`.
    """
    scores, pulls = np.empty(tiles.shape[2], np.float32), np.zeros(0, np.float32)
    for person in range(len(starts) - 1):
        gain, vector, best, best_scores = gains[person], vectors[person], lists[person], list_scores[person]
        if not gain > 0:
            continue
        most_extra = np.float32(0)
        for row in range(starts[person], starts[person + 1]):
            extra = np.float32(bonuses[row] + if_seen)
            extras[history[row]], most_extra = extra, max(most_extra, extra)
        for place in range(len(best)):
            best[place], best_scores[place] = -1, -np.inf
        marked, keeps = filters.items[filters.starts[person] : filters.starts[person + 1]], filters.keeps[person]
        for item in marked:
            marks[item] = True
        squares, most_pull = 0.0, np.float32(0)
        for axis in range(len(vector)):
            squares += vector[axis] * vector[axis]
        reach, bar = np.sqrt(squares) * 1.001, best_scores[0]
        if links.neighbours.size:
            pulls = _pulls(history, starts[person], starts[person + 1], links)
            for place in range(len(pulls)):
                most_pull = max(most_pull, pulls[place])
        for tile in range(len(tiles)):
            first = tile * len(scores)
            if gain * base[first] + reach * longest[tile] + most_pull + most_extra < bar:  # by Cauchy-Schwarz
                continue
            scores[:] = 0
            if len(pulls):
                for place in range(min(len(scores), factored - first)):
                    scores[place] = pulls[links.slots[items[first + place]]]
            for axis in range(len(vector)):
                for place in range(len(scores)):
                    scores[place] += vector[axis] * tiles[tile, axis, place]
            for place in range(min(len(scores), factored - first)):
                score = gain * base[np.uint32(first + place)] + scores[place]
                if score + most_extra > bar:
                    item = items[first + place]
                    if score + extras[item] > bar and marks[item] == keeps:
                        _replace_worst(best, best_scores, len(best), first + place, score + extras[item])
                        bar = best_scores[0]
        for place in range(factored, len(items)):
            score = gain * base[place]
            if score + most_extra <= best_scores[0]:
                break
            if marks[items[place]] == keeps and score + extras[items[place]] > best_scores[0]:
                _replace_worst(best, best_scores, len(best), place, score + extras[items[place]])
        for size in range(len(best) - 1, -1, -1):
            worst, worst_score = best[0], best_scores[0]
            _replace_worst(best, best_scores, size, int(best[size]), best_scores[size])
            best[size], best_scores[size] = items[worst] if worst >= 0 else -1, worst_score + offsets[person]
        for row in range(starts[person], starts[person + 1]):
            extras[history[row]] = 0
        for item in marked:
            marks[item] = False


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc"})
def fill_reasons(
    result: np.ndarray,
    starts: np.ndarray,
    history: np.ndarray,
    links: Links,
    sources: np.ndarray,
    factors: np.ndarray,
    lists: np.ndarray,
) -> None:
    effects, weights, slots = np.empty(result.shape[2], np.float32), links.weights, links.slots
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
                    effect += sources[source, axis] * factors[target, axis]
                if links.neighbours.size:
                    found = min(np.searchsorted(links.neighbours[source], target), links.neighbours.shape[1] - 1)
                    effect += links.similarities[source, found] * (links.neighbours[source, found] == target)
                if effect * weights[row] > effects[-1]:
                    _insert(result[person, place], effects, history[row], effect * weights[row])
