"""The cross-products of a run of windows, in time that does not grow with their length.

Nothing is ever subtracted, so a row leaves no trace once it is outside. `rows` holds [1, X, y] row by row, with
`LANES` spare rows; a second plane has what rounding took from them. A row of weight zero may hold anything. The sums
of each window go to `sums` as a packed lower triangle, about the point that goes to `shifts`. Both have spare rows too.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lineal.kernels import Floats, Ints, Kernel, Mask, compiles_as, jitable
from lineal.kernels.extended import Pair, add, entry, multiply, store, subtract
from lineal.kernels.machine import LANES, get, multiply_add, padded, put
from lineal.moments.origin import add_moved

_SUFFIX_CELLS = 1 << 23
"""The most sums to keep for windows to come. A longer window is summed again once they run out."""
_OFF_CENTRE = 0.75
"""The share of a column's squares that may be due to the distance from its shift to its mean."""
_FADED, _FADED_STEP, _FADED_WEIGHT = 1e-280, 1e-135, 1e-200
"""Squares, distances and weights that have decayed to this are about to lose digits, and count as zero."""

_BASE, _LIMIT, _ADDED, _USABLE = range(4)


@dataclass
class Timeline:
    """Rows, their order by group and time, and their windows. What follows `order` is in that order."""

    columns: Sequence[NDArray[Any]]
    """Those of [X, y], and then perhaps what rounding took from each."""
    weights: Floats | None
    """Zero for a row that is not usable."""
    positions: Ints
    """The column of the results that each row gets, if there is such a column."""
    order: Ints
    starts: Ints
    """Where each group begins, and the last ends."""
    bounds: Ints
    """As `find_bounds` gives them."""
    decays: Floats
    """What the weights of earlier rows are multiplied by at each row. Empty if they stay."""

    def resumptions(self, count: int, lasting: Mask) -> tuple[Ints, Ints, Ints]:
        """For each `lasting` group that has rows: where they start, where it resumes, and where they stop.

        It resumes with the row that forecasts its first period to have a position from `count` on, or else its last
        period, which may go on. Where there is no such row, that is before its start.
        """
        groups = np.flatnonzero(np.diff(self.starts))
        groups = groups[lasting[groups]]
        starts, stops = self.starts[groups], self.starts[groups + 1]
        done = np.append(0, np.cumsum(self.positions[self.order] < count))
        waiting = np.minimum(starts + done[stops] - done[starts], stops - 1)
        forecasting = np.append(-1, np.flatnonzero(self.bounds[2] > np.arange(1, len(self.order) + 1)))
        return starts, forecasting[np.searchsorted(forecasting, waiting) - 1], stops


