"""Many small least-squares problems at once, from their shifted cross-products. `solve_many` is the entry point.

Sums in float64 are solved side by side, a problem to each vector lane, and judged. Extended sums are solved one by one,
by the code that solves a single fit. Only that code aliases a column that is not all zeros, so there is one rule.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from lineal.kernels import Floats, Ints, Kernel, Mask, jitable
from lineal.kernels.extended import add, entry, multiply, store
from lineal.kernels.machine import batch_step, get_batch, if_above, multiply_add, put_batch, root
from lineal.moments.plain import exposure_limits
from lineal.solvers.cholesky import EFFECT, EXACT_FIT_NOISE, PIVOT
from lineal.solvers.least_squares import UNIT_ERROR, solve_exactly

RSS, R_SQUARED, RANK, AT_SHIFT, ENOUGH, COEF = range(6)
"""The rows of the results for one response. The coefficients start at `COEF`, and their unit errors follow."""

BASIS, LOWER, COLUMNS = range(3)
"""The planes of the work array. `BASIS` holds each column's residual as a combination, as in `solvers.cholesky`."""
_INVERSE, _SQUARES, _ROUNDING = range(3)
"""The rows of `COLUMNS`: one over the pivot, the shifted sum of squares, and the sum of squares without a shift."""

_TILE = 64
_LARGE_JOB = 100_000


class Solutions(NamedTuple):
    """The fits of a batch. The last axis runs over the problems, and p counts the columns of [1, X]."""

    coef: Floats
    """(responses, p, problems), for columns without a shift. NaN where aliased, and for an absent intercept."""
    unit_errors: Floats
    """(p, problems): the standard errors that a sigma of 1 gives, NaN likewise."""
    rss: Floats
    """(responses, problems), and zero for an exact fit."""
    r_squared: Floats
    """(responses, problems)"""
    rank: Ints
    """(problems,)"""
    at_shift: Floats
    """(responses, problems): the intercept for the shifted columns, which predicts without cancelling."""
    enough: Mask
    """(responses, problems): whether the sums were accurate enough. Where not, the rest means nothing."""
    whitener: Floats
    """(p, p, problems) if asked for: upper triangular T that makes sqrt(W) [1, X - shift] T orthonormal.

    An aliased column is zero in it.
    """
    bases: Floats
    """(problems, responses, 2, p + 1, p + 1) if that is asked for with extended sums: each `Solution`'s `basis`."""


@jitable
def cells(p: int, n_responses: int) -> int:
    """How many sums a problem has. With no responses, it is also where row `p` of a packed triangle starts."""
    return p * (p + 1) // 2 + n_responses * (p + 1)


@jitable
def workspace(p: int, count: int) -> Floats:
    """The work array of `solve_plainly`, for this many problems."""
    return np.zeros((3, max(p + 1, 3), p + 1, count))


@jitable
def _eliminate(sums: Floats, start: int, j: int, first: int, work: Floats, k: int) -> tuple[Any, Any]:
    """Take the earlier columns out of column `j`, as in L D L'. Gives its pivot, and the squares they explain."""
    pivot = get_batch(sums, (start + j, k))
    explained = zero = pivot * 0.0
    for i in range(first, j):
        product = get_batch(sums, (start + i, k))
        for m in range(first, i):
            product = product - get_batch(work, (LOWER, m, j, k)) * get_batch(work, (LOWER, i, m, k))
        slope = product * get_batch(work, (COLUMNS, _INVERSE, i, k))
        put_batch(work, (LOWER, i, j, k), product)
        put_batch(work, (LOWER, j, i, k), slope)
        pivot = pivot - product * slope
        if i > 0:
            explained = multiply_add(product, slope, explained)
    for i in range(first, j):
        total = zero
        for m in range(i, j):
            total = total - get_batch(work, (BASIS, i, m, k)) * get_batch(work, (LOWER, j, m, k))
        put_batch(work, (BASIS, i, j, k), total)
    put_batch(work, (BASIS, j, j, k), zero + 1.0)
    return pivot, explained


