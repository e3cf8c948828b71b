"""`--memory`, so small that a test's log makes dozens of shards, beside the same run in memory."""

import errno
import io
import math
import os
import stat
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kinds import kinds_under, options_of
from parts import assert_bounded_once, assert_same_model, write_parts
from polars.testing import assert_frame_equal

import hushrec
from hushrec.data.ids import clean_id
from hushrec.privacy import noise
from hushrec.shards import dealing, merging, spill
from hushrec.shards.buckets import BUCKETS, buckets_of, buckets_of_cells
from hushrec.shards.choosing import bytes_in
from hushrec.trust import central

pytestmark = pytest.mark.usefixtures("few_steps")
SMALL = {"memory": "20MB"}
EXACT = {"epsilon": math.inf}


@pytest.fixture(scope="module")
def repeats(ratings):
    """With items rated again, some at the same time."""
    again = ratings.sample(5000, seed=1).with_columns(rating=6 - pl.col("rating"))
    return pl.concat([ratings, again.with_columns(pl.col("timestamp") + pl.col("item") % 3 - 1)])


@pytest.fixture(scope="module")
def model(ratings, films):
    return hushrec.train(ratings, items=films, scale=(1, 5), model="mf", **EXACT, ledger=os.environ["HUSHREC_LEDGER"])


@pytest.mark.parametrize("kind", kinds_under("central"))
def test_every_model_is_the_same_as_in_memory(kind, repeats, films):
    write_parts(repeats, "log")
    options = options_of(kind) | EXACT | ({"items": films[10:]} if kind.randomises or kind.predicts_ratings else {})
    if kind.reads_attributes:
        options["people"] = pl.DataFrame({"user": range(3000), "age": np.arange(3000) % 50})
    assert_same_model(hushrec.train("log", **options, **SMALL), hushrec.train("log", **options))


@pytest.mark.parametrize("kind", ["csv", "ndjson", "one file", "frame", "log", "pipe"])
def test_every_source_gives_the_same_model(kind, repeats, monkeypatch):
    rows = write_parts(repeats.drop("timestamp"), "log", kind if kind in ("csv", "ndjson") else "csv")
    rows.write_csv("one.csv")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("one.csv").read_bytes())))
    source = {"one file": "one.csv", "frame": rows, "log": hushrec.read(rows), "pipe": "-"}.get(kind, "log")
    options = {"model": "mf", "scale": (1, 5), **EXACT}
    assert_same_model(hushrec.train(source, **options, **SMALL), hushrec.train(rows, **options))


def test_a_person_in_several_files_is_bounded_once():
    assert_bounded_once(memory="1MB")


def test_a_shard_refuses_a_person_who_is_not_its_own(ratings, monkeypatch):
    monkeypatch.setattr(
        dealing, "buckets_of_cells", lambda cells, _: (np.arange(len(cells)) % BUCKETS).astype(np.uint16)
    )
    with pytest.raises(RuntimeError, match="wrong shard"):
        hushrec.train(ratings, epsilon=1, **SMALL)
    assert hushrec.budget().runs == 0


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.text(" \t\xa0\ufeff\x1c07.e+-é", max_size=7), min_size=1))
def test_a_cell_is_dealt_as_the_id_that_it_becomes(cells):
    ids = [clean_id(cell) for cell in cells]
    assert [clean_id(id) for id in ids] == ids
    assert buckets_of_cells(pl.Series(cells)).tolist() == [buckets_of(pl.Series([id]))[0] for id in ids]


