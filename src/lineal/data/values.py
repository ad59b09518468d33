"""Typed columns to floating-point numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lineal.data.table import MISSING_WORDS, kind_of
from lineal.errors import DataError, quote

_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_HOLDS = {"number": "numbers", "date": "dates", "duration": "times", "text": "text"}


def present_text(series: pl.Series) -> pl.Series:
    """Text without surrounding spaces, null where it is a word for missing."""
    text = series.cast(pl.String).str.strip_chars()
    return text.set(text.is_in(MISSING_WORDS).fill_null(False), None)


def to_numbers(series: pl.Series, kind: str, locate: Callable[[int], str]) -> NDArray[Any]:
    """Floats with NaN for missing. Dates count days from 1970-01-01 (UTC), and times count seconds."""
    dtype = series.dtype
    if kind == "number" and dtype in (pl.Float64, pl.Float32):
        return series.to_numpy()
    found = kind_of(dtype, series.name)
    if series.null_count() == len(series):
        return pl.repeat(None, len(series), dtype=pl.Float64, eager=True).to_numpy()
    if found == "text" and kind != "duration":
        return to_numbers(_parse(series, kind, locate), kind, locate)
    if found != kind:
        raise DataError(
            f"{quote(series.name)} holds {_HOLDS[found]} here, but {_HOLDS[kind]} in the fit. Convert it to match."
        )
    if kind == "number":
        return series.cast(pl.Float64).to_numpy()
    ticks = _PER_SECOND[getattr(dtype, "time_unit", "ns")] * (86400 if kind == "date" else 1)
    return np.asarray(series.to_physical().cast(pl.Float64).to_numpy() / (1.0 if dtype == pl.Date else ticks))


def _parse(series: pl.Series, kind: str, locate: Callable[[int], str]) -> pl.Series:
    text = present_text(series)
    if kind == "number":
        parsed = text.cast(pl.Float64, strict=False)
    else:
        full = text.str.replace(r"^(\d{4}-\d\d-\d\d)$", "${1}T00:00:00").str.replace(" ", "T")
        parsed = full.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", strict=False)
    stray = (parsed.is_null() & text.is_not_null()).arg_true()
    if len(stray):
        name = series.name
        raise DataError(
            f"{quote(name)} must hold {_HOLDS[kind]}, but has {quote(text[stray[0]])} at {locate(stray[0])}. "
            f"Correct it or make it missing; a categorical predictor is written {quote(f'C({name})')}."
        )
    return parsed
