"""Coordinate descent on the columns themselves, for working sets too large for their cross-products.

Every few sweeps, Anderson extrapolation jumps ahead where that lowers the objective (Bertrand and Massias 2021).
"""

from __future__ import annotations

import numpy as np

from lineal.moments import Floats, Ints
from lineal.moments.jit import Kernel
from lineal.moments.machine import add_product
from lineal.solvers.penalized.active import shrunk
from lineal.solvers.penalized.factor import add_row, row_dot
from lineal.solvers.penalized.gap import gaps, gradient_noise
from lineal.solvers.penalized.problem import Scaled, Settings
from lineal.solvers.penalized.standard import Standard

_SWEEPS = 6


@Kernel
def _sweep(
    dense: Floats,
    sparse: tuple[Ints, Ints, Floats],
    loadings: Floats,
    factors: Floats,
    penalty: tuple[float, float, bool],
    residual: Floats,
    iterates: Floats,
) -> None:
    """Fill each later row of `iterates` by a sweep from the one before. The columns are the rows of `dense`, if any."""
    (indptr, indices, values), (l1, l2, positive) = sparse, penalty
    height, rank = dense.shape[1], loadings.shape[1]
    strayed = np.zeros(rank)  # The part of `residual` in the basis, which is not subtracted row by row.
    for sweep in range(1, len(iterates)):
        for j in range(len(factors)):
            entries = range(np.uint64(indptr[j]), np.uint64(indptr[j + 1]))
            gradient = row_dot(dense, j, residual, height) - row_dot(loadings, j, strayed, rank)
            for a in entries:
                gradient = add_product(gradient, values[a], residual[np.uint64(indices[a])])
            old = iterates[sweep - 1, j]
            new = shrunk(gradient + old, l1 * factors[j], factors[j], positive, 0.0) / (1.0 + l2 * factors[j] ** 2)
            iterates[sweep, j] = new
            if new != old:
                add_row(dense, j, old - new, residual, height)
                add_row(loadings, j, old - new, strayed, rank)
                for a in entries:
                    residual[np.uint64(indices[a])] += (old - new) * values[a]


class Sweeper:
    """Solves on some of the columns."""

    def __init__(self, z: Standard, columns: Ints, y: Floats, total: float, settings: Settings) -> None:
        self._z, self._y, self._total, self._settings = z, y, total, settings
        self._factors, inverse = z.factors[columns], z.inverse[columns]
        self._loadings = np.ascontiguousarray((z.loadings[:, columns] * inverse).T)
        if z.is_sparse:
            self._rows = z.x[:, columns].multiply(inverse).T.tocsr()
            self._dense = np.empty((len(columns), 0))
            self._sparse = self._rows.indptr.astype(np.int64), self._rows.indices.astype(np.int64), self._rows.data
        else:
            self._rows = self._dense = np.ascontiguousarray(z.x.T[columns] * inverse[:, None])
            self._sparse = np.zeros(len(columns) + 1, np.int64), np.empty(0, np.int64), np.empty(0)

    def solve(self, alphas: Floats, l1_ratio: float, start: Floats) -> Scaled:
        """The solutions for decreasing alphas."""
        found = Scaled.zeros(len(alphas), len(start))
        for k, alpha in enumerate(alphas.tolist()):
            found.put([k], self._descend(alpha * l1_ratio, alpha * (1.0 - l1_ratio), found.coef[k - 1] if k else start))
        return found

    def _descend(self, l1: float, l2: float, b: Floats) -> Scaled:
        settings, sweeps, residual = self._settings, 0, self._residual(b)
        while True:
            iterates = np.empty((min(_SWEEPS, settings.max_iter - sweeps) + 1, len(b)))
            iterates[0], penalty = b, (l1, l2, settings.positive)
            _sweep(self._dense, self._sparse, self._loadings, self._factors, penalty, residual, iterates)
            sweeps, b, residual = sweeps + len(iterates) - 1, iterates[-1], self._z.project(residual)
            known = np.array([[l1], [l2], [residual @ residual], gradient_noise(b[None], self._total)])
            gradient = (self._rows @ residual)[None]
            gap = gaps(b[None], gradient, self._factors, known[0], known[1], settings.positive, known[2], known[3])
            converged = gap <= settings.allowed_gap(self._total)
            if converged[0] or sweeps >= settings.max_iter:
                return Scaled(b[None], gap, np.array([float(sweeps)]), converged)
            leap = _extrapolate(iterates, settings.positive)
            if self._rise(b, gradient[0], leap, l1, l2) < 0:
                b, residual = leap, self._residual(leap)

    def _residual(self, b: Floats) -> Floats:
        return self._z.project(self._y - b @ self._rows)

    def _rise(self, b: Floats, gradient: Floats, leap: Floats, l1: float, l2: float) -> float:
        """The change in the objective from `b` to `leap`, summed from differences so that it keeps its digits."""
        step = leap - b
        moved = self._z.project(step @ self._rows)
        penalty = l1 * self._factors * (np.abs(leap) - np.abs(b)) + l2 / 2 * self._factors**2 * step * (leap + b)
        return float(moved @ moved / 2 + (penalty - gradient * step).sum())


def _extrapolate(iterates: Floats, positive: bool) -> Floats:
    steps = np.diff(iterates, axis=0)
    mixture = np.linalg.lstsq((steps[:-1] - steps[-1]).T, -steps[-1])[0]
    leap = iterates[-1] + mixture @ (iterates[1:-1] - iterates[-1])
    return np.maximum(leap, 0.0) if positive else np.where(iterates[-1] == 0, 0.0, leap)
