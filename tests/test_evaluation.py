import json
import math

import numpy as np
import polars as pl
import pytest
from by_hand import recall_at_20

import hushrec
from hushrec.data.histories import Histories
from hushrec.evaluation.metrics import ranking_metrics, rating_metrics
from hushrec.evaluation.splits import split_log


def pairs(log):
    return set(zip(log.rows.owners().tolist(), log.rows.items.tolist(), strict=True))


def test_metrics_by_hand():
    wanted = Histories(np.array([0, 1, 5]), np.array([2, 0, 1, 3, 9], np.int32), np.zeros(5, np.float32))
    found, credits = ranking_metrics(np.array([[5, 2, 7], [3, 5, -1]]), wanted, items=10)
    assert credits == pytest.approx([1, 0, 0, 1 / 3, 0])
    second = 1 / (1 + 1 / math.log2(3) + 1 / 2)
    assert found == pytest.approx({"recall": (1 + 1 / 3) / 2, "ndcg": (1 / math.log2(3) + second) / 2, "coverage": 0.4})
    assert rating_metrics(np.array([1.0, 5.0]), np.array([4.0, 1.0])) == pytest.approx({"rmse": 12.5**0.5, "mae": 3.5})


def test_people_are_held_out_whole_and_repeats_do_not_leak(ratings):
    train, history, test = split_log(hushrec.read(pl.concat([ratings, ratings])), "person")
    assert len(train) + len(history) + len(test) == 2 * len(ratings)
    assert len(set(train.rows.owners())) == 3200
    assert not set(train.rows.owners()) & {*history.rows.owners(), *test.rows.owners()}
    assert not pairs(history) & pairs(test)


def test_the_future_is_held_out(ratings):
    train, history, test = split_log(hushrec.read(ratings), "time")
    assert max(train.times().max(), history.times().max()) < test.times().min()
    assert len(test) == pytest.approx(len(ratings) / 5, abs=2)


def test_figures_agree_with_training_and_asking_by_hand(ratings, films):
    late = pl.col("timestamp") > pl.col("timestamp").quantile(0.8, "lower")
    before, after = ratings.filter(~late), ratings.filter(late)
    options = {"epsilon": math.inf, "items": films, "scale": (1, 5)}

    errors = hushrec.train(before, model="mf", **options).predict(before, after)["prediction"] - after["rating"]
    found = hushrec.evaluate(ratings, model="mf", split="time", **options).results["no_privacy"]
    assert found["mae"] == pytest.approx(errors.abs().mean(), rel=1e-5)

    wanted = after.filter(pl.col("rating") > 3)
    shown = pl.concat([before, wanted.unique("user").with_columns(item=pl.lit(-1, pl.Int64))])
    recall = recall_at_20(wanted, hushrec.train(before, **options).recommend(shown, 20))
    assert hushrec.evaluate(ratings, split="time", **options).results["no_privacy"]["recall"] == pytest.approx(recall)


@pytest.mark.parametrize(("options", "words"), [("", "Recall@20"), ("--model mf --scale 1 5 --split time", "RMSE")])
def test_evaluate_is_labelled_and_not_charged(cli, ratings, options, words):
    ratings.write_csv("log.csv")
    text = cli(f"evaluate log.csv --epsilon 3 {options}").out
    assert all(part in text for part in (words, "popularity", "no privacy", "NOT PRIVATE"))
    assert "NOT PRIVATE" in json.loads(cli(f"evaluate log.csv --epsilon 3 --json {options}").out)["note"]
    assert hushrec.budget().runs == 0


def test_splits_that_cannot_be_made_are_refused(ratings):
    with pytest.raises(hushrec.InputError, match="no timestamp"):
        hushrec.evaluate(ratings.drop("timestamp"), epsilon=1, split="time")
    with pytest.raises(hushrec.InputError, match="nothing to"):
        hushrec.evaluate(ratings.head(1), epsilon=1)
