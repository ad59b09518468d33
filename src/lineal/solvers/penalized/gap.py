"""The duality gap: a bound on how far the objective is above its minimum."""

from __future__ import annotations

import numpy as np

from lineal.kernels import Floats, Kernel, jitable

ROUNDING = 2.0**-48
"""The error of a float64 gradient, relative to |y| + the sum of |b|."""


@jitable
def pull(gradient: float, factor: float, positive: bool) -> float:
    """How hard the residual draws a coefficient away from zero, in a direction that it may take."""
    return gradient if positive and factor > 0.0 else abs(gradient)


@jitable
def duality_gap(
    b: Floats, gradient: Floats, factors: Floats, l1: float, l2: float, positive: bool, rss: float, noise: float
) -> float:
    """The lesser gap of two dual points, given `gradient` = Z'r, known to within `noise`.

    One is the residual of the equivalent lasso on [Z; sqrt(l2)], shrunk until it is feasible. The other is the
    residual as it is, which a ridge term makes feasible.
    """
    shrink, penalty, inner, conjugate = 1.0, 0.0, 0.0, 0.0
    for j in range(len(b)):
        bound, ridge = l1 * factors[j], l2 * factors[j] * factors[j]
        augmented = gradient[j] - ridge * b[j]
        excess = pull(augmented, factors[j], positive) - noise
        if excess * shrink > bound:
            shrink = bound / excess
        penalty += bound * abs(b[j])
        inner += augmented * b[j]
        rss += ridge * b[j] * b[j]
        conjugate -= 0.5 * ridge * b[j] * b[j]
        excess = pull(gradient[j], factors[j], positive) - bound
        if excess > noise:
            conjugate += 0.5 * excess * (excess / ridge) if ridge > 0.0 else np.inf
    shrunk = 0.5 * (1.0 - shrink) ** 2 * rss + penalty - shrink * inner
    return max(min(shrunk, penalty - inner + conjugate), 0.0)


@Kernel
def _gaps(coef: Floats, gradients: Floats, factors: Floats, positive: bool, known: Floats, out: Floats) -> None:
    for k in range(len(out)):
        l1, l2, rss, noise = known[0, k], known[1, k], known[2, k], known[3, k]
        out[k] = duality_gap(coef[k], gradients[k], factors, l1, l2, positive, rss, noise)


def gradient_noise(coef: Floats, total: float) -> Floats:
    """The rounding error in the gradient at each row of `coef`."""
    noise: Floats = ROUNDING * (np.sqrt(total) + np.abs(coef).sum(axis=1))
    return noise


def gaps(
    coef: Floats, gradients: Floats, factors: Floats, l1: Floats, l2: Floats, positive: bool, rss: Floats, noise: Floats
) -> Floats:
    """The gap of each row of `coef`."""
    out = np.empty(len(coef))
    coef, gradients, known = np.ascontiguousarray(coef), np.ascontiguousarray(gradients), np.array([l1, l2, rss, noise])
    _gaps.sized(coef.size / 8)(coef, gradients, factors, positive, known, out)
    return out
