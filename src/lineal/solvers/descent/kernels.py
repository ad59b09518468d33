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
from lineal.moments import Block
from lineal.moments.columns import NO_ENTRIES
from lineal.solvers.descent.scaling import soft

THETA, PACE, DRIFT, RIDGE, LASSO = range(5)
"""What `take_steps` keeps for each buffered column. A sparse one has a record of the first four, half a cache line."""
FACTOR, SHRUNK, CUT = PACE, DRIFT, RIDGE
"""A record's pace is folded into the factor of its values. At the user's rate it says how far the penalty has got."""
_CACHED = 1 << 14
"""This many records stay near the core without being asked for."""
_AHEAD, _TILE = 16, 128
_STAGED = 2
"""Rows are buffered this far ahead, because a vector cannot be loaded from stores that are still under way."""


class RowView(NamedTuple):
    """Rows as the kernels see them. It is valid while the columns that it was made from live."""

    spans: Ints
    """For each dense part its address, two strides, item size and width. The last is the response."""
    weights: Floats
    indptr: Ints
    indices: NDArray[np.int32]
    shift: int
    """1 where the indices have 64 bits, and every other item is the low half of one."""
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
        count, j = spans[s, 4], 0
        while wide and step == 8 and j + 4 <= count:  # Four at a time become one vector.
            a, b = load64(address, 8 * j), load64(address, 8 * j + 8)
            c, d = load64(address, 8 * j + 16), load64(address, 8 * j + 24)
            rows[k, np.uint64(at + j)], rows[k, np.uint64(at + j + 1)] = a, b
            rows[k, np.uint64(at + j + 2)], rows[k, np.uint64(at + j + 3)] = c, d
            j += 4
        while j < count:
            rows[k, np.uint64(at + j)] = load64(address, step * j) if wide else load32(address, step * j)
            j += 1
        at += count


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
            end = min(count * step, 1024) - 1
            prefetch(address + end)
            for offset in (0, 64, 128):  # Most rows need no more, and so no loop.
                prefetch(address + min(offset, end))
            for offset in range(192, end, 64):
                prefetch(address + offset)
        else:
            for j in range(count):
                prefetch(address + j * step)


@jitable
def _fetch_item(array: NDArray[Any], i: Any) -> None:
    address: Any = np.int64(array.ctypes.data) + array.strides[0] * np.int64(i)
    prefetch(address)


@jitable
def _entries(indptr: Ints, i: int) -> range:
    """Without a sign, so that they are not tested for counting from the end."""
    return range(np.uint64(indptr[np.uint64(i)]), np.uint64(indptr[np.uint64(i + 1)]))


