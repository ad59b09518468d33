"""The moments of each part of a block, such as a fold, for little more than the cost of the block's own."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, compiles_as
from lineal.moments import origin
from lineal.moments.block import Block
from lineal.moments.columns import Columns, Sparse
from lineal.moments.moments import Moments, Precision
from lineal.moments.plain import accumulate_in_turn

_STEP_CELLS = 1 << 17
"""The values that BLAS sums in one step, where it stands in for the kernel."""
_IN_TURN_CELLS = 1 << 17
"""Past this many cross-products in all, the parts' running sums would push the rows out of the cache."""
_IN_TURN_ROWS = 1024
"""Parts that are shorter on average go one by one, which sums the smallest in extended precision."""


def _sort_loop(keys: Ints, starts: Ints, order: Ints) -> None:
    for key in keys:
        starts[np.uint64(key + 1)] += 1
    starts[:] = np.cumsum(starts)
    ends = starts.astype(np.uint64)
    for r in range(len(keys)):
        k = np.uint64(keys[r])
        order[ends[k]] = r
        ends[k] += np.uint64(1)


@compiles_as(_sort_loop)
def _sort(keys: Ints, starts: Ints, order: Ints) -> None:
    starts[1:], order[:] = np.cumsum(np.bincount(keys, minlength=len(starts) - 1)), np.argsort(keys, kind="stable")


@Kernel
def _sort_by_key(keys: Ints, starts: Ints, order: Ints) -> None:
    _sort(keys, starts, order)


def sort_by_key(keys: Ints, count: int) -> tuple[Ints, Ints]:
    """Where each key from 0 to `count` - 1 starts among the rows when they are sorted stably, and that order."""
    starts, order = np.zeros(count + 1, np.int64), np.empty(len(keys), np.int64)
    _sort_by_key.sized(math.inf if len(keys) > 1 << 20 else len(keys) / 1000)(keys, starts, order)
    return starts, order


def moments_by_key(block: Block, keys: Ints, count: int, precision: Precision) -> list[Moments]:
    """Those of the rows with each key from 0 to `count` - 1."""
    if len(keys) != block.height or keys.view(f"u{keys.itemsize}").max(initial=0) >= max(count, 1):
        raise AssertionError("kernels would read past the end of a column")
    starts, order = sort_by_key(keys, count)
    weights = None if block.weights is None else block.weights.take(order)
    dense, sparse = block.dense.take(order), block.sparse and _reordered(block.sparse, order)

    def alone(start: int, stop: int) -> Moments:
        return replace(
            block,
            dense=Columns(dense.parts, stop - start, dense.rows[start:stop]),
            sparse=sparse and _between(sparse, start, stop),
            weights=None if weights is None else weights[start:stop],
        ).moments(precision)

    spans = list(itertools.pairwise(starts.tolist()))
    fits_cache = count * (dense.width + 4) ** 2 <= _IN_TURN_CELLS and block.height >= count * _IN_TURN_ROWS
    if precision != "plain" or not fits_cache or sparse or block.places is not None:
        return list(itertools.starmap(alone, spans))
    found: dict[int, Moments] = {}

    def one_by_one(*_: object) -> None:
        found.update(enumerate(itertools.starmap(alone, spans)))

    size, given = dense.width + 1, np.empty(0) if weights is None else weights
    shifts, grams, status = np.zeros((count, size - 1)), np.zeros((count, 2, size, size)), np.ones(count)
    kernel = _sum_in_turn.sized(block.height * size / _STEP_CELLS, one_by_one)
    kernel(dense.layout(), dense.rows, starts, given, shifts, grams, status)
    for k in np.flatnonzero(status == 0).tolist():  # Any other part needs more care.
        start, stop = spans[k]
        found[k] = Moments(stop - start, shifts[k], grams[k], float(np.log(given[start:stop]).sum()), False)
    return [found.get(k) or alone(*spans[k]) for k in range(count)]


def _reordered(sparse: Sparse, order: Ints) -> Sparse:
    """`take`, which is quicker where every row has as many entries, as under a formula."""
    each = len(sparse.values) // max(len(order), 1)
    if not (each and (np.diff(sparse.indptr) == each).all()):
        return sparse.take(order)
    indices = sparse.indices.reshape(-1, each).take(order, axis=0).ravel()
    return sparse._replace(indices=indices, values=sparse.values.reshape(-1, each).take(order, axis=0).ravel())


def _between(sparse: Sparse, start: int, stop: int) -> Sparse:
    indptr = sparse.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return Sparse(indptr - indptr[0], sparse.indices[entries], sparse.values[entries], sparse.width)


@Kernel
def _sum_in_turn(
    layout: Ints, rows: Ints, starts: Ints, weights: Floats, shifts: Floats, grams: Floats, status: Floats
) -> None:
    sums = np.zeros(grams.shape)
    for k in range(len(shifts)):
        if starts[k + 1] > starts[k]:
            origin.guess_mean(layout, rows[starts[k] :], starts[k + 1] - starts[k], shifts[k])
    accumulate_in_turn(layout, rows, starts, weights, shifts, sums)
    for k in range(len(shifts)):
        status[k] = origin.centre(sums[k], shifts[k], len(layout), grams[k])
