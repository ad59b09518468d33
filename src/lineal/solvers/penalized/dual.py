"""Ridge on more columns than rows: through the n-by-n dual, or where that is too large by conjugate gradients."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineal.kernels import Floats
from lineal.moments import reciprocal
from lineal.solvers.penalized.gap import gaps, gradient_noise
from lineal.solvers.penalized.problem import EXPOSURE_LIMIT, PenaltySettings, ScaledSolutions
from lineal.solvers.penalized.standard import StandardColumns

SPARSE_HEIGHT = 3000
"""Up to this many rows, sparse data goes through the dual too."""


class Spectrum(NamedTuple):
    """B = left diag(sqrt(values)) right', for B = Z / factors, whose penalty is the plain sum of squares."""

    left: Floats
    values: Floats
    right: Floats | None
    """None where B' left / sqrt(values) is accurate enough."""


def graded_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """U, s and V of a matrix at least as tall as wide, however unequal the scales of its rows and columns.

    Where the usual SVD would lose the small values, this is the Jacobi SVD of Drmac and Veselic (2008).
    """
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    if not len(values) or values[-1] * 1e5 >= values[0]:
        return left, values, right.T
    from scipy.linalg import lapack

    values, left, right, scale, _, _ = lapack.dgejsv(matrix, joba=2, jobr=0, jobp=0)
    return left, values * (scale[0] / scale[1]), right


def spectrum(z: StandardColumns, alpha: float) -> Spectrum | None:
    """A decomposition that is accurate from this alpha up, if there is room for one."""
    if "plain" not in z.cache:
        z.cache["plain"] = _plain_spectrum(z)
    values = z.cache["plain"].values
    if not len(values) or (values[0] + alpha) * EXPOSURE_LIMIT > values[-1]:
        return Spectrum(*z.cache["plain"])
    if "graded" not in z.cache:
        z.cache["graded"] = _graded_spectrum(z)
    graded: Spectrum | None = z.cache["graded"]
    return graded


def _plain_spectrum(z: StandardColumns) -> Spectrum:
    units = z.inverse / z.factors
    scaled = z.x.multiply(units) if z.is_sparse else z.x * units
    kernel = scaled @ scaled.T
    kernel = z.project(z.project(kernel.toarray() if z.is_sparse else kernel).T)
    above = 2 * np.abs(kernel).sum(axis=0).max() or 1.0  # Sets the directions of the basis apart, as the last.
    values, vectors = np.linalg.eigh(kernel + above * z.basis @ z.basis.T)
    count = z.height - z.basis.shape[1]
    return Spectrum(vectors[:, :count], values[:count] * kernel.any(), None)


def _graded_spectrum(z: StandardColumns) -> Spectrum | None:
    """The rank is judged on columns of length 1, so that units play no part in it."""
    if (columns := z.dense(slice(None))) is None:
        return None
    left, values, _ = np.linalg.svd(columns, full_matrices=False)
    noise = np.linalg.norm(z.errors * reciprocal(z.lengths))
    left = left[:, values > noise][:, : z.height - z.basis.shape[1]]
    right, values, turn = graded_svd((columns / z.factors).T @ left)
    return Spectrum(left @ turn, values**2, right)


def ridge(z: StandardColumns, y: Floats, total: float, settings: PenaltySettings, alphas: Floats) -> ScaledSolutions:
    """The solutions for decreasing alphas. At zero it is the limit, which has the least penalty."""
    found = ScaledSolutions.zeros(len(alphas), z.width)
    if (z.is_sparse and z.height > SPARSE_HEIGHT) or (parts := spectrum(z, alphas[-1])) is None:
        _conjugate_gradients(z, y, settings, alphas, found)
        residuals, noise = y - z.times(found.coef), gradient_noise(found.coef, total)
        noise += (alphas == 0) * z.resolution * np.linalg.norm(z.gradients(y))
        rss, gradients = (residuals**2).sum(axis=1), z.gradients(residuals)
        found.gaps[:] = gaps(found.coef, gradients, z.factors, 0.0 * alphas, alphas, False, rss, noise)
    else:
        duals = y @ parts.left * reciprocal(parts.values + alphas[:, None])
        if parts.right is None:
            found.coef[:] = z.gradients(duals @ parts.left.T) / z.factors**2
        else:
            found.coef[:] = (duals * np.sqrt(parts.values)) @ parts.right.T * (z.inverse > 0) / z.factors
        # At the dual point that gave b, the gap is half the squared distance between two forms of the fit.
        found.gaps[:] = ((z.times(found.coef) - (duals * parts.values) @ parts.left.T) ** 2).sum(axis=1) / 2
    found.converged[:] = found.gaps <= settings.allowed_gap(total)
    return found


def _conjugate_gradients(
    z: StandardColumns, y: Floats, settings: PenaltySettings, alphas: Floats, found: ScaledSolutions
) -> None:
    """Preconditioned by the diagonal, so that units do not slow it."""
    from scipy.sparse.linalg import LinearOperator, cg

    target, shape = z.gradients(y), (z.width, z.width)
    for k, alpha in enumerate(alphas):
        ridges, steps = alpha * z.factors**2, list[None]()
        for tolerance in [float(np.clip(settings.tol, 1e-15, 1e-10))] if alpha else [1e-15, z.resolution]:
            coef = cg(
                LinearOperator(shape, lambda b, r=ridges: z.gradients(z.times(b)) + r * b, dtype=np.float64),
                target,
                found.coef[max(k - 1, 0)],
                rtol=tolerance,
                maxiter=settings.max_iter,
                M=LinearOperator(shape, lambda b, r=ridges: b / (1.0 + r), dtype=np.float64),
                callback=lambda _, steps=steps: steps.append(None),
            )[0]
            if not z.fits_noise(coef, y):
                break
        found.coef[k] = coef if alpha else coef + move_to_shortest(z, coef, len(steps), tolerance)
        found.n_iter[k] = max(len(steps), 1)


def move_to_shortest(z: StandardColumns, coef: Floats, n_iter: int, tolerance: float = 1e-15) -> Floats:
    """What to add to the shortest solution for Z, found in `n_iter` steps, to get the one with the least penalty.

    LSMR stays in the row space, so in the penalty's units it finds that one. Those units slow it down, and where
    they differ too much for it to reproduce the fit, the move is zero.
    """
    from scipy.sparse.linalg import LinearOperator, lsmr

    factors, fitted = z.factors, z.times(coef)
    operator = LinearOperator(
        (z.height, z.width), lambda v: z.times(v / factors), lambda r: z.gradients(r) / factors, dtype=np.float64
    )
    found = lsmr(operator, fitted, 0.0, 1e-15, tolerance, 0, 1000 + 20 * n_iter)[0]
    same_fit = np.linalg.norm(operator @ found - fitted) <= max(1e-9, 2 * tolerance) * np.linalg.norm(fitted)
    shorter = np.linalg.norm(found) < (1 - 1e-10) * np.linalg.norm(coef * factors)
    return np.asarray(found / factors - coef) if same_fit and shorter else np.zeros(z.width)
