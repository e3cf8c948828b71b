"""Ratings by matrix factorization: a mean, a bias for the person and the item, and their factors."""

from typing import ClassVar

import numpy as np

from hushrec.data.histories import Histories
from hushrec.models.mf import coordinator
from hushrec.models.mf.people import fold_in, roots_of
from hushrec.models.mf.solver import Solver
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays, Scorer, Tastes


class MatrixFactorization(Scorer):
    name = "mf"
    predicts_ratings = True
    reports_per_item = 1000
    weighs = carries_on = places = True
    # `ridge` is that of a person's bias, and that of their factors.
    own_arrays: ClassVar = {"mean": (1,), "ridge": (2,), "unknown_base": (1,)}

    def __init__(self, arrays: Arrays, items: int) -> None:
        super().__init__(arrays, items)
        rank, self.unknown_base = self.factors.shape[1], self.arrays["unknown_base"].item()
        self._ridge = np.repeat(self.arrays["ridge"], [1, rank]).astype(np.float64)
        self._factor_ridge = self.arrays["ridge"][1].item()
        # The last row is for unknown items, whose ratings still tell of the person's bias.
        self._table = np.zeros((items + 1, rank + 1), np.float32)
        self._table[:, 0], self._table[self.head, 1:] = np.append(self.base, self.unknown_base), self.factors

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        return (yield from coordinator.rounds(plan, Solver())).arrays

    def tastes(self, block: Histories) -> Tastes:
        rated, mean = block.rated(), self.arrays["mean"]
        biases, residuals = fold_in(
            rated.starts, rated.items, rated.ratings - mean, roots_of(rated), self._table, self._ridge
        )
        # By the normal equations, a person's factors are their items' factors weighted by residual / ridge.
        weights = pulls = residuals / self._factor_ridge
        if rated is not block:
            weights = np.zeros(len(block.items), np.float32)
            weights[~np.isnan(block.ratings)] = pulls
        starts = rated.where(rated.items < len(self.base)).starts
        known = starts[1:] > starts[:-1]
        return Tastes(mean + biases, known.astype(np.float32), weights)
