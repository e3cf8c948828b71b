"""The server's side of a run: a share of a model's budget is a share of the people, each of whom answers once."""

import math
from collections.abc import Generator
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from hushrec.models.rounds import Round, Rounds
from hushrec.privacy.budget import Reading, Shares, UnevenReading
from hushrec.privacy.randomisers import BitFlips
from hushrec.trust.local.questions import SIZES, Question
from hushrec.trust.messages import pack

_USUAL_MEMBERS = 8
_SIZES_PURPOSE = "how long histories are"


class Group(NamedTuple):
    """Those whose lots, which are spread evenly from 0 to 1, are from `start` up to `end`."""

    question: Question
    start: float
    end: float


class Tally(NamedTuple):
    total: NDArray[np.int64]
    reports: int


# Yields groups that can be asked at the same time, and is sent a tally for each.
type Steps[Result] = Generator[list[Group], list[Tally], Result]


class Course:
    """Groups follow one another along the lots, so that no two overlap."""

    def __init__(self, epsilon: float, people: int) -> None:
        self.shares = Shares()
        self.reports = 0
        self._epsilon, self._people, self._used = epsilon, max(people, 1), 0.0
        self._members: int | None = None

    def steps[Result](self, rounds: Rounds[Result]) -> Steps[Result]:
        current = next(rounds)
        while True:
            readings = yield from self._round(current)
            try:
                current = rounds.send(readings)
            except StopIteration as finished:
                return finished.value

    def _round(self, current: Round) -> Steps[dict[str, Reading]]:
        public, asked = pack(current.public), []
        for name, part in current.sums.items():
            shape, share = (int(part.rows or 0), int(part.columns)), part.share
            question = Question(current.query, public, name, *shape, self._epsilon, "vector")
            if part.of_sets:
                if self._members is None:
                    aside = min(4000 * (BitFlips(self._epsilon).variance + 0.25) / self._people, share / 5)
                    group = self._group(structs.replace(question, form="size"), aside, _SIZES_PURPOSE)
                    [tally] = yield [group]
                    self._members, share = _best_members(self._read(group, tally)), share - aside
                question = structs.replace(question, form="set", members=self._members)
            asked.append((question, share, part.purpose))
        groups = [self._group(*each) for each in asked]
        tallies = yield groups
        return dict(zip(current.sums, map(self._read, groups, tallies, strict=True), strict=True))

    def _group(self, question: Question, share: float, purpose: str) -> Group:
        self.shares.take(purpose, share)
        start, self._used = self._used, self._used + share
        return Group(question, start, self._used)

    def _read(self, group: Group, tally: Tally) -> Reading:
        """What everyone's contributions add up to, as judged from the group's. With no reports, it is vague zeros."""
        self.reports += tally.reports
        randomiser, scale = group.question.randomiser, self._people / max(tally.reports, 1)
        shape = randomiser.rows, randomiser.columns
        values, variances = randomiser.estimate(*tally).reshape(shape), randomiser.variances(*tally).reshape(shape)
        return UnevenReading.of(values * scale, variances * scale**2)


def _best_members(sizes: Reading) -> int:
    """Noise grows as the root of the number of members, and a person can fill no more of them than they have."""
    people = np.where(sizes.values > 2.5 * np.sqrt(sizes.variances()), sizes.values, 0)[:, 0]
    if not people.any():
        return _USUAL_MEMBERS
    typical = np.ceil(0.75 * np.array(SIZES))
    return max(SIZES, key=lambda members: people @ np.minimum(typical, members) / math.sqrt(members))
