"""The Arrow types that database drivers give, as the plain ones that mean the same."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
import pyarrow

from lineal.errors import DataError, quote

_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
_UUID_GROUPS = "(.{8})(.{4})(.{4})(.{4})(.{12})"


def plain_values(name: str, values: Any) -> Any:
    """An Arrow array of an extension type or of intervals, in a type that Polars gives a meaning to if there is one."""
    array = values.combine_chunks() if hasattr(values, "chunks") else values
    if pyarrow.types.is_interval(kind := array.type):
        return _durations(name, array)
    stored, called = pl.Series(array.storage), getattr(kind, "type_name", kind.extension_name)
    if called == "arrow.uuid":
        return stored.bin.encode("hex").str.replace(_UUID_GROUPS, "$1-$2-$3-$4-$5")
    if called == "arrow.bool8":
        return stored != 0
    if called in ("hugeint", "uhugeint"):
        return stored.bin.reinterpret(dtype=pl.Int128 if called == "hugeint" else pl.UInt128)
    if called == "numeric" and stored.dtype == pl.String:
        return _numbers(stored)
    if called.startswith("unnamed"):  # An enum that is newer than the connection comes as the bytes of its labels.
        with suppress(pl.exceptions.PolarsError):
            if not (text := stored.cast(pl.String)).str.contains(r"\p{Cc}").any():
                return text
    return stored if stored.dtype == pl.String else values


def check_units(name: str, field: Any) -> None:
    """Refuse PostgreSQL's `money`, which comes as a count of cents, or of whatever the server's locale has."""
    if b"money" in map((field.metadata or {}).get, (b"POSTGRESQL:type", b"ADBC:postgresql:typname")):
        raise DataError(f"it has the type `money`, whose unit is not sent. Select it as {quote(name + '::numeric')}.")


def _numbers(text: pl.Series) -> pl.Series:
    """PostgreSQL's `numeric`. Whole numbers too long for a float stay exact, as they may be ids."""
    text = text.replace("nan", None)
    is_long = text.str.contains("^-?[0-9]{16}").any() and text.str.contains("^-?[0-9]{1,38}$").all()
    return text.cast(pl.Int128 if is_long else pl.Float64)


def _durations(name: str, array: Any) -> Any:
    parts = np.frombuffer(array.buffers()[1] or b"", _INTERVAL, len(array), array.offset * _INTERVAL.itemsize)
    absent = array.is_null().to_numpy(zero_copy_only=False)
    if parts["months"][~absent].any():
        raise DataError(
            f"{quote(name)} has intervals in months, whose length varies. Convert them to days in the query."
        )
    microseconds = parts["days"].astype(np.int64) * 86_400_000_000 + parts["nanoseconds"] // 1000
    return pyarrow.array(microseconds, pyarrow.duration("us"), absent)
