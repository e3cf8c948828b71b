"""What each policy does to ratings. Each statistical check fails by chance once in 10^8."""

import math

import numpy as np
import pytest
from scipy import stats

from hushrec.data.histories import Histories
from hushrec.peers.obfuscation import obfuscate
from hushrec.peers.policy import Obfuscation
from hushrec.privacy.noise import secure_generator
from hushrec.privacy.randomised_response import chance_of_redrawing

COUNT = 20_000
SUBSTITUTES = {
    "positive": [0, 0, 0, 0, 1],
    "negative": [1, 0, 0, 0, 0],
    "neutral": [0, 0, 1, 0, 0],
    "random": [0.2] * 5,
    "distribution": [0.1, 0, 0.2, 0.3, 0.4],
}


def all_rated(rating):
    return Histories(np.array([0, COUNT]), np.arange(COUNT, dtype=np.int32), np.full(COUNT, rating, np.float32))


def follows(outcomes, chances):
    counts = np.bincount(outcomes.astype(int), minlength=len(chances))
    low, high = stats.binom(COUNT, np.minimum(chances, 1)).interval(1 - 1e-8 / len(chances))
    return ((low <= counts) & (counts <= high)).all()


@pytest.mark.parametrize("replacement", SUBSTITUTES)
@pytest.mark.parametrize(("target", "picked"), [("all", (1, 2, 3, 4, 5)), ("extreme", (1, 5)), ("moderate", (2, 3, 4))])
def test_a_share_of_the_targeted_ratings_is_replaced(replacement, target, picked):
    weights = (1, 0, 2, 3, 4) if replacement == "distribution" else None
    how = Obfuscation(scale=(1, 5), replacement=replacement, rate=0.3, target=target, distribution=weights)
    for rating in range(1, 6):
        rate = 0.3 * (rating in picked)
        shown = obfuscate(all_rated(rating), how, COUNT, secure_generator())
        assert follows(
            shown.ratings - 1, (1 - rate) * np.eye(5)[rating - 1] + rate * np.array(SUBSTITUTES[replacement])
        )


def test_a_rating_between_the_levels_does_not_stand_out():
    how = Obfuscation(scale=(1, 5), replacement="random", rate=0.5)
    assert set(obfuscate(all_rated(3.7), how, COUNT, secure_generator()).ratings) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("epsilon", [0.01, 1, 3, 20])
@pytest.mark.parametrize("outcomes", [3, 6, 202])
def test_randomised_response_has_exactly_its_ratio(epsilon, outcomes):
    other = chance_of_redrawing(epsilon, outcomes) / outcomes
    assert math.log((1 - (outcomes - 1) * other) / other) == pytest.approx(epsilon, rel=1e-9)


@pytest.mark.parametrize("rating", [0, 1, 4], ids=["unrated", "1", "4"])
def test_randomised_response_answers_for_every_item_rated_or_not(rating):
    how = Obfuscation(scale=(1, 5), replacement="randomised_response", epsilon_per_item=1.5)
    shown = obfuscate(all_rated(rating).where(np.full(COUNT, rating > 0)), how, COUNT, secure_generator())
    outcomes = np.zeros(COUNT)
    outcomes[shown.items] = shown.ratings
    assert follows(outcomes, np.where(np.arange(6) == rating, math.exp(1.5), 1) / (math.exp(1.5) + 5))
