"""Kernels with a result for each row or group: fitted values in extended precision, flags and sums."""

from __future__ import annotations

from typing import Any

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, compiles_as, jitable
from lineal.kernels.extended import Pair, add, entry, multiply, store, two_sum
from lineal.kernels.machine import LANES, add_any_order, get, prefetch, product_error, put
from lineal.moments.columns import NO_ENTRIES, TILE, Columns, Sparse, aligned, load, load_all, upcoming
from lineal.moments.moments import NotFiniteError

_PANEL = 8
"""Columns that are loaded together. The sums are normalised after each such run, so their low parts stay small."""


@jitable
def _plus_product(total: Pair, factor: Pair, value: Any) -> Pair:
    """A step of the compensated dot product of Ogita, Rump and Oishi (2005)."""
    product = factor[0] * value
    hi, error = two_sum(total[0], product)
    return hi, total[1] + (error + (product_error(factor[0], value, product) + factor[1] * value))


def _add_panel_loop(sums: Floats, k: int, count: int, factors: Floats, tile: Floats, ahead: Ints) -> None:
    for r in range(0, count, LANES):
        total = get(sums, (0, k, r)), get(sums, (1, k, r))
        for j in range(factors.shape[1]):
            prefetch(ahead[j] + 8 * r)
            if factors[0, j] != 0.0:
                total = _plus_product(total, (factors[0, j], factors[1, j]), get(tile, (j, r)))
            elif k == 0:
                total = total[0], total[1] + 0.0 * get(tile, (j, r))
        hi, lo = two_sum(total[0], total[1])
        put(sums, (0, k, r), hi)
        put(sums, (1, k, r), lo)


@compiles_as(_add_panel_loop)
def _add_panel(sums: Floats, k: int, count: int, factors: Floats, tile: Floats, ahead: Ints) -> None:
    """Add multiples of the tile's rows to output `k`. The first output shows any NaN, even under a factor of zero."""
    total = sums[0, k, :count], sums[1, k, :count]
    for j, factor in enumerate(factors.T.tolist()):
        if factor[0] != 0.0 or k == 0:
            total = _plus_product(total, factor, tile[j, :count])
    sums[:, k, :count] = two_sum(*total)


def _copy_loop(sums: Floats, out: Floats) -> float:
    flag = 0.0
    for r in range(len(out)):
        out[r] = sums[r]
        flag = add_any_order(flag, 0.0 * sums[r])
    return flag


@compiles_as(_copy_loop)
def _copy(sums: Floats, out: Floats) -> float:
    """Fill `out`, and give NaN if any of it is not finite, or else zero."""
    out[:] = sums[: len(out)]
    return float((0.0 * out).sum())


@Kernel
def _combine(
    layout: Ints, rows: Ints, indptr: Ints, indices: Ints, values: Floats, factors: Floats, out: Floats
) -> float:
    (outputs, height), width, flag = out.shape, len(layout), 0.0
    sums, tile, zeros, ahead = aligned(2, outputs), aligned(1, _PANEL)[0], np.zeros(_PANEL), np.zeros(_PANEL, np.int64)
    for start in range(0, height, TILE):
        count = min(TILE, height - start)
        for k in range(outputs):
            sums[0, k, :count] = factors[0, k, 0]
            sums[1, k, :count] = factors[1, k, 0]
        for first in range(0, width, _PANEL):
            last = min(first + _PANEL, width)
            load_all(layout[first:last], rows, start, count, zeros, tile)
            for j in range(first, last):
                ahead[j - first] = upcoming(layout, j, start + TILE)
            for k in range(outputs):
                _add_panel(sums, k, count, factors[:, k, first + 1 : last + 1], tile, ahead)
        for k in range(outputs):
            for r in range(count if len(indptr) else 0):
                total = entry(sums, k, r)
                for a in range(indptr[start + r], indptr[start + r + 1]):
                    total = add(total, multiply(entry(factors, k, width + 1 + indices[a]), (values[a], 0.0)))
                sums[0, k, r] = total[0]
            found = _copy(sums[0, k], out[k, start : start + count])
            flag += found if k == 0 else 0.0
    return flag


def combine(dense: Columns, sparse: Sparse | None, factors: Floats) -> Floats:
    """`factors @ [1, dense, sparse].T`, summed in extended precision and then rounded.

    `factors` is extended, with a row for each output. Interpreted and compiled runs agree bit for bit. The first
    output must be finite, or this raises `NotFiniteError`.
    """
    indptr, indices, values, width = sparse or NO_ENTRIES
    _, outputs, size = factors.shape
    if size != 1 + dense.width + width:
        raise AssertionError("the kernel would read past the end of `factors`")
    out = np.empty((outputs, dense.height))
    kernel = _combine.sized(outputs * ((dense.height // TILE + 1) * (dense.width + 8) + len(values) / 4))
    if kernel(dense.layout(), dense.rows, indptr, indices, values, np.ascontiguousarray(factors), out):
        raise NotFiniteError
    return out


def _add_zero_times_loop(flags: Floats, values: Floats) -> None:
    for r in range(len(flags)):
        flags[r] += 0.0 * values[r]


@compiles_as(_add_zero_times_loop)
def _add_zero_times(flags: Floats, values: Floats) -> None:
    flags += 0.0 * values[: len(flags)]


@Kernel
def _flag(layout: Ints, rows: Ints, flags: Floats) -> None:
    column = np.empty(TILE)
    for start in range(0, len(flags), TILE):
        count = min(TILE, len(flags) - start)
        for j in range(len(layout)):
            load(layout, j, rows, start, count, 0.0, column)
            _add_zero_times(flags[start : start + count], column)


def unfinite_rows(dense: Columns) -> Ints:
    """The rows that hold NaN or infinity."""
    flags = np.zeros(dense.height)
    _flag.sized((dense.height // TILE + 1) * dense.width)(dense.layout(), dense.rows, flags)
    return np.flatnonzero(np.isnan(flags))


@Kernel
def _sum_groups(layout: Ints, rows: Ints, shift: Floats, scale: Floats, codes: Ints, out: Floats) -> None:
    width = len(layout)
    tile = aligned(1, width + 1)[0]
    tile[0] = 1.0
    for start in range(0, len(codes), TILE):
        count = min(TILE, len(codes) - start)
        for j in range(width):
            load(layout, j, rows, start, count, shift[j], tile[j + 1])
        for r in range(count):
            group, factor = codes[start + r], scale[start + r]
            if len(out) == 1:
                for j in range(width + 1):
                    out[0, np.uint64(group), j] += factor * tile[j, r]
            else:
                for j in range(width + 1):
                    store(out, group, j, add(entry(out, group, j), multiply((factor, 0.0), (tile[j, r], 0.0))))


def sum_groups(columns: Columns, shift: Floats, scale: Floats, codes: Ints, groups: int, *, extended: bool) -> Floats:
    """For each group, the sum of `scale * [1, columns - shift]` over its rows. Unless `extended`, it has one part."""
    out = np.zeros((1 + extended, groups, 1 + columns.width))
    kernel = _sum_groups.sized(columns.height * (columns.width + 2) / (4 if extended else 32))
    kernel(columns.layout(), columns.rows, shift, scale, codes, out)
    return out
