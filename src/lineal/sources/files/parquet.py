"""Parquet files as one table. pyarrow reads them a page at a time, whatever their size."""

from __future__ import annotations

import bisect
import copy
import io
import itertools
import os
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow
import pyarrow.parquet

from lineal.errors import DataError, quote
from lineal.kernels.threads import thread_limit
from lineal.sources.files.base import FileTable, row_of_file
from lineal.sources.files.origin import OriginReader
from lineal.sources.files.paths import File
from lineal.sources.glimpse import parquet_may_have_totals
from lineal.sources.series import arrow_categories, declared_categories, from_arrow, pandas_types
from lineal.sources.table import Chunk, Request, Storage, folded_name, is_index_name, match_name
from lineal.sources.variables import kind_of

_FEW_ROWS, _BATCH_ROWS, _BATCH_CELLS = 1000, 100_000, 4_000_000
_PLAIN_TYPES = {"double": pl.Float64(), "int64": pl.Int64(), "string": pl.String(), "large_string": pl.String()}
"""The commonest, which need no trial conversion."""
_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class _ParquetFile:
    source: File
    schema: Any
    rows: range
    keys: dict[str, str | None] = field(default_factory=dict)
    """The columns that its folders' names hold, such as `year=2024`, as Hive, Spark and pandas write them."""
    types: Mapping[str, pl.DataType] = field(default_factory=dict)
    """The types that Polars noted, where pyarrow cannot read that note."""

    @property
    def names(self) -> list[str]:
        return [*self.schema.names, *self.keys]

    def find(self, name: str) -> str:
        try:
            return match_name(name, self.names)
        except DataError as error:
            raise DataError(f"In {self.source.shown}: {error}") from None

    def column(self, name: str, batch: Any) -> pl.Series:
        if name in self.keys:
            return pl.repeat(self.keys[name], batch.num_rows, dtype=pl.String, eager=True)
        series, dtype = from_arrow(name, batch.column(name)), self.types.get(name)
        if dtype and dtype.is_integer() and series.dtype == pl.Binary:
            return series.bin.reinterpret(dtype=dtype)
        return series.cast(dtype) if dtype else series

    def dtype(self, name: str) -> pl.DataType:
        fields = list(map(self.schema.field, self.schema.get_all_field_indices(name)))
        if fields and not self.types and str(fields[0].type) in _PLAIN_TYPES:
            return _PLAIN_TYPES[str(fields[0].type)]
        empty = pyarrow.Table.from_batches([], pyarrow.schema(fields))  # `empty_table` would import pandas.
        return self.column(name, empty).dtype

    def batches(self, names: list[str], step: int) -> Iterator[Any]:
        """Its rows of these columns, which it stores."""
        with _reader(self.source) as (reader, _):
            sizes = (reader.metadata.row_group(k).num_rows for k in range(reader.num_row_groups))
            edges = [0, *itertools.accumulate(sizes)]
            first, last = bisect.bisect_right(edges, self.rows.start) - 1, bisect.bisect_left(edges, self.rows.stop)
            at, threaded = edges[first], len(self.rows) > _FEW_ROWS and thread_limit() > 1
            for batch in reader.iter_batches(step, range(first, last), names, use_threads=threaded):
                start, stop = max(self.rows.start - at, 0), min(self.rows.stop - at, batch.num_rows)
                at += batch.num_rows
                if start < stop:
                    yield batch.slice(start, stop - start)


