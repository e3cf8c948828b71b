"""What a run's noisy sums have shown, and how noisy they were, so that a later run need only add to it.

All of it is a function of released sums, and so is as safe to publish as the model that carries it.
"""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushrec.data.runs import are_positions

Matrix = NDArray[np.float64]

UNKNOWN = 1e30  # the variance of what has never been read
_PREFIX = "memory."
_NUMBERS = ("people", "mu", "min_rating", "start", "end")
_TYPES = {"head": np.int32, **dict.fromkeys(_NUMBERS, np.float64)}


@dataclass
class Memory:
    """Sums are as if over `people`, and as sharp as one run of that `mu` would have made them. The last
    run read the rows from `start` to `end`.

    For each item of the `head` there is the `estimate` that its rounds refine, with its `variance`, and the `position`
    from which the next round would start. `others` is the coordinator's own.
    """

    people: float = 1.0
    mu: float = 0.0
    min_rating: float = np.nan
    start: float = -np.inf
    end: float = np.inf
    popularity: Matrix = field(default_factory=lambda: np.zeros(0))
    popularity_variance: Matrix = field(default_factory=lambda: np.zeros(0))
    head: NDArray[np.intp] = field(default_factory=lambda: np.zeros(0, np.intp))
    estimate: Matrix = field(default_factory=lambda: np.zeros((0, 0)))
    variance: Matrix = field(default_factory=lambda: np.zeros((0, 0)))
    position: Matrix = field(default_factory=lambda: np.zeros((0, 0)))
    others: Matrix = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def taken_from(cls, arrays: dict[str, np.ndarray], items: int) -> Memory | None:
        """Removes its own from a file's arrays. Raises ValueError or KeyError unless they fit together."""
        if f"{_PREFIX}people" not in arrays:
            return None
        own = {f.name: arrays.pop(_PREFIX + f.name) for f in fields(cls)}
        numbers, head = {name: float(own.pop(name).item()) for name in _NUMBERS}, own.pop("head").astype(np.intp)
        values: dict[str, Any] = {**numbers, **{name: array.astype(np.float64) for name, array in own.items()}}
        memory = cls(head=head, **values)
        height, width = memory.estimate.shape
        fits = (
            memory.popularity.shape == memory.popularity_variance.shape == (items,)
            and head.shape == (height,)
            and memory.variance.shape == memory.position.shape == (height, width)
            and memory.others.ndim == 1
            and are_positions(head, items)
            and all(np.isfinite(array).all() for array in own.values())
            and min(memory.popularity_variance.min(initial=0), memory.variance.min(initial=0), memory.mu) >= 0
            and 1 <= memory.people < np.inf
        )
        if not fits:
            raise ValueError("the arrays of its memory do not fit together")
        return memory

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            _PREFIX + name: np.array(value, _TYPES.get(name, np.float32), order="C", ndmin=1)
            for name, value in vars(self).items()
        }

    def moved(self, positions: NDArray[np.integer], items: int) -> Memory:
        """In a catalogue of that many `items`, in the same order, where each of ours is at its position or at -1."""
        kept, in_head = positions >= 0, positions[self.head] >= 0
        popularity, variance = np.zeros(items), np.full(items, UNKNOWN)
        popularity[positions[kept]], variance[positions[kept]] = self.popularity[kept], self.popularity_variance[kept]
        return replace(
            self,
            popularity=popularity,
            popularity_variance=variance,
            head=positions[self.head][in_head].astype(np.intp),
            estimate=self.estimate[in_head],
            variance=self.variance[in_head],
            position=self.position[in_head],
        )

    def rows(self, head: NDArray[np.intp], width: int) -> tuple[Matrix, Matrix, Matrix]:
        """The estimate, variance and position for another head, and that many columns."""
        _, theirs, ours = np.intersect1d(head, self.head, assume_unique=True, return_indices=True)
        tables = [np.full((len(head), width), blank) for blank in (0.0, UNKNOWN, 0.0)]
        for table, own in zip(tables, (self.estimate, self.variance, self.position), strict=True):
            table[theirs, : own.shape[1]] = own[ours, :width]
        return tables[0], tables[1], tables[2]
