"""When the present is, for events that fade: the latest time at which many people were active.

The log's last row would be one person's to choose, and today's date would leave nothing of an old log.
"""

import math
import time

import numpy as np

from hushrec.data.histories import Histories
from hushrec.data.weighing import DAY
from hushrec.models.rounds import Plan, Round, Rounds, Sum, query
from hushrec.privacy.bounding import Cells

_SHARE = 0.02
_CLEAR = 6.5  # deviations, which noise passes in one bin of ten thousand million
_LEAST_PART = 0.1  # of the fullest bin, so that a few wrong clocks do not count


def find_present(plan: Plan, half_life: float, until: float | None) -> Rounds[float]:
    """The level of an event that counts in full; or minus infinity, so that each person's latest does."""
    bins = max(math.ceil((time.time() if until is None else min(until, time.time())) / (DAY * half_life)), 1)
    sums = {"peaks": Sum(bins, 1, plan.spend(_SHARE), "when people were last active")}
    values, sigma = (yield Round(last_active.__name__, {"bins": float(bins)}, sums))["peaks"]
    counts, width, present = values[:, 0], 1, -math.inf
    while len(counts) > 1 or width == 1:  # where people are spread thinly, only wider bins stand out
        clear = np.flatnonzero(counts > max(_CLEAR * sigma * math.sqrt(width), _LEAST_PART * counts.max()))
        present = max(present, width * clear[-1]) if len(clear) else present
        counts, width = np.add.reduceat(counts, np.arange(0, len(counts), 2)), 2 * width
    return float(present)


@query
def last_active(block: Histories, bins: float) -> dict[str, Cells]:
    """A bin is a half-life wide, and the first starts in 1970."""
    active = (peaks := block.peaks()) > -np.inf
    return {"peaks": Cells.ones(np.r_[0, np.cumsum(active)], peaks[active].clip(0, bins - 1).astype(np.int32))}
