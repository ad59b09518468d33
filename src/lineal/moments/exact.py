"""Cross-products in extended precision, for dense columns and for sparse ones beside them."""

from __future__ import annotations

from typing import Any

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, compiles_as, jitable
from lineal.kernels.extended import Pair, add, entry, exact_dot, multiply, row_norm, store, two_sum
from lineal.kernels.machine import LANES, get, padded, put
from lineal.moments.columns import TILE, aligned, load


def _shift_loop(tile: Floats, j: int, count: int, shift: float) -> None:
    for r in range(count):
        store(tile, j, r, two_sum(tile[0, j, r], -shift))


@compiles_as(_shift_loop)
def _shift(tile: Floats, j: int, count: int, shift: float) -> None:
    tile[:, j, :count] = two_sum(tile[0, j, :count], -shift)


def _weigh_loop(tile: Floats, j: int, weights: Floats, out: Floats) -> None:
    for r in range(len(weights)):
        store(out, j, r, multiply(entry(tile, j, r), (weights[r], 0.0)))


@compiles_as(_weigh_loop)
def _weigh(tile: Floats, j: int, weights: Floats, out: Floats) -> None:
    out[:, j, : len(weights)] = multiply(tuple(tile[:, j, : len(weights)]), (weights, 0.0))


@jitable
def load_exactly(layout: Ints, rows: Ints, start: int, count: int, shift: Floats, tile: Floats) -> None:
    """Transpose some rows of [1, z - shift] into an extended tile, without rounding."""
    for r in range(count):
        tile[0, 0, r] = 1.0
    for j in range(len(layout)):
        load(layout, j, rows, start, count, 0.0, tile[0, j + 1])
        _shift(tile, j + 1, count, shift[j])


@jitable
def add_exact(layout: Ints, rows: Ints, height: int, weights: Floats, shift: Floats, gram: Floats) -> None:
    """Add the weighted cross-products of [1, columns - shift] to the lower triangle of `gram`."""
    size = len(layout) + 1
    tile = aligned(2, size)
    weighted = aligned(2, size) if len(weights) else tile
    norms = np.empty((2, size))
    for start in range(0, height, TILE):
        count = min(TILE, height - start)
        load_exactly(layout, rows, start, count, shift, tile)
        for j in range(size):
            norms[0, j] = norms[1, j] = row_norm(tile, j, count)
            if len(weights):
                _weigh(tile, j, weights[start : start + count], weighted)
                norms[1, j] = row_norm(weighted, j, count)
        for i in range(size):
            for j in range(i + 1):
                product = exact_dot(weighted, i, tile, j, 0, count, norms[1, i] * norms[0, j])
                store(gram, i, j, add(entry(gram, i, j), product))


@jitable
def _add_pair(gram: Floats, k: Any, m: Any, scale: Pair, value: float, counting: bool) -> None:
    if counting:
        gram[0, k, m] += value
    else:
        store(gram, k, m, add(entry(gram, k, m), multiply(scale, (value, 0.0))))


@Kernel
def add_sparse(
    layout: Ints,
    rows: Ints,
    weights: Floats,
    shift: Floats,
    indptr: Ints,
    indices: Ints,
    values: Floats,
    gram: Floats,
) -> None:
    """Add the rows of `gram` that belong to sparse columns: group sums and counts, with no dense dummies."""
    size, height = len(layout) + 1, len(indptr) - 1
    tile, by_row = aligned(2, size), aligned(2, TILE, padded(size))
    sums = aligned(2, gram.shape[1] - size, padded(size))
    counting = len(weights) == 0  # Then the products of indicators are whole numbers, which add exactly.
    for value in values:
        counting &= (value == 1.0) | (value == 0.0)
    for start in range(0, height, TILE):
        count = min(TILE, height - start)
        load_exactly(layout, rows, start, count, shift, tile)
        for j in range(size):
            for r in range(count):
                store(by_row, r, j, entry(tile, j, r))
        for r in range(count):
            first, weight = np.uint64(indptr[start + r]), weights[start + r] if len(weights) else 1.0
            for a in range(first, np.uint64(indptr[start + r + 1])):
                i, scale = indices[a], multiply((values[a], 0.0), (weight, 0.0))
                if values[a] == 0.0:
                    continue
                for j in range(0, size, LANES):
                    product = multiply(scale, (get(by_row, (0, r, j)), get(by_row, (1, r, j))))
                    hi, lo = add((get(sums, (0, i, j)), get(sums, (1, i, j))), product)
                    put(sums, (0, i, j), hi)
                    put(sums, (1, i, j), lo)
                k = np.uint64(size + i)
                for b in range(first, a):
                    if indices[b] < i:
                        _add_pair(gram, k, np.uint64(size + indices[b]), scale, values[b], counting)
                    else:  # Out of order, or stored twice.
                        twice = 2.0 if indices[b] == i else 1.0
                        _add_pair(gram, np.uint64(size + indices[b]), k, scale, twice * values[b], counting)
                _add_pair(gram, k, k, scale, values[a], counting)
    for i in range(sums.shape[1]):
        for j in range(size):
            store(gram, size + i, j, entry(sums, i, j))
