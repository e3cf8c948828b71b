"""The rounds of `markov`: axes on which items are close if they come close in time, and how people move on them."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from hushrec.models.census import floored, remembered, standing_out
from hushrec.models.markov.queries import CONSTANT, DECAY, near_likes, transitions
from hushrec.models.memory import Matrix
from hushrec.models.rounds import Plan, Round, Rounds, Sum
from hushrec.models.scorer import Arrays, slots_of, without_factors
from hushrec.models.topn.coordinator import find_popular, leaves_room
from hushrec.models.topn.head import Head, Reader
from hushrec.models.topn.projection import RARE_BOOST
from hushrec.models.topn.subspace import Subspace
from hushrec.privacy.budget import Reading

_LEAST_HEAD = 300
_MOVES_PART = 0.06
_SHARPNESS = 2.4  # over the root of the rank. A linear fit of log odds overshoots, and more so with more axes
_WALKERS, _WALK = 100, 6
_PURPOSE = "which items follow which"


class NearReader(Reader):
    def part(self, signal: float) -> float:
        """Of the budget that popularity leaves, for a number of people times mu."""
        return 1.0

    def read(self, head: Head, current: Round) -> Rounds[Reading]:
        public = {name: value for name, value in current.public.items() if name != "chances"}
        return (yield from super().read(head, Round(near_likes.__name__, public, current.sums)))


class Chain(NamedTuple):
    arrays: Arrays
    people: float
    popularity: Reading


def rounds(plan: Plan, reader: NearReader) -> Rounds[Chain]:
    people, popular = yield from find_popular(plan, least=0.04)
    popularity, min_rating = popular[:2]
    arrays = {"min_rating": np.array([min_rating]), "moves": np.zeros((0, 0))}
    arrays |= {"repeat_bonus": np.zeros(1), "stay_bonus": np.zeros(1)}
    if leaves_room(plan, popular):
        count = int(np.clip(standing_out(popularity, plan.whole_mu, 0.4), _LEAST_HEAD, reader.most_items))
        head, share = (
            Head(popularity, count, RARE_BOOST, min_rating, reader),
            reader.part(people * plan.mu) * plan.unspent,
        )
        part = min(_MOVES_PART * plan.whole_mu / plan.mu, 0.2)  # moves are read anew in each run
        axes = yield from _axes(plan, head, people, reader.most_axes, (1 - part) * share)
        popularity = remembered(plan, head.popularity())
        arrays |= yield from _moves(plan, head, popularity, axes, min_rating, part * share)
    if arrays["moves"].any():
        plan.estimates.append(f"{len(arrays['moves'])} axes of order over {len(arrays['head']):,} items")
    else:
        plan.warnings.append("No order stood out of the noise, so everyone gets much the same popular items.")
    # Below the noise, items still fall in the order of their readings.
    base = np.log(floored(popularity)) + 0.1 * np.tanh(popularity.values / floored(popularity))
    return Chain(without_factors(popularity.values) | {"base": base} | arrays, people, popularity)


def _axes(plan: Plan, head: Head, people: float, most: int, share: float) -> Rounds[Matrix]:
    signal = np.average(head.size, weights=head.size) * plan.whole_mu
    rank = int(np.clip(5.5 * np.sqrt(signal), 2, min(len(head.items) - 2, most)))
    part = float(np.clip(0.03 * (signal / 100) ** -0.3, 0.01, 0.9))
    subspace = Subspace(head, rank, 0.3 * people, plan.earlier_factors)
    for own in subspace.shares * share:
        subspace.update((yield from head.ask(subspace.probes, part, plan.spend(own), _PURPOSE)), head.mass())
    subspace.leave_in(plan.memory)
    return subspace.axes


def _moves(
    plan: Plan, head: Head, popularity: Reading, axes: Matrix, min_rating: float, share: float
) -> Rounds[Arrays]:
    """The log odds of the next item rise by (direction of the past) @ moves @ (its factors)."""
    size, rank = floored(popularity)[head.items], axes.shape[1]
    chances = size / size.sum()
    factors = unit_factors(axes, chances)
    public = {
        "min_rating": min_rating,
        "slots": slots_of(head.items, len(popularity.values)),
        "vectors": factors.astype(np.float32, order="C"),
        "chances": chances.astype(np.float32),
    }
    sums = {
        "moves": Sum(1, (rank + 1) ** 2, plan.spend(0.95 * share), _PURPOSE),
        "repeats": Sum(1, 4, plan.spend(0.05 * share), "how often people repeat an item"),
    }
    readings = yield Round(transitions.__name__, public, sums)
    inverse = np.linalg.inv((2 * factors.T @ (factors * chances[:, None]) + np.eye(rank) / rank) / 3)
    moves = _SHARPNESS / np.sqrt(rank) * inverse @ _covariance(readings["moves"], rank) @ inverse
    return {"head": head.items, "factors": factors, "moves": moves} | _bonuses(
        readings["repeats"], size, factors, moves
    )


def unit_factors(axes: Matrix, chances: Matrix) -> Matrix:
    """Rows that are centred, and nearer to length 1. Those of rare items stay shorter, since they are less sure."""
    squares = np.sum(axes**2, axis=1)
    factors = axes / np.sqrt(squares + 1.5 * chances @ squares + 1e-30)[:, None]
    factors -= chances @ factors
    return factors / np.sqrt(chances @ np.sum(factors**2, axis=1) + 1e-30)


def _covariance(sums: Reading, rank: int) -> Matrix:
    """Of the past and the next item: a smooth diagonal, and whatever else is stronger than the noise."""
    values = sums.values.reshape(rank + 1, rank + 1)
    weight = max(values[0, 0], 4 * sums.sigma, 1e-9) / CONSTANT**2
    means, sigma = values / weight, sums.sigma / weight
    measured = means[1:, 1:] - np.outer(means[1:, 0], means[0, 1:]) / CONSTANT**2
    curves = np.c_[np.ones(rank), np.log1p(np.arange(rank))]
    diagonal = curves @ np.linalg.lstsq(curves, np.diag(measured))[0]
    diagonal *= max(1 - 9 * sigma**2 / (diagonal @ diagonal + 1e-30), 0)
    left, strengths, right = np.linalg.svd(measured - np.diag(diagonal))
    return np.diag(diagonal) + left * np.sqrt(np.maximum(strengths**2 - 4 * rank * sigma**2, 0)) @ right


def _bonuses(sums: Reading, size: Matrix, factors: Matrix, moves: Matrix) -> Arrays:
    """What the items that a person has had, and their last one besides, need to get their measured chances."""
    count, *counts = np.maximum(sums.values[0], 0)
    padding = 2 * sums.sigma + 0.1
    staying, going_back, by_chance = logit((np.minimum(counts, count) + padding) / (count + 2 * padding))
    repeat = going_back - by_chance
    stay = staying - repeat - _odds_of_staying(size, factors, moves)
    return {"repeat_bonus": np.array([repeat]), "stay_bonus": np.array([stay])}


def _odds_of_staying(size: Matrix, factors: Matrix, moves: Matrix) -> float:
    """The log odds that the model gives to the last item, for made-up people who follow it."""
    random, walkers = np.random.default_rng(0), np.arange(_WALKERS)
    last, past = random.choice(len(size), _WALKERS, p=size / size.sum()), np.zeros((_WALKERS, factors.shape[1]))
    for _ in range(_WALK):
        past = DECAY * past + factors[last]
        scores = np.log(size) + past / np.sqrt(np.sum(past**2, axis=1, keepdims=True) + 1e-12) @ moves @ factors.T
        own, scores[walkers, last] = scores[walkers, last], -np.inf
        last = np.argmax(scores + random.gumbel(size=scores.shape), axis=1)
    return float(np.mean(own - np.logaddexp.reduce(scores, axis=1)))
