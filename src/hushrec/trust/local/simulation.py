"""Every device of a local run on one machine. Each makes the report that it would send."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from hushrec.data.histories import Histories
from hushrec.models.model import Traffic
from hushrec.models.rounds import Round
from hushrec.privacy import noise
from hushrec.privacy.randomisers import Reports
from hushrec.shards.crowd import Crowd
from hushrec.shards.stores import Totals
from hushrec.threads import in_order_on, one_thread_for_blas, thread_count
from hushrec.trust.local import device
from hushrec.trust.local.course import Steps, Tally
from hushrec.trust.local.questions import Question
from hushrec.trust.transcript import Transcript

_PEOPLE_IN_A_TASK = 4096


def run[Result](
    steps: Steps[Result],
    crowd: Crowd,
    items: int,
    on_step: Callable[[], object],
    transcript: Transcript | None = None,
) -> tuple[Result, Traffic]:
    # A person's place in the log can depend on anyone's history, so groups must not follow from it.
    lots, largest = (noise.secure_generator().permutation(crowd.people) + 0.5) / max(crowd.people, 1), 0
    with one_thread_for_blas():
        groups = next(steps)
        while True:
            tallies = []
            for question, start, end in groups:
                members = np.flatnonzero((start <= lots) & (lots < end))
                work = partial(_tally_shard, question, device.round_of(question, items), on_step, transcript)
                tallies.append(Tally(crowd.total_of(work, members)["reports"], len(members)))
                largest = max(largest, question.randomiser.report_bytes)
            try:
                groups = steps.send(tallies)
            except StopIteration as finished:
                return finished.value, Traffic(1, largest)


def _tally_shard(
    question: Question,
    current: Round,
    on_step: Callable[[], object],
    transcript: Transcript | None,
    histories: Histories,
    members: np.ndarray,
) -> Totals:
    blocks = (members[first:][:_PEOPLE_IN_A_TASK] for first in range(0, len(members), _PEOPLE_IN_A_TASK))
    total = np.zeros(question.randomiser.length, np.int64)
    with ThreadPoolExecutor(thread_count()) as pool:
        for part in in_order_on(pool, partial(_tally, question, current, histories, transcript), blocks):
            total += part
            on_step()
    return {"reports": total}


def _tally(
    question: Question, current: Round, histories: Histories, transcript: Transcript | None, people: np.ndarray
) -> np.ndarray:
    reports: Iterable[Reports] = device.reports(question, current, histories.take(people))
    if transcript is not None:
        transcript.reports.append((question, people, np.vstack(reports := list(reports))))
    return np.asarray(sum(map(question.randomiser.tally, reports)))
