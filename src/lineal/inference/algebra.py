"""A design's columns multiplied out, in rational arithmetic, as polynomials in columns, steps and indicators."""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from lineal.formula import Design, Level, Node
from lineal.formula.evaluate import evaluate
from lineal.formula.expression import CONDITIONS, Pieces, apply, column
from lineal.formula.splines import shifted
from lineal.limits import MAX_DEGREE

Symbol: TypeAlias = tuple[str, float]
"""A column, a function of columns or an indicator. A step has a name that starts with `>`, and its threshold."""
Polynomial: TypeAlias = dict[tuple[Symbol, ...], Fraction]
"""The coefficient of each sorted product of symbols."""
Cell: TypeAlias = Mapping[Node, Level]

ONE: Polynomial = {(): Fraction(1)}


def total(terms: Iterable[tuple[Fraction | int, Polynomial]]) -> Polynomial:
    """A linear combination."""
    found: Polynomial = defaultdict(Fraction)
    for factor, polynomial in terms:
        for symbols, value in polynomial.items():
            found[symbols] += factor * value
    return {symbols: value for symbols, value in found.items() if value}


def _times(a: Polynomial, b: Polynomial) -> Polynomial:
    def joined(symbols: list[Symbol]) -> tuple[Symbol, ...]:  # Of two steps in one expression, the later decides.
        pairs = itertools.pairwise([*symbols, ("", 0.0)])
        return tuple(one for one, after in pairs if one[0][0] != ">" or one[0] != after[0])

    return total((u, {joined(sorted(s + t)): v}) for s, u in a.items() for t, v in b.items())


def _less(a: Polynomial, b: Polynomial) -> Polynomial:
    return total([(1, a), (-1, b)])


def _truncated_powers(pieces: Pieces) -> list[list[Fraction]]:
    """The first polynomial, then what each later start adds, in powers of the distance from that start.

    Rounding is taken out where a spline is smooth, so that its columns span its space exactly.
    """
    starts, rows = [Fraction(one[0]) for one in pieces], [list(map(Fraction, one[1:])) for one in pieces]
    span = starts[-1] - starts[0]
    noise = [max(*map(abs, own), span and span**-n) / 10**11 for n, own in enumerate(zip(*rows, strict=True))]
    jumps = [rows[0]]
    for k in range(1, len(rows)):
        changes = np.subtract(rows[k], shifted(rows[k - 1], starts[k] - starts[k - 1]))
        jumps.append([one * (abs(one) > least) for one, least in zip(changes, noise, strict=True)])
    if len(rows) > 2 and rows[-1][2:] == [0, 0]:  # The last two knots leave a natural spline exactly straight.
        ends = np.sum([shifted(jump, starts[-1] - at) for at, jump in zip(starts, jumps, strict=True)], axis=0)
        change = ends[2] / (3 * (starts[-1] - starts[-2]) or 1)
        jumps[-2][3] -= change
        jumps[-1][3] -= ends[3] - change
    return jumps


