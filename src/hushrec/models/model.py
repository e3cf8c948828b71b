"""A trained model, as users hold it."""

import logging
import math
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, Unpack

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.catalogue import Catalogue, find, read_catalogue
from hushrec.data.histories import Histories
from hushrec.data.ids import clean_id
from hushrec.data.log import Log, read_history
from hushrec.data.paths import Source
from hushrec.data.people import People, read_people
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.data.runs import Runs
from hushrec.defaults import LIST_LENGTH
from hushrec.errors import InputError
from hushrec.models import file, ranking
from hushrec.models.registry import MODELS, model_named
from hushrec.models.scorer import Scorer
from hushrec.options import check_whole, checked_rating, checked_scale
from hushrec.privacy.ledger import Balance
from hushrec.privacy.statement import NOT_PRIVATE, UNIT, Statement

LONGEST_LIST = 10_000
_notes = logging.getLogger("hushrec")


@dataclass(frozen=True)
class Traffic:
    """What a run asks of one device: in every round if it is federated, and in the largest report if it is local."""

    round_trips: int
    upload_bytes: int

    def __str__(self) -> str:
        if self.round_trips == 1:
            return f"A device sends one report, of at most {self.upload_bytes:,} bytes."
        return f"A device makes {self.round_trips} round trips and uploads {self.upload_bytes:,} bytes."


