"""Whose rows a run reads, and which: identities, placeholders and windows."""

import json
import math
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from by_hand import assert_same_arrays

import hushrec
from hushrec import InputError

EXACT = {"epsilon": math.inf}
EVERYWHERE = pytest.mark.parametrize("where", [{}, {"memory": "20MB"}], ids=["memory", "shards"])
TABLE = pl.DataFrame({"id": [f"{kind}{user}" for kind in "ab" for user in range(4000)], "person": [*range(4000)] * 2})


@pytest.fixture(scope="module")
def cookies(ratings):
    """Each person has three ids, of which one is their name, and rates some items again under another."""
    rows = pl.concat(
        [ratings, ratings[::5].with_columns(rating=6 - pl.col("rating"), timestamp=pl.col("timestamp") - 1)]
    )
    return rows.with_columns(
        id=pl.Series(["a", "b", ""]).gather(np.arange(len(rows)) % 3) + rows["user"].cast(pl.String)
    )


def assert_same(ours, theirs):
    assert ours.catalogue.ids.equals(theirs.catalogue.ids)
    assert_same_arrays(ours, theirs)


@EVERYWHERE
@pytest.mark.parametrize("options", [{"model": "topn"}, {"model": "mf", "scale": (1, 5)}, {"model": "markov"}], ids=str)
def test_joined_ids_give_the_model_of_a_log_by_person(cookies, where, options):
    cookies.drop("user").rename({"id": "visitor"}).write_csv("log.csv")
    TABLE.write_csv("ids.csv")
    model = hushrec.train("log.csv", identities="ids.csv", **options, **where, **EXACT)
    assert_same(model, hushrec.train(cookies.drop("id"), **options, **EXACT))
    assert (
        model.privacy.person_column
        == "the column 'person' of --identities, which joins the ids in the column 'visitor'"
    )


@EVERYWHERE
def test_a_person_with_many_ids_is_bounded_once(where):
    log = pl.DataFrame({"user": [f"c{k}" for k in range(400)] + ["other"], "item": [*range(400), 999]})
    model = hushrec.train(log, model="popular", identities={f"c{k}": "one" for k in range(400)}, **where, **EXACT)
    np.testing.assert_allclose(np.sort(model.scorer.popularity), [0.05] * 400 + [1], rtol=1e-5)


def test_every_command_that_measures_joins_them_too(cli, cookies):
    cookies.drop("user").rename({"id": "user"}).write_csv("log.csv")
    TABLE.write_csv("ids.csv")
    assert json.loads(cli("risk log.csv --identities ids.csv --no-verdict --json").out)["people"] == 4000
    assert json.loads(cli("evaluate log.csv --epsilon 5 --identities ids.csv --json").out)["people"] <= 800
    assert "--identities," in cli("synth log.csv --save made --epsilon 5 --identities ids.csv").out
    more = "--model topn --trust central --epsilons 5 --runs 1 --since 2023-12 --half-life 52w"
    advice = cli(f"compare log.csv --identities ids.csv {more}").out
    assert "--since 2023-12 --identities ids.csv --half-life 364" in " ".join(advice.replace("\\", "").split())


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("cookie,account\n1,a\n", "columns `id` and `person`"),
        ("id,person\n1,a\n2,a\n1,b\n", "line 4: the id '1' has a second person"),
        ("id,person\n007,a\n", "None of the ids"),
        ("id,person\n1,\n", "gives no id a person"),
        ("id,person\n,a\n", "id is missing"),
        ("id,person\n1,9.78031E+12\n", "lost its last digits"),
        ("id,person\n1,2\n2,3\n", "does not list the id '3'"),
    ],
)
def test_a_doubtful_table_is_refused_for_nothing(cli, table, words):
    Path("log.csv").write_text("user,item\n1,x\n2,x\n3,y\n")
    Path("ids.csv").write_text(table)
    assert words in cli("train log.csv -o model --epsilon 1 --identities ids.csv").err
    assert hushrec.budget().runs == 0


