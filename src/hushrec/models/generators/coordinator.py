"""The rounds of a generator: those of `topn` and `mf`, and a few small sums about whole histories."""

from typing import NamedTuple

import numpy as np

from hushrec.models.census import Choice, averaged, look_at_popularity
from hushrec.models.deep import crowd_of
from hushrec.models.generators import estimates
from hushrec.models.generators.queries import (
    LENGTH_EDGES,
    STRENGTH_GAIN,
    history_lengths,
    item_stages,
    rating_levels,
    step_likeness,
    taste_strengths,
)
from hushrec.models.memory import Matrix
from hushrec.models.mf import coordinator as mf
from hushrec.models.mf.solver import Solver
from hushrec.models.rounds import Plan, Round, Rounds, Sum
from hushrec.models.scorer import Arrays, slots_of, without_factors
from hushrec.models.topn.coordinator import find_axes, find_popular
from hushrec.models.topn.head import Reader
from hushrec.models.topn.projection import Projection
from hushrec.privacy.budget import Reading

_KEPT_FROM_POPULARITY = 0.15
_RATINGS_PART = 0.5
_FEW_UNRATED, _UNRATED_PART = 0.1, 0.2
_MUCH_IS_MISPLACED = 0.2
_STAGES_PART, _CALIBRATION_PART = 0.08, 0.03
_ORDER = "the order of items"


class _WideReader(Reader):
    margin = 0.6  # an item outside the head goes to everyone alike


class Outline(NamedTuple):
    """All but tastes, and the reading from which lengths came."""

    arrays: Arrays
    people: float
    popular: Projection
    lengths: Reading


def outline(plan: Plan, *, ratings: bool) -> Rounds[Outline]:
    """With `ratings`, every item that a person met counts. Without, their likes do."""
    with plan.keeping_back(_KEPT_FROM_POPULARITY):
        if ratings:
            learnt = yield from mf.rounds(plan, Solver(), _RATINGS_PART)
            people, popular = learnt.people, Projection(learnt.popularity, -np.inf)
        else:
            people, popular = yield from find_popular(plan, least=0.04)
    public, items = {"min_rating": popular.min_rating}, len(popular.popularity.values)
    reading = yield from _lengths(popular, _small_share(plan, people, 200))
    lengths, people = estimates.length_shares(reading), estimates.with_histories(reading, people)
    arrays = without_factors(popular.popularity.values)
    if ratings:
        arrays = learnt.arrays | (yield from _ratings(plan, learnt, estimates.mean_length(lengths)))
        if items and arrays["level_shares"][-1] > _FEW_UNRATED:  # `mf` counted only ratings
            again = yield from look_at_popularity(plan, Choice.likes(-np.inf), _UNRATED_PART * plan.unspent, items)
            popular = Projection(again, -np.inf)
    appeal, misplaced = estimates.denoised(popular.popularity, people * estimates.mean_length(lengths, 0.5))
    if misplaced > _MUCH_IS_MISPLACED:
        plan.warnings.append(
            f"Many items are too rare to tell from the noise, so about {misplaced:.0%} of rows go to the wrong ones. A"
            " shorter list of items or a larger epsilon would help."
        )
    arrays |= crowd_of(people, popular.popularity) | {"lengths": lengths, "appeal": appeal, "stages": np.zeros(0)}
    if plan.has_times and items:
        sums = {"stages": Sum(items, 1, plan.spend(_STAGES_PART * plan.unspent), _ORDER)}
        arrays["stages"] = estimates.stages_of((yield Round(item_stages.__name__, public, sums))["stages"], appeal)
    arrays |= {"taste_head": np.zeros(0, int), "taste_axes": np.zeros((0, 0)), "likeness": np.zeros(0)}
    return Outline(arrays, people, popular, reading)


