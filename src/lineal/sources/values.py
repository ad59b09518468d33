"""A stored column to floating-point numbers or to labels, or to the reason why a cell cannot be read."""

from __future__ import annotations

from datetime import UTC
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lineal.errors import DataError, quote
from lineal.formula import Level, Variable
from lineal.kernels import Ints
from lineal.moments import Labels
from lineal.moments.labels import distinct_integers
from lineal.options import as_written
from lineal.sources import dates, numbers
from lineal.sources.codes import levels_of_codes
from lineal.sources.labels import KnownLevels, as_level, identity, missing_codes, value_of
from lineal.sources.numbers import matches
from lineal.sources.options import ReadOptions
from lineal.sources.table import Chunk, nameless
from lineal.sources.variables import HOLDS, ambiguity, has_values, kind_of, present

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_PAST_INT64 = (pl.UInt64, pl.Int128, pl.UInt128)
_MIXED_ZONES = "among times with a UTC offset and times without. Give all of them an offset, or none"
_OTHERWISE = ". To use the column as categories, wrap it in C()"


def to_numbers(chunk: Chunk, variable: Variable, options: ReadOptions) -> NDArray[Any]:
    """A column as floats, NaN where missing. Dates count days from 1970-01-01 (UTC), and times count seconds."""
    series = chunk.frame.get_column(variable.name)
    if not (series.dtype.is_float() and variable.kind == "number"):
        if not has_values(series):
            return np.full(len(series), np.nan)
        _check_zone(series := nameless(series), variable)
        if kind_of(series.dtype, variable.name) == "text":
            series = _parse(present(series, options), chunk, variable)
        if (kind := kind_of(series.dtype, variable.name)) != variable.kind:
            name = quote(variable.name)
            raise DataError(f"{name} holds {HOLDS[kind]} at {chunk.locate(0)}, and other values before.")
    codes = missing_codes(options, variable.kind) if options.na and series.dtype != pl.Boolean else []
    if variable.kind == "duration":
        return _elapsed(series, 1)
    if variable.kind == "date":
        values = _elapsed(series, 86400)
        codes = [code.replace(tzinfo=code.tzinfo or UTC).timestamp() / 86400 for code in codes]
    else:
        values = (series if series.dtype in (pl.Float64, pl.Float32) else series.cast(pl.Float64)).to_numpy()
    return np.where(np.isin(values, np.array(codes, values.dtype)), np.nan, values) if codes else values


def _check_zone(series: pl.Series, variable: Variable) -> None:
    """A later partition may have another type than the first."""
    if {dates.is_zoned(series.dtype), variable.zoned} == {True, False} and series.count():
        raise DataError(f"{quote(variable.name)} holds {quote(series.drop_nulls()[0])}, which is {_MIXED_ZONES}.")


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
        values = dates.parse(cells, variable.date_order, bool(variable.zoned), variable.first_year)
    elif variable.kind == "duration":
        values = dates.parse_times(cells)
    elif "boolean" in variable.features:
        values = cells.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    else:
        doubts_point = chunk.notation.doubts_point or "doubted point" in variable.features
        doubt = decimal is None and cells.str.contains("[.,]" if doubts_point else ",").any()
        if doubt and (decimal := numbers.find_decimal(cells)) is None:
            unclear = (numbers.is_ambiguous(cells, doubts_point) & numbers.is_number(cells)).arg_true()
            if len(unclear):
                raise bad_cell(variable.name, cells, unclear[0], chunk, ambiguity(cells.gather(unclear), doubts_point))
        values = numbers.parse(cells, decimal, variable.unit)
        if not variable.unit and (late := numbers.first_currency(cells)):
            chunk.currencies[variable.name] = late[0], chunk.locate(late[1])
    if values.null_count() > cells.null_count():
        row = (values.is_null() & cells.is_not_null()).arg_true()[0]
        raise bad_cell(variable.name, cells, row, chunk, _cause(cells.slice(row, 1), variable, decimal))
    return values


def bad_cell(name: str, cells: pl.Series, row: int, chunk: Chunk, cause: str) -> DataError:
    """The error for one cell, with its column, value and place."""
    return DataError(f"Column {quote(name)} holds {quote(cells[row])} at {chunk.locate(row)}, which is {cause}.")


