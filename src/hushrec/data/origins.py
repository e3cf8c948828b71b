"""Where rows came from, and what becomes of the bad ones."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hushrec.errors import InputError

Numbers = range | NDArray[np.integer]

_notes = logging.getLogger("hushrec")


class Stretch(NamedTuple):
    """Rows of one file, with the number of each one's `unit`: its line or its row."""

    name: str
    unit: str
    numbers: Numbers

    def where(self, keep: NDArray[np.bool_]) -> Stretch:
        numbers = np.arange(self.numbers.start, self.numbers.stop) if isinstance(self.numbers, range) else self.numbers
        return self._replace(numbers=numbers[keep])


@dataclass(frozen=True)
class Origin:
    """Leads from a row back to its place, so that an error can point at it."""

    name: str
    stretches: Sequence[Stretch]
    kept: NDArray[np.integer] | None = None

    def at(self, row: int) -> str:
        row = int(row if self.kept is None else self.kept[row])
        for name, unit, numbers in self.stretches:
            if row < len(numbers):
                return f"{name}, {unit} {numbers[row]}"
            row -= len(numbers)
        raise IndexError(row)

    def take(self, rows: NDArray[np.integer]) -> Origin:
        return replace(self, kept=rows if self.kept is None else self.kept[rows])


class Fault(NamedTuple):
    """What is wrong with the `cells` that are `bad`. A `cure` is an option that says how to read them, and then the
    rows are in doubt rather than bad, and are never skipped.
    """

    bad: pl.Series
    cells: pl.Series
    problem: str
    cure: str | None = None

    def message(self, origin: Origin) -> str:
        row = self.bad.arg_true()[0]
        cell = "" if self.cells[row] is None else repr(str(self.cells[row])[:40])
        return f"{origin.at(row)}: {self.problem.replace('{}', cell)}"


class BadRows:
    """Refuses the first bad row or, if told to `skip` them, counts them."""

    def __init__(self, skip: bool) -> None:
        self.skip, self.count, self._first = skip, 0, ""

    def add(self, message: str, count: int = 1, cure: str | None = None) -> None:
        if not self.skip:
            mend = "Mend" if cure is None else f"{cure}; or mend"
            raise InputError(f"{message}. {mend} the row, or add --skip-bad-rows.")
        self.count, self._first = self.count + count, self._first or message

    def include(self, other: BadRows) -> None:
        if other.count:
            self.add(other._first, other.count)

    def sift(self, faults: Iterable[Fault], origin: Origin) -> NDArray[np.bool_] | None:
        """Which rows are good, or None if all are."""
        found = sorted((fault for fault in faults if fault.bad.any()), key=lambda fault: fault.bad.arg_max() or 0)
        if not found:
            return None
        refuse([fault for fault in found if fault.cure], origin)
        bad = np.logical_or.reduce([fault.bad.fill_null(False).to_numpy() for fault in found])
        self.add(found[0].message(origin), int(bad.sum()))
        return ~bad

    def report(self, name: str, kept: int) -> None:
        """When most rows are bad it is the layout that is wrong, and what is left would make a wrong model."""
        if self.count > kept:
            raise InputError(f"Most rows of {name} are bad, which is too many to skip. One is {self._first}.")
        if self.count:
            rows = "row" if self.count == 1 else "rows"
            _notes.warning("Skipped %s bad %s of %s, such as %s.", f"{self.count:,}", rows, name, self._first)


def refuse(faults: Iterable[Fault], origin: Origin, cure: str = "Mend the row or remove it") -> None:
    for fault in faults:
        if fault.bad.any():
            raise InputError(f"{fault.message(origin)}. {fault.cure or cure}.")
