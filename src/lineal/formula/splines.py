"""R's `bs`, `ns` and `cut` as piecewise polynomials, given their knots."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from lineal.formula.expression import Pieces
from lineal.kernels import Floats


def b_splines(knots: Sequence[float], ends: Sequence[float], degree: int, intercept: bool) -> list[Pieces]:
    """Each column of `bs`. Beyond the ends, the outer polynomials go on."""
    starts, coefficients = _cox_de_boor(knots, ends, degree)
    return [_pieces(starts, one) for one in coefficients[0 if intercept else 1 :]]


def natural_splines(knots: Sequence[float], ends: Sequence[float], intercept: bool) -> list[Pieces]:
    """Each column of `ns`: the cubic splines that have no curvature at the ends, and go on straight from there."""
    starts, cubic = _cox_de_boor(knots, ends, 3)
    cubic, span = cubic[0 if intercept else 1 :], ends[1] - starts[-1]
    last = cubic[:, -1]
    curvature = np.column_stack([2 * cubic[:, 0, 2], last @ [0, 0, 2, 6 * span]])
    curvature[:-3, 1] = 0.0  # Rounding here would choose the sign of a reflection, which must be R's.
    before = cubic[:, 0] * [1, 1, 0, 0]
    after = last @ np.array([[1, span, span**2, span**3], [0, 1, 2 * span, 3 * span**2], [0] * 4, [0] * 4]).T
    whole = np.concatenate([before[:, None], cubic, after[:, None]], axis=1)
    null_space = np.linalg.qr(curvature, mode="complete")[0][:, 2:]
    return [_pieces([ends[0], *starts, ends[1]], one) for one in np.tensordot(null_space.T, whole, 1)]


def _cox_de_boor(knots: Sequence[float], ends: Sequence[float], degree: int) -> tuple[list[float], Floats]:
    """Where each interval starts, and by spline and interval the coefficients in powers of the distance from there."""
    t = sorted([*knots, *list(ends) * (degree + 1)])
    intervals = [i for i in range(len(t) - 1) if t[i] < t[i + 1]]
    starts = np.array([t[i] for i in intervals])
    splines = np.zeros((len(t) - 1, len(intervals), degree + 1))
    splines[intervals, range(len(intervals)), 0] = 1.0

    def ramped(spline: Floats, zero: float, one: float) -> Floats:
        """The spline times the line that is 0 at one knot and 1 at another."""
        raised = np.pad(spline[:, :-1], ((0, 0), (1, 0)))
        return np.asarray(((starts - zero)[:, None] * spline + raised) / ((one - zero) or math.inf))

    for k in range(1, degree + 1):
        splines = np.array(
            [
                ramped(splines[i], t[i], t[i + k]) + ramped(splines[i + 1], t[i + k + 1], t[i + 1])
                for i in range(len(splines) - 1)
            ]
        )
    return starts.tolist(), splines


def _pieces(starts: Sequence[float], coefficients: Floats) -> Pieces:
    """Of a run of pieces that are zero, the first stands for all."""
    zero = [False, *(not row.any() for row in coefficients)]
    rows = zip(starts, coefficients.tolist(), itertools.pairwise(zero), strict=True)
    return tuple((start, *row) for start, row, both in rows if not all(both))


def shifted(coefficients: Sequence[Fraction], by: Fraction) -> list[Fraction]:
    """The coefficients of a polynomial, in rising powers, about an origin that is this much further on."""
    found = list(coefficients)
    for done in range(len(found) - 1):
        for n in reversed(range(done, len(found) - 1)):
            found[n] += by * found[n + 1]
    return found


def intervals(breaks: Sequence[float], right: bool, include_lowest: bool) -> tuple[Pieces, list[str]]:
    """The number of the interval that holds a value, or -1 for none; and R's name for each."""
    opens_above = [right] * len(breaks)
    if include_lowest:
        opens_above[0 if right else -1] = not right
    starts = [math.nextafter(one, math.inf) if above else one for one, above in zip(breaks, opens_above, strict=True)]
    numbered = zip(starts, [*range(len(breaks) - 1), -1], strict=True)
    finite = [(start, float(k)) for (start, k), one in zip(numbered, breaks, strict=True) if math.isfinite(one)]
    shown = next(
        texts
        for digits in range(3, 18)
        if len(set(texts := [f"{one:.{digits}g}".replace("inf", "Inf") for one in breaks])) == len(breaks)
    )
    names = [
        f"{'(' if opens_above[k] else '['}{shown[k]},{shown[k + 1]}{']' if opens_above[k + 1] else ')'}"
        for k in range(len(breaks) - 1)
    ]
    return ((0.0, -1.0 if math.isfinite(breaks[0]) else 0.0), *finite), names
