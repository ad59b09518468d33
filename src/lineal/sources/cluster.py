"""The map-and-merge on Dask. Workers run the same block function on their pieces, and only its results travel."""

from __future__ import annotations

import itertools
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import polars as pl

from lineal.errors import DataError, count, import_extra, printable, quote
from lineal.kernels import map_in_order
from lineal.kernels.threads import merge_all
from lineal.sources.frames import FrameTable
from lineal.sources.glimpse import last_rows, may_have_totals
from lineal.sources.interop import is_dask, is_instance, misaligned, shuffles, unpaired
from lineal.sources.progress import is_watched, progress
from lineal.sources.table import Chunk, Request, Storage, Table

if TYPE_CHECKING:
    from lineal.sources.files.base import FileTable

T = TypeVar("T")

dask = import_extra("dask", "dask")

_SAMPLE_ROWS = 10_000
_CONNECT_SECONDS = 10


@contextmanager
def connected(address: str | None) -> Iterator[Callable[..., Any]]:
    """A function that computes a task: at this scheduler, or else wherever Dask is set to. See `_compute`."""
    distributed = import_extra("distributed", "dask")
    try:
        client = address and distributed.Client(address, set_as_default=False, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise DataError(
            f"No Dask scheduler answers at {quote(address)}: {printable(error)}. Start one with `dask scheduler`."
        ) from error
    try:
        if client and not client.nthreads():
            _wait_for_a_worker(client)
        yield partial(_compute, client or None)
    except distributed.KilledWorker as error:
        raise DataError("Workers keep dying on one piece of the data. Give them more memory.") from error
    finally:
        if client:
            client.close()


def _compute(client: Any, task: Any, steps: Sequence[Any] = ()) -> Any:
    """The task's result. Progress is the share that is done of the `steps`, which are tasks that it depends on."""
    if not (steps and is_watched()):
        return task.compute(scheduler=client)
    distributed, keys, done = import_extra("distributed", "dask"), {step.key for step in steps}, itertools.count(1)
    client = getattr(dask.base.get_scheduler(scheduler=client), "__self__", None)
    with progress() as show:
        if not isinstance(client, distributed.Client):
            watch = import_extra("dask.callbacks", "dask").Callback
            with watch(posttask=lambda key, *_: key in keys and show(next(done) / len(keys))):
                return task.compute()
        # A future of the step itself would keep its result in a worker's memory.
        result, *marks = client.compute([task, *map(dask.delayed(lambda _: None, name="lineal-done"), steps)])
        try:
            ended = distributed.as_completed(marks, loop=client.loop)
            for _ in itertools.takewhile(lambda mark: mark.status == "finished", ended):
                show(next(done) / len(keys))
            return result.result()
        finally:
            client.cancel([result, *marks])


def _wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
    except TimeoutError as error:
        raise DataError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.") from error


def merge_as_tree(tasks: list[Any], merge: Callable[[T, T], T], address: str | None) -> T | None:
    """Merge neighbours in pairs. The tree is fixed, so a task that is lost and rerun changes nothing."""
    join = dask.delayed(lambda *results: merge_all(results, merge), name="lineal-merge")
    steps = tasks
    while len(tasks) > 1:
        tasks = [join(*tasks[k : k + 2]) for k in range(0, len(tasks), 2)]
    with connected(address) as compute:
        result: T | None = compute(tasks[0], steps) if tasks else None
        return result


class _Pieces(Table):
    """A table in pieces, each of which a worker can open by itself."""

    is_distributed = True

    def __init__(self, sample: Table, address: str | None) -> None:
        self._sample, self._address, self.names = sample, address, sample.names
        self.notation, self.stores_types = sample.notation, sample.stores_types
        self._starts: list[int] | None = None

    @abstractmethod
    def _pieces(self, request: Request) -> list[Any]:
        """Tasks that each give a `Table`."""

    def find(self, name: str) -> str:
        return self._sample.find(name)

    def storage(self, name: str) -> Storage:
        return self._sample.storage(name)

    def samples(self, name: str) -> Iterator[pl.Series]:
        return self._sample.samples(name)

    def may_have_totals(self, wanted: Sequence[str]) -> bool:
        return self._sample.may_have_totals(wanted)

    def map_merge(
        self, request: Request, rows: int | None, work: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T | None:
        def run(piece: Table, number: int, start: int) -> T | None:
            return merge_all(map_in_order(work, _placed(piece.chunks(request, rows), number, start)), merge)

        task, starts = dask.delayed(run, name="lineal-piece"), self._starts or itertools.repeat(0)
        tasks = [task(piece, *place) for piece, place in zip(self._pieces(request), enumerate(starts), strict=False)]
        return merge_as_tree(tasks, merge, self._address)

    def count_rows_first(self) -> None:
        if self._starts is None:
            request: Request = dict.fromkeys(self.names[:1], False)
            size = dask.delayed(lambda piece: [sum(chunk.frame.height for chunk in piece.chunks(request))])
            sizes = merge_as_tree(list(map(size, self._pieces(request))), operator.add, self._address)
            self._starts = [0, *itertools.accumulate(sizes or [])]


def _placed(chunks: Iterator[Chunk], number: int, start: int) -> Iterator[Chunk]:
    for chunk in chunks:
        place = chunk.place or partial(_row_of_partition, number, chunk.start)
        yield replace(chunk, start=start + chunk.start, place=place)


def _row_of_partition(number: int, before: int, row: int) -> str:
    return f"row {before + row:,} of partition {number:,} (counting from 0)"


class ClusterFiles(_Pieces):
    """Files that workers see under the same paths or URLs. A job that needs the rows in order reads them here."""

    def __init__(self, files: FileTable, address: str) -> None:
        super().__init__(files, address)
        self._files = files

    @cached_property
    def _split(self) -> list[FileTable]:
        return self._files.split()

    def _pieces(self, request: Request) -> list[Any]:
        return [dask.delayed(lambda piece=piece: piece, name="lineal-open")() for piece in self._split]

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        return self._files.chunks(request, rows, original=original)


class ClusterFrame(_Pieces):
    """A Dask data frame. Its first rows decide which columns hold numbers."""

    def __init__(self, frame: Any, address: str | None) -> None:
        if not hasattr(frame, "divisions") or frame.ndim != 2:
            raise DataError("A formula needs named columns. Give a Dask data frame, or Dask arrays as `(X, y)`.")
        self._head = _first_rows(frame, address)
        super().__init__(FrameTable(self._head), address)
        self._frame, self._labels = frame, {str(label): label for label in frame.columns}

    def may_have_totals(self, wanted: Sequence[str]) -> bool:
        if all(dtype.kind != "O" for dtype in self._frame.dtypes) or shuffles(self._frame):
            return False
        with connected(self._address) as compute:
            last = compute(self._frame.partitions[-1].map_partitions(last_rows, meta=self._frame._meta))
        return may_have_totals(last, wanted)

    def _first_values(self, name: str) -> FrameTable:
        """The first rows, or where the column is empty there, the first that it fills."""
        label = self._labels[self.find(name)]
        if self._head[label].dtype.kind == "O" and self._head[label].isna().all():
            return FrameTable(_first_rows(self._frame[[label]].dropna(), self._address))
        return FrameTable(self._head[[label]])

    def storage(self, name: str) -> Storage:
        found, column = self._first_values(name).storage(name), self._frame[self._labels[self.find(name)]]
        unknown = found.categories is not None and str(column.dtype) == "category" and not column.cat.known
        return found._replace(categories=pl.Series(dtype=pl.String)) if unknown else found

    def samples(self, name: str) -> Iterator[pl.Series]:
        yield self._first_values(name).column(name)
        yield from (chunk.frame[name] for chunk in self.chunks({name: False}))

    def with_columns(self, vectors: Mapping[str, Any]) -> ClusterFrame:
        """The frame with more columns, which `.` does not stand for. One graph then computes each row whole."""
        frame = self._frame
        for name, values in vectors.items():
            if hasattr(values, "columns") and values.ndim == 2 and len(values.columns) == 1:
                values = values[values.columns[0]]
            paired, meta = self._partitioned(name, values)
            frame = frame.map_partitions(
                _with_column, paired, name, paired is values, meta=frame._meta.assign(**{name: meta})
            )
            if len(shuffles(frame)) > len(shuffles(self._frame)):
                raise unpaired(name)
        wider = ClusterFrame(frame, self._address)
        wider.names = self.names
        return wider

    def _partitioned(self, name: str, values: Any) -> tuple[Any, Any]:
        """A vector as a Dask series with the frame's partitions, and an empty one of its type."""
        frame, is_series = self._frame, hasattr(values, "divisions")
        if is_series and values.divisions == frame.divisions:
            if bool(shuffles(values)) != bool(shuffles(frame)):
                raise unpaired(name)
            return values, values._meta
        if shuffles(frame) or shuffles(values):
            raise unpaired(name)
        if is_series or is_instance(values, "pandas", "Series"):
            own, other = frame.index.compute(), values.index.compute() if is_series else values.index
            if not own.equals(other) and (own.is_unique or not other.is_monotonic_increasing):
                raise misaligned(name, "the Dask frame")
        series = cut_to(tuple(frame.map_partitions(len).compute()), name, values).to_dask_dataframe(index=frame.index)
        return series, series._meta

    def _pieces(self, request: Request) -> list[Any]:
        columns = list(dict.fromkeys(self._labels[self.find(name)] for name in request))
        return list(map(dask.delayed(FrameTable), (self._frame[columns] if columns else self._frame).to_delayed()))

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        start = 0
        with connected(self._address) as compute:
            for number, task in enumerate(tasks := self._pieces({} if original else request)):
                piece = compute(task)
                chunks = _placed(piece.chunks(request, rows, original=original), number, start)
                yield from (replace(chunk, done=(number + 1) / len(tasks)) for chunk in chunks)
                start += piece.height


def _with_column(part: Any, values: Any, name: str, has_index: bool) -> Any:
    if has_index and not part.index.equals(values.index):
        raise misaligned(name, "`X`")
    return part.assign(**{name: values.array})


def _first_rows(frame: Any, address: str | None) -> Any:
    """The start of the first partition that has rows. Dask's own `head` warns about one that is short."""
    with connected(address) as compute:
        for k in range(frame.npartitions):
            if len(head := compute(frame.partitions[k].map_partitions(lambda part: part.iloc[:_SAMPLE_ROWS]))):
                return head
    return frame._meta


def sized(values: Any) -> Any:
    """A Dask collection as an array whose chunks are known."""
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape).any() else values


def cut_to(heights: tuple[int, ...], name: str, values: Any) -> Any:
    """A vector as a Dask array with chunks of these heights. A list stays objects, or NaN among text would be `nan`."""
    array: Any = sized(values) if is_dask(values) else np.asarray(values, None if hasattr(values, "dtype") else object)
    if array.shape not in ((sum(heights),), (sum(heights), 1)):
        raise DataError(f"{quote(name)} has shape {array.shape}, but `X` has {count(sum(heights), 'row')}.")
    array, local = array if array.ndim == 1 else array[:, 0], import_extra("dask.array", "dask").from_array
    return array.rechunk((heights,)) if is_dask(array) else local(array, (heights,), name=False)
