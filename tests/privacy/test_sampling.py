import math

import numpy as np
import pytest
from opacus.accountants import PRVAccountant
from scipy import stats

from hushrec.privacy import noise
from hushrec.privacy.accounting import Cost, delta_for, epsilon_for
from hushrec.privacy.budget import Budget
from hushrec.privacy.sampling import SampledSteps, noise_for


@pytest.mark.parametrize(("rate", "mu"), [(0.5, 0.3), (0.1, 1.0), (0.01, 0.05)])
def test_one_step_is_below_the_gaussian_curve_in_both_directions_and_barely(rate, mu):
    """Against the integral of the two densities."""
    sigma, slack = noise_for(1, rate, mu, 1e-9), 1e-9

    def excess(sigma):
        points, width = np.linspace(-12 * sigma, 12 * sigma + 1, 40_001, retstep=True)
        absent = stats.norm.pdf(points, 0, sigma) * width
        present = (1 - rate) * absent + rate * stats.norm.pdf(points, 1, sigma) * width
        return max(
            np.maximum(first - math.exp(epsilon) * second, 0).sum() - delta_for(mu, epsilon)
            for epsilon in np.linspace(0, 10 * mu, 100)
            for first, second in ((present, absent), (absent, present))
        )

    assert excess(sigma) <= slack < excess(0.97 * sigma)


@pytest.mark.filterwarnings("ignore:Optimal order")
@pytest.mark.parametrize(("count", "rate", "mu"), [(35, 0.35, 0.6), (200, 0.05, 0.4)])
def test_many_steps_agree_with_another_librarys_accountant(count, rate, mu):
    other = PRVAccountant()
    other.history = [(noise_for(count, rate, mu, 1e-9), rate, count)]
    for delta in (1e-3, 1e-5, 1e-7):
        assert 0.8 < other.get_epsilon(delta, eps_error=0.005) / epsilon_for(mu, delta) <= 1


@pytest.mark.parametrize(("rate", "mu", "slack"), [(1, 0.5, 1e-9), (0.1, 0.5, 1e-20), (0.1, 0.5, 0), (0.1, 500, 1e-9)])
def test_where_sampling_earns_nothing_the_steps_are_plain_gaussian_releases(rate, mu, slack):
    assert noise_for(16, rate, mu, slack) == 4 / mu


def test_each_person_is_drawn_independently_at_the_rate_that_was_accounted_for():
    """Three exact two-sided tests at 1e-7 each."""
    steps, people = SampledSteps(2, 0.2, 1.0, 0.0), 200_000
    first, second = (np.isin(range(people), steps.sample(people, steps.generator(0))) for _ in range(2))
    for drawn, chance in ((first, 0.2), (first & second, 0.04), (first[::2] & first[1::2], 0.04)):
        assert stats.binomtest(int(drawn.sum()), len(drawn), chance).pvalue > 1e-7


def test_a_sample_is_shuffled():
    """A thousand people stay in order once in 1000! times."""
    steps = SampledSteps(1, 1.0, 1.0, 0.0)
    sample = steps.sample(1000, steps.generator(0)).tolist()
    assert sample != sorted(sample) == list(range(1000))


def test_the_size_of_a_sample_varies():
    """Twenty sizes with a deviation of 16 agree less than once in 10^28."""
    steps = SampledSteps(20, 0.5, 1.0, 0.0)
    assert len({len(steps.sample(1000, steps.generator(step))) for step in range(20)}) > 1


@pytest.mark.parametrize("mu", [1e-4, 1.0, 1e3])
def test_rounding_the_total_does_not_widen_one_persons_effect(mu, monkeypatch):
    monkeypatch.setattr(noise, "gaussian", lambda shape, _: np.zeros(shape, np.int64))
    steps, size = SampledSteps(100, 1, mu, 0.0), 10**6
    person = np.full(size, size**-0.5)
    for others in np.linspace(0, 1, 10) / noise.grid_steps(steps.sigma):
        assert 0.7 < np.linalg.norm(steps.publish(person + others) - steps.publish(0 * person + others)) <= 1


def test_no_more_steps_can_be_taken_than_were_accounted_for():
    steps = SampledSteps(1, 0.5, 1.0, 0.0)
    steps.publish(np.zeros(3))
    with pytest.raises(RuntimeError, match="more steps"):
        steps.publish(np.zeros(3))


def test_steps_and_selection_share_one_budget_and_one_slack():
    cost = Cost.gaussian(2, 1e-6, needs_slack=True)
    budget = Budget(cost, samples=True)
    sigma, selecting = budget.reserve("rounds", 0.64).sigma, budget.take_slack()
    mu, sampling = budget.take_rest("steps")
    assert cost.mu_squared * (1 - 1e-6) < sigma**-2 + mu**2 <= cost.mu_squared
    assert selecting + sampling == cost.slack
    with pytest.raises(RuntimeError, match="does not fit"):
        budget.take_rest("more steps")
