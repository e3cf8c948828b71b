"""The rounds of `topn`: popularity first, then noisy subspace iteration on the items that can afford it."""

import numpy as np

from hushrec.models.census import POPULARITY, Choice, averaged, count_people, floored, measure_popularity, most_popular
from hushrec.models.likes import find_min_rating
from hushrec.models.rounds import Plan, Round, Rounds, Sum
from hushrec.models.scorer import Arrays, slots_of, without_factors
from hushrec.models.topn.query import co_likes
from hushrec.models.topn.subspace import Matrix, Subspace
from hushrec.privacy.budget import Reading

_HEAD_RANGE = (300, 20_000)
_MOST_AXES = 96
_SHARES = 1.2 ** np.arange(6)  # later rounds have better probes, so they get more
_RARE_BOOST = 0.3  # people weigh an item by its popularity to the minus this
_POPULAR_BOOST = 0.08  # and scores give this much of that back
# No axis is trusted until the strongest passes the first figure, and none fully until it passes the second.
_EVIDENCE_RANGE = (1.1, 1.55)
_ROUNDS_BEFORE_GIVING_UP = 4
_LEADERS = 80


class _Head:
    """Some of the items, on which people spend their whole length, and what is known of their popularity."""

    def __init__(self, popularity: Reading, count: int, boost: float, min_rating: float) -> None:
        self.items = most_popular(popularity, count)
        self.size = floored(popularity)[self.items]
        self.weights = self.size**-boost
        self._popularity, self._masses = popularity, Reading(np.zeros(len(self.items)), np.inf)
        self._public = {
            "min_rating": min_rating,
            "slots": slots_of(self.items, len(popularity.values)),
            "weights": self.weights.astype(np.float32),
            "chances": (self.size / self.size.sum()).astype(np.float32),
        }

    def ask(self, probes: Matrix, part: float, share: float, purpose: str) -> Rounds[Reading]:
        """Read co-occurrence times `probes`, and with `part` of people's squared length, each item's mass."""
        table = np.c_[np.zeros(len(probes)), probes * self.weights[:, None]].astype(np.float32, order="C")
        public = self._public | {"probes": table, "popularity_part": part}
        sums = {"co_likes": Sum(len(table), table.shape[1], share, purpose)}
        values, sigma = (yield Round(co_likes.__name__, public, sums))["co_likes"]
        self._masses = averaged(self._masses, Reading(values[:, 0] / np.sqrt(part), sigma / np.sqrt(part)))
        return Reading(values[:, 1:], sigma)

    def popularity(self) -> Reading:
        """Every item's popularity, improved by the masses. The deviation is that of the head's typical item."""
        first, second, variance = self._two_readings()
        prior = self._popularity.sigma**2 + 1e-12
        gain = prior / (prior + variance + (0.03 * first) ** 2)
        values = self._popularity.values.copy()
        values[self.items] += gain * (second - first)
        return Reading(values, float(np.sqrt(prior * (1 - np.average(gain, weights=self.size)))))

    def mass(self) -> Matrix:
        """The weight that each item gets from people, improved by its popularity."""
        first, second, variance = self._two_readings()
        prior = self._popularity.sigma**2 + (0.1 * first) ** 2 + 1e-12
        estimate = first + (second - first) * prior / (prior + variance)
        return self.weights * np.maximum(estimate, 0.3 * np.sqrt(variance) + 1e-3)

    def _two_readings(self) -> tuple[Matrix, Matrix, Matrix]:
        """Popularity; the masses, which measure nearly the same thing, in its units; and their variance."""
        first = self._popularity.values[self.items]
        expected = self.weights * first
        unit = self.weights * max(float(expected @ self._masses.values / (expected @ expected + 1e-9)), 0.05)
        return first, self._masses.values / unit, (self._masses.sigma / unit) ** 2


def rounds(plan: Plan) -> Rounds[Arrays]:
    people = yield from count_people(plan)
    min_rating = yield from find_min_rating(plan, people)
    least = 0.02 if plan.items is not None else 0.15
    popularity = yield from measure_popularity(plan, people, Choice.likes(min_rating), least, plan.unspent)
    if plan.unspent < 1e-6 or len(popularity.values) < 4:
        return _only_popularity(plan, popularity, min_rating)

    head = _Head(popularity, _head_size(popularity, plan.mu), _RARE_BOOST, min_rating)
    signal = np.average(head.size, weights=head.size) * plan.mu  # a typical liked item over a whole budget's noise
    rank = int(np.clip(2.2 * np.sqrt(signal), 2, np.clip(len(head.items) // 4, 2, _MOST_AXES)))
    part = float(np.clip(0.06 * (signal / 100) ** -0.3, 0.01, 0.9))
    subspace = Subspace(head.size * head.weights, head.weights, rank, people * (1 - part))
    for number, share in enumerate(_SHARES * plan.unspent / _SHARES.sum()):
        if number == _ROUNDS_BEFORE_GIVING_UP and subspace.evidence < 1:
            # Spending the rest on the leaders alone makes up for what the search for axes has cost.
            leaders = _Head(head.popularity(), _LEADERS, 0.0, min_rating)
            yield from leaders.ask(np.zeros((len(leaders.items), 0)), 1.0, plan.spend(plan.unspent), POPULARITY)
            return _only_popularity(plan, leaders.popularity(), min_rating)
        reading = yield from head.ask(subspace.probes, part, plan.spend(share), "which items are liked together")
        subspace.update(reading, head.mass())

    trust = subspace.trust * np.interp(subspace.evidence, _EVIDENCE_RANGE, (0, 1))
    if not trust.any():
        return _only_popularity(plan, head.popularity(), min_rating)
    plan.estimates.append(f"{np.count_nonzero(trust)} axes of taste over {len(head.items):,} items")
    return _arrays(head, (subspace.axes * np.sqrt(trust))[:, trust > 0], min_rating)


def _head_size(popularity: Reading, mu: float) -> int:
    """How many items get factors. Each one more adds noise to every axis, and takes some of people's length."""
    falling, noise = np.sort(popularity.values)[::-1], 1 / mu + 0.05  # with no privacy noise, chance remains
    return int(np.clip(np.sum(falling > 1.1 * noise * np.sqrt(np.arange(1, len(falling) + 1))), *_HEAD_RANGE))


def _arrays(head: _Head, axes: Matrix, min_rating: float) -> Arrays:
    """Scores project a history onto the direction of popularity and onto the trusted axes."""
    popularity, boost = head.popularity().values, head.size**_POPULAR_BOOST
    mass = head.mass()
    mainstream = mass / np.linalg.norm(mass)
    base = np.sign(popularity) * np.abs(popularity) ** (1 - _RARE_BOOST + _POPULAR_BOOST)
    return without_factors(popularity) | {
        "base": base * (mainstream**2 @ boost) / (mainstream @ np.abs(base[head.items]) + 1e-9),
        "head": head.items,
        "factors": axes * boost[:, None],
        "inputs": head.weights[:, None] * np.c_[np.ones(len(boost)), mainstream, 1 / boost],
        "min_rating": np.array([min_rating]),
    }


def _only_popularity(plan: Plan, popularity: Reading, min_rating: float) -> Arrays:
    plan.warnings.append("No shared tastes stood out of the noise, so everyone gets the popular items.")
    return without_factors(popularity.values) | {"inputs": np.zeros((0, 3)), "min_rating": np.array([min_rating])}
