"""Levels of categorical columns: finding them in a chunk, keeping them exact, and ordering them."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lineal.data.block import Groups
from lineal.data.table import MISSING_WORDS
from lineal.errors import DataError, listing, quote
from lineal.formula import Level, Operand
from lineal.moments import Ints

if TYPE_CHECKING:
    import polars as pl

_WHOLE = re.compile(r"[-+]?[0-9]{1,300}")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_MANY_NUMBERS = 10


def distinct_integers(values: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The sorted distinct values, and each row's index among them."""
    if len(values) and 0 <= int(values.max()) - int(low := values.min()) <= 4 * len(values):
        offsets = (
            np.subtract(values, low, dtype=np.int64, casting="unsafe") if low else values.astype(np.int64, copy=False)
        )
        present = np.zeros(int(offsets.max()) + 1, bool)
        present[offsets] = True
        found = np.flatnonzero(present)
        codes = offsets if len(found) == len(present) else (np.cumsum(present) - 1)[offsets]
        return found.astype(values.dtype) + low, codes
    return np.unique(values, return_inverse=True)


def factorize_integers(values: NDArray[Any]) -> Groups:
    """Integers as their own labels."""
    distinct, codes = distinct_integers(values)
    return Groups(distinct.tolist(), codes)


def factorize(series: pl.Series, kind: str, spellings: Mapping[object, Level] | None = None) -> Groups:
    """The levels in a column, as a variable of this kind has them, and each row's index among them.

    `spellings` gives the levels that some dates already have, by their `moment`.
    """
    import polars as pl

    if series.dtype.is_integer() and not series.has_nulls() and kind == "number" and series.dtype != pl.Int128:
        return factorize_integers(series.to_numpy())
    words = MISSING_WORDS if series.dtype == pl.String else ()
    if series.dtype == pl.String:
        series = series.cast(pl.Categorical(pl.Categories.random()))
    if isinstance(series.dtype, pl.Categorical | pl.Enum):
        physical = series.to_physical().cast(pl.Int64)
        used, codes = distinct_integers((physical.fill_null(-1) if series.has_nulls() else physical).to_numpy())
        example = np.empty(len(used), np.int64)
        example[codes] = np.arange(len(codes))
        values = series.gather(example).to_list()
    else:
        distinct = series.drop_nulls().unique().sort()
        values = [*distinct.to_list(), None]
        places = distinct.search_sorted(series).to_numpy() if len(distinct) else 0
        codes = np.where(series.is_null().to_numpy(), len(distinct), places).astype(np.int64)
    index: dict[Level, int] = {}
    levels = [None if value in words else as_level(value, kind) for value in values]
    if spellings:
        levels = [spellings.get(moment(level), level) for level in levels]
    recode = [-1 if level is None else index.setdefault(level, len(index)) for level in levels]
    return Groups(list(index), codes if len(index) == len(values) else np.array(recode, np.int64)[codes])


def as_level(value: object, kind: str) -> Level | None:
    """A value as a level: numbers by value even where a file spells them differently, the rest as text."""
    if value is None or value != value:
        return None
    if kind != "number":
        return str(value)
    if isinstance(value, str):
        if value.lower() in ("true", "false"):
            return value.lower() == "true"
        return int(value) if _WHOLE.fullmatch(value) else float(value) if _NUMBER.fullmatch(value) else value
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value if isinstance(value, int | float) and abs(value) != np.inf else str(value)


def moment(level: Level | None) -> object:
    """What a date is, however it is written."""
    try:
        return datetime.fromisoformat(str(level))
    except ValueError:
        return level


def order_levels(operand: Operand, kind: str, found: Collection[Level]) -> tuple[Level, ...]:
    """Sort levels (numbers by value, text by code point, declared ones as declared), the reference first."""
    if not operand.declared:
        _refuse_stray_text(operand.name, found)
    if any(isinstance(level, float) for level in found):
        found = [float(v) if isinstance(v, int) and abs(v) < 2**53 else v for v in found]
    rank = {level: k for k, level in enumerate(operand.order or ())}
    levels = sorted(found, key=lambda level: (rank.get(level, len(rank)), isinstance(level, str), level))
    if operand.ref is not None:
        if (ref := as_level(operand.ref, kind)) not in levels:
            raise DataError(
                f"The reference level {quote(operand.ref)} is in no usable row of {quote(operand.variables[0])}. "
                f"Choose from {listing(levels)}."
            )
        levels.insert(0, levels.pop(levels.index(ref)))
    return tuple(levels)


def _refuse_stray_text(name: str, levels: Collection[Level]) -> None:
    """Catch a numeric column that began with so much text that it was taken for a categorical."""
    words = sorted(str(level) for level in levels if not _NUMBER.fullmatch(str(level)))
    if words and len(levels) - len(words) > max(len(words), _MANY_NUMBERS):
        raise DataError(
            f"{quote(name)} is mostly numbers, but also holds {listing(words)}. "
            f"Correct those values, or write {quote(f'C({name})')} if the column is categorical."
        )
