"""The blunt way: randomise each history once, which items included, and fit an ordinary model to the result.

With the whole history under one epsilon, a randomised one keeps at most about one true item among false ones. Nothing
is left of which items go together, so the model is that of popularity, or of items' mean ratings.
"""

import numpy as np

from hushrec.data.histories import Histories
from hushrec.models.census import floored
from hushrec.models.mf import MatrixFactorization
from hushrec.models.mf.coordinator import arrays_of, shrunk_mean
from hushrec.models.mf.estimates import Spreads
from hushrec.models.mf.items import ItemFilter
from hushrec.models.popular import Popular
from hushrec.models.rounds import Plan, Round, Rounds, Sum, query
from hushrec.models.scorer import Arrays
from hushrec.privacy.bounding import Cells
from hushrec.privacy.budget import Reading

_REFUSALS = {
    "federated": "a randomised history needs no masks. With --trust local, each device randomises its own.",
}


class PerturbedTopN(Popular):
    name, randomises, refusals = "perturbed", True, _REFUSALS


class PerturbedRatings(MatrixFactorization):
    name, randomises, refusals = "perturbed", True, _REFUSALS
    reports_per_item, only_counts = 1000, True

    @staticmethod
    def rounds(plan: Plan) -> Rounds[Arrays]:
        assert plan.scale is not None
        (low, high), spreads = plan.scale, Spreads()
        sums = {"ratings": Sum(plan.items, 2, plan.spend(plan.unspent), "randomised histories", of_sets=True)}
        counts, sigma = (yield Round(rounded_ratings.__name__, {"low": low, "high": high}, sums))["ratings"]
        popularity, leaning = Reading(counts.sum(axis=1), sigma * np.sqrt(2)), counts[:, 1] - counts[:, 0]
        mean = shrunk_mean(leaning.sum(), popularity.values.sum(), popularity.sigma * np.sqrt(len(counts)))
        size = floored(popularity)
        # True items are drawn too, so the noise in an item's count can grow with its popularity.
        noise = (popularity.sigma / size) ** 2 * (1 + size / max(popularity.values.mean(), 0.1 * size.mean()))
        readings, chance = (leaning - mean * popularity.values) / size, spreads.variance / size
        table = ItemFilter(size, 0).update(readings[:, None], noise[:, None], chance[:, None], spreads.residual)
        half = (high - low) / 2
        return arrays_of(plan, popularity, np.arange(len(size)), table, low + half * (1 + mean), half, spreads)


@query
def rounded_ratings(block: Histories, low: float, high: float) -> dict[str, Cells]:
    """For each rated item, the chances of the lowest rating and of the highest that have its rating as their mean."""
    rated = block.rated()
    chances = ((rated.ratings - np.float32(low)) / np.float32(high - low)).clip(0, 1)
    return {"ratings": Cells(rated.starts, rated.items, np.c_[1 - chances, chances])}
