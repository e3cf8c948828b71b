"""The checked options of a training run, and fitting by them. Charging is the caller's job."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from hushrec.data.catalogue import Catalogue, read_catalogue
from hushrec.data.log import Log
from hushrec.data.tables import Source
from hushrec.defaults import COLLUDERS, MERGERS
from hushrec.errors import InputError
from hushrec.models.likes import least_possible_like
from hushrec.models.model import Model, Traffic
from hushrec.models.registry import model_named
from hushrec.models.rounds import Plan
from hushrec.models.scorer import Arrays, Scorer
from hushrec.options import checked_rating, checked_scale
from hushrec.privacy.accounting import Cost
from hushrec.privacy.budget import Budget
from hushrec.privacy.statement import Statement
from hushrec.progress import Progress
from hushrec.trust import central
from hushrec.trust.federated.federation import Federation

_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Recipe:
    kind: type[Scorer]
    federation: Federation | None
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
        federation: Federation | None,
        delta: float,
        items: Source,
        scale: tuple[float, float] | None,
        unrated: float | None,
        min_rating: float | None,
        encoding: str,
    ) -> "Recipe":
        """Refuses all that can be refused without reading the log."""
        kind, cost = model_named(model), Cost.gaussian(epsilon, delta, selects_items=items is None)
        if federation is not None and items is None:
            raise InputError(
                "Federated training needs --items, a public list of items. Every device sends a value for each of"
                " them, so that none shows which it has."
            )
        scale = None if scale is None else checked_scale(scale)
        unrated = None if unrated is None else checked_rating("--unrated", unrated)
        min_rating = None if min_rating is None else checked_rating("--min-rating", min_rating)
        if kind.predicts_ratings and scale is None:
            raise InputError(
                f"--model {model} needs the rating scale, as in --scale 1 5. It is never read off the data, since"
                " one person's rating could change it."
            )
        if kind.predicts_ratings and min_rating is not None:
            raise InputError(f"--model {model} learns from low ratings too. Leave out --min-rating.")
        catalogue = None if items is None else read_catalogue(items, encoding)
        return cls(kind, federation, cost, catalogue, scale, unrated, min_rating)

    @property
    def trust(self) -> str:
        return "central" if self.federation is None else "federated"

    def without_privacy(self) -> "Recipe":
        """The reference: a curator who has everyone's history and adds no noise."""
        return replace(self, federation=None, cost=Cost.gaussian(math.inf, self.cost.delta))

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

    def fit(self, log: Log, *, masks: bool = True) -> Model:
        """`masks` may be left out of a simulation whose model is only measured."""
        candidates = log.items if self.catalogue is None else self.catalogue
        budget, traffic = Budget(self.cost), None
        plan, histories = self.plan(budget, log.has_ratings), log.histories(candidates, self.unrated)
        job = self.kind.rounds(plan), histories, len(candidates), budget
        if self.federation is None:
            arrays, kept = central.run(*job, Progress("Round"))
            candidates = candidates.take(kept)
        else:
            from hushrec.trust.federated import simulation  # central runs need not load the ciphers

            arrays, traffic = simulation.run(*job, self.federation, Progress("Round"), masks=masks)
        if self.catalogue is None:
            plan.estimates.append(f"{len(candidates):,} items common enough to be named")
            if len(candidates) < 50:
                plan.warnings.append(
                    "Few items could be named. If you have a public list of items, not made from the log, give it"
                    " as --items."
                )
        return self.model(arrays, candidates, plan, budget, str(log.person_column), traffic)

    def plan(self, budget: Budget, has_ratings: bool) -> Plan:
        mu = budget.mu if self.federation is None else self.federation.effective_mu(budget.mu)
        public_items = None if self.catalogue is None else len(self.catalogue)
        return Plan(mu, public_items, has_ratings, self.scale, self.min_rating)

    def model(
        self, arrays: Arrays, items: Catalogue, plan: Plan, budget: Budget, person_column: str, traffic: Traffic | None
    ) -> Model:
        """What the rounds made, with its statement."""
        statement = Statement(
            trust=self.trust,
            epsilon=self.cost.epsilon,
            delta=self.cost.delta,
            person_column=person_column,
            public=self._public(),
            shares={purpose: round(share, 9) for purpose, share in budget.shares.items()},
            estimates=plan.estimates,
            warnings=plan.warnings,
            parties=None if self.federation is None else self.federation.parties(),
        )
        return Model(self.kind(arrays, len(items)), items, statement, self.scale, self.unrated, traffic=traffic)

    def _public(self) -> list[str]:
        public = [] if self.federation is None else ["who took part in each round"]
        if self.federation is None or self.federation.simulated:
            public.append("the log's layout and column names")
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


def simulated(trust: str, mergers: int | None, colluders: int | None, dropout: float | None) -> Federation | None:
    """The parties that `--trust` and its options ask one machine to play."""
    if trust == "federated":
        mergers, colluders = MERGERS if mergers is None else mergers, COLLUDERS if colluders is None else colluders
        return Federation("simulated", mergers, colluders, dropout or 0.0)
    if trust != "central":
        raise InputError(f"--trust must be central or federated, not {trust!r}.")
    if (mergers, colluders, dropout) != (None, None, None):
        raise InputError("--mergers, --colluders and --dropout go with --trust federated.")
    return None
