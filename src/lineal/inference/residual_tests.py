"""Tests of a model's assumptions, from sums over its residuals that merge across blocks.

Under weights the residuals are Pearson's, sqrt(w) e, which the model says have one variance.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from lineal.errors import DataError
from lineal.inference.fit import Inference
from lineal.inference.goodness import r_squared, ratio, total_squares
from lineal.inference.influence import RowMeasures, Unusual
from lineal.inference.tests import ChiSquaredTest, FTest, chi2_tail, f_tail
from lineal.kernels import Floats
from lineal.moments import NOISE, Block, Moments
from lineal.solvers.least_squares import solve_subset

_FITTED, _SQUARE, _CUBE, _SPREAD, _RESIDUAL = range(5)
"""The columns that follow X in the auxiliary moments."""


@dataclass(frozen=True)
class Units:
    """Centre and scale for fitted values and residuals, which keep their powers well-conditioned and in range."""

    centre: float
    fitted: float
    residual: float
    noise: float
    """The rounding error of a fitted value, which is the response's, in those units."""

    @staticmethod
    def of(fit: Inference) -> Units:
        """The units for a fit. Without an intercept, centring would change the RESET test."""
        moments, intercept = fit.moments, fit.design.intercept
        error = NOISE * math.sqrt(total_squares(moments, intercept=False) / moments.weight)
        spread = max(math.sqrt(math.fsum(fit.solution.effects[intercept:] ** 2) / moments.weight), error) or 1.0
        residual = math.sqrt(fit.solution.rss / moments.n_obs) or 1.0
        spread = fit.projection.spread[-1] or 1.0 if fit.projection else spread
        return Units(moments.mean[-1] * intercept, spread, residual, error / spread)


@dataclass
class ResidualSums:
    """What the tests need from consecutive rows. `+` joins them to the rows that follow."""

    weighted: Moments
    unweighted: Moments | None
    powers: Floats
    """The sums of the first four powers of the scaled residuals."""
    steps: float
    """The sum of squared differences between neighbouring residuals."""
    ends: tuple[float, float]
    press: float

    @staticmethod
    def of(block: Block, rows: RowMeasures, units: Units) -> ResidualSums | None:
        """The sums of one block; None if it has no usable rows."""
        if not block.height:
            return None
        residual, fitted = rows.residual / units.residual, (rows.fitted - units.centre) / units.fitted
        pearson = residual if block.weights is None else residual * np.sqrt(block.weights)
        spread, square = pearson * pearson, fitted * fitted
        extended = block.with_responses(np.array([fitted, square, square * fitted, spread, residual]))
        unweighted = None if block.weights is None else extended.moments(weights=np.ones(block.height))
        powers = np.array([pearson.sum(), spread.sum(), _dot(spread, pearson), _dot(spread, spread)])
        steps, left_out = np.diff(pearson), pearson / np.where(rows.leverage < 1, 1 - rows.leverage, np.nan)
        ends = float(pearson[0]), float(pearson[-1])
        return ResidualSums(extended.moments(), unweighted, powers, _dot(steps, steps), ends, _dot(left_out, left_out))

    def __add__(self, later: ResidualSums) -> ResidualSums:
        return ResidualSums(
            self.weighted + later.weighted,
            self.unweighted + later.unweighted if self.unweighted and later.unweighted else None,
            self.powers + later.powers,
            self.steps + later.steps + (later.ends[0] - self.ends[1]) ** 2,
            (self.ends[0], later.ends[1]),
            self.press + later.press,
        )


def _dot(a: Floats, b: Floats) -> float:
    return float(np.einsum("i,i", a, b))  # BLAS would start threads of its own inside ours.


def check_same_data(fit: Inference, n_obs: int, rss: float) -> None:
    """Refuse rows other than those that were fitted, whose leverages and studentised residuals would mean nothing."""
    slack = 1e-6 * fit.solution.rss + 1e-20 * total_squares(fit.moments, intercept=False)
    if n_obs != fit.moments.n_obs or abs(rss - fit.solution.rss) > slack:
        difference = (
            f"{n_obs:,} usable rows for {fit.moments.n_obs:,}" if n_obs != fit.moments.n_obs else "other residuals"
        )
        raise DataError(
            f"This is not the data that the model was fitted to: it has {difference}. "
            "Give the same rows and weights, or use `score` for new rows."
        )


