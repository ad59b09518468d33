"""Penalised fits and their errors from `Moments` alone, at a cost that does not grow with the rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lineal.kernels import Floats, extend, products
from lineal.moments import Marginals, Moments, PrecisionError, Statistics, reciprocal
from lineal.solvers.penalized.extended import ExtendedProblem
from lineal.solvers.penalized.problem import EXPOSURE_LIMIT, Lines, PenalizedProblem, PenaltySettings
from lineal.solvers.penalized.quadratic import Quadratic


def mean_squared_errors(moments: Moments, lines: Lines, *, rough: bool) -> Floats:
    """That of each line, from the moments of [X, y]. If `rough`, sums in float64 will do."""
    apart, gram = moments.shift - lines.centre, moments.gram
    residual = np.ones((len(lines.coef), moments.width + 1))
    residual[:, 0], residual[:, 1:-1] = apart[-1] - lines.coef @ apart[:-1] - lines.offsets, -lines.coef
    squares: Floats = ((residual @ gram[0]) * residual).sum(axis=1)
    if (cancelled := squares * EXPOSURE_LIMIT < residual**2 @ gram[0].diagonal()).any():
        if not (moments.precise or rough):
            raise PrecisionError
        exact = extend(residual[cancelled])
        squares[cancelled] = np.diag(products(products(exact, gram), exact)[0])
    return np.maximum(squares, 0.0) / moments.weight


class TallProblem(PenalizedProblem):
    """A problem on cross-products."""

    def __init__(self, sample: Statistics, settings: PenaltySettings) -> None:
        moments, weight = sample.moments, sample.moments.weight
        self.settings, self.weight, self._sample = settings, weight, sample
        sums = moments.gram[0, 0, 1:] / weight
        cross, mean = moments.gram[0, 1:, 1:] / weight - sums * sums[:, None], moments.shift + sums
        marginals = Marginals(moments.n_obs, weight, mean, cross.diagonal().copy())
        spreads = marginals.scales(noise=sample.noise[1:])
        if settings.intercept:
            self._centre, self._residue, lengths = moments.shift, sums, spreads
        else:
            cross += mean * mean[:, None]
            self._centre = self._residue = np.zeros(len(mean))
            lengths = marginals.scales(0.0)
        self.lengths, self.spreads, self.total = lengths[:-1], spreads[:-1], float(lengths[-1] ** 2)
        self._inverse = inverse = reciprocal(self.lengths)
        self.factors = settings.factors(self.lengths, spreads[:-1], self.lengths > 0)
        self._gram, self._target = cross[:-1, :-1] * inverse * inverse[:, None], cross[-1, :-1] * inverse

    def null_gradient(self) -> Floats:
        if self.factors.all():
            return self._target
        free = np.flatnonzero(self.factors == 0)
        return self._target - np.linalg.lstsq(self._gram[free][:, free], self._target[free])[0] @ self._gram[free]

    def _solve(self, alphas: Floats, l1_ratio: float, start: Floats) -> Lines:
        quadratic = Quadratic(self._gram, self._target, self.total, self.factors, self.settings, self._extended)
        found = quadratic.solve(alphas, l1_ratio, start)
        coef = found.coef * self._inverse
        return Lines(coef, self._centre, self._residue[-1] - coef @ self._residue[:-1], *found[1:])

    def _extended(self) -> ExtendedProblem:
        moments, noise = self._sample.moments, self._sample.noise.copy()
        if not moments.precise:
            raise PrecisionError
        noise[1:-1] *= np.hypot(1.0, self._centre[:-1] * self._inverse)
        gram = moments.gram if self.settings.intercept else moments.about(self._centre)
        columns = np.where(np.append(self.lengths, 1.0) > 0, np.arange(moments.width), -1)
        centred = replace(moments, shift=np.zeros(moments.width), gram=gram).select(columns)
        return ExtendedProblem(centred, noise, self.settings.intercept, self.lengths)
