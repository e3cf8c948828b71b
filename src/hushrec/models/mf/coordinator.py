"""The rounds of `mf`: the mean, popularity, item biases, and then biases and factors together.

Each round reads a gradient for every item. People's factors are whitened, so an item's curvature is one
number, the weight that it got, and a Newton step is a reading of the item with known noise.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.models.census import Choice, count_people, floored, measure_popularity, most_popular
from hushrec.models.mf.items import ItemFilter, Matrix
from hushrec.models.mf.people import FACTOR_MASS_PART, MASS_PART
from hushrec.models.mf.queries import MOMENT_WEIGHT, item_gradients, own_mean, rated_items
from hushrec.models.rounds import Plan, Round, Rounds, Sum
from hushrec.models.scorer import Arrays, slots_of, without_factors
from hushrec.privacy.budget import Reading

_MOST_ITEMS = 100_000  # rarer ones are treated as unknown, so that a vast catalogue costs no more
_MOST_FACTORS = 16
_RARE_BOOST = 0.25  # people weigh an item by its popularity to the minus this
_LONGEST_ROW = 2.0  # no item can move a usual person by more than the width of the scale
_FACTOR_RIDGE = 0.77
_FACTOR_SIZE = 0.625  # of a whitened factor in the gradient, beside 1 for the bias
_FACTOR_STEP = 0.83
_SMALL_SUMS = "how widely ratings and people vary"


class Spreads(NamedTuple):
    """Deviations of a rating's residual and of people's biases."""

    residual: float = 0.45
    bias: float = 0.7
    variance: float = 0.2  # of a residual; more than the square of its mean deviation, if people differ

    def ridge(self, rank: int) -> Matrix:
        return self.residual**2 * np.r_[self.bias**-2, [_FACTOR_RIDGE] * rank]


def rounds(plan: Plan, low: float, high: float) -> Rounds[Arrays]:
    yield from count_people(plan)
    half = (high - low) / 2
    people, centre = yield from _mean_rating(plan, (low + high) / 2, half)
    # Every item is asked about, so naming many is worth much of the budget.
    least, most = (0.02, 0.4) if plan.items is not None else (0.45, 0.6)
    popularity = yield from measure_popularity(plan, people, Choice(rated_items.__name__, {}), least, most)
    head = most_popular(popularity, _MOST_ITEMS)
    public = {"centre": centre, "half": half, "slots": slots_of(head, len(popularity.values))}
    table, spreads = np.zeros((0, 1)), Spreads()
    if len(head):
        table, spreads = yield from _item_table(plan, people, popularity, head, public)
    plan.estimates.append(f"a mean rating of {centre:.3g}; factors of rank {table.shape[1] - 1}")
    unknown = _unknown_bias(table[:, 0], floored(popularity)[head])
    biases = np.full(len(popularity.values), unknown)
    biases[head] = table[:, 0]
    return without_factors(popularity.values) | {
        "base": half * biases,
        "head": head,
        "factors": half * table[:, 1:],
        "mean": np.array([centre]),
        "unknown_base": np.array([half * unknown]),
        "ridge": spreads.ridge(1) * [1, half**2],
    }


def _mean_rating(plan: Plan, middle: float, half: float) -> Rounds[tuple[float, float]]:
    """How many people rated, and the mean of their means, shrunk toward the middle by its noise."""
    sums = {"mean": Sum(1, 2, plan.spend(0.01), "the mean rating")}
    values, sigma = (yield Round(own_mean.__name__, {"centre": middle, "half": half}, sums))["mean"]
    count, total = values[0] * np.sqrt(2)
    people = max(count, sigma, 1.0)
    return people, middle + half * float(np.clip(total * people / (people**2 + 8 * sigma**2), -1, 1))


def _item_table(
    plan: Plan, people: float, popularity: Reading, head: NDArray[np.intp], public: dict[str, object]
) -> Rounds[tuple[Matrix, Spreads]]:
    root_length, typical = _shape_of_histories(popularity, people)
    popularity = Reading(popularity.values[head], popularity.sigma)
    size = floored(popularity)
    signal = float(np.clip(typical * plan.mu / 100, 0.005, 30))  # about 1 where privacy and chance err alike
    # Even with no noise, factors need several ratings each, and several items each among those that people rate.
    affordable = min(5.5 * np.sqrt(signal), typical * root_length / 4, people * root_length / typical / 3)
    rank = int(np.clip(round(affordable), 1, _MOST_FACTORS))
    shares = 1.45 ** np.arange(int(np.clip(9 + (3 if signal > 1 else 1.5) * np.log(signal), 3, 12)))
    weights = (size / max(typical, size.min())) ** -_RARE_BOOST
    clear, length = np.maximum(popularity.values - popularity.sigma, 0) + 1e-9, 2 * root_length**2
    public = public | {"weights": weights.astype(np.float32), "long_history": length}

    items, masses, spreads_so_far = ItemFilter(size, rank), _Average(0.7), _Average(0.5)
    table, spreads = np.zeros((len(size), 1)), Spreads()
    for number, share in enumerate(shares * plan.unspent / shares.sum()):
        if number == 1:
            table = np.c_[table, _first_factors(table[:, 0], items.features[:, 1], size, rank) * spreads.residual]
        width, ridge = table.shape[1], spreads.ridge(table.shape[1] - 1)
        strength = length * _variances(table[:, 1:], clear)
        whitening = np.r_[1, _FACTOR_SIZE * np.sqrt(1 + ridge[1:] / strength)]
        # Low on purpose, so that nearly everyone uses their whole unit length, unless noise is no concern.
        usual_length = 0.6 * signal**0.3 * spreads.residual * np.sqrt(1 + (width - 1) * _FACTOR_SIZE**2)
        bound = _FACTOR_SIZE * np.sqrt(1.5 * rank)
        state = {
            "table": table.astype(np.float32, order="C"),
            "ridge": ridge,
            "whitening": whitening.astype(np.float32),
            "tuning": (spreads.residual, min(0.8 * signal**0.4, 1.0), float(usual_length), 9 * signal),
            "factor_bound": float(bound),
        }
        sums = {
            "gradient": Sum(len(table), width + 2, plan.spend(0.96 * share), "items' biases and factors"),
            "moments": Sum(1, width**2, plan.spend(0.01 * share), _SMALL_SUMS),
            "spreads": Sum(1, 4, plan.spend(0.03 * share), _SMALL_SUMS),
        }
        readings = yield Round(item_gradients.__name__, public | state, sums)

        gradient, sigma = readings["gradient"]
        spreads = _spreads(spreads_so_far.add(readings["spreads"], share), people)
        mass = _mass(masses.add(Reading(gradient[:, width] / MASS_PART, sigma / MASS_PART), share), popularity, weights)
        # In whitened coordinates, a step is the gradient over these curvatures.
        curvature = mass[:, None].repeat(width, axis=1) / usual_length
        root = np.eye(width)
        if width > 1:
            root[1:, 1:] = _root_of_moments(readings["moments"], width - 1, bound)
            expected = mass * np.sum(root[1:, 1:] ** 2) / (width - 1)
            measured = Reading(gradient[:, width + 1] / FACTOR_MASS_PART, sigma / FACTOR_MASS_PART)
            curvature[:, 1:] *= _relative_mass(measured, expected)[:, None]
        step, inverse = np.r_[1, [_FACTOR_STEP] * (width - 1)] / curvature, np.linalg.inv(root)
        chance = (spreads.variance / (size * root_length))[:, None] * curvature[:, :1] / curvature
        noise = (sigma * step) ** 2 * np.sum(inverse**2, axis=0)
        table = items.update(
            table / whitening @ root + step * (gradient[:, :width] @ inverse), noise, chance, spreads.residual
        )
        table[:, 1:] *= _unwhitening(_variances(table[:, 1:], clear), spreads.ridge(1)[1] / length)
        table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True) / _LONGEST_ROW, 1)
    return table, spreads


class _Average:
    """Readings averaged by their shares of the budget, with the older ones fading."""

    def __init__(self, fading: float) -> None:
        self._fading, self._weight, self._total = fading, 0.0, np.zeros(1)

    def add(self, reading: Reading, share: float) -> Reading:
        self._total = self._fading * self._total + share * reading.values
        self._weight = self._fading * self._weight + share
        return Reading(self._total / self._weight, reading.sigma * np.sqrt(share / self._weight))


def _shape_of_histories(popularity: Reading, people: float) -> tuple[float, float]:
    """The mean square root of a history's length, and the popularity of a typical rated item."""
    values, sigma = popularity
    doubt = len(values) * sigma**2 / 25  # the root is 5, give or take 5, until measured
    root_length = float(np.clip((values.sum() * people + 5 * doubt) / (people**2 + doubt), 1, 30))
    squares = values @ values - (len(values) + 2 * np.sqrt(len(values))) * sigma**2
    return root_length, max(squares / (root_length * people), 0.1)


