"""What a run's rounds have made, as a model with its statement."""

from collections.abc import Mapping
from dataclasses import replace

from hushrec.data.catalogue import Catalogue
from hushrec.models.model import Model, Traffic
from hushrec.models.rounds import Plan
from hushrec.models.scorer import Arrays
from hushrec.models.stock import Stock
from hushrec.privacy.periods import Run
from hushrec.privacy.statement import Statement
from hushrec.recipe import Recipe


def published(
    recipe: Recipe,
    arrays: Arrays,
    items: Catalogue,
    plan: Plan,
    shares: Mapping[str, float],
    person_column: str,
    traffic: Traffic | None = None,
) -> Model:
    statement = Statement(
        trust=recipe.trust,
        epsilon=recipe.cost.epsilon,
        delta=recipe.cost.delta,
        person_column=person_column,
        public=_public(recipe),
        shares={purpose: round(share, 9) for purpose, share in shares.items()},
        estimates=plan.estimates,
        warnings=plan.warnings,
        parties=None if recipe.devices is None else recipe.devices.parties(),
    )
    if statement.private:
        statement = replace(statement, runs=[Run(recipe.cost, recipe.scope.window)])
    model = Model(
        recipe.kind(arrays, len(items)),
        items,
        statement if recipe.earlier is None else statement.after(recipe.earlier.privacy.runs),
        recipe.scale,
        recipe.unrated,
        traffic=traffic,
        weighing=recipe.weighing,
        allow_seen=recipe.allow_seen,
        memory=plan.memory if recipe.kind.carries_on else None,
    )
    if recipe.earlier is not None and recipe.keeps_catalogue:
        model = replace(model, stock=Stock(retired=recipe.earlier.stock.retired))
    if recipe.features is None or not recipe.kind.carries_on:  # hybrid's networks have taken them in
        return model
    from hushrec.models import placing  # other runs need not load sparse matrices

    return placing.after_training(model, recipe.features.description())


def _public(recipe: Recipe) -> list[str]:
    public = [] if recipe.devices is None else ["who took part in each round"]
    if recipe.devices is None or recipe.devices.simulated:
        public.append("the log's layout and column names")
    if recipe.catalogue is not None:
        titles = "" if recipe.catalogue.titles is None else ", with their titles"
        whose = " that the earlier model has" * recipe.keeps_catalogue
        public.append(f"the list of {len(recipe.catalogue):,} items{whose}{titles}")
    if recipe.features is not None:
        public.append("the items' features")
    if recipe.scale is not None:
        public.append(f"the rating scale, {recipe.scale[0]:g} to {recipe.scale[1]:g}")
    if recipe.unrated is not None:
        public.append(f"that {recipe.unrated:g} means unrated")
    if recipe.min_rating is not None:
        public.append(f"that ratings from {recipe.min_rating:g} up are likes")
    elif recipe.scale is not None and not recipe.kind.predicts_ratings:
        public.append(f"that ratings above {sum(recipe.scale) / 2:g} are likes")
    if recipe.weighing:
        public.append(f"that {recipe.weighing}")
    return public
