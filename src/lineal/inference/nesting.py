"""Whether one model's columns are combinations of another's: shown by exact algebra, and checked against their sums."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from lineal.formula import Design, Node
from lineal.formula.expression import apply
from lineal.inference.algebra import Algebra, Polynomial, Symbol, total
from lineal.inference.fit import Inference
from lineal.kernels import Floats
from lineal.moments import NOISE
from lineal.solvers.least_squares import solve

_SLACK = 1e-9
_TERM = ("x", 0.0)


def offset_of(design: Design) -> Node | float:
    """What the design's sums have taken from the response."""
    return design.spec.offset.nodes[0] if design.spec and design.spec.offset else 0.0


def _by_algebra(small: Inference, large: Inference, wanted: list[int], recipes: Floats) -> bool:
    """Gaussian elimination, in which each polynomial carries its recipe as the symbols ("", column)."""
    algebra, pivots = Algebra(small.design, large.design), dict[tuple[Symbol, ...], Polynomial]()

    def reduce(polynomial: Polynomial, recipe: Polynomial) -> Polynomial:
        one = {(_TERM, *symbols): value for symbols, value in polynomial.items()} | recipe
        while (top := max(one, default=())) in pivots:
            one = total([(1, one), (-one[top] / pivots[top][top], pivots[top])])
        return one

    # The constant is in the span if adding it leaves the rank as it is.
    constant = large.design.intercept or solve(large.moments, large.noise, intercept=True).rank == large.solution.rank
    for k, one in list(enumerate(algebra.columns(large.design)))[not constant :]:
        left = reduce(one, {(("", k),): Fraction(1)})
        if max(left)[0] == _TERM:
            pivots[max(left)] = left
    offsets = apply("-", offset_of(large.design), offset_of(small.design))
    columns = [*algebra.columns(small.design), algebra.polynomial(offsets, {})]
    for j in wanted:
        for (first, *_), value in reduce(columns[j], {}).items():
            if first == _TERM or abs(value) > 1e300:
                return False
            recipes[int(first[1]), j] = -value
    return True


def _spreads(fit: Inference) -> Floats:
    """The standard deviations of [X, y], with room for the rounding of large means."""
    return np.asarray(np.sqrt(fit.moments.variance) + NOISE / _SLACK * np.abs(fit.moments.mean))


def express(small: Inference, large: Inference) -> Floats | None:
    """Each of the smaller fit's [1, X, y] that it estimates, as a column of factors on the larger one's.

    Columns are matched by name, then by algebra. Those of arrays, whose names are made up, are matched by their sums.
    Each y is less its offset, so the larger fit's columns must make up any difference between the offsets.
    """
    recipes, spreads = np.zeros((large.design.width + 2, small.design.width + 2)), _spreads(small)
    recipes[0, 0], recipes[-1, -1] = small.design.intercept and large.design.intercept, 1.0
    places = {name: k for k, name in enumerate(large.design.names, 1)}
    ours, theirs = (
        np.array([m.mean, np.sqrt(m.variance), m.cross[-1] / m.weight / (spreads[-1] or 1.0)])[:, :-1]
        for m in (small.moments, large.moments)
    )
    for j in small.estimated(range(small.design.width)):
        k = places.get(small.design.name(j - 1))
        if not (small.design.spec and large.design.spec):
            alike = (np.abs(theirs - ours[:, j - 1 : j]) <= _SLACK * spreads[j - 1]).all(axis=0)
            unused = np.flatnonzero(alike & ~recipes[1:-1].any(axis=1)) + 1
            k = k if k in unused or not len(unused) else unused[0]
        if k:
            recipes[k, j] = 1.0
    wanted = np.flatnonzero(small.solution.kept & ~recipes[:, :-1].any(axis=0)).tolist()
    wanted += [small.design.width + 1] * (offset_of(small.design) != offset_of(large.design))
    return recipes if not wanted or _by_algebra(small, large, wanted, recipes) else None


def same_values(small: Inference, large: Inference, recipes: Floats) -> bool:
    """Whether the larger fit's sums, put through the recipes, give those of the smaller."""
    used = np.flatnonzero(recipes[:, 1:].any(axis=0))
    constants, factors = recipes[0, used + 1], recipes[1:, used + 1]
    spreads = _spreads(large) @ np.abs(factors) + _spreads(small)[used]
    means = constants + large.moments.mean @ factors - small.moments.mean[used]
    cross = (factors.T @ large.moments.cross @ factors - small.moments.cross[np.ix_(used, used)]) / small.moments.weight
    return bool(
        (np.abs(means) <= _SLACK * spreads).all() and (np.abs(cross) <= _SLACK * np.outer(spreads, spreads)).all()
    )
