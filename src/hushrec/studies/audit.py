"""Check the guarantee by attacking the code that is installed."""

import logging
import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, Unpack

from hushrec import defaults
from hushrec.attacks import planting
from hushrec.attacks.confidence import epsilon_shown, most_accuracy
from hushrec.attacks.membership import FALSE_ALARMS
from hushrec.data.generated import film_catalogue, film_ratings
from hushrec.data.log import Log, read
from hushrec.data.paths import Source
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.errors import InputError
from hushrec.models.deep import Deep
from hushrec.models.registry import model_named
from hushrec.options import check_whole, checked_scale
from hushrec.progress import muted
from hushrec.recipe import Recipe
from hushrec.reports.sections import Section, as_text
from hushrec.studies.games import Games, Score
from hushrec.studies.members import attack_members, check_size

_MOST_RUNS = 1_000_000
_FEW_GUESSES = 20  # an attack on exact marks gives up within these
_GENERATED = 2000  # people, and items
_MADE_UP = "NOT PRIVATE: an audit measures made-up people. It releases no model and spends no budget."
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Audit:
    """`catches` is about the least true epsilon at which the first of the `attacks` would probably fail the audit."""

    model: str
    trust: str
    epsilon: float
    delta: float
    confidence: float
    epsilon_lower_bound: float
    passed: bool
    catches: float
    most_accuracy: float
    attacks: list[dict[str, Any]]
    purposes: list[str]
    membership: dict[str, Any] | None
    note: str

    def __str__(self) -> str:
        return as_text([self._bound(), *self._membership()], self.note)

    def _bound(self) -> Section:
        curve, bound = " given a Gaussian privacy curve," * bool(self.delta), self.epsilon_lower_bound
        text = f"At {100 * self.confidence:.10g}% confidence,{curve} epsilon is at least {bound:.3g}."
        if self.epsilon == math.inf:
            text += " There is no claim to test."
        elif not self.passed:
            text += " THAT IS PAST THE CLAIM. Publish no such model."
        else:
            caught = f"a true epsilon of {self.catches:.3g}" if self.catches < math.inf else "no fault in the noise"
            text += (
                f" That is within the claim, which lets an attacker be right {self.most_accuracy:.1%} of the time, give"
                f" or take chance. This many runs would probably catch {caught}; more --runs catch smaller faults."
            )
        table = [
            {
                "the attacker sees": row["sees"],
                "runs": f"{row['runs']:,}",
                "guesses": f"{row['guesses']:,}",
                "right": f"{row['accuracy']:.1%}" if row["guesses"] > _FEW_GUESSES else "no clue",
                "epsilon at least": f"{row['epsilon_lower_bound']:.3g}",
            }
            for row in self.attacks
        ]
        title = f"Audit of {self.model}, {self.trust}, which claims epsilon {self.epsilon:g} at delta {self.delta:g}"
        return Section(title, [text], table=table)

    def _membership(self) -> list[Section]:
        if (found := self.membership) is None:
            return []
        names = {"no_privacy": "no privacy", "private": f"epsilon {self.epsilon:g}", "most_allowed": "most allowed"}
        table = [
            {"model": name, "AUC": f"{found[key]['auc']:.2f}", "members found": f"{found[key]['found']:.1%}"}
            for key, name in names.items()
        ]
        text = (
            f"A model is trained on half of {found['people']:,} people. An outsider who has it, and someone's history,"
            f" guesses whether they were in it, and wrongly accuses {FALSE_ALARMS:.0%} of those who were not. An AUC"
            " of 0.5 is chance. The most allowed is for any attacker on average, and one trial can pass it by luck."
        )
        return [Section("Membership", [text], table=table)]