class ParquetTable(FileTable):
    """Columns are matched by name, and come in a type that holds the values of every file."""

    def __init__(self, sources: Sequence[File], wanted: Sequence[str]) -> None:
        files = [_describe(source) for source in sources if source.size]
        if not files:
            raise DataError(f"{sources[0].shown} is empty.")
        self._files = [file for file in files if file.rows] or files[:1]
        self._sources = [file.source for file in self._files]
        self._keys = _folder_keys([source.folder for source in self._sources], wanted)
        for name, values in self._keys.items():
            for file, value in zip(self._files, values, strict=True):
                if name not in file.schema.names:
                    file.keys[name] = value
        self._first, self._dtypes, self._storage = self._files[0], dict[str, pl.DataType](), dict[str, Storage]()
        self._noted = pandas_types(self._first.schema)
        self._shapes = list({file.schema: file for file in self._files}.values())
        self.names = [name for name in self._first.names if not is_index_name(name)]

    def find(self, name: str) -> str:
        return match_name(name, self._first.names)

    def storage(self, name: str) -> Storage:
        if (column := self.find(name)) not in self._storage:
            self._storage[column] = self._stored(column)
        return self._storage[column]

    def _stored(self, column: str) -> Storage:
        dtype, first = self._dtype(column), self._first
        if column in first.keys:  # No writer pads a number, so padded keys were text.
            noted = self._noted.get(column)
            text = noted in ("object", "unicode") or bool(self._keys[column].str.contains("^0[0-9]+$").any())
            return Storage(dtype, pl.Series(dtype=pl.String) if noted == "categorical" else None, text)
        if (
            dtype.is_numeric()
            and self._noted.get(column) != "categorical"
            and not pyarrow.types.is_dictionary(first.schema.field(column).type)
        ):
            return Storage(dtype)
        stored = pyarrow.Table.from_batches([], pyarrow.schema([first.schema.field(column)], first.schema.metadata))
        if pyarrow.types.is_dictionary(stored.schema.field(0).type):
            with first.source.reading():
                stored = next(first.batches([column], 1), stored)
        categories = declared_categories(dtype) if first.types else arrow_categories(stored)
        if categories is not None and len(self._files) > 1 and categories.dtype == pl.String and categories.is_sorted():
            categories = categories.clear()  # Other files may have other levels.
        return Storage(dtype, categories)

    def samples(self, name: str) -> Iterator[pl.Series]:
        if (column := self.find(name)) in self._first.keys:
            return iter([self._keys[column]])
        return super().samples(name)

    def may_have_totals(self, wanted: Sequence[str]) -> bool:
        with self._sources[-1].reading(), _reader(self._sources[-1]) as (reader, _):
            return parquet_may_have_totals(reader, self._files[-1].schema, wanted)

    def split(self, piece_bytes: int = 128 << 20) -> list[FileTable]:
        pieces: list[FileTable] = []
        for file in self._files:
            step = max(1, len(file.rows) * piece_bytes // file.source.size)
            with file.source.reading():
                source = file.source.portable()
            for start in range(0, len(file.rows) or 1, step):
                piece = copy.copy(self)
                piece._files = [replace(file, source=source, rows=file.rows[start : start + step])]
                piece._sources = [source]
                pieces.append(piece)
        return pieces

    def _dtype(self, column: str) -> pl.DataType:
        if column not in self._dtypes:
            found = {file.dtype(file.find(column)): file.source for file in self._shapes}
            self._dtypes[column] = _common_type(column, found)
        return self._dtypes[column]

    def _batches(self, index: int, request: Request, original: bool) -> Generator[Chunk, None, None]:
        file, found = self._files[index], {name: self.find(name) for name in request}
        needed = {column: file.find(column) for column in (self._first.names if original else found.values())}
        if original and len(file.names) > len(needed):
            raise DataError(f"{file.source.shown} has more columns than the first file. Give it on its own.")
        step, done = max(1000, min(_BATCH_ROWS, _BATCH_CELLS // max(1, len(needed)))), 0
        for batch in file.batches([name for name in needed.values() if name not in file.keys], step):
            stored = {column: file.column(name, batch).cast(self._dtype(column)) for column, name in needed.items()}
            frame = pl.DataFrame({name: stored[at] for name, at in found.items()} or None, height=batch.num_rows)
            place = partial(row_of_file, file.source, file.rows.start + done)
            done += batch.num_rows
            yield Chunk(frame, place, done / len(file.rows), pl.DataFrame(stored) if original else None)

    def _no_rows(self, request: Request) -> Chunk:
        stored = pl.DataFrame(schema={column: self._dtype(column) for column in self._first.names})
        return Chunk(pl.DataFrame({name: stored[self.find(name)] for name in request}), original=stored)


def _common_type(column: str, found: Mapping[pl.DataType, File]) -> pl.DataType:
    typed = [dtype for dtype in found if dtype != pl.Null] or [pl.Null()]
    if len(typed) == 1:
        return typed[0]
    kinds = {(kind_of(dtype, column), getattr(dtype, "time_zone", None) is None) for dtype in typed}
    if kinds == {("text", True)}:
        return pl.String()
    with suppress(pl.exceptions.PolarsError):
        if len(kinds) == 1:
            empty = [pl.DataFrame(schema={column: dtype}) for dtype in typed]
            return pl.concat(empty, how="vertical_relaxed").dtypes[0]
    each = ", ".join(f"{dtype} in {found[dtype].shown}" for dtype in typed)
    raise DataError(f"{quote(column)} holds {each}. Store it as one type in every file.")


def _folder_keys(folders: Sequence[str], wanted: Collection[str]) -> dict[str, pl.Series]:
    """Each key that is wanted or that differs among the folders, with its text in each.

    >>> {name: key.to_list() for name, key in _folder_keys(["run=1/year=2023", "run=1/year=2024"], ["y"]).items()}
    {'year': ['2023', '2024']}
    """
    parts = ((part.partition("=") for part in PurePath(folder).parts) for folder in folders)
    keys = [{unquote(name): unquote(value) for name, equals, value in pairs if name and equals} for pairs in parts]
    shared, names = [name for name in keys[0] if all(name in found for found in keys)], set(map(folded_name, wanted))
    columns = {name: pl.Series([found[name] for found in keys]).replace(_MISSING_KEY, None) for name in shared}
    return {name: text for name, text in columns.items() if text.n_unique() > 1 or folded_name(name) in names}


@contextmanager
def _reader(source: File) -> Iterator[tuple[Any, bool]]:
    """A reader that checks each page's checksum, and whether it could read the writer's note of the types."""
    options = {"coerce_int96_timestamp_unit": "us", "page_checksum_verification": True, "pre_buffer": False}
    stored, buffer = (OriginReader(source.origin, ahead=False), 4 << 20) if source.origin else (source.path, 1 << 20)
    open_file = partial(
        pyarrow.parquet.ParquetFile, source.open() if source.is_packed else stored, buffer_size=buffer, **options
    )
    try:
        try:
            reader, typed = open_file(), True
        except pyarrow.ArrowNotImplementedError:
            reader, typed = open_file(metadata=_footer_without_types(source)), False
        with reader:
            yield reader, typed
    except pyarrow.ArrowException as error:
        raise source.unreadable(error) from error


def _footer(source: File) -> bytes:
    """The file without its rows."""
    with source.open() as stream:
        stream.seek(-8, os.SEEK_END)
        stream.seek(-8 - int.from_bytes(stream.read(4), "little"), os.SEEK_END)
        return b"PAR1" + stream.read()


def _footer_without_types(source: File) -> Any:
    """The footer with that note hidden. One 128-bit integer column in it would make pyarrow refuse all the others."""
    return pyarrow.parquet.read_metadata(io.BytesIO(_footer(source).replace(b"ARROW:schema", b"ARROW:hidden")))


def _describe(source: File) -> _ParquetFile:
    with source.reading(), _reader(source) as (reader, typed):
        types = {} if typed else pl.read_parquet_schema(io.BytesIO(_footer(source)))
        return _ParquetFile(source, reader.schema_arrow, range(reader.metadata.num_rows), types=dict(types))
