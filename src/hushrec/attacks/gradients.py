"""Recover a person's ratings from their own federated gradients.

The method is that of Chai, Wang, Chen and Yang, "Secure Federated Matrix Factorization". Only rated items have a
gradient, and each of those is the item's residual times the person's factors. So the rows give the items, and the
factors up to one scale; with that scale, a rating is its residual plus the prediction.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.models.mf.people import MASS_PART

Matrix = NDArray[np.float64]


class Recovered(NamedTuple):
    items: NDArray[np.intp]
    ratings: Matrix


def from_plain_gradients(first: Matrix, second: Matrix, item_factors: Matrix, step: float) -> Recovered:
    """The paper's setting. A person with factors u and residuals e sends the rows e_j u, adds `step` times the sum
    of e_j v_j to u, and sends again. `item_factors` are the v_j of the first time. Ratings are taken as positive.
    """
    items = _rows_in_use(first)
    direction, next_direction = (np.linalg.svd(rows, full_matrices=False)[2][0] for rows in (first, second))
    scaled_residuals, factors = first[items] @ direction, item_factors[items]
    # With u = a d and the next u = b d', the update times a is linear in ab and a^2.
    sides = np.c_[next_direction, -direction], step * scaled_residuals @ factors
    scale = np.sqrt(abs(np.linalg.lstsq(*sides)[0][1]))
    ratings = scaled_residuals / scale + factors @ direction * scale
    return Recovered(items, ratings * np.sign(ratings.sum()))


def from_mf_vectors(gradient: Matrix, mean_rating: float, public: Mapping[str, Any]) -> Recovered:
    """The same on hushrec's `mf`, from a device's vectors in one gradient round and in the round of the mean.

    Here a column of each row gives the scale away. `public` is what the server sent in the gradient round.
    """
    rows, width = _rows_in_use(gradient), public["table"].shape[1]
    table, mass = public["table"][rows], gradient[rows, width] / (MASS_PART * public["usual_length"])
    pulls = gradient[rows, :width] / np.where(mass == 0, 1, mass)[:, None] / public["whitening"]
    # A pull is the residual times the person's factors, less a correction that is linear in the item's.
    terms = np.c_[pulls[:, 0], np.ones(len(rows)), table[:, 1:]]
    factors = np.linalg.lstsq(terms, pulls[:, 1:])[0][0]
    ratings = public["half"] * (pulls[:, 0] + table[:, 0] + table[:, 1:] @ factors)
    return Recovered(np.flatnonzero(public["slots"] >= 0)[rows], ratings - ratings.mean() + mean_rating)


def _rows_in_use(gradient: Matrix) -> NDArray[np.intp]:
    return np.flatnonzero(gradient.any(axis=1))
