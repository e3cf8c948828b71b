"""The checked options of a training run."""

import logging
import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING, Any

from hushrec import defaults, inheriting
from hushrec.data.catalogue import Catalogue, read_catalogue
from hushrec.data.heading import Heading
from hushrec.data.log import Log, read_log
from hushrec.data.origins import BadRows
from hushrec.data.paths import Source
from hushrec.data.people import read_people
from hushrec.data.reading import KEYWORDS, USUAL, Reading, ReadingOptions
from hushrec.data.weighing import UNWEIGHTED, EventWeights, HalfLife, Weighing
from hushrec.errors import InputError
from hushrec.findings import Findings
from hushrec.models.bloom import Bloom
from hushrec.models.census import roughly
from hushrec.models.deep import Deep
from hushrec.models.memory import Memory
from hushrec.models.model import Model
from hushrec.models.registry import model_named, names_that
from hushrec.models.rounds import Plan, Rounds, widened
from hushrec.models.scorer import Arrays, Scorer
from hushrec.models.shapes import MOST_BITS
from hushrec.options import check_whole, checked_rating, checked_scale
from hushrec.privacy.accounting import Cost, check_delta
from hushrec.privacy.terms import MOST_VALUES
from hushrec.scope import EVERYTHING, Moment, Scope, ScopeOptions
from hushrec.survey import Survey
from hushrec.trust.federated.federation import Federation
from hushrec.trust.local.setting import Local, effective_mu, people_needed

if TYPE_CHECKING:
    from hushrec.data.features import Features

_LEAST_BITS, _ITEMS_A_BIT = 64, 5
_notes = logging.getLogger("hushrec")


class RecipeOptions(ReadingOptions, ScopeOptions, total=False):
    """The keywords that `train` shares with the functions that try training."""

    delta: float
    items: Source
    scale: tuple[float, float] | None
    unrated: float | None
    min_rating: float | None
    bits: int | None
    item_features: Source
    event_weights: EventWeights
    half_life: HalfLife
    mergers: int | None
    colluders: int | None
    dropout: float | None


def files_among(options: Mapping[str, Any], **others: Source) -> dict[str, Source]:
    """A run's inputs, by their keywords."""
    return others | {name: options.get(name) for name in ("items", "item_features", "identities")}


