"""Single a person out of a log from a few facts about them.

This is Scoreboard-RH, of Narayanan and Shmatikov, "Robust De-anonymization of Large Sparse Datasets". Each record
scores for every known item that it has: more for a rare item, and more if its rating and date are near the known
ones. The best record is taken for the person only if it leads the next by 1.5 deviations of all the scores.
"""

from typing import Literal, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.data.runs import sorted_by

ECCENTRICITY = 1.5
# Likeness falls by a factor of e over this many stars, of which a scale has four, or days.
_STARS, _DAYS = 1.5, 30.0
_UNRATED_LIKENESS = 0.37  # of a rating and none
_WITHIN, _SURPRISE = 0.9, 3.0  # the share of a record, and the log of the odds against any record doing as well

When = Literal["date", "order", "unknown"]


class Records(NamedTuple):
    """Histories with ratings in stars, and for each row its time: in days, if they are `dated`. NaN is unknown."""

    histories: Histories
    times: NDArray[np.float64]
    dated: bool


class Knowledge(NamedTuple):
    """A row of facts for each target, in the order in which they are believed to have happened. Item -1 is no fact."""

    items: NDArray[np.int32]
    ratings: NDArray[np.float32]
    times: NDArray[np.float64]

    @classmethod
    def about(
        cls,
        records: Records,
        targets: np.ndarray,
        known: int,
        wrong: int,
        days: float | None,
        random: np.random.Generator,
        *,
        bare: bool = False,
    ) -> Knowledge:
        """Of `known` random items of each, or all that they have. Ratings are off by up to a star, and dates by `days`.

        A `wrong` fact has the rating and time of a random row. Where facts are `bare` of those, it has its item.
        """
        everyone, rated = records.histories, ~np.isnan(records.histories.ratings)
        rows, lengths = np.full((len(targets), known), -1), np.diff(everyone.starts)
        for own, person in zip(rows, targets, strict=True):
            count = min(known, lengths[person])
            own[:count] = everyone.starts[person] + random.choice(lengths[person], count, replace=False)
        is_wrong = random.permuted(np.tile(np.arange(known) < wrong, (len(targets), 1)), axis=1)
        sources = np.where(is_wrong, random.integers(len(everyone.items), size=rows.shape), rows)
        items = np.where(rows < 0, -1, everyone.items[sources if bare else rows])
        ratings = everyone.ratings[sources] + random.integers(-1, 2, rows.shape).astype(np.float32)
        if rated.any():
            ratings = ratings.clip(np.nanmin(everyone.ratings), np.nanmax(everyone.ratings))
        times = records.times[sources] + (days or 0) * random.uniform(-1, 1, rows.shape)
        order = np.argsort(times, axis=1)
        return cls._make(np.take_along_axis(facts, order, axis=1) for facts in (items, ratings, times))


class Matches(NamedTuple):
    """For each target: the best record, whether it leads clearly, and whether one does with theirs taken out."""

    best: NDArray[np.int64]
    is_clear: NDArray[np.bool_]
    is_clear_without: NDArray[np.bool_]


