"""A person's own bias and factors, from their ratings and the item table, and the gradient that follows.

The table has a row of (bias, factors...) for each item. A person is (bias, factors...) too, with a normal prior
whose precision, relative to the noise in a rating, is `ridge`. Where ratings differ in weight, `roots` has the root of
each one's, and otherwise it is empty.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from hushrec.data.histories import Histories

_compiled = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
_in_llvm: Callable[[Callable[..., object]], Callable[..., None]] = intrinsic  # callers leave out the first argument

# Beside the gradient, two columns measure how much weight each item got: for its bias, and for its factors.
MASS_PART, FACTOR_MASS_PART = 0.3, 0.05
_OUTLIER = 2.5  # residuals are cut at this many spreads
_PRIOR_RATINGS = 5.0  # a person's own spread starts from this many ratings at everyone's
_LANES = 8  # rows of working tables are padded to a multiple of this
_ROWS_IN_FLOAT32 = 256  # more would add up rounding errors


def roots_of(rated: Histories) -> NDArray[np.float32]:
    return np.zeros(0, np.float32) if rated.levels is None else np.sqrt(rated.weights())


@_compiled
def fold_in(
    starts: np.ndarray, items: np.ndarray, ratings: np.ndarray, roots: np.ndarray, table: np.ndarray, ridge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each person's bias, and the residual of each rating times its weight."""
    width, biases, residuals = table.shape[1], np.empty(len(starts) - 1, np.float32), np.empty(len(items), np.float32)
    design, square, inverse = _room(starts, width)
    for number in range(len(biases)):
        first, count = starts[number], starts[number + 1] - starts[number]
        _solve(items, ratings, roots, first, count, table, ridge, design, square, inverse)
        biases[number] = inverse[0, width]
        for row in range(count):
            residuals[first + row] = design[row, width] * design[row, 0]
    return biases, residuals


