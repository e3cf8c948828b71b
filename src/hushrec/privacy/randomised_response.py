"""Randomised response over a fixed set of outcomes.

With k outcomes, the truth is kept with probability (e^epsilon - 1) / (e^epsilon + k - 1), and otherwise any of the k
is drawn. So the true outcome is e^epsilon times as likely as each other one, which is epsilon-DP for that cell.
Cells are independent, so n of them are (n epsilon)-DP together, and no better for two wholly different rows.
"""

import math

import numpy as np
from numpy.typing import NDArray

# Uniform draws are multiples of 2^-53. Up to here, that moves a cell's epsilon by less than 1e-7.
MOST_EPSILON = 20.0


def chance_of_redrawing(epsilon: float, outcomes: int) -> float:
    return outcomes / (math.exp(epsilon) + outcomes - 1)


def respond(truth: NDArray[np.uint8], outcomes: int, epsilon: float, random: np.random.Generator) -> NDArray[np.uint8]:
    responses = truth.copy()
    redrawn = random.random(truth.shape) < chance_of_redrawing(epsilon, outcomes)
    responses[redrawn] = random.integers(outcomes, size=np.count_nonzero(redrawn), dtype=np.uint8)
    return responses
