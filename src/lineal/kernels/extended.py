"""Double-double arithmetic: a number is an unevaluated sum `hi + lo`, good to about 31 digits.

Every function runs on scalars or NumPy arrays, and compiles inside kernels. An extended array keeps its two
parts along a leading axis of length 2. The algorithms are those of Dekker (1971) and Knuth (TAOCP 4.2.2).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lineal.kernels.compiling import Kernel, compiles_as, jitable
from lineal.kernels.machine import add_any_order, multiply_add, product_error, run_length

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Pair: TypeAlias = tuple[Any, Any]


@jitable
def two_sum(a: Any, b: Any) -> Pair:
    """a + b, exactly."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@jitable
def add(a: Pair, b: Pair) -> Pair:
    """a + b."""
    total, error = two_sum(a[0], b[0])
    error = error + (a[1] + b[1])
    hi = total + error
    return hi, error - (hi - total)


@jitable
def subtract(a: Pair, b: Pair) -> Pair:
    """a - b."""
    return add(a, (-b[0], -b[1]))


@jitable
def multiply(a: Pair, b: Pair) -> Pair:
    """a * b. The low part may exceed half an ulp of the high one; `add` mends that."""
    product = a[0] * b[0]
    return product, product_error(a[0], b[0], product) + (a[0] * b[1] + a[1] * b[0])


@jitable
def divide(a: Pair, b: Pair) -> Pair:
    """a / b."""
    first = a[0] / b[0]
    rest = subtract(a, multiply(b, (first, 0.0)))
    return two_sum(first, rest[0] / b[0])


@jitable
def square_root(a: Pair) -> Pair:
    """The square root of a positive number."""
    first = np.sqrt(a[0])
    return two_sum(first, (a[1] - product_error(first, first, a[0])) / (2.0 * first))


@jitable
def entry(matrix: Floats, i: int, j: int) -> Pair:
    """One number of an extended matrix."""
    return matrix[0, i, j], matrix[1, i, j]


@jitable
def store(matrix: Floats, i: int, j: int, value: Pair) -> None:
    """Set one number of an extended matrix."""
    matrix[0, i, j] = value[0]
    matrix[1, i, j] = value[1]


@jitable
def _split_product(a: Pair, b: Pair, anchor: float) -> Pair:
    """a * b as a multiple of the anchor's ulp, and the remainder."""
    coarse = multiply_add(a[0], b[0], anchor) - anchor
    return coarse, multiply_add(a[0], b[1], multiply_add(a[1], b[0], product_error(a[0], b[0], coarse)))


def _exact_dot_loop(a: Floats, i: int, b: Floats, j: int, start: int, stop: int, bound: float) -> Pair:
    coarse = fine = 0.0
    while start < stop:
        run, end = 0.0, min(start + run_length(), stop)
        for k in range(np.uint64(start), np.uint64(end)):  # Unsigned, or a check for negatives stops vectorising.
            part = _split_product(entry(a, i, k), entry(b, j, k), 2.5 * bound)
            coarse = add_any_order(coarse, part[0])
            run = add_any_order(run, part[1])
        start, fine = end, fine + run
    return two_sum(coarse, fine)


@compiles_as(_exact_dot_loop)
def exact_dot(a: Floats, i: int, b: Floats, j: int, start: int, stop: int, bound: float) -> Pair:
    """Row `i` of extended `a` times row `j` of extended `b`, over the columns from `start` to `stop`.

    `bound` is at least the sum of the products' magnitudes. Rounding each product to one grid makes the sum of
    the rounded parts exact in any order (Rump, Ogita and Oishi 2008), so the loop vectorises.
    """
    left, right = a[:, i, start:stop], b[:, j, start:stop]
    coarse, fine = _split_product((left[0], left[1]), (right[0], right[1]), 2.5 * bound)
    return two_sum(coarse.sum(), fine.sum())


def _row_norm_loop(a: Floats, i: int, stop: int) -> float:
    total = 0.0
    for k in range(stop):
        total = add_any_order(total, a[0, i, k] * a[0, i, k])
    return float(np.sqrt(total))


@compiles_as(_row_norm_loop)
def row_norm(a: Floats, i: int, stop: int) -> float:
    """The length of the first `stop` numbers in row `i`."""
    return float(np.sqrt(a[0, i, :stop] @ a[0, i, :stop]))


@Kernel
def _products(a: Floats, b: Floats, out: Floats) -> None:
    for i in range(a.shape[1]):
        for j in range(b.shape[1]):
            store(out, i, j, exact_dot(a, i, b, j, 0, a.shape[2], out[0, i, j]))


def products(a: Floats, b: Floats) -> Floats:
    """The extended matrix `a @ b.T`, for extended matrices with rows of one length."""
    out = extend(np.abs(a[0]) @ np.abs(b[0]).T)
    _products.sized(out[0].size)(np.ascontiguousarray(a), np.ascontiguousarray(b), out)
    return out


def extend(values: Floats) -> Floats:
    """The same numbers as an extended array."""
    out = np.zeros((2, *np.shape(values)))
    out[0] = values
    return out


@Kernel
def _scale(a: Floats, b: Floats) -> None:
    for k in range(len(b)):
        store(a, 0, k, multiply(entry(a, 0, k), (b[k], 0.0)))


def _scale_at_once(a: Floats, b: Floats) -> None:
    a[:, 0] = multiply((a[0, 0], a[1, 0]), (b, 0.0))


def product(vectors: Sequence[Floats]) -> Floats:
    """The extended product of some vectors, element by element."""
    out = extend(vectors[0][None])
    for values in vectors[1:]:
        _scale.sized(len(values) / 1000, _scale_at_once)(out, np.require(values, np.float64, ["C", "W"]))
    return out[:, 0]