@jitable
def _column(indices: NDArray[np.int32], shift: int, entry: Any) -> Any:
    return np.uint32(indices[np.uint64(entry) << np.uint64(shift)])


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
    `table` has a column for each buffered column, and `rare` a record for each sparse one, whose factor is minus its
    place in the buffer if it has one. `trace` gets the buffered theta after each step that it has a row for. Returns
    the largest weighted squared length of a row. This is one function because calls would cost more than the step.
    """
    spans, weights, indptr, indices, shift, values = view
    centre, factor, mixing = transform
    size, sparse, mixed, last = len(centre), len(indptr) > 0, len(mixing) > 0, len(order) - 1
    staged, work, residuals = np.zeros((_STAGED, size)), np.zeros((3, size)), np.empty(min(constants.batch, len(order)))
    staged[:, 0], (x, z, gradient) = 1.0, (0, 1 if mixed else 0, 2)  # The rows of `work`.
    lazy, shrunk, cut, longest = sparse and constants.l1 + constants.l2 > 0, 1.0, 0.0, 0.0
    for t in range(_STAGED - 1):
        _read(spans, order[min(t, last)], staged, t)
    for step in range(len(rates)):
        first = step * constants.batch
        count = min(constants.batch, len(order) - first)
        rate, share = rates[step], 1.0 / count
        for t in range(first, first + count):
            soon, near = order[np.uint64(min(t + _AHEAD, last))], order[np.uint64(min(t + _STAGED - 1, last))]
            _fetch(spans, len(spans) - constants.corrects, soon)
            _read(spans, near, staged, (t + _STAGED - 1) & (_STAGED - 1))
            if len(weights):
                _fetch_item(weights, soon)
            for j in range(0, size, LANES):
                put(work, (x, j), (get(staged, (t & (_STAGED - 1), j)) - get(centre, (j,))) * get(factor, (j,)))
            i = order[t]
            residual, length = 0.0 if constants.corrects else -_response(spans, i), 0.0
            if sparse:
                _fetch_item(indptr, soon)
                later = order[min(t + _AHEAD // 2, last)]
                for a in range(indptr[later], indptr[later + 1] + 7, 8):
                    _fetch_item(indices, a << shift)
                    _fetch_item(values, a)
                if len(rare) > _CACHED:
                    for e in _entries(indptr, near):
                        _fetch_item(rare, _column(indices, shift, e))
                for e in _entries(indptr, i):
                    k = _column(indices, shift, e)
                    if rare[k, FACTOR] < 0:
                        j = int(-rare[k, FACTOR])
                        work[x, j] += values[e] * factor[j]
                    else:
                        if lazy:
                            _catch_up(rare, k, shrunk, cut)
                        value = values[e] * rare[k, FACTOR]
                        residual += rare[k, THETA] * value
                        length += value * value
            for j in range(len(mixing)):
                work[z, j] = _dot(mixing, j, work, x)
            row = get(work, (z, 0))
            lengths, sums = get(table, (PACE, 0)) * row * row, get(table, (THETA, 0)) * row
            for j in range(LANES, size, LANES):
                row = get(work, (z, j))
                lengths, sums = lengths + get(table, (PACE, j)) * row * row, sums + get(table, (THETA, j)) * row
            weight = weights[i] * constants.unit if len(weights) else constants.unit
            length = weight * (length + total(lengths))
            longest = max(longest, length)
            if constants.corrects:  # An implicit step, which no row can make overshoot (Toulis and Airoldi 2017).
                weight /= 1.0 + rate * share * length
            residuals[t - first] = residual = (residual + total(sums)) * (weight * share)
            for j in range(0, size, LANES):
                slope = residual * get(work, (z, j))
                if t > first:
                    slope = get(work, (gradient, j)) + slope
                if t < first + count - 1:
                    put(work, (gradient, j), slope)
                else:
                    theta = get(table, (THETA, j))
                    slope = slope + (get(table, (DRIFT, j)) + get(table, (RIDGE, j)) * theta)
                    put(table, (THETA, j), theta - rate * get(table, (PACE, j)) * slope)
        if constants.l1 > 0:
            for j in range(size):
                table[THETA, j] = soft(table[THETA, j], rate * table[LASSO, j])
        if step < len(trace):
            for j in range(size):
                trace[step, j] = table[THETA, j]
        if sparse:
            kept = 1.0 - rate * constants.l2
            kept = kept if kept != 0.0 else 1e-100
            for r in range(count):
                i, push = order[first + r], residuals[r] * rate / kept
                for e in _entries(indptr, i):
                    k = _column(indices, shift, e)
                    if rare[k, FACTOR] > 0 and values[e] != 0:
                        steady = rare[k, DRIFT] + rare[k, RIDGE] * rare[k, THETA] if constants.corrects else 0.0
                        rare[k, THETA] -= push * (values[e] * rare[k, FACTOR]) + rate * share * steady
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
def add_gradient(view: RowView, rows: Ints, height: int, centre: Floats, response: float, table: Floats) -> float:
    """Add the sum of w r [1, dense - centre, sparse] to the second column of `table`, and return the sum of w r^2.

    The residual r is that row times the first column, less `response` times (y - `centre[0]`). Side by side, a sparse
    column's two numbers cost one read from memory.
    """
    spans, weights, indptr, indices, shift, values = view
    size, squares = len(centre), 0.0
    line, gradient, rare = table[:size, 0].copy(), np.zeros(size), table[size:].reshape(-1)
    z = np.ones((1, size))
    for r in range(height):
        i = rows[r] if len(rows) else r
        _read(spans, i, z, 0)
        residual = line[0] - response * (_response(spans, i) - centre[0])
        for j in range(np.uint64(1), np.uint64(size)):
            z[0, j] -= centre[j]
            residual = add_product(residual, line[j], z[0, j])
        if len(indptr):
            if len(table) > 2 * _CACHED:
                for e in _entries(indptr, min(r + 2, height - 1)):
                    _fetch_item(rare, 2 * _column(indices, shift, e))
            for e in _entries(indptr, r):
                residual += rare[np.uint64(2 * _column(indices, shift, e))] * values[e]
        weighted = residual * weights[r] if len(weights) else residual
        squares += weighted * residual
        for j in range(size):
            gradient[j] += weighted * z[0, j]
        if len(indptr):
            for e in _entries(indptr, r):
                rare[np.uint64(2 * _column(indices, shift, e) + 1)] += weighted * values[e]
    for j in range(size):
        table[j, 1] += gradient[j]
    return squares


@Kernel
def count_filled(view: RowView, counts: NDArray[Any]) -> None:
    """Add to each sparse column's count its entries that are not zero."""
    for e in range(len(view.values)):
        counts[_column(view.indices, view.shift, e)] += view.values[e] != 0


@Kernel
def gather(layout: Ints, rows: Ints, out: Floats) -> None:
    """Copy these rows to `out`. A tile goes a column at a time, while the next column is read from memory."""
    for start in range(0, len(rows), _TILE):
        for j in range(len(layout)):
            address, stride, wide = layout[j, 0], layout[j, 1], layout[j, 2] == 8
            after = min(j + 1, len(layout) - 1)
            following, its_stride = layout[after, 0], layout[after, 1]
            for r in range(np.uint64(start), np.uint64(min(start + _TILE, len(rows)))):
                prefetch(following + its_stride * rows[r])
                out[r, j] = load64(address, stride * rows[r]) if wide else load32(address, stride * rows[r])


def view_of(block: Block) -> RowView:
    """A view whose arrays have the one type that the kernels are compiled for."""
    parts, (indptr, indices, values, _) = block.dense.parts, block.sparse or NO_ENTRIES
    spans = np.array([(p.ctypes.data, p.strides[0], p.strides[-1], p.itemsize, p[:1].size) for p in parts], "i8")
    weights = np.empty(0) if block.weights is None else block.weights
    weights, values = (np.require(part, "f8", ["C", "W"]) for part in (weights, values))
    indices = np.require(indices, "i4" if indices.itemsize == 4 else "<i8", ["C", "W"])
    return RowView(
        spans, weights, np.require(indptr, "i8", ["C", "W"]), indices.view("i4"), indices.itemsize // 8, values
    )
