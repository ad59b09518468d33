"""Kernels for rows that each belong to one of many groups: add them to its sums, move those, or apply its factors.

A group's sums are one row, packed as `solve_many` takes them. Extended numbers come as two arrays of one shape.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, jitable
from lineal.kernels.extended import Pair, add, exact_dot, extend, multiply, subtract, two_sum
from lineal.kernels.machine import add_any_order, add_product, multiply_add, prefetch
from lineal.moments.columns import TILE, Columns, aligned, load
from lineal.moments.origin import change

FLUSH_ROWS = 256
"""A group's float64 sums are set aside after this many rows, so that rounding hardly grows with the rows."""
_UNROLLED = 6
"""Up to this many columns, the float64 kernel is compiled for its width, so that its loops unroll."""
_RUN = 32
"""So many rows of one group in a row are summed by dot products."""
_SLICE_ROWS = 512
_CELLS_IN_ITEM = 32
_STEP_CELLS = 300
"""The extended products that NumPy makes in the time of one step."""


class Packing(NamedTuple):
    """Which columns of [1, X, Y] each sum multiplies: the lower triangle of [1, X], then each y with [1, X, y]."""

    left: Ints
    right: Ints
    starts: Ints
    """Where each column's sums begin, which is with its product with the constant."""
    squares: Ints
    """Where they end, which is with its own square."""

    @staticmethod
    @functools.lru_cache(32)
    def of(p: int, n_responses: int) -> Packing:
        """That of `p` columns in [1, X]."""
        columns = np.arange(p + n_responses)
        lengths = np.minimum(columns, p) + 1
        ends, left = np.cumsum(lengths), np.repeat(columns, lengths)
        right = np.arange(len(left)) - (ends - lengths)[left]
        right[ends - 1] = columns
        return Packing(left, right, ends - lengths, ends - 1)

    def place(self, i: Ints | int, j: Ints | int) -> Ints:
        """Where the product of two columns is, unless they are different responses."""
        larger = np.maximum(i, j)
        return np.asarray(np.minimum(self.starts[larger] + np.minimum(i, j), self.squares[larger]))


def _check_codes(codes: Ints, count: int) -> None:
    if codes.view(np.uint64).max(initial=0) >= max(count, 1):
        raise AssertionError("kernels would write past the end of the sums")


@jitable
def _count(tile: Floats, r: int, length: int, g: np.uint64, n_obs: Ints, shifts: Floats, sums: Pair) -> None:
    """Count rows from `r` on. A group's first row becomes its shift, and now and then its sums are set aside."""
    seen, (running, aside) = n_obs[g], sums
    n_obs[g] = seen + length
    if -seen & (FLUSH_ROWS - 1) < length:
        for j in range(0 if seen else shifts.shape[1]):
            shifts[g, j] = tile[j, r]
        for j in range(running.shape[1] if seen else 0):
            aside[g, j] += running[g, j]
            running[g, j] = 0.0


@jitable
def _add_run(tile: Floats, start: int, stop: int, n_x: int, weights: Floats, shift: Floats, sums: Floats) -> None:
    """Add consecutive rows of one group, in loops that vectorise. The tile has two spare rows."""
    rows, width, at = range(np.uint64(start), np.uint64(stop)), len(shift), 1
    total = 0.0
    for r in rows:
        tile[width, r] = weights[r] if len(weights) else 1.0
        total = add_any_order(total, tile[width, r])
    sums[0] += total
    for i in range(width):
        total, squares, centre = 0.0, 0.0, shift[i]
        for r in rows:
            tile[i, r] = value = tile[i, r] - centre
            tile[width + 1, r] = scaled = tile[width, r] * value
            total, squares = add_any_order(total, scaled), add_product(squares, scaled, value)
        sums[at] += total
        for j in range(min(i, n_x)):
            total = 0.0
            for r in rows:
                total = add_product(total, tile[width + 1, r], tile[j, r])
            sums[at + 1 + j] += total
        at += min(i, n_x) + 2
        sums[at - 1] += squares


