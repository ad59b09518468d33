"""Tables in memory (Polars, pandas, Arrow, dicts of columns), and Polars LazyFrames."""

from __future__ import annotations

import numbers
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from lineal.data.engine import rows_per_chunk
from lineal.data.foreign import align, is_instance, without_gaps
from lineal.data.table import Chunk, Kind, Request, Table, kind_of, match_name
from lineal.data.values import present_text
from lineal.errors import DataError, count, quote

_SAMPLE = 1000
_CHUNK_CELLS = 1 << 21


class _Typed(Table):
    """A table whose columns have Polars types."""

    def __init__(self, names: Sequence[str]) -> None:
        self._all = names
        self._unique = {name for name, times in Counter(names).items() if times == 1}
        self.names = [name for name in names if name not in ("", "Unnamed: 0", "__index_level_0__")]

    def find(self, name: str) -> str:
        return name if name in self._unique else match_name(name, self._all)


class FrameTable(_Typed):
    """Columns in memory. Each is converted to Polars when it is first used, without a copy where possible."""

    in_memory = True

    def __init__(self, data: Any) -> None:
        self._fetch: Callable[[int], Any]
        self._series: dict[str, pl.Series] = {}
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        elif isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
            data = {name: [row.get(name) for row in data] for name in {name: 0 for row in data for name in row}}
        self.indexed = data
        """What vectors that come with the table are lined up with, if it has a pandas index."""
        if isinstance(data, Mapping):
            values = align([(str(name), column) for name, column in data.items()])
            self.indexed = next((column for column in values if is_instance(column, "pandas", "Series")), None)
            self.height = max((operator.length_hint(v) for v in values if not _is_scalar(v)), default=min(len(data), 1))
            names, self._fetch = list(data), lambda j: [values[j]] * self.height if _is_scalar(values[j]) else values[j]
        elif is_instance(data, "pandas", "DataFrame"):
            names, self._fetch, self.height = list(data.columns), lambda j: data.iloc[:, j], len(data)
        elif is_instance(data, "pyarrow", "Table", "RecordBatch"):
            names, self._fetch, self.height = data.column_names, data.column, data.num_rows
        else:
            frame = data if isinstance(data, pl.DataFrame) else _to_frame(data)
            names, self._fetch, self.height = frame.columns, frame.to_series, frame.height
        super().__init__([str(name) for name in names])
        self._position = {name: j for j, name in enumerate(self._all)}
        self._orders: dict[str, Sequence[object] | None] = {}

    def attach(self, name: str, values: Any) -> None:
        """Add a column that `.` does not stand for."""
        self._unique.add(name)
        self._convert(name, values)

    def _convert(self, name: str, values: Any) -> None:
        series, self._orders[name] = to_series(name, values)
        if len(series) != self.height:
            raise DataError(
                f"{quote(name)} has {count(len(series), 'value')}, but the data has {count(self.height, 'row')}."
            )
        self._series[name] = series

    def column(self, name: str) -> pl.Series:
        """One column, whole."""
        if (found := self.find(name)) not in self._series:
            self._convert(found, self._fetch(self._position[found]))
        return self._series[found]

    def kind(self, name: str) -> Kind:
        series = self.column(name)
        return _kind_of_text(series) if series.dtype == pl.String else kind_of(series.dtype, name)

    def is_float32(self, name: str) -> bool:
        return self.column(name).dtype == pl.Float32

    def level_order(self, name: str) -> Sequence[object] | None:
        self.column(name)
        return self._orders[self.find(name)]

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        frame = pl.DataFrame({name: self.column(name) for name in request} or None, height=self.height)
        whole = pl.DataFrame([self.column(name) for name in self._all]) if original else None
        step = rows or rows_per_chunk(self.height, len(request) + 1, _CHUNK_CELLS)
        for start in range(0, self.height, step):
            yield Chunk(frame.slice(start, step), start, None, None if whole is None else whole.slice(start, step))


class LazyTable(_Typed):
    """A Polars query, streamed anew for each pass."""

    def __init__(self, query: pl.LazyFrame) -> None:
        self._query, self._height = query, -1
        try:
            self._schema = query.collect_schema()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise DataError(f"The LazyFrame cannot be read: {error}") from error
        super().__init__(self._schema.names())

    def kind(self, name: str) -> Kind:
        if self._schema[found := self.find(name)] != pl.String:
            return kind_of(self._schema[found], name)
        present = self._query.select(pl.nth(self._all.index(found))).drop_nulls().head(10 * _SAMPLE)
        sample = list(self._stream(present, None))
        return _kind_of_text(pl.concat(sample).to_series()) if sample else "text"

    def is_float32(self, name: str) -> bool:
        return self._schema[self.find(name)] == pl.Float32

    def level_order(self, name: str) -> Sequence[object] | None:
        return _declared(self._schema[self.find(name)])

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        wanted, start = [pl.nth(self._all.index(self.find(name))).alias(name) for name in request], 0
        for batch in self._stream(self._query.select(wanted) if wanted and not original else self._query, rows):
            frame = batch.select(wanted) if wanted and original else batch
            yield Chunk(frame, start, None, batch if original else None)
            start += batch.height
        if self._height not in (-1, start):
            raise DataError(f"The LazyFrame gave {self._height:,} rows and then {start:,}. Collect it first.")
        self._height = start

    @staticmethod
    def _stream(query: pl.LazyFrame, rows: int | None) -> Iterator[pl.DataFrame]:
        from lineal.data.files.batches import stream_batches

        try:
            yield from stream_batches(query, rows)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise DataError(f"The LazyFrame cannot be read: {error}") from error


