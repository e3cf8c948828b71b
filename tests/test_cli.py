import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import hushrec

pytestmark = pytest.mark.usefixtures("seeded_noise")
TRAIN = "train log.csv -o model --epsilon 5"


@pytest.fixture(autouse=True)
def _files(ledger, ratings, films):
    ratings.write_csv("log.csv")
    ratings.select("user", "item").write_csv("clicks.csv")
    ratings.filter(pl.col("user") < 3).write_csv("history.csv")
    films.write_csv("items.csv")


def test_train_then_every_way_of_asking(cli):
    trained = cli(f"{TRAIN} --items items.csv --model mf --scale 1 5")
    assert trained.status == 0
    for words in ("Each person", "column 'user'", "epsilon 5 and delta 1e-07", "160 items", "% on", "1 run"):
        assert words in " ".join(trained.out.split())
    model = hushrec.load("model")
    expected = {
        "recommend model history.csv -n 4": model.recommend("history.csv", 4).drop("title"),
        "predict model history.csv history.csv": model.predict("history.csv", "history.csv"),
        "similar model 8 -n 3": model.similar("8", 3).drop("title"),
    }
    for command, table in expected.items():
        assert cli(command).out == table.write_csv()
        assert cli(f"{command} -o out.csv").out == ""
        assert Path("out.csv").read_text() == table.write_csv()
    facts = json.loads(cli("inspect model --json").out)
    assert [facts[key] for key in ("model", "trust", "epsilon", "delta", "unit")] == [
        "mf",
        "central",
        5,
        1e-7,
        "person",
    ]
    assert facts["items"] == sorted(map(str, range(160)))
    assert json.loads(cli("budget --json").out).items() >= {"epsilon_spent": 5, "cap": None, "runs": 1}.items()


def test_filters_reasons_and_parquet(cli):
    cli(f"{TRAIN} --items items.csv")
    Path("only.txt").write_text("150\n151\n152\n")
    Path("not.txt").write_text("151\n")
    rows = cli("recommend model history.csv --only only.txt --exclude not.txt --explain").rows
    assert {row["item"] for row in rows} == {"150", "152"}
    assert list(rows[0]) == ["user", "item", "rank", "score", "because_1", "because_2", "because_3"]
    cli("recommend model log.csv -o out.parquet")
    assert pl.read_parquet("out.parquet").equals(hushrec.load("model").recommend("log.csv"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nothing.csv -o model --epsilon 5", "nothing.csv"),
        ("train items.csv -o model --epsilon 5", "no user column"),
        ("train log.csv -o model", "--epsilon"),
        ("train log.csv -o model --epsilon 0", "--epsilon"),
        ("train log.csv -o model --epsilon nan", "--epsilon"),
        ("train log.csv -o nowhere/model --epsilon 5", "Cannot write nowhere/model"),
        ("train log.csv -o . --epsilon 5", "folder"),
        ("train log.csv -o /dev/null --epsilon 5", "device"),
        ("train log.csv -o log.csv --epsilon 5", "needs that file"),
        ("train log.csv -o {ledger} --epsilon 5", "needs that file"),
        ("train clicks.csv -o model --epsilon 5 --model mf --scale 1 5", "no rating column"),
        (f"{TRAIN} --delta 0.5", "--delta"),
        (f"{TRAIN} --model mf", "--scale"),
        (f"{TRAIN} --model svd", "one of topn, mf, popular"),
        (f"{TRAIN} --trust nobody", "--trust"),
        (f"{TRAIN} --scale 5 1", "lowest rating"),
        (f"{TRAIN} --scale 1 4", "the rating 5 is off the scale"),
        (f"{TRAIN} --min-rating 6", "reaches"),
        (f"{TRAIN} --scale 0 10", "reaches"),
        (f"{TRAIN} --items nothing.csv", "nothing.csv"),
        (f"{TRAIN} --items log.csv", "not a list of items"),
        (f"{TRAIN} --ledger nothing", "budget --new"),
        (f"{TRAIN} --ledger=", "is empty"),
        ("similar nothing 1 -o {ledger}", "such as a ledger"),
        ("recommend log.csv history.csv", "not a hushrec model"),
        ("inspect nothing", "no model file"),
        ("budget --cap -1", "--cap"),
    ],
)
def test_bad_input_is_named_and_costs_nothing(cli, ledger, command, message):
    before = sorted(os.listdir())
    outcome = cli(command.format(ledger=ledger))
    assert outcome.status != 0
    assert message in outcome.err
    assert (hushrec.budget().runs, sorted(os.listdir()), outcome.out) == (0, before, "")


def test_a_rating_off_the_scale_is_found_by_its_line(cli):
    Path("log.csv").write_text("user,item,rating\nb,2,3\n\nb,1,0\na,1,9\n")
    assert "log.csv, line 4: the rating 0" in cli(f"{TRAIN} --scale 1 5").err
    assert "log.csv, line 5: the rating 9" in cli(f"{TRAIN} --scale 1 5 --unrated 0").err


def test_no_privacy_is_said_everywhere(cli):
    for command in ("train log.csv -o model --epsilon inf", "inspect model", "recommend model history.csv", "budget"):
        outcome = cli(command)
        assert "NOT PRIVATE" in outcome.out + outcome.err
    assert json.loads(cli("inspect model --json").out).items() >= {"epsilon": "inf", "private": False}.items()


def test_the_statement_says_what_is_left(cli):
    cli("budget --cap 8")
    assert json.loads(cli(f"{TRAIN} --json").out)["budget"]["epsilon_left"] == pytest.approx(5.767)
    assert "would exceed the cap" in cli("train log.csv -o model --epsilon 6").err


def test_an_id_that_a_spreadsheet_would_run_is_not_written_to_csv(cli):
    cli(TRAIN)
    Path("history.csv").write_text("user,item\n-5,1\n=1+1,1\n")
    assert "'=1+1'" in cli("recommend model history.csv -o out.csv").err
    assert not Path("out.csv").exists()
    assert cli("recommend model history.csv -o out.parquet").status == 0


def test_a_terminal_gets_a_table_with_titles_as_plain_text(films, cli):
    pty = pytest.importorskip("pty")
    films.with_columns(title=pl.format("[red]\x1b]0;{}", "title")).write_csv("items.csv")
    cli(f"{TRAIN} --items items.csv")
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-m", "hushrec", "similar", "model", "8", "-n", "2"], stdout=terminal, check=True)
    os.close(terminal)
    assert "[red]?]0;Western no." in os.read(screen, 10_000).decode()
    os.close(screen)


def test_a_closed_pipe_ends_quietly(cli):
    cli(TRAIN)
    command = f"{sys.executable} -m hushrec recommend model log.csv | head -n 1"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.stdout == "user,item,rank,score\n"
    assert [line[:34] for line in done.stderr.splitlines()] == ["log.csv: user is the column 'user'"]


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hushrec", "--help"], capture_output=True
    ).stderr
    assert b"argparse" in imports
    assert not any(name in imports for name in (b"numpy", b"polars", b"numba"))


def test_the_demo_leaves_the_users_ledger_alone(cli):
    outcome = cli("demo")
    assert "Privacy statement" in outcome.out
    assert "Western no." in outcome.out.partition("recommended")[2]
    assert hushrec.budget().runs == 0