@dataclass(frozen=True, repr=False)
class Model:
    """Item arrays that are safe to publish. The ledger's `balance` after training, and `traffic`, are not saved."""

    scorer: Scorer
    catalogue: Catalogue
    privacy: Statement
    scale: tuple[float, float] | None = None
    unrated: float | None = None
    balance: Balance | None = None
    traffic: Traffic | None = None
    column_names: dict[str, str] = field(default_factory=dict)  # of the log, by role, for a generator

    def __repr__(self) -> str:
        promise = f"epsilon {self.privacy.epsilon:g}" if self.privacy.private else "NOT PRIVATE"
        return f"<Model {self.scorer.name} of {len(self.catalogue):,} items, {promise}>"

    def recommend(
        self,
        history: Source,
        n: int = LIST_LENGTH,
        *,
        only: Source = None,
        exclude: Source = None,
        explain: bool = False,
        allow_seen: bool = False,
        people: Source = None,
        **reading: Unpack[ReadingOptions],
    ) -> pl.DataFrame:
        """The best `n` unseen items for each person in `history`: user, item, rank, score.

        `only` and `exclude` are lists of items. `explain` adds the person's own items that led to each result.
        `allow_seen` lets lists hold those too. `people` has their attributes, for `hybrid`.
        """
        return pl.concat(
            self.recommend_in_parts(
                history,
                n,
                only=only,
                exclude=exclude,
                explain=explain,
                allow_seen=allow_seen,
                people=people,
                **reading,
            )
        )

    def recommend_in_parts(
        self,
        history: Source,
        n: int = LIST_LENGTH,
        *,
        only: Source = None,
        exclude: Source = None,
        explain: bool = False,
        allow_seen: bool = False,
        people: Source = None,
        **reading: Unpack[ReadingOptions],
    ) -> Iterator[pl.DataFrame]:
        """`recommend`, a few thousand people at a time, so that the result need not fit in memory."""
        self.refuse_generator()
        check_length(n)
        log = read_history(history, how := Reading(**reading))
        if self.scorer.predicts_ratings and len(log) and not log.has_ratings:
            _notes.warning("The history has no ratings, which this model needs, so these are the popular items.")
        if people is not None:
            log = log.with_people(self._people(people, log, how))
        histories, ids = self._checked_histories(log, how), self.catalogue.ids_as(log.item_type)
        ranker, n = self._filtered(only, exclude, how), max(min(n, len(ids)), 1)

        def part(ranked: ranking.Ranked) -> pl.DataFrame:
            first, block, tastes, lists, scores = ranked
            owners, places = np.nonzero(lists >= 0)
            result = {
                "user": log.users.gather(owners + first),
                "item": ids.gather(lists[owners, places]),
                "rank": places + 1,
                "score": scores[owners, places],
            } | self._titles("title", lists[owners, places])
            if explain:
                own_items = ranking.reasons(self.scorer, block, tastes, lists)[owners, places]
                for number, column in enumerate(own_items.T, 1):
                    positions = pl.Series(column).replace(-1, None)
                    result[f"because_{number}"] = ids.gather(positions)
                    result |= self._titles(f"because_{number}_title", positions)
            return pl.DataFrame(result)

        return ranker.rank(histories, n, part, allow_seen=allow_seen)

    def predict(
        self,
        history: Source,
        pairs: Source,
        *,
        people: Source = None,
        **reading: Unpack[ReadingOptions],
    ) -> pl.DataFrame:
        """For each row of `pairs`, in its order: user, item, prediction. Top-N models give their ranking scores."""
        self.refuse_generator()
        log = read_history(history, how := Reading(**reading))
        asked = read_history(pairs, how, roles=("user", "item"), is_second=True)
        if self.scorer.predicts_ratings and len(log) and not log.has_ratings:
            raise InputError(
                f"{log.origin.name} has no rating column, or --columns leaves it out. Predictions need it."
            )
        if not self.scorer.predicts_ratings:
            _notes.warning(
                "This %s model gives scores for ranking, not ratings. --model mf does, and als, knn, perturbed"
                " or hybrid with --scale.",
                self.scorer.name,
            )
        for one, other in ((asked, log), (log, asked)):
            if one.is_one_person and len(one) and len(other.users) > 1:
                raise InputError(f"{one.origin.name} has no user column, but {other.origin.name} has several people.")
        lone = (asked.is_one_person or log.is_one_person) and len(asked.users) == len(log.users) == 1
        found = np.zeros(1, np.int32) if lone else find(asked.users, log.users)
        if len(log) and len(asked) and found.max() < 0:
            _notes.warning("Nobody in %s has a history in %s.", asked.origin.name, log.origin.name)

        histories = self._checked_histories(log, how).take(found)
        if people is not None:
            named = log if lone and asked.is_one_person else asked
            traits = self._people(people, named, how).traits_of(named.users, lone=named.is_one_person)
            histories = histories._replace(traits=traits if len(found) else None)
        users, items = asked.in_source_order()
        positions = self.catalogue.positions_or_end(asked.items.ids)
        scores = self.on_scale(ranking.pair_scores(self.scorer, histories, users, positions[items]))
        ids = asked.items.ids_as(asked.item_type)
        return pl.DataFrame({"user": asked.users.gather(users), "item": ids.gather(items), "prediction": scores})

    def similar(self, item: str | int, n: int = LIST_LENGTH) -> pl.DataFrame:
        """The `n` items most like `item`: item, rank, score."""
        self.refuse_generator()
        check_length(n)
        position = int(self.catalogue.positions(pl.Series([clean_id(str(item))]))[0])
        if position < 0:
            raise InputError(f"The model has no item {str(item)!r}. `hushrec inspect --json` lists its items.")
        best, scores, is_known = ranking.most_alike(self.scorer, position, n)
        if not is_known:
            _notes.warning("The model knows of no items like %r, so these are the popular items.", str(item))
        ids = self.catalogue.ids_as(pl.Int64() if isinstance(item, Integral) else pl.String())
        result = {"item": ids.gather(best), "rank": np.arange(1, len(best) + 1), "score": scores}
        return pl.DataFrame(result | self._titles("title", best))

    def inspect(self) -> dict[str, Any]:
        """All that the model says of itself, with the item ids."""
        return {
            "model": self.scorer.name,
            "private": self.privacy.private,
            "unit": UNIT,
            "neighbours": self.privacy.relation,
            **asdict(self.privacy),
            "scale": self.scale,
            "unrated": self.unrated,
            "rank": self.scorer.factors.shape[1],
            "items_with_factors": len(self.scorer.head),
            "neighbours_per_item": self.scorer.neighbours.shape[1],
            "items": self.catalogue.ids.to_list(),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, whole or not at all."""
        file.write(path, self.described(), self.catalogue.as_lists(), self.scorer.arrays)

    def described(self) -> dict[str, Any]:
        """The metadata of its file."""
        privacy = asdict(self.privacy) | ({} if self.privacy.private else {"epsilon": str(math.inf)})
        metadata = {"model": self.scorer.name, "privacy": privacy, "scale": self.scale, "unrated": self.unrated}
        return metadata | ({"columns": self.column_names} if self.scorer.generates else {})

    def refuse_generator(self) -> None:
        if self.scorer.generates:
            raise InputError(f"{self.scorer.name} makes up people, and does not recommend. Give it to `hushrec synth`.")

    def on_scale(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        return scores.clip(*self.scale) if self.scorer.predicts_ratings and self.scale else scores

    def histories(self, log: Log) -> Histories:
        """The log as this model's scorer reads it."""
        return log.whole_histories(self.catalogue, self.unrated, in_order=self.scorer.reads_order)

    def knows_any(self, traits: Runs) -> bool:
        return bool(np.isin(traits.values, self.scorer.arrays["traits"]).any())

    def _people(self, source: Source, log: Log, reading: Reading) -> People:
        if not self.scorer.reads_attributes:
            raise InputError(f"--people goes with a hybrid model, and this one is {self.scorer.name}.")
        people = read_people(source, reading, log.person_header)
        own = people.traits_of(log.users, lone=log.is_one_person)
        if len(log.users) and not len(own.values):
            _notes.warning(people.mismatch(log.users, log.origin.name))
        elif len(log.users) and not self.knows_any(own):
            _notes.warning(
                "The model knows none of these people's attributes in %s. Are its columns named as in training?",
                people.name,
            )
        return people

    def _checked_histories(self, log: Log, reading: Reading) -> Histories:
        log = log.on_scale(self.scale, self.unrated, reading)
        if not len(self.catalogue):
            _notes.warning("The model names no items: too few people shared any. Train it with --items.")
        if self.scorer.reads_order and log.unread_columns:
            log.warn_if_untimed()
        histories = self.histories(log)
        if len(log) and len(self.catalogue) and histories.items.min() == len(self.catalogue):
            _notes.warning("The model knows none of the items in %s. Are their ids written alike?", log.origin.name)
        return histories

    def _filtered(self, only: Source, exclude: Source, reading: Reading) -> ranking.Ranker:
        if only is None and exclude is None:
            return self.ranker

        def listed(option: str, source: Source) -> NDArray[np.bool_]:
            items = read_catalogue(source, reading)
            found = items.positions(self.catalogue.keys) >= 0
            if len(items) and not found.any():
                _notes.warning("The model knows none of the items in %s. Are their ids written alike?", option)
            return found

        allowed = np.ones(len(self.catalogue), np.bool_) if only is None else listed("--only", only)
        return ranking.Ranker(self.scorer, allowed if exclude is None else allowed & ~listed("--exclude", exclude))

    @cached_property
    def ranker(self) -> ranking.Ranker:
        return ranking.Ranker(self.scorer)

    def _titles(self, name: str, positions: np.ndarray | pl.Series) -> dict[str, pl.Series]:
        return {} if self.catalogue.titles is None else {name: self.catalogue.titles.gather(positions)}


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file. It holds only arrays and JSON, so opening one runs no code, and it may come from anyone."""
    metadata, items, arrays = file.read(path)
    if isinstance(name := metadata.get("model"), str) and name not in MODELS:
        raise InputError(f"{path} holds a model, {name[:40]!r}, that this hushrec does not have. Upgrade to open it.")
    try:
        kind = model_named(metadata["model"], has_scale=metadata["scale"] is not None)
        catalogue = Catalogue.checked(items["ids"], items["titles"])
        privacy = msgspec.convert(metadata["privacy"] | {"epsilon": float(metadata["privacy"]["epsilon"])}, Statement)
        scale = None if metadata["scale"] is None else checked_scale(metadata["scale"])
        unrated = None if metadata["unrated"] is None else checked_rating("unrated", metadata["unrated"])
        names = msgspec.convert(metadata.get("columns", {}), dict[str, str])
        model = Model(kind(arrays, len(catalogue)), catalogue, privacy, scale, unrated, column_names=names)
    except (LookupError, OverflowError, TypeError, ValueError) as error:
        raise file.damaged(path, error) from error
    if not privacy.private:
        _notes.warning(NOT_PRIVATE)
    return model


def check_length(n: int) -> None:
    check_whole("-n", n, LONGEST_LIST)
