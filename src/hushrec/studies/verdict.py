"""Whether private training works for a population, and from about which epsilon. It is found by trying."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hushrec.data.log import Log
from hushrec.defaults import LOOSE_EPSILON, WEAK_GUARANTEE
from hushrec.errors import InputError
from hushrec.evaluation.bench import BASELINES, LEAST_SCORED, NEAR_POPULARITY, Bench, usual_length
from hushrec.evaluation.splits import by_person
from hushrec.fitting import fit
from hushrec.progress import Progress, muted
from hushrec.recipe import Recipe

EPSILONS = (0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 7, 10, 15, 20, 30)
_OF_THE_GAIN = 0.5


@dataclass(frozen=True)
class Verdict:
    """A model is `personal` if with no privacy it clearly beats the baseline. `trials` has each figure measured.

    Where no list of items is given, the log's commonest stand in for one in `from_epsilon_with_items`.
    """

    model: str
    works: bool = False
    from_epsilon: float | None = None
    from_epsilon_with_items: float | None = None
    personal: bool = False
    text: str = "Private training will not work: too few people have several items, even to measure a model by."
    trials: list[dict[str, Any]] = field(default_factory=list)


def judge(recipe: Recipe, log: Log) -> Verdict:
    """The split is not `evaluate`'s, which is left as a second opinion."""
    name, n = recipe.kind.name, usual_length(log)
    try:
        bench = Bench.suiting(recipe, by_person(log, seed=1), n)
    except InputError:
        return Verdict(name)
    if bench.scored.sum() < LEAST_SCORED:
        return Verdict(name)
    with muted():
        plain = bench.baselines()[bench.plain]
    trials, progress = (
        [{"model": bench.plain, "epsilon": math.inf, "with_items": None, **plain.figures}],
        Progress("Trial"),
    )

    def merits(own: Recipe, epsilon: float) -> np.ndarray:
        with muted():
            result = bench.score(fit(own.at(epsilon), bench.parts.train))
        listed = None if epsilon == math.inf else own.catalogue is not None
        trials.append({"model": name, "epsilon": epsilon, "with_items": listed, **result.figures})
        progress()
        return result.merits

    with_list = recipe if recipe.catalogue is not None else replace(recipe, catalogue=log.commonest())
    gains = merits(with_list, math.inf) - plain.merits
    personal = bool(gains.mean() > 2 * gains.std() / math.sqrt(len(gains)))
    bar = plain.merits.mean() + _OF_THE_GAIN * gains.mean() if personal else NEAR_POPULARITY * plain.merits.mean()

    def least(own: Recipe) -> float | None:
        if not personal and (recipe.kind.predicts_ratings or not bar):
            return None
        return (*EPSILONS, None)[bisect_left(EPSILONS, True, key=lambda each: bool(merits(own, each).mean() >= bar))]

    found = least(recipe)
    with_items = found if with_list is recipe else least(with_list)
    trials.sort(key=lambda row: (row["with_items"] is not None, row["with_items"], row["epsilon"]))
    verdict = Verdict(
        name, personal and (found or math.inf) <= LOOSE_EPSILON, found, with_items, personal, trials=trials
    )
    return replace(verdict, text=_in_words(verdict, BASELINES[bench.plain]))


def _in_words(verdict: Verdict, baseline: str) -> str:
    model, least, with_items = verdict.model, verdict.from_epsilon, verdict.from_epsilon_with_items
    helps = with_items is not None and with_items < (least or math.inf)
    ways = [_from(least)] if least else []
    ways += [f"{_from(with_items)} given a public list of items as --items"] if with_items and helps else []
    when, gain = ", or ".join(ways), f"half of what it gains over {baseline} with no privacy"
    if not verdict.personal:
        text = f"Private training will not give personal results: even with no privacy, {model} does not clearly beat"
        return f"{text} {baseline}." + f" It keeps nine tenths of their accuracy {when}." * bool(ways)
    if not ways:
        text = f"Private training will not work for this population: even at epsilon {EPSILONS[-1]}, {model} does not"
        return f"{text} keep {gain}. It needs more people."
    weak = f" {WEAK_GUARANTEE}" * ((least or with_items or 0) > LOOSE_EPSILON)
    only = "" if verdict.works else "only "
    return f"Private training will work for this population {only}{when}. There {model} keeps {gain}.{weak}"


def _from(epsilon: float) -> str:
    return f"from about epsilon {epsilon:g}" + " or less" * (epsilon == EPSILONS[0])
