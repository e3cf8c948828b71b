"""What privacy costs on one log: a private model beside plain baselines and beside no privacy."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hushrec import defaults
from hushrec.data.columns import Columns
from hushrec.data.histories import Histories
from hushrec.data.log import Log
from hushrec.data.tables import Source
from hushrec.errors import InputError
from hushrec.evaluation.metrics import ranking_metrics, rating_metrics
from hushrec.evaluation.splits import Split, split_log
from hushrec.fitting import fit
from hushrec.models import ranking
from hushrec.models.likes import is_like, min_rating_of
from hushrec.models.model import Model, check_length
from hushrec.models.popular import Popular
from hushrec.recipe import Recipe, simulated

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
    columns: Columns = None,
    encoding: str = defaults.ENCODING,
    split: str | None = None,
    n: int = defaults.EVALUATED_LENGTH,
    allow_seen: bool = False,
) -> Evaluation:
    """Train as `train` would, on part of the log, and score on the rest. No model leaves, so nothing is charged."""
    recipe = Recipe.checked(
        epsilon=epsilon,
        model=model,
        devices=simulated(trust, mergers, colluders, dropout),
        delta=delta,
        items=items,
        scale=scale,
        unrated=unrated,
        min_rating=min_rating,
        bits=bits,
        encoding=encoding,
        item_features=item_features,
    )
    check_length(n)
    log = recipe.read(data, people, columns, encoding)
    if split is None:
        split = "next" if recipe.kind.reads_order else "person"
    parts, rates = split_log(log, split), recipe.kind.predicts_ratings
    scored, results = _score_ratings(recipe, parts) if rates else _score_lists(recipe, parts, n, allow_seen)
    return Evaluation(model, recipe.cost.epsilon, recipe.cost.delta, split, scored, None if rates else n, results)


def _fitted(recipe: Recipe, log: Log) -> dict[str, Model]:
    recipe.foretell(int(np.count_nonzero(np.diff(log.rows.starts))), "the part of the log that trains")
    _notes.info("Training with epsilon %g, and then with no privacy.", recipe.cost.epsilon)
    private = fit(recipe, log, masks=False)
    for warning in private.privacy.warnings:
        _notes.warning(warning)
    return {"private": private, "no_privacy": fit(recipe.without_privacy(), log)}


def _score_lists(recipe: Recipe, parts: Split, n: int, allow_seen: bool) -> tuple[int, Results]:
    """Wanted are the hidden likes that a list could hold."""
    everything = parts.test.items
    train, seen, hidden = (part.histories(everything, recipe.unrated) for part in parts)
    hidden_pairs, seen_pairs = (block.owners() * len(everything) + block.items for block in (hidden, seen))
    min_rating = min_rating_of(train, recipe.scale, recipe.min_rating)
    wanted = hidden.where(is_like(hidden, min_rating) & (allow_seen | ~np.isin(hidden_pairs, seen_pairs)))
    scored = _people_to_score(wanted, train)
    wanted = wanted.of(scored)

    models = _fitted(recipe, parts.train)
    models["popularity"] = fit(replace(recipe.without_privacy(), kind=Popular), parts.train)
    results = {}
    for name, model in models.items():
        histories = model.histories(parts.history).of(scored)
        in_log = np.append(everything.positions(model.catalogue.ids), -1)
        lists = ranking.Ranker(model.scorer).rank(histories, n, lambda ranked: ranked.items, allow_seen=allow_seen)
        results[name] = ranking_metrics(in_log[np.vstack(list(lists))], wanted, len(everything))
    return int(scored.sum()), results


def _score_ratings(recipe: Recipe, parts: Split) -> tuple[int, Results]:
    everything = parts.test.items
    train, seen, hidden = (part.histories(everything, recipe.unrated).rated() for part in parts)
    scored, people = _people_to_score(hidden, train), hidden.owners()
    predictions: dict[str, np.ndarray] = {}
    for name, model in _fitted(recipe, parts.train).items():
        histories = model.histories(parts.history)
        positions = model.catalogue.positions_or_end(everything.ids)[hidden.items]
        predictions[name] = model.on_scale(ranking.pair_scores(model.scorer, histories, people, positions))

    def means(groups: np.ndarray, ratings: np.ndarray, count: int) -> NDArray[np.float64]:
        sizes = np.bincount(groups, minlength=count)
        return np.where(sizes, np.bincount(groups, ratings, count) / np.maximum(sizes, 1), train.ratings.mean())

    predictions["popularity"] = means(train.items, train.ratings, len(everything))[hidden.items]
    predictions["own_mean"] = means(seen.owners(), seen.ratings, seen.people)[people]
    return int(scored.sum()), {name: rating_metrics(guess, hidden.ratings) for name, guess in predictions.items()}


def _people_to_score(wanted: Histories, train: Histories) -> NDArray[np.bool_]:
    if not len(wanted.items) or not len(train.items):
        raise InputError("The split leaves nothing to train on or nothing to score. Use more data or another --split.")
    return np.diff(wanted.starts) > 0
