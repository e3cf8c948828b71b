import math

import mpmath
import pytest
from dp_accounting import GaussianDpEvent, get_sigma_gaussian
from dp_accounting.pld import PLDAccountant

from hushrec import InputError
from hushrec.privacy.accounting import Cost, epsilon_for, mu_for
from hushrec.privacy.budget import Budget
from hushrec.privacy.cap import Cap, total_epsilon


@pytest.mark.parametrize("epsilon", [0.01, 1, 5, 50])
@pytest.mark.parametrize("delta", [1e-3, 1e-7, 1e-12])
def test_noise_agrees_with_dp_accounting(epsilon, delta):
    assert 1 / mu_for(epsilon, delta) == pytest.approx(get_sigma_gaussian(epsilon, delta), rel=1e-6)


@pytest.mark.parametrize("epsilon", [1e-3, 1, 1e3, 1e6])
@pytest.mark.parametrize("delta", [1e-2, 1e-7, 1e-30])
def test_the_ends_of_the_allowed_ranges_agree_with_high_precision_arithmetic(epsilon, delta):
    with mpmath.workdps(80):
        mu = mpmath.mpf(mu_for(epsilon, delta))
        exact = mpmath.ncdf(mu / 2 - epsilon / mu) - mpmath.exp(epsilon) * mpmath.ncdf(-mu / 2 - epsilon / mu)
        assert float(exact / delta) == pytest.approx(1, rel=1e-6)
    assert epsilon_for(float(mu), delta) == pytest.approx(epsilon, rel=1e-6)


def test_a_runs_releases_compose_to_its_epsilon_by_an_independent_accountant():
    budget, accountant = Budget(Cost.gaussian(3, 1e-6)), PLDAccountant()
    for share in (0.005, 0.1, 0.295, 0.6):
        accountant.compose(GaussianDpEvent(budget.reserve("a sum", share).sigma))
    assert accountant.get_epsilon(0.9e-6) == pytest.approx(3, abs=2e-3)


def test_runs_compose_as_an_independent_accountant_says():
    runs, accountant = [Cost.gaussian(epsilon, 1e-7) for epsilon in (1, 2, 2, 5)], PLDAccountant()
    for run in runs:
        accountant.compose(GaussianDpEvent(run.mu_squared**-0.5))
    assert total_epsilon(runs, 1e-7) == pytest.approx(accountant.get_epsilon(0.9e-7), abs=2e-3)


@pytest.mark.parametrize("share", [0.51, 0, -0.1, math.nan])
def test_a_run_cannot_pass_its_budget(share):
    budget = Budget(Cost.gaussian(1, 1e-7))
    budget.reserve("a sum", 0.5)
    with pytest.raises(RuntimeError, match="does not fit"):
        budget.reserve("another", share)


def test_slack_is_there_only_if_charged_and_only_once():
    budget = Budget(Cost.gaussian(1, 1e-7, needs_slack=True))
    assert budget.take_slack() == pytest.approx(1e-10)
    for without in (budget, Budget(Cost.gaussian(1, 1e-7))):
        with pytest.raises(RuntimeError, match="no slack"):
            without.take_slack()


@pytest.mark.parametrize(("epsilon", "delta"), [(0, 1e-7), (-1, 1e-7), (math.nan, 1e-7), ("5", 1e-7), (1, 0), (1, 1)])
def test_bad_budgets_are_refused(epsilon, delta):
    with pytest.raises(InputError, match="must be a number from"):
        Cost.gaussian(epsilon, delta)


def test_a_pure_run_costs_the_mu_of_randomised_response():
    mu = math.sqrt(Cost.pure(2).mu_squared)
    assert float(mpmath.ncdf(mu / 2)) == pytest.approx(math.e**2 / (1 + math.e**2))


def test_a_cap_without_delta_adds_pure_runs_and_takes_no_others():
    cap = Cap(3, 0)
    assert cap.admits([Cost.pure(1), Cost.pure(2)])
    assert not cap.admits([Cost.pure(1), Cost.pure(2.01)])
    assert not cap.admits([Cost.gaussian(0.1, 1e-9)])


def test_a_first_run_that_fits_only_by_its_own_guarantee_uses_up_the_cap():
    cap, first = Cap(3, 1e-7), Cost.pure(3)
    assert cap.admits([first])
    assert cap.epsilon_left([first]) == 0
    assert not cap.admits([first, Cost.gaussian(0.001, 1e-9)])


def test_slacks_may_take_a_tenth_of_the_caps_delta():
    cap, run = Cap(100, 1e-7), Cost.gaussian(0.1, 1e-7, needs_slack=True)
    assert cap.admits([run] * 99)
    assert not cap.admits([run] * 101)