@jitable
def _least_pivot(j: int, first: int, noise: Floats, limit: float, work: Floats, k: int) -> Any:
    """The pivot above which column `j` is within its limit of exposure, and clear of the inputs' rounding."""
    cancelled = floor = get_batch(work, (COLUMNS, _SQUARES, j, k)) * 0.0
    for i in range(first, j + 1):
        factor = get_batch(work, (BASIS, i, j, k))
        rounding = factor * (EXACT_FIT_NOISE if j == work.shape[2] - 1 else noise[i])
        cancelled = multiply_add(factor * factor, get_batch(work, (COLUMNS, _SQUARES, i, k)), cancelled)
        floor = multiply_add(rounding * rounding, get_batch(work, (COLUMNS, _ROUNDING, i, k)), floor)
    return multiply_add(cancelled, 1.0 / limit, floor * 2.0)


@jitable
def _constant(shifts: Floats, j: int, work: Floats, k: int) -> Any:
    """The constant in combination `j` once the shifts of the earlier columns are undone."""
    total = get_batch(work, (BASIS, 0, j, k))
    for i in range(1, j):
        total = total - get_batch(work, (BASIS, i, j, k)) * get_batch(shifts, (i - 1, k))
    return total


@jitable
def _unit_errors(shifts: Floats, work: Floats, out: Floats, k: int) -> None:
    p = work.shape[2] - 1
    for i in range(p):
        total = own = get_batch(work, (COLUMNS, _INVERSE, i, k))
        for j in range(i + 1, p):
            factor = get_batch(work, (BASIS, i, j, k))
            if i == 0:
                factor = _constant(shifts, j, work, k) - get_batch(shifts, (j - 1, k))
            total = multiply_add(factor * factor, get_batch(work, (COLUMNS, _INVERSE, j, k)), total)
        put_batch(out, (0, COEF + p + i, k), if_above(own, 0.0, root(total), np.nan))


@jitable
def _coefficients(shifts: Floats, response: int, work: Floats, out: Floats, k: int) -> None:
    p = work.shape[2] - 1
    put_batch(out, (response, AT_SHIFT, k), 0.0 - get_batch(work, (BASIS, 0, p, k)))
    for i in range(p):
        coef = 0.0 - get_batch(work, (BASIS, i, p, k))
        if i == 0:
            coef = get_batch(shifts, (p - 1 + response, k)) - _constant(shifts, p, work, k)
        kept = get_batch(work, (COLUMNS, _INVERSE, i, k))
        put_batch(out, (response, COEF + i, k), if_above(kept, 0.0, coef, np.nan))


@jitable
def solve_plainly(
    sums: Floats, shifts: Floats, noise: Floats, limits: Floats, first: int, count: int, work: Floats, out: Floats
) -> None:
    """Solve `count` problems, which lie along the padded last axis of each array, in float64.

    `first` is 1 without an intercept. `out` has a plane for each response; rank and unit errors are in the first.
    """
    p = work.shape[2] - 1
    for k in range(0, count, batch_step()):
        weight = get_batch(sums, (0, k))
        rank = if_above(weight, 0.0, 0.0, 0.0)
        enough = rank + 1.0
        for column in range(first, p + len(out)):
            j = min(column, p)
            start = cells(j, column - j)
            squares = get_batch(sums, (start + j, k))
            shift = get_batch(shifts, (column - 1, k)) if column else weight * 0.0
            put_batch(work, (COLUMNS, _SQUARES, j, k), squares)
            put_batch(work, (COLUMNS, _ROUNDING, j, k), multiply_add(weight * shift, shift, squares))
            pivot, explained = _eliminate(sums, start, j, first, work, k)
            least = _least_pivot(j, first, noise, limits[j], work, k)
            sound = if_above(pivot, least, enough, if_above(5e-324, squares, enough, 0.0))
            if column < p:
                put_batch(work, (COLUMNS, _INVERSE, j, k), if_above(pivot, least, 1.0 / pivot, 0.0))
                enough, rank = sound, if_above(pivot, least, rank + 1.0, rank)
            else:
                put_batch(out, (column - p, RSS, k), pivot)
                put_batch(out, (column - p, R_SQUARED, k), explained / (explained + pivot))
                put_batch(out, (column - p, ENOUGH, k), sound)
                _coefficients(shifts, column - p, work, out, k)
        put_batch(out, (0, RANK, k), rank)
        _unit_errors(shifts, work, out, k)


