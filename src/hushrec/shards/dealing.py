"""Shuffle a log's rows by person, once, so that each shard is an ordinary log of some of the people."""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec import threads
from hushrec.data.columns import Layout
from hushrec.data.formats.frames import listed
from hushrec.data.heading import Heading, OpenLog, open_log
from hushrec.data.identities import Identities
from hushrec.data.log import Log, log_of, read_history
from hushrec.data.names import ROLES
from hushrec.data.origins import BadRows, Origin, Stretch
from hushrec.data.paths import Source
from hushrec.data.reading import Reading
from hushrec.data.rows import Collector, clean_batches
from hushrec.data.tables import Batch, Table, check_height
from hushrec.data.values import common_type, joined, narrowed
from hushrec.errors import InputError
from hushrec.progress import Progress
from hushrec.shards.buckets import BUCKETS, buckets_of, buckets_of_cells
from hushrec.shards.piles import Heap, Pile, about
from hushrec.shards.stores import Held, Store

# A row's place is the number of its file times this, plus that of its line. Places rise through the log.
_LINES = range(2**40)
_PLACE = "place"
_FILE_BYTES_IN_A_TASK = 2**25

Firsts = NDArray[np.int64]
Finish = Callable[[Log, BadRows], object]


class _Dealt(NamedTuple):
    """What some files held. `types` are those of their batches, and `files` name them by number."""

    size: int
    types: dict[str, set[pl.DataType]]
    files: dict[int, Stretch]
    bad: BadRows


