"""Which model and epsilon to train with, and why."""

from collections.abc import Callable
from dataclasses import dataclass

from hushrec.defaults import LOOSE_EPSILON, WEAK_GUARANTEE
from hushrec.evaluation.bench import BASELINES, NEAR_POPULARITY
from hushrec.models.popular import Popular
from hushrec.reports.sections import figure_text
from hushrec.studies.comparison.field import Entry
from hushrec.studies.comparison.tallies import Tally
from hushrec.studies.comparison.trials import Trials

_ENOUGH, _USEFUL = 2 / 3, 0.2  # of the gain


@dataclass(frozen=True)
class Recommendation:
    """It is `personal` if it keeps a useful part of the gain. It names no model if none is worth its budget."""

    text: str
    model: str | None = None
    trust: str | None = None
    epsilon: float | None = None
    personal: bool = False
    command: str | None = None
    reasons: tuple[str, ...] = ()


def advise(trials: Trials, title: str, command: Callable[[Entry, float], str]) -> tuple[Recommendation, Entry | None]:
    """The least epsilon that keeps most of the gain, and the entry to study further. `title` is the main figure's."""
    lead = trials.entries[0]
    if not (best := _best_at_each(trials, lead)):
        return Recommendation("No run finished that `train` could repeat, so there is nothing to recommend."), None
    tallies = {epsilon: trials.tallies[entry, epsilon] for epsilon, entry in best.items()}
    kept = {epsilon: own.value for epsilon, tally in tallies.items() if (own := trials.kept(tally)) is not None}
    useful = {e: own for e, own in tallies.items() if own.clearly_beats(trials.plain) and kept.get(e, 1) >= _USEFUL}
    if useful:
        epsilon = next((each for each in useful if kept.get(each, 0) >= _ENOUGH), None) or _least_as_good(useful)
        entry, tally = best[epsilon], tallies[epsilon]
        text = f"Train {entry.kind.name} at epsilon {epsilon:g}. Its {_worth(trials, tally, title)}"
        reasons = [_why(trials, kept, epsilon)]
        reasons += [f"There {entry.kind.name} does clearly better than {lead.kind.name}."] * (entry is not lead)
    elif (popular := _near_popularity(trials)) is not None:
        entry, epsilon = popular
        tally = trials.tallies[popular]
        text = f"Train {entry.kind.name} at epsilon {epsilon:g}, the least that comes near popularity."
        reasons = [f"Its {_worth(trials, tally, title)}", _why_not_personal(trials)]
    else:
        epsilon = max(tallies, key=lambda each: tallies[each].merit)
        worth = _worth(trials, tallies[epsilon], title)
        found = f"The best is {best[epsilon].kind.name} at epsilon {epsilon:g}, whose {worth}"
        reasons = [_why_not_personal(trials), *_worth_of_a_list(trials, tallies[epsilon], epsilon, title), _cures(lead)]
        return Recommendation(f"Do not train at these budgets. {found}", reasons=tuple(reasons)), best[epsilon]
    reasons += _worth_of_a_list(trials, tally, epsilon, title)
    reasons += [WEAK_GUARANTEE] * (epsilon > LOOSE_EPSILON)
    chosen = entry.kind.name, entry.recipe.trust, epsilon, bool(useful), command(entry, epsilon)
    return Recommendation(text, *chosen, tuple(reasons)), entry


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


def _near_popularity(trials: Trials) -> tuple[Entry, float] | None:
    usual = next((entry for entry in trials.entries if entry.kind is Popular), trials.entries[0])
    found = ((entry, epsilon) for epsilon, entry in _best_at_each(trials, usual).items())
    return next((job for job in found if trials.tallies[job].merit >= NEAR_POPULARITY * trials.plain.merit > 0), None)


def _worth(trials: Trials, tally: Tally, title: str) -> str:
    text = f"{title} is {_shown(trials, tally)}, against {_shown(trials, trials.plain)} for"
    text += f" {BASELINES[trials.bench.plain]}"
    text += "." if trials.top is None else f" and {_shown(trials, trials.top)} with no privacy."
    if (kept := trials.kept(tally)) is not None and kept.value >= 0.005:
        text += f" So it keeps {min(kept.value, 1):.0%} of the gain from one to the other."
    if (means := trials.baselines["popularity"]) is not trials.plain and means.merit > tally.merit:
        text += f" Each item's mean rating does better, at {_shown(trials, means)}, but is not private."
    return text


def _why(trials: Trials, kept: dict[float, float], chosen: float) -> str:
    if kept.get(chosen, 0) < _ENOUGH:
        text = "No epsilon tried is shown to keep two thirds of the gain"
        text += "." if chosen == trials.epsilons[-1] else ", and no larger one does clearly better."
    elif chosen == trials.epsilons[0]:
        text = "That is the smallest epsilon tried. A smaller one may do, and --epsilons can try it."
    else:
        text = "That is the smallest epsilon tried that keeps two thirds of the gain."
    if others := [f"{min(share, 1):.0%} at {each:g}" for each, share in kept.items() if each != chosen and share >= 0]:
        text += f" Other budgets keep {', '.join(others)}."
    if harmful := [f"{each:g}" for each, share in kept.items() if share < 0]:
        text += f" At {', '.join(harmful)} it is worse than {BASELINES[trials.bench.plain]}."
    return f"{text} How much privacy is enough is for you to say: see the attacker's odds."


def _why_not_personal(trials: Trials) -> str:
    baseline, top = BASELINES[trials.bench.plain], trials.top
    if all(entry.kind is Popular or entry.kind.generates for entry in trials.entries):
        return "No model that gives each person a list of their own was tried."
    if top is None or top.clearly_beats(trials.plain):
        text = f"At these budgets, no model tried is shown to keep a fifth of the gain over {baseline}."
    else:
        text = f"No model tried is shown to beat {baseline}, even with no privacy."
    if top is not None and (lead := top.lead_over(trials.plain)).error > max(
        lead.value / 2, abs(trials.plain.merit) / 10
    ):
        text += f" The {trials.bench.scored.sum():,} people scored may be too few to show it."
    return text


def _cures(lead: Entry) -> str:
    cures = ["more people", "larger --epsilons"]
    cures += ["a public list of items, as --items"] * (lead.recipe.catalogue is None)
    cures += ["--trust federated, which needs far fewer people"] * (lead.recipe.trust == "local")
    return f"What may help: {'; '.join(cures)}."


def _worth_of_a_list(trials: Trials, tally: Tally, epsilon: float, title: str) -> list[str]:
    lead = trials.entries[0]
    twins = (e for e in trials.entries if e.borrows and e.kind is lead.kind and e.recipe.trust == lead.recipe.trust)
    listed = next((trials.tallies.get((entry, epsilon)) for entry in twins), None)
    if listed is None or not listed.clearly_beats(tally):
        return []
    return [
        f"With a public list of items, given as --items, {lead.kind.name} would reach about"
        f" {_shown(trials, listed)} in {title}, for the same epsilon."
    ]


def _shown(trials: Trials, tally: Tally) -> str:
    return figure_text(tally.figure, trials.plain.figure)
