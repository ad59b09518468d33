"""A database's columns as the numbers and levels that `predict` would read from them."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from lineal.errors import LinealError, listing, quote
from lineal.formula import Level, ModelSpec, Variable
from lineal.output.sql.dialect import Syntax, dialects_with
from lineal.sources import ReadOptions
from lineal.sources.codes import usable_codes
from lineal.sources.labels import KnownLevels, as_level, missing_codes, value_of

_MICROSECONDS = {"date": 864e8, "duration": 1e6}
_DURATION = re.compile(r"(?:(-?\d+) days?, )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


class StoredColumns:
    """Reads the variables of one model in one dialect."""

    def __init__(self, spec: ModelSpec, syntax: Syntax) -> None:
        self._spec, self._sql = spec, syntax

    def values(self, name: str) -> str:
        """A column as float64, NULL where it holds text that means no such value."""
        sql, variable, column = self._sql, self._spec.variable[name], self._sql.column(name)
        if variable.kind not in _MICROSECONDS:
            words = {"'true'": "1", "'false'": "0"} if "boolean" in variable.features else {}
            return sql.case(f"LOWER({sql('trim', sql('text', column))})", words, sql("number", column))
        if variable.kind not in sql:
            raise LinealError(
                f"{quote(name)} is a {variable.kind}, which can be written for "
                f"{listing(dialects_with(variable.kind), 20)} only. Convert the column to a number and refit."
            )
        return f"({self._microseconds(variable)} / {sql.number(_MICROSECONDS[variable.kind])})"

    def not_coded(self, name: str) -> list[str]:
        """The condition, if any, that a column does not hold one of the fit's codes for a missing value."""
        sql, na, variable = self._sql, self._spec.na, self._spec.variable[name]
        codes = missing_codes(ReadOptions(na=na), variable.kind)
        if variable.kind == "duration":
            key, literals = sql("text", sql.column(name)), list(map(sql.string, na))
        elif variable.kind == "date" and codes:
            moments = (_value(code.isoformat(), "date") or 0 for code in codes)
            key, literals = self._microseconds(variable), list(map(sql.number, moments))
        else:
            key, literals = self.values(name), [sql.number(stored) for code in codes for stored in _as_stored(code)]
        return [f"{key} NOT IN ({', '.join(literals)})"] if literals else []

    def present(self, name: str) -> str:
        """A column as float64, NULL wherever it is missing."""
        value = self._sql("not nan", self.values(name))
        return next((f"CASE WHEN {condition} THEN {value} END" for condition in self.not_coded(name)), value)

    def as_written(self, name: str, constants: Sequence[float]) -> str:
        """The same, for comparing with constants: the 0.1 of a float32 column equals 0.1."""
        sql, value = self._sql, self.present(name)
        constants = constants if self._spec.variable[name].kind == "number" else ()
        narrow = {sql.number(stored): sql.number(one) for one in constants for stored in _as_stored(one)[1:]}
        return sql.case(value, narrow, value)

    def lacks_label(self, name: str) -> str:
        """The condition that a column of labels is missing."""
        sql, variable, options = self._sql, self._spec.variable[name], ReadOptions(na=self._spec.na)
        text, declared = sql("text", sql.column(name)), variable.categories is not None
        words = dict.fromkeys(map(sql.string, options.na if declared else options.missing))
        ways = [f"{sql('exact', text if declared else sql('trim', text))} IN ({', '.join(words)})"] if words else []
        if codes := missing_codes(options):
            ways.append(f"{sql('number', sql.column(name))} IN ({', '.join(map(sql.number, codes))})")
        return f"(CASE WHEN {' OR '.join([f'{text} IS NULL', *ways])} THEN 1 ELSE 0 END = 1)"

    def matches(self, names: Sequence[str], texts: Sequence[str]) -> str:
        """The condition that a column's label is one of these texts, or is that of a second column."""
        variables = [self._spec.variable[name] for name in names]
        if texts:
            levels = dict.fromkeys(one for text in texts if (one := as_level(text, variables[0].kind)) is not None)
            keys = self.keys(names[0], [*levels], as_written=True)
            same = " OR ".join(f"{key} IN ({', '.join(one)})" for key, one in keys.items())
        else:
            same = " = ".join(self._as_text(variable, ())[0] for variable in variables)
        missing = " OR ".join(map(self.lacks_label, names))
        return f"(CASE WHEN {missing} THEN NULL WHEN {same or '0 = 1'} THEN 1 ELSE 0 END = 1)"

    def keys(self, name: str, levels: Sequence[Level], *, as_written: bool = False) -> dict[str, dict[str, Level]]:
        """Expressions in a categorical column, as a value and as text, each with the literals that mean a level."""
        sql, variable, column = self._sql, self._spec.variable[name], self._sql.column(name)
        codes = usable_codes(variable)
        values = {level: _value(codes.get(level, level), variable.kind) for level in levels}
        uses, (text, spellings) = Counter(values.values()), self._as_text(variable, levels, as_written)
        by_value = {value: level for level, value in values.items() if value is not None and uses[value] == 1}
        timed, key = variable.kind in _MICROSECONDS, sql("number", column)
        if timed and variable.kind not in sql:  # The database converts each literal to the column's type.
            return {column: {sql.string(str(level).replace(",", "")): level for level in levels}}
        if timed:
            key = self._microseconds(variable)
        elif variable.spelling != "typed" and "is text" in sql:  # As text, 07 is not 007.
            key = f"CASE WHEN NOT ({sql('is text', column)}) THEN {key} END"
            if len(by_value) < len(levels) - uses[None]:  # The number 7 could be either.
                text = f"CASE WHEN {sql('is text', column)} THEN {text} END"
        elif variable.kind != "number" or variable.spelling == "padded":
            by_value = {}
        if timed or variable.spelling == "typed":
            covered = {level for level in by_value.values() if not isinstance(level, bool)}
            spellings = {literal: level for literal, level in spellings.items() if level not in covered}
        if not timed:
            by_value = {stored: level for value, level in by_value.items() for stored in _as_stored(value)} | by_value
        found = {key: {sql.number(value): level for value, level in by_value.items()}, text: spellings}
        return {key: literals for key, literals in found.items() if literals}

    def _as_text(
        self, variable: Variable, levels: Sequence[Level], as_written: bool = False
    ) -> tuple[str, dict[str, Level]]:
        """The column as text, and those spellings of the levels that `predict` accepts."""
        sql, fold = self._sql, self._spec.letter_case == "ignore" and variable.categories is None
        text = sql("text", sql.column(variable.name))
        if all(str(level) == str(level).strip() for level in levels):  # Only declared categories keep their spaces.
            text = sql("trim", text)
        source = replace(variable, spelling="padded" if as_written else "plain")
        known = KnownLevels(levels, source if as_written else variable, fold, adding=False)
        coded = usable_codes(variable)
        found: dict[str, Level] = {str(coded[level]): level for level in levels if level in coded}
        for spelling in (spelling for level in levels for spelling in _spellings(level, fold)):
            if (level := known.match(spelling, as_level(spelling, variable.kind), source)) is not None:
                # Some databases lower only ASCII.
                forms = [spelling.lower(), spelling.encode().lower().decode()] if fold else [spelling]
                found |= dict.fromkeys(forms, level)
        return sql("exact", f"LOWER({text})" if fold else text), {sql.string(s): level for s, level in found.items()}

    def _microseconds(self, variable: Variable) -> str:
        """NULL for a time that has a zone where the fit's had none, or the reverse, if the database can tell."""
        sql, column = self._sql, self._sql.column(variable.name)
        if variable.kind == "duration":
            return sql("duration", column)
        text, zoned, local = sql("text", column), sql("zoned", column), sql("date", column)
        if "has zone" not in sql:
            return zoned if variable.zoned else local
        zoned, local = "NULL" if variable.zoned is False else zoned, "NULL" if variable.zoned else local
        return (
            f"CASE WHEN {text} NOT LIKE '____-__-__%' THEN NULL "  # The database would guess at 01/02/03.
            f"WHEN {sql('has zone', text)} THEN {zoned} ELSE {local} END"
        )


