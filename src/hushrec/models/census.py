"""The rounds with which every model opens: how many people there are, and which items they have."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.likes import is_like
from hushrec.models.rounds import Plan, Round, Rounds, Sum, query
from hushrec.privacy.bounding import Cells
from hushrec.privacy.budget import Reading
from hushrec.privacy.selection import MOST_LOOKS

POPULARITY = "how popular each item is"
_SELECTION = "which items may be named, and how popular each is"

# People times mu is the ratio of signal to noise in a plain count. Below this, models learn next to nothing.
LEAST_SIGNAL = 150
# How many items must stand out of the noise before budget is better spent on anything else.
_CLEAR_ITEMS_WANTED = 25
_SELECTED_ITEMS_WANTED = 100
_LEAST_PLANNED = 100


class Choice(NamedTuple):
    """A query that gives each person's chosen items as `items`, and its public values."""

    query: str
    public: Mapping[str, Any]

    @classmethod
    def likes(cls, min_rating: float) -> Choice:
        return cls(liked_items.__name__, {"min_rating": min_rating})


def count_people(plan: Plan) -> Rounds[float]:
    if plan.reports is not None:
        return _everyone(plan, max(plan.reports, 1), 0.0)
    sums = {"people": Sum(1, 1, plan.spend(0.005), "counting people")}
    count, sigma = (yield Round(presence.__name__, {}, sums))["people"]
    plan.estimates.append(f"{'the weight of ' * plan.has_weights}about {roughly(max(count.item(), 1.0))} people")
    people = _everyone(plan, max(count.item(), 1.0), sigma)
    if people * plan.whole_mu < LEAST_SIGNAL:
        plan.warnings.append(
            f"The population is too small for this budget, so the model is mostly noise. A noisy count gives about"
            f" {roughly(people)} people, and this epsilon needs at least {roughly(LEAST_SIGNAL / plan.whole_mu)}."
            " Use more people's data or a larger epsilon."
        )
    return people


def _everyone(plan: Plan, people: float, sigma: float) -> float:
    """How many people the run's sums stand for."""
    if plan.earlier is not None:
        people = plan.earlier.meet(people, sigma)
        plan.mu /= plan.earlier.widening
    plan.memory.people, plan.memory.mu = people, plan.whole_mu
    return people


def rounded(count: float) -> float:
    return float(f"{count:.2g}")


def roughly(count: float) -> str:
    return f"{rounded(count):,.0f}"


def planned_for(devices: int) -> int:
    """What a local run takes their number to be. Its shares are published, and would give an exact one away."""
    return int(max(rounded(devices), _LEAST_PLANNED))


def measure_popularity(plan: Plan, people: float, choice: Choice, least: float, most: float) -> Rounds[Reading]:
    """Each item's popularity, with as much of the budget as it takes for the leading items to be clear."""
    usual = 0.1 if plan.items is not None else 0.2  # an item needs more to be selected than to be counted
    most *= 0.8 if plan.items is None and plan.has_weights else 1
    share = min(max(usual * (people * plan.whole_mu / 2000) ** -0.3, least), most)
    reading, used = (yield from look_at_popularity(plan, choice, share)), share
    if plan.earlier is not None:
        return with_earlier(plan, reading)
    for _ in range(MOST_LOOKS - 1):
        if used >= most or _is_clear(plan, reading):
            break
        share, used = (used, 2 * used) if 3 * used < most else (most - used, most)
        latest = yield from look_at_popularity(plan, choice, share)
        reading = latest if plan.items is None else averaged(reading, latest)
    if plan.items is None and plan.has_weights and len(reading.values):  # selection counts every item alike
        reading = yield from look_at_popularity(plan, choice, min(used / 2, plan.unspent), len(reading.values))
    return with_earlier(plan, reading)


def with_earlier(plan: Plan, popularity: Reading) -> Reading:
    """Joined with what the earlier model remembers, if there is one."""
    return remembered(plan, popularity if plan.earlier is None else plan.earlier.popularity(popularity))


def remembered(plan: Plan, popularity: Reading) -> Reading:
    plan.memory.popularity, plan.memory.popularity_variance = popularity.values, popularity.variances()
    return popularity


def look_at_popularity(plan: Plan, choice: Choice, share: float, named: int | None = None) -> Rounds[Reading]:
    """A person with t items gives each 1 / sqrt(t). Once selection has `named` so many items, it is about those."""
    items = plan.items if named is None else named
    purpose = _SELECTION if items is None else POPULARITY
    sums = {"items": Sum(items, 1, plan.spend(share), purpose, of_sets=True)}
    values, sigma = (yield Round(*choice, sums))["items"]
    return Reading(values[:, 0], sigma)


def averaged(first: Reading, second: Reading) -> Reading:
    """Two readings of the same thing, each weighted by its precision."""
    if second.sigma == 0 or first.sigma == math.inf:
        return second
    gain = first.sigma**2 / (first.sigma**2 + second.sigma**2)
    return Reading(first.values + gain * (second.values - first.values), second.sigma * math.sqrt(gain))


def floored(popularity: Reading) -> NDArray[np.float64]:
    """Popularity that is safe to divide by: what is below the noise cannot be told from it."""
    return np.maximum(popularity.values, max(popularity.sigma, 0.05))


def most_popular(popularity: Reading, count: int) -> NDArray[np.intp]:
    """The positions of the leading items, in ascending order."""
    return np.sort(np.argsort(-popularity.values, kind="stable")[:count])


def standing_out(popularity: Reading, mu: float, margin: float) -> int:
    """How many of the leading items can be learnt together. Each one more adds noise, and takes of people's length."""
    falling, noise = np.sort(popularity.values)[::-1], 1 / mu + 0.05  # with no privacy noise, chance remains
    return int(np.sum(falling > margin * noise * np.sqrt(np.arange(1, len(falling) + 1))))


def _is_clear(plan: Plan, popularity: Reading) -> bool:
    values, sigma = popularity
    if plan.items is None:
        clear, wanted = values, _SELECTED_ITEMS_WANTED
    else:
        clear, wanted = values[values > sigma * math.sqrt(2 * math.log(len(values)))], _CLEAR_ITEMS_WANTED
    # Items that are few but far above the noise are a small catalogue, and another look would find no more.
    return sigma == 0 or len(clear) >= wanted or (len(clear) >= 5 and bool(np.median(clear) > 25 * sigma))


@query
def presence(block: Histories) -> dict[str, Cells]:
    return {"people": Cells.dense(block.presence()[:, None])}


@query
def liked_items(block: Histories, min_rating: float) -> dict[str, Cells]:
    chosen = block.where(is_like(block, min_rating))
    return {"items": Cells(chosen.starts, chosen.items, chosen.weights()[:, None])}
