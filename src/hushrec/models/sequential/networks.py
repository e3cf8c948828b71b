"""Networks that read a window of events. Each starts out close to `markov`, as a fading sum of the items' vectors."""

from abc import ABC, abstractmethod
from functools import cache

import numpy as np
from scipy.special import logit

from hushrec.models.deep.layers import (
    Array,
    Layers,
    affine,
    feed_forward,
    feed_forward_start,
    normalised,
    sigmoid,
    softmax,
)
from hushrec.models.markov.queries import DECAY
from hushrec.models.scorer import Arrays

WINDOW = 50
# What each head's score loses for each event back. Leading axes are broad tastes, which last longer.
SLOPES = (0.2, 0.6)
_BLOCKS = ("first", "second")
_NEARLY_LINEAR = 0.3  # a scale at which tanh changes little


class Network(ABC):
    def outputs(self, layers: Layers, items: Array, width: int, *, only_last: bool = False) -> Array:
        """For windows by events of `items`, the vector by which to score the item after each, or after the last."""
        states = self.states(layers, layers.lookup("items", items) * width**0.5, only_last)
        return layers.linear("readout", normalised(states[:, -1:] if only_last else states))

    @abstractmethod
    def start(self, width: int, random: np.random.Generator) -> Arrays:
        """Its own parameters."""

    @abstractmethod
    def states(self, layers: Layers, inputs: Array, only_last: bool) -> Array: ...


class Recurrent(Network):
    def start(self, width: int, random: np.random.Generator) -> Arrays:
        return {"input": _NEARLY_LINEAR * np.eye(width), "input.bias": np.zeros(width), "state": DECAY * np.eye(width)}

    def states(self, layers: Layers, inputs: Array, only_last: bool) -> Array:
        states = [layers.xp.zeros_like(inputs[:, :1])]
        for event in affine(layers, "input", inputs).swapaxes(0, 1)[:, :, None]:
            states.append(self.step(layers, event, states[-1]))
        return states[-1] if only_last else layers.xp.concatenate(states[1:], axis=1)

    def step(self, layers: Layers, event: Array, state: Array) -> Array:
        return layers.xp.tanh(event + layers.linear("state", state))


class Gated(Recurrent):
    def start(self, width: int, random: np.random.Generator) -> Arrays:
        return {
            "input": np.c_[np.zeros((width, 2 * width)), _NEARLY_LINEAR * np.eye(width)],
            "input.bias": np.repeat([0, logit(DECAY), 0], width),
            "state": np.zeros((width, 3 * width)),
        }

    def step(self, layers: Layers, event: Array, state: Array) -> Array:
        shape = (len(state), 3, 1, state.shape[-1])
        new, old = ([*gates.reshape(shape).swapaxes(0, 1)] for gates in (event, layers.linear("state", state)))
        candidate = layers.xp.tanh(new[2] + sigmoid(layers, new[0] + old[0]) * old[2])
        return candidate + sigmoid(layers, new[1] + old[1]) * (state - candidate)


class SelfAttention(Network):
    def start(self, width: int, random: np.random.Generator) -> Arrays:
        parameters = {}
        for block, gain in zip(_BLOCKS, (3, 0), strict=True):
            parameters[f"{block}.input"] = np.c_[random.normal(0, 0.3 * width**-0.5, (width, 2 * width)), np.eye(width)]
            parameters[f"{block}.output"] = gain * np.eye(width)
            parameters |= feed_forward_start(f"{block}.feed", (width, width, width), random)
        return parameters

    def states(self, layers: Layers, inputs: Array, only_last: bool) -> Array:
        windows, length, width = inputs.shape
        states, bias = inputs, layers.xp.asarray(_recency(length), device=inputs.device)
        for block in _BLOCKS:
            heads = layers.linear(f"{block}.input", normalised(states)).reshape(windows, length, 3, len(SLOPES), -1)
            queries, keys, values = layers.xp.moveaxis(heads, (2, 3), (0, 2))
            if only_last and block == _BLOCKS[-1]:
                states, queries, bias = states[:, -1:], queries[:, :, -1:], bias[:, -1:]
            scores = (queries * queries.shape[-1] ** -0.5) @ keys.swapaxes(2, 3)
            scores += bias
            mixed = (softmax(layers, scores) @ values).swapaxes(1, 2).reshape(windows, -1, width)
            states = states + layers.linear(f"{block}.output", mixed)
            states = states + feed_forward(layers, f"{block}.feed", normalised(states))
        return states


@cache
def _recency(length: int) -> np.ndarray:
    """No event sees a later one. The penalty stops growing before its exponential is a slow, subnormal number."""
    back = np.subtract.outer(np.arange(length), np.arange(length))
    return np.where(back >= 0, -np.minimum(np.multiply.outer(SLOPES, back), 20), -np.inf).astype(np.float32)
