"""A column of any library as a Polars series, with the categories that its type declares."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from lineal.errors import DataError, count, quote
from lineal.sources.interop import is_instance, without_gaps
from lineal.sources.zones import UNNAMED

_MOST_DECIMAL_DIGITS = 38


def declared_categories(dtype: pl.DataType) -> pl.Series | None:
    """The levels of a Polars type in their order: none for a `Categorical`, and None for other types."""
    if isinstance(dtype, pl.Enum):
        return dtype.categories
    return pl.Series(dtype=pl.String) if isinstance(dtype, pl.Categorical) else None


def pandas_types(schema: Any) -> dict[str, str]:
    """What pandas noted in an Arrow schema about each column's type, such as `categorical`."""
    try:
        return {column["name"]: column["pandas_type"] for column in schema.pandas_metadata["columns"]}
    except (ValueError, LookupError, TypeError):
        return {}


def from_arrow(name: str, values: Any) -> pl.Series:
    """An Arrow array, with the types that Polars cannot hold turned into ones that mean the same."""
    import pyarrow

    kind = values.type
    if isinstance(kind, pyarrow.BaseExtensionType) or pyarrow.types.is_interval(kind):
        from lineal.sources.databases import plain_values

        return pl.Series(name, plain_values(name, values))
    if pyarrow.types.is_dictionary(kind) and "string" not in str(kind.value_type):
        values = values.cast(kind := kind.value_type)
    if pyarrow.types.is_timestamp(kind) and kind.tz and kind.tz[0] in "+-":
        values = values.cast(pyarrow.timestamp(kind.unit, UNNAMED if kind.tz.strip("+-0:") else "UTC"))
    elif pyarrow.types.is_decimal256(kind):
        short = kind.precision <= _MOST_DECIMAL_DIGITS
        values = values.cast(pyarrow.decimal128(kind.precision, kind.scale) if short else pyarrow.float64())
    return pl.Series(name, values)


def arrow_categories(table: Any) -> pl.Series | None:
    """Those of an Arrow table's one column. A dictionary's order counts if its writer declared one."""
    import pyarrow

    field, column = table.schema.field(0), table.column(0)
    from_pandas = pandas_types(table.schema).get(field.name) == "categorical"
    if not pyarrow.types.is_dictionary(field.type):
        return pl.Series(dtype=pl.String) if from_pandas else None
    if any(key.startswith(b"_PL_ENUM") for key in field.metadata or ()):
        return declared_categories(pl.DataFrame(table.schema.empty_table()).dtypes[0])
    if not (from_pandas or field.type.ordered):
        return pl.Series(dtype=pl.String)
    return from_arrow("", (column.combine_chunks() if hasattr(column, "chunks") else column).dictionary)


def to_series(name: str, values: Any) -> tuple[pl.Series, pl.Series | None]:
    """Any column as a Polars series, and its levels if its type declares them."""
    try:
        if is_instance(values, "pandas", "DataFrame") or isinstance(values, pl.DataFrame):
            if values.shape[1] != 1:
                raise ValueError(f"it has {count(values.shape[1], 'column')}")
            values = values[values.columns[0]]
        if is_instance(values, "pandas", "Series", "Index", "Categorical"):
            return _from_pandas(name, values)
        if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
            values = sys.modules["pyarrow"].table([values], [name])
        if is_instance(values, "pyarrow", "Table", "RecordBatch") and values.num_columns == 1:
            from lineal.sources.databases import check_units

            check_units(name, values.schema.field(0))
            return from_arrow(name, values.column(0)), arrow_categories(values)
        series = values.alias(name) if isinstance(values, pl.Series) else _from_sequence(name, values)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise DataError(f"{quote(name)} cannot be read as one column of values: {error}") from error
    return series, declared_categories(series.dtype)


def _from_pandas(name: str, values: Any) -> tuple[pl.Series, pl.Series | None]:
    import pandas as pd

    values = values if isinstance(values, pd.Series) else pd.Series(values, copy=False)
    if isinstance(values.dtype, np.dtypes.Float64DType | np.dtypes.Int64DType) and values.dtype.isnative:
        return pl.Series(name, values.values), None
    if isinstance(values.dtype, pd.CategoricalDtype):
        declared = values.cat.categories
        typed = declared.dtype.kind in "iufbM"
        levels = _from_pandas(name, declared)[0] if typed else pl.Series(name, [*map(str, declared)], pl.String)
        if levels.dtype == pl.String:
            levels = levels.cast(pl.Enum(levels.alias("")))
        codes = pl.Series(values.cat.codes.to_numpy())
        return levels.alias("").gather(codes.set(codes < 0, None)).alias(name), levels
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        moments = _from_sequence("", values.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
        return moments.dt.convert_time_zone(_zone_name({values.dt.tz})).alias(name), None
    if isinstance(values.dtype, pd.StringDtype) and values.dtype.storage == "pyarrow":
        return pl.Series(name, values.array.__arrow_array__()), None
    if hasattr(values.array, "__arrow_array__"):
        return to_series(name, values.array.__arrow_array__())
    return _from_sequence(name, values.to_numpy()), None


def _from_sequence(name: str, values: Any) -> pl.Series:
    if isinstance(values, np.ndarray):
        if values.shape[1:] == (1,):
            values = values[:, 0]
        if values.ndim != 1 or values.dtype.kind in "cVS":
            raise ValueError(f"it has shape {values.shape} and type {values.dtype}")
        if np.ma.isMaskedArray(values):
            return _from_sequence("", values.data).set(pl.Series(np.ma.getmaskarray(values)), None).alias(name)
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
            values = values.astype(f"{values.dtype.kind}8[ms]")
        if values.dtype.char in "eg" or not values.dtype.isnative:
            values = values.astype(np.float64 if values.dtype.kind == "f" else values.dtype.newbyteorder("="))
        if values.dtype.kind not in "OT":
            return pl.Series(name, values)
    if isinstance(values, str | bytes | Mapping | set):
        raise TypeError(f"it is a {type(values).__name__}")
    return _from_objects(name, without_gaps(values))


def _from_objects(name: str, items: list[Any]) -> pl.Series:
    """Mixed types become whole numbers if all are, else floats if all are numbers, else text."""
    types = set(map(type, items)) - {type(None)}
    if len(types) > 1 and not all(issubclass(one, timedelta) for one in types):
        kinds = {(bool, np.bool_): bool, (int, np.integer, np.bool_): int, (numbers.Number, np.bool_): float}
        common = next((to for kind, to in kinds.items() if all(issubclass(one, kind) for one in types)), str)
        items = [None if item is None else common(item) for item in items]
    if any(issubclass(one, datetime) for one in types):
        zones = {item.tzinfo for item in items if isinstance(item, datetime)}
        if None in zones and len(zones) > 1:
            raise ValueError("some of its times have a zone, and some have none")
        if zones and None not in zones:
            moments = pl.Series([item and item.astimezone(UTC) for item in items])
            return moments.dt.convert_time_zone(_zone_name(zones)).alias(name)
    return pl.Series(name, items)


def _zone_name(zones: set[Any]) -> str:
    """That which these `tzinfo` objects share."""
    names = {"UTC" if zone == UTC else getattr(zone, "key", None) or getattr(zone, "zone", None) for zone in zones}
    return (names.pop() if len(names) == 1 else None) or UNNAMED