def latent(plan: Plan, *, ratings: bool) -> Rounds[Arrays]:
    arrays, people, popular, lengths = yield from outline(plan, ratings=ratings)
    with plan.keeping_back(_CALIBRATION_PART * (1 + plan.has_times)):
        found = yield from find_axes(plan, people, popular, _WideReader())
    arrays |= {"appeal": _improved(arrays["appeal"], found), "strengths": np.zeros(0)}
    if not found.axes.size:
        plan.warnings.append("No shared tastes stood out of the noise, so made-up people choose by popularity alone.")
        again = yield from _lengths(popular, plan.spend(plan.unspent))
        return arrays | {"lengths": estimates.length_shares(averaged(lengths, again))}
    plan.estimates.append(f"{found.axes.shape[1]} axes of taste over {len(found.head):,} items")
    axes = standardised(found.axes / found.mass[:, None] ** 0.8, arrays["appeal"][found.head])
    public = {"min_rating": found.min_rating, "slots": slots_of(found.head, len(arrays["appeal"]))}
    if plan.has_times:
        sums = {"likeness": Sum(1, 2, plan.spend(plan.unspent / 2), _ORDER)}
        reading = (yield Round(step_likeness.__name__, public | {"directions": directions_of(axes)}, sums))["likeness"]
        arrays["likeness"] = ratios(reading)
    sums = {"strengths": Sum(1, 1 + axes.shape[1], plan.spend(plan.unspent), "how strong tastes are")}
    reading = (yield Round(taste_strengths.__name__, public | {"axes": axes}, sums))["strengths"]
    least = 0.5 * reading.sigma / max(reading.values[0, 0], reading.sigma, 1e-9)
    strengths = np.maximum(ratios(reading), least + 1e-4) / (2 * STRENGTH_GAIN)
    return arrays | {"taste_head": found.head, "taste_axes": axes, "strengths": strengths}


def ratios(reading: Reading) -> Matrix:
    """The rest of a sum's one row, over its first value."""
    return reading.values[0, 1:] / max(reading.values[0, 0], 3 * reading.sigma, 1e-9)


def standardised(lifts: Matrix, appeal: Matrix) -> np.ndarray:
    """Each axis has a mean of 0 and a variance of 1 over the items that people have."""
    chances = appeal / appeal.sum()
    centred = lifts - chances @ lifts
    return np.ascontiguousarray(centred / np.sqrt(chances @ centred**2 + 1e-30), np.float32)


def directions_of(axes: np.ndarray) -> np.ndarray:
    return axes / np.sqrt(np.sum(axes**2, axis=1, keepdims=True) + np.float32(1e-12))


def _improved(appeal: Matrix, found: Projection) -> Matrix:
    """The search for axes measures the head's popularity again."""
    appeal = appeal.copy()
    appeal[found.head] = np.maximum(found.popularity.values[found.head], appeal[found.head] / 2)
    return appeal


def _lengths(popular: Projection, share: float) -> Rounds[Reading]:
    sums = {"lengths": Sum(1, len(LENGTH_EDGES) - 1, share, "how long histories are")}
    return (yield Round(history_lengths.__name__, {"min_rating": popular.min_rating}, sums))["lengths"]


def _ratings(plan: Plan, learnt: mf.Learnt, length: float) -> Rounds[Arrays]:
    assert plan.scale is not None
    (low, high), levels = plan.scale, estimates.possible_levels(plan.scale)
    public = {"low": low, "high": high, "levels": float(len(levels)), "long_history": 2 * length}
    sums = {"levels": Sum(1, len(levels) + 1, _small_share(plan, learnt.people, 300), "which ratings people give")}
    shares = estimates.level_shares((yield Round(rating_levels.__name__, public, sums))["levels"], levels)
    return {"level_shares": shares, "residual": np.array([np.sqrt(learnt.spreads.variance) * (high - low) / 2])}


def _small_share(plan: Plan, people: float, precision: float) -> float:
    """Enough for noise of one part in `precision` of the people, within limits."""
    return plan.spend(float(np.clip((precision / (people * plan.mu)) ** 2, 0.008, 0.3 * plan.unspent)))
