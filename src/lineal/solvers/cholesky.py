"""Factor cross-products column by column, and judge which columns depend on earlier ones.

Both factorisations fill the same two arrays, for the columns [1, X - shift, y - shift]:

- `basis`, extended and upper triangular. A kept column holds the combination of columns up to it that has
  length 1 and is orthogonal to the earlier ones. An aliased column, and the response's, holds the combination
  that gives its residual: minus the regression coefficients, then 1.
- `record`, with a row each for `EFFECT`, `PIVOT` and `EXPOSURE`.
"""

from __future__ import annotations

import numpy as np

from lineal.kernels import Floats, jitable
from lineal.kernels.extended import divide, entry, exact_dot, multiply, square_root, store, subtract

EFFECT = 0
"""The response's component along each kept column of the basis."""
PIVOT = 1
"""Each column's sum of squared residuals on the earlier ones; zero where that is only rounding noise."""
EXPOSURE = 2
"""How much a relative error in the cross-products is amplified in that pivot."""

SUM_NOISE = 2.0**-86
"""The most that rounding can put into an extended cross-product, relatively, in any order of summing.

`exact_dot` adds a tile's 256 remainders of up to 2^-52 in float64, which costs up to 256^2 / 2 * 2^-105 when they
are all alike, as in a column of few values. Summing about a guess at the mean can multiply that by 16.
"""
EXACT_FIT_NOISE = 2.0**-51
"""Relative noise in the inputs below which a fit counts as exact."""


@jitable
def _floor(basis: Floats, j: int, gram: Floats, sizes: Floats, noise: Floats) -> tuple[float, float]:
    """The pivot that rounding alone could give column `j`, and the sum of squares that cancels in it."""
    response = j == len(sizes) - 1
    floor = cancelled = 0.0
    for i in range(j + 1):
        factor = basis[0, i, j]
        cancelled += factor * gram[0, i, i] * factor
        floor += (factor * sizes[i] * (EXACT_FIT_NOISE if response else noise[i])) ** 2
    return floor + SUM_NOISE * cancelled, cancelled


@jitable
def factor_exactly(
    gram: Floats, sizes: Floats, noise: Floats, first: int, n_obs: int, basis: Floats, record: Floats
) -> None:
    """Cholesky in extended precision, from column `first` on.

    `sizes` are the columns' uncentred lengths and `noise` their relative rounding errors. A column is aliased
    when its residual is no longer than that noise, passed through its regression on the earlier columns, could
    make it. Both sides scale alike, so units do not matter.
    """
    size, rank = gram.shape[1], 0
    lower = np.zeros((2, size, size))
    lengths = np.zeros(size)  # Squared, of the rows of `basis` over the kept columns.
    for j in range(first, size):
        length = np.sqrt(abs(gram[0, j, j]))
        for i in range(first, j):
            if record[PIVOT, i] > 0.0:
                known = exact_dot(lower, j, lower, i, 0, i, length * np.sqrt(gram[0, i, i]))
                store(lower, j, i, multiply(subtract(entry(gram, j, i), known), entry(basis, i, i)))
        pivot = subtract(entry(gram, j, j), exact_dot(lower, j, lower, j, 0, j, length * length))
        for i in range(first, j):
            if record[PIVOT, i] > 0.0:
                slope = exact_dot(basis, i, lower, j, i, j, length * np.sqrt(lengths[i]))
                store(basis, i, j, (-slope[0], -slope[1]))
        basis[0, j, j] = 1.0
        floor, cancelled = _floor(basis, j, gram, sizes, noise)
        record[EXPOSURE, j] = cancelled / max(pivot[0], floor) if cancelled > 0.0 else 1.0
        if pivot[0] > floor and rank < n_obs:
            record[PIVOT, j] = pivot[0]
            rank += 1
            if j < size - 1:
                scale = divide((1.0, 0.0), square_root(pivot))
                for i in range(first, j + 1):
                    store(basis, i, j, multiply(entry(basis, i, j), scale))
                    lengths[i] += basis[0, i, j] ** 2
    for i in range(size - 1):
        record[EFFECT, i] = lower[0, size - 1, i] + lower[1, size - 1, i]


def factor_plainly(
    gram: Floats, sizes: Floats, noise: Floats, first: int, limits: Floats, basis: Floats, record: Floats
) -> bool:
    """Cholesky by LAPACK in float64. Fills nothing and returns False unless every exposure is within its limit."""
    from scipy.linalg import lapack

    upper, failed = lapack.dpotrf(gram[0, first:, first:].T)
    if failed:
        return False
    effects, pivots = upper[:-1, -1].copy(), np.diag(upper) ** 2
    inverse, failed = lapack.dtrtri(upper, overwrite_c=True)
    with np.errstate(all="ignore"):
        squares = inverse * inverse
        exposure, floor = np.array([np.diag(gram[0]), (sizes * noise) ** 2])[:, first:] @ squares
    if failed or not ((exposure <= limits[first:]).all() and (floor < 1.0).all()):
        return False
    inverse[:, -1] /= inverse[-1, -1]
    basis[0, first:, first:] = inverse
    record[EFFECT, first:-1], record[PIVOT, first:], record[EXPOSURE, first:] = effects, pivots, exposure
    return True
