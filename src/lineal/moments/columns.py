"""Numeric columns viewed where they lie, and the loader that copies a cache-sized tile of them.

Kernels see a column as an address, a stride and an item size. So one compiled kernel reads C and Fortran
arrays, float32 and float64, and the separate columns of a frame, and none of them is ever copied whole.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lineal.kernels import Floats, Ints, Kernel, compiles_as, jitable
from lineal.kernels.machine import LANES, get_pairs, load32, load64, put

TILE = 256
"""Rows in a tile."""

_ALL_ROWS: Ints = np.empty(0, np.int64)
_NO_COLUMNS: Ints = np.empty((0, 3), np.int64)
_NATIVE = (np.dtype(np.float64), np.dtype(np.float32))


class Columns:
    """Vectors and matrices of one height, side by side, optionally cut down to some rows."""

    __slots__ = ("height", "parts", "rows", "width")

    def __init__(self, parts: Sequence[NDArray[Any]], height: int, rows: Ints = _ALL_ROWS) -> None:
        self.parts = [part if part.dtype in _NATIVE else part.astype(np.float64) for part in parts]
        self.height = height
        self.rows = rows
        self.width = 0
        for part in self.parts:
            if len(part) < height:
                raise AssertionError("kernels would read past the end of a column")
            self.width += 1 if part.ndim == 1 else part.shape[1]

    def layout(self) -> Ints:
        """Address, stride and item size of each column. Valid while this object lives."""
        pieces = []
        for part in self.parts:
            piece = _layout_at_zero(part.shape[1:], part.strides, part.itemsize).copy()
            addresses = piece[:, 0]
            addresses += part.ctypes.data
            pieces.append(piece)
        return pieces[0] if len(pieces) == 1 else np.concatenate([_NO_COLUMNS, *pieces])

    def take(self, rows: Ints) -> Columns:
        """These rows only, without copying the values."""
        chosen = self.rows[rows] if len(self.rows) else np.ascontiguousarray(rows, np.int64)
        return Columns(self.parts, len(rows), chosen)

    def select(self, columns: Ints) -> Columns:
        """These columns only, without copying the values."""
        each = [column for part in self.parts for column in (part.T if part.ndim > 1 else [part])]
        return Columns([each[j] for j in columns], self.height, self.rows)

    def beside(self, more: Sequence[Floats]) -> Columns:
        """These columns and then more, which are cut down to the same rows."""
        return Columns([*self.parts, *more], self.height, self.rows)

    def to_array(self) -> Floats:
        """A float64 copy, rows by columns."""
        out = np.empty((self.height, self.width), order="F")
        self.copy_into(out, 0, np.zeros(self.width))
        return out

    def transposed(self, shift: Floats) -> Floats:
        """A copy less `shift`, columns by rows. From C order this is several times faster than NumPy."""
        out = np.empty((self.width, self.height))
        _transpose.sized((self.height // TILE + 1) * self.width)(self.layout(), self.rows, shift, out)
        return out

    def copy_into(self, out: Floats, start: int, shift: Floats) -> None:
        """Fill `out` with the rows from `start` on, less `shift`."""
        span, at = slice(start, start + len(out)), 0
        rows = self.rows[span] if len(self.rows) else span
        for part in self.parts:
            values = part[rows, None] if part.ndim == 1 else part[rows]
            place = slice(at, at + values.shape[1])
            np.subtract(values, shift[place], out=out[:, place])
            at = place.stop


@functools.lru_cache(32)
def _layout_at_zero(across: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Ints:
    layout = np.full((across[0] if across else 1, 3), (0, strides[0], itemsize), np.int64)
    layout[:, 0] = np.arange(len(layout)) * strides[-1]
    return layout


class Sparse(NamedTuple):
    """Columns in compressed sparse rows: indicators of levels, or a SciPy matrix. Stored zeros are skipped."""

    indptr: Ints
    indices: Ints
    values: Floats
    width: int

    @staticmethod
    def of(matrix: Any, start: int, stop: int, index: type | None = np.int64) -> Sparse:
        """Consecutive rows of a SciPy CSR matrix. With no `index` type, its indices are viewed as they are."""
        indptr, indices, values, width = Sparse(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1]).between(
            start, stop
        )
        return Sparse(np.asarray(indptr, np.int64), np.asarray(indices, index), np.asarray(values, np.float64), width)

    @staticmethod
    def stacked(pieces: Sequence[Sparse]) -> Sparse:
        """The rows of the pieces, end to end."""
        indptr = np.cumsum(np.concatenate([[0], *(np.diff(piece.indptr) for piece in pieces)]))
        indices, values = np.concatenate([p.indices for p in pieces]), np.concatenate([p.values for p in pieces])
        return Sparse(indptr, indices, values, pieces[0].width)

    def to_scipy(self) -> Any:
        """As a SciPy CSR array."""
        from scipy.sparse import csr_array

        return csr_array((self.values, self.indices, self.indptr), shape=(len(self.indptr) - 1, self.width))

    def between(self, start: int, stop: int) -> Sparse:
        """Consecutive rows, without copying the entries."""
        indptr = self.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return Sparse(indptr - indptr[0], self.indices[entries], self.values[entries], self.width)

    def take(self, rows: Ints) -> Sparse:
        """These rows only."""
        starts = self.indptr[rows]
        lengths = self.indptr[rows + 1] - starts
        indptr = np.concatenate([[0], np.cumsum(lengths)])
        picked = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
        return Sparse(indptr, self.indices[picked], self.values[picked], self.width)

    def times(self, matrix: Floats) -> Floats:
        """The product with a dense matrix."""
        return np.asarray(self.to_scipy() @ matrix)

    def row_of_entries(self) -> Ints:
        """The row of each stored value."""
        return np.repeat(np.arange(len(self.indptr) - 1), np.diff(self.indptr))


NO_ENTRIES = Sparse(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), 0)


@jitable
def aligned(planes: int, rows: int, length: int = TILE + 8) -> Floats:
    """A zeroed buffer for tiles. Rows start on cache lines, and an odd count of lines keeps them from colliding."""
    size = planes * rows * length
    raw = np.zeros(size + 8)
    skip = (64 - np.int64(raw.ctypes.data) % 64) % 64 // 8
    return raw[skip : skip + size].reshape((planes, rows, length))


def _load_loop(layout: Ints, j: int, rows: Ints, start: int, count: int, shift: float, out: Floats) -> None:
    address, stride, wide = layout[j, 0], layout[j, 1], layout[j, 2] == 8
    if len(rows):
        first = np.uint64(start)  # An index without a sign is not tested for counting from the end.
        for r in range(count):
            offset = rows[first + np.uint64(r)] * stride
            out[r] = (load64(address, offset) if wide else load32(address, offset)) - shift
        return
    address += start * stride
    if wide and stride == 8:
        for r in range(count):
            out[r] = load64(address, 8 * r) - shift
    elif wide:
        for r in range(count):
            out[r] = load64(address, stride * r) - shift
    elif stride == 4:
        for r in range(count):
            out[r] = load32(address, 4 * r) - shift
    else:
        for r in range(count):
            out[r] = load32(address, stride * r) - shift


@compiles_as(_load_loop)
def load(layout: Ints, j: int, rows: Ints, start: int, count: int, shift: float, out: Floats) -> None:
    """Fill `out` with `count` values of column `j`, from row `start` on, less `shift`."""
    address, stride, size = layout[j].tolist()
    picked = rows[start : start + count] if len(rows) else np.arange(start, start + count)
    interface = {"data": (address, True), "strides": (stride,), "typestr": np.dtype(f"f{size}").str}
    holder = SimpleNamespace(__array_interface__={**interface, "shape": (int(picked.max()) + 1,)})
    out[:count] = np.asarray(holder)[picked].astype(np.float64) - shift


def _load_each(layout: Ints, rows: Ints, start: int, count: int, shift: Floats, tile: Floats) -> None:
    j = 0
    while j < len(layout):
        address, stride, size = layout[j, 0], layout[j, 1], layout[j, 2]
        paired = j + 1 < len(layout) and (layout[j + 1, 0], layout[j + 1, 1], layout[j + 1, 2]) == (
            address + size,
            stride,
            size,
        )
        if paired and not len(rows) and count % LANES == 0:
            first, second = shift[j], shift[j + 1]
            for r in range(0, count, LANES):
                left, right = get_pairs(address + (start + r) * stride, stride, size == 8)
                put(tile, (j, r), left - first)
                put(tile, (j + 1, r), right - second)
            j += 2
        else:
            load(layout, j, rows, start, count, shift[j], tile[j])
            j += 1


@compiles_as(_load_each)
def load_all(layout: Ints, rows: Ints, start: int, count: int, shift: Floats, tile: Floats) -> None:
    """`load` each column into a row of the tile. Compiled, neighbours in a C-ordered array go two at a time."""
    for j in range(len(layout)):
        load(layout, j, rows, start, count, shift[j], tile[j])


@jitable
def upcoming(layout: Ints, j: int, start: int) -> int:
    """Where column `j`'s share of the tile from row `start` begins. In C order, each takes a run of the whole rows."""
    return int(layout[j, 0] + start * layout[j, 1] + (j * TILE * layout[j, 2] if layout[j, 1] > 8 else 0))


@Kernel
def _transpose(layout: Ints, rows: Ints, shift: Floats, out: Floats) -> None:
    for start in range(0, out.shape[1], TILE):
        for j in range(len(layout)):
            load(layout, j, rows, start, min(TILE, out.shape[1] - start), shift[j], out[j, start:])
