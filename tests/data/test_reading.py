import math
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import cleaned, written

import hushrec
from hushrec import InputError
from hushrec.data.catalogue import read_catalogue
from hushrec.data.log import read_history

ROWS = {("u1", "007"): 4.0, ("u1", "7"): 2.5, ("NA", "7"): 1.0}


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("a.csv", "user,item,rating\nu1,007,4\nu1,7,2.5\nNA,7,1\n", None),
        ("a.csv", '\ufeff\r\nStars,movieId,note,User-ID\r\n4,007,"a,\nb",u1\r\n\r\n2.5,7,,u1\r\n1,"7",,NA', None),
        ("a.csv", "user, item, rating\nu1, 007, 4\n u1, 7, 2.5\nNA , 7, 1\n", None),
        ("a.tsv", "user_id:token\titem_id:token\trating:float\nu1\t007\t4\nu1\t7\t2.5\nNA\t7\t1\n", None),
        ("a.csv", "user;item;rating\nu1;007;4\nu1;7;2.5\nNA;7;1\n", None),
        ("a.tsv", '"user"\t"item"\trating\tnote\n"u1"\t"007"\t4\t"so\nu1\t7\t2.5\t\nNA\t7\t1\tgood"\n', None),
        ("ratings.dat", "u1::007::4::1\nu1::7::2.5::2\nNA::7::1::3\n", None),
        ("u.data", "u1\t007\t4\t1\nu1\t7\t2.5\t2\nNA\t7\t1\t3\n", None),
        ("a.csv", "007,u1,x,4\n7,u1,x,2.5\n7,NA,x,1\n", "item,user,_,rating"),
        ("a.csv", "what,who,mark\n007,u1,4\n7,u1,2.5\n7,NA,1\n", "who,what,mark"),
        ("a.csv", "a,b,c\n007,u1,4\n7,u1,2.5\n7,NA,1\n", {"user": "b", "item": "a", "rating": "c"}),
        ("a.csv", "item,user,rating\n007,u1,4\n7,u1,2.5\n7,NA,1\n", "item,user,rating"),
        ("a.csv", "item,user,rating\n007,u1,4\n7,u1,2.5\n7,NA,1\n", "user,item,rating"),
        ("a.csv", "userId,movieId,stars\nu1,007,4\nu1,7,2.5\nNA,7,1\n", ["user", "item", "rating"]),
        ("a[1]*.csv", "user,item,rating,date\nu1,007,4,1/2/24\nu1,7,2.5,2/2/24\nNA,7,1,\n", None),
    ],
)
def test_files_give_the_same_rows(name, text, columns):
    assert cleaned(hushrec.read(written(text, name), columns=columns)) == ROWS


def test_frames_and_parquet_give_the_same_rows():
    columns = {"user": ["u1", "u1", "NA"], "item": ["007", "7", "7"], "rating": [4.0, 2.5, 1.0]}
    frame = pl.DataFrame(columns)
    frame.write_parquet("log.data")
    categories = pd.DataFrame(columns, index=[5, 3, 9]).astype({"item": "category"})
    mixed = pd.DataFrame(columns | {"item": ["007", 7, "7"], "other": [1j, 2j, 3j]}).set_index("user")
    for source in (mixed, frame, frame.lazy(), pd.DataFrame(columns), categories, pa.table(columns), Path("log.data")):
        assert cleaned(hushrec.read(source)) == ROWS


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("", None, "is empty"),
        ("user,item\n", None, "no rows"),
        ("1,2,3,4\n", None, "--columns"),
        ("1\t2\t3\t4\n", None, "--columns"),
        ("1::2::3\n", None, "--columns"),
        ("code,shopper\n1,2\n", "user,item", "looks like a header"),
        ("user:077,item:5,4\n", None, "--columns"),
        ("eve,a|b|c\nann,d|e\n", "user,item", "more than one kind of separator"),
        ("user,rating\n1,2\n", None, "no item column"),
        ("user,customer_id,item\n1,2,3\n", None, "'user' and 'customer_id' could each be the user"),
        ("movieId,userId\n1,2\n", "user,item", "swaps people and items"),
        ("movieId,userId\n1,2\n", "movieId,userId", "swaps people and items"),
        ("a,b\n1,2\n", "a,c", "column 'c'"),
        ("1,2\n", "user,item,rating", "lists 3 columns"),
        ("1,2\n", "user,user", "twice"),
        ("1,2\n", "_,_", "no user column"),
        ("user,item\n1,2\n\n,3\n", None, "line 4: the user id is missing"),
        ("\nuser,item,rating\n1,2,3\n1,3,good\n", None, "line 4: the rating .* not 'good'"),
        ("user,item,rating\n1,2,inf\n", None, "line 2: the rating"),
        ("user,item\n1,2\n1,2,3\n", None, "line 3: 3 fields"),
        ("user\titem\n1\ta\tb\n", None, "line 2: 3 fields.* needs quotes"),
        ('user,item\n1,2\n1,"2\n3,4\n', None, "line 3: a quote"),
        ("user,item\n1," + "x" * 1025, None, "line 2: the item id must have 1 to 1,024 bytes"),
        ("user,item" + "," * 10_000, None, "10,000 columns"),
        ("user,item,rating,time\n1,2,3,5\n1,2,4,1/2/24\n", None, "line 3: the date"),
        ("PAR1 and no more", None, "damaged Parquet"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_are_refused_with_the_cause(text, columns, message):
    with pytest.raises(InputError, match=message):
        hushrec.read(written(text), columns=columns)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16-be"])
def test_another_encoding_must_be_named(encoding):
    name = written("user,item\nzoë,1\n", encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        hushrec.read(name)
    assert hushrec.read(name, encoding=encoding).users.to_list() == ["zoë"]


def test_whole_numbers_that_became_floats_are_ids_and_other_floats_are_not():
    assert cleaned(hushrec.read(pd.DataFrame({"user": [1.0], "item": [7.0]}))) == {(1, "7"): None}
    for bad in (1.5, 2.0**60, np.nan):
        with pytest.raises(InputError, match="row 2"):
            hushrec.read(pd.DataFrame({"user": [1.0, bad], "item": [7, 7]}))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from("abc"), st.sampled_from([None, 0, 1, 5]), st.integers(0, 3)),
        min_size=1,
    )
)
def test_a_repeated_item_keeps_its_latest_rating(rows):
    expected = {}
    for user, item, rating, _ in sorted(rows, key=lambda row: row[3]):
        expected[user, item] = rating or expected.get((user, item))
    frame = pl.DataFrame(rows, {"user": int, "item": str, "rating": float, "timestamp": int}, orient="row")
    assert cleaned(hushrec.read(frame), unrated=0) == expected


