"""What a column means: the one set of typing rules, whatever the source.

A typed column means what its type says. Text is judged by a sample, and by later rows where that leaves a doubt.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from lineal.errors import DataError, quote
from lineal.formula import Variable
from lineal.formula.spec import Kind
from lineal.options import as_written
from lineal.sources import dates, numbers
from lineal.sources.codes import coded_variable
from lineal.sources.labels import as_level
from lineal.sources.numbers import matches
from lineal.sources.options import ReadOptions
from lineal.sources.table import Table, nameless

HOLDS = {"number": "numbers", "date": "dates", "duration": "times", "text": "text"}

_BOUND = rf"[<>≤≥~]=?\s*{numbers.PLAIN}"
_PADDED = r"[+\-]?(?:0[0-9]+(?:[.,][0-9]*)?|[0-9]*[.,][0-9]*[1-9]0+)"
_COMMA_CURRENCIES = ("€", "EUR", "R$", "kr", "kr.", "DKK", "SEK", "NOK", "BRL", "zł", "PLN", "Kč", "CZK")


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
    trimmed = nameless(cells).cast(pl.String).str.strip_chars()
    absent = trimmed.is_in(options.missing)
    return trimmed.scatter(absent.arg_true(), None) if absent.any() else trimmed


def has_values(series: pl.Series) -> bool:
    """Whether anything in it is neither null nor NaN."""
    return bool((nameless(series).drop_nans() if series.dtype.is_float() else series).count())


def infer(
    table: Table,
    name: str,
    options: ReadOptions,
    use: str,
    fitted: Variable | None = None,
    *,
    doubts_point: bool = False,
) -> Variable:
    """The variable in a column that is used as `values`, as `labels`, or `either` way as its kind decides.

    `fitted` is what a model knows of it, which settles whatever this source leaves open. With `doubts_point`, a
    point may stand between thousands.
    """
    dtype, categories, declared, labels = table.storage(name)
    judge, kind = _Judge(table, name, options, use, fitted, doubts_point), kind_of(dtype, name)
    if labels and (coded := coded_variable(table, Variable(name, kind), labels, use, fitted)):
        found = coded
    elif kind == "text" and (categories is None or use == "values"):
        found = judge.variable(declared)
    else:
        found = Variable(name, kind, zoned=dates.is_zoned(dtype))
        if categories is not None:
            levels = (as_level(value, (fitted or found).kind) for value in categories)
            spelling = judge.spelling(nameless(categories).cast(pl.String)) if kind == "text" else "typed"
            found = replace(found, categories=tuple(one for one in levels if one is not None), spelling=spelling)
    if fitted and (problem := _disagreement(found, fitted, use)):
        if any(map(has_values, table.samples(name))):
            raise DataError(problem)
        return fitted  # The type of an empty column is an accident.
    return found


def _are_digits(cells: pl.Series) -> bool:
    if len(cells) and isinstance(first := cells[0], str) and not first.isdigit():
        return False
    return bool(matches(nameless(cells), "[0-9]+").all())


def _any_padded(texts: Iterable[pl.Series]) -> bool:
    return any(matches(cells, _PADDED).any() for cells in texts if _may_start_as_number(cells))


def _may_start_as_number(cells: pl.Series) -> bool:
    """Signs, marks and digits sort before the letters, and a minimum is quicker than a pattern."""
    return str(cells.min()) < "A"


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
    if not is_mostly(distinct.str.contains(r"^[^\p{L}]*[0-9]|[ \-/$.][0-9]|^(?:[A-Z]{3}|Rs|kr)[0-9]")):
        return "text"
    if is_mostly(matches(distinct, dates.WRITTEN)):
        return "date"
    if is_mostly(matches(distinct, dates.WHOLE_MONTH)):
        return "month"
    if is_mostly(numbers.is_number(distinct) | matches(distinct, _BOUND)):
        return "number"
    if matches(distinct, numbers.MEASURE).sum() > max(numbers.MOST_MEASURES, len(distinct) / 2):
        return "number"
    return "time" if is_mostly(matches(distinct, dates.TIME)) else "text"


@dataclass
class _Judge:
    """Judges one column of text by its first values, and reads on only to settle a doubt."""

    table: Table
    name: str
    options: ReadOptions
    use: str
    fitted: Variable | None
    doubts_point: bool

    def _texts(self) -> Iterator[pl.Series]:
        return (present(sample, self.options).drop_nulls() for sample in self.table.samples(self.name))

    def _settle(self, find: Callable[[pl.Series], str | None]) -> str | None:
        return next(filter(None, map(find, self._texts())), None)

    def spelling(self, cells: pl.Series) -> Literal["plain", "padded"]:
        """Where the fit had labels such as 007, a 7 means one of them only if no row here is padded."""
        doubt = self.fitted and self.fitted.spelling == "padded"
        return "padded" if _any_padded([cells]) or (doubt and _any_padded(self._texts())) else "plain"

    def variable(self, declared: bool) -> Variable:
        """Text that is `declared` as such and is all digits holds codes; beside words such as NA, only if padded."""
        name, use, fitted = self.name, self.use, self.fitted
        if declared and use == "labels" and fitted and (fitted.kind, fitted.spelling) == ("text", "plain"):
            return Variable(name, "text", spelling="plain")
        if (cells := next(filter(len, self._texts()), None)) is None:
            return fitted or Variable(name, "number" if use == "values" or not declared else "text")
        found = Variable(name, "text", spelling="plain" if use == "values" else self.spelling(cells))
        if declared and use != "values" and not fitted and _are_digits(cells):
            other = next((sample for sample in self.table.samples(name) if not _are_digits(sample)), None)
            if other is None or (all(map(_are_digits, self._texts())) and _any_padded(self._texts())):
                return found
            cells = pl.concat([cells, present(other, self.options).drop_nulls()])
        form = _classify(cells)
        if form == "month" and not (fitted and fitted.kind == "date") and not dates.are_months(self._texts()):
            form = "text"
        if form == "text" and use == "values":  # Reading it then shows the first value that does not fit.
            form = {"date": "date", "duration": "time"}.get(fitted.kind if fitted else "", "plain")
        if form in ("plain", "number"):
            return self._numbers(replace(found, kind="number"), cells, form == "plain")
        if fitted and fitted.kind == "text":
            return found
        if form == "date" or (form == "month" and use != "labels"):
            return self._dates(found, cells)
        if form == "boolean":
            return replace(found, kind="number", features=("boolean",))
        return replace(found, kind="duration") if form == "time" else found

    def _dates(self, found: Variable, cells: pl.Series) -> Variable:
        order = None
        if dates.needs_order(cells).any():
            order = self.options.date_order or dates.find_order(cells) or self._settle(dates.find_order)
            order = order or (self.fitted.date_order if self.fitted else None)
            if order is None and self.use == "labels" and not (self.fitted and self.fitted.kind == "date"):
                return found
        found = replace(found, kind="date", zoned=bool(dates.has_zone(cells).any()), date_order=order)
        first = self.options.first_year or (self.fitted.first_year if self.fitted else None)
        if not dates.has_short_years(cells):
            return replace(found, first_year=first)
        return replace(found, features=("short years",), first_year=first or self._first_year(dates.short_years(cells)))

    def _first_year(self, years: set[int]) -> int | None:
        """Years of unclear century call for all the years of the column."""
        if years.isdisjoint(dates.UNCLEAR_YEARS):
            return None
        return dates.find_first_year(years.union(*map(dates.short_years, self._texts())))

    def _numbers(self, found: Variable, cells: pl.Series, plain: bool) -> Variable:
        fitted, notation = self.fitted, self.table.notation
        decimal, unit = self.options.decimal or notation.decimal, "" if plain else numbers.find_unit(cells)
        self._check_percent(cells, unit)
        if fitted and fitted.unit != "%":  # Later rows may have a sign that the first ones lack.
            found = replace(found, unit=fitted.unit)
        doubts = self.doubts_point or unit in _COMMA_CURRENCIES or bool(fitted and fitted.decimal == ",")
        if plain and (decimal == "." or not (decimal or doubts or notation.doubts_point)):
            return replace(found, decimal=decimal)
        cells = cells.filter(numbers.is_number(cells))
        decimal = decimal or numbers.find_decimal(cells)
        if (
            decimal is None
            and (unclear := cells.filter(numbers.is_ambiguous(cells, doubts or notation.doubts_point))).len()
        ):
            decimal = self._settle(numbers.find_decimal)
            if decimal is None and fitted and (notation.doubts_point or not unclear.str.contains(r"\.").any()):
                decimal = fitted.decimal
        features = numbers.find_features(cells, decimal) + ("doubted point",) * (doubts and decimal is None)
        return replace(found, decimal=decimal, unit=numbers.find_unit(cells) or found.unit, features=features)

    def _check_percent(self, cells: pl.Series, unit: str) -> None:
        """Beside `10%`, the text `10` may or may not be the same."""
        if not self.fitted or self.use != "values" or (unit == "%") == (self.fitted.unit == "%"):
            return
        name = quote(self.name)
        if unit == "%" and self.fitted.spelling != "typed":
            raise DataError(
                f"{name} has percent signs here, and had none in the fit. Write it as it was written there."
            )
        if not unit and (cells.cast(pl.Float64, strict=False).abs() > 1).any():
            raise DataError(f"{name} had percent signs in the fit, and has none here. Write 10% or 0.1 for a tenth.")


def ambiguity(cells: pl.Series, doubts_point: bool) -> str:
    """Why the first ambiguous one of these numbers cannot be read, and the option for each of its readings."""
    cell = cells.filter(numbers.is_ambiguous(cells, doubts_point)).head(1)
    values = {mark: numbers.parse(cell, mark, numbers.find_unit(cell))[0] for mark in ",."}
    ways = (f"if it means {value:g}, set {as_written('decimal', mark)}" for mark, value in values.items())
    return f"ambiguous, as its mark may stand before decimals or between thousands: {'; '.join(ways)}"


def _disagreement(found: Variable, fitted: Variable, use: str) -> str | None:
    """Why new rows cannot mean what the fitted ones did."""
    name = quote(found.name)
    if use == "values" and found.kind != fitted.kind:
        return f"{name} holds {HOLDS[found.kind]} here, but {HOLDS[fitted.kind]} in the fit. Convert it to match."
    if fitted.zoned and found.zoned is False:
        return (
            f"The times in {name} had a time zone in the fit, and have none here, so they could be any of several "
            "moments. Give them their zone, as `.dt.tz_localize(zone)` does, or write them with their "
            "offset, as in 2024-03-01 08:30-05:00."
        )
    if found.zoned and fitted.zoned is False:
        return (
            f"The times in {name} have a time zone here, and had none in the fit. Convert them to the zone of the "
            "fitted rows and then remove it, as `.dt.tz_convert(zone).dt.tz_localize(None)` does."
        )
    if use == "values" and found.unit and fitted.unit and found.unit != fitted.unit:
        return f"{name} is in {quote(found.unit)} here, but was in {quote(fitted.unit)} in the fit. Convert it."
    return None
