"""The rows of a stochastic run, in each epoch's order: from memory, or from a temporary file."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from lineal.errors import DataError, quote
from lineal.kernels import Floats, Ints, Mask, map_in_order
from lineal.kernels.threads import one_blas_thread
from lineal.moments import Block, BlockSource, Columns, HeldRows, RowCounts, Sparse
from lineal.moments.columns import NO_ENTRIES
from lineal.solvers.descent.kernels import count_filled, gather, view_of

HELD_BYTES = 1 << 25
"""A file whose numbers fit in this is held in memory. A larger one is read a quarter of it at a time."""
_NARROW = 100
"""Up to this many columns, all are treated as dense."""
_OFTEN = 0.25
"""A sparse column that is filled in this share of the rows is treated as dense."""
_DRAW_AHEAD = 50_000
"""From this many rows, another thread draws the next epoch's order, if one is allowed."""
_GATHERED_SHARE, _LEAST_GATHERED = 0.005, 1 << 18
"""The share of the input's bytes that is gathered at once, and the fewest bytes that are worth a thread's while."""


def fits_in_memory(n_obs: int, slots: int) -> bool:
    """Whether rows from a file are few enough to hold, with this many values and perhaps their columns in each."""
    return 16 * (slots + 1) * n_obs <= HELD_BYTES


