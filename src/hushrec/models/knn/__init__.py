"""Item neighbours from one noisy covariance matrix, cleaned by low rank, after McSherry and Mironov."""

from typing import ClassVar

from hushrec.models.knn import coordinator
from hushrec.models.mf import MatrixFactorization
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays
from hushrec.models.topn import TopN

_LISTS: dict[str, tuple[int | str, ...]] = dict.fromkeys(("neighbours", "similarities"), ("head", "neighbours"))


def _refusals(nearest: str) -> dict[str, str]:
    reason = "it needs a value for each pair of items, and local noise would drown those"
    return {"local": f"{reason}. Use --trust federated, which also needs no trusted server, or --model {nearest}."}


class KnnTopN(TopN):
    name, refusals = "knn", _refusals("topn")
    carries_on = places = False
    own_arrays: ClassVar = TopN.own_arrays | _LISTS

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        return coordinator.for_likes(plan)


class KnnRatings(MatrixFactorization):
    name, refusals, damping = "knn", _refusals("mf"), 1.0
    carries_on = places = False
    own_arrays: ClassVar = MatrixFactorization.own_arrays | _LISTS

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        return coordinator.for_ratings(plan)