def _is_scalar(value: object) -> bool:
    return isinstance(value, str) or not (hasattr(value, "__iter__") or hasattr(value, "__len__"))


def _to_frame(data: Any) -> pl.DataFrame:
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return pl.DataFrame(data)
    raise DataError(
        f"A formula needs named columns, not {quote(type(data).__name__)}. "
        "Give a data frame, a dict of columns or a path."
    )


def _declared(dtype: pl.DataType) -> Sequence[object] | None:
    if isinstance(dtype, pl.Enum):
        return dtype.categories.to_list()
    return [] if isinstance(dtype, pl.Categorical) else None


def _kind_of_text(series: pl.Series) -> Kind:
    """Text that is mostly numbers is a numeric column, unless all of it is digits, as codes and ids are."""
    for part in (series.gather_every(len(series) // _SAMPLE + 1), series):
        text = present_text(part)
        if 2 * text.cast(pl.Float64, strict=False).count() <= text.count():
            return "text"
    return "text" if series.str.contains("^[0-9]+$").all() else "number"


def to_series(name: str, values: Any) -> tuple[pl.Series, Sequence[object] | None]:
    """Any column as a Polars series, and its levels if its type declares them."""
    try:
        if is_instance(values, "pandas", "DataFrame") or isinstance(values, pl.DataFrame):
            if values.shape[1] != 1:
                raise ValueError(f"it has {count(values.shape[1], 'column')}")
            values = values[values.columns[0]]
        if is_instance(values, "pandas", "Series", "Index", "Categorical"):
            return _from_pandas(name, values)
        if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
            series = pl.Series(name, values)
            if getattr(values.type, "ordered", False):
                whole = values.combine_chunks() if hasattr(values, "combine_chunks") else values
                return series, whole.dictionary.to_pylist()
        else:
            series = values.alias(name) if isinstance(values, pl.Series) else _from_sequence(name, values)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise DataError(f"{quote(name)} cannot be read as one column of values: {error}") from error
    return series, _declared(series.dtype)


def _from_pandas(name: str, values: Any) -> tuple[pl.Series, Sequence[object] | None]:
    import pandas as pd

    values = pd.Series(values, copy=False)
    if isinstance(values.dtype, pd.CategoricalDtype):
        declared = values.cat.categories
        levels = _from_sequence(name, declared.to_numpy() if declared.dtype.kind in "iufb" else [*map(str, declared)])
        if levels.dtype == pl.String:
            levels = levels.cast(pl.Enum(levels))
        codes = pl.Series(values.cat.codes.to_numpy())
        return levels.gather(codes.set(codes < 0, None)), levels.to_list()
    if isinstance(values.dtype, np.dtype) and values.dtype != object:
        return _from_sequence(name, values.to_numpy()), None
    if is_instance(values.array, "pandas.arrays", "ArrowExtensionArray"):
        return pl.Series(name, values.array.__arrow_array__()), None
    if values.dtype.kind == "M":
        return _from_sequence(name, values.dt.tz_convert(None).to_numpy()), None
    if values.dtype.kind in "iufb":
        filled = _from_sequence(name, values.to_numpy(getattr(values.dtype, "numpy_dtype", float), na_value=0))
        return filled.set(pl.Series(values.isna().to_numpy()), None), None
    return _from_sequence(name, values.to_numpy(object, na_value=None)), None


def _from_sequence(name: str, values: Any) -> pl.Series:
    if isinstance(values, np.ndarray):
        if values.shape[1:] == (1,):
            values = values[:, 0]
        if values.ndim != 1 or values.dtype.kind in "cVS":
            raise ValueError(f"it has shape {values.shape} and type {values.dtype}")
        if np.ma.isMaskedArray(values):
            return _from_sequence(name, values.data).set(pl.Series(np.ma.getmaskarray(values)), None)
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
    if len(types) > 1:
        kinds = {(bool, np.bool_): bool, (int, np.integer, np.bool_): int, (numbers.Number, np.bool_): float}
        common = next((to for kind, to in kinds.items() if all(issubclass(one, kind) for one in types)), str)
        items = [None if item is None else common(item) for item in items]
    return pl.Series(name, items)
