"""The networks of `hybrid`. One gives an item's bias and factors, and the other a first guess at a person's."""

import numpy as np
from numpy.typing import NDArray

from hushrec.data.histories import Histories
from hushrec.data.people import TRAITS
from hushrec.models.deep.layers import Array, Layers, feed_forward, feed_forward_start
from hushrec.models.scorer import Arrays, slots_of

WIDTH = 32  # of the layer in the middle
HIDDEN_SHARE = 0.35  # of the items in training
UNTRUSTED = -2  # the place among an item's inputs of how little the crowd is trusted


def tower(layers: Layers, name: str, inputs: Array) -> Array:
    return layers.linear(name, inputs) + feed_forward(layers, name, inputs)


def tower_start(name: str, matrix: np.ndarray) -> Arrays:
    """One that begins as a product with `matrix`."""
    return {name: matrix} | feed_forward_start(name, (len(matrix), WIDTH, matrix.shape[1]), np.random.default_rng(0))


def item_inputs(arrays: Arrays, items: np.ndarray, hidden: np.ndarray | bool = False) -> NDArray[np.float32]:
    """What the crowd says of each item, as far as it can be trusted; and its features, again as far as that cannot.

    An item that is `hidden` looks as if nobody had rated it.
    """
    trust, features = np.where(hidden, np.float32(0), arrays["trust"][items])[..., None], arrays["features"][items]
    parts = trust * arrays["collaborative"][items], features, (1 - trust) * features, 1 - trust, trust
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def item_start(arrays: Arrays, content: np.ndarray) -> Arrays:
    """It passes on what the crowd says, guesses that from features where it must, and adds `content` factors."""
    table, features, weights = arrays["collaborative"], arrays["features"], arrays["chances"]
    (count, extra), width = content.shape, table.shape[1]
    inputs = np.c_[features, np.ones(len(features))]
    ridge = np.diag(np.r_[[0.1 / max(count, 1)] * count, 0] * weights.sum() + 1e-6)
    guess = np.linalg.solve(inputs.T @ (inputs * weights[:, None]) + ridge, inputs.T @ (table * weights[:, None]))
    matrix = np.zeros((width + 2 * count + 2, width + extra))
    matrix[:width, :width], matrix[width : width + count, width:] = np.eye(width), content
    matrix[width + count : -1, :width] = guess
    return tower_start("item", matrix)


def person_inputs(traits: NDArray[np.integer], block: Histories) -> NDArray[np.float32]:
    """People by one by `traits`, with 1 where they have it."""
    inputs = np.zeros((block.people, 1, len(traits) + 1), np.float32)
    if block.traits is not None:
        inputs[block.traits.owners(), 0, slots_of(traits, TRAITS)[block.traits.values]] = 1
    return np.ascontiguousarray(inputs[:, :, :-1])
