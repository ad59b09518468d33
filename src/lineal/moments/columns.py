"""Numeric columns viewed where they lie, and the loader that copies a cache-sized tile of them.

Kernels see a column as an address, a stride and an item size. So one compiled kernel reads C and Fortran
arrays, float32 and float64, and the separate columns of a frame, and none of them is ever copied whole.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lineal.kernels import Floats, Ints, Kernel, compiles_as, jitable
from lineal.kernels.machine import load32, load64

TILE = 256
"""Rows in a tile."""

_ALL_ROWS: Ints = np.empty(0, np.int64)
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
        layout, at = np.empty((self.width, 3), np.int64), 0
        for part in self.parts:
            address, count, across = part.ctypes.data, part.shape[1] if part.ndim > 1 else 1, part.strides[-1]
            layout[at : at + count] = address, part.strides[0], part.itemsize
            if count > 1 and across:
                layout[at : at + count, 0] = np.arange(address, address + count * across, across)
            at += count
        return layout

    def take(self, rows: Ints) -> Columns:
        """These rows only, without copying the values."""
        chosen = self.rows[rows] if len(self.rows) else np.ascontiguousarray(rows, np.int64)
        return Columns(self.parts, len(rows), chosen)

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
def aligned(planes: int, rows: int) -> Floats:
    """A zeroed buffer for tiles. Rows start on cache lines, and an odd count of lines keeps them from colliding."""
    size = planes * rows * (TILE + 8)
    raw = np.zeros(size + 8)
    skip = (64 - np.int64(raw.ctypes.data) % 64) % 64 // 8
    return raw[skip : skip + size].reshape((planes, rows, TILE + 8))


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


@Kernel
def _transpose(layout: Ints, rows: Ints, shift: Floats, out: Floats) -> None:
    for start in range(0, out.shape[1], TILE):
        for j in range(len(layout)):
            load(layout, j, rows, start, min(TILE, out.shape[1] - start), shift[j], out[j, start:])
