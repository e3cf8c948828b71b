"""What every model provides: its rounds, and how a person's history bears on the published arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.data.runs import are_positions
from hushrec.models.rounds import Plan, Rounds

Arrays = dict[str, np.ndarray]
# From some items, a row of values for each and its weight, to rows for the items that are being placed.
Guess = Callable[[NDArray[np.intp], np.ndarray, np.ndarray], np.ndarray]

_MOST_RANK = 1024
_WHOLE = ("head", "neighbours", "traits", "taste_head")


class Tastes(NamedTuple):
    """A person's score for item j is `offset + gain * base[j] + sum(weights[i] * factors[i]) @ factors[j]`.

    In a model of neighbours, the last term is `sum(weights[i] * s[i, j]) / (1 + damping * sum(abs(s[i, j])))`, where
    the similarity s[i, j] is 0 unless j is among the neighbours of i.

    The sums are over the rows i of their history. `gain` is positive, or 0 if nothing useful is known of them.
    A model may have `sources` other than `factors[i]`. One that gives people's `vectors` outright, in place of that
    sum, has weights only to explain them. `bonuses` are added to the scores of the rows' own items.
    """

    offset: NDArray[np.float32]
    gain: NDArray[np.float32]
    weights: NDArray[np.float32]
    vectors: NDArray[np.float32] | None = None
    bonuses: NDArray[np.float32] | None = None


class Scorer(ABC):
    """Every model has `popularity` and `base` for each item, and `factors` for the items at positions `head`.

    It may instead have `neighbours` for each of those, as ascending places in `head`, with their `similarities`.
    """

    name: ClassVar[str]
    predicts_ratings: ClassVar[bool] = False
    reads_order: ClassVar[bool] = False
    reads_attributes: ClassVar[bool] = False  # of items and of people
    generates: ClassVar[bool] = False  # people, for `hushrec synth`, in place of recommending
    weighs: ClassVar[bool] = False  # rows, by their levels
    carries_on: ClassVar[bool] = False  # from an earlier model's memory
    places: ClassVar[bool] = False  # items among its factors, by their features
    # The shapes of a model's own arrays. Sizes with one name must agree, and "head" is the length of `head`.
    own_arrays: ClassVar[dict[str, tuple[int | str, ...]]] = {}

    # The trust settings that it cannot work under, each with the reason and the nearest choice that does work.
    refusals: ClassVar[dict[str, str]] = {}
    randomises: ClassVar[bool] = False  # each history, even for a curator
    # How many randomised reports it needs for each item, at a variance of 1, and whether they are all of sets.
    reports_per_item: ClassVar[float] = 2000
    only_counts: ClassVar[bool] = False
    damping: ClassVar[float] = 0.0

    unknown_base = 0.0  # the `base` of an item outside the catalogue

    def __init__(self, arrays: Arrays, items: int) -> None:
        self.arrays = as_stored(arrays)
        self.popularity, self.base = self.arrays["popularity"], self.arrays["base"]
        self.head, self.factors = self.arrays["head"], self.arrays["factors"]
        self.neighbours, self.similarities = (np.zeros((len(self.head), 0), kind) for kind in (np.int32, np.float32))
        if "neighbours" in self.own_arrays:
            self.neighbours, self.similarities = self.arrays["neighbours"], self.arrays["similarities"]
        self._check(items)
        self.slots = slots_of(self.head, items + 1)  # the last is for items outside the catalogue

    @classmethod
    @abstractmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        """The coordinator's side of training."""

    @abstractmethod
    def tastes(self, block: Histories) -> Tastes:
        """Runs on a person's own history, with no noise. The block is as `Log.whole_histories` gives it."""

    @cached_property
    def sources(self) -> NDArray[np.float32]:
        return self.factors

    @cached_property
    def squared_lengths(self) -> tuple[NDArray[np.float64], float]:
        """Of each item's factors, and their mean by popularity."""
        squares = np.einsum("ij,ij->i", self.factors, self.factors, dtype=np.float64)
        weights = np.maximum(self.popularity[self.head], 1e-9)
        return squares, float(np.average(squares, weights=weights)) if len(squares) else 0.0

    def moved(self, positions: NDArray[np.int32], items: int) -> Arrays:
        """Its arrays for a longer catalogue, in which its own items are at those `positions`."""
        arrays = self.arrays | {"head": positions[self.head]}
        for name, blank in (("popularity", 0.0), ("base", self.unknown_base)):
            arrays[name] = np.full(items, blank)
            arrays[name][positions] = getattr(self, name)
        return arrays

    def with_rows(self, arrays: Arrays, items: NDArray[np.intp], rows: Arrays) -> Arrays:
        """With those items in the head, and those `rows` for them in its arrays, or else zeros."""
        head = np.union1d(arrays["head"], items)
        changed: Arrays = {"head": head}
        for name in (name for name, shape in self.shapes().items() if shape[0] == "head" and name != "head"):
            changed[name] = np.zeros((len(head), *arrays[name].shape[1:]), np.float32)
            changed[name][np.searchsorted(head, arrays["head"])] = arrays[name]
            changed[name][np.searchsorted(head, items)] = rows.get(name, 0)
        return arrays | changed

    def levelled(self, guesses: np.ndarray, own: np.ndarray | None) -> np.ndarray:
        """A `base` from guesses of it. Where items have their `own`, which is mostly noise, its mean is kept."""
        return guesses if own is None else guesses + np.mean(own - guesses)

    def placed_rows(self, guess: Guess, known: NDArray[np.intp], base: np.ndarray) -> Arrays:
        """Rows of the head's arrays for items of that `base`, by the `known` ones."""
        return {"factors": guess(known, self.factors[self.slots[known]], np.sqrt(self.popularity[known].clip(1e-9)))}

    def shapes(self) -> dict[str, tuple[int | str, ...]]:
        common = {"popularity": ("items",), "base": ("items",), "head": ("head",), "factors": ("head", "rank")}
        return common | self.own_arrays

    def _check(self, items: int) -> None:
        """Compiled loops trust these shapes, and a file may come from anywhere."""
        if self.factors.shape[-1] > _MOST_RANK:
            raise ValueError("the array factors is too wide")
        sizes = {"items": items}
        for name, shape in self.shapes().items():
            actual = self.arrays[name].shape
            expected = (
                sizes.setdefault(s, n) if isinstance(s, str) else s for s, n in zip(shape, actual, strict=False)
            )
            if len(actual) != len(shape) or actual != tuple(expected):
                raise ValueError(f"the array {name} has the wrong shape")
            if name != "min_rating" and not np.isfinite(self.arrays[name]).all():
                raise ValueError(f"the array {name} is not finite")
        if "ridge" in self.shapes() and self.arrays["ridge"][1] <= 0:
            raise ValueError("the array ridge is not positive")
        if np.any((self.neighbours < 0) | (self.neighbours >= len(self.head))):
            raise ValueError("the array neighbours names an item outside the head")
        if not are_positions(self.head, items):
            raise ValueError("the array head does not list distinct items in order")


def as_stored(arrays: Arrays) -> Arrays:
    return {name: np.array(a, np.int32 if name in _WHOLE else np.float32, order="C") for name, a in arrays.items()}


def slots_of(head: NDArray[np.integer], items: int) -> NDArray[np.int32]:
    """For each item, its place in `head`, or -1."""
    slots = np.full(items, -1, np.int32)
    slots[head] = np.arange(len(head))
    return slots


def without_factors(popularity: NDArray[np.float64]) -> Arrays:
    """The arrays of a model that knows only how popular each item is."""
    relative = popularity / max(np.abs(popularity).max(initial=0.0), 1e-9)
    return {"popularity": relative, "base": relative, "head": np.zeros(0, int), "factors": np.zeros((0, 0))}
