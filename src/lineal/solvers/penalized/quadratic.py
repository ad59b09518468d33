"""Solve a path from cross-products, each alpha by the quickest method that is accurate enough for it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lineal.kernels import Floats, Mask
from lineal.solvers.penalized.active import OUT_OF_ROUNDS, SOLVED, STUCK, follow_path
from lineal.solvers.penalized.extended import ExtendedProblem
from lineal.solvers.penalized.gap import gaps, gradient_noise
from lineal.solvers.penalized.problem import EXPOSURE_LIMIT, PenaltySettings, ScaledSolutions

_EIGEN_ALPHAS = 6
_LAPACK_WIDTH = 100


@dataclass(eq=False)
class Quadratic:
    """Z'Z, Z'y and y'y for columns of length 1 or 0."""

    gram: Floats
    target: Floats
    total: float
    factors: Floats
    settings: PenaltySettings
    make_extended: Callable[[], ExtendedProblem | None]
    """The same problem in extended precision, if that can be had."""

    @cached_property
    def _extended(self) -> ExtendedProblem | None:
        return self.make_extended()

    def solve(self, alphas: Floats, l1_ratio: float, start: Floats) -> ScaledSolutions:
        """The solutions for decreasing alphas."""
        if self.total == 0.0 or not len(self.gram):
            return ScaledSolutions.zeros(len(alphas), len(self.gram))
        direct = l1_ratio == 0 and (len(alphas) >= _EIGEN_ALPHAS or len(self.gram) > _LAPACK_WIDTH)
        if self.settings.positive or not (direct or alphas[-1] == 0):
            return self._follow(alphas, l1_ratio, start)
        found, left = ScaledSolutions.zeros(len(alphas), len(self.gram)), alphas > 0
        if direct:
            left &= ~self._ridge(alphas, found)
        if alphas[-1] == 0 and self._extended:
            found.coef[alphas == 0] = self._extended.least_squares(self.factors)
        else:
            left |= alphas == 0
        if left.any():
            found.put(left, self._follow(alphas[left], l1_ratio, start))
        return found

    def _follow(self, alphas: Floats, l1_ratio: float, start: Floats) -> ScaledSolutions:
        count, width, settings = len(alphas), len(self.gram), self.settings
        coef, log = np.empty((count, width)), np.empty((3, count))
        given, penalties = np.array([self.target, start, self.factors]), np.outer([l1_ratio, 1.0 - l1_ratio], alphas)
        kernel = follow_path.sized(count * width * (1 + width / 128))
        kernel(self.gram, given, self.total, penalties, settings.positive, settings.max_iter, coef, log)
        certified = log[0] <= settings.allowed_gap(self.total)
        found = ScaledSolutions(coef, log[0], log[1], certified)
        if log[2].any() or not certified.all():
            for k in np.flatnonzero((log[2] != OUT_OF_ROUNDS) & ((log[2] != SOLVED) | ~certified)):
                if self._extended:
                    guess = coef[k - 1 if k and log[2, k] == STUCK else k]
                    l1, l2 = penalties[:, k]
                    found.put([k], self._extended.solve(self.factors, l1, l2, settings, guess))
        return found

    def _ridge(self, alphas: Floats, found: ScaledSolutions) -> Mask:
        """Fill in the ridge solutions that LAPACK gets right, and say which those are."""
        alive = np.flatnonzero(np.diag(self.gram))
        gram, target, factors = self.gram[alive][:, alive], self.target[alive], self.factors[alive]
        coef, done = np.zeros((len(alphas), len(alive))), np.zeros(len(alphas), bool)
        if len(alphas) >= _EIGEN_ALPHAS and factors.any():
            done = _by_eigenvalues(gram, target, factors, alphas, coef)
        if len(alive) > _LAPACK_WIDTH:
            for k in np.flatnonzero(~done):
                done[k] = _by_cholesky(gram, target, alphas[k] * factors**2, coef[k])
        gradients = target - coef @ gram
        rss = np.maximum(self.total - (coef * (target + gradients)).sum(axis=1), 0.0)
        noise = gradient_noise(coef, self.total)
        found.coef[:, alive] = coef
        found.gaps[:] = gaps(coef, gradients, factors, 0.0 * alphas, alphas, False, rss, noise) * (alphas > 0)
        return done & (found.gaps <= self.settings.allowed_gap(self.total))


def _by_eigenvalues(gram: Floats, target: Floats, factors: Floats, alphas: Floats, out: Floats) -> Mask:
    """All alphas from one eigendecomposition, after eliminating the unpenalised columns."""
    held, free = np.flatnonzero(factors), np.flatnonzero(factors == 0)
    slopes: Any = np.column_stack([gram[free][:, held], target[free]])
    reduced = np.column_stack([gram[held][:, held], target[held]]) if len(free) else np.column_stack([gram, target])
    exposure = 1.0
    if len(free):
        if (exposure := np.linalg.cond(gram[free][:, free])) > EXPOSURE_LIMIT:
            return np.zeros(len(alphas), bool)
        slopes = np.linalg.solve(gram[free][:, free], slopes)
        reduced -= gram[held][:, free] @ slopes
    units = 1.0 / factors[held]
    values, vectors = np.linalg.eigh(reduced[:, :-1] * units * units[:, None])
    trusted: Mask = (values[0] + alphas) * EXPOSURE_LIMIT > max(values[-1], exposure * units.max() ** 2)
    coef = ((reduced[:, -1] * units) @ vectors / (values + alphas[trusted, None])) @ vectors.T * units
    out[np.ix_(trusted, held)] = coef
    out[np.ix_(trusted, free)] = slopes[:, -1] - coef @ slopes[:, :-1].T
    return trusted


def _by_cholesky(gram: Floats, target: Floats, ridges: Floats, out: Floats) -> bool:
    """One alpha. Unlike an eigendecomposition, this is blind to the units that the ridge terms carry."""
    from scipy.linalg import lapack

    matrix = gram.copy()
    matrix.flat[:: len(gram) + 1] += ridges
    upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
    if failed or lapack.dpocon(upper, 1.0)[0] * EXPOSURE_LIMIT < 1.0:
        return False
    out[:] = lapack.dpotrs(upper, target)[0]
    return True