def _unknown_bias(biases: Matrix, size: Matrix) -> float:
    """An unknown item is a rare one, so it gets the trend of biases at half the least popularity."""
    if not len(size):
        return 0.0
    logs = np.log(size / size.min() * 2)
    centred = logs - logs.mean()
    return float(biases.mean() - logs.mean() * (centred @ biases) / (centred @ centred + 3))


def _first_factors(biases: Matrix, log_popularity: Matrix, size: Matrix, rank: int) -> Matrix:
    """People differ most in how they take to well-rated and to popular items, so the first two start there."""
    start = np.c_[biases, log_popularity, np.random.default_rng(0).standard_normal((len(size), rank))][:, :rank]
    return 0.25 * start / np.sqrt(np.average(start**2, axis=0, weights=size) + 1e-12)


def _variances(factors: Matrix, weights: Matrix) -> Matrix:
    shares = weights / weights.sum()
    return shares @ (factors - shares @ factors) ** 2 + 1e-12


def _unwhitening(variances: Matrix, ridge_per_rating: float) -> Matrix:
    """People's factors are shrunk by the ridge, most on weak axes. Items make up for part of that."""
    return np.minimum((1 + np.sqrt(1 + 4 * ridge_per_rating / variances)) / 2, 10) ** 0.2


def _spreads(sums: Reading, people: float) -> Spreads:
    """The residual's is two deviations of the noise too low, so that in doubt a model is each person's own mean."""
    (residuals, half_count, biases, squares), doubt = sums.values[0], 2 * sums.sigma + 1e-9
    count = max(2 * half_count, 0) + doubt
    residual = float(np.clip((residuals - doubt) / count, 0.01, 1))
    bias = (biases + doubt * Spreads().bias) / (people + doubt)
    return Spreads(residual, float(np.clip(bias, residual / 4, 1)), max((squares - doubt) / count, residual**2))


