"""A stored column to labels, which are text as written, and new labels to the levels of a fit."""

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

import numpy as np
import polars as pl

from lineal.errors import DataError, listing, quote
from lineal.formula import Level, Variable
from lineal.kernels import Ints
from lineal.moments import Labels
from lineal.moments.block import distinct_integers
from lineal.sources.options import ReadOptions

_NUMBER = re.compile(r"[-+]?([0-9]{1,300}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,299})(?:\.0+)?")
_BOOLEANS = {"true": True, "false": False}


def missing_codes(options: ReadOptions) -> list[float]:
    """The numbers among the words for a missing value. They count however they are written."""
    return [float(code) for word in options.na if _NUMBER.fullmatch(code := word.replace(",", "."))]


def as_level(value: object, kind: str) -> Level | None:
    """A value as a level of a variable of this kind. Text becomes a number only if that loses nothing of it."""
    if isinstance(value, str):
        text = value if value.isascii() else unicodedata.normalize("NFC", value)
        if kind != "number":
            return text
        if whole := _WHOLE.fullmatch(text):
            return int(whole[1])
        return (
            float(text) if _NUMBER.fullmatch(text) and repr(float(text)) == text else _BOOLEANS.get(text.lower(), text)
        )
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
        self.fitted, self._ignore_case, self._adding = fitted, ignore_case, adding
        self._exact = {level: level for level in levels}
        self._levels = levels

    @cached_property
    def _by_value(self) -> dict[object, list[Level]]:
        found: dict[object, list[Level]] = {}
        for level in self._levels:
            trimmed = unicodedata.normalize("NFC", level.strip()) if isinstance(level, str) else level
            found.setdefault(value_of(identity(trimmed, self._ignore_case)), []).append(level)
        return found

    def match(self, stored: object, label: Level | None, source: Variable) -> Level | None:
        """The level that a label means, or None if there is none. `stored` is the value as the source has it."""
        written = isinstance(stored, str)
        if written and stored in self._exact:
            return self._exact[stored]
        if label is None:
            return None
        if label in self._exact and (written or self.fitted.spelling != "padded"):
            return self._exact[label]
        value = value_of(identity(label, self._ignore_case))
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


def to_labels(
    series: pl.Series,
    variable: Variable,
    options: ReadOptions,
    known: KnownLevels | None = None,
    *,
    is_id: bool = False,
) -> tuple[Labels, list[tuple[Level, Level]]]:
    """The labels of a column, each as the known level that it means or else as its `identity`; and their spellings."""
    stored, codes = _distinct(series)
    values = stored.to_list()
    if stored.dtype.is_integer() and not (known or options.na or stored.has_nulls()):
        return Labels(values, codes), [] if is_id else list(zip(values, values, strict=True))
    kind = known.fitted.kind if known else variable.kind
    labels = [as_level(value, kind) for value in _read(stored, variable, options)]
    if options.na and variable.kind != "date":
        coded = set(missing_codes(options))
        labels = [None if label is None or value_of(label) in coded else label for label in labels]
    ignore_case = options.letter_case == "ignore" and variable.categories is None and not is_id
    index, recode, spellings = dict[Level, int](), [], []
    for value, label in zip(values, labels, strict=True):
        key = known.match(value, label, variable) if known and (label is not None or value not in options.na) else None
        if key is None and label is not None:
            spellings.append((key := identity(label, ignore_case), label))
        recode.append(-1 if key is None else index.setdefault(key, len(index)))
    return Labels(list(index), codes if len(index) == len(values) else np.array(recode, np.int64)[codes]), spellings


def _distinct(series: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct values, null among them, and each row's index there."""
    import polars as pl

    if series.dtype.is_integer() and not series.has_nulls() and series.dtype.base_type() not in (pl.Int128, pl.UInt128):
        distinct, codes = distinct_integers(series.to_numpy())
        return pl.Series(distinct), codes
    if series.dtype == pl.String:
        series = series.cast(pl.Categorical(pl.Categories.random()))
    if isinstance(series.dtype, pl.Categorical | pl.Enum):
        physical = series.to_physical().cast(pl.Int64)
        used, codes = distinct_integers((physical.fill_null(-1) if series.has_nulls() else physical).to_numpy())
        example = np.empty(len(used), np.int64)
        example[codes] = np.arange(len(codes))
        return series.gather(example).cast(pl.String), codes
    found = series.drop_nulls().unique().sort()
    places = found.search_sorted(series).to_numpy() if len(found) else 0
    codes = np.where(series.is_null().to_numpy(), len(found), places).astype(np.int64)
    return found.extend_constant(None, 1), codes


def _read(stored: pl.Series, variable: Variable, options: ReadOptions) -> list[Any]:
    """Distinct values as Python has them: text trimmed, and parsed if it spells a date or a time."""
    import polars as pl

    from lineal.sources import dates

    if stored.dtype == pl.Float32:  # Or 0.1 would be 0.10000000149.
        stored = stored.cast(pl.String).cast(pl.Float64)
    values = stored.to_list()
    if stored.dtype != pl.String:
        return values
    if variable.categories is not None:
        return [None if text in options.na else text for text in values]
    missing = {None, *options.missing}
    texts = [None if (trimmed := text and text.strip()) in missing else trimmed for text in values]
    if variable.decimal == ",":
        return [
            point if text and _NUMBER.fullmatch(point := text.replace(",", ".")) and "," in text else text
            for text in texts
        ]
    if variable.kind not in ("date", "duration"):
        return texts
    cells = pl.Series(texts, dtype=pl.String)
    if variable.kind == "duration":
        parsed = dates.parse_times(cells)
    else:
        parsed = dates.parse(cells, variable.date_order, bool(variable.zoned)).dt.replace_time_zone(
            "UTC" if variable.zoned else None
        )
    return [text if value is None else value for text, value in zip(texts, parsed, strict=True)]
