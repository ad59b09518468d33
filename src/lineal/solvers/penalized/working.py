"""A path over many columns, solved on small working sets.

Several alphas are solved on one working set, and one product with all of X then checks them together. The
columns nearest to entering at those alphas make the next set, so X is read far fewer times than there are alphas.
"""

from __future__ import annotations

import numpy as np

from lineal.kernels import Floats, Ints, Kernel
from lineal.kernels.machine import add_product
from lineal.moments import NOISE, Columns, Moments, reciprocal
from lineal.solvers.penalized.active import add_row, row_dot, shrunk
from lineal.solvers.penalized.extended import ExtendedProblem
from lineal.solvers.penalized.gap import gaps, gradient_noise
from lineal.solvers.penalized.problem import PenaltySettings, ScaledSolutions
from lineal.solvers.penalized.quadratic import Quadratic
from lineal.solvers.penalized.standard import StandardColumns

DENSE_LIMIT, SPARSE_LIMIT = 3000, 1200
"""The largest working sets that are solved on their cross-products."""
_AHEAD = 12
_CANDIDATES = 250
_STRIDE = 0.7


def quadratic_on(z: StandardColumns, columns: Ints, y: Floats, total: float, settings: PenaltySettings) -> Quadratic:
    """The problem on the cross-products of some columns."""
    x, inverse, loadings = z.x[:, columns], z.inverse[columns], z.loadings[:, columns]
    if z.is_sparse:
        gram = (x.T @ x).toarray(order="C") - loadings.T @ loadings
    else:
        x -= z.basis @ loadings
        gram = x.T @ x

    def extended() -> ExtendedProblem | None:
        if (values := z.dense(columns)) is None:
            return None
        zero, noise = np.zeros(len(columns) + 1), np.full(len(columns) + 2, NOISE)
        noise[1:-1] = z.errors[columns] * reciprocal(z.lengths[columns])
        moments = Moments.of(Columns([values, y], z.height))
        scaled = Moments(z.height, zero, moments.about(zero))
        scaled.gram[:, 0, 0] = 1.0, 0.0  # The rows carry their weights already.
        return ExtendedProblem(scaled, noise, False, (inverse > 0).astype(np.float64))

    gram *= inverse * inverse[:, None]
    return Quadratic(np.ascontiguousarray(gram), y @ x * inverse, total, z.factors[columns], settings, extended)


def follow(
    z: StandardColumns,
    y: Floats,
    total: float,
    settings: PenaltySettings,
    alphas: Floats,
    l1_ratio: float,
    start: Floats,
) -> ScaledSolutions:
    """The solutions for decreasing alphas."""
    pulls = _pulls(z, y - z.times(start[None]) if start.any() else y[None], settings)
    steps = _with_stepping_stones(alphas, float(pulls.max()) / l1_ratio) if l1_ratio else alphas
    found = ScaledSolutions.zeros(len(alphas), z.width)
    done, columns = 0, _choose(z, np.flatnonzero(start), pulls[0], 1.0)
    while done < len(steps):
        small = len(columns) <= (SPARSE_LIMIT if z.is_sparse else DENSE_LIMIT)
        solver = (quadratic_on if small else CoordinateDescent)(z, columns, y, total, settings)
        batch = steps[done : done + (_AHEAD if small else 1)]
        solved = solver.solve(batch, l1_ratio, start[columns])
        used = solved.coef.any(axis=0)
        support = columns[used]
        pulls = _pulls(z, y - (solved.coef[:, used] * z.inverse[support]) @ z.x[:, support].T, settings)
        excess = pulls - batch[:, None] * l1_ratio
        violated = excess * z.factors > gradient_noise(solved.coef, total)[:, None]
        violated[:, columns] = False
        accepted = int(np.append(violated.any(axis=1), True).argmax())
        for k in range(accepted):
            for place in np.flatnonzero(alphas == batch[k]):
                found.coef[place, columns] = solved.coef[k]
                found.gaps[place], found.n_iter[place], found.converged[place] = solved.take(k)[1:]
        start = np.zeros(z.width)
        start[columns] = solved.coef[min(accepted, len(batch) - 1)]
        scores = (excess / batch[:, None] if l1_ratio and batch[-1] else excess)[min(accepted, len(batch) - 1) :]
        scores[0, violated[min(accepted, len(batch) - 1)]] += np.ptp(scores)  # These stand in the way: they come first.
        columns = _choose(z, support if accepted else columns, scores.max(axis=0), 0.5 if accepted else 1.0)
        done += accepted
    return found


def _pulls(z: StandardColumns, residuals: Floats, settings: PenaltySettings) -> Floats:
    """For each residual and column, the l1 penalty below which the column would enter."""
    gradients = z.gradients(residuals)
    gradients /= z.factors
    return gradients if settings.positive else np.abs(gradients, out=gradients)


def _with_stepping_stones(alphas: Floats, first: float) -> Floats:
    """The distinct alphas, with others across any long leap, where a warm start would be no help."""
    steps: list[float] = []
    above = first
    for alpha in dict.fromkeys(alphas.tolist()):
        while above * _STRIDE**1.5 > max(alpha, first * 1e-4):
            above *= _STRIDE
            steps.append(above)
        steps.append(alpha)
        above = min(above, alpha)
    return np.array(steps)


def _choose(z: StandardColumns, kept: Ints, scores: Floats, growth: float) -> Ints:
    """The kept columns, and the best of the others."""
    scores = np.where(z.inverse > 0, scores, -np.inf)
    scores[kept] = np.inf
    count = min(len(kept) + max(_CANDIDATES, int(growth * len(kept))), int(np.count_nonzero(z.inverse)))
    return np.sort(np.argpartition(-scores, count - 1)[:count])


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


class CoordinateDescent:
    """Solves on the columns themselves, for working sets too large for their cross-products.

    Every few sweeps, Anderson extrapolation jumps ahead where that lowers the objective (Bertrand and Massias 2021).
    """

    def __init__(self, z: StandardColumns, columns: Ints, y: Floats, total: float, settings: PenaltySettings) -> None:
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

    def solve(self, alphas: Floats, l1_ratio: float, start: Floats) -> ScaledSolutions:
        """The solutions for decreasing alphas."""
        found = ScaledSolutions.zeros(len(alphas), len(start))
        for k, alpha in enumerate(alphas.tolist()):
            found.put([k], self._descend(alpha * l1_ratio, alpha * (1.0 - l1_ratio), found.coef[k - 1] if k else start))
        return found

    def _descend(self, l1: float, l2: float, b: Floats) -> ScaledSolutions:
        settings, sweeps, residual = self._settings, 0, self._residual(b)
        while True:
            iterates = np.empty((min(_SWEEPS, settings.max_iter - sweeps) + 1, len(b)))
            iterates[0], penalty = b, (l1, l2, settings.positive)
            _sweep.sized(iterates.size + len(iterates) * len(self._sparse[2]) / 16)(
                self._dense, self._sparse, self._loadings, self._factors, penalty, residual, iterates
            )
            sweeps, b, residual = sweeps + len(iterates) - 1, iterates[-1], self._z.project(residual)
            known = np.array([[l1], [l2], [residual @ residual], gradient_noise(b[None], self._total)])
            gradient = (self._rows @ residual)[None]
            gap = gaps(b[None], gradient, self._factors, known[0], known[1], settings.positive, known[2], known[3])
            converged = gap <= settings.allowed_gap(self._total)
            if converged[0] or sweeps >= settings.max_iter:
                return ScaledSolutions(b[None], gap, np.array([float(sweeps)]), converged)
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
