"""The rounds of `mf`: the mean, popularity, item biases, and then biases and factors together.

Each round reads a gradient for every item. People's factors are whitened, so an item's curvature is one
number, the weight that it got, and a Newton step is a reading of the item with known noise.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.models.carrying import FORGETTING, ROUNDS, Earlier
from hushrec.models.census import (
    Choice,
    averaged,
    count_people,
    floored,
    measure_popularity,
    most_popular,
    standing_out,
)
from hushrec.models.memory import Matrix
from hushrec.models.mf.estimates import (
    FACTOR_SIZE,
    FadingAverage,
    Spreads,
    estimate_mass,
    estimate_spreads,
    raters,
    relative_mass,
    root_of_moments,
    shape_of_histories,
)
from hushrec.models.mf.items import ItemFilter
from hushrec.models.mf.people import FACTOR_MASS_PART, MASS_PART
from hushrec.models.mf.queries import item_gradients, own_mean, rated_items
from hushrec.models.mf.solver import Solver
from hushrec.models.rounds import Plan, Round, Rounds, Sum
from hushrec.models.scorer import Arrays, slots_of, without_factors
from hushrec.privacy.budget import Reading

_LEAST_RANDOMISED = 200  # items. Such a report has values for all, so it takes only those that can be learnt
_RARE_BOOST = 0.25  # people weigh an item by its popularity to the minus this
_LONGEST_ROW = 2.0  # no item can move a usual person by more than the width of the scale
_SMALL_SUMS = "how widely ratings and people vary"


class Learnt(NamedTuple):
    """The arrays, and what a model that builds on them needs to know."""

    arrays: Arrays
    people: float
    popularity: Reading
    spreads: Spreads


def rounds(plan: Plan, solver: Solver, part: float = 1.0) -> Rounds[Learnt]:
    """The items get that `part` of what the opening rounds leave."""
    assert plan.scale is not None
    yield from count_people(plan)
    low, high = plan.scale
    half = (high - low) / 2
    people, centre = yield from _mean_rating(plan, (low + high) / 2, half)
    # Every item is asked about, so naming many is worth much of the budget.
    least, most = (0.02, 0.4) if plan.items is not None else (0.45, 0.6)
    popularity = yield from measure_popularity(plan, people, Choice(rated_items.__name__, {}), least, most)
    count = solver.most_items
    if plan.reports is not None:
        count = min(count, max(standing_out(popularity, plan.whole_mu, 0.2), _LEAST_RANDOMISED))
    head = most_popular(popularity, count)
    public = {"centre": centre, "half": half, "slots": slots_of(head, len(popularity.values))}
    table, spreads = np.zeros((0, 1)), Spreads()
    if len(head):
        table, spreads = yield from _item_table(plan, solver, part, people, popularity, head, public)
    return Learnt(arrays_of(plan, popularity, head, table, centre, half, spreads), people, popularity, spreads)


def arrays_of(
    plan: Plan, popularity: Reading, head: NDArray[np.intp], table: Matrix, centre: float, half: float, spreads: Spreads
) -> Arrays:
    """`table` has the bias and factors of each item of the `head`, in half-widths of the scale."""
    plan.estimates.append(f"a mean rating of {centre:.3g}")
    if table.shape[1] > 1:
        plan.estimates.append(f"factors of rank {table.shape[1] - 1}")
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


def shrunk_mean(total: float, count: float, sigma: float) -> float:
    """Of values from -1 to 1, shrunk toward 0 by the noise in both sums."""
    count = max(count, sigma, 1.0)
    return float(np.clip(total * count / (count**2 + 8 * sigma**2), -1, 1))


def _mean_rating(plan: Plan, middle: float, half: float) -> Rounds[tuple[float, float]]:
    """How many people rated, and the mean of their means, shrunk toward the middle by its noise."""
    sums = {"mean": Sum(1, 2, plan.spend(0.01), "the mean rating")}
    values, sigma = (yield Round(own_mean.__name__, {"centre": middle, "half": half}, sums))["mean"]
    count, total = values[0] * np.sqrt(2)
    mean = middle + half * shrunk_mean(total, count, sigma)
    if (earlier := plan.earlier_factors) is not None:
        known_mean, variation = _recalled(earlier)
        mean += (known_mean - mean) * (1 - (plan.mu / plan.whole_mu) ** 2)
        count = max(count, raters(variation))
    return max(count, sigma, 1.0), mean


def _item_table(
    plan: Plan,
    solver: Solver,
    part: float,
    people: float,
    popularity: Reading,
    head: NDArray[np.intp],
    public: dict[str, object],
) -> Rounds[tuple[Matrix, Spreads]]:
    root_length, typical = shape_of_histories(popularity, people)
    popularity = Reading(popularity.values[head], popularity.sigma)
    size = floored(popularity)
    signal = float(np.clip(typical * plan.whole_mu / 100, 0.005, 30))  # about 1 where privacy and chance err alike
    # Even with no noise, factors need several ratings each, and several items each among those that people rate.
    affordable = min(5.5 * np.sqrt(signal), typical * root_length / 4, people * root_length / typical / 3)
    rank = min(max(round(affordable), 1), solver.most_factors)
    shares = 1.45 ** np.arange(int(np.clip(9 + (3 if signal > 1 else 1.5) * np.log(signal), 3, solver.most_rounds)))
    if (earlier := plan.earlier_factors) is not None:
        rank, shares = max(rank, earlier.memory.estimate.shape[1] - 1), np.ones(ROUNDS)
    weights = (size / max(typical, size.min())) ** -_RARE_BOOST
    clear, length = np.maximum(popularity.values - popularity.sigma, 0) + 1e-9, 2 * root_length**2
    public = public | {"weights": weights.astype(np.float32), "long_history": length}

    items, masses, spreads_so_far = (
        ItemFilter(size, rank, None if plan.features is None else plan.features[head]),
        FadingAverage(0.7),
        FadingAverage(0.5),
    )
    table, spreads, variation = np.zeros((len(size), 1)), Spreads(), Reading(np.zeros((1, 4)), np.inf)
    if earlier is not None:
        spreads = estimate_spreads(variation := _recalled(earlier)[1], people)
        table = items.carry_on(earlier, head, plan.mu)
    for number, share in enumerate(shares * (part * plan.unspent) / shares.sum()):
        if table.shape[1] <= rank and (number or earlier is not None):
            first = _first_factors(table[:, 0], items.features[:, 1], size, rank) * spreads.residual
            table = np.c_[table, first[:, table.shape[1] - 1 :]]
        width, ridge = table.shape[1], spreads.ridge(table.shape[1] - 1)
        strength = length * _variances(table[:, 1:], clear)
        whitening = np.r_[1, FACTOR_SIZE * np.sqrt(1 + ridge[1:] / strength)]
        # Low on purpose, so that nearly everyone uses their whole unit length, unless noise is no concern.
        usual_length = 0.6 * signal**0.3 * spreads.residual * np.sqrt(1 + (width - 1) * FACTOR_SIZE**2)
        bound = FACTOR_SIZE * np.sqrt(1.5 * rank)
        state = {
            "table": table.astype(np.float32, order="C"),
            "ridge": ridge,
            "whitening": whitening.astype(np.float32),
            "spread": spreads.residual,
            "doubt": min(0.8 * signal**0.4, 1.0),  # under heavy noise, overfitting is the lesser error
            "usual_length": float(usual_length),
            "least_weight": 9 * signal,  # with little noise, each rating should count alike, not each person
            "factor_bound": float(bound),
        }
        sums = {
            "gradient": Sum(len(table), width + 2, plan.spend(0.96 * share), "items' biases and factors"),
            "moments": Sum(1, width**2, plan.spend(0.01 * share), _SMALL_SUMS),
            "spreads": Sum(1, 4, plan.spend(0.03 * share), _SMALL_SUMS),
        }
        readings = yield solver.asking(Round(item_gradients.__name__, public | state, sums), size, people)

        gradient, sigma = readings["gradient"]
        latest = averaged(variation, spreads_so_far.add(readings["spreads"], share))
        spreads = estimate_spreads(latest, people)
        mass = estimate_mass(
            masses.add(Reading(gradient[:, width] / MASS_PART, sigma / MASS_PART), share), popularity, weights
        )
        # In whitened coordinates, a step is the gradient over these curvatures.
        curvature = mass[:, None].repeat(width, axis=1) / usual_length
        root = np.eye(width)
        if width > 1:
            root[1:, 1:] = root_of_moments(readings["moments"], width - 1, bound)
            expected = mass * np.sum(root[1:, 1:] ** 2) / (width - 1)
            measured = Reading(gradient[:, width + 1] / FACTOR_MASS_PART, sigma / FACTOR_MASS_PART)
            curvature[:, 1:] *= relative_mass(measured, expected)[:, None]
        position, inverse = table / whitening @ root, np.asarray(np.linalg.inv(root), np.float64)
        move, step = solver.solve(readings, position, gradient[:, :width] @ inverse, curvature, inverse)
        chance = (spreads.variance / (size * root_length))[:, None] * curvature[:, :1] / curvature
        noise = (sigma * step) ** 2 * np.sum(inverse**2, axis=0)
        table = items.update(position + move, noise, chance, spreads.residual)
        table[:, 1:] *= _unwhitening(_variances(table[:, 1:], clear), spreads.ridge(1)[1] / length)
        table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True) / _LONGEST_ROW, 1)
    memory = plan.memory
    memory.others = np.r_[public["centre"], FORGETTING**0.5 * latest.sigma, latest.values[0]]
    memory.head, memory.estimate, memory.variance, memory.position = head, items.estimate, items.variance, table
    return table, spreads


def _recalled(earlier: Earlier) -> tuple[float, Reading]:
    """The mean rating, and the sums of people's spreads."""
    others = earlier.memory.others
    return others[0], Reading(earlier.growth * others[None, 2:], earlier.growth * others[1])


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
