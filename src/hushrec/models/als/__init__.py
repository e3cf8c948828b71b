"""Alternating least squares with l-injection: unrated items that a person is unlikely to want count as low ratings.

An item's factors solve its noisy normal equations. Their right-hand sides are the sums that `mf` and `topn` read, so
those models' rounds run here too, and each also reads a matrix for every item.
"""

from hushrec.models.als.solving import EquationReader, EquationSolver
from hushrec.models.mf import MatrixFactorization, coordinator
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays
from hushrec.models.topn import TopN
from hushrec.models.topn.coordinator import find_axes, find_popular


def _refusals(nearest: str) -> dict[str, str]:
    reason = "it needs a matrix for each item, and local noise would drown those"
    return {"local": f"{reason}. Use --model {nearest}, which does without them, or --trust federated."}


class AlsTopN(TopN):
    name, refusals = "als", _refusals("topn")

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        people, popular = yield from find_popular(plan)
        return (yield from find_axes(plan, people, popular, EquationReader(people))).arrays(plan)


class AlsRatings(MatrixFactorization):
    name, refusals = "als", _refusals("mf")

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        return (yield from coordinator.rounds(plan, EquationSolver())).arrays
