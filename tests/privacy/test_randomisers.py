"""The local randomisers. Statistical tests here fail by chance less than once in a million runs in all."""

import itertools
import math
from collections import Counter

import mpmath
import numpy as np
import pytest
from scipy import stats

from hushrec.privacy import headcount, noise, randomisers
from hushrec.privacy.bounding import Cells
from hushrec.privacy.randomisers import BitFlips, PrivUnit

ALPHA = 1e-9
EPSILONS = [0.001, 0.5, 4, 20]
LAST = 1 - 2.0**-53


class Scripted:
    """Stands in for a generator, and gives the draws that it is told to."""

    def __init__(self, *uniforms, gaps=None, normals=None):
        self.uniforms, self.gaps, self.normals = list(uniforms), gaps, normals

    def geometric(self, chance, size):
        self.chance = chance
        return self.gaps

    def standard_normal(self, shape):
        return self.normals.reshape(shape)

    def random(self, shape):
        return np.broadcast_to(self.uniforms.pop(0), shape).copy()


def copies(rows, values, people):
    values = np.array(values, np.float32).reshape(len(rows), np.shape(values)[-1])
    starts = np.arange(people + 1) * len(rows)
    return Cells(starts, np.tile(np.array(rows, np.int32), people), np.tile(values, (people, 1)))


def pieces(result, low=0.0, high=LAST):
    """The ranges of a uniform draw over which its result stays the same, found by bisection."""
    if result(low) == result(high) or high - low < 2.0**-52:
        return [(low, high)]
    *first, (start, end) = pieces(result, low, (low + high) / 2)
    (_, next_end), *second = pieces(result, (low + high) / 2, high)
    joined = [(start, next_end)] if result(start) == result(next_end) else [(start, end), (end, next_end)]
    return [*first, *joined, *second]


def distribution(randomiser, rows, values):
    """Each report's exact probability, by running the code on every way in which its draws can fall."""
    bases = itertools.product((0, 1), repeat=randomiser.length)
    picks = itertools.product((0.125, 0.375, 0.625, 0.875) if randomiser.columns > 1 else (0.5,), repeat=len(rows))
    cases = list(itertools.product(bases, itertools.permutations(range(len(rows))), picks))
    base, order, pick = (np.array(part, float) for part in zip(*cases, strict=True))
    gaps, cells = np.diff(np.r_[-1, np.flatnonzero(base), base.size]), copies(rows, values, len(cases))

    def run(chosen, first):
        script = Scripted([[chosen], [first]], [order.ravel(), pick.ravel()], gaps=gaps)
        return randomiser.randomise(cells, script).tobytes(), script.chance

    chance, chances = run(0, 0)[1], Counter()
    weights = np.where(base, chance, 1 - chance).prod(axis=1) * 2**randomiser.length / len(cases)
    for one, other in itertools.product(pieces(lambda u: run(u, 0)), pieces(lambda u: run(0, u))):
        for report, weight in zip(run(np.mean(one), np.mean(other))[0], weights, strict=True):
            chances[report] += weight * np.ptp(one) * np.ptp(other)
    return np.array([chances[report] for report in range(2**randomiser.length)])


def expected_estimate(randomiser, chances):
    reports = np.arange(len(chances), dtype=np.uint8)[:, None, None]
    return sum(chance * randomiser.estimate(randomiser.tally(r), 1) for chance, r in zip(chances, reports, strict=True))


@pytest.mark.parametrize("members", [1, 2, 3])
@pytest.mark.parametrize("epsilon", [0.001, 0.5, 4, 12])
def test_bit_flips_have_a_ratio_of_exactly_e_to_the_epsilon_and_no_bias(epsilon, members):
    randomiser, sets = BitFlips(epsilon, 4, 1, members), [[], [0], [3], [0, 1], [1, 2, 3], [0, 1, 2, 3]]
    odd = [[2, 2, 2], [3, 0, 3], [-1, 4, 1], [2**31 - 1]]
    chances = np.array([distribution(randomiser, rows, np.ones((len(rows), 1))) for rows in sets + odd])
    assert chances.sum(axis=1) == pytest.approx(1)
    assert np.log(chances.max(axis=0) / chances.min(axis=0)).max() == pytest.approx(epsilon, rel=1e-7)
    for rows, own in zip(sets, chances, strict=False):
        contribution = np.isin(range(4), rows) * min(members / max(len(rows), 1), 1) / math.sqrt(members)
        assert expected_estimate(randomiser, own) == pytest.approx(contribution, abs=1e-6)


def test_a_column_is_drawn_by_its_chance_and_odd_chances_keep_the_ratio():
    randomiser = BitFlips(2, 2, 2, 2)
    usual = [([0, 1], [[0.25, 0.75], [1, 0]]), ([0, 1], [[0, 1], [0, 1]]), ([1], [[0.5, 0.5]]), ([], np.zeros((0, 2)))]
    odd = [([0, 1], [[np.nan, 1], [-5, np.inf]]), ([1, 1], [[1, 0], [0, 1]]), ([0], [[0, 0]])]
    chances = np.array([distribution(randomiser, *cells) for cells in usual + odd])
    assert np.log(chances.max(axis=0) / chances.min(axis=0)).max() == pytest.approx(2, rel=1e-9)
    assert expected_estimate(randomiser, chances[0]) == pytest.approx(np.array([0.25, 0.75, 1, 0]) / math.sqrt(2))


