"""Whether one model's columns are combinations of another's: shown by exact algebra, and checked against their sums."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fractions import Fraction

import numpy as np

from lineal.formula import Design, Level, Node
from lineal.formula.evaluate import evaluate
from lineal.formula.expression import column
from lineal.inference.fit import Inference
from lineal.kernels import Floats
from lineal.limits import MAX_DEGREE
from lineal.moments import NOISE
from lineal.solvers.least_squares import solve

Polynomial = dict[tuple[str, ...], Fraction]
"""The coefficient of each sorted product of symbols. A symbol is a column, a function of columns, or an indicator."""

_ONE: Polynomial = {(): Fraction(1)}
_SLACK = 1e-9


def _sum(terms: Iterable[tuple[Fraction | int, Polynomial]]) -> Polynomial:
    total: Polynomial = defaultdict(Fraction)
    for factor, polynomial in terms:
        for symbols, value in polynomial.items():
            total[symbols] += factor * value
    return {symbols: value for symbols, value in total.items() if value}


def _times(a: Polynomial, b: Polynomial) -> Polynomial:
    return _sum((u, {tuple(sorted(s + t)): v}) for s, u in a.items() for t, v in b.items())


def _expand(node: Node, known: Mapping[str, float]) -> Polynomial:
    """An expression multiplied out, where some columns have known values."""
    if node.op == "number":
        return {(): Fraction(node.value)}
    parts = [_expand(arg, known) for arg in node.args]
    constant = parts[-1].get((), Fraction(0)) if parts and parts[-1].keys() <= {()} else None
    if node.op in ("+", "-", "neg"):
        return _sum(zip({"+": (1, 1), "-": (1, -1), "neg": (-1,)}[node.op], parts, strict=True))
    if node.op == "*":
        return _times(*parts)
    if node.op == "/" and constant:
        return _sum([(1 / constant, parts[0])])
    power = int(constant or 0)
    if node.op == "**" and constant == power and 0 < power <= MAX_DEGREE and len(parts[0]) ** power <= 2**MAX_DEGREE:
        return functools.reduce(_times, [parts[0]] * power)
    if set(node.variables()) <= known.keys() and all(part.op != "label" for part in node.walk()):
        value = float(evaluate(node, {column(name): np.float64(one) for name, one in known.items()}))
        if math.isfinite(value):
            return {(): Fraction(value)}
    return {(repr(node),): Fraction(1)}


def _polynomial(node: Node | None, cell: Mapping[str, Level], levels: Mapping[str, tuple[Level, ...]]) -> Polynomial:
    """An expression times the indicator of a cell. A number that `levels` has as a factor is split by its levels."""
    known: dict[str, float] = {}
    for name in node.variables() if node else ():
        with suppress(KeyError, ValueError):
            values = dict(zip(levels[name], map(float, levels[name]), strict=True))
            if name not in cell:
                return _sum((1, _polynomial(node, {**cell, name: level}, levels)) for level in values)
            known[name] = values[cell[name]]
    found = _expand(node, known) if node else _ONE
    for name, level in cell.items():
        if name in levels and level == levels[name][0]:
            indicator = _ONE | {(f"{name}[{other}]",): Fraction(-1) for other in levels[name][1:]}
        else:
            indicator = {(f"{name}[{level}]",): Fraction(1)}
        found = _times(found, indicator)
    return found


def _polynomials(design: Design, numbers: Iterable[int], larger: Design) -> Iterable[Polynomial]:
    """Those of some columns of [1, X], in the symbols of the larger design."""
    spec, slots = design.by_name, list(design.by_name.slots)
    levels = {name: larger.levels[f] for f, name in larger.by_name.factors.items()}
    for k in numbers:
        if not k:
            yield _ONE
            continue
        number, cell = design.columns[k - 1].cell
        names = [spec.factors[f] for f in slots[number].operands]
        yield _polynomial(slots[number].node, dict(zip(names, cell, strict=True)), levels)


def _by_algebra(small: Inference, large: Inference, wanted: list[int], recipes: Floats) -> bool:
    """Gaussian elimination, in which each polynomial carries its recipe as the symbols ("", column)."""
    pivots: dict[tuple[str, ...], Polynomial] = {}

    def reduce(one: Polynomial) -> Polynomial:
        while (top := max(one, default=())) in pivots:
            one = _sum([(1, one), (-one[top] / pivots[top][top], pivots[top])])
        return one

    # The constant is in the span if adding it leaves the rank as it is.
    constant = large.design.intercept or solve(large.moments, large.noise, intercept=True).rank == large.solution.rank
    numbers = range(not constant, large.design.width + 1)
    for k, one in zip(numbers, _polynomials(large.design, numbers, large.design), strict=True):
        left = reduce({("x", *symbols): value for symbols, value in one.items()} | {("", str(k)): Fraction(1)})
        if max(left)[0]:
            pivots[max(left)] = left
    for j, one in zip(wanted, _polynomials(small.design, wanted, large.design), strict=True):
        for symbols, value in reduce({("x", *symbols): value for symbols, value in one.items()}).items():
            if symbols[0]:
                return False
            recipes[int(symbols[1]), j] = -value
    return True


def _spreads(fit: Inference) -> Floats:
    """The standard deviations of [X, y], with room for the rounding of large means."""
    return np.asarray(np.sqrt(fit.moments.variance) + NOISE / _SLACK * np.abs(fit.moments.mean))


def express(small: Inference, large: Inference) -> Floats | None:
    """Each of the smaller fit's [1, X, y] that it estimates, as a column of factors on the larger one's.

    Columns are matched by name, then by algebra. Those of arrays, whose names are made up, are matched by their sums.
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
