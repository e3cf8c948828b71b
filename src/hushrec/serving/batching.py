"""Do the work of requests that arrive together in one call, which costs little more than that of one."""

import asyncio
from collections.abc import Callable, Sequence

type Work[Task, Done] = Callable[[Sequence[Task]], Sequence[Done]]

_MOST_TASKS = 64


class Batcher[Task, Done]:
    """Nothing waits for company: a batch is what one turn of the event loop brings.

    Each call gives the same `work`. It is not kept, since that would hold a replaced model in a cycle.
    """

    def __init__(self) -> None:
        self._waiting: list[tuple[Task, asyncio.Future[Done]]] = []

    def __call__(self, work: Work[Task, Done], task: Task) -> asyncio.Future[Done]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run, work)
        self._waiting.append((task, future := loop.create_future()))
        if len(self._waiting) == _MOST_TASKS:
            self._run(work)
        return future

    def _run(self, work: Work[Task, Done]) -> None:
        waiting, self._waiting = [each for each in self._waiting if not each[1].cancelled()], []
        if waiting:
            self._settle(work, waiting)

    def _settle(self, work: Work[Task, Done], waiting: Sequence[tuple[Task, asyncio.Future[Done]]]) -> None:
        try:
            results = work([task for task, _ in waiting])
        except Exception as error:
            if len(waiting) == 1:
                waiting[0][1].set_exception(error)
                return
            for each in waiting:  # so that only the task at fault fails
                self._settle(work, [each])
            return
        for (_, future), result in zip(waiting, results, strict=True):
            future.set_result(result)
