"""An approximate Cholesky factor of a graph's Laplacian, which is as good a preconditioner on any shape of graph.

Eliminating a vertex would join all its neighbours. A random tree among them with the same expected weights stands for
that clique, so the graph never grows (Kyng and Sachdeva 2016; Gao, Kyng and Spielman 2023).
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, jitable
from lineal.kernels.machine import LANES, get, put
from lineal.moments.pairs import Codes, Pairs, fetch_level

_TARGET, _NEXT = range(2)
"""What is kept of each half of an edge: its far end, and the next half at its near end."""


class ApproximateCholesky:
    """That of the levels in one span of the columns of some pairs, once the first factor's levels are eliminated."""

    def __init__(self, pairs: Pairs, first: int, span: slice) -> None:
        draws = np.random.default_rng(0).random(1 << 16)
        self._parts: tuple[Any, Any, Any, Any, Any] = _factor.sized(math.inf)(
            pairs.indptr[: first + 1], *pairs[1:], span.start, span.stop, draws
        )

    def solve(self, values: Floats) -> None:
        """In place. The last vertex of each component is held at zero."""
        _substitute.sized(math.inf)(*self._parts, values)


@jitable
def _sort(star: Ints, weights: Floats, count: int) -> None:
    """The halves by the weight of their edges. Shell's sort is quick on few, and quick to compile."""
    gap = count
    while gap > 1:
        gap = 1 if gap < 12 else gap // 3 | 1
        for k in range(gap, count):
            half, at = star[k], k
            while at >= gap and weights[star[at - gap] >> 1] > weights[half >> 1]:
                star[at], at = star[at - gap], at - gap
            star[at] = half


@jitable
def _link(halves: Codes, heads: Ints, degrees: Ints, half: int, vertex: Any) -> None:
    halves[half, _NEXT], heads[vertex] = heads[vertex], half
    degrees[vertex] += 1


@jitable
def _gather(halves: Codes, weights: Floats, half: Any, degrees: Ints, places: Ints, star: Ints) -> int:
    """Put in `star` the live halves at a vertex, one for each neighbour, and count them."""
    count = 0
    while half:
        neighbour = halves[half, _TARGET]
        if weights[half >> 1] > 0 and places[neighbour]:
            weights[places[neighbour] >> 1] += weights[half >> 1]
            weights[half >> 1] = 0.0
            degrees[neighbour] -= 1
        elif weights[half >> 1] > 0:
            places[neighbour] = star[count] = half
            count += 1
        half = np.int64(halves[half, _NEXT])
    for k in range(count):
        places[halves[star[k], _TARGET]] = 0
    return count


@jitable
def _spread(
    halves: Codes, weights: Floats, heads: Ints, degrees: Ints, star: Ints, count: int, tails: Floats, draws: Floats
) -> None:
    """Turn a star's edges into a tree. Each neighbour is joined to a heavier one, drawn by weight."""
    _sort(star, weights, count)
    tails[count] = 0.0
    for k in range(count - 1, -1, -1):
        tails[k] = tails[k + 1] + weights[star[k] >> 1]
    for k in range(count - 1):
        half, low, high = star[k], k + 1, count - 1
        drawn = tails[k + 1] * draws[(half + 7919 * np.int64(halves[half ^ 1, _TARGET])) % len(draws)]
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if tails[middle] > drawn else (low, middle - 1)
        halves[half ^ 1, _TARGET] = halves[star[low], _TARGET]
        weights[half >> 1] *= tails[k + 1] / tails[0]
        _link(halves, heads, degrees, half, np.int64(halves[half ^ 1, _TARGET]))
    weights[star[count - 1] >> 1] = 0.0
    degrees[halves[star[count - 1], _TARGET]] -= 1


@Kernel
def _factor(indptr: Ints, indices: Codes, values: Any, start: int, stop: int, draws: Floats) -> Any:
    """The order of elimination, the pivots, and the factor's columns. Vertices of low degree go first."""
    size, edges = stop - start, 1
    for e in range(indptr[-1]):
        edges += start <= indices[e] < stop
    halves, weights, tails = np.empty((2 * edges, 2), np.uint32), np.empty(edges), np.empty(size + 1)
    heads, degrees, places, star = np.zeros((4, size), np.int64)
    order, ends, pivots = np.empty(size, np.int64), np.zeros(size + 1, np.int64), np.zeros(size)
    rows, shares = np.empty(2 * size, np.uint32), np.empty(2 * size)
    left, edges, done, at, most, before = np.arange(size), 1, 0, 0, 2, 0
    for step in range(1 << 62):
        count = 0
        if step < len(indptr) - 1:  # A level of the first factor.
            for e in range(indptr[step], indptr[step + 1]):
                if start <= indices[e] < stop:
                    star[count], weights[edges + count] = 2 * (edges + count), values[e]
                    halves[star[count], _TARGET], halves[star[count] + 1, _TARGET] = indices[e] - start, step
                    count += 1
            for k in range(count if count > 1 else 0):
                _link(halves, heads, degrees, star[k] + 1, np.int64(halves[star[k], _TARGET]))
            edges += count if count > 1 else 0
            count = count if count > 1 else 0
        elif done == size:
            break
        elif at == size:  # A sweep has ended. If it found few, the next allows a higher degree.
            most, at, before = most + (most // 4 + 1) * (8 * (done - before) <= size - done), done, done
        elif degrees[left[at]] > most:
            at += 1
        else:
            order[done], left[at], at = left[at], left[done], at + 1
            count = _gather(halves, weights, heads[order[done]], degrees, places, star)
            if ends[done] + count > len(rows):
                rows, shares = np.concatenate((rows, rows)), np.concatenate((shares, shares))
            for k in range(count):
                pivots[done] += weights[star[k] >> 1]
            for k in range(count):
                rows[ends[done] + k] = halves[star[k], _TARGET]
                shares[ends[done] + k] = weights[star[k] >> 1] / pivots[done]
            ends[done + 1], done = ends[done] + count, done + 1
        if count:
            _spread(halves, weights, heads, degrees, star, count, tails, draws)
    return order, pivots, ends, rows, shares


@Kernel
def _substitute(order: Ints, pivots: Floats, ends: Ints, rows: Codes, shares: Floats, values: Floats) -> None:
    for j in range(0, values.shape[1], LANES):
        for k in range(len(order)):
            fetch_level(values, j, order, k, 8)
            own = get(values, (order[k], j))
            for e in range(np.uint64(ends[k]), np.uint64(ends[k + 1])):
                fetch_level(values, j, rows, e, 24)
                at = np.int64(rows[e]), j
                put(values, at, get(values, at) + own * shares[e])
        for k in range(len(order) - 1, -1, -1):
            fetch_level(values, j, order, k, -8)
            own = get(values, (order[k], j)) * (1.0 / pivots[k] if pivots[k] > 0 else 0.0)
            for e in range(np.uint64(ends[k]), np.uint64(ends[k + 1])):
                fetch_level(values, j, rows, e, -24)
                own = own + get(values, (np.int64(rows[e]), j)) * shares[e]
            put(values, (order[k], j), own)
