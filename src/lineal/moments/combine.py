"""Kernels with a result for each row or group: fitted values in extended precision, flags and sums."""

from __future__ import annotations

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, compiles_as
from lineal.kernels.extended import Pair, add, entry, multiply, store
from lineal.moments.columns import NO_ENTRIES, TILE, Columns, Sparse, aligned, load


def _add_multiple_loop(sums: Floats, k: int, count: int, factor: Pair, values: Floats) -> None:
    for r in range(count):
        store(sums, k, r, add(entry(sums, k, r), multiply(factor, (values[r], 0.0))))


@compiles_as(_add_multiple_loop)
def _add_multiple(sums: Floats, k: int, count: int, factor: Pair, values: Floats) -> None:
    sums[:, k, :count] = add(tuple(sums[:, k, :count]), multiply(factor, (values[:count], 0.0)))


@Kernel
def _combine(
    layout: Ints, rows: Ints, indptr: Ints, indices: Ints, values: Floats, factors: Floats, out: Floats
) -> None:
    outputs, height = out.shape
    sums, column = aligned(2, outputs), np.empty(TILE)
    for start in range(0, height, TILE):
        count = min(TILE, height - start)
        for k in range(outputs):
            sums[0, k, :count] = factors[0, k, 0]
            sums[1, k, :count] = factors[1, k, 0]
        for j in range(len(layout)):
            load(layout, j, rows, start, count, 0.0, column)
            for k in range(outputs):
                if k == 0 or factors[0, k, j + 1] != 0.0:  # The first output shows any NaN in the row.
                    _add_multiple(sums, k, count, entry(factors, k, j + 1), column)
        for k in range(outputs):
            for r in range(count):
                total = entry(sums, k, r)
                if len(indptr):
                    for a in range(indptr[start + r], indptr[start + r + 1]):
                        factor = entry(factors, k, len(layout) + 1 + indices[a])
                        total = add(total, multiply(factor, (values[a], 0.0)))
                out[k, start + r] = total[0]


def combine(dense: Columns, sparse: Sparse | None, factors: Floats) -> Floats:
    """`factors @ [1, dense, sparse].T`, summed in extended precision and then rounded.

    `factors` is extended, with a row for each output. Interpreted and compiled runs agree bit for bit.
    """
    indptr, indices, values, width = sparse or NO_ENTRIES
    outputs = factors.shape[1]
    if factors.shape[2] != 1 + dense.width + width:
        raise AssertionError("the kernel would read past the end of `factors`")
    out = np.empty((outputs, dense.height))
    kernel = _combine.sized(outputs * ((dense.height // TILE + 1) * (dense.width + 8) + len(values) / 4))
    kernel(dense.layout(), dense.rows, indptr, indices, values, np.ascontiguousarray(factors), out)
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
