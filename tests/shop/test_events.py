"""`--event-weights`, `--half-life` and `--allow-seen`."""

import math
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from kinds import options_of
from polars.testing import assert_frame_equal

import hushrec
from hushrec.data.weighing import Weighing
from hushrec.models.registry import KINDS

WEIGHING = [pytest.param(kind, id=kind.__name__) for kind in KINDS if kind.weighs]
EXACT, WEIGHTS, DAY = {"epsilon": math.inf}, {"purchase": 4, "view": 1, "return": 0}, 86_400


@pytest.fixture(scope="module")
def events(ratings):
    return ratings.with_columns(event=pl.Series(list(WEIGHTS)).gather(np.arange(len(ratings)) % 7 % 3))


def scores(model, history, **options):
    return model.recommend(history, 200, **options).sort("item")["score"].to_numpy()


def test_popularity_by_hand():
    """Weights are 1 and 1/4, an item counts by its weightiest event, and a person's length is at most 1."""
    rows = [
        (1, "a", "view"),
        (1, "a", "Purchase "),
        (1, "b", "purchase"),
        (2, "b", "view"),
        (3, "c", "return"),
        (4, "c", None),
    ]
    log = pl.DataFrame(rows, ["user", "item", "action"], orient="row")
    for items in (None, ["a", "b", "c"]):
        found = hushrec.train(log, model="popular", event_weights="purchase=4,view=1,return=0", items=items, **EXACT)
        expected = np.array([0.5**0.5, 0.5**0.5 + 0.25, 0.25])
        np.testing.assert_allclose(found.scorer.popularity, expected / expected.max(), rtol=1e-5)


@pytest.mark.parametrize("start", [0, 11_000 * DAY, 19_000 * DAY])
def test_old_events_fade_by_the_logs_own_present(start):
    """One person's wrong clock does not move it."""
    people = [("new", 300, 100), ("older", 280, 200), ("oldest", 250, 640), ("wrong", 900, 1)]
    log = pl.DataFrame(
        [(f"{item}{k}", item, start + day * DAY) for item, day, count in people for k in range(count)],
        ["user", "item", "timestamp"],
        orient="row",
    )
    model = hushrec.train(log, model="popular", half_life="10d", **EXACT)
    assert dict(model.recommend([])["item", "score"].rows()) == pytest.approx(
        {"new": 1, "older": 0.5, "oldest": 0.2, "wrong": 0.01}, rel=1e-4
    )


def test_the_present_is_found_through_the_noise_and_charged(seeded_noise):
    log = pl.select(user=pl.int_range(20_000)).with_columns(
        item=pl.col("user") // 5000, timestamp=10**9 + 3000 * pl.col("user")
    )
    model = hushrec.train(log, model="popular", half_life=60, epsilon=1, items=range(4))
    assert model.recommend([])["item"].to_list() == ["3", "2", "1", "0"]
    assert model.scorer.popularity[2] < 0.4
    assert sum(model.privacy.shares.values()) == pytest.approx(1)
    assert "when people were last active" in model.privacy.shares


@pytest.mark.parametrize("kind", WEIGHING)
def test_equal_weights_change_nothing_and_a_weight_of_nought_is_no_row(kind, events, films):
    options, history = options_of(kind) | EXACT | {"items": films}, {0: 5, 8: 4, 1: 1}
    weighed = hushrec.train(events, event_weights={"purchase": 3, "view": 3, "return": 0}, **options)
    plain = hushrec.train(events.filter(pl.col("event") != "return"), **options)
    assert np.corrcoef(scores(weighed, history), scores(plain, history))[0, 1] > 0.99


@pytest.mark.parametrize("kind", [each for each in WEIGHING if each.id != "Popular"])
def test_a_purchase_or_a_late_event_outweighs_a_view_or_an_early_one(kind, events, films):
    model = hushrec.train(events, event_weights=WEIGHTS, half_life="1y", items=films, **options_of(kind), **EXACT)
    history = pl.DataFrame({"item": [0, 8, 16, 3, 11, 19, 5, 13, 6, 14], "rating": [5] * 6 + [1] * 4})

    def lean(name, heavy, light):
        both = [
            history.with_columns(pl.Series(name, [a] * 3 + [b] * 3 + [heavy] * 4))
            for a, b in [(heavy, light), (light, heavy)]
        ]
        genre = pl.col("item") % 8
        return [
            model.recommend(h, 200)
            .select(pl.col("score").filter(genre == 0).mean() - pl.col("score").filter(genre == 3).mean())
            .item()
            for h in both
        ]

    for first, second in (lean("event", "purchase", "view"), lean("timestamp", 10**9 + 900 * DAY, 10**9)):
        assert first > second + 0.2 * abs(second)


