"""How each SQL dialect reads a column, and guards a function that would raise an error."""

from __future__ import annotations

import functools
import re
from typing import SupportsFloat

import sqlglot
from sqlglot import exp
from sqlglot.dialects.dialect import Dialects

from lineal.options import check_choice

DIALECTS = tuple(sorted({one.value for one in Dialects} - {"", "dax", "prql", "solr", "tableau"}))

_PORTABLE = {
    "literal": "CAST(_a AS DOUBLE)",
    "number": "CAST(_a AS DOUBLE)",
    "text": "CAST(_a AS TEXT)",
    "trim": "TRIM(_a)",
    "exact": "_a",
    "abs": "ABS(_a)",
    "log": "CASE WHEN _a > 0 THEN LN(_a) END",
    "sqrt": "CASE WHEN _a >= 0 THEN SQRT(_a) END",
    "sin": "CASE WHEN ABS(_a) < 1e100 THEN SIN(_a) END",
    "cos": "CASE WHEN ABS(_a) < 1e100 THEN COS(_a) END",
    "asinh": "CASE WHEN ABS(_a) < 1e-3 THEN _a * (1 - _a * _a / 6) "
    "WHEN ABS(_a) < 1e9 THEN SIGN(_a) * LN(ABS(_a) + SQRT(_a * _a + 1)) "
    "ELSE SIGN(_a) * (LN(ABS(_a)) + 0.6931471805599453e0) END",
    "not nan": "CASE WHEN ABS(_a) <= 1e125 THEN _a END",
    "year": "EXTRACT(YEAR FROM _a)",
    "month": "EXTRACT(MONTH FROM _a)",
    "exp": "CASE WHEN _a < -690 THEN 0 WHEN _a < 690 THEN EXP(_a) END",
    "power": "CASE WHEN _a = 0 THEN CASE WHEN _b >= 0 THEN POWER(_a, _b) END WHEN _a < 0 AND _b <> FLOOR(_b) THEN NULL "
    "WHEN _b * LN(ABS(_a)) < -690 THEN 0 WHEN _b * LN(ABS(_a)) < 690 THEN POWER(_a, _b) END",
}
"""Forms in `_a` and `_b` that SQLGlot translates. Many databases raise an error on overflow, and some on underflow."""

_IEEE = {"literal": "{a}", "exp": "EXP({a})", "power": "POWER({a}, {b})"}
_LOGS = {name: f"CASE WHEN {{a}} > 0 THEN {name.upper()}({{a}}) END" for name in ("log2", "log10")}
_NAN = "NULLIF({a}, CAST('NaN' AS %s))"
_DAY = "(DATE '1970-01-01' + CAST({a} AS INTEGER))"
_IN_ZONE = "CAST(EXTRACT(EPOCH FROM TIMEZONE({b}, TO_TIMESTAMP({a}))) AS DOUBLE PRECISION)"
_DECIMAL = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$'"
_SPACES = "CHR(32) || CHR(9) || CHR(10) || CHR(13) || CHR(160)"
_OFFSET = "({a} LIKE '%:%+%' OR {a} LIKE '%:%-%' OR {a} LIKE '%:%Z')"
_FRACTION = "CAST(SUBSTR({a}, INSTR({a} || '.', '.')) AS REAL)"
_JULIAN = f"(ROUND((JULIANDAY({{a}}) - %s) * 86400 - {_FRACTION}) * 1e6 + ROUND({_FRACTION} * 1e6))"
"""Microseconds since a Julian day. SQLite's own functions stop at milliseconds, so the fraction comes from the text."""
_EPOCH = "CAST(EXTRACT(EPOCH FROM CAST({a} AS %s)) * 1000000 AS DOUBLE PRECISION)"

