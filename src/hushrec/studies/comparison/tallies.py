"""The runs of one entry at one epsilon, and how sure their figures are.

A standard error has two parts: which people happened to be scored, and the noise that each run happened to draw.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.evaluation.bench import Bench, Result

SURE = 2  # standard errors in half of an error bar, and in a clear difference
_NEXT_TO_NOTHING = 0.02  # of everyone's figure

Rows = NDArray[np.bool_] | slice
_ALL = slice(None)


class Estimate(NamedTuple):
    """`error` is half of an error bar."""

    value: float
    error: float


class Tally:
    def __init__(self, bench: Bench, first: Result) -> None:
        self._bench, self._sums, self._runs = bench, first.rows.astype(np.float64), [first.figures]
        self._means = [self._mean(first.rows)]

    def __len__(self) -> int:
        return len(self._runs)

    def add(self, result: Result) -> None:
        self._sums += result.rows
        self._runs.append(result.figures)
        self._means.append(self._mean(result.rows))

    @property
    def merit(self) -> float:
        """Higher is better."""
        return float(np.mean(self._means))

    @property
    def figure(self) -> float:
        return self._bench.figure_of(self.merit)

    def figures(self) -> dict[str, float]:
        value, error = self.estimate()
        means = {name: float(np.mean([run[name] for run in self._runs])) for name in self._runs[0]}
        return means | {self._bench.figure: value, "error": error}

    def estimate(self, rows: Rows = _ALL) -> Estimate:
        """The main figure, over some of the hidden rows."""
        mean = self._mean(merits := self._rows, rows)
        reach = SURE * math.sqrt(self._over_people(merits, rows) + self._over_runs(rows))
        value = self._bench.figure_of(mean)
        return Estimate(value, abs(self._bench.figure_of(mean - reach) - value))

    def lead_over(self, other: Tally) -> Estimate:
        """In merit. They are scored on the same people, so their difference is surer than either."""
        variance = self._over_people(self._rows - other._rows) + self._over_runs() + other._over_runs()
        return Estimate(self.merit - other.merit, SURE * math.sqrt(variance))

    def clearly_beats(self, other: Tally) -> bool:
        lead = self.lead_over(other)
        return lead.value > lead.error

    def share_of(self, top: Tally, floor: Tally) -> Estimate:
        """How far its figure is on the way from `floor`'s to `top`'s."""
        share = (self.figure - floor.figure) / (top.figure - floor.figure)
        return Estimate(share, self._ratio(self._rows - floor._rows, top._rows - floor._rows).error)

    def cost_beside(self, top: Tally, rows: Rows = _ALL) -> Estimate | None:
        """How much worse its figure is than `top`'s, as a share of that; unless that is next to nothing."""
        if (reference := top.estimate(rows)).value <= max(reference.error, _NEXT_TO_NOTHING * top.figure):
            return None
        ratio, reach = self._ratio(self._rows, top._rows, rows)
        worse, further = self._bench.figure_of(ratio), self._bench.figure_of(ratio + reach)
        return Estimate(1 - worse if top.merit > 0 else worse - 1, further - worse)

    @property
    def _rows(self) -> NDArray[np.float64]:
        return self._sums / len(self)

    def _over_runs(self, rows: Rows = _ALL) -> float:
        """A group's spread between runs is taken to be everyone's, in proportion to its mean."""
        if len(self) < 2 or not self.merit:
            return 0.0
        return float(np.var(self._means, ddof=1)) / len(self) * (self._mean(self._rows, rows) / self.merit) ** 2

    def _ratio(self, own: np.ndarray, others: np.ndarray, rows: Rows = _ALL) -> Estimate:
        """Of two means, with its error to first order."""
        ratio = self._mean(own, rows) / (whole := self._mean(others, rows))
        return Estimate(
            ratio, SURE * math.sqrt(self._over_people(own - ratio * others, rows) + self._over_runs(rows)) / abs(whole)
        )

    def _mean(self, merits: np.ndarray, rows: Rows = _ALL) -> float:
        return float(np.average(merits[rows], weights=self._bench.weights[rows]))

    def _over_people(self, merits: np.ndarray, rows: Rows = _ALL) -> float:
        """The variance of a weighted mean, where one person's rows are not independent."""
        weights, owners = self._bench.weights[rows], self._bench.owners[rows]
        own = np.bincount(owners, weights * (merits[rows] - self._mean(merits, rows)))
        people = np.count_nonzero(np.bincount(owners))
        return float(np.sum(own**2) / weights.sum() ** 2 * people / max(people - 1, 1))
