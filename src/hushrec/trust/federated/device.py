"""A device's side of a round: check the call, compute a bounded vector, and mask it."""

from collections.abc import Iterator

import numpy as np

from hushrec.data.histories import Histories
from hushrec.errors import ProtocolError
from hushrec.models.registry import MODELS as MODELS  # importing the models registers their queries
from hushrec.models.rounds import QUERIES, Round, Sum
from hushrec.models.shapes import check_arrays
from hushrec.privacy import merging
from hushrec.privacy.bounding import Cells, add_bounded
from hushrec.privacy.terms import Terms
from hushrec.trust.contributions import ask, contributions, spans
from hushrec.trust.federated.messages import Call, Upload, encode


def question(call: Call, items: int) -> Round:
    """The round that a call asks for. Whether it is refused depends on the call alone, and on no history."""
    terms, values = call.terms, call.values()
    if terms.query not in QUERIES:
        raise ProtocolError(f"This hushrec has no query {terms.query}. Use the server's version.")
    if not all(map(merging.is_public_key, terms.mergers)):
        raise ProtocolError("The round names a merger whose key is not a key.")
    arrays = {name: value for name, value in values.items() if value.ndim}
    sums = {table.name: Sum(table.rows, table.columns, 0.0, "") for table in terms.tables}
    try:
        check_arrays(terms.query, arrays, items, (table.rows for table in terms.tables))
        current = Round(terms.query, {n: v if v.ndim else float(v) for n, v in values.items()}, sums)
        _bounded(terms, ask(current, Histories.nobody()), 0, 0)
    except Exception as error:
        raise ProtocolError(f"The round does not fit the query {terms.query}: {error!r}.") from error
    return current


def vectors(terms: Terms, current: Round, histories: Histories) -> Iterator[np.ndarray]:
    """Each person's bounded contribution, dense over the round's tables."""
    for span in spans(current, histories):
        for cells in contributions(current, histories.between(*span)):
            if cells is None:
                yield silence(terms)
            else:
                people = len(cells[terms.tables[0].name].starts) - 1
                yield from (_bounded(terms, cells, person, person + 1) for person in range(people))


def silence(terms: Terms) -> np.ndarray:
    return np.zeros(terms.length, terms.word)


def upload(terms: Terms, words: np.ndarray) -> bytes:
    """The device's one message of the round, whose size depends on the terms alone. It overwrites `words`."""
    seals = merging.split(terms, words)
    return encode(Upload(terms.digest, seals, words.data.cast("B")))


def _bounded(terms: Terms, cells: dict[str, Cells], first: int, last: int) -> np.ndarray:
    words = silence(terms)
    for table, part in terms.tabulated(words):
        starts, rows, values = cells[table.name]
        add_bounded(part, Cells(starts[first : last + 1], rows, values), table.steps)
    return words
