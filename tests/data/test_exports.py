"""What is written, as another library reads it."""

import csv
import math
import zipfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from logs import as_given

import hushrec
from hushrec.data import exports

HARMLESS = [
    "007",
    "NA",
    'a "b", c',
    "日本",
    "-5",
    "+441234",
    "1e5",
    str(2**70),
    "http://x.invalid",
    "<r><t>x</t></r>",
    "a-b",
]
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\uff1d1", "a;=1+1", "-1+1"]


def saved(ids):
    log = pl.DataFrame({"user": ids, "item": ids})
    log.write_parquet("log.parquet")
    model = hushrec.train(
        log, epsilon=math.inf, items=log.select("item", title=pl.format("={}", "item")), output="model"
    )
    return model.recommend(log, 20)


def test_csv_has_ids_verbatim_and_no_titles(cli):
    expected = saved(HARMLESS)
    assert cli("recommend model log.parquet -n 20 -o out.csv").status == 0
    with open("out.csv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["user", "item", "rank", "score"]
    assert [tuple(row[:2]) for row in rows] == expected.select("user", "item").rows()


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_is_not_written_to_csv(cli, formula):
    saved(["a", formula])
    for command in ("recommend model log.parquet", "recommend model log.parquet -o out.csv"):
        done = cli(command)
        assert (done.status, done.out, Path("out.csv").exists()) == (1, "", False)
        assert ".parquet or -o FILE.xlsx" in done.err


@pytest.mark.parametrize("ids", [[*HARMLESS, *FORMULAS, "{=1}"], [7, 2**62, -1]])
def test_a_workbook_has_titles_and_every_id_as_text(cli, ids):
    expected = saved(ids).cast({"user": str, "item": str})
    assert cli("recommend model log.parquet -n 20 --explain -o out.XLSX").status == 0
    Path("out.XLSX").rename("out.xlsx")
    header, *rows = openpyxl.load_workbook("out.xlsx").active.iter_rows()
    columns = {name.value: [row[n] for row in rows] for n, name in enumerate(header)}
    for name in ("user", "item", "title", "rank"):
        assert [cell.value for cell in columns[name]] == expected[name].to_list()
    assert [cell.value for cell in columns["score"]] == pytest.approx(expected["score"].to_list())
    texts = [
        cell for name in ("user", "item", "title", "because_1") for cell in columns[name] if cell.value is not None
    ]
    assert {(cell.data_type, cell.number_format) for cell in texts} == {("s", "@")}
    assert b"<f>" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert as_given(hushrec.read("out.xlsx")) == expected.select("user", "item").rows()


def test_more_rows_than_a_sheet_holds_are_refused_and_leave_no_file(cli, monkeypatch):
    monkeypatch.setattr(exports, "MOST_SHEET_ROWS", 5)
    saved(["a", "b", "c"])
    assert "A sheet holds 5 rows" in cli("recommend model log.parquet -o out.xlsx").err
    assert sorted(path.name for path in Path().iterdir()) == ["log.parquet", "model"]


def test_a_synthetic_log_in_a_workbook_has_its_ids_as_text():
    hushrec.synth(Path(__file__).parents[1] / "formats" / "latent-ratings-2.safetensors", output="made.xlsx", size=5)
    header, first, *_ = openpyxl.load_workbook("made.xlsx").active.values
    assert dict(zip(header, map(type, first), strict=True)) == {"shopper": str, "film": str, "stars": int, "when": int}
