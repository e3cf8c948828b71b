"""Give factors to the items that have none of their own, by their public features. It reads no data."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hushrec.data.description import Description
from hushrec.models.guessing import guessed
from hushrec.models.model import Model

_CLEAR = 2.5  # deviations, above which an item's own popularity says more than its features do
_IN_HEAD = 0.6  # of that, for one to keep the factors that it has
_LEAST_VOTE = 0.01  # what one person adds to the popularity of each of 10,000 items


def after_training(model: Model, description: Description) -> Model:
    assert model.memory is not None
    popularity, reach = model.memory.popularity, _CLEAR * np.sqrt(model.memory.popularity_variance)
    is_new, doubtful = np.zeros(len(popularity), np.bool_), popularity <= _IN_HEAD * reach
    if model.scorer.predicts_ratings:
        # Its factors have been pulled toward their features already. But an item that surely nobody has rated is new.
        is_new = doubtful = np.abs(popularity) + reach < _LEAST_VOTE
    replaced = np.intersect1d(model.scorer.head, np.flatnonzero(doubtful & (description.lengths > 0)))
    stock = replace(model.stock, description=description, placed=replaced)
    return placed(replace(model, stock=stock), is_new, (popularity <= reach) & ~is_new)


def placed(model: Model, is_new: NDArray[np.bool_], is_faint: NDArray[np.bool_] | bool = False) -> Model:
    """A new item's popularity has never been measured, and a faint one's is lost in the noise. Both are guessed."""
    scorer, stock = model.scorer, model.stock
    if (description := stock.description) is None:
        return model
    learnt = np.setdiff1d(scorer.head, stock.placed).astype(np.intp)
    wanted = np.setdiff1d(np.flatnonzero(description.lengths), learnt)
    if not scorer.places or not len(wanted):
        return model
    guess, measured = partial(guessed, description, wanted), np.flatnonzero(~is_new)
    # A rating's base is known only as well as the item is popular.
    weights = np.sqrt(scorer.popularity[measured].clip(1e-9)) if scorer.predicts_ratings else np.ones(len(measured))
    guesses = guess(measured, np.c_[scorer.base, scorer.popularity][measured].astype(np.float64), weights)
    base, popularity = scorer.base.copy(), scorer.popularity.copy()
    if (new := is_new[wanted]).any():
        base[wanted[new]] = scorer.levelled(guesses[new, 0], None)
        popularity[wanted[new]] = guesses[new, 1].clip(0, np.median(popularity[learnt]) if len(learnt) else None)
    if (faint := np.broadcast_to(is_faint, len(base))[wanted]).any():
        base[wanted[faint]] = scorer.levelled(guesses[faint, 0], base[wanted[faint]])
    arrays = scorer.arrays | {"base": base, "popularity": popularity}
    if scorer.factors.size and len(learnt):
        arrays = scorer.with_rows(arrays, wanted, scorer.placed_rows(guess, learnt, base[wanted]))
        stock = replace(stock, placed=np.union1d(stock.placed, wanted))
    return replace(model, scorer=type(scorer)(arrays, len(base)), stock=stock)