@dataclass(frozen=True)
class Recipe:
    """`devices` is None where a curator holds the log. One that `keeps_catalogue` has that of the `earlier` model."""

    kind: type[Scorer]
    devices: Federation | Local | None
    cost: Cost
    catalogue: Catalogue | None
    scale: tuple[float, float] | None
    unrated: float | None
    min_rating: float | None
    bits: int
    features: Features | None = None
    reading: Reading = USUAL
    scope: Scope = EVERYTHING
    weighing: Weighing = UNWEIGHTED
    allow_seen: bool = False
    earlier: Model | None = None
    keeps_catalogue: bool = False

    @classmethod
    def checked(
        cls,
        *,
        epsilon: float,
        model: str = defaults.MODEL,
        devices: Federation | Local | None = None,
        delta: float = defaults.DELTA,
        items: Source = None,
        scale: tuple[float, float] | None = None,
        unrated: float | None = None,
        min_rating: float | None = None,
        bits: int | None = None,
        reading: Reading = USUAL,
        item_features: Source = None,
        since: Moment = None,
        until: Moment = None,
        identities: Source = None,
        event_weights: EventWeights = None,
        half_life: HalfLife = None,
        allow_seen: bool = False,
        earlier: Model | None = None,
    ) -> Recipe:
        """Refuses all that can be refused without reading the log."""
        kind = model_named(model, has_scale=scale is not None)
        if devices is not None and devices.trust in kind.refusals:
            raise InputError(f"{model} cannot run under --trust {devices.trust}: {kind.refusals[devices.trust]}")
        if issubclass(kind, Deep):
            kind.check_installed()
        if item_features is not None and not kind.places:
            raise InputError(f"--item-features goes with {names_that('places')}.")
        if (weighing := Weighing.checked(event_weights, half_life)) and not kind.weighs:
            raise InputError(f"--event-weights and --half-life go with {names_that('weighs')}.")
        if weighing and devices is not None:
            raise InputError("--event-weights and --half-life go with --trust central. Devices count each item alike.")
        kept = earlier.catalogue if earlier is not None and items is None and item_features is None else None
        has_list = items is not None or kept is not None
        pure = kind.randomises or isinstance(devices, Local)
        cost = _cost(epsilon, delta, pure=pure, needs_slack=not has_list or issubclass(kind, Deep))
        if devices is not None and not has_list:
            raise InputError(
                f"{devices.trust.title()} training needs --items, a public list of items. Every device sends a value"
                " for each of them, so that none shows which it has."
            )
        if kind.randomises and not has_list:
            raise InputError(
                f"--model {model} needs --items, a public list of items, from which to draw the false ones. Without"
                f" such a list, use --model {'mf' if kind.predicts_ratings else 'popular'}."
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
            other = "" if model_named(model, has_scale=False) is kind else ", or --scale to learn from likes"
            raise InputError(f"{model} learns from low ratings too. Leave out --min-rating{other}.")
        if bits is not None and kind is not Bloom:
            raise InputError("--bits goes with --model bloom.")
        check_whole("--bits", bits := defaults.BITS if bits is None else bits, MOST_BITS, _LEAST_BITS)
        catalogue = kept if items is None else read_catalogue(items, reading)
        features = None
        if item_features is not None:
            from hushrec.data.features import read_features  # other runs need not load sparse matrices

            catalogue = (features := read_features(item_features, catalogue, reading)).catalogue
        elif earlier is not None and catalogue is not None:
            features = inheriting.features_for(catalogue, earlier)
        declared = catalogue, scale, unrated, min_rating, int(bits), features, reading
        scope = Scope.checked(reading, since, until, identities, fades=weighing.half_life is not None)
        recipe = cls(kind, devices, cost, *declared, scope, weighing, bool(allow_seen), earlier, kept is not None)
        if recipe.is_randomised and kind is not Bloom and len(catalogue or ()) > MOST_VALUES // 2:
            raise InputError(f"A report cannot cover more than {MOST_VALUES // 2:,} items. Use --model bloom.")
        return recipe

    @classmethod
    def on_one_machine(
        cls,
        *,
        trust: str = defaults.TRUST,
        mergers: int | None = None,
        colluders: int | None = None,
        dropout: float | None = None,
        **options: Any,
    ) -> Recipe:
        """`checked`, with the parties that `--trust` and its options ask this machine to play."""
        if "reading" not in options:
            options["reading"] = Reading(**{name: options.pop(name) for name in KEYWORDS if name in options})
        return cls.checked(devices=_simulated(trust, mergers, colluders, dropout), **options)

    @property
    def trust(self) -> str:
        return "central" if self.devices is None else self.devices.trust

    @property
    def is_randomised(self) -> bool:
        """Whether each history is randomised by itself, as against noise being added to sums."""
        return self.cost.delta == 0

    def at(self, epsilon: float) -> Recipe:
        """The same run with another budget."""
        needs_slack = self.catalogue is None or issubclass(self.kind, Deep)
        return replace(self, cost=_cost(epsilon, self.cost.delta, pure=self.is_randomised, needs_slack=needs_slack))

    def orders(self, log: Heading) -> bool:
        """Whether training on this log reads the order of people's events."""
        return self.kind.reads_order or (self.kind.generates and log.has_times)

    def without_privacy(self) -> Recipe:
        """The reference: a curator who has everyone's history and adds no noise."""
        return replace(self, devices=None, cost=Cost.gaussian(math.inf, self.cost.delta or defaults.DELTA))

    def identity(self) -> list[object]:
        """Equal for recipes of the same central run."""
        ids, features = self.catalogue.ids.to_list() if self.catalogue else None, self.features and self.features.digest
        scope = (
            [astuple(self.scope.window), self.scope.identities is not None]
            if self.scope.window or self.scope.identities
            else []
        )
        return [
            self.kind.name,
            astuple(self.cost)[:2],
            ids,
            features,
            self.scale,
            self.unrated,
            self.min_rating,
            *scope,
        ]

    def read(self, data: Source, people: Source = None) -> Log:
        """The log, with people's attributes. One on which the budget would be wasted is refused."""
        self.check_people(people)
        self.check_heading(log := read_log(data, self.reading, self.weighing.roles))
        log, found = self.sifted(log, bad := BadRows(self.reading.skip_bad_rows))
        bad.report(log.name, len(log))
        found.report(log.name, self.scope)
        table = None if people is None else read_people(people, self.reading, log.person_header)
        log = log if table is None else log.with_people(table)
        Survey.of(log, self).check(log, self, table)
        return log

    def sifted(self, log: Log, bad: BadRows) -> tuple[Log, Findings]:
        """The rows that the run reads, with their weights. It may be a shard of the log."""
        log, found = self.scope.of(log)
        return log.sifted(self.scale, self.unrated, bad).weighed(self.weighing, bad), found

    def check_heading(self, log: Heading) -> None:
        self.scope.check_heading(log)
        self.weighing.check_heading(log)
        if self.earlier is not None:
            inheriting.check_person(self.earlier, self.scope.person_column(log))

    def check_people(self, people: Source) -> None:
        if people is not None and not self.kind.reads_attributes:
            raise InputError("--people goes with --model hybrid.")

    def foretell(self, people: int, source: str) -> None:
        """Tell whoever runs it what the budget needs, before anything is spent."""
        if self._crowding is not None:
            _notes.warning(self._crowding)
        if self.is_randomised and self.devices is None:  # a curator's count of people is private
            _notes.info("%s.", self._need)
        elif self.is_randomised:
            level = logging.WARNING if people < self.people_needed else logging.INFO
            _notes.log(level, "%s, and %s has %s.", self._need, source, f"{people:,}")

    def plan(self, has_ratings: bool) -> Plan:
        mu = math.sqrt(self.cost.mu_squared)
        mu = self.devices.effective_mu(mu) if isinstance(self.devices, Federation) else mu
        items = None if self.catalogue is None else len(self.catalogue)
        warnings = [] if self._crowding is None else [self._crowding]
        plan = Plan(mu, items, has_ratings, self.scale, self.min_rating, self.bits, warnings=warnings)
        plan.has_weights, plan.memory = (
            bool(self.weighing),
            Memory(start=self.scope.window.start, end=self.scope.window.end),
        )
        if self.features is not None and (self.kind.reads_attributes or self.kind.predicts_ratings):
            plan.features = self.features.values
        if self.earlier is not None and self.catalogue is not None:
            plan.earlier = inheriting.remembered(
                self.earlier, self.catalogue, self.scope.window, self.weighing.half_life
            )
        return plan

    def rounds(self, plan: Plan) -> Rounds[Arrays]:
        return self.kind.rounds(plan) if plan.earlier is None else widened(self.kind.rounds(plan), plan.earlier)

    def plan_for_reports(self, has_ratings: bool, epsilon: float, people: int) -> Plan:
        return replace(self.plan(has_ratings), mu=effective_mu(epsilon, people), reports=people)

    def note_turnout(self, plan: Plan, reports: int) -> None:
        plan.estimates.insert(0, f"reports used: {f'about {roughly(reports)}' if reports >= 100 else 'under 100'}")
        if reports < self.people_needed:
            plan.warnings.insert(
                0,
                f"The population is too small for this budget, so much of the model is noise. {self._need}. With"
                " fewer, --trust federated learns far more, and needs no trusted server either.",
            )

    @property
    def _crowding(self) -> str | None:
        if self.kind is not Bloom or (items := len(self.catalogue or ())) <= _ITEMS_A_BIT * self.bits:
            return None
        return (
            f"{items:,} items blur one another in {self.bits:,} bits, so lists may be worse than popularity's. Give"
            f" --bits a fifth of the number of items or more, up to {MOST_BITS:,}, or use --model topn."
        )

    @property
    def people_needed(self) -> float:
        return people_needed(self.kind, self.cost.epsilon, len(self.catalogue or ()))

    @property
    def _need(self) -> str:
        model = f"{'local ' if self.devices else ''}{self.kind.name} over {len(self.catalogue or ()):,} items"
        return f"At epsilon {self.cost.epsilon:g}, {model} needs about {roughly(self.people_needed)} people"


def _simulated(
    trust: str, mergers: int | None, colluders: int | None, dropout: float | None
) -> Federation | Local | None:
    if trust == "federated":
        mergers = defaults.MERGERS if mergers is None else mergers
        return Federation("simulated", mergers, defaults.COLLUDERS if colluders is None else colluders, dropout or 0.0)
    if trust not in ("central", "local"):
        raise InputError(f"--trust must be central, federated or local, not {trust!r}.")
    if (mergers, colluders, dropout) != (None, None, None):
        raise InputError("--mergers, --colluders and --dropout go with --trust federated.")
    return Local(simulated=True) if trust == "local" else None


def _cost(epsilon: float, delta: float, *, pure: bool, needs_slack: bool = False) -> Cost:
    """A pure run needs none of the delta that it is allowed, which may be 0."""
    if not pure:
        return Cost.gaussian(epsilon, delta, needs_slack=needs_slack)
    if delta != 0:
        check_delta(delta)
    return Cost.gaussian(epsilon, delta or defaults.DELTA) if epsilon == math.inf else Cost.pure(epsilon)
