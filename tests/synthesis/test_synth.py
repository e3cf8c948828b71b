"""What `hushrec synth` writes, what it charges, and what it keeps when it is stopped."""

import json
import math
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet
import pytest

import hushrec
from hushrec.models import file
from hushrec.synthesis import drawing

pytestmark = pytest.mark.usefixtures("seeded_noise", "few_steps", "no_masks")
USUAL = "synth log.csv --epsilon 5 --items items.csv"


@pytest.fixture(autouse=True)
def _files(ratings, films):
    ratings.head(20_000).write_csv("log.csv")
    films.write_csv("items.csv")


def files():
    return {path.name for path in Path().iterdir()} - {"log.csv", "items.csv"}


def interrupt(*_, **__):
    raise KeyboardInterrupt


@pytest.mark.parametrize("options", ["", "--method gan", "--trust federated", "--trust local"])
def test_the_budget_is_spent_once_for_any_number_of_files(cli, options):
    outcome = cli(f"{USUAL} --scale 1 5 -o made.csv --save generator {options}")
    assert (outcome.status, "Privacy statement" in outcome.out) == (0, True)
    again = json.loads(cli("synth generator -o again.csv --size 77 --json").out)
    rows = pd.read_csv("again.csv")
    assert (rows.user.nunique(), again["people"], again["rows"], again["budget"]) == (77, 77, len(rows), None)
    assert list(rows) == list(pd.read_csv("made.csv")) == ["user", "item", "rating", "timestamp"]
    assert set(rows.rating) <= {1, 2, 3, 4, 5}
    assert set(rows.item) <= set(range(160))
    assert not rows.duplicated(["user", "item"]).any()
    assert (rows.timestamp == rows.groupby("user").cumcount() + 1).all()
    assert hushrec.budget().runs == 1
    assert files() == {"generator", "made.csv", "made.csv.privacy.txt", "again.csv", "again.csv.privacy.txt"}


def test_each_draw_is_of_other_people():
    made = hushrec.synth("log.csv", epsilon=5, size=50)
    assert made.frame()["user"].n_unique() == 50
    assert not made.frame().equals(made.frame())


def test_columns_keep_their_names_and_order_through_a_saved_generator(ratings):
    log = ratings.select(when="timestamp", film=pl.format("f{}", "item"), note=0, shopper="user")
    hushrec.synth(log, epsilon=5, columns="shopper,film,,when", save="generator")
    rows = hushrec.synth("generator").frame()
    assert rows.columns == ["when", "film", "shopper"]
    assert set(rows["film"]) <= set(log["film"])
    assert hushrec.synth(ratings.drop("timestamp"), epsilon=5).frame(1).columns == ["user", "item"]


def test_the_statement_travels_with_the_file():
    made = hushrec.synth("log.csv", epsilon=5, output="made.parquet", size=10)
    about = json.loads(pyarrow.parquet.read_metadata("made.parquet").metadata[b"hushrec"])
    assert about["privacy"]["epsilon"] == 5
    assert about["statement"] == Path("made.parquet.privacy.txt").read_text()
    assert str(made.generator.privacy) in about["statement"]
    assert "treated as public" in " ".join(about["statement"].split())
    assert len(pd.read_parquet("made.parquet")) == made.rows
    hushrec.synth("log.csv", epsilon=math.inf, output="plain.csv")
    assert "NOT PRIVATE" in Path("plain.csv.privacy.txt").read_text()


def test_the_type_of_one_persons_item_does_not_show(ratings):
    log = ratings.to_pandas()
    for name, own in (("without", log), ("with", pd.concat([log, log.head(1).assign(user=-1, item="secret")]))):
        hushrec.synth(own, epsilon=5, items="items.csv", output=f"{name}.parquet")
    assert pl.read_parquet_schema("with.parquet") == pl.read_parquet_schema("without.parquet")


