"""What the ledger keeps of a run for whoever has to answer for it: its settings, and the hash of its model."""

import logging
import os
from collections.abc import Mapping
from typing import Any

from hushrec import __version__
from hushrec.data.paths import is_path
from hushrec.errors import BudgetError
from hushrec.models.model import Model
from hushrec.privacy.ledger import Details, Ledger
from hushrec.recipe import Recipe

_FILES = ("data", "items", "item_features", "people", "identities", "output")
_MIXED = (
    "{} of the ledger's {} runs did not join ids by --identities. For someone with several ids, those cost more than"
    " its total and its cap allow for."
)
_notes = logging.getLogger("hushrec")


def details_of(recipe: Recipe, files: Mapping[str, Any], ticket: bytes) -> Details:
    """Of `files` it keeps names, and nothing that is in them."""
    settings: dict[str, Any] = {name: _name(files[name]) for name in _FILES if files.get(name) is not None}
    settings |= {"scale": recipe.scale, "unrated": recipe.unrated, "min_rating": recipe.min_rating}
    settings |= {"event_weights": recipe.weighing.event_weights, "half_life": recipe.weighing.half_life}
    settings |= {"allow_seen": recipe.allow_seen or None, "bits": recipe.bits if recipe.kind.name == "bloom" else None}
    settings |= {name: str(value) for name, value in recipe.reading.declared().items()}
    if recipe.earlier is not None:
        settings["from"] = recipe.earlier.trained_as or recipe.earlier.sha256
    if (parties := recipe.devices and recipe.devices.parties()) and parties.mergers:
        settings |= {"mergers": parties.mergers, "colluders": parties.colluders}
    settings = {name: value for name, value in settings.items() if value is not None} | {"hushrec": __version__}
    return Details(recipe.scope.window, settings, ticket)


def mixed_people(ledger: Ledger) -> list[str]:
    """A warning, if the ledger's runs do not agree on who a person is."""
    joined = ["identities" in record.settings for record in ledger.records()]
    return [] if all(joined) or not any(joined) else [_MIXED.format(joined.count(False), len(joined))]


def name_model(ledger: Ledger, ticket: bytes, model: Model) -> None:
    """The model is paid for, so it is not lost if this fails."""
    try:
        ledger.name_model(ticket, model.sha256)
    except BudgetError as error:
        _notes.warning("The ledger does not have this model's hash, %s. %s", model.sha256, error)


def _name(source: Any) -> str:
    return os.fspath(source) if is_path(source) else f"a {type(source).__name__}"
