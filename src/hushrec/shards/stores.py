"""Where shards are kept and worked on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushrec.shards.piles import cut

Held = Any  # stands for a value in a store, and is good only there
Totals = dict[str, NDArray[np.int64]]


class Store:
    """This one is the process's own memory, in which a log is one shard.

    Work is given as to `map`, and gets the values of arguments that are held. It must give the same if done twice.
    """

    is_remote = False
    shard_bytes = 0  # of rows as they were read
    threads = 1  # that each take a shard
    most_shards = 2**16
    readers = 2**16  # the most threads that parse at once

    def put(self, values: Iterable[object]) -> list[Held]:
        return list(values)

    def keep(self, work: Callable[..., object], *arguments: Sequence[Any]) -> list[Held]:
        return self.put(self.fetch(work, *arguments))

    def fetch[Done](self, work: Callable[..., Done], *arguments: Sequence[Any]) -> Iterator[Done]:
        return map(work, *(map(self._value, column) for column in arguments), strict=True)

    def total(self, work: Callable[..., Totals], *arguments: Sequence[Any]) -> Totals:
        return reduce(added, self.fetch(work, *arguments))

    def regroup(self, heaps: Sequence[Held], edges: Sequence[int], work: Callable[..., object]) -> list[Held]:
        """Keep what `work` makes of each range of keys: it gets that range of every pile, and the range's number."""
        return self.put(self.regrouped(heaps, edges, work))

    def regrouped[Done](self, heaps: Sequence[Held], edges: Sequence[int], work: Callable[..., Done]) -> Iterator[Done]:
        for number, (low, high) in enumerate(pairwise(edges)):
            pieces = [piece for heap in heaps for piece in cut(low, high, self._value(heap))]
            yield work(pieces, number)

    def _value(self, held: Held) -> Any:
        return held


def added(total: Totals, *others: Totals) -> Totals:
    return {name: sum((other[name] for other in others), table) for name, table in total.items()}


MEMORY = Store()
