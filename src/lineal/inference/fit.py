"""`Inference`: a least-squares fit with its covariance, its linear hypotheses, and what it can estimate."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineal.errors import LinealError, listing, warn
from lineal.formula import Design
from lineal.inference.covariance import Covariance, orthonormalise
from lineal.inference.goodness import ratio, residual_factors
from lineal.inference.tests import FTest, t_critical
from lineal.inference.whitening import PLAIN_EXPOSURE, Whitening
from lineal.kernels import Floats, Ints, Mask, extend, products
from lineal.moments import Moments, Statistics
from lineal.solvers.least_squares import Solution, dependency_slack, null_vectors


@dataclass(frozen=True)
class Projection:
    """What is known of [X, y] before absorbed effects were taken out of it, or instruments put in its place."""

    spread: Floats
    """The standard deviation of each column."""
    tss: float
    """The response's sum of squares, about zero without an intercept or effects."""
    within_tss: float
    """What the effects leave of that."""
    n_absorbed: int = 0
    """The rank of the effects."""
    n_unnested: int = 0
    """That of the effects which are not nested in a cluster."""
    instrumented: bool = False
    refined: bool = False
    """Whether the effects needed more digits than float64 has."""


class RowMap(NamedTuple):
    """How the rows of a pass give a fit's columns, where they hold others: those of all the stages."""

    columns: Floats
    """Extended. A row for each column of the blocks' [1, X], and its share in each of the fit's [1, X]."""
    residual: Floats
    """The factors that make `Block.combine` give the residual."""
    centre: Floats
    exposure: float