@Kernel
def _scatter_plainly(
    unrolled: tuple[int, ...],
    p: int,
    columns: tuple[Ints, Ints],
    weights: Floats,
    codes: Ints,
    n_obs: Ints,
    shifts: Floats,
    sums: Pair,
) -> None:
    (layout, rows), running = columns, sums[0]
    width = len(unrolled) if len(unrolled) else len(layout)
    n_x = width - 1 if len(unrolled) else p - 1
    tile, z = aligned(1, width + 2)[0], np.empty(width)
    for start in range(0, len(codes), TILE):
        count, done = min(TILE, len(codes) - start), 0
        for j in range(len(layout)):
            load(layout, j, rows, start, count, 0.0, tile[j])
        while done + _RUN <= count and codes[start + done] == codes[start + done + _RUN - 1]:
            g, stop = np.uint64(codes[start + done]), done + 1
            while stop < count and codes[np.uint64(start + stop)] == codes[start + done]:
                stop += 1
            _count(tile, done, stop - done, g, n_obs, shifts, sums)
            _add_run(tile, done, stop, n_x, weights[start:], shifts[g], running[g])
            done = stop
        for r in range(done, count):
            row = np.uint64(start + r)
            g, weight, at = np.uint64(codes[row]), weights[row] if len(weights) else 1.0, 1
            if n_obs[g] & (FLUSH_ROWS - 1):
                n_obs[g] += 1
            else:
                _count(tile, r, 1, g, n_obs, shifts, sums)
            running[g, 0] += weight
            for i in range(width):
                z[i] = value = tile[i, np.uint64(r)] - shifts[g, i]
                scaled, before = weight * value, min(i, n_x)
                running[g, np.uint64(at)] += scaled
                for j in range(before):
                    cell = np.uint64(at + 1 + j)
                    running[g, cell] = multiply_add(scaled, z[j], running[g, cell])
                at += before + 2
                running[g, np.uint64(at - 1)] = multiply_add(scaled, value, running[g, np.uint64(at - 1)])


