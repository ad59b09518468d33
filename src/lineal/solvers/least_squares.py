"""The normal equations, solved from `Moments`."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, Mask, jitable
from lineal.kernels.extended import add, entry, multiply, store, subtract
from lineal.moments import BlockSource, Moments, PrecisionError, Statistics
from lineal.moments.plain import exposure_limits
from lineal.solvers.cholesky import EFFECT, EXPOSURE, PIVOT, factor_exactly, factor_plainly

REFINED_EXPOSURE = 1e15
_LAPACK_SIZE = 300
UNIT_ERROR = 3


@dataclass(eq=False, slots=True)
class Solution:
    """A least-squares fit. Its arrays have a place for the constant, whether or not the fit has an intercept."""

    basis: Floats
    """Combinations of [1, X, y], one for each column: see `lineal.solvers.cholesky`, but here not shifted."""
    record: Floats
    """The rows named in `lineal.solvers.cholesky`, then the standard errors that a sigma of 1 gives."""

    @property
    def line(self) -> Floats:
        """The extended coefficients, constant first, zero where absent or aliased."""
        line: Floats = 0.0 - self.basis[:, :-1, -1]
        return line

    @property
    def kept(self) -> Mask:
        """Which coefficients are estimated."""
        kept: Mask = self.record[PIVOT, :-1] > 0.0
        return kept

    @property
    def rank(self) -> int:
        """How many coefficients are estimated."""
        return int(np.count_nonzero(self.record[PIVOT, :-1]))

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals."""
        return float(self.record[PIVOT, -1])

    @property
    def effects(self) -> Floats:
        """The coefficients in the orthonormal basis. Their squares are the sequential sums of squares."""
        return self.record[EFFECT, :-1]

    @property
    def unit_errors(self) -> Floats:
        """The square roots of the diagonal of (X'WX)^-1, NaN where not estimated."""
        return self.record[UNIT_ERROR, :-1]

    @property
    def whitener(self) -> Floats:
        """The extended matrix T that makes sqrt(W) [1, X] T orthonormal, so that (X'WX)^-1 = T T'."""
        return np.ascontiguousarray(self.basis[:, :-1, :-1][:, :, self.kept])

    @property
    def exposure(self) -> float:
        """The most that any predictor's pivot amplifies a rounding error; about the largest VIF."""
        return float(self.record[EXPOSURE, :-1][self.kept].max(initial=1.0))

    @property
    def needs_refining(self) -> bool:
        """Whether the rounding of extended sums, too, reaches the digits of the coefficients."""
        pivots, exposures = self.record[PIVOT : EXPOSURE + 1, :-1].tolist()
        return max(itertools.compress(exposures, pivots), default=0.0) > REFINED_EXPOSURE

    def tolerates_plain_sums(self) -> bool:
        """Whether cross-products summed in float64 were accurate enough for this fit."""
        return bool((self.record[EXPOSURE] <= exposure_limits(self.record.shape[1])).all())


@jitable
def _unshift(shift: Floats, basis: Floats, record: Floats) -> None:
    """Rewrite combinations of [1, Z - shift] as combinations of [1, Z], and read off the unit errors."""
    size = basis.shape[1]
    for i in range(1, size):
        for j in range(i, size):
            store(basis, 0, j, subtract(entry(basis, 0, j), multiply(entry(basis, i, j), (shift[i - 1], 0.0))))
    for i in range(size):
        total = 0.0, 0.0
        for j in range(i, size):
            value = add(entry(basis, i, j), (0.0, 0.0))
            store(basis, i, j, value)
            if j < size - 1 and record[PIVOT, j] > 0.0:
                total = add(total, multiply(value, value))
        record[UNIT_ERROR, i] = np.sqrt(total[0]) if record[PIVOT, i] > 0.0 else np.nan


@jitable
def _sizes(gram: Floats, shift: Floats, weight: float) -> Floats:
    sizes = np.zeros(gram.shape[1])
    for j in range(1, len(sizes)):
        sizes[j] = np.sqrt(abs(gram[0, j, j]) + weight * shift[j - 1] ** 2)
    return sizes


