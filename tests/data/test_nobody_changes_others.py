"""What one person's row holds must not change how other people's rows are read."""

import csv
import io
import json
import re
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import as_given, cleaned, workbook, written

import hushrec
from hushrec.data.formats import streams
from hushrec.data.people import read_people


def pairs(text, name="log.csv", **options):
    return as_given(log := hushrec.read(written(text, name), **options)), log


@pytest.mark.parametrize("first", [("item", "user"), ("Member_", "book"), ("user", "item")])
@pytest.mark.parametrize(("name", "separator"), [("ratings.dat", "::"), ("u.data", "\t")])
def test_a_first_row_of_movielens_that_has_a_rating_is_a_row(first, name, separator):
    found, log = pairs(f"{first[0]},{first[1]},5,1\nann,b,4,2\nbob,c,3,3\n".replace(",", separator), name)
    assert found == [first, ("ann", "b"), ("bob", "c")]
    assert (log.has_ratings, log.person_column) == (True, "column 1")


def test_a_real_header_is_still_one():
    assert pairs("item::user::rating::time\nb::ann::4::2\n", "log.dat")[0] == [("ann", "b")]
    assert pairs("item,user,rating\nb,ann,4\n", columns="user,item,rating")[0] == [("ann", "b")]
    assert pairs("item,user\n7,1\n8,2\n", columns="user,item")[0] == [("1", "7"), ("2", "8")]
    assert pairs("item,user\nb,ann\n", columns="item,user")[0] == [("ann", "b")]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("item,user\nann,b\n", "user,item"),
        ("member,b\nann,b\n", "user,item"),
        ("member,b,4\nann,b,3\n", "user,item,rating"),
    ],
)
def test_a_first_line_that_could_be_either_is_refused(text, columns):
    with pytest.raises(hushrec.InputError, match="could be a header or a person's row"):
        pairs(text, columns=columns)


def test_a_line_like_the_header_is_dropped_wherever_it_is():
    assert pairs("user,item\nann,b\nuser,item\nuser,c\n")[0] == [("ann", "b"), ("user", "c")]
    with pytest.raises(hushrec.InputError, match="line 4"):
        pairs("user,item,rating\nann,b,4\nuser,item,rating\nbob,b,x\n")


def test_nobodys_attributes_name_the_columns():
    Path("users.dat").write_text("member::F::diabetic\nann::M::well\n")
    with pytest.raises(hushrec.InputError, match="looks like a header"):
        read_people("users.dat")


@pytest.mark.parametrize("table", [list, pd.DataFrame])
@pytest.mark.parametrize("stray", [np.nan, None, 0, 0.5, "x", True, ["y"], pd.Timestamp(1), date(2020, 1, 1)])
@pytest.mark.parametrize("usual", [True, 3, 0.1, "a", ["a", "b"], date(2001, 2, 3), datetime(2001, 2, 3)])
def test_one_persons_type_of_value_leaves_others_traits_alone(usual, stray, table):
    records = [{"user": 1, "fact": usual}, {"user": 2, "fact": stray}]
    alone, beside = (read_people(table(own)).traits.between(0, 1).values for own in (records[:1], records))
    assert len(alone)
    assert np.array_equal(alone, beside)


PIECES = [
    '"',
    '""',
    ",",
    ";",
    "\t",
    "|",
    "::",
    " ",
    "\\",
    "\r",
    "\ufeff",
    "user",
    "item",
    "rating",
    "7",
    ".0",
    "x",
    "{",
    "NaN",
]
CELL = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
CROWD = [
    [f"person{n}", str(n % 3), rating, f"2024-01-0{1 + n}", note]
    for n, (rating, note) in enumerate([("4.5", 'a "b"'), ("", "c, d"), ("2", ""), ("1", "e")] * 2)
]


