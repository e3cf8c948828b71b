"""Products of float32 matrices, by faster ways than PyTorch's own on a CPU."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

Four = tuple[Any, Any, Any, Any]

_WORTH_A_CALL = 2**20  # multiplications


def product(first: Tensor, second: Tensor) -> Tensor:
    """`first @ second`, where `second` is one matrix. Autograd reaches `first` alone."""
    if first.is_cpu and first.numel() * second.shape[1] >= _WORTH_A_CALL and torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return _OneDnn.apply(first, second)
    return first @ second


def crossed(first: Tensor, second: Tensor) -> Tensor:
    """`first.T @ second`. oneDNN copies a transposed first factor, so that is the narrower one."""
    return product(first.T, second) if first.shape[1] <= second.shape[1] else product(second.T, first).T


def gram(stack: Tensor) -> Tensor:
    """`stack @ stack.mT`. The libraries do twice the work that symmetry leaves, and are slow at so few rows."""
    if not stack.is_cpu:
        return stack @ stack.mT
    return torch.from_numpy(_gram(stack.contiguous().numpy()))


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _gram(stack: np.ndarray) -> np.ndarray:
    """Four rows by four, whose sums stay in registers. A tile at the edge repeats the last row."""
    count, size, width = stack.shape
    result, zero = np.empty((count, size, size), np.float32), np.float32(0)
    for number in range(count):
        matrix = stack[number]
        for top in range(0, size, 4):
            for left in range(0, top + 1, 4):
                rows, columns = _four_from(top, size), _four_from(left, size)
                first = second = third = fourth = (zero, zero, zero, zero)
                for place in range(width):
                    down, across = _picked(matrix, rows, place), _picked(matrix, columns, place)
                    first, second = _plus(first, down[0], across), _plus(second, down[1], across)
                    third, fourth = _plus(third, down[2], across), _plus(fourth, down[3], across)
                for row, sums in zip(rows, (first, second, third, fourth)):  # noqa: B905
                    for column, value in zip(columns, sums):  # noqa: B905
                        result[number, row, column] = result[number, column, row] = value
    return result


@njit(inline="always")
def _four_from(first: int, size: int) -> Four:
    last = np.uint32(size - 1)
    return (
        np.uint32(first),
        min(np.uint32(first + 1), last),
        min(np.uint32(first + 2), last),
        min(np.uint32(first + 3), last),
    )


@njit(inline="always")
def _picked(matrix: np.ndarray, rows: Four, place: int) -> Four:
    return matrix[rows[0], place], matrix[rows[1], place], matrix[rows[2], place], matrix[rows[3], place]


@njit(inline="always")
def _plus(sums: Four, factor: float, values: Four) -> Four:
    return (
        sums[0] + factor * values[0],
        sums[1] + factor * values[1],
        sums[2] + factor * values[2],
        sums[3] + factor * values[3],
    )


class _OneDnn(torch.autograd.Function):
    """oneDNN, as PyTorch's compiler calls it for a linear layer. On AMD it is twice as fast as the default, MKL."""

    @staticmethod
    def forward(context: Any, first: Tensor, second: Tensor) -> Tensor:
        context.second = second
        return torch.ops.mkldnn._linear_pointwise(first, second.T, None, "none", [], "")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return product(gradient, context.second.T), None