@pytest.mark.parametrize("pattern", ["{}", "{}000000", "person-{}@example.org"])
def test_shards_are_of_about_one_size(pattern):
    counts = np.bincount(buckets_of(pl.Series(map(pattern.format, range(200_000)))) // 1024)
    assert len(counts) == 64
    assert 0.85 < counts.min() / counts.mean() < counts.max() / counts.mean() < 1.15


def test_with_the_same_noise_a_private_run_names_the_same_items(ratings, monkeypatch):
    """So noise is drawn once for a sum, and not for each shard."""
    drawn, shards, add_up = [], [], central.add_up

    def gaussian(shape, deviation):
        drawn.append((shape, deviation))
        return np.random.default_rng(0).normal(0, deviation, shape).astype(np.int64)

    monkeypatch.setattr(noise, "gaussian", gaussian)
    log = pl.concat([ratings, ratings.head(500).with_columns(item=1000 + pl.col("user"))])
    usual = hushrec.train(log, epsilon=3)
    monkeypatch.setattr(central, "add_up", lambda *arguments: shards.append(1) or add_up(*arguments))
    assert_same_model(hushrec.train(log, epsilon=3, **SMALL), usual)
    assert drawn[: len(drawn) // 2] == drawn[len(drawn) // 2 :]
    assert len(shards) > 2 * len(drawn)
    assert usual.catalogue.ids.cast(int).max() < 1000


def test_histories_are_randomised_in_shards_too(crowd, films):
    rows = pl.DataFrame({"user": crowd.rows.owners(), "item": crowd.items.ids.gather(crowd.rows.items)})
    model = hushrec.train(rows, model="perturbed", epsilon=8, items=films, memory="200MB")
    exact = hushrec.train(crowd, model="popular", min_rating=0, items=films, **EXACT)
    # Each item's error is about a fiftieth of their spread, so chance cannot bring this down.
    assert np.corrcoef(model.scorer.popularity, exact.scorer.popularity)[0, 1] > 0.9
    assert "reports used: about 150,000" in model.privacy.estimates


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("options", [{}, {"n": 40, "explain": True, "exclude": [1, 2]}, {"only": []}])
def test_lists_are_the_same_and_in_the_same_order(model, repeats, kind, options, monkeypatch):
    monkeypatch.setattr(merging, "_ROWS_A_MARK", 64)
    write_parts(repeats, "log", kind)
    parts = list(model.recommend_in_parts("log", **options, **SMALL))
    assert_frame_equal(pl.concat(parts), model.recommend("log", **options), check_exact=True)
    assert sum(part["user"].n_unique() for part in parts) == pl.concat(parts)["user"].n_unique()
    assert len(parts) > 1 or "only" in options


@pytest.mark.parametrize("history", [{1: 5, 2: 3}, [], pl.DataFrame({"user": [1], "item": ["?"], "rating": [2]})])
def test_small_histories_get_the_same_lists_and_notes(model, history, caplog):
    usual, notes = model.recommend(history, encoding="utf-8"), list(caplog.messages)
    caplog.clear()
    assert_frame_equal(model.recommend(history, memory="1GB"), usual)
    assert caplog.messages == notes


def test_attributes_are_matched_to_everyone_and_not_to_each_shard(ratings, monkeypatch):
    people = pl.DataFrame({"user": range(3000), "age": np.arange(3000) % 50})
    model, nobody = hushrec.train(ratings, model="hybrid", people=people, **EXACT), ratings.clear()
    assert_frame_equal(model.recommend(nobody, people=people, **SMALL), model.recommend(nobody, people=people))
    assert_frame_equal(model.recommend(nobody, **SMALL), model.recommend(nobody))
    monkeypatch.setattr(spill.Spill, "threads", 50)
    two = pl.DataFrame({"user": ["ann", "bob"], "item": 1})
    for use in (model.recommend, partial(hushrec.train, model="hybrid", epsilon=1)):
        with pytest.raises(hushrec.InputError, match="no user column, but there are several"):
            use(two, people={"age": 3}, **SMALL)


@pytest.mark.parametrize("row", ["7,8,nine,1", "7,8,9,1", " ,8,1,1", "7,9.78E+12,1,1", "7,8", "7,8,1,never"])
def test_a_bad_row_is_named_or_skipped_as_in_memory(row, ratings, caplog):
    write_parts(ratings, "log", "csv")
    with Path("log/part-3.csv").open("a") as file:
        file.write(f"\n{row}\n")
    options, messages = {"model": "markov", "scale": (1, 5), **EXACT}, []
    for where in ({}, SMALL):
        with pytest.raises(hushrec.InputError, match=r"part-3\.csv, line 14\d{3}") as refusal:
            hushrec.train("log", **options, **where)
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]
    assert hushrec.budget().runs == 0
    assert_same_model(*(hushrec.train("log", **options, **where, skip_bad_rows=True) for where in ({}, SMALL)))
    assert len({message for message in caplog.messages if message.startswith("Skipped 1 bad row")}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--memory 1.5", "with its unit"),
        ("--memory lots", "with its unit"),
        ("--memory 1GB --scheduler local", "not for --scheduler"),
        ("--memory 1GB --trust federated --items items.csv", "go with --trust central"),
        ("--memory 1GB --items others.csv", "None of the items"),
        ("--memory 1GB --min-rating 6", "No rating"),
    ],
)
def test_refusals_spend_nothing(cli, ratings, films, options, message):
    ratings.write_parquet("log.parquet")
    films.write_csv("items.csv")
    Path("others.csv").write_text("item\nx\n")
    outcome = cli(f"train log.parquet -o model --epsilon 1 {options}")
    assert (outcome.status, message in outcome.err, hushrec.budget().runs) == (1, True, 0)


def test_a_header_alone_is_refused():
    Path("log.csv").write_text("user,item\n")
    with pytest.raises(hushrec.InputError, match="a header but no rows"):
        hushrec.train("log.csv", epsilon=1, **SMALL)


def test_sizes():
    sizes = ("1.5GB", "1.5 g", "1500M", 1_500_000_000, "2GiB", "800mb")
    assert list(map(bytes_in, sizes)) == [15 * 10**8] * 4 + [2**31, 8 * 10**8]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("fails", [False, True])
def test_spill_files_are_private_have_no_name_and_are_closed(ratings, tmp_path, monkeypatch, fails):
    (folder := tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    seen, gaussian = [], noise.gaussian

    def spill_files():
        links = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))
        return [os.stat(link) for link in links if os.path.realpath(link).startswith(str(folder))]

    def look(*arguments):
        seen.extend(spill_files())
        if fails:
            raise KeyboardInterrupt
        return gaussian(*arguments)

    monkeypatch.setattr(noise, "gaussian", look)
    try:
        hushrec.train(ratings, epsilon=1, **SMALL)
    except KeyboardInterrupt:
        assert not spill_files()
    assert {(stat.S_IMODE(file.st_mode), file.st_nlink) for file in seen} == {(0o600, 0)}
    assert max(file.st_size for file in seen) > 8 * len(ratings)
    assert not [*folder.iterdir(), *spill_files()]
    assert not any(str(folder) in each.path for each in psutil.Process().memory_maps())


def test_a_full_disk_is_explained_and_spends_nothing(ratings, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(spill, "_aligned", full)
    with pytest.raises(hushrec.InputError, match=r"No space left.*TMPDIR"):
        hushrec.train(ratings, epsilon=1, **SMALL)
    assert hushrec.budget().runs == 0