def crowds_rows(content, **options):
    """What is read of the crowd, and the layout that would be published; or None if the file is refused."""
    try:
        log = hushrec.read(written(content), skip_bad_rows=True, **options)
    except hushrec.InputError:
        return None
    return {key: value for key, value in cleaned(log).items() if key[0].startswith("person")}, log.column_names


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(CELL, min_size=1, max_size=6), st.sampled_from(",;\t| "), st.integers(0, 8), st.booleans(), st.booleans()
)
def test_whatever_one_line_holds_the_others_are_read_as_before(cells, separator, place, has_header, is_escaped):
    def line(row):
        csv.writer(file := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_ALL * (separator == " ")).writerow(row)
        return file.getvalue()

    header = [line(["user", "item", "rating", "time", "note"])] * has_header
    options, lines = {} if has_header else {"columns": "user,item,rating,timestamp"}, list(map(line, CROWD))
    own = line(cells) if is_escaped else separator.join(cells) + "\n"
    before = crowds_rows("".join(header + lines), **options)
    assert len(before[0]) == len(CROWD)
    after = crowds_rows("".join([*header, *lines[:place], own, *lines[place:]]), **options)
    assert after == before or (after is None and not has_header)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(
        st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | CELL, st.lists, max_leaves=3),
        min_size=4,
        max_size=4,
    ),
    st.integers(0, 8),
)
def test_whatever_one_object_holds_the_others_are_read_as_before(values, place):
    lines = [json.dumps(dict(zip(("user", "item", "rating", "time"), row, strict=False))) for row in [*CROWD, values]]
    assert crowds_rows("\n".join([*lines[:place], lines[-1], *lines[place:-1]])) == crowds_rows("\n".join(lines[:-1]))


def test_rows_above_a_line_like_a_header_are_not_taken_for_a_title():
    assert len(pairs("ann,b,\nbob,c,\nitem,user,4\n", columns="user,item,rating")[0]) == 3


def test_one_persons_repeat_does_not_decide_whether_anothers_row_is_skipped():
    text = "user,item,rating,time\nann,a,4,soon\nbob,b,4,1\n"
    for repeat in ("", "bob,b,5,2\n"):
        assert ("ann", "a") not in pairs(text + repeat, skip_bad_rows=True)[0]


@pytest.mark.parametrize("options", [{}, {"separator": ","}, {"skip_bad_rows": True}])
@pytest.mark.parametrize(
    "own", ["7,8,1,x;user;item;rating;\n" + "7,8,1,x;q;r;1;\n" * 9, '7,8,1,"a\nuser item rating\nq r 1\n"\n']
)
def test_a_header_inside_someones_text_is_not_one(own, options):
    assert pairs(f"1,2,4,ok\n3,4,5,ok\n{own}", columns="user,item,rating", **options)[0][:3] == [
        ("1", "2"),
        ("3", "4"),
        ("7", "8"),
    ]


@pytest.mark.parametrize(
    "note", ['x\\"\nghost,z,x\n', "x" * 2**17 + "\nghost,z,x", "\nghost,z,x" * 2**14, "x\nghost,z,x\n" * 1001]
)
@pytest.mark.parametrize("block", [50, 2**22])
def test_lines_inside_someones_quoted_text_are_never_rows(note, block, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block if len(note) < 99 else 100 * block)
    for shift in range(0, 50, 1 if len(note) < 99 else 50):
        csv.writer(file := io.StringIO()).writerows(
            [["user", "item", "note"], ["a", "b", "x" * shift], ["m", "j", note]]
        )
        try:
            assert pairs(file.getvalue(), skip_bad_rows=True)[0] == [("a", "b"), ("m", "j")]
        except hushrec.InputError as error:
            assert re.search("line 3: (it is unclear|.* 131,072 characters)", str(error))  # noqa: PT017


def test_a_quote_that_never_closes_costs_only_its_own_line():
    assert len(pairs('user,item\nm,"j\n' + "a,b\n" * 2**16 + 'a,"b"\n', skip_bad_rows=True)[0]) == 2**16 + 1


def test_a_backslash_or_a_byte_order_mark_swallows_nobody():
    with pytest.raises(hushrec.InputError, match="line 2: it is unclear"):
        pairs('user,item,text\nm,j,"a 12\\""\np,i,ok\nm,k,x"\n', skip_bad_rows=True)
    assert len(pairs('user\titem\n\ufeff"a\ti\nb\tj\na"\tk\n')[0]) == 3
    assert pairs('user\ta\titem\tb\nann\t"12 inch\t4\tis 12"\n')[0] == [("ann", "4")]


def test_one_persons_cell_does_not_move_a_sheets_columns():
    for own in ([], [["vip", 9, 8, 5]]):
        assert as_given(hushrec.read(workbook(A=[[None, 100, 7, 4], *own]), columns="2,3"))[0] == ("100", "7")
