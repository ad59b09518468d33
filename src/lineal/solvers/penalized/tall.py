"""Penalised fits and their errors from `Moments` alone, at a cost that does not grow with the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from lineal.moments import Floats, Moments
from lineal.moments.extended import extend, products
from lineal.solvers.penalized.careful import Careful
from lineal.solvers.penalized.problem import EXPOSURE_LIMIT, Lines, PrecisionError, Problem, Settings
from lineal.solvers.penalized.quadratic import Quadratic
from lineal.solvers.scales import reciprocal


@dataclass(eq=False, slots=True)
class Summed:
    """Rows as the moments of [X, Y]."""

    moments: Moments
    noise: Floats
    """The relative rounding noise of each column of [1, X, Y]."""
    n_targets: int = 1

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        return self.moments.weight

    def target(self, k: int) -> Summed:
        """The same rows with one of the responses."""
        if self.n_targets == 1:
            return self
        width = self.moments.width - self.n_targets
        columns = np.append(np.arange(width), width + k)
        return Summed(self.moments.select(columns), self.noise[np.append(0, columns + 1)])

    def problems(self, settings: Settings) -> list[Problem]:
        """One for each response."""
        return [Tall(self.target(k), settings) for k in range(self.n_targets)]

    def variance(self, k: int) -> float:
        """That of one response."""
        at = k - self.n_targets
        gram = self.moments.gram[0]
        return max(float(gram[at, at] - gram[0, at] ** 2 / self.weight), 0.0) / self.weight

    def errors(self, lines: Lines, k: int = 0, *, rough: bool = False) -> Floats:
        """The mean squared error of each line on one response. If `rough`, plain sums will do."""
        moments = self.target(k).moments
        apart, gram = moments.shift - lines.centre, moments.gram
        residual = np.ones((len(lines.coef), moments.width + 1))
        residual[:, 0], residual[:, 1:-1] = apart[-1] - lines.coef @ apart[:-1] - lines.offsets, -lines.coef
        squares: Floats = ((residual @ gram[0]) * residual).sum(axis=1)
        if (cancelled := squares * EXPOSURE_LIMIT < residual**2 @ gram[0].diagonal()).any():
            if not (moments.assured or rough):
                raise PrecisionError
            exact = extend(residual[cancelled])
            squares[cancelled] = np.diag(products(products(exact, gram), exact)[0])
        return np.maximum(squares, 0.0) / moments.weight


class Tall(Problem):
    """A problem on cross-products."""

    def __init__(self, sample: Summed, settings: Settings) -> None:
        moments, weight = sample.moments, sample.moments.weight
        self.settings, self.weight, self._sample = settings, weight, sample
        sums = moments.gram[0, 0, 1:] / weight
        cross, mean = moments.gram[0, 1:, 1:] / weight - sums * sums[:, None], moments.shift + sums
        squares = cross.diagonal()
        spreads = np.sqrt(np.where(squares > (sample.noise[1:] * mean) ** 2, squares, 0.0))
        if settings.intercept:
            self._centre, self._residue, lengths = moments.shift, sums, spreads
        else:
            cross += mean * mean[:, None]
            self._centre = self._residue = np.zeros(len(mean))
            lengths = np.sqrt(np.abs(cross.diagonal()))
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
        quadratic = Quadratic(self._gram, self._target, self.total, self.factors, self.settings, self._careful)
        found = quadratic.solve(alphas, l1_ratio, start)
        coef = found.coef * self._inverse
        return Lines(coef, self._centre, self._residue[-1] - coef @ self._residue[:-1], *found[1:])

    def _careful(self) -> Careful:
        moments, noise = self._sample.moments, self._sample.noise.copy()
        if not moments.assured:
            raise PrecisionError
        noise[1:-1] *= np.hypot(1.0, self._centre[:-1] * self._inverse)
        gram = moments.gram if self.settings.intercept else moments.about(self._centre)
        columns = np.where(np.append(self.lengths, 1.0) > 0, np.arange(moments.width), -1)
        centred = replace(moments, shift=np.zeros(moments.width), gram=gram).select(columns)
        return Careful(centred, noise, self.settings.intercept, self.lengths)