def test_iso_times_are_compared_in_utc():
    text = "user,item,time\n1,1,1970-01-02\n1,2,1970-01-01 02:00:00+01:00\n1,3,1970-01-01T00:00:07Z\n1,4,12\n"
    assert hushrec.read(written(text)).times().tolist() == [86_400, 3600, 7, 12]


@pytest.mark.parametrize(
    ("name", "text", "titles"),
    [
        ("a.csv", "item\n7\n007\n7\n", None),
        ("a.txt", "7\n007\n", None),
        ("a.txt", "code\n7\n007\n", None),
        ("a.csv", 'movieId,title,genres\n7,"Se7en, again",a|b\n007,Bond,c\n', ["Bond", "Se7en, again"]),
        ("a.csv", "name,artist,track_id\nB,x,7\nA,y,007\n", ["A", "B"]),
        ("movies.dat", '7::B: "b::x\n007::A::y\n', ["A", 'B: "b']),
        ("u.item", "7|B, The|1995\n007|A|1996\n", ["A", "B, The"]),
    ],
)
def test_catalogues(name, text, titles):
    catalogue = read_catalogue(written(text, name))
    assert catalogue.ids.to_list() == ["007", "7"]
    assert (catalogue.titles if catalogue.titles is None else catalogue.titles.to_list()) == titles


def test_ids_come_back_as_given():
    for ids in (["007", "7", "07"], [7, 2**62, -2], [str(2**70), "True", "日本"]):
        log = pl.DataFrame({"user": ids, "item": ids})
        lists = hushrec.train(log, epsilon=math.inf).recommend(log)
        assert sorted(lists.select("user", "item").rows()) == sorted((a, b) for a in ids for b in ids if a != b)


@pytest.mark.parametrize("first", ["alice,Time,5", "alice,book,5", "alice,Book: mine,5", "alice,x,rating"])
def test_a_first_line_is_never_published(first):
    name = written(f"{first}\nbob,x,4\n")
    assert len(hushrec.read(name, columns="user,item,rating")) == 1 + first.endswith("5")
    hushrec.train(name, columns="user,item,rating", epsilon=1, items=["x"], output="model")
    assert b"alice" not in Path("model").read_bytes()


def test_decimal_ids_are_whole_numbers():
    assert cleaned(hushrec.read(pl.DataFrame({"user": [1], "item": [Decimal("10.00")]}))) == {(1, "10"): None}
    with pytest.raises(InputError, match="row 2"):
        hushrec.read(pl.DataFrame({"user": [1, 2], "item": [Decimal(10), Decimal("7.25")]}))


def test_columns_cannot_change_a_log_that_was_read(ratings):
    with pytest.raises(InputError, match="read already"):
        hushrec.train(hushrec.read(ratings), epsilon=1, columns="timestamp,item")


def test_one_persons_history_in_its_many_forms():
    clicks = [[0, 8], (0, "8"), range(0, 9, 8), np.array([0, 8]), pd.Series([0, 8]), written("0\n8\n", "list.txt")]
    for source in clicks:
        assert cleaned(read_history(source)) == {("you", "0"): None, ("you", "8"): None}
    for source in (
        {0: None, 8: 4.5},
        [{"item": 0}, {"item": 8, "rating": 4.5}],
        written("item,title,rating\n0,A,\n8,B,4.5"),
    ):
        assert cleaned(read_history(source)) == {("you", "0"): None, ("you", "8"): 4.5}
    with pytest.raises(InputError, match="no user column"):
        read_history(written("shopper,item\na,1\nb,2\n"))


def test_a_column_that_may_be_the_rating_is_pointed_out(caplog):
    hushrec.read(written("user,item,verdict\n1,2,3\n"))
    assert "'verdict'" in caplog.text


def test_a_catalogue_with_two_likely_id_columns_is_refused():
    with pytest.raises(InputError, match="which column"):
        read_catalogue(written("id,name,sku\n1,A,2\n"))


def test_a_logs_own_items_are_not_taken_for_a_public_list(ratings):
    log = hushrec.read(ratings)
    with pytest.raises(InputError, match="not Catalogue"):
        hushrec.train(log, epsilon=1, items=log.items)


def test_reading_a_small_file_imports_no_more_than_it_needs():
    program = "import hushrec, sys; hushrec.read('log.csv'); print(*sys.modules)"
    written("user,item,rating\na,1,4\n")
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert "pyarrow.csv" in modules
    assert not {"pandas", "pyarrow.compute", "python_calamine", "xlsxwriter"} & set(modules)
