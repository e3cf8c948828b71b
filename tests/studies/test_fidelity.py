"""The report of `hushrec synth`. The noise is seeded, and bounds on draws are many standard errors wide."""

import json
from pathlib import Path

import polars as pl
import pytest

import hushrec
from hushrec.fitting import fit
from hushrec.studies import fidelity
from hushrec.synthesis import drawing

pytestmark = pytest.mark.usefixtures("seeded_noise")
OPTIONS = {"epsilon": 8, "items": range(160), "scale": (1, 5), "report": "report.html"}


def excess(linkage):
    return max(row["members"]["reidentified"] - row["outsiders"]["reidentified"] for row in linkage)


def test_a_report_alone_releases_nothing_and_spends_nothing(cli, ratings):
    ratings.write_csv("<i>.csv")
    facts = json.loads(cli("synth <i>.csv --epsilon 8 --scale 1 5 --report report.html --json").out)
    assert (hushrec.budget().runs, {path.name for path in Path().iterdir()}) == (0, {"<i>.csv", "report.html"})
    assert "items" not in facts
    page, found = Path("report.html").read_text(), facts["fidelity"]
    assert ("NOT PRIVATE" in page, "<i>" in page, "<img" in page) == (True, False, True)
    recall = {(row["model"], row["trained_on"]): row.get("recall") for row in found["utility"]}
    assert recall["popularity", "real"] < recall["topn", "synthetic"] < 1.1 * recall["topn", "real"]
    assert min(found["resemblance"][key]["correlation"] for key in ("popularity", "co_occurrence", "ratings")) > 0.6
    assert excess(found["linkage"]) < 0.05


def test_a_generator_that_copied_people_would_show(ratings, monkeypatch):
    def copied(log):
        members = log.users.filter(log.rows.starts[1:] > log.rows.starts[:-1]).to_list()
        return hushrec.read(ratings.filter(pl.col("user").is_in(members)).with_columns(user=pl.format("s{}", "user")))

    monkeypatch.setattr(fidelity, "fit", lambda recipe, log, **_: log if recipe.kind.generates else fit(recipe, log))
    monkeypatch.setattr(fidelity.drawing, "as_log", copied)
    found = hushrec.synth(ratings, **OPTIONS).fidelity
    assert excess(found.linkage) > 0.2
    assert found.resemblance["co_occurrence"]["correlation"] == pytest.approx(1)


def test_a_rating_that_the_generator_lost_shows(ratings, monkeypatch):
    def without_ones(*arguments, parts=drawing.parts, **options):
        return (part.filter(pl.col("rating") > 1) for part in parts(*arguments, **options))

    monkeypatch.setattr(drawing, "parts", without_ones)
    shares = hushrec.synth(ratings, **OPTIONS, output="made.csv").fidelity.resemblance["ratings"]
    assert (shares["levels"], shares["synthetic"][0]) == ([1, 2, 3, 4, 5], 0)
    assert shares["real"][0] == pytest.approx((ratings["rating"] == 1).mean())
    assert hushrec.budget().runs == 1


def test_a_log_with_no_likes_is_scored_on_its_ratings(ratings):
    found = hushrec.synth(ratings.with_columns(pl.col("rating").clip(1, 2)), **OPTIONS).fidelity
    assert {row["model"] for row in found.utility} == {"mf", "own_mean"}
