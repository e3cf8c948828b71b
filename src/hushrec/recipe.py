"""The checked options of a training run, and fitting by them. Charging is the caller's job."""

import logging
import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from hushrec.data.catalogue import Catalogue, read_catalogue
from hushrec.data.log import Log
from hushrec.data.tables import Source
from hushrec.defaults import TRUST
from hushrec.errors import InputError
from hushrec.models.likes import least_possible_like
from hushrec.models.model import Model
from hushrec.models.registry import model_named
from hushrec.models.rounds import Plan
from hushrec.models.scorer import Scorer
from hushrec.privacy.accounting import Cost
from hushrec.privacy.budget import Budget
from hushrec.privacy.statement import Statement
from hushrec.progress import Progress
from hushrec.trust import central

_LARGEST_RATING = 1e9
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Recipe:
    kind: type[Scorer]
    trust: str
    cost: Cost
    catalogue: Catalogue | None
    scale: tuple[float, float] | None
    unrated: float | None
    min_rating: float | None

    @classmethod
    def checked(
        cls,
        *,
        epsilon: float,
        model: str,
        trust: str,
        delta: float,
        items: Source,
        scale: tuple[float, float] | None,
        unrated: float | None,
        min_rating: float | None,
        encoding: str,
    ) -> "Recipe":
        """Refuses all that can be refused without reading the log."""
        kind, cost = model_named(model), Cost.gaussian(epsilon, delta, selects_items=items is None)
        if trust != TRUST:
            raise InputError(f"--trust must be {TRUST}, not {trust!r}.")
        scale = None if scale is None else _scale(scale)
        unrated = None if unrated is None else _rating("--unrated", unrated)
        min_rating = None if min_rating is None else _rating("--min-rating", min_rating)
        if kind.predicts_ratings and scale is None:
            raise InputError(
                f"--model {model} needs the rating scale, as in --scale 1 5. It is never read off the data, since"
                " one person's rating could change it."
            )
        if kind.predicts_ratings and min_rating is not None:
            raise InputError(f"--model {model} learns from low ratings too. Leave out --min-rating.")
        catalogue = None if items is None else read_catalogue(items, encoding)
        return cls(kind, trust, cost, catalogue, scale, unrated, min_rating)

    def without_privacy(self) -> "Recipe":
        return replace(self, cost=Cost.gaussian(math.inf, self.cost.delta))

    def check(self, log: Log) -> None:
        """Refuse a log on which the budget would be wasted."""
        name, ratings = log.origin.name, log.rows.ratings
        if (self.kind.predicts_ratings or self.min_rating is not None) and not log.has_ratings:
            needs = f"--model {self.kind.name}" if self.kind.predicts_ratings else "--min-rating"
            raise InputError(f"{name} has no rating column, which {needs} needs. --columns can name it.")
        if self.scale is not None:
            log.check_scale(self.scale, self.unrated)
        unrated = np.isnan(ratings) | (ratings == np.float32(np.nan if self.unrated is None else self.unrated))
        if self.kind.predicts_ratings and unrated.all():
            raise InputError(f"{name} has no rating in any row. For clicks, use --model topn.")
        least = np.float32(least_possible_like(self.scale, self.min_rating))
        if not self.kind.predicts_ratings and not (unrated | (ratings >= least)).any():
            raise InputError(
                f"No rating in {name} reaches that of a like. Set it with --min-rating, or declare a rating that"
                " means none with --unrated."
            )
        if self.catalogue is None:
            return
        listed = (self.catalogue.positions(log.items.ids) >= 0)[log.rows.items]
        if not listed.any():
            raise InputError(
                f"None of the items in {name}, such as {log.items.ids[0]!r}, is in --items. Ids match as text, so"
                " 7 and 007 differ; and check which column is the item."
            )
        if listed.mean() < 0.5:
            _notes.warning("Most rows of %s name items that are not in --items. They are ignored.", name)

    def fit(self, log: Log) -> Model:
        candidates = log.items if self.catalogue is None else self.catalogue
        budget = Budget(self.cost)
        public_items = None if self.catalogue is None else len(self.catalogue)
        plan = Plan(budget.mu, public_items, log.has_ratings, self.scale, self.min_rating)
        histories = log.histories(candidates, self.unrated)
        arrays, kept = central.run(self.kind.rounds(plan), histories, len(candidates), budget, Progress("Round"))
        if self.catalogue is None:
            plan.estimates.append(f"{len(kept):,} items common enough to be named")
            if len(kept) < 50:
                plan.warnings.append(
                    "Few items could be named. If you have a public list of items, not made from the log, give it"
                    " as --items."
                )
        statement = Statement(
            trust=self.trust,
            epsilon=self.cost.epsilon,
            delta=self.cost.delta,
            person_column=str(log.person_column),
            public=self._public(),
            shares={purpose: round(share, 9) for purpose, share in budget.shares.items()},
            estimates=plan.estimates,
            warnings=plan.warnings,
        )
        return Model(self.kind(arrays, len(kept)), candidates.take(kept), statement, self.scale, self.unrated)

    def _public(self) -> list[str]:
        public = ["the log's layout and column names"]
        if self.catalogue is not None:
            titles = "" if self.catalogue.titles is None else ", with their titles"
            public.append(f"the list of {len(self.catalogue):,} items{titles}")
        if self.scale is not None:
            public.append(f"the rating scale, {self.scale[0]:g} to {self.scale[1]:g}")
        if self.unrated is not None:
            public.append(f"that {self.unrated:g} means unrated")
        if self.min_rating is not None:
            public.append(f"that ratings from {self.min_rating:g} up are likes")
        elif self.scale is not None and not self.kind.predicts_ratings:
            public.append(f"that ratings above {sum(self.scale) / 2:g} are likes")
        return public


def _rating(option: str, value: float) -> float:
    if not isinstance(value, Real) or not abs(value) <= _LARGEST_RATING:
        raise InputError(f"{option} takes ordinary numbers, not {value!r}.")
    return float(value)


def _scale(scale: tuple[float, float]) -> tuple[float, float]:
    ends = [_rating("--scale", end) for end in np.ravel(np.array(scale, object))]
    if len(ends) != 2 or not np.float32(ends[0]) < np.float32(ends[1]):
        raise InputError(f"--scale takes the lowest rating and then the highest, as in --scale 1 5, not {scale!r}.")
    return ends[0], ends[1]
