"""`hushrec compare`: its figures against `evaluate`'s and closed forms, its advice, and its page in a real Chromium."""

import json
import math
import shlex
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from browser import PHONE, chromium, fits_its_width, visit
from scipy import stats

import hushrec
from hushrec.cli.main import main
from hushrec.data.generated import film_ratings
from hushrec.evaluation.bench import Result
from hushrec.privacy.accounting import Cost
from hushrec.studies.comparison import trials
from hushrec.studies.comparison.tallies import Tally

pytestmark = pytest.mark.usefixtures("seeded_noise")
MARKUP = "<img src=x onerror=alert(1)> $x$ \x01"
QUICK = {"trust": "central", "runs": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("compare")


@pytest.fixture(scope="module")
def found(ratings, folder, seeded_noise):
    """One person in 25 has the others' tastes turned round, and items that few others have."""
    odd = pl.col("user") % 25 == 0
    log = ratings.with_columns(item=pl.when(odd).then(pl.col("item") + 160).otherwise("item"))
    log.write_csv(folder / "it's <b>a log.csv")
    people = pl.DataFrame({"user": range(4000)}).with_columns(
        kind=pl.when(odd).then(pl.lit(MARKUP)).otherwise(pl.lit("usual")),
        die=pl.col("user") // 25 % 4,
        age=pl.col("user") % 61,
    )
    return hushrec.compare(
        folder / "it's <b>a log.csv", output=folder / "report.html", epsilons=[5, 0.3, 1], people=people, runs=2
    )


def row_of(found, epsilon, **facts):
    (row,) = [r for r in found.results if r["epsilon"] == epsilon and facts.items() <= r.items()]
    return row


def test_every_way_to_spend_and_every_trust_is_measured(found):
    ran = {(row["spent_on"], row["trust"], row["items"]) for row in found.results}
    assert ran == {
        *((way, "central", "private") for way in ("training", "sketch", "generator")),
        *(("training", trust, "borrowed") for trust in ("central", "federated", "local")),
        ("data", "central", "borrowed"),
    }
    assert {row["model"] for row in found.not_run} == {"markov", "rnn", "gru", "transformer", "hybrid", "gan"}
    private = [row_of(found, epsilon, model="topn", items="private")["recall"] for epsilon in (0.3, 1, 5)]
    assert private == sorted(private)
    assert found.baselines["popularity"]["recall"] < private[-1] < found.baselines["no_privacy"]["recall"] + 0.01
    assert row_of(found, 5, trust="local")["kept"] < 0.2 < row_of(found, 5, trust="federated")["kept"]
    assert hushrec.budget().runs == 0


@pytest.mark.parametrize("options", [{"model": "topn"}, {"model": "mf", "scale": (1, 5)}, {"model": "markov"}])
def test_figures_with_no_noise_are_evaluates(ratings, options):
    ours = hushrec.compare(ratings, epsilons=5, n=7, **QUICK, **options)
    theirs = hushrec.evaluate(ratings, epsilon=5, n=7, **options)
    assert (ours.people_scored, ours.split) == (theirs.people, theirs.split)
    for name, figures in ours.baselines.items():
        shared = {key: figure for key, figure in theirs.results[name].items() if "tail" not in key}
        assert {key: figures[key] for key in shared} == pytest.approx(shared)
    groups = [row for row in ours.who_pays if row["by"] == "history"]
    assert sum(row["people"] for row in groups) == theirs.people
    if ours.figure == "recall":
        whole = np.average([row["no_privacy"] for row in groups], weights=[row["people"] for row in groups])
        assert whole == pytest.approx(theirs.results["no_privacy"]["recall"])


def test_an_error_bar_is_two_standard_errors_of_people_and_runs():
    random = np.random.default_rng(0)
    own, shifts = random.random(500), [0, 0.01, 0.05]
    bench = SimpleNamespace(
        owners=np.repeat(np.arange(500), 4), weights=np.full(2000, 0.25), figure_of=lambda merit: merit
    )
    first, *others = (Result({}, own, np.repeat(own + shift, 4)) for shift in shifts)
    tally, plain = Tally(bench, first), Tally(bench, first)
    assert tally.estimate() == pytest.approx((own.mean(), 2 * stats.sem(own)))  # a person's rows count as one
    for result in others:
        tally.add(result)
    assert tally.estimate().error == pytest.approx(2 * math.hypot(stats.sem(own), stats.sem(shifts)))
    assert tally.lead_over(plain) == pytest.approx((0.02, 2 * stats.sem(shifts)))


def test_the_error_of_a_cost_agrees_with_a_bootstrap():
    random = np.random.default_rng(0)
    top = random.random(800)
    own = top * random.random(800)
    bench = SimpleNamespace(owners=np.arange(800), weights=np.ones(800), figure_of=lambda merit: merit)
    cost = Tally(bench, Result({}, own, own)).cost_beside(Tally(bench, Result({}, top, top)))
    drawn = random.integers(800, size=(4000, 800))
    assert cost == pytest.approx(
        (1 - own.sum() / top.sum(), 2 * np.std(own[drawn].sum(1) / top[drawn].sum(1))), rel=0.06
    )


def test_the_odds_are_those_of_the_best_tests(found):
    for row in found.odds:
        mu, flip = math.sqrt(Cost.gaussian(row["epsilon"], 1e-7).mu_squared), 1 / (1 + math.exp(row["epsilon"]))
        assert row["sums"] == pytest.approx({"right": stats.norm(mu).sf(mu / 2), "found": stats.norm(mu).sf(2.326348)})
        best = np.interp(0.01, [0, flip, 1], [0, 1 - flip, 1])  # against randomised response
        assert row["randomised"] == pytest.approx({"right": 1 - flip, "found": best})


def test_a_small_group_that_pays_is_named_and_groups_by_chance_are_not(found):
    at = {row["group"]: row["private"][1] for row in found.who_pays if row["by"] == "attribute"}
    assert [group for group in at if at[group]["pays_more"]] == [f"kind: {MARKUP}"]
    assert sum(group.startswith("age: ") and " to " in group for group in at) == 4


def test_the_advice_is_the_least_epsilon_that_keeps_two_thirds_and_its_command_runs(found):
    advice = found.recommendation
    kept = {each: row_of(found, each, model=advice.model, items="private")["kept"] for each in found.epsilons}
    assert advice.personal
    assert advice.epsilon == min(each for each in kept if kept[each] >= 2 / 3)
    assert main(shlex.split(advice.command)[1:]) == 0
    facts = hushrec.load("model.safetensors").inspect()
    assert (facts["model"], facts["epsilon"], facts["trust"]) == (advice.model, advice.epsilon, "central")


@pytest.mark.parametrize(
    ("options", "facts"),
    [
        ("--scale 1 5 --model als --trust central --delta 1e-6", {"model": "als", "scale": (1, 5), "delta": 1e-6}),
        ("--scale 1 5 --model knn,popular --trust central", {"model": "knn", "rank": 0, "scale": None}),
        ("--model bloom --bits 256 --min-rating 4 --trust central", {"model": "bloom"}),
        ("--model topn --trust federated,central --mergers 3", {"trust": "federated"}),
    ],
)
def test_the_command_has_the_options_that_were_measured(ratings, films, cli, options, facts, no_masks):
    ratings.rename({"user": "who"}).write_csv("log.csv")
    films.write_csv("items.csv")
    done = cli(
        f"compare log.csv --columns who,item,rating --items items.csv --epsilons 8,inf --runs 1 --json {options}"
    )
    command = json.loads(done.out)["recommendation"]["command"]
    assert cli(command.removeprefix("hushrec")).status == 0
    assert facts.items() <= hushrec.load("model.safetensors").inspect().items()
    assert all(words in command for words in ("--bits 256", "--mergers 3", "--min-rating 4") if words in options)


@pytest.mark.parametrize("options", [{}, {"scale": (1, 5)}])
def test_too_few_people_are_told_not_to_train(options):
    advice = hushrec.compare(film_ratings(300, 160), epsilons=[0.05, 0.1], **QUICK, **options).recommendation
    assert (advice.command, advice.personal) == (None, False)
    assert advice.text.startswith("Do not train")


def test_where_people_have_no_tastes_it_offers_popularity():
    random = np.random.default_rng(0)
    log = pl.DataFrame({"user": np.repeat(np.arange(3000), 12), "item": random.zipf(1.3, 36_000) % 300})
    advice = hushrec.compare(log, epsilons=[2, 8], model="topn,popular", **QUICK).recommendation
    assert (advice.model, advice.epsilon, advice.personal) == ("popular", 2, False)


@pytest.mark.usefixtures("few_steps")
def test_slow_models_run_on_request(films):
    log, people = film_ratings(1500, 80, 15), pl.DataFrame({"user": range(1500), "side": np.arange(1500) % 2})
    found = hushrec.compare(log, epsilons=8, slow=True, split="next", people=people, items=films, runs=1)
    ran = {(row["model"], row["trust"]) for row in found.results}
    assert {
        ("gru", "central"),
        ("hybrid", "central"),
        ("gan", "central"),
        ("knn", "federated"),
        ("bloom", "local"),
    } <= ran
    assert found.failures == []
    assert all(words in str(found) for words in ("gru", "hybrid", "the generator: gan", "federated knn"))


@pytest.mark.parametrize(
    "spoilt", [{("knn", 2)}, {("topn", math.inf), ("knn", math.inf)}, {("topn", 2), ("topn", 8)}, None]
)
def test_a_failed_run_does_not_lose_the_rest(ratings, monkeypatch, spoilt):
    fit, jobs = trials.fit, {(model, epsilon) for model in ("topn", "knn") for epsilon in (2, 8, math.inf)}

    def failing(recipe, *arguments, **options):
        if (recipe.kind.name, recipe.cost.epsilon) in (spoilt or jobs):
            raise MemoryError("no room")
        return fit(recipe, *arguments, **options)

    monkeypatch.setattr(trials, "fit", failing)
    found = hushrec.compare(ratings, output="page.html", epsilons="2,8", model=["topn", "knn"], **QUICK)
    assert {(row["model"], row["epsilon"]) for row in found.failures} == (spoilt or jobs)
    assert {(row["model"], row["epsilon"]) for row in found.results} == jobs - (spoilt or jobs)
    assert (found.recommendation.command is None) == (spoilt is None)
    assert "Failed: MemoryError: no room" in Path("page.html").read_text()


def test_an_interruption_leaves_a_page_of_what_had_finished(ratings, monkeypatch, cli):
    fit, left = trials.fit, iter(range(2))

    def interrupted(*arguments, **options):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return fit(*arguments, **options)

    ratings.write_csv("log.csv")
    monkeypatch.setattr(trials, "fit", interrupted)
    done = cli("compare log.csv -o page.html --model topn")
    assert (done.status, "Wrote page.html" in done.err) == (130, True)
    assert all(words in Path("page.html").read_text() for words in ("interrupted", "Accuracy against epsilon"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--epsilons 1;2", "--epsilons takes"),
        ("--epsilons 0,1", "--epsilons"),
        ("--epsilons nan", "--epsilons"),
        ("--model topn,svd", "not 'svd'"),
        ("--model mf", "needs --scale"),
        ("--model mf,topn --scale 1 5", "run of its own"),
        ("--trust local", "needs --items"),
        ("--trust central --mergers 3", "go with federated"),
        ("--bits 3", "--bits"),
        ("--runs 0", "--runs"),
        ("-o log.csv", "needs that file"),
        ("--people people.csv", "Nobody in"),
        ("", "too few"),
    ],
)
def test_bad_options_are_refused_before_any_run(cli, monkeypatch, options, words):
    film_ratings(400 if options else 50, 40).write_csv("log.csv")
    Path("people.csv").write_text("user,age\nstranger,3\n")
    monkeypatch.setattr(trials.Trials, "run", None)
    done = cli(f"compare log.csv {options}")
    assert (done.status, done.out) == (1, "")
    assert words in done.err


@pytest.mark.parametrize("screen", [{"viewport": {"width": 1200, "height": 800}}, PHONE], ids=["desk", "phone"])
def test_the_page_opens_offline_with_the_same_figures_and_keeps_markup_as_text(found, folder, screen):
    with chromium() as browser, visit(browser, (folder / "report.html").as_uri(), offline=True, **screen) as page:
        assert page.locator("h1").inner_text() == "What does privacy cost on it's <b>a log.csv?"
        assert all(words in page.locator(".note").inner_text() for words in ("NOT PRIVATE", "use of the data"))
        assert page.locator("h2").all_inner_texts() == [
            *("Recommendation", "Accuracy against epsilon", "Where to spend it", "Whom to trust", "Who pays"),
            *("An attacker's odds", "Not measured"),
        ]
        page.locator("pre").click()
        assert page.evaluate("getSelection().toString()").strip() == found.recommendation.command
        assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0)") == [True] * 4
        cells = page.locator("td").all_text_contents()
        assert all(
            f"{row['recall']:.3f} ± {row['error']:.3f}" in cells
            for row in asdict(found)["results"]
            if row["model"] != "perturbed"
        )
        assert f"kind: {MARKUP}" in cells
        assert fits_its_width(page)
        page.get_by_role("link", name="Who pays").click()
        assert page.locator("section:target h2").inner_text() == "Who pays"
