"""Choose the items that may be named, when no catalogue is public.

This is the weighted Gaussian mechanism of Gopi et al., "Differentially Private Set Union". Each person gives
1 / sqrt(t) to t <= K distinct items. Add a person: on items to which someone else gave weight, the release
is an ordinary Gaussian one. Their other items would have had no weight and no chance without them; the
threshold is such that, for every t, all of those stay below it with probability at least 1 - slack.

A coordinator that finds too few survivors may look again. Each look is a Gaussian release of the same votes,
with its own share, and is averaged with the earlier ones. Until a look lets one of the added person's own items
through, shares do not depend on those items' noise, so each average is Gaussian there; the looks divide the slack.

Given the rest of the run, that noise is still independent. So each outcome without the person keeps at least
1 - slack of its probability with them, and the slack adds to delta in both directions, with no factor e^epsilon.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import ndtri

from hushrec.privacy.bounding import Cells
from hushrec.privacy.budget import Reading, Release

MOST_VOTES = 2000  # K. The threshold grows only with the square root of its logarithm.
MOST_LOOKS = 5


def votes(cells: Cells) -> Cells:
    """Equal votes for at most K of each person's distinct rows, which bounding scales to 1 / sqrt(t)."""
    starts, rows, _ = cells.merged()
    return Cells.ones(*_picked(starts, rows, MOST_VOTES))


def threshold(sigma: float, slack: float) -> float:
    counts = np.arange(1, MOST_VOTES + 1)
    tail = -np.expm1(np.log1p(-slack) / counts)  # 1 - (1 - slack)^(1 / t), without cancellation
    return float(np.max(1 / np.sqrt(counts) - sigma * ndtri(tail)))


class Selection:
    """Up to `MOST_LOOKS` releases of the votes, each judged together with those before it."""

    def __init__(self, slack: float) -> None:
        self._slack, self._looks = slack, 0
        self._precision = 0.0
        self._weighted: NDArray[np.float64] | float = 0.0
        self._voted: NDArray[np.bool_] | bool = True
        self._coarsest_step = 0.0

    def look(self, total: NDArray[np.int64], release: Release) -> tuple[NDArray[np.intp], Reading]:
        """The rows that survive, in ascending order, and their noisy weights. Rows must be in order of id."""
        self._looks += 1
        if self._looks > MOST_LOOKS:
            raise RuntimeError("item selection has no slack left for another look")
        noisy, sigma = release.publish(total)
        if sigma == 0:
            return np.arange(len(total)), Reading(noisy, sigma)
        # An item without votes cannot survive: it may be in the log through one person's uncounted rows alone.
        self._voted = self._voted & (total[:, 0] > 0)
        self._weighted = self._weighted + noisy / sigma**2
        self._precision += 1 / sigma**2
        self._coarsest_step = max(self._coarsest_step, 1 / release.steps)
        weights, sigma = self._weighted / self._precision, self._precision**-0.5
        bar = threshold(sigma, self._slack / MOST_LOOKS) + self._coarsest_step  # a step for the noise's rounding
        survivors = np.flatnonzero(self._voted & (weights[:, 0] > bar))
        return survivors, Reading(weights[survivors], sigma)


@njit(cache=True, nogil=True)
def _picked(starts: np.ndarray, rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Where a person has too many, picks are evenly spaced in order of id, which no one else can affect."""
    kept_starts, kept = np.zeros(len(starts), np.int64), np.empty(len(rows), np.int32)
    for person in range(len(starts) - 1):
        length = starts[person + 1] - starts[person]
        count = length if length < most else most
        for pick in range(count):
            kept[kept_starts[person] + pick] = rows[
                starts[person] + (pick * length // count if count < length else pick)
            ]
        kept_starts[person + 1] = kept_starts[person] + count
    return kept_starts, kept[: kept_starts[-1]]
