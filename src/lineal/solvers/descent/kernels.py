"""The loops over rows: the steps of stochastic and mini-batch descent, and the gradient of a block.

A row is read where it lies. Its dense columns, and the sparse ones that are often filled, go to a buffer with the
constant first. The other sparse columns cost only where they are not zero.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from lineal.moments import Columns, Floats, Ints
from lineal.moments.jit import Kernel, jitable
from lineal.moments.machine import add_product, load32, load64, prefetch
from lineal.solvers.descent.scaling import soft

P = ParamSpec("P")
R = TypeVar("R")

THETA, PACE, DRIFT, RIDGE, LASSO, SHRUNK, CUT = range(7)
"""The rows of the table that `take_steps` works on. The last two say how far a rare column's penalty has got."""

_AHEAD = 12
_VECTOR = 16
"""From this length sums are vectorised, which changes their rounding."""
_CELL_SECONDS = 1.5e-6


class Slab(NamedTuple):
    """Rows as the kernels see them. It is valid while the columns that it was made from live."""

    spans: Ints
    """For each dense part its address, two strides, item size and width. The last is the response."""
    weights: Floats
    indptr: Ints
    indices: Ints
    values: Floats


class Frame(NamedTuple):
    """How a row becomes the buffer: (x - centre) * factor, and then times `mixing` if there is one."""

    centre: Floats
    factor: Floats
    mixing: Floats


class Dials(NamedTuple):
    """The constants of a step."""

    batch: int
    unit: float
    """The reciprocal of the mean weight."""
    corrects: bool
    """Whether theta is a correction to a point whose gradient is `DRIFT`, so that the response plays no part."""
    l1: float
    l2: float
    """For the rare columns, which are penalised when next needed."""


def spans_of(columns: Columns) -> Ints:
    """Where the dense parts of a slab lie."""
    cells = [(p.ctypes.data, p.strides[0], p.strides[-1], p.itemsize, p[:1].size) for p in columns.parts]
    return np.array(cells, np.int64)


def quickest(kernel: Kernel[P, R], width: int, cells: float) -> Callable[P, R]:
    """The interpreter for small work, provided that it rounds as the compiled kernel does, so that runs repeat."""
    return kernel.sized(cells * _CELL_SECONDS) if width < _VECTOR else kernel.compiled()


@jitable
def dot(matrix: Floats, i: int, vector: Floats) -> float:
    """A row of the matrix, as far as the vector goes, times the vector."""
    total = 0.0
    if len(vector) < _VECTOR:
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
    else:
        for j in range(len(vector)):
            total = add_product(total, matrix[i, j], vector[j])
    return total


@jitable
def _length(table: Floats, z: Floats) -> float:
    """The squared length of the buffer, each column counted at its pace."""
    total = 0.0
    if len(z) < _VECTOR:
        for j in range(len(z)):
            total += table[PACE, j] * z[j] * z[j]
    else:
        for j in range(len(z)):
            total = add_product(total, table[PACE, j] * z[j], z[j])
    return total


@jitable
def _read(spans: Ints, i: int, centre: Floats, factor: Floats, z: Floats) -> None:
    """Fill the buffer after the constant, as if the row's sparse columns were zero."""
    at = 1
    for s in range(len(spans) - 1):
        address, step, count = spans[s, 0] + i * spans[s, 1], spans[s, 2], spans[s, 4]
        if spans[s, 3] == 8 and step == 8:
            for j in range(count):
                k = np.uint64(at + j)
                z[k] = (load64(address, 8 * j) - centre[k]) * factor[k]
        else:
            for j in range(count):
                k, wide = np.uint64(at + j), spans[s, 3] == 8
                z[k] = ((load64(address, step * j) if wide else load32(address, step * j)) - centre[k]) * factor[k]
        at += count
    for j in range(at, len(z)):
        z[j] = -centre[j] * factor[j]


@jitable
def _response(spans: Ints, i: int) -> float:
    address, offset = spans[-1, 0], i * spans[-1, 1]
    return load64(address, offset) if spans[-1, 3] == 8 else load32(address, offset)


@jitable
def _fetch(spans: Ints, parts: int, i: int) -> None:
    """Start reading a row that is needed soon. In a random order, waiting for memory is most of a step."""
    for s in range(parts):
        address, step, count = spans[s, 0] + i * spans[s, 1], spans[s, 2], spans[s, 4]
        if 0 < step <= 8:
            offset, end = 0, min(count * step, 1024)
            while offset < end:
                prefetch(address + offset)
                offset += 64
            prefetch(address + end - 1)
        else:
            for j in range(count):
                prefetch(address + j * step)


@jitable
def _fetch_item(vector: NDArray[Any], i: int) -> None:
    address: Any = np.int64(vector.ctypes.data) + 8 * np.int64(i)
    prefetch(address)


@jitable
def _catch_up(table: Floats, j: int, shrunk: float, cut: float) -> None:
    """Apply the penalty of all the steps since this column was last needed (Langford, Li and Zhang 2009)."""
    table[THETA, j] = shrunk * soft(table[THETA, j] / table[SHRUNK, j], cut - table[CUT, j])
    table[SHRUNK, j], table[CUT, j] = shrunk, cut


@jitable
def _catch_up_all(table: Floats, first: int, shrunk: float, cut: float) -> None:
    for j in range(first, table.shape[1]):
        _catch_up(table, j, shrunk, cut)
        table[SHRUNK, j], table[CUT, j] = 1.0, 0.0


