"""What a column means: the one set of typing rules, whatever the source.

A typed column means what its type says. Text is judged by a sample, and by later rows where that leaves a doubt.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import polars as pl

from lineal.errors import DataError, quote
from lineal.formula import Level, Variable
from lineal.formula.spec import Kind
from lineal.options import as_written
from lineal.sources import dates, numbers
from lineal.sources.labels import as_level
from lineal.sources.numbers import matches
from lineal.sources.options import ReadOptions
from lineal.sources.table import Notation, Table

HOLDS = {"number": "numbers", "date": "dates", "duration": "times", "text": "text"}

_BOUND = rf"[<>≤≥~]=?\s*{numbers.PLAIN}"
_PADDED = r"[+\-]?(?:0[0-9]+(?:[.,][0-9]*)?|[0-9]*[.,][0-9]*[1-9]0+)"
_MOST_MEASURES = 20
"""Up to this many distinct values such as `36 months` are taken for categories."""


def kind_of(dtype: pl.DataType, name: str) -> Kind:
    """The kind that a type declares."""
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype in (pl.Duration, pl.Time):
        return "duration"
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
        return "text"
    raise DataError(f"{quote(name)} holds {dtype} values. Convert it to numbers, text or dates.")


def present(cells: pl.Series, options: ReadOptions) -> pl.Series:
    """Text without surrounding spaces, and null where it is a word for a missing value."""
    trimmed = cells.cast(pl.String).str.strip_chars()
    absent = trimmed.is_in(options.missing)
    return trimmed.scatter(absent.arg_true(), None) if absent.any() else trimmed


def infer(table: Table, name: str, options: ReadOptions, use: str, fitted: Variable | None = None) -> Variable:
    """The variable in a column that is used as `values`, as `labels`, or `either` way as its kind decides.

    `fitted` is what a model knows of it, which settles whatever this source leaves open.
    """
    dtype, categories, declared = table.storage(name)
    kind = kind_of(dtype, name)
    if kind != "text" or (categories is not None and use != "values"):
        zoned = getattr(dtype, "time_zone", None) is not None if kind == "date" else None
        found = Variable(name, kind, zoned=zoned, spelling="plain" if kind == "text" else "typed")
        if categories is not None:
            found = replace(found, categories=tuple(to_levels(categories, fitted or found)))
        if fitted and dtype == pl.Null:
            return fitted
    else:
        samples = table.samples(name)
        cells, gaps = _first_values(samples, options)
        if cells.is_empty():
            return fitted or Variable(name, "number" if use == "values" or not declared else "text")
        found = _Judge(table.notation, options, use, fitted, samples).variable(name, cells, declared and not gaps)
        if declared and gaps and use != "values" and _are_codes(cells) and found.spelling == "padded":
            found = Variable(name, "text", spelling="padded")
    if fitted:
        _check_agreement(found, fitted, use)
    return found


def _first_values(samples: Iterator[pl.Series], options: ReadOptions) -> tuple[pl.Series, bool]:
    """The first sample that holds any values, and whether words stand for missing ones up to there."""
    gaps = False
    for sample in samples:
        cells = present(sample, options)
        gaps |= cells.null_count() > sample.null_count()
        if cells.count():
            return cells.drop_nulls(), gaps
    return pl.Series(dtype=pl.String), gaps


def _are_codes(cells: pl.Series) -> bool:
    return bool(matches(cells, "[0-9]+").all())


def _classify(cells: pl.Series) -> str:
    """The form that at least half of the cells, or most of the distinct ones, are written in."""
    if not cells.cast(pl.Float64, strict=False).has_nulls():
        return "plain"
    if not cells.str.contains("[0-9]|^(?i:true|false)$").any():
        return "text"
    distinct, counts = cells.alias("cell").value_counts(name="count")

    def is_mostly(found: pl.Series) -> bool:
        return bool(2 * counts.filter(found).sum() >= len(cells) or 2 * found.sum() > len(distinct))

    if 2 * counts.filter(matches(distinct, "(?i:true|false)")).sum() > len(cells):
        return "boolean"
    if not is_mostly(distinct.str.contains(r"^[^\p{L}]*[0-9]|[ \-/$][0-9]|^[A-Z]{3}[0-9]")):
        return "text"
    if is_mostly(matches(distinct, dates.WRITTEN)):
        return "date"
    if is_mostly(matches(distinct, dates.WHOLE_MONTH)) and dates.are_months(distinct):
        return "month"
    if is_mostly(numbers.is_number(distinct) | matches(distinct, _BOUND)):
        return "number"
    if matches(distinct, numbers.MEASURE).sum() > max(_MOST_MEASURES, len(distinct) / 2):
        return "number"
    return "time" if is_mostly(matches(distinct, dates.TIME)) else "text"


@dataclass
class _Judge:
    """Judges one column of text, drawing on `later` cells only to settle a doubt."""

    notation: Notation
    options: ReadOptions
    use: str
    fitted: Variable | None
    later: Iterator[pl.Series]

    def variable(self, name: str, cells: pl.Series, may_be_codes: bool) -> Variable:
        form = _classify(cells)
        padded = self.use != "values" and form != "date" and matches(cells, _PADDED).any()
        found = Variable(name, "text", spelling="padded" if padded else "plain")
        if form == "plain" and may_be_codes and self.use != "values" and _are_codes(cells):
            other = next((more for more in self.later if not _are_codes(more.drop_nulls())), None)
            if other is None or (padded and _are_codes(present(other, self.options).drop_nulls())):
                return found
            cells = pl.concat([cells, present(other, self.options).drop_nulls()])
            form = _classify(cells)
        if form == "text" and self.use == "values":  # Reading it then shows the first value that does not fit.
            form = {"date": "date", "duration": "time"}.get(self.fitted.kind if self.fitted else "", "plain")
        if form == "date" or (form == "month" and self.use != "labels"):
            return self._dates(found, cells)
        if form in ("plain", "number"):
            return self._numbers(replace(found, kind="number"), cells, form == "plain")
        if form == "boolean":
            return replace(found, kind="number", features=("boolean",))
        return replace(found, kind="duration") if form == "time" else found

    def _settle(self, find: Callable[[pl.Series], str | None]) -> str | None:
        return next(filter(None, (find(present(cells, self.options)) for cells in self.later)), None)

    def _dates(self, found: Variable, cells: pl.Series) -> Variable:
        order = None
        if dates.needs_order(cells).any():
            order = self.options.date_order or dates.find_order(cells) or self._settle(dates.find_order)
            order = order or (self.fitted.date_order if self.fitted else None)
            if order is None and self.use == "labels" and not (self.fitted and self.fitted.kind == "date"):
                return found
        features = ("short years",) * dates.has_short_years(cells)
        return replace(found, kind="date", zoned=bool(dates.has_zone(cells).any()), date_order=order, features=features)

    def _numbers(self, found: Variable, cells: pl.Series, plain: bool) -> Variable:
        fitted, decimal = self.fitted, self.options.decimal or self.notation.decimal
        had_points = bool(fitted and fitted.decimal == "," and "thousands" in fitted.features)
        doubts_point = self.notation.doubts_point or had_points
        if plain and decimal != "," and not doubts_point:
            return replace(found, decimal=decimal)
        cells = cells.filter(numbers.is_number(cells))
        decimal = decimal or numbers.find_decimal(cells)
        if decimal is None and numbers.is_ambiguous(cells, doubts_point).any():
            decimal = self._settle(numbers.find_decimal)
            if decimal is None and had_points and not self.notation.doubts_point and self.use == "values":
                raise DataError(f"{quote(found.name)} holds a number that is {ambiguity(cells, True)}.")
            decimal = decimal or (fitted.decimal if fitted else None)
        return replace(
            found, decimal=decimal, unit=numbers.find_unit(cells), features=numbers.find_features(cells, decimal)
        )


def ambiguity(cells: pl.Series, doubts_point: bool) -> str:
    """Why the first ambiguous one of these numbers cannot be read, and the option for each of its readings."""
    cell = cells.filter(numbers.is_ambiguous(cells, doubts_point)).head(1)
    values = {mark: numbers.parse(cell, mark, numbers.find_unit(cell))[0] for mark in ",."}
    ways = (f"if it means {value:g}, set {as_written('decimal', mark)}" for mark, value in values.items())
    return f"ambiguous, as its mark may stand before decimals or between thousands: {'; '.join(ways)}"


def _check_agreement(found: Variable, fitted: Variable, use: str) -> None:
    name = quote(found.name)
    if use == "values" and found.kind != fitted.kind:
        raise DataError(
            f"{name} holds {HOLDS[found.kind]} here, but {HOLDS[fitted.kind]} in the fit. Convert it to match."
        )
    if None not in (found.zoned, fitted.zoned) and found.zoned != fitted.zoned:
        if fitted.zoned:
            raise DataError(
                f"The times in {name} had a time zone in the fit, and have none here, so they could be any of several "
                "moments. Give them their zone, as `.dt.tz_localize(zone)` does, or write them with their "
                "offset, as in 2024-03-01 08:30-05:00."
            )
        raise DataError(
            f"The times in {name} have a time zone here, and had none in the fit. Convert them to the zone of the "
            "fitted rows and then remove it, as `.dt.tz_convert(zone).dt.tz_localize(None)` does."
        )
    if use == "values" and found.unit and fitted.unit and found.unit != fitted.unit:
        raise DataError(
            f"{name} is in {quote(found.unit)} here, but was in {quote(fitted.unit)} in the fit. Convert it."
        )


def to_levels(categories: pl.Series, variable: Variable) -> Iterator[Level]:
    """The levels that a categorical type declares."""
    return (level for value in categories if (level := as_level(value, variable.kind)) is not None)
