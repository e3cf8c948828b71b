"""How far each item moves for its gradient, and how large a model that leaves affordable."""

from collections.abc import Mapping

import numpy as np

from hushrec.models.memory import Matrix
from hushrec.models.rounds import Round
from hushrec.privacy.budget import Reading

_FACTOR_STEP = 0.83


class Solver:
    """Takes an item's curvature to be the same in every direction, so that it needs no matrix for each."""

    most_items = 100_000  # rarer ones are treated as unknown, so that a vast catalogue costs no more
    most_factors, most_rounds = 16, 12

    def asking(self, current: Round, size: Matrix, people: float) -> Round:
        """The round, with whatever else `solve` needs. `size` is each item's floored popularity."""
        return current

    def solve(
        self, readings: Mapping[str, Reading], position: Matrix, gradient: Matrix, curvature: Matrix, inverse: Matrix
    ) -> tuple[Matrix, Matrix]:
        """Each item's move, and the move for a unit of gradient. `inverse` leads to these whitened coordinates."""
        step = self.steps(len(inverse)) / curvature
        return step * gradient, step

    def steps(self, width: int) -> Matrix:
        return np.r_[1, [_FACTOR_STEP] * (width - 1)]


class BiasSolver(Solver):
    most_factors, most_rounds = 0, 3
