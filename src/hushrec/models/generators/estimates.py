"""Distributions from noisy counts. Noise must not become a rating, a length or a popular item that nobody has."""

import numpy as np

from hushrec.models.census import averaged
from hushrec.models.generators.queries import LENGTH_EDGES, MOST_LEVELS, UNIFORM_SPREAD
from hushrec.models.memory import Matrix
from hushrec.privacy.budget import Reading

_USUAL_LENGTH = 10
_TOTAL_DOUBT = 0.05
_STAGE_SPREAD = 0.1  # of items' mean places in histories, before anything is measured


def denoised(popularity: Reading, total: float) -> tuple[Matrix, float]:
    """Each item's expected popularity given its reading, under a prior that is fitted to all of the readings; and the
    share of it that is expected to be on the wrong items.

    The noise of a long catalogue adds up to more than its popularity does, so the prior's mean heeds the `total` too.
    """
    values, sigma = popularity
    unclear = values < 8 * sigma
    if not sigma or not unclear.any():
        return np.maximum(values, 1e-9), 0.0
    measured = Reading(np.array(values[unclear].sum()), sigma * np.sqrt(unclear.sum()))
    mass = averaged(measured, Reading(np.array(total - values[~unclear].sum()), _TOTAL_DOUBT * total)).values
    mean = max(float(mass), _TOTAL_DOUBT * total) / unclear.sum() / sigma
    grid = np.r_[1e-6, 0.1, np.arange(0.25, 10, 0.25)]
    readings, places, counts = np.unique(
        np.round(values[unclear].clip(-5 * sigma) / sigma, 1), return_inverse=True, return_counts=True
    )
    likelihoods, prior = np.exp(-((readings[:, None] - grid) ** 2) / 2), 1 / grid
    for _ in range(100):
        posteriors = likelihoods * prior / (likelihoods @ prior)[:, None]
        prior = (counts @ posteriors + 1e-3) / counts.sum()
        prior[1:] *= min(mean / (prior @ grid), 1)
        prior[0] = max(1 - prior[1:].sum(), 1e-9)
    result, means = values.copy(), posteriors @ grid
    result[unclear] = sigma * means[places]
    excess = sigma * counts @ np.sum(posteriors * np.maximum(means[:, None] - grid, 0), axis=1)
    return result, float(excess / result.sum())


def with_histories(lengths: Reading, people: float) -> float:
    """A count of `people` may have those with no likes, or lack those with no ratings."""
    total = lengths.values.sum()
    return max(float(total), 1.0) if abs(total - people) > 4 * lengths.sigma * np.sqrt(lengths.values.size) else people


def length_shares(reading: Reading) -> Matrix:
    """A bin counts if it stands out of the noise, or leads to one that does by bins that are likely to be real."""
    from scipy import ndimage  # every command imports the models, and this is slow to load

    counts, sigma = reading.values[0], reading.sigma
    kept = ndimage.binary_propagation(counts > 4.5 * sigma, mask=counts > sigma)
    if not kept.any():
        counts, kept = np.exp(-(np.log(LENGTH_EDGES[:-1] / _USUAL_LENGTH) ** 2)), np.True_
    return counts * kept / np.sum(counts * kept)


def mean_length(shares: Matrix, power: float = 1.0) -> float:
    return float(shares @ ((LENGTH_EDGES[:-1] + LENGTH_EDGES[1:] - 1) / 2) ** power)


def possible_levels(scale: tuple[float, float]) -> Matrix:
    """Every half, or whole number, on a scale that has few of them; otherwise twenty equal steps."""
    halves = 2 * (scale[1] - scale[0])
    steps = next((count for count in (halves, halves / 2) if count % 1 == 0 and 2 < count < MOST_LEVELS), 20)
    levels = np.linspace(*scale, int(steps) + 1)
    return levels.round() if halves > 2 * steps and not np.any(np.mod(scale, 1)) else levels


def level_shares(reading: Reading, levels: Matrix) -> Matrix:
    """The last share is of unrated items. Ratings are whole numbers unless others clearly occur."""
    counts, sigma = reading.values[0], reading.sigma
    whole = np.r_[levels % 1 == 0, False]
    between = np.r_[~whole[:-1], False]
    has_fractions = max(counts[between].sum() / np.sqrt(max(between.sum(), 1)), *counts[between], 0) > 5 * sigma
    possible = whole | between if has_fractions or not whole.any() else whole
    kept = possible & (counts > sigma * np.interp(possible.sum(), (10, 20), (0, 3)))  # on a long scale, most are unused
    kept[-1] = counts[-1] > 5 * sigma
    if not kept[:-1].any():
        counts, kept = np.ones(len(counts)), whole if whole.any() else between
    return counts * kept / np.sum(counts * kept)


def stages_of(reading: Reading, popularity: Matrix) -> Matrix:
    """Each item's mean place in histories, from -0.5 to 0.5, shrunk toward the middle."""
    doubt = (reading.sigma**2 + popularity / 4) * (UNIFORM_SPREAD / _STAGE_SPREAD) ** 2
    return (UNIFORM_SPREAD * reading.values[:, 0] * popularity / (popularity**2 + doubt)).clip(-0.45, 0.45)
