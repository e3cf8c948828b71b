"""`evaluate`'s exported split, other systems' answers, and the tail."""

import json
import math
from pathlib import Path

import polars as pl
import pytest

import hushrec
from hushrec import InputError

EXACT = {"epsilon": math.inf}


@pytest.fixture
def split(ratings):
    """The results with no noise, with the split in the folder `split`."""
    return hushrec.evaluate(ratings, export="split", min_rating=4, **EXACT).results["no_privacy"]


def theirs(ratings, baseline, **options):
    return hushrec.evaluate(ratings, baseline=baseline, **{"min_rating": 4} | options, **EXACT).results["baseline"]


@pytest.mark.parametrize("how", ["person", "next", "time"])
@pytest.mark.parametrize("model", ["--model topn --min-rating 4", "--model mf --scale 1 5"])
def test_our_own_answers_on_the_exported_split_score_as_ours_do(cli, ratings, how, model):
    ratings.write_csv("log.csv")
    options = f"log.csv --epsilon inf {model} --split {how} --json"
    cli(f"evaluate {options} --export split")
    cli(f"train split/train.csv -o model --epsilon inf {model}")
    if "mf" in model:
        cli("predict model split/history.csv split/pairs.csv -o answers.csv")
    else:
        cli("recommend model split/history.csv -n 20 -o answers.csv")
    results = json.loads(cli(f"evaluate {options} --baseline answers.csv").out)["results"]
    figure = "rmse" if "mf" in model else "recall"
    assert results["baseline"][figure] == pytest.approx(
        results["no_privacy"][figure], rel=1e-6 if "mf" in model else 0.05
    )


def test_the_split_has_each_row_once(ratings, split):
    parts = pl.concat(pl.read_csv(f"split/{name}.csv") for name in ("train", "history", "test"))
    assert sorted(parts.rows()) == sorted(ratings.rows())
    assert Path("split").stat().st_mode & 0o077 == 0


def test_lists_go_by_rank_or_score_or_order_and_pass_over_what_was_seen(ratings, split):
    history = pl.read_csv("split/history.csv")
    lists = hushrec.train("split/train.csv", min_rating=4, **EXACT).recommend(history, 160, allow_seen=True)
    shuffled, expected = lists.sample(fraction=1, shuffle=True, seed=0), theirs(ratings, lists)
    assert expected["recall"] == pytest.approx(split["recall"], rel=0.03)
    for form in (shuffled.drop("rank"), shuffled.drop("score"), lists["user", "item"], pl.concat([lists, lists])):
        assert theirs(ratings, form) == pytest.approx(expected, rel=1e-3)


def test_recall_on_the_tail_by_hand(ratings, split):
    train, wanted = pl.read_csv("split/train.csv"), pl.read_csv("split/test.csv").filter(pl.col("rating") >= 4)
    counts = train.group_by("item").len().sort("len", pl.col("item").cast(pl.String), descending=[True, False])
    tail = counts.filter(pl.col("len").cum_sum() - pl.col("len") >= 2 / 3 * len(train))["item"]
    assert theirs(ratings, wanted["user", "item"]) | {"coverage": 1} == pytest.approx(
        dict.fromkeys(["recall", "ndcg", "coverage", "tail_recall"], 1), abs=1e-3
    )
    in_tail = pl.col("item").is_in(tail.implode())
    assert theirs(ratings, wanted.with_columns(item=pl.when(in_tail).then(-5).otherwise("item")))["tail_recall"] == 0
    assert theirs(ratings, wanted.filter(in_tail)["user", "item"])["tail_recall"] == 1
    assert split["tail_recall"] < split["tail_only_recall"] < 1


def test_unknown_items_take_up_places_and_missing_people_are_remarked_on(ratings, split, caplog):
    wanted = pl.read_csv("split/test.csv").filter(pl.col("rating") >= 4)["user", "item"]
    unknown = wanted.select("user").unique().join(pl.DataFrame({"item": range(900, 920)}), how="cross")
    assert theirs(ratings, pl.concat([unknown, wanted]))["recall"] == 0
    found = hushrec.evaluate(ratings, baseline=wanted.filter(pl.col("user") % 2 == 0), min_rating=4, **EXACT).results
    assert found["baseline"]["recall"] == pytest.approx((1 + found["popularity"]["recall"]) / 2, abs=0.05)
    assert "has no list for" in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("1,2\n3,4\n", {}, "needs a header"),
        ("user,item\nnobody,1\n", {}, "None of the people"),
        ("user,item\n1,nothing\n", {}, "None of the items"),
        ("user,item,rank\n1,1,\n", {}, "'rank' is empty"),
        ("user,item\n1,1\n", {"model": "mf", "scale": (1, 5), "min_rating": None}, "column `prediction`"),
        ("user,item,prediction\n1,1,3\n", {"model": "mf", "scale": (1, 5), "min_rating": None}, "pairs to predict"),
    ],
)
def test_answers_that_do_not_fit_are_refused(ratings, content, options, words):
    Path("answers.csv").write_text(content)
    with pytest.raises(InputError, match=words):
        theirs(ratings, "answers.csv", **options)


def test_the_export_never_replaces_the_log(ratings):
    ratings.write_csv("train.csv")
    with pytest.raises(InputError, match="needs that file"):
        hushrec.evaluate("train.csv", epsilon=1, export=".")
    assert pl.read_csv("train.csv").equals(ratings)
