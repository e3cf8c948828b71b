"""A person's own bias and factors, from their ratings and the item table, and the gradient that follows.

The table has a row of (bias, factors...) for each item. A person is (bias, factors...) too, with a normal prior
whose precision, relative to the noise in a rating, is `ridge`.
"""

import numpy as np
from numba import njit

_compiled = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")

# Beside the gradient, two columns measure how much weight each item got: for its bias, and for its factors.
MASS_PART, FACTOR_MASS_PART = 0.3, 0.05
_OUTLIER = 2.5  # residuals are cut at this many spreads
_PRIOR_RATINGS = 5.0  # a person's own spread starts from this many ratings at everyone's


@_compiled
def fold_in(
    starts: np.ndarray, items: np.ndarray, ratings: np.ndarray, table: np.ndarray, ridge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each person's bias, and the residual of each rating."""
    width, biases, residuals = table.shape[1], np.zeros(len(starts) - 1, np.float32), ratings.copy()
    inverse, person = np.empty((width, width)), np.empty(width, np.float32)
    for number in range(len(biases)):
        own = slice(starts[number], starts[number + 1])
        _solve(_design(items[own], residuals[own], table), residuals[own], ridge, inverse, person)
        biases[number] = person[0]
    return biases, residuals


@_compiled
def gradients(
    starts: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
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
    people, width = len(starts) - 1, table.shape[1]
    cells, residuals = np.empty((len(items), width + 2), np.float32), ratings.copy()
    factors, spreads = np.zeros((people, width - 1), np.float32), np.zeros((people, 4), np.float32)
    inverse, person = np.empty((width, width)), np.empty(width, np.float32)
    for number in range(people):
        own = slice(starts[number], starts[number + 1])
        own_items, errors, own_cells = items[own], residuals[own], cells[own]
        count = len(own_items)
        if count == 0:
            continue
        design = _design(own_items, errors, table)
        _solve(design, errors, ridge, inverse, person)

        freedom, squares, factor_mass = float(count - width), _dot(errors, errors), 0.0
        for axis in range(width):
            freedom += inverse[axis, axis] * ridge[axis]
        variance = (squares + _PRIOR_RATINGS * spread**2) / (freedom + _PRIOR_RATINGS)
        if count > 1:
            own_variance = min(float(squares) / max(freedom, 1e-3), 1.0)
            spreads[number, 0], spreads[number, 1], spreads[number, 3] = np.sqrt(own_variance), 0.5, own_variance
        spreads[number, 2] = min(np.sqrt(person[0] ** 2 + variance * inverse[0, 0]), 1.0)
        for axis in range(1, width):
            factors[number, axis - 1] = person[axis] * whitening[axis]
            factor_mass += factors[number, axis - 1] ** 2 / (width - 1)

        pulls, weight, limit = np.empty((width, count), np.float32), np.empty(count, np.float32), _OUTLIER * spread
        for row in range(count):
            weight[row] = weights[np.uint32(own_items[row])]
            errors[row] = min(max(errors[row], -limit), limit)
            pulls[0, row] = weight[row] * errors[row]
        for axis in range(1, width):
            for row in range(count):
                pulls[axis, row] = errors[row] * person[axis]
            for other in range(width):
                overfit = np.float32(doubt * variance * inverse[axis, other])
                for row in range(count):
                    pulls[axis, row] -= overfit * design[other, row]
            for row in range(count):
                pulls[axis, row] *= weight[row] * whitening[axis]

        mass, factor_mass = MASS_PART * usual_length, FACTOR_MASS_PART * usual_length * factor_mass
        weight_squares = _dot(weight, weight)
        length = np.sqrt(_dot(pulls.ravel(), pulls.ravel()) + weight_squares * (mass**2 + factor_mass**2))
        scale = np.float32(1 / max(length, usual_length * np.sqrt(max(float(weight_squares), least_weight))))
        for row in range(count):
            for axis in range(width):
                own_cells[row, axis] = pulls[axis, row] * scale
            own_cells[row, width] = weight[row] * scale * mass
            own_cells[row, width + 1] = weight[row] * scale * factor_mass
    return cells, factors, spreads


@_compiled
def _design(items: np.ndarray, ratings: np.ndarray, table: np.ndarray) -> np.ndarray:
    """(1, factors...) of each item as columns, so that inner loops are long. Takes item biases off `ratings`."""
    design = np.empty((table.shape[1], len(items)), np.float32)
    for row in range(len(items)):
        item = np.uint32(items[row])
        ratings[row] -= table[item, 0]
        design[0, row] = 1
        for axis in range(1, table.shape[1]):
            design[axis, row] = table[item, axis]
    return design


@_compiled
def _solve(design: np.ndarray, ratings: np.ndarray, ridge: np.ndarray, inverse: np.ndarray, person: np.ndarray) -> None:
    """Ridge regression. Fills `person` and the `inverse` of the normal matrix; `ratings` become residuals."""
    width, count = design.shape
    for axis in range(width):
        for other in range(axis + 1):
            total = np.float32(0)
            for row in range(count):
                total += design[axis, row] * design[other, row]
            inverse[axis, other] = inverse[other, axis] = total
        inverse[axis, axis] += ridge[axis]
    _invert(inverse)
    person[:] = 0
    for axis in range(width):
        total = _dot(design[axis], ratings)
        for other in range(width):
            person[other] += inverse[axis, other] * total
    for axis in range(width):
        for row in range(count):
            ratings[row] -= person[axis] * design[axis, row]


@_compiled
def _invert(matrix: np.ndarray) -> None:
    """Gauss-Jordan in place; a positive definite matrix needs no pivoting. LAPACK's order of sums is not fixed."""
    size = len(matrix)
    pivot_row = np.empty(size)
    for pivot in range(size):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1.0
        for column in range(size):
            pivot_row[column] = matrix[pivot, column] * scale
        for row in range(size):
            factor, matrix[row, pivot] = matrix[row, pivot], 0.0
            for column in range(size):
                matrix[row, column] -= factor * pivot_row[column]
        for column in range(size):
            matrix[pivot, column] = pivot_row[column]


@_compiled
def _dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total