def audit(
    *,
    epsilon: float,
    model: str = defaults.MODEL,
    trust: str = defaults.TRUST,
    delta: float = defaults.DELTA,
    scale: tuple[float, float] | None = None,
    bits: int | None = None,
    mergers: int | None = None,
    colluders: int | None = None,
    runs: int | None = None,
    confidence: float = defaults.CONFIDENCE,
    membership: bool = True,
    data: Source = None,
    items: Source = None,
    unrated: float | None = None,
    min_rating: float | None = None,
    **reading: Unpack[ReadingOptions],
) -> Audit:
    """Plant worst-case people, train as `train` does, and attack. No ledger of the user's is read or charged.

    Only the `membership` attack reads `data`, as the options after it describe. Without it, people are generated.
    """
    kind, how = model_named(model, has_scale=scale is not None), Reading(**reading)
    scale = None if scale is None else checked_scale(scale)
    if not isinstance(confidence, Real) or not 0.5 <= confidence <= 1 - 1e-12:
        raise InputError(f"--confidence is a share from 0.5 to just below 1, such as 0.95, not {confidence!r}.")
    if runs is None:
        runs = defaults.AUDIT_RUNS_OF_NETWORKS if issubclass(kind, Deep) else defaults.AUDIT_RUNS
    check_whole("--runs", runs, _MOST_RUNS)
    options = {"epsilon": epsilon, "model": model, "trust": trust, "delta": delta, "bits": bits}
    options |= {"mergers": mergers, "colluders": colluders, "scale": planting.SCALE if kind.predicts_ratings else None}
    of_data = {"items": items, "unrated": unrated, "min_rating": min_rating}
    if data is None and any(value is not None for value in (*of_data.values(), how.columns)):
        raise InputError("--items, --unrated, --min-rating and --columns describe --data, which is not given.")
    if kind.generates and data is not None:
        raise InputError(f"{model} makes up people. To look for yours among them, use `hushrec synth --report`.")
    if data is not None and not membership:
        raise InputError("Only the membership attack reads --data. Leave out that, or --no-membership.")
    if data is None:
        recipe, log = Recipe.on_one_machine(**options, items=film_catalogue(_GENERATED)), None
    else:
        recipe = Recipe.on_one_machine(**options | of_data | {"scale": scale}, reading=how)
        check_size(log := recipe.read(data))

    cost = recipe.cost
    with tempfile.TemporaryDirectory() as folder:
        games = Games(options, runs, Path(folder))
        attacks, catches = _attacks(games, 1 - confidence)
    bound = max(row["epsilon_lower_bound"] for row in attacks)
    return Audit(
        model=model,
        trust=trust,
        epsilon=cost.epsilon,
        delta=cost.delta,
        confidence=float(confidence),
        epsilon_lower_bound=bound,
        passed=bound <= cost.epsilon,
        catches=catches,
        most_accuracy=most_accuracy(cost),
        attacks=attacks,
        purposes=sorted(games.purposes),
        membership=attack_members(recipe, _generated() if log is None else log)
        if membership and not kind.generates
        else None,
        note=_MADE_UP if data is None else defaults.RAW_FIGURES,
    )


def _attacks(games: Games, doubt: float) -> tuple[list[dict[str, Any]], float]:
    """The first has half of the `doubt`, and the others share the rest."""
    cost, plays = games.recipe.cost, _plays(games)
    rows, scores = [], []
    for number, (sees, play) in enumerate(plays.items()):
        own = doubt / 2 / (len(plays) - 1 if number else 1)
        score = play(own)
        if epsilon_shown(score.least, cost.delta) > cost.epsilon:
            # A tight attack on sound code passes the claim now and then. The lower of two bounds is a bound too.
            _notes.info("The attack on %s passed the claim. Trying it again, to rule out luck.", sees)
            score = min(score, play(own), key=lambda each: each.least)
        counts = {"runs": score.runs, "guesses": score.guesses, "accuracy": score.accuracy}
        rows.append({"sees": sees, **counts, "epsilon_lower_bound": epsilon_shown(score.least, cost.delta)})
        scores.append(score)
    allowed, first = most_accuracy(cost), scores[0]
    needed = max(allowed + first.accuracy - first.least, allowed / first.reach)
    return rows, epsilon_shown(needed, cost.delta) if needed < 1 else math.inf


def _plays(games: Games) -> dict[str, Callable[[float], Score]]:
    plays: dict[str, Callable[[float], Score]] = (
        {"each person's report": games.on_reports} if games.recipe.is_randomised else {"the noisy sums": games.on_sums}
    )
    plays["the model file"] = partial(games.on_file, listed=True)
    if games.can_select:
        plays["the model file, with no --items"] = partial(games.on_file, listed=False)
    if games.recipe.trust == "federated":
        plays["a device's uploads"] = games.on_uploads
    return plays


def _generated() -> Log:
    with muted():
        return read(film_ratings(_GENERATED, _GENERATED, mean_length=60))
