"""How a SQL dialect spells floats, levels, and columns as numbers."""

from __future__ import annotations

import functools
import re

import sqlglot
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect, Dialects

from lineal.errors import LinealError, listing, quote
from lineal.formula import Level
from lineal.options import check_choice

DIALECTS = tuple(sorted({one.value for one in Dialects} - {"", "dax", "prql", "solr", "tableau"}))
_EXPONENT_MEANS_FLOAT = ("athena", "bigquery", "clickhouse", "duckdb", "mysql", "presto", "sqlite", "trino", "tsql")
_RUN = 16
_HUGE = 1e308

_FRACTION = "CAST(SUBSTRING(c, INSTR(c || '.', '.')) AS REAL)"
_SQLITE = f"(ROUND((JULIANDAY(c) - {{}}) * 86400 - {_FRACTION}) * 1e6 + ROUND({_FRACTION} * 1e6))"
"""Microseconds since a Julian day. SQLite's own functions stop at milliseconds, so the fraction comes from the text."""
_TIMES = {
    "date": {
        "duckdb": "EPOCH_US(c) / 864e8",
        "sqlite": _SQLITE.format(2440587.5) + " / 864e8",
        "postgres": "CAST(EXTRACT(EPOCH FROM c) * 1000000 AS DOUBLE PRECISION) / 86400000000",
        "mysql": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', c) / 864e8",
        "snowflake": "CAST(DATE_PART(EPOCH_MICROSECOND, CAST(c AS TIMESTAMP)) AS DOUBLE) / 86400000000",
        **dict.fromkeys(["bigquery", "databricks", "spark"], "UNIX_MICROS(CAST(c AS TIMESTAMP)) / 86400000000"),
        **dict.fromkeys(["athena", "presto", "trino"], "TO_UNIXTIME(c) / 864e2"),
    },
    "duration": {
        "duckdb": "EPOCH_US(c) / 1e6",
        "sqlite": f"CASE TYPEOF(c) WHEN 'text' THEN {_SQLITE.format(2451544.5)} / 1e6 ELSE CAST(c AS REAL) END",
        "postgres": "CAST(EXTRACT(EPOCH FROM c) AS DOUBLE PRECISION)",
    },
}
"""The column `c` in days since 1970-01-01, or in seconds. SQLGlot has no portable form for either."""


class Syntax:
    """The smallest pieces of an expression, in one dialect."""

    def __init__(self, dialect: str) -> None:
        self._name = dialect.lower() if isinstance(dialect, str) else dialect
        check_choice("dialect", self._name, DIALECTS)

    def generate(self, expression: exp.Expr) -> str:
        """The expression as text."""
        dialect = Dialect.get_or_raise(self._name)
        if self._name == "sqlite":  # It reads a double-quoted name that no column has as text, and that as zero.
            dialect.IDENTIFIER_START = dialect.IDENTIFIER_END = "`"
        return dialect.generate(expression, copy=False)

    def number(self, value: float) -> exp.Expr:
        """A float64, written so that it is not read as a decimal."""
        digits = repr(abs(value))
        literal: exp.Expr = exp.Literal(this=digits if "e" in digits else digits + "e0", is_string=False)
        if value < 0:
            literal = exp.Neg(this=literal)
        return literal if self._name in _EXPONENT_MEANS_FLOAT else _cast(literal, "DOUBLE")

    def values(self, name: str, kind: str) -> exp.Expr:
        """A column as float64."""
        if kind not in _TIMES:
            return _cast(_column(name), "DOUBLE")
        if self._name not in _TIMES[kind]:
            raise LinealError(
                f"{quote(name)} is a {kind}, which can be written for {listing(sorted(_TIMES[kind]), 20)} only. "
                "Convert the column to a number and refit."
            )
        template = sqlglot.parse_one(_TIMES[kind][self._name], read=self._name)
        for column in list(template.find_all(exp.Column)):
            column.replace(_column(name))
        return template

    def finite(self, value: exp.Expr) -> exp.Expr:
        """A condition that NULL, NaN and infinity all fail."""
        return exp.LT(this=exp.Abs(this=value), expression=self.number(_HUGE))

    def present(self, name: str, kind: str) -> exp.Expr:
        """The condition that a column holds a finite value."""
        if self._name != "sqlite" or kind in _TIMES:
            return self.finite(self.values(name, kind))
        # A cast would make 0 of text such as 'NA'. Compared with a cast, only text that is a number passes.
        low, high = (_cast(self.number(end), "DOUBLE") for end in (-_HUGE, _HUGE))
        return exp.Between(this=_column(name), low=low, high=high)

    def labels(self, name: str, kind: str) -> exp.Expr:
        """A categorical column. SQLite and DuckDB may have typed a column of codes as numbers."""
        return _cast(_column(name), "TEXT") if kind == "text" and self._name in ("duckdb", "sqlite") else _column(name)

    def level(self, level: Level, kind: str) -> exp.Expr:
        """A level, to compare with `labels`."""
        if kind != "number":
            return _text(str(level).replace(",", "") if kind == "duration" else str(level))
        if isinstance(level, bool):
            return exp.Literal.number(int(level)) if self._name == "tsql" else exp.Boolean(this=level)
        return self.number(level) if isinstance(level, float) else exp.Literal.number(level)


def bracket(expression: exp.Expr) -> exp.Expr:
    """The expression as an operand."""
    loose = isinstance(expression, exp.Binary) and not isinstance(expression, exp.Pow)
    return exp.Paren(this=expression) if loose else expression


def chain(operator: type[exp.Expr], items: list[exp.Expr]) -> exp.Expr:
    """The items joined by an operator, as a shallow tree: databases limit the depth of an expression."""
    if len(items) > _RUN:
        return chain(operator, [bracket(chain(operator, items[k : k + _RUN])) for k in range(0, len(items), _RUN)])
    return functools.reduce(lambda left, right: operator(this=left, expression=right), items)


def _column(name: str) -> exp.Expr:
    return exp.Column(this=exp.Identifier(this=name, quoted=True))


def _cast(expression: exp.Expr, to: str) -> exp.Expr:
    return exp.Cast(this=expression, to=exp.DataType(this=exp.DataType.Type[to]))


def _text(text: str) -> exp.Expr:
    """Control characters are spelt by number, since they could end the statement or steer a terminal."""
    pieces: list[exp.Expr] = [
        exp.Chr(expressions=[exp.Literal.number(ord(piece))]) if k % 2 else exp.Literal.string(piece)
        for k, piece in enumerate(re.split(r"([\x00-\x1f\x7f-\x9f])", text))
    ]
    return bracket(chain(exp.DPipe, pieces))
