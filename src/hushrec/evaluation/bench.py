"""Score any number of models on one split."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec import defaults
from hushrec.data.histories import Histories
from hushrec.data.log import Log
from hushrec.errors import InputError
from hushrec.evaluation.baseline import Answers
from hushrec.evaluation.metrics import ranking_metrics, rating_metrics
from hushrec.evaluation.splits import Split
from hushrec.fitting import fit
from hushrec.models import ranking
from hushrec.models.likes import is_like, min_rating_of
from hushrec.models.model import Model
from hushrec.models.popular import Popular
from hushrec.recipe import Recipe

LEAST_SCORED = 20  # people, to measure a model or a group by
NEAR_POPULARITY = 0.9  # of its recall
HEAD_ROWS = 2 / 3  # the tail is the items outside the most popular that have this share of the rows
BASELINES = {"popularity": "the most popular items", "own_mean": "each person's own mean"}


class Result(NamedTuple):
    """`merits` are higher where the model does better: each person's recall, or minus each rating's squared error.

    `rows` has a merit for each hidden row. Their mean by the bench's `weights` is that of `merits`.
    """

    figures: dict[str, float]
    merits: NDArray[np.float64]
    rows: NDArray[np.float64]


class Bench(ABC):
    """Of the `baselines`, a model has to beat the `plain` one. `scored` marks the people who have something hidden.

    Each hidden row has one of `owners`, `items` and `weights`. `figure` names the main one.
    """

    plain: str
    figure: str
    weights: NDArray[np.float64]

    def __init__(self, parts: Split, train: Histories, wanted: Histories) -> None:
        if not len(wanted.items) or not len(train.items):
            raise InputError(
                "The split leaves nothing to train on or nothing to score. Use more data or another --split."
            )
        self.parts, self.scored = parts, np.diff(wanted.starts) > 0
        self.owners, self.items = wanted.owners(), wanted.items

    @staticmethod
    def suiting(recipe: Recipe, parts: Split, n: int, *, allow_seen: bool = False, tail: bool = False) -> Bench:
        """Lists may be scored on the `tail` too."""
        return _Ratings(recipe, parts) if recipe.kind.predicts_ratings else _Lists(recipe, parts, n, allow_seen, tail)

    def figure_of(self, merit: float) -> float:
        """The main figure, from a mean of merits."""
        return merit

    @abstractmethod
    def score(self, model: Model) -> Result: ...

    @abstractmethod
    def score_answers(self, answers: Answers) -> Result: ...

    @abstractmethod
    def baselines(self) -> dict[str, Result]: ...


def usual_length(log: Log) -> int:
    """Of a list to score. One that held most of a small catalogue would find everything, whatever the model."""
    return int(np.clip(len(log.items) // 10, 1, defaults.EVALUATED_LENGTH))


class _Lists(Bench):
    """Wanted are the hidden likes that a list could hold."""

    plain, figure = "popularity", "recall"

    def __init__(self, recipe: Recipe, parts: Split, n: int, allow_seen: bool, tail: bool) -> None:
        self._recipe, self._n, self._allow_seen, self._items = recipe, n, allow_seen, parts.test.items
        train, seen, hidden = (part.histories(self._items, recipe.unrated) for part in parts)
        hidden_pairs, seen_pairs = (block.owners() * len(self._items) + block.items for block in (hidden, seen))
        min_rating = min_rating_of(train, recipe.scale, recipe.min_rating)
        wanted = hidden.where(is_like(hidden, min_rating) & (allow_seen | ~np.isin(hidden_pairs, seen_pairs)))
        super().__init__(parts, train, wanted)
        self._wanted = wanted.of(self.scored)
        self.weights = 1 / np.diff(wanted.starts)[self.owners]
        ranks, [head] = by_popularity(train, len(self._items), [HEAD_ROWS])
        self._seen, self._in_tail = seen, np.append((ranks >= head) & tail, False)
        self._wanted_of_tail = self._wanted.where(self._in_tail[self._wanted.items])

    def score(self, model: Model) -> Result:
        result = self._of(self._lists(model))
        if len(self._wanted_of_tail.items):
            result.figures["tail_only_recall"] = self._tail_recall(self._lists(model, self._in_tail))
        return result

    def score_answers(self, answers: Answers) -> Result:
        lists = answers.lists(self.scored, self._n, None if self._allow_seen else self._seen, len(self._items))
        if (lacking := ~np.isin(np.flatnonzero(self.scored), answers.people)).any():  # as one with no history may
            lists[lacking] = self._lists(self._popular)[lacking]
        return self._of(lists)

    def _lists(self, model: Model, only: NDArray[np.bool_] | None = None) -> NDArray[np.integer]:
        """In the log's items, of which `only` marks some."""
        histories = model.histories(self.parts.history).of(self.scored)
        in_log = np.append(self._items.positions(model.catalogue.ids), -1)
        ranker = ranking.Ranker(model.scorer, None if only is None else only[in_log[:-1]])
        return in_log[np.vstack(list(ranker.rank(histories, self._n, lambda r: r.items, allow_seen=self._allow_seen)))]

    def _tail_recall(self, lists: NDArray[np.integer]) -> float:
        wants = np.diff(self._wanted_of_tail.starts) > 0
        return ranking_metrics(lists[wants], self._wanted_of_tail.of(wants), len(self._items))[0]["recall"]

    def _of(self, lists: NDArray[np.integer]) -> Result:
        figures, credits = ranking_metrics(lists, self._wanted, len(self._items))
        if len(self._wanted_of_tail.items):
            figures["tail_recall"] = self._tail_recall(lists)
        return Result(figures, np.add.reduceat(credits, self._wanted.starts[:-1]), credits / self.weights)

    def baselines(self) -> dict[str, Result]:
        return {"popularity": self.score(self._popular)}

    @cached_property
    def _popular(self) -> Model:
        return fit(replace(self._recipe.without_privacy(), kind=Popular, features=None), self.parts.train)


