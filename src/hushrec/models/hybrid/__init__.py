"""Collaborative factors, joined by networks with items' public features and people's own attributes."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.data.people import TRAITS
from hushrec.data.runs import are_positions
from hushrec.models.deep import NETWORK, Deep, Student, parameters_of
from hushrec.models.deep.layers import Plain
from hushrec.models.hybrid import coordinator
from hushrec.models.hybrid.towers import WIDTH, person_inputs, tower
from hushrec.models.likes import is_like
from hushrec.models.mf import MatrixFactorization
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays, Tastes
from hushrec.models.scoring_loops import dots, weighted_sums


class Hybrid(Deep):
    """The item network has been applied already. Only the person's is kept."""

    name, reads_attributes = "hybrid", True
    weighs, carries_on, places = False, False, True

    def shapes(self) -> dict[str, tuple[int | str, ...]]:
        traits, width = self.arrays["traits"], self.factors.shape[-1] + 1
        if len(self.head) != len(self.base) or not are_positions(traits, TRAITS):
            raise ValueError("the array head or traits does not list what it should, in order")
        sizes = {"": ("traits", width), ".hidden": ("traits", WIDTH), ".hidden.bias": (WIDTH,)}
        sizes[".output"] = (WIDTH, width)
        return super().shapes() | {"traits": ("traits",)} | {f"{NETWORK}person{name}": s for name, s in sizes.items()}

    def moved(self, positions: NDArray[np.int32], items: int) -> Arrays:
        return self.with_rows(super().moved(positions, items), np.setdiff1d(np.arange(items), positions), {})

    def guesses(self, block: Histories) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Each person's bias and factors by their attributes alone, and whether the model knows any of those."""
        inputs = person_inputs(self.arrays["traits"], block)
        return tower(Plain(parameters_of(self.arrays)), "person", inputs)[:, 0], inputs.sum(axis=(1, 2)) > 0


class HybridRatings(Hybrid, MatrixFactorization):
    refusals = Deep.refusing("--model mf")
    own_arrays: ClassVar = MatrixFactorization.own_arrays | {"half": (1,)}

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        return coordinator.for_ratings(plan)

    @classmethod
    def student(cls, arrays: Arrays) -> Student:
        from hushrec.models.hybrid.students import RatingsStudent

        return RatingsStudent(arrays)

    def tastes(self, block: Histories) -> Tastes:
        """`mf`'s, for what the guess leaves of the ratings."""
        (guesses, described), owners, slots = self.guesses(block), block.owners(), self.slots[block.items]
        biases, vectors = guesses[:, 0] * self.arrays["half"], np.ascontiguousarray(guesses[:, 1:])
        left = block.ratings - biases[owners] - dots(vectors, owners, self.factors, slots)
        offset, gain, weights = super().tastes(block._replace(ratings=left))[:3]
        vectors += weighted_sums(block.starts, slots, weights, self.factors)
        return Tastes(offset + biases, np.maximum(gain, described), weights, vectors)


class HybridTopN(Hybrid):
    refusals = Deep.refusing("--model topn")
    own_arrays: ClassVar = {"min_rating": (1,), f"{NETWORK}readout": ("rank", "rank")}

    def __init__(self, arrays: Arrays, items: int) -> None:
        super().__init__(arrays, items)
        self.unknown_base = float(self.base.min(initial=0.0))

    @cached_property
    def sources(self) -> NDArray[np.float32]:
        return self.factors @ self.arrays[f"{NETWORK}readout"]

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        return coordinator.for_likes(plan)

    @classmethod
    def student(cls, arrays: Arrays) -> Student:
        from hushrec.models.hybrid.students import LikesStudent

        return LikesStudent(arrays)

    def tastes(self, block: Histories) -> Tastes:
        (guesses, described), slots = self.guesses(block), self.slots[block.items]
        liked = is_like(block, self.arrays["min_rating"].item()) & (slots >= 0)
        sums = weighted_sums(block.starts, slots, liked.astype(np.float32), self.factors)
        weights = liked / np.sqrt(np.sum(sums**2, axis=1) + 1)[block.owners()]
        gain = ((np.diff(block.where(liked).starts) > 0) | described).astype(np.float32)
        vectors = guesses[:, 1:] + weighted_sums(block.starts, slots, weights, self.sources)
        return Tastes(np.zeros_like(gain), gain, weights, vectors)
