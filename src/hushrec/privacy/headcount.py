"""Hide how many people a curator has randomised, so that adding or removing one is covered, as swapping is.

The curator draws a number of reports: the number of people plus two-sided geometric noise, which is epsilon-DP. People
are left out at random, or empty histories added, to make that many. Given the number, one more person in the log
changes at most one of the histories, taken in random order. So the two epsilons add.
"""

import math

import numpy as np
from numpy.typing import NDArray

from hushrec.privacy import noise

SHARE = 0.02  # of epsilon


def seats(people: int, epsilon: float) -> tuple[NDArray[np.bool_], int]:
    """Who is kept, and how many empty histories are added."""
    random = noise.secure_generator()
    more, fewer = random.geometric(-math.expm1(-min(epsilon, 1.0)), 2).tolist()
    return random.permutation(people) < people + more - fewer, max(more - fewer, 0)
