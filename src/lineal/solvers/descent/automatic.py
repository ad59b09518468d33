"""Descent that needs no tuning: momentum between epochs, and the best step along each epoch's direction.

The momentum is that of L-BFGS, which on a quadratic gives conjugate gradients. An L1 penalty is smooth within an
orthant, so an epoch keeps to one (Andrew and Gao 2007). The loss never rises, whatever the rows or their order.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator

import numpy as np

from lineal.moments import Floats, Mask
from lineal.solvers.descent.directions import Gradient
from lineal.solvers.descent.objective import FromMoments, Objective, Point
from lineal.solvers.descent.scaling import soft
from lineal.solvers.descent.trace import Rule, threshold

_MEMORY_CELLS = 1 << 21
_TRIALS = 6


def epochs(objective: Objective, guide: Gradient, theta: Floats, rule: Rule) -> Iterator[tuple[Point, bool]]:
    """Each epoch's end, and whether both its gain and the distance to the minimum are within the rule."""
    point, l1 = objective.at(theta), objective.penalty.l1
    if point.gradient[0]:  # The best intercept is known, and a poor one would swamp the first epoch.
        point = objective.at(np.append(theta[0] - point.gradient[0], theta[1:]))
    moves: collections.deque[tuple[Floats, Floats]] = collections.deque(
        maxlen=min(max(_MEMORY_CELLS // len(theta), 3), 20)
    )
    slope, blocked = _slope(point, l1), False
    while True:
        resting = (l1 > 0) & (point.theta == 0)
        # After a move that ended at a zero, letting coefficients back in at once would make the run zigzag.
        free = (objective.scaling.factor > 0) & ~(resting & (blocked | (slope == 0)))
        free = guide.admit(slope, free, resting)
        direction = _direction(guide, slope, free, moves)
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


def _has_converged(objective: Objective, rule: Rule, loss: float, gained: float, slope: Floats) -> bool:
    # Wide data can often be fitted exactly, and a loss that falls to zero is never close in relative terms.
    enough = threshold(rule, loss if isinstance(objective, FromMoments) else max(loss, rule.tol * rule.null))
    return gained <= max(enough, 1e-14 * loss) and min(objective.gap(slope), loss) <= enough


def _slope(point: Point, l1: Floats) -> Floats:
    """The shortest subgradient."""
    if not l1.any():
        return point.gradient
    return np.where(point.theta == 0, soft(point.gradient, l1), point.gradient + l1 * np.sign(point.theta))


def _direction(guide: Gradient, slope: Floats, free: Mask, moves: collections.deque[tuple[Floats, Floats]]) -> Floats:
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
    for move, change, curvature, share in reversed(used):
        direction += (share - float(change @ direction) / curvature) * move
    return -direction


def _search(objective: Objective, point: Point, slope: Floats, direction: Floats) -> tuple[Point, float, bool]:
    """The best point along the direction, the distance to the minimum, and whether the first zero barred the way."""
    theta, fall, curvature = point.theta, -float(slope @ direction), objective.bend(direction)[0]
    crossing = np.flatnonzero((objective.penalty.l1 > 0) & (theta * direction < 0))
    distances = -theta[crossing] / direction[crossing]
    best = fall / curvature if curvature > 0 else float(distances.max(initial=0.0))
    if not 0 < best < math.inf:
        return point, 0.0, False

    def go(length: float) -> Point:
        moved = theta + length * direction
        moved[crossing[distances <= length]] = 0.0
        return objective.at(moved)

    first = float(distances.min(initial=best))
    if 0 < first < best:
        assured = point.loss - first * (fall - first * curvature / 2)
        for trial in range(_TRIALS):
            length = best / max((best / first) ** (1 / _TRIALS), 2.0) ** trial
            if length > first and (candidate := go(length)).loss <= assured:
                return candidate, best, False
    return go(first), best, first < best
