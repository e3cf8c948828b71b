"""A trained model, as users hold it."""

import hashlib
import logging
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, Unpack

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
from hushrec.data.origins import BadRows
from hushrec.data.paths import Source
from hushrec.data.people import People, read_people
from hushrec.data.reading import Reading, ReadingOptions
from hushrec.data.runs import Runs
from hushrec.data.weighing import UNWEIGHTED, Weighing
from hushrec.defaults import LIST_LENGTH
from hushrec.errors import InputError
from hushrec.models import file, likeness, predicting, ranking
from hushrec.models.listing import LONGEST_LIST, Lister
from hushrec.models.memory import Memory as Remembered
from hushrec.models.scorer import Scorer
from hushrec.models.stock import Stock
from hushrec.options import check_whole
from hushrec.privacy.balance import Balance
from hushrec.privacy.statement import Statement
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
    """Item arrays that are safe to publish. The ledger's `balance` after training, and `traffic`, are not saved.

    One whose catalogue has been changed was `trained_as` the file of that hash.
    """

    scorer: Scorer
    catalogue: Catalogue
    privacy: Statement
    scale: tuple[float, float] | None = None
    unrated: float | None = None
    balance: Balance | None = None
    traffic: Traffic | None = None
    column_names: dict[str, str] = field(default_factory=dict)  # of the log, by role, for a generator
    weighing: Weighing = UNWEIGHTED
    allow_seen: bool = False
    memory: Remembered | None = None
    stock: Stock = field(default_factory=Stock)
    trained_as: str | None = None

    def __repr__(self) -> str:
        promise = f"epsilon {self.privacy.epsilon:g}" if self.privacy.private else "NOT PRIVATE"
        return f"<Model {self.scorer.name} of {self.offered.sum():,} items, {promise}>"

    def recommend(
        self,
        history: Source,
        n: int = LIST_LENGTH,
        *,
        only: Source = None,
        exclude: Source = None,
        explain: bool = False,
        allow_seen: bool | None = None,
        people: Source = None,
        scheduler: Scheduler = None,
        memory: Memory = None,
        **reading: Unpack[ReadingOptions],
    ) -> pl.DataFrame:
        """The best `n` unseen items for each person in `history`: user, item, rank, score.

        `only` and `exclude` are lists of items. `explain` adds the person's own items that led to each result.
        `allow_seen` lets lists hold those too, and is by default as in training. `people` has their attributes, for
        `hybrid`. `scheduler` and `memory` are as for `train`.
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
        allow_seen: bool | None = None,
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
        best, scores, is_known = self.most_alike(position, n)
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
            "unit": self.privacy.unit,
            "neighbours": self.privacy.relation,
            **asdict(self.privacy),
            **self._options(),
            "rank": self.scorer.factors.shape[1],
            "items_with_factors": len(self.scorer.head),
            "neighbours_per_item": self.scorer.neighbours.shape[1],
            "items_placed": len(self.stock.placed),
            "items": self.catalogue.ids.filter(self.offered).to_list(),
            "retired": self.catalogue.ids.filter(~self.offered).to_list(),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, whole or not at all."""
        file.write(path, *self._stored())

    @cached_property
    def sha256(self) -> str:
        """Of the file that `save` writes."""
        return hashlib.sha256(file.encoded(*self._stored())).hexdigest()

    def _stored(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, np.ndarray]]:
        arrays = self.scorer.arrays | self.stock.arrays() | ({} if self.memory is None else self.memory.arrays())
        return self.described(), self.catalogue.as_lists(), arrays

    def _options(self) -> dict[str, Any]:
        scoring = {"scale": self.scale, "unrated": self.unrated, **asdict(self.weighing), "allow_seen": self.allow_seen}
        return scoring | {"trained_as": self.trained_as}

    def described(self) -> dict[str, Any]:
        """The metadata of its file."""
        privacy = asdict(self.privacy) | ({} if self.privacy.private else {"epsilon": str(math.inf)})
        metadata = {"model": self.scorer.name, "privacy": privacy, **self._options()}
        return metadata | ({"columns": self.column_names} if self.scorer.generates else {})

    def refuse_generator(self) -> None:
        if self.scorer.generates:
            raise InputError(f"{self.scorer.name} makes up people, and does not recommend. Give it to `hushrec synth`.")

    def on_scale(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        return scores.clip(*self.scale) if self.scorer.predicts_ratings and self.scale else scores

    def sifted(self, log: Log, bad: BadRows) -> Log:
        """With its rows' weights. Ratings off the scale and unknown events are bad."""
        return log.sifted(self.scale, self.unrated, bad).weighed(self.weighing, bad)

    def checked(self, log: Log, reading: Reading) -> Log:
        """`sifted`, for a whole log."""
        log = self.sifted(log, bad := BadRows(reading.skip_bad_rows))
        bad.report(log.name, len(log))
        return log

    def histories(self, log: Log) -> Histories:
        """A log that has been sifted, as this model's scorer reads it."""
        return log.whole_histories(self.catalogue, self.unrated, in_order=self.scorer.reads_order).lowered()

    def block_of(self, people: Sequence[Brief]) -> Histories:
        return block_of(people, len(self.catalogue), self.unrated, in_order=self.scorer.reads_order)

    def plain(self, history: Source) -> Plain | None:
        """None unless it is one person's short history, with a known item and nothing to clean or refuse."""
        if (plain := plain_history(history, self.catalogue)) is None or min(plain.events.items) >= len(self.catalogue):
            return None
        if self.scale is not None and off_scale(plain.events.ratings, self.scale, self.unrated).any():
            return None
        if self.weighing.half_life is not None and plain.events.times is not None:
            return plain._replace(events=plain.events._replace(levels=self.weighing.of_times(plain.events.times)))
        return plain

    def knows_any(self, traits: Runs) -> bool:
        return bool(np.isin(traits.values, self.scorer.arrays["traits"]).any())

    def read_people(self, source: Source, log: Heading, reading: Reading) -> People | None:
        if source is not None and not self.scorer.reads_attributes:
            raise InputError(f"--people goes with a hybrid model, and this one is {self.scorer.name}.")
        return None if source is None else read_people(source, reading, log.person_header)

    @cached_property
    def ranker(self) -> ranking.Ranker:
        return ranking.Ranker(self.scorer, self.offered)

    @cached_property
    def offered(self) -> NDArray[np.bool_]:
        return self.stock.on_offer(len(self.catalogue))

    def most_alike(self, item: int, n: int) -> tuple[NDArray[np.int32], NDArray[np.float32], bool]:
        return likeness.most_alike(self.scorer, self.stock, item, n)

    def _lister(self, n: int, explain: bool, allow_seen: bool | None) -> Lister:
        self.refuse_generator()
        check_length(n)
        return Lister(
            self, max(min(n, len(self.catalogue)), 1), explain, self.allow_seen if allow_seen is None else allow_seen
        )


def _parts(
    lister: Lister, history: Source, people: Source, reading: Reading, scheduler: Scheduler, memory: Memory
) -> Iterator[pl.DataFrame]:
    def of_shards() -> Iterator[pl.DataFrame]:
        with store_for(scheduler, memory) as store:
            yield from lister.of_shards(history, people, reading, store)

    return lister.of_log(history, people, reading) if scheduler is memory is None else of_shards()


def check_length(n: int) -> None:
    check_whole("-n", n, LONGEST_LIST)
