"""How `hybrid` learns: each of a person's items is predicted from their others and from their attributes.

Some items are shown without what the crowd says of them, so that the network learns to do with features alone.
"""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from hushrec.data.histories import Histories
from hushrec.models.deep import Pace, Schedule, Student, as_network, groups
from hushrec.models.deep.layers import Plain
from hushrec.models.hybrid.towers import HIDDEN_SHARE, item_inputs, person_inputs, tower
from hushrec.models.likes import is_like
from hushrec.models.scorer import Arrays
from hushrec.privacy.clipping import Tape

_MOST_ITEMS, _RIVALS = 200, 100  # of one person in one step
_PADDING = 20  # a history is padded to a multiple of this
_ITEMS_AT_ONCE = 2**13


class _HybridStudent(Student):
    stride: ClassVar[float]

    def schedule(self, mu: float) -> Schedule:
        return Schedule.suiting(self.people, self.events, mu, clip=0.3, stride=self.stride)

    def pace(self, name: str) -> Pace:
        return Pace(2, 2) if name.startswith("person") else Pace(5, 30) if name == "readout" else Pace()

    def batches(self, sample: Histories, generator: np.random.Generator) -> Iterator[Arrays]:
        own = self._usable(sample)
        shuffled = np.argsort(own.owners() + 0.5 * generator.random(len(own.items)))
        counts, traits = np.minimum(np.diff(own.starts), _MOST_ITEMS), person_inputs(self.arrays["traits"], own)
        for size, people in groups(-(-counts // _PADDING) * _PADDING, _ITEMS_AT_ONCE):
            count = counts[people, None]
            rows = shuffled[own.starts[people, None] + np.minimum(np.arange(size), count - 1)]
            batch = {"traits": traits[people], "present": (np.arange(size) < count).astype(np.float32)}
            yield batch | self._shown(own.items[rows], own.ratings[rows], generator)

    def published(self, parameters: Arrays) -> Arrays:
        items = np.arange(len(self.arrays["trust"]))
        parts = np.array_split(items, 1 + len(items) // _ITEMS_AT_ONCE)
        table = np.vstack([tower(Plain(parameters), "item", item_inputs(self.arrays, part)) for part in parts])
        table *= self.arrays.get("half", 1)
        own = ("popularity", "traits", "min_rating", "mean", "ridge", "unknown_base", "half")
        arrays = {name: array for name, array in self.arrays.items() if name in own}
        arrays |= as_network({name: array for name, array in parameters.items() if not name.startswith("item")})
        return arrays | {"base": table[:, 0], "head": items, "factors": table[:, 1:]}

    def _inputs(self, items: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        return item_inputs(self.arrays, items, generator.random(items.shape) < HIDDEN_SHARE)

    @abstractmethod
    def _usable(self, sample: Histories) -> Histories: ...

    @abstractmethod
    def _shown(self, items: np.ndarray, ratings: np.ndarray, generator: np.random.Generator) -> Arrays: ...


class RatingsStudent(_HybridStudent):
    stride = 0.035

    def _usable(self, sample: Histories) -> Histories:
        return sample.rated()

    def _shown(self, items: np.ndarray, ratings: np.ndarray, generator: np.random.Generator) -> Arrays:
        return {
            "items": self._inputs(items, generator),
            "ratings": (ratings - self.arrays["mean"]) / self.arrays["half"],
        }

    def learn(self, tape: Tape, batch: dict[str, Tensor]) -> None:
        """In ridge regression, the error on a rating that is left out is its residual over one less its leverage."""
        items, present = tower(tape, "item", batch["items"]), batch["present"][..., None]
        design = torch.cat([present, items[..., 1:] * present], 2)
        left = (batch["ratings"][..., None] - items[..., :1]) * present - design @ tower(
            tape, "person", batch["traits"]
        ).mT
        ridge = np.repeat(self.arrays["ridge"] / [1, self.arrays["half"].item() ** 2], [1, design.shape[2] - 1])
        # The floor keeps a lone rating's leverage away from 1. `inv_ex` does not raise on one person's bad matrix.
        spread = design @ torch.linalg.inv_ex(design.mT @ design + design.new_tensor(np.maximum(ridge, 0.01)).diag())[0]
        errors = (left - spread @ (design.mT @ left))[..., 0] / (1 - (spread * design).sum(2))
        tape.backward([(errors.square().sum(1) / present.sum((1, 2)).sqrt()).sum()])


class LikesStudent(_HybridStudent):
    stride = 0.02

    def _usable(self, sample: Histories) -> Histories:
        return sample.where(is_like(sample, self.arrays["min_rating"].item()))

    def _shown(self, items: np.ndarray, ratings: np.ndarray, generator: np.random.Generator) -> Arrays:
        """Likes, and then rivals drawn by popularity, with the log of what each rival stands for."""
        chances = self.arrays["chances"].astype(np.float64)
        rivals = generator.choice(len(chances), (len(items), _RIVALS), p=chances / chances.sum())
        own = (rivals[:, :, None] == items[:, None]).any(axis=2)
        both = np.c_[items, rivals]
        stands_for = -np.log(chances[both]) - 30 * np.c_[np.zeros(items.shape), own]
        return {"items": self._inputs(both, generator), "stands_for": stands_for.astype(np.float32)}

    def learn(self, tape: Tape, batch: dict[str, Tensor]) -> None:
        items, present = tower(tape, "item", batch["items"]), batch["present"]
        count, bases = present.shape[1], items[..., 0] + batch["stands_for"]
        liked, rivals = items[:, :count, 1:] * present[..., None], items[:, count:, 1:]
        others = liked.sum(1, keepdim=True) - liked
        vectors = tape.linear("readout", others * (others.square().sum(2, keepdim=True) + 1).rsqrt())
        vectors = vectors + tower(tape, "person", batch["traits"])[..., 1:]
        own = bases[:, :count] + (vectors * liked).sum(2)
        losses = torch.nn.functional.softplus((bases[:, None, count:] + vectors @ rivals.mT).logsumexp(2) - own)
        tape.backward([((losses * present).sum(1) / present.sum(1).sqrt()).sum()])
