"""The local time of a column: its zone, and a moment written in it."""

from __future__ import annotations

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from lineal.errors import DataError, quote
from lineal.formula import Variable
from lineal.sources.table import Table, nameless

UNNAMED = "Etc/Universal"
"""What times are held in when they came with offsets from UTC, and no zone that Polars knows."""


def zone_of(table: Table, variable: Variable) -> str:
    """The name of a column's time zone, or nothing if it has none."""
    if not variable.zoned:
        return ""
    dtype = table.storage(variable.name).dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone not in (None, UNNAMED):
        return str(dtype.time_zone)
    if not isinstance(dtype, pl.Datetime):
        cells = (nameless(sample).cast(pl.String) for sample in table.samples(variable.name))
        if not any(
            part.str.contains(r":[0-9.,]+ ?(?:UTC|GMT)?[-+](?:0?[1-9]|1[0-9]|00:?[1-9])").any() for part in cells
        ):
            return "UTC"
    raise DataError(
        f"The times in {quote(variable.name)} have offsets from UTC but no zone, so their local time is not known for "
        'every row. Convert them to one, as `.dt.tz_convert("Europe/Paris")` does, or write them without offsets.'
    )


def local_time(text: str, table: Table, variable: Variable) -> float | None:
    """An ISO date or time as this column counts them: in days or in seconds. None if it is neither."""
    try:
        moment = datetime.fromisoformat(text if variable.kind == "date" else f"1970-01-01T{time.fromisoformat(text)}")
    except ValueError:
        return None
    if moment.tzinfo and not variable.zoned:
        raise DataError(f"The times in {quote(variable.name)} have no zone. Leave the offset out of {quote(text)}.")
    if not moment.tzinfo:
        moment = moment.replace(tzinfo=ZoneInfo(zone) if (zone := zone_of(table, variable)) else UTC)
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) / timedelta(
        **{"days" if variable.kind == "date" else "seconds": 1}
    )
