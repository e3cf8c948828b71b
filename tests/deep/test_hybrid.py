import logging

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hushrec
from hushrec.data.generated import GENRES, film_ratings

pytestmark = pytest.mark.usefixtures("seeded_noise")
FEATURES = pl.DataFrame({"item": range(160), "genre": GENRES * 20})
NEW = range(24, 40)  # two of each genre


@pytest.fixture(scope="module")
def log():
    """Odd people like the first genre more, and have it more often, and nobody likes the second."""
    rows, genre, odd = film_ratings(2500, 160, 20), pl.col("item") % 8, pl.col("user") % 2
    rows = rows.filter((genre != 0) | (odd == 1) | (pl.col("timestamp") % 4 == 0))
    return rows.with_columns(rating=(pl.col("rating") + (genre == 0) * (2 * odd - 1) - (genre == 1)).clip(1, 5))


@pytest.fixture(scope="module")
def people(log):
    return log.select("user").unique().with_columns(side=pl.col("user") % 2, secret=pl.format("name-{}", "user"))


@pytest.fixture(scope="module")
def models(log, people, seeded_noise):
    old, options = log.filter(~pl.col("item").is_in(NEW)), {"model": "hybrid", "epsilon": 8, "people": people}
    return [hushrec.train(old, item_features=FEATURES, **options | more) for more in ({"scale": (1, 5)}, {})]


def test_new_items_are_predicted_better_than_by_own_means_and_genre_offsets(models, log, people):
    old, new = log.filter(~pl.col("item").is_in(NEW)), log.filter(pl.col("item").is_in(NEW))
    old = old.with_columns(genre=pl.col("item") % 8, mean=pl.col("rating").mean().over("user"))
    offsets = old.group_by("genre").agg(offset=(pl.col("rating") - pl.col("mean")).mean())
    plain = new.with_columns(genre=pl.col("item") % 8).join(old.select("user", "mean").unique(), "user")
    baseline = plain.join(offsets, "genre").select((pl.col("rating") - pl.col("mean") - pl.col("offset")) ** 2)
    errors = models[0].predict(old.drop("genre", "mean"), new, people=people)["prediction"] - new["rating"]
    assert (errors**2).mean() < 0.9 * baseline.mean().item()


def test_an_item_that_nobody_has_had_is_listed_for_those_who_like_its_kind(models):
    for model in models:
        assert set(model.recommend(dict.fromkeys([3, 11, 19, 43], 5) | {4: 2}, 2, only=NEW)["item"]) == {27, 35}
        assert (model.similar(27, 5)["item"] % 8 == 3).all()


def test_attributes_speak_for_a_person_with_no_history(models, people):
    pairs = pl.DataFrame({"user": [0, 1, 0, 1, -1], "item": [8, 8, 10, 10, 8]})
    for model in models:
        scores = model.predict(pairs.clear(), pairs, people=people)["prediction"]
        assert (scores[1] - scores[3]) - (scores[0] - scores[2]) > 0.3
        assert scores[4] == model.predict([], [8])["prediction"][0]
        assert model.predict([], [8], people={"side": 1})["prediction"][0] == scores[1]
        ranks = [model.recommend([], 160, people={"side": side}).filter(item="8")["rank"].item() for side in (0, 1)]
        assert ranks[1] < ranks[0]


def test_with_no_history_at_all_everyone_with_attributes_gets_a_list(models, log):
    people = pl.DataFrame({"user": ["new", "newer"], "side": [0, 1]})
    lists = models[1].recommend(log.clear(), people=people)
    assert lists["user"].unique(maintain_order=True).to_list() == ["new", "newer"]
    assert lists.filter(user="newer")["score"].equals(models[1].recommend([], people={"side": 1})["score"])


def test_items_that_the_features_leave_out_are_said(log, few_steps, caplog):
    hushrec.train(log, model="hybrid", epsilon=5, item_features=FEATURES.head(150))
    assert "not in --item-features are ignored" in caplog.text


def test_the_file_names_no_attribute_and_gives_the_same_answers_on_the_command_line(models, log, people, cli, tmp_path):
    log.head(300).write_csv("history.csv")
    people.write_csv("people.csv")
    for model in models:
        model.save("model")
        assert b"name-" not in (tmp_path / "model").read_bytes()
        assert len(model.scorer.arrays["traits"]) <= 6  # two sides, each with two bands, and no secret
        cli("recommend model history.csv --people people.csv -o lists.parquet")
        expected = model.recommend("history.csv", people=people)
        assert_frame_equal(pl.read_parquet("lists.parquet"), expected)
        assert not expected.equals(model.recommend("history.csv"))
        assert_frame_equal(
            expected.filter(user="3"),
            model.recommend(pl.read_csv("history.csv", infer_schema=False).filter(user="3"), people=people),
            check_exact=True,
        )
        scores = [
            float(row["prediction"]) for row in cli("predict model history.csv lists.parquet --people people.csv").rows
        ]
        assert scores == pytest.approx(model.on_scale(expected["score"].to_numpy()), abs=1e-4)


def test_a_persons_ratings_are_folded_in_by_ridge_regression_about_the_guess(models):
    model, items, ratings = models[0], np.array([0, 3, 9, 27]), np.array([5, 1, 4, 2])
    arrays, everything = model.scorer.arrays, model.catalogue.ids.cast(int).to_list()
    prior = model.predict([], everything, people={"side": 1})["prediction"].to_numpy()
    own, design = model.catalogue.positions(pl.Series(items)), np.c_[np.ones(160), arrays["factors"]]
    normal = design[own].T @ design[own] + np.diag(np.repeat(arrays["ridge"], [1, design.shape[1] - 1]))
    expected = prior + design @ np.linalg.solve(normal, design[own].T @ (ratings - prior[own]))
    predicted = model.predict(dict(zip(items.tolist(), ratings.tolist(), strict=True)), everything, people={"side": 1})
    assert predicted["prediction"].to_numpy() == pytest.approx(expected.clip(1, 5), abs=1e-3)


def test_attributes_that_are_unknown_or_missing_are_said(models, log, caplog):
    with caplog.at_level(logging.WARNING, "hushrec"):
        models[0].recommend(log.head(50), people=pl.DataFrame({"user": [0], "other": [1]}))
    assert "none of these people's attributes" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "topn", "people": FEATURES}, "--people goes with --model hybrid"),
        ({"model": "gru", "item_features": FEATURES}, "--item-features goes with topn"),
        ({"people": pl.DataFrame({"user": ["nobody"], "age": [3]})}, "Nobody in"),
        ({"people": pl.DataFrame({"user": [1]})}, "no column of attributes"),
        ({"people": FEATURES}, "does not say whose"),
        ({"people": {"age": 3}}, "several people"),
        ({"item_features": FEATURES.select("item")}, "no column of features"),
        ({"item_features": FEATURES.with_columns(user=1)}, "it is a log"),
        ({"item_features": FEATURES, "items": ["other"]}, "None of the items"),
    ],
)
def test_bad_side_files_spend_nothing(log, options, message):
    with pytest.raises(hushrec.InputError, match=message):
        hushrec.train(log, **{"model": "hybrid", "epsilon": 5} | options)
    assert hushrec.budget().runs == 0
