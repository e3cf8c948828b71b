"""The runs of one entry at one epsilon, and how sure their figures are.

A standard error has two parts: which people happened to be scored, and the noise that each run happened to draw.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.evaluation.bench import Bench, Result

SURE = 2  # standard errors in half of an error bar, and in a clear difference

Rows = NDArray[np.bool_] | slice
_ALL = slice(None)


class Estimate(NamedTuple):
    """Of the bench's main figure. `error` is half of an error bar."""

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

    def figures(self) -> dict[str, float]:
        means, own = (
            {name: float(np.mean([run[name] for run in self._runs])) for name in self._runs[0]},
            self.estimate(),
        )
        return means | {self._bench.figure: own.value, "error": own.error}

    def estimate(self, rows: Rows = _ALL) -> Estimate:
        """Over some of the hidden rows. The runs' spread is that over all of them."""
        merits = self._sums / len(self)
        mean = self._mean(merits, rows)
        reach = SURE * math.sqrt(self._over_people(merits, rows) + self._over_runs)
        value = self._bench.figure_of(mean)
        return Estimate(value, abs(self._bench.figure_of(mean - reach) - value))

    def clearly_beats(self, other: "Tally") -> bool:
        """They are scored on the same people, so their difference is surer than either."""
        gains = self._sums / len(self) - other._sums / len(other)
        return self.merit - other.merit > SURE * math.sqrt(
            self._over_people(gains) + self._over_runs + other._over_runs
        )

    @property
    def _over_runs(self) -> float:
        return float(np.var(self._means, ddof=1)) / len(self) if len(self) > 1 else 0.0

    def _mean(self, merits: np.ndarray, rows: Rows = _ALL) -> float:
        return float(np.average(merits[rows], weights=self._bench.weights[rows]))

    def _over_people(self, merits: np.ndarray, rows: Rows = _ALL) -> float:
        """The variance of a weighted mean, where one person's rows are not independent."""
        weights, owners = self._bench.weights[rows], self._bench.owners[rows]
        own = np.bincount(owners, weights * (merits[rows] - self._mean(merits, rows)))
        people = np.count_nonzero(np.bincount(owners))
        return float(np.sum(own**2) / weights.sum() ** 2 * people / max(people - 1, 1))
