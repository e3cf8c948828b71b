"""Features for rare and new items, and `hushrec catalogue`."""

import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from by_hand import ratings_in, recall_at_20
from polars.testing import assert_frame_equal

import hushrec
from hushrec import InputError
from hushrec.data.features import read_features
from hushrec.data.generated import GENRES, film_catalogue
from hushrec.models.guessing import guessed

pytestmark = pytest.mark.usefixtures("seeded_noise")
FORMATS = Path(__file__).parents[1] / "formats"
SAMPLES = sorted(path for path in FORMATS.glob("*.safetensors") if not path.name.startswith(("gan", "latent")))
HISTORY, RANDOM = {0: 5, 8: 5, 16: 5, 1: 1, 2: 1}, np.random.default_rng(0)
MORE = film_catalogue(400)
GENRE = MORE["item"].to_numpy() % 8
FORMS = {
    "category": MORE.select("item", genre=pl.Series(GENRES).gather(GENRE)),
    "text": MORE,
    "numbers": MORE.select("item", **{f"x{k}": pl.Series(1.5 * (k == GENRE)) for k in range(8)}),
    "embedding": MORE.select(
        "item", vector=pl.Series(RANDOM.normal(size=(8, 96))[GENRE] + RANDOM.normal(size=(400, 96)))
    ),
}


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
@pytest.mark.parametrize("features", [None, MORE], ids=["plain", "described"])
def test_every_model_keeps_its_scores_and_lists_just_what_is_offered(path, features):
    old, offered = hushrec.load(path), [*range(5, 160), *range(300, 320)]
    hushrec.catalogue(path, items=offered, item_features=features, output="model")
    new = hushrec.load("model")
    kept = old.catalogue.ids.gather(np.setdiff1d(old.scorer.head, old.stock.placed).astype(int)).to_list() or ["9"]
    known = {item: rating for item, rating in HISTORY.items() if str(item) in kept}
    assert_frame_equal(new.predict(known, kept), old.predict(known, kept), rel_tol=1e-5)
    assert sorted(new.recommend(HISTORY, 1000, allow_seen=True)["item"]) == offered
    assert sorted(new.recommend([], 1000, only=range(10))["item"].cast(int)) == [5, 6, 7, 8, 9]
    assert set(new.similar(0, 1000)["item"]) <= set(offered)
    assert sorted(map(int, new.inspect()["items"])) == offered
    assert (new.privacy.epsilon, hushrec.budget().runs) == (old.privacy.epsilon, 0)


def test_a_retired_item_comes_back_as_it_was():
    old = hushrec.load(FORMATS / "topn-2.safetensors")
    back = hushrec.catalogue(hushrec.catalogue(old, items=[3]), items=old.inspect()["items"])
    assert_frame_equal(back.recommend(HISTORY, 50), old.recommend(HISTORY, 50))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["topn", "mf"])
@pytest.mark.parametrize("when", ["in training", "afterwards"])
def test_items_that_nobody_has_had_are_placed_in_their_genre(form, name, when, ratings, films, caplog):
    options = {"model": name, "scale": (1, 5), "epsilon": 20 if name == "topn" else math.inf}
    if when == "in training":
        model = hushrec.train(ratings, items=MORE, item_features=FORMS[form], **options)
    else:
        model = hushrec.catalogue(hushrec.train(ratings, items=films, **options), items=MORE, item_features=FORMS[form])
    assert (model.recommend(HISTORY, 20, only=range(160, 400))["item"] % 8 == 0).mean() >= 0.5  # by chance, an eighth
    assert np.mean([(model.similar(item, 5)["item"] % 8 == item % 8).mean() for item in range(160, 400, 7)]) >= 0.9
    fan = dict.fromkeys(range(323, 400, 8), 5) | dict.fromkeys(range(324, 400, 8), 1)
    assert (model.recommend(fan, 10, only=range(160))["item"] % 8 == 3).mean() >= 0.5
    assert "popular items" not in caplog.text


def test_similar_goes_by_features_where_there_are_no_factors(ratings):
    model = hushrec.train(ratings.head(200), epsilon=0.1, item_features=FORMS["category"])
    assert not model.scorer.factors.size
    assert (model.similar(203)["item"] % 8 == 3).all()


