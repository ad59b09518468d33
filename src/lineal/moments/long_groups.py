"""The sums of groups that are long enough to be summed one at a time, by the code that sums a single fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, Mask, jitable, products
from lineal.kernels.extended import add, multiply, two_sum
from lineal.kernels.machine import add_product, prefetch
from lineal.moments.block import Block
from lineal.moments.columns import TILE, Columns, aligned, load
from lineal.moments.many import ManyMoments, extended_pieces
from lineal.moments.moments import Precision
from lineal.moments.plain import dot_products, fill_tile
from lineal.moments.scatter import row_products

_FEW_RESPONSES = 4
"""Up to this many responses, or half as many as predictors, their products with each other cost next to nothing."""
_PIECE_CELLS = 1 << 17
_STRIP = 8
"""The responses in one cache line."""

_Shifted: TypeAlias = tuple[Ints, Ints, Floats]
"""The layout, the rows and the shift of some columns."""


def with_responses(block: Block, which: Sequence[int]) -> Block:
    """The block with some of its responses, which are not copied."""
    if len(which) == block.n_responses:
        return block
    x, y = _split(block)
    parts = [y[k] for k in which] if len(y) > 1 else [y[0][:, k] for k in which]
    return replace(block, dense=Columns([*x, *parts], block.height, block.dense.rows), n_responses=len(which))


def responses_of(block: Block) -> Columns:
    """Y."""
    return Columns(_split(block)[1], block.height, block.dense.rows)


def _split(block: Block) -> tuple[list[Floats], list[Floats]]:
    """The dense predictors, and the responses: one matrix, or a vector for each."""
    parts = block.dense.parts
    count = 1 if parts[-1].ndim == 2 else block.n_responses
    return parts[:-count], parts[-count:]


def sum_long_groups(block: Block, codes: Ints, count: int, precision: Precision) -> ManyMoments:
    """Those of the rows with each code from 0 to `count` - 1."""
    found = ManyMoments.empty(count, block.width + 1, block.n_responses, precise=precision != "plain")
    if count == 1:
        _fill(found, 0, block, precision)
        return found
    for group, rows in enumerate(np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])):
        _fill(found, group, block.take(rows), precision)
    return found


def sum_around_gaps(block: Block, sets: Sequence[Sequence[int]], gaps: Mask) -> list[ManyMoments | None]:
    """For one group, the float64 sums of each set of responses: those of all the rows, less the few that it lacks.

    `gaps` marks the rows that each response lacks. A set gets None where subtracting would lose digits.
    """
    if _are_few(block):
        return [None] * len(sets)
    whole, x = sum_long_groups(block, np.zeros(0, np.int64), 1, "plain"), _without_responses(block)
    p, (left, right, starts, squares) = whole.p, whole.packing
    left, right, found = left[: starts[p]], right[: starts[p]], list[ManyMoments | None]()
    for which in sets:
        if 2 * np.count_nonzero(gaps[which[0]]) > block.height:
            found.append(None)
            continue
        lacking, own = x.take(np.flatnonzero(gaps[which[0]])), whole.select(np.arange(p - 1), which)
        z, weights = (
            np.ones((lacking.height, p)),
            np.ones(lacking.height) if lacking.weights is None else lacking.weights,
        )
        z[:, 1:] = lacking.matrix() - whole.shifts[0, : p - 1] if lacking.height else 0.0
        own.hi[0, : starts[p]] -= ((z.T * weights) @ z)[left, right]
        own.n_obs -= lacking.height
        own.log_weight -= np.log(weights).sum()
        found.append(own if (8 * own.hi[0, squares[:p]] >= whole.hi[0, squares[:p]]).all() else None)
    return found


def _are_few(block: Block) -> bool:
    return block.n_responses <= max(_FEW_RESPONSES, block.width // 2)


def _without_responses(block: Block) -> Block:
    """X, and a response of zeros."""
    x, y = _split(block)
    return replace(
        block, dense=Columns([*x, np.broadcast_to(0.0, len(y[0]))], block.height, block.dense.rows), n_responses=1
    )


def _fill(found: ManyMoments, group: int, block: Block, precision: Precision) -> None:
    if not block.height:
        return
    p, (left, right, starts, _) = found.p, found.packing
    if precision == "checked" and block.n_responses > 1:
        precision = "extended"
    few = _are_few(block)
    moments = (block if few else _without_responses(block)).moments(precision)
    found.n_obs[group], found.log_weight[group] = block.height, moments.log_weight
    if few:
        found.shifts[group], (found.hi[group], found.lo[group]) = moments.shift, moments.gram[:, left, right]
        return
    centre, x_sums = moments.shift[: p - 1], moments.gram[:, left[: starts[p]], right[: starts[p]]]
    with np.errstate(all="ignore"):
        shift, cross = (_cross_plainly if precision == "plain" else _cross_exactly)(block, centre)
    found.shifts[group] = np.append(centre, shift)
    found.hi[group], found.lo[group] = np.hstack([x_sums, cross.reshape(2, -1)])


def _cross_plainly(block: Block, centre: Floats) -> tuple[Floats, Floats]:
    """A shift for each response, and its products with [1, X - centre, itself]. A missing value adds nothing."""
    y, p, first = responses_of(block), block.width + 1, _without_responses(block)
    head = y.take(np.arange(0, y.height, y.height // 16 + 1)).to_array()
    shift = np.nan_to_num(np.fmin.reduce(head))
    shift += np.nansum(head - shift, axis=0) / np.count_nonzero(head == head, axis=0).clip(1)
    cross, gap = np.zeros((2, y.width, p + 1)), 0.0 if block.causes else np.nan
    for rows, piece in first.split(_PIECE_CELLS // max(p, y.width // 32) + TILE):
        x = Columns([piece.matrix()], piece.height) if block.sparse or block.places is not None else piece.dense
        weights = np.empty(0) if piece.weights is None else piece.weights

        def by_blas(*_: object, x: Columns = x, weights: Floats = weights, start: int = rows.start or 0) -> None:
            z, own = np.ones((x.height, p + y.width)), slice(p, None)
            z[:, 1:p] = x.to_array()[:, : p - 1] - centre
            y.copy_into(z[:, own], start, shift)
            z[:, own][np.isnan(z[:, own])] = gap
            z *= np.sqrt(weights)[:, None] if len(weights) else 1.0
            cross[0] += np.column_stack([z[:, own].T @ z[:, :p], np.einsum("ij,ij->j", z[:, own], z[:, own])])

        kernel = _add_cross.over(y.height * y.width // 30, by_blas)
        x_columns, y_columns = (x.layout()[: p - 1], x.rows, centre), (y.layout(), y.rows, shift)
        kernel(x_columns, y_columns, rows.start or 0, piece.height, weights, gap, cross[0])
    return shift, cross


@Kernel
def _add_cross(x: _Shifted, y: _Shifted, first: int, height: int, weights: Floats, gap: float, cross: Floats) -> None:
    """The tile holds [1, X] and then a strip of the responses. A missing one counts as `gap`."""
    (layout, rows, shift), p = y, len(x[0]) + 1
    tile, sums = aligned(1, p + 2 + _STRIP)[0], np.zeros((p + 2 + _STRIP, p + 2))
    for start in range(0, height, TILE):
        count = min(TILE, height - start)
        fill_tile(x[0], x[1], start, count, weights, x[2], tile)
        for strip in range(0, len(layout), _STRIP):
            across, ahead = min(_STRIP, len(layout) - strip), 0
            for k in range(across):
                load(layout, strip + k, rows, first + start, count, shift[strip + k], tile[p + 2 + k])
                squares = 0.0
                for r in range(count):
                    value = tile[p + 2 + k, r]
                    tile[p + 2 + k, r] = value = (value if value == value else gap) * tile[0, r]
                    squares = add_product(squares, value, value)
                cross[strip + k, p] += squares
            step = TILE // ((p + 2) // 3 * (_STRIP // 4)) + 1
            for i in range(p + 2, p + 2 + across, 4):
                for j in range(0, p, 3):
                    _fetch(layout, strip + _STRIP, first + start, ahead, min(ahead + step, 0 if len(rows) else TILE))
                    ahead += step
                    dot_products(tile, i, j, count, sums, 0, 0)
            for k in range(across):
                for j in range(p):
                    cross[strip + k, j] += sums[p + 2 + k, j]
            sums[p + 2 :] = 0.0


@jitable
def _fetch(layout: Ints, strip: int, row: int, start: int, stop: int) -> None:
    """Start reading some cache lines of the next strip, whichever way its columns lie."""
    strip, row = (strip, row) if strip < len(layout) else (0, row + TILE)
    for line in range(start, stop):
        if layout[strip, 1] > 8:
            prefetch(layout[strip, 0] + (row + line) * layout[strip, 1] + 56)
        else:
            prefetch(layout[min(strip + line // (TILE // 8), len(layout) - 1), 0] + 8 * row + line % (TILE // 8) * 64)


def _cross_exactly(block: Block, centre: Floats) -> tuple[Floats, Floats]:
    """The same in extended precision, about the means."""
    p, y = block.width + 1, responses_of(block)
    mean = replace(block, dense=y, sparse=None, places=None).marginals().mean
    shift, cross = np.append(centre, mean)[:, None], np.zeros((2, y.width, p + 1))
    for rows, values in extended_pieces(block):
        z = np.zeros((2, len(shift) + 1, values.shape[1]))
        z[0, 0], z[:, 1:] = 1.0, two_sum(values[0].T, -shift)
        z[1, 1:p] += values[1, :, : p - 1].T
        scaled = z[:, p:] if block.weights is None else np.array(multiply(tuple(z[:, p:]), (block.weights[rows], 0.0)))
        cross[:, :, :p] = add(tuple(cross[:, :, :p]), tuple(products(scaled, z[:, :p])))
        cross[:, :, p] = add(tuple(cross[:, :, p]), tuple(row_products(scaled, z[:, p:])))
    return mean, cross
