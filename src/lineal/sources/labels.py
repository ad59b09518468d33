"""Labels are text as written. Which of them are one level, and which level of a fit a new one means."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal
from functools import cached_property
from typing import Any

from lineal.errors import DataError, listing, quote
from lineal.formula import Level, Variable
from lineal.sources.options import ReadOptions

_NUMBER = re.compile(r"[-+]?([0-9]{1,300}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,299})(?:\.0+)?")
_BOOLEANS = {"true": True, "false": False}


def missing_codes(options: ReadOptions, kind: str = "number") -> list[Any]:
    """The numbers, or the dates, among the words for a missing value. They count however they are written."""
    values = (value_of(word.replace(",", ".")) for word in options.na)
    return [value for value in values if type(value) in ((datetime,) if kind == "date" else (int, float))]


def as_level(value: object, kind: str) -> Level | None:
    """A value as a level of a variable of this kind. Text becomes a number only if that loses nothing of it."""
    if isinstance(value, str):
        text = value if value.isascii() else unicodedata.normalize("NFC", value)
        if kind != "number":
            return text
        if whole := _WHOLE.fullmatch(text):
            return int(whole[1])
        exact = _NUMBER.fullmatch(text) and repr(float(text)) == text
        return float(text) if exact else _BOOLEANS.get(text.lower(), text)
    if value is None or value != value:
        return None
    if isinstance(value, float | Decimal) and math.isfinite(value):
        value = int(value) if value == int(value) else float(value)
    elif isinstance(value, datetime):
        value = value.astimezone(UTC) if value.tzinfo else value.date() if value.time() == time() else value
    return value if kind == "number" and isinstance(value, int | float) and abs(value) != math.inf else str(value)


def value_of(level: Level) -> object:
    """The number or the moment that a level stands for, however it is written; or else the level."""
    if not isinstance(level, str):
        return level
    if _NUMBER.fullmatch(level):
        return int(level) if level.lstrip("+-").isdigit() else float(level)
    with suppress(ValueError):
        return datetime.fromisoformat(level)
    return _BOOLEANS.get(level.lower(), level)


def identity(level: Level, ignore_case: bool) -> Level:
    """What the spellings of one label share. A whole number with `.0` is that number."""
    if not isinstance(level, str):
        return level
    if level[-1:] == "0" and (whole := _WHOLE.fullmatch(level)):
        return whole[1]
    return level.casefold() if ignore_case else level


class KnownLevels:
    """The levels of a fit, for matching the labels of new data.

    An exact match wins. Otherwise a label matches by value where one side cannot have kept its spelling: it came as a
    number, or as text in which nothing is padded. Rows that are to be added keep text such as 3.1 apart from 3.10.
    """

    def __init__(self, levels: Sequence[Level], fitted: Variable, ignore_case: bool, *, adding: bool) -> None:
        self.fitted, self._adding, self._exact = fitted, adding, {level: level for level in levels}
        self._ignore_case = ignore_case and fitted.categories is None

    @cached_property
    def _by_value(self) -> dict[object, list[Level]]:
        found: dict[object, list[Level]] = {}
        for level in self._exact:
            trimmed = unicodedata.normalize("NFC", level.strip()) if isinstance(level, str) else level
            found.setdefault(self._value(trimmed), []).append(level)
        return found

    def _value(self, level: Level) -> object:
        """Where it is not known whether the fit's times had a zone, those without one are in UTC."""
        value = value_of(identity(level, self._ignore_case))
        if isinstance(value, datetime) and self.fitted.zoned is None and self.fitted.kind == "date":
            return value.replace(tzinfo=value.tzinfo or UTC)
        return value

    def match(self, stored: object, label: Level | None, source: Variable) -> Level | None:
        """The level that a label means, or None if there is none. `stored` is the value as the source has it."""
        written = isinstance(stored, str)
        if isinstance(stored, str | float) and stored in self._exact and (written or self.fitted.spelling == "typed"):
            return self._exact[stored]
        if label is None:
            return None
        if label in self._exact and (written or self.fitted.spelling == "typed"):
            return self._exact[label]
        value = self._value(label)
        alike = self._by_value.get(value, [])
        if len(alike) > 1 and not written:
            raise DataError(
                f"{quote(source.name)} holds the number {quote(stored)}, which could be any of the levels "
                f"{listing(alike)}. Give the column as text."
            )
        if len(alike) != 1:
            return None
        both_written = written and self.fitted.spelling != "typed" and isinstance(value, int | float)
        if both_written and as_level(str(alike[0]).strip(), "number") != as_level(str(label), "number"):
            plain = source.spelling == "plain" and not isinstance(as_level(label, "number"), str)
            return alike[0] if plain and (isinstance(value, int) or not self._adding) else None
        return alike[0]
