"""Cells of text to numbers, Booleans, dates and times, or to the reason why they are not."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias

import polars as pl

from lineal.data.files.options import option
from lineal.data.table import Kind
from lineal.errors import DataError, quote

Form: TypeAlias = Literal["number", "boolean", "date", "datetime", "instant", "time", "text", "unclear"]
"""How a column is written. An `instant` has a UTC offset; `unclear` cells only resemble numbers or dates."""

KINDS: dict[Form, Kind] = {
    "number": "number",
    "boolean": "number",
    "unclear": "number",
    "text": "text",
    "date": "date",
    "datetime": "date",
    "instant": "date",
    "time": "duration",
}

_NUMBER = r"[+\-−]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+\-]?[0-9]+)?"
_DAY = r"[0-9]{4}[\-/.][0-9]{1,2}[\-/.][0-9]{1,2}"
_TIME = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
_OFFSET = r" ?(?:Z|UTC|[+\-][0-9]{2}(?::?[0-9]{2})?)"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DIGITS = r"[+\-−]?[.,]?[0-9][0-9.,'’\s]*"
_CURRENCY = r"(?:(?:US|[ACR])?\p{Sc}|USD|EUR|GBP|CHF|JPY)"
_GROUPED = r"[+\-−]?[1-9][0-9]{0,2}MARK[0-9]{3}"

_PLAIN: dict[Form, str] = {
    "number": _NUMBER,
    "boolean": "(?i:true|false)",
    "date": _DAY,
    "datetime": f"{_DAY}[T ]{_TIME}",
    "instant": f"{_DAY}[T ]{_TIME}{_OFFSET}",
    "time": _TIME,
}
_ISO = "Write dates as YYYY-MM-DD, and times as HH:MM:SS"
_CAUSES = {
    r"[0-9]{1,2}(?:/[0-9]{1,2}/|-[0-9]{1,2}-|\.[0-9]{1,2}\.)(?:[0-9]{2}|[0-9]{4})(?:,?[T ].*)?": (
        f"not an ISO date, so that day and month are ambiguous. {_ISO}"
    ),
    rf"(?:\w+, )?(?:[0-9]{{1,2}}\.?[ \-/]?{_MONTH}|{_MONTH} [0-9]{{1,2}}),?[ \-/]?[0-9]{{2,4}}(?:,? .*)?"
    rf"|(?:{_DAY} )?{_TIME} ?(?i:[ap]m)|{_DAY}[T ]{_TIME} [A-Z]{{3,4}}": (
        f"a date or time that is not in ISO form. {_ISO}"
    ),
    rf"{_DIGITS}%": "a percentage. Remove the percent signs",
    rf"[(+\-−]?(?:{_CURRENCY}\s?\(?{_DIGITS}|{_DIGITS}{_CURRENCY})\)?": (
        "an amount with a currency sign. Remove the currency signs"
    ),
    r"[+\-−]?[0-9]{1,3}(?:(?:[\s'’][0-9]{3})+(?:[.,][0-9]+)?|(?:,[0-9]{2,3})*,[0-9]{3}(?:,[0-9]{3}|\.[0-9]+)"
    r"|(?:,[0-9]{2,3})+,[0-9]{3}|(?:\.[0-9]{3})+(?:\.[0-9]{3}|,[0-9]+))": (
        "a number with thousands separators. Save the file without them"
    ),
    rf"\({_DIGITS}\)|{_DIGITS}-": "a negative number as accountants write it. Put a minus sign in front",
}
_MEASURE = rf"{_NUMBER}(?:\s[\p{{L}}°][\p{{L}}/²³]{{0,7}}[23]?|[kmc]?[gml]|[kKM]|°[CF]|m[2²])"
_MOST_MEASURES = 20
"""Up to this many distinct values such as `36 months` are taken for categories."""
_EXPECTED: dict[Form, str] = {
    "boolean": "TRUE or FALSE",
    "date": "a date (YYYY-MM-DD, without a time, as in the first rows)",
    "datetime": "a date and time (YYYY-MM-DD HH:MM:SS, without a UTC offset, as in the first rows)",
    "instant": "a date and time with a UTC offset, as in the first rows",
    "time": "a time of day (HH:MM:SS)",
}


def clean(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """The cells without surrounding spaces, and null where they hold a word for a missing value."""
    stripped = pl.first().str.strip_chars()
    kept = pl.when(~stripped.is_in(missing)).then(stripped)
    return cells.to_frame("cells").select(kept).to_series().alias(cells.name)


def classify(cells: pl.Series) -> Form:
    """The form that at least half of the cleaned cells, or most of the distinct ones, are written in."""
    cells = cells.drop_nulls()
    if not cells.cast(pl.Float64, strict=False).has_nulls():
        return "number"
    counts = cells.alias("cell").value_counts(name="count")
    patterns = {**_PLAIN, "unclear": "|".join(_CAUSES), "text": rf"[<>≤≥~]=?\s*{_NUMBER}"}
    matches = counts.select(
        pl.col("cell").str.contains(f"^(?:{pattern})$").alias(form) for form, pattern in patterns.items()
    )

    def votes(*forms: Form) -> int:
        return int(counts["count"].filter(matches.select(pl.any_horizontal(forms)).to_series()).sum())

    def is_mostly(*forms: Form) -> bool:
        distinct = matches.select(pl.any_horizontal(forms).sum()).item()
        return bool(2 * votes(*forms) >= len(cells) or 2 * distinct > len(counts))

    if is_mostly("date", "datetime", "instant"):
        return "instant" if votes("instant") else "datetime" if votes("datetime") else "date"
    if is_mostly("number", "unclear", "text"):  # Here `text` is a bound such as <0.5.
        return "unclear" if votes("unclear") > votes("number") else "number"
    if _matches(counts["cell"], _MEASURE).sum() > max(_MOST_MEASURES, len(counts) / 2):
        return "unclear"
    if 2 * votes("boolean") > len(cells):
        return "boolean"
    return "time" if is_mostly("time") else "text"


def find_decimal(columns: Iterable[pl.Series]) -> str | None:
    """The decimal mark that most cells show beyond doubt. `1,234` and `1.234` show nothing."""
    columns = list(columns)
    if not columns:
        return None
    cells = pl.concat(columns).str.strip_chars()
    numbers = cells.filter(_matches(cells, _NUMBER) & ~_matches(cells, _GROUPED.replace("MARK", "[.,]")))
    points, commas = (numbers.str.contains(mark, literal=True).sum() for mark in ".,")
    return "," if commas > points else "." if points else None


def looks_grouped(cells: pl.Series, mark: str) -> pl.Series:
    """Which cells might have `mark` between thousands."""
    return _matches(cells, _GROUPED.replace("MARK", f"[{mark}]"))


def without_missing_numbers(numbers: pl.Series, na: Sequence[str]) -> pl.Series:
    """Null for NaN, and for codes such as -999 however they are written."""
    if numbers.dtype.is_float() and math.isnan(numbers.sum()):
        numbers = numbers.fill_nan(None)
    if na:
        codes = _numbers(pl.Series([word.replace(",", ".") for word in na]), ".").drop_nulls()
        coded = numbers.cast(pl.Float64).is_in(codes.to_list())
        numbers = numbers.clone().scatter(coded.arg_true(), None) if coded.any() else numbers
    return numbers


def to_labels(cells: pl.Series, decimal: str | None, na: Sequence[str]) -> pl.Series:
    """The cleaned cells of a numeric column as labels: with a decimal point, and null where missing."""
    numbers = _numbers(cells, decimal)
    if decimal == ",":
        cells = cells.str.replace(",", ".", literal=True).zip_with(numbers.is_not_null(), cells)
    absent = numbers.is_not_null() & without_missing_numbers(numbers, na).is_null()
    return cells.clone().scatter(absent.arg_true(), None) if absent.any() else cells


def to_values(cells: pl.Series, form: Form, decimal: str | None, place: Callable[[int], str]) -> pl.Series:
    """Cleaned cells in the type of their form; a `DataError` for the first that does not fit."""
    if form == "boolean":
        values = cells.str.to_lowercase().replace_strict(
            {"true": True, "false": False}, default=None, return_dtype=pl.Boolean
        )
    elif form == "time":
        timed = cells.str.replace(r"^([0-9]+:[0-9]+)$", "${1}:00")
        values = timed.str.to_time("%H:%M:%S%.f", strict=False)
    elif KINDS[form] == "date":
        values = _dates(cells, form)
    else:
        values = _numbers(cells, decimal)
    if values.null_count() > cells.null_count():
        row = (values.is_null() & cells.is_not_null()).arg_true()[0]
        raise bad_cell(cells, row, place, _cause(cells.slice(row, 1), form, decimal))
    return values


def bad_cell(cells: pl.Series, row: int, place: Callable[[int], str], cause: str) -> DataError:
    """The error for one cell, with its file, line, column and value."""
    return DataError(f"Column {quote(cells.name)} holds {quote(cells[row])} at {place(row)}, which is {cause}.")


def ambiguous_mark(mark: str) -> str:
    """The cause for a number such as 1,234."""
    word = "comma" if mark == "," else "point"
    return (
        f"ambiguous: the {word} may be a decimal mark or a thousands separator. For decimal {word}s, set "
        f"{option('decimal', mark)}; otherwise save the file without thousands separators"
    )


def _matches(cells: pl.Series, pattern: str) -> pl.Series:
    return cells.str.contains(f"^(?:{pattern})$")


def _numbers(cells: pl.Series, decimal: str | None) -> pl.Series:
    if decimal == ",":  # Swapped, so that a point fails to parse.
        cells = cells.str.replace_many([",", "."], [".", ","])
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        return cells.str.replace("−", "-", literal=True).cast(pl.Float64, strict=False)
    return numbers


def _dates(cells: pl.Series, form: Form) -> pl.Series:
    if form == "date":
        days = cells.str.to_date("%Y-%m-%d", strict=False)
        if days.null_count() == cells.null_count() and _matches(cells, _DAY).all():
            return days
    pattern = f"{_DAY}(?:[T ]{_TIME})?" if form != "instant" else _PLAIN[form]
    text = (
        pl.when(pl.first().str.contains(f"^(?:{pattern})$"))
        .then(pl.first())
        .str.replace(r"^([0-9]+).([0-9]+).([0-9]+)[T ]?", "${1}-${2}-${3}T")
        .str.replace("T$", "T00:00")
        .str.replace(r"(T[0-9]+:[0-9]+)($|[^:0-9])", "${1}:00${2}")
    )
    layout = "%Y-%m-%dT%H:%M:%S%.f"
    if form == "instant":
        text, layout = text.str.replace(" ?(Z|UTC)$", "+00:00").str.replace(" ", ""), layout + "%#z"
    moments = text.str.to_datetime(layout, time_unit="us", strict=False)
    if form == "date":
        moments = pl.when(moments == moments.dt.truncate("1d")).then(moments.dt.date())
    return cells.to_frame("cells").select(moments).to_series()


def _cause(cell: pl.Series, form: Form, decimal: str | None) -> str:
    """Why a cell cannot be read, and what to do."""
    text: str = cell[0]
    otherwise = ". To use the column as categories, wrap it in C()"
    for pattern, cause in {**_CAUSES, _MEASURE: "a number with a unit. Remove the units"}.items():
        if _matches(cell, pattern)[0]:
            return cause + otherwise
    if form not in _EXPECTED and _matches(cell, _NUMBER)[0]:
        mark = "." if decimal == "," else ","
        if looks_grouped(cell, mark)[0]:
            return ambiguous_mark(mark)
        return (
            f"not a number where the decimal mark is `{decimal or '.'}`. Use one mark throughout; "
            f"if that is `{mark}`, set {option('decimal', mark)}"
        )
    if text.casefold() == cell.name.casefold():
        return "the header again. Delete that line, or give the joined files separately"
    return (
        f"not {_EXPECTED.get(form, 'a number')}. Correct it, or if it means a missing value, "
        f"set {option('na', quote(text)[1:-1])}{otherwise}"
    )
