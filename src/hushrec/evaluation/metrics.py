"""Accuracy of lists and of predicted ratings."""

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories


def ranking_metrics(
    lists: NDArray[np.integer], wanted: Histories, items: int
) -> tuple[dict[str, float], NDArray[np.float64]]:
    """Means over people, and what each wanted row adds to its person's recall.

    Each person has a row of `lists`, padded with -1, and at least one wanted item. Recall divides by the most hits that
    a list could hold. Coverage is the share of `items` in any list.
    """
    owners, possible = wanted.owners(), np.minimum(np.diff(wanted.starts), lists.shape[1])
    listed, sought = np.arange(len(lists))[:, None] * items + lists, owners * items + wanted.items
    rows = np.minimum(np.searchsorted(sought, listed), len(sought) - 1)
    hits, discounts = (lists >= 0) & (sought[rows] == listed), 1 / np.log2(np.arange(lists.shape[1]) + 2)
    figures = {
        "recall": float(np.mean(hits.sum(axis=1) / possible)),
        "ndcg": float(np.mean(hits @ discounts / np.cumsum(discounts)[possible - 1])),
        "coverage": np.count_nonzero(np.bincount(lists[lists >= 0])) / items,
    }
    return figures, np.bincount(rows[hits], minlength=len(sought)) / possible[owners]


def rating_metrics(predictions: NDArray[np.floating], ratings: NDArray[np.floating]) -> dict[str, float]:
    errors = predictions.astype(np.float64) - ratings
    return {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.mean(np.abs(errors)))}
