"""The blunt way: randomise each history once, which items included, and fit an ordinary model to the result.

With the whole history under one epsilon, a randomised one keeps at most about one true item among false ones. Nothing
is left of which items go together, so the model is that of popularity, or of items' mean ratings.
"""

import numpy as np

from hushrec.data.histories import Histories
from hushrec.models.memory import Matrix
from hushrec.models.mf import MatrixFactorization
from hushrec.models.mf.coordinator import arrays_of, shrunk_mean
from hushrec.models.mf.estimates import Spreads
from hushrec.models.popular import Popular
from hushrec.models.rounds import Plan, Round, Rounds, Sum, query
from hushrec.models.scorer import Arrays
from hushrec.privacy.bounding import Cells
from hushrec.privacy.budget import Reading

_USUAL_VARIANCE = 0.04  # of items' biases, in half-widths of the scale. It only weighs the items in measuring it
_REFUSALS = {
    "federated": "a randomised history needs no masks. With --trust local, each device randomises its own.",
}


class PerturbedTopN(Popular):
    name, randomises, refusals = "perturbed", True, _REFUSALS
    weighs = carries_on = False


class PerturbedRatings(MatrixFactorization):
    name, randomises, refusals = "perturbed", True, _REFUSALS
    reports_per_item, only_counts = 1000, True
    weighs = carries_on = places = False

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        assert plan.scale is not None
        low, high = plan.scale
        sums = {"ratings": Sum(plan.items, 2, plan.spend(plan.unspent), "randomised histories", of_sets=True)}
        reading = (yield Round(rounded_ratings.__name__, {"low": low, "high": high}, sums))["ratings"]
        counts, variances, half = reading.values, reading.variances(), (high - low) / 2
        total, noise = counts.sum(axis=0), np.sqrt(variances.sum())
        mean = shrunk_mean(total[1] - total[0], total.sum(), noise)
        popularity = Reading(counts.sum(axis=1), reading.sigma * np.sqrt(2))
        sure = np.maximum(popularity.values - 2 * np.sqrt(variances.sum(axis=1)), 0)
        signs = np.array([-1 - mean, 1 - mean])
        biases = _biases(counts @ signs, variances @ signs**2, popularity.values, sure)
        biases += 1e-3 * popularity.values / max(popularity.values.max(), 1.0)  # only to break ties
        # A mean that is in doubt should not pull people from their own.
        spreads = Spreads(residual=1 / np.hypot(1, 100 * noise / max(total.sum(), 1e-9)), bias=1.0)
        return arrays_of(
            plan, popularity, np.arange(len(sure)), biases[:, None], low + half * (1 + mean), half, spreads
        )


def _biases(sums: Matrix, variances: Matrix, counts: Matrix, sure: Matrix) -> Matrix:
    """Each item's mean, from the `sums` of its ratings, shrunk as if only the `sure` part of its count were true.

    The variance of biases is taken two deviations too low, so that in doubt the model is each person's own mean.
    """
    weights = sure**2 / (variances + _USUAL_VARIANCE * sure**2 + 1e-9) ** 2
    excess = weights @ (sums**2 - variances) - 2 * np.sqrt(2) * np.linalg.norm(weights * variances)
    real = max(excess, 0) / (weights @ counts**2 + 1e-9)
    return (sums * sure * real / (real * sure * (counts + 1) + variances + 1e-12)).clip(-2, 2)


@query
def rounded_ratings(block: Histories, low: float, high: float) -> dict[str, Cells]:
    """For each rated item, the chances of the lowest rating and of the highest that have its rating as their mean."""
    rated = block.rated()
    chances = ((rated.ratings - np.float32(low)) / np.float32(high - low)).clip(0, 1)
    return {"ratings": Cells(rated.starts, rated.items, np.c_[1 - chances, chances])}