def scatter_plainly(
    p: int, columns: Columns, weights: Floats, codes: Ints, n_obs: Ints, shifts: Floats, sums: Pair
) -> None:
    """Add rows of [X, Y] in float64, and count them. A group's first row becomes its shift."""
    _check_codes(codes, len(n_obs))
    packing = Packing.of(p, columns.width + 1 - p)

    def at_once(*_: object) -> None:
        values, (present, first) = columns.to_array(), np.unique(codes, return_index=True)
        fresh = n_obs[present] == 0
        shifts[present[fresh]] = values[first[fresh]]
        np.add.at(n_obs, codes, 1)
        _scatter_at_once(packing.left, packing.right, values, np.zeros(values.shape), weights, codes, shifts, *sums)

    unrolled = (0,) * (p if columns.width == p <= _UNROLLED else 0)
    kernel = _scatter_plainly.over(len(codes) * (1 + len(packing.left) // _CELLS_IN_ITEM), at_once)
    kernel(unrolled, p, (columns.layout(), columns.rows), weights, codes, n_obs, shifts, sums)


@Kernel
def _scatter_exactly(
    left: Ints,
    right: Ints,
    x: Floats,
    x_lo: Floats,
    weights: Floats,
    codes: Ints,
    shifts: Floats,
    hi: Floats,
    lo: Floats,
) -> None:
    z = np.zeros((4, x.shape[1] + 1))
    z[0, 0] = 1.0
    for r in range(len(codes)):
        g, ahead = codes[r], codes[min(r + 4, len(codes) - 1)]
        for sums in (hi, lo, shifts):
            for offset in range(0, min(sums.strides[0], 128) + 1, 64):
                prefetch(int(np.int64(sums.ctypes.data)) + ahead * sums.strides[0] + offset)
        z[2, 0] = weights[r] if len(weights) else 1.0
        for j in range(x.shape[1]):
            value = add((x[r, j], x_lo[r, j]), (-shifts[g, j], 0.0))
            z[0, j + 1], z[1, j + 1] = value
            z[2, j + 1], z[3, j + 1] = multiply(value, (z[2, 0], 0.0))
        for c in range(len(left)):
            a, b = np.uint64(left[c]), np.uint64(right[c])
            hi[g, c], lo[g, c] = add((hi[g, c], lo[g, c]), multiply((z[2, a], z[3, a]), (z[0, b], z[1, b])))


def _scatter_at_once(
    left: Ints,
    right: Ints,
    x: Floats,
    x_lo: Floats,
    weights: Floats,
    codes: Ints,
    shifts: Floats,
    hi: Floats,
    lo: Floats,
) -> None:
    for start in range(0, len(codes), _SLICE_ROWS):
        rows = slice(start, start + _SLICE_ROWS)
        z = np.zeros((2, len(codes[rows]), x.shape[1] + 1))
        z[0, :, 0], z[:, :, 1:] = 1.0, add((x[rows], x_lo[rows]), (-shifts[codes[rows]], 0.0))
        scaled = np.array(multiply(tuple(z), (weights[rows, None], 0.0))) if len(weights) else z
        at, sums = sum_by_code(multiply(tuple(scaled[:, :, left]), tuple(z[:, :, right])), codes[rows])
        hi[at], lo[at] = add((hi[at], lo[at]), sums)


def sum_by_code(values: Pair, codes: Ints) -> tuple[Ints, Pair]:
    """The distinct codes, and the extended sum of the rows with each. The method is that of `exact_dot`."""
    order = np.argsort(codes, kind="stable")
    hi, lo, codes = values[0][order], values[1][order], codes[order]
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    anchors = np.repeat(2.5 * np.add.reduceat(np.abs(hi), starts), np.diff(starts, append=len(codes)), axis=0)
    coarse = (hi + anchors) - anchors
    return codes[starts], two_sum(np.add.reduceat(coarse, starts), np.add.reduceat((hi - coarse) + lo, starts))


def scatter_exactly(
    left: Ints, right: Ints, values: Floats, weights: Floats, codes: Ints, shifts: Floats, sums: Pair
) -> None:
    """Add the weighted products of these pairs of columns of [1, values - shift]. The values are extended."""
    _check_codes(codes, len(shifts))
    kernel = _scatter_exactly.sized(len(codes) * len(left) / _STEP_CELLS, _scatter_at_once)
    kernel(left, right, values[0], values[1], weights, codes, shifts, *sums)


@jitable
def _middle(total: Pair, weight: Pair, step: Pair) -> Pair:
    return subtract(total, multiply((weight[0] / 2, weight[1] / 2), step))


@Kernel
def _add_moved(
    packing: Packing, at: Ints, shifts: Floats, hi: Floats, lo: Floats, old: Floats, more: Floats, more_lo: Floats
) -> None:
    terms = np.zeros((4, len(packing.starts)))
    for k in range(len(at)):
        g, weight = at[k], two_sum(more[k, 0], more_lo[k, 0])
        if weight[0] + weight[1] == 0.0:
            continue
        for j in range(terms.shape[1]):
            step, c = two_sum(shifts[g, j - 1], -old[k, j - 1]) if j else (0.0, 0.0), packing.starts[j]
            terms[0, j], terms[1, j] = step
            terms[2, j], terms[3, j] = _middle(two_sum(more[k, c], more_lo[k, c]), weight, step)
        for c in range(len(packing.left)):
            a, b = np.uint64(packing.left[c]), np.uint64(packing.right[c])
            step, middle = (terms[0, a], terms[1, a]), (terms[2, a], terms[3, a])
            moved = change(step, middle, (terms[0, b], terms[1, b]), (terms[2, b], terms[3, b]))
            hi[g, c], lo[g, c] = add((hi[g, c], lo[g, c]), subtract((more[k, c], more_lo[k, c]), moved))


def _add_moved_at_once(
    packing: Packing, at: Ints, shifts: Floats, hi: Floats, lo: Floats, old: Floats, more: Floats, more_lo: Floats
) -> None:
    (left, right, starts, _), (more, more_lo) = packing, two_sum(more, more_lo)
    step = np.zeros((2, len(at), len(starts)))
    step[:, :, 1:] = two_sum(shifts[at], -old)
    middle = np.array(_middle((more[:, starts], more_lo[:, starts]), (more[:, :1], more_lo[:, :1]), (step[0], step[1])))
    moved = change(*(tuple(terms[:, :, side]) for side in (left, right) for terms in (step, middle)))
    hi[at], lo[at] = add((hi[at], lo[at]), subtract((more, more_lo), moved))


def add_moved_sums(packing: Packing, at: Ints, shifts: Floats, sums: Pair, old: Floats, more: Pair) -> None:
    """Add `more`, which are about `old`, to the sums of the distinct groups `at`: see `origin.add_moved`."""
    _check_codes(at, len(shifts))
    kernel = _add_moved.sized(5 + 2 * more[0].size / _STEP_CELLS, _add_moved_at_once)
    kernel(packing, at, shifts, *sums, old, *more)


@Kernel
def _apply(x: Floats, x_lo: Floats, codes: Ints, factors: Floats, out: Floats) -> None:
    for r in range(len(codes)):
        g = codes[r]
        for k in range(len(out)):
            total = factors[0, g, k, 0], factors[1, g, k, 0]
            for j in range(1, factors.shape[3]):
                if factors[0, g, k, j] != 0.0:
                    factor = factors[0, g, k, j], factors[1, g, k, j]
                    total = add(total, multiply(factor, (x[r, j - 1], x_lo[r, j - 1])))
            out[k, r] = total[0]


def _apply_at_once(x: Floats, x_lo: Floats, codes: Ints, factors: Floats, out: Floats) -> None:
    total = tuple(factors[:, codes, :, 0].transpose(1, 0, 2))
    for j in range(1, factors.shape[3]):
        factor = tuple(factors[:, codes, :, j].transpose(1, 0, 2))
        total = add(total, multiply(factor, (x[:, j - 1, None], x_lo[:, j - 1, None])))
    out[:] = total[0].T


def apply_factors(values: Floats, codes: Ints, factors: Floats) -> Floats:
    """`factors[group] @ [1, row]` for each row of extended values, rounded once, with a row for each output."""
    _check_codes(codes, factors.shape[1])
    if values.shape[2] + 1 < factors.shape[3]:
        raise AssertionError("the kernel would read past the end of a row")
    out = np.empty((factors.shape[2], len(codes)))
    _apply.sized(out.size * factors.shape[3] / _STEP_CELLS, _apply_at_once)(values[0], values[1], codes, factors, out)
    return out


@Kernel
def _row_products(a: Floats, b: Floats, out: Floats) -> None:
    for i in range(a.shape[1]):
        out[0, i], out[1, i] = exact_dot(a, i, b, i, 0, a.shape[2], out[0, i])


def row_products(a: Floats, b: Floats) -> Floats:
    """The product of each row of one extended matrix with the same row of another, whose terms are not negative."""
    out = extend(np.einsum("ij,ij->i", a[0], b[0]))
    _row_products.sized(a.shape[1])(np.ascontiguousarray(a), np.ascontiguousarray(b), out)
    return out


@Kernel
def _slide(values: Floats, codes: Ints, starts: Ints, seen: Ints, totals: Floats) -> None:
    for r in range(len(codes)):
        g = codes[r]
        length = starts[g + 1] - starts[g]
        last, oldest = starts[g] + (seen[g] + length - 1) % length, starts[g] + seen[g] % length
        seen[g] += 1
        for j in range(values.shape[1]):
            total = totals[last, j] + values[r, j]
            values[r, j] = total - totals[oldest, j]
            totals[oldest, j] = total


def slide(values: Floats, codes: Ints, starts: Ints, seen: Ints, totals: Floats) -> None:
    """Replace each row by the sum of the last few in its group, and count it as `seen`.

    Between two `starts`, `totals` holds a group's latest running totals in a ring, whose length is that of the sums.
    """
    _check_codes(codes, len(seen))
    _slide.sized(values.size / 10)(values, codes, starts, seen, totals)
