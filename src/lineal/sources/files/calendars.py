"""Dates and times in Stata, SPSS and SAS, where only a number's display format says that it is one.

pyreadstat converts few of the formats, and wraps elapsed times at 24 hours.
"""

from __future__ import annotations

import re
from datetime import date

import polars as pl

_DAY, _SECOND, _MILLISECOND = 86_400_000_000, 1_000_000, 1000
_ORIGINS = {"Stata": date(1960, 1, 1), "SAS": date(1960, 1, 1), "SPSS": date(1582, 10, 14)}
_ISO = "(?:[BE]|IS)8601"
_FORMATS: dict[str, list[tuple[str, int, pl.DataType]]] = {
    "Stata": [
        (r"%-?t?d.*", _DAY, pl.Date()),
        (r"%-?t[cC][Hh][^YyDdNnJjm]*(?:[ap]m)?", _MILLISECOND, pl.Duration()),
        (r"%-?t[cC].*", _MILLISECOND, pl.Datetime()),
    ],
    "SPSS": [
        ("[AEJS]?DATE|QYR|MOYR|WKYR", _SECOND, pl.Date()),
        ("DATETIME|YMDHMS", _SECOND, pl.Datetime()),
        ("[DM]?TIME", _SECOND, pl.Duration()),
    ],
    "SAS": [
        (
            rf"DATETIME|[DM][A-Z]*AMPM|DT(?:DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM\w*|EURDFDT|{_ISO}D[NTXZ]",
            _SECOND,
            pl.Datetime(),
        ),
        (rf"TIME|TIMEAMPM|TOD|HHMM|MMSS|HOUR|NLTIM[A-Z]+|{_ISO}(?:T[MXZ]|LZ)", _SECOND, pl.Duration()),
        (
            r"(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|DATE|MONYY|YYMON|JULIAN|(?:WEEK|WORD)DAT[EX]"
            rf"|WEEK[UVW]|YEAR|QTRR?|MONTH|MONNAME|DOWNAME|WEEKDAY|DAY|NLDATE\w*|EURDF(?:D[DE]|MY|W[DK]X)|{_ISO}DA",
            _DAY,
            pl.Date(),
        ),
    ],
}
"""Patterns of formats, each with the microseconds in its unit and the type that it means."""
_MONTHS = {"m": 1, "q": 3, "h": 6}
_MOST_MICROSECONDS = 2.5e17
"""About 8,000 years."""


def format_name(form: str) -> str:
    """A format of SPSS or SAS without its width."""
    return form.upper().rstrip("0123456789.")


def as_time(numbers: pl.Series, program: str, form: str) -> pl.Series:
    """The numbers as the dates or times that this format shows, if it shows any. A period is its first day.

    >>> as_time(pl.Series([0, 241]), "Stata", "%tq").cast(str).to_list()
    ['1960-01-01', '2020-04-01']
    """
    if program == "Stata" and (period := re.match(r"%-?t([wmqh])", form)):
        return _first_days(numbers.cast(pl.Float64).floor().cast(pl.Int32, strict=False), period[1])
    name = form if program == "Stata" else format_name(form)
    for pattern, unit, dtype in _FORMATS[program]:
        if re.fullmatch(pattern, name):
            origin = 0 if dtype == pl.Duration else (_ORIGINS[program] - date(1970, 1, 1)).days * (_DAY // unit)
            ticks = ((numbers.cast(pl.Float64) + origin) * unit).round()
            ticks = ticks.set(ticks.abs() > _MOST_MICROSECONDS, None).cast(pl.Int64)
            return ticks.cast(pl.Datetime() if dtype == pl.Date else dtype).cast(dtype)
    return numbers


def _first_days(periods: pl.Series, unit: str) -> pl.Series:
    """Stata counts from 1960, and gives every year 52 weeks."""
    each_year = 52 if unit == "w" else 12 // _MONTHS[unit]
    year, within = pl.first() // each_year + 1960, pl.first() % each_year
    year = pl.when(year.is_between(1, 9999)).then(year)
    day = (
        pl.date(year, 1, 1) + pl.duration(weeks=within) if unit == "w" else pl.date(year, within * _MONTHS[unit] + 1, 1)
    )
    return periods.to_frame().select(day).to_series().alias("")
