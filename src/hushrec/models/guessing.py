"""Guess an item's numbers from its features, by those of the items that have their own. It reads no data."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hushrec.data.description import Description
from hushrec.models.memory import Matrix

_MOST_TOKENS = 1200
_RIDGES = 2.0 ** np.arange(-3, 9)


def guessed(
    description: Description, wanted: NDArray[np.intp], known: NDArray[np.intp], values: Matrix, weights: Matrix
) -> Matrix:
    """Ridge regression of the `known` items' rows of `values`, with the ridge that cross-validation favours."""
    weights = weights * (description.lengths[known] > 0)
    if not weights.any() or not values.size:
        return np.zeros((len(wanted), values.shape[1]))
    weights = weights * weights.sum() / (weights @ weights)  # so that they total as many items as count
    numbers, tokens = description.numbers, description.token_matrix()
    heft = weights @ tokens[known].power(2)
    tokens = tokens[:, np.argsort(-heft, kind="stable")[: min(np.count_nonzero(heft), _MOST_TOKENS)]]
    design = sparse.hstack([sparse.csr_array(numbers), tokens], "csr", np.float64)

    count, weighted = weights.sum(), design[known].T * weights
    means, usual = weighted.sum(axis=1) / count, weights @ values / count
    strengths, axes = np.linalg.eigh((weighted @ design[known]).toarray() - count * np.outer(means, means))
    strengths, products = np.maximum(strengths, 0), axes.T @ (weighted @ (values - usual))
    whole, squares = weights @ np.sum((values - usual) ** 2, axis=1), np.sum(products**2, axis=1)

    def error(ridge: float) -> float:
        """Generalised cross-validation."""
        left = whole - squares @ ((strengths + 2 * ridge) / (strengths + ridge) ** 2)
        return float(left / max(1 - (1 + np.sum(strengths / (strengths + ridge))) / count, 1e-3) ** 2)

    slopes = axes @ (products / (strengths + min(_RIDGES[::-1], key=error))[:, None])
    return design[wanted] @ slopes + usual - means @ slopes
