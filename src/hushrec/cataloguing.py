"""Add items to a model and retire others. It reads nobody's data, and so costs no budget."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING, Unpack

import numpy as np
import polars as pl

from hushrec.data.catalogue import Catalogue, read_catalogue
from hushrec.data.output import check_writable
from hushrec.data.paths import Place, Source, is_path
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.errors import InputError
from hushrec.models.loading import model_of
from hushrec.models.model import Model
from hushrec.models.stock import Stock

if TYPE_CHECKING:
    from hushrec.data.features import Features

_PUBLIC = "later lists of items, and any features given with them"
_notes = logging.getLogger("hushrec")


def catalogue(
    model: Model | Place,
    *,
    items: Source,
    item_features: Source = None,
    output: Place | None = None,
    **reading: Unpack[ReadingOptions],
) -> Model:
    """The model with `items` on offer, and no others. `item_features` place those that have no factors of their own.

    A retired item is never listed, but still counts in a history, and comes back as it was if it is offered again.
    """
    old, how = model_of(model), Reading(**reading)
    old.refuse_generator()
    if output is not None:
        check_writable(output, filter(is_path, (items, item_features)), for_model=True)
    offered = read_catalogue(items, how)
    if not len(offered):
        raise InputError("--items lists no item.")
    places = old.catalogue.positions(offered.ids)
    if len(old.catalogue) and not (places >= 0).any():
        raise InputError(
            f"None of --items, such as {offered.ids[0]!r}, is in the model, whose first is {old.catalogue.ids[0]!r}."
            " List everything that is on offer. Ids match as text, so 7 and 007 differ."
        )
    changed, is_new = _restocked(old, offered, places)
    if item_features is not None:
        from hushrec.data.features import read_features  # these load sparse matrices
        from hushrec.models.placing import placed

        changed = placed(_described(changed, read_features(item_features, changed.catalogue, how), is_new), is_new)
    elif is_new.any():
        _notes.warning("Without --item-features, new items count as unpopular until the model is trained again.")
    if output is not None:
        changed.save(output)
    retired = np.count_nonzero(old.offered) - np.count_nonzero(old.offered[places[places >= 0]])
    _notes.info("Items added: %s. Retired: %s.", f"{len(offered) - old.offered.sum() + retired:,}", f"{retired:,}")
    if 2 * retired > old.offered.sum():
        _notes.warning("That is most of them. If the list was cut short, the whole one brings them back as they were.")
    return changed


def _restocked(old: Model, offered: Catalogue, places: np.ndarray) -> tuple[Model, np.ndarray]:
    """`places` are those of the offered items in the old catalogue. Also which items of the new one are new."""
    count, added = len(old.catalogue), np.flatnonzero(places < 0)
    places = np.where(places < 0, count + np.cumsum(places < 0) - 1, places)
    titles = None
    if old.catalogue.titles is not None or offered.titles is not None:
        titles = pl.Series([] if old.catalogue.titles is None else old.catalogue.titles, dtype=pl.String)
        titles = titles.extend_constant(None, count + len(added) - len(titles))
        if offered.titles is not None:
            titles = titles.scatter(places, offered.titles.fill_null(titles.gather(places)))
    items, positions = Catalogue.of(pl.concat([old.catalogue.ids, offered.ids.gather(added)]), titles)
    moves, sources = positions[:count], np.argsort(positions)
    scorer, stock = type(old.scorer)(old.scorer.moved(moves, len(items)), len(items)), old.stock
    stock = Stock(
        stock.description and stock.description.take(np.where(sources < count, sources, -1)),
        np.union1d(moves[stock.placed], np.setdiff1d(scorer.head, moves)),
        np.setdiff1d(np.arange(len(items)), positions[places]),
    )
    changed = replace(
        old,
        scorer=scorer,
        catalogue=items,
        privacy=replace(old.privacy, public=list(dict.fromkeys([*old.privacy.public, _PUBLIC]))),
        memory=old.memory and old.memory.moved(moves, len(items)),
        stock=stock,
        trained_as=old.trained_as or old.sha256,
    )
    return changed, sources >= count


def _described(model: Model, features: Features, is_new: np.ndarray) -> Model:
    description, popularity = features.description(), model.scorer.popularity.clip(0) ** 2 * model.offered * ~is_new
    if 2 * popularity @ (description.lengths > 0) < popularity.sum():
        raise InputError(
            "--item-features leaves out most of the items that the model knows well. New items are placed by their"
            " likeness to those, so give the features of the whole catalogue."
        )
    return replace(model, stock=replace(model.stock, description=description))
