"""Which models and trust settings are compared, and the `train` command of each."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

from hushrec import defaults
from hushrec.data.catalogue import Catalogue
from hushrec.data.columns import entries_of
from hushrec.data.identities import read_identities
from hushrec.data.log import Log
from hushrec.data.paths import STANDARD_INPUT, is_path
from hushrec.data.weighing import Weighing
from hushrec.errors import InputError
from hushrec.models.bloom import Bloom
from hushrec.models.deep import Deep
from hushrec.models.likes import least_possible_like
from hushrec.models.registry import MODELS, model_named, names_that
from hushrec.models.scorer import Scorer
from hushrec.recipe import Recipe

TRUSTS = ("central", "federated", "local")
LARGE_ROWS = 5_000_000
_MOST_IN_REPORTS = 10_000  # borrowed items; a randomised report costs time for each
_SLOW_WHEN_LARGE = ("als", "bloom", "latent")
_FEDERATION = ("mergers", "colluders", "dropout")
_SHARED: tuple[str, ...] = ("delta", "items", "scale", "unrated", "min_rating", "since", "until", "identities")
_SHARED += ("event_weights", "half_life", "allow_seen")

Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Entry:
    """`options` are `train`'s. One that `borrows` has the log's own items in place of a public list."""

    recipe: Recipe
    options: dict[str, Any]
    borrows: bool

    @property
    def kind(self) -> type[Scorer]:
        return self.recipe.kind

    @property
    def spent_on(self) -> str:
        if self.kind.generates:
            return "generator"
        return "data" if self.kind.randomises else "sketch" if self.kind is Bloom else "training"

    def facts(self) -> dict[str, Any]:
        items = "borrowed" if self.borrows else "private" if self.recipe.catalogue is None else "given"
        return {"model": self.kind.name, "trust": self.recipe.trust, "spent_on": self.spent_on, "items": items}


class Field:
    """Every model runs under the first trust, and the `lead` model under the others too. `slow` runs every pairing.

    `given` has `train`'s other options. The lead's are checked at once, so bad ones are refused before the log is read.
    """

    def __init__(self, model: Names, trust: Names, split: str | None, slow: bool, given: Mapping[str, Any]) -> None:
        self._named, self._trusts = _names("--model", model, MODELS), _names("--trust", trust, TRUSTS) or list(TRUSTS)
        self._slow, self._given = slow, {name: value for name, value in given.items() if value is not None}
        self._identities = self._given.get("identities")  # read once
        self._of_ratings = self._learns_ratings()
        self.split = split or ("next" if any(self._kind(name).reads_order for name in self._named) else "person")
        usual = "mf" if self._of_ratings else "markov" if self.split == "next" else "topn"
        first = next((name for name in self._named if not self._kind(name).generates), usual)
        self._models = list(dict.fromkeys([first, *(self._named or MODELS)]))
        self._check_all_are_used()
        self.lead = self._entry(first, self._trusts[0])
        self.left_out: list[dict[str, str]] = []

    def entries(self, log: Log) -> list[Entry]:
        found, home, lead = [self.lead], self._trusts[0], self._models[0]
        for trust, name in list(product(self._trusts, self._models))[1:]:
            is_expected = trust == home or name == lead
            if not (is_expected or self._slow) or self._kind(name).predicts_ratings != self._of_ratings:
                continue
            if (reason := self._reason_against(name, trust, log)) is None:
                try:
                    found.append(self._entry(name, trust, *self._items_for(name, trust, log)))
                except InputError as error:
                    if self._own_options(name, trust) or (trust == home and name in self._named):
                        raise
                    reason = str(error)
            if reason is not None and is_expected:
                self.left_out.append({"model": name, "trust": trust, "reason": reason})
        if self.lead.recipe.catalogue is None:
            # So that the trusts meet on equal terms, and to show what a list is worth.
            found.append(self._entry(lead, "central", log.commonest(), borrows=True))
        return found

    def command(self, entry: Entry, epsilon: float, sources: Mapping[str, Any]) -> str:
        """`sources` has the log as `data`, and `people` and `ledger`."""
        options = {"epsilon": epsilon} | entry.options | entry.recipe.reading.declared() | {"ledger": sources["ledger"]}
        if "columns" in options:
            options["columns"] = ",".join(entries_of(entry.recipe.reading.columns)[0])
        options["people"] = sources["people"] if entry.kind.reads_attributes else None
        usual = {"trust": defaults.TRUST, "delta": defaults.DELTA}
        words = ["hushrec", "train", *_words("data", sources["data"]), "-o", "model.safetensors"]
        for name, value in options.items():
            if value is not None and not (name in usual and value == usual[name]):
                words += [f"--{name.replace('_', '-')}", *_words(name, value)]
        return shlex.join(words)

    def _learns_ratings(self) -> bool:
        if "scale" not in self._given or "min_rating" in self._given:
            return False
        kinds = [model_named(name, has_scale=True) for name in self._named]
        lists, ratings = ([kind.name for kind in kinds if kind.predicts_ratings == each] for each in (False, True))
        if lists and "mf" in ratings:
            raise InputError(f"mf predicts ratings and {lists[0]} makes lists. Compare each kind in a run of its own.")
        return not lists

    def _kind(self, name: str) -> type[Scorer]:
        return model_named(name, has_scale=self._of_ratings)

    def _check_all_are_used(self) -> None:
        if "mf" in self._named and not self._of_ratings:
            raise InputError("mf predicts ratings, so it needs --scale, and no --min-rating.")
        if "bits" in self._given and ("bloom" not in self._models or self._of_ratings):
            raise InputError("--bits goes with bloom, which is not among these models.")
        if "item_features" in self._given and not any(self._kind(name).places for name in self._models):
            raise InputError(f"--item-features goes with {names_that('places')}, which are not among these models.")
        if self._given.keys() & _FEDERATION and "federated" not in self._trusts:
            raise InputError("--mergers, --colluders and --dropout go with federated, which is not in --trust.")

    def _reason_against(self, name: str, trust: str, log: Log) -> str | None:
        kind = self._kind(name)
        if trust in kind.refusals:
            return f"Not possible: {kind.refusals[trust]}"
        if name in self._named or name == self._models[0] or self._own_options(name, "central"):
            return None
        if kind.reads_order and self.split == "person":
            return "For the next item: --split next compares the models on that."
        if not self._slow and (issubclass(kind, Deep) or (len(log) > LARGE_ROWS and name in _SLOW_WHEN_LARGE)):
            return "Slow: add --slow, or choose by --model."
        return None

    def _items_for(self, name: str, trust: str, log: Log) -> tuple[Catalogue | None, bool]:
        """Its list of items, and whether that is borrowed."""
        if "items" in self._given:
            return self.lead.recipe.catalogue, False
        if trust == "local" or self._kind(name).randomises:
            return log.commonest(_MOST_IN_REPORTS), True
        return (None, False) if trust == "central" else (log.commonest(), True)

    def _own_options(self, name: str, trust: str) -> dict[str, Any]:
        own = {"bloom": ("bits",), "hybrid": ("item_features",)}.get(name, ()) + _FEDERATION * (trust == "federated")
        return {option: self._given[option] for option in own if option in self._given}

    def _entry(self, name: str, trust: str, items: Catalogue | None = None, borrows: bool = False) -> Entry:
        """`items` spares reading the list again."""
        shared = _SHARED + ("item_features",) * self._kind(name).places
        options: dict[str, Any] = {"model": name, "trust": trust}
        options |= {key: self._given[key] for key in shared if key in self._given}
        if "scale" in options and model_named(name, has_scale=True) is not self._kind(name):
            options["min_rating"] = least_possible_like(options.pop("scale"), options.get("min_rating"))
        options |= self._own_options(name, trust)
        run_with: dict[str, Any] = options if items is None else options | {"items": items.ids}
        if "identities" in options:
            self._identities = read_identities(self._identities, self._given["reading"])
            run_with = run_with | {"identities": self._identities}
        return Entry(Recipe.on_one_machine(epsilon=1, reading=self._given["reading"], **run_with), options, borrows)


def _names(option: str, given: Names, among: Sequence[str]) -> list[str]:
    names = [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given or ())]
    for name in names:
        if name not in among:
            raise InputError(f"{option} takes some of {', '.join(among)}, separated by commas, and not {name!r}.")
    return list(dict.fromkeys(names))


def _words(name: str, value: Any) -> list[str]:
    """What was given as a table has its option's name in capitals."""
    if name in ("data", "items", "item_features", "people", "identities", "ledger"):
        path = os.fspath(value) if is_path(value) else name.upper()
        return [os.path.join(os.curdir, path) if path.startswith("-") and path != STANDARD_INPUT else path]
    if value is True:
        return []
    if name == "event_weights" and isinstance(value, Mapping):
        return [",".join(f"{kind}={weight:g}" for kind, weight in value.items())]
    if name == "half_life":
        value = Weighing.checked(half_life=value).half_life
    return [f"{each:.15g}" if isinstance(each, Real) else str(each) for each in (value if name == "scale" else [value])]
