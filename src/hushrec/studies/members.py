"""How well a membership attack does on a model, with privacy and without."""

import math
from typing import Any

import numpy as np
from scipy.special import expit, ndtr, ndtri

from hushrec.attacks import membership
from hushrec.data.log import Log
from hushrec.errors import InputError
from hushrec.fitting import fit
from hushrec.models.likes import is_like, min_rating_of
from hushrec.privacy.accounting import Cost
from hushrec.progress import Progress
from hushrec.recipe import Recipe

_LEAST_PEOPLE = 200  # half of them are outsiders, of whom one in a hundred is accused


def check_size(log: Log) -> None:
    if len(log.users) < _LEAST_PEOPLE:
        raise InputError(f"{log.name} has too few people to attack. It needs {_LEAST_PEOPLE} or more.")


def attack_members(recipe: Recipe, log: Log) -> dict[str, Any]:
    """A model trains on half of the people. Its two references divide them anew, with no regard to who is a member."""
    random, owners, progress = np.random.default_rng(), log.rows.owners(), Progress("Model to attack", 6)
    members, first = (random.permutation(len(log.users)) % 2 == 0 for _ in range(2))
    rows = log.histories(log.items, recipe.unrated)
    if recipe.kind.predicts_ratings:
        telling = ~np.isnan(rows.ratings)
    else:
        telling = is_like(rows, min_rating_of(rows, recipe.scale, recipe.min_rating))

    def success(own: Recipe) -> dict[str, float]:
        models = []
        for half in (members, first, ~first):
            models.append(fit(own, log.where(half[owners]), masks=False))
            progress()
        return membership.success(membership.suspicions(models[0], models[1:], log, telling), members)

    return {
        "people": len(log.users),
        "private": success(recipe),
        "no_privacy": success(recipe.without_privacy()),
        "most_allowed": _most_allowed(recipe.cost),
    }


def _most_allowed(cost: Cost) -> dict[str, float]:
    """What the guarantee leaves to any attacker."""
    mu, alarms = math.sqrt(cost.mu_squared), membership.FALSE_ALARMS
    if cost.delta:
        return {"auc": float(ndtr(mu / math.sqrt(2))), "found": float(ndtr(ndtri(alarms) + mu))}
    odds = math.exp(min(cost.epsilon, 100))
    return {"auc": float(expit(cost.epsilon)), "found": min(alarms * odds, 1 - (1 - alarms) / odds)}
