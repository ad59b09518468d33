"""Least squares on a sparse matrix too wide for its cross-products, by LSMR (Fong and Saunders 2011)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from lineal.data.survey import NOISE
from lineal.moments import Floats
from lineal.solvers.scales import reciprocal

_TOLERANCE = 1e-15
_MOST_ITERATIONS = 20_000
_OUT_OF_ITERATIONS = 7


class IterativeSolution(NamedTuple):
    """`coef` has the intercept first, zero if there is none."""

    coef: Floats
    converged: bool
    n_iter: int
    rss: float


def solve_iteratively(x: Any, y: Floats, weights: Floats | None, *, intercept: bool) -> IterativeSolution:
    """Minimise the sum of w (y - b0 - x'b)^2 for a finite CSR matrix, without densifying it.

    Columns are centred and scaled to length 1, so that their units do not matter. Where they are collinear, the
    solution is the shortest in those units.
    """
    from scipy.sparse.linalg import LinearOperator, lsmr

    weights = np.ones(len(y)) if weights is None else weights
    root, share = np.sqrt(weights), weights / weights.sum() * intercept
    x, removed = centre_full_columns(x, share)
    mean, level = x.T @ share, float(share @ y)
    squares = np.maximum(x.power(2).T @ weights - weights.sum() * mean**2, 0.0)
    varies = squares > weights.sum() * (NOISE * (mean + removed)) ** 2
    scale = reciprocal(np.sqrt(squares) * varies)

    def forward(v: Floats) -> Floats:
        coef = scale * v
        return np.asarray(root * (x @ coef - np.einsum("i,i", mean, coef)))

    def backward(u: Floats) -> Floats:
        weighted = root * u
        return np.asarray(scale * (x.T @ weighted - mean * weighted.sum()))

    target, operator = root * (y - level), LinearOperator(x.shape, forward, backward, dtype=np.float64)
    found, reason, n_iter = lsmr(operator, target, 0.0, _TOLERANCE, _TOLERANCE, 0, _MOST_ITERATIONS)[:3]
    residuals, coef = target - forward(found), scale * found
    line = np.append(level - (mean + removed) @ coef, coef)
    return IterativeSolution(line, reason != _OUT_OF_ITERATIONS, int(n_iter), float(residuals @ residuals))


def centre_full_columns(x: Any, share: Floats) -> tuple[Any, Floats]:
    """Subtract the mean where most rows hold a value. Only such a column can have an offset that costs digits."""
    from scipy import sparse

    x = sparse.csr_array(x, dtype=np.float64, copy=not x.has_canonical_format)
    x.sum_duplicates()
    removed = np.where(np.bincount(x.indices, minlength=x.shape[1]) > x.shape[0] / 2, x.T @ share, 0.0)
    if removed.any():
        x = x - sparse.csr_array(np.ones((x.shape[0], 1))) @ sparse.csr_array(removed[None])
    return x, removed
