"""A stored column to floating-point numbers, or to the reason why a cell is not one."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lineal.errors import DataError, quote
from lineal.formula import Variable
from lineal.options import as_written
from lineal.sources import dates, numbers
from lineal.sources.labels import missing_codes
from lineal.sources.numbers import matches
from lineal.sources.options import ReadOptions
from lineal.sources.table import Chunk
from lineal.sources.variables import HOLDS, ambiguity, kind_of, present

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_OTHERWISE = ". To use the column as categories, wrap it in C()"


def to_numbers(chunk: Chunk, variable: Variable, options: ReadOptions) -> NDArray[Any]:
    """A column as floats, NaN where missing. Dates count days from 1970-01-01 (UTC), and times count seconds."""
    series = chunk.frame[variable.name]
    if not series.dtype.is_float():
        if series.null_count() == len(series):
            return np.full(len(series), np.nan)
        if kind_of(series.dtype, series.name) == "text":
            series = _parse(present(series, options), chunk, variable)
        if (kind := kind_of(series.dtype, series.name)) != variable.kind:
            raise DataError(f"{quote(series.name)} holds {HOLDS[kind]} at {chunk.locate(0)}, and other values before.")
        if kind != "number":
            return _elapsed(series, 86400 if kind == "date" else 1)
        if series.dtype == pl.Boolean:
            return series.cast(pl.Float64).to_numpy()
    values = (series if series.dtype in (pl.Float64, pl.Float32) else series.cast(pl.Float64)).to_numpy()
    if options.na and (coded := np.isin(values, np.array(missing_codes(options), values.dtype))).any():
        return np.where(coded, np.nan, values).astype(values.dtype)
    return values


def _elapsed(series: pl.Series, seconds: int) -> NDArray[Any]:
    """In units of so many seconds. Whole microseconds are divided first, so that the stored unit changes no digit."""
    ticks = series.to_physical()
    if series.dtype == pl.Date:
        return ticks.cast(pl.Float64).to_numpy()
    if (per_second := _PER_SECOND[getattr(series.dtype, "time_unit", "ns")]) <= 10**6:
        return np.asarray(ticks.cast(pl.Float64).to_numpy() / (per_second * seconds))
    whole, rest = (part.cast(pl.Float64).to_numpy() for part in (ticks // 1000, ticks % 1000))
    return np.asarray(whole / (10**6 * seconds) + rest / (per_second * seconds))


def _parse(cells: pl.Series, chunk: Chunk, variable: Variable) -> pl.Series:
    decimal = chunk.notation.decimal or variable.decimal
    if variable.kind == "date":
        values = dates.parse(cells, variable.date_order, bool(variable.zoned))
    elif variable.kind == "duration":
        values = dates.parse_times(cells)
    elif "boolean" in variable.features:
        values = cells.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    else:
        doubts_point = chunk.notation.doubts_point
        if decimal is None and cells.str.contains("[.,]" if doubts_point else ",").any():
            decimal = numbers.find_decimal(cells)
            if (
                decimal is None
                and (unclear := numbers.is_ambiguous(cells, doubts_point) & numbers.is_number(cells)).any()
            ):
                row = unclear.arg_true()[0]
                raise bad_cell(cells, row, chunk, ambiguity(cells.slice(row, 1), doubts_point))
        values = numbers.parse(cells, decimal, variable.unit)
    if values.null_count() > cells.null_count():
        row = (values.is_null() & cells.is_not_null()).arg_true()[0]
        raise bad_cell(cells, row, chunk, _cause(cells.slice(row, 1), variable, decimal))
    return values


def bad_cell(cells: pl.Series, row: int, chunk: Chunk, cause: str) -> DataError:
    """The error for one cell, with its column, value and place."""
    return DataError(f"Column {quote(cells.name)} holds {quote(cells[row])} at {chunk.locate(row)}, which is {cause}.")


def _cause(cell: pl.Series, variable: Variable, decimal: str | None) -> str:
    """Why a cell cannot be read, and what to do."""
    text: str = cell[0]
    if text.casefold() == cell.name.casefold():
        return "the header again. Delete that line, or give the joined files separately"
    if variable.kind == "date" and matches(cell, dates.WRITTEN)[0]:
        return _date_cause(cell, variable)
    expected = {"date": "a date", "duration": "a time of day"}.get(variable.kind, "a number")
    if "boolean" in variable.features:
        expected = "TRUE or FALSE"
    elif variable.kind == "number" and numbers.is_number(cell)[0]:
        if numbers.parse(cell, decimal, unit := numbers.find_unit(cell))[0] is None:
            return f"not a number where the decimal mark is `{decimal or '.'}`. Use one mark throughout"
        if "%" in (unit, variable.unit):
            return "a percentage among other numbers, or the reverse. Write all of them with a percent sign, or none"
        return "in another currency than the rest. Convert them all to one"
    elif variable.kind == "number" and matches(cell, numbers.MEASURE)[0]:
        return "a number with a unit. Remove the units" + _OTHERWISE
    missing = as_written("na", quote(text)[1:-1])
    return f"not {expected}. Correct it, or if it means a missing value, set {missing}{_OTHERWISE}"


def _date_cause(cell: pl.Series, variable: Variable) -> str:
    if dates.needs_order(cell)[0] and variable.date_order is None:
        first, second = as_written("date_order", "dmy"), as_written("date_order", "mdy")
        return f"a date whose day and month could be either way round. For day first set {first}; or else {second}"
    if dates.has_zone(cell)[0] != bool(variable.zoned):
        return "among times with a UTC offset and times without. Give all of them an offset, or none"
    if cell.str.contains(" [A-Z]{3,4}$")[0] and not dates.has_zone(cell)[0] and not cell[0].endswith(("AM", "PM")):
        return "in a zone whose abbreviation is not unique. Write its offset from UTC, such as -05:00"
    order = {"dmy": " with the day first", "mdy": " with the month first"}.get(variable.date_order or "", "")
    return f"not a date{order}. Correct it"
