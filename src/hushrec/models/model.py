"""A trained model, as users hold it."""

import logging
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, Unpack

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.data.brief import Brief, Plain, block_of, plain_history
from hushrec.data.catalogue import Catalogue
from hushrec.data.events import off_scale
from hushrec.data.heading import Heading
from hushrec.data.histories import Histories
from hushrec.data.ids import clean_id
from hushrec.data.log import Log
from hushrec.data.paths import Source
from hushrec.data.people import People, read_people
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.data.runs import Runs
from hushrec.defaults import LIST_LENGTH
from hushrec.errors import InputError
from hushrec.models import file, predicting, ranking
from hushrec.models.listing import LONGEST_LIST, Lister
from hushrec.models.registry import MODELS, model_named
from hushrec.models.scorer import Scorer
from hushrec.options import check_whole, checked_rating, checked_scale
from hushrec.privacy.ledger import Balance
from hushrec.privacy.statement import NOT_PRIVATE, UNIT, Statement
from hushrec.shards.choosing import Memory, Scheduler, store_for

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
        scheduler: Scheduler = None,
        memory: Memory = None,
        **reading: Unpack[ReadingOptions],
    ) -> pl.DataFrame:
        """The best `n` unseen items for each person in `history`: user, item, rank, score.

        `only` and `exclude` are lists of items. `explain` adds the person's own items that led to each result.
        `allow_seen` lets lists hold those too. `people` has their attributes, for `hybrid`. `scheduler` and `memory`
        are as for `train`.
        """
        lister, is_usual = self._lister(n, explain, allow_seen), people is scheduler is memory is None and not reading
        if is_usual and (lists := lister.of_plain(history, only, exclude)) is not None:
            return lists
        how = Reading(**reading)
        parts = list(_parts(lister.filtered(only, exclude, how), history, people, how, scheduler, memory))
        return parts[0] if len(parts) == 1 else pl.concat(parts)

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
        scheduler: Scheduler = None,
        memory: Memory = None,
        **reading: Unpack[ReadingOptions],
    ) -> Iterator[pl.DataFrame]:
        """`recommend`, some thousands of people at a time, so that the result need not fit in memory."""
        lister, how = self._lister(n, explain, allow_seen), Reading(**reading)
        return _parts(lister.filtered(only, exclude, how), history, people, how, scheduler, memory)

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
        if not self.scorer.predicts_ratings:
            _notes.warning(
                "This %s model gives scores for ranking, not ratings. --model mf does, and als, knn, perturbed"
                " or hybrid with --scale.",
                self.scorer.name,
            )
        if people is None and not reading and (predictions := predicting.of_plain(self, history, pairs)) is not None:
            return predictions
        return predicting.of_logs(self, history, pairs, people, Reading(**reading))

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
        columns = [ids[best], pl.Series("rank", np.arange(1, len(best) + 1)), pl.Series("score", scores)]
        return pl.DataFrame([*columns, *self.catalogue.titled("title", best)])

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

    def block_of(self, people: Sequence[Brief]) -> Histories:
        return block_of(people, len(self.catalogue), self.unrated, in_order=self.scorer.reads_order)

    def plain(self, history: Source) -> Plain | None:
        """None unless it is one person's short history, with a known item and nothing to clean or refuse."""
        if (plain := plain_history(history, self.catalogue)) is None or min(plain.events.items) >= len(self.catalogue):
            return None
        if self.scale is not None and off_scale(plain.events.ratings, self.scale, self.unrated).any():
            return None
        return plain

    def knows_any(self, traits: Runs) -> bool:
        return bool(np.isin(traits.values, self.scorer.arrays["traits"]).any())

    def read_people(self, source: Source, log: Heading, reading: Reading) -> People | None:
        if source is not None and not self.scorer.reads_attributes:
            raise InputError(f"--people goes with a hybrid model, and this one is {self.scorer.name}.")
        return None if source is None else read_people(source, reading, log.person_header)

    @cached_property
    def ranker(self) -> ranking.Ranker:
        return ranking.Ranker(self.scorer)

    def _lister(self, n: int, explain: bool, allow_seen: bool) -> Lister:
        self.refuse_generator()
        check_length(n)
        return Lister(self, max(min(n, len(self.catalogue)), 1), explain, allow_seen)


def _parts(
    lister: Lister, history: Source, people: Source, reading: Reading, scheduler: Scheduler, memory: Memory
) -> Iterator[pl.DataFrame]:
    def of_shards() -> Iterator[pl.DataFrame]:
        with store_for(scheduler, memory) as store:
            yield from lister.of_shards(history, people, reading, store)

    return lister.of_log(history, people, reading) if scheduler is memory is None else of_shards()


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
