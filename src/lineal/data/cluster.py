"""The map-and-merge on Dask. Workers run the same block function on their pieces, and only its results travel."""

from __future__ import annotations

import itertools
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from lineal.data.arrays import ArrayRows
from lineal.data.block import Block
from lineal.data.engine import map_in_order, merge_all
from lineal.data.frames import FrameTable
from lineal.data.rows import WEIGHTS, Rows
from lineal.data.table import Chunk, Kind, Request, Table
from lineal.data.vectors import as_groups, as_numbers, as_vector
from lineal.errors import DataError, count, import_extra, printable, quote
from lineal.formula import Design

if TYPE_CHECKING:
    from lineal.data.files import FileTable

T = TypeVar("T")

dask = import_extra("dask", "dask")

_SAMPLE_ROWS = 10_000
_CONNECT_SECONDS = 10


@contextmanager
def _connected(address: str | None) -> Iterator[Callable[[Any], Any]]:
    """A function that computes a task: at this scheduler, or else wherever Dask is set to."""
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
        yield lambda task: task.compute(scheduler=client or None)
    except distributed.KilledWorker as error:
        raise DataError("Workers keep dying on one piece of the data. Give them more memory.") from error
    finally:
        if client:
            client.close()


def _wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
    except TimeoutError as error:
        raise DataError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.") from error


def _merge_as_tree(tasks: list[Any], merge: Callable[[T, T], T], address: str | None) -> T | None:
    """Merge neighbours in pairs. The tree is fixed, so a task that is lost and rerun changes nothing."""
    join = dask.delayed(lambda *results: merge_all(results, merge), name="lineal-merge")
    while len(tasks) > 1:
        tasks = [join(*tasks[k : k + 2]) for k in range(0, len(tasks), 2)]
    with _connected(address) as compute:
        result: T | None = compute(tasks[0]) if tasks else None
        return result


