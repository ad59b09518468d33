"""A Cholesky factor that gains and loses a column at a time. Its lower triangle is stored by rows."""

from __future__ import annotations

import numpy as np

from lineal.moments import Floats
from lineal.moments.jit import compiles_as, jitable
from lineal.moments.machine import add_product, multiply_add


def _row_dot_loop(matrix: Floats, i: int, vector: Floats, count: int) -> float:
    total = 0.0
    for k in range(count):
        total = add_product(total, matrix[i, k], vector[k])
    return total


@compiles_as(_row_dot_loop)
def row_dot(matrix: Floats, i: int, vector: Floats, count: int) -> float:
    """The start of row `i` times the start of the vector."""
    return float(matrix[i, :count].dot(vector[:count]))


def _add_row_loop(matrix: Floats, i: int, scale: float, vector: Floats, count: int) -> None:
    for k in range(count):
        vector[k] = multiply_add(scale, matrix[i, k], vector[k])


@compiles_as(_add_row_loop)
def add_row(matrix: Floats, i: int, scale: float, vector: Floats, count: int) -> None:
    """Add a multiple of the start of row `i` to the vector."""
    vector[:count] += scale * matrix[i, :count]


@jitable
def forward(lower: Floats, size: int, vector: Floats) -> None:
    """Solve L x = vector in place."""
    for i in range(size):
        vector[i] = (vector[i] - row_dot(lower, i, vector, i)) / lower[i, i]


@jitable
def backward(lower: Floats, size: int, vector: Floats) -> None:
    """Solve L'x = vector in place."""
    for i in range(size - 1, -1, -1):
        vector[i] /= lower[i, i]
        add_row(lower, i, -vector[i], vector, i)


@jitable
def remove(lower: Floats, size: int, place: int) -> None:
    """Take out one row and column, restoring the triangle by Givens rotations (Golub and Van Loan, 6.5)."""
    turns = np.empty((size, 2))
    for i in range(place, size - 1):
        for k in range(place):
            lower[i, k] = lower[i + 1, k]
        carried = lower[i + 1, place]
        for k in range(np.uint64(place), np.uint64(i)):
            value = lower[i + 1, k + np.uint64(1)]
            lower[i, k] = turns[k, 0] * carried + turns[k, 1] * value
            carried = multiply_add(-turns[k, 1], carried, turns[k, 0] * value)
        value = lower[i + 1, i + 1]
        lower[i, i] = np.sqrt(carried * carried + value * value)
        turns[i, 0], turns[i, 1] = carried / lower[i, i], value / lower[i, i]
