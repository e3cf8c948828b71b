"""The rounds of `topn`: popularity first, then noisy subspace iteration on the items that can afford it."""

import numpy as np
from numpy.typing import NDArray

from hushrec.models.census import POPULARITY, Choice, averaged, count_people, floored, measure_popularity
from hushrec.models.likes import find_min_rating
from hushrec.models.rounds import Plan, Round, Rounds, Sum
from hushrec.models.scorer import Arrays, slots_of, without_factors
from hushrec.models.topn.query import co_likes
from hushrec.models.topn.subspace import Subspace
from hushrec.privacy.budget import Reading

_HEAD_RANGE = (300, 4000)
_MOST_AXES = 96
_SHARES = 1.2 ** np.arange(6)  # later rounds have better probes, so they get more
_RARE_BOOST = 0.3  # people weigh an item by its popularity to the minus this
_POPULAR_BOOST = 0.08  # and scores give this much of that back
# No axis is trusted until the strongest passes the first figure, and none fully until it passes the second.
_EVIDENCE_RANGE = (1.1, 1.55)
_ROUNDS_BEFORE_GIVING_UP = 4


def rounds(plan: Plan) -> Rounds[Arrays]:
    people = yield from count_people(plan)
    min_rating = yield from find_min_rating(plan, people)
    popularity = yield from measure_popularity(plan, people, Choice.likes(min_rating), most=plan.unspent)
    head = _head(popularity, plan.mu)
    if plan.unspent < 1e-6 or len(head) < 4:
        return _only_popularity(plan, popularity.values, min_rating)

    size = floored(popularity)[head]
    weights = size**-_RARE_BOOST
    signal = np.average(size, weights=size) * plan.mu  # of a typical liked item, over the noise of a whole budget
    rank = int(np.clip(2.2 * np.sqrt(signal), 2, min(_MOST_AXES, max(len(head) // 4, 2))))
    part = float(np.clip(0.06 * (signal / 100) ** -0.3, 0.01, 0.9))
    public = {
        "min_rating": min_rating,
        "slots": slots_of(head, len(popularity.values)),
        "weights": weights.astype(np.float32),
        "chances": (size / size.sum()).astype(np.float32),
    }

    def ask(probes: NDArray[np.float64], part: float, share: float, purpose: str) -> Rounds[tuple[Reading, Reading]]:
        """Readings of each item's mass, and of co-occurrence times `probes`."""
        table = np.c_[np.zeros(len(head)), probes * weights[:, None]].astype(np.float32, order="C")
        sums = {"co_likes": Sum(len(head), table.shape[1], plan.spend(share), purpose)}
        request = Round(co_likes.__name__, public | {"probes": table, "popularity_part": part}, sums)
        values, sigma = (yield request)["co_likes"]
        return Reading(values[:, 0] / np.sqrt(part), sigma / np.sqrt(part)), Reading(values[:, 1:], sigma)

    subspace, masses = Subspace(size * weights, weights, rank, people * (1 - part)), None
    for number, share in enumerate(_SHARES * plan.unspent / _SHARES.sum()):
        if number == _ROUNDS_BEFORE_GIVING_UP and subspace.evidence < 1:
            latest, _ = yield from ask(np.zeros((len(head), 0)), 1.0, plan.unspent, POPULARITY)
            refined, _ = _refined(popularity, head, weights, averaged(masses or latest, latest))
            return _only_popularity(plan, refined, min_rating)
        latest, reading = yield from ask(subspace.probes, part, share, "which items are liked together")
        masses = latest if masses is None else averaged(masses, latest)
        refined, mass = _refined(popularity, head, weights, masses)
        subspace.update(reading, mass)

    trust = subspace.trust * np.interp(subspace.evidence, _EVIDENCE_RANGE, (0, 1))
    if not trust.any():
        return _only_popularity(plan, refined, min_rating)
    plan.estimates.append(f"{np.count_nonzero(trust)} axes of taste over {len(head):,} items")
    boost, mainstream = size**_POPULAR_BOOST, mass / np.linalg.norm(mass)
    base = np.sign(refined) * np.abs(refined) ** (1 - _RARE_BOOST + _POPULAR_BOOST)
    return without_factors(refined) | {
        "base": base * (mainstream @ (mainstream * boost)) / max(float(mainstream @ np.abs(base[head])), 1e-9),
        "head": head,
        "factors": (subspace.axes * np.sqrt(trust))[:, trust > 0] * boost[:, None],
        "inputs": np.c_[weights, weights * mainstream, weights / boost],
        "min_rating": np.array([min_rating]),
    }


def _head(popularity: Reading, mu: float) -> NDArray[np.intp]:
    """The items that get factors. Each one more adds noise to every axis, and takes some of people's length."""
    order = np.argsort(-popularity.values, kind="stable")
    noise = 1 / mu + 0.05  # with no privacy noise, chance remains
    clear = popularity.values[order] > 1.1 * noise * np.sqrt(np.arange(1, len(order) + 1))
    return np.sort(order[: np.clip(clear.sum(), *_HEAD_RANGE)])


def _refined(
    popularity: Reading, head: NDArray[np.intp], weights: NDArray[np.float64], masses: Reading
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Popularity and mass measure nearly the same thing. Returns each, improved by the other."""
    first, second = popularity.values[head], masses.values / weights
    ratio = max(float((weights**2 * first) @ second / ((weights**2 * first) @ first + 1e-9)), 0.05)
    first_variance = popularity.sigma**2 + 1e-12
    second_variance = (masses.sigma / weights / ratio) ** 2 + (0.03 * first) ** 2
    refined = popularity.values.copy()
    refined[head] += (second / ratio - first) * first_variance / (first_variance + second_variance)
    doubt = first_variance + (0.1 * first) ** 2
    mass = (
        weights * ratio * (first + (second / ratio - first) * doubt / (doubt + (masses.sigma / weights / ratio) ** 2))
    )
    return refined, np.maximum(mass, max(0.3 * masses.sigma, 1e-3))


def _only_popularity(plan: Plan, popularity: NDArray[np.float64], min_rating: float) -> Arrays:
    plan.warnings.append("No shared tastes stood out of the noise, so everyone gets the popular items.")
    return without_factors(popularity) | {"inputs": np.zeros((0, 3)), "min_rating": np.array([min_rating])}