@Kernel
def take_steps(slab: Slab, order: NDArray[Any], rates: Floats, frame: Frame, dials: Dials, table: Floats) -> float:
    """For each batch, theta <- soft(theta - rate * pace * (gradient + drift + ridge * theta), rate * lasso).

    Returns the largest weighted squared length of a row. This is one function because calls would cost more than
    the step itself.
    """
    spans, weights, indptr, indices, values = slab
    centre, factor, mixing = frame
    size, sparse, mixed = len(centre), len(indptr) > 0, len(mixing) > 0
    x, gradient, residuals = factor.copy(), np.zeros(size), np.empty(min(dials.batch, len(order)))
    z = np.empty(size) if mixed else x
    lazy, shrunk, cut, longest = size < table.shape[1] and dials.l1 + dials.l2 > 0, 1.0, 0.0, 0.0
    for step in range(len(rates)):
        first = step * dials.batch
        count = min(dials.batch, len(order) - first)
        rate, residual = rates[step], 0.0
        each = rate / count
        for r in range(count):
            if first + r + _AHEAD < len(order):
                soon = order[first + r + _AHEAD]
                _fetch(spans, len(spans) - dials.corrects, soon)
                if len(weights):
                    _fetch_item(weights, soon)
                if sparse:
                    _fetch_item(indptr, soon)
                    entry = indptr[order[first + r + _AHEAD // 2]]
                    _fetch_item(indices, entry)
                    _fetch_item(values, entry)
            if r:  # The last row of a batch joins the gradient in the update below.
                for j in range(size):
                    gradient[j] += residual * z[j]
            i = order[first + r]
            _read(spans, i, centre, factor, x)
            residual, length = 0.0 if dials.corrects else -_response(spans, i), 0.0
            if sparse:
                for a in range(indptr[i], indptr[i + 1]):
                    j = indices[a]
                    if j < size:
                        x[j] += values[a]
                    else:
                        if lazy:
                            _catch_up(table, j, shrunk, cut)
                        residual += table[THETA, j] * values[a]
                        length += table[PACE, j] * values[a] * values[a]
            if mixed:
                for j in range(size):
                    z[j] = dot(mixing, j, x)
            weight = weights[i] * dials.unit if len(weights) else dials.unit
            length = weight * (length + _length(table, z))
            longest = max(longest, length)
            if dials.corrects:  # An implicit step, which no row can make overshoot (Toulis and Airoldi 2017).
                weight /= 1.0 + each * length
            residual = (residual + dot(table, THETA, z)) * (weight / count)
            residuals[r] = residual
        for j in range(size):
            slope = residual * z[j] + (gradient[j] + table[DRIFT, j] + table[RIDGE, j] * table[THETA, j])
            table[THETA, j] -= rate * table[PACE, j] * slope
            gradient[j] = 0.0
        if dials.l1 > 0:
            for j in range(size):
                table[THETA, j] = soft(table[THETA, j], rate * table[LASSO, j])
        if size < table.shape[1]:
            kept = 1.0 - rate * dials.l2
            kept = kept if kept != 0.0 else 1e-100
            for r in range(count):
                i, push = order[first + r], residuals[r] * rate / kept
                for a in range(indptr[i], indptr[i + 1]):
                    j = indices[a]
                    if j >= size:
                        steady = table[DRIFT, j] + table[RIDGE, j] * table[THETA, j] if dials.corrects else 0.0
                        table[THETA, j] -= table[PACE, j] * (push * values[a] + each * steady)
            if lazy:
                shrunk *= kept
                cut += rate * dials.l1 / abs(shrunk)
                if not 1e-50 < abs(shrunk) < 1e50:
                    _catch_up_all(table, size, shrunk, cut)
                    shrunk, cut = 1.0, 0.0
    if lazy:
        _catch_up_all(table, size, shrunk, cut)
    return longest


@Kernel
def add_gradient(
    slab: Slab, rows: Ints, height: int, centre: Floats, line: Floats, response: float, gradient: Floats
) -> float:
    """Add the sum of w r [1, dense - centre, sparse] to the gradient, and return the sum of w r^2.

    The residual r is that row times `line[0]`, less `response` times (y - `centre[0]`).
    """
    spans, weights, indptr, indices, values = slab
    size, squares = len(centre), 0.0
    z, ones = np.ones(size), np.ones(size)
    for r in range(height):
        i = rows[r] if len(rows) else r
        _read(spans, i, centre, ones, z)
        residual = dot(line, 0, z) - response * (_response(spans, i) - centre[0])
        entries = range(indptr[r], indptr[r + 1]) if len(indptr) else range(0)
        for a in entries:
            residual += line[0, size + indices[a]] * values[a]
        weighted = residual * weights[r] if len(weights) else residual
        squares += weighted * residual
        for j in range(size):
            gradient[j] += weighted * z[j]
        for a in entries:
            gradient[size + indices[a]] += weighted * values[a]
    return squares


def slab_of(dense: Columns, weights: Floats | None, indptr: Ints, indices: Ints, values: Floats) -> Slab:
    """A slab whose arrays have the one type that the kernels are compiled for."""
    weights = np.empty(0) if weights is None else weights
    return Slab(
        spans_of(dense),
        np.require(weights, np.float64, ["C", "W"]),
        np.require(indptr, np.int64, ["C", "W"]),
        np.require(indices, np.int64, ["C", "W"]),
        np.require(values, np.float64, ["C", "W"]),
    )
