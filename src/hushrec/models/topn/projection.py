"""What a top-N model has learnt, and the arrays by which it scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.models.memory import Matrix
from hushrec.models.rounds import Plan
from hushrec.models.scorer import Arrays, without_factors
from hushrec.privacy.budget import Reading

RARE_BOOST = 0.3  # people weigh an item by its popularity to the minus this
_POPULAR_BOOST = 0.08  # and scores give this much of that back


class Projection(NamedTuple):
    """For each item of the `head`: its floored popularity, the weight that it gets from people, and its `axes`."""

    popularity: Reading
    min_rating: float
    head: NDArray[np.intp] = np.zeros(0, np.intp)
    size: Matrix = np.zeros(0)
    mass: Matrix = np.zeros(0)
    axes: Matrix = np.zeros((0, 0))

    def arrays(self, plan: Plan) -> Arrays:
        """Scores project a history onto the direction of popularity and onto the axes."""
        popularity, boost = self.popularity.values, self.size**_POPULAR_BOOST
        arrays = without_factors(popularity) | {"inputs": np.zeros((0, 3)), "min_rating": np.array([self.min_rating])}
        if not self.axes.size:
            plan.warnings.append("No shared tastes stood out of the noise, so everyone gets the popular items.")
            return arrays
        plan.estimates.append(f"{self.axes.shape[1]} axes of taste over {len(self.head):,} items")
        mainstream = self.mass / np.linalg.norm(self.mass)
        base = np.sign(popularity) * np.abs(popularity) ** (1 - RARE_BOOST + _POPULAR_BOOST)
        return arrays | {
            "base": base * (mainstream**2 @ boost) / (mainstream @ np.abs(base[self.head]) + 1e-9),
            "head": self.head,
            "factors": self.axes * boost[:, None],
            "inputs": (self.size**-RARE_BOOST)[:, None] * np.c_[np.ones(len(boost)), mainstream, 1 / boost],
        }
