"""Models of whole people, from which `hushrec synth` draws a log. Drawing reads no data, so it costs no budget."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.data.runs import are_positions
from hushrec.models.deep import Deep, Student
from hushrec.models.generators import coordinator, networks
from hushrec.models.generators.queries import LENGTH_EDGES
from hushrec.models.mf import MatrixFactorization
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays, Scorer, Tastes

Shapes = dict[str, tuple[int | str, ...]]

MOST_PEOPLE = 10**9
_OF_RATINGS: Shapes = MatrixFactorization.own_arrays | {"level_shares": ("levels",), "residual": (1,)}


class Generator(Scorer):
    """A person with tastes t takes item j at a rate that rises with its `appeal`, and with t @ its `taste_axes`."""

    generates = True

    def __init__(self, arrays: Arrays, items: int) -> None:
        super().__init__(arrays, items)
        own = self.arrays
        if not are_positions(own["taste_head"], items) or len(own["stages"]) not in (0, items):
            raise ValueError("the array taste_head or stages does not fit the list of items")
        shares = [own["lengths"], *([own["level_shares"][:-1]] if self.predicts_ratings else [])]
        sizes = np.r_[own["appeal"], own["crowd"], own.get("strengths", 1), own.get("ridge", 1)]
        if np.any(sizes <= 0) or any(np.any(each < 0) or not each.any() for each in shares):
            raise ValueError("an array of sizes or shares is not positive")
        if own["crowd"][0] > MOST_PEOPLE:
            raise ValueError("the array crowd has too many people")

    def shapes(self) -> Shapes:
        own: Shapes = {"crowd": (2,), "lengths": (len(LENGTH_EDGES) - 1,), "appeal": ("items",), "stages": ("stages",)}
        own |= {"taste_head": ("tasted",), "taste_axes": ("tasted", "tastes"), "likeness": ("likeness",)}
        return super().shapes() | own | (_OF_RATINGS if self.predicts_ratings else {})

    @abstractmethod
    def draw_tastes(self, people: int, random: np.random.Generator) -> NDArray[np.float32]: ...

    def tastes(self, block: Histories) -> Tastes:
        raise NotImplementedError  # `Model` refuses to recommend by a generator


class Latent(Generator):
    """Tastes are normal. Their scale is fitted, when drawing, to the measured `strengths`."""

    name = "latent"
    own_arrays: ClassVar = {"strengths": ("tastes",)}

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        return coordinator.latent(plan, ratings=cls.predicts_ratings)

    def draw_tastes(self, people: int, random: np.random.Generator) -> NDArray[np.float32]:
        return random.standard_normal((people, len(self.arrays["strengths"])), np.float32)


class Gan(Deep, Generator):
    """Tastes come from a network, which was trained to fool a discriminator."""

    name, refusals = "gan", Deep.refusing("latent, or --trust central")

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        arrays, _, popular, _ = yield from coordinator.outline(plan, ratings=cls.predicts_ratings)
        return arrays | networks.start(arrays["appeal"], popular, plan.mu * plan.unspent**0.5)

    @classmethod
    def student(cls, arrays: Arrays) -> Student:
        from hushrec.models.generators.student import Discriminator

        return Discriminator(arrays)

    def shapes(self) -> Shapes:
        return super().shapes() | networks.SHAPES

    def draw_tastes(self, people: int, random: np.random.Generator) -> NDArray[np.float32]:
        return networks.drawn_tastes(self.arrays, people, random)


class LatentRatings(Latent):
    predicts_ratings = True


class GanRatings(Gan):
    predicts_ratings = True
