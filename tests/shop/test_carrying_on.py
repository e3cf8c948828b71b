"""`train --from`."""

import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from by_hand import ratings_in, recall_at_20
from journeys import hit_rate
from kinds import options_of

import hushrec
from hushrec import InputError
from hushrec.models import file
from hushrec.models.registry import KINDS

pytestmark = pytest.mark.usefixtures("seeded_noise", "no_masks")
FORMATS = Path(__file__).parents[1] / "formats"
CARRIED = [pytest.param(kind, id=kind.__name__) for kind in KINDS if kind.carries_on]


@pytest.fixture(autouse=True)
def _new_noise_in_each_run(seeded_noise, monkeypatch):
    """The seeded noise starts again with each run, and the same noise twice would not average out."""
    random = np.random.default_rng(0)
    monkeypatch.setattr(
        "hushrec.privacy.noise.gaussian", lambda shape, size: np.rint(random.normal(0, size, shape)).astype(np.int64)
    )


def carried(logs, **options):
    model = None
    for log in logs:
        model = hushrec.train(log, from_=model, **options)
    return model


def distance(model, exact, histories):
    """Between two models' scores, each about the person's own mean."""
    pairs = histories.select("user").unique().join(histories.select("item").unique(), how="cross")
    centred = pl.col("prediction") - pl.col("prediction").mean().over("user")
    ours, theirs = (each.predict(histories, pairs).select(centred).to_series() for each in (model, exact))
    return 1 - np.corrcoef(ours, theirs)[0, 1]


def test_the_noise_in_popularity_falls_with_the_root_of_the_runs(ratings):
    log, options = hushrec.read(ratings.drop("rating")), {"model": "popular", "items": range(5000), "epsilon": 1}
    spreads = []
    for runs in (1, 9):
        model = carried([log] * runs, **options)
        unused = model.catalogue.ids.cast(int).to_numpy() >= 160
        spreads.append(model.memory.popularity[unused].std())
        assert np.sqrt(model.memory.popularity_variance[unused].mean()) == pytest.approx(spreads[-1], rel=0.05)
    assert spreads[0] / spreads[1] == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("kind", [each for each in CARRIED if each.id != "Markov"])
def test_six_runs_come_nearer_to_no_noise_than_one(kind, ratings, films):
    options, log, some = (
        options_of(kind) | {"items": films},
        hushrec.read(ratings),
        ratings.filter(pl.col("user") < 200),
    )
    exact = hushrec.train(log, epsilon=math.inf, **options)
    one, six = (distance(carried([log] * runs, epsilon=0.7, **options), exact, some) for runs in (1, 6))
    assert six < 0.8 * one


def test_six_runs_learn_more_of_order_than_one(walks):
    options = {"model": "markov", "epsilon": 0.7, "items": range(60)}
    one, six = (np.mean([hit_rate(carried([walks] * runs, **options), walks) for _ in range(3)]) for runs in (1, 6))
    assert six > one + 0.04


def test_new_items_do_not_lead_by_their_noise(ratings):
    first = hushrec.train(ratings, model="popular", epsilon=10, items=range(160))
    second = hushrec.train(ratings, epsilon=0.3, items=range(2000), from_=first)
    assert max(map(int, second.recommend([], 20)["item"])) < 160


@pytest.mark.parametrize("name", ["popular", "topn", "mf"])
def test_months_add_up_to_about_the_whole_log(name, ratings, films):
    rows = ratings.with_columns(timestamp=1_700_000_000 + pl.col("user"))
    options, model = {"model": name, "items": films, "scale": (1, 5), "epsilon": math.inf}, None
    for since in range(1_700_000_000, 1_700_004_000, 500):
        window = {"since": since, "until": since + 500}
        model = hushrec.train(rows, from_=model, **window, **options)
    exact, some = hushrec.train(rows, **options), rows.filter(pl.col("user") < 200)
    assert model.memory.people == pytest.approx(exact.memory.people, rel=1e-3)
    assert distance(model, exact, some) < 0.4 * distance(hushrec.train(rows, **window, **options), exact, some)


