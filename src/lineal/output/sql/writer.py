"""Polynomials in a design's columns as SQL."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from lineal.errors import LimitError
from lineal.formula import Design, Level, Node
from lineal.formula.evaluate import powers
from lineal.output.sql.columns import StoredColumns
from lineal.output.sql.dialect import Syntax, chain
from lineal.output.sql.polynomial import Lookup, Polynomial

_LONGEST = 10**7


class Writer:
    """Writes the expressions of one design in one dialect."""

    def __init__(self, design: Design, centres: Mapping[Node, float], dialect: str) -> None:
        self._spec, self._centres, self._sql = design.by_name, centres, Syntax(dialect)
        self._columns = StoredColumns(self._spec, self._sql)
        self._keys = {f: self._columns.keys(name, design.levels[f]) for f, name in self._spec.factors.items()}

    def usable(self) -> list[str]:
        """The conditions that every input is present, every transform finite and every level known."""
        names = dict.fromkeys(name for operand in self._spec.operands if operand.basis for name in operand.variables)
        parts = dict.fromkeys(part for slot in self._spec.slots for part in powers(slot.node) if part.args)
        values = [*map(self._columns.values, names), *map(self._node, parts)]
        conditions = [self.within(value, self._sql.largest) for value in values]
        conditions += [condition for name in names for condition in self._columns.not_coded(name)]
        known = ([f"{key} IN ({', '.join(found)})" for key, found in keys.items()] for keys in self._keys.values())
        return conditions + [f"({' OR '.join(ways)})" for ways in known]

    def within(self, value: str, bound: float) -> str:
        """The condition that a value is no further from zero than a bound. NULL, NaN and infinity all fail it."""
        return f"ABS({value}) <= {self._sql.number(bound)}"

    def sum(self, polynomial: Polynomial) -> str:
        """The value of a polynomial."""
        terms = [
            chain("*", [self._lookup(operands, lookup), *(self._power(*part) for part in monomial)])
            for (monomial, operands), lookup in polynomial.items()
        ]
        return chain("+", terms or [self._sql.number(0)])

    def _power(self, node: Node, power: int) -> str:
        base = self._node(node)
        if node in self._centres:
            base = f"({base} - {self._sql.number(self._centres[node])})"
        return base if power == 1 else self._sql("power", base, str(power))

    def _lookup(self, operands: tuple[int, ...], lookup: Lookup) -> str:
        """A coefficient, chosen by a CASE for each categorical operand."""
        if not operands:
            return self._sql.number(float(lookup[()]))
        branches: dict[Level, Lookup] = defaultdict(dict)
        for levels, value in lookup.items():
            branches[levels[0]][levels[1:]] = value
        values = {level: self._lookup(operands[1:], rest) for level, rest in branches.items()}
        found = self._sql.number(0)
        for key, literals in reversed(self._keys[operands[0]].items()):
            cases = {literal: values[level] for literal, level in literals.items() if level in values}
            found = self._sql.case(key, cases, found)
        return found

    def _node(self, node: Node) -> str:
        sql = self._sql
        if node.op == "column":
            return self._columns.values(node.name)
        if node.op == "number":
            return sql.number(node.value)
        a, b, *_ = *map(self._node, node.args), ""
        if len(a) + len(b) > _LONGEST:  # Each guard repeats its operands.
            raise LimitError("The formula nests its transforms too deeply for SQL. Compute the inner ones as columns.")
        if node.op == "log1p":  # The second term restores what rounding 1 + x lost.
            return f"({sql('log', f'(1 + {a})')} + ({a} - ((1 + {a}) - 1)) / NULLIF(1 + {a}, 0))"
        if node.op == "log10":
            return f"({sql('log', a)} / {sql.number(math.log(10))})"
        if node.op == "/":
            return f"({a} / NULLIF({b}, 0))"
        if node.op in ("+", "-", "*"):
            return f"({a} {node.op} {b})"
        return f"(-{a})" if node.op == "neg" else sql("power" if node.op == "**" else node.op, a, b)
