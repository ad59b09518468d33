"""The loops over rows: the steps of stochastic and mini-batch descent, and the gradient of a block.

A row is read where it lies. Its dense columns, and the sparse ones that are often filled, go to a buffer with the
constant first. The other sparse columns cost only where they are not zero.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lineal.kernels import Floats, Ints, Kernel, jitable
from lineal.kernels.machine import LANES, add_product, get, load32, load64, prefetch, put, total
from lineal.moments import Columns
from lineal.solvers.descent.scaling import soft

THETA, PACE, DRIFT, RIDGE, LASSO, SHRUNK, CUT = range(7)
"""What `take_steps` keeps for each column. The last two say how far a rare column's penalty has got."""
_AHEAD = 16
_STAGED = 4
"""Rows are buffered this far ahead, because a vector cannot be loaded from stores that are still under way."""


class RowView(NamedTuple):
    """Rows as the kernels see them. It is valid while the columns that it was made from live."""

    spans: Ints
    """For each dense part its address, two strides, item size and width. The last is the response."""
    weights: Floats
    indptr: Ints
    indices: Ints
    values: Floats


class StepConstants(NamedTuple):
    """The constants of a step."""

    batch: int
    unit: float
    """The reciprocal of the mean weight."""
    corrects: bool
    """Whether theta is a correction to a point whose gradient is `DRIFT`, so that the response plays no part."""
    l1: float
    l2: float
    """For the rare columns, which are penalised when next needed."""


@jitable
def _dot(a: Floats, i: int, b: Floats, k: int) -> float:
    """A row of `a` times a padded row of `b`."""
    sums = get(a, (i, 0)) * get(b, (k, 0))
    for j in range(LANES, b.shape[1], LANES):
        sums = sums + get(a, (i, j)) * get(b, (k, j))
    return total(sums)


@jitable
def _read(spans: Ints, i: int, rows: Floats, k: int) -> None:
    """Copy the dense columns of row `i` to `rows[k]`, after the constant."""
    at = 1
    for s in range(len(spans) - 1):
        address, step, wide = spans[s, 0] + i * spans[s, 1], spans[s, 2], spans[s, 3] == 8
        for j in range(spans[s, 4]):
            rows[k, np.uint64(at + j)] = load64(address, step * j) if wide else load32(address, step * j)
        at += spans[s, 4]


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
def _catch_up(rare: Floats, j: int, shrunk: float, cut: float) -> None:
    """Apply the penalty of all the steps since this column was last needed (Langford, Li and Zhang 2009)."""
    rare[j, THETA] = shrunk * soft(rare[j, THETA] / rare[j, SHRUNK], cut - rare[j, CUT])
    rare[j, SHRUNK], rare[j, CUT] = shrunk, cut


@jitable
def _catch_up_all(rare: Floats, shrunk: float, cut: float) -> None:
    for j in range(len(rare)):
        _catch_up(rare, j, shrunk, cut)
        rare[j, SHRUNK], rare[j, CUT] = 1.0, 0.0


