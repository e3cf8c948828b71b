"""Doubt, bad rows and limits: the message names the place and the cure, and nothing is spent."""

import gzip
import io
import json
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import as_given, workbook, written

import hushrec
from hushrec import InputError
from hushrec.data.catalogue import read_catalogue
from hushrec.data.features import read_features
from hushrec.data.formats import streams
from hushrec.data.log import read_history
from hushrec.data.people import read_people
from hushrec.data.reading import Reading

READERS = [hushrec.read, read_history, read_catalogue, read_people, lambda source: read_features(source, None)]


@pytest.mark.parametrize(
    ("text", "first_rows"),
    [
        ("B01,ann,5,1\nB02,bob,4,2\n", [("B01", "ann"), ("ann", "B01")]),
        ("7 8\n9 10\n", [("7", "8"), ("8", "7")]),
        ("user,Customer ID,item\nann,1,x\n", [("ann", "x"), ("1", "x")]),
        ("ann,x,bought,4\n", [("ann", "x"), ("x", "ann")]),
    ],
)
def test_doubt_shows_the_rows_and_options_that_work_and_spends_nothing(cli, text, first_rows):
    done = cli(f"train {written(text)} -o model --epsilon 1")
    assert (done.status, hushrec.budget().runs, Path("model").exists()) == (1, 0, False)
    assert " | ".join(re.split("[, ]", text.splitlines()[-1])) in done.err
    options = [shlex.split(each)[0] for each in re.findall(r"--columns ('.*?'|\w+,[\w,]+)", done.err)]
    assert [as_given(hushrec.read("log.csv", columns=option))[0] for option in options] == first_rows


BAD_LINES = {
    "1,2": "2 fields, where the table has 4",
    "1,2,3,x,y": "5 fields",
    '1,"2,3,x': "a quote is not closed",
    '1,2,3,"x" y': "a quote",
    "1,2,3,x\r5,6,1,y": "a line break",
    ",2,3,x": "the user id is missing",
    '1," ",3,x': "the item id is missing",
    "1,2,good,x": "the rating",
    f"1,{'x' * 1025},3,x": "1,024 bytes",
}


@pytest.mark.parametrize("block", [61, 2**22])
@pytest.mark.parametrize("line", BAD_LINES, ids=lambda line: line[:20])
def test_a_bad_row_has_its_line_number_and_can_be_skipped(line, block, monkeypatch, caplog):
    monkeypatch.setattr(streams, "BLOCK_BYTES", block)
    some = 'a,b,1,"two\nlines"\n\n  \nc,d,2,"x"\r\n,,,\n'
    name = written(f"Title\n\nuser,item,rating,note\n{some * 5}{line}\n{some}{line}\n{some}")
    with pytest.raises(InputError, match=rf"log.csv, line 34: .*{BAD_LINES[line]}.* --skip-bad-rows"):
        hushrec.read(name)
    log = hushrec.read(name, skip_bad_rows=True)
    assert as_given(log) == [("a", "b"), ("c", "d")] * 7
    assert (log.users.to_list(), log.items.ids.to_list()) == (["a", "c"], ["b", "d"])
    assert "Skipped 2 bad rows of log.csv, such as log.csv, line 34" in caplog.text
    assert log.origin.at(13) == "log.csv, line 46"


@pytest.mark.parametrize("line", ["{", "[1]", "x", '{"user":1} {"item":2}', '{"user":1}', '{"user":1,"item":[2,3]}'])
def test_a_bad_line_of_json(line, caplog):
    good = '{"user":"[deleted]","item":1,"rating":NaN}\n\n'
    with pytest.raises(InputError, match="line 7"):
        hushrec.read(name := written(f"{good * 3}{line}\n{good}"))
    assert as_given(hushrec.read(name, skip_bad_rows=True)) == [("[deleted]", "1")] * 4
    assert "Skipped 1 bad row" in caplog.text