@dataclass(eq=False)
class Inference:
    """A solved fit and its covariance. Coefficients are numbered from the constant, as in `Solution`."""

    design: Design
    statistics: Statistics
    """Of the design's columns, and one response."""
    solution: Solution
    robust: Covariance | None = None
    projection: Projection | None = None
    row_map: RowMap | None = None

    @property
    def n_absorbed(self) -> int:
        """The rank of any absorbed effects."""
        return self.projection.n_absorbed if self.projection else 0

    @property
    def is_projected(self) -> bool:
        """Whether it has absorbed effects or instruments."""
        return bool(self.projection and (self.projection.n_absorbed or self.projection.instrumented))

    @property
    def moments(self) -> Moments:
        """The moments of [X, y]."""
        return self.statistics.moments

    @property
    def noise(self) -> Floats:
        """The relative rounding noise of [1, X, y]."""
        return self.statistics.noise

    @property
    def n_obs(self) -> int:
        """The rows used."""
        return self.moments.n_obs

    @property
    def df_resid(self) -> int:
        """The rows less the parameters. Every other use of the residual degrees of freedom starts here."""
        return max(self.n_obs - self.solution.rank - self.n_absorbed, 0)

    @property
    def df_clustered(self) -> int:
        """The same for the correction of clustered errors, which leaves out effects that are nested in a cluster."""
        return self.n_obs - self.solution.rank - (self.projection.n_unnested if self.projection else 0)

    @property
    def sigma(self) -> float:
        """sqrt(RSS / df)."""
        return math.sqrt(ratio(self.solution.rss, self.df_resid))

    @property
    def error_variance(self) -> float:
        """That of a row of average weight."""
        return self.sigma**2 * self.n_obs / self.moments.weight

    @cached_property
    def covariance(self) -> Covariance:
        """The robust one, or else sigma^2 (X'WX)^-1."""
        scale = self.solution.rss / self.df_resid if self.df_resid > 0 else None
        return self.robust or Covariance("classical", "classical", self.df_resid, scale)

    @property
    def coef(self) -> Floats:
        """The coefficients of [1, X], NaN where not estimated."""
        return np.where(self.solution.kept, self.solution.line[0], np.nan)

    @cached_property
    def std_err(self) -> Floats:
        """Their standard errors."""
        if self.robust is None:
            return self.solution.unit_errors * self.sigma
        return np.where(self.solution.kept, np.sqrt(self.robust.variances(self.contrasts)), np.nan)

    @property
    def t_value(self) -> Floats:
        """Each coefficient over its standard error."""
        return np.asarray(self.coef / np.where(self.std_err > 0, self.std_err, np.nan))

    def bounds(self, level: float) -> tuple[Floats, Floats]:
        """The ends of each coefficient's confidence interval."""
        half = t_critical(level, self.covariance.df) * self.std_err
        return self.coef - half, self.coef + half

    @cached_property
    def unidentified(self) -> Mask:
        """The estimated coefficients that would change if another column had been aliased."""
        return np.asarray(self._null.any(axis=1) & self.solution.kept)

    @cached_property
    def _null(self) -> Floats:
        null, real = null_vectors(self.solution, self.moments, self.noise)
        return null * real

    def identifies(self, matrix: Floats) -> Mask:
        """Which rows of `matrix @ coef` would be the same whichever column had been aliased."""
        if not self._null.size:
            return np.ones(len(matrix), bool)
        spread = np.append(0.0, np.sqrt(self.moments.variance[:-1]))  # The mean of a centred column is all rounding.
        sizes = np.abs(matrix) + np.abs(matrix[:, :1]) * spread
        return np.asarray((np.abs(matrix @ self._null) <= 1e-7 * sizes @ np.abs(self._null)).all(axis=1))

    @property
    def rotation(self) -> Floats | None:
        """That of the covariance."""
        return self.robust.rotation if self.robust else None

    @cached_property
    def whitener(self) -> Floats:
        """The solution's, turned by any rotation, which one Newton step makes orthogonal in extended precision."""
        if self.rotation is None:
            return self.solution.whitener
        turn = extend(self.rotation.T)
        hi, lo = products(turn, turn)
        turn[1] = (np.eye(len(hi)) - hi - lo) @ turn[0] / 2
        return products(self.solution.whitener, turn)

    @property
    def contrasts(self) -> Floats:
        """Each coefficient's row of the whitener."""
        return np.asarray(self.whitener[0])

    @cached_property
    def whitening(self) -> Whitening:
        """The map of rows to the orthonormal basis."""
        return self.whitening_by(self.whitener.transpose(0, 2, 1), self.rotation is not None)

    def whitening_by(self, factors: Floats, delicate: bool) -> Whitening:
        """The map of rows to these extended combinations of [1, X]."""
        if (rows := self.row_map) is None:
            return Whitening(factors, self.moments.shift[:-1], delicate or self.solution.exposure > PLAIN_EXPOSURE)
        delicate |= self.solution.exposure * rows.exposure > PLAIN_EXPOSURE
        return Whitening(products(factors, rows.columns), rows.centre, delicate)

    @property
    def residual(self) -> Floats:
        """The factors that make `Block.combine` give the residual."""
        return self.row_map.residual if self.row_map else residual_factors(self.solution.line)

    @property
    def full_leverage(self) -> float:
        """The leverage past which 1 - h may be rounding: that of sums and factors in float64, or else extended."""
        exposure = self.solution.exposure
        return 1 - max(1e-10, 2.0**-47 * min(exposure, 50.0 * self.solution.rank), 2.0**-96 * exposure)

    def names(self, which: Mask) -> list[str]:
        """Those of some coefficients."""
        return [self.design.name(k - 1) if k else "Intercept" for k in np.flatnonzero(which).tolist()]

    def estimated(self, columns: range) -> Ints:
        """The numbers of the coefficients that are estimated, among those of some design columns."""
        numbers = np.arange(columns.start + 1, columns.stop + 1)
        return numbers[self.solution.kept[numbers]]

    def test_effects(self, numbers: Ints) -> FTest:
        """Test that these columns add nothing to those before them."""
        places = np.cumsum(self.solution.kept)[numbers] - 1
        directions = np.eye(self.solution.rank) if self.rotation is None else self.rotation
        return self.covariance.wald(directions[places], self.solution.effects[numbers])

    def test_overall(self) -> FTest:
        """Test that every coefficient but the intercept is zero."""
        return self.test_effects(self.estimated(range(self.design.width)))

    def distances(self, numbers: Ints) -> tuple[Floats, Floats]:
        """Orthonormal directions that span these coefficients in order, and the fit's distance along each."""
        directions = np.linalg.qr(self.solution.whitener[0, numbers].T)[0].T
        effects = self.solution.effects[self.solution.kept].copy()
        if self.design.intercept:  # The response was shifted, which moves only the intercept's effect.
            effects[0] += self.moments.shift[-1] * np.sqrt(self.moments.weight)
            directions[:, 0] *= 0 in numbers
        return directions if self.rotation is None else directions @ self.rotation, directions @ effects

    def test_hypothesis(self, matrix: Floats, target: Floats) -> FTest:
        """Test a user's equations, for a matrix with a column for each of the design's coefficient names."""
        matrix, target = _independent(np.pad(matrix, [(0, 0), (1 - self.design.intercept, 0)]), target)
        if aliased := self.names(matrix.any(axis=0) & ~self.solution.kept):
            raise LinealError(f"The hypothesis uses {listing(aliased)}, which the fit aliased. Write it without.")
        if not self.identifies(matrix).all():
            warn("The hypothesis is not identified: its test depends on which column was aliased, so it means nothing.")
        return self.test_linear(matrix, target)

    def test_linear(self, matrix: Floats, target: Floats) -> FTest:
        """Test `matrix @ coef = target`, for independent equations."""
        return self.covariance.wald(*self.departures(matrix, target))

    def departures(self, matrix: Floats, target: Floats) -> tuple[Floats, Floats]:
        """Orthonormal directions that span these equations, and how far the fit is from meeting them along each."""
        contrasts = products(extend(matrix), self.whitener.transpose(0, 2, 1))[0]
        hi, lo = products(extend(matrix), self.solution.line[:, None])[:, :, 0]
        return orthonormalise(contrasts, (hi - target) + lo)


