"""Fit a recipe to a log on this machine, as its curator or as all of its devices. Charging is the caller's job."""

import numpy as np

from hushrec.data.log import Log
from hushrec.models.model import Model
from hushrec.privacy import headcount
from hushrec.privacy.budget import Budget
from hushrec.progress import Progress
from hushrec.recipe import Recipe
from hushrec.trust import central
from hushrec.trust.federated.federation import Federation


def fit(recipe: Recipe, log: Log, *, masks: bool = True) -> Model:
    """`masks` may be left out of a simulation whose model is only measured."""
    if recipe.is_randomised:
        return _from_reports(recipe, log)
    candidates = log.items if recipe.catalogue is None else recipe.catalogue
    plan, budget, traffic = recipe.plan(log.has_ratings), Budget(recipe.cost), None
    job = recipe.kind.rounds(plan), log.histories(candidates, recipe.unrated), len(candidates), budget
    if isinstance(recipe.devices, Federation):
        from hushrec.trust.federated import simulation  # central runs need not load the ciphers

        arrays, traffic = simulation.run(*job, recipe.devices, Progress("Round"), masks=masks)
    else:
        arrays, kept = central.run(*job, Progress("Round"))
        candidates = candidates.take(kept)
    if recipe.catalogue is None:
        plan.estimates.append(f"{len(candidates):,} items common enough to be named")
        if len(candidates) < 50:
            plan.warnings.append(
                "Few items could be named. If you have a public list of items, not made from the log, give it"
                " as --items."
            )
    return recipe.model(arrays, candidates, plan, budget.shares, str(log.person_column), traffic)


def _from_reports(recipe: Recipe, log: Log) -> Model:
    from hushrec.trust.local import simulation as local  # other runs need not load the messages
    from hushrec.trust.local.course import Course

    assert recipe.catalogue is not None
    histories = log.histories(recipe.catalogue, recipe.unrated).of(np.diff(log.rows.starts) > 0)
    shares, left = {}, 1.0
    if recipe.devices is None:
        kept, empty = headcount.seats(histories.people, headcount.SHARE * recipe.cost.epsilon)
        histories = histories.of(kept).with_empty(empty)
        shares, left = {"hiding how many people there are": headcount.SHARE}, 1 - headcount.SHARE
    epsilon = left * recipe.cost.epsilon
    plan = recipe.plan_for_reports(log.has_ratings, epsilon, histories.people)
    course = Course(epsilon, histories.people)
    steps = course.steps(recipe.kind.rounds(plan))
    arrays, traffic = local.run(steps, histories, len(recipe.catalogue), Progress("Block of people"))
    recipe.note_turnout(plan, course.reports)
    shares |= {purpose: left * share for purpose, share in course.shares.items()}
    column = str(log.person_column)
    return recipe.model(arrays, recipe.catalogue, plan, shares, column, None if recipe.devices is None else traffic)
