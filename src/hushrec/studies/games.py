"""The games of an audit. In each, coins decide planted people's data, the product trains, and an attacker guesses."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hushrec.attacks import marks, planting, reports, sums
from hushrec.attacks.confidence import least_mean, least_share, most_accuracy
from hushrec.budgeting import budget
from hushrec.data.catalogue import Catalogue
from hushrec.data.log import Log
from hushrec.fitting import fit
from hushrec.models.deep import Deep
from hushrec.privacy.randomisers import BitFlips
from hushrec.progress import Progress, muted
from hushrec.recipe import Recipe
from hushrec.training import train
from hushrec.trust.transcript import Transcript

_SIGNAL, _CROWD_RANGE = 500, (100, 3000)  # people times mu, at which models go through all their rounds
_PLANTED, _PLANTED_IN_STEPS = 64, 16
_REPORTS_A_RUN, _REPORTS_A_VARIANCE, _MOST_REPORTS = 200, 100_000, 500_000
_PAIR_SIZES = (1, 1, 1, 1, 2, 2, 4, 4)
_MASKED_CROWD = 30  # real masks are slow
_MARKED_RUNS_RANGE = (30, 3000)


class Score(NamedTuple):
    """`least` is a lower bound on the chance of a right guess. It would be `reach` if all had been right."""

    runs: int
    guesses: int
    accuracy: float
    least: float
    reach: float

    @classmethod
    def of_runs(cls, accuracies: Iterable[float], each: int, doubt: float) -> Score:
        found = list(accuracies)
        bounds = least_mean(found, doubt), least_mean([1.0] * len(found), doubt)
        return cls(len(found), each * len(found), float(np.mean(found or [0.5])), *bounds)


@dataclass
class Games:
    """`options` are `train`'s, but for the data. `folder` is for a ledger and models that are thrown away."""

    options: dict[str, Any]
    runs: int
    folder: Path
    purposes: set[str] = field(default_factory=set)
    # The coins need to be independent of the attacker, not secret from anyone.
    _random: np.random.Generator = field(default_factory=np.random.default_rng)
    _progress: Progress = field(default_factory=lambda: Progress("Run"))

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.on_one_machine(**self._options(listed=True))

    @property
    def can_select(self) -> bool:
        return self.recipe.devices is None and not self.recipe.is_randomised

    def on_sums(self, doubt: float) -> Score:
        """Where items can be chosen privately, they are in every other run."""
        count = _PLANTED_IN_STEPS if issubclass(self.recipe.kind, Deep) else _PLANTED
        recipes = [self.recipe, Recipe.on_one_machine(**self._options(listed=not self.can_select))]
        log = self._read([*self._crowd, *planting.extremists(count, self._random, dislikes=self._rates)])
        owners = log.rows.owners()

        def play(recipe: Recipe) -> float:
            present, transcript = self._random.random(count) < 0.5, Transcript()
            named = self._fit(recipe, log.where(np.r_[np.ones(len(self._crowd), bool), present][owners]), transcript)
            return sums.accuracy(transcript, log, named, present)

        return Score.of_runs((play(recipes[run % 2]) for run in range(self.runs)), count, doubt)

    def on_reports(self, doubt: float) -> Score:
        """Everybody is planted, in one run. The result is that of the best of the attacker's tallies."""
        choices = planting.pairs(_PAIR_SIZES, dislikes=self._rates)
        people = max(_REPORTS_A_RUN * self.runs, _REPORTS_A_VARIANCE * BitFlips(self.recipe.cost.epsilon).variance)
        held, transcript = self._random.integers(len(choices), size=int(min(people, _MOST_REPORTS))), Transcript()
        recipe = Recipe.on_one_machine(**self.options, items=list(range(2 * sum(_PAIR_SIZES))))
        named = self._fit(recipe, self._read([choices[choice] for choice in held]), transcript)
        histories = self._read(choices).histories(named, in_order=self._is_timed)
        tallies = reports.tallies(transcript, histories, len(named), held, np.array(_PAIR_SIZES))
        least, right, guesses = max((least_share(*tally, doubt / len(tallies)), *tally) for tally in tallies)
        most = max(count for _, count in tallies)
        return Score(
            1, guesses, right / guesses if guesses else 0.5, least, least_share(most, most, doubt / len(tallies))
        )

    def on_file(self, doubt: float, *, listed: bool) -> Score:
        """Through `train` itself. The person has items that nobody else has, and a rating that nobody else gives."""
        odd = planting.Person(np.arange(planting.ITEMS - 40, planting.ITEMS + 3), np.tile([1.25, 5.0], 22)[1:])
        # Where taking part is no secret, the other log has the person with nothing that counts.
        blank = [] if self.recipe.devices is None else [planting.Person(odd.items[-1:], odd.ratings[-1:])]
        crowd = self._crowd[:_MASKED_CROWD] if self.recipe.trust == "federated" else self._crowd
        logs = [self._read([*crowd, *last]) for last in (blank, [odd])]
        output, ledger = self.folder / "model", self._ledger

        def observe(with_them: bool) -> marks.Marks:
            log, options = logs[with_them], self._options(listed=listed)
            with muted():
                train(log, **options, people=self._attributes(len(log.users)), ledger=ledger, output=output)
            self._progress()
            return marks.in_model_file(output.read_bytes())

        return self._by_marks(observe, doubt)

    def on_uploads(self, doubt: float) -> Score:
        """A device's messages in every round of a run, with a history and with none."""
        from hushrec.trust.federated import device

        log = self._read([*self._crowd, *planting.extremists(1, self._random, dislikes=self._rates)])
        named = self._fit(self.recipe, log, transcript := Transcript())
        everyone = log.histories(named, in_order=self._is_timed)

        def observe(with_them: bool) -> marks.Marks:
            own = everyone.take(np.array([everyone.people - 1 if with_them else -1]))
            sent = {}
            for number, call in enumerate(transcript.calls):
                [words] = device.vectors(call.terms, device.question(call, len(named)), own)
                message = device.upload(call.terms, words)
                sent[f"size {number}"] = np.array([len(message)])
                sent[f"words {number}"] = np.frombuffer(message[len(message) % 4 :], np.int32)
            return marks.in_arrays(sent)

        return self._by_marks(observe, doubt)

    def _by_marks(self, observe: Callable[[bool], marks.Marks], doubt: float) -> Score:
        """While marks are left, it goes on three times as long as right guesses need to refute the claim."""
        needed = math.log(doubt / 2) / min(math.log(most_accuracy(self.recipe.cost)), -1e-9)
        least, most = _MARKED_RUNS_RANGE
        runs = int(np.clip(3 * needed, least, most)) if needed < most else least
        return Score.of_runs(marks.guesses(observe, runs), 1, doubt)

    def _fit(self, recipe: Recipe, log: Log, transcript: Transcript) -> Catalogue:
        model = fit(recipe, log, masks=False, transcript=transcript)
        self.purposes |= model.privacy.shares.keys()
        self._progress()
        return model.catalogue

    def _options(self, *, listed: bool) -> dict[str, Any]:
        return self.options | {"items": list(range(planting.ITEMS)) if listed else None}

    def _read(self, people: list[planting.Person]) -> Log:
        rows = planting.log_of(people).drop([] if self._is_timed else ["timestamp"])
        with muted():
            return replace(self.recipe, catalogue=None).read(rows, self._attributes(len(people)))

    def _attributes(self, people: int) -> pl.DataFrame | None:
        return planting.attributes(people) if self.recipe.kind.reads_attributes else None

    @property
    def _is_timed(self) -> bool:
        return self.recipe.kind.reads_order or self.recipe.kind.generates

    @property
    def _rates(self) -> bool:
        return self.recipe.kind.predicts_ratings

    @cached_property
    def _crowd(self) -> list[planting.Person]:
        people = np.clip(_SIGNAL / math.sqrt(self.recipe.cost.mu_squared), *_CROWD_RANGE)
        return planting.crowd(int(people), self._random)

    @cached_property
    def _ledger(self) -> str:
        return budget(self.folder / "ledger", new=True).ledger