@dataclass(frozen=True)
class ResidualTests:
    """The tests, and the figures that say in which way each fails."""

    breusch_pagan: ChiSquaredTest
    spread_trend: float
    """The correlation of the squared residuals with the fitted values."""
    durbin_watson: float
    jarque_bera: ChiSquaredTest
    skewness: float
    kurtosis: float
    reset: FTest
    loo_mse: float


def residual_tests(fit: Inference, sums: ResidualSums | None, units: Units) -> ResidualTests:
    """Finish the tests. For an exact fit, whose residuals are rounding noise, they are undefined."""
    check_same_data(fit, sums.weighted.n_obs if sums else 0, sums.powers[1] * units.residual**2 if sums else 0.0)
    assert sums is not None
    n_obs, width, defined = fit.moments.n_obs, sums.weighted.width - 5, 1.0 if fit.solution.rss else math.nan
    projected = fit.is_projected  # Then the blocks' columns are not those that explain the response.
    noise = np.concatenate([[NOISE] * (width + 1) if projected else fit.noise[:-1], [units.noise] * 3, [NOISE] * 2])
    plain = sums.unweighted or sums.weighted
    cross, f, s = plain.cross, width + _FITTED, width + _SPREAD
    skewness, kurtosis = _shape(sums.powers * defined / n_obs)
    normality = n_obs / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    return ResidualTests(
        _breusch_pagan(plain.select(np.append([f] if projected else np.arange(width), s)), noise, defined),
        ratio(cross[f, s], math.sqrt(abs(cross[f, f] * cross[s, s]))) * defined,
        ratio(sums.steps, float(sums.powers[1])) * defined,
        ChiSquaredTest(normality, 2, chi2_tail(normality, 2)),
        skewness,
        kurtosis,
        FTest(math.nan, 0, fit.df_resid, math.nan) if projected else _reset(fit, sums.weighted, noise, defined),
        sums.press * units.residual**2 / fit.moments.weight,
    )


def _shape(raw: Floats) -> tuple[float, float]:
    """Skewness and kurtosis from the first four moments about zero."""
    mean, second, third, fourth = raw.tolist()
    variance = second - mean**2
    return (
        ratio(third - 3 * mean * second + 2 * mean**3, abs(variance) ** 1.5),
        ratio(fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4, variance**2),
    )


def _breusch_pagan(moments: Moments, noise: Floats, defined: float) -> ChiSquaredTest:
    """Koenker's form: n R^2 of the squared residuals on the predictors and a constant."""
    solution = solve_subset(moments, noise, np.arange(moments.width - 1), intercept=True)
    df = solution.rank - 1
    statistic = moments.n_obs * r_squared(solution, moments, intercept=True) * defined if df else math.nan
    return ChiSquaredTest(statistic, df, chi2_tail(statistic, df))


def _reset(fit: Inference, moments: Moments, noise: Floats, defined: float) -> FTest:
    """Ramsey's test: what the square and cube of the fitted values add."""
    width = fit.design.width
    columns = np.append(np.arange(width), [width + _SQUARE, width + _CUBE])
    solution = solve_subset(moments, noise, columns, intercept=fit.design.intercept)
    df, df_resid = (added := int(solution.kept[-2:].sum())), fit.df_resid - added
    statistic = ratio(ratio(math.fsum(solution.effects[-2:] ** 2), df), ratio(solution.rss, df_resid)) * defined
    return FTest(statistic, df, df_resid, f_tail(statistic, df, df_resid))


@dataclass(frozen=True)
class Checks:
    """What the diagnosis needs from consecutive rows. `+` joins them to the rows that follow."""

    sums: ResidualSums | None = None
    unusual: Unusual = field(default_factory=Unusual)

    @staticmethod
    def of(block: Block, measures: RowMeasures, units: Units) -> Checks:
        """The checks of one block."""
        return Checks(ResidualSums.of(block, measures, units), Unusual.of(block, measures))

    def __add__(self, later: Checks) -> Checks:
        sums = self.sums + later.sums if self.sums and later.sums else self.sums or later.sums
        return Checks(sums, self.unusual + later.unusual)
