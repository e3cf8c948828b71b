"""Every device and merger of a federated run on one machine, with real keys, masks and messages."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from hushrec.data.histories import Histories
from hushrec.models.model import Traffic
from hushrec.models.rounds import Round, Rounds
from hushrec.privacy import merging, noise
from hushrec.privacy.budget import Budget, Reading
from hushrec.privacy.terms import Terms
from hushrec.threads import thread_count, workers
from hushrec.trust import central
from hushrec.trust.federated import device
from hushrec.trust.federated.course import Course, room_for
from hushrec.trust.federated.federation import Federation
from hushrec.trust.federated.messages import Call, open_upload
from hushrec.trust.transcript import Transcript

# The ciphers hold Python's lock, so other cores need processes. For fewer devices, starting them takes longer.
_DEVICES_WORTH_PROCESSES = 1500
_DEVICES_IN_A_TASK = 512


def run[Result](
    rounds: Rounds[Result],
    histories: Histories,
    items: int,
    budget: Budget,
    federation: Federation,
    on_step: Callable[[], object],
    transcript: Transcript | None = None,
    *,
    masks: bool = True,
) -> tuple[Result, Traffic]:
    """Without `masks`, which cancel, the sums and their noise are the same, and nothing is uploaded.

    Only then is a `transcript` kept, since only then can a merger's noise be told from its masks.
    """
    keys = [merging.new_private_key() for _ in range(federation.mergers)]
    # From a known stream, one person's place in the log would decide which others are absent.
    absences, uploaded = noise.secure_generator() if budget.mu < np.inf else np.random.default_rng(0), 0
    processes = thread_count() if histories.people >= _DEVICES_WORTH_PROCESSES else 1
    # With `max_nbytes` left on, joblib would put people's histories in temporary files.
    with workers(thread_count()) as pool, Parallel(processes, return_as="generator", max_nbytes=None) as parallel:
        course = Course(rounds, budget, federation, secrets.token_bytes(32))
        while course.result is None:
            call = course.call([merging.public_key_of(key) for key in keys], room_for(histories.people))
            terms, present = call.terms, histories.of(absences.random(histories.people) >= federation.dropout)
            if masks:
                remainders, answers, size = _masked(call, present, items, keys, parallel)
                uploaded += size
            else:
                steps = {table.name: table.steps for table in terms.tables}
                totals = central.add_up(course.current, present, items, steps, pool, thread_count())
                remainders = np.concatenate([total.ravel() for total in totals.values()]).astype(terms.word)
                answers = [merging.merge(terms, []) for _ in keys]
                if transcript is not None:
                    seen = terms.tabulated(sum(answers[terms.colluders - 1 :], remainders))
                    transcript.calls.append(call)
                    transcript.add_sums(course.current, {t.name: Reading(s / t.steps, t.sigma) for t, s in seen})
            words = merging.combine(terms, remainders, answers)
            course.advance(merging.read(terms, words, present.people))
            on_step()
    return course.result, Traffic(course.calls, uploaded)


def _masked(
    call: Call, present: Histories, items: int, keys: Sequence[bytes], parallel: Callable[..., Iterator[Any]]
) -> tuple[np.ndarray, list[np.ndarray], int]:
    """The sum of the remainders, the mergers' answers, and the bytes in one upload."""
    terms, current = call.terms, device.question(call, items)
    cuts = [*range(0, present.people, _DEVICES_IN_A_TASK), present.people]
    remainders, seals = device.silence(terms), []
    for total, more in parallel(delayed(_report)(terms, current, present.between(*cut)) for cut in pairwise(cuts)):
        remainders += total
        seals += more
    answers = parallel(delayed(_answer)(terms, key, [own[slot] for own in seals]) for slot, key in enumerate(keys))
    return remainders, list(answers), len(device.upload(terms, device.silence(terms)))


def _report(terms: Terms, current: Round, block: Histories) -> tuple[np.ndarray, list[tuple[bytes, ...]]]:
    remainders, seals = device.silence(terms), []
    for words in device.vectors(terms, current, block):
        own_seals, remainder = open_upload(terms, device.upload(terms, words))
        remainders += remainder
        seals.append(own_seals)
    return remainders, seals


def _answer(terms: Terms, key: bytes, seals: list[bytes]) -> np.ndarray:
    return merging.merge(terms, merging.unseal(terms, key, seals))