class Sampler:
    """Gives the usable rows in each epoch's order. Closing it leaves the generator where the last epoch did."""

    def __init__(
        self, rows: BlockSource, n_obs: int, width: int, batch: int, sampling: str, rng: np.random.Generator
    ) -> None:
        self.n_obs, self.batch, self._sampling, self._rng = n_obs, min(batch, n_obs), sampling, rng
        self.filled = np.ones(width + 1)
        """The share of the rows in which each column of [1, X] is stored."""
        self.dense_places, self.sparse_places = np.arange(1, len(self.filled)), np.empty(0, np.int64)
        self._kept: Ints | None = None
        self._ahead: tuple[Any, Future[NDArray[Any]]] | None = None
        self._resources, self._draws_ahead = contextlib.ExitStack(), False
        if n_obs >= _DRAW_AHEAD:
            with one_blas_thread() as threads:
                self._draws_ahead = threads > 1
        self._drawer = self._resources.enter_context(ThreadPoolExecutor(1))
        with self._resources:
            self._store = self._view(rows.block) if isinstance(rows, HeldRows) else self._spill(rows)
            self._resources = self._resources.pop_all()

    @property
    def rare(self) -> Mask:
        """The columns of [1, X] that cost only where they are not zero."""
        return self.filled < (_OFTEN if len(self.filled) > _NARROW + 1 else 0.0)

    @property
    def steps(self) -> int:
        """The number of steps in an epoch."""
        return -(-self.n_obs // self.batch)

    def close(self) -> None:
        """Release the temporary file, and take back an order that was drawn and not used."""
        self._resources.close()
        if self._ahead:
            self._rng.bit_generator.state, self._ahead = self._ahead[0], None

    def batches(self, *, in_order: bool = False) -> Iterator[tuple[Block, NDArray[Any]]]:
        """One epoch, as rows and the order to visit them in. Only the last can end in a short batch."""
        sampling = "sequential" if in_order else self._sampling
        if isinstance(self._store, _Spill):
            yield from self._store.batches(sampling, self.batch, self._rng)
        elif step := _rows_to_gather(self._store, self.batch):
            order = self._order(sampling)
            parts = (order[start : start + step] for start in range(0, len(order), step))
            yield from map_in_order(partial(_gathered, self._store), parts)
        elif sampling == "sequential" or not self._draws_ahead:
            yield self._store, self._order(sampling)
        else:
            order = self._ahead[1].result() if self._ahead else self._order(sampling)
            self._ahead = self._rng.bit_generator.state, self._drawer.submit(self._order, sampling)
            yield self._store, order

    def _order(self, sampling: str) -> NDArray[Any]:
        order = _draw(self.n_obs, sampling, self._rng)
        return order if self._kept is None else self._kept[order]

    def _view(self, block: Block) -> Block:
        """The block as kernels read it, where rows go by their place in the arrays."""
        self._count_filled(block, first=True)
        dense = block.dense
        if not len(dense.rows):
            return block
        if block.sparse:
            return replace(block, dense=Columns(np.hsplit(dense.to_array(), [dense.width - 1]), dense.height))
        self._kept = dense.rows.astype(_index(block.counts.n_rows))
        weights = None if block.weights is None else block.spread(block.weights)
        return replace(block, dense=Columns(dense.parts, block.counts.n_rows), weights=weights)

    def _spill(self, rows: BlockSource, entries: int = 0) -> _Spill:
        """A record has room for the fullest row of the first block, and at least so many sparse `entries`."""
        blocks = (block for block in rows.blocks() if block.height)
        first = self._count_filled(next(blocks), first=True)
        counted = itertools.chain([first], map(self._count_filled, blocks))
        width = first.dense.width + 1 + 2 * max(_most_entries(first), entries)
        try:
            file = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            spill = _Spill(file, self.n_obs, width, first)
            if not spill.fill(counted, None if self._sampling == "sequential" else self._rng):
                file.close()
                return self._spill(rows, rows.map_merge(_most_entries, max) or 0)
        except OSError as error:
            raise DataError(
                f"Shuffling this data takes {8e-9 * width * self.n_obs:.2g} GB in {quote(tempfile.gettempdir())}: "
                f"{error.strerror}. Set TMPDIR to a folder with room, or use batch descent, which needs none."
            ) from error
        return spill

    def _count_filled(self, block: Block, first: bool = False) -> Block:
        if first:
            self.dense_places, self.sparse_places = block.predictor_places()
            self.filled[self.sparse_places] = 0.0
        if block.sparse:
            counts = np.zeros(block.sparse.width, _index(len(block.sparse.values)))
            count_filled.sized(len(block.sparse.values) / 16)(view_of(block), counts)
            self.filled[self.sparse_places] += counts / self.n_obs
        return block


def _rows_to_gather(block: Block, batch: int) -> int:
    """Whole batches, or 0 to read in place. A row that lies across columns is worth fetching on other threads."""
    parts, row_bytes = block.dense.parts, 8 * block.dense.width
    apart = sum(part.shape[1] if part.ndim > 1 and abs(part.strides[1]) > 8 else 1 for part in parts)
    size = int(_GATHERED_SHARE * sum(part.nbytes for part in parts))
    return size // (row_bytes * batch) * batch if apart > 4 and size >= _LEAST_GATHERED and not block.sparse else 0


def _gathered(block: Block, order: NDArray[Any]) -> tuple[Block, NDArray[Any]]:
    """A copy of these rows, taken roughly as they lie in memory, and the order that visits them as asked."""
    ranks = np.argsort((order // (block.height // 256 + 1)).astype(np.uint8), kind="stable")
    chosen, rows, visits = (
        order[ranks].astype(np.int64),
        np.empty((len(order), block.dense.width)),
        np.empty_like(order),
    )
    visits[ranks] = np.arange(len(order))
    gather.sized(rows.size / 8)(block.dense.layout(), chosen, rows)
    dense, weights = Columns([rows[:, :-1], rows[:, -1]], len(rows)), block.weights
    return replace(block, dense=dense, weights=None if weights is None else weights[chosen]), visits


def _most_entries(block: Block) -> int:
    """Rows differ in their number of sparse values under sum coding, where a last level fills all its columns."""
    return int(np.diff((block.sparse or NO_ENTRIES).indptr).max(initial=0))


def _padded(sparse: Sparse, entries: int) -> list[NDArray[Any]]:
    """The columns and the values, with zeros added to give every row this many."""
    if len(sparse.values) == entries * (len(sparse.indptr) - 1):
        return [sparse.indices, sparse.values]
    filled = np.arange(entries) < np.diff(sparse.indptr)[:, None]
    indices, values = np.zeros((2, *filled.shape))
    indices[filled], values[filled] = sparse.indices, sparse.values
    return [indices, values]


def _index(height: int) -> type[np.signedinteger[Any]]:
    return np.int32 if height < 2**31 else np.int64


def _draw(height: int, sampling: str, rng: np.random.Generator) -> NDArray[Any]:
    """The numbers of `rng.integers(height, size=height)` or `rng.permutation(height)`, in half the memory."""
    if sampling == "replacement":
        return rng.integers(height, size=height, dtype=_index(height))
    order = np.arange(height, dtype=_index(height))
    if sampling == "shuffle":
        rng.shuffle(order)
    return order


class _Spill:
    """Rows in a file, each as its dense values, its weight, and the columns and values of its indicators.

    The file is cut into windows, and each is shuffled once. A block takes a slice of every window, so it is a
    sample of the whole source, however that was sorted.
    """

    def __init__(self, file: IO[bytes], height: int, width: int, first: Block) -> None:
        self._file, self._width, self._dense = file, width, first.dense.width
        self._sparse = first.sparse.width if first.sparse else 0
        edges = [*range(0, height, max(HELD_BYTES // (32 * width), 1)), height]
        self._windows = list(itertools.pairwise(edges))

    def fill(self, blocks: Iterable[Block], rng: np.random.Generator | None) -> bool:
        """Write the rows, and say whether they all fitted in a record."""
        entries = (self._width - self._dense - 1) // 2
        for block in blocks:
            if _most_entries(block) > entries:
                return False
            weights = np.ones(block.height) if block.weights is None else block.weights
            parts: list[NDArray[Any]] = [block.dense.to_array(), weights]
            parts += _padded(block.sparse, entries) if block.sparse else []
            self._file.write(np.hstack([part.reshape(block.height, -1) for part in parts]).tobytes())
        if rng is None:
            return True
        for start, stop in self._windows:
            shuffled = self._read(start, stop)[rng.permutation(stop - start)]
            self._file.seek(8 * self._width * start)
            self._file.write(shuffled.data)
        return True

    def batches(self, sampling: str, batch: int, rng: np.random.Generator) -> Iterator[tuple[Block, NDArray[Any]]]:
        count, left = len(self._windows), np.empty((0, self._width))
        for k in range(count) if sampling == "sequential" else rng.permutation(count).tolist():
            slices = [(a + (b - a) * k // count, a + (b - a) * (k + 1) // count) for a, b in self._windows]
            records = np.vstack([self._read(*s) for s in ([self._windows[k]] if sampling == "sequential" else slices)])
            if len(records):
                records = np.vstack([left, records[_draw(len(records), sampling, rng)]])
                whole = len(records) - len(records) % batch
                yield from self._as_block(records[:whole])
                left = records[whole:].copy()
        yield from self._as_block(left)

    def _read(self, start: int, stop: int) -> Floats:
        self._file.seek(8 * self._width * start)
        return np.frombuffer(self._file.read(8 * self._width * (stop - start))).reshape(stop - start, self._width)

    def _as_block(self, records: Floats) -> Iterator[tuple[Block, NDArray[Any]]]:
        if height := len(records):
            dense, sparse = Columns([records[:, : self._dense - 1], records[:, self._dense - 1]], height), None
            if self._sparse:
                indices, values = np.hsplit(records[:, self._dense + 1 :], 2)
                indptr = np.arange(height + 1) * values.shape[1]
                sparse = Sparse(indptr, indices.astype(np.int64).ravel(), values.ravel(), self._sparse)
            block = Block(dense, sparse, 1, records[:, self._dense], 0, RowCounts(height))
            yield block, np.arange(height, dtype=np.int32)
