import math

import mpmath
import numpy as np
import polars as pl
import pytest
from scipy import stats

import hushrec
from hushrec.privacy import selection
from hushrec.privacy.bounding import MOST_STEPS, Cells
from hushrec.privacy.budget import Release


@pytest.mark.parametrize(("sigma", "slack"), [(0.01, 1e-8), (3, 1e-10), (50, 1e-33)])
def test_the_threshold_is_the_least_that_hides_a_persons_own_items(sigma, slack):
    with mpmath.workdps(60):
        bar = mpmath.mpf(selection.threshold(sigma, slack))
        leaks = [1 - mpmath.ncdf((bar - 1 / mpmath.sqrt(t)) / sigma) ** t for t in (1, 2, 50, selection.MOST_VOTES)]
        assert float(max(leaks) / slack) == pytest.approx(1, rel=1e-6)


def test_votes_are_for_a_limited_number_of_distinct_items():
    rows = np.r_[[3, 3, 1, 3], np.arange(5 * selection.MOST_VOTES)].astype(np.int32)
    votes = selection.votes(Cells(np.array([0, 4, 4, len(rows)]), rows, np.full((len(rows), 1), 9, np.float32)))
    assert np.diff(votes.starts).tolist() == [2, 0, selection.MOST_VOTES]
    assert votes.rows[:2].tolist() == [1, 3]
    assert (np.diff(votes.rows[2:]) > 0).all()
    assert (votes.values == 1).all()


def test_all_looks_together_let_a_lone_persons_items_through_within_the_slack():
    """Fails by chance less than once in a million runs."""
    slack, trials, leaks = 0.2, 600, 0
    total = np.full((selection.MOST_VOTES, 1), int(MOST_STEPS / math.sqrt(selection.MOST_VOTES)))
    for _ in range(trials):
        chooser = selection.Selection(slack)
        leaks += any(len(chooser.look(total, Release(5, MOST_STEPS))[0]) for _ in range(selection.MOST_LOOKS))
    assert 0 < leaks <= stats.binom.isf(1e-7, trials, slack)


def test_survivors_readings_have_the_stated_noise():
    """Fails by chance less than once in a million runs."""
    chooser, total = selection.Selection(1e-9), np.full((50_000, 1), 1000 * MOST_STEPS)
    low, high = stats.chi2.interval(1 - 1e-7, len(total))
    for sigma in (6, 3, 4):
        values, stated = chooser.look(total, Release(sigma, MOST_STEPS))[1]
        assert low < np.sum(((values - 1000) / stated) ** 2) < high


def test_a_long_history_votes_for_a_limited_number_of_items():
    log = pl.DataFrame({"user": 1, "item": range(3 * selection.MOST_VOTES)})
    popularity = hushrec.train(log, model="popular", epsilon=math.inf).scorer.popularity
    assert np.count_nonzero(popularity) == selection.MOST_VOTES


def test_an_item_without_votes_never_survives_and_looks_are_limited():
    chooser, total = selection.Selection(0.9), np.zeros((1_000_000, 1), np.int64)
    total[7] = 1000 * MOST_STEPS
    for look in range(1, selection.MOST_LOOKS + 1):
        survivors, reading = chooser.look(total, Release(2, MOST_STEPS))
        assert survivors.tolist() == [7]
        assert reading.sigma == pytest.approx(2 / math.sqrt(look))
    with pytest.raises(RuntimeError, match="no slack"):
        chooser.look(total, Release(2, MOST_STEPS))


@pytest.mark.parametrize("model", ["topn", "mf", "popular"])
def test_an_item_that_one_person_has_is_not_named(ratings, model, tmp_path):
    """Fails by chance once in 1e10 runs, the slack."""
    secret = pl.DataFrame({"user": [-1] * 5000, "item": "only-mine", "rating": 5})
    log = pl.concat([secret, ratings.select("user", pl.col("item").cast(str), "rating")], how="vertical_relaxed")
    trained = hushrec.train(log, model=model, epsilon=20, scale=(1, 5), output="model")
    items = trained.inspect()["items"]
    assert len(items) > 100
    assert items == sorted(items)
    assert b"only-mine" not in (tmp_path / "model").read_bytes()