def _cause(cell: pl.Series, variable: Variable, decimal: str | None) -> str:
    """Why a cell cannot be read, and what to do."""
    text: str = cell[0]
    if text.casefold() == variable.name.casefold():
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
    if not variable.first_year and not dates.short_years(cell).isdisjoint(dates.UNCLEAR_YEARS):
        return (
            "in either century. Give the earliest year that two digits can stand for, as in first_year=1930 "
            "(command: --first-year 1930) for 1930 to 2029, or write the years with four digits"
        )
    if dates.needs_order(cell)[0] and variable.date_order is None:
        first, second = as_written("date_order", "dmy"), as_written("date_order", "mdy")
        return f"a date whose day and month could be either way round. For day first set {first}; or else {second}"
    if dates.has_zone(cell)[0] != bool(variable.zoned):
        return _MIXED_ZONES
    if cell.str.contains(" [A-Z]{3,4}$")[0] and not dates.has_zone(cell)[0] and not cell[0].endswith(("AM", "PM")):
        return "in a zone whose abbreviation is not unique. Write its offset from UTC, such as -05:00"
    order = {"dmy": " with the day first", "mdy": " with the month first"}.get(variable.date_order or "", "")
    return f"not a date{order}. Correct it"


def to_labels(
    series: pl.Series, variable: Variable, options: ReadOptions, known: KnownLevels | None = None
) -> tuple[Labels, list[tuple[Level, Level]]]:
    """The labels of a column, each as the known level that it means or else as its `identity`; and their spellings."""
    stored, codes = distinct_values(series := nameless(series))
    values, meant = stored.to_list(), known.fitted if known else variable
    levels = levels_of_codes(variable, meant)
    if (
        stored.dtype.is_integer()
        and meant.kind == "number"
        and not (known or levels or options.na or stored.has_nulls())
    ):
        return Labels(values, codes), list(zip(values, values, strict=True))
    _check_zone(series, variable)
    coded = set(missing_codes(options, meant.kind))
    ignore_case = options.letter_case == "ignore" and meant.categories is None
    index, recode, spellings = dict[Level, int](), [], []
    for value, read in zip(values, _read(stored, variable, options), strict=True):
        label = as_level(read, meant.kind)
        if coded and label is not None and type(code := value_of(label)) is not bool and code in coded:
            recode.append(-1)
            continue
        if levels and (code := as_level(read, variable.kind) if variable.value_labels else label) in levels:
            value = label = as_level(levels[code], meant.kind)
        key = known.match(value, label, variable) if known and value not in options.na else None
        if key is None and label is not None:
            spellings.append((key := identity(label, ignore_case), label))
        recode.append(-1 if key is None else index.setdefault(key, len(index)))
    return Labels(list(index), codes if len(index) == len(values) else np.array(recode, np.int64)[codes]), spellings


def distinct_values(series: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct values, null among them, and each row's index there."""
    if series.dtype.is_integer() and not series.has_nulls() and series.dtype.base_type() not in _PAST_INT64:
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
    if stored.dtype == pl.Float32:  # Or 0.1 would be 0.10000000149.
        stored = stored.cast(pl.String).cast(pl.Float64)
    if stored.dtype != pl.String:
        return stored.to_list()
    if variable.categories is not None:
        return [None if text in options.na else text for text in stored]
    if variable.kind == "text":  # For a few values, Python is quicker than Polars.
        missing = set(options.missing)
        return [None if (trimmed := text and text.strip()) in missing else trimmed for text in stored]
    cells = present(stored, options)
    if variable.decimal == ",":
        return cells.str.replace(",", ".").zip_with(matches(cells, numbers.PLAIN).fill_null(False), cells).to_list()
    if variable.kind == "duration":
        parsed = dates.parse_times(cells)
    elif variable.kind == "date":
        if len(odd := cells.filter(matches(cells, dates.WRITTEN) & (dates.has_zone(cells) != bool(variable.zoned)))):
            raise DataError(f"{quote(variable.name)} holds {quote(odd[0])}, which is {_MIXED_ZONES}.")
        parsed = dates.parse(cells, variable.date_order, bool(variable.zoned), variable.first_year)
        parsed = parsed.dt.replace_time_zone("UTC" if variable.zoned else None)
    else:
        return cells.to_list()
    return [text if value is None else value for text, value in zip(cells, parsed, strict=True)]
