"""Numbers as people write them: with either decimal mark, thousands separators, currency, brackets or percent."""

from __future__ import annotations

import polars as pl

CURRENCY_WORDS = (
    r"USD|EUR|GBP|CHF|JPY|INR|CAD|AUD|NZD|CNY|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|(?:S?Fr|Rs|kr)\.?|zł|Kč"
)
_CURRENCY = rf"(?:(?:US|AU|CA|NZ|HK|[ACRS])?\p{{Sc}}|{CURRENCY_WORDS})"
_UNIT = rf"(?:{_CURRENCY}|%)"
_EXPONENT = r"(?:[eE][+\-]?[0-9]+)?"
_DIGITS = rf"[.,]?[0-9](?:[0-9.,'’\s]*[0-9.,])?{_EXPONENT}"
_SIGN = r"[+\-−]?"
_AMOUNT = rf"(?:{_CURRENCY}\s*{_SIGN}{_DIGITS}|{_DIGITS}\s*{_UNIT}?)"

WRITTEN = (
    rf"(?:{_SIGN}\s?{_AMOUNT}|(?:{_CURRENCY}\s*)?\({_AMOUNT}\)(?:\s*{_UNIT})?|{_AMOUNT}-|{_DIGITS}-\s*{_UNIT}"
    rf"|{_SIGN}(?i:inf|infinity|nan))"
)
"""What a number can look like, whatever its decimal mark."""
PLAIN = rf"{_SIGN}(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+){_EXPONENT}"
MEASURE = rf"{PLAIN}(?:\s[\p{{L}}°][\p{{L}}/²³]{{0,7}}[23]?|[kmc]?[gml]|[kKM]|°[CF]|m[2²])"
MOST_MEASURES = 20
"""Up to this many distinct values such as `36 months` are taken for categories."""


def _digits_with(mark: str) -> str:
    """The digits of a number with this decimal mark: bare, in threes, or in the lakhs and crores of India."""
    other = "," if mark == "." else r"\."
    grouped = "|".join(rf"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+" for gap in (other, r"\s", "['’]"))
    grouped += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" * (mark == ".")
    return rf"(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"


def matches(cells: pl.Series, pattern: str) -> pl.Series:
    """Which cells are all of one match."""
    return cells.str.contains(f"^(?:{pattern})$")


def _are_bare(cells: pl.Series) -> bool:
    """Whether all are numbers as programs write them, which spares compiling the long patterns."""
    return cells.cast(pl.Float64, strict=False).null_count() == cells.null_count()


def _spelt_out(cells: pl.Series) -> pl.Series:
    """Dashes that stand for zeros as those, in `5,-` and in Excel's `$ -`; and no point between `Rs.` and digits."""
    if not cells.str.contains(r"[.,][\-–—]|^[^0-9]*[\-–—][^0-9]*$|[rs]\.[0-9]").any():
        return cells
    cells = cells.str.replace(r"([0-9][.,])[\-–—]{1,2}", "${1}00").str.replace(r"([rs]\.)([0-9])", "${1} ${2}")
    return cells.str.replace(rf"^({_CURRENCY})\s*[\-–—]$|^[\-–—]\s*({_CURRENCY})$", "${1}${2} 0")


def _digits(cells: pl.Series) -> pl.Series:
    """Each number without its sign and unit; null for other text."""
    cells = _spelt_out(cells)
    return cells.str.extract(f"({_DIGITS})").zip_with(matches(cells, WRITTEN).fill_null(False), cells.clear(len(cells)))


def is_number(cells: pl.Series) -> pl.Series:
    """Which cells are numbers under one decimal mark or the other."""
    return matches(_digits(cells), f"{_digits_with('.')}|{_digits_with(',')}").fill_null(False)


