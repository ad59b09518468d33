"""Where automatic descent heads in an epoch: guesses at H^-1 g, from the gradient alone or from steps over rows."""

from __future__ import annotations

import numpy as np

from lineal.moments import Floats, Ints, Mask
from lineal.solvers.descent.kernels import Dials
from lineal.solvers.descent.objective import FromMoments, Objective
from lineal.solvers.descent.sweep import Sweep
from lineal.solvers.scales import reciprocal

_NARROW_VALLEY = 1e-4
"""With less curvature than this in some direction, batch descent decorrelates the columns."""
_NARROW_VALLEY_L1 = 0.05
"""Momentum helps less where coefficients keep stopping at zero."""
_MOST_REWHITENED = 300
"""Under an L1 penalty the free columns keep changing, and decorrelating more than this would cost too much."""
_REACH = 10.0
"""How many times over an epoch's steps could cover the distance to the optimum. Longer ones only add noise."""
_ASSUMED_CURVATURE = 0.05


class Whitener:
    """Linear combinations of some columns whose Hessian is the identity."""

    def __init__(self, objective: FromMoments, columns: Ints) -> None:
        self._objective, self.columns, self._has_l1 = objective, columns, bool(objective.penalty.l1.any())
        self._last: tuple[Mask, Floats] | None = None

    def matrix(self, free: Mask) -> Floats:
        """A row for each combination. Only the free columns take part."""
        free = free[self.columns]
        if self._last is None or not np.array_equal(free, self._last[0]):
            matrix, chosen = np.diag(free.astype(np.float64)), np.flatnonzero(free)
            if len(chosen) and not (self._has_l1 and len(chosen) > _MOST_REWHITENED):
                values, vectors = self._objective.spectrum(self.columns[chosen])
                if self._has_l1:  # The penalty still falls along directions in which the squares are flat.
                    values = np.where(values > 0, values, values[values > 0].min(initial=1.0))
                matrix[np.ix_(chosen, chosen)] = vectors * reciprocal(values)[:, None]
            self._last = free, matrix
        return self._last[1]


class Gradient:
    """Batch descent: the gradient itself, of decorrelated columns where they need it."""

    def __init__(self, objective: Objective) -> None:
        self._whitener = None
        narrow = _NARROW_VALLEY_L1 if objective.penalty.l1.any() else _NARROW_VALLEY
        if isinstance(objective, FromMoments) and objective.flattest < narrow:
            self._whitener = Whitener(objective, np.arange(len(objective.scaling.factor)))
        self.rate = self._next = 1.0

    def admit(self, slope: Floats, free: Mask, resting: Mask) -> Mask:
        """The free columns, less those at zero that a decorrelated step would push against their own slope."""
        while self._whitener and (free & resting).any():
            columns, matrix = self._whitener.columns, self._whitener.matrix(free)
            against = columns[((matrix @ slope[columns]) @ matrix * slope[columns] < 0) & (free & resting)[columns]]
            if not len(against):
                break
            free[against] = False
        return free

    def solve(self, slope: Floats, free: Mask, inverse_curvature: float) -> Floats:
        """About H^-1 slope, over the free columns. `inverse_curvature` is that along the last move."""
        if self._whitener is None:
            self._next = inverse_curvature
            return slope * inverse_curvature
        matrix = self._whitener.matrix(free)
        return (matrix @ slope) @ matrix

    def learn(self, length: float) -> None:
        """Hear how far along the last direction the minimum lay."""
        self.rate = self._next * length


class Sampled(Gradient):
    """Stochastic descent with variance reduction (SVRG; Johnson and Zhang 2013).

    A step takes the gradient of its rows at the current point, less theirs at the start of the epoch, plus the
    full gradient there. The noise then shrinks with the distance to the optimum, and the response cancels.
    """

    def __init__(self, objective: Objective, sweep: Sweep, unit: float) -> None:
        deck = sweep.deck
        self._sweep, self._ridge = sweep, objective.penalty.curvature
        self._dials = Dials(deck.batch, unit, True, 0.0, 0.0)
        self._filled = np.where(deck.rare, deck.filled, 1.0)
        length = max(float(self._filled @ (objective.scaling.factor > 0)), 1.0)
        flattest, self._whitener = _ASSUMED_CURVATURE, None
        if isinstance(objective, FromMoments):
            flattest = objective.flattest
            if flattest < 0.1 and flattest * deck.steps < _REACH * (length / deck.batch + length**0.5):
                self._whitener = Whitener(objective, sweep.buffered)
                flattest = _ASSUMED_CURVATURE if deck.rare.any() else 1.0
        steepest = 1.0 if self._whitener or deck.batch == 1 else objective.steepest(self._filled, rounds=5)
        stable = 1 / (steepest + length / deck.batch)
        self._pace = np.minimum(stable * self._filled, _REACH / (flattest * deck.steps))
        self._caution, self.rate = 1.0, float(self._pace[0])

    def solve(self, slope: Floats, free: Mask, inverse_curvature: float) -> Floats:
        buffered, batch, share = self._sweep.buffered, self._dials.batch, reciprocal(self._filled)
        drift, ridge, mixing = -slope * share, self._ridge * share, np.empty((0, 0))
        if self._whitener:
            mixing = self._whitener.matrix(free)
            drift[buffered], ridge[buffered] = mixing @ drift[buffered], mixing**2 @ ridge[buffered]
        self._sweep.set(pace=self._pace * free, drift=drift, ridge=ridge)
        self.rate = self._caution * float(self._pace[0])
        moved = self._sweep.run(
            np.zeros(len(slope)), lambda height: np.full(-(-height // batch), self._caution), self._dials, mixing=mixing
        )
        if self._whitener:
            moved[buffered] = moved[buffered] @ mixing
        return np.where(self._filled > 0, moved, slope)  # An update's rows may lack a column that earlier ones had.

    def learn(self, length: float) -> None:
        if length < 0.5:
            self._caution = max(self._caution * max(2 * length, 0.25), 0.25 / (self._pace[0] * self._sweep.deck.steps))
        elif length > 0.9:
            self._caution *= 1.5
        self._caution = min(self._caution, 1.0)