_FORMS: dict[str, dict[str, str]] = {
    "duckdb": {
        **_IEEE,
        **_LOGS,
        "not nan": _NAN % "DOUBLE",
        "day": _DAY,
        "in zone": _IN_ZONE,
        "number": "TRY_CAST({a} AS DOUBLE)",
        "is text": "REGEXP_MATCHES(TYPEOF({a}), '^(VARCHAR|ENUM)')",
        "trim": f"TRIM({{a}}, {_SPACES})",
        "exact": '{a} COLLATE "binary"',
        "with key": "[{b} FOR lineal_key IN [{a}]][1]",
        "hex": "DECODE(UNHEX('{a}'))",
        "has zone": _OFFSET,
        "date": "EPOCH_US(TRY_CAST({a} AS TIMESTAMP))",
        "zoned": "EPOCH_US(TRY_CAST({a} AS TIMESTAMPTZ))",
        "duration": "EPOCH_US(TRY_CAST(CAST({a} AS TEXT) AS INTERVAL))",
    },
    "sqlite": {
        **_IEEE,
        **_LOGS,
        "asinh": "ASINH({a})",
        "not nan": "{a}",
        "day": "{a} * 86400, 'unixepoch'",
        "year": "STRFTIME('%Y', {a})",
        "month": "STRFTIME('%m', {a})",
        # A cast would make 0 of text such as 'NA'. Compared with a cast, only text that is a number passes.
        "number": "CASE WHEN {a} = CAST({a} AS NUMERIC) THEN CAST({a} AS REAL) END",
        "is text": "TYPEOF({a}) = 'text'",
        "trim": "TRIM({a}, CHAR(32, 9, 10, 13, 160))",
        "exact": "{a} COLLATE BINARY",
        "hex": "CAST(X'{a}' AS TEXT)",
        "has zone": _OFFSET,
        **dict.fromkeys(["date", "zoned"], _JULIAN % 2440587.5),
        "duration": f"CASE TYPEOF({{a}}) WHEN 'text' THEN {_JULIAN % 2451544.5} ELSE {{a}} * 1e6 END",
    },
    "postgres": {  # It has no cast from a Boolean to a float, but every type has one to text.
        "number": "CASE WHEN PG_TYPEOF({a}) = 'real'::REGTYPE THEN {a}::TEXT::REAL::FLOAT8 "
        "WHEN PG_TYPEOF({a}) IN ('float8', 'int4', 'int8', 'numeric') "
        f"OR {{a}}::TEXT ~ {_DECIMAL} THEN {{a}}::TEXT::FLOAT8 "
        "WHEN {a}::TEXT = 'true' THEN 1 WHEN {a}::TEXT = 'false' THEN 0 END",
        "exp": "CASE WHEN {a} < -690 THEN 0 WHEN {a} < 690 THEN EXP({a}) ELSE {a} * 'Infinity'::FLOAT8 END",
        "log10": _LOGS["log10"],
        "asinh": "ASINH({a})",
        "not nan": _NAN % "FLOAT8",
        "day": _DAY,
        "in zone": _IN_ZONE,
        "is text": "JSONB_TYPEOF(TO_JSONB({a})) = 'string'",
        "trim": f"BTRIM({{a}}, {_SPACES})",
        "exact": '{a} COLLATE "C"',
        "hex": "CONVERT_FROM(DECODE('{a}', 'hex'), 'UTF8')",
        "has zone": _OFFSET,
        "date": _EPOCH % "TIMESTAMP",
        "zoned": _EPOCH % "TIMESTAMPTZ",
        "duration": _EPOCH % "INTERVAL",
    },
    "mysql": {
        **_LOGS,
        "not nan": "{a}",
        "day": "(DATE '1970-01-01' + INTERVAL {a} DAY)",
        "literal": "{a}",
        "number": f"CASE WHEN CHARSET({{a}}) = 'binary' OR CAST({{a}} AS CHAR) REGEXP {_DECIMAL} "
        "THEN CAST({a} AS DOUBLE) END",
        "is text": "CHARSET({a}) <> 'binary'",
        "text": "CONVERT({a} USING utf8mb4)",
        "trim": "REGEXP_REPLACE({a}, '^[[:space:]]+|[[:space:]]+$', '')",
        "exact": "CAST({a} AS BINARY)",
        "hex": "X'{a}'",
        "date": f"CASE WHEN {{a}} LIKE '____-__-__%' AND NOT {_OFFSET} "
        "THEN TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {a}) END",
        # Anything else sees a TIMESTAMP in the session's zone. Only JSON tells that type from DATETIME.
        "zoned": "CASE WHEN CHARSET({a}) = 'binary' AND JSON_TYPE(JSON_EXTRACT(JSON_ARRAY({a}), '$[0]')) <> 'DATETIME' "
        "THEN UNIX_TIMESTAMP({a}) * 1000000 END",
        "duration": "TIMESTAMPDIFF(MICROSECOND, '2000-01-01', TIMESTAMP('2000-01-01', {a}))",
    },
    "spark": {
        **_IEEE,
        "not nan": _NAN % "DOUBLE",
        "day": "DATE_FROM_UNIX_DATE(CAST({a} AS INT))",
        "in zone": "UNIX_SECONDS(FROM_UTC_TIMESTAMP(TIMESTAMP_SECONDS({a}), {b}))",
        "number": "TRY_CAST({a} AS DOUBLE)",
        "is text": "TYPEOF({a}) LIKE 'string%'",
        "trim": "REGEXP_REPLACE({a}, '^[\\\\h\\\\v]+|[\\\\h\\\\v]+$', '')",
        "with key": "TRANSFORM(ARRAY({a}), lineal_key -> {b})[0]",
        "hex": "CAST(X'{a}' AS STRING)",
        "date": "UNIX_MICROS(CAST(CAST(TRY_CAST({a} AS TIMESTAMP_NTZ) AS STRING) || 'Z' AS TIMESTAMP))",
        "zoned": "UNIX_MICROS(TRY_CAST({a} AS TIMESTAMP))",
    },
    "bigquery": {
        "day": "DATE_FROM_UNIX_DATE(CAST({a} AS INT64))",
        "in zone": "UNIX_SECONDS(TIMESTAMP(DATETIME(TIMESTAMP_SECONDS(CAST({a} AS INT64)), {b})))",
        "literal": "{a}",
        "number": "CASE CAST({a} AS STRING) WHEN 'true' THEN 1 WHEN 'false' THEN 0 "
        "ELSE SAFE_CAST(CAST({a} AS STRING) AS FLOAT64) END",
        "is text": "JSON_TYPE(TO_JSON({a})) = 'string'",
        **dict.fromkeys(["date", "zoned"], "UNIX_MICROS(CAST({a} AS TIMESTAMP))"),
    },
    "snowflake": {
        "day": "DATEADD(DAY, {a}, DATE '1970-01-01')",
        "number": "TO_DOUBLE(TO_VARIANT({a}))",
        "is text": "IS_VARCHAR(TO_VARIANT({a}))",
        "date": "DATE_PART(EPOCH_MICROSECOND, CAST({a} AS TIMESTAMP_NTZ))",
        "zoned": "DATE_PART(EPOCH_MICROSECOND, CAST({a} AS TIMESTAMP_TZ))",
    },
    "trino": {
        **_IEEE,
        "day": "DATE_ADD('day', CAST({a} AS BIGINT), DATE '1970-01-01')",
        "number": "TRY_CAST({a} AS DOUBLE)",
        "is text": "TYPEOF({a}) LIKE '%char%'",
        "date": "ROUND(TO_UNIXTIME(WITH_TIMEZONE(CAST({a} AS TIMESTAMP(6)), 'UTC')) * 1e6)",
        "zoned": "ROUND(TO_UNIXTIME({a}) * 1e6)",
        "duration": "(DATE_DIFF('millisecond', TIME '00:00:00', {a}) * 1e3)",
    },
    "tsql": {
        "literal": "{a}",
        "number": "TRY_CAST({a} AS FLOAT)",
        "text": "CAST({a} AS NVARCHAR(4000))",
        "trim": "LTRIM(RTRIM({a}))",
        "exact": "{a} COLLATE Latin1_General_100_BIN2",
    },
    "oracle": {"literal": "CAST({a} AS BINARY_DOUBLE)", "number": "CAST({a} AS BINARY_DOUBLE)", "text": "TO_CHAR({a})"},
    "clickhouse": {"literal": "{a}"},
}
"""Forms that replace the portable ones, or add to them. `date`, `zoned` and `duration` count microseconds.

`day` is the date so many days after 1970-01-01, and `in zone` takes seconds since then from UTC to a zone's clock."""
_FORMS["presto"] = _FORMS["trino"] | {"date": "(DATE_DIFF('millisecond', TIMESTAMP '1970-01-01 00:00:00', {a}) * 1e3)"}
_FORMS |= {"athena": _FORMS["trino"], "databricks": _FORMS["spark"]}
_RUN, _FEW = 16, 4


