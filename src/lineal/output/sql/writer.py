"""Polynomials in a design's columns as SQL."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from lineal.errors import LimitError, quote
from lineal.formula import Design, Level, Node
from lineal.formula.effects import AbsorbedFactor
from lineal.formula.evaluate import powers
from lineal.formula.expression import FUNCTIONS, Pieces
from lineal.kernels import Floats
from lineal.limits import MAX_SQL_LEVELS
from lineal.output.sql.columns import StoredColumns
from lineal.output.sql.dialect import Syntax, chain
from lineal.output.sql.nodes import Expressions
from lineal.output.sql.polynomial import Monomial, Polynomial
from lineal.sources.ids import as_levels

_Curves: TypeAlias = dict[tuple[Level, ...], list[tuple[Fraction, Pieces]]]
"""For each combination of levels, a spline's columns with their coefficients."""


class Writer:
    """Writes the expressions of one design in one dialect."""

    def __init__(self, design: Design, centres: Mapping[Node, float], dialect: str) -> None:
        self._spec, self._centres, self._sql = design.by_name, centres, Syntax(dialect)
        self._columns = StoredColumns(self._spec, self._sql)
        self.expressions = Expressions(self._columns, self._sql)
        self._keys: dict[int | str, dict[str, dict[str, Level]]] = {
            f: self._keys_of(f, design.levels[f]) for f in self._spec.factors
        }
        self._absorbed = [self._absorb(factor) for factor in (design.effects.factors if design.effects else ())]

    def _absorb(self, factor: AbsorbedFactor) -> tuple[tuple[str, ...], list[tuple[Level, ...]]]:
        """The names of the keys of an absorbed factor's columns, and its levels. Letter case always counts in ids."""
        if factor.size > MAX_SQL_LEVELS:
            raise LimitError(
                f"{quote(factor.name)} has {factor.size:,} levels; the limit for SQL is {MAX_SQL_LEVELS:,}. Load "
                "`fixed_effects` as a table, and join it."
            )
        stored, columns = StoredColumns(replace(self._spec, letter_case=None), self._sql), []
        for name, ids in zip(factor.columns, factor.levels.take(np.arange(factor.size)).columns, strict=True):
            columns.append([one for one in as_levels(ids.values(), self._spec.variable[name].kind) if one is not None])
            self._keys[f"{name} in {factor.name}"] = stored.keys(name, list(dict.fromkeys(columns[-1])))
        return tuple(f"{name} in {factor.name}" for name in factor.columns), list(zip(*columns, strict=True))

    def by_level(self, values: Sequence[Floats]) -> list[str]:
        """For each absorbed factor the value of a row's level, NULL where the fit did not have it."""
        return [
            self._lookup(keys, dict(zip(levels, map(self._sql.number, own.tolist()), strict=True)), "NULL")
            for (keys, levels), own in zip(self._absorbed, values, strict=True)
        ]

    def _keys_of(self, f: int, levels: tuple[Level, ...]) -> dict[str, dict[str, Level]]:
        """Expressions for a categorical operand, each with the literals that mean a level."""
        sql, name = self._sql, self._spec.factors[f]
        if (node := self._spec.operands[f].computed) is None:
            return self._columns.keys(name, levels)
        intervals, key = self._spec.variable[name].categories, self.expressions.value(node)
        values = {float(intervals.index(level) if intervals else level): level for level in levels}
        if not intervals and any(part.op in (*FUNCTIONS, "**") for part in node.walk()):  # Libraries round differently.
            near = (
                f"WHEN {self.within(f'{key} - {sql.number(v)}', 1e-15 * abs(v))} THEN {sql.number(v)}" for v in values
            )
            key = f"CASE {' '.join(near)} END"
        return {key: {sql.number(value): level for value, level in values.items()}}

    def usable(self) -> list[str]:
        """The conditions that every input is present, every transform finite and every level known."""
        spec = self._spec
        nodes = [node for operand in spec.right_side for node in operand.nodes]
        names = dict.fromkeys(part.name for node in nodes for part in node.inputs() if part.op == "column")
        parts = [part for slot in spec.slots for part in powers(slot.node)]
        parts += spec.offset.nodes if spec.offset else ()
        parts += [one.computed for one in spec.operands if one.computed and one.computed.pieces]
        computed = dict.fromkeys(part.args[0] if part.pieces else part for part in parts)
        values = [*map(self._columns.values, names), *(self.expressions.value(one) for one in computed if one.args)]
        conditions = [self.within(value, self._sql.largest) for value in values]
        conditions += [condition for name in names for condition in self._columns.not_coded(name)]
        known = (
            [f"{key} IN ({', '.join(found)})" for key, found in keys.items()]
            for keys in map(self._keys.__getitem__, spec.factors)
        )
        return conditions + [f"({' OR '.join(ways)})" for ways in known]

    def within(self, value: str, bound: float) -> str:
        """The condition that a value is no further from zero than a bound. NULL, NaN and infinity all fail it."""
        return f"ABS({value}) <= {self._sql.number(bound)}"

    def sum(self, polynomial: Polynomial) -> str:
        """The value of a polynomial, in which the columns of each spline add up to one curve."""
        terms: list[tuple[Monomial, tuple[int, ...], dict[tuple[Level, ...], str]]] = []
        curves: dict[tuple[Node, Monomial, tuple[int, ...]], _Curves] = defaultdict(lambda: defaultdict(list))
        for (monomial, operands), lookup in polynomial.items():
            if spline := next((node for node, power in monomial if node.pieces and power == 1), None):
                rest = tuple(part for part in monomial if part[0] != spline)
                for levels, value in lookup.items():
                    curves[spline.args[0], rest, operands][levels].append((value, spline.pieces))
            else:
                terms.append((monomial, operands, {levels: self._sql.number(v) for levels, v in lookup.items()}))
        for (node, rest, operands), by_level in curves.items():
            x = self.expressions.value(node)
            terms.append((rest, operands, {k: self.expressions.piecewise(x, one) for k, one in by_level.items()}))
        products = [
            chain("*", [self._lookup(operands, values), *(self._power(*part) for part in monomial)])
            for monomial, operands, values in terms
        ]
        return chain("+", products or [self._sql.number(0)])

    def _power(self, node: Node, power: int) -> str:
        base = self.expressions.value(node)
        if node in self._centres:
            base = f"({base} - {self._sql.number(self._centres[node])})"
        return base if power == 1 else self._sql("power", base, str(power))

    def _lookup(
        self, operands: Sequence[int | str], lookup: Mapping[tuple[Level, ...], str], otherwise: str = ""
    ) -> str:
        """A coefficient, chosen by a CASE for each categorical operand."""
        if not operands:
            return lookup[()]
        branches: dict[Level, dict[tuple[Level, ...], str]] = defaultdict(dict)
        for levels, value in lookup.items():
            branches[levels[0]][levels[1:]] = value
        values = {level: self._lookup(operands[1:], rest, otherwise) for level, rest in branches.items()}
        found = otherwise or self._sql.number(0)
        for key, literals in reversed(self._keys[operands[0]].items()):
            cases = {literal: values[level] for literal, level in literals.items() if level in values}
            found = self._sql.case(key, cases, found)
        return found
