"""Each way to save a log gives the clean file's model, to the last bit."""

import csv
import gzip
import io
import json
import math
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import as_given, workbook, written

import hushrec
from hushrec.data.formats import streams, workbooks
from hushrec.data.generated import film_ratings

NAMES = ["user", "item", "rating", "timestamp"]


def _rows():
    """Half stars, out of order, with ratings that were changed later, so that times matter to every model."""
    random, pairs = np.random.default_rng(0), film_ratings(120, 40, mean_length=12).select("user", "item").rows()
    pairs += pairs[::7]
    times = 1_700_000_000 + 60 * random.choice(10**6, len(pairs), replace=False)
    rows = [(*pair, int(random.integers(1, 11)) / 2, int(time)) for pair, time in zip(pairs, times, strict=True)]
    return [rows[place] for place in random.permutation(len(rows))]


ROWS = _rows()
FRAME = pl.DataFrame(ROWS, NAMES, orient="row")


def text(separator=",", rows=ROWS, names=NAMES, end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in ([names, *rows] if names else rows))


def changed(column, change):
    return [(*row[:column], change(row[column]), *row[column + 1 :]) for row in ROWS]


def dated(pattern):
    return changed(3, lambda time: datetime.fromtimestamp(time, UTC).strftime(pattern))


def by_csv(rows, names=NAMES, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows([names, *rows])
    return file.getvalue()


def with_notes(note, **dialect):
    return by_csv([(*row, note if n % 3 else "") for n, row in enumerate(ROWS)], [*NAMES, "note"], **dialect)


def json_lines(rows=ROWS):
    return "".join(json.dumps(dict(zip(NAMES, row, strict=True))) + "\n" for row in rows)


def parts(write, suffix, count=12):
    size = -(-len(ROWS) // count)
    for number, part in enumerate(FRAME.iter_slices(size)):
        write(part, written("", f"log/part-{number}.{suffix}"), number)
    written("", "log/_SUCCESS")
    written("x", "log/.part-0.crc")
    return "log"


def mixed_parquet(part, name, number):
    """Its ids are of another type, and its columns in another order, than the last part's."""
    kind = (pl.Int64, pl.Int32, pl.String, pl.Float64)[number % 4]
    part.with_columns(pl.col("user", "item").cast(kind)).select(NAMES[:: -1 if number % 2 else 1]).write_parquet(name)


def partitioned():
    FRAME.write_parquet("log", partition_by="rating")
    return "log"


def zoned(time):
    return datetime.fromtimestamp(time, timezone(timedelta(minutes=time // 60 % 47 * 30 - 690))).isoformat()


COMMAS = changed(2, lambda rating: str(rating).replace(".", ","))
MOMENTS = changed(3, lambda time: datetime.fromtimestamp(time, UTC).replace(tzinfo=None))
POSITIONS = {"columns": "user,item,rating,timestamp"}
TEXTS = {
    **{f"separated by {mark!r}": text(mark) for mark in ("\t", ";", "|", " ", "::", ", ", " | ", "   ")},
    **{f"no header, {mark!r}": (text(mark, names=None), POSITIONS) for mark in (",", "\t", ";", "|", " ")},
    "MovieLens": text("::", names=None),
    "aligned": "".join("".join(f"{cell:>12}" for cell in row) + "\n" for row in [NAMES, *ROWS]),
    "decimal commas": text(";", COMMAS),
    "decimal commas, no header": (text(";", COMMAS, None), POSITIONS),
    "decimal commas in quotes": by_csv(COMMAS),
    **{f"quoted, {mark!r}": by_csv(ROWS, quoting=csv.QUOTE_ALL, delimiter=mark) for mark in ",;\t| "},
    "spaces around quotes": text(" , ", [[f'"{cell}"' for cell in row] for row in ROWS]),
    "notes with line breaks": with_notes('a "good",\r\n\n1,2,3,4,\nfilm'),
    "notes with zero bytes": with_notes("a\0b"),
    "notes with tabs": with_notes('a\t"b"', delimiter="\t"),
    "notes with backslashes": with_notes('5" by "7"', quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "notes with bare quotes": text(rows=[(*row, '5" nail') for row in ROWS], names=[*NAMES, "note"]),
    "byte-order mark": "\ufeff" + text(),
    **{f"line ends {end!r}": text(end=end) for end in ("\r\n", "\r", "\r\r\n", "\n\n", "\n  \n", "\n,,,\n", ",\n")},
    "no last line end": text().rstrip(),
    "Excel's Unicode": text("\t", end="\r\n").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + text()).encode("utf-16-be"),
    "UTF-16, unmarked": (text().encode("utf-16-le"), {"encoding": "utf-16-le"}),
    "cp1252": (with_notes("café €").encode("cp1252"), {"encoding": "cp1252"}),
    "title": "Ratings, March 2024\n\n" + text(),
    "title like a header": "User item ratings\n" + text(),
    "padded title": "Export,,,\nBy:,Ann,,\n,,,\n" + text(),
    "title, no header": ("My ratings\n\n" + text(names=None), POSITIONS),
    "title, other names": ("Export\n" + text(names=["who", "what", "mark", "when"]), {"columns": "Who,what,3,WHEN"}),
    "a header over two lines": by_csv([(*row, "x") for row in ROWS], [*NAMES, "a long\nname"]),
    "a header as a comment": "# " + text(" "),
    "a ruled line": text(rows=[["-----"] * 4, *ROWS]),
    "a date and a time": text(rows=dated("%F,%R"), names=[*NAMES[:3], "Date", "Time"]),
    "a time and a date": text(rows=dated("%T,%d %b %Y"), names=[*NAMES[:3], "time", "date"]),
    "digits that lost a zero": (
        text(rows=[(*r[:3], float(r[3])) for r in dated("%d%m%Y%H%M")]),
        {"time_format": "%d%m%Y%H%M"},
    ),
    "day numbers among dates": (
        text(rows=changed(3, lambda t: zoned(t) if t % 120 else 25_569 + t / 86_400)),
        {"time_format": "days"},
    ),
    "Excel's sep line": "sep=;\n" + text(";"),
    "two files joined": "\ufeff" + text(rows=ROWS[:99]) + "\ufeff" + text(rows=ROWS[99:]),
    "other names": text(names=["User-ID", "ISBN", "Book-Rating", "Date"]),
    "RecBole": text("\t", names=["user_id:token", "item_id:token", "rating:float", "timestamp:float"]),
    "Last.fm": text("\t", names=["userID", "artistID", "STARS", "ts"]),
    "reversed": text(rows=[row[::-1] for row in ROWS], names=["time", "stars", "asin", "customer_id"]),
    "Amazon": (text(rows=[(i, u, r, t) for u, i, r, t in ROWS], names=None), {"columns": "item,user,rating,timestamp"}),
    "positions": (text(rows=[("x", *row[::-1]) for row in ROWS], names=None), {"columns": [5, 4, 3, 2]}),
    "positions under a header": (text(names=["a", "b", "c", "d"]), {"columns": "1,2,3,4"}),
    "pandas after a gap": pd.DataFrame(ROWS, columns=NAMES).astype(float).to_csv(),
    "pandas in Europe": pd.DataFrame(ROWS, columns=NAMES).astype(float).to_csv(sep=";", decimal=","),
    "NumPy": (text(" ", [[f"{cell:.18e}" for cell in row] for row in ROWS], None), POSITIONS),
    "milliseconds": text(rows=changed(3, lambda time: time * 1000)),
    "mixed units": text(rows=changed(3, lambda time: time * 1000 ** (time // 60 % 4))),
    "zones": text(rows=changed(3, zoned)),
    "zones and milliseconds": text(rows=changed(3, lambda time: zoned(time) if time % 120 else time * 1000)),
    **{
        pattern: text("\t", dated(pattern))
        for pattern in ("%F %T UTC", "%Y/%m/%d %H:%M", "%d-%b-%y %H:%M", "%B %d, %Y %I:%M %p", "%a, %d %b %Y %T GMT")
    },
    "day first": (text(rows=dated("%d.%m.%Y %H:%M")), {"time_format": "day-first"}),
    "month first": (text(rows=dated("%m/%d/%y %I:%M:%S %p")), {"time_format": "month-first"}),
    "a pattern": (text(rows=dated("%d%m%Y%H%M")), {"time_format": "%d%m%Y%H%M"}),
    "a spreadsheet's day numbers": text(rows=changed(3, lambda time: 25_569 + time / 86_400)),
    "gzip": gzip.compress(text().encode()),
    "gzip in members": gzip.compress(text()[:999].encode()) + gzip.compress(text()[999:].encode()),
    "JSON Lines": json_lines(),
    "JSON Lines, mixed types": json_lines(changed(1, lambda item: (item, str(item), float(item))[item % 3])),
    "JSON Lines, gzip and blank lines": gzip.compress(json_lines().replace("\n", "\r\n \n").encode()),
    "bad rows": (text() + 'x\n,1,2,3\n1,2,good,3\n1,2,3,soon\n1,"2,3,4\n1,2,9,4\n', {"skip_bad_rows": True}),
}
OTHERS = {
    "xlsx": lambda: workbook(Ratings=[NAMES, *ROWS]),
    "xlsx with dates": lambda: workbook(Ratings=[NAMES, *MOMENTS]),
    "xlsx with a title, from column B": lambda: workbook(
        Notes=[["Read me"]], Ratings=[[], ["Export"], [], *((None, *row) for row in [NAMES, *changed(0, str)])]
    ),
    "xlsx sheet": lambda: workbook(Old=[NAMES, ROWS[0]], New=[NAMES, *ROWS]) + "#New",
    "Parquet parts": lambda: parts(mixed_parquet, "parquet"),
    "Parquet pattern": lambda: parts(mixed_parquet, "parquet") + "/*.parquet",
    "Parquet beside unfinished parts": lambda: (
        written("x", "log/_temporary/1.parquet") and parts(mixed_parquet, "parquet") + "/**/*.parquet"
    ),
    "JSON Lines parts": lambda: parts(
        lambda part, name, n: part.with_columns(**{f"extra{n}": n}).write_ndjson(name), "json"
    ),
    "Parquet partitions": partitioned,
    "CSV parts": lambda: parts(lambda part, name, n: part.select(NAMES[:: 1 - n % 2 * 2]).write_csv(name), "csv"),
}


def fitted(source, **options):
    """The arrays of a model of ratings and of one of order, by item."""
    log = hushrec.read(source, **options)
    skip = {"skip_bad_rows": options.get("skip_bad_rows", False)}
    models = [hushrec.train(log, epsilon=math.inf, model=m, scale=(0.5, 5), **skip) for m in ("mf", "markov")]
    return [
        (model.catalogue.ids.to_list(), {k: v.tobytes() for k, v in model.scorer.arrays.items()}) for model in models
    ]


@pytest.fixture(scope="module")
def clean():
    return fitted(FRAME)


def test_the_models_would_show_a_misread_time_or_rating(clean):
    for column, value in ((3, 0), (2, 3)):
        other = fitted(written(text(rows=changed(column, lambda _, value=value: value))))
        assert other[0] != clean[0]
        assert other[1] != clean[1]


@pytest.mark.parametrize("form", TEXTS)
def test_text_gives_the_clean_model(form, clean):
    content, options = TEXTS[form] if isinstance(TEXTS[form], tuple) else (TEXTS[form], {})
    assert fitted(written(content), **options) == clean


@pytest.mark.parametrize("form", OTHERS)
def test_other_files_give_the_clean_model(form, clean):
    assert fitted(OTHERS[form]()) == clean


@pytest.mark.parametrize(
    "form", ["notes with line breaks", "Excel's Unicode", "JSON Lines", "gzip in members", "aligned"]
)
def test_where_a_block_ends_changes_nothing(form, clean, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 997)
    assert fitted(written(TEXTS[form])) == clean


@pytest.mark.parametrize("make", [lambda: written(TEXTS["gzip"]), OTHERS["xlsx"], lambda: "log.parquet"])
def test_standard_input_gives_the_clean_model(make, clean, monkeypatch):
    FRAME.write_parquet("log.parquet")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(make()).read_bytes())))
    assert fitted("-") == clean


def test_a_real_pipe_says_which_column_is_the_person_and_counts_what_it_skips(clean):
    command = "train - -o model --epsilon inf --model mf --scale 0.5 5 --skip-bad-rows"
    content = TEXTS["title"] + "1,2\n1,2,good,3\n"
    done = subprocess.run(
        [sys.executable, "-m", "hushrec", *command.split()], input=content, text=True, capture_output=True
    )
    assert "standard input, from line 3: user is the column 'user'" in done.stderr
    assert f"Skipped 2 bad rows of standard input, such as standard input, line {len(ROWS) + 4}" in done.stderr
    assert hushrec.load("model").scorer.arrays["factors"].tobytes() == clean[0][1]["factors"]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.lists(st.text('",;\n\r a', max_size=5), min_size=2, max_size=2), min_size=1), st.integers(24, 99))
def test_what_pythons_csv_writes_is_read_back_with_its_line_numbers(cells, block):
    rows = [[f"u{n}", before, f"i{n}", after] for n, (before, after) in enumerate(cells)]
    content = by_csv(rows, ["user", "a", "item", "b"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "BLOCK_BYTES", block)
        log = hushrec.read(written(content))
    assert as_given(log) == [(row[0], row[2]) for row in rows]
    lines = [1 + content.count("\n", 0, content.index(f"u{n},")) for n in range(len(rows))]
    assert [log.origin.at(n) for n in range(len(rows))] == [f"log.csv, line {line}" for line in lines]


def test_a_long_sheet_is_read_in_batches(clean, monkeypatch):
    monkeypatch.setattr(workbooks, "_BATCH_ROWS", 100)
    assert fitted(name := OTHERS["xlsx with a title, from column B"]()) == clean
    assert hushrec.read(name).origin.at(len(ROWS) - 1).endswith(f"row {len(ROWS) + 4}")
