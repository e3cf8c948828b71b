"""Each person's side of the `mf` rounds. Ratings are measured from `centre`, in half-widths of the scale."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.likes import as_present
from hushrec.models.mf.people import gradients, roots_of
from hushrec.models.rounds import query
from hushrec.models.shapes import HEAD_TABLE, HEAD_WEIGHTS, SLOTS, Shape, takes
from hushrec.privacy.bounding import Cells

MOMENT_WEIGHT = 0.5  # the constant beside a person's factors, whose square counts the people behind the moments
GRADIENT_ARRAYS = {
    "slots": SLOTS,
    "table": HEAD_TABLE,
    "ridge": Shape(np.float64, ("width",)),
    "weights": HEAD_WEIGHTS,
    "whitening": Shape(np.float32, ("width",)),
}


@query
def rated_items(block: Histories) -> dict[str, Cells]:
    rated = block.rated()
    return {"items": Cells(rated.starts, rated.items, rated.weights()[:, None])}


@query
def own_mean(block: Histories, centre: float, half: float) -> dict[str, Cells]:
    """(1, the person's mean rating) / sqrt(2), for people who rated anything."""
    rated = block.rated()
    owners, weights, presence = rated.owners(), rated.weights(), rated.presence()
    counts = np.diff(rated.starts) if rated.levels is None else np.bincount(owners, weights, block.people)
    means = np.bincount(owners, weights * (rated.ratings - centre) / half, block.people) / np.maximum(counts, 1e-30)
    return {"mean": Cells.dense(np.c_[presence, presence * means] / np.sqrt(2))}


@query
@takes(**GRADIENT_ARRAYS)
def item_gradients(block: Histories, **public: Any) -> dict[str, Cells]:
    return factors_and_gradients(block, **public)[1]


def factors_and_gradients(
    block: Histories,
    centre: float,
    half: float,
    slots: NDArray[np.int32],
    table: NDArray[np.float32],
    ridge: NDArray[np.float64],
    weights: NDArray[np.float32],
    whitening: NDArray[np.float32],
    factor_bound: float,
    long_history: float,
    **tuning: Any,
) -> tuple[NDArray[np.float32], dict[str, Cells]]:
    """A person's whitened factors; and the gradient for their items, those factors' moments, and their spreads."""
    own = block._replace(items=slots.take(block.items))
    rated = own.where((own.items >= 0) & ~np.isnan(own.ratings))
    ratings = (rated.ratings - np.float32(centre)) / np.float32(half)
    rows = rated.starts, rated.items, ratings, roots_of(rated.lowered())
    cells, factors, spreads = gradients(*rows, table, ridge, weights, whitening, **tuning)
    sums = {
        "gradient": Cells(rated.starts, rated.items, cells),
        "moments": Cells.dense(_moments(factors, np.diff(rated.starts) / long_history, factor_bound)),
        "spreads": Cells.dense(spreads),
    }
    return factors, {name: as_present(own, rated) for name, own in sums.items()}


@njit(cache=True, nogil=True)
def _moments(factors: np.ndarray, lengths: np.ndarray, bound: float) -> np.ndarray:
    """v v^T for v = (constant, factors / bound), with people weighted about as they are in the gradient."""
    people, width = len(factors), factors.shape[1] + 1
    moments, vector = np.empty((people, width, width), np.float32), np.empty(width, np.float32)
    for person in range(people):
        vector[0] = MOMENT_WEIGHT
        for axis in range(1, width):
            vector[axis] = factors[person, axis - 1] / bound
        weight = np.float32(np.sqrt(min(lengths[person], 1.0)) / (1 + MOMENT_WEIGHT**2))
        for axis in range(width):
            for other in range(width):
                moments[person, axis, other] = weight * vector[axis] * vector[other]
    return moments.reshape(people, width * width)