def test_an_item_that_takes_off_is_noticed_at_once(ratings):
    options = {"model": "popular", "items": range(200), "epsilon": 1}
    before = carried([hushrec.read(ratings.drop("rating"))] * 8, **options)
    hit = ratings.unique("user").with_columns(item=pl.lit(199, pl.Int64))
    assert (
        hushrec.train(pl.concat([ratings, hit]).drop("rating"), from_=before, **options).recommend([], 1)["item"][0]
        == "199"
    )


@pytest.mark.parametrize("kind", CARRIED)
@pytest.mark.parametrize("items", [range(80, 300), range(3), [7], range(150, 155)])
def test_the_catalogue_may_change_in_any_way(kind, items, ratings):
    first = hushrec.train(ratings, epsilon=5, items=range(100), **options_of(kind))
    second = hushrec.train(ratings, epsilon=5, items=items, from_=first, output="model")
    assert sorted(map(int, second.inspect()["items"])) == list(items)
    assert len(hushrec.train(ratings, epsilon=5, items=range(160), from_="model").recommend([1, 2])) == 10


@pytest.mark.parametrize("name", ["topn", "mf"])
def test_a_few_late_rows_do_not_undo_what_was_learnt(name, ratings, films):
    first = hushrec.train(ratings, model=name, epsilon=10, items=films, scale=(1, 5))
    second = hushrec.train(ratings.head(30), epsilon=1, from_=first)
    assert distance(second, first, ratings.filter(pl.col("user") < 200)) < 0.03


@pytest.mark.parametrize("trust", ["central", "federated", "local"])
def test_the_statement_covers_every_run_that_the_model_has_learnt_from(trust, ratings, films):
    model = carried([ratings] * 3, epsilon=2, items=films, model="popular", trust=trust)
    assert model.privacy.epsilon == pytest.approx(hushrec.budget().epsilon_spent, rel=1e-3)
    assert model.privacy.epsilon == 6 if trust == "local" else 3.4 < model.privacy.epsilon < 3.7
    assert "covers all 3" in str(model.privacy)


def test_options_are_taken_over_and_the_file_may_be_replaced(cli, ratings, films):
    ratings.write_csv("log.csv")
    options = {"scale": (1, 5), "unrated": 0, "delta": 1e-6, "half_life": 90, "allow_seen": True}
    first = hushrec.train(ratings, model="mf", epsilon=1, items=films[:100], output="model", **options).inspect()
    assert cli("train log.csv --from model -o model --epsilon 1").status == 0
    second = hushrec.load("model").inspect()
    assert [second[name] for name in (*options, "model", "items")] == [
        first[name] for name in (*options, "model", "items")
    ]
    assert len(second["runs"]) == 2


@pytest.mark.parametrize(
    ("first", "then", "words"),
    [
        ({"model": "knn"}, {}, "keeps no sums"),
        ({"epsilon": math.inf}, {}, "NOT PRIVATE"),
        ({}, {"model": "popular"}, "--model cannot change"),
        ({}, {"trust": "federated"}, "--trust cannot change"),
        ({"scale": (1, 5)}, {"scale": (0, 5)}, "--scale cannot change"),
        ({"identities": {1: "a"}}, {}, "different people"),
        ({}, {"identities": {1: "a"}}, "different people"),
        ({}, {"columns": {"user": "timestamp", "item": "item"}}, "different people"),
        ({"trust": "federated", "mergers": 3}, {"mergers": 2}, "--mergers cannot change"),
        ({}, {"from_": FORMATS / "topn-2.safetensors"}, "does not record its noise"),
        ({}, {"from_": "missing"}, "no model file"),
    ],
)
def test_what_cannot_be_carried_on_is_refused_for_nothing(first, then, words, ratings, films):
    model = hushrec.train(ratings, **{"epsilon": 1, "items": films} | first)
    with pytest.raises(InputError, match=words):
        hushrec.train(ratings, **{"epsilon": 1, "from_": model} | then)
    assert hushrec.budget().runs == 1