def _independent(matrix: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Drop the equations that earlier ones imply, and refuse those that they contradict."""
    system = np.column_stack([matrix, target])
    system = system[:, system.any(axis=0) | (np.arange(system.shape[1]) == matrix.shape[1])]
    system /= np.abs(system).max(axis=0) + ~system.any(axis=0)
    system /= np.abs(system[:, :-1]).max(axis=1, keepdims=True)
    if np.linalg.matrix_rank(system[:, :-1]) == len(system):
        return matrix, target
    chosen: list[int] = []
    for k in range(len(system)):
        if np.linalg.matrix_rank(system[[*chosen, k], :-1]) > len(chosen):
            chosen.append(k)
    if np.linalg.matrix_rank(system) > len(chosen):
        raise LinealError("The equations of the hypothesis contradict each other. Remove one.")
    return matrix[chosen], target[chosen]


_MOST_DEPENDENCIES = 8


class Dependencies(NamedTuple):
    """Combinations of [1, X] that vanish on the training rows."""

    vectors: Floats
    """Extended, one in each row."""
    tolerances: Floats
    """How far from zero each may be in a row that the fit can estimate."""


def dependencies(solution: Solution, statistics: Statistics) -> Dependencies | None:
    """One for each aliased column, if there are any.

    Many are pooled under irregular weights, so that a prediction's cost does not grow with their number: one sum for
    those that vanish exactly, and one for the rest.
    """
    aliased, basis = np.flatnonzero(~solution.kept[1:]) + 1, solution.basis[:, :-1]
    if not len(aliased):
        return None
    slack = dependency_slack(statistics.moments.variance, statistics.moments.mean, statistics.noise[1:])[:-1]
    tolerances = np.array([slack @ np.abs(basis[0, 1:, j]) for j in aliased])
    if len(aliased) <= _MOST_DEPENDENCIES:
        return Dependencies(basis[:, :, aliased].transpose(0, 2, 1), tolerances)
    shares, exact = np.random.default_rng(0).uniform(1, 2, len(aliased)), tolerances == 0
    weights = np.zeros((2, basis.shape[2]))
    weights[0, aliased[exact]], weights[1, aliased[~exact]] = shares[exact], shares[~exact] / tolerances[~exact]
    return Dependencies(extend(weights @ basis[0].T), np.array([0.0, shares[~exact].sum()]))
