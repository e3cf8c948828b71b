"""Run compiled work on every core."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice

from numba import config
from threadpoolctl import ThreadpoolController

_most_threads = ContextVar("most_threads", default=2**16)


def thread_count() -> int:
    """The cores that this process may use, or $NUMBA_NUM_THREADS."""
    return min(int(config.NUMBA_NUM_THREADS), _most_threads.get())  # type: ignore[attr-defined]


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """For work that this thread starts, where memory is short or somebody else shares out the cores."""
    token = _most_threads.set(min(threads, _most_threads.get()))
    try:
        yield
    finally:
        _most_threads.reset(token)


def one_thread_for_blas() -> AbstractContextManager[object]:
    """Its idle threads spin, and its results depend on their number."""
    return _libraries().limit(limits=1, user_api="blas")


@contextmanager
def workers(count: int) -> Iterator[ThreadPoolExecutor]:
    with one_thread_for_blas(), ThreadPoolExecutor(count) as pool:
        yield pool


def in_order[Task, Done](work: Callable[[Task], Done], tasks: Iterable[Task]) -> Iterator[Done]:
    """`in_order_on` threads of its own, or on this one if there is one task or one core."""
    if len(first := list(islice(tasks := iter(tasks), 2))) < 2 or thread_count() == 1:
        yield from map(work, chain(first, tasks))
        return
    with ThreadPoolExecutor(thread_count()) as pool:
        yield from in_order_on(pool, work, chain(first, tasks))


def in_order_on[Task, Done](
    pool: ThreadPoolExecutor, work: Callable[[Task], Done], tasks: Iterable[Task]
) -> Iterator[Done]:
    """Like `Executor.map`, but it runs only a little ahead of its reader, so neither tasks nor results pile up."""
    running: deque[Future[Done]] = deque()
    for task in tasks:
        running.append(pool.submit(work, task))
        if len(running) > 2 * thread_count():
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def in_background[Done](work: Callable[..., Done], *arguments: object) -> Future[Done]:
    """Unlike an executor's, this thread may be abandoned: the process does not wait for it at exit."""
    future: Future[Done] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()
