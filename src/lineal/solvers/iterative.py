"""Least squares on a sparse matrix too wide for its cross-products, by LSMR (Fong and Saunders 2011)."""

from __future__ import annotations

import numpy as np

from lineal.solvers.penalized.dual import move_to_shortest
from lineal.solvers.penalized.problem import Lines, ScaledSolutions
from lineal.solvers.penalized.wide import WideProblem

_TOLERANCE = 1e-15
_MOST_ITERATIONS = 20_000
_OUT_OF_ITERATIONS = 7


def solve_iteratively(problem: WideProblem, *, shortest: bool = False) -> tuple[Lines, float]:
    """The least-squares line and its RSS, without densifying X.

    Where columns are collinear, it is the shortest solution for columns of length 1, or if `shortest` as they are.
    """
    from scipy.sparse.linalg import LinearOperator, lsmr

    z = problem.z
    operator = LinearOperator((z.height, z.width), z.times, z.gradients, dtype=np.float64)
    for tolerance in _TOLERANCE, z.resolution:
        found, reason, n_iter = lsmr(operator, problem.y, 0.0, tolerance, _TOLERANCE, 0, _MOST_ITERATIONS)[:3]
        if not z.fits_noise(found, problem.y):
            break
    residuals = problem.y - z.times(found)
    if shortest:
        found += move_to_shortest(z, found, n_iter, tolerance)
    solved = ScaledSolutions(
        found[None], np.zeros(1), np.array([float(n_iter)]), np.array([reason != _OUT_OF_ITERATIONS])
    )
    return problem.lines(solved), float(residuals @ residuals) * problem.weight
