"""Exact accounting for Gaussian releases.

A sum to which one person adds length at most 1, plus normal noise of deviation 1 / mu, is as hard to tell
from its neighbour as N(0, 1) is from N(mu, 1). Squared mu values add over releases, also over adaptively
chosen ones (Dong, Roth and Su, "Gaussian Differential Privacy"), so one number describes a run or a ledger.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

from scipy.special import log_ndtr, ndtr, ndtri_exp

from hushrec.errors import InputError

# A run's delta is divided beforehand: the Gaussian part takes most, and selection and sampling may take a slack.
GAUSSIAN_PART = 0.9
SLACK_PART = 0.001

EPSILON_RANGE = (1e-3, 1e6)
DELTA_RANGE = (1e-30, 1e-2)
_HOPELESS = 1e8  # a mu^2 whose epsilon is far past that range, and would soon be past exact arithmetic


@dataclass(frozen=True)
class Cost:
    """What one run spends. A delta of 0 marks a pure-epsilon run, an infinite epsilon a non-private one."""

    epsilon: float
    delta: float
    mu_squared: float
    slack: float = 0.0

    @classmethod
    def gaussian(cls, epsilon: float, delta: float, *, needs_slack: bool = False) -> Cost:
        """The cost of a run of Gaussian releases that is (epsilon, delta)-DP."""
        check_delta(delta)
        delta = float(delta)
        if epsilon == math.inf:
            return cls(math.inf, delta, math.inf)
        check_epsilon(epsilon)
        mu = mu_for(float(epsilon), GAUSSIAN_PART * delta)
        return cls(float(epsilon), delta, mu**2, SLACK_PART * delta if needs_slack else 0.0)

    @classmethod
    def of_releases(cls, mu_squared: float, delta: float) -> Cost:
        """The cost of Gaussian releases that someone else has sized, stated at `delta`."""
        epsilon = epsilon_for(math.sqrt(mu_squared), GAUSSIAN_PART * delta) if mu_squared < _HOPELESS else math.inf
        return cls(epsilon, delta, mu_squared)

    @classmethod
    def pure(cls, epsilon: float) -> Cost:
        """The cost of an epsilon-DP run: mu = 2 Phi^-1(e^epsilon / (1 + e^epsilon))."""
        check_epsilon(epsilon)
        epsilon = float(epsilon)
        mu = -2 * float(ndtri_exp(-epsilon - math.log1p(math.exp(-epsilon))))
        return cls(epsilon, 0.0, mu**2)


def check_epsilon(epsilon: float, option: str = "--epsilon") -> None:
    _check_range(option, epsilon, EPSILON_RANGE, "1 is strict and 10 is loose")


def check_delta(delta: float) -> None:
    _check_range("--delta", delta, DELTA_RANGE, "keep it well below one over the number of people")


def _check_range(option: str, value: float, limits: tuple[float, float], advice: str) -> None:
    low, high = limits
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= value <= high:
        raise InputError(f"{option} must be a number from {low:g} to {high:g}, not {value!r}; {advice}.")


def delta_for(mu: float, epsilon: float) -> float:
    """The least delta at which a Gaussian release is (epsilon, delta)-DP (Balle and Wang, 2018)."""
    return float(ndtr(mu / 2 - epsilon / mu) - math.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu)))


def mu_for(epsilon: float, delta: float) -> float:
    """The largest mu that is (epsilon, delta)-DP."""
    return _last_safe(lambda mu: delta_for(mu, epsilon) <= delta, safe=1e-9, unsafe=1e4)


def epsilon_for(mu: float, delta: float) -> float:
    """The least epsilon at which `mu` is (epsilon, delta)-DP."""
    if mu == 0 or delta_for(mu, 0.0) <= delta:
        return 0.0
    if delta <= 0:
        return math.inf
    return _last_safe(lambda epsilon: delta_for(mu, epsilon) <= delta, safe=mu * (mu / 2 + 40), unsafe=0.0)


def pure_epsilon_for(mu: float) -> float:
    """The epsilon of the pure run that costs `mu`."""
    return float(log_ndtr(mu / 2) - log_ndtr(-mu / 2))


def _last_safe(holds: Callable[[float], bool], safe: float, unsafe: float) -> float:
    """Bisect to the last bit and return the safe end, which a root finder does not promise."""
    while (middle := (safe + unsafe) / 2) not in (safe, unsafe):
        safe, unsafe = (middle, unsafe) if holds(middle) else (safe, middle)
    return safe
