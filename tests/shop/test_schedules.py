"""Plans, caps for each period, and the record of runs."""

import hashlib
import json
import math
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm

import hushrec
from hushrec import BudgetError, InputError
from hushrec.privacy.accounting import Cost
from hushrec.privacy.ledger import Details, Ledger
from hushrec.privacy.periods import Calendar, Run, Window

FORMATS = Path(__file__).parents[1] / "formats"
DAY = 86_400
JANUARY, FEBRUARY = {"since": "2024-01", "until": "2024-02"}, {"since": "2024-02-01", "until": date(2024, 3, 1)}


def mu_of(epsilon, delta=0.9e-7):
    """Balle and Wang's curve, by SciPy alone."""
    return brentq(
        lambda m: norm.cdf(m / 2 - epsilon / m) - math.exp(epsilon) * norm.cdf(-m / 2 - epsilon / m) - delta, 1e-4, 50
    )


def charge(epsilon, since=None, until=None, **cost):
    ends = (end and datetime.fromisoformat(end).replace(tzinfo=UTC).timestamp() for end in (since, until))
    return Ledger().charge(Cost.gaussian(epsilon, 1e-7, **cost), "topn", "central", Details(Window(*ends)))


@pytest.mark.parametrize(("plan", "sizes"), [(12, [1] * 12), ("weekly", [1] * 52), ("3,1,1", [3, 1, 1]), (1, [1])])
def test_a_plan_divides_what_is_left_and_all_of_it_is_admitted(plan, sizes):
    hushrec.budget(cap=5)
    charge(2)
    epsilons, left = hushrec.budget(plan=plan).plan, mu_of(5) ** 2 - mu_of(2) ** 2
    assert [mu_of(each) ** 2 for each in epsilons] == pytest.approx([left * s / sum(sizes) for s in sizes], rel=2e-3)
    for epsilon in epsilons:
        charge(epsilon)
    with pytest.raises(BudgetError):
        charge(0.3)


def test_the_plan_is_printed_as_options_and_spends_nothing(cli):
    printed = cli("budget --cap 5 --delta 1e-5 --plan monthly").out
    assert f"12 runs, each with --epsilon {hushrec.budget(plan=12).plan[0]} --delta 1e-05" in printed
    facts = json.loads(cli("budget --plan 2,1 --json").out)
    assert (facts["runs"], len(facts["plan"])) == (0, 2)
    assert hushrec.budget("pure", new=True, cap=6, delta=0, plan=4).plan == [1.5] * 4


@pytest.mark.parametrize("plan", ["0", "-1", "1.5", "often", "1,0", "1,nan", "1,,1", "10001", "9" * 30])
def test_a_bad_plan_is_refused_before_a_ledger_is_made(cli, plan):
    assert "--plan takes" in cli(f"budget --new --ledger new --cap 5 --plan={plan}").err
    assert not Path("new").exists()


def test_a_plan_needs_a_cap_with_room():
    with pytest.raises(BudgetError, match="has none"):
        hushrec.budget(plan=3)
    hushrec.budget(cap=1)
    charge(1)
    with pytest.raises(BudgetError, match="Too little"):
        hushrec.budget(plan=3)
    with pytest.raises(BudgetError, match="Too little"):
        hushrec.budget(cap=9, plan=[1e8, 1e-8])
    assert hushrec.budget().cap == 1


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(-2 * 10**9, 4 * 10**9), st.sampled_from(["day", "week", "month", "quarter", "year"]))
def test_periods_are_those_of_pandas(seconds, period):
    theirs = pd.Timestamp(seconds, unit="s").to_period(period[0].upper())
    ends = theirs.start_time.timestamp(), (theirs + 1).start_time.timestamp()
    assert Calendar(period).around(seconds) == Window(*ends)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 12), st.floats(0.1, 2)), min_size=1, max_size=8))
