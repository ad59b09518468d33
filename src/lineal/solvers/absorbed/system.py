"""The normal equations of the effects, with the largest factor eliminated exactly.

With B the pairs of that factor's levels and the others, W its weights and C the others' own cross-products, what is
left is L = C - B' W^-1 B. For two factors it is the Laplacian of a graph on the second one's levels.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from lineal.errors import DataError
from lineal.kernels import Floats, Ints, Kernel, map_in_order
from lineal.kernels.machine import LANES, get, put
from lineal.kernels.threads import CORES
from lineal.moments.pairs import Codes, Pairs, fetch_level
from lineal.moments.panel import Stacking, by_level
from lineal.solvers.absorbed.conjugate import conjugate_gradients
from lineal.solvers.absorbed.elimination import ApproximateCholesky
from lineal.solvers.absorbed.graph import Graph

MOST_DENSE = 10_000
"""Levels beyond the largest factor's up to which L can be inverted."""
_QUICK_DENSE, _DENSE_FIRST_CELLS, _FEW_LEVELS = 1_000, 20_000, 40
_ONE_THREAD_PAIRS, _MOST_COPIED_PAIRS = 200_000, 4_000_000
UNSOLVED = (
    "The absorbed effects could not be solved to full accuracy, as some levels are joined only by rows of far less "
    "weight than others, or the factors very nearly determine one another. Leave out rows of negligible weight, or "
    "write all factors but the largest as terms, as in `+ C(f)`."
)
PROBE_ERROR, _ROW_ERROR = 1e-6, 1e-9
"""What may be left of the probe in the effect of a level, and in a row."""
_LEAST_PIVOT = 1e-11
_LEAST_LINK = 1e-13
"""A level whose links are a smaller share of its weight than this has none but rounding errors."""
_NOTHING = np.empty((0, LANES))


