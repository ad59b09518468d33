"""Each column's mean and variance, and the scales that standardising takes from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lineal.kernels import Floats
from lineal.moments.columns import Columns, Sparse
from lineal.moments.moments import Moments, NotFiniteError

NOISE = 2.0**-47
"""The relative rounding noise of a float64 input, with room for text written at 15 digits."""
NOISE32 = 2.0**-23

_PIECE_CELLS = 1 << 17


@dataclass(eq=False, slots=True)
class Marginals:
    """The weighted means and variances (divisor W) of some columns: the diagonal of `Moments`. It merges by `+`."""

    n_obs: int
    weight: float
    mean: Floats
    variance: Floats

    @staticmethod
    def of(moments: Moments) -> Marginals:
        """The diagonal of the moments."""
        return Marginals(moments.n_obs, moments.weight, moments.mean, moments.variance)

    @staticmethod
    def of_columns(dense: Columns, sparse: Sparse | None, weights: Floats | None) -> Marginals:
        """Those of the dense columns and then the sparse ones."""
        weights = np.ones(dense.height) if weights is None else weights
        found = Marginals(0, 0.0, *np.zeros((2, dense.width)))
        step = max(_PIECE_CELLS // dense.width, 16)
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, dense.height, step):
                found += _of_dense(dense, start, weights[start : start + step])
            if sparse:
                mean, variance = _of_sparse(sparse, weights / (found.weight or 1.0))
                found.mean, found.variance = np.append(found.mean, mean), np.append(found.variance, variance)
        if not np.isfinite(found.variance).all():
            raise NotFiniteError
        return found

    def __add__(self, other: Marginals) -> Marginals:
        if not (self.n_obs and other.n_obs):
            return self if self.n_obs else other
        weight, apart = self.weight + other.weight, other.mean - self.mean
        mine, theirs = self.weight / weight, other.weight / weight
        variance = mine * self.variance + theirs * other.variance + mine * theirs * apart**2
        return Marginals(self.n_obs + other.n_obs, weight, self.mean + theirs * apart, variance)

    def scales(self, centre: Floats | float | None = None, noise: Floats | float = NOISE) -> Floats:
        """What standardising divides by: each column's root mean square about a centre, by default its mean.

        It is zero where the rounding noise of the values could explain it.
        """
        squares = self.variance if centre is None else self.variance + (self.mean - centre) ** 2
        return np.sqrt(np.where(squares > (noise * self.mean) ** 2, squares, 0.0))


def reciprocal(values: Floats) -> Floats:
    """1 / values, and zero for zero."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)


def _of_dense(dense: Columns, start: int, weights: Floats) -> Marginals:
    shares, values = weights / weights.sum(), np.empty((len(weights), dense.width), order="F")
    dense.copy_into(values, start, np.zeros(dense.width))
    first = values[0].copy()  # Subtracting a value, not a rounded mean, leaves a constant column exactly zero.
    values -= first
    values -= (rest := shares @ values)
    return Marginals(len(weights), float(weights.sum()), first + rest, shares @ np.square(values, out=values))


def _of_sparse(sparse: Sparse, shares: Floats) -> tuple[Floats, Floats]:
    matrix = sparse.to_scipy().copy()
    matrix.sum_duplicates()
    columns, entry_shares = matrix.indices, np.repeat(shares, np.diff(matrix.indptr))

    def total(values: Floats) -> Floats:
        return np.bincount(columns, values, sparse.width).astype(np.float64, copy=False)

    full = np.bincount(columns, minlength=sparse.width) == len(shares)
    mean, absent = total(entry_shares * matrix.data), np.where(full, 0.0, (1 - total(entry_shares)).clip(0.0))
    mean += total(entry_shares * (matrix.data - mean[columns])) - absent * mean  # Corrects the rounding of the sum.
    return mean, total(entry_shares * (matrix.data - mean[columns]) ** 2) + absent * mean**2