def _mass(measured: Reading, popularity: Reading, weights: Matrix) -> Matrix:
    """The weight that each item got: as measured, and as its popularity suggests."""
    guess, noise = popularity.values * weights, measured.sigma**2 + 1e-12
    clear = guess * (popularity.values > 2 * popularity.sigma)
    ratio = np.clip((clear @ measured.values + 2.8 * noise) / (clear @ guess + 4 * noise), 0.01, 2)
    doubt = ratio**2 * ((popularity.sigma * weights) ** 2 + (0.2 * guess) ** 2) + 1e-12
    variance = 1 / (1 / noise + 1 / doubt)
    return np.maximum(variance * (measured.values / noise + ratio * guess / doubt), 0.5 * np.sqrt(variance) + 0.01)


def _relative_mass(measured: Reading, expected: Matrix) -> Matrix:
    """An item rated by people with marked tastes is more curved than most, and a usual step would overshoot."""
    doubt = (expected / 2) ** 2
    return np.maximum(1 + (measured.values / expected - 1) * doubt / (doubt + measured.sigma**2), 0.3)


def _root_of_moments(sums: Reading, rank: int, bound: float) -> Matrix:
    """The square root of the second moments of people's factors, shrunk toward what whitening aimed for."""
    moments, pretend = sums.values.reshape(rank + 1, rank + 1), 8 * sums.sigma * np.sqrt(rank * (rank + 1)) + 1e-9
    measured = (moments + moments.T)[1:, 1:] / 2 * (bound * MOMENT_WEIGHT) ** 2
    values, axes = np.linalg.eigh(
        (measured + pretend * _FACTOR_SIZE**2 * np.eye(rank)) / (max(moments[0, 0], 0) + pretend)
    )
    return axes * np.sqrt(np.maximum(values, 0.4 * max(values.mean(), 0.3))) @ axes.T