def test_a_key_that_early_lines_lack_is_still_a_column(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    lines = [{"user": n, "item": 1} for n in range(200)] + [{"user": 200, "item": 1, "rating": 4}]
    assert hushrec.read(written("\n".join(map(json.dumps, lines)))).rows.ratings[-1] == 4


def test_a_bad_row_names_its_part_or_sheet_row():
    written("user,item\n1,2\n", "log/a.csv"), written("item,user\n1,2\n3,\n", "log/b.csv")
    with pytest.raises(InputError, match=r"log/b\.csv, line 3"):
        hushrec.read("log")
    with pytest.raises(InputError, match=r"book\.xlsx, row 6"):
        hushrec.read(workbook(Log=[[], [None, "Title"], [None, "user", "item"], [None, 1, 2], [], [None, 3]]))


def test_ratings_off_the_scale_are_bad_rows(ratings, caplog):
    odd = pl.concat([ratings, ratings.head(3).with_columns(pl.col("rating") + 10)])
    model = hushrec.train(odd, epsilon=5, model="mf", scale=(1, 5), skip_bad_rows=True)
    assert model.recommend(odd, skip_bad_rows=True).equals(model.recommend(ratings))
    assert caplog.text.count("Skipped 3 bad rows") == 2


def test_a_file_of_which_most_is_bad_is_not_skipped_away():
    with pytest.raises(InputError, match="Most rows"):
        hushrec.read(written("1,2,3\n4,5\n6,7\n"), columns="user,item", skip_bad_rows=True)


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"", "is empty"),
        (lambda: b"\xef\xbb\xbf \r\n", "is empty"),
        (lambda: "id,item\n1,2\n3,é\n".encode("latin-1"), "line 3: .* --encoding"),
        (lambda: "user,item\n".encode("utf-16-le"), "--encoding"),
        (lambda: "user,item\n".encode("utf-16")[:-1], "--encoding"),
        (lambda: gzip.compress(b"user,item\n1,2\n")[:-3], "cut short"),
        (lambda: zipped(a="user,item"), "zip archive"),
        (lambda: Path(workbook(A=[["item"]])).read_bytes()[:-50], "workbook"),
        (lambda: b"\xd0\xcf\x11\xe0", "old Excel"),
        (lambda: b'[{"user": 1}]', "JSON array"),
        (lambda: b"item" + b",x" * 10_000, "10,000 columns"),
        (lambda: json.dumps(dict.fromkeys(range(10_001))).encode(), "10,000 columns"),
        (lambda: b"item\n1\n" + b"x" * (2**20 + 1) + b"\n", "line 3: .* 1 MiB"),
    ],
)
def test_every_reader_refuses_alike(read, content, message):
    with pytest.raises(InputError, match=message):
        read(written(content()))


def test_every_reader_takes_the_same_forms():
    def saved(rows):
        text = "Export\n\n" + "".join(";".join(map(str, row)) + "\r\n" for row in rows)
        lines = "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
        yield pl.DataFrame(rows[1:], rows[0], orient="row")
        yield from (written(gzip.compress(text.encode("utf-16"))), workbook(A=[["Export"], *rows]), written(lines))

    items = [["Item ID", "title", "genre"], [7, "Été", "a|b"], [8, "B", "a"], [9, "C", "b"]]
    for read, rows in (
        (lambda source: read_catalogue(source).as_lists(), items),
        (lambda source: read_features(source, None).values.round(4).tolist(), items),
        (
            lambda source: read_people(source).traits_of(pl.Series([2])).values.tolist(),
            [["id", "age"], [1, 3], [2, 40]],
        ),
        (lambda source: read_history(source).rows.ratings.tolist(), [["item", "stars"], [7, 4], [8, 2]]),
    ):
        first, *others = map(read, saved(rows))
        assert others == [first] * 3
    assert read_catalogue(written("Our best books\n\nISBN\n07\n8X\n")).ids.to_list() == ["07", "8X"]
    assert read_catalogue(written("a b\nThe Book\nbook\n")).ids.to_list() == ["The Book", "a b", "book"]


def test_lists_in_json_are_attributes_as_in_a_frame():
    record = {"user": 1, "tags": ["a", "b"]}
    assert np.array_equal(read_people(written(json.dumps(record))).traits.values, read_people(record).traits.values)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: workbook(A=[["user", "item"], [1, 2]], B=[["user", "item"], [1, 2]]), {}, "book.xlsx#A"),
        (lambda: workbook(A=[["user", "item"]]) + "#C", {}, "no sheet 'C'"),
        (
            lambda: written("user,item\n1,2", "a/1") and written("item,title\n1,x", "a/2") and "a",
            {},
            "not parts of one",
        ),
        (lambda: written("", "a/_delta_log/0.json") and written("x", "a/1") and "a/*", {}, "Delta"),
        (lambda: written("user,item\n1,2", "a/rating=5/1") and "a", {}, "only Parquet"),
        (lambda: written("1,2", "a/1") and written("user,item\n3,4", "a/2") and "a", {"columns": "1,2"}, "not parts"),
        (lambda: written("user,item\n1,\\N"), {}, "missing"),
        (lambda: written("{'user': 1}"), {}, "Python"),
        (lambda: written("user item\nrow 1 2"), {}, "row names"),
        (lambda: workbook(A=[["user,item"], ["1,2"]]), {}, "in one cell"),
        (lambda: written("Exported,2024\nInvoice,StockCode,CustomerID\n1,2,3"), {}, "CustomerID,ITEM_COLUMN"),
        (lambda: "nothing/*.parquet", {}, "no file"),
        (lambda: written("1,2\n"), {"columns": "0,1"}, "count from 1"),
        (lambda: written("0,1,2\n5,6,7\n"), {"columns": "1,2"}, "could be a header"),
        (lambda: written("1,2\n"), {"columns": "1,1"}, "twice"),
        (lambda: written("item,user\n1,2\n"), {"columns": "1,2"}, "swaps"),
        (lambda: written("a, b\t1\n"), {"columns": "1,2"}, "--separator"),
        *(
            (lambda: "x", {name: "odd"}, "--" + name.replace("_", "-"))
            for name in ("encoding", "separator", "decimal", "time_format")
        ),
        (lambda: "x", {"encoding": None}, "--encoding"),
        (lambda: "x", {"encoding": "hex"}, "--encoding"),
    ],
)
def test_other_refusals(make, options, message):
    with pytest.raises(InputError, match=message):
        hushrec.read(make(), **options)


