"""The audit finds planted faults, and most of what sound code gives away.

Each test's margin is over five deviations, so it fails by chance less than once in a million.
"""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import hushrec
from hushrec import training
from hushrec.attacks import confidence, membership, sums
from hushrec.data.histories import Histories
from hushrec.models.deep import Schedule
from hushrec.privacy import bounding, clipping, merging, noise, randomisers, sampling, selection, terms
from hushrec.trust.local.course import Course, Group


def caught(model="popular", *, sees="the noisy sums", **options):
    settings = {"epsilon": 4, "runs": 150, "confidence": 1 - 1e-6, "membership": False} | options
    result = hushrec.audit(model=model, **settings)
    bounds = {row["sees"]: row["epsilon_lower_bound"] for row in result.attacks}
    return not result.passed and result.epsilon_lower_bound >= bounds[sees] > result.epsilon


def bounded_by(monkeypatch, length_of):
    """Puts another measure of a person's length in the place of bounding's."""

    def add(total, starts, rows, values, steps):
        owners = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        scales = steps / np.maximum(length_of(owners, values, len(starts) - 1), 1)
        places = (owners, rows) if total.ndim == 3 else rows  # a table for each person, or one for all
        np.add.at(total, places, (values * scales[owners, None]).astype(total.dtype))

    monkeypatch.setattr(bounding, "_add_people", add)
    monkeypatch.setattr(bounding, "_add_apart", add)


def unmerged_length(owners, values, people):
    return np.sqrt(np.bincount(owners, np.sum(values**2, axis=1), people))


@pytest.fixture
def half_the_noise(monkeypatch):
    gaussian = noise.gaussian
    monkeypatch.setattr(noise, "gaussian", lambda shape, deviation: gaussian(shape, deviation) // 2)


@pytest.mark.usefixtures("half_the_noise")
@pytest.mark.parametrize(("model", "trust"), [("popular", "central"), ("knn", "federated")])
def test_half_the_noise(model, trust):
    assert caught(model, trust=trust)


def test_no_clipping(monkeypatch):
    bounded_by(monkeypatch, lambda owners, values, people: np.ones(people))
    assert caught()


def test_a_repeated_item_counted_twice(monkeypatch):
    bounded_by(monkeypatch, unmerged_length)
    monkeypatch.setattr(bounding.Cells, "merged", lambda cells: cells)
    assert not caught(runs=60)  # while cleaning drops repeats

    def with_twice_the_repeated(own, positions, unrated=None):
        keys = own.owners() * len(positions) + own.items
        kept = own.where((positions[own.items] >= 0) & (np.r_[-1, -1, keys[:-2]] != keys))
        return kept._replace(items=positions[kept.items])

    monkeypatch.setattr(Histories, "renumbered", with_twice_the_repeated)
    assert caught(runs=800, confidence=0.95)


@pytest.mark.parametrize("model", ["popular", "topn"])
def test_noise_reused_between_rounds(monkeypatch, model):
    """Each run has a new key, but starts the stream again for each sum."""
    key, fit = [0], training.fit

    def with_a_new_key(*arguments, **options):
        key[0] += 1
        return fit(*arguments, **options)

    monkeypatch.setattr(noise, "secure_generator", lambda: np.random.default_rng(key[0]))
    monkeypatch.setattr(training, "fit", with_a_new_key)
    monkeypatch.setattr("hushrec.studies.games.fit", with_a_new_key)
    assert caught(model, runs=100, confidence=0.999)


@pytest.mark.parametrize(("place", "trust"), [("statement", "central"), ("arrays", "local")])
def test_an_exact_count_in_the_file(monkeypatch, place, trust):
    fit = training.fit

    def telling(recipe, held, **options):
        model, histories = fit(recipe, held, **options), held.crowd.histories
        count = len(histories.items) if trust == "local" else histories.people
        if place == "statement":
            return replace(model, privacy=replace(model.privacy, estimates=[f"trained on {count}"]))
        model.scorer.arrays["base"][0] = count
        return model

    monkeypatch.setattr(training, "fit", telling)
    assert caught(sees="the model file", trust=trust, epsilon=1, runs=1)


def test_items_named_without_a_threshold(monkeypatch):
    monkeypatch.setattr(selection, "threshold", lambda sigma, slack: -math.inf)
    assert caught(sees="the model file, with no --items", runs=1)


def test_noise_that_counts_on_the_colluders(monkeypatch):
    monkeypatch.setattr(terms.Terms, "party_sigma", lambda own, table: table.sigma / math.sqrt(len(own.mergers) + 1))
    assert caught(trust="federated", mergers=3, colluders=3)


def test_uploads_without_masks(monkeypatch):
    monkeypatch.setattr(merging, "_apply_masks", lambda *_: None)
    assert caught(sees="a device's uploads", trust="federated", runs=1)


@pytest.mark.parametrize("randomiser", [randomisers.BitFlips, randomisers.PrivUnit])
def test_a_randomiser_that_spends_three_times_its_epsilon(monkeypatch, randomiser):
    monkeypatch.setattr(randomiser, "odds", property(lambda own: math.expm1(3 * own.epsilon)))
    assert caught("mf", sees="each person's report", trust="local", epsilon=2, runs=1000)


def test_people_who_answer_twice(monkeypatch):
    monkeypatch.setattr(Course, "_group", lambda own, question, share, purpose: Group(question, 0, 1))
    assert caught(sees="each person's report", trust="local", epsilon=2)


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize(("model", "fault"), [("rnn", "noise"), ("gan", "clipping")])
def test_faults_in_a_networks_steps(monkeypatch, model, fault):
    monkeypatch.setattr(Schedule, "suiting", lambda *_, **__: Schedule(1, 1.0, 1.0, 1e-5))
    if fault == "noise":
        monkeypatch.setattr(sampling, "noise_for", lambda *_: 1e-3)
    else:
        clipped = clipping.Tape.clipped
        monkeypatch.setattr(clipping.Tape, "clipped", lambda *own: {k: 50 * v for k, v in clipped(*own).items()})
    assert caught(model, epsilon=3, runs=24, confidence=0.99)


def test_popular_gives_away_most_of_its_epsilon_and_the_ledger_is_left_alone(cli, ledger):
    ledger.write_bytes(b"not even a ledger")
    done = cli("audit --model popular --epsilon 4 --runs 300 --confidence 0.999999 --json")
    result = json.loads(done.out)
    assert (done.status, result["passed"], ledger.read_bytes()) == (0, True, b"not even a ledger")
    assert 2 < result["epsilon_lower_bound"] <= 4
    assert result["attacks"][0]["accuracy"] == pytest.approx(result["most_accuracy"], abs=0.025)
    found = result["membership"]
    assert found["no_privacy"]["auc"] > 0.57  # it is 0.80, with a deviation of 0.044
    assert found["private"]["auc"] < found["most_allowed"]["auc"] + 0.02
    assert "NOT PRIVATE" in result["note"]


@pytest.mark.usefixtures("half_the_noise")
def test_a_failed_audit_exits_with_3_and_still_prints(cli):
    done = cli("audit --model popular --epsilon 4 --runs 60 --no-membership")
    assert done.status == 3
    assert "PAST THE CLAIM" in done.out


def test_no_privacy_is_shown_and_too_few_runs_are_owned_up_to(cli):
    result = json.loads(cli("audit --model mf --epsilon inf --runs 30 --no-membership --json").out)
    assert (result["epsilon"], result["attacks"][0]["accuracy"]) == ("inf", 1)
    assert "catch no fault" in " ".join(cli("audit --epsilon 4 --runs 3 --no-membership").out.split())


def test_membership_on_the_users_own_log(cli, ratings):
    ratings.write_csv("log.csv")
    done = cli("audit --model mf --scale 1 5 --epsilon 1 --runs 1 --data log.csv")
    assert all(words in done.out for words in ("half of 4,000 people", "no privacy", "raw data"))
    assert hushrec.budget().runs == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--confidence 95", "--confidence is a share"),
        ("--runs 0", "--runs must be"),
        ("--model knn --trust local", "cannot run under"),
        ("--min-rating 4", "describe --data"),
        ("--data absent.csv", "absent.csv"),
        ("--data absent.csv --no-membership", "Only the membership attack"),
    ],
)
def test_bad_options_are_refused(cli, options, words):
    done = cli(f"audit --epsilon 4 {options}")
    assert (done.status, done.out) == (1, "")
    assert words in done.err


