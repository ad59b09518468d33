"""Preconditioned conjugate gradients for all columns at once, on a matrix that may be singular."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from lineal.kernels import Floats, Kernel
from lineal.kernels.machine import LANES, get, put

TOLERANCE = 1e-14
"""The error that may be left in a column's fitted effects, beside the column's own length."""
_FLOOR = 1e-11
"""Below this, a column that stops gaining has met the rounding in its sums, and further steps would undo its gains."""
_SPAN = 6


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    solution: Floats,
    residuals: Floats,
    scales: Floats,
    patience: int,
) -> bool:
    """Improve the solution and its residuals in place. False once it seems to need over `patience` more steps."""
    direction = precondition(residuals)
    size, ones = _dots(residuals, direction), np.ones(len(scales))
    active, best, idle, history = size > TOLERANCE**2 * scales, size, np.zeros(len(size)), list[float]()
    mark = best  # `idle` counts the steps since the error last halved, which was to this.
    kept: dict[int, Floats] = {}  # The best solution so far, of each column that has since done worse.
    while active.any():
        image = times(direction)
        curvature = _dots(direction, image)
        active &= curvature > 0
        step = np.divide(size, curvature, out=np.zeros(len(size)), where=active)
        _blend(ones, residuals, -step, image)
        smoothed, before = precondition(residuals), size
        size = _dots(residuals, smoothed)
        gained = active & (size < best)
        worse = np.flatnonzero(active & ~gained & (best <= _FLOOR**2 * scales)).tolist()
        kept = {j: solution[:, j].copy() for j in worse if j not in kept} | {j: kept[j] for j in kept if not gained[j]}
        _blend(ones, solution, step, direction)
        _blend(np.divide(size, before, out=np.zeros(len(size)), where=active), direction, ones, smoothed)
        best = np.where(gained, size, best)
        idle, mark = np.where(best < mark / 4, [0 * idle, best], [idle + 1, mark])
        active &= (size > TOLERANCE**2 * scales) & ((best > _FLOOR**2 * scales) | (idle < _SPAN + len(history) / 4))
        history.append(float(np.log(best[active] / (TOLERANCE**2 * scales[active])).max(initial=0.0)))
        if active.any() and _steps_left(history) > patience:
            return False
    for j, column in kept.items():
        solution[:, j] = column
    return bool((best <= _FLOOR**2 * scales).all())


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", a, b))


def _blend(keep: Floats, target: Floats, share: Floats, other: Floats) -> None:
    """`target = keep * target + share * other`, with a factor of each for each column."""
    _blend_lanes.over(len(target) * 16, _blend_at_once)(keep, target, share, other)


def _blend_at_once(keep: Floats, target: Floats, share: Floats, other: Floats) -> None:
    target[:] = keep * target + share * other


@Kernel
def _blend_lanes(keep: Floats, target: Floats, share: Floats, other: Floats) -> None:
    for j in range(0, len(keep), LANES):
        kept, added = get(keep, (j,)), get(share, (j,))
        for r in range(len(target)):
            put(target, (r, j), kept * get(target, (r, j)) + added * get(other, (r, j)))


def _steps_left(history: list[float]) -> float:
    """At the rate of the later half of the steps so far. Convergence often stalls for a while, so that is bounded."""
    if len(history) < 2 * _SPAN:
        return 0.0
    gain = history[len(history) // 2] - history[-1]
    return (
        min(history[-1] * (len(history) // 2) / gain if gain > 0 else math.inf, 8.0 * len(history)) + len(history) / 2
    )
