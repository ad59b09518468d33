"""Descent that needs no tuning: a direction for each epoch, momentum between epochs, and the best step along it.

The direction is a guess at H^-1 g, from the gradient alone or from steps over rows. The momentum is that of L-BFGS,
which on a quadratic gives conjugate gradients. An L1 penalty is smooth within an orthant, so an epoch keeps to one
(Andrew and Gao 2007). The loss never rises, whatever the rows or their order.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterator

import numpy as np

from lineal.kernels import Floats, Ints, Mask
from lineal.moments import reciprocal
from lineal.solvers.descent.history import StoppingRule, threshold
from lineal.solvers.descent.kernels import StepConstants
from lineal.solvers.descent.objective import FromMoments, Objective, Point
from lineal.solvers.descent.scaling import soft
from lineal.solvers.descent.stepper import Stepper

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

    trace: Floats = np.empty((0, 0))
    """The recorded steps of the last epoch: `solve` leaves its guess after each, and `_direction` makes that theta."""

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

    def __init__(self, objective: Objective, stepper: Stepper, unit: float) -> None:
        sampler = stepper.sampler
        self._stepper, self._ridge = stepper, objective.penalty.curvature
        self._constants = StepConstants(sampler.batch, unit, True, 0.0, 0.0)
        self._filled = np.where(sampler.rare, sampler.filled, 1.0)
        length = max(float(self._filled @ (objective.scaling.factor > 0)), 1.0)
        flattest, self._whitener = _ASSUMED_CURVATURE, None
        if isinstance(objective, FromMoments):
            flattest = objective.flattest
            if flattest < 0.1 and flattest * sampler.steps < _REACH * (length / sampler.batch + length**0.5):
                self._whitener = Whitener(objective, stepper.buffered)
                flattest = _ASSUMED_CURVATURE if sampler.rare.any() else 1.0
        steepest = 1.0 if self._whitener or sampler.batch == 1 else objective.steepest(self._filled, rounds=5)
        stable = 1 / (steepest + length / sampler.batch)
        self._pace = np.minimum(stable * self._filled, _REACH / (flattest * sampler.steps))
        self._caution, self.rate = 1.0, float(self._pace[0])

    def solve(self, slope: Floats, free: Mask, inverse_curvature: float) -> Floats:
        buffered, share = self._stepper.buffered, reciprocal(self._filled)
        drift, ridge, mixing = -slope * share, self._ridge * share, np.empty((0, 0))
        if self._whitener:
            mixing = self._whitener.matrix(free)
            drift[buffered], ridge[buffered] = mixing @ drift[buffered], mixing**2 @ ridge[buffered]
        self._stepper.set(pace=self._pace * free, drift=drift, ridge=ridge)
        self.rate = self._caution * float(self._pace[0])
        moved = self._stepper.run(np.zeros(len(slope)), self._falling_rates(), self._constants, mixing=mixing)
        self.trace = self._stepper.trace
        if self._whitener:
            moved[buffered] = moved[buffered] @ mixing
            self.trace[:, buffered] = np.einsum("ij,jk", self.trace[:, buffered], mixing)  # No BLAS threads.
        return np.where(self._filled > 0, moved, slope)  # An update's rows may lack a column that earlier ones had.

    def _falling_rates(self) -> Callable[[int], Floats]:
        """An epoch's rates fall in a line to zero, so that its last steps average away the noise of its first."""
        left = steps = self._stepper.sampler.steps

        def rates(rows: int) -> Floats:
            nonlocal left
            first, left = left, left - math.ceil(rows / self._constants.batch)
            counts = np.arange(first, left, -1.0)
            counts *= self._caution / steps
            return counts

        return rates

    def learn(self, length: float) -> None:
        if length < 0.5:
            least = 0.25 / (self._pace[0] * self._stepper.sampler.steps)
            self._caution = max(self._caution * max(2 * length, 0.25), least)
        elif length > 0.9:
            self._caution *= 1.5
        self._caution = min(self._caution, 1.0)


_MEMORY_CELLS = 1 << 21
_TRIALS = 6


