"""The terms of one federated round, from which each party works out its own noise or charge.

Of the M mergers and the server, up to t collude. Each of the M + 1 adds variance sigma^2 / (M + 1 - t), so those
outside any such coalition add sigma^2 together. Masks are derived from a digest of the terms, so a server that
tells a merger other terms than it told a device cannot take that device's mask off.

Each party rounds its own noise. At 4 or more grid steps of deviation, the fractions that are rounded away are
uniform to within e^-150 whatever the sum is, so the sum is still post-processing of one Gaussian mechanism.
"""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, msgpack

from hushrec.errors import ProtocolError
from hushrec.privacy.bounding import MOST_STEPS
from hushrec.privacy.noise import DEVIATION_RANGE, grid_steps

MOST_MERGERS = 16
MOST_VALUES = 2**24
_MOST_TABLES = 16
_DEVIATIONS = 12  # of the total noise, for which words leave room
# Rounding toward zero shortens a long history's many small values. Below this many steps, accuracy shows it.
_LEAST_STEPS = 2**12

Name = Annotated[str, Meta(pattern=r"\A\w{1,64}\Z")]
Bytes32 = Annotated[bytes, Meta(min_length=32, max_length=32)]


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """One sum. Each device adds length at most 1, on a grid of `steps`, and is protected by noise of `sigma`."""

    name: Name
    rows: int
    columns: int
    sigma: float
    steps: float


class Terms(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    """No instance exists whose noise is out of range or whose sum could wrap. `public` is a digest of the arrays."""

    run: Bytes32
    number: Annotated[int, Meta(ge=1, le=2**31)]
    query: Name
    public: Bytes32
    tables: tuple[Table, ...]
    bits: int
    most_devices: int
    mergers: tuple[Bytes32, ...]
    colluders: int

    def __post_init__(self) -> None:
        if (fault := self._fault()) is not None:
            raise ProtocolError(f"The round's terms are refused: {fault}.")

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(b"hushrec terms 1" + msgpack.encode(self)).digest()

    @cached_property
    def length(self) -> int:
        return sum(table.rows * table.columns for table in self.tables)

    @cached_property
    def word(self) -> np.dtype:
        """Signed, and little-endian on every machine. NumPy's arrays of these wrap, which is the modular sum."""
        return np.dtype(f"<i{self.bits // 8}")

    @property
    def vector_bytes(self) -> int:
        return self.length * self.word.itemsize

    @property
    def mu_squared(self) -> float:
        """What the round costs a device."""
        return math.fsum(table.sigma**-2 if table.sigma else math.inf for table in self.tables)

    def party_sigma(self, table: Table) -> float:
        return table.sigma / math.sqrt(len(self.mergers) + 1 - self.colluders)

    def total_sigma(self, table: Table) -> float:
        return table.sigma * noise_ratio(len(self.mergers), self.colluders)

    def tabulated(self, words: np.ndarray) -> list[tuple[Table, np.ndarray]]:
        """Each table, with a view of its part of a round's vector."""
        return [
            (table, words[first:last].reshape(table.rows, table.columns))
            for table, (first, last) in zip(self.tables, self._spans, strict=True)
        ]

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return list(pairwise(accumulate((table.rows * table.columns for table in self.tables), initial=0)))

    def _fault(self) -> str | None:
        if not 1 <= self.colluders <= len(set(self.mergers)) == len(self.mergers) <= MOST_MERGERS:
            return f"it needs 1 to {MOST_MERGERS} distinct mergers, and 1 to that many colluders"
        if not 1 <= len({table.name for table in self.tables}) == len(self.tables) <= _MOST_TABLES:
            return f"it needs 1 to {_MOST_TABLES} distinct tables"
        if any(min(table.rows, table.columns) < 1 for table in self.tables) or self.length > MOST_VALUES:
            return f"it needs 1 to {MOST_VALUES:,} values, and no empty table"
        if self.bits not in (32, 64) or self.most_devices < 1:
            return "it needs words of 32 or 64 bits, and room for a device"
        low, high = DEVIATION_RANGE
        for table in self.tables:
            if not 1 <= table.steps <= MOST_STEPS:
                return f"the grid of {table.name} is out of range"
            if table.sigma != 0 and not low <= self.party_sigma(table) * table.steps <= high:
                return f"the noise of {table.name} is out of range"
            if table.steps > _finest_steps(self.bits, self.most_devices, self.total_sigma(table)):
                return f"the sum of {table.name} could wrap"
        return None


def noise_ratio(mergers: int, colluders: int) -> float:
    """The deviation of all parties' noise together, over that which a curator would add."""
    return math.sqrt((mergers + 1) / (mergers + 1 - colluders))


def choose_grid(sigmas: Sequence[float], most_devices: int, mergers: int, colluders: int) -> tuple[int, list[float]]:
    """The bits in a word, and each table's steps: 32 bits where they lose nothing that matters, else 64."""
    ratio = noise_ratio(mergers, colluders)

    def grid(bits: int) -> list[float]:
        return [min(grid_steps(sigma), _finest_steps(bits, most_devices, sigma * ratio)) for sigma in sigmas]

    def least(sigma: float) -> float:
        # With no noise, rounding is the only error, so the grid is the curator's and so is the model.
        return max(_LEAST_STEPS, DEVIATION_RANGE[0] * math.sqrt(mergers) / sigma + 1) if sigma else MOST_STEPS

    bits = 32 if all(steps >= least(sigma) for steps, sigma in zip(grid(32), sigmas, strict=True)) else 64
    return bits, [float(steps) for steps in grid(bits)]


def _finest_steps(bits: int, most_devices: int, total_sigma: float) -> int:
    return math.floor((2 ** (bits - 1) - 1) / (most_devices + _DEVIATIONS * total_sigma))
