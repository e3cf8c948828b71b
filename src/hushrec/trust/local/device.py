"""A device's side of a question: check it, work out the cells, and randomise them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hushrec.data.histories import Histories
from hushrec.models.rounds import Round
from hushrec.privacy import noise
from hushrec.privacy.bounding import Cells
from hushrec.privacy.randomisers import Reports
from hushrec.trust.checking import checked_round
from hushrec.trust.contributions import contributions, spans
from hushrec.trust.local.questions import SIZES, Question
from hushrec.trust.messages import unpack

_BYTES_AT_ONCE = 2**17


def round_of(question: Question, items: int) -> Round:
    """Whether it is refused depends on the question alone, and on no history."""
    shapes = {question.table: (question.rows, question.columns)}
    return checked_round(question.query, unpack(question.public), shapes, items)


def reports(question: Question, current: Round, histories: Histories) -> Iterator[Reports]:
    """Each person's one report, in order. Where the query fails on someone, theirs is that of an empty history."""
    randomiser, random = question.randomiser, noise.secure_generator()
    for span in spans(current, histories):
        for contribution in contributions(current, histories.between(*span)):
            cells = _nothing(question) if contribution is None else _as_asked(question, contribution[question.table])
            people, step = len(cells.starts) - 1, max(_BYTES_AT_ONCE // randomiser.report_bytes, 1)
            for first, last in pairwise([*range(0, people, step), people]):
                yield randomiser.randomise(cells.between(first, last), random)


def blank_report(question: Question) -> Reports:
    return question.randomiser.randomise(_nothing(question), noise.secure_generator())


def _as_asked(question: Question, cells: Cells) -> Cells:
    if question.form != "size":
        return cells
    sizes = np.diff(cells.starts)
    bins = np.searchsorted(SIZES[:-1], sizes[sizes > 0]).astype(np.int32)
    return Cells.ones(np.r_[0, np.cumsum(sizes > 0)], bins)


def _nothing(question: Question) -> Cells:
    return Cells(np.zeros(2, np.int64), np.zeros(0, np.int32), np.zeros((0, question.randomiser.columns), np.float32))
