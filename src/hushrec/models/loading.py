"""From a model's file to a model. The file may come from anyone, so all of it is checked."""

import hashlib
import logging
import os

import msgspec

from hushrec.data.catalogue import Catalogue
from hushrec.data.weighing import Weighing
from hushrec.errors import InputError
from hushrec.models import file
from hushrec.models.memory import Memory
from hushrec.models.model import Model
from hushrec.models.registry import MODELS, model_named
from hushrec.models.stock import Stock
from hushrec.options import checked_rating, checked_scale
from hushrec.privacy.statement import NOT_PRIVATE, Statement

_notes = logging.getLogger("hushrec")


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. It holds only arrays and JSON, so opening one runs no code."""
    metadata, items, arrays = file.read(path)
    if isinstance(name := metadata.get("model"), str) and name not in MODELS:
        raise InputError(f"{path} holds a model, {name[:40]!r}, that this hushrec does not have. Upgrade to open it.")
    try:
        kind = model_named(metadata["model"], has_scale=metadata["scale"] is not None)
        catalogue = Catalogue.checked(items["ids"], items["titles"])
        privacy = msgspec.convert(metadata["privacy"] | {"epsilon": float(metadata["privacy"]["epsilon"])}, Statement)
        memory, stock = Memory.taken_from(arrays, len(catalogue)), Stock.taken_from(arrays, len(catalogue))
        model = Model(
            kind(arrays, len(catalogue)),
            catalogue,
            privacy,
            None if metadata["scale"] is None else checked_scale(metadata["scale"]),
            None if metadata["unrated"] is None else checked_rating("unrated", metadata["unrated"]),
            column_names=msgspec.convert(metadata.get("columns", {}), dict[str, str]),
            weighing=Weighing.checked(metadata.get("event_weights"), metadata.get("half_life")),
            allow_seen=msgspec.convert(metadata.get("allow_seen", False), bool),
            memory=memory,
            stock=stock,
            trained_as=msgspec.convert(metadata["trained_as"], str | None)
            if metadata["format"] > 2
            else _hash_of(path),
        )
    except (LookupError, OverflowError, TypeError, ValueError) as error:
        raise file.damaged(path, error) from error
    if not privacy.private:
        _notes.warning(NOT_PRIVATE)
    return model


def _hash_of(path: str | os.PathLike[str]) -> str:
    """A file of an earlier format would be saved as other bytes."""
    return hashlib.sha256(file.content_of(path)).hexdigest()


def model_of(source: Model | str | os.PathLike[str]) -> Model:
    if not isinstance(source, Model | str | os.PathLike):
        raise InputError(f"Expected a model or the name of its file, not {type(source).__name__}.")
    return source if isinstance(source, Model) else load(source)
