"""What the models learn."""

import math

import numpy as np
import polars as pl
import pytest

import hushrec
from hushrec.data.generated import GENRES
from hushrec.models.mf.people import fold_in

pytestmark = pytest.mark.usefixtures("seeded_noise")


def genres(items):
    return {item % len(GENRES) for item in items}


def test_popular_is_the_sum_of_unit_histories(ratings):
    likes = ratings.filter(pl.col("rating") > 3).with_columns(weight=pl.len().over("user") ** -0.5)
    expected = likes.group_by("item").agg(pl.sum("weight")).sort("weight", descending=True).head(10)
    found = hushrec.train(ratings, model="popular", epsilon=math.inf, scale=(1, 5)).recommend([])
    assert found["item"].cast(int).to_list() == expected["item"].to_list()
    assert found["score"].to_numpy() == pytest.approx(expected["weight"].to_numpy() / expected["weight"][0], rel=1e-5)


@pytest.mark.parametrize("model", ["topn", "mf"])
def test_similar_items_share_the_planted_genre(ratings, films, model):
    trained = hushrec.train(ratings, model=model, epsilon=30, items=films, scale=(1, 5))
    assert [genres(trained.similar(item, 3)["item"]) for item in range(8)] == [{genre} for genre in range(8)]


def test_the_reason_is_the_item_of_the_same_genre(ratings, films):
    lists = hushrec.train(ratings, epsilon=8, items=films).recommend([0, 1], 6, explain=True)
    assert genres(lists["item"]) == {0, 1}
    assert (lists["because_1"] == lists["item"] % 8).all()


@pytest.mark.parametrize(
    ("stars", "options"),
    [
        ((1, 5), {}),
        ((1, 5), {"scale": (1, 5)}),
        ((3, 5), {"min_rating": 4}),
        ((0, 1), {}),
        ((-1, 1), {}),
        ((2, 9), {}),
        ((20, 90), {}),
    ],
)
def test_topn_does_not_take_a_dislike_for_a_like(stars, options):
    """Everyone dislikes the items of the next group, and all dislike item 99."""
    random, (low, high), rows = np.random.default_rng(0), stars, []
    for user in range(3000):
        for offset, rating in ((0, high), (1, low)):
            rows += [(user, (user + offset) % 4 * 10 + item, rating) for item in random.choice(10, 4, replace=False)]
        rows.append((user, 99, low))
    log = pl.DataFrame(rows, ["user", "item", "rating"], orient="row")
    model = hushrec.train(log, epsilon=8, items=[*range(40), 99], **options)
    assert set(model.recommend({0: high, 10: low, 11: low, 12: low}, 9)["item"]) == set(range(1, 10))
    assert model.recommend({10: low}, 40)["item"][-1] == 99
    assert model.recommend({10: low}, explain=True)["because_1"].is_null().all()


def test_a_model_of_clicks_still_tells_dislikes_in_a_history(ratings, films):
    model = hushrec.train(ratings.select("user", "item"), epsilon=8, items=films)
    assert genres(model.recommend({0: 5, 8: 4, 1: 1, 9: 2, 17: 1}, 4)["item"]) == {0}


@pytest.mark.parametrize("stars", [[1], [4, 5]])
def test_a_log_of_only_good_ratings_loses_none(ratings, stars):
    clicks = ratings.select("user", "item")
    rated = clicks.with_columns(rating=np.resize(stars, len(clicks)))
    with_ratings, without = (hushrec.train(log, model="popular", epsilon=math.inf) for log in (rated, clicks))
    assert np.array_equal(with_ratings.scorer.popularity, without.scorer.popularity)


def test_unrated_rows_are_likes_for_topn_and_nothing_for_mf(ratings, films):
    marked = ratings.with_columns(rating=pl.when(pl.col("rating") == 5).then(0).otherwise("rating"))
    options = {"epsilon": math.inf, "scale": (1, 5), "items": films}
    for model, same_as in (("topn", ratings), ("mf", ratings.filter(pl.col("rating") < 5))):
        found = hushrec.train(marked, model=model, unrated=0, **options).scorer.factors
        assert np.array_equal(found, hushrec.train(same_as, model=model, **options).scorer.factors)


