"""One curator holds every history. Each shard gives an exact sum, and the noise is added here, once, to their total."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.rounds import Round, Rounds
from hushrec.models.scorer import slots_of
from hushrec.privacy import selection
from hushrec.privacy.bounding import add_bounded
from hushrec.privacy.budget import Budget, Reading
from hushrec.shards.crowd import Crowd
from hushrec.shards.stores import Totals
from hushrec.threads import one_thread_for_blas, thread_count
from hushrec.trust.contributions import BLOCK_VALUES, ask, contributions, spans
from hushrec.trust.transcript import Transcript


def run[Result](
    rounds: Rounds[Result],
    crowd: Crowd,
    items: int,
    budget: Budget,
    on_round: Callable[[], object],
    transcript: Transcript | None = None,
) -> tuple[Result, NDArray[np.intp]]:
    """Returns what the coordinator made, and which of the `items` its selection kept: none, if it made no selection."""
    kept = np.arange(0)
    selecting: selection.Selection | None = None
    with one_thread_for_blas():
        current = next(rounds)
        while True:
            if selecting and all(part.rows is not None for part in current.sums.values()):
                crowd, selecting = crowd.renumbered(slots_of(kept, items)), None
            releases = {name: budget.reserve(part.purpose, part.share) for name, part in current.sums.items()}
            steps = {name: release.steps for name, release in releases.items()}
            readings: dict[str, Reading] = {}
            for name, total in crowd.total(partial(_add_shard, current, items, steps)).items():
                if current.sums[name].rows is None:
                    selecting = selecting or selection.Selection(budget.take_slack())
                    kept, readings[name] = selecting.look(total, releases[name])
                else:
                    readings[name] = releases[name].publish(total)
            if transcript is not None:
                transcript.add_sums(current, readings)
            on_round()
            try:
                current = rounds.send(readings)
            except StopIteration as finished:
                return finished.value, kept


def _add_shard(current: Round, items: int, steps: Mapping[str, float], histories: Histories) -> Totals:
    with ThreadPoolExecutor(threads := thread_count()) as pool:
        return add_up(current, histories, items, steps, pool, threads)


def add_up(
    current: Round,
    histories: Histories,
    items: int,
    steps: Mapping[str, float],
    pool: Executor,
    threads: int,
    block_values: int = BLOCK_VALUES,
) -> Totals:
    """The exact, bounded totals of one round, which do not depend on `threads` or `block_values`."""
    # A failure on nobody is a bug, and says nothing about anyone. Other failures are silent: see `contributions`.
    ask(current, Histories.nobody())
    shapes = {name: (items if part.rows is None else part.rows, part.columns) for name, part in current.sums.items()}
    waiting: SimpleQueue[tuple[int, int] | None] = SimpleQueue()
    for span in [*spans(current, histories, block_values), *[None] * threads]:
        waiting.put(span)

    def work(_: int) -> Totals:
        totals = {name: np.zeros(shape, np.int64) for name, shape in shapes.items()}
        for span in iter(waiting.get, None):
            for contribution in filter(None, contributions(current, histories.between(*span))):
                for name, total in totals.items():
                    add_bounded(total, contribution[name], steps[name])
        return totals

    totals, *others = pool.map(work, range(threads))
    for other in others:
        for name, total in totals.items():
            total += other[name]
    return totals