@jitable
def solve_extended(
    gram: Floats, shift: Floats, noise: Floats, first: int, n_obs: int, basis: Floats, out: Floats, k: int
) -> None:
    """Solve one problem from its extended symmetric `gram`, into column `k` of `out` and a `Solution`'s `basis`."""
    p = len(shift)
    record = np.zeros((4, p + 1))
    basis.fill(0.0)
    solve_exactly(gram, shift, noise, first, n_obs, basis, record)
    rank, explained, at_shift = 0, 0.0, entry(basis, 0, p)
    for i in range(p):
        kept = record[PIVOT, i] > 0.0
        out[COEF + i, k] = 0.0 - basis[0, i, p] if kept else np.nan
        out[COEF + p + i, k] = record[UNIT_ERROR, i]
        rank += int(kept)
        explained += record[EFFECT, i] ** 2 if i else 0.0
        at_shift = add(at_shift, multiply(entry(basis, i + 1, p), (shift[i], 0.0)))
    step = gram[0, p, 0] / gram[0, 0, 0]
    level, total = gram[0, 0, 0] * (shift[p - 1] + step) ** 2, explained + record[PIVOT, p]
    out[R_SQUARED, k] = explained / total if first or total > level * EXACT_FIT_NOISE**2 else np.nan
    out[RSS, k], out[RANK, k], out[AT_SHIFT, k], out[ENOUGH, k] = record[PIVOT, p], rank, -at_shift[0], 1.0


@jitable
def _transpose(values: Floats, start: int, count: int, tile: Floats) -> None:
    for j in range(values.shape[1]):
        for k in range(count):
            tile[j, k] = values[start + k, j]


@Kernel
def _solve_tiles(
    sums: Floats, shifts: Floats, noise: Floats, limits: Floats, first: int, out: Floats, whitener: Floats
) -> None:
    p = len(limits) - 1
    tile, moved = np.zeros((sums.shape[1], _TILE)), np.zeros((shifts.shape[1], _TILE))
    work, found = workspace(p, _TILE), np.zeros((len(out), out.shape[1], _TILE))
    for start in range(0, len(sums), _TILE):
        count = min(_TILE, len(sums) - start)
        _transpose(sums, start, count, tile)
        _transpose(shifts, start, count, moved)
        solve_plainly(tile, moved, noise, limits, first, count, work, found)
        for response in range(len(out)):
            for j in range(out.shape[1]):
                for k in range(count):
                    out[response, j, start + k] = found[response, j, k]
        for i in range(len(whitener)):
            for j in range(i, p):
                for k in range(count):
                    whitener[i, j, start + k] = work[BASIS, i, j, k] * np.sqrt(work[COLUMNS, _INVERSE, j, k])


def _solve_at_once(
    sums: Floats, shifts: Floats, noise: Floats, limits: Floats, first: int, out: Floats, whitener: Floats
) -> None:
    work = workspace(len(limits) - 1, len(sums))
    solve_plainly(sums.T, shifts.T, noise, limits, first, len(sums), work, out)
    p = len(whitener)
    whitener[:] = work[BASIS, :p, :p] * np.sqrt(work[COLUMNS, _INVERSE, :p])