class _Pieces(Table):
    """A table in pieces, each of which a worker can open by itself."""

    def __init__(self, sample: Table, address: str | None) -> None:
        self._sample, self._address, self.names = sample, address, sample.names
        self._starts: list[int] | None = None

    @abstractmethod
    def _pieces(self, request: Request) -> list[Any]:
        """Tasks that each give a `Table`."""

    def find(self, name: str) -> str:
        return self._sample.find(name)

    def kind(self, name: str) -> Kind:
        return self._sample.kind(name)

    def is_float32(self, name: str) -> bool:
        return self._sample.is_float32(name)

    def level_order(self, name: str) -> Sequence[object] | None:
        return self._sample.level_order(name)

    def map_merge(
        self, request: Request, rows: int | None, work: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T | None:
        def run(piece: Table, number: int, start: int) -> T | None:
            return merge_all(map_in_order(work, _placed(piece.chunks(request, rows), number, start)), merge)

        task, starts = dask.delayed(run, name="lineal-piece"), self._starts or itertools.repeat(0)
        tasks = [task(piece, *place) for piece, place in zip(self._pieces(request), enumerate(starts), strict=False)]
        return _merge_as_tree(tasks, merge, self._address)

    def count_rows_first(self) -> None:
        if self._starts is None:
            request: Request = dict.fromkeys(self.names[:1], "label")
            size = dask.delayed(lambda piece: [sum(chunk.frame.height for chunk in piece.chunks(request))])
            sizes = _merge_as_tree(list(map(size, self._pieces(request))), operator.add, self._address)
            self._starts = [0, *itertools.accumulate(sizes or [])]


def _placed(chunks: Iterator[Chunk], number: int, start: int) -> Iterator[Chunk]:
    for chunk in chunks:
        place = chunk.place or partial(_row_of_partition, number, chunk.start)
        yield replace(chunk, start=start + chunk.start, place=place)


def _row_of_partition(number: int, before: int, row: int) -> str:
    return f"row {before + row:,} of partition {number:,} (counting from 0)"


class ClusterFiles(_Pieces):
    """Files that the workers see under the same paths. A job that needs the rows in order reads them here."""

    def __init__(self, files: FileTable, address: str) -> None:
        files.check_rereadable("a cluster")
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
        if not hasattr(frame, "columns"):
            raise DataError("A formula needs named columns. Give a Dask data frame, or Dask arrays as `(X, y)`.")
        self._head = _first_rows(frame, address)
        super().__init__(FrameTable(self._head), address)
        self._frame, self._labels = frame, {str(label): label for label in frame.columns}

    def kind(self, name: str) -> Kind:
        label = self._labels[self.find(name)]
        if self._head[label].dtype.kind == "O" and self._head[label].isna().all():
            return FrameTable(_first_rows(self._frame[[label]].dropna(), self._address)).kind(name)
        return super().kind(name)

    def level_order(self, name: str) -> Sequence[object] | None:
        column = self._frame[self._labels[self.find(name)]]
        unknown = str(column.dtype) == "category" and not column.cat.known
        return [] if unknown else super().level_order(name)

    def _pieces(self, request: Request) -> list[Any]:
        columns = list(dict.fromkeys(self._labels[self.find(name)] for name in request))
        return list(map(dask.delayed(FrameTable), (self._frame[columns] if columns else self._frame).to_delayed()))

    def chunks(self, request: Request, rows: int | None = None, *, original: bool = False) -> Iterator[Chunk]:
        start = 0
        with _connected(self._address) as compute:
            for number, task in enumerate(self._pieces({} if original else request)):
                piece = compute(task)
                yield from _placed(piece.chunks(request, rows, original=original), number, start)
                start += piece.height


def _first_rows(frame: Any, address: str | None) -> Any:
    """The start of the first partition that has rows. Dask's own `head` warns about one that is short."""
    with _connected(address) as compute:
        for k in range(frame.npartitions):
            if len(head := compute(frame.partitions[k].map_partitions(lambda part: part.iloc[:_SAMPLE_ROWS]))):
                return head
    return frame._meta


class ClusterArrays(Rows):
    """A Dask array of predictors, and vectors of any kind that are cut to match it."""

    design: Design
    in_memory = False

    def __init__(self, design: Design, x: Any, y: Any, weights: Any, clusters: dict[str, Any], options: Any) -> None:
        self.design, self.clusters, self._x = design, tuple(clusters), x
        self._address, self._chunk_rows = options.get("scheduler"), options.get("chunk_rows")
        self._vectors = {"y": y, "weights": weights, **clusters}
        self._vectors = {name: _cut_like(x, name, v) for name, v in self._vectors.items() if v is not None}
        self.weights = None if weights is None else WEIGHTS
        self.float32 = frozenset(range(design.width) if x.dtype == np.float32 else ())

    def _pieces(self) -> list[Any]:
        design, clusters, chunk_rows, names = self.design, self.clusters, self._chunk_rows, list(self._vectors)

        def piece(start: int, x: Any, *parts: Any) -> ArrayRows:
            x, given = x.tocsr() if hasattr(x, "tocsr") else as_numbers("X", x), dict(zip(names, parts, strict=True))
            height = x.shape[0]
            y, w = (as_vector(n, given[n], height).astype(float) if n in given else None for n in ("y", "weights"))
            groups = {name: as_groups(name, given[name], height) for name in clusters}
            return ArrayRows(design, [x], y, height, w, groups, chunk_rows, start)

        starts = [0, *itertools.accumulate(self._x.chunks[0][:-1])]
        parts = zip(starts, *(array.to_delayed().ravel() for array in (self._x, *self._vectors.values())), strict=True)
        task = dask.delayed(piece, name="lineal-open")
        return [task(*part) for part, height in zip(parts, self._x.chunks[0], strict=True) if height]

    def map(self, work: Callable[[Block], T], *, hasty: bool = False) -> Iterator[T]:
        with _connected(self._address) as compute:
            for task in self._pieces():
                yield from compute(task).map(work, hasty=hasty)

    def map_merge(
        self, work: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, hasty: bool = False
    ) -> T | None:
        task = dask.delayed(lambda piece: piece.map_merge(work, merge, hasty=hasty), name="lineal-piece")
        return _merge_as_tree(list(map(task, self._pieces())), merge, self._address)


def as_dask_matrix(x: Any) -> tuple[Any, tuple[str, ...]]:
    """A Dask array or numeric frame as a matrix in blocks of whole rows, and the names of its columns if any."""
    names = tuple(map(str, getattr(x, "columns", ())))
    x = _with_known_chunks(x)
    if x.ndim > 2:
        raise DataError(f"`X` must have rows and columns, but has shape {x.shape}.")
    return (x[:, None] if x.ndim == 1 else x.rechunk({1: -1})), names


def _with_known_chunks(values: Any) -> Any:
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    array = import_extra("dask.array", "dask").asarray(values)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _cut_like(x: Any, name: str, values: Any) -> Any:
    if isinstance(values, str):
        raise DataError(f"An array has no named columns. Give {quote(name)} as one value for each row.")
    array = _with_known_chunks(values if hasattr(values, "dask") else np.asarray(values))
    if array.shape not in (x.shape[:1], (x.shape[0], 1)):
        raise DataError(f"{quote(name)} has shape {array.shape}, but `X` has {count(x.shape[0], 'row')}.")
    return (array if array.ndim == 1 else array[:, 0]).rechunk(x.chunks[:1])
