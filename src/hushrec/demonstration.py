"""The whole job, on generated data and with a ledger of its own."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hushrec.budgeting import budget
from hushrec.data.generated import film_catalogue, film_ratings
from hushrec.evaluation.study import Evaluation, evaluate
from hushrec.models.loading import load
from hushrec.training import train

_PEOPLE, _ITEMS, _EPSILON, _CAP = 10_000, 800, 5, 8
_LIKED, _DISLIKED = (0, 8, 24, 40), (1, 9)  # westerns, and comedies


@dataclass(frozen=True)
class Demo:
    statement: str
    history: pl.DataFrame
    recommendations: pl.DataFrame
    evaluation: Evaluation


def demo() -> Demo:
    """Train, save, load, recommend and evaluate in a temporary folder, which is then removed."""
    with tempfile.TemporaryDirectory(prefix="hushrec-demo-") as name:
        ratings, ledger, saved = (Path(name, file) for file in ("ratings.csv", "ledger.sqlite", "model.safetensors"))
        films = film_catalogue(_ITEMS)
        film_ratings(_PEOPLE, _ITEMS).write_csv(ratings)
        budget(ledger, new=True, cap=_CAP)
        trained = train(ratings, epsilon=_EPSILON, items=films, scale=(1, 5), ledger=ledger, output=saved)
        history = films[[*_LIKED, *_DISLIKED]].with_columns(rating=pl.Series([5] * len(_LIKED) + [1] * len(_DISLIKED)))
        return Demo(
            statement=trained.privacy.text(trained.balance),
            history=history,
            recommendations=load(saved).recommend(history.drop("title"), n=5, explain=True),
            evaluation=evaluate(ratings, epsilon=_EPSILON, items=films, scale=(1, 5)),
        )
