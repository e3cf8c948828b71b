"""The next item, by a network that starts from a private `markov` run and goes on by DP-SGD."""

from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.models.deep import NETWORK, Deep, Student, as_network, crowd_of, groups, parameters_of
from hushrec.models.deep.layers import Plain
from hushrec.models.markov import NextItem, coordinator
from hushrec.models.rounds import Plan, Rounds
from hushrec.models.scorer import Arrays, Tastes
from hushrec.models.sequential.networks import SLOPES, WINDOW, Gated, Network, Recurrent, SelfAttention
from hushrec.models.topn.query import likes_among

_WIDTH_UNIT = 4 * len(SLOPES)
_EVENTS_AT_ONCE = 2**12


class _Reader(coordinator.NearReader):
    most_items, most_axes = 4096, 64

    def part(self, signal: float) -> float:
        """Rounds get more from a weak signal than steps do."""
        return float(np.clip(0.72 * (signal / 6600) ** -0.2, 0.5, 0.92))


class Sequential(Deep, NextItem):
    refusals = Deep.refusing("--model markov")
    network: ClassVar[Network]

    def __init__(self, arrays: Arrays, items: int) -> None:
        super().__init__(arrays, items)
        self._layers = Plain(parameters_of(self.arrays) | {"items": self.factors})

    @classmethod
    def rounds(cls, plan: Plan) -> Rounds[Arrays]:
        arrays, people, popularity = yield from coordinator.rounds(plan, _Reader())
        random, (items, rank) = np.random.default_rng(0), arrays["factors"].shape
        width = max(-(-rank // _WIDTH_UNIT), 1) * _WIDTH_UNIT
        parameters = cls.network.start(width, random) | {
            "items": np.c_[arrays["factors"], random.normal(0, 0.1 * width**-0.5, (items, width - rank))],
            "readout": np.pad(arrays.pop("moves"), (0, width - rank)) * width**-0.5,
            "base": arrays["base"][arrays["head"]],
            **{name: arrays[name] for name in ("repeat_bonus", "stay_bonus")},
        }
        return arrays | as_network(parameters) | crowd_of(people, popularity)

    @classmethod
    def student(cls, arrays: Arrays) -> Student:
        from hushrec.models.sequential.student import SequenceStudent

        return SequenceStudent(arrays, cls.network)

    @cached_property
    def sources(self) -> NDArray[np.float32]:
        """What the network makes of each item alone. With weights by recency, they serve only to explain."""
        alone = np.arange(len(self.head))[:, None]
        return self.network.outputs(self._layers, alone, self.factors.shape[1])[:, 0] if len(alone) else self.factors

    def shapes(self) -> dict[str, tuple[int | str, ...]]:
        width = self.factors.shape[-1]
        if not width or width % len(SLOPES):
            raise ValueError("the array factors has the wrong width")
        start = self.network.start(width, np.random.default_rng(0))
        own = {name: array.shape for name, array in as_network(start).items()}
        return super().shapes() | own | {f"{NETWORK}readout": (width, width)}

    def tastes(self, block: Histories) -> Tastes:
        tastes, width = self.by_recency(block), self.factors.shape[1]
        own = likes_among(block, self.arrays["min_rating"].item(), self.slots)
        events, vectors = own.events(), np.zeros((block.people, width), np.float32)
        for length, people in groups(np.minimum(np.diff(events.starts), WINDOW), _EVENTS_AT_ONCE):
            items = own.items[events.values[events.starts[people + 1, None] + np.arange(-length, 0)]]
            vectors[people] = self.network.outputs(self._layers, items, width, only_last=True)[:, 0]
        return tastes._replace(vectors=vectors)


class Rnn(Sequential):
    name, network = "rnn", Recurrent()


class Gru(Sequential):
    name, network = "gru", Gated()


class Transformer(Sequential):
    name, network = "transformer", SelfAttention()
