"""A device's check of what a server asks. Whether it is refused depends on the request alone, and on no history."""

from collections.abc import Mapping

import numpy as np

from hushrec.data.histories import Histories
from hushrec.errors import ProtocolError
from hushrec.models.registry import MODELS as MODELS  # importing the models registers their queries
from hushrec.models.rounds import QUERIES, Round, Sum
from hushrec.models.shapes import check_arrays
from hushrec.trust.contributions import ask


def checked_round(
    query: str, values: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, int]], items: int
) -> Round:
    """The round with these public values, whose sums have these `shapes`."""
    if query not in QUERIES:
        raise ProtocolError(f"This hushrec has no query {query}. Use the server's version.")
    arrays = {name: value for name, value in values.items() if value.ndim}
    sums = {name: Sum(rows, columns, 0.0, "") for name, (rows, columns) in shapes.items()}
    try:
        check_arrays(query, arrays, items, (rows for rows, _ in shapes.values()))
        current = Round(query, {name: value if value.ndim else float(value) for name, value in values.items()}, sums)
        for name, cells in ask(current, Histories.nobody()).items():
            cells.check(sums[name].columns)
    except Exception as error:
        raise ProtocolError(f"The round does not fit the query {query}: {error!r}.") from error
    return current
