"""Put a round's query to people, so that a failure on one of them touches nobody else and tells nothing."""

from collections.abc import Iterator

import numpy as np

from hushrec.data.histories import Histories
from hushrec.models import registry  # noqa: F401  a worker's queries are registered by this
from hushrec.models.rounds import QUERIES, Round
from hushrec.models.shapes import GIVEN
from hushrec.privacy import selection
from hushrec.privacy.bounding import Cells

BLOCK_VALUES = 2**20  # a block's cells stay in cache between the query and the sum


def spans(current: Round, histories: Histories, block_values: int = BLOCK_VALUES) -> Iterator[tuple[int, int]]:
    """Ranges of people whose cells come to about `block_values`."""
    if GIVEN.get(current.query) == "pairs":
        return histories._replace(starts=np.r_[0, np.cumsum(np.diff(histories.starts) ** 2 // 2)]).spans(block_values)
    width = max([4, *(part.columns for part in current.sums.values() if part.rows != 1)])
    dense = sum(part.columns for part in current.sums.values() if part.rows == 1)
    return histories.spans(max(block_values // width, 1), per_person=1 + dense // width)


def contributions(current: Round, block: Histories) -> Iterator[dict[str, Cells] | None]:
    """The cells of runs of people, in order, with None for each person on whom the query fails.

    That person adds nothing. An error that reached anyone could give them away.
    """
    try:
        yield ask(current, block)
    except MemoryError:  # the machine's failure, not a person's
        raise
    except Exception:
        if block.people == 1:
            yield None
        elif block.people > 1:
            yield from contributions(current, block.between(0, block.people // 2))
            yield from contributions(current, block.between(block.people // 2, block.people))


def ask(current: Round, block: Histories) -> dict[str, Cells]:
    cells = QUERIES[current.query](block, **current.public)
    if any(len(cells[name].starts) != block.people + 1 for name in current.sums):
        raise RuntimeError(f"the query {current.query} must give one run of cells for each person")
    return {name: selection.votes(cells[name]) if s.rows is None else cells[name] for name, s in current.sums.items()}
