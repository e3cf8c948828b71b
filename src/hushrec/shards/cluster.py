"""Shards on the workers of a Dask cluster. What a lost worker held is made again from the files."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError

import hushrec
from hushrec import defaults, threads
from hushrec.errors import NetworkError
from hushrec.shards.piles import Pile, cut
from hushrec.shards.stores import Held, Store, Totals, added

_SUMS_AT_ONCE = 8
_POLL_SECONDS = 2
_notes = logging.getLogger("hushrec")


class Cluster(Store):
    """`tend` is called while work is awaited."""

    is_remote = True
    shard_bytes = 2**27
    most_shards = 1024  # the scheduler has a task for each pair of a shard and a group of files

    def __init__(self, client: Client, tend: Callable[[], None] = lambda: None) -> None:
        self._client, self._tend = client, tend
        self._name = f"The cluster at {client.scheduler.address}"
        with self._explained():
            self.threads = max(sum(client.nthreads().values()), 1)
        try:
            next(self.fetch(int, [0]))
        except NetworkError:
            raise
        except Exception as error:  # whatever loading this code raised there
            raise NetworkError(
                f"{self._name} cannot run hushrec ({error}). Install hushrec {hushrec.__version__} and the same Python"
                " and Dask on the scheduler and on every worker."
            ) from error

    def put(self, values: Iterable[object]) -> list[Held]:
        # Unlike what is scattered, these outlive the workers that hold them.
        return [self._submit("given", partial(_same, value)) for value in values]

    def keep(self, work: Callable[..., object], *arguments: Sequence[Any]) -> list[Held]:
        name, shared = (
            f"hushrec-{getattr(getattr(work, 'func', work), '__name__', 'work').strip('_')}",
            self.put([work]),
        )
        with self._explained():
            do = partial(_do, hushrec.__version__)
            return self._client.map(do, shared * len(arguments[0]), *arguments, key=name, pure=False)

    def fetch[Done](self, work: Callable[..., Done], *arguments: Sequence[Any]) -> Iterator[Done]:
        return self._results(deque(self.keep(work, *arguments)))

    def total(self, work: Callable[..., Totals], *arguments: Sequence[Any]) -> Totals:
        """Added first on the workers, and so that little has to travel, with their neighbours'."""
        with self._explained():
            holders = self._client.who_has(arguments[0])
        sums = self.keep(work, *arguments)
        sums = [sums[n] for n in sorted(range(len(sums)), key=lambda n: sorted(holders.get(arguments[0][n].key, ())))]
        while len(sums) > 1:
            groups = (sums[first : first + _SUMS_AT_ONCE] for first in range(0, len(sums), _SUMS_AT_ONCE))
            sums = [self._submit("add", added, *group) for group in groups]
        return self._result(sums[0])

    def regroup(self, heaps: Sequence[Held], edges: Sequence[int], work: Callable[..., object]) -> list[Held]:
        return list(self._regrouping(heaps, edges, work))

    def regrouped[Done](self, heaps: Sequence[Held], edges: Sequence[int], work: Callable[..., Done]) -> Iterator[Done]:
        """Only a little ahead of the reader."""
        later = self._regrouping(heaps, edges, work)
        return self._results(deque(islice(later, 2 * self.threads)), later)

    def _regrouping(self, heaps: Sequence[Held], edges: Sequence[int], work: Callable[..., object]) -> Iterator[Held]:
        shared, do = self.put([partial(_of_pieces, work)])[0], partial(_do, hushrec.__version__)
        for number, keys in enumerate(pairwise(edges)):
            with self._explained():
                pieces = self._client.map(partial(cut, *keys), heaps, key="hushrec-cut", pure=False)
            yield self._submit("gather", do, shared, number, *pieces)

    def _submit(self, name: str, work: Callable[..., object], *arguments: object) -> Future[Any]:
        with self._explained():
            return self._client.submit(work, *arguments, key=f"hushrec-{name}-{uuid4().hex}")

    def _results(self, running: deque[Held], later: Iterable[Held] = ()) -> Iterator[Any]:
        while running:
            yield self._result(running.popleft())
            running.extend(islice(later, 1))

    def _result(self, future: Future[Any]) -> Any:
        deserted = None
        with self._explained():
            while True:
                try:
                    return future.result(_POLL_SECONDS)
                except TimeoutError:
                    self._tend()
                if self._client.nthreads():
                    deserted = None
                elif deserted is None:
                    deserted = time.monotonic()
                    _notes.warning("%s has no workers. Waiting %g s for one.", self._name, defaults.PATIENCE)
                elif time.monotonic() - deserted > defaults.PATIENCE:
                    raise NetworkError(f"{self._name} has had no workers for {defaults.PATIENCE:g} s. Start some.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise NetworkError(
                f"{self._name} keeps losing workers. They may need more memory for each thread."
            ) from error
        except (CancelledError, ClosedClientError, OSError) as error:
            raise NetworkError(f"{self._name} no longer answers.") from error


def _do[Done](version: str, work: Callable[..., Done], *arguments: object) -> Done:
    if version != hushrec.__version__:
        raise NetworkError(f"A worker has hushrec {hushrec.__version__}, and this is {version}. They must be the same.")
    with threads.at_most(1):  # Dask shares out the cores
        return work(*arguments)


def _of_pieces[Done](work: Callable[[list[Pile], int], Done], number: int, *pieces: list[Pile]) -> Done:
    return work(list(chain.from_iterable(pieces)), number)


def _same[Done](value: Done) -> Done:
    return value
