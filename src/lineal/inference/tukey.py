"""The studentised range, for many values at once. `scipy.stats` integrates anew for each, and has no far tail.

Both integrals have smooth integrands that vanish at each end, for which the trapezoid rule converges geometrically.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from lineal.inference.tests import t_critical
from lineal.kernels import Floats

_WIDEST = 40.0
"""A range of normal values whose tail is below 1e-170."""
_NEGLECTED = 1e-40
_BATCH_CELLS = 1 << 18


@functools.lru_cache(8)
def _log_range_tail(k: int) -> Callable[[Floats], Floats]:
    """log P(R > w) for the range of k normal values: k times the integral of phi(z) (F(z)^m - (F(z) - F(z - w))^m)."""
    from scipy.interpolate import CubicSpline
    from scipy.special import ndtr

    step, m = 0.1, k - 1
    z, w = np.arange(-9, _WIDEST / 2 + 9, step), np.append(np.arange(0, 12, 0.01), np.linspace(12, _WIDEST, 200))
    largest = k * np.exp(-z * z / 2) / math.sqrt(2 * math.pi) * ndtr(z) ** m
    with np.errstate(divide="ignore"):
        beyond = -np.expm1(m * np.log1p(-ndtr(z - w[:, None]) / ndtr(z)))
    spline: Callable[[Floats], Floats] = CubicSpline(w, np.log(beyond @ largest * step))
    return spline


def tukey_tail(t: Floats, k: int, df: float) -> Floats:
    """The chance that some pair among k equal means has a larger |t|."""
    from scipy.special import gammainccinv, gammaincinv

    low, high = (math.log(2 * inverse(df / 2, _NEGLECTED) / df) / 2 for inverse in (gammaincinv, gammainccinv))
    log_s = np.arange(low, high, min(0.03, 0.4 / math.sqrt(df)))  # s is the estimate of sigma, over sigma.
    density = np.exp(df * (log_s - np.expm1(2 * log_s) / 2))
    tail, out = _log_range_tail(k), np.empty(len(t))
    for start in range(0, len(t), step := _BATCH_CELLS // len(log_s) + 1):
        ranges = np.outer(math.sqrt(2) * np.abs(t[start : start + step]), np.exp(log_s))
        out[start : start + step] = np.exp(tail(np.minimum(ranges, _WIDEST))) @ density
    return np.asarray(np.minimum(out / density.sum(), 1.0))


def tukey_critical(level: float, k: int, df: float) -> float:
    """The half-width, in standard errors, of intervals that cover all the pairs together."""
    from scipy.optimize import brentq

    bonferroni = t_critical(1 - (1 - level) / k**2, df)
    return float(brentq(lambda t: tukey_tail(np.array([t]), k, df)[0] - (1 - level), 0.0, bonferroni))