@Kernel
def take_steps(
    view: RowView,
    order: NDArray[Any],
    rates: Floats,
    transform: tuple[Floats, Floats, Floats],
    constants: StepConstants,
    table: Floats,
    rare: Floats,
    trace: Floats,
) -> float:
    """For each batch, theta <- soft(theta - rate * pace * (gradient + drift + ridge * theta), rate * lasso).

    `transform` is padded, and buffers a row as (x - centre) * factor, times a mixing matrix if there is one.
    `table` has a column for each buffered column, and `rare` a row, one cache line, for each of the others, which the
    view numbers after the buffered ones. `trace` gets their theta after each step that it has a row for. Returns the
    largest weighted squared length of a row. This is one function because calls would cost more than the step itself.
    """
    spans, weights, indptr, indices, values = view
    centre, factor, mixing = transform
    size, sparse, mixed, last = len(centre), len(indptr) > 0, len(mixing) > 0, len(order) - 1
    staged, work, residuals = np.zeros((_STAGED, size)), np.zeros((3, size)), np.empty(min(constants.batch, len(order)))
    staged[:, 0], (x, z, gradient) = 1.0, (0, 1 if mixed else 0, 2)  # The rows of `work`.
    lazy, shrunk, cut, longest = len(rare) > 0 and constants.l1 + constants.l2 > 0, 1.0, 0.0, 0.0
    for t in range(_STAGED - 1):
        _read(spans, order[min(t, last)], staged, t)
    for step in range(len(rates)):
        first = step * constants.batch
        count = min(constants.batch, len(order) - first)
        rate, share = rates[step], 1.0 / count
        for t in range(first, first + count):
            soon, near = order[min(t + _AHEAD, last)], order[min(t + _STAGED - 1, last)]
            _fetch(spans, len(spans) - constants.corrects, soon)
            _read(spans, near, staged, (t + _STAGED - 1) % _STAGED)
            if len(weights):
                _fetch_item(weights, soon)
            for j in range(0, size, LANES):
                put(work, (x, j), (get(staged, (t % _STAGED, j)) - get(centre, (j,))) * get(factor, (j,)))
            i = order[t]
            residual, length = 0.0 if constants.corrects else -_response(spans, i), 0.0
            if sparse:
                _fetch_item(indptr, soon)
                later = order[min(t + _AHEAD // 2, last)]
                for a in range(indptr[later], indptr[later + 1] + 7, 8):
                    _fetch_item(indices, a)
                    _fetch_item(values, a)
                for a in range(indptr[near], indptr[near + 1]):
                    _fetch_item(rare, (indices[a] - size) * LANES)
                for a in range(indptr[i], indptr[i + 1]):
                    j = indices[a] - size
                    if j < 0:
                        work[x, j] += values[a]
                    else:
                        if lazy:
                            _catch_up(rare, j, shrunk, cut)
                        residual += rare[j, THETA] * values[a]
                        length += rare[j, PACE] * values[a] * values[a]
            for j in range(len(mixing)):
                work[z, j] = _dot(mixing, j, work, x)
            lengths = get(work, (z, 0)) * 0.0
            for j in range(0, size, LANES):
                lengths = lengths + get(table, (PACE, j)) * get(work, (z, j)) * get(work, (z, j))
            weight = weights[i] * constants.unit if len(weights) else constants.unit
            length = weight * (length + total(lengths))
            longest = max(longest, length)
            if constants.corrects:  # An implicit step, which no row can make overshoot (Toulis and Airoldi 2017).
                weight /= 1.0 + rate * share * length
            residuals[t - first] = residual = (residual + _dot(table, THETA, work, z)) * (weight * share)
            for j in range(0, size, LANES):
                put(work, (gradient, j), get(work, (gradient, j)) + residual * get(work, (z, j)))
        for j in range(0, size, LANES):
            theta = get(table, (THETA, j))
            slope = get(work, (gradient, j)) + (get(table, (DRIFT, j)) + get(table, (RIDGE, j)) * theta)
            put(table, (THETA, j), theta - rate * get(table, (PACE, j)) * slope)
            put(work, (gradient, j), get(factor, (j,)) * 0.0)
        if constants.l1 > 0:
            for j in range(size):
                table[THETA, j] = soft(table[THETA, j], rate * table[LASSO, j])
        if step < len(trace):
            for j in range(size):
                trace[step, j] = table[THETA, j]
        if len(rare):
            kept = 1.0 - rate * constants.l2
            kept = kept if kept != 0.0 else 1e-100
            for r in range(count):
                i, push = order[first + r], residuals[r] * rate / kept
                for a in range(indptr[i], indptr[i + 1]):
                    j = indices[a] - size
                    if j >= 0:
                        steady = rare[j, DRIFT] + rare[j, RIDGE] * rare[j, THETA] if constants.corrects else 0.0
                        rare[j, THETA] -= rare[j, PACE] * (push * values[a] + rate * share * steady)
            if lazy:
                shrunk *= kept
                cut += rate * constants.l1 / abs(shrunk)
                if not 1e-50 < abs(shrunk) < 1e50:
                    _catch_up_all(rare, shrunk, cut)
                    shrunk, cut = 1.0, 0.0
    if lazy:
        _catch_up_all(rare, shrunk, cut)
    return longest


@Kernel
def add_gradient(
    view: RowView, rows: Ints, height: int, centre: Floats, line: Floats, response: float, gradient: Floats
) -> float:
    """Add the sum of w r [1, dense - centre, sparse] to the gradient, and return the sum of w r^2.

    The residual r is that row times `line`, less `response` times (y - `centre[0]`).
    """
    spans, weights, indptr, indices, values = view
    size, squares = len(centre), 0.0
    z = np.ones((1, size))
    for r in range(height):
        i = rows[r] if len(rows) else r
        _read(spans, i, z, 0)
        residual = line[0] - response * (_response(spans, i) - centre[0])
        for j in range(np.uint64(1), np.uint64(size)):
            z[0, j] -= centre[j]
            residual = add_product(residual, line[j], z[0, j])
        entries = range(np.uint64(indptr[r]), np.uint64(indptr[r + 1])) if len(indptr) else range(np.uint64(0))
        for a in entries:
            residual += line[np.uint64(size + indices[a])] * values[a]
        weighted = residual * weights[r] if len(weights) else residual
        squares += weighted * residual
        for j in range(size):
            gradient[j] += weighted * z[0, j]
        for a in entries:
            gradient[np.uint64(size + indices[a])] += weighted * values[a]
    return squares


def view_of(dense: Columns, weights: Floats | None, indptr: Ints, indices: Ints, values: Floats) -> RowView:
    """A view whose arrays have the one type that the kernels are compiled for."""
    spans = np.array([(p.ctypes.data, p.strides[0], p.strides[-1], p.itemsize, p[:1].size) for p in dense.parts], "i8")
    parts = (np.empty(0) if weights is None else weights, "f8"), (indptr, "i8"), (indices, "i8"), (values, "f8")
    return RowView(spans, *(np.require(part, kind, ["C", "W"]) for part, kind in parts))
