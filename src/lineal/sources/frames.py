"""Tables in memory (Polars, pandas, Arrow, dicts of columns), and Polars LazyFrames."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from lineal.errors import DataError, count, quote
from lineal.kernels.threads import rows_per_chunk
from lineal.sources.glimpse import may_have_totals, pandas_may_have_totals, query_may_have_totals
from lineal.sources.interop import align, is_instance
from lineal.sources.series import declared_categories, to_series
from lineal.sources.table import Chunk, Request, Storage, Table, is_index_name, match_name

_SAMPLE = 1000
_BATCH_ROWS = 100_000
_CHUNK_CELLS = 1 << 21


class TypedTable(Table):
    """A table whose columns have Polars types."""

    def __init__(self, names: Sequence[str]) -> None:
        self.all_names = names
        self._unique = {name for name, times in Counter(names).items() if times == 1}
        self.names = [name for name in names if not is_index_name(name)]

    def find(self, name: str) -> str:
        return name if name in self._unique else match_name(name, self.all_names)


class FrameTable(TypedTable):
    """Columns in memory. Each is converted to Polars when it is first used, without a copy where possible."""

    height: int

    def __init__(self, data: Any) -> None:
        self._fetch: Callable[[int], Any]
        self._series, self._fetched = dict[str, pl.Series](), dict[int, Any]()
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        elif isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
            data = {name: [row.get(name) for row in data] for name in {name: 0 for row in data for name in row}}
        self.data = self.indexed = data
        """What vectors that come with the table are lined up with, if it has a pandas index."""
        if isinstance(data, Mapping):
            values = align([(str(name), column) for name, column in data.items()])
            self.indexed = next((column for column in values if is_instance(column, "pandas", "Series")), None)
            self.height = max((operator.length_hint(v) for v in values if not _is_scalar(v)), default=min(len(data), 1))
            names, self._fetch = list(data), lambda j: [values[j]] * self.height if _is_scalar(values[j]) else values[j]
        elif is_instance(data, "pandas", "DataFrame"):
            names, self.height, unique = list(data.columns), len(data), data.columns.is_unique
            self._fetch = lambda j: data[names[j]] if unique else data.iloc[:, j]
        elif is_instance(data, "pyarrow", "Table", "RecordBatch"):
            names, self._fetch, self.height = data.column_names, lambda j: data.select([j]), data.num_rows
        elif isinstance(data, pl.DataFrame):
            names, self._fetch, self.height = data.columns, data.to_series, data.height
        else:
            raise DataError(
                f"A formula needs named columns, not {quote(type(data).__name__)}. "
                "Give a data frame, a dict of columns or a path."
            )
        super().__init__([str(name) for name in names])
        self._position = {name: j for j, name in enumerate(self.all_names)}
        self._orders: dict[str, pl.Series | None] = {}

    def attach(self, vectors: Mapping[str, Any]) -> None:
        """Add columns that `.` does not stand for."""
        for name, values in zip(vectors, align([("data", self.indexed), *vectors.items()])[1:], strict=True):
            self._unique.add(name)
            self._convert(name, values)

    def _stored(self, position: int) -> Any:
        if position not in self._fetched:
            self._fetched[position] = self._fetch(position)
        return self._fetched[position]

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
            self._convert(found, self._stored(self._position[found]))
        return self._series[found]

    def storage(self, name: str) -> Storage:
        return Storage(self.column(name).dtype, self._orders[self.find(name)])

    def may_have_totals(self, wanted: Sequence[str]) -> bool:
        if is_instance(self.data, "pandas", "DataFrame"):
            return pandas_may_have_totals(self.data, self._stored, wanted)
        return may_have_totals(self.data, wanted)

    def samples(self, name: str) -> Iterator[pl.Series]:
        if len(series := self.column(name)) > _SAMPLE:
            yield series.gather_every(len(series) // _SAMPLE + 1)
        yield series

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        frame = pl.DataFrame({name: self.column(name) for name in request} or None, height=self.height)
        whole = pl.DataFrame([self.column(name) for name in self.all_names]) if original else None
        step = rows or rows_per_chunk(self.height, len(request) + 1, _CHUNK_CELLS)
        for start in range(0, self.height, step):
            stored = None if whole is None else whole.slice(start, step)
            yield Chunk(frame.slice(start, step), original=stored, start=start)


class LazyTable(TypedTable):
    """A Polars query, streamed anew for each pass."""

    def __init__(self, query: pl.LazyFrame) -> None:
        self._query, self._height = query, -1
        try:
            self._schema = query.collect_schema()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise DataError(f"The LazyFrame cannot be read: {error}") from error
        super().__init__(self._schema.names())

    def storage(self, name: str) -> Storage:
        return Storage(dtype := self._schema[self.find(name)], declared_categories(dtype))

    def may_have_totals(self, wanted: Sequence[str]) -> bool:
        return query_may_have_totals(self._query, self._schema, wanted)

    def samples(self, name: str) -> Iterator[pl.Series]:
        column = self._query.select(pl.nth(self.all_names.index(self.find(name)))).drop_nulls()
        for query in (column.head(10 * _SAMPLE), column):
            yield from (batch.to_series() for batch in self._stream(query, None))

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        wanted, start = [pl.nth(self.all_names.index(self.find(name))).alias(name) for name in request], 0
        for batch in self._stream(self._query.select(wanted) if wanted and not original else self._query, rows):
            frame = batch.select(wanted) if wanted and original else batch
            yield Chunk(frame, original=batch if original else None, start=start)
            start += batch.height
        if self._height not in (-1, start):
            raise DataError(f"The LazyFrame gave {self._height:,} rows and then {start:,}. Collect it first.")
        self._height = start

    @staticmethod
    def _stream(query: pl.LazyFrame, rows: int | None) -> Iterator[pl.DataFrame]:
        try:
            for batch in query.collect_batches(chunk_size=max(rows or _BATCH_ROWS, _SAMPLE), maintain_order=True):
                yield from batch.iter_slices(rows) if rows else [batch]
        except (pl.exceptions.PolarsError, OSError) as error:
            raise DataError(f"The LazyFrame cannot be read: {error}") from error


def _is_scalar(value: object) -> bool:
    return isinstance(value, str) or not (hasattr(value, "__iter__") or hasattr(value, "__len__"))
