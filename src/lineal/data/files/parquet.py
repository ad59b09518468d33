"""Parquet files as one table."""

from __future__ import annotations

import bisect
import copy
import itertools
import json
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import polars as pl

from lineal.data.files.base import Batch, FileTable
from lineal.data.files.batches import DEFAULT_ROWS
from lineal.data.files.cells import without_missing_numbers
from lineal.data.files.header import is_index_name
from lineal.data.files.options import ReadOptions
from lineal.data.files.partitions import folder_columns
from lineal.data.files.sources import Source
from lineal.data.frames import LazyTable
from lineal.data.table import Chunk, Kind, Request, kind_of, match_name
from lineal.errors import DataError, quote

_BATCH_CELLS = 4_000_000
_SMALL_BYTES = 1 << 24


@dataclass(frozen=True)
class _File:
    source: Source
    schema: dict[str, pl.DataType]
    rows: range
    keys: dict[str, Any] = field(default_factory=dict)
    """The values of the columns that its folders' names hold."""

    def cells(self, column: str) -> pl.Expr:
        name = self.find(column)
        return pl.repeat(self.keys[name], pl.len(), dtype=self.schema[name]) if name in self.keys else _exactly(name)

    def find(self, name: str) -> str:
        try:
            return match_name(name, self.schema)
        except DataError as error:
            raise DataError(f"In {self.source.shown}: {error}") from None


