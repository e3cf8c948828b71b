"""What only a peer's owner has: their policy and their true ratings."""

import hashlib
import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from msgspec import json

from hushrec.data.catalogue import Catalogue, read_catalogue
from hushrec.data.log import read_history
from hushrec.data.paths import Source
from hushrec.data.reading import USUAL, Reading
from hushrec.errors import InputError
from hushrec.peers.policy import Policy, PolicySource, read_policy

MOST_ITEMS = 1_000_000
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Owner:
    """`met` has a row for each item of the history, in order of id: item, and rating or NaN."""

    policy: Policy
    catalogue: Catalogue | None
    met: pl.DataFrame
    item_type: pl.DataType

    @classmethod
    def read(cls, history: Source, source: PolicySource, reading: Reading = USUAL) -> Owner:
        policy = read_policy(source)
        log = read_history(history, reading)
        if len(log.users) > 1:
            raise InputError(f"{log.name} has {len(log.users):,} people. A peer holds one person's ratings.")
        if len(log) and not log.has_ratings:
            raise InputError(f"{log.name} has no rating column, and peers compare ratings.")
        log = log.on_scale(policy.scale, policy.unrated, reading, "Change the policy's `scale` or `unrated`")
        catalogue = None if policy.items is None else read_catalogue(policy.items, reading)
        if max(len(log.items), len(catalogue or ())) > MOST_ITEMS or (catalogue is not None and not len(catalogue)):
            raise InputError(
                f"A peer's history and its list of items hold up to {MOST_ITEMS:,}, and a list at least 1."
            )
        own = log.histories(log.items, policy.unrated)
        met = pl.DataFrame({"item": log.items.ids.gather(own.items), "rating": own.ratings})
        owner = cls(policy, catalogue, met, log.item_type)
        owner._check_matches()
        return owner

    @cached_property
    def rated(self) -> pl.DataFrame:
        return self.met.filter(pl.col("rating").is_not_nan())

    @cached_property
    def shareable(self) -> pl.DataFrame:
        """An item outside the public list would be known for the owner's own, so it is never shown."""
        rated = self.rated.filter(~pl.col("item").is_in(self.policy.never_ids))
        return rated if self.catalogue is None else rated.filter(self.catalogue.positions(rated["item"]) >= 0)

    @property
    def mean(self) -> float:
        ratings = self.rated["rating"].to_numpy()
        return float(ratings.mean(dtype=np.float64)) if len(ratings) else self.policy.middle

    def fingerprint(self) -> bytes:
        """Of everything that a profile is drawn from."""
        listed = None if self.catalogue is None else self.catalogue.ids.to_list()
        policy = self.policy.obfuscation, sorted(self.policy.never_ids), self.policy.send
        return hashlib.sha256(json.encode([policy, self.rated.rows(), listed])).digest()

    def presented(self, table: pl.DataFrame, item_type: pl.DataType | None = None) -> pl.DataFrame:
        """With titles if there are any, and ids as the owner gave them."""
        if self.catalogue is not None and self.catalogue.titles is not None:
            positions = pl.Series(self.catalogue.positions(table["item"])).replace(-1, None)
            table = table.with_columns(title=self.catalogue.titles.gather(positions))
        return table.with_columns(Catalogue(table["item"]).ids_as(item_type or self.item_type))

    def _check_matches(self) -> None:
        known = {*self.met["item"], *(() if self.catalogue is None else self.catalogue.ids)}
        if unknown := sorted(self.policy.never_ids - known):
            spellings = {_loosely(item): item for item in self.met["item"] if item not in self.policy.never_ids}
            if near := next((item for item in unknown if _loosely(item) in spellings), None):
                raise InputError(f"`never` has {near!r}, but the history has {spellings[_loosely(near)]!r}. Use that.")
            _notes.warning("`never` has ids that match no item, such as %r. Ids match as text.", unknown[0])
        ratings = self.rated["rating"].to_numpy()
        if not np.allclose(self.policy.rounded(ratings), ratings, atol=self.policy.step / 100):
            _notes.warning("Some ratings are rounded to the policy's `step` of %g.", self.policy.step)
        if self.catalogue is not None and len(self.met) and self.catalogue.positions(self.met["item"]).max() < 0:
            _notes.warning("The policy's list has none of the history's items. Are their ids written alike?")


def _loosely(item: str) -> str:
    return item.casefold().lstrip("0")
