"""Dates and times of day in their usual spellings. Each is rewritten in ISO form, which Polars then parses."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import polars as pl

from lineal.sources.numbers import matches

_NAMES = (
    "jan january januar jän jänner janv janvier ene enero gen gennaio januari janeiro",
    "feb february februar févr fév février febrero febbraio februari fev fevereiro",
    "mar march mär mrz märz mars marzo mrt maart março",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio mei maio",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juill juillet julio lug luglio julho",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
)
_MONTHS = {name: str(month) for month, names in enumerate(_NAMES, 1) for name in names.split()}
_MONTH = rf"(?i:({'|'.join(sorted(_MONTHS, key=len, reverse=True))})\.?)"
_WEEKDAY = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY, _YEAR = r"([0-9]{1,2})(?:st|nd|rd|th|er)?", r"([0-9]{4}|[0-9]{2})"
_OFFSET = r" ?(?:Z|UTC|GMT|[+\-][0-9]{2}(?::?[0-9]{2})?)"

TIME = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?(?i:[ap]\.?m\.?))?"

_CLOCK = rf"(?:(?:T|,? +| at )(?P<time>{TIME})(?P<zone>{_OFFSET}| [A-Z]{{3,4}})?)?"
_ISO = r"([0-9]{4})[\-/.]([0-9]{1,2})[\-/.]([0-9]{1,2})"
_TWO_NUMBERS = (
    rf"([0-9]{{1,2}})/([0-9]{{1,2}})/{_YEAR}",
    rf"([0-9]{{1,2}})-([0-9]{{1,2}})-{_YEAR}",
    r"([0-9]{1,2})\. ?([0-9]{1,2})\. ?([0-9]{4})",
    r"([0-9]{2})\.([0-9]{2})\.([0-9]{2})",  # Without its zeros, this would be a version number.
)
_DAYS = {
    _ISO: "${1}-${2}-${3}",
    rf"{_WEEKDAY}{_DAY}\.?(?: de |[ \-/])?{_MONTH},?(?: de |[ \-/])?{_YEAR}": "${3}-${2}-${1}",
    rf"{_WEEKDAY}{_MONTH}[ \-/]{_DAY},?[ \-/]{_YEAR}": "${3}-${1}-${2}",
    rf"([0-9]{{4}})[ \-/]{_MONTH}[ \-/]([0-9]{{1,2}})": "${1}-${2}-${3}",
}
_SHORT_MONTH = rf"{_MONTH}-([0-9]{{2}})"
_WHOLE_MONTHS = {
    r"([12][0-9]{3})[\-/]([0-9]{2})": "${1}-${2}-1",
    r"([0-9]{1,2})[\-/]([12][0-9]{3})": "${2}-${1}-1",
    rf"{_MONTH},?[ \-/]([0-9]{{4}})": "${2}-${1}-1",
    _SHORT_MONTH: "${2}-${1}-1",
}
_COMPACT = r"([0-9]{4})([0-9]{2})([0-9]{2})T([0-9]{2})([0-9]{2})([0-9]{2})"

WRITTEN = rf"(?:{'|'.join([*_DAYS, *_TWO_NUMBERS])}){_CLOCK}|{_COMPACT}(?:\.[0-9]+)?(?:{_OFFSET})?"
"""What a day, or a day and a time, can look like."""
WHOLE_MONTH = "|".join(_WHOLE_MONTHS)
UNCLEAR_YEARS = range(30, 69)
"""POSIX puts these in this century, and Excel in the last."""
_LONGEST_STEP = 10
_EARLIEST_YEAR = 1500
"""Before it, `1001-01` is more likely a part's number than a month."""


def are_months(samples: Iterable[pl.Series]) -> bool:
    """Whether cells such as `2010-11` are months, and not seasons. Later samples are read while both are possible."""
    seen: set[str] = set()
    for cells in map(pl.Series.unique, samples):
        days = parse(cells := cells.filter(matches(cells, WHOLE_MONTH)), None, False, 1969)
        if len(days) and matches(cells, _SHORT_MONTH).all():
            return not _may_be_days(days.dt.month(), days.dt.year() % 100)
        if (days.dt.year() < _EARLIEST_YEAR).any():
            return False
        is_season = (days.dt.month() == (days.dt.year() + 1) % 100) & matches(cells, "[0-9]{4}.[0-9]{2}")
        if days.has_nulls() or not is_season.all():
            return not days.has_nulls()
        seen.update(cells)
    return len(seen) < 2


def _may_be_days(months: pl.Series, numbers: pl.Series) -> bool:
    """Whether the number in `Jan-24` varies as a day does, and not as the year that Excel shows so."""
    if not numbers.is_between(1, 31).all() or numbers.n_unique() <= months.n_unique():
        return False
    return months.n_unique() < 12 or numbers.n_unique() >= 28


def has_zone(cells: pl.Series) -> pl.Series:
    """Which cells end in a time and its offset from UTC."""
    return cells.str.contains(rf"(?:{TIME}|T[0-9]{{6}}(?:\.[0-9]+)?){_OFFSET}$")


def is_zoned(dtype: pl.DataType) -> bool | None:
    """Whether a type's times have a zone; None if it holds no dates."""
    return getattr(dtype, "time_zone", None) is not None if dtype in (pl.Date, pl.Datetime) else None