def test_a_blank_or_placeholder_person_joins_nobody(caplog):
    Path("ids.csv").write_text("person;id\n;1\n;2\nNULL;3\nNULL;4\n7,0;5\n7;6\n7;6\n7;guest\n")
    log = pl.DataFrame({"user": [*"123456", "guest"], "item": list("abcdefg")})
    model = hushrec.train(log, model="popular", identities="ids.csv", **EXACT)
    np.testing.assert_allclose(model.scorer.popularity, [1] * 4 + [0.5**0.5] * 2, rtol=1e-5)
    assert "5 rows of ids.csv have a blank" in caplog.text


@EVERYWHERE
@pytest.mark.parametrize("nobody", ["guest", "NULL", " Anonymous", "(not set)", "-1", "n/a", "-", "0" * 32])
def test_a_placeholders_rows_are_left_out_with_a_word(ratings, where, nobody, caplog):
    known, guests = (
        ratings.head(3000).cast({"user": pl.String}),
        ratings.tail(500).with_columns(user=pl.lit(nobody), item=pl.col("item") + 100),
    )
    assert_same(hushrec.train(pl.concat([guests, known]), **where, **EXACT), hushrec.train(known, **EXACT))
    assert "500 in all. They could be anybody's" in caplog.text


@EVERYWHERE
@pytest.mark.parametrize(("user", "rows", "is_named"), [(0, 900, True), (999_999, 9000, True), (0, 0, False)])
def test_an_id_with_far_more_rows_than_any_other_is_named(ratings, where, user, rows, is_named, caplog):
    log = ratings.head(40_000)
    hushrec.train(
        pl.concat([log, log.head(rows).with_columns(user=pl.lit(user, pl.Int64))]), model="popular", epsilon=1, **where
    )
    assert (f"The id '{user}' has" in caplog.text) == is_named


@EVERYWHERE
@pytest.mark.parametrize(
    "since",
    [
        "2024",
        "2024-01",
        "2024-01-01",
        20240101,
        1_704_067_200,
        "1704067200000",
        datetime(2024, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))),
    ],
    ids=str,
)
def test_a_window_gives_the_model_of_just_its_rows(ratings, where, since):
    ends = [int(datetime(2024, month, 1, tzinfo=UTC).timestamp()) for month in (1, 2)]
    edges = pl.DataFrame(
        {"user": 1, "item": [900, 901, 902], "rating": 5, "timestamp": [ends[0] - 1, *ends]}, ratings.schema
    )
    rows = pl.concat([ratings, edges])
    model = hushrec.train(rows, since=since, until="2024-02", **where, **EXACT)
    assert_same(model, hushrec.train(rows.filter(pl.col("timestamp").is_between(*ends, closed="left")), **EXACT))
    assert [item for item in model.inspect()["items"] if int(item) >= 900] == ["901"]


@EVERYWHERE
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"since": "soon"}, "--since takes a date"),
        ({"until": "01/02/2024"}, "--until takes a date"),
        ({"until": ""}, "--until takes a date"),
        ({"since": 1e300}, "take dates"),
        ({"since": "2024-02", "until": "2024-02"}, "must be before"),
        ({"since": 202403}, "would be a time in the 1970s"),
        ({"since": "2031"}, "no row from 2031-01-01"),
        ({"since": "2024", "columns": "user,item"}, "no timestamp column"),
    ],
)
def test_a_bad_window_is_refused_for_nothing(ratings, where, options, words):
    with pytest.raises(InputError, match=words):
        hushrec.train(ratings.head(1000), epsilon=1, **options, **where)
    assert hushrec.budget().runs == 0


@EVERYWHERE
@pytest.mark.parametrize("options", [{"until": "2024-02"}, {"half_life": 7}])
@pytest.mark.parametrize(("first", "time_format"), [(20240125, "%Y%m%d"), (45316, "days"), (None, None)])
def test_times_that_may_be_dates_in_digits_need_their_format(ratings, where, options, first, time_format):
    log = ratings.head(3000).with_columns(timestamp=pl.lit(first, pl.Int64) + pl.col("user") % 5)
    with pytest.raises(InputError, match="Add --time-format" if first else "is blank"):
        hushrec.train(log, epsilon=1, **options, **where)
    assert hushrec.budget().runs == 0
    assert first is None or hushrec.train(log, epsilon=1, time_format=time_format, **options, **where)
