"""Whether one model's columns are combinations of another's: shown by algebra, and checked against their sums."""

from __future__ import annotations

from decimal import Context, Decimal, localcontext

import numpy as np

from lineal.formula import Design, Node
from lineal.formula.expression import apply
from lineal.inference.algebra import Algebra, Polynomial, Symbol
from lineal.inference.fit import Inference
from lineal.kernels import Floats
from lineal.moments import NOISE
from lineal.solvers.least_squares import solve

_SLACK = 1e-9
_DISTINCT = 1e-7
_DIGITS = 400
"""Elimination carries twice as many, and what cancels to this many is zero. Fractions would grow with every knot."""
_TERM = ("x", 0.0)
_Row = dict[tuple[Symbol, ...], Decimal]


def offset_of(design: Design) -> Node | float:
    """What the design's sums have taken from the response."""
    return design.spec.offset.nodes[0] if design.spec and design.spec.offset else 0.0


def _reduce(polynomial: Polynomial, recipe: _Row, pivots: dict[tuple[Symbol, ...], _Row]) -> _Row:
    """What is left of a polynomial once the pivots have taken all that they can."""
    row = {(_TERM, *symbols): Decimal(one.numerator) / one.denominator for symbols, one in polynomial.items()} | recipe
    while (top := max(row, default=())) in pivots:
        factor = row[top] / pivots[top][top]
        for symbols, value in pivots[top].items():
            before = row.pop(symbols, Decimal(0))
            if (after := before - factor * value) and (not before or after.adjusted() > before.adjusted() - _DIGITS):
                row[symbols] = after
    return row


def _by_algebra(small: Inference, large: Inference, wanted: list[int], recipes: Floats) -> bool:
    """Gaussian elimination, in which each polynomial carries its recipe as the symbols ("", column)."""
    algebra, pivots = Algebra(small.design, large.design), dict[tuple[Symbol, ...], _Row]()
    theirs, ours = algebra.columns(large.design), algebra.columns(small.design)
    ours.append(algebra.polynomial(apply("-", offset_of(large.design), offset_of(small.design)), {}))
    # The constant is in the span if adding it leaves the rank as it is.
    constant = large.design.intercept or solve(large.moments, large.noise, intercept=True).rank == large.solution.rank
    with localcontext(Context(prec=2 * _DIGITS)):
        for k in sorted(range(not constant, len(theirs)), key=lambda k: not large.solution.kept[k]):
            left = _reduce(theirs[k], {(("", k),): Decimal(1)}, pivots)
            if max(left)[0] == _TERM:
                pivots[max(left)] = left
        for j in wanted:
            for (first, *_), value in _reduce(ours[j], {}, pivots).items():
                if first == _TERM or value.adjusted() > 300:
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


def restrictions(small: Inference, large: Inference, recipes: Floats) -> Floats | None:
    """The combinations of the larger fit's coefficients that the smaller one fixes, where a Wald test is called for.

    None if they involve an aliased column, or if float64 could not tell them.
    """
    used, kept = recipes[:-1, :-1].any(axis=1), large.solution.kept
    if recipes[:-1][~kept].any():
        return None
    if used.sum() == small.solution.rank:
        return np.asarray(np.eye(len(kept))[kept & ~used])
    if not large.robust:
        return None
    units = np.append(1.0, np.sqrt(large.moments.variance + large.moments.mean**2)[:-1])
    spanned = (recipes[:-1, :-1] * units[:, None])[np.ix_(kept, small.solution.kept)]
    basis, sizes, _ = np.linalg.svd(spanned / np.linalg.norm(spanned, axis=0))
    return np.asarray(basis[:, len(sizes) :].T @ np.diag(units)[kept]) if sizes[-1] > _DISTINCT else None