def by_popularity(train: Histories, items: int, shares: Sequence[float]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each item's rank, from 0; and how many of the leading ones it takes to have each share of the rows."""
    counts = np.bincount(train.items, minlength=items)
    ranks = np.argsort(order := np.argsort(-counts, kind="stable"))
    return ranks, np.searchsorted(np.cumsum(counts[order]), np.multiply(shares, counts.sum())) + 1


class _Ratings(Bench):
    plain, figure = "own_mean", "rmse"

    def __init__(self, recipe: Recipe, parts: Split) -> None:
        self._items = parts.test.items
        self._train, self._seen, self._hidden = (part.histories(self._items, recipe.unrated).rated() for part in parts)
        super().__init__(parts, self._train, self._hidden)
        self.weights = np.ones(len(self.items))

    def figure_of(self, merit: float) -> float:
        return abs(merit) ** 0.5

    def score(self, model: Model) -> Result:
        histories = model.histories(self.parts.history)
        positions = model.catalogue.positions_or_end(self._items.ids)[self._hidden.items]
        return self._of(model.on_scale(ranking.pair_scores(model.scorer, histories, self._hidden.owners(), positions)))

    def score_answers(self, answers: Answers) -> Result:
        return self._of(answers.predictions(self._hidden, len(self._items)))

    def baselines(self) -> dict[str, Result]:
        train, seen, hidden = self._train, self._seen, self._hidden
        return {
            "popularity": self._of(self._means(train.items, train.ratings, len(self._items))[hidden.items]),
            "own_mean": self._of(self._means(seen.owners(), seen.ratings, seen.people)[hidden.owners()]),
        }

    def _of(self, predictions: np.ndarray) -> Result:
        ratings = self._hidden.ratings
        merits = -((predictions.astype(np.float64) - ratings) ** 2)
        return Result(rating_metrics(predictions, ratings), merits, merits)

    def _means(self, groups: np.ndarray, ratings: np.ndarray, count: int) -> NDArray[np.float64]:
        sizes = np.bincount(groups, minlength=count)
        return np.where(sizes, np.bincount(groups, ratings, count) / np.maximum(sizes, 1), self._train.ratings.mean())
