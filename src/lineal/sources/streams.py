"""Arrow streams, results of queries, and iterators of frames. Each is read once, and later passes read its spool."""

from __future__ import annotations

import copy
import io
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import polars as pl

from lineal.errors import DataError, LinealError, count, printable, quote
from lineal.sources.frames import FrameTable, TypedTable
from lineal.sources.glimpse import last_rows, may_have_totals
from lineal.sources.interop import QUERY_METHODS, is_frame, is_instance
from lineal.sources.spool import Spool
from lineal.sources.table import Chunk, Request, Storage, nameless
from lineal.sources.variables import has_values, kind_of

_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS, _MOST_JOINED = 20_000, 1 << 17, 1 << 21, 1000
_GLIMPSED_ROWS, _MOST_PEAKS = 10_000, 3
_AGAIN = "A stream can be read only once: run the query, or make the iterator, again."

_begun: dict[int, object] = {}
"""The iterators that were left unfinished, by their ids. Whoever read one on would miss its first rows."""


class FrameStream:
    """The frames of a stream, for any number of readers. Columns are kept as they came, in Arrow's format."""

    def __init__(self, data: Any) -> None:
        self._columns = _StreamColumns()
        is_query = any(hasattr(type(data), method) for method in QUERY_METHODS)
        self.spool = Spool(self._columns.pieces(data), "the stream", is_query=is_query)

    @property
    def names(self) -> Sequence[str]:
        """Those of the first frame."""
        if not self.spool.read(0):
            raise DataError(f"The stream has no rows. {_AGAIN}")
        return self._columns.names

    def keep_only(self, names: Collection[str]) -> None:
        """Leave other columns out of the frames that are still to come, unless there may be totals."""
        if self._columns.kept is None:
            self._columns.kept = set(names)

    def storage(self, name: str) -> Storage:
        """As in the first frame that has values in the column, since the type of an empty one is an accident."""
        for frame in self._pieces([name]):
            if has_values(frame[name]):
                break
        found = self._columns.storage[name]
        if found.categories is not None and found.categories.is_sorted():  # Later frames may have other levels.
            return found._replace(categories=found.categories.clear())
        return found

    def may_have_totals(self) -> bool:
        """Whether any frame so far has given cause. The first rows come whole, to show what data looks like."""
        position = 0
        while self._columns.height < _GLIMPSED_ROWS and (piece := self.spool.read(position)):
            position += len(piece)
        return self._columns.has_cause

    def frames(self, names: Sequence[str], *, with_gaps: bool = False) -> Iterator[pl.DataFrame]:
        """These columns from the first row on, with short frames joined. `with_gaps`, those not kept are null."""
        waiting: list[pl.DataFrame] = []
        height = 0
        for frame in self._pieces(names, with_gaps):
            if waiting and (frame.schema != waiting[0].schema or len(waiting) == _MOST_JOINED):
                yield pl.concat(waiting, rechunk=True)
                waiting, height = [], 0
            waiting.append(frame)
            if (height := height + frame.height) >= min(_LEAST_ROWS, _MOST_CELLS // (len(names) + 1)):
                yield pl.concat(waiting, rechunk=True)
                waiting, height = [], 0
        if waiting:
            yield pl.concat(waiting, rechunk=True)

    def _pieces(self, names: Sequence[str], with_gaps: bool = False) -> Iterator[pl.DataFrame]:
        position, key = 0, self._columns.key
        while piece := self.spool.read(position):
            position, frame = position + len(piece), pl.read_ipc_stream(piece)
            stored = {column.name: column for column in frame}
            for name in (name for name in names if key[name] not in stored):
                if not with_gaps:
                    raise DataError(self._columns.faults[name])
                stored[key[name]] = pl.Series(dtype=self._columns.storage[name].dtype).clear(frame.height)
            yield pl.DataFrame({name: stored[key[name]] for name in names} or None, height=frame.height)


class _StreamColumns:
    """Turns frames into pieces of a spool, and notes how each column is held or why it cannot be read."""

    def __init__(self) -> None:
        self.names: Sequence[str] = ()
        self.key: dict[str, str] = {}
        self.kept: set[str] | None = None
        self.storage: dict[str, Storage] = {}
        self.faults: dict[str, str] = {}
        self._filled: set[str] = set()
        self.height, self.has_cause = 0, False

    def pieces(self, data: Any) -> Iterator[bytes]:
        """Each is written before the next frame is asked for, which may reuse its memory."""
        for table in _tables(data):
            if not table.height:
                continue
            if not (start := self.height):
                self.names, self.key = table.all_names, {name: str(at) for at, name in enumerate(table.all_names)}
            self.has_cause = self.has_cause or self._gives_cause(table)
            names = [name for name in self.key if self.has_cause or self.kept is None or name in self.kept]
            columns = {self.key[name]: one for name in names if (one := self._column(table, name, start)) is not None}
            frame = pl.DataFrame({"rows": pl.repeat(None, table.height, eager=True), **columns})
            self.height += table.height
            for part in frame.iter_slices(max(1000, min(_MOST_ROWS, _MOST_CELLS // frame.width))):
                part.write_ipc_stream(piece := io.BytesIO())
                yield piece.getvalue()

    def _gives_cause(self, table: FrameTable) -> bool:
        """A total often comes as a frame too short to judge. A subtotal is the largest row of its frame."""
        if table.height < 3:
            return any(kind_of(one.dtype, name) == "text" for name, one in self.storage.items())
        wanted, views = [name for name in self.key if self.kept is None or name in self.kept], [table.data]
        if hasattr(table.data, "columns"):
            columns = (self._column(table, name, self.height) for name in wanted)
            numbers = islice((one for one in columns if one is not None and one.dtype.is_numeric()), _MOST_PEAKS)
            views += [last_rows(table.data, max((nameless(one).arg_max() or 0) + 1, 3)) for one in numbers]
        return any(may_have_totals(view, wanted) for view in views)

    def _column(self, table: FrameTable, name: str, start: int) -> pl.Series | None:
        """A fault matters only if the column is used, which may not be known yet."""
        try:
            kind_of((column := table.column(name)).dtype, name)
        except DataError as error:
            self.faults.setdefault(name, f"From row {start:,} of the stream: {error}" if start else str(error))
            return None
        if name not in self._filled:
            self.storage[name] = table.storage(name)
            self._filled.update([name] * has_values(column))
        return column


def _tables(data: Any) -> Iterator[FrameTable]:
    height = 0
    try:
        source = _batches(data)
        # What has no length may share its position with the readers that it gives. A query can be run again.
        _begin(shared := source if any(hasattr(type(data), name) for name in ("__len__", *QUERY_METHODS)) else data)
        for item in source:
            if not is_frame(item) or is_instance(item, "polars", "LazyFrame"):
                raise DataError(
                    f"An iterator must give data frames or record batches, not {quote(type(item).__name__)}. "
                    "For a file, give its path."
                )
            yield (table := FrameTable(item))
            height += table.height
    except (LinealError, MemoryError):
        raise
    except Exception as error:  # Each driver has exceptions of its own.
        detail = printable(str(error).strip().partition("\n")[0][:200].rstrip(".")) or type(error).__name__
        raise DataError(f"The stream failed after {count(height, 'row')}: {detail}. {_AGAIN}") from error
    _begun.pop(id(shared), None)


def _batches(data: Any) -> Any:
    """DuckDB's own batches have a million rows. An ADBC cursor is also an iterator, of single rows."""
    if hasattr(type(data), "to_arrow_reader"):
        return data.to_arrow_reader(_MOST_ROWS)
    if hasattr(type(data), "fetch_record_batch"):
        return data.fetch_record_batch()
    if hasattr(type(data), "__arrow_c_stream__") and not is_instance(data, "pyarrow", "RecordBatchReader"):
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(data)
    return iter(data) if isinstance(data, list | tuple) else data


def _begin(source: object) -> None:
    if id(source) in _begun:
        raise DataError(f"An earlier call has read part of this stream. {_AGAIN}")
    _begun[id(source)] = source
    with suppress(TypeError):  # What cannot be referred to weakly is held, or its id could pass to another.
        _begun[id(source)] = weakref.finalize(source, _begun.pop, id(source), None)


class StreamTable(TypedTable):
    """A stream, with any vectors paired with its rows by position."""

    is_stream, _with_gaps = True, False

    def __init__(self, data: Any, wanted: Sequence[str], vectors: Mapping[str, Any]) -> None:
        self._is_shared = isinstance(data, FrameStream)
        self._stream: FrameStream = data if self._is_shared else FrameStream(data)
        super().__init__(self._stream.names)
        self._vectors, self._used = FrameTable(vectors), set[str]()
        self._unique.update(vectors)
        for name in wanted:
            with suppress(DataError):
                self.find(name)

    def find(self, name: str) -> str:
        self._used.add(found := super().find(name))
        return found

    def storage(self, name: str) -> Storage:
        found = self.find(name)
        return (self._vectors if found in self._vectors.all_names else self._stream).storage(found)

    def samples(self, name: str) -> Iterator[pl.Series]:
        if (found := self.find(name)) in self._vectors.all_names:
            return self._vectors.samples(found)
        return (frame.to_series().alias(name) for frame in self._stream.frames([found]))

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        found, paired, start = {name: self.find(name) for name in request}, self._vectors.all_names, 0
        stored = [*map(self.find, self.all_names)] if original else [*{*found.values()}.difference(paired)]
        if not self._is_shared:
            self._stream.keep_only(self._used)
        for whole in self._stream.frames(stored, with_gaps=self._with_gaps):
            if paired and start + whole.height > self._vectors.height:
                raise self._unpaired("more rows")
            for part in whole.iter_slices(rows or whole.height):
                beside = {name: self._vectors.column(name).slice(start, part.height) for name in paired}
                columns = {name: beside[at] if at in beside else part[at] for name, at in found.items()}
                frame = pl.DataFrame(columns or None, height=part.height)
                yield Chunk(frame, original=part if original else None, start=start)
                start += part.height
        if paired and start < self._vectors.height:
            raise self._unpaired(count(start, "row"))

    def may_have_totals(self, wanted: Sequence[str]) -> bool:
        return self._stream.may_have_totals()

    def for_search(self) -> StreamTable:
        other = copy.copy(self)
        other._with_gaps, other._is_shared, other._used = True, True, set()
        return other

    def check_rereadable(self, job: str) -> None:
        self._stream.spool.check_rereadable(job)

    def _unpaired(self, rows: str) -> DataError:
        name, values = self._vectors.all_names[0], count(self._vectors.height, "value")
        return DataError(f"{quote(name)} has {values}, but the data has {rows}.")