@_compiled
def gradients(
    starts: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
    roots: np.ndarray,
    table: np.ndarray,
    ridge: np.ndarray,
    weights: np.ndarray,
    whitening: np.ndarray,
    spread: float,
    doubt: float,
    usual_length: float,
    least_weight: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row of (gradient, two masses) for each rating; and each person's whitened factors and their spreads.

    The gradient is that of the likelihood with the person's factors integrated out: `doubt` times the pull
    that comes only from having fitted those factors to these same ratings is taken off. A person's rows are
    divided by their length, or by what is usual for their weights if that is more.
    """
    people, width, limit = len(starts) - 1, table.shape[1], np.float32(_OUTLIER * spread)
    cells = np.empty((len(items), width + 2), np.float32)
    factors, spreads = np.zeros((people, width - 1), np.float32), np.zeros((people, 4), np.float32)
    design, square, inverse = _room(starts, width)
    pulls, to_pulls, _ = _room(starts, width)  # a row of the design times `to_pulls` is its gradient
    to_pulls[width, 0] = 1
    for number in range(people):
        first, count = starts[number], starts[number + 1] - starts[number]
        if count == 0:
            continue
        squares = _solve(items, ratings, roots, first, count, table, ridge, design, square, inverse)

        freedom, factor_mass, heft = float(count - width), 0.0, 0.0
        for row in range(count):
            heft += design[row, 0] * design[row, 0]
        for axis in range(width):
            freedom += inverse[axis, axis] * ridge[axis]
        freedom *= heft / count
        variance = (squares + _PRIOR_RATINGS * spread**2) / (freedom + _PRIOR_RATINGS)
        if count > 1:
            own_variance = min(squares / max(freedom, 1e-3), 1.0)
            spreads[number, 0], spreads[number, 1], spreads[number, 3] = np.sqrt(own_variance), 0.5, own_variance
        spreads[number, 2] = min(np.sqrt(inverse[0, width] ** 2 + variance * inverse[0, 0]), 1.0)
        for axis in range(1, width):
            factors[number, axis - 1] = to_pulls[width, axis] = inverse[axis, width] * whitening[axis]
            factor_mass += factors[number, axis - 1] ** 2 / (width - 1)
            overfit = -doubt * variance * whitening[axis]
            for other in range(width):
                to_pulls[other, axis] = overfit * inverse[axis, other]

        weight_squares, pull_squares = 0.0, 0.0
        for row in range(count):
            design[row, width] = min(max(design[row, width], -limit * design[row, 0]), limit * design[row, 0])
        _clear(pulls, count)
        for other in range(width + 1):
            for row in range(count):
                # A rating of less weight has been fitted less.
                heed = design[row, 0] * design[row, 0] if other < width else np.float32(1)
                _add_scaled(pulls, row, heed * design[row, other], to_pulls, other)
        for row in range(count):
            weight, own = weights[np.uint32(items[np.uint64(first + row)])] * design[row, 0], np.float32(0)
            for axis in range(width):
                own += pulls[row, axis] * pulls[row, axis]
            weight_squares += (weight * design[row, 0]) ** 2
            pull_squares += weight * weight * own

        mass, factor_mass = MASS_PART * usual_length, FACTOR_MASS_PART * usual_length * factor_mass
        length = np.sqrt(pull_squares + weight_squares * (mass**2 + factor_mass**2))
        scale = np.float32(1 / max(length, usual_length * np.sqrt(max(weight_squares, least_weight))))
        for row in range(count):
            cell = np.uint64(first + row)
            weight = weights[np.uint32(items[cell])] * scale * design[row, 0]
            for axis in range(width):
                cells[cell, axis] = pulls[row, axis] * weight
            weight *= design[row, 0]
            cells[cell, width], cells[cell, width + 1] = weight * mass, weight * factor_mass
    return cells, factors, spreads


@_compiled
def _room(starts: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Zeros, with a column past the `width`: a row for each rating of the longest history, and two squares."""
    longest, padded = 0, (width // _LANES + 1) * _LANES
    for number in range(len(starts) - 1):
        longest = max(longest, starts[number + 1] - starts[number])
    rows, square = np.zeros((longest, padded), np.float32), np.zeros((width + 1, padded), np.float32)
    return rows, square, np.zeros((width + 1, padded), np.float64)


@_compiled
def _solve(
    items: np.ndarray,
    ratings: np.ndarray,
    roots: np.ndarray,
    first: int,
    count: int,
    table: np.ndarray,
    ridge: np.ndarray,
    design: np.ndarray,
    square: np.ndarray,
    inverse: np.ndarray,
) -> float:
    """Ridge regression on so many rows. It returns the sum of squared residuals.

    A row of `design` becomes (1, the item's factors..., the residual), times its root. `inverse` becomes that of the
    normal matrix, and beside it the person.
    """
    width = table.shape[1]
    for row in range(count):
        item = np.uint32(items[np.uint64(first + row)])
        for axis in range(width):
            design[row, axis] = table[item, axis]
        design[row, 0], design[row, width] = 1, ratings[np.uint64(first + row)] - table[item, 0]
    for row in range(count if len(roots) else 0):
        for axis in range(width + 1):
            design[row, axis] *= roots[first + row]
    _clear(inverse, width)
    for start in range(0, count, _ROWS_IN_FLOAT32):
        _clear(square, width)
        for row in range(np.uint64(start), np.uint64(min(start + _ROWS_IN_FLOAT32, count))):
            for axis in range(width):
                _add_scaled(square, axis, design[row, axis], design, row)
        totals, part = inverse.ravel(), square.ravel()
        for place in range(width * square.shape[1]):
            totals[place] += part[place]
    for axis in range(width):
        inverse[axis, axis] += ridge[axis]

    # Gauss-Jordan in place; a positive definite matrix needs no pivoting. LAPACK's order of sums is not fixed.
    for pivot in range(width):
        scale = 1 / inverse[pivot, pivot]
        for column in range(inverse.shape[1]):
            inverse[width, column] = inverse[pivot, column] * scale
        inverse[width, pivot] = 1 + scale  # so that the pivot's column needs no step of its own
        for row in range(width):
            _add_scaled(inverse, row, (row == pivot) - inverse[row, pivot], inverse, width)
        inverse[pivot, pivot] = scale

    squares = 0.0
    for axis in range(width):
        square[0, axis] = inverse[axis, width]
    for row in range(count):
        residual = design[row, width]
        for axis in range(width):
            residual -= design[row, axis] * square[0, axis]
        design[row, width], squares = residual, squares + residual * residual
    return squares


@njit(cache=True, nogil=True, inline="always")
def _clear(table: np.ndarray, rows: int) -> None:
    flat = table.ravel()
    for place in range(rows * table.shape[1]):
        flat[place] = 0


@_in_llvm
def _add_scaled(_: Any, target: Any, row: Any, factor: Any, source: Any, other: Any) -> Any:
    """`target[row] += factor * source[other]`, for padded tables of one type and width.

    It is written in vectors because the compiler's own loops pay off only on rows that are several times longer.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tables = [context.make_array(target)(context, builder, arguments[place]) for place in (0, 3)]
        lanes = _LANES * 32 // target.dtype.bitwidth
        vector, width = ir.VectorType(arguments[2].type, lanes), builder.extract_value(tables[0].shape, 1)
        starts = [builder.gep(t.data, [builder.mul(arguments[p], width)]) for t, p in zip(tables, (1, 4), strict=True)]
        factors = vector(ir.Undefined)
        for lane in range(lanes):
            factors = builder.insert_element(factors, arguments[2], ir.IntType(32)(lane))
        with cgutils.for_range_slice(builder, width.type(0), width, width.type(lanes)) as (column, _):
            ours, theirs = (builder.bitcast(builder.gep(start, [column]), vector.as_pointer()) for start in starts)
            product = builder.fmul(factors, builder.load(theirs, align=4), flags=["contract"])
            builder.store(builder.fadd(builder.load(ours, align=4), product, flags=["contract"]), ours, align=4)

    return types.void(target, types.intp, target.dtype, target, types.intp), generate
