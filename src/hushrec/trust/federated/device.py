"""A device's side of a round: check the call, compute a bounded vector, and mask it."""

from collections.abc import Iterator

import numpy as np

from hushrec.data.histories import Histories
from hushrec.errors import ProtocolError
from hushrec.models.rounds import Round
from hushrec.privacy import merging
from hushrec.privacy.bounding import Cells, add_bounded
from hushrec.privacy.terms import Terms
from hushrec.trust.checking import checked_round
from hushrec.trust.contributions import contributions, spans
from hushrec.trust.federated.messages import Call, Upload
from hushrec.trust.messages import encode


def question(call: Call, items: int) -> Round:
    """The round that a call asks for. Whether it is refused depends on the call alone, and on no history."""
    terms = call.terms
    if not all(map(merging.is_public_key, terms.mergers)):
        raise ProtocolError("The round names a merger whose key is not a key.")
    return checked_round(terms.query, call.values(), {t.name: (t.rows, t.columns) for t in terms.tables}, items)


def vectors(terms: Terms, current: Round, histories: Histories) -> Iterator[np.ndarray]:
    """Each person's bounded contribution, dense over the round's tables."""
    for span in spans(current, histories):
        for cells in contributions(current, histories.between(*span)):
            if cells is None:
                yield silence(terms)
            else:
                people = len(cells[terms.tables[0].name].starts) - 1
                yield from (_bounded(terms, cells, person) for person in range(people))


def silence(terms: Terms) -> np.ndarray:
    return np.zeros(terms.length, terms.word)


def upload(terms: Terms, words: np.ndarray) -> bytes:
    """The device's one message of the round, whose size depends on the terms alone. It overwrites `words`."""
    seals = merging.split(terms, words)
    return encode(Upload(terms.digest, seals, words.data.cast("B")))


def _bounded(terms: Terms, cells: dict[str, Cells], person: int) -> np.ndarray:
    words = silence(terms)
    for table, part in terms.tabulated(words):
        add_bounded(part, cells[table.name].between(person, person + 1), table.steps)
    return words
