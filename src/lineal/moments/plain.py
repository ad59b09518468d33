"""Cross-products in plain float64, the fast path, and when it is enough.

A column's exposure is the sum of squares that cancels in its residual on the earlier columns, over that residual's.
It is the factor by which relative errors in the cross-products grow in the fit.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, jitable
from lineal.kernels.extended import add, entry, store
from lineal.kernels.machine import add_product, get_register, padded, prefetch, register_width, total, zero_register
from lineal.moments.columns import TILE, Columns, aligned, load_all, upcoming

BLAS_WIDTH = 1500
"""From this many columns a tile outgrows the cache, and BLAS is faster than the kernel."""
_BLAS_ROWS, _BLAS_CELLS = 2048, 1 << 17
_FLUSH_ROWS = 16 * TILE

_PANEL = 96
"""Rows of the tile that stay in the cache while the others pass by."""
_SPARE = 3
"""Rows of zeros before a tile's own, so that the last step of four may overshoot."""

_Three = tuple[Any, Any, Any]


@jitable
def _step(sums: _Three, a: Any, b: _Three) -> _Three:
    return add_product(sums[0], a, b[0]), add_product(sums[1], a, b[1]), add_product(sums[2], a, b[2])


@jitable
def _add_totals(sums: Floats, i: int, j: int, found: _Three) -> None:
    sums[np.uint64(i), np.uint64(j)] += total(found[0])
    sums[np.uint64(i), np.uint64(j + 1)] += total(found[1])
    sums[np.uint64(i), np.uint64(j + 2)] += total(found[2])


@jitable
def dot_products(tile: Floats, i: int, j: int, count: int, sums: Floats, address: int, step: int) -> None:
    """Four rows of the tile times three others: twelve sums, which fill the registers of AVX2.

    The tile is padded as `fill_tile` does it. Given an `address`, it prefetches from there `step` bytes for each row.
    """
    zero, address = zero_register(), address or int(np.int64(tile.ctypes.data))
    first = second = third = fourth = (zero, zero, zero)
    for r in range(0, count, register_width()):
        prefetch(address + step * r)
        b = get_register(tile, (j, r)), get_register(tile, (j + 1, r)), get_register(tile, (j + 2, r))
        first = _step(first, get_register(tile, (i, r)), b)
        second = _step(second, get_register(tile, (i + 1, r)), b)
        third = _step(third, get_register(tile, (i + 2, r)), b)
        fourth = _step(fourth, get_register(tile, (i + 3, r)), b)
    _add_totals(sums, i, j, first)
    _add_totals(sums, i + 1, j, second)
    _add_totals(sums, i + 2, j, third)
    _add_totals(sums, i + 3, j, fourth)


@jitable
def fill_tile(layout: Ints, rows: Ints, start: int, count: int, weights: Floats, shift: Floats, tile: Floats) -> None:
    """Transpose some rows of sqrt(w) * [1, z - shift] into the tile, and pad them to whole lanes."""
    load_all(layout, rows, start, count, shift, tile[1:])
    if len(weights):
        for r in range(count):
            tile[0, r] = np.sqrt(weights[np.uint64(start + r)])
        for j in range(len(layout)):
            for r in range(count):
                tile[j + 1, r] *= tile[0, r]
    else:
        for r in range(count):
            tile[0, r] = 1.0
    for r in range(count, padded(count)):
        tile[:, r] = 0.0


@jitable
def _flush(sums: Floats, gram: Floats) -> None:
    """Move the running sums into the extended total, so that rounding does not grow with the rows."""
    first = gram.shape[2] - gram.shape[1]
    for i in range(gram.shape[1]):
        running = sums[_SPARE + first + i, _SPARE:]
        for j in range(first + i + 1):
            store(gram, i, j, add(entry(gram, i, j), (running[j], 0.0)))
            running[j] = 0.0


@jitable
def _fetch_rows(layout: Ints, rows: Ints, start: int, stop: int) -> None:
    """Start reading these chosen rows of a C-ordered array."""
    stride = layout[0, 1]
    if stride > 8:
        for r in range(start, stop):
            for offset in range(0, min(stride, 8 * len(layout)), 64):
                prefetch(layout[0, 0] + rows[r] * stride + offset)