def test_a_declared_line_for_likes_outlasts_the_scales_and_features_may_list_new_items(ratings, films):
    first = hushrec.train(ratings, epsilon=5, item_features=films[:100], scale=(1, 5), min_rating=5)
    second = hushrec.train(ratings, epsilon=5, from_=first, item_features=films)
    assert (second.scorer.arrays["min_rating"].item(), len(second.catalogue)) == (5, 160)


def test_a_ledger_that_lacks_the_earlier_runs_is_remarked_on(ratings, films, caplog):
    second = carried([ratings] * 2, epsilon=1, items=films)
    assert "does not have every run" not in caplog.text
    hushrec.train(ratings, epsilon=1, from_=second, ledger=hushrec.budget("other", new=True).ledger)
    assert "does not have every run" in caplog.text


@pytest.mark.parametrize("name", ["topn", "mf"])
def test_a_stored_model_can_be_carried_on(name, ratings):
    stored = hushrec.load(FORMATS / f"{name}-3.safetensors")
    later = hushrec.train(
        ratings.with_columns(event=pl.lit("view")).head(50), epsilon=0.1, from_=stored, identities={1: "a"}
    )
    assert distance(later, stored, ratings.filter(pl.col("user") < 200)) < 0.05
    assert len(later.privacy.runs) == 3


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("memory.head", lambda a: a + 10**6),
        ("memory.variance", lambda a: -a),
        ("memory.popularity", lambda a: a[1:]),
        ("memory.people", lambda a: a * np.nan),
        ("memory.estimate", np.ravel),
        ("features.starts", lambda a: a[::-1]),
        ("features.weights", lambda a: a[1:]),
        ("placed", lambda a: a - 10**6),
    ],
)
def test_a_memory_or_features_that_do_not_fit_are_refused(name, change):
    metadata, catalogue, arrays = file.read(FORMATS / "topn-3.safetensors")
    file.write("model", metadata, catalogue, arrays | {name: np.ascontiguousarray(change(arrays[name]))})
    with pytest.raises(InputError, match="damaged"):
        hushrec.load("model")


def test_a_long_tail_does_not_flatten_the_biases_of_popular_items(raw):
    rows = ratings_in(raw / "movietweetings-100k")
    model = carried([hushrec.read(rows)] * 8, model="mf", scale=(0, 10), epsilon=1, items=rows["item"].unique())
    top = rows.group_by("item").agg(pl.len(), pl.mean("rating")).top_k(20, by="len")
    assert model.predict([], top["item"])["prediction"].std() > 0.6 * top["rating"].std()


def test_twelve_runs_on_movielens_beat_one_with_a_twelfth_of_the_cap(raw):
    rows = ratings_in(raw / "ml-1m").filter(pl.col("rating") >= 4).drop("rating")
    is_new, is_hidden = pl.col("user") % 6 == 0, (pl.col("user") // 6 + pl.col("item")) % 5 == 0
    train, history, test = rows.filter(~is_new), rows.filter(is_new, ~is_hidden), rows.filter(is_new, is_hidden)

    def recall(model):
        return recall_at_20(test, model.recommend(history, 20))

    log, options, model = hushrec.read(train), {"items": rows["item"].unique(), "delta": 1e-5}, None
    plan = hushrec.budget("capped", new=True, cap=5, delta=1e-5, plan=12).plan
    for number, epsilon in enumerate(plan, 1):
        until = train["timestamp"].quantile(number / 12) + 1
        model = hushrec.train(log, epsilon=epsilon, until=until, from_=model, ledger="capped", **options)
    assert recall(model) > 1.1 * np.mean([recall(hushrec.train(log, epsilon=plan[0], **options)) for _ in range(3)])
