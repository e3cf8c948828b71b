"""The rounds of `knn`: popularity or biases, and then one matrix over the items popular enough to afford it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.models.census import floored, most_popular, standing_out
from hushrec.models.knn.covariance import low_rank, masses, symmetric
from hushrec.models.knn.queries import MOST_ITEMS, liked_pairs, rated_pairs
from hushrec.models.memory import Matrix
from hushrec.models.mf import coordinator as mf
from hushrec.models.mf.solver import BiasSolver
from hushrec.models.rounds import Plan, Round, Rounds, Sum
from hushrec.models.scorer import Arrays, slots_of
from hushrec.models.topn.coordinator import find_popular, leaves_room
from hushrec.models.topn.projection import RARE_BOOST, Projection
from hushrec.privacy.budget import Reading

_HEAD_RANGE = (120, MOST_ITEMS)
_NEIGHBOURS = 256
_BIASES_PART = 0.6
_OUTLIER = 1.3  # residuals are cut at this many spreads
_GAIN = 1.7  # makes up for that cut, and for the neighbours that are not kept
_PURPOSE = "which pairs of items go together"


class _Head(NamedTuple):
    items: NDArray[np.intp]
    size: Matrix

    @classmethod
    def of(cls, popularity: Reading, mu: float, margin: float) -> _Head:
        items = most_popular(popularity, int(np.clip(standing_out(popularity, mu, margin), *_HEAD_RANGE)))
        return cls(items, floored(popularity)[items])

    @property
    def weights(self) -> Matrix:
        return self.size**-RARE_BOOST

    @property
    def mainstream(self) -> Matrix:
        """The direction of the weight that items get from people."""
        return self.size * self.weights / np.linalg.norm(self.size * self.weights)

    def public(self, items: int) -> dict[str, object]:
        return {"slots": slots_of(self.items, items), "weights": self.weights.astype(np.float32)}

    def pairs(self, share: float) -> Sum:
        return Sum(len(self.items) * (len(self.items) - 1) // 2, 1, share, _PURPOSE)


def for_likes(plan: Plan) -> Rounds[Arrays]:
    people, found = yield from find_popular(plan, least=0.04)
    if leaves_room(plan, found):
        popularity, head = found.popularity, _Head.of(found.popularity, plan.mu, 1.5)
        public = head.public(len(popularity.values)) | {"min_rating": found.min_rating}
        readings = yield Round(liked_pairs.__name__, public, {"pairs": head.pairs(plan.spend(plan.unspent))})
        matrix, sigma = symmetric(readings["pairs"].values, len(head.items)), readings["pairs"].sigma
        mass = masses(matrix, sigma, head.mainstream, popularity.sigma / head.size)
        better, measured = popularity.values.copy(), mass / head.weights
        better[head.items] = measured * (head.size @ head.size) / (measured @ head.size)
        _, axes = low_rank(matrix - np.outer(mass, mass) + np.diag(mass**2), sigma, mass / np.linalg.norm(mass), people)
        found = Projection(Reading(better, popularity.sigma), found.min_rating, *head, mass, axes)
    return _with_neighbours(found.arrays(plan))


def for_ratings(plan: Plan) -> Rounds[Arrays]:
    assert plan.scale is not None
    arrays, people, popularity, spreads = yield from mf.rounds(plan, BiasSolver(), _BIASES_PART)
    head, factors = _Head.of(popularity, plan.mu, 2.4), np.zeros((0, 0))
    if len(head.items) >= 2:
        public = head.public(len(popularity.values)) | {
            "biases": (arrays["mean"] + arrays["base"]).astype(np.float32),
            "mainstream": head.mainstream.astype(np.float32),
            "ridge": arrays["ridge"][0],
            "limit": _OUTLIER * spreads.residual * (plan.scale[1] - plan.scale[0]) / 2,
        }
        share = plan.spend(plan.unspent)
        sums = {"pairs": head.pairs(0.995 * share), "overlap": Sum(1, 1, 0.005 * share, _PURPOSE)}
        readings = yield Round(rated_pairs.__name__, public, sums)
        pairs, overlap = readings["pairs"], readings["overlap"]
        strengths, axes = low_rank(symmetric(pairs.values, len(head.items)), pairs.sigma, head.mainstream, people)
        # Divided by the weight that each pair got, the matrix is one of correlations.
        weight = np.sqrt(2) * max(overlap.values.item(), 2 * overlap.sigma, 1e-9)
        factors = _GAIN * axes * np.sqrt(strengths / weight) / head.mainstream[:, None]
    if factors.size:
        plan.estimates.append(f"{factors.shape[1]} axes of taste over {len(factors):,} items")
    else:
        plan.warnings.append("No shared tastes stood out of the noise, so predictions come from biases alone.")
        head, factors = head._replace(items=head.items[:0]), factors[:0]
    return _with_neighbours(arrays | {"head": head.items, "factors": factors, "ridge": np.r_[arrays["ridge"][0], 1]})


def _with_neighbours(arrays: Arrays) -> Arrays:
    """In place of each item's factors, the items that are most like it or unlike it."""
    factors = arrays["factors"].astype(np.float32)
    matrix, count = factors @ factors.T, min(_NEIGHBOURS, max(len(factors) - 1, 0))
    np.fill_diagonal(matrix, 0)
    neighbours = np.sort(np.argpartition(-np.abs(matrix), count, axis=1)[:, :count], axis=1)
    similarities = np.take_along_axis(matrix, neighbours, axis=1)
    return arrays | {"factors": factors[:, :0], "neighbours": neighbours, "similarities": similarities}
