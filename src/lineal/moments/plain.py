"""Cross-products in plain float64, the fast path, and when it is enough.

A column's exposure is the sum of squares that cancels in its residual on the earlier columns, over that residual's.
It is the factor by which relative errors in the cross-products grow in the fit.
"""

from __future__ import annotations

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, jitable
from lineal.kernels.extended import add, entry, store
from lineal.kernels.machine import add_product, prefetch
from lineal.moments.columns import TILE, Columns, aligned, load

BLAS_WIDTH = 1500
"""From this many columns a tile outgrows the cache, and BLAS is faster than the kernel."""
_BLAS_ROWS, _BLAS_CELLS = 2048, 1 << 17
_FLUSH_ROWS = 16 * TILE

_Three = tuple[float, float, float]


@jitable
def _step(sums: _Three, a: float, b: _Three) -> _Three:
    return add_product(sums[0], a, b[0]), add_product(sums[1], a, b[1]), add_product(sums[2], a, b[2])


@jitable
def dot_products(tile: Floats, i: int, j: int, count: int, sums: Floats) -> None:
    """Four rows of the tile times three others: twelve sums, which fill the registers of AVX2."""
    first = second = third = fourth = (0.0, 0.0, 0.0)
    for r in range(count):
        b = tile[j, r], tile[j + 1, r], tile[j + 2, r]
        first = _step(first, tile[i, r], b)
        second = _step(second, tile[i + 1, r], b)
        third = _step(third, tile[i + 2, r], b)
        fourth = _step(fourth, tile[i + 3, r], b)
    for k in range(3):
        sums[i, j + k] += first[k]
        sums[i + 1, j + k] += second[k]
        sums[i + 2, j + k] += third[k]
        sums[i + 3, j + k] += fourth[k]


@jitable
def fill_tile(layout: Ints, rows: Ints, start: int, count: int, weights: Floats, shift: Floats, tile: Floats) -> None:
    """Transpose some rows of sqrt(w) * [1, z - shift] into the tile."""
    for r in range(count):
        tile[0, r] = np.sqrt(weights[start + r]) if len(weights) else 1.0
    for j in range(len(layout)):
        load(layout, j, rows, start, count, shift[j], tile[j + 1])
        if len(weights):
            for r in range(count):
                tile[j + 1, r] *= tile[0, r]


@jitable
def _flush(sums: Floats, gram: Floats) -> None:
    """Move the running sums into the extended total, so that rounding does not grow with the rows."""
    for i in range(gram.shape[1]):
        for j in range(i + 1):
            store(gram, i, j, add(entry(gram, i, j), (sums[i, j], 0.0)))
            sums[i, j] = 0.0


@jitable
def _fetch_rows(layout: Ints, rows: Ints, start: int, stop: int) -> None:
    """Start reading these rows of a C-ordered array, which the hardware cannot foresee from a column walk."""
    stride = layout[0, 1]
    if stride > 8:
        for r in range(start, stop):
            address = layout[0, 0] + (rows[r] if len(rows) else r) * stride
            for offset in range(0, min(stride, 8 * len(layout)), 64):
                prefetch(address + offset)


@jitable
def _add_tile(
    layout: Ints, rows: Ints, start: int, stop: int, weights: Floats, shift: Floats, tile: Floats, sums: Floats
) -> None:
    """Add the products of a tile of the rows from `start` to `stop`, and start reading the next."""
    size, count = len(layout) + 1, min(TILE, stop - start)
    ahead = TILE // max(size * size // 24, 1) + 1
    fill_tile(layout, rows, start, count, weights, shift, tile)
    fetched, end = start + count, min(start + count + TILE, stop)
    for i in range(0, size, 4):
        for j in range(0, min(i + 4, size), 3):
            if fetched < end:
                _fetch_rows(layout, rows, fetched, min(fetched + ahead, end))
                fetched += ahead
            dot_products(tile, i, j, count, sums)


@Kernel
def _accumulate(layout: Ints, rows: Ints, height: int, weights: Floats, shift: Floats, gram: Floats) -> None:
    size = len(layout) + 1
    tile = aligned(1, size + 3)[0]
    sums = np.zeros((size + 3, size + 3))
    for start in range(0, height, TILE):
        _add_tile(layout, rows, start, height, weights, shift, tile, sums)
        if (start + TILE) % _FLUSH_ROWS == 0 or start + TILE >= height:
            _flush(sums, gram)


@jitable
def accumulate_in_turn(layout: Ints, rows: Ints, starts: Ints, weights: Floats, shifts: Floats, grams: Floats) -> None:
    """The same for each run of `rows` between two `starts`, a tile of each in turn.

    Where the runs interleave in memory, as folds do, what one has brought into the cache then serves them all.
    """
    size = len(layout) + 1
    tile = aligned(1, size + 3)[0]
    sums = np.zeros((len(shifts), size + 3, size + 3))
    for done in range(0, (starts[1:] - starts[:-1]).max(), TILE):
        for k in range(len(shifts)):
            start, stop = starts[k] + done, starts[k + 1]
            if start < stop:
                _add_tile(layout, rows, start, stop, weights, shifts[k], tile, sums[k])
                if (done + TILE) % _FLUSH_ROWS == 0 or start + TILE >= stop:
                    _flush(sums[k], grams[k])


def add_plain(columns: Columns, weights: Floats, shift: Floats, gram: Floats, *, blas: bool) -> None:
    """Add the weighted cross-products of [1, columns - shift] to the lower triangle of `gram`."""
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
            gram[0] += tile.T @ tile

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
