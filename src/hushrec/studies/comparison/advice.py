"""Which model and epsilon to train with, and why."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from hushrec.evaluation.bench import BASELINES
from hushrec.models.popular import Popular
from hushrec.studies.comparison.field import Entry
from hushrec.studies.comparison.tallies import Tally
from hushrec.studies.comparison.trials import Trials

OF_THE_GAIN, _OF_POPULARITY = 2 / 3, 0.9
_LOOSE = 10


@dataclass(frozen=True)
class Recommendation:
    """It is `personal` if it clearly beats the plain baseline. Only `text` is there if no run finished."""

    text: str
    model: str | None = None
    trust: str | None = None
    epsilon: float | None = None
    personal: bool = False
    command: str | None = None
    reasons: tuple[str, ...] = ()


def advise(trials: Trials, title: str, command: Callable[[Entry, float], str]) -> tuple[Recommendation, Entry | None]:
    """The least epsilon that keeps most of the gain. `title` is that of the main figure."""
    lead, baseline = trials.entries[0], BASELINES[trials.bench.plain]
    if not (best := _best_at_each(trials, lead)):
        return Recommendation("No run finished that `train` could repeat, so there is nothing to recommend."), None
    tallies = {epsilon: trials.tallies[entry, epsilon] for epsilon, entry in best.items()}
    personal = [epsilon for epsilon, tally in tallies.items() if tally.clearly_beats(trials.plain)]
    if personal:
        enough = [epsilon for epsilon in personal if (trials.kept(tallies[epsilon]) or 0) >= OF_THE_GAIN]
        epsilon = enough[0] if enough else _least_as_good({each: tallies[each] for each in personal})
        entry, tally = best[epsilon], tallies[epsilon]
        text = f"Train {entry.kind.name} at epsilon {epsilon:g}. {_worth(trials, tally, title)}"
        reasons = [_why(trials, best, epsilon, is_enough=bool(enough))]
    else:
        entry, epsilon, is_near = _impersonal(trials, best)
        top, tally = trials.best_without_privacy(), trials.tallies[entry, epsilon]
        could = top is None or trials.tallies[top, math.inf].clearly_beats(trials.plain)
        text = (
            f"At these budgets no model clearly beats {baseline}: there are too few people."
            if could
            else f"Even with no privacy, no model clearly beats {baseline} on this log."
        )
        choice = f"{entry.kind.name} at epsilon {epsilon:g}"
        text += f" So spend little, and train {choice}." if is_near else f" If you must train now, take {choice}."
        reasons = [_worth(trials, tally, title)]
    if entry is not lead and personal:
        reasons.append(f"At that epsilon, {entry.kind.name} does clearly better than {lead.kind.name}.")
    reasons += _worth_of_a_list(trials, tally, epsilon, title)
    reasons += [f"An epsilon above {_LOOSE} is a weak guarantee."] * (epsilon > _LOOSE)
    choose = entry.kind.name, entry.recipe.trust, epsilon, bool(personal), command(entry, epsilon)
    return Recommendation(text, *choose, tuple(reasons)), entry


def _candidates(trials: Trials, epsilon: float) -> dict[Entry, Tally]:
    """What `train` could make with the options as given."""
    trust = trials.entries[0].recipe.trust
    usable = (e for e in trials.entries if e.recipe.trust == trust and not (e.borrows or e.kind.generates))
    return {entry: trials.tallies[entry, epsilon] for entry in usable if (entry, epsilon) in trials.tallies}


def _best_at_each(trials: Trials, usual: Entry) -> dict[float, Entry]:
    """The `usual` one, unless another is clearly better."""
    found = {}
    for epsilon in trials.epsilons:
        if own := _candidates(trials, epsilon):
            better = [entry for entry in own if usual not in own or own[entry].clearly_beats(own[usual])]
            found[epsilon] = max(better, key=lambda entry: own[entry].merit, default=usual)
    return found


def _least_as_good(tallies: dict[float, Tally]) -> float:
    top = max(tallies.values(), key=lambda tally: tally.merit)
    return next(epsilon for epsilon, tally in tallies.items() if not top.clearly_beats(tally))


def _impersonal(trials: Trials, best: dict[float, Entry]) -> tuple[Entry, float, bool]:
    """The entry, its epsilon, and whether it comes near popularity."""
    if (popular := next((entry for entry in trials.entries if entry.kind is Popular), None)) is not None:
        best = _best_at_each(trials, popular)
    tallies = {epsilon: trials.tallies[entry, epsilon] for epsilon, entry in best.items()}
    near = [epsilon for epsilon, tally in tallies.items() if tally.merit >= _OF_POPULARITY * trials.plain.merit > 0]
    epsilon = near[0] if near else _least_as_good(tallies)
    return best[epsilon], epsilon, bool(near)


def _worth(trials: Trials, tally: Tally, title: str) -> str:
    top, kept = trials.best_without_privacy(), trials.kept(tally)
    text = f"Its {title} is {tally.estimate().value:.3f}, against {trials.plain.estimate().value:.3f} for"
    text += f" {BASELINES[trials.bench.plain]}"
    text += "." if top is None else f" and {trials.tallies[top, math.inf].estimate().value:.3f} with no privacy."
    return (
        text
        if kept is None or kept <= 0
        else f"{text} So it keeps {min(kept, 1):.0%} of the gain from one to the other."
    )


def _why(trials: Trials, best: dict[float, Entry], chosen: float, *, is_enough: bool) -> str:
    if not is_enough:
        text = "No epsilon tried is shown to keep two thirds of the gain, and no larger one does clearly better."
    elif chosen == trials.epsilons[0]:
        text = "That is the smallest epsilon tried. A smaller one may do, and --epsilons can try it."
    else:
        text = "That is the smallest epsilon tried that keeps two thirds of the gain."
    shares = {
        epsilon: trials.kept(trials.tallies[entry, epsilon]) for epsilon, entry in best.items() if epsilon != chosen
    }
    others = [f"{min(max(kept, 0), 1):.0%} at {epsilon:g}" for epsilon, kept in shares.items() if kept is not None]
    text += f" Other budgets keep {', '.join(others)}." if others else ""
    return f"{text} How much privacy is enough is for you to say: see the attacker's odds."


def _worth_of_a_list(trials: Trials, tally: Tally, epsilon: float, title: str) -> list[str]:
    lead = trials.entries[0]
    twins = (e for e in trials.entries if e.borrows and e.kind is lead.kind and e.recipe.trust == lead.recipe.trust)
    listed = next((trials.tallies.get((entry, epsilon)) for entry in twins), None)
    if listed is None or not listed.clearly_beats(tally):
        return []
    return [
        f"With a public list of items, given as --items, {lead.kind.name} would reach a {title} of about"
        f" {listed.estimate().value:.3f} for the same epsilon."
    ]
