"""Reading `--people` and `--item-features`."""

import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hushrec
from hushrec.data.catalogue import read_catalogue
from hushrec.data.features import read_features
from hushrec.data.people import TRAITS, read_people


def traits(source, user="7", **options):
    return set(read_people(source, **options).traits_of(pl.Series([user])).values.tolist())


def test_a_trait_is_a_fixed_hash_of_the_columns_name_and_the_value():
    """Stored models depend on it."""
    tokens = ["job=nurse", "job=night shift", "age=24.0", "age=2~6", "age=5~16"]
    assert traits({"Job": " Nurse|night shift", "age": 24}) == {zlib.crc32(t.encode()) % TRAITS for t in tokens}


def test_a_persons_traits_depend_on_their_own_cells_and_not_on_the_file():
    expected = traits(pl.DataFrame({"user": [7], "age": [24], "tags": ["a|b"], "new": [True]}))
    Path("people.csv").write_text("\ufeffTags;User ID;AGE;new\r\nb;8;old;\r\n\r\nB | A;7; 24.0;TRUE\r\n")
    sources = [
        "people.csv",
        pd.DataFrame({"user": [8, 7], "age": [None, 24], "tags": [np.nan, ["a", "b"]], "new": [None, True]}),
        pl.DataFrame({"id": [7, 8], "age": [24.0, np.nan], "tags": [["a", "b"], []], "new": [True, None]}),
        [{"user": 7, "age": 24, "tags": "a"}, {"user": 9, "age": 1e308}, {"user": 7, "tags": "b", "new": True}],
    ]
    assert [traits(source) for source in sources] == [expected] * len(sources)
    assert traits("people.csv", "007") == set()


def test_close_numbers_share_traits():
    assert len(traits({"age": 24}) & traits({"age": 25})) == 2
    assert not traits({"age": 24}) & traits({"age": 60})


def test_the_user_column_may_be_named_as_in_the_log_or_be_the_first_of_movielens():
    assert traits(pl.DataFrame({"age": [24], "shopper": [7]}), user_column="shopper") == traits({"age": 24})
    Path("users.dat").write_text("7::F::1\n8::M::56\n")
    Path("u.user").write_text("7|F|1\n8|M|56\n")
    assert traits("users.dat") == traits("u.user") != traits("u.user", "8")


@pytest.mark.parametrize(
    ("text", "message"),
    [("7,F\n8,M\n9,M\n", "whose"), ("user,customer,age\n1,2,3\n", "could each be"), ("user,age\n1,2\n,3\n", "line 3")],
)
def test_a_doubtful_file_of_people_is_refused(text, message):
    Path("people.csv").write_text(text)
    with pytest.raises(hushrec.InputError, match=message):
        read_people("people.csv")


@pytest.mark.parametrize(
    "column",
    [
        ["Drama", "drama ", "Comedy", "Comedy", None],
        ["Drama|War", "War|Drama", "Comedy", "Comedy|Kids", ""],
        [["x", "y"], ["y", "x"], ["z"], ["z"], []],
        ["A long war (1995)", "War again (1997)", "Jokes (1931)", "More jokes (1939)", "?"],
        ["1.5", "2", "900", "1e9", "NA"],
        [[1.0, 0.0], [0.9, 0.1], [0.0, 1.0], [0.1, np.nan], None],
    ],
)
def test_items_that_are_alike_get_features_that_are_close(column):
    values = read_features(pl.DataFrame({"item": range(5), "about": column}), read_catalogue(range(6))).values
    assert np.linalg.norm(values[0] - values[1]) < 0.6 * np.linalg.norm(values[0] - values[2])
    assert np.sum(values**2) / 6 == pytest.approx(1, rel=1e-3)


def test_an_embedding_may_be_a_list_an_array_or_text():
    vectors = np.random.default_rng(0).normal(size=(20, 3))
    tables = pl.DataFrame({"item": range(20), "v": vectors}), pd.DataFrame({"item": range(20), "v": list(vectors)})
    Path("items.csv").write_text("item,v\n" + "".join(f"{n},{'|'.join(map(str, v))}\n" for n, v in enumerate(vectors)))
    first, *others = (read_features(source, None).values for source in (*tables, "items.csv"))
    assert first.shape == (20, 3)
    assert others == [pytest.approx(first, abs=1e-5)] * 2


def test_features_follow_ids_and_not_rows():
    table = pl.DataFrame({"item": range(40), "kind": [f"k{n % 3}" for n in range(40)], "price": np.arange(40.0) ** 2})
    first, second = read_features(table, None), read_features(table.reverse(), None)
    assert len(first.catalogue) == 40
    assert first.values @ first.values.T == pytest.approx(second.values @ second.values.T, abs=1e-4)


def test_a_saved_index_repeated_rows_and_infinities_change_nothing():
    table = pd.DataFrame({"item": range(9), "tag": list("aabbbcdef"), "year": [np.nan, *range(1990, 1998)]})
    pd.concat([table, table.tail(3)]).fillna(np.inf).to_csv("messy.csv")
    assert read_features("messy.csv", None).values == pytest.approx(read_features(table, None).values, abs=1e-5)
    pd.DataFrame({"user": [7], "age": [24]}).to_csv("people.csv")
    assert traits("people.csv") == traits({"age": 24})


def test_a_column_that_says_nothing_gives_no_features():
    assert read_features(pl.DataFrame({"item": [1, 2], "a": ["x", "y"], "b": [None, None]}), None).values.shape == (
        2,
        0,
    )


def test_embeddings_of_unequal_length_are_refused():
    with pytest.raises(hushrec.InputError, match="row 2"):
        read_features(pl.DataFrame({"item": [1, 2], "vector": [[1.0], [1.0, 2.0]]}), None)