class Algebra:
    """Writes two designs of the same rows in the same symbols.

    It presumes what is usual, such as that no row is beyond a spline's ends, so check its answers against the sums.
    """

    def __init__(self, small: Design, large: Design) -> None:
        self._large = large
        self._levels: dict[Node, tuple[Level, ...]] = {}
        self._gaps: dict[Node, list[tuple[float, float]]] = defaultdict(list)
        self._knots: dict[Node, set[float]] = defaultdict(set)
        for design in (small, large):
            for f in design.by_name.factors:
                if (node := _subject(design, f)).op == "piecewise":
                    starts = [-math.inf, *(piece[0] for piece in node.pieces[1:]), math.inf]
                    held = {_interval(design, f, level) for level in design.levels[f]}
                    spans = zip(node.pieces, itertools.pairwise(starts), strict=True)
                    self._gaps[node.args[0]] += [span for piece, span in spans if piece[1] not in held]
                elif node.op not in CONDITIONS:
                    self._levels[node] = design.levels[f]
        for node in (node for one in large.by_name.operands for node in one.nodes if node.pieces):
            self._knots[node.args[0]].update(piece[0] for piece in node.pieces)

    def columns(self, design: Design) -> list[Polynomial]:
        """Those of [1, X]."""
        slots = list(design.by_name.slots)

        def of_cell(number: int, levels: tuple[Level, ...]) -> Polynomial:
            node, cell = slots[number].node or apply("+", 0, 1), dict[Node, Level]()
            for f, level in zip(slots[number].operands, levels, strict=True):
                subject = _subject(design, f)
                if subject.op == "piecewise":
                    pieces = tuple((at, float(k == _interval(design, f, level))) for at, k in subject.pieces)
                    node = apply("*", node, replace(subject, pieces=pieces))
                elif subject.op in CONDITIONS:
                    node = apply("*", node, subject if level else apply("!", subject))
                elif cell.setdefault(subject, level) != level:
                    return {}
            return self.polynomial(node, cell)

        found = [ONE, *(of_cell(*one.cell) for one in design.columns)]
        for k, cell, sign in design.coding:
            found[k + 1] = total([(1, found[k + 1]), (sign, of_cell(*cell))])
        return found

    def polynomial(self, node: Node, cell: Cell) -> Polynomial:
        """An expression times the indicator of a cell. What either design has as a factor is split by its levels."""
        for part in (column(one.name) if one.op == "label" else one for one in node.walk()):
            if part in self._levels and part not in cell:
                return total((1, self.polynomial(node, {**cell, part: level})) for level in self._levels[part])
        found = self._expand(node, cell)
        for subject, level in cell.items():
            first, *others = self._levels[subject]
            chosen = total(
                (1, {((f"{subject!r}[{one}]", 0),): Fraction(1)}) for one in (others if level == first else [level])
            )
            found = _times(found, _less(ONE, chosen) if level == first else chosen)
        return found

    def _expand(self, node: Node, cell: Cell) -> Polynomial:
        if node.op == "number":
            return total([(Fraction(node.value), ONE)])
        if (value := self._value(node, cell)) is not None:
            return total([(Fraction(value), ONE)])
        parts = [self._expand(arg, cell) for arg in node.args]
        constant = parts[-1].get((), Fraction(0)) if parts and parts[-1].keys() <= {()} else None
        if node.op in ("+", "-", "neg"):
            return total(zip({"+": (1, 1), "-": (1, -1), "neg": (-1,)}[node.op], parts, strict=True))
        if node.op == "*":
            return _times(*parts)
        if node.op == "/" and constant:
            return total([(1 / constant, parts[0])])
        n = int(constant or 0)
        if node.op == "**" and constant == n and 0 < n <= MAX_DEGREE and len(parts[0]) ** n <= 2**MAX_DEGREE:
            return functools.reduce(_times, [parts[0]] * n)
        if node.op == "piecewise":
            return total(self._spline(node, parts[0]))
        if node.op in ("log2", "log10"):
            return total([(1 / Fraction(math.log(int(node.op[3:]))), self._expand(replace(node, op="log"), cell))])
        found = self._choice(node, parts, cell)
        return {((repr(node), 0),): Fraction(1)} if found is None else found

    def _choice(self, node: Node, parts: list[Polynomial], cell: Cell) -> Polynomial | None:
        """A condition, or the larger or smaller of two values, in steps."""
        op, args = node.op, node.args
        if op in ("pmin", "pmax"):
            excess = _times(_less(*parts), _step(_less(*parts)))
            return _less(parts[0], excess) if op == "pmin" else total([(1, parts[1]), (1, excess)])
        if op in (">", ">=", "<", "<="):
            step = _step(_less(*parts), strict := op in (">", "<="))
            if (bound := self._value(args[1], cell)) is not None:
                step = self._from(args[0], parts[0], math.nextafter(bound, math.inf) if strict else bound)
            return step if op[0] == ">" else _less(ONE, step)
        if op == "!=":
            return _less(ONE, self._expand(replace(node, op="=="), cell))
        if op == "in":
            return total((1, self._expand(apply("==", args[0], one), cell)) for one in dict.fromkeys(args[1:]))
        if op not in ("!", "&", "|") or any(arg.op not in CONDITIONS for arg in args):
            return None
        if op == "|":
            return _less(ONE, _times(*(_less(ONE, part) for part in parts)))
        return _less(ONE, parts[0]) if op == "!" else _times(*parts)

    def _value(self, node: Node, cell: Cell) -> float | None:
        """That of an expression that is constant in the cell."""
        if node.op in ("==", "!=") and node.args[0].op == "label" and node.args[1].op == "text":
            if (level := cell.get(column(node.args[0].name))) is None:
                return None
            texts = str(level), node.args[1].name
            fold = str.casefold if self._large.by_name.letter_case == "ignore" else str
            return float((len({fold(text).removesuffix(".0") for text in texts}) == 1) == (node.op == "=="))
        known = {}
        for subject, level in cell.items():
            with suppress(ValueError):
                known[subject] = np.float64(level)
        return value if _is_known(node, known) and math.isfinite(value := float(evaluate(node, known))) else None

    def _spline(self, node: Node, x: Polynomial) -> Iterator[tuple[Fraction, Polynomial]]:
        subject, knots = node.args[0], self._knots[node.args[0]]
        pieces = tuple((self._snapped(subject, start), *rest) for start, *rest in node.pieces)
        for k, ((start, *own), jump) in enumerate(zip(pieces, _truncated_powers(pieces), strict=True)):
            distance, natural = _less(x, {(): Fraction(start)}), len(own) == 4 and not any(pieces[-1][3:])
            if natural and k == len(pieces) - 1 and start > max(knots, default=math.inf):
                return
            whole = not k or (len(own) > 1 and start <= min(knots, default=-math.inf))
            term = ONE if whole else self._from(subject, x, start)
            for value in jump:
                yield value, term
                term = _times(term, distance)

    def _snapped(self, subject: Node, value: float) -> float:
        """The larger design's knot or break, where this one differs from it only by rounding."""
        nearest = min(self._knots[subject], key=lambda knot: abs(knot - value), default=value)
        return nearest if math.isclose(nearest, value, rel_tol=1e-14, abs_tol=1e-300) else value

    def _from(self, subject: Node, x: Polynomial, at: float) -> Polynomial:
        """1 where an expression is at least a number. No row is in an interval of `cut` that has no level."""
        lowest = -math.inf
        for low, high in sorted(self._gaps[subject]):
            at = high if low <= at < high else at
            lowest = max(high, lowest) if low <= lowest else lowest
        return ONE if at <= lowest else _step(_less(x, {(): Fraction(at)})) if at < math.inf else {}


def _step(excess: Polynomial, strict: bool = False) -> Polynomial:
    """1 where a polynomial is at least zero, or if `strict` above it."""
    if not (varying := {symbols: value for symbols, value in excess.items() if symbols}):
        return ONE if excess.get((), 0) > 0 or not (excess or strict) else {}
    if (unit := varying[max(varying)]) < 0:
        return _less(ONE, _step(total([(-1, excess)]), not strict))
    at = float(max(min(-excess.get((), 0) / unit, 1e308), -1e308))
    name = sorted((symbols, *map(hex, (value / unit).as_integer_ratio())) for symbols, value in varying.items())
    return {((f">{name}", math.nextafter(at, math.inf) if strict else at),): Fraction(1)}


def _is_known(node: Node, known: Mapping[Node, object]) -> bool:
    return node in known or node.op == "number" or (bool(node.args) and all(_is_known(one, known) for one in node.args))


def _subject(design: Design, f: int) -> Node:
    """What a categorical operand has the levels of."""
    return design.by_name.operands[f].computed or column(design.by_name.factors[f])


def _interval(design: Design, f: int, level: Level) -> int:
    """The number that `cut` computes for a level."""
    return (design.by_name.variable[design.by_name.factors[f]].categories or ()).index(level)