@pytest.mark.parametrize("epsilon", EPSILONS)
def test_one_member_has_the_variance_of_optimised_unary_encoding(epsilon):
    assert BitFlips(epsilon).variance == pytest.approx(4 * math.exp(epsilon) / math.expm1(epsilon) ** 2)


@pytest.mark.parametrize(("epsilon", "members", "rows"), [(0.1, 1, 13), (4, 8, 1001)])
def test_the_base_sets_every_bit_alike_and_no_spare_one(epsilon, members, rows):
    randomiser = BitFlips(epsilon, rows, 1, members)
    reports = randomiser.randomise(copies([], np.zeros((0, 1)), 20_000), noise.secure_generator())
    bits = np.unpackbits(reports, axis=1, bitorder="little")
    assert np.array_equal(randomiser.tally(reports), bits.sum(axis=0)[:rows])
    assert not bits[:, rows:].any()
    for counts, trials in ((bits[:, :rows].sum(axis=0), 20_000), (bits[-1000:].sum(), 1000 * rows)):
        low, high = stats.binom.interval(1 - ALPHA / rows, trials, randomiser.chance)
        assert low <= np.min(counts) <= np.max(counts) <= high


@pytest.mark.parametrize("epsilon", EPSILONS)
def test_privunit_has_a_ratio_of_exactly_e_to_the_epsilon(epsilon, monkeypatch):
    """Along the vector, the draw is normal, or with probability p normal beyond some bar. Read off the code."""
    seen, turned = [], randomisers._turned
    monkeypatch.setattr(randomisers, "_turned", lambda *arguments: seen.append(arguments) or turned(*arguments))

    def drawn(chosen, height):
        PrivUnit(epsilon).randomise(copies([0], [[1]], 1), Scripted([[chosen], [height]], normals=np.zeros(2)))
        return bool(seen[-1][2][0]), float(seen[-1][3][0])

    [(_, favouring), *_] = pieces(lambda uniform: drawn(uniform, 0))
    beyond = mpmath.ncdf(-drawn(0, 0)[1])
    for uniform in (0.1, 0.5, 0.999, LAST):
        assert mpmath.ncdf(-drawn(0, uniform)[1]) / beyond == pytest.approx(1 - uniform, rel=1e-9)
    assert mpmath.log(1 + favouring / beyond / (1 - favouring)) == pytest.approx(epsilon, rel=1e-9)
    # The mean along the vector, by which estimates are divided.
    mean = favouring * mpmath.npdf(drawn(0, 0)[1]) / beyond
    assert PrivUnit(epsilon).estimate(np.array([16]), 1).item() == pytest.approx(1 / mean, rel=1e-9)


@pytest.mark.parametrize(
    ("rows", "values", "vector"),
    [
        ([0, 2], [[0.6], [-0.8]], [0.6, 0, -0.8, 0]),
        ([1], [[0.6]], [0, 0.6, 0, 0.8]),
        ([2, 0, 2], [[200], [300], [200]], [0.6, 0, 0.8, 0]),
        *((rows, values, [0, 0, 0, 1]) for rows, values in [([], np.zeros((0, 1))), ([3], [[1]]), ([0], [[np.nan]])]),
    ],
)
def test_privunit_changes_the_draw_only_along_a_vector_of_length_one(rows, values, vector):
    randomiser, normals = PrivUnit(4, 3, 1), np.random.default_rng(0).standard_normal((200, 4))
    chosen, bar = np.arange(200) % 2 * LAST, stats.norm.isf(randomiser.favoured)
    script = Scripted([chosen, np.zeros(200)], normals=normals)
    expected = normals + np.outer((chosen == 0) * (bar - normals @ vector), vector)
    reports = randomiser.randomise(copies(rows, values, 200), script).view(np.int8)
    assert reports == pytest.approx(16 * expected[:, :3], abs=0.6)


def test_privunit_as_it_runs_is_unbiased_and_has_that_ratio():
    randomiser, people, vector = PrivUnit(2, 2, 2), 400_000, np.array([0.5, -0.5, 0.1, 0.7])
    ours, theirs = (
        randomiser.randomise(copies([0, 1], sign * vector.reshape(2, 2), people), noise.secure_generator())
        for sign in (1, -1)
    )
    error = randomiser.estimate(randomiser.tally(ours), people) / people - vector
    assert np.abs(error).max() < 7 * math.sqrt(1.1 * randomiser.variance / people)
    hits = [
        np.sum(own.view(np.int8) @ vector / 16 > stats.norm.isf(randomiser.favoured) + 0.1) for own in (ours, theirs)
    ]
    assert stats.binomtest(int(hits[0]), int(sum(hits)), 1 / (1 + math.exp(-2))).pvalue > ALPHA


@pytest.mark.parametrize("kind", [BitFlips, PrivUnit])
def test_a_vast_epsilon_still_randomises(kind):
    assert kind(1e6).favouring == kind(20).favouring < 1


def test_the_headcount_is_two_sided_geometric_and_leaves_out_anyone_alike():
    draws = [headcount.seats(30, 0.7) for _ in range(20_000)]
    errors = np.array([kept.sum() + empty - 30 for kept, empty in draws])
    assert all(kept.all() or not empty for kept, empty in draws)
    observed = np.bincount(errors.clip(-5, 5) + 5, minlength=11)
    assert (
        stats.chisquare(observed, np.diff(np.r_[0, stats.dlaplace.cdf(range(-5, 5), 0.7), 1]) * 20_000).pvalue > ALPHA
    )
    assert stats.chisquare(np.sum([~kept for kept, _ in draws], axis=0)).pvalue > ALPHA
