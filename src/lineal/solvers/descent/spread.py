"""Each column's mean and variance: all that is kept of data too wide for `Moments`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lineal.data import Block, RowCounts, Rows
from lineal.data.survey import NOISE, check_counts
from lineal.errors import DataError
from lineal.moments import Floats, Ints, Moments, NotFiniteError, Sparse

_PIECE_CELLS = 1 << 17


@dataclass(eq=False)
class Spread:
    """The weighted means and variances (divisor W) of [X, y]. It merges by `+`."""

    n_obs: int
    weight: float
    mean: Floats
    variance: Floats

    @staticmethod
    def of(moments: Moments) -> Spread:
        """The diagonal of the moments."""
        return Spread(moments.n_obs, moments.weight, moments.mean, np.diag(moments.cross).clip(0.0) / moments.weight)

    def __add__(self, other: Spread) -> Spread:
        if not (self.n_obs and other.n_obs):
            return self if self.n_obs else other
        weight, apart = self.weight + other.weight, other.mean - self.mean
        mine, theirs = self.weight / weight, other.weight / weight
        variance = mine * self.variance + theirs * other.variance + mine * theirs * apart**2
        return Spread(self.n_obs + other.n_obs, weight, self.mean + theirs * apart, variance)

    def squares(self, centre: Floats | float) -> Floats:
        """The mean square of each column of X about a centre; zero where that is only rounding noise."""
        squares = self.variance[:-1] + (self.mean[:-1] - centre) ** 2
        return np.where(squares > (NOISE * self.mean[:-1]) ** 2, squares, 0.0)


def measure(rows: Rows) -> tuple[Spread, RowCounts]:
    """One pass over rows whose design is fixed."""
    found = rows.map_merge(_of_block, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    if found is None or not found[1].n_rows:
        raise DataError("The data has no rows.")
    check_counts(found[1])
    return found


def stored_places(block: Block) -> tuple[Ints, Ints]:
    """The place in [1, X] of each of a block's dense predictors, and of each of its sparse ones."""
    places = 1 + (np.arange(block.width + 1) if block.order is None else block.order)
    return places[: block.dense.width - 1], places[block.dense.width :]


def _of_block(block: Block) -> tuple[Spread, RowCounts]:
    spread = Spread(0, 0.0, np.zeros(block.width + 1), np.zeros(block.width + 1))
    if not block.height:
        return spread, block.counts
    with np.errstate(over="ignore", invalid="ignore"):
        for _, piece in block.split(max(_PIECE_CELLS // block.dense.width, 16) if not block.sparse else block.height):
            spread += _of_piece(piece)
    if not np.isfinite(spread.variance).all():
        raise NotFiniteError
    if block.order is not None:
        back = np.argsort(block.order)
        spread = Spread(spread.n_obs, spread.weight, spread.mean[back], spread.variance[back])
    return spread, block.counts


def _of_piece(block: Block) -> Spread:
    weights = np.ones(block.height) if block.weights is None else block.weights
    shares, values = weights / weights.sum(), block.dense.to_array()
    first = values[0].copy()  # Subtracting a value, not a rounded mean, leaves a constant column exactly zero.
    values -= first
    values -= (rest := shares @ values)
    mean, variance = first + rest, shares @ np.square(values, out=values)
    if block.sparse:
        more = _of_sparse(block.sparse, shares)
        mean, variance = np.append(mean, more[0]), np.append(variance, more[1])
    return Spread(block.height, float(weights.sum()), mean, variance)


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