def test_a_persons_factors_are_their_ridge_regression():
    random = np.random.default_rng(0)
    table, stars = random.normal(size=(30, 6)).astype(np.float32), random.normal(size=12).astype(np.float32)
    items, ridge = np.arange(3, 15, dtype=np.int32), np.array([4.0, *[0.5] * 5])
    design, target = np.c_[np.ones(12), table[items, 1:]], stars - table[items, 0]
    expected = np.linalg.solve(design.T @ design + np.diag(ridge), design.T @ target)
    biases, residuals = fold_in(np.array([0, 12]), items, stars, np.zeros(0, np.float32), table, ridge)
    assert biases[0] == pytest.approx(expected[0], abs=1e-5)
    assert residuals == pytest.approx(target - design @ expected, abs=1e-5)


def test_more_budget_is_better_and_beats_the_baselines(ratings, films):
    def results(model, epsilon):
        return hushrec.evaluate(ratings, model=model, epsilon=epsilon, items=films, scale=(1, 5)).results

    low, high = results("topn", 1), results("topn", 10)
    assert 1.2 * low["popularity"]["recall"] < low["private"]["recall"] < high["private"]["recall"]
    low, high = results("mf", 1), results("mf", 10)
    assert low["own_mean"]["rmse"] > low["private"]["rmse"] > high["private"]["rmse"] > high["no_privacy"]["rmse"]


@pytest.mark.parametrize("epsilon", [0.01, 1, 10, math.inf])
def test_where_there_is_nothing_to_learn_nothing_is_lost(ratings, films, epsilon):
    random = np.random.default_rng(0)
    stars = random.uniform(1, 5, 4000)[ratings["user"]] + random.normal(0, 0.3, len(ratings))
    log = ratings.with_columns(pl.col("item").shuffle(0), rating=stars.clip(1, 5))
    found = hushrec.evaluate(log, model="mf", epsilon=epsilon, items=films, scale=(1, 5)).results
    assert found["private"]["rmse"] < 1.01 * found["own_mean"]["rmse"]
    assert len(hushrec.train(log.drop("rating"), epsilon=epsilon, items=films).scorer.head) == 0


@pytest.mark.parametrize(("people", "items"), [(14, 2), (27, 7), (742, 3)])
def test_mf_stays_on_the_scale_when_everyone_rates_the_same_few_items(people, items):
    stars = np.random.default_rng(0).integers(1, 6, people * items)
    log = pl.DataFrame({"user": np.arange(len(stars)) // items, "item": np.arange(len(stars)) % items, "rating": stars})
    model = hushrec.train(log, model="mf", epsilon=math.inf, scale=(1, 5), items=range(100))
    assert np.abs(model.scorer.factors).max() <= 4
    assert (model.predict(log, log)["prediction"] - stars).std() < stars.std()


def test_mf_treats_items_past_its_limit_as_unknown_ones(ratings, films, monkeypatch):
    monkeypatch.setattr("hushrec.models.mf.solver.Solver.most_items", 50)
    model = hushrec.train(ratings, model="mf", epsilon=10, scale=(1, 5), items=films)
    assert len(model.scorer.head) == 50
    common, rare, unknown = model.predict({0: 5, 1: 1}, [8, 159, 999])["prediction"]
    assert common > rare == unknown


@pytest.mark.parametrize("model", ["topn", "als", "knn"])
def test_a_crowd_with_few_items_and_no_noise_beats_popularity(model):
    """False axes stand out here, and trusting them all gave worse lists than popularity does."""
    random, (people, items, length) = np.random.default_rng(1), (100_000, 100, 16)
    tastes = random.normal(size=(people, 4)) @ random.normal(0, 0.3, (4, items))
    chosen = np.argsort(0.8 * np.log(np.arange(items) + 3) - tastes - random.gumbel(size=tastes.shape))[:, :length]
    log = pl.DataFrame({"user": np.arange(people).repeat(length), "item": chosen.ravel()})
    log = log.filter(random.random(len(log)) < random.random(items)[chosen.ravel()])
    results = hushrec.evaluate(log, model=model, epsilon=50, items=range(items), n=10).results
    assert min(results[name]["recall"] for name in ("private", "no_privacy")) > results["popularity"]["recall"]
