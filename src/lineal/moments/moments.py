"""`Moments`: the mergeable one-pass summary of a set of rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from lineal.moments import origin
from lineal.moments.columns import TILE, Columns, Sparse
from lineal.moments.exact import add_exact, add_sparse
from lineal.moments.extended import DOT_SECONDS, STEP_SECONDS, Floats, Ints
from lineal.moments.jit import Kernel
from lineal.moments.plain import add_plain

_UNWEIGHTED = np.empty(0)


class NotFiniteError(ArithmeticError):
    """A sum is NaN or infinite: the rows hold a missing, infinite or huge value, or a weight that is not positive."""


@dataclass(eq=False, slots=True)
class Moments:
    """The weighted cross-products of [1, Z - shift], where `shift` is the rounded mean of the columns Z.

    Moments are values: `a + b` is a new one, equal to the moments of both sets of rows.

    >>> z = np.array([[1.0, 2.0], [3.0, 5.0], [5.0, 11.0]])
    >>> both = Moments.of(Columns([z[:1]], 1)) + Moments.of(Columns([z[1:]], 2))
    >>> both.n_obs, both.mean.tolist(), both.cross.tolist()
    (3, [3.0, 6.0], [[8.0, 18.0], [18.0, 42.0]])
    """

    n_obs: int
    shift: Floats
    gram: Floats
    """An extended symmetric matrix, whose first row and column belong to the constant."""
    log_weight: float = 0.0
    """The sum of the logarithms of the weights, for the likelihood."""
    extended: bool = True
    """Whether every product was summed in extended precision."""

    @staticmethod
    def empty(width: int) -> Moments:
        """The moments of no rows."""
        return Moments(0, np.zeros(width), np.zeros((2, width + 1, width + 1)))

    @staticmethod
    def of(
        dense: Columns, sparse: Sparse | None = None, weights: Floats | None = None, *, extended: bool = True
    ) -> Moments:
        """Summarise the dense columns, then the sparse ones. Sparse columns are always summed extended.

        `log_weight` is left at zero, as these weights may be zero.
        """
        width = dense.width if sparse is None else dense.width + sparse.width
        result = Moments.empty(width)
        if dense.height == 0:
            return result
        result.n_obs, result.extended = dense.height, extended or sparse is not None
        weights = _UNWEIGHTED if weights is None else np.require(weights, np.float64, ["C", "W"])
        status = result._sum(dense, sparse, weights, guess=True)
        if status == 1:  # Outliers or uneven weights misled the guess; `shift` is now the mean.
            result.gram[:] = 0.0
            result.shift[dense.width :] = 0.0
            status = result._sum(dense, sparse, weights, guess=False)
        if math.isnan(status):
            raise NotFiniteError
        return result

    def _sum(self, dense: Columns, sparse: Sparse | None, weights: Floats, guess: bool) -> float:
        layout, rows, height, size = dense.layout(), dense.rows, dense.height, dense.width + 1
        if self.extended:
            if sparse is not None:
                if guess:
                    origin.guess_mean_kernel.sized(size * DOT_SECONDS)(layout, rows, height, self.shift)
                entries, guess = len(sparse.values), False
                steps = entries * (size + entries / height) + 2 * len(self.shift) ** 2
                add_sparse.sized(steps * STEP_SECONDS)(layout, rows, weights, self.shift, *sparse[:3], self.gram)
            kernel = _sum_exactly.sized((height / TILE + 2) * size * size * DOT_SECONDS)
            return kernel(layout, rows, height, weights, guess, self.shift, self.gram)
        if guess:
            origin.guess_mean_kernel(layout, rows, height, self.shift)
        add_plain(dense, weights, self.shift, self.gram)
        return origin.centre_kernel(self.gram, self.shift, dense.width)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.shift)

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        return float(self.gram[0, 0, 0])

    @property
    def mean(self) -> Floats:
        """The weighted mean of each column."""
        mean: Floats = self.shift + self.gram[0, 0, 1:] / (self.weight or 1.0)
        return mean

    @property
    def cross(self) -> Floats:
        """The weighted cross-products about the means, rounded to float64."""
        sums = self.gram[0, 0, 1:]
        cross: Floats = self.gram[0, 1:, 1:] - np.outer(sums, sums / (self.weight or 1.0))
        return cross

    def about(self, point: Floats) -> Floats:
        """The extended cross-products of [1, Z - point]."""
        gram = self.gram.copy()
        origin.move_kernel.sized(gram.size * STEP_SECONDS)(gram, self.shift, point)
        return gram

    def select(self, columns: Ints) -> Moments:
        """These columns in this order. An index of -1 gives a column of zeros."""
        absent, index = np.flatnonzero(columns < 0), np.concatenate([[0], columns + 1])
        gram, shift = self.gram.take(index, axis=1).take(index, axis=2), self.shift[columns]
        gram[:, absent + 1, :] = gram[:, :, absent + 1] = shift[absent] = 0.0
        return Moments(self.n_obs, shift, gram, self.log_weight, self.extended)

    def __add__(self, other: Moments) -> Moments:
        if other.width != self.width:
            raise ValueError(f"Moments of {self.width} and of {other.width} columns cannot be merged.")
        if not (self.n_obs and other.n_obs):
            return self if self.n_obs else other
        shift = self.shift + (other.shift - self.shift) * (other.weight / (self.weight + other.weight or 1.0))
        gram = self.about(shift)
        origin.add_moved.sized(2 * gram.size * STEP_SECONDS)(gram, shift, other.gram.copy(), other.shift)
        log_weight = self.log_weight + other.log_weight
        return Moments(self.n_obs + other.n_obs, shift, gram, log_weight, self.extended and other.extended)


@Kernel
def _sum_exactly(
    layout: Ints, rows: Ints, height: int, weights: Floats, guess: bool, shift: Floats, gram: Floats
) -> float:
    if guess:
        origin.guess_mean(layout, rows, height, shift)
    add_exact(layout, rows, height, weights, shift, gram)
    return origin.centre(gram, shift, len(layout))
