"""Fit a recipe to a log, as its curator or as all of its devices. Charging is the caller's job."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from hushrec.checkpoint import Checkpoint, Notes, Outcome
from hushrec.data.catalogue import Catalogue
from hushrec.data.histories import Histories
from hushrec.data.log import Log
from hushrec.holding import Holding
from hushrec.models.census import planned_for, rounded
from hushrec.models.deep import Deep, Schedule, Student, parameters_of
from hushrec.models.model import Model, Traffic
from hushrec.models.present import find_present
from hushrec.models.rounds import Plan
from hushrec.models.scorer import Arrays
from hushrec.privacy import headcount, sampling
from hushrec.privacy.budget import Budget
from hushrec.progress import Progress
from hushrec.publishing import published
from hushrec.recipe import Recipe
from hushrec.shards.crowd import Crowd
from hushrec.trust import central
from hushrec.trust.federated.federation import Federation
from hushrec.trust.transcript import Transcript


def fit(
    recipe: Recipe,
    log: Log | Holding,
    *,
    masks: bool = True,
    checkpoint: Checkpoint | None = None,
    transcript: Transcript | None = None,
) -> Model:
    """`masks` may be left out of a simulation whose model is only measured. Only deep models use a `checkpoint`."""
    held = log if isinstance(log, Holding) else Holding.of(log, recipe)
    if recipe.is_randomised:
        model = _from_reports(recipe, held, transcript)
    else:
        model = _from_sums(recipe, held, masks, checkpoint, transcript)
    return replace(model, column_names=held.heading.column_names)


def _from_sums(
    recipe: Recipe, held: Holding, masks: bool, checkpoint: Checkpoint | None, transcript: Transcript | None
) -> Model:
    kind, plan, traffic = recipe.kind, recipe.plan(held.heading.has_ratings), None
    plan.has_traits, budget = held.has_traits, Budget(recipe.cost, samples=issubclass(kind, Deep))
    plan.has_times = recipe.orders(held.heading)
    if checkpoint is not None and checkpoint.outcome is not None:
        arrays, items, notes = checkpoint.outcome
        plan.estimates, plan.warnings = list(notes.estimates), list(notes.warnings)
        for purpose, share in notes.shares.items():
            budget.shares.take(purpose, share)
    else:
        arrays, items, traffic = _from_rounds(recipe, held, plan, budget, masks, transcript)
    if issubclass(kind, Deep):
        crowd = held.crowd if items is held.items else held.crowd.renumbered(items.positions(held.items.ids))
        arrays = _from_steps(kind.student(arrays), crowd, items, plan, budget, checkpoint, transcript)
    return published(recipe, arrays, items, plan, budget.shares, recipe.scope.person_column(held.heading), traffic)


def _from_rounds(
    recipe: Recipe, held: Holding, plan: Plan, budget: Budget, masks: bool, transcript: Transcript | None
) -> tuple[Arrays, Catalogue, Traffic | None]:
    rounds, candidates, traffic = recipe.rounds(plan), held.items, None
    if isinstance(recipe.devices, Federation):
        from hushrec.trust.federated import simulation  # central runs need not load the ciphers

        job = rounds, held.crowd.histories, len(candidates), budget
        arrays, traffic = simulation.run(*job, recipe.devices, Progress("Round"), transcript, masks=masks)
    else:
        crowd = held.crowd
        if (half_life := recipe.weighing.half_life) is not None:
            finding = find_present(plan, half_life, recipe.scope.window.until)
            present = central.run(finding, crowd, len(candidates), budget, lambda: None, transcript)[0]
            crowd = crowd.mapped(partial(Histories.lowered, level=present))
        arrays, kept = central.run(rounds, crowd, len(candidates), budget, Progress("Round"), transcript)
        candidates = candidates.take(kept) if recipe.catalogue is None else candidates
    if recipe.catalogue is None:
        plan.estimates.append(f"{len(candidates):,} items common enough to be named")
        if len(candidates) < 50:
            plan.warnings.append(
                "Few items could be named. If you have a public list of items, not made from the log, give it"
                " as --items."
            )
    return arrays, candidates, traffic


def _from_steps(
    student: Student,
    crowd: Crowd,
    items: Catalogue,
    plan: Plan,
    budget: Budget,
    checkpoint: Checkpoint | None,
    transcript: Transcript | None,
) -> Arrays:
    from hushrec.trust.descent import Descent  # this loads PyTorch

    shares, resumed = dict(budget.shares), None if checkpoint is None else checkpoint.outcome
    schedule, mu, slack = None, 0.0, 0.0
    if budget.shares.left >= 1e-6:  # or else popularity took it all
        mu, slack = budget.take_rest("the network's steps")
        schedule = _schedule(student, mu, slack) if resumed is None else resumed.notes.schedule
    if checkpoint is not None and checkpoint.has_lost_steps:
        plan.warnings.append("The run was resumed from a checkpoint that had lost some steps, which were skipped.")
    notes = Notes(shares, list(plan.estimates), list(plan.warnings), schedule)
    if checkpoint is not None and resumed is None:
        checkpoint.keep(1, Outcome(student.arrays, items, notes))
    if schedule is None:
        return student.published(parameters_of(student.arrays))
    descent = Descent(student, schedule, mu, slack)
    first, last = checkpoint.stages - 1 if checkpoint else 0, schedule.steps
    progress = Progress("Step", last, first)
    for done in descent.run(crowd, first, transcript):
        if checkpoint is not None and (done == last or checkpoint.is_due()):
            checkpoint.keep(1 + done, Outcome(descent.state(), items, notes))
        progress()
    plan.estimates.append(f"{last:,} steps, each on about {rounded(100 * schedule.rate):g}% of the people")
    return student.published(descent.parameters())


def _schedule(student: Student, mu: float, slack: float) -> Schedule:
    schedule = student.schedule(mu)
    return schedule.on_everyone() if mu < math.inf and slack < sampling.LEAST_SLACK else schedule


def _from_reports(recipe: Recipe, held: Holding, transcript: Transcript | None) -> Model:
    from hushrec.trust.local import simulation as local  # other runs need not load the messages
    from hushrec.trust.local.course import Course

    assert recipe.catalogue is not None
    crowd, log, shares, left = held.crowd, held.heading, {}, 1.0
    if recipe.devices is None:
        kept, empty = headcount.seats(crowd.people, headcount.SHARE * recipe.cost.epsilon)
        crowd = crowd.seated(kept, empty)
        if transcript is not None:
            transcript.seated = np.flatnonzero(kept)
        shares, left = {"hiding how many people there are": headcount.SHARE}, 1 - headcount.SHARE
    epsilon = left * recipe.cost.epsilon
    people = crowd.people if recipe.devices is None else planned_for(crowd.people)
    plan = recipe.plan_for_reports(log.has_ratings, epsilon, people)
    plan.has_times = recipe.orders(log)
    course = Course(epsilon, people)
    steps = course.steps(recipe.rounds(plan))
    arrays, traffic = local.run(steps, crowd, len(recipe.catalogue), Progress("Block of people"), transcript)
    recipe.note_turnout(plan, course.reports)
    shares |= {purpose: left * share for purpose, share in course.shares.items()}
    column = recipe.scope.person_column(log)
    return published(
        recipe, arrays, recipe.catalogue, plan, shares, column, None if recipe.devices is None else traffic
    )
