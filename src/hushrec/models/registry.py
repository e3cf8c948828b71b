"""Every model. One that can learn both ratings and top-N is two kinds under one name."""

from hushrec.errors import InputError
from hushrec.models.als import AlsRatings, AlsTopN
from hushrec.models.bloom import Bloom
from hushrec.models.generators import Gan, GanRatings, Latent, LatentRatings
from hushrec.models.hybrid import HybridRatings, HybridTopN
from hushrec.models.knn import KnnRatings, KnnTopN
from hushrec.models.markov import Markov
from hushrec.models.mf import MatrixFactorization
from hushrec.models.perturbed import PerturbedRatings, PerturbedTopN
from hushrec.models.popular import Popular
from hushrec.models.scorer import Scorer
from hushrec.models.sequential import Gru, Rnn, Transformer
from hushrec.models.topn import TopN

RECOMMENDERS: tuple[type[Scorer], ...] = (
    TopN,
    MatrixFactorization,
    Popular,
    PerturbedTopN,
    PerturbedRatings,
    AlsTopN,
    AlsRatings,
    KnnTopN,
    KnnRatings,
    Bloom,
    Markov,
    Rnn,
    Gru,
    Transformer,
    HybridTopN,
    HybridRatings,
)
GENERATORS: tuple[type[Scorer], ...] = (Latent, LatentRatings, Gan, GanRatings)
KINDS = RECOMMENDERS + GENERATORS
METHODS = tuple(dict.fromkeys(kind.name for kind in GENERATORS))
MODELS = tuple(dict.fromkeys(kind.name for kind in KINDS))


def names_that(ability: str) -> str:
    """For a message: the models for which that attribute is true."""
    *names, last = dict.fromkeys(kind.name for kind in KINDS if getattr(kind, ability))
    return f"{', '.join(names)} and {last}"


def model_named(name: str, *, has_scale: bool) -> type[Scorer]:
    if name not in MODELS:
        raise InputError(f"--model must be one of {', '.join(MODELS)}, not {name!r}.")
    return max((kind for kind in KINDS if kind.name == name), key=lambda kind: kind.predicts_ratings == has_scale)
