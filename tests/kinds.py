"""Every kind of model, and the options that choose it."""

import pytest

from hushrec.models.registry import KINDS

TRUSTS = ("central", "federated", "local")


def options_of(kind):
    return {"model": kind.name} | ({"scale": (1, 5)} if kind.predicts_ratings else {"min_rating": 3.5})


def kinds_under(trust):
    return [pytest.param(kind, id=kind.__name__) for kind in KINDS if trust not in kind.refusals]


PAIRINGS = [
    pytest.param((kind, trust), id=f"{kind.__name__}-{trust}")
    for kind in KINDS
    for trust in TRUSTS
    if trust not in kind.refusals
]
