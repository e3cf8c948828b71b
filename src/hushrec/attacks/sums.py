"""Tell from a run's noisy sums who was in it, by likelihood ratio.

The attacker on each planted person knows everybody else, and works out with the product's own code what each sum
would be with that person and without. Either guess leaves a residual, which should be pure noise. The likelihood is
fitted to the residual, and is not the one that the run declares: noise that is too small, or that repeats an
earlier sum's, counts for the attacker.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.attacks.planting import ORIGINALS
from hushrec.data.catalogue import Catalogue
from hushrec.data.histories import Histories
from hushrec.data.log import Log
from hushrec.privacy.bounding import MOST_STEPS, bounded_apart
from hushrec.threads import workers
from hushrec.trust import central
from hushrec.trust.contributions import ask
from hushrec.trust.transcript import Transcript

Matrix = NDArray[np.float64]

_ENOUGH_TO_FIT = 16  # values, for a variance
_ROUNDING = 1e-6


class Sight(NamedTuple):
    """A noisy sum less the crowd's part, a row for what each planted person would add, and the declared noise."""

    rest: Matrix
    planted: Matrix
    sigma: float


def accuracy(transcript: Transcript, log: Log, named: Catalogue, present: NDArray[np.bool_]) -> float:
    """The share of right guesses. `log` ends with all the planted people, of whom the run had those `present`.

    `named` are the model's items.
    """
    with workers(1) as pool:
        sights = chain(_sums(transcript, log, named, len(present), pool), _steps(transcript, log, named, len(present)))
        return float(np.mean(np.sign(np.nan_to_num(leads(sights, present))) + 1) / 2)


class _Residuals(NamedTuple):
    """What the truth leaves of a sum is `noise`. The other guess about person i leaves `flips[i] * planted[i]` more."""

    noise: Matrix
    planted: Matrix
    flips: Matrix

    def part(self, values: slice) -> _Residuals:
        return _Residuals(self.noise[values], self.planted[:, values], self.flips)

    def dots(self, other: _Residuals) -> Matrix:
        """Under the truth, and then under each other guess."""
        crossed = self.flips * (self.planted @ other.noise) + other.flips * (other.planted @ self.noise)
        own = self.flips * other.flips * np.vecdot(self.planted, other.planted)
        return self.noise @ other.noise + np.r_[0, crossed + own]


def leads(sights: Iterable[Sight], present: NDArray[np.bool_]) -> Matrix:
    """The log likelihood of the truth about each person, less that of the other guess.

    Both are judged alike, so the attacker needs no secret: as normal noise, plus a multiple of what is left of the last
    sum of that size, or else of the last.
    """
    fits, same_size = np.zeros(1 + len(present)), dict[int, _Residuals]()
    last = _Residuals(np.zeros(0), np.zeros((len(present), 0)), np.zeros(len(present)))
    for rest, planted, sigma in sights:
        unit, size = max(sigma, _ROUNDING), rest.size
        left = _Residuals((rest.ravel() - present @ planted) / unit, planted, np.where(present, 1, -1) / unit)
        earlier = same_size.get(size, last).part(slice(size))
        shared, own = left.part(slice(len(earlier.noise))), left.part(slice(len(earlier.noise), None))
        explained = shared.dots(earlier) ** 2 / (np.abs(earlier.dots(earlier)) + _ROUNDING**2)
        fits += _fitted(shared.dots(shared) - explained, len(shared.noise)) + _fitted(own.dots(own), len(own.noise))
        if size >= _ENOUGH_TO_FIT:
            last = same_size[size] = left
    return fits[0] - fits[1:]


def _fitted(squares: Matrix, count: int) -> Matrix:
    return -squares / 2 if count < _ENOUGH_TO_FIT else -count / 2 * np.log(np.maximum(squares / count, _ROUNDING**2))


def _sums(transcript: Transcript, log: Log, named: Catalogue, planted: int, pool: Executor) -> Iterator[Sight]:
    looks = [n for n, (current, _) in enumerate(transcript.sums) if any(s.rows is None for s in current.sums.values())]
    items = log.items if looks else named
    crowd, suspects = _divided(log, items, planted)
    for number, (current, readings) in enumerate(transcript.sums):
        if number in looks[:-1]:  # the last look at the items takes in the earlier ones
            continue
        totals = central.add_up(current, crowd, len(items), dict.fromkeys(readings, MOST_STEPS), pool, 1)
        cells = ask(current, suspects)
        for name, (values, sigma) in readings.items():
            rows = items.positions(named.ids) if current.sums[name].rows is None else slice(None)
            own = bounded_apart(cells[name], *totals[name].shape).reshape(planted, *totals[name].shape)[:, rows]
            yield Sight(values - totals[name][rows] / MOST_STEPS, own.reshape(planted, -1) / MOST_STEPS, sigma)
        if number in looks:
            items, (crowd, suspects) = named, _divided(log, named, planted)


def _steps(transcript: Transcript, log: Log, named: Catalogue, planted: int) -> Iterator[Sight]:
    """Who was in a step is secret. So planted people count by their chance, and the crowd's few directions are ignored.

    A short run hardly moves, so gradients at its end stand for those in every step, unless an adversary moves it.
    """
    if not transcript.steps:
        return
    everyone, random = log.histories(named, in_order=log.has_times), np.random.default_rng(0)
    people = [everyone.between(p, p + 1) for p in (*range(ORIGINALS), *range(everyone.people)[-planted:])]
    for descent, steps in groupby(transcript.steps, key=itemgetter(0)):
        with descent.workers() as pool:
            gradients = np.array([descent.add_up(person, random, pool) for person in people])
        rows = np.vstack([descent.steps.rate * gradients[ORIGINALS:], *map(itemgetter(1), steps)])
        rows -= rows @ np.linalg.pinv(gradients[:ORIGINALS]) @ gradients[:ORIGINALS]
        for gradient in rows[planted:]:
            yield Sight(gradient, rows[:planted], descent.steps.sigma)


def _divided(log: Log, items: Catalogue, planted: int) -> tuple[Histories, Histories]:
    everyone = log.histories(items, in_order=log.has_times)
    first = everyone.people - planted
    return everyone.between(0, first), everyone.between(first, everyone.people)
