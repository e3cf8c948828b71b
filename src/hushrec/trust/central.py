"""One curator holds every history, adds the contributions on this machine's cores, and adds the noise."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from queue import SimpleQueue

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.rounds import QUERIES, Result, Round, Rounds
from hushrec.models.scorer import slots_of
from hushrec.privacy import selection
from hushrec.privacy.bounding import Cells, add_bounded
from hushrec.privacy.budget import Budget, Reading
from hushrec.threads import thread_count, workers

Totals = dict[str, NDArray[np.int64]]

_BLOCK_VALUES = 2**19  # a block's cells stay in cache between the query and the sum


def run(
    rounds: Rounds[Result], histories: Histories, items: int, budget: Budget, on_round: Callable[[], object]
) -> tuple[Result, NDArray[np.intp]]:
    """Returns what the coordinator made, and which of the `items` are in its catalogue."""
    kept, threads = np.arange(items), thread_count()
    selecting: selection.Selection | None = None
    with workers(threads) as pool:
        current = next(rounds)
        while True:
            if selecting and all(part.rows is not None for part in current.sums.values()):
                histories, selecting = histories.renumbered(slots_of(kept, items)), None
            releases = {name: budget.reserve(part.purpose, part.share) for name, part in current.sums.items()}
            steps = {name: release.steps for name, release in releases.items()}
            readings: dict[str, Reading] = {}
            for name, total in add_up(current, histories, items, steps, pool, threads).items():
                if current.sums[name].rows is None:
                    selecting = selecting or selection.Selection(budget.take_slack())
                    kept, readings[name] = selecting.look(total, releases[name])
                else:
                    readings[name] = releases[name].publish(total)
            on_round()
            try:
                current = rounds.send(readings)
            except StopIteration as finished:
                return finished.value, kept


def add_up(
    current: Round,
    histories: Histories,
    items: int,
    steps: Mapping[str, float],
    pool: Executor,
    threads: int,
    block_values: int = _BLOCK_VALUES,
) -> Totals:
    """The exact, bounded totals of one round, which do not depend on `threads` or `block_values`."""
    # A failure on nobody is a bug, and says nothing about anyone. Other failures are silent: see `_contributions`.
    _ask(current, histories.between(0, 0))
    shapes = {name: (items if part.rows is None else part.rows, part.columns) for name, part in current.sums.items()}
    width = max([4, *(columns for rows, columns in shapes.values() if rows > 1)])
    spans: SimpleQueue[tuple[int, int] | None] = SimpleQueue()
    for span in [*histories.spans(max(block_values // width, 1)), *[None] * threads]:
        spans.put(span)

    def work(_: int) -> Totals:
        totals = {name: np.zeros(shape, np.int64) for name, shape in shapes.items()}
        for span in iter(spans.get, None):
            for contribution in _contributions(current, histories.between(*span)):
                for name, total in totals.items():
                    add_bounded(total, contribution[name], steps[name])
        return totals

    totals, *others = pool.map(work, range(threads))
    for other in others:
        for name, total in totals.items():
            total += other[name]
    return totals


def _contributions(current: Round, block: Histories) -> Iterator[dict[str, Cells]]:
    """A person on whom the query fails adds nothing. An error that reached the user could give them away."""
    try:
        yield _ask(current, block)
    except MemoryError:  # the machine's failure, not a person's
        raise
    except Exception:
        if block.people > 1:
            yield from _contributions(current, block.between(0, block.people // 2))
            yield from _contributions(current, block.between(block.people // 2, block.people))


def _ask(current: Round, block: Histories) -> dict[str, Cells]:
    cells = QUERIES[current.query](block, **current.public)
    if any(len(cells[name].starts) != block.people + 1 for name in current.sums):
        raise RuntimeError(f"the query {current.query} must give one run of cells for each person")
    return {name: selection.votes(cells[name]) if s.rows is None else cells[name] for name, s in current.sums.items()}
