"""`train --trust federated`, for every model."""

import json
import math
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from by_hand import assert_same_arrays
from kinds import kinds_under, options_of
from parties import PUBLIC, recorded_calls

import hushrec
from hushrec.data.histories import Histories
from hushrec.models.rounds import Round, Sum
from hushrec.privacy import noise
from hushrec.privacy.accounting import Cost
from hushrec.privacy.budget import Budget
from hushrec.trust.federated import device, simulation
from hushrec.trust.federated.course import Course
from hushrec.trust.federated.federation import Federation


@pytest.fixture(params=kinds_under("federated"))
def options(request, films):
    return options_of(request.param) | {"items": films}


@pytest.fixture
def reseed(monkeypatch):
    """Stands in for the secure noise, which has no seed. Each call starts the same series again."""

    def start():
        generator = np.random.default_rng(0)
        monkeypatch.setattr(noise, "secure_generator", lambda: generator)

    start()
    return start


@pytest.fixture
def few(ratings):
    return ratings.filter(pl.col("user") < 150)


@pytest.mark.parametrize("mergers", [1, 3])
def test_without_noise_the_model_is_the_curators(few, options, mergers):
    federated = hushrec.train(few, epsilon=math.inf, trust="federated", mergers=mergers, **options)
    assert_same_arrays(federated, hushrec.train(few, epsilon=math.inf, **options))


def test_worker_processes_change_nothing(ratings, films, monkeypatch):
    monkeypatch.setattr(simulation, "thread_count", lambda: 2)
    log, options = ratings.filter(pl.col("user") < 1600), {"epsilon": math.inf, "items": films}
    assert_same_arrays(hushrec.train(log, trust="federated", **options), hushrec.train(log, **options))


def test_leaving_out_the_masks_changes_nothing(few, options, reseed, monkeypatch):
    options |= {"epsilon": 20, "trust": "federated", "dropout": 0.3}
    with_masks, run = hushrec.train(few, **options), simulation.run
    monkeypatch.setattr(simulation, "run", lambda *arguments, masks: run(*arguments, masks=False))
    reseed()
    assert_same_arrays(hushrec.train(few, **options), with_masks)


@pytest.mark.parametrize(("epsilon", "mergers", "colluders"), [(0.001, 2, 1), (5, 2, 1), (5, 3, 2), (1e6, 16, 1)])
def test_the_honest_parties_noise_is_what_was_charged(few, options, monkeypatch, ledger, epsilon, mergers, colluders):
    deviations, calls, gaussian, call = [], [], noise.gaussian, Course.call
    monkeypatch.setattr(noise, "gaussian", lambda shape, size: deviations.append(size) or gaussian(shape, size))
    monkeypatch.setattr(Course, "call", lambda *arguments: calls.append(call(*arguments)) or calls[-1])
    hushrec.train(few.head(200), epsilon=epsilon, trust="federated", mergers=mergers, colluders=colluders, **options)
    with closing(sqlite3.connect(ledger)) as database:
        [(trust, mu_squared)] = database.execute("SELECT trust, mu_squared FROM runs")
    grids = [table.steps for each in calls for _ in range(mergers + 1) for table in each.terms.tables]
    costs = (np.array(grids) / deviations) ** 2 / (mergers + 1 - colluders)
    assert trust == "federated"
    assert costs.sum() / (mergers + 1) == pytest.approx(mu_squared, rel=1e-6)
    assert mu_squared * (1 - 1e-6) < sum(each.terms.mu_squared for each in calls) <= mu_squared


def test_json_gives_what_one_device_sends(cli, few, films, monkeypatch):
    few.write_csv("log.csv")
    films.write_csv("items.csv")
    sizes, upload = {}, device.upload

    def weighed(terms, words):
        sizes.setdefault(terms.number, set()).add(len(message := upload(terms, words)))
        return message

    monkeypatch.setattr(device, "upload", weighed)
    facts = json.loads(cli("train log.csv -o model --epsilon 9 --trust federated --items items.csv --json").out)
    assert (facts["round_trips"], facts["upload_bytes"]) == (len(sizes), sum(size for [size] in sizes.values()))
    assert facts["parties"] == {"kind": "simulated", "mergers": 2, "colluders": 1}
    assert "zeros" in facts["neighbours"]
    assert "Not from whoever ran this simulation" in " ".join(cli("inspect model").out.split())


def test_dropout_leaves_out_that_share_of_devices(ratings, films, monkeypatch):
    counted, advance = [], Course.advance
    monkeypatch.setattr(Course, "advance", lambda own, readings: advance(own, counted.append(readings) or readings))
    recorded_calls(monkeypatch, ratings, model="popular", epsilon=math.inf, items=films, dropout=0.2)
    assert counted[0]["people"].values.item() == pytest.approx(3200, abs=100)


def test_evaluate_keeps_the_noise_and_draws_no_mask(ratings, films, monkeypatch, reseed):
    monkeypatch.delattr(device, "upload")
    results = hushrec.evaluate(ratings, epsilon=2, items=films, trust="federated", mergers=5, colluders=5).results
    central = hushrec.evaluate(ratings, epsilon=2, items=films).results
    assert results["private"]["recall"] < central["private"]["recall"]
    assert results["no_privacy"] == central["no_privacy"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"items": None}, "needs --items"),
        ({"mergers": 0}, "number of mergers must be"),
        ({"mergers": 2.5}, "number of mergers must be"),
        ({"colluders": 0}, "--colluders"),
        ({"colluders": 3}, "--colluders"),
        ({"dropout": 20}, "--dropout"),
        ({"dropout": math.nan}, "--dropout"),
        ({"trust": "central", "mergers": 2}, "go with --trust federated"),
        ({"trust": "nobody"}, "central, federated or local"),
    ],
)
def test_bad_options_spend_nothing(few, films, changes, cause):
    with pytest.raises(hushrec.InputError, match=cause):
        hushrec.train(few, **{"epsilon": 5, "trust": "federated", "items": films} | changes)
    assert hushrec.budget().runs == 0


@pytest.mark.parametrize("kind", ["pinned", "elected"])
@pytest.mark.parametrize("seed", range(20))
def test_lost_rounds_never_take_a_run_past_its_budget(kind, seed):
    def rounds():
        for share in (0.1, 0.2, 0.3, 0.4):
            yield Round("presence", {}, {"people": Sum(1, 1, share, "counting")})
        return "done"

    cost, random, spent = Cost.gaussian(5, 1e-7), np.random.default_rng(seed), 0.0
    course = Course(rounds(), Budget(cost), Federation(kind, 2, 1), bytes(32))
    while course.result is None:
        try:
            spent += course.call(PUBLIC[:2], 100).terms.mu_squared
        except hushrec.BudgetError:
            assert course.lost > 0
            break
        course.lose() if random.random() < 0.3 else course.advance({})
    assert 0.84 * cost.mu_squared < spent <= cost.mu_squared


def test_who_drops_out_of_a_private_run_does_not_follow_from_their_place(few, films, monkeypatch):
    """Two runs agree on 60 people's absences once in 2^60."""
    drawn, of = [], Histories.of
    monkeypatch.setattr(Histories, "of", lambda own, people: drawn.append(people[:60].tolist()) or of(own, people))
    for _ in range(2):
        hushrec.train(few, model="popular", trust="federated", epsilon=1, items=films, min_rating=4, dropout=0.5)
    assert drawn[0] != drawn[len(drawn) // 2]
