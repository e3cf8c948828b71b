import base64
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import hushrec
from hushrec.data.generated import film_ratings
from hushrec.studies import peers

LOG = film_ratings(300, 80, mean_length=40)


def test_json_has_a_row_for_each_policy_kind_and_rate_and_the_page_stands_alone(cli):
    LOG.write_csv("<b>.csv")
    facts = json.loads(cli("peer experiment <b>.csv --scale 1 5 --json -o report.html").out)
    rows = pl.DataFrame(facts["rows"])
    assert rows.select("policy", "target", "rate").n_unique() == len(rows) == 5 * 3 * 10
    assert rows["rate"].unique().sort().to_list() == [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
    assert set(rows.filter(rate=0)["mae"]) == {facts["no_obfuscation"]}
    assert facts["no_obfuscation"] < min(facts["own_mean"], rows.filter(rate=0.9, target="all")["mae"].min())
    first, *_, last = facts["randomised_response"]
    assert first["epsilon_profile"] == first["epsilon_per_item"] * facts["items"]
    assert first["mae"] > last["mae"] == pytest.approx(facts["no_obfuscation"], abs=0.005)

    page = Path("report.html").read_text()
    assert "NOT PRIVATE" in page
    assert "&lt;b&gt;.csv" in page
    assert not re.search(r"<b>|<script|https?:", page)
    charts = [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]*)', page)]
    labels = [" ".join(chart.itertext()) for chart in charts]
    assert ["own mean" in label for label in labels] == [True, True]
    assert "for the whole profile" in labels[1]


def test_with_nothing_shown_a_prediction_is_the_askers_true_mean(monkeypatch):
    monkeypatch.setattr(peers, "RATES", [0.0, 1.0])
    result = hushrec.peer_experiment(LOG, scale=(1, 5))
    assert result.curve("positive", "all")[1] == pytest.approx(result.own_mean)


def test_ratings_with_nothing_to_learn_gain_nothing():
    """Hidden ratings that leaked into the profiles would show here."""
    noise = LOG.with_columns(rating=np.random.default_rng(0).integers(1, 11, len(LOG)) / 2)
    result = hushrec.peer_experiment(noise, scale=(0.5, 5))
    assert min(row["mae"] for row in result.rows) > 0.98 * result.own_mean


@pytest.mark.parametrize(
    ("log", "options", "cause"),
    [
        (LOG.drop("rating"), {}, "too few"),
        (LOG.filter(user=1), {}, "too few"),
        (LOG, {"scale": (1, 4)}, "off the scale"),
        (LOG, {"step": 0.3}, "--step"),
        (LOG, {"step": 0}, "--step"),
        (LOG, {"k": 0}, "-k"),
    ],
)
def test_bad_input_is_refused(log, options, cause):
    with pytest.raises(hushrec.InputError, match=cause):
        hushrec.peer_experiment(log, **{"scale": (1, 5)} | options)


def test_movielens_100k_is_predicted_as_well_as_in_the_literature(raw, monkeypatch):
    monkeypatch.setattr(peers, "RATES", [0.0, 0.9])
    assert hushrec.peer_experiment(raw / "ml-100k" / "u.data", scale=(1, 5)).no_obfuscation <= 0.75