def test_predictions_are_those_of_weighted_ridge_regression(events, films):
    model = hushrec.train(events, model="mf", scale=(1, 5), items=films, half_life=100, **EXACT)
    history, arrays = events.filter(pl.col("user") == events["user"].mode().min()), model.scorer.arrays
    weights = 0.5 ** ((history["timestamp"].max() - history["timestamp"]).to_numpy() / DAY / 100)
    design, rows = np.c_[np.ones(160), arrays["factors"]], model.catalogue.positions(history["item"])
    ridge = np.diag(np.repeat(arrays["ridge"], [1, design.shape[1] - 1]))
    left = history["rating"].to_numpy() - arrays["mean"] - arrays["base"][rows]
    person = np.linalg.solve(design[rows].T * weights @ design[rows] + ridge, design[rows].T @ (weights * left))
    expected = (arrays["mean"] + arrays["base"] + design @ person).clip(1, 5)
    np.testing.assert_allclose(model.predict(history, model.catalogue.ids)["prediction"], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["topn", "mf"])
def test_a_saved_model_scores_alike_by_every_way_in(name, events, films, cli):
    options = {"model": name, "scale": (1, 5), "event_weights": WEIGHTS, "half_life": timedelta(60), "items": films}
    events.write_csv("log.csv")
    model = hushrec.train(hushrec.read("log.csv"), output="model", **options, **EXACT)
    assert hushrec.train("log.csv", memory="20MB", **options, **EXACT).sha256 == model.sha256
    some = events.filter(pl.col("user") < 20)
    some.write_csv("some.csv")
    expected = model.recommend(some, 5).drop("title")
    for more in ("", "--memory 20MB"):
        assert_frame_equal(
            pl.read_csv(cli(f"recommend model some.csv -n 5 {more}").out.encode()), expected, check_dtypes=False
        )
    one = some.filter(pl.len().over("user") == pl.len().over("user").max()).drop("event")
    assert_frame_equal(model.recommend(one), model.recommend(hushrec.read(one)))
    assert not np.allclose(scores(model, one), scores(model, one.drop("timestamp")))


def test_allow_seen_is_kept_in_the_model_and_can_be_turned_off(cli, ratings):
    ratings.write_csv("log.csv")
    Path("mine.csv").write_text("item\n0\n8\n")
    cli("train log.csv -o model --epsilon 5 --allow-seen")
    assert "0" in [row["item"] for row in cli("recommend model mine.csv").rows]
    assert "0" not in [row["item"] for row in cli("recommend model mine.csv --no-allow-seen").rows]


def test_the_column_of_events_can_be_named(events):
    options, renamed = {"model": "popular", "event_weights": WEIGHTS, **EXACT}, events.rename({"event": "what"})
    expected = hushrec.train(events, **options).scorer.popularity
    for columns in ("user,item,rating,,what", {"user": "user", "item": "item", "rating": "rating", "event": "what"}):
        np.testing.assert_array_equal(hushrec.train(renamed, columns=columns, **options).scorer.popularity, expected)
    renamed.write_csv("bare.csv", include_header=False)
    np.testing.assert_array_equal(hushrec.train("bare.csv", columns="1,2,3,4,5", **options).scorer.popularity, expected)


@pytest.mark.parametrize(
    ("text", "days"),
    [("30", 30), ("12h", 0.5), ("2 weeks", 14), ("1.5y", 547.5), (7, 7), (np.timedelta64(2, "W"), 14), ("none", None)],
)
def test_half_lives(text, days):
    assert Weighing.checked(half_life=text).half_life == days


@pytest.mark.parametrize(
    ("options", "without", "words"),
    [
        *(
            (f"--event-weights {bad}", "", "--event-weights takes")
            for bad in ("view", "view=-1", "view=0", "a=1,A=2", "a=nan", "=1", "a=1|b=2")
        ),
        *((f"--half-life={bad}", "", "--half-life takes") for bad in ("0", "-3", "soon", "3m", "1000y", "inf")),
        ("--event-weights purchase=4,view=1", "", "line 4: the event 'return' is none of purchase, view"),
        ("--event-weights purchase=4", "event", "no column of events"),
        ("--event-weights purchase=0,view=0,return=0,gift=1", "rating", "weight of 0"),
        ("--half-life 30", "timestamp", "no timestamp column"),
        ("--half-life 30 --model markov", "", "go with topn"),
        ("--half-life 30 --trust federated", "", "--trust central"),
    ],
)
def test_what_cannot_be_weighed_is_refused_for_nothing(cli, events, options, without, words):
    events.head(100).drop(without, strict=False).write_csv("log.csv")
    assert words in cli(f"train log.csv -o model --epsilon 1 {options}").err
    assert hushrec.budget().runs == 0


def test_unweighed_events_are_remarked_on(cli, events):
    events.drop("rating").write_csv("log.csv")
    assert "--event-weights" in cli("train log.csv -o model --epsilon 1").err


def test_a_column_of_blank_events_is_refused(events):
    with pytest.raises(hushrec.InputError, match="Every event in the table is blank"):
        hushrec.train(events.with_columns(event=pl.lit(" ")), epsilon=1, event_weights=WEIGHTS)
