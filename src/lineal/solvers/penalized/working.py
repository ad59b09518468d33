"""A path over many columns, solved on small working sets.

Several alphas are solved on one working set, and one product with all of X then checks them together. The
columns nearest to entering at those alphas make the next set, so X is read far fewer times than there are alphas.
"""

from __future__ import annotations

import numpy as np

from lineal.data.survey import NOISE
from lineal.moments import Columns, Floats, Ints, Moments
from lineal.solvers.penalized.careful import Careful
from lineal.solvers.penalized.gap import gradient_noise
from lineal.solvers.penalized.problem import Scaled, Settings
from lineal.solvers.penalized.quadratic import Quadratic
from lineal.solvers.penalized.standard import Standard
from lineal.solvers.penalized.sweeps import Sweeper
from lineal.solvers.scales import reciprocal

DENSE_LIMIT, SPARSE_LIMIT = 3000, 1200
"""The largest working sets that are solved on their cross-products."""
_AHEAD = 12
_CANDIDATES = 250
_STRIDE = 0.7


def quadratic_on(z: Standard, columns: Ints, y: Floats, total: float, settings: Settings) -> Quadratic:
    """The problem on the cross-products of some columns."""
    x, inverse, loadings = z.x[:, columns], z.inverse[columns], z.loadings[:, columns]
    if z.is_sparse:
        gram = (x.T @ x).toarray(order="C") - loadings.T @ loadings
    else:
        x -= z.basis @ loadings
        gram = x.T @ x

    def careful() -> Careful | None:
        if (values := z.dense(columns)) is None:
            return None
        zero, noise = np.zeros(len(columns) + 1), np.full(len(columns) + 2, NOISE)
        noise[1:-1] *= z.sizes[columns] * reciprocal(z.lengths[columns])
        moments = Moments.of(Columns([values, y], z.height))
        scaled = Moments(z.height, zero, moments.about(zero))
        scaled.gram[:, 0, 0] = 1.0, 0.0  # The rows carry their weights already.
        return Careful(scaled, noise, False, (inverse > 0).astype(np.float64))

    gram *= inverse * inverse[:, None]
    return Quadratic(np.ascontiguousarray(gram), y @ x * inverse, total, z.factors[columns], settings, careful)


def follow(
    z: Standard, y: Floats, total: float, settings: Settings, alphas: Floats, l1_ratio: float, start: Floats
) -> Scaled:
    """The solutions for decreasing alphas."""
    pulls = _pulls(z, y - z.times(start[None]) if start.any() else y[None], settings)
    steps = _with_stepping_stones(alphas, float(pulls.max()) / l1_ratio) if l1_ratio else alphas
    found = Scaled.zeros(len(alphas), z.width)
    done, columns = 0, _choose(z, np.flatnonzero(start), pulls[0], 1.0)
    while done < len(steps):
        small = len(columns) <= (SPARSE_LIMIT if z.is_sparse else DENSE_LIMIT)
        solver = (quadratic_on if small else Sweeper)(z, columns, y, total, settings)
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


def _pulls(z: Standard, residuals: Floats, settings: Settings) -> Floats:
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


def _choose(z: Standard, kept: Ints, scores: Floats, growth: float) -> Ints:
    """The kept columns, and the best of the others."""
    scores = np.where(z.inverse > 0, scores, -np.inf)
    scores[kept] = np.inf
    count = min(len(kept) + max(_CANDIDATES, int(growth * len(kept))), int(np.count_nonzero(z.inverse)))
    return np.sort(np.argpartition(-scores, count - 1)[:count])
