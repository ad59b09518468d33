"""Rows of totals and means in tables that have types, found by the rules for text files.

That takes a pass of its own, so it is made only where a glimpse of the table gives cause.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import polars as pl

from lineal.errors import DataError
from lineal.kernels import Ints
from lineal.sources.files.part import Batch, Part
from lineal.sources.files.paths import File
from lineal.sources.files.totals import Totals
from lineal.sources.glimpse import row_labels
from lineal.sources.options import ReadOptions
from lineal.sources.spool import releasing_queries
from lineal.sources.table import Chunk, Request, Table, TableView, folded_name, nameless
from lineal.sources.variables import kind_of

T = TypeVar("T")

_SAMPLE_ROWS = 5000
_INDEXES = ("", "Unnamed: 0", "__index_level_0__", "__index_level_1__")


def with_totals_marked(table: Table, data: Any, options: ReadOptions, wanted: Sequence[str]) -> Table:
    """The table that was opened from this data, with any rows of totals marked as such in its chunks."""
    search = partial(_search, table, row_labels(data), options, wanted)
    if table.is_stream:
        table.may_have_totals(wanted)  # This draws its first rows, before any column is left out of them.
        return _MarkedStream(table, partial(table.may_have_totals, wanted), cache(search))
    return _Marked(table, totals) if len(totals := search()) else table


def _search(table: Table, labels: pl.Series | None, options: ReadOptions, wanted: Sequence[str]) -> Ints:
    table.count_rows_first()
    part, names = _TypedPart(table.for_search(), labels, options), set(map(folded_name, wanted))
    used = [at for at, name in enumerate(part.header) if folded_name(name) in names or len(names) < 2]
    batches = Totals(part, used).beside(chain([part.sample], part.rest), True)
    return np.array(sorted(batch.line(int(row)) for batch, rows in batches for row in rows), np.int64)


class _TypedPart(Part):
    """A table as the cells that a text file of it would have, with any row labels first. A line is a row's number."""

    def __init__(self, table: Table, labels: pl.Series | None, options: ReadOptions) -> None:
        super().__init__(File("", "the data"), options, ())
        columns = [name for name in (*_INDEXES, *table.names) if _is_readable(table, name)]
        self.header, self._places = [""] * (labels is not None) + columns, dict[int, Callable[[int], str]]()
        self.rest, first, height = self._read(table, columns, labels), list[pl.DataFrame](), 0
        while height < _SAMPLE_ROWS and (batch := next(self.rest, None)):
            first.append(batch.cells(None))
            height += batch.frame.height
        self.sample, self.is_whole = Batch(pl.concat(first), int), height < _SAMPLE_ROWS

    def _read(self, table: Table, columns: Sequence[str], labels: pl.Series | None) -> Iterator[Batch]:
        for chunk in table.chunks(dict.fromkeys(columns, False)):
            if chunk.place:
                self._places[chunk.start] = chunk.place
            beside = [] if labels is None else [labels.slice(chunk.start, chunk.frame.height)]
            frame = pl.DataFrame({str(at): _plain(column) for at, column in enumerate([*beside, *chunk.frame])})
            cut = max(_SAMPLE_ROWS - chunk.start, 0)
            for start, rows in ((chunk.start, frame.head(cut)), (chunk.start + cut, frame.slice(cut))):
                if rows.height:
                    yield Batch(rows, start.__add__, reread=partial(_as_text, rows))

    def place(self, line: Callable[[int], int], row: int) -> str:
        if not (starts := list(self._places)):
            return Chunk(self.sample.frame).locate(line(row))
        start = starts[bisect_right(starts, line(row)) - 1]
        return self._places[start](line(row) - start)

    def ways_to_end(self, line: int) -> str:
        return "Remove it, or if it is data, change its label."


def _is_readable(table: Table, name: str) -> bool:
    try:
        return bool(kind_of(table.storage(name).dtype, name))
    except DataError:
        return False


def _plain(column: pl.Series) -> pl.Series:
    """Numbers as Float64, and all else as text."""
    column = nameless(column)
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).fill_nan(None)
    return column.dt.to_string("iso") if column.dtype.is_temporal() else column.cast(pl.String)


def _as_text(frame: pl.DataFrame, rows: Ints | None) -> pl.DataFrame:
    return (frame if rows is None else frame[rows]).cast(pl.String)


class _Marked(TableView):
    """A table in which these rows are totals."""

    def __init__(self, table: Table, totals: Ints) -> None:
        super().__init__(table)
        self._totals = totals

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        return (_marked(self._totals, chunk) for chunk in self._table.chunks(request, rows, original=original))

    def map_merge(
        self, request: Request, rows: int | None, work: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T | None:
        totals = self._totals
        return self._table.map_merge(request, rows, lambda chunk: work(_marked(totals, chunk)), merge)


class _MarkedStream(TableView):
    """A stream, which is read ahead and searched as soon as one of its frames gives cause."""

    def __init__(self, table: Table, has_cause: Callable[[], bool], search: Callable[[], Ints]) -> None:
        super().__init__(table)
        self._has_cause, self._search = has_cause, search

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        for chunk in self._table.chunks(request, rows, original=original):
            yield _marked(self._search(), chunk) if self._has_cause() else chunk

    def map_merge(
        self, request: Request, rows: int | None, work: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T | None:
        with releasing_queries():
            return super().map_merge(request, rows, work, merge)


def _marked(totals: Ints, chunk: Chunk) -> Chunk:
    height = chunk.frame.height
    rows = totals[slice(*np.searchsorted(totals, [chunk.start, chunk.start + height]))] - chunk.start
    if not len(rows):
        return chunk
    is_data = pl.Series(~np.isin(np.arange(height), rows))
    columns = {column.name: column.zip_with(is_data, column.clear(height)) for column in chunk.frame}
    return replace(chunk, frame=pl.DataFrame(columns or None, height=height), totals=rows.tolist())
