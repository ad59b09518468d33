"""Expressions as SQL: arithmetic, conditions, parts of dates and piecewise polynomials."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from lineal.errors import LimitError, LinealError, listing, quote
from lineal.formula import Node
from lineal.formula.evaluate import constant_value
from lineal.formula.expression import COMPARISONS, CONDITIONS, DATE_PARTS, Pieces, apply
from lineal.formula.splines import shifted
from lineal.output.sql.columns import StoredColumns
from lineal.output.sql.dialect import Syntax, dialects_with

_LONGEST = 10**7
_UTC = ("", "UTC", "Etc/UTC")


class Expressions:
    """Writes expressions in a model's columns. A missing or undefined value is NULL."""

    def __init__(self, columns: StoredColumns, syntax: Syntax) -> None:
        self._columns, self._sql = columns, syntax
        self.given: dict[Node, str] = {}
        """Leaves that stand for an expression which is already written."""

    def value(self, node: Node, screened: bool = True) -> str:
        """A float64. Unless its columns are `screened` elsewhere, their codes for a missing value become NULL here."""
        sql, op = self._sql, node.op
        if op == "column":
            return self.given.get(node) or (self._columns.values if screened else self._columns.present)(node.name)
        if op == "number":
            return sql.number(node.value)
        if op in CONDITIONS:
            holds = self._holds(node)
            return _bounded(f"CASE WHEN {holds} THEN {sql.number(1)} WHEN NOT {holds} THEN {sql.number(0)} END")
        if op in ("pmin", "pmax"):
            a, b = (self._ranked(arg, screened, (1,) if op == "pmin" else (-1,)) for arg in node.args)
            lesser, greater = (a, b) if op == "pmin" else (b, a)
            return _bounded(f"CASE WHEN {a} <= {b} THEN {lesser} WHEN {a} > {b} THEN {greater} END")
        if not node.args:
            raise LinealError(f"{quote(node)} is text, which has no value as a number. Compare it with a column.")
        a, b, *_ = *(self.value(arg, screened) for arg in node.args), ""
        if op == "piecewise":
            return _bounded(self.piecewise(a, [(Fraction(1), node.pieces)]))
        return _bounded(self._date_part(node, a) if op in DATE_PARTS else self._arithmetic(op, a, b))

    def _arithmetic(self, op: str, a: str, b: str) -> str:
        sql = self._sql
        if op == "log1p":  # The second term restores what rounding 1 + x lost.
            return f"({sql('log', f'(1 + {a})')} + ({a} - ((1 + {a}) - 1)) / NULLIF(1 + {a}, 0))"
        if op in ("log2", "log10") and op not in sql:
            return f"({sql('log', a)} / {sql.number(math.log(int(op[3:])))})"
        if op == "/":
            return f"({a} / NULLIF({b}, 0))"
        if op in ("+", "-", "*"):
            return f"({a} {op} {b})"
        return f"(-{a})" if op == "neg" else sql("power" if op == "**" else op, a, b)

    def _ranked(self, node: Node, screened: bool = False, signs: Sequence[int] = (1, -1)) -> str:
        """A value that is to be compared. The infinities of x / 0 and log(0) that have these signs rank as such."""
        sql, value = self._sql, self.value(node, screened)
        if not node.args or node.op in CONDITIONS:
            return value
        poles = self._poles(node, screened)
        whens = " ".join(f"WHEN {poles[s]} THEN {sql.number(1.5 * s * sql.largest)}" for s in signs if s in poles)
        return f"CASE {whens} ELSE {sql('not nan', value)} END" if whens else sql("not nan", value)

    def _poles(self, node: Node, screened: bool) -> dict[int, str]:
        """For each sign, the condition that a quotient or a logarithm is infinite."""
        if node.op.startswith("log"):
            return {-1: f"{self.value(node.args[0], screened)} = {-(node.op == 'log1p')}"}
        if node.op in ("+", "-", "*", "/") and (constant := constant_value(node.args[1])):
            flip = -1 if constant < 0 and node.op in "*/" else 1
            return {flip * sign: test for sign, test in self._poles(node.args[0], screened).items()}
        if node.op == "*" and constant_value(node.args[0]):
            return self._poles(apply("*", *node.args[::-1]), screened)
        if node.op != "/":
            return {}
        first, divisor = (self.value(arg, screened) for arg in node.args)
        return {1: f"{divisor} = 0 AND {first} > 0", -1: f"{divisor} = 0 AND {first} < 0"}

    def _holds(self, node: Node) -> str:
        """A predicate in brackets. SQL's logic has the same three values."""
        op, args = node.op, node.args
        if op not in CONDITIONS:
            return f"({self._ranked(node)} <> 0)"
        if op in ("&", "|"):
            return _bounded(f"({self._holds(args[0])} {'AND' if op == '&' else 'OR'} {self._holds(args[1])})")
        if op == "!":
            return f"(NOT {self._holds(args[0])})"
        if op == "!=":
            return self._holds(apply("!", apply("==", *args)))
        if labels := [arg.name for arg in args if arg.op == "label"]:
            if op == "is.na":
                return self._columns.lacks_label(labels[0])
            return self._columns.matches(labels, [arg.name for arg in args if arg.op == "text"])
        if op == "is.na":
            return f"({self._ranked(args[0])} IS NULL)"
        constants = [value for arg in args if (value := constant_value(arg)) is not None]
        first, *others = (
            self._columns.as_written(arg.name, constants) if arg.op == "column" else self._ranked(arg) for arg in args
        )
        symbol = op.replace("==", "=") if op in COMPARISONS else "IN"
        return f"({first} {symbol} ({', '.join(others)}))"

    def _date_part(self, node: Node, days: str) -> str:
        sql = self._sql
        seconds = f"FLOOR(ROUND({days} * {sql.number(864e8)}) / {sql.number(1e6)})"
        if node.name not in _UTC:
            if "in zone" not in sql:
                raise LinealError(
                    f"{quote(node)} is local to {quote(node.name)}, which can be written for "
                    f"{listing(dialects_with('in zone'))} only. Store local times without a zone, and refit."
                )
            seconds = sql("in zone", seconds, sql.string(node.name))
        day = f"FLOOR({seconds} / {sql.number(86400)})"
        if node.op == "hour":
            return f"(FLOOR({seconds} / {sql.number(3600)}) - 24 * {day})"
        if node.op == "weekday":  # Day 0 was a Thursday.
            return f"({day} + 4 - 7 * FLOOR(({day} + 3) / {sql.number(7)}))"
        return f"({sql.number(1)} * {sql(node.op, sql('day', day))})"

    def piecewise(self, x: str, terms: Sequence[tuple[Fraction, Pieces]]) -> str:
        """A linear combination of piecewise polynomials in `x`, as one."""
        starts = sorted({piece[0] for _, pieces in terms for piece in pieces[1:]})
        origins = [min(pieces[0][0] for _, pieces in terms), *starts]
        tests = [*(self._below(x, start) for start in starts), f"{x} IS NOT NULL"]
        whens = (
            f"WHEN {test} THEN {self._horner(x, origin, _piece(terms, at, origin))}"
            for test, at, origin in zip(tests, [-math.inf, *starts], origins, strict=True)
        )
        return f"CASE {' '.join(whens)} END"

    def _below(self, x: str, start: float) -> str:
        before = math.nextafter(start, -math.inf)
        is_closed = len(repr(before)) < len(repr(start))
        return f"{x} <= {self._sql.number(before)}" if is_closed else f"{x} < {self._sql.number(start)}"

    def _horner(self, x: str, origin: float, coefficients: list[Fraction]) -> str:
        number, found = self._sql.number, ""
        for value in reversed(coefficients):
            if found:
                found = f"({number(value)} + ({x} - {number(origin)}) * {found})"
            elif value:
                found = number(value)
        return found or number(0)


def _piece(terms: Sequence[tuple[Fraction, Pieces]], at: float, origin: float) -> list[Fraction]:
    """The sum's coefficients in the piece that holds `at`, in powers of the distance from `origin`."""
    found = [Fraction(0)] * max(len(pieces[0]) - 1 for _, pieces in terms)
    for factor, pieces in terms:
        start, *own = next((piece for piece in reversed(pieces[1:]) if piece[0] <= at), pieces[0])
        distance = Fraction(origin) - Fraction(start)
        for n, value in enumerate(shifted(list(map(Fraction, own)), distance) if any(own) else ()):
            found[n] += factor * value
    return found


def _bounded(text: str) -> str:
    if len(text) > _LONGEST:  # Each guard repeats its operands.
        raise LimitError("The formula nests its transforms too deeply for SQL. Compute the inner ones as columns.")
    return text
