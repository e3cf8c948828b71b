"""The rounds of `hybrid`: those of `mf` or `topn`, and a count of people's traits. They give its networks a start."""

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.data.people import TRAITS
from hushrec.models.census import floored, most_popular
from hushrec.models.deep import NETWORK, as_network, crowd_of
from hushrec.models.hybrid.towers import UNTRUSTED, item_start, tower_start
from hushrec.models.markov.coordinator import unit_factors
from hushrec.models.mf import coordinator as mf
from hushrec.models.mf.solver import Solver
from hushrec.models.rounds import Plan, Round, Rounds, Sum, query
from hushrec.models.scorer import Arrays, without_factors
from hushrec.models.topn.coordinator import find_axes, find_popular
from hushrec.models.topn.head import Reader
from hushrec.privacy.bounding import Cells
from hushrec.privacy.budget import Reading

_ROUNDS_PART = 0.85  # of the budget that popularity leaves
_MOST_TRAITS = 64
_CONTENT_FACTORS = 12


def for_ratings(plan: Plan) -> Rounds[Arrays]:
    assert plan.scale is not None
    arrays, people, popularity, _ = yield from mf.rounds(plan, Solver(), _ROUNDS_PART)
    half = (plan.scale[1] - plan.scale[0]) / 2
    table = np.zeros((len(arrays["base"]), 1 + arrays["factors"].shape[1]))
    table[:, 0], table[arrays["head"], 1:] = arrays["base"], arrays["factors"]
    own = {name: arrays[name] for name in ("mean", "ridge", "unknown_base")} | {"half": np.array([half])}
    return own | (yield from _start(plan, people, popularity, table / half, content_size=0.18))


def for_likes(plan: Plan) -> Rounds[Arrays]:
    people, popular = yield from find_popular(plan)
    with plan.keeping_back(1 - _ROUNDS_PART):
        found = yield from find_axes(plan, people, popular, Reader())
    size, rank = floored(found.popularity), found.axes.shape[1]
    table = np.zeros((len(size), 1 + rank))
    table[:, 0] = np.log(size) - np.log(size) @ size / max(size.sum(), 1e-9)
    if rank:
        table[found.head, 1:] = unit_factors(found.axes, found.size / found.size.sum())
    arrays = yield from _start(plan, people, found.popularity, table, content_size=0.5)
    # Unlike its rating, an unknown item's popularity is known to be low.
    arrays[f"{NETWORK}item"][UNTRUSTED, 0] = table[:, 0].min(initial=0) - 0.4
    readout = 2.5 * np.eye(arrays[f"{NETWORK}item"].shape[1] - 1)
    return arrays | as_network({"readout": readout}) | {"min_rating": np.array([found.min_rating])}


def _start(plan: Plan, people: float, popularity: Reading, table: np.ndarray, content_size: float) -> Rounds[Arrays]:
    """`table` has each item's bias and factors. More factors start as its leading features times `content_size`."""
    traits = yield from _common_traits(plan)
    features = np.zeros((len(table), 0), np.float32) if plan.features is None else plan.features
    clear, size = np.maximum(popularity.values - 1.25 * popularity.sigma, 0), floored(popularity)
    arrays = {
        "popularity": without_factors(popularity.values)["popularity"],
        "traits": traits,
        "features": features,
        "collaborative": table,
        "trust": clear**2 / (clear**2 + (popularity.sigma / 2) ** 2 + 0.01),
        "chances": size / max(size.sum(), 1e-9),
    }
    more = int(np.clip(features.shape[1], 1, _CONTENT_FACTORS))
    plan.estimates.append(f"a rank of {table.shape[1] - 1 + more} with the factors from features")
    items = item_start(arrays, content_size * np.eye(features.shape[1], more))
    return (
        arrays
        | crowd_of(people, popularity)
        | as_network(items | tower_start("person", np.zeros((len(traits), items["item"].shape[1]))))
    )


def _common_traits(plan: Plan) -> Rounds[NDArray[np.intp]]:
    """A rarer trait could not be learnt, and would only take in noise."""
    if not plan.has_traits or plan.unspent < 1e-6:
        return np.zeros(0, np.intp)
    sums = {"traits": Sum(TRAITS, 1, plan.spend(0.05 * plan.unspent), "which attributes are common")}
    values, sigma = (yield Round(own_traits.__name__, {}, sums))["traits"]
    leading = most_popular(Reading(values[:, 0], sigma), _MOST_TRAITS)
    common = leading[values[leading, 0] > 5 * sigma + 5]
    plan.estimates.append(f"{len(common)} traits common enough to learn from")
    return common


@query
def own_traits(block: Histories) -> dict[str, Cells]:
    """Of people who have an item too."""
    assert block.traits is not None
    return {"traits": Cells.ones(*block.traits.take(np.where(np.diff(block.starts) > 0, np.arange(block.people), -1)))}