@pytest.mark.parametrize("together", [1, 64])
def test_the_bound_on_runs_holds_however_guesses_hang_together(together):
    random = np.random.default_rng(0)
    bounds = np.array([confidence.least_mean(random.binomial(together, 0.7, 200) / together, 0.1) for _ in range(300)])
    assert np.mean(bounds > 0.7) <= 0.1
    assert np.median(bounds) > (0.67 if together > 1 else 0.58)


def test_a_guess_from_sums_does_not_depend_on_the_coin_that_it_is_of():
    random = np.random.default_rng(0)
    sights = [sums.Sight(random.normal(size=n), random.normal(size=(5, n)), 0.7) for n in (1, 20, 40, 20, 30)]
    present = random.random(5) < 0.5
    for person in range(5):
        other = sums.leads(sights, present ^ (np.arange(5) == person))
        assert other[person] == pytest.approx(-sums.leads(sights, present)[person])


def test_bounds_agree_with_closed_forms():
    exact = stats.binomtest(900, 1000, alternative="greater").proportion_ci(0.95).low
    assert confidence.least_share(900, 1000, 0.05) == pytest.approx(exact)
    assert confidence.least_mean([1.0] * 200, 0.05) == pytest.approx(0.025 ** (1 / 200), rel=1e-3)
    assert confidence.epsilon_shown(0.9, 0) == pytest.approx(math.log(9))
    assert confidence.epsilon_shown(stats.norm.cdf(0.5), 1e-5) == pytest.approx(4.377, abs=1e-3)
    assert confidence.epsilon_shown(0.5, 1e-7) == confidence.epsilon_shown(0.5, 0) == 0


def test_auc_agrees_with_mann_and_whitney():
    random = np.random.default_rng(0)
    members = random.random(500) < 0.5
    scores = np.round(random.normal(members, 1))
    expected = stats.mannwhitneyu(scores[members], scores[~members]).statistic / members.sum() / (~members).sum()
    assert membership.success(scores, members)["auc"] == pytest.approx(expected)
