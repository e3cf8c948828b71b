"""Everyone's histories, wherever they are kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.shards.stores import MEMORY, Held, Store, Totals


@dataclass(frozen=True)
class Crowd:
    """People are numbered from shard to shard. `firsts` gives a number for each that rises in the log's order."""

    store: Store
    shards: list[Held]
    sizes: list[int]
    firsts: Callable[[], NDArray[np.int64]] | None = None

    @classmethod
    def in_memory(cls, histories: Histories) -> Crowd:
        return cls(MEMORY, [histories], [histories.people])

    @property
    def people(self) -> int:
        return sum(self.sizes)

    @property
    def histories(self) -> Histories:
        """Of one that is in memory."""
        assert self.store is MEMORY
        return self.shards[0]

    def total(self, work: Callable[[Histories], Totals]) -> Totals:
        return self.store.total(work, self.shards)

    def total_of(self, work: Callable[[Histories, NDArray[np.intp]], Totals], people: NDArray[np.intp]) -> Totals:
        """`work` gets each shard, and the numbers in it of those `people` that it has. They must ascend."""
        return self.store.total(work, self.shards, self._by_shard(people))

    def renumbered(self, positions: NDArray[np.int32]) -> Crowd:
        return self.mapped(partial(Histories.renumbered, positions=positions))

    def mapped(self, change: Callable[[Histories], Histories]) -> Crowd:
        """The same people, with other histories."""
        return replace(self, shards=self.store.keep(change, self.shards))

    def seated(self, kept: NDArray[np.bool_], empty: int) -> Crowd:
        """Only those who are `kept`, and then so many people who have nothing."""
        masks, extras = np.split(kept, self._starts[1:]), [0] * (len(self.sizes) - 1) + [empty]
        sizes = [int(mask.sum()) + extra for mask, extra in zip(masks, extras, strict=True)]
        return Crowd(self.store, self.store.keep(_seated, self.shards, masks, extras), sizes)

    def take(self, people: NDArray[np.integer]) -> Histories:
        """Some people, numbered in the log's order, so that a sample does not depend on the shards."""
        if self.firsts is None:
            return self.histories.take(people)
        numbers = self._in_logs_order[people]
        order = np.argsort(numbers)
        blocks = self.store.fetch(Histories.take, self.shards, self._by_shard(numbers[order]))
        return Histories.joined(list(blocks)).take(np.argsort(order))

    @cached_property
    def _in_logs_order(self) -> NDArray[np.intp]:
        assert self.firsts is not None
        return np.argsort(self.firsts())

    @property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum([0, *self.sizes[:-1]])

    def _by_shard(self, people: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        parts = np.split(people, np.searchsorted(people, self._starts[1:]))
        return [part - start for part, start in zip(parts, self._starts, strict=True)]


def _seated(histories: Histories, kept: NDArray[np.bool_], empty: int) -> Histories:
    return histories.of(kept).with_empty(empty)
