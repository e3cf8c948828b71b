"""Compare models, trust settings and budgets on one log."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np

from hushrec import defaults
from hushrec.attacks.confidence import most_accuracy, most_found
from hushrec.data.output import check_writable, replacing
from hushrec.data.paths import Place, Source, is_path
from hushrec.data.people import read_attributes
from hushrec.data.reading import Reading
from hushrec.errors import InputError
from hushrec.evaluation.bench import LEAST_SCORED, Bench, usual_length
from hushrec.evaluation.splits import split_log
from hushrec.models.model import check_length
from hushrec.options import check_whole
from hushrec.privacy.accounting import Cost, check_epsilon
from hushrec.recipe import RecipeOptions, files_among
from hushrec.reports.sections import as_text
from hushrec.studies.comparison import report
from hushrec.studies.comparison.advice import Recommendation, advise
from hushrec.studies.comparison.field import LARGE_ROWS, Field, Names
from hushrec.studies.comparison.payers import groups_of, who_pays
from hushrec.studies.comparison.trials import Trials

MOST_EPSILONS, MOST_RUNS = 12, 100
NOTE = (
    f"{defaults.RAW_FIGURES} Choosing a model or a budget by them is a use of the data too, which no ledger counts and"
    " the model's guarantee does not cover."
)
_notes = logging.getLogger("hushrec")

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Comparison:
    """`figure` names the main one in each row of `results`, `baselines` and `who_pays`: recall or rmse.

    `studied` has the model of `who_pays`, and the epsilon that the report dwells on.
    """

    recommendation: Recommendation
    figure: str
    n: int | None
    split: str
    epsilons: list[float]
    delta: float
    people: int
    people_training: int
    people_scored: int
    studied: dict[str, Any] | None
    baselines: dict[str, dict[str, Any]]
    results: Rows
    who_pays: Rows
    odds: Rows
    not_run: Rows
    failures: Rows
    interrupted: bool
    note: str = NOTE

    def __str__(self) -> str:
        return as_text(report.sections(self), self.note)


def compare(
    data: Source,
    *,
    output: Place | None = None,
    epsilons: str | float | Iterable[float] = defaults.COMPARED_EPSILONS,
    model: Names = None,
    trust: Names = None,
    slow: bool = False,
    runs: int | None = None,
    split: str | None = None,
    n: int | None = None,
    allow_seen: bool = False,
    people: Source = None,
    ledger: Place | None = None,
    **options: Unpack[RecipeOptions],
) -> Comparison:
    """Train on part of the log and score on the rest. No model leaves, so nothing is charged. `output` is a page.

    `ledger` only goes into the recommended command. If it is interrupted, the page has the runs that had finished.
    """
    if unknown := options.keys() - RecipeOptions.__annotations__.keys():
        raise TypeError(f"compare() got an unexpected keyword argument {min(unknown)!r}")
    delta = options.setdefault("delta", defaults.DELTA)
    given = {**options, "reading": Reading.among(options), "allow_seen": allow_seen or None}
    budgets, field = (
        _checked_epsilons(epsilons),
        Field(model, trust, split, slow, given),
    )
    check_length(1 if n is None else n)
    check_whole("--runs", 1 if runs is None else runs, MOST_RUNS)
    if output is not None:
        check_writable(output, filter(is_path, files_among(options, data=data, people=people).values()))
    log = field.lead.recipe.read(data)
    attributes = None if people is None else read_attributes(people, field.lead.recipe.reading, log.person_header)
    entries = field.entries(log)
    if attributes is not None and any(entry.kind.reads_attributes for entry in entries):
        log = log.with_people(attributes.people())
    n = n or usual_length(log)
    bench = Bench.suiting(field.lead.recipe, split_log(log, field.split), n, allow_seen=allow_seen)
    if bench.scored.sum() < LEAST_SCORED:
        raise InputError(f"Under {LEAST_SCORED} people would be scored, which is too few to compare anything by.")
    groups, trials, interrupted = groups_of(bench, attributes), Trials(bench, entries, budgets), False
    try:
        trials.run(runs or defaults.COMPARED_RUNS - (len(log) > LARGE_ROWS))
    except KeyboardInterrupt:
        if output is None or not trials.tallies:
            raise
        interrupted = True

    length = n if bench.figure == "recall" else None
    command = partial(field.command, sources={"data": data, "people": people, "ledger": ledger})
    recommendation, chosen = advise(trials, report.title_of(length), command)
    result = Comparison(
        recommendation=recommendation,
        figure=bench.figure,
        n=length,
        split=field.split,
        epsilons=budgets,
        delta=delta,
        people=len(log.users),
        people_training=int(np.count_nonzero(np.diff(bench.parts.train.rows.starts))),
        people_scored=int(bench.scored.sum()),
        studied=None
        if chosen is None
        else {"model": chosen.kind.name, "epsilon": recommendation.epsilon or budgets[-1]},
        baselines=_baselines(trials),
        results=_results(trials),
        who_pays=[] if chosen is None else who_pays(trials, chosen, groups),
        odds=[_odds(epsilon, delta or defaults.DELTA) for epsilon in budgets],
        not_run=list(field.left_out),
        failures=trials.failures,
        interrupted=interrupted,
    )
    if output is not None:
        with replacing(output) as file:
            file.write(report.report(result, log.name if is_path(data) else "this log").encode())
    if interrupted:
        _notes.warning("Wrote %s, with the runs that had finished.", output)
        raise KeyboardInterrupt
    return result


def _checked_epsilons(given: str | float | Iterable[float]) -> list[float]:
    """Infinity is always run, so it may be listed or not."""
    try:
        listed = given.split(",") if isinstance(given, str) else given if isinstance(given, Iterable) else [given]
        epsilons = sorted({float(each) for each in listed} - {math.inf})
    except TypeError, ValueError:
        epsilons = []
    if not 1 <= len(epsilons) <= MOST_EPSILONS:
        raise InputError(f"--epsilons takes 1 to {MOST_EPSILONS} numbers, as in --epsilons 1,2,5,10, not {given!r}.")
    for epsilon in epsilons:
        check_epsilon(epsilon, "--epsilons")
    return epsilons


def _baselines(trials: Trials) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {name: tally.figures() for name, tally in trials.baselines.items()}
    if (best := trials.best_without_privacy()) is not None:
        found["no_privacy"] = {"model": best.kind.name} | trials.tallies[best, math.inf].figures()
    return found


def _results(trials: Trials) -> Rows:
    rows = []
    for entry in trials.entries:
        for epsilon in (*trials.epsilons, math.inf):
            if (tally := trials.tallies.get((entry, epsilon))) is not None:
                kept, recipe = trials.kept(tally), entry.recipe.at(epsilon)
                more = {"kept": kept and kept.value, "kept_error": kept and kept.error}
                more["people_needed"] = round(recipe.people_needed) if recipe.is_randomised else None
                rows.append(entry.facts() | {"epsilon": epsilon, "runs": len(tally)} | tally.figures() | more)
    return rows


def _odds(epsilon: float, delta: float) -> dict[str, Any]:
    costs = {"sums": Cost.gaussian(epsilon, delta), "randomised": Cost.pure(epsilon)}
    limits = {
        name: {"right": most_accuracy(cost), "found": most_found(cost, report.FALSE_ALARMS)}
        for name, cost in costs.items()
    }
    return {"epsilon": epsilon, "factor": math.exp(epsilon) if epsilon < 700 else math.inf} | limits
