"""Each column's mean and variance, and the scales that standardising takes from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lineal.kernels import Floats, Ints, Kernel
from lineal.kernels.machine import prefetch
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
                mean, variance = _of_sparse(sparse, weights)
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


def _of_sparse(sparse: Sparse, weights: Floats) -> tuple[Floats, Floats]:
    records, weights = np.zeros((sparse.width, 4)), np.require(weights, np.float64, ["C", "W"])
    indptr, indices = (np.require(part, None, ["C", "W"]) for part in (sparse.indptr, sparse.indices))
    values = np.require(sparse.values, np.float64, ["C", "W"])
    total = _add_entries.sized(len(sparse.values) / 8)(indptr, indices, values, weights, records)
    if total < 0:
        matrix = sparse.to_scipy().copy()
        matrix.sum_duplicates()
        return _of_sparse(Sparse.of(matrix, 0, len(weights)), weights)
    weight, first, rest, squares = records.T
    share, mean = weight / (total or 1.0), first + rest
    return share * mean, (squares + share * mean * mean * (total - weight)) / (total or 1.0)


@Kernel
def _add_entries(indptr: Ints, indices: Ints, values: Floats, weights: Floats, records: Floats) -> float:
    """For each column's entries: their weight, the first, their mean less that, and their squares about the mean.

    Returns the weight of all rows, which is exactly that of a full column; or -1 if a row's columns do not ascend.
    """
    total, address, last = 0.0, np.int64(records.ctypes.data), np.uint64(max(len(indices) - 1, 0))
    for i in range(len(weights)):
        weight, previous = weights[i], -1
        total += weight
        for e in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1] if weight else 0)):
            if indices[e] <= previous:
                return -1.0
            prefetch(int(address + 32 * np.int64(indices[min(e + np.uint64(48), last)])))
            previous, j = indices[e], np.uint64(indices[e])
            before = records[j, 0]
            first = records[j, 1] if before else values[e]
            apart = values[e] - first - records[j, 2]
            step = apart * (weight / (before + weight))
            records[j, 0], records[j, 1] = before + weight, first
            records[j, 2] += step
            records[j, 3] += before * apart * step
    return total