class LevelSystem:
    """Solves for the effects of any columns, from their sums by level."""

    def __init__(self, stacking: Stacking, weights: Floats, pairs: Pairs | None) -> None:
        self.stacking, self.weights, self.graph = stacking, weights, Graph(stacking, pairs)
        self.first, self.size = max(stacking.sizes), len(weights) - max(stacking.sizes)
        self.pairs = pairs or Pairs(np.zeros(len(weights) + 1, np.int64), np.empty(0, np.uint32), np.empty(0))
        self._rest = {f: self._own(stacking.spans[f]) for f in stacking.order[1:]}
        self._stage = 0

    def _own(self, span: slice) -> slice:
        return slice(span.start - self.first, span.stop - self.first)

    def solve(self, sums: Floats, scales: Floats, *, probing: bool) -> Floats:
        """The effects, in the place of the sums. `scales` are the columns' sums of squares.

        If `probing`, the spare first column gets random effects, less those that fit them. Their sum in every row
        should be zero, which shows whether the solution can be trusted, and with three factors what is not identified.
        """
        first, rest = sums[: self.first], sums[self.first :]
        first[:, 0] = rest[:, 0] = 0.0
        if not self.size:
            return np.divide(sums, self.weights[:, None], out=sums)
        start = by_level(*rest.shape)
        if probing:
            start[:, 0] = np.random.default_rng(0).uniform(-1, 1, self.size)
        rest -= self._times(start, first, False)
        rest[:] = start + self._iterate(self._consistent(rest), scales)
        self._times(rest, first, True)
        return sums

    def _consistent(self, residuals: Floats) -> Floats:
        """Without the rounding that keeps them from adding up to zero in each component."""
        for f, span in self._rest.items():
            own, weights = self.graph.between(self.stacking.order[0], f).of[f], self.weights[self.first :][span]
            shares = weights / np.bincount(own, weights)[own]
            for column in residuals[span].T:
                column -= shares * np.bincount(own, column)[own]
        return residuals

    def _iterate(self, residuals: Floats, scales: Floats) -> Floats:
        """Conjugate gradients, with a stronger preconditioner whenever the one in hand would take too long."""
        solution, stages = by_level(*residuals.shape), self._stages
        while True:
            make, patience = stages[self._stage]
            if conjugate_gradients(self._operator, make(), solution, residuals, scales, patience):
                return solution
            self.strengthen()

    @property
    def _operator(self) -> Callable[[Floats], Floats]:
        if len(self._rest) == 1 and self._stage == len(self._stages) - 1:
            return self._times_by_edges
        return partial(np.matmul, self._small_matrix) if self.size <= _FEW_LEVELS else self._times

    def strengthen(self) -> None:
        """Go on to the next method."""
        self._stage += 1
        if self._stage >= len(self._stages):
            raise DataError(UNSOLVED)

    def vanishes(self, probe: Floats) -> bool:
        """Whether these are seen to add up to zero in every row. With three factors, pairs cannot always show it."""
        spread = 0.0
        for f, span in self._rest.items():
            components, own = self.graph.between(self.stacking.order[0], f).of[f], probe[self.first :][span]
            example = np.empty(len(own))
            example[components] = own
            spread = max(spread, np.abs(own - example[components]).max())
        if len(self._rest) > 1 or not _ROW_ERROR < spread <= PROBE_ERROR:
            return bool(spread <= _ROW_ERROR)
        (indptr, indices, _), rest = self.pairs, probe[self.first :].copy()
        for start in range(0, self.first, 1 << 14):
            ends = indptr[start : min(start + (1 << 14), self.first) + 1]
            sums = np.repeat(probe[start : start + len(ends) - 1], np.diff(ends)) + rest[indices[ends[0] : ends[-1]]]
            if np.abs(sums).max() > _ROW_ERROR:
                return False
        return True

    @property
    def _stages(self) -> list[tuple[Callable[[], Callable[[Floats], Floats]], int]]:
        """What makes each preconditioner, and how many more steps are worth taking with it."""
        dense, diagonal = (lambda: partial(np.matmul, self.inverse), 500), (lambda: self._by_diagonal, 80)
        eliminating = lambda: self._by_elimination, 2_000 if self.size <= MOST_DENSE else 50_000
        by_edges = [eliminating] * (len(self._rest) == 1)
        if self.size <= _FEW_LEVELS or self.size * len(self.weights) <= _DENSE_FIRST_CELLS:
            return [dense, *by_edges]
        if self.size <= _QUICK_DENSE:
            return [diagonal, dense, *by_edges]
        return [diagonal, eliminating, *(by_edges or [dense] * (self.size <= MOST_DENSE))]

    def _by_diagonal(self, residuals: Floats) -> Floats:
        return residuals * self._reciprocals

    def _by_elimination(self, residuals: Floats) -> Floats:
        out = self._by_diagonal(residuals)
        for span, factor in self._factors:
            out[span] = residuals[span]
            factor.solve(out[span])
        return out

    @cached_property
    def _factors(self) -> list[tuple[slice, ApproximateCholesky]]:
        """Of each large factor's own block of L, which is a Laplacian."""
        spans = (span for span in self._rest.values() if span.stop - span.start > _FEW_LEVELS or len(self._rest) == 1)
        return [(span, ApproximateCholesky(self.pairs, self.first, span)) for span in spans]

    @cached_property
    def _reciprocals(self) -> Floats:
        own = self.weights[self.first :]
        diagonal = own.copy()
        _take_squares.over(len(self.pairs.indices), self._take_squares_at_once)(*self.pairs, self.weights, diagonal)
        return np.divide(1.0, diagonal, out=np.zeros(self.size), where=diagonal > _LEAST_LINK * own)[:, None]

    def _take_squares_at_once(self, *args: Any) -> None:
        args[-1][:] -= self._blocks[0].power(2).T @ (1 / self.weights[: self.first])

    @cached_property
    def _blocks(self) -> tuple[Any, Any, Any]:
        """B, its transpose, and C without its diagonal."""
        ends = (0, self.first), (self.first, len(self.weights))
        links, upper = (self.pairs.to_scipy(*rows, self.size).astype(float) for rows in ends)
        return links, links.T, upper + upper.T

    @cached_property
    def inverse(self) -> Floats:
        """A generalised inverse of L, by Cholesky with pivoting."""
        from scipy.linalg import lapack

        roots = np.sqrt(self.weights[self.first :])
        matrix = self._small_matrix.copy() if self.size <= _FEW_LEVELS else self._matrix()
        matrix /= roots
        matrix /= roots[:, None]
        if matrix.diagonal().max() <= _LEAST_PIVOT:
            return np.zeros(matrix.shape)
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=_LEAST_PIVOT, overwrite_a=True)
        factor[rank:], factor[:, rank:], kept = 0.0, 0.0, pivots - 1
        factor[range(rank, self.size), range(rank, self.size)] = 1.0
        upper = lapack.dpotri(factor, overwrite_c=True)[0]
        upper[range(rank, self.size), range(rank, self.size)] = 0.0
        inverse = np.empty(upper.shape)
        for k, level in enumerate(kept):
            inverse[level, kept] = np.append(upper[:k, k], upper[k, k:]) / (roots[kept] * roots[level])
        return inverse

    @cached_property
    def _linking(self) -> tuple[Pairs, Floats]:
        """The pairs and weights that L needs: with two factors, not those of a level that has one pair only.

        They are sorted by their number, which makes the loops over them predictable.
        """
        (indptr, indices, values), lengths = self.pairs, np.diff(self.pairs.indptr[: self.first + 1])
        if len(self._rest) > 1 or len(indices) > _MOST_COPIED_PAIRS:
            return self.pairs, self.weights[: self.first]
        levels = np.argsort(lengths.clip(max=255).astype(np.uint8), kind="stable")[np.count_nonzero(lengths == 1) :]
        starts = np.append(0, np.cumsum(lengths[levels]))
        entries = np.repeat(indptr[levels] - starts[:-1], lengths[levels]) + np.arange(starts[-1])
        return Pairs(starts, indices[entries], values[entries]), self.weights[levels]

    def _matrix(self) -> Floats:
        """L itself."""
        links, transposed, among = self._blocks
        matrix: Floats = (among - transposed @ (links / self.weights[: self.first, None])).toarray()
        matrix[np.diag_indices(self.size)] += self.weights[self.first :]
        return matrix

    @cached_property
    def _small_matrix(self) -> Floats:
        """The same for few levels, at the cost of a few steps."""
        identity = by_level(self.size, self.size)
        np.fill_diagonal(identity, 1.0)
        return self._times(identity)[:, : self.size].copy()

    @cached_property
    def _edges(self) -> tuple[Any, Floats]:
        """With two factors, the incidence matrix of the graph whose Laplacian L is, and the weight of each edge."""
        from scipy import sparse

        links, transposed, _ = self._blocks
        edges = sparse.triu(transposed @ (links / self.weights[: self.first, None]), 1, "coo")
        ends, size = np.column_stack([edges.row, edges.col]).ravel(), edges.nnz
        incidence = sparse.csr_array(
            (np.tile([1.0, -1.0], size), ends, np.arange(0, 2 * size + 1, 2)), (size, self.size)
        )
        return incidence, edges.data[:, None]

    def _times_by_edges(self, effects: Floats) -> Floats:
        """L times the effects with no cancellation, so that a light edge counts beside any heavy one."""
        incidence, weights = self._edges
        return np.asarray(incidence.T @ (weights * (incidence @ effects)))

    def _times(self, effects: Floats, sums: Floats = _NOTHING, solving: bool = False) -> Floats:
        """L times the effects, plus B' W^-1 times any sums of the first factor, whose own effects can replace them."""
        is_step = not len(sums) and self.size > _FEW_LEVELS
        pairs, weights = self._linking if is_step else (self.pairs, self.weights[: self.first])
        height, entries = len(weights) if solving else len(pairs.indptr) - 1, len(pairs.indices)
        shares = CORES if entries > _ONE_THREAD_PAIRS + 4 * self.size else 1
        ends = np.searchsorted(pairs.indptr[:height], np.arange(shares) * pairs.indptr[height] // shares).tolist()
        kernel = _multiply.over(len(self.pairs.indices) * 4, self._multiply_at_once if shares == 1 else None)

        def multiply(rows: tuple[int, int]) -> Floats:
            kernel(*pairs, weights, *rows, effects, sums, solving, out := by_level(*effects.shape))
            return out

        return functools.reduce(operator.iadd, map_in_order(multiply, itertools.pairwise([*ends, height])))

    def _multiply_at_once(self, *args: Any) -> None:
        (effects, sums, solving, out), (links, transposed, among) = args[-4:], self._blocks
        own = ((sums if len(sums) else 0.0) - links @ effects) / self.weights[: self.first, None]
        out[:] = self.weights[self.first :, None] * effects + transposed @ own + among @ effects
        if solving:
            sums[:] = own


@Kernel
def _take_squares(indptr: Ints, indices: Codes, values: Any, weights: Floats, diagonal: Floats) -> None:
    for level in range(len(weights) - len(diagonal)):
        for e in range(np.uint64(indptr[level]), np.uint64(indptr[level + 1])):
            diagonal[indices[e]] -= values[e] * (values[e] / weights[level])


@Kernel
def _multiply(
    indptr: Ints,
    indices: Codes,
    values: Any,
    weights: Floats,
    start: int,
    stop: int,
    effects: Floats,
    sums: Floats,
    solving: bool,
    out: Floats,
) -> None:
    first, is_large = len(weights), effects.size > 1 << 15
    for j in range(0, effects.shape[1], LANES):
        zero = get(out, (0, j)) * 0.0
        for level in range(start, min(stop, first)):
            entries = range(np.uint64(indptr[level]), np.uint64(indptr[level + 1]))
            own = get(sums, (level, j)) if len(sums) else zero
            for e in entries:
                if is_large:
                    fetch_level(effects, j, indices, e, 24)
                    fetch_level(out, j, indices, e, 24)
                own = own - get(effects, (np.int64(indices[e]), j)) * np.float64(values[e])
            own = own * (1.0 / weights[level])
            if solving:
                put(sums, (level, j), own)
                continue
            for e in entries:
                at = np.int64(indices[e]), j
                put(out, at, get(out, at) + (get(effects, at) + own) * np.float64(values[e]))
        for level in range(max(start, first), stop):
            total, own = get(out, (level - first, j)), get(effects, (level - first, j))
            for e in range(np.uint64(indptr[level]), np.uint64(indptr[level + 1])):
                at, value = (np.int64(indices[e]), j), np.float64(values[e])
                total = total + get(effects, at) * value
                put(out, at, get(out, at) + own * value)
            put(out, (level - first, j), total)
