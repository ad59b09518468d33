"""Penalised fits and their errors from rows held in memory, for data too wide for its cross-products."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from lineal.kernels import Floats, Ints
from lineal.moments import NOISE, Block, Columns, Marginals, Moments, RowCounts, Sparse, Statistics, reciprocal
from lineal.solvers.penalized import dual, working
from lineal.solvers.penalized.problem import Lines, PenalizedProblem, PenaltySettings, ScaledSolutions
from lineal.solvers.penalized.standard import StandardColumns


@dataclass(eq=False, slots=True)
class Observations:
    """Rows as they are: X dense or CSR, a column of Y for each response, and positive weights."""

    x: Any
    y: Floats
    weights: Floats | None
    counts: RowCounts
    noise: Floats | float = NOISE
    """The relative rounding noise of each column of X."""

    @staticmethod
    def of(block: Block, noise: Floats | float = NOISE) -> Observations:
        """Those of a block that holds all the rows."""
        return Observations(block.predictors(), block.responses, block.weights, block.counts, noise)

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        return len(self.y) if self.weights is None else float(self.weights.sum())

    def take(self, rows: Ints) -> Observations:
        """These rows only."""
        weights = None if self.weights is None else self.weights[rows]
        return Observations(self.x[rows], self.y[rows], weights, self.counts, self.noise)

    def summed(self, columns: Ints) -> Statistics:
        """The statistics of a few columns, with one response."""
        x = self.x[:, columns]
        dense = Columns([x if isinstance(x, np.ndarray) else x.toarray(), self.y], len(self.y))
        noise = np.pad(np.broadcast_to(self.noise, self.x.shape[1])[columns], 1, constant_values=NOISE)
        return Statistics({0: Moments.of(dense, None, self.weights)}, noise, self.counts)

    def marginals(self) -> Marginals:
        """Those of [X, y], for one response."""
        height = len(self.y)
        if isinstance(self.x, np.ndarray):
            return Marginals.of_columns(Columns([self.x, self.y], height), None, self.weights)
        found = Marginals.of_columns(Columns([self.y], height), Sparse.of(self.x, 0, height), self.weights)
        return Marginals(height, found.weight, np.roll(found.mean, -1), np.roll(found.variance, -1))

    def variance(self, k: int) -> float:
        """That of one response."""
        return float(Marginals.of_columns(Columns([self.y[:, k]], len(self.y)), None, self.weights).variance[0])

    def mean_squared_errors(self, lines: Lines, k: int) -> Floats:
        """That of each line on one response."""
        used = np.flatnonzero(lines.coef.any(axis=0))
        x, coef, centre = self.x[:, used], lines.coef[:, used].T, lines.centre[used]
        fitted = (x - centre) @ coef if isinstance(x, np.ndarray) else x @ coef - centre @ coef
        residuals = (self.y[:, k, None] - lines.centre[-1]) - fitted - lines.offsets
        return np.asarray(np.average(residuals**2, axis=0, weights=self.weights))

    def problems(self, settings: PenaltySettings) -> list[WideProblem]:
        """One for each response."""
        z = StandardColumns(self.x, self.weights, settings, self.noise)
        return [WideProblem(z, y, self.weight, settings) for y in self.y.T]


class WideProblem(PenalizedProblem):
    """A problem on columns."""

    def __init__(self, z: StandardColumns, y: Floats, weight: float, settings: PenaltySettings) -> None:
        self.z, self.settings, self.weight = z, settings, weight
        self.lengths, self.spreads, self.factors = z.lengths, z.spreads, z.factors
        self._level = float(z.share @ y) if settings.intercept else 0.0
        weighted = z.root * (y - self._level)
        self._explained = weighted @ z.basis
        self.y = z.project(weighted) / np.sqrt(z.height)
        """The response as Z sees it."""
        self.total = float(z.share @ (y - self._level) ** 2)
        if self.y @ self.y <= (NOISE * self._level) ** 2:
            self.y[:] = 0.0

    def null_gradient(self) -> Floats:
        return self.z.gradients(self.y)

    def _solve(self, alphas: Floats, l1_ratio: float, start: Floats) -> Lines:
        z, found = self.z, ScaledSolutions.zeros(len(alphas), self.z.width)
        smooth = ((alphas == 0) | (l1_ratio == 0)) & (not self.settings.positive)
        if self.y.any() and z.inverse.any():
            if smooth.any():
                found.put(smooth, self._ridge(alphas[smooth], start))
            if not smooth.all():
                rest = alphas[~smooth]
                found.put(~smooth, working.follow(z, self.y, self.total, self.settings, rest, l1_ratio, start))
        return self.lines(found)

    def lines(self, found: ScaledSolutions) -> Lines:
        """Solutions in the original units, with the intercept and the unpenalised coefficients."""
        z, coef = self.z, found.coef
        coef *= reciprocal(z.lengths)
        free = z.free_coefficients(coef, self._explained)
        coef[:, z.free] = free[int(self.settings.intercept) :].T
        offsets = free[0] if self.settings.intercept else np.zeros(len(coef))
        return Lines(coef, np.append(z.shift, self._level), offsets, *found[1:])

    def _ridge(self, alphas: Floats, start: Floats) -> ScaledSolutions:
        z = self.z
        if z.width < z.height and (z.width <= working.DENSE_LIMIT or not z.is_sparse):
            quadratic = working.quadratic_on(z, np.arange(z.width), self.y, self.total, self.settings)
            return quadratic.solve(alphas, 0.0, start)
        return dual.ridge(z, self.y, self.total, self.settings, alphas)
