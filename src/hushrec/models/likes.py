"""Which ratings count as likes, for models that learn only what people chose.

A declared `--min-rating` decides; else likes are the upper half of a declared `--scale`. With neither, the
line is drawn from a noisy histogram of ratings, and is part of the model. An unrated item is always a like.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hushrec.data.histories import Histories
from hushrec.models.rounds import Plan, Round, Rounds, Sum, query
from hushrec.privacy.bounding import Cells

# Lower edges of the histogram's bins. They are public, and cover stars, thumbs and percentages.
_EDGES = np.r_[-100, -50, -20, -10:-5, -5:10:0.5, 10:20, 20:101:5, 200, 500, 1000].astype(np.float32)
_LEAST_LIKE = 1e-6  # zero and below are never likes
_LEAST_LEVEL = -24  # nor is an event of so little weight


def is_like(block: Histories, min_rating: float) -> NDArray[np.bool_]:
    """Where `min_rating` is NaN, as in a model trained on clicks, a person's own ratings draw their line."""
    liked = _is_rated_well(block, min_rating)
    return liked if block.levels is None else liked & (block.levels > _LEAST_LEVEL)


def as_present(cells: Cells, own: Histories) -> Cells:
    """From cells of length 1 for each person, to those of a length that their rows' weights allow."""
    if own.levels is None:
        return cells
    return cells._replace(values=cells.values * own.presence().repeat(np.diff(cells.starts))[:, None])


def _is_rated_well(block: Histories, min_rating: float) -> NDArray[np.bool_]:
    if not np.isnan(min_rating) or np.isnan(block.ratings).all():
        return ~(block.ratings < np.float32(min_rating))
    rated = block.rated()
    owners, highest = rated.owners(), np.full(block.people, -np.inf)
    np.maximum.at(highest, owners, rated.ratings)
    mean = np.bincount(owners, rated.ratings, block.people) / np.maximum(np.diff(rated.starts), 1)
    return ~(block.ratings < _line(mean, highest).astype(np.float32)[block.owners()])


def find_min_rating(plan: Plan, people: float) -> Rounds[float]:
    """The least rating that is a like, or NaN where the log has no ratings."""
    if (declared := _declared(plan.scale, plan.min_rating)) is not None:
        plan.memory.min_rating = declared
        return declared
    if plan.earlier is not None and not np.isnan(plan.earlier.memory.min_rating):
        plan.memory.min_rating = plan.earlier.memory.min_rating
        return _noted(plan, plan.memory.min_rating)
    if not plan.has_ratings:
        return np.nan
    share = float(np.clip((60 / (people * plan.mu)) ** 2, 0.002, 0.1))
    sums = {"ratings": Sum(1, len(_EDGES), plan.spend(share), "telling likes from dislikes")}
    values, sigma = (yield Round(rating_histogram.__name__, {}, sums))["ratings"]
    counts = values[0]
    clear = counts > max(4.5 * sigma, 0.02 * counts.max())
    if not clear.any():
        plan.estimates.append("no rating stood out of the noise, so each person's own ratings mark their likes")
        return np.nan
    plan.memory.min_rating = float(_line(np.average(_EDGES[clear], weights=counts[clear]), _EDGES[clear][-1]))
    return _noted(plan, plan.memory.min_rating)


def _noted(plan: Plan, line: float) -> float:
    liked = f"from {line:.3g} up" if line > _LEAST_LIKE else "above 0"
    plan.estimates.append(f"ratings {liked} are likes (--min-rating sets this)")
    return line


def min_rating_of(raw: Histories, scale: tuple[float, float] | None, min_rating: float | None) -> float:
    """What `find_min_rating` estimates, read off raw data. It is not private, and is only for scoring a model."""
    if (declared := _declared(scale, min_rating)) is not None:
        return declared
    ratings = raw.rated().ratings
    return float(_line(ratings.mean(), np.quantile(ratings, 0.98))) if len(ratings) else np.nan


def least_possible_like(scale: tuple[float, float] | None, min_rating: float | None) -> float:
    declared = _declared(scale, min_rating)
    return _LEAST_LIKE if declared is None else declared


def _declared(scale: tuple[float, float] | None, min_rating: float | None) -> float | None:
    if min_rating is None and scale is not None:
        return float(np.nextafter(np.float32(sum(scale) / 2), np.float32(np.inf)))
    return min_rating


def _line(mean: ArrayLike, highest: ArrayLike) -> NDArray[np.floating]:
    """A like is no worse than usual, or else near the top: a log of only fours and fives has no dislikes."""
    return np.maximum(np.minimum(mean, np.multiply(0.7, highest)), _LEAST_LIKE)


@query
def rating_histogram(block: Histories) -> dict[str, Cells]:
    rated = block.rated()
    bins = np.maximum(np.searchsorted(_EDGES, rated.ratings, side="right") - 1, 0)
    counts = np.bincount(rated.owners() * len(_EDGES) + bins, minlength=block.people * len(_EDGES))
    return {"ratings": Cells.dense(counts.reshape(block.people, len(_EDGES)))}
