import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import save_file

import hushrec
from hushrec.models import file
from hushrec.models.registry import KINDS

FORMATS = Path(__file__).parents[1] / "formats"
ANSWERS = {version: json.loads((FORMATS / f"answers-{version}.json").read_text()) for version in (1, 2, 3)}


@pytest.fixture
def saved(tmp_path):
    (tmp_path / "model").write_bytes((FORMATS / "topn-1.safetensors").read_bytes())
    return tmp_path / "model"


@pytest.mark.parametrize(("version", "name"), [(version, name) for version in ANSWERS for name in ANSWERS[version]])
def test_stored_models_give_the_answers_that_they_gave(version, name):
    expected, model = ANSWERS[version][name], hushrec.load(FORMATS / f"{name}-{version}.safetensors")
    lists = model.recommend({0: 5, 8: 4, 1: 1}, 5)
    assert lists["title"].to_list() == expected["titles"]
    assert lists["score"].to_list() == pytest.approx(expected["scores"], rel=1e-4)
    assert (model.privacy.epsilon, model.privacy.delta) == (5, 0 if model.scorer.randomises else 1e-7)


@pytest.mark.parametrize("name", ["latent-likes", "latent-ratings", "gan-likes", "gan-ratings"])
def test_stored_generators_give_the_kind_of_people_that_they_gave(name):
    """Bounds are over ten standard errors from what was measured. By chance, an eighth of steps keep to a genre."""
    rows = hushrec.synth(FORMATS / f"{name}-2.safetensors").frame(20_000)
    assert rows.columns == ["shopper", "film", *["stars"] * ("ratings" in name), "when"]
    assert rows.select((pl.col("film") % 8 == (pl.col("film") % 8).shift().over("shopper")).mean()).item() > 0.18
    assert (rows["film"] < 40).mean() > 0.35


def test_every_kind_of_model_has_a_stored_sample():
    assert {type(hushrec.load(path).scorer) for path in FORMATS.glob("*.safetensors")} == set(KINDS)


def test_a_model_of_format_2_gives_the_answers_that_it_gave():
    model = hushrec.load(FORMATS / "topn-2.safetensors")
    lists = model.recommend({0: 5, 8: 4}, 3)
    assert lists["item"].to_list() == [16, 24, 32]
    assert lists["score"].to_list() == pytest.approx([0.437939, 0.422251, 0.29108], rel=1e-4)
    assert model.inspect()["parties"] == {"kind": "simulated", "mergers": 3, "colluders": 2}


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_ledger_keeps_its_runs_and_cap(tmp_path, version):
    (tmp_path / "ledger").write_bytes((FORMATS / f"ledger-{version}.sqlite").read_bytes())
    balance = hushrec.budget("ledger")
    assert (balance.runs, balance.cap, balance.epsilon_spent) == (3, 10, pytest.approx(9.357, abs=1e-3))
    with pytest.raises(hushrec.BudgetError):
        hushrec.train(pl.DataFrame({"user": [1], "item": [1]}), epsilon=5, ledger="ledger")


def test_any_cut_or_changed_byte_is_refused(saved):
    whole, random = saved.read_bytes(), np.random.default_rng(0)
    for place in [0, 7, 8, len(whole) - 1, *random.integers(len(whole), size=200)]:
        changed = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        for content in (whole[:place], changed):
            saved.write_bytes(content)
            with pytest.raises(hushrec.InputError, match=r"damaged|newer"):
                hushrec.load(saved)


def test_another_safetensors_file_is_refused():
    save_file({"weights": np.zeros(3)}, "other")
    with pytest.raises(hushrec.InputError, match="not a hushrec model"):
        hushrec.load("other")


def test_a_newer_format_is_refused(saved):
    metadata, catalogue, arrays = file.read(saved)
    file.write(saved, metadata | {"format": file.FORMAT_VERSION + 1}, catalogue, arrays)
    with pytest.raises(hushrec.InputError, match="newer"):
        hushrec.load(saved)


@pytest.mark.parametrize(
    ("name", "change"), [("head", lambda a: a + 10**6), ("factors", lambda a: a[1:]), ("base", lambda a: a * np.nan)]
)
def test_arrays_that_do_not_fit_are_refused_even_with_a_right_checksum(saved, name, change):
    metadata, catalogue, arrays = file.read(saved)
    file.write(saved, metadata, catalogue, arrays | {name: change(arrays[name])})
    with pytest.raises(hushrec.InputError, match="the array"):
        hushrec.load(saved)


@pytest.mark.parametrize(
    ("sample", "name", "change"),
    [
        *(
            ("knn-topn", "neighbours", change)
            for change in (lambda a: a + 1, lambda a: a - 1, lambda a: a[:, 1:], np.ravel)
        ),
        ("knn-ratings", "similarities", lambda a: a[1:]),
        ("knn-ratings", "similarities", lambda a: a * np.nan),
        ("bloom", "ranked", lambda a: a + 10**6),
        ("bloom", "base", lambda a: a[1:]),
    ],
)
def test_neighbours_and_rankings_that_do_not_fit_are_refused(sample, name, change):
    metadata, catalogue, arrays = file.read(FORMATS / f"{sample}-2.safetensors")
    file.write("model", metadata, catalogue, arrays | {name: np.ascontiguousarray(change(arrays[name]))})
    with pytest.raises(hushrec.InputError, match="damaged"):
        hushrec.load("model")


def test_a_model_that_a_later_release_added_asks_for_an_upgrade(saved):
    metadata, catalogue, arrays = file.read(saved)
    file.write(saved, metadata | {"model": "later"}, catalogue, arrays)
    with pytest.raises(hushrec.InputError, match="Upgrade"):
        hushrec.load(saved)


@pytest.mark.parametrize(
    ("part", "change"),
    [
        (0, {"scale": ["a", "b"]}),
        (0, {"unrated": "x"}),
        (1, {"titles": ["one"]}),
        (1, {"ids": ["same"] * 160}),
        (2, {"head": np.zeros(0, np.int32), "inputs": np.zeros((0, 3)), "factors": np.zeros((0, 10**6))}),
        *(("privacy", change) for change in ({"epsilon": 10**400}, {"trust": "x"}, {"shares": 1}, {"parties": {}})),
    ],
)
def test_metadata_that_does_not_fit_is_refused_even_with_a_right_checksum(saved, part, change):
    parts = file.read(saved)
    (parts[0][part] if part == "privacy" else parts[part]).update(change)
    file.write(saved, *parts)
    with pytest.raises(hushrec.InputError, match="damaged"):
        hushrec.load(saved)