@jitable
def _add_products(layout: Ints, rows: Ints, start: int, stop: int, first: int, tile: Floats, sums: Floats) -> None:
    """Multiply the tile's rows from `first` on by those before, and read the next tile at an even pace meanwhile."""
    width, count, end = len(layout), min(TILE, stop - start), _SPARE + len(layout) + 1
    # Each turn prefetches `step` bytes for each row, so that the turns together cover the next tile.
    turns = max((width + 4) ** 2 - first**2, (width + 3) * 8) // 24
    step = min(layout[0, 2] * width // turns + 1, 64 // register_width()) if width else 0
    fetched, last, ahead, column, done = start + count, min(start + 2 * TILE, stop), TILE // turns + 1, 0, 0
    for panel in range(_SPARE, end, _PANEL):
        for i in range(end - 4, max(panel, _SPARE + first) - 4, -4):
            for j in range(panel, min(panel + _PANEL, i + 4), 3):
                address = 0
                if len(rows):
                    _fetch_rows(layout, rows, fetched, min(fetched + ahead, last))
                    fetched += ahead
                elif column < width:
                    address, done = upcoming(layout, column, start + TILE) + done, done + step * TILE
                    while column < width and done >= layout[column, 2] * TILE:
                        column, done = column + 1, done - layout[column, 2] * TILE
                dot_products(tile, i, j, count, sums, address, step)


@jitable
def _buffers(parts: int, width: int) -> tuple[Floats, Floats]:
    size = _SPARE + width + 3
    return aligned(1, size)[0], np.zeros((parts, size, size))


@Kernel
def _accumulate(layout: Ints, rows: Ints, height: int, weights: Floats, shift: Floats, gram: Floats) -> None:
    tile, sums = _buffers(1, len(layout))
    for start in range(0, height, TILE):
        fill_tile(layout, rows, start, min(TILE, height - start), weights, shift, tile[_SPARE:])
        _add_products(layout, rows, start, height, gram.shape[2] - gram.shape[1], tile, sums[0])
        if (start + TILE) % _FLUSH_ROWS == 0 or start + TILE >= height:
            _flush(sums[0], gram)


@jitable
def accumulate_in_turn(layout: Ints, rows: Ints, starts: Ints, weights: Floats, shifts: Floats, grams: Floats) -> None:
    """The same for each run of `rows` between two `starts`, a tile of each in turn.

    Where the runs interleave in memory, as folds do, what one has brought into the cache then serves them all.
    """
    tile, sums = _buffers(len(shifts), len(layout))
    for done in range(0, (starts[1:] - starts[:-1]).max(), TILE):
        for k in range(len(shifts)):
            start, stop = starts[k] + done, starts[k + 1]
            if start < stop:
                fill_tile(layout, rows, start, min(TILE, stop - start), weights, shifts[k], tile[_SPARE:])
                _add_products(layout, rows, start, stop, 0, tile, sums[k])
                if (done + TILE) % _FLUSH_ROWS == 0 or start + TILE >= stop:
                    _flush(sums[k], grams[k])


def add_plain(columns: Columns, weights: Floats, shift: Floats, gram: Floats, *, blas: bool) -> None:
    """Add the weighted cross-products of [1, columns - shift] to the lower triangle of `gram`, or to its last rows."""
    step = max(_BLAS_CELLS // (columns.width + 1), _BLAS_ROWS)

    def by_blas(*_: object) -> None:
        by_row = columns.parts[0].ndim == 2 and columns.parts[0].flags.c_contiguous and columns.width > 8
        buffer = np.empty((min(step, columns.height), columns.width + 1), order="C" if by_row else "F")
        for start in range(0, columns.height, step):
            tile = buffer[: columns.height - start]
            tile[:, 0] = 1.0
            columns.copy_into(tile[:, 1:], start, shift)
            if len(weights):
                tile *= np.sqrt(weights[start : start + step, None])
            gram[0] += tile.T[-gram.shape[1] :] @ tile

    if blas or columns.width >= BLAS_WIDTH:
        with np.errstate(all="ignore"):
            by_blas()
    else:
        kernel = _accumulate.sized(columns.height / step, by_blas)
        kernel(columns.layout(), columns.rows, columns.height, weights, shift, gram)


def exposure_limits(size: int) -> Floats:
    """The largest exposure that float64 may serve, for each column of [1, X, y].

    Exposure sums over the columns, whose errors are independent, so the limit grows with their number. The
    response's is looser, as it touches only sigma.
    """
    limits = np.full(size, 50.0 * size)
    limits[-1] *= 20.0
    return limits


def is_well_conditioned(gram: Floats) -> bool:
    """Whether these rounded cross-products of [1, X, y] are accurate in every direction.

    If so they stay accurate whatever rows are added, so a block of a stream can judge for itself.
    """
    varies = np.flatnonzero(np.diag(gram) > 0)
    lengths = np.sqrt(np.diag(gram)[varies])
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(gram[np.ix_(varies, varies)] / lengths / lengths[:, None]))
    except np.linalg.LinAlgError:
        return False
    return bool((np.einsum("ij,ij->i", inverse, inverse) <= exposure_limits(len(gram))[varies]).all())