def dialects_with(form: str) -> list[str]:
    """Those that have a form which is not portable."""
    return sorted(name for name, forms in _FORMS.items() if form in forms)


@functools.cache
def _forms_of(dialect: str) -> dict[str, str]:
    translated = {name: sqlglot.transpile(form, write=dialect)[0] for name, form in _PORTABLE.items()}
    return {name: re.sub(r"\b_([ab])\b", r"{\1}", form) for name, form in translated.items()} | _FORMS.get(dialect, {})


class Syntax:
    """The smallest pieces of an expression, in one dialect. Each can stand as an operand without brackets."""

    def __init__(self, dialect: str) -> None:
        self._name = dialect.lower() if isinstance(dialect, str) else dialect
        check_choice("dialect", self._name, DIALECTS)
        self._forms = _forms_of(self._name)
        self.largest = 1e125 if self._name == "oracle" else 1e308
        """About the largest number that a literal can hold."""

    def __contains__(self, form: str) -> bool:
        return form in self._forms

    def __call__(self, form: str, a: str, b: str = "") -> str:
        """A form with its operands."""
        return self._forms[form].format(a=a, b=b)

    def number(self, value: SupportsFloat) -> str:
        """A float64, written so that it is not read as a decimal."""
        digits = repr(float(value))
        literal = self("literal", digits if "e" in digits else digits + "e0")
        return f"({literal})" if literal[0] == "-" else literal

    def case(self, key: str, branches: dict[str, str], otherwise: str) -> str:
        """The branch whose literal equals the key. Some databases would compute the key again for each branch."""
        if not branches:
            return otherwise
        whens = " ".join(f"WHEN {literal} THEN {value}" for literal, value in branches.items())
        if len(branches) > _FEW and "with key" in self:
            return self("with key", key, f"CASE lineal_key {whens} ELSE {otherwise} END")
        return f"CASE {key} {whens} ELSE {otherwise} END"

    def column(self, name: str) -> str:
        """A quoted name."""
        if self._name == "sqlite":  # It reads a double-quoted name that no column has as text, and that as zero.
            return f"`{name.replace('`', '``')}`"
        return exp.to_identifier(name, quoted=True).sql(self._name)

    def string(self, text: str) -> str:
        """A literal. Control characters could end the statement, and what a backslash means can be a setting."""
        if "hex" in self and ("\\" in text or not text.isprintable()):
            return self("hex", text.encode().hex())
        return "N" * (self._name in ("tsql", "fabric")) + exp.Literal.string(text).sql(self._name)


def chain(operator: str, items: list[str]) -> str:
    """The items joined by an operator, as a shallow tree: databases limit the depth of an expression."""
    if len(items) > _RUN:
        return chain(operator, [f"({chain(operator, items[k : k + _RUN])})" for k in range(0, len(items), _RUN)])
    return f" {operator} ".join(items)
