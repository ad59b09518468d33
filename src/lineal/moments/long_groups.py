"""The sums of groups that are long enough to be summed one at a time, by the code that sums a single fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lineal.kernels import Floats, Ints, products
from lineal.kernels.extended import add, multiply, two_sum
from lineal.moments.block import Block
from lineal.moments.columns import Columns
from lineal.moments.many import ManyMoments, extended_pieces
from lineal.moments.moments import Precision
from lineal.moments.scatter import row_products

_FEW_RESPONSES = 4
"""Up to this many responses, or half as many as predictors, their products with each other cost next to nothing."""
_TILE_CELLS = 1 << 18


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


def _fill(found: ManyMoments, group: int, block: Block, precision: Precision) -> None:
    if not block.height:
        return
    p, (left, right, starts, _) = found.p, found.packing
    if precision == "checked" and block.n_responses > 1:
        precision = "extended"
    few = block.n_responses <= max(_FEW_RESPONSES, p // 2)
    moments = (block if few else with_responses(block, [0])).moments(precision)
    found.n_obs[group], found.log_weight[group] = block.height, moments.log_weight
    if few:
        found.shifts[group], (found.hi[group], found.lo[group]) = moments.shift, moments.gram[:, left, right]
        return
    centre, x_sums = moments.shift[:-1], moments.gram[:, left[: starts[p]], right[: starts[p]]]
    with np.errstate(all="ignore"):
        shift, cross = (_cross_plainly if precision == "plain" else _cross_exactly)(block, centre)
    found.shifts[group] = np.append(centre, shift)
    found.hi[group], found.lo[group] = np.hstack([x_sums, cross.reshape(2, -1)])


def _cross_plainly(block: Block, centre: Floats) -> tuple[Floats, Floats]:
    """A shift for each response, and its products with [1, X - centre, itself], by BLAS on tiles that stay cached."""
    y, p = responses_of(block), block.width + 1
    head = y.take(np.arange(min(16, y.height))).to_array()
    shift, cross = head[0] + (head - head[0]).mean(axis=0), np.zeros((2, y.width, p + 1))
    by_row = y.parts[0].ndim == 2 and y.parts[0].flags.c_contiguous
    across = min(y.width, 1024 if by_row else 64)
    down = min(_TILE_CELLS // max(across, p) + 64, y.height)
    buffer = np.empty((down, across), order="C" if by_row else "F")
    for rows, piece in with_responses(block, [0]).split(down):
        x = np.ones((piece.height, p))
        np.subtract(piece.matrix(), centre, out=x[:, 1:])
        roots = None if piece.weights is None else np.sqrt(piece.weights)[:, None]
        x = x if roots is None else x * roots
        for first in range(0, y.width, across):
            some = slice(first, first + across)
            columns = Columns(y.parts[some] if len(y.parts) > 1 else [y.parts[0][:, some]], y.height, y.rows)
            columns.copy_into(tile := buffer[: piece.height, : columns.width], rows.start or 0, shift[some])
            if roots is not None:
                tile *= roots
            cross[0, some, :p] += tile.T @ x
            cross[0, some, p] += np.einsum("ij,ij->j", tile, tile)
    return shift, cross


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
