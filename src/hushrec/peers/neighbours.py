"""The arithmetic of asking peers, which the network and the simulation share.

Similarity is the cosine of two profiles, each less its own mean. A prediction is the asker's mean, plus the mean
deviation of the K most similar peers who rated the item, weighted by similarity and damped where that is slight.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories

MOST_NEIGHBOURS = 1000
_DAMPING = 0.25  # as much similarity as this says that the asker will rate at their own mean
_STRANGER = 0.05  # everyone's similarity to an asker whose ratings are all alike, or who has none


class Raters(NamedTuple):
    """Item i was rated by `peers[starts[i]:starts[i + 1]]`, who deviate from their own means by `deviations`."""

    starts: NDArray[np.int64]
    peers: NDArray[np.uint32]
    deviations: NDArray[np.float32]
    norms: NDArray[np.float64]

    @classmethod
    def of(cls, profiles: Histories, means: NDArray[np.float64], items: int) -> Raters:
        return cls(*_by_item(profiles.starts, profiles.items, profiles.ratings, means, items))


def means_of(profiles: Histories, middle: float) -> NDArray[np.float64]:
    counts = np.diff(profiles.starts)
    sums = np.bincount(profiles.owners(), profiles.ratings, profiles.people)
    return np.where(counts > 0, sums / np.maximum(counts, 1), middle)


def part_to_send(profiles: Histories, most: int) -> Histories:
    """At most `most` ratings of each, evenly spaced."""
    owners = profiles.owners()
    places, counts = np.arange(len(owners)) - profiles.starts[owners], np.diff(profiles.starts)[owners]
    return profiles.where((places + 1) * most // counts > places * most // counts)


@njit(cache=True, nogil=True)
def similarities(items: np.ndarray, ratings: np.ndarray, raters: Raters) -> np.ndarray:
    """Each peer's similarity to one question's profile, in which -1 is an item that no peer has."""
    mean, squares, products = 0.0, 0.0, np.zeros(len(raters.norms), np.float32)
    for rating in ratings:
        mean += rating / len(ratings)
    for row, item in enumerate(items):
        deviation = np.float32(ratings[row] - mean)
        squares += float(deviation) ** 2
        if item >= 0:
            own = slice(raters.starts[item], raters.starts[item + 1])
            peers, theirs = raters.peers[own], raters.deviations[own]
            for place in range(len(peers)):
                products[peers[place]] += deviation * theirs[place]
    if len(ratings) == 0 or ratings.min() == ratings.max():
        return np.full(len(products), _STRANGER, np.float32)
    for peer in range(len(products)):
        products[peer] = min(max(products[peer] / (np.sqrt(squares) * raters.norms[peer] + 1e-12), -1.0), 1.0)
    return products


@njit(cache=True, nogil=True)
def deviations(similarity: np.ndarray, raters: Raters, items: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each item, how far from their own mean the asker should rate it, and how many peers that rests on.

    Peers who tie for the last places share them, so that the order in which answers came does not matter.
    """
    result, support, best = np.zeros(len(items)), np.zeros(len(items), np.int32), np.empty(k, np.float32)
    for number, item in enumerate(items):
        own = slice(raters.starts[item], raters.starts[item + 1])
        peers, theirs = raters.peers[own], raters.deviations[own]
        _find_largest(best, similarity, peers)
        last, total, tied_total, ties = best[0], 0.0, 0.0, 0
        for row in range(len(peers)):
            weight = similarity[peers[row]]
            if weight > last:
                total += float(np.float64(weight)) * theirs[row]
            elif weight == last:
                tied_total += theirs[row]
                ties += 1
        weights = _DAMPING
        for place in range(k):
            weights += best[place]
            support[number] += best[place] > 0
            if best[place] == last and ties > 0:
                total += float(np.float64(last)) * tied_total / ties
        result[number] = total / weights
    return result, support


@njit(cache=True, nogil=True)
def _find_largest(best: np.ndarray, similarity: np.ndarray, peers: np.ndarray) -> None:
    """Fills `best` in ascending order, with zeros where too few of the peers are similar at all."""
    best[:] = 0
    for row in range(len(peers)):
        weight = similarity[peers[row]]
        if weight > best[0]:
            place = 0
            while place + 1 < len(best) and best[place + 1] < weight:
                best[place] = best[place + 1]
                place += 1
            best[place] = weight


@njit(cache=True, nogil=True)
def everyones_deviations(questions: Histories, wanted: Histories, first: int, raters: Raters, k: int) -> np.ndarray:
    """A simulation's loop: people from number `first` on each ask all the others about their `wanted` items."""
    result = np.empty(len(wanted.items))
    for person in range(len(wanted.starts) - 1):
        asked = slice(wanted.starts[person], wanted.starts[person + 1])
        if asked.stop > asked.start:
            sent = slice(questions.starts[person], questions.starts[person + 1])
            similarity = similarities(questions.items[sent], questions.ratings[sent], raters)
            similarity[first + person] = 0
            result[asked] = deviations(similarity, raters, wanted.items[asked], k)[0]
    return result


@njit(cache=True, nogil=True)
def _by_item(
    starts: np.ndarray, items: np.ndarray, ratings: np.ndarray, means: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    item_starts = np.zeros(count + 1, np.int64)
    for item in items:
        item_starts[item + 1] += 1
    item_starts = np.cumsum(item_starts)
    free, squares = item_starts.copy(), np.zeros(len(means))
    peers, apart = np.empty(len(items), np.uint32), np.empty(len(items), np.float32)
    for peer in range(len(means)):
        for row in range(starts[peer], starts[peer + 1]):
            place = free[items[row]]
            peers[place], apart[place] = peer, ratings[row] - means[peer]
            squares[peer] += float(apart[place]) ** 2
            free[items[row]] += 1
    return item_starts, peers, apart, np.sqrt(squares)
