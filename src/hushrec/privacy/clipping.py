"""Clip each person's gradient of a network, and add the gradients, without forming any one person's.

A network reaches its parameters only through a `Tape`. Each use of a matrix adds sum_t left_t right_t^T to a
person's gradient, where right_t comes from the backward pass and left_t is an input, or is one-hot for a lookup.
The squared length of all of a matrix's uses together is sum_{t, s} (left_t . left_s) (right_t . right_s), so a table
that is both looked up and multiplied by is measured as one. A vector's gradient is small, and is simply summed.

Claim: each person adds length at most 1, up to float32 rounding, and nothing if theirs is not finite.
It needs the first axis of every array to be divided equally among the people, in order, and no operation to mix them.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hushrec.privacy.products import crossed, gram, product

# Terms that cancel could hide length in rounding errors, so this much of the square of their lengths' sum is added.
_CANCELLATION = 2.0**-16
_UNDERFLOW = 1e-30


class Use(NamedTuple):
    """People by tokens by values. `left` is people by tokens where it holds row numbers, and None for a vector."""

    left: Tensor | None
    right: Tensor


class Tape:
    """One pass over a batch of `people`: forward through these methods, then `backward`, then `clipped`."""

    xp = torch

    def __init__(self, parameters: Mapping[str, Tensor], people: int) -> None:
        self.parameters, self._people = parameters, people
        self._taps: list[tuple[str, Tensor | None, Tensor]] = []
        self._uses: dict[str, list[Use]] = defaultdict(list)

    def linear(self, name: str, inputs: Tensor) -> Tensor:
        return self._tap(name, inputs, product(inputs, self.parameters[name]))

    def lookup(self, name: str, rows: Tensor) -> Tensor:
        return self._tap(name, rows, torch.nn.functional.embedding(rows, self.parameters[name]))

    def scale(self, name: str, inputs: Tensor) -> Tensor:
        return self._tap(name, inputs, inputs * self.parameters[name])

    def shift(self, name: str, inputs: Tensor) -> Tensor:
        return self._tap(name, None, inputs + self.parameters[name])

    def note(self, name: str, left: Tensor | None, right: Tensor) -> None:
        """A use whose share of the gradient is known."""
        right = right.detach().reshape(self._people, -1, right.shape[-1])
        if left is not None:
            left = left.detach().reshape(*right.shape[:2], *left.shape[-1:] * left.is_floating_point())
        if self.parameters[name].ndim == 1:
            summed = (right if left is None else left * right).sum(1, keepdim=True)
            left, right = None, summed.sum_to_size(self._people, 1, len(self.parameters[name]))
        self._uses[name].append(Use(left, right))

    def backward(self, outputs: Sequence[Tensor], gradients: Sequence[Tensor] | None = None) -> None:
        found = torch.autograd.grad(outputs, [output for *_, output in self._taps], gradients)
        for (name, left, _), right in zip(self._taps, found, strict=True):
            self.note(name, left, right)
        self._taps.clear()
        self._uses = {name: _joined(uses) for name, uses in self._uses.items()}

    def lengths(self, weights: Mapping[str, float]) -> Tensor:
        """Of each person's gradient, with each parameter's part multiplied by its weight."""
        squares = torch.stack([weights[name] ** 2 * _squared_lengths(uses) for name, uses in self._uses.items()])
        return squares.sum(0).sqrt()

    def clipped(self, weights: Mapping[str, float]) -> dict[str, Tensor]:
        """The sum of those weighted gradients, each scaled to length at most 1."""
        lengths, totals = self.lengths(weights), {}
        broken, factors = (~lengths.isfinite()).nonzero()[:, 0], 1 / lengths.nan_to_num(math.inf).clamp(min=1)
        for name, uses in self._uses.items():
            total = totals[name] = torch.zeros_like(self.parameters[name])
            for left, right in uses:
                right = _without(broken, right * (weights[name] * factors)[:, None, None])
                if left is None:
                    total += right.sum(0)
                elif left.is_floating_point():
                    total += crossed(_without(broken, left), right)
                else:
                    total.index_add_(0, left.flatten(), right)
        return totals

    def _tap(self, name: str, left: Tensor | None, output: Tensor) -> Tensor:
        self._taps.append((name, left, output.requires_grad_()))
        return output


def _without(people: Tensor, values: Tensor) -> Tensor:
    """Everyone's tokens in a row, with zeros for those of `people`."""
    return (values.index_fill(0, people, 0) if len(people) else values).flatten(0, 1)


def _joined(uses: list[Use]) -> list[Use]:
    """At most one use with inputs, and then at most one with row numbers."""
    if len(uses) == 1:
        return uses
    if uses[0].left is None:
        return [Use(None, torch.stack([use.right for use in uses]).sum(0))]
    kinds = [[use for use in uses if use.left is not None and use.left.ndim == ndim] for ndim in (3, 2)]
    return [
        same[0] if len(same) == 1 else Use(*(torch.cat(side, 1) for side in zip(*same, strict=True)))
        for same in kinds
        if same
    ]


def _squared_lengths(uses: list[Use]) -> Tensor:
    squares = reach = torch.zeros_like(uses[0].right[:, 0, 0])
    for number, (left, right) in enumerate(uses):
        if left is None:
            return right.square().sum((1, 2))
        for other_left, other_right in uses[number:]:
            assert other_left is not None
            lefts, rights = _products(left, other_left), _products(right, other_right)
            if other_right is right:
                own_lefts, own_rights = (side.diagonal(0, 1, 2) + _UNDERFLOW for side in (lefts, rights))
                reach = reach + (own_lefts.sqrt() * own_rights.sqrt()).sum(1)
            squares = squares + (1 if other_right is right else 2) * rights.mul_(lefts).sum((1, 2))
    return squares.clamp(min=0) + _CANCELLATION * reach**2


def _products(first: Tensor, second: Tensor) -> Tensor:
    """Between each pair of a person's tokens."""
    if second.is_floating_point():
        return gram(first) if first is second else first @ second.mT
    if first.is_floating_point():
        return first.gather(2, second[:, None].expand(-1, first.shape[1], -1))
    return first[:, :, None] == second[:, None]