@dataclass(frozen=True)
class _Dealer:
    layout: Layout
    reading: Reading
    pile_bytes: int
    identities: Identities | None

    def piles(self, table: Table, first_file: int, notes: list[_Dealt]) -> Iterator[Pile]:
        """At its end it adds to the `notes`."""
        dealt, size = _Dealt(0, {}, {}, BadRows(self.reading.skip_bad_rows)), 0
        for pile in threads.in_order(partial(_pile, self.identities), self._bundles(table, first_file, dealt)):
            size += pile.size
            yield pile
        notes.append(dealt._replace(size=size))

    def _bundles(self, table: Table, first_file: int, dealt: _Dealt) -> Iterator[list[dict[str, pl.Series]]]:
        """Batches for one pile at a time. It fills in `dealt`."""
        bundle, size, number = list[dict[str, pl.Series]](), 0, first_file - 1
        for batch in clean_batches(table, self.layout.positions, self.reading, dealt.bad, header=self.layout.header):
            if number not in dealt.files or dealt.files[number].name != batch.stretch.name:
                dealt.files[number := number + 1] = batch.stretch._replace(numbers=_LINES)
            for key, column in batch.cells.items():
                dealt.types.setdefault(key, set()).update([column.dtype] if len(column) else [])
            bundle.append(cells := _placed(batch, number))
            if (size := size + int(sum(column.estimated_size() for column in cells.values()))) > self.pile_bytes:
                yield bundle
                bundle, size = [], 0
        if bundle:
            yield bundle

    def _read_files(self, table: Table, first_file: int, sizes: dict[str, int]) -> Heap:
        for path, size in sizes.items():
            if not os.path.isfile(path) or os.path.getsize(path) != size:
                raise InputError(
                    f"A worker does not find {path} as it is here. Every machine needs the same files at the same"
                    " path, and they must not change during the run."
                )
        piles = list(self.piles(table, first_file, notes := list[_Dealt]()))
        return Heap(piles, notes[0])

    def tasks(self, table: Table, store: Store) -> Iterator[Callable[[], Heap]]:
        """Each reads a run of the files, and there are enough for every thread."""
        assert table.files is not None
        paths, sizes = table.files.paths, np.array(list(map(os.path.getsize, table.files.paths)))
        wanted = min(max(sizes.sum() // _FILE_BYTES_IN_A_TASK, 2 * store.threads), store.most_shards)
        _, firsts = np.unique((np.cumsum(sizes) - sizes) * (wanted / sizes.sum()) // 1, return_index=True)
        for first, last in pairwise([*firsts.tolist(), len(paths)]):
            places = {path: _for_workers(path) for path in paths[first:last]}
            own = dict(zip(places.values(), sizes[first:last].tolist(), strict=True))
            yield partial(self._read_files, table.of_files(places), first, own)


def opened(data: Source, reading: Reading, roles: Sequence[str] = ROLES, *, one_person: bool) -> OpenLog | Log:
    if isinstance(data, Log):
        return read_history(data, reading)
    return open_log(listed(data) if one_person else data, reading, roles, one_person=one_person)


def deal(
    log: OpenLog | Log,
    reading: Reading,
    store: Store,
    bad: BadRows,
    finish: Finish,
    growth: float = 1,
    identities: Identities | None = None,
) -> list[Held]:
    """Keep what `finish` makes of each shard, which may be `growth` times as large.

    It gets the shard's log and its own bad rows; others go to `bad`. Ids that `identities` join are in one shard.
    """
    if isinstance(log, Log):  # it fits in memory, and so in one shard
        return store.keep(operator.call, [partial(finish, log, BadRows(bad.skip))])
    table, layout, heading = log
    dealer, notes = _Dealer(layout, reading, store.shard_bytes // 2, identities), list[_Dealt]()
    if store.is_remote and table.files is not None:
        heaps = store.keep(operator.call, list(dealer.tasks(table, store)))
        progress = Progress(f"Reading {table.name}: group of files", len(heaps))
        for dealt in store.fetch(about, heaps):
            notes.append(dealt)
            progress()
    else:
        with threads.at_most(store.readers):
            heaps = store.put(Heap([pile]) for pile in dealer.piles(table, 0, notes))
    for dealt in notes:
        bad.include(dealt.bad)

    names, files = table.names_of(layout.positions), {n: file for dealt in notes for n, file in dealt.files.items()}
    seen = {key: set[pl.DataType]().union(*(dealt.types.get(key, ()) for dealt in notes)) for key in names}
    types = {key: common_type(names[key], own) for key, own in seen.items() if own}
    stretches = [files.get(number, Stretch("", "", _LINES)) for number in range(max(files, default=0) + 1)]
    count = int(growth * sum(dealt.size for dealt in notes)) // (store.shard_bytes * store.threads) + 1
    count = 1 if heading.is_one_person else min(count * store.threads, store.most_shards, BUCKETS)
    edges = (np.arange(count + 1) * BUCKETS // count).tolist()
    gatherer = _Gatherer(heading, reading, names, types, table.is_grid, stretches, edges, finish, identities)
    return store.regroup(heaps, edges, gatherer.gather)


@dataclass(frozen=True)
class _Gatherer:
    heading: Heading
    reading: Reading
    names: dict[str, str]
    types: dict[str, pl.DataType]
    is_grid: bool
    files: Sequence[Stretch]
    edges: list[int]
    finish: Finish
    identities: Identities | None

    def gather(self, pieces: list[Pile], number: int) -> object:
        collector, places = Collector(self.names, as_text=self.is_grid), []
        while pieces:
            places.append((cells := pieces.pop(0).cells()).pop(_PLACE).to_numpy())
            collector.add({key: column.cast(self.types.get(key, column.dtype)) for key, column in cells.items()})
        check_height(f"A shard of {self.heading.name}", collector.height)
        origin = Origin(self.heading.name, self.files, np.concatenate(places))
        log = log_of(self.heading, collector.finish(origin, bad := BadRows(self.reading.skip_bad_rows)), self.reading)
        buckets, (low, high) = buckets_of(log.users, self.identities), self.edges[number : number + 2]
        if ((buckets < low) | (buckets >= high)).any():
            raise RuntimeError("a person was dealt to the wrong shard")
        return self.finish(log, bad)


def _for_workers(path: str) -> str:
    """They have other working folders, and other open files than those that /dev/stdin and its like stand for."""
    return os.path.realpath(path) if path.startswith(("/dev/", "/proc/")) else os.path.join(os.getcwd(), path)


def firsts_of(log: Log) -> Firsts:
    """The place of each person's first row in a shard's log. One who has none left comes last."""
    if not len(log) or len(log.origin.stretches[0].numbers) < len(_LINES):  # it was never dealt
        return np.arange(len(log.users))
    assert log.origin.kept is not None
    firsts, present = np.full(len(log.users), np.iinfo(np.int64).max), np.diff(log.rows.starts) > 0
    firsts[present] = np.minimum.reduceat(log.origin.kept[log.source_rows], log.rows.starts[:-1][present])
    return firsts


def _placed(batch: Batch, file: int) -> dict[str, pl.Series]:
    numbers = batch.stretch.numbers
    lines = np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers.astype(np.int64)
    return batch.cells | {_PLACE: pl.Series(lines + file * len(_LINES))}


def _pile(identities: Identities | None, batches: list[dict[str, pl.Series]]) -> Pile:
    """It empties `batches`."""
    cells = {key: joined([batch.pop(key) for batch in batches]) for key in list(batches[0])}
    batches.clear()
    keys = buckets_of_cells(cells["user"], identities) if "user" in cells else np.zeros(len(cells[_PLACE]), np.uint16)
    return Pile.of(
        pl.DataFrame({key: narrowed(c) if key != _PLACE and len(c) else c for key, c in cells.items()}), keys
    )