def test_the_dearest_period_is_found(spans):
    """Day 4 is a Monday."""
    runs = [Run(Cost.of_releases(size, 1e-7), Window(DAY * a, DAY * (a + days))) for a, days, size in spans]
    weeks = [{(day - 4) // 7 for day in range(a, a + days)} for a, days, _ in spans]
    loads = [
        sum(s[2] * (4 if len(w) > 1 else 1) for s, w in zip(spans, weeks, strict=True) if k in w) for k in range(-1, 9)
    ]
    found = Calendar("week").costs(runs).values()
    assert max(sum(cost.mu_squared for cost in costs) for costs in found) == pytest.approx(max(loads))


def test_each_period_has_the_cap_anew_and_the_total_still_grows():
    hushrec.budget(cap=2, period="month")
    for month in range(1, 12):
        balance = charge(2, f"2024-{month:02}-01", f"2024-{month + 1:02}-01")
    assert (balance.epsilon_spent_in_a_period, balance.epsilon_left) == (pytest.approx(2), 0)
    assert mu_of(balance.epsilon_spent) == pytest.approx(11**0.5 * mu_of(2))
    with pytest.raises(BudgetError, match="the rows from 2024-03-01 and before 2024-04-01"):
        charge(0.1, "2024-03-30", "2024-03-31")
    with pytest.raises(BudgetError, match="--since and --until"):
        charge(0.1, "2025-01-01")
    assert hushrec.budget(cap=3).period == "month"
    assert hushrec.budget(plan="weekly").plan == hushrec.budget("other", new=True, cap=3, plan=6).plan
    with pytest.raises(BudgetError, match="past a cap"):
        hushrec.budget(cap=3, period="none")


def test_a_run_over_two_periods_costs_twice_the_mu_in_each():
    hushrec.budget(cap=2, period="month")
    for refused in ({"epsilon": 1.1}, {"epsilon": 0.1, "needs_slack": True}):
        with pytest.raises(BudgetError, match="more than one month"):
            charge(since="2024-01-15", until="2024-02-15", **refused)
    assert mu_of(charge(0.9, "2024-01-15", "2024-02-15").epsilon_spent_in_a_period) == pytest.approx(2 * mu_of(0.9))
    with pytest.raises(BudgetError):
        charge(1, "2024-02-20", "2024-02-21")
    charge(2, "2024-03-01", "2024-04-01")


def test_a_run_on_all_times_counts_in_every_period():
    charge(0.5)
    left = hushrec.budget(cap=2, period="year").epsilon_left
    assert mu_of(left) ** 2 == pytest.approx(mu_of(2) ** 2 - 4 * mu_of(0.5) ** 2, rel=2e-3)
    with pytest.raises(BudgetError):
        charge(2, "2030-01-01", "2030-02-01")


def test_the_statement_names_the_weaker_unit_and_the_total_for_a_person(ratings, films):
    hushrec.budget(cap=3, period="month")
    first = hushrec.train(ratings, epsilon=3, items=films, **JANUARY)
    hushrec.train(ratings, epsilon=3, from_=first, output="model", **FEBRUARY)
    facts, text = hushrec.load("model").inspect(), " ".join(str(hushrec.load("model").privacy).split())
    assert (facts["unit"], facts["epsilon"]) == ("person in a month", 3)
    assert mu_of(facts["person_epsilon"]) == pytest.approx(2**0.5 * mu_of(3), rel=1e-3)
    assert "one person's rows in one month" in text
    assert (
        f"For a whole person, this model and all earlier runs on its ledger total epsilon {facts['person_epsilon']}"
        in text
    )


def test_the_statement_of_a_run_over_two_periods_has_the_doubled_mu(ratings, films):
    hushrec.budget(cap=3, period="month")
    model = hushrec.train(ratings, epsilon=1, items=films, since="2024-01", until="2024-03")
    assert mu_of(model.privacy.epsilon) == pytest.approx(2 * mu_of(1), rel=1e-3)


def test_the_total_for_a_person_has_the_runs_of_both_the_model_and_the_ledger(ratings, films):
    elsewhere = hushrec.budget("elsewhere", new=True).ledger
    listed, chosen = (hushrec.train(ratings, epsilon=1, items=items, ledger=elsewhere) for items in (films, None))
    hushrec.budget(cap=9, period="month")
    charge(2, "2023-01-01", "2023-02-01")
    total = hushrec.train(ratings, epsilon=3, from_=listed, **JANUARY).privacy.person_epsilon
    assert mu_of(total) ** 2 == pytest.approx(sum(mu_of(each) ** 2 for each in (1, 2, 3)), rel=1e-3)
    assert hushrec.train(ratings, epsilon=3, from_=chosen, **JANUARY).privacy.unit == "person"


def test_pure_runs_add_their_epsilons_in_the_total_for_a_person(ratings, films):
    hushrec.budget(cap=3, period="day")
    for day in range(60):
        Ledger().charge(
            Cost.pure(0.2), "popular", "local", Details(Window(*(DAY * (19_000 + day + k) for k in (0, 1))))
        )
    model = hushrec.train(
        ratings, model="popular", trust="local", epsilon=0.2, items=films, since="2024-01-01", until="2024-01-02"
    )
    assert (model.privacy.person_epsilon, model.privacy.delta) == (12.2, 0)


@pytest.mark.parametrize("ends", [(20240101, 20250101), (202401, 202501)])
def test_dates_in_digits_do_not_pass_for_one_period(ratings, films, ends):
    hushrec.budget(cap=1, period="month")
    log = ratings.with_columns(timestamp=ends[0] + ratings["user"] % 12)
    with pytest.raises(hushrec.HushrecError):
        hushrec.train(log, epsilon=1, items=films, since=ends[0], until=ends[1])
    assert hushrec.budget().runs == 0


def test_runs_that_differ_in_joining_ids_are_remarked_on(ratings):
    warnings = [hushrec.train(ratings, epsilon=1, identities=ids).privacy.warnings for ids in ({1: "a"}, None)]
    assert ["did not join ids" in " ".join(each) for each in warnings] == [False, True]


def test_a_window_alone_keeps_the_whole_person(ratings):
    model = hushrec.train(ratings, epsilon=3, **JANUARY)
    assert model.inspect()["unit"] == "person"
    assert "from 2024-01-01 and before 2024-02-01" in str(model.privacy)


def test_the_export_has_each_runs_time_settings_and_hash(cli, ratings, films):
    ratings.write_csv("=log;=1.csv")
    films.write_csv("items.csv")
    cli("train =log;=1.csv -o first --epsilon 1 --items items.csv --model mf --scale 1 5 --until 2024-06")
    cli("catalogue first --items items.csv -o changed")
    cli("train =log;=1.csv -o second --epsilon 2 --from changed")
    cli("synth =log;=1.csv --save generator --epsilon 1")
    rows = cli("budget --export").rows
    hashes = [hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in ("first", "second", "generator")]
    assert [row["model_sha256"] for row in rows] == hashes
    assert [(row["run"], row["model"], row["epsilon"], row["until"]) for row in rows[:2]] == [
        ("1", "mf", "1.0", "2024-06-01"),
        ("2", "mf", "2.0", ""),
    ]
    assert abs((datetime.now(UTC) - datetime.fromisoformat(rows[0]["time"])).total_seconds()) < 3600
    settings = json.loads(rows[1]["settings"])
    assert (settings["data"], settings["scale"], settings["from"]) == ("=log;=1.csv", [1, 5], hashes[0])
    assert hushrec.load("changed").inspect()["trained_as"] == hashes[0]
    assert json.loads(cli("budget --export runs.xlsx --json").out)["records"][1]["settings"] == settings
    assert pd.read_excel("runs.xlsx", engine="calamine")["model_sha256"].to_list() == hashes


def test_the_export_never_replaces_the_ledger_or_a_model(ledger):
    with pytest.raises(InputError):
        hushrec.budget(export=ledger)
    shutil.copy(FORMATS / "topn-3.safetensors", "model")
    with pytest.raises(InputError, match="it is a model"):
        hushrec.budget(export="model")
    assert hushrec.budget(export=True).records == []


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_ledger_is_not_changed_by_reading_and_keeps_its_runs_when_written(version):
    shutil.copy(FORMATS / f"ledger-{version}.sqlite", "ledger")
    before = hushrec.budget("ledger", export=True)
    assert Path("ledger").read_bytes() == (FORMATS / f"ledger-{version}.sqlite").read_bytes()
    after = hushrec.budget("ledger", cap=20, export=True)
    assert (after.records, after.epsilon_spent, len(after.records)) == (before.records, before.epsilon_spent, 3)


def test_an_earlier_ledger_that_is_read_only_opens(monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda address, **more: connect(address.replace("=rw", "=ro"), **more))
    assert hushrec.budget(FORMATS / "ledger-2.sqlite").runs == 3


def test_a_stored_ledger_keeps_its_periods():
    shutil.copy(FORMATS / "ledger-3.sqlite", "ledger")
    account = hushrec.budget("ledger", export=True)
    assert (account.runs, account.cap, account.period, account.epsilon_spent_in_a_period) == (
        4,
        8,
        "quarter",
        pytest.approx(7.402, abs=1e-3),
    )
    assert account.records[1].model_sha256 == hashlib.sha256((FORMATS / "topn-3.safetensors").read_bytes()).hexdigest()


@pytest.mark.parametrize(
    "edit", ["UPDATE details SET until = until - 9", "UPDATE period SET name = 'day'", "DELETE FROM details"]
)
def test_an_edited_window_or_period_is_noticed(ledger, edit):
    hushrec.budget(cap=2, period="month")
    charge(1, "2024-01-01", "2024-02-01")
    with closing(sqlite3.connect(ledger)) as database, database:
        database.execute(edit)
    with pytest.raises(BudgetError, match="altered"):
        hushrec.budget()
