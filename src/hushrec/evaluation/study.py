"""What privacy costs on one log: a private model beside plain baselines and beside no privacy."""

import logging
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from hushrec import defaults
from hushrec.data.log import Log
from hushrec.data.paths import Place, Source, is_path
from hushrec.errors import InputError
from hushrec.evaluation.baseline import Answers
from hushrec.evaluation.bench import Bench
from hushrec.evaluation.exporting import export_split
from hushrec.evaluation.splits import split_log
from hushrec.fitting import fit
from hushrec.models.model import Model, check_length
from hushrec.recipe import Recipe, RecipeOptions, files_among

Results = dict[str, dict[str, float]]
_TAIL = "The tail is the rarer items, with a third of the rows. `tail only` is for lists that hold no others."
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Evaluation:
    """`results` has figures for `private`, `no_privacy`, `popularity`, any `baseline`, and for ratings `own_mean`."""

    model: str
    epsilon: float
    delta: float
    split: str
    people: int
    n: int | None
    results: Results
    note: str = defaults.RAW_FIGURES

    def __str__(self) -> str:
        names = {
            "private": f"{self.model}, epsilon {self.epsilon:g}",
            "no_privacy": f"{self.model}, no privacy",
            "popularity": "popularity" if self.n else "popularity (item's mean)",
            "own_mean": "person's own mean",
            "baseline": "baseline",
        }
        titles = {"recall": f"Recall@{self.n}", "ndcg": f"NDCG@{self.n}", "coverage": "coverage"}
        titles |= {"tail_recall": "tail", "tail_only_recall": "tail only"}
        lines = [" " * 26 + "".join(f"{titles.get(key, key.upper()):>12}" for key in self.results["private"])]
        for name, figures in self.results.items():
            lines.append(f"{names[name]:<26}" + "".join(f"{figure:>12.4f}" for figure in figures.values()))
        lines += [_TAIL] * ("tail_recall" in self.results["private"])
        return "\n".join([f"Split by {self.split}; {self.people:,} people scored.", *lines, self.note])


def evaluate(
    data: Source,
    *,
    epsilon: float,
    model: str = defaults.MODEL,
    trust: str = defaults.TRUST,
    people: Source = None,
    split: str | None = None,
    n: int = defaults.EVALUATED_LENGTH,
    allow_seen: bool = False,
    export: Place | None = None,
    baseline: Source = None,
    **options: Unpack[RecipeOptions],
) -> Evaluation:
    """Train as `train` would, on part of the log, and score on the rest. No model leaves, so nothing is charged.

    `export` is a folder for the split. `baseline` has another system's lists or predictions for it.
    """
    recipe = Recipe.on_one_machine(epsilon=epsilon, model=model, trust=trust, **options)
    if recipe.kind.generates:
        raise InputError(f"{model} makes up people. `hushrec synth --report` measures how well, and spends nothing.")
    check_length(n)
    log = recipe.read(data, people)
    if split is None:
        split = "next" if recipe.kind.reads_order else "person"
    bench, of_ratings = (
        Bench.suiting(recipe, split_log(log, split), n, allow_seen=allow_seen, tail=True),
        recipe.kind.predicts_ratings,
    )
    theirs = {}
    if baseline is not None:
        theirs["baseline"] = bench.score_answers(Answers.read(baseline, log, recipe.reading, of_ratings=of_ratings))
    if export is not None:
        files = files_among(options, data=data, people=people, baseline=baseline)
        export_split(bench.parts, export, filter(is_path, files.values()), with_pairs=of_ratings)
    scores = {name: bench.score(each) for name, each in _fitted(recipe, bench.parts.train).items()} | bench.baselines()
    length, results = None if of_ratings else n, {name: own.figures for name, own in (scores | theirs).items()}
    return Evaluation(model, recipe.cost.epsilon, recipe.cost.delta, split, int(bench.scored.sum()), length, results)


def _fitted(recipe: Recipe, log: Log) -> dict[str, Model]:
    recipe.foretell(int(np.count_nonzero(np.diff(log.rows.starts))), "the part of the log that trains")
    _notes.info("Training with epsilon %g, and then with no privacy.", recipe.cost.epsilon)
    private = fit(recipe, log, masks=False)
    for warning in private.privacy.warnings:
        _notes.warning(warning)
    return {"private": private, "no_privacy": fit(recipe.without_privacy(), log)}
