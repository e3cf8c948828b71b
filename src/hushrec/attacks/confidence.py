"""From an attacker's right guesses to a lower bound on epsilon.

Each guess is of a fair coin that decided one person's data. Under mu-Gaussian privacy it is right with probability at
most Phi(mu / 2), and under pure epsilon at most e^epsilon / (1 + e^epsilon), whatever else the attacker knows. So a
lower bound on that probability is one on epsilon. Each bound is too high with probability at most `doubt`.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, logit, logsumexp, ndtr, ndtri

from hushrec.privacy.accounting import Cost, epsilon_for

_STAKES = 0.5 ** np.arange(8)


def least_mean(accuracies: Sequence[float], doubt: float) -> float:
    """From the shares of right guesses in independent runs. Guesses within a run may depend on each other in any way.

    Suppose that the mean is at most p, and stake a fixed part of one's wealth on each run, for a return of its
    accuracy over p. Wealth is not expected to grow, so it ever reaches 1 / `doubt` with at most that probability
    (Ville's inequality). Every p at which it does is ruled out. Half of the wealth stakes all, a quarter stakes
    half, and so on.
    """

    def surprise(mean: float) -> float:
        returns = 1 + np.outer(_STAKES, np.divide(accuracies, mean) - 1)
        return float(logsumexp(np.log(np.maximum(returns, 1e-300)).sum(axis=1), b=_STAKES / 2) + np.log(doubt))

    return brentq(surprise, 0.5, 1) if surprise(0.5) > 0 else 0.5


def least_share(right: int, guesses: int, doubt: float) -> float:
    """From one run under pure epsilon, with any number of abstentions.

    There the count of right guesses is at most a binomial one (Steinke, Nasr and Jagielski, "Privacy Auditing with One
    (1) Training Run"), so Clopper and Pearson's bound holds.
    """
    return max(float(betaincinv(right, guesses - right + 1, doubt)), 0.5) if right else 0.5


def epsilon_shown(accuracy: float, delta: float) -> float:
    """The epsilon of the Gaussian curve that allows this accuracy, or with no delta, that of a pure run."""
    return epsilon_for(2 * float(ndtri(accuracy)), delta) if delta else float(logit(accuracy))


def most_accuracy(cost: Cost) -> float:
    """That which a run's guarantee allows. A pure run's mu is defined by it."""
    return float(ndtr(math.sqrt(cost.mu_squared) / 2))


def most_found(cost: Cost, false_alarms: float) -> float:
    """The share of members that any test can find, if it may take that share of outsiders for members."""
    if cost.delta:
        return float(ndtr(ndtri(false_alarms) + math.sqrt(cost.mu_squared)))
    odds = math.exp(min(cost.epsilon, 700))
    return min(odds * false_alarms, 1 - (1 - false_alarms) / odds)