def find_decimal(cells: pl.Series) -> str | None:
    """The decimal mark that most cells show beyond doubt. `1,234` and `1.234` show nothing, but `$1,234` does."""
    cells = cells.filter(cells.str.contains("[.,]")).str.strip_chars()
    if cells.is_empty():
        return None
    if _are_bare(cells):
        return None if matches(cells, rf"[+\-]?[1-9][0-9]{{0,2}}\.[0-9]{{3}}{_EXPONENT}").all() else "."
    digits = _digits(cells)
    point, comma = (matches(digits, _digits_with(mark)) for mark in ".,")
    comma &= ~(point & cells.str.contains(r"(?:^|[^R])\$|£|₹|Rs|USD|GBP|INR") & digits.str.contains(","))
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return "," if commas > points else "." if points else None


def is_ambiguous(cells: pl.Series, doubts_point: bool) -> pl.Series:
    """Which cells are another number under each mark. Unless it is doubted, a point is the decimal mark."""
    pattern = f"[1-9][0-9]{{0,2}}[,{'.' * doubts_point}][0-9]{{3}}"
    return (matches(_spelt_out(cells).str.replace_all(r"^(?:[^0-9]*[^0-9.,])|[^0-9]+$", ""), pattern)).fill_null(False)


def find_unit(cells: pl.Series) -> str:
    """The most common currency sign, or the percent sign if most cells other than zeros have it."""
    units = cells.str.extract(f"({_UNIT})").drop_nulls()
    unit: str = units.mode().sort()[0] if len(units) else ""
    return "" if unit == "%" and 2 * len(units) < cells.str.contains("[1-9]").sum() else unit


def first_currency(cells: pl.Series) -> tuple[str, int] | None:
    """The first currency sign, and its row."""
    if _are_bare(cells):
        return None
    rows = cells.str.contains(_CURRENCY).arg_true()
    return (find_unit(cells.slice(rows[0], 1)), rows[0]) if len(rows) else None


def find_features(cells: pl.Series, decimal: str | None) -> tuple[str, ...]:
    """What, beside a unit, sets these numbers apart from plain ones."""
    gap = r"[0-9][\s'’" + ("." if decimal == "," else ",") + "][0-9]"
    signs = {"thousands": gap, "brackets": r"\(|[0-9]-"}
    return tuple(name for name, sign in signs.items() if cells.str.contains(sign).any())


def parse(cells: pl.Series, decimal: str | None, unit: str = "") -> pl.Series:
    """Trimmed cells as Float64, null where they are no numbers in this notation. Percentages are divided by 100."""
    if unit != "%":
        plain = cells.str.replace_many([",", "."], [".", ","]) if decimal == "," else cells
        numbers = plain.cast(pl.Float64, strict=False)
        if numbers.null_count() == cells.null_count():
            return numbers
    mark = decimal or "."
    digits, found = pl.col("digits"), pl.col("cell").str.extract(f"({_UNIT})")
    bare = digits.str.replace_all(rf"[^0-9{mark}eE+\-]", "").str.replace(",", ".", literal=True)
    if unit == "%":  # Shifting the exponent rounds once, as typing the fraction would.
        value = (bare + "e-2").cast(pl.Float64, strict=False).fill_null(bare.cast(pl.Float64, strict=False) / 100)
        fits = (found == "%") | (value == 0)
    else:
        value = bare.cast(pl.Float64, strict=False)
        fits = found.is_null() | (found == (unit or found.filter(found != "%").first()))
    negative = pl.col("cell").str.replace("(?i)e-", "").str.contains(r"[\-−(]")
    signed = pl.when(fits & digits.str.contains(f"^{_digits_with(mark)}$")).then(
        value * (1 - 2 * negative.cast(pl.Int8))
    )
    words = pl.when(digits.is_null()).then(pl.col("cell").cast(pl.Float64, strict=False))
    frame = pl.DataFrame({"cell": _spelt_out(cells), "digits": _digits(cells)})
    return frame.select(pl.coalesce(signed, words)).to_series().alias(cells.name)