def test_placing_twice_changes_nothing_and_the_next_run_keeps_the_features(ratings, films):
    once = hushrec.catalogue(hushrec.train(ratings, epsilon=5, items=films), items=MORE[2:], item_features=MORE)
    twice = hushrec.catalogue(once, items=MORE[2:], item_features=MORE)
    assert_frame_equal(twice.recommend(HISTORY, 400), once.recommend(HISTORY, 400), abs_tol=1e-6)
    later = hushrec.train(ratings, epsilon=5, from_=twice)
    assert later.inspect()["retired"] == ["0", "1"]
    assert (later.similar(395, 5)["item"] % 8 == 3).all()


def test_guesses_are_those_of_ridge_regression():
    description, known = read_features(FORMS["numbers"], None).description(), np.arange(300)
    values = description.numbers[known] @ RANDOM.normal(size=(8, 2)) + 3 + RANDOM.normal(0, 0.01, (300, 2))
    slopes = np.linalg.lstsq(np.c_[np.ones(300), description.numbers[known]], values)[0]
    found = guessed(description, np.arange(300, 400), known, values, np.ones(300))
    np.testing.assert_allclose(found, slopes[0] + description.numbers[300:] @ slopes[1:], atol=0.02)
    assert guessed(description, known, known, RANDOM.normal(size=(300, 20)), np.ones(300)).std(axis=0).mean() < 0.12


def test_titles_are_added_and_replaced(cli):
    Path("items.csv").write_text("item,title\n8,Renamed\n16,\nnew,New\n")
    said = cli(f"catalogue {FORMATS / 'topn-2.safetensors'} --items items.csv -o model")
    assert "Items added: 1. Retired: 38.\nThat is most of them" in said.err
    assert sorted(hushrec.load("model").recommend([0])["title"]) == ["New", "Renamed", "Western no. 3"]


@pytest.mark.parametrize(
    ("sample", "options", "words"),
    [
        ("topn-2", {"items": ["007", "008"]}, "None of --items"),
        ("topn-2", {"items": []}, "no item"),
        ("topn-2", {"items": MORE, "item_features": MORE[160:]}, "leaves out most"),
        ("topn-2", {"items": pl.DataFrame({"user": [1], "item": [1]})}, "it is a log"),
        ("latent-likes-2", {"items": MORE}, "makes up people"),
    ],
)
def test_a_bad_catalogue_is_refused_and_nothing_is_written(sample, options, words):
    with pytest.raises(InputError, match=words):
        hushrec.catalogue(FORMATS / f"{sample}.safetensors", output="model", **options)
    assert not Path("model").exists()


def test_films_that_were_kept_out_of_training_are_ranked_better_than_by_genre(raw):
    rows = ratings_in(raw / "ml-1m").filter(pl.col("rating") >= 4).select("user", "item")
    lines = [line.split("::") for line in (raw / "ml-1m" / "movies.dat").read_text("latin-1").splitlines()]
    films = pl.DataFrame(lines, ["item", "title", "genres"], orient="row").cast({"item": int})
    is_new, is_cold = pl.col("user") % 6 == 0, pl.col("item") % 10 == 3
    history, test, cold = rows.filter(is_new, ~is_cold), rows.filter(is_new, is_cold), films.filter(is_cold)["item"]

    genres = films.select("item", pl.col("genres").str.split("|")).explode("genres")
    matches = history.join(genres, on="item").group_by("user", "genres").len().join(genres.filter(is_cold), on="genres")
    by_genre = (
        matches.group_by("user", "item")
        .agg(pl.sum("len"))
        .sort("len", "item", descending=True)
        .group_by("user")
        .head(20)
    )
    model = hushrec.train(rows.filter(~is_new, ~is_cold), epsilon=5, items=films.filter(~is_cold))
    placed = hushrec.catalogue(model, items=films, item_features=films)
    assert recall_at_20(test, placed.recommend(history, 20, only=cold)) > 1.1 * recall_at_20(test, by_genre)
