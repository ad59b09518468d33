"""Cross-products in extended precision, for dense columns and for sparse ones beside them."""

from __future__ import annotations

import numpy as np

from lineal.moments.columns import TILE, aligned, load
from lineal.moments.extended import Floats, Ints, add, entry, exact_dot, multiply, row_norm, store, two_sum
from lineal.moments.jit import Kernel, compiles_as, jitable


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
    tile = aligned(2, size)
    row = np.empty((2, 1, size))
    for start in range(0, height, TILE):
        count = min(TILE, height - start)
        load_exactly(layout, rows, start, count, shift, tile)
        for r in range(start, start + count):
            for j in range(size):
                store(row, 0, j, entry(tile, j, r - start))
            for a in range(indptr[r], indptr[r + 1]):
                if values[a] == 0.0:
                    continue
                i = size + indices[a]
                scale = multiply((values[a], 0.0), (weights[r] if len(weights) else 1.0, 0.0))
                if scale[0] == 1.0 and scale[1] == 0.0:
                    for j in range(size):
                        store(gram, i, j, add(entry(gram, i, j), entry(row, 0, j)))
                else:
                    for j in range(size):
                        store(gram, i, j, add(entry(gram, i, j), multiply(scale, entry(row, 0, j))))
                for b in range(indptr[r], indptr[r + 1]):
                    j = size + indices[b]
                    if j <= i:
                        store(gram, i, j, add(entry(gram, i, j), multiply(scale, (values[b], 0.0))))
