"""The contract between a model and whoever adds up people's contributions.

A model's coordinator is a generator. It yields a `Round` and is sent the noisy sums; it never holds data.
A query is a pure function of a block of people and the round's public values. It gives each person's cells
from that person's history alone, in an order of arithmetic that does not depend on the block (so no BLAS).
"""

import math
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.defaults import BITS
from hushrec.models.carrying import Earlier
from hushrec.models.memory import Memory
from hushrec.privacy.bounding import Cells
from hushrec.privacy.budget import Reading

Query = Callable[..., dict[str, Cells]]
QUERIES: dict[str, Query] = {}

# Past this the noise is far below sampling error, and a coordinator's formulas need a finite number.
_PLENTY = 1e4


def query(function: Query) -> Query:
    """Register a query, so that a round can name it and no code has to travel."""
    if QUERIES.setdefault(function.__name__, function) is not function:
        raise ValueError(f"two queries are named {function.__name__}")
    return function


class Sum(NamedTuple):
    """A table to which each person adds length at most 1, and the share of the run's budget that it takes.

    `rows` is None for a row for each item of a catalogue that is not public. That sum selects the catalogue:
    its reading has a row for each survivor, and takes in the earlier such sums. From the next round that has
    no such sum, the catalogue is the last reading's survivors, in that order.

    In a sum `of_sets`, what matters is which rows a person has, and each row's values add up to 1. A randomiser
    may then count a sample of those rows, which is far less noisy than reporting a vector.
    """

    rows: int | None
    columns: int
    share: float
    purpose: str
    of_sets: bool = False


class Round(NamedTuple):
    """`QUERIES[query](block, **public)` must give cells for each of `sums`."""

    query: str
    public: Mapping[str, Any]
    sums: Mapping[str, Sum]


type Rounds[Result] = Generator[Round, dict[str, Reading], Result]


@dataclass
class Plan:
    """All that a coordinator knows beforehand, none of it read from the rows, and its notes for the statement.

    Where histories are randomised one by one, the number of `reports` is known. A share of the budget is then a share
    of the people, each of whom sends whole tables.

    A run may carry on from an `earlier` model. It leaves in `memory` what a later run would need for that.
    """

    mu: float
    items: int | None
    has_ratings: bool = False
    scale: tuple[float, float] | None = None
    min_rating: float | None = None
    bits: int = BITS
    reports: int | None = None
    features: NDArray[np.float32] | None = None
    has_traits: bool = False
    has_times: bool = False
    has_weights: bool = False
    earlier: Earlier | None = None
    memory: Memory = field(default_factory=Memory)
    unspent: float = 1.0
    estimates: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.mu = min(self.mu, _PLENTY)

    @property
    def whole_mu(self) -> float:
        """With what is remembered. It says how large a model can be afforded."""
        return self.mu if self.earlier is None else min(math.hypot(self.mu, self.earlier.mu), _PLENTY)

    @property
    def earlier_factors(self) -> Earlier | None:
        return self.earlier if self.earlier is not None and self.earlier.memory.estimate.size else None

    def spend(self, share: float) -> float:
        self.unspent -= share
        return share

    @contextmanager
    def keeping_back(self, part: float) -> Iterator[None]:
        """Hide that part of what is unspent from the rounds inside."""
        self.unspent -= (kept := part * self.unspent)
        yield
        self.unspent += kept


def widened[Result](rounds: Rounds[Result], earlier: Earlier) -> Rounds[Result]:
    """The same rounds, with readings that stand for the earlier people too."""
    current = next(rounds)
    while True:
        readings, by = (yield current), earlier.widening
        try:
            current = rounds.send({name: Reading(by * own.values, by * own.sigma) for name, own in readings.items()})
        except StopIteration as finished:
            return finished.value
