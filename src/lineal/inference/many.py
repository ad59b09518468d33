"""`ManyInference`: the fits of many groups and responses, from their `ManyMoments`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lineal.inference.goodness import r_squared
from lineal.kernels import Floats, Ints, Mask, extend, map_in_order, products
from lineal.kernels.extended import add, multiply, subtract
from lineal.moments.many import ManyMoments
from lineal.moments.plain import exposure_limits
from lineal.moments.scatter import apply_factors, row_products
from lineal.solvers.cholesky import EXACT_FIT_NOISE, EXPOSURE
from lineal.solvers.least_squares import REFINED_EXPOSURE, Solution, solve
from lineal.solvers.many import solve_many

_FEW_GROUPS, _WIDE = 16, 100
"""So few groups, or so many columns, are solved one at a time."""
_SLICE_CELLS = 1 << 18
_LEAST_SHARE = {True: 1e-4, False: 3e-7}
"""A coefficient so much smaller than the response could make it, as beside an outlier, has lost as many digits. The
share is smaller for float64 sums, as mending those takes a pass."""


class ManyEstimates(NamedTuple):
    """Each array has a row for each group."""

    coef: Floats
    """(groups, responses, p), NaN where not estimated."""
    unit_errors: Floats
    """(groups, p)"""
    rss: Floats
    """(groups, responses), as are the rest."""
    r_squared: Floats
    at_shift: Floats
    """The intercept for the shifted columns, in groups that were solved in float64."""
    enough: Mask
    """Whether float64 is enough, for the sums and for solving them."""


class Factors(NamedTuple):
    """Extended combinations of [1, X] for some groups."""

    lines: Floats
    """(2, groups, responses, p)"""
    basis: Floats
    """(2, groups, p, p): for each kept column its part of the whitener, and for each aliased one what vanishes."""


@dataclass(eq=False)
class ManyInference:
    """Groups are solved in float64, and again in extended precision where that was not enough."""

    moments: ManyMoments
    noise: Floats
    """Of [1, X, y]."""
    intercept: bool
    exactly: bool = False
    """Whether all are solved in extended precision."""
    refined: tuple[Ints, Floats] | None = None
    """The groups whose lines a pass over the residuals has mended, and those lines."""

    @cached_property
    def _first(self) -> ManyEstimates:
        every = np.arange(len(self.moments.n_obs))
        if self._is_exact:
            return _joined([one for one, _ in self._solve_exactly(every, factors=False)])
        step = _SLICE_CELLS // self.moments.hi.shape[1] + 64
        return _joined(list(map_in_order(self._solve_plainly, (slice(k, k + step) for k in every[::step]))))

    @property
    def _is_exact(self) -> bool:
        return self.exactly or self._one_at_a_time

    @property
    def _one_at_a_time(self) -> bool:
        return len(self.moments.n_obs) <= max(_FEW_GROUPS, self.moments.p) or self.moments.p > _WIDE

    @property
    def needs_extended_sums(self) -> Mask:
        """For each group and response, whether sums in float64 are too coarse."""
        return ~self._first.enough

    @cached_property
    def estimates(self) -> ManyEstimates:
        """Those of all the groups, taking the sums to be accurate enough."""
        found, done = self._first, 0
        at = np.flatnonzero(~found.enough.all(axis=1) & (not self._is_exact))
        for part, _ in self._solve_exactly(at, factors=False):
            for whole, some in zip(found[:-1], part, strict=False):
                whole[at[done : done + len(some)]] = some
            done += len(part.rss)
        return found

    @cached_property
    def kept(self) -> Mask:
        """(groups, p): which coefficients are estimated."""
        return ~np.isnan(self.estimates.unit_errors)

    @cached_property
    def df_resid(self) -> Ints:
        """For each group, the rows less the parameters."""
        return np.asarray(self.moments.n_obs - np.count_nonzero(self.kept, axis=1))

    @cached_property
    def sigma(self) -> Floats:
        """(groups, responses): sqrt(RSS / df)."""
        return np.sqrt(self.estimates.rss / np.where(self.df_resid > 0, self.df_resid, np.nan)[:, None])

    @cached_property
    def aliasing(self) -> Ints:
        """The groups that have rows, and an aliased column."""
        full = self.moments.p - (not self.intercept)
        return np.flatnonzero((self.moments.n_obs - self.df_resid < full) & (self.moments.n_obs > 0))

    def factors(self, at: Ints) -> Factors:
        """Those of some groups, solved in extended precision."""
        p = self.moments.p
        parts = [Factors(np.zeros((2, 0, self.moments.n_responses, p)), np.zeros((2, 0, p, p)))]
        parts += [one for _, one in self._solve_exactly(at, factors=True) if one]
        return Factors(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))

    @cached_property
    def lines(self) -> Floats:
        """(2, groups, responses, p): the extended coefficients, zero where not estimated."""
        found, p = self.estimates, self.moments.p
        lines, shifts = extend(np.nan_to_num(found.coef)), self.moments.shifts
        if self.intercept:
            constant = add((found.at_shift, 0.0), (shifts[:, p - 1 :], 0.0))
            for j in range(1, p):
                constant = subtract(constant, multiply((lines[0, :, :, j], 0.0), (shifts[:, j - 1, None], 0.0)))
            lines[:, :, :, 0] = constant
        at = np.flatnonzero(~found.enough.all(axis=1) | self._is_exact)
        lines[:, at] = self.factors(at).lines
        if self.refined:
            lines[:, self.refined[0]] = self.refined[1]
        return lines

    def needs_refining(self) -> Ints:
        """The groups in which the rounding of extended sums, too, reaches the digits of the coefficients."""
        at = np.flatnonzero(~self.estimates.enough.all(axis=1) & (self.moments.n_obs > 0))
        squares = self.spreads(at)[not self.intercept] ** 2 * self.moments.hi[at, :1]
        return at[(self.estimates.unit_errors[at, 1:] ** 2 * squares > REFINED_EXPOSURE).any(axis=1)]

    def refine(self, at: Ints, lines: Floats, residuals: ManyMoments) -> None:
        """One step of iterative refinement, from these groups' lines and their sums with the residuals as responses."""
        steps = ManyInference(residuals, self.noise, self.intercept, exactly=True)
        agrees = (steps.kept == self.kept[at]).all(axis=1)
        at, mended = at[agrees], np.array(add(tuple(lines), tuple(steps.lines)))[:, agrees]
        self.refined, self.estimates.coef[at] = (at, mended), np.where(self.kept[at, None], mended[0], np.nan)

    @cached_property
    def null_vectors(self) -> Floats:
        """(2, `aliasing`, most aliased, p): the combinations that vanish in each such group, and then zeros."""
        aliased = ~self.kept[self.aliasing]
        aliased[:, 0] = False
        order = np.argsort(~aliased, axis=1, kind="stable")[:, : aliased.sum(axis=1).max(initial=0)]
        basis, groups = self.factors(self.aliasing).basis, np.arange(len(order))[:, None]
        return np.ascontiguousarray(basis[:, groups, order] * aliased[groups, order][:, :, None])

    def spreads(self, at: Ints) -> tuple[Floats, Floats]:
        """In these groups, the standard deviation of each column of X, and its root mean square."""
        part, columns = self.moments.take(at), slice(1, self.moments.p)
        squares, sums = (
            part.hi[:, cells[columns]] / part.hi[:, :1] for cells in (part.packing.squares, part.packing.starts)
        )
        spread = np.sqrt((squares - sums * sums).clip(0))
        return spread, np.hypot(spread, part.means()[:, : part.p - 1])

    @cached_property
    def unidentified(self) -> Mask:
        """(groups, p): the estimated coefficients that would change if another column had been aliased."""
        at, null, found = self.aliasing, np.abs(self.null_vectors[0]), np.zeros(self.kept.shape, bool)
        errors = self.noise[1:-1] * self.spreads(at)[1] * np.sqrt(self.moments.hi[at, :1])
        reach = self.estimates.unit_errors[at, None] * (null[:, :, 1:] @ errors[:, :, None])
        found[at] = (null > reach).any(axis=1)
        return found

    def _about_origin(self, at: Ints | slice) -> ManyMoments:
        """The sums as `solve_many` wants them."""
        part = self.moments.take(at)
        return part if self.intercept else part.about(np.zeros(part.shifts.shape))

    @property
    def _all_noise(self) -> Floats:
        return np.append(self.noise[:-1], [self.noise[-1]] * self.moments.n_responses)

    def _solve_plainly(self, at: slice) -> ManyEstimates:
        part = self._about_origin(at)
        found = self._solve_together(part, part.hi, factors=False)[0]
        lengths = np.sqrt(part.hi[:, part.packing.squares[part.p :]]) * _LEAST_SHARE[part.precise]
        cancels = (np.abs(found.coef) < lengths[:, :, None] * found.unit_errors[:, None]).any(axis=2)
        return found._replace(enough=found.enough & ~cancels & ~part.doubtful[:, None])

    def _solve_together(
        self, part: ManyMoments, sums: Floats, *, factors: bool
    ) -> tuple[ManyEstimates, Factors | None]:
        options = {"intercept": self.intercept, "whiten": factors}
        one = solve_many(sums, part.shifts, part.n_obs, self._all_noise, n_responses=part.n_responses, **options)
        rest = (values.T for values in (one.unit_errors, one.rss, one.r_squared, one.at_shift, one.enough))
        estimates, bases = ManyEstimates._make([one.coef.transpose(2, 0, 1), *rest]), one.bases.transpose(2, 0, 1, 4, 3)
        return estimates, Factors(0.0 - bases[:, :, :, -1, :-1], bases[:, :, 0, :-1, :-1]) if factors else None

    def _solve_exactly(self, at: Ints, *, factors: bool) -> Iterator[tuple[ManyEstimates, Factors | None]]:
        def together(some: Ints) -> tuple[ManyEstimates, Factors | None]:
            part = self._about_origin(some)
            return self._solve_together(part, np.array([part.hi, part.lo]), factors=factors)

        if self._one_at_a_time:
            return map(partial(self._solve_one, factors=factors), at.tolist())
        step = _SLICE_CELLS // (self.moments.n_responses * (self.moments.p + 1) ** 2) + 1
        return map_in_order(together, (at[k : k + step] for k in range(0, len(at), step)))

    def _solve_one(self, group: int, *, factors: bool) -> tuple[ManyEstimates, Factors | None]:
        """One factorisation serves all the responses, but for those that fit so well that rounding must be judged."""
        own, size = self.moments.take(slice(group, group + 1)), self.moments.n_responses
        first = solve(own.moments(0, 0), self.noise, intercept=self.intercept)
        part = self._about_origin(slice(group, group + 1))
        lines, rss, shares, enough = np.zeros((2, size, own.p)), np.zeros(size), np.zeros(size), np.zeros(size, bool)
        if size > 1 and first.rank:
            lines, rss, shares, enough = _project(first, part)
        for k in {0, *np.flatnonzero(~enough).tolist()}:
            moments = own.moments(0, k)
            one = solve(moments, self.noise, intercept=self.intercept) if k else first
            lines[:, k], rss[k], enough[k] = one.line, one.rss, one.tolerates_plain_sums()
            shares[k] = r_squared(one, moments, self.intercept) if moments.n_obs else np.nan
        enough &= (first.record[EXPOSURE] <= exposure_limits(own.p + 1))[:-1].all()
        enough &= own.precise or not (part.doubtful[0] or own.about(own.means()).doubtful[0])
        arrays = np.where(first.kept, lines[0], np.nan), first.unit_errors, rss, shares, np.zeros(size), enough
        basis = first.basis[:, None, :-1, :-1].transpose(0, 1, 3, 2)
        return ManyEstimates._make(one[None] for one in arrays), Factors(lines[:, None], basis) if factors else None