def needs_order(cells: pl.Series) -> pl.Series:
    """Which cells start with two numbers, a day and a month."""
    return matches(cells, rf"(?:{'|'.join(_TWO_NUMBERS)}){_CLOCK}")


def find_order(cells: pl.Series) -> str | None:
    """`dmy` or `mdy`, where a number past 12 shows it."""
    cells = cells.filter(needs_order(cells))
    first, second = ((cells.str.extract("^([0-9]+)[^0-9]+([0-9]+)", k).cast(pl.Int64) > 12).sum() for k in (1, 2))
    return "dmy" if first > second else "mdy" if second else None


def has_short_years(cells: pl.Series) -> bool:
    """Whether any year is written with two digits."""
    return bool(
        (
            matches(cells, f"{WRITTEN}|{_SHORT_MONTH}") & ~cells.str.replace(f"{TIME}.*", "").str.contains("[0-9]{4}")
        ).any()
    )


def short_years(cells: pl.Series) -> set[int]:
    """The years that are written with two digits."""
    days = cells.unique().str.extract(f"^(.+?){_CLOCK}$")
    return set(_as_iso(days, "dmy").str.extract("^([0-9]{2})-").drop_nulls().cast(pl.Int64))


def find_first_year(years: Collection[int]) -> int | None:
    """Where the century starts, if two-digit years form one run that reaches years whose century is not in doubt.

    >>> find_first_year(range(55, 80)), find_first_year(range(24, 41)), find_first_year([54, 84])
    (1917, 1982, None)
    """
    ordered = sorted(years)
    gaps = [(a, b) for a, b in zip(ordered, [*ordered[1:], ordered[0] + 100], strict=True) if b - a > _LONGEST_STEP]
    if len(gaps) != 1 or all(year in UNCLEAR_YEARS for year in years):
        return None
    ((end, start),) = gaps
    if ordered[-1] >= UNCLEAR_YEARS.stop:
        first = 1900 + start % 100 - (start - end) // 2
        return first if start % 100 <= ordered[-1] and (start >= 100 or end < UNCLEAR_YEARS.stop) else None
    return 2000 + ordered[0] - (start - end) // 2


def parse(cells: pl.Series, order: str | None, zoned: bool, first_year: int | None = None) -> pl.Series:
    """Trimmed cells as times without a zone, in UTC if they had one. Null where they are not dates of this sort."""
    if not zoned and matches(cells, r"[0-9]{4}-[0-9]{2}-[0-9]{2}").all():
        return cells.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us"))
    if not zoned and matches(cells, r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?").all():
        return cells.str.replace(" ", "T").str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)
    distinct = cells.drop_nulls().unique()
    spelt = distinct.str.replace(f"^{_COMPACT}", "${1}-${2}-${3}T${4}:${5}:${6}")
    day, time, zone = spelt.str.extract_groups(f"^(?P<day>.+?){_CLOCK}$").struct.unnest()
    moment = _with_century(_as_iso(day, order), first_year) + "T" + _on_24_hours(time.fill_null("0:00"))
    offset = zone.str.strip_chars().str.replace("^(?:Z|UTC|GMT)$", "+00:00")
    text = moment + (offset if zoned else offset.fill_null(""))
    parsed = text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f" + "%#z" * zoned, time_unit="us", strict=False)
    return cells.replace_strict(
        distinct, parsed.dt.replace_time_zone(None), default=None, return_dtype=pl.Datetime("us")
    )


def parse_times(cells: pl.Series) -> pl.Series:
    """Trimmed cells as times of day; null where they are not."""
    return _on_24_hours(cells).str.to_time("%H:%M:%S%.f", strict=False).alias(cells.name)


def _as_iso(days: pl.Series, order: str | None) -> pl.Series:
    ordered = dict.fromkeys(_TWO_NUMBERS if order else (), "${3}-${2}-${1}" if order == "dmy" else "${3}-${1}-${2}")
    cell = pl.first()
    forms = [
        pl.when(cell.str.contains(f"^{pattern}$")).then(cell.str.replace(f"^{pattern}$", iso))
        for pattern, iso in (_DAYS | _WHOLE_MONTHS | ordered).items()
    ]
    iso = days.to_frame().select(pl.coalesce(forms)).to_series().str.to_lowercase()
    names = sorted(_MONTHS, key=len, reverse=True)
    return iso.str.replace_many(names, [_MONTHS[name] for name in names], leftmost=True)


def _with_century(iso: pl.Series, first_year: int | None) -> pl.Series:
    years = range(first_year, first_year + 100) if first_year else range(1969, 2030)
    centuries = {f"{year % 100:02}": str(year // 100) for year in years} | {"": ""}
    short = iso.str.extract("^([0-9]{2})-").fill_null("")
    return short.replace_strict(centuries, default=None, return_dtype=pl.String) + iso


def _on_24_hours(times: pl.Series) -> pl.Series:
    parts = times.zip_with(matches(times, TIME).fill_null(False), times.clear(len(times))).str.extract_groups(
        r"(?i)^(?P<hour>[0-9]+):(?P<minute>[0-9]+)(?::(?P<second>[0-9.,]+))? ?(?P<half>[ap])?"
    )
    hour, half = pl.col("hour").cast(pl.Int64), pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p").cast(pl.Int64))
    seconds = pl.col("second").fill_null("00").str.replace(",", ".")
    return parts.struct.unnest().select(pl.concat_str(hour, "minute", seconds, separator=":")).to_series()