class ParquetTable(FileTable):
    """Columns are matched by name, and come in a type that holds the values of every file."""

    def __init__(self, sources: Sequence[Source], options: ReadOptions, wanted: Sequence[str]) -> None:
        files = [_describe(source) for source in sources if source.size]
        if not files:
            raise DataError(f"{sources[0].shown} is empty.")
        self._files = [file for file in files if file.rows] or files[:1]
        self._sources = [file.source for file in self._files]
        for key in folder_columns([source.folder for source in self._sources], wanted):
            for file, value in zip(self._files, key, strict=True):
                if key.name not in file.schema:
                    file.schema[key.name], file.keys[key.name] = key.dtype, value
        self._shapes = list({repr(file.schema): file for file in self._files}.values())
        self._columns = list(self._files[0].schema)
        self._na = options.na
        self._kinds: dict[str, Kind] = {}
        self.names = [name for name in self._columns if not is_index_name(name)]

    def find(self, name: str) -> str:
        return match_name(name, self._columns)

    def kind(self, name: str) -> Kind:
        dtype, first = self._dtype(column := self.find(name)), self._files[0]
        if dtype != pl.String or column in first.keys:
            return kind_of(dtype, name)
        if column not in self._kinds:  # Text that is mostly numbers is judged as it is in memory.
            with first.source.reading():
                text = _scan(first.source).select(first.cells(column).cast(dtype))
                self._kinds[column] = LazyTable(text).kind(column)
        return self._kinds[column]

    def level_order(self, name: str) -> Sequence[object] | None:
        dtype = self._dtype(column := self.find(name))
        if isinstance(dtype, pl.Enum):
            return dtype.categories.to_list()
        if column not in self._pandas_categoricals:
            return [] if dtype == pl.Categorical else None
        if kind_of(dtype, name) != "text" or column in self._files[0].keys:
            return []
        return _stored_order(self._sources[0], column)

    @cached_property
    def _pandas_categoricals(self) -> set[str]:
        """The columns that pandas wrote as categoricals."""
        with self._sources[0].reading(), open(self._sources[0].path, "rb") as stream:
            notes = pl.read_parquet_metadata(stream).get("pandas", "")
        try:
            columns: list[Any] = json.loads(notes)["columns"]
            return {c["name"] for c in columns if c["pandas_type"] == "categorical"}
        except (ValueError, LookupError, TypeError):
            return set()

    def is_float32(self, name: str) -> bool:
        return self._dtype(self.find(name)) == pl.Float32

    def split(self, piece_bytes: int = 128 << 20) -> list[FileTable]:
        pieces: list[FileTable] = []
        for file in self._files:
            step = max(1, len(file.rows) * piece_bytes // file.source.size)
            for start in range(0, len(file.rows) or 1, step):
                piece = copy.copy(self)
                piece._files = [replace(file, rows=file.rows[start : start + step])]
                piece._sources = [file.source]
                pieces.append(piece)
        return pieces

    def _dtype(self, column: str) -> pl.DataType:
        found = {file.schema[file.find(column)]: file.source for file in self._shapes}
        typed = [dtype for dtype in found if dtype != pl.Null] or [pl.Null()]
        if len(typed) == 1:
            return typed[0]
        kinds = {kind_of(dtype, column) for dtype in typed}
        if kinds == {"text"}:
            return pl.String()
        try:
            if len(kinds) == 1:
                empty = [pl.DataFrame(schema={column: dtype}) for dtype in typed]
                return pl.concat(empty, how="vertical_relaxed").dtypes[0]
        except pl.exceptions.PolarsError:
            pass
        each = ", ".join(f"{dtype} in {found[dtype].shown}" for dtype in typed)
        raise DataError(f"{quote(column)} holds {each}. Store it as one type in every file.")

    def _batches(self, index: int, request: Request, original: bool) -> Generator[Batch, None, None]:
        file = self._files[index]
        found = {name: self.find(name) for name in request}
        needed = self._columns if original else list(dict.fromkeys(found.values()))
        if original and len(file.schema) > len(needed):
            raise DataError(f"{file.source.shown} has more columns than the first file. Give it on its own.")
        stored = {column: file.cells(column).cast(self._dtype(column)) for column in needed}
        wanted = [cells.alias(column) for column, cells in stored.items()]
        step, done = max(1000, min(DEFAULT_ROWS, _BATCH_CELLS // max(1, len(needed)))), 0
        frames: Iterable[pl.DataFrame]
        if not needed:
            frames = [pl.DataFrame(height=len(file.rows))]
        elif file.source.size <= _SMALL_BYTES and len(file.rows) <= step:
            frames = [_scan(file.source).slice(file.rows.start, len(file.rows)).select(wanted).collect()]
        else:
            names = [name for name in map(file.find, needed) if name not in file.keys]
            schema = pl.Schema({column: self._dtype(column) for column in needed})
            frames = (
                frame if frame.schema == schema else frame.with_columns(wanted)[needed]
                for frame in _pages(file, names, step)
            )
        for frame in frames:
            place = partial(_place, file.source, file.rows.start + done)
            done += frame.height
            columns = {name: self._without_missing(frame[column]) for name, column in found.items()}
            requested = pl.DataFrame(columns or None, height=frame.height)
            yield Batch(requested, place, done / max(1, len(file.rows)), frame if original else None)

    def _without_missing(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_numeric():
            return without_missing_numbers(column, self._na)
        if self._na and kind_of(column.dtype, column.name) == "text":
            return column.clone().scatter(column.cast(pl.String).is_in(self._na).arg_true(), None)
        return column

    def _no_rows(self, request: Request) -> Chunk:
        stored = pl.DataFrame(schema={column: self._dtype(column) for column in self._columns})
        return Chunk(pl.DataFrame({name: stored[self.find(name)] for name in request}), 0, None, stored)


def _exactly(name: str) -> pl.Expr:
    """The column with this name, even where Polars would take the name for a pattern."""
    return pl.col(f"^{re.escape(name)}$" if name == "*" or name.startswith("^") else name)


def _scan(source: Source) -> pl.LazyFrame:
    return pl.scan_parquet(source.path, glob=False, hive_partitioning=False)


def _pages(file: _File, names: list[str], step: int) -> Iterator[pl.DataFrame]:
    """A file's rows, decoded a page at a time. Polars would hold many row groups, whatever their size."""
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file.source.path, buffer_size=1 << 20, pre_buffer=False) as reader:
            sizes = (reader.metadata.row_group(k).num_rows for k in range(reader.num_row_groups))
            edges = [0, *itertools.accumulate(sizes)]
            first, last = bisect.bisect_right(edges, file.rows.start) - 1, bisect.bisect_left(edges, file.rows.stop)
            at = edges[first]
            for batch in reader.iter_batches(step, range(first, last), names):
                start, stop = max(file.rows.start - at, 0), min(file.rows.stop - at, batch.num_rows)
                at += batch.num_rows
                if start < stop:
                    yield pl.DataFrame(batch.slice(start, stop - start)) if names else pl.DataFrame(height=stop - start)
    except pyarrow.ArrowException as error:
        raise file.source.unreadable(error) from error


def _stored_order(source: Source, column: str) -> list[str]:
    """A categorical's levels, whose order Polars loses. None are listed if they are sorted, as files may differ."""
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(source.path, read_dictionary=[column]) as file:
            first = next(file.iter_batches(1, columns=[column]), None)
    except (pyarrow.ArrowException, OSError) as error:
        raise source.unreadable(error) from error
    levels: list[str] = first.column(0).dictionary.to_pylist() if first else []
    return [] if levels == sorted(levels) else levels


def _describe(source: Source) -> _File:
    with source.reading():
        lazy = _scan(source)
        return _File(source, dict(lazy.collect_schema()), range(lazy.select(pl.len()).collect().item()))


def _place(source: Source, before: int, row: int) -> str:
    return f"row {before + row:,} (counting from 0) of {source.shown}"
