"""What is particular to `als`, `knn` and `bloom`, against dense NumPy."""

import math

import numpy as np
import polars as pl
import pytest
from kinds import options_of

import hushrec
from hushrec.data.generated import GENRES, film_ratings
from hushrec.models.als import solving
from hushrec.models.als.queries import spared_among, unpacked
from hushrec.models.bloom.queries import bits_of, liked_bits
from hushrec.models.knn.covariance import low_rank, symmetric
from hushrec.models.registry import KINDS
from hushrec.models.rounds import QUERIES
from hushrec.trust import central

pytestmark = pytest.mark.usefixtures("seeded_noise")
SPARED = spared_among(160)
PERSONAL = [kind for kind in KINDS if kind.name in ("als", "knn", "bloom")]


@pytest.fixture
def rounds(monkeypatch):
    """Each round that is run: itself, its people, and its exact sums."""
    seen, add_up = [], central.add_up

    def record(current, histories, items, steps, *rest):
        totals = add_up(current, histories, items, steps, *rest)
        seen.append((current, histories, {name: total / steps[name] for name, total in totals.items()}))
        return totals

    monkeypatch.setattr(central, "add_up", record)
    return seen


def dense(block, values, items=160):
    matrix = np.zeros((block.people, items))
    matrix[block.owners(), block.items] = values
    return matrix


@pytest.mark.parametrize("kind", PERSONAL)
def test_similar_items_and_reasons_share_the_planted_genre(kind, films):
    model = hushrec.train(film_ratings(8000, 160, mean_length=30), epsilon=30, items=films, **options_of(kind))
    assert all(set(model.similar(item, 3)["item"] % len(GENRES)) == {item} for item in range(len(GENRES)))
    lists = model.recommend({0: 5, 8: 5, 1: 5, 9: 5, 2: 1, 3: 1, 4: 1}, 30, explain=True)
    own = lists.filter(pl.col("item") % 8 < 2).head(6)
    assert (own["because_1"] % 8 == own["item"] % 8).sum() == 6


@pytest.mark.parametrize("kind", PERSONAL)
def test_it_beats_the_baselines(kind, ratings, films):
    results = hushrec.evaluate(ratings, epsilon=8, items=films, **options_of(kind)).results
    if kind.predicts_ratings:
        assert results["private"]["rmse"] < 0.9 * min(results[name]["rmse"] for name in ("own_mean", "popularity"))
    else:
        assert results["private"]["recall"] > 1.5 * results["popularity"]["recall"]


@pytest.mark.parametrize("kind", PERSONAL)
def test_a_large_catalogue_needs_no_large_table(kind, rounds):
    hushrec.train(film_ratings(3000, 60_000, mean_length=30), epsilon=math.inf, items=range(60_000), **options_of(kind))
    assert max(total.size for *_, totals in rounds for total in totals.values()) <= 2000**2 / 2


def test_knn_sums_each_persons_pairs_at_unit_length(ratings, films, rounds):
    hushrec.train(ratings, model="knn", epsilon=math.inf, items=films, min_rating=4)
    current, people, totals = rounds[-1]
    likes = dense(people, people.ratings >= 4)[:, current.public["slots"] >= 0] * current.public["weights"]
    products = [np.triu(np.outer(own, own), 1) for own in likes if np.count_nonzero(own) > 1]
    expected = sum(product / np.linalg.norm(product) for product in products)
    assert symmetric(totals["pairs"], len(expected)) == pytest.approx(expected + expected.T, abs=1e-3)


