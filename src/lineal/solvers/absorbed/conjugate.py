"""Preconditioned conjugate gradients for all columns at once, on a matrix that may be singular."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from lineal.kernels import Floats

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
    size = _dots(residuals, direction)
    active, best, idle, history = size > TOLERANCE**2 * scales, size, np.zeros(len(size)), list[float]()
    kept = solution.copy()
    while active.any():
        image = times(direction)
        curvature = _dots(direction, image)
        active &= curvature > 0
        step = np.divide(size, curvature, out=np.zeros(len(size)), where=active)
        solution += step * direction
        residuals -= step * image
        smoothed, before = precondition(residuals), size
        size = _dots(residuals, smoothed)
        direction *= np.divide(size, before, out=np.zeros(len(size)), where=active)
        direction += smoothed
        gained = active & (size < best)
        idle, best = np.where(size < best / 4, 0, idle + 1), np.where(gained, size, best)
        np.copyto(kept, solution, where=bool(gained[active].all()) or gained)
        active &= (size > TOLERANCE**2 * scales) & ((best > _FLOOR**2 * scales) | (idle < _SPAN + len(history) / 4))
        history.append(float(np.log(best[active] / (TOLERANCE**2 * scales[active])).max(initial=0.0)))
        if active.any() and _steps_left(history) > patience:
            return False
    solution[:] = kept
    return bool((best <= _FLOOR**2 * scales).all())


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", a, b))


def _steps_left(history: list[float]) -> float:
    """At the rate of the later half of the steps so far. Convergence often stalls for a while, so that is bounded."""
    if len(history) < 2 * _SPAN:
        return 0.0
    gain = history[len(history) // 2] - history[-1]
    return (
        min(history[-1] * (len(history) // 2) / gain if gain > 0 else math.inf, 8.0 * len(history)) + len(history) / 2
    )
