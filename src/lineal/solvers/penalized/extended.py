"""The active-set method in extended precision, for the alphas that float64 cannot settle."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lineal.kernels import Floats, Ints, Mask, extend, products
from lineal.kernels.extended import add
from lineal.moments import Moments, reciprocal
from lineal.solvers.least_squares import Solution, null_vectors, solve
from lineal.solvers.penalized.gap import ROUNDING, gaps
from lineal.solvers.penalized.problem import PenaltySettings, ScaledSolutions

_EXTENDED_ROUNDING = 2.0**-92
_UNLIMITED_RANK = 2**62


def shortest(solution: Solution, moments: Moments, noise: Floats, vectors: Floats, metric: Floats) -> Floats:
    """Of the coefficients that fit as each column of `vectors` does, those with the least |metric * b|.

    `solution` is that of these moments and this noise. A part of a dependency that the noise could explain gives no
    reason to move: among nearly collinear columns, following it would go far enough to spoil the fit.
    """
    if solution.kept[1:].all():
        return vectors
    null, certain = (part[1:] for part in null_vectors(solution, moments, noise))
    sure = np.where(certain, null, 0.0) * metric[:, None]
    scale = reciprocal(np.linalg.norm(sure, axis=0))
    for _ in range(2):  # The second time removes what the first left by cancelling.
        vectors = vectors - (null * scale) @ np.linalg.lstsq(sure * scale, metric[:, None] * vectors)[0]
    return vectors


@dataclass(eq=False)
class ExtendedProblem:
    """A problem in extended precision. Its moments have a shift of zero, and are not rescaled, which would round."""

    moments: Moments
    noise: Floats
    """The rounding noise of each column of [1, X, y], relative to its length here."""
    intercept: bool
    lengths: Floats
    """The root mean squares that turn these coefficients into those of columns of length 1."""

    def least_squares(self, factors: Floats) -> Floats:
        """The limit of the ridge solutions as alpha goes to zero."""
        solution = solve(self.moments, self.noise, intercept=self.intercept)
        coef = shortest(solution, self.moments, self.noise, solution.line[0, 1:, None], factors * self.lengths)
        return np.asarray(coef[:, 0] * self.lengths)

    def solve(self, factors: Floats, l1: float, l2: float, settings: PenaltySettings, start: Floats) -> ScaledSolutions:
        """Add the worst violator and drop what reaches zero, a column at a time (Lawson and Hanson 1974, ch. 23)."""
        inverse, units = reciprocal(self.lengths), factors * self.lengths
        bounds, ridges = l1 * units * self.moments.weight, l2 * units**2 * self.moments.weight
        signed = (factors > 0) & (l1 > 0 or settings.positive)
        b, barred = start * inverse, np.zeros(len(start), bool)
        signs, newest = np.where(signed, np.sign(b), 0.0), -1
        for rounds in range(1, settings.max_iter + 1):  # noqa: B007
            line = self._settle(b, signs, signed, bounds, ridges)
            barred &= newest >= 0 and not signs[newest]
            barred[newest] |= newest >= 0 and not signs[newest]  # It left at once: its pull was rounding.
            gradient, rss, noise = self._gradient(line, inverse, l1 * factors, noisy=l2 == 0)
            excess = (gradient if settings.positive else np.abs(gradient)) - l1 * factors - noise
            excess[~signed | barred | (signs != 0)] = 0.0
            if done := excess.max() <= 0:
                break
            newest = int(excess.argmax())
            signs[newest] = np.sign(gradient[newest])
        coef = (b * self.lengths)[None]
        gradient -= np.clip(gradient - l1 * factors * signs - l2 * factors**2 * coef[0], -noise, noise) * (b != 0)
        known = np.array([[l1], [l2], [rss], [noise.max()]])
        gap = gaps(coef, gradient[None], factors, known[0], known[1], settings.positive, known[2], known[3])
        return ScaledSolutions(coef, gap, np.array([float(rounds)]), np.array([done]))

    def _settle(self, b: Floats, signs: Floats, signed: Mask, bounds: Floats, ridges: Floats) -> Floats:
        """Move `b` to the minimum over the active set, clearing the signs of those that drop. Returns its line."""
        while True:
            active = np.concatenate([np.flatnonzero(~signed), np.flatnonzero(signs)])
            solution = self._solve_on(active, (bounds * signs)[active], ridges[active])
            direction, most = solution.line[0, 1:] - b[active], 1.0
            for aliased in np.flatnonzero(~solution.kept[1:] & signed[active]):
                null = solution.basis[0, 1:-1, aliased + 1]
                slopes = null * (bounds * signs)[active]
                if abs(slopes.sum()) > 16 * ROUNDING * np.abs(slopes).sum():
                    direction, most = -np.sign(slopes.sum()) * null, np.inf
                    break
            closing = signs[active] * direction < 0
            steps = np.divide(-b[active], direction, out=np.full(len(active), np.inf), where=closing)
            if steps.min(initial=np.inf) >= most:
                b[active] = solution.line[0, 1:]
                signs[b == 0] = 0.0
                line = np.zeros((2, len(b) + 1))
                line[:, np.append(0, active + 1)] = solution.line
                return line
            b[active] += steps.min() * direction
            b[active[steps.argmin()]] = signs[active[steps.argmin()]] = 0.0

    def _solve_on(self, active: Ints, pulls: Floats, ridges: Floats) -> Solution:
        chosen = np.append(active, len(self.lengths))
        moments, at = replace(self.moments.select(chosen), n_obs=_UNLIMITED_RANK), np.arange(1, len(chosen))
        gram, before = moments.gram, moments.gram[0, at, at]
        gram[:, at, at] = add(tuple(gram[:, at, at]), (ridges, 0.0))
        gram[:, at, -1] = gram[:, -1, at] = add(tuple(gram[:, at, -1]), (-pulls, 0.0))
        noise = self.noise[np.append(0, chosen + 1)]
        noise[at] *= np.sqrt(before * reciprocal(gram[0, at, at]))  # The ridge term carries no noise.
        return solve(moments, noise, intercept=self.intercept)

    def _gradient(self, line: Floats, inverse: Floats, bounds: Floats, noisy: bool) -> tuple[Floats, float, Floats]:
        """Z'r, r'r, and how much of each gradient rounding could explain; if `noisy`, that of the inputs too."""
        gram, weight = self.moments.gram, self.moments.weight
        residual = np.concatenate([-line, extend(np.ones(1))], axis=1)[:, None]
        sums = products(residual, gram)
        rss = max(float(products(residual, sums)[0, 0, 0]), 0.0) / weight
        size = np.abs(residual[0, 0]) @ np.sqrt(np.abs(np.diag(gram[0])) / weight)
        noise = noisy * self.noise[1:-1] * np.sqrt(rss) + ROUNDING * bounds + _EXTENDED_ROUNDING * size
        return sums[0, 0, 1:-1] * inverse / weight, rss, noise
