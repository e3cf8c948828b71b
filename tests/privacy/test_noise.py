"""Each statistical test here fails by chance less than once in a million runs."""

import functools
import math
import operator
import os
import random
import subprocess
import sys

import numpy as np
import opendp.prelude as dp
import pytest
from kinds import options_of
from scipy import stats

import hushrec
from hushrec.models.registry import KINDS
from hushrec.privacy import noise
from hushrec.privacy.accounting import DELTA_RANGE, EPSILON_RANGE, Cost
from hushrec.privacy.budget import Budget

CHANCE = 1e-7


@pytest.mark.parametrize("deviation", [4, 1000.5, 2**30])
def test_noise_is_a_rounded_normal(deviation):
    draws = np.sort(noise.gaussian((2_000_000,), deviation))
    points = np.rint(np.linspace(-5, 5, 401) * deviation)
    gap = np.searchsorted(draws, points, side="right") / len(draws) - stats.norm.cdf((points + 0.5) / deviation)
    assert np.abs(gap).max() < math.sqrt(math.log(2 / CHANCE) / (2 * len(draws)))  # Dvoretzky-Kiefer-Wolfowitz
    in_tails = np.sum(np.abs(draws) > round(4 * deviation))
    low, high = stats.binom.interval(
        1 - CHANCE, len(draws), 2 * stats.norm.sf((round(4 * deviation) + 0.5) / deviation)
    )
    assert low <= in_tails <= high


def test_noise_is_like_that_of_an_exact_sampler():
    dp.enable_features("contrib")
    exact = dp.m.make_gaussian(dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="i64"), 1e6)([0] * 40_000)
    assert stats.ks_2samp(exact, noise.gaussian((40_000,), 1e6)).pvalue > CHANCE


def test_the_lowest_bits_are_uniform_at_the_largest_deviation():
    counts = np.bincount(noise.gaussian((400_000,), 2**30) % 16)
    low, high = stats.binom.interval(1 - CHANCE / 16, 400_000, 1 / 16)
    assert low <= counts.min() <= counts.max() <= high


@pytest.mark.parametrize("epsilon", [EPSILON_RANGE[0], 1, EPSILON_RANGE[1]])
@pytest.mark.parametrize(("delta", "share"), [(DELTA_RANGE[0], 1e-5), (DELTA_RANGE[1], 1)])
def test_a_release_has_the_noise_that_was_accounted(epsilon, delta, share):
    cost = Cost.gaussian(epsilon, delta)
    values, sigma = Budget(cost).reserve("a sum", share).publish(np.zeros((100_000, 1), np.int64))
    assert sigma == pytest.approx((cost.mu_squared * share) ** -0.5)
    low, high = stats.chi2.interval(1 - CHANCE, values.size)
    assert low < np.sum((values / sigma) ** 2) < high


def test_a_release_is_published_once():
    release = Budget(Cost.gaussian(1, 1e-7)).reserve("a sum", 1)
    release.publish(np.zeros((1, 1), np.int64))
    with pytest.raises(RuntimeError, match="twice"):
        release.publish(np.zeros((1, 1), np.int64))


@pytest.mark.parametrize("deviation", [3.9, 2**30 + 1, math.nan])
def test_deviations_that_the_grid_would_distort_are_refused(deviation):
    with pytest.raises(ValueError, match="grid steps"):
        noise.gaussian((1,), deviation)


def test_seeding_other_generators_does_not_repeat_the_noise():
    def draw():
        random.seed(0)
        np.random.seed(0)
        return noise.gaussian((8,), 1e6).tolist()

    assert draw() != draw()


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.randomises])
@pytest.mark.parametrize("items", [None, range(160)])
def test_private_runs_differ(ratings, kind, items):
    runs = (hushrec.train(ratings, epsilon=5, items=items, **options_of(kind)) for _ in range(2))
    first, second = (set(run.scorer.popularity) for run in runs)
    assert len(first & second) < len(first) / 4


def test_keys_are_of_128_bits(monkeypatch):
    keys, cipher = [], noise.AESCounter
    monkeypatch.setattr(noise, "AESCounter", lambda key: keys.append(key) or cipher(key=key))
    for _ in range(64):
        noise.gaussian((1,), 4)
    assert functools.reduce(operator.or_, keys) == 2**128 - 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_does_not_repeat_the_noise():
    program = (
        "import os; from hushrec.privacy.noise import gaussian; gaussian((1,), 1e6); os.fork();"
        "os.write(1, f'{gaussian((4,), 1e6).tolist()}\\n'.encode())"
    )
    lines = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout.splitlines()
    assert len(set(lines)) == 2
