"""What privacy costs on one log: a private model beside plain baselines and beside no privacy."""

import logging
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from hushrec import defaults
from hushrec.data.log import Log
from hushrec.data.paths import Source
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.errors import InputError
from hushrec.evaluation.bench import Bench
from hushrec.evaluation.splits import split_log
from hushrec.fitting import fit
from hushrec.models.model import Model, check_length
from hushrec.recipe import Recipe

Results = dict[str, dict[str, float]]
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Evaluation:
    """`results` has figures for `private`, `no_privacy` and `popularity`, and for ratings `own_mean` too."""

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
        }
        titles = {"recall": f"Recall@{self.n}", "ndcg": f"NDCG@{self.n}", "coverage": "coverage"}
        lines = [" " * 26 + "".join(f"{titles.get(key, key.upper()):>12}" for key in self.results["private"])]
        for name, figures in self.results.items():
            lines.append(f"{names[name]:<26}" + "".join(f"{figure:>12.4f}" for figure in figures.values()))
        return "\n".join([f"Split by {self.split}; {self.people:,} people scored.", *lines, self.note])


def evaluate(
    data: Source,
    *,
    epsilon: float,
    model: str = defaults.MODEL,
    trust: str = defaults.TRUST,
    delta: float = defaults.DELTA,
    items: Source = None,
    scale: tuple[float, float] | None = None,
    unrated: float | None = None,
    min_rating: float | None = None,
    bits: int | None = None,
    item_features: Source = None,
    people: Source = None,
    mergers: int | None = None,
    colluders: int | None = None,
    dropout: float | None = None,
    split: str | None = None,
    n: int = defaults.EVALUATED_LENGTH,
    allow_seen: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Evaluation:
    """Train as `train` would, on part of the log, and score on the rest. No model leaves, so nothing is charged."""
    recipe = Recipe.on_one_machine(
        epsilon=epsilon,
        model=model,
        trust=trust,
        mergers=mergers,
        colluders=colluders,
        dropout=dropout,
        delta=delta,
        items=items,
        scale=scale,
        unrated=unrated,
        min_rating=min_rating,
        bits=bits,
        reading=Reading(**reading),
        item_features=item_features,
    )
    if recipe.kind.generates:
        raise InputError(f"{model} makes up people. `hushrec synth --report` measures how well, and spends nothing.")
    check_length(n)
    log = recipe.read(data, people)
    if split is None:
        split = "next" if recipe.kind.reads_order else "person"
    bench = Bench.suiting(recipe, split_log(log, split), n, allow_seen=allow_seen)
    scores = {name: bench.score(each) for name, each in _fitted(recipe, bench.parts.train).items()} | bench.baselines()
    length, results = None if recipe.kind.predicts_ratings else n, {name: own.figures for name, own in scores.items()}
    return Evaluation(model, recipe.cost.epsilon, recipe.cost.delta, split, int(bench.scored.sum()), length, results)


def _fitted(recipe: Recipe, log: Log) -> dict[str, Model]:
    recipe.foretell(int(np.count_nonzero(np.diff(log.rows.starts))), "the part of the log that trains")
    _notes.info("Training with epsilon %g, and then with no privacy.", recipe.cost.epsilon)
    private = fit(recipe, log, masks=False)
    for warning in private.privacy.warnings:
        _notes.warning(warning)
    return {"private": private, "no_privacy": fit(recipe.without_privacy(), log)}