@jitable
def solve_exactly(
    gram: Floats, shift: Floats, noise: Floats, first: int, n_obs: int, basis: Floats, record: Floats
) -> None:
    """Fill the zeroed arrays of a `Solution` from extended cross-products about `shift`."""
    factor_exactly(gram, _sizes(gram, shift, gram[0, 0, 0]), noise, first, n_obs, basis, record)
    _unshift(shift, basis, record)


_solve_exactly, _unshift_kernel = Kernel(solve_exactly), Kernel(_unshift)


def solve(moments: Moments, noise: Floats, *, intercept: bool) -> Solution:
    """Regress the last column on the others, aliasing those that depend on earlier ones.

    `noise` is the relative rounding error of each column of [1, X, y].
    """
    size, first = moments.width + 1, 0 if intercept else 1
    shift = moments.shift if intercept else np.zeros(size - 1)
    gram = moments.gram if intercept else moments.about(shift)
    basis, record = np.zeros((2, size, size)), np.zeros((4, size))
    if _LAPACK_SIZE < size <= moments.n_obs and factor_plainly(
        gram, _sizes(gram, shift, moments.weight), noise, first, exposure_limits(size), basis, record
    ):
        _unshift_kernel.sized(size * size / 2)(shift, basis, record)
    else:
        kernel = _solve_exactly.sized(size * (size + 4))
        kernel(gram, shift, noise, first, moments.n_obs, basis, record)
    return Solution(basis, record)


def solve_statistics(statistics: Statistics, *, intercept: bool) -> Solution:
    """`solve`, with a `PrecisionError` where sums in float64 were not accurate enough for this fit."""
    solution = solve(statistics.moments, statistics.noise, intercept=intercept)
    if not (statistics.moments.precise or solution.tolerates_plain_sums()):
        raise PrecisionError
    return solution


def null_vectors(solution: Solution, moments: Moments, noise: Floats) -> tuple[Floats, Mask]:
    """For each aliased column the combination of [1, X] that vanishes, and the parts that noise could not explain."""
    aliased = np.flatnonzero(~solution.kept[1:]) + 1
    null = solution.basis[0, :-1][:, aliased]
    null[aliased, np.arange(len(aliased))] = 1.0
    errors = noise[1:-1] * np.sqrt(np.abs(moments.gram[0].diagonal()[1:]) + moments.weight * moments.shift**2)[:-1]
    return null, np.abs(null) > np.outer(np.nan_to_num(solution.unit_errors), errors @ np.abs(null[1:]))


def dependency_slack(variance: Floats | float, mean: Floats | float, noise: Floats) -> Floats:
    """How far each column of a new row may stray from a dependency among the fitted rows, and still be predicted."""
    spread = np.sqrt(variance)
    return np.asarray(1e-7 * spread + 100 * noise * np.hypot(spread, mean))


def solve_subset(moments: Moments, noise: Floats, columns: Ints, *, intercept: bool) -> Solution:
    """Regress the last column on these columns only, in this order."""
    chosen = np.append(columns, moments.width - 1).astype(np.int64)
    return solve(moments.select(chosen), np.append(noise[0], noise[chosen + 1]), intercept=intercept)


def refine(solution: Solution, rows: BlockSource, noise: Floats, *, intercept: bool) -> Solution:
    """One step of iterative refinement: add the fit to the residuals, in whose sums nothing large cancels."""
    residual = solution.basis[:, None, :, -1]
    moments = rows.map_merge(lambda block: block.with_responses(block.combine(residual)).moments())
    assert moments is not None
    step, basis = solve(moments, noise, intercept=intercept), solution.basis.copy()
    if (step.kept == solution.kept).all():
        basis[:, :-1, -1] = subtract(tuple(basis[:, :-1, -1]), tuple(step.line))
    return Solution(basis, solution.record)