def test_memory_does_not_grow_with_the_file(monkeypatch):
    monkeypatch.setattr(drawing, "_BLOCK_ROWS", 2**13)
    generator, peaks = hushrec.synth("log.csv", epsilon=5, scale=(1, 5), output="made.csv").generator, []
    for size in (5000, 50_000):
        tracemalloc.start()
        hushrec.synth(generator, output="made.csv", size=size)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert peaks[1] < Path("made.csv").stat().st_size


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (USUAL, "with -o"),
        (f"{USUAL} --save generator --size 5", "with -o"),
        ("synth log.csv -o made.csv", "needs --epsilon"),
        ("synth missing -o made.csv", "no file at missing"),
        (f"{USUAL} -o made.csv --method vae", "latent or gan"),
        (f"{USUAL} -o made.csv --method gan --trust federated", "secret sample"),
        (f"{USUAL} -o made.csv --size 0", "--size"),
        (f"{USUAL} -o made.csv --scale 1 3", "line"),
        (f"{USUAL} -o log.csv", "needs that file"),
        (f"{USUAL} -o made.csv --save made.csv", "name of its own"),
        (f"{USUAL} -o made.csv --report missing/report.html", "Cannot write"),
        *((f"{USUAL} -o made.csv {option}=", "Cannot write") for option in ("--output", "--save", "--report")),
        ("synth formula.csv --epsilon 5 -o made.csv", "formula"),
        ("synth lone.csv --epsilon 5 --items items.csv -o made.csv --report report.html", "too small"),
    ],
)
def test_bad_input_costs_nothing(cli, command, cause):
    Path("formula.csv").write_text("user,item\n1,=A1\n")
    Path("lone.csv").write_text("user,item\n1,1\n")
    outcome = cli(command)
    assert (outcome.status, cause in outcome.err) == (1, True), outcome.err
    assert (hushrec.budget().runs, files()) == (0, {"formula.csv", "lone.csv"})


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("synth generator -o made.csv --epsilon 1 --scale 1 5", "Leave out --scale, --epsilon"),
        ("synth generator -o generator", "needs that file"),
        ("synth generator -o made.csv", "formula"),
        ("synth model -o made.csv", "not a generator"),
        ("recommend generator log.csv", "hushrec synth"),
        ("predict generator log.csv log.csv", "hushrec synth"),
        ("similar generator 1", "hushrec synth"),
        ("evaluate log.csv --epsilon 5 --model latent", "synth --report"),
    ],
)
def test_generators_and_models_are_not_confused(cli, ratings, command, cause):
    hushrec.synth(ratings.head(9000).rename({"item": "=1+1"}), epsilon=5, columns="user,=1+1", save="generator")
    hushrec.train("log.csv", epsilon=5, model="popular", output="model")
    outcome = cli(command)
    assert (outcome.status, cause in outcome.err) == (1, True), outcome.err
    assert files() == {"generator", "model"}


def test_a_stopped_draw_keeps_what_was_paid_for(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(drawing, "write_table", interrupt)
        assert "made.csv.generator is a generator that has been paid for" in cli(f"{USUAL} -o made.csv").err
    assert files() == {"made.csv.generator"}
    assert "has been paid for" in cli(f"{USUAL} -o made.csv").err
    assert cli("synth made.csv.generator -o made.csv").status == 0
    assert hushrec.budget().runs == 1


@pytest.mark.parametrize("moment", ["hushrec.synthesis.drawing.write", "hushrec.trust.descent.Descent._update"])
def test_a_stopped_gan_is_charged_once(cli, monkeypatch, moment):
    with monkeypatch.context() as patch:
        patch.setattr(moment, interrupt)
        assert cli(f"{USUAL} --method gan -o made.csv").status == 130
    assert cli(f"{USUAL} --method gan -o made.csv").status == 0
    assert (hushrec.budget().runs, files()) == (1, {"made.csv", "made.csv.privacy.txt"})


def test_a_run_that_names_no_item_says_that_it_was_charged(cli):
    Path("log.csv").write_text("user,item\n1,1\n")
    assert "was charged" in cli("synth log.csv --epsilon 1 -o made.csv").err
    assert (hushrec.budget().runs, files()) == (1, set())


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("taste_head", lambda a: a + 10**6),
        ("taste_head", lambda a: a[::-1]),
        ("taste_axes", lambda a: a[1:]),
        ("strengths", lambda a: a[1:]),
        ("strengths", np.negative),
        ("appeal", np.negative),
        ("lengths", np.zeros_like),
        ("stages", lambda a: a[1:]),
        ("level_shares", lambda a: a[1:]),
        ("level_shares", lambda a: np.float32(np.arange(len(a)) == len(a) - 1)),
        ("crowd", lambda a: a * 1e30),
    ],
)
def test_a_generator_whose_arrays_do_not_fit_is_refused(name, change):
    metadata, catalogue, arrays = file.read(Path(__file__).parents[1] / "formats" / "latent-ratings-2.safetensors")
    file.write("generator", metadata, catalogue, arrays | {name: np.ascontiguousarray(change(arrays[name]))})
    with pytest.raises(hushrec.InputError, match="damaged"):
        hushrec.synth("generator", output="made.csv")
