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
        sql, na = self._sql, self._spec.na
        if self._spec.variable[name].kind in _MICROSECONDS:
            key, codes = sql("text", sql.column(name)), list(map(sql.string, na))
        else:
            numbers = [stored for code in missing_codes(ReadOptions(na=na)) for stored in _as_stored(code)]
            key, codes = self.values(name), list(map(sql.number, numbers))
        return [f"{key} NOT IN ({', '.join(codes)})"] if codes else []

    def keys(self, name: str, levels: Sequence[Level]) -> dict[str, dict[str, Level]]:
        """Expressions in a categorical column, as a value and as text, each with the literals that mean a level."""
        sql, variable, column = self._sql, self._spec.variable[name], self._sql.column(name)
        values = {level: _value(level, variable.kind) for level in levels}
        uses, (text, spellings) = Counter(values.values()), self._as_text(variable, levels)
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

    def _as_text(self, variable: Variable, levels: Sequence[Level]) -> tuple[str, dict[str, Level]]:
        """The column as text, and those spellings of the levels that `predict` accepts."""
        sql, fold = self._sql, self._spec.letter_case == "ignore" and variable.categories is None
        text = sql("text", sql.column(variable.name))
        if all(str(level) == str(level).strip() for level in levels):  # Only declared categories keep their spaces.
            text = sql("trim", text)
        known, source = KnownLevels(levels, variable, fold, adding=False), replace(variable, spelling="plain")
        found: dict[str, Level] = {}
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
