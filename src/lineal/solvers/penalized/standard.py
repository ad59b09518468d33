"""Columns held in memory, weighted, scaled to length 1 and freed of the intercept and the unpenalised columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from lineal.errors import DataError
from lineal.kernels import Floats, Ints
from lineal.moments import NOISE, Columns, Marginals, Moments, reciprocal
from lineal.solvers.least_squares import solve
from lineal.solvers.penalized.problem import PenaltySettings

_DENSE_CELLS = 50_000_000
_SMALLEST = 1e-130
_NEAR = 1e-2


class StandardColumns:
    """Z = (x - basis @ loadings) * inverse, where the basis is orthonormal and spans what is not penalised.

    The subtraction is left implicit, so that a sparse `x` stays sparse. Unpenalised and constant columns of Z are zero.
    """

    def __init__(self, x: Any, weights: Floats | None, settings: PenaltySettings, noise: Floats | float) -> None:
        self.height, self.width = x.shape
        self.is_sparse = not isinstance(x, np.ndarray)
        self.share = np.full(self.height, 1 / self.height) if weights is None else weights / weights.sum()
        self.root = np.sqrt(self.share * self.height)
        untouched = not self.is_sparse and weights is None and not len(settings.unpenalized)
        if untouched := untouched and x.dtype == np.float64 and x.flags.forc:
            centred, shift = x, np.zeros(self.width)
            sums, squares = self._sums(x)
            untouched = bool((np.abs(sums) <= np.sqrt(np.abs(squares))).all())  # Small offsets cost no digits.
        if not untouched:
            centred, shift = self._weighted(x, weights is not None, True)
            sums, squares = self._sums(centred)
        mean = shift + sums
        _check_range(squares, mean)
        spreads = Marginals(self.height, 1.0, mean, squares).scales(noise=noise)
        if not settings.intercept and centred is not x:
            del centred
            centred, shift = self._weighted(x, weights is not None, False)
        self.x, self.shift, self.spreads, self._intercept = centred, shift, spreads, settings.intercept
        sizes = np.hypot(spreads, mean)
        self.lengths = spreads if settings.intercept else sizes
        self.errors = noise * sizes
        """The rounding noise of each column, in its own units."""
        self.free = np.flatnonzero(settings.factors(self.lengths, spreads, self.lengths > 0) == 0)
        self._eliminate(sums)
        self.inverse = reciprocal(self.lengths) / np.sqrt(self.height)
        self.resolution = float((self.errors * reciprocal(self.lengths)).max(initial=0.0))
        """The largest rounding noise in a column of Z."""
        self.factors = settings._replace(unpenalized=()).factors(self.lengths, spreads, self.lengths > 0)
        self.cache: dict[str, Any] = {}
        """Decompositions that several responses share."""

    def _sums(self, x: Any) -> tuple[Floats, Floats]:
        """The means and variances of weighted columns."""
        sums = (self.root @ x if self.is_sparse else np.einsum("i,ij->j", self.root, x)) / self.height
        with np.errstate(over="ignore", invalid="ignore"):
            return sums, _squares(x) / self.height - sums**2

    def _weighted(self, x: Any, weighted: bool, centred: bool) -> tuple[Any, Floats]:
        if self.is_sparse:
            x, shift = _centre_full_columns(x, self.share * centred)
            return (x.multiply(self.root[:, None]) if weighted else x).tocsc(), shift
        # Not BLAS, whose rounding depends on a column's place: duplicated columns must stay equal.
        shift = np.einsum("i,ij->j", self.share, x) if centred else np.zeros(self.width)
        x = np.subtract(x, shift, dtype=np.float64)
        if weighted:
            x *= self.root[:, None]
        return x, shift

    def _eliminate(self, sums: Floats) -> None:
        """Find the basis and the loadings, and what remains of each column's length."""
        scale = np.sqrt(self.height)
        if not len(self.free):
            count = int(self._intercept)
            self.basis, self.loadings = (self.root[:, None] / scale)[:, :count], (sums[None] * scale)[:count]
            self._upper, self._slopes = np.eye(count) * scale, self.loadings
            return
        constant, free = self.root[:, None][:, : self._intercept], self.x[:, self.free]
        spanning = np.column_stack([constant, free.toarray() if self.is_sparse else free])
        noise = np.full(spanning.shape[1] + 2, NOISE)
        noise[1 + self._intercept : -1] = self.errors[self.free] / self.lengths[self.free]
        kept = solve(Moments.of(Columns([spanning, self.root], self.height)), noise, intercept=False).kept[1:]
        self.basis, self._upper = np.linalg.qr(spanning[:, kept])
        self.loadings = np.asarray(self.basis.T @ self.x)
        self._slopes, squares = self.loadings.copy(), _squares(self.x) - _squares(self.loadings)
        squares[self.free] = 0.0
        near = np.setdiff1d(np.flatnonzero(squares < _NEAR * self.height * self.lengths**2), self.free)
        if len(near):
            squares[near] = self._subtract(near)
        lengths = np.sqrt(np.maximum(squares, 0.0)) / scale
        self.free = self.free[kept[self._intercept :]]
        # What remains of a column also carries the rounding noise of those that were taken out of it.
        taken = np.linalg.solve(self._upper, self._slopes)[self._intercept :]
        self.errors = self.errors + self.errors[self.free] @ np.abs(taken)
        self.lengths = np.where((self.lengths > 0) & (lengths > self.errors), lengths, 0.0)

    def _subtract(self, columns: Ints) -> Floats:
        """Store what the basis leaves of columns that it nearly spans, and return its sums of squares."""
        old = self.x[:, columns]
        rest = self.project(self.project((old.toarray() if self.is_sparse else old).T)).T
        self.loadings[:, columns] = 0.0
        if self.is_sparse:
            from scipy import sparse

            places = sparse.eye_array(self.width, format="csr")[columns]
            self.x = (self.x - old @ places + sparse.csc_array(rest) @ places).tocsc()
        else:
            self.x[:, columns] = rest
        return _squares(rest)

    def fits_noise(self, coef: Floats, y: Floats) -> bool:
        """Whether coefficients are so large that they fit rounding. Iterations must then stop at `resolution`."""
        return bool(np.linalg.norm(coef * self.errors * reciprocal(self.lengths)) > 1e-2 * np.linalg.norm(y))

    def project(self, vectors: Floats) -> Floats:
        """Rows of length n, less their parts in the basis."""
        return np.asarray(vectors - (vectors @ self.basis) @ self.basis.T)

    def times(self, coef: Floats) -> Floats:
        """Z b for each row b."""
        return self.project(np.asarray((coef * self.inverse) @ self.x.T))

    def gradients(self, residuals: Floats) -> Floats:
        """Z'r for each row r."""
        return np.asarray(np.multiply((self.x.T @ self.project(residuals).T).T, self.inverse, order="C"))

    def dense(self, columns: Ints | slice) -> Floats | None:
        """Some columns of Z, unless they are sparse and too many for that."""
        if self.is_sparse and self.height * len(self.inverse[columns]) > _DENSE_CELLS:
            return None
        x = self.x[:, columns].toarray() if self.is_sparse else self.x[:, columns]
        return np.asarray((x - self.basis @ self.loadings[:, columns]) * self.inverse[columns])

    def free_coefficients(self, coef: Floats, explained: Floats) -> Floats:
        """The intercept's offset and the unpenalised coefficients, a column for each row of `coef`.

        `coef` is in the original units, and `explained` is the weighted response in the basis.
        """
        return np.linalg.solve(self._upper, explained[:, None] - self._slopes @ coef.T)


def _squares(x: Any) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(np.einsum("ij,ij->j", x, x) if isinstance(x, np.ndarray) else x.power(2).sum(axis=0))


def _check_range(squares: Floats, mean: Floats) -> None:
    vanishing = (squares < _SMALLEST**2) & (np.abs(mean) < _SMALLEST) & (mean != 0)
    if len(wrong := np.flatnonzero(vanishing | ~np.isfinite(squares))):
        raise DataError(
            f"The squares of column {wrong[0]:,} (counting from 0) overflow or vanish; values must lie between about "
            "1e-130 and 1e140. Rescale it."
        )


def _centre_full_columns(x: Any, share: Floats) -> tuple[Any, Floats]:
    """Subtract the mean where most rows hold a value. Only such a column can have an offset that costs digits."""
    from scipy import sparse

    x = sparse.csr_array(x, dtype=np.float64, copy=not x.has_canonical_format)
    x.sum_duplicates()
    removed = np.where(np.bincount(x.indices, minlength=x.shape[1]) > x.shape[0] / 2, x.T @ share, 0.0)
    if removed.any():
        x = x - sparse.csr_array(np.ones((x.shape[0], 1))) @ sparse.csr_array(removed[None])
    return x, removed