@Kernel
def _solve_each(
    sums: Floats, shifts: Floats, n_obs: Ints, noise: Floats, first: int, out: Floats, whitener: Floats, bases: Floats
) -> None:
    p = shifts.shape[1] + 1 - len(out)
    gram, basis, shift = np.zeros((2, p + 1, p + 1)), bases[0, 0], np.zeros(p)
    for k in range(len(n_obs)):
        for column in range(p + len(out)):
            j = min(column, p)
            for i in range(j + 1):
                store(gram, j, i, entry(sums, k, cells(j, column - j) + i))
                store(gram, i, j, entry(gram, j, i))
            if column:
                shift[j - 1] = shifts[k, column - 1]
            if column >= p:
                basis = bases[k, column - p] if len(whitener) else basis
                solve_extended(gram, shift, noise, first, n_obs[k], basis, out[column - p], k)
        for j in range(len(whitener)):
            if not np.isnan(out[0, COEF + j, k]):
                constant = entry(basis, 0, j)
                for i in range(1, j + 1):
                    whitener[i, j, k] = basis[0, i, j]
                    constant = add(constant, multiply(entry(basis, i, j), (shift[i - 1], 0.0)))
                whitener[0, j, k] = constant[0]


def solve_many(
    sums: Floats,
    shifts: Floats,
    n_obs: Ints,
    noise: Floats,
    *,
    intercept: bool,
    n_responses: int = 1,
    whiten: bool = False,
    job: int = 0,
) -> Solutions:
    """Regress each response on [1, X], in each problem of a batch. It holds no GIL, so threads may share a large one.

    - `sums` has a row for each problem, of `cells(p, n_responses)` weighted sums of products of the shifted columns:
      the lower triangle of [1, X] row by row, and then for each response y its products with [1, X, y]. With one
      response that is the order of `np.tril_indices(p + 1)`. Extended sums have a further leading axis of length 2.
    - `shifts` has a row for each problem: what was taken from each column of [X, Y]. Any point near the rows will
      do, and one of the rows is best, as a constant column is then exactly zero. Without an intercept it must be zero.
    - `n_obs` counts each problem's rows, and `noise` is the relative rounding error of each column of [1, X, Y].
    - `job` counts the problems of all the batches. A large job is compiled for at once.

    Pass float64 sums first. Where `enough` is false, sum that problem's rows again in extended precision, with the
    shift taken off exactly (`two_sum`), and pass those. Sigma is `sqrt(rss / (n_obs - rank))`.

    >>> z = np.array([[1.0, 0.0, 1.0], [1.0, 1.0, 3.5], [1.0, 2.0, 4.5], [1.0, 3.0, 7.0]])
    >>> sums = (z.T @ z)[np.tril_indices(3)][None]
    >>> found = solve_many(sums, np.zeros((1, 2)), np.array([4]), np.zeros(3), intercept=True)
    >>> found.coef[0, :, 0].round(9).tolist(), found.enough.tolist()
    ([1.15, 1.9], [[True]])
    """
    count, p, first = len(n_obs), len(noise) - n_responses, int(not intercept)
    if sums.shape[-2:] != (count, cells(p, n_responses)) or shifts.shape != (count, len(noise) - 1):
        raise AssertionError("the kernels would read past the end of the sums")
    sums, shifts, noise = (np.require(values, np.float64, ["C", "W"]) for values in (sums, shifts, noise))
    out, whitener = np.zeros((n_responses, COEF + 2 * p, count)), np.zeros((p * whiten, p * whiten, count))
    bases = np.zeros((*((count or 1, n_responses) if whiten and sums.ndim == 3 else (1, 1)), 2, p + 1, p + 1))
    if sums.ndim == 3:
        exactly = _solve_each.sized(count * n_responses * (p + 1) * (p + 5))
        exactly(sums, shifts, np.require(n_obs, np.int64, ["C", "W"]), noise, first, out, whitener, bases)
    else:
        steps = p * p * (p + n_responses) * (1 + count / 2000)
        plainly = _solve_tiles.sized(math.inf if job > _LARGE_JOB else steps, _solve_at_once)
        plainly(sums, shifts, noise, exposure_limits(p + 1), first, out, whitener)
    coef, errors, rank = out[:, COEF : COEF + p], out[0, COEF + p :], np.nan_to_num(out[0, RANK]).astype(np.int64)
    return Solutions(
        coef, errors, out[:, RSS], out[:, R_SQUARED], rank, out[:, AT_SHIFT], out[:, ENOUGH] > 0, whitener, bases
    )
