"""Every model, by name."""

from hushrec.errors import InputError
from hushrec.models.mf import MatrixFactorization
from hushrec.models.popular import Popular
from hushrec.models.scorer import Scorer
from hushrec.models.topn import TopN

MODELS: dict[str, type[Scorer]] = {kind.name: kind for kind in (TopN, MatrixFactorization, Popular)}


def model_named(name: str) -> type[Scorer]:
    if name not in MODELS:
        raise InputError(f"--model must be one of {', '.join(MODELS)}, not {name!r}.")
    return MODELS[name]