def test_a_declared_separator_settles_doubt_and_leaves_other_files_alone():
    assert as_given(hushrec.read(written("a, b\t1\n"), columns="1,2", separator="tab")) == [("a, b", "1")]
    assert len(read_catalogue(written("item,title\n1,a\n"), Reading(separator="tab"))) == 1


def test_an_output_may_not_replace_a_part_or_a_workbook(cli):
    written("user,item\n1,2\n", "log/a.csv"), workbook(A=[["user", "item"], [1, 2]])
    for data, output in (("log", "log/a.csv"), ("log/*.csv", "log/a.csv"), ("book.xlsx#A", "book.xlsx")):
        assert "needs that file" in cli(f"train {data} -o {output} --epsilon 1").err


ENDLESS = """
import gzip, itertools, resource, sys, types, hushrec
from hushrec.data.formats import streams

def endless(start, piece):
    pieces, given = itertools.chain([start], itertools.repeat(piece)), itertools.count()
    def read(size):
        assert next(given) < 100
        return next(pieces)
    sys.stdin = types.SimpleNamespace(isatty=lambda: False, buffer=types.SimpleNamespace(read=read))
    try:
        hushrec.read("-")
    except hushrec.InputError as error:
        print(error)

resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
endless(b"user,item\\n1,", b"x" * 2**22)
endless(b"user,item", b"," * 2**22)
endless(b"user,item\\n", (b"1," + b"x" * 2**16 + b"\\n") * 64)
endless(b'user,item\\n1,"', b"x\\n" * 2**16)
endless(gzip.compress(b"user,item\\n"), gzip.compress(b"\\n" * 2**24))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_endless_input_is_refused_at_its_start_under_a_cap_on_memory():
    done = subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, text=True)
    causes = ("1 MiB", "1 MiB", "1,024 bytes", "quote is not closed", "250 times")
    assert [cause in line for cause, line in zip(causes, done.stdout.splitlines(), strict=True)] == [True] * 5, done


def test_a_workbook_that_unpacks_to_too_much_is_refused():
    with pytest.raises(InputError, match="250 times"):
        hushrec.read(written(zipped(**{"xl/sharedStrings.xml": " " * 2**27})))


def test_a_pattern_that_the_shell_has_expanded_is_pointed_out(cli):
    assert "pattern in quotes" in cli(f"train {written('', 'a')} {written('', 'b')} -o model --epsilon 1").err


@pytest.mark.parametrize(
    "ids",
    [
        ["Alien", "Scary Movie", "Toy Story"],
        ["Movie 43", "Apollo 13"],
        ["Item 1", "Item 2"],
        ["Love Song", "Help"],
        ["The Jungle Book", "Up"],
        ["034545104X", "1", "2"],
    ],
)
def test_a_list_keeps_all_of_its_ids(ids):
    for header in ("", "Item ID\n", "StockCode\n"):
        name = written(header + "\n".join(ids))
        assert read_catalogue(name).ids.to_list() == read_history(name).items.ids.to_list() == sorted(ids)


def test_a_word_above_a_list_of_numbers_is_in_doubt():
    with pytest.raises(InputError, match="a header or an id"):
        read_catalogue(written("POST\n1\n2\n"))


def test_attributes_and_features_take_decimal_commas():
    clean, european = (
        "id,a,b\n1,0.5,1.5|2\n2,40.0,3|0.25\n3,7,1|1.5\n",
        "id;a;b\n1;0,5;1,5|2\n2;40,0;3|0,25\n3;7;1|1,5\n",
    )
    for read in (lambda name: read_people(name).traits.values, lambda name: read_features(name, None).values):
        assert np.array_equal(read(written(european)), read(written(clean)))
    assert len(read_people(written("user age\n1 20\n")).traits.values)


def test_pairs_may_have_the_usual_names_where_the_history_has_not():
    model, own = (
        hushrec.load(Path(__file__).parents[1] / "formats" / "mf-1.safetensors"),
        written("a,b,c\n1,0,5\n", "own"),
    )
    assert model.predict(own, written("user,item\n1,8\n"), columns="a,b,c")["prediction"].equals(
        model.predict({0: 5}, [8])["prediction"]
    )


def test_lines_like_rows_inside_quotes_are_pointed_out(caplog):
    hushrec.read(written('user,item,note\n1,2,"Great\n2,3,x\n3,4,size 12"\n'))
    assert "line 2: a quoted cell runs over" in caplog.text


@pytest.mark.parametrize("as_sheet", [False, True])
@pytest.mark.parametrize(
    ("top", "message"), [("code,userId,stars", "swaps people and items"), ("1,,4", "2: the item id")]
)
def test_what_is_right_above_the_rows_is_not_passed_over_as_a_title(top, message, as_sheet):
    lines = ["Export", top, "1,2,3", "4,5,1"]
    name = workbook(A=[line.split(",") for line in lines]) if as_sheet else written("\n".join(lines))
    with pytest.raises(InputError, match=message):
        hushrec.read(name, columns="user,item,rating")
