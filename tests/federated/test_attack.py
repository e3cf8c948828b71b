"""The attack of Chai et al. works on unmasked vectors, and on nothing that the server holds."""

import numpy as np
import polars as pl
import pytest
from parties import answers, recorded_calls, terms_for
from scipy import stats

import hushrec
from hushrec.attacks.gradients import from_mf_vectors, from_plain_gradients
from hushrec.data.catalogue import read_catalogue
from hushrec.trust.federated import device
from hushrec.trust.federated.messages import open_upload

ITEMS, VICTIMS = 160, 400


def masked(terms, words):
    """What the server holds of a device: its remainder, alone or with the answers of a round that has others."""
    own, other = (open_upload(terms, device.upload(terms, vector)) for vector in (words.copy(), device.silence(terms)))
    return {"remainder": own[1], "with answers": sum(answers(terms, [own, other]), own[1])}


def views(terms, words):
    return {"unmasked": words} | masked(terms, words)


def share_recovered(truth, guesses):
    """Of all the ratings, those whose item was found and whose value rounds to the truth."""
    hits = [np.rint(np.clip(g.ratings, 1, 5)) == own[g.items] for own, g in zip(truth, guesses, strict=True)]
    return sum(map(np.sum, hits)) / np.count_nonzero(truth)


def assert_only_guessing(truth, guesses):
    """A person's own upload yields no more of their ratings than a stranger's does, and names every item.

    If so, who wins within each separate pair of people is a fair coin. This fails by chance once in 10^7.
    """
    pairs = zip(truth[::2], guesses[::2], guesses[1::2], strict=True)
    leads = np.sign([share_recovered([own], [mine]) - share_recovered([own], [theirs]) for own, mine, theirs in pairs])
    assert stats.binom.sf(np.sum(leads > 0) - 1, np.count_nonzero(leads), 0.5) > 1e-7
    assert share_recovered(truth, guesses) < np.unique(truth[truth > 0], return_counts=True)[1].max() / np.sum(
        truth > 0
    )
    assert all(len(guess.items) == ITEMS for guess in guesses)


def assert_sizes_say_nothing(truth, tables):
    """The size of an item's row is no sign that it was rated. This fails by chance once in 10^7."""
    sizes = np.array([np.abs(table.astype(float)).sum(axis=1) for table in tables])
    assert stats.mannwhitneyu(sizes[truth > 0], sizes[truth == 0]).pvalue > 1e-7


@pytest.fixture(scope="module")
def victims(ratings, films):
    """Their histories, and the same as rows of ratings with 0 for unrated."""
    chosen = ratings.filter(pl.len().over("user") >= 15)
    histories = hushrec.read(chosen).histories(read_catalogue(films)).between(0, VICTIMS)
    truth = np.zeros((histories.people, ITEMS))
    truth[histories.owners(), histories.items] = histories.ratings
    return histories, truth


def test_plain_gradients_give_ratings_away_and_masked_ones_do_not(victims):
    truth, random, step = victims[1], np.random.default_rng(0), 0.02
    terms, item_factors = terms_for(ITEMS * 6), random.normal(0.5, 0.3, (ITEMS, 6))
    steps, seen = terms.tables[0].steps, {}
    for own in truth:
        person, rounds = random.normal(0.5, 0.3, 6), []
        for _ in range(2):
            residuals = (own > 0) * (own - item_factors @ person)
            rounds.append(views(terms, (np.outer(residuals, person).ravel() * steps).astype(terms.word)))
            person = person + step * residuals @ item_factors
        for view in rounds[0]:
            seen.setdefault(view, []).append([each[view].reshape(ITEMS, 6) / steps for each in rounds])

    guesses = {view: [from_plain_gradients(*pair, item_factors, step) for pair in seen[view]] for view in seen}
    assert share_recovered(truth, guesses.pop("unmasked")) > 0.99
    for view in guesses:
        assert_only_guessing(truth, guesses[view])
        assert_sizes_say_nothing(truth, [first for first, _ in seen[view]])


def test_our_own_vectors_would_give_ratings_away_and_our_uploads_do_not(victims, ratings, films, monkeypatch):
    histories, truth = victims
    calls = recorded_calls(monkeypatch, ratings, model="mf", epsilon=5, scale=(1, 5), items=films)
    seen = {}
    for name, call in (("mean", calls[1]), ("gradient", calls[-1])):
        current = device.question(call, ITEMS)
        for words in device.vectors(call.terms, current, histories):
            for view, vector in views(call.terms, words).items():
                seen.setdefault(view, {}).setdefault(name, []).append(call.terms.tabulated(vector)[0][1])
    assert current.public["table"].shape[1] > 2

    guesses = {
        view: [
            from_mf_vectors(gradient.astype(float), 3 + 2 * (mean[0, 1] / mean[0, 0]), current.public)
            for mean, gradient in zip(tables["mean"], tables["gradient"], strict=True)
        ]
        for view, tables in seen.items()
    }
    unmasked = guesses.pop("unmasked")
    assert share_recovered(truth, unmasked) >= 0.95
    assert all(np.array_equal(guess.items, np.flatnonzero(own)) for own, guess in zip(truth, unmasked, strict=True))
    for view in guesses:
        assert_only_guessing(truth, guesses[view])
        assert_sizes_say_nothing(truth, seen[view]["gradient"])