def residual_factors_of(lines: Floats) -> Floats:
    """For each response, the factors that make `apply_factors` give y minus its group's line."""
    _, size, n_responses, p = lines.shape
    factors = np.zeros((n_responses, 2, size, 1, p + 1))
    factors[:, :, :, 0, :-1], factors[:, 0, :, 0, -1] = -lines.transpose(2, 0, 1, 3), 1.0
    return factors


def residuals_of(values: Floats, codes: Ints, factors: Floats) -> Floats:
    """Those of each response, from extended rows of [X, Y]."""
    out, one = np.empty((len(factors), len(codes))), values[:, :, : factors.shape[-1] - 1].copy()
    for k, own in enumerate(factors):
        one[:, :, -1] = values[:, :, one.shape[2] - 1 + k]
        out[k] = apply_factors(one, codes, own)[0]
    return out


def _joined(parts: Sequence[ManyEstimates]) -> ManyEstimates:
    return ManyEstimates._make(map(np.concatenate, zip(*parts, strict=True)))


def _project(solution: Solution, group: ManyMoments) -> tuple[Floats, Floats, Floats, Mask]:
    """Each response's line, RSS and R-squared by one solution's whitener, and whether those are clear of rounding."""
    p, packing, (x_shift, y_shift) = group.p, group.packing, np.split(group.shifts[0], [group.p - 1])
    sums = np.array([group.hi[0], group.lo[0]])[:, packing.starts[p] :].reshape(2, -1, p + 1)
    whitener = solution.whitener
    shifted = whitener.copy()
    shifted[:, :1] = products(extend(np.append(1.0, x_shift)[None]), whitener.transpose(0, 2, 1))
    effects = products(sums[:, :, :p], shifted.transpose(0, 2, 1))
    rss = subtract(tuple(sums[:, :, p]), tuple(row_products(effects, effects)))[0]
    lines, explained = products(effects, whitener), (effects[0, :, int(solution.kept[0]) :] ** 2).sum(axis=1)
    lines[:, :, 0] = add(tuple(lines[:, :, 0]), (y_shift, 0.0))
    squares, slopes = group.hi[0, packing.squares], lines[0, :, 1:] ** 2
    cancelled = slopes @ squares[1:p] + squares[p:]
    level = squares[0] * (slopes @ x_shift**2 + y_shift**2)
    clear = rss > cancelled / exposure_limits(p + 1)[-1] + 4 * EXACT_FIT_NOISE**2 * level
    return lines, rss, explained / np.where(clear, explained + rss, np.nan), clear
