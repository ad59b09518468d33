"""`Moments`: the mergeable one-pass summary of a set of rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, extend, products
from lineal.kernels.extended import add
from lineal.kernels.machine import LANES
from lineal.moments import origin
from lineal.moments.columns import TILE, Columns, Sparse
from lineal.moments.exact import add_exact, add_sparse
from lineal.moments.plain import add_plain, is_well_conditioned

Precision: TypeAlias = Literal["extended", "plain", "checked"]
"""How products are summed. After `plain` the caller judges whether that was enough. `checked` is for streams: each
block is summed by BLAS, which needs no compiling, and again in extended precision unless it is well-conditioned."""

Remainders: TypeAlias = Callable[[], Mapping[int, Floats]]
"""Gives what rounding took from some dense columns, by their places. Only extended precision can tell."""

_EXTENDED_WORK = 300_000
"""Up to this many products, extended precision costs too little to be worth avoiding."""
_UNWEIGHTED = np.empty(0)


TOO_LARGE = (
    "Some values are so large that their products overflow; the limit is about 1e140. Rescale the largest columns."
)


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
    precise: bool = True
    """Whether the sums are accurate enough for any fit: extended, or checked block by block."""

    @staticmethod
    def empty(width: int) -> Moments:
        """The moments of no rows."""
        return Moments(0, np.zeros(width), np.zeros((2, width + 1, width + 1)))

    @staticmethod
    def of(
        dense: Columns,
        sparse: Sparse | None = None,
        weights: Floats | None = None,
        precision: Precision = "extended",
        remainders: Remainders | None = None,
    ) -> Moments:
        """Summarise the dense columns, then the sparse ones. With sparse columns, all sums are extended.

        `log_weight` is left at zero, as these weights may be zero.
        """
        width = dense.width if sparse is None else dense.width + sparse.width
        if dense.height == 0:
            return Moments.empty(width)
        if sparse is not None or dense.height * (width + 1) ** 2 <= _EXTENDED_WORK:
            precision = "extended"
        if remainders and precision == "extended" and (lost := remainders()):
            sources = dense.width + np.arange(len(lost))
            both = Moments.of(dense.beside(list(lost.values())), sparse, weights)
            return both.combined([(k, source, 1) for k, source in zip(lost, sources.tolist(), strict=True)])
        weights = _UNWEIGHTED if weights is None else np.require(weights, np.float64, ["C", "W"])
        shift = np.zeros(width)
        gram, status = _sum(dense, sparse, weights, precision, shift, guess=True)
        if status == 1:  # Outliers or uneven weights misled the guess; `shift` is now the mean.
            shift[dense.width :] = 0.0
            gram, status = _sum(dense, sparse, weights, precision, shift, guess=False)
        if math.isnan(status):
            raise NotFiniteError
        if precision == "checked" and not is_well_conditioned(gram[0]):
            return Moments.of(dense, None, weights if len(weights) else None, "extended", remainders)
        return Moments(dense.height, shift, gram, 0.0, precision != "plain")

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
    def variance(self) -> Floats:
        """The weighted variance of each column, whose divisor is the sum of the weights."""
        sums, weight = self.gram[0, 0, 1:], self.weight or 1.0
        return np.asarray(np.maximum(self.gram[0].diagonal()[1:] - sums * (sums / weight), 0.0) / weight)

    @property
    def cross(self) -> Floats:
        """The weighted cross-products about the means, rounded to float64."""
        sums = self.gram[0, 0, 1:]
        cross: Floats = self.gram[0, 1:, 1:] - np.outer(sums, sums / (self.weight or 1.0))
        return cross

    def about(self, point: Floats) -> Floats:
        """The extended cross-products of [1, Z - point]."""
        gram = np.zeros(self.gram.shape)
        origin.add_moved_kernel.sized(_move_steps(gram))(gram, point, self.gram, self.shift)
        return gram

    def select(self, columns: Ints) -> Moments:
        """These columns in this order. An index of -1 gives a column of zeros."""
        absent, index = np.flatnonzero(columns < 0), np.concatenate([[0], columns + 1])
        gram, shift = self.gram.take(index, axis=1).take(index, axis=2), self.shift[columns]
        gram[:, absent + 1, :] = gram[:, :, absent + 1] = shift[absent] = 0.0
        return Moments(self.n_obs, shift, gram, self.log_weight, self.precise)

    def combined(self, additions: Sequence[tuple[int, int, int]]) -> Moments:
        """Add to each target column its source times a sign, and leave the sources out."""
        sources, point = [source for _, source, _ in additions], self.shift.copy()
        point[sources] = 0.0
        gram = self.about(point)
        for side in gram, gram.transpose(0, 2, 1):
            for target, source, sign in additions:
                side[:, target + 1] = add(tuple(side[:, target + 1]), tuple(sign * side[:, source + 1]))
        kept = replace(self, shift=point, gram=gram).select(np.delete(np.arange(self.width), sources))
        return replace(kept, shift=kept.mean, gram=kept.about(kept.mean))

    def beside(self, combinations: Floats) -> Moments:
        """These columns and then more: extended combinations of [1, Z], one in each row."""
        rows, size = combinations.copy(), self.width + 1
        centre = products(combinations, extend(np.append(1.0, self.shift)[None]))[:, :, 0]
        rows[0, :, 0], rows[1, :, 0] = centre[1], 0.0
        gram = np.zeros((2, size + rows.shape[1], size + rows.shape[1]))
        gram[:, :size, :size], gram[:, size:, :size] = self.gram, (cross := products(rows, self.gram))
        gram[:, :size, size:], gram[:, size:, size:] = cross.transpose(0, 2, 1), products(cross, rows)
        return replace(self, shift=np.append(self.shift, centre[0]), gram=gram)

    def __add__(self, other: Moments) -> Moments:
        if other.width != self.width:
            raise ValueError(f"Moments of {self.width} and of {other.width} columns cannot be merged.")
        if not (self.n_obs and other.n_obs):
            return self if self.n_obs else other
        shift = self.shift + (other.shift - self.shift) * (other.weight / (self.weight + other.weight or 1.0))
        gram = self.about(shift)
        origin.add_moved_kernel.sized(_move_steps(gram))(gram, shift, other.gram, other.shift)
        log_weight = self.log_weight + other.log_weight
        return Moments(self.n_obs + other.n_obs, shift, gram, log_weight, self.precise and other.precise)


def _move_steps(gram: Floats) -> float:
    return len(gram[0]) * (1 + len(gram[0]) / TILE)


def _sum(
    dense: Columns, sparse: Sparse | None, weights: Floats, precision: Precision, shift: Floats, guess: bool
) -> tuple[Floats, float]:
    """The cross-products about the means, which are left in `shift`, and the status of `origin.centre`."""
    layout, rows, height, size = dense.layout(), dense.rows, dense.height, dense.width + 1
    shape = (2, len(shift) + 1, len(shift) + 1)
    sums, gram = np.zeros(shape), np.zeros(shape)
    if guess and (sparse is not None or precision != "extended"):
        origin.guess_mean_kernel.sized(size)(layout, rows, height, shift)
        guess = False
    if precision != "extended":
        add_plain(dense, weights, shift, sums, blas=precision == "checked")
        return gram, origin.centre_kernel.sized(_move_steps(gram))(sums, shift, dense.width, gram)
    if sparse is not None:
        add_sparse.sized(len(sparse.values) * (1 + size // LANES))(layout, rows, weights, shift, *sparse[:3], sums)
    steps = (height // TILE + 1) * size * (size + 4) / 2 + _move_steps(gram)
    return gram, _sum_exactly.sized(steps)(layout, rows, height, weights, guess, shift, sums, gram)


@Kernel
def _sum_exactly(
    layout: Ints, rows: Ints, height: int, weights: Floats, guess: bool, shift: Floats, sums: Floats, gram: Floats
) -> float:
    """The steps of `_sum` in one call, for the sake of small fits."""
    if guess:
        origin.guess_mean(layout, rows, height, shift)
    add_exact(layout, rows, height, weights, shift, sums)
    return origin.centre(sums, shift, len(layout), gram)