class Scoreboard:
    """Records, by item."""

    def __init__(self, records: Records, items: int) -> None:
        histories = records.histories
        order, self._starts = sorted_by(histories.items, items, np.arange(len(histories.items), dtype=np.int32))
        self._owners, self._lengths = histories.owners().astype(np.int32)[order], np.diff(histories.starts)
        self._ratings, self._times = histories.ratings[order], records.times[order]
        self._weights = 1 / np.log(np.maximum(np.diff(self._starts), 2))

    def match(self, knowledge: Knowledge, when: When, own: NDArray[np.int64]) -> Matches:
        """`own` has each target's record, or -1. With `order`, the weight of the heaviest chain of items that a record
        has in the known order takes the place of the dates' part of its score.
        """
        board = self._starts, self._owners, self._ratings, self._times, self._weights, len(self._lengths)
        best, leads = _leads(*board, *knowledge, when == "date", when == "order", own)
        return Matches(best, *(leads >= ECCENTRICITY))

    def most_alike(
        self, targets: Histories, others: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """By whole sets of items: each target's nearest record; and the likeness of that one, and of those in the
        target's row of `others`, where -1 is none.

        Likeness is the cosine. For a record that lies within the target's items, as chance would not have it, it is
        the share that does.
        """
        return _likenesses(self._starts, self._owners, self._lengths, targets.starts, targets.items, others)


@njit(cache=True, nogil=True)
def _leads(
    starts: np.ndarray,
    owners: np.ndarray,
    ratings: np.ndarray,
    times: np.ndarray,
    weights: np.ndarray,
    people: int,
    known_items: np.ndarray,
    known_ratings: np.ndarray,
    known_times: np.ndarray,
    by_date: bool,
    by_order: bool,
    own: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Only the records that have a known item are visited. Each gets the next place in the target's lists."""
    targets, known = known_items.shape
    best, leads = np.full(targets, -1), np.zeros((2, targets))
    places, met, scores = np.full(people, -1, np.int32), np.empty(people, np.int32), np.empty(people)
    happened = np.empty((people if by_order else 0, known))
    for target in range(targets):
        count, items = 0, known_items[target]
        for fact in np.flatnonzero(items >= 0):
            item, rating, time = items[fact], known_ratings[target, fact], known_times[target, fact]
            for row in range(starts[item], starts[item + 1]):
                if places[owners[row]] < 0:
                    places[owners[row]], met[count], scores[count] = count, owners[row], 0.0
                    if by_order:
                        happened[count] = np.nan
                    count += 1
                place, gap = places[owners[row]], abs(times[row] - time)
                scores[place] += weights[item] * _likeness(ratings[row], rating)
                if by_date and gap < 20 * _DAYS:
                    scores[place] += weights[item] * np.exp(np.float32(-gap / _DAYS))
                if by_order:
                    happened[place, fact] = times[row]
        if by_order:
            _add_chains(scores[:count], happened, weights[items])
        if count:
            first, leads[0, target] = _lead(scores[:count], people)
            best[target], absent = met[first], own[target]
            if absent >= 0 and places[absent] >= 0:
                scores[places[absent]] = 0.0
            leads[1, target] = _lead(scores[:count], people - (absent >= 0))[1]
        for place in range(count):
            places[met[place]] = -1
    return best, leads


@njit(cache=True, nogil=True)
def _likeness(rating: float, known: float) -> float:
    if np.isnan(rating) or np.isnan(known):
        return 1.0 if np.isnan(rating) and np.isnan(known) else _UNRATED_LIKENESS
    return np.exp(-abs(rating - known) / np.float32(_STARS))


@njit(cache=True, nogil=True)
def _add_chains(scores: np.ndarray, happened: np.ndarray, weights: np.ndarray) -> None:
    """`happened` has each record's time for each fact, or NaN."""
    chains, times = np.empty(len(weights)), np.empty(len(weights))
    for place in range(len(scores)):
        count, heaviest = 0, 0.0
        for fact in range(len(weights)):
            if not np.isnan(happened[place, fact]):
                times[count], chains[count] = happened[place, fact], weights[fact]
                for earlier in range(count):
                    if times[earlier] <= times[count]:
                        chains[count] = max(chains[count], chains[earlier] + weights[fact])
                heaviest = max(heaviest, chains[count])
                count += 1
        scores[place] += heaviest


@njit(cache=True, nogil=True)
def _lead(scores: np.ndarray, people: int) -> tuple[int, float]:
    """The place of the best, and its lead in deviations. Those of the `people` who are not here score 0."""
    best, first, second, total, squares = 0, 0.0, 0.0, 0.0, 0.0
    for place, score in enumerate(scores):
        if score > first:
            best, first, second = place, score, first
        elif score > second:
            second = score
        total, squares = total + score, squares + score**2
    variance = squares / max(people, 1) - (total / max(people, 1)) ** 2
    if variance < 1e-18:  # all are alike, or there is but one
        return best, np.inf if first > second else 0.0
    return best, (first - second) / np.sqrt(variance)


@njit(cache=True, nogil=True)
def _likenesses(
    starts: np.ndarray,
    owners: np.ndarray,
    lengths: np.ndarray,
    own_starts: np.ndarray,
    items: np.ndarray,
    others: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    nearest, found = np.full(len(others), -1), np.zeros((len(others), 1 + others.shape[1]))
    shared, surprise, enough = (
        np.zeros(len(lengths), np.int32),
        np.zeros(len(lengths)),
        np.log(len(lengths)) + _SURPRISE,
    )
    for target in range(len(others)):
        own = items[own_starts[target] : own_starts[target + 1]]
        for item in own:
            chance = -np.expm1(-len(own) * (starts[item + 1] - starts[item] + 1) / len(owners))
            rarity = -np.log(chance)
            for row in range(starts[item], starts[item + 1]):
                shared[owners[row]] += 1
                surprise[owners[row]] += rarity
        for record in range(len(shared)):
            if shared[record]:
                likeness = shared[record] / np.sqrt(lengths[record] * len(own))
                if shared[record] >= _WITHIN * lengths[record] and surprise[record] > enough:
                    likeness = shared[record] / lengths[record]
                shared[record], surprise[record] = 0, 0.0
                if likeness > found[target, 0]:
                    nearest[target], found[target, 0] = record, likeness
                for column in range(others.shape[1]):
                    if others[target, column] == record:
                        found[target, 1 + column] = likeness
    return nearest, found