@pytest.mark.parametrize("scale", [None, (1, 5)])
def test_knn_scores_by_the_neighbours_that_it_stores(scale):
    log = film_ratings(20_000, 400, mean_length=40)
    model = hushrec.train(log, model="knn", epsilon=math.inf, items=range(400), scale=scale)
    scorer, history = model.scorer, hushrec.read(log.filter(pl.col("user") < 40))
    assert scorer.neighbours.shape == (400, 256)
    similarities = np.zeros((400, 400))
    np.put_along_axis(similarities, scorer.neighbours, scorer.similarities, axis=1)
    block = history.histories(model.catalogue)
    offset, gain, weights = scorer.tastes(block)[:3]
    pulls = dense(block, weights, 400) @ similarities
    if scale:
        pulls /= 1 + dense(block, 1, 400) @ np.abs(similarities)
    expected = model.on_scale(offset[:, None] + np.where(gain > 0, gain, 1)[:, None] * scorer.base + pulls)
    pairs = pl.DataFrame({"item": model.catalogue.ids}).join(history.users.to_frame("user"), how="cross")
    found = model.predict(history, pairs)["prediction"].to_numpy().reshape(400, 40).T
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("strength", "rank"), [(0, 0), (150, 1)])
def test_cleaning_keeps_a_planted_axis_and_nothing_of_pure_noise(strength, rank):
    random, usual = np.random.default_rng(0), np.full(400, 0.05)
    axis = random.choice([-0.05, 0.05], 400)
    matrix = strength * np.outer(axis, axis) + symmetric(random.standard_normal((400 * 399 // 2, 1)), 400)
    strengths, axes = low_rank(matrix, 1.0, usual, 1.0)
    assert np.sum(np.abs(axis @ axes) > 0.9) == rank
    assert bool(len(strengths)) == bool(rank)


def test_als_fills_in_all_but_a_persons_likeliest_unrated_items(ratings, films, rounds):
    """The left-hand sides, with everyone's matrix, are those of a dense matrix of weights."""
    hushrec.train(ratings, model="als", epsilon=math.inf, items=films, min_rating=4)
    current, people, totals = rounds[-1]
    public, likes = current.public, dense(people, people.ratings >= 4)
    likes = likes[likes.any(axis=1)]
    own = likes * public["weights"] / np.linalg.norm(likes * public["weights"], axis=1, keepdims=True)
    wants = np.where(likes, -np.inf, own @ public["directions"] @ public["directions"].T)
    filled = wants < np.sort(wants, axis=1)[:, [-SPARED]]
    tastes = likes @ public["probes"][:, 1:]
    x = np.c_[np.full(len(likes), 0.5), tastes / np.linalg.norm(tastes, axis=1, keepdims=True)] / math.hypot(1, 0.5)
    expected = np.einsum("pi,pa,pb->iab", own + public["fill"] * filled, x, x, optimize=True)
    left, everyone = (unpacked(totals[name], x.shape[1]) for name in ("left", "everyone"))
    found = left * math.sqrt(1 + SPARED * public["fill"] ** 2) + public["fill"] * everyone
    assert found == pytest.approx(expected, abs=0.02)


def test_als_spares_unrated_items_from_low_ratings_by_the_persons_history(ratings, films, rounds):
    hushrec.train(ratings, model="als", epsilon=math.inf, items=films, scale=(1, 5))
    current, people, _ = rounds[-1]
    starts, rows, values = QUERIES[current.query](people, **current.public)["left"]
    own, cells = dense(people, 1), dense(people._replace(starts=starts, items=rows), np.sign(values[:, 0]))
    assert np.array_equal(cells > 0, own > 0)
    assert ((cells < 0).sum(axis=1) == SPARED).all()
    assert len(np.unique(cells < 0, axis=0)) > people.people / 2


def test_low_values_pull_down_items_that_few_people_rate(ratings, films, monkeypatch):
    def slope():
        scorer = hushrec.train(ratings, model="als", epsilon=math.inf, items=films, scale=(1, 5)).scorer
        return np.polyfit(np.log(scorer.popularity), scorer.base, 1)[0]

    filled = slope()
    monkeypatch.setattr(solving, "_RATINGS_FILL", 0.0)
    assert filled > slope() + 0.005


@pytest.mark.parametrize("bits", [64, 2048, 2**16])
def test_a_filter_has_three_bits_for_each_item_and_an_even_load(bits):
    places = bits_of(np.arange(100_000), bits)
    assert (np.diff(places, axis=1) > 0).all()
    assert np.ptp(np.bincount(places.ravel())) <= 1
    assert places.max() < bits
    assert len(np.unique(places, axis=0)) > 0.9 * min(100_000, (bits // 3) ** 3 / 5)


def test_a_persons_filter_is_the_union_of_their_likes_bits(ratings, films):
    block = hushrec.read(ratings.head(2000)).rows
    starts, rows, _ = liked_bits(block, 4.0, 256.0)["items"]
    for person in range(block.people):
        own = block.between(person, person + 1)
        expected = np.unique(bits_of(own.items[own.ratings >= 4], 256))
        assert np.array_equal(rows[starts[person] : starts[person + 1]], expected)


@pytest.mark.parametrize("trust", ["federated", "local"])
def test_blooms_upload_and_arrays_do_not_grow_with_the_catalogue(ratings, trust):
    few, sizes = ratings.filter(pl.col("user") < 300), []
    for items in (2000, 200_000):
        model = hushrec.train(few, model="bloom", bits=512, trust=trust, epsilon=20, items=range(items))
        assert max(len(array) for array in model.scorer.arrays.values()) == 512
        sizes.append(model.traffic.upload_bytes)
    assert sizes[1] < 2 * sizes[0] + 512 * 8


def test_bloom_tells_more_items_than_bits_apart():
    log = film_ratings(20_000, 4000, mean_length=10).drop("rating")
    found = hushrec.train(log, model="bloom", bits=2048, epsilon=5, items=range(4000)).recommend([], 40)
    assert len(set(found["item"].cast(int)) & set(log["item"].value_counts(sort=True)["item"][:40])) >= 36


@pytest.mark.parametrize(("items", "warns"), [(320, False), (321, True)])
def test_too_many_items_for_the_bits_are_said(ratings, items, warns):
    model = hushrec.train(ratings, model="bloom", bits=64, epsilon=5, items=range(items))
    assert ("--bits" in str(model.privacy)) == warns
