"""Polynomials in a design's columns as SQLGlot expressions."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping

from sqlglot import exp

from lineal.formula import Design, Level, Node
from lineal.output.sql.dialect import Syntax, bracket, chain
from lineal.output.sql.polynomial import Lookup, Polynomial, powers

_OPERATORS: dict[str, type[exp.Expr]] = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul}
_FUNCTIONS: dict[str, type[exp.Expr]] = {"log": exp.Ln, "exp": exp.Exp, "sqrt": exp.Sqrt, "abs": exp.Abs}


class Writer:
    """Writes the expressions of one design in one dialect."""

    def __init__(self, design: Design, centres: Mapping[Node, float], dialect: str) -> None:
        self._spec, self._levels, self._centres = design.by_name, design.levels, centres
        self._syntax = Syntax(dialect)

    def text(self, conditions: list[exp.Expr], polynomial: Polynomial) -> str:
        """The polynomial where all the conditions hold, and NULL elsewhere."""
        value = self._sum(polynomial)
        if conditions:
            value = exp.Case(ifs=[exp.If(this=chain(exp.And, conditions), true=value)])
        return self._syntax.generate(value)

    def usable(self) -> list[exp.Expr]:
        """The conditions that every input is present, every transform finite and every level known."""
        spec, syntax = self._spec, self._syntax
        names = dict.fromkeys(name for operand in spec.operands if operand.basis for name in operand.variables)
        conditions = [syntax.present(name, spec.variable[name].kind) for name in names]
        parts = dict.fromkeys(part for slot in spec.slots for part in powers(slot.node))
        conditions += [syntax.finite(self._node(part)) for part in parts if part.args]
        return conditions + [
            exp.In(this=self._factor(f), expressions=[self._level(f, level) for level in levels])
            for f, levels in enumerate(self._levels)
            if levels
        ]

    def within(self, polynomial: Polynomial, tolerance: float) -> exp.Expr:
        """The condition that a polynomial is nearly zero."""
        return exp.LTE(this=exp.Abs(this=self._sum(polynomial)), expression=self._syntax.number(tolerance))

    def _sum(self, polynomial: Polynomial) -> exp.Expr:
        terms = [
            chain(exp.Mul, [self._lookup(operands, lookup), *(self._power(*part) for part in monomial)])
            for (monomial, operands), lookup in polynomial.items()
        ]
        return chain(exp.Add, terms or [self._syntax.number(0.0)])

    def _power(self, node: Node, power: int) -> exp.Expr:
        base = self._node(node)
        if node in self._centres:
            base = exp.Sub(this=bracket(base), expression=self._syntax.number(self._centres[node]))
        return bracket(base) if power == 1 else exp.Pow(this=base, expression=exp.Literal.number(power))

    def _lookup(self, operands: tuple[int, ...], lookup: Lookup) -> exp.Expr:
        """A coefficient, chosen by a CASE for each categorical operand."""
        if not operands:
            return self._syntax.number(float(lookup[()]))
        branches: dict[Level, Lookup] = defaultdict(dict)
        for levels, value in lookup.items():
            branches[levels[0]][levels[1:]] = value
        cases = [
            exp.If(this=self._level(operands[0], level), true=self._lookup(operands[1:], rest))
            for level, rest in branches.items()
        ]
        return exp.Case(this=self._factor(operands[0]), ifs=cases, default=self._syntax.number(0.0))

    @functools.cached_property
    def _level_kinds(self) -> list[str]:
        """How each operand is compared. Numbers with words among them are compared as text."""
        kinds = (self._spec.variable[operand.variables[0]].kind for operand in self._spec.operands)
        return [
            "text" if kind == "number" and any(isinstance(level, str) for level in levels) else kind
            for kind, levels in zip(kinds, self._levels, strict=True)
        ]

    def _factor(self, f: int) -> exp.Expr:
        return self._syntax.labels(self._spec.operands[f].variables[0], self._level_kinds[f])

    def _level(self, f: int, level: Level) -> exp.Expr:
        return self._syntax.level(level, self._level_kinds[f])

    def _node(self, node: Node) -> exp.Expr:
        if node.op == "column":
            return self._syntax.values(node.name, self._spec.variable[node.name].kind)
        if node.op == "number":
            return self._syntax.number(float(node.value))
        if node.op == "log1p":
            return self._log1p(node.args[0])
        first, *rest = map(self._node, node.args)
        if node.op in _FUNCTIONS:
            return _FUNCTIONS[node.op](this=first)
        if node.op == "log10":
            return _divide(exp.Ln(this=first), exp.Ln(this=self._syntax.number(10.0)))
        if node.op == "neg":
            return exp.Neg(this=bracket(first))
        if node.op == "**":
            return exp.Pow(this=first, expression=rest[0])
        if node.op == "/":
            return _divide(first, rest[0])
        return _OPERATORS[node.op](this=bracket(first), expression=bracket(rest[0]))

    def _log1p(self, node: Node) -> exp.Expr:
        """ln(u) + (x - (u - 1)) / u for u = 1 + x, whose second term restores what rounding u lost."""
        x, one = bracket(self._node(node)), self._syntax.number(1.0)
        u = exp.Add(this=one.copy(), expression=x.copy())
        if any(inner.op == "log1p" for inner in node.walk()):  # Copies of copies would grow exponentially.
            return exp.Ln(this=u)
        lost = exp.Sub(this=x, expression=bracket(exp.Sub(this=bracket(u.copy()), expression=one)))
        return exp.Add(this=exp.Ln(this=u.copy()), expression=_divide(lost, u))


def _divide(top: exp.Expr, bottom: exp.Expr) -> exp.Expr:
    return exp.Div(this=bracket(top), expression=bracket(bottom), typed=True, safe=True)