class Running(NamedTuple):
    """What a kernel keeps from one call to the next."""

    gram: Floats
    """Padded, and extended if it has two planes. Its lower triangle sums the rows that were added last."""
    shift: Floats
    """A zero for the constant, and then that of each column."""
    row: Floats
    suffixes: Floats
    """For each row from `_BASE` to `_LIMIT`, the packed sums from there to where `gram` starts. The last is zero."""
    places: Ints

    @staticmethod
    def of(size: int, longest: int, planes: int) -> Running:
        """For this many columns of [1, X, y], and sliding windows of up to `longest` rows."""
        wide, cells = padded(size), size * (size + 1) // 2 + LANES
        suffixes = np.zeros((planes, min(longest, max(_SUFFIX_CELLS // cells, 16)) + 1, cells))
        return Running(
            np.zeros((planes, wide, wide)), np.zeros(wide), np.zeros((2, 1, wide)), suffixes, np.zeros(4, np.int64)
        )


@Kernel
def find_bounds(starts: Ints, times: Ints, edges: Ints, length: int, whole_periods: bool, out: Ints) -> None:
    """For each row: its window's first row, the row after its last, and the row after the last that it forecasts.

    Groups begin at `starts`. A window has the last `length` rows that are later than the row's edge, if there are
    `edges`, and with `whole_periods` the row's ties too. A period's last row forecasts the next period.
    """
    for g in range(len(starts) - 1):
        start, stop = starts[g], starts[g + 1]
        first, period = start, start
        while period < stop:
            end = period + 1
            while len(times) and end < stop and times[end] == times[period]:
                end += 1
            if len(edges):
                while first > start and times[first - 1] > edges[period]:  # Months differ in length.
                    first -= 1
                while first < period and times[first] <= edges[period]:
                    first += 1
            for r in range(period, end):
                out[0, r], out[1, r], out[2, r] = max(first, r + 1 - length), end if whole_periods else r + 1, r + 1
            if period > start:
                out[2, period - 1] = end
            period = end


@jitable
def _lanes(array: Floats, i: int, k: int) -> Pair:
    return get(array, (0, i, k)), get(array, (1, i, k))


@jitable
def _put_lanes(array: Floats, i: int, k: int, value: Pair) -> None:
    put(array, (0, i, k), value[0])
    put(array, (1, i, k), value[1])


def _add_row_loop(gram: Floats, shift: Floats, row: Floats, rows: Floats, r: int, weight: float) -> None:
    size = rows.shape[2]
    for k in range(0, size, LANES):
        value, about = get(rows, (0, r, k)), get(shift, (k,))
        lost = get(rows, (1, r, k)) if len(rows) > 1 else about * 0.0
        if len(gram) == 1:
            z = value - about + lost
            for j in range(np.uint64(k), np.uint64(size)):
                factor = (rows[0, np.uint64(r), j] - shift[j] + (rows[1, r, j] if len(rows) > 1 else 0.0)) * weight
                put(gram, (0, j, k), multiply_add(factor, z, get(gram, (0, j, k))))
        else:
            _put_lanes(row, 0, k, subtract((value, lost), (about, 0.0)))
    for k in range(0, size * (len(gram) - 1), LANES):
        for j in range(np.uint64(k), np.uint64(size)):
            product = multiply(multiply(entry(row, 0, j), (weight, 0.0)), _lanes(row, 0, k))
            _put_lanes(gram, j, k, add(_lanes(gram, j, k), product))


@compiles_as(_add_row_loop)
def _add_row(gram: Floats, shift: Floats, row: Floats, rows: Floats, r: int, weight: float) -> None:
    size, lost = rows.shape[2], rows[1, r] if len(rows) > 1 else 0.0
    sums = gram[:, :size, :size]
    if len(gram) == 1:
        step = rows[0, r] - shift[:size] + lost
        sums[0] += (step * weight)[:, None] * step
        return
    z = subtract((rows[0, r], lost), (shift[:size], 0.0))
    factor = z if weight == 1.0 else multiply(z, (weight, 0.0))
    sums[0], sums[1] = add((sums[0], sums[1]), multiply((factor[0][:, None], factor[1][:, None]), z))


def _pack_loop(gram: Floats, size: int, more: Floats, m: int, out: Floats, k: int) -> None:
    start = 0
    for j in range(size):
        start, i = start + j, 0
        while i <= j:  # What spills past a row's end is overwritten by the next row.
            if len(gram) == 1:
                put(out, (0, k, start + i), get(gram, (0, j, i)) + get(more, (0, m, start + i)))
            else:
                _put_lanes(out, k, start + i, add(_lanes(gram, j, i), _lanes(more, m, start + i)))
            i += LANES


@compiles_as(_pack_loop)
def _pack(gram: Floats, size: int, more: Floats, m: int, out: Floats, k: int) -> None:
    """Set row `k` of `out` to the packed `gram` plus row `m` of `more`."""
    sums = gram[:, *_triangle(size)]
    other = more[:, m, : sums.shape[1]]
    out[:, k, : sums.shape[1]] = add(tuple(sums), tuple(other)) if len(gram) > 1 else sums + other


_triangle = functools.cache(np.tril_indices)


@jitable
def _choose_shift(rows: Floats, weights: Floats, first: int, stop: int, shift: Floats) -> int:
    """Take the median of the last three usable rows, and give the earliest of them.

    One outlier does not move it, and in any window that has those rows a constant column is exactly zero.
    """
    a = b = c = stop - 1
    found = 0
    for r in range(stop - 1, first - 1, -1):
        if weights[r] > 0.0:
            a, b, c, found = r, a if found else r, b if found > 1 else r, found + 1
            if found == 3:
                break
    for j in range(1, rows.shape[2]):
        x, y, z = rows[0, a, j], rows[0, b, j], rows[0, c, j]
        shift[j] = max(min(x, y), min(max(x, y), z)) if found else 0.0
    return a


@Kernel
def sum_sliding(
    rows: Floats, weights: Floats, windows: Ints, centre: bool, state: Running, sums: Floats, shifts: Floats
) -> None:
    """Each window is a stored sum from its first row to some pivot, plus a running sum from there on.

    `windows` has a row for each: its first row, the row after its last, and its count of usable rows. Once a window
    starts too near the pivot, its own end becomes the next one, so each row is added about twice.
    """
    gram, shift, row, suffixes, places = state
    size, zero = rows.shape[2], suffixes.shape[1] - 1
    for k in range(len(windows)):
        first, stop, usable = windows[k, 0], windows[k, 1], windows[k, 2]
        if not places[_BASE] <= first < places[_LIMIT] or places[_USABLE] < min(usable, 3):
            last = _choose_shift(rows, weights, first, stop, shift) if centre else stop - 1
            places[_BASE], places[_LIMIT] = first, min(last + 1, first + zero)
            places[_ADDED], places[_USABLE] = stop, usable
            gram.fill(0.0)
            for r in range(stop - 1, first - 1, -1):
                if weights[r] > 0.0:
                    _add_row(gram, shift, row, rows, r, weights[r])
                if r < places[_LIMIT]:
                    _pack(gram, size, suffixes, zero, suffixes, r - first)
            gram.fill(0.0)
        for r in range(places[_ADDED], stop):
            if weights[r] > 0.0:
                _add_row(gram, shift, row, rows, r, weights[r])
        places[_ADDED] = stop
        _pack(gram, size, suffixes, first - places[_BASE], sums, k)
        for j in range(1, size):
            shifts[k, j - 1] = shift[j]


def _scale_loop(gram: Floats, size: int, factor: float) -> None:
    for j in range(size):
        for k in range(0, j + 1, LANES):
            _put_lanes(gram, j, k, multiply(_lanes(gram, j, k), (factor, 0.0)))


@compiles_as(_scale_loop)
def _scale(gram: Floats, size: int, factor: float) -> None:
    gram[:, :size] = multiply((gram[0, :size], gram[1, :size]), (factor, 0.0))


@jitable
def _fade(gram: Floats, size: int, factor: float) -> None:
    _scale(gram, size, factor)
    for j in range(size):
        if 0.0 < gram[0, j, j] < _FADED or gram[0, 0, 0] < _FADED_WEIGHT * factor:
            for i in range(size):
                store(gram, max(i, j), min(i, j), (0.0, 0.0))


@jitable
def _follow_mean(gram: Floats, shift: Floats, rows: Floats, r: int, weight: float) -> None:
    """Move the shift to where the mean will be with this row, if that is far from it."""
    size, before, far = rows.shape[2], gram[0, 0, 0], False
    for j in range(1, size):
        if gram[0, j, j] == 0.0 and abs(rows[0, r, j] - shift[j]) < _FADED_STEP:
            shift[j] = rows[0, r, j]
        step = rows[0, r, j] - shift[j]
        total = gram[0, j, 0] + weight * step
        if total * total > _OFF_CENTRE * (before + weight) * (gram[0, j, j] + weight * step * step):
            far = far or shift[j] + total / (before + weight) != shift[j]
    if far or before == 0.0:
        old, about = gram.copy(), shift.copy()
        for j in range(1, size):
            store(old, 0, j, entry(old, j, 0))
            value = rows[0, r, j]
            shift[j] = value + (gram[0, j, 0] + before * (shift[j] - value)) / (before + weight)
        gram.fill(0.0)
        add_moved(gram, shift[1:], old, about[1:])


@Kernel
def sum_growing(
    rows: Floats,
    weights: Floats,
    decays: Floats,
    windows: Ints,
    centre: bool,
    seeds: tuple[Floats, Floats],
    state: Running,
    sums: Floats,
    shifts: Floats,
) -> None:
    """Windows that no row leaves. The sums are multiplied by each row's decay, if any, before it is added.

    A fourth column of `windows` gives each one's group, which starts from its packed sums and shift in any `seeds`.
    """
    gram, shift, row, zeros, places = state
    size = rows.shape[2]
    for k in range(len(windows)):
        first, stop, group = windows[k, 0], windows[k, 1], windows[k, 3]
        if first >= places[_ADDED]:
            places[_ADDED] = first
            gram.fill(0.0)
            for j in range(size if len(seeds[1]) else 0):
                shift[j] = seeds[1][group, j - 1] if j else 0.0
                for i in range(j + 1):
                    store(gram, j, i, entry(seeds[0], group, j * (j + 1) // 2 + i))
        for r in range(places[_ADDED], stop):
            if len(decays) and r > first:
                _fade(gram, size, decays[r])
            if weights[r] > 0.0:
                if centre:
                    _follow_mean(gram, shift, rows, r, weights[r])
                _add_row(gram, shift, row, rows, r, weights[r])
        places[_ADDED] = stop
        _pack(gram, size, zeros, 0, sums, k)
        for j in range(1, size):
            shifts[k, j - 1] = shift[j]