def epochs(objective: Objective, guide: Gradient, point: Point, rule: StoppingRule) -> Iterator[tuple[Point, bool]]:
    """Each epoch's end, and whether both its gain and the distance to the minimum are within the rule."""
    l1, theta, excess = objective.penalty.l1, point.theta, float(point.gradient[0])
    if excess:  # The best intercept is known, and a poor one would swamp the first epoch.
        move = np.append(-excess, np.zeros(len(theta) - 1))
        curvature, change = objective.bend(move)
        point = objective.reach(point, theta + move, excess * excess - curvature / 2, change)
    moves = collections.deque[tuple[Floats, Floats]](maxlen=min(max(_MEMORY_CELLS // len(theta), 3), 20))
    slope, blocked = _slope(point, l1), False
    while True:
        resting = (l1 > 0) & (point.theta == 0)
        # After a move that ended at a zero, letting coefficients back in at once would make the run zigzag.
        free = (objective.scaling.factor > 0) & ~(resting & (blocked | (slope == 0)))
        free = guide.admit(slope, free, resting)
        direction = _direction(guide, point.theta, slope, free, moves)
        direction[resting & (direction * slope >= 0)] = 0.0
        if descends := -math.inf < float(direction @ slope) < 0:
            after, length, blocked = _search(objective, point, slope, direction)
        else:
            moves.clear()
            after, length, blocked = _search(objective, point, slope, -slope)
        guide.learn(length if descends else 0.0)
        moves.append((after.theta - point.theta, after.gradient - point.gradient))
        gained, point, slope = point.loss - after.loss, after, _slope(after, l1)
        yield point, rule.watches and _has_converged(objective, rule, point.loss, gained, slope)


def _has_converged(objective: Objective, rule: StoppingRule, loss: float, gained: float, slope: Floats) -> bool:
    # Wide data can often be fitted exactly, and a loss that falls to zero is never close in relative terms.
    enough = threshold(rule, loss if isinstance(objective, FromMoments) else max(loss, rule.tol * rule.null))
    return gained <= max(enough, 1e-14 * loss) and min(objective.gap(slope), loss) <= enough


def _slope(point: Point, l1: Floats) -> Floats:
    """The shortest subgradient."""
    if not l1.any():
        return point.gradient
    return np.where(point.theta == 0, soft(point.gradient, l1), point.gradient + l1 * np.sign(point.theta))


def _direction(
    guide: Gradient, theta: Floats, slope: Floats, free: Mask, moves: collections.deque[tuple[Floats, Floats]]
) -> Floats:
    """The two loops of L-BFGS, around the guide's own guess."""
    rest, used, scale = slope.copy(), [], 1.0
    for move, change in reversed(moves):
        if move.any(where=~free):
            move = move * free
        if (curvature := float(move @ change)) > 0:
            rest -= (share := float(move @ rest) / curvature) * change
            used.append((move, change, curvature, share))
    if used:
        scale = used[0][2] / (float(np.sum(used[0][1] ** 2, where=free)) or math.inf)
    direction = guide.solve(rest * free, free, scale)
    if len(guide.trace):  # The steps began where momentum had led: at the point whose gradient is `rest`.
        guide.trace = theta - sum(share * move for move, _, _, share in used) - guide.trace
    for move, change, curvature, share in reversed(used):
        direction += (share - float(change @ direction) / curvature) * move
    return -direction


def _search(objective: Objective, point: Point, slope: Floats, direction: Floats) -> tuple[Point, float, bool]:
    """The best point along the direction, the distance to the minimum, and whether the first zero barred the way."""
    theta, fall, (curvature, change) = point.theta, -float(slope @ direction), objective.bend(direction)
    crossing = np.flatnonzero((objective.penalty.l1 > 0) & (theta * direction < 0))
    distances = -theta[crossing] / direction[crossing]
    best = fall / curvature if curvature > 0 else float(distances.max(initial=0.0))
    if not 0 < best < math.inf:
        return point, 0.0, False

    def go(length: float) -> Point:
        moved = theta + length * direction
        if not (stopped := distances <= length).any():
            return objective.reach(point, moved, length * (fall - length * curvature / 2), length * change)
        moved[crossing[stopped]] = 0.0
        return objective.at(moved)

    first = float(distances.min(initial=best))
    if 0 < first < best:
        precise = point.loss - first * (fall - first * curvature / 2)
        for trial in range(_TRIALS):
            length = best / max((best / first) ** (1 / _TRIALS), 2.0) ** trial
            if length > first and (candidate := go(length)).loss <= precise:
                return candidate, best, False
    return go(first), best, first < best
