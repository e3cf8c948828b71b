"""Secure Gaussian noise on an integer grid.

For an integer total, `total + round(noise)` equals `round(total + noise)`. So the release is post-processing
of the Gaussian mechanism, and its low bits say nothing about the total, as those of a floating-point sum do.
"""

import math
import secrets

import numpy as np
from numpy.typing import NDArray
from randomgen import AESCounter

from hushrec.privacy.bounding import MOST_STEPS

# In grid steps. Below this range rounding distorts the noise; above it float64 draws are too coarse.
DEVIATION_RANGE = (4, 2**30)


def grid_steps(sigma: float) -> float:
    """The finest grid, as a power of two steps to the unit, on which noise of deviation `sigma` is in range."""
    if sigma == 0:
        return MOST_STEPS
    return min(MOST_STEPS, 2.0 ** math.floor(math.log2(DEVIATION_RANGE[1] / sigma) - 1e-9))


def secure_generator() -> np.random.Generator:
    """Each has a new key from the system and is not kept, so a fork has no state to repeat."""
    return np.random.Generator(AESCounter(key=secrets.randbits(128)))


def gaussian(shape: tuple[int, ...], deviation: float) -> NDArray[np.int64]:
    """Rounded normal noise."""
    if not DEVIATION_RANGE[0] <= deviation <= DEVIATION_RANGE[1]:
        raise ValueError(f"a deviation of {deviation} grid steps is outside {DEVIATION_RANGE}")
    return np.rint(secure_generator().standard_normal(shape) * deviation).astype(np.int64)
