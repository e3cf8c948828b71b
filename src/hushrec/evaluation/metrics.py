"""Accuracy of lists and of predicted ratings."""

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories


def ranking_metrics(lists: NDArray[np.integer], wanted: Histories, items: int) -> dict[str, float]:
    """Means over people, each of whom has a row of `lists`, padded with -1, and at least one wanted item.

    Recall divides by the most hits that a list could hold. Coverage is the share of `items` in any list.
    """
    (hits, possible), discounts = _hits(lists, wanted, items), 1 / np.log2(np.arange(lists.shape[1]) + 2)
    return {
        "recall": float(np.mean(hits.sum(axis=1) / possible)),
        "ndcg": float(np.mean(hits @ discounts / np.cumsum(discounts)[possible - 1])),
        "coverage": np.count_nonzero(np.bincount(lists[lists >= 0])) / items,
    }


def recalls(lists: NDArray[np.integer], wanted: Histories, items: int) -> NDArray[np.float64]:
    hits, possible = _hits(lists, wanted, items)
    return hits.sum(axis=1) / possible


def credits(lists: NDArray[np.integer], wanted: Histories, items: int) -> NDArray[np.float64]:
    """What each wanted row adds to its person's recall."""
    (hits, possible), owners = _hits(lists, wanted, items), wanted.owners()
    return np.isin(owners * items + wanted.items, np.nonzero(hits)[0] * items + lists[hits]) / possible[owners]


def _hits(lists: NDArray[np.integer], wanted: Histories, items: int) -> tuple[np.ndarray, np.ndarray]:
    """Which places in the lists are hits, and the most that each list could have."""
    keys = np.arange(len(lists))[:, None] * items + lists
    hits = (lists >= 0) & np.isin(keys, wanted.owners() * items + wanted.items)
    return hits, np.minimum(np.diff(wanted.starts), lists.shape[1])


def rating_metrics(predictions: NDArray[np.floating], ratings: NDArray[np.floating]) -> dict[str, float]:
    errors = predictions.astype(np.float64) - ratings
    return {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.mean(np.abs(errors)))}