def _value(level: Level, kind: str) -> float | None:
    """A level as a number, in microseconds for a time; None unless float64 tells it from its neighbours."""
    value, microsecond = value_of(level), timedelta(microseconds=1)
    if kind == "date" and isinstance(value, datetime):
        return (value.replace(tzinfo=value.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)) / microsecond
    if kind == "duration" and (parts := _DURATION.fullmatch(str(level))):
        days, hours, minutes, seconds = map(float, parts.groups("0"))
        return timedelta(days, seconds, hours=hours, minutes=minutes) / microsecond
    return float(value) if kind not in _MICROSECONDS and isinstance(value, int | float) and abs(value) < 2**53 else None


def _as_stored(value: float) -> list[float]:
    """A number, and what a float32 column holds for it, if that prints the same."""
    narrow = np.float32(value if abs(value) < 1e38 else 0)
    return [value, float(narrow)] if float(narrow) != value and float(str(narrow)) == value else [value]


def _spellings(level: Level, any_case: bool) -> list[str]:
    """The ways in which a level is likely to be stored as text, or to be cast to it."""
    text, value = str(level), value_of(level)
    found = [text, text.strip()]
    if isinstance(value, bool):
        found += [str(int(value)), str(value), str(value).lower(), str(value).upper()]
    elif isinstance(value, int | float):
        whole = as_level(value, "number")
        found += [str(whole), f"{whole}.0", repr(float(value))]
    if any_case:
        found += [text.upper(), text.lower(), text.casefold(), text.title(), text.capitalize()]
    return list(dict.fromkeys(form for one in found for form in (one, unicodedata.normalize("NFD", one))))
