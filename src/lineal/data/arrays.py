"""The arguments of the array interface as blocks, viewed in place wherever they are numbers already."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from lineal.data.faults import Fault, gapped, with_faults
from lineal.data.rows import WEIGHTS, Rows, all_positive, on_blocks, screen
from lineal.errors import DataError, count, quote
from lineal.formula import Design, Variable
from lineal.formula.expression import column
from lineal.kernels import map_in_order
from lineal.kernels.threads import check_polars_can_run, merge_all, rows_per_chunk
from lineal.moments import Block, Columns, Labels, RowCounts, Sparse
from lineal.sources import is_index_name
from lineal.sources.interop import is_instance, without_gaps
from lineal.sources.opening import open_table
from lineal.sources.options import DEFAULTS
from lineal.sources.table import row_at


class Matrix(NamedTuple):
    """Predictors: arrays side by side or one CSR matrix, with the names they came with."""

    parts: list[Any]
    height: int
    width: int
    names: tuple[str, ...] = ()


def as_numbers(name: str, values: Any) -> NDArray[Any]:
    """An array of real numbers of any type, with NaN for None and for masked values."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    try:
        if np.ma.isMaskedArray(values):
            return np.asarray(np.ma.filled(values.astype(np.float64), np.nan))
        if is_instance(values, "pandas", "Series") and values.dtype.kind not in "mMc" and values.hasnans:
            values = values.to_numpy(np.float64, na_value=np.nan)
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = np.array(without_gaps(array.flat), np.float64).reshape(array.shape)
        elif array.dtype.kind in "UST":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"{quote(name)} must be a rectangular array of numbers: {error}. For text columns, use a formula."
        ) from error
    if array.dtype.kind not in "fiub":
        raise DataError(f"{quote(name)} holds {array.dtype} values, not real numbers. For dates, use a formula.")
    return array


def as_vector(name: str, values: Any, height: int) -> NDArray[Any]:
    """One number for each of `height` rows."""
    array = as_numbers(name, values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(f"{quote(name)} must be one column, but has shape {array.shape}.")
    _check_height(name, len(array), height)
    return array


def as_responses(values: Any, height: int, width: int) -> NDArray[Any]:
    """A vector, or for several responses a matrix."""
    if width == 1:
        return as_vector("y", values, height)
    if hasattr(values, "toarray"):
        raise DataError("`Y` is sparse. Give `Y.toarray()`, some columns at a time if it is large.")
    if (array := as_numbers("Y", values)).ndim and len(array) != height:
        raise DataError(f"`Y` has {count(len(array), 'row')}, but `X` has {height:,}. Give each response as a column.")
    if array.shape != (height, width):
        raise DataError(f"`Y` must have {width:,} columns, but has shape {array.shape}.")
    return array


def named_responses(values: Any, names: Sequence[str]) -> dict[str, Any]:
    """Each response under its name, from a vector, or from a matrix or a frame of several."""
    if len(names) == 1:
        return {names[0]: values}
    values = values if hasattr(values, "shape") else as_numbers("Y", values)
    if values.shape[1:] != (len(names),):
        raise DataError(f"`Y` must have {len(names):,} columns, but has shape {values.shape}.")
    return {name: getattr(values, "iloc", values)[:, k] for k, name in enumerate(names)}


def as_labels(name: str, values: Any, height: int, *, is_piece: bool = False) -> Labels:
    """One label for each of `height` rows. A piece of a vector is not judged, as another might be judged otherwise."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iu" and values.dtype != np.uint64:
        groups = Labels.of(values)
    else:
        from lineal.sources.ids import to_ids
        from lineal.sources.variables import infer

        table = open_table({name: values}, DEFAULTS, [])
        variable = Variable(name, "number") if is_piece else infer(table, name, DEFAULTS, "labels")
        *_, whole = table.samples(name)
        groups = to_ids(whole, variable, DEFAULTS)
    _check_height(name, len(groups.codes), height)
    return groups


def _check_height(name: str, length: int, height: int) -> None:
    if length != height:
        raise DataError(f"{quote(name)} has {count(length, 'value')}, but `X` has {count(height, 'row')}.")


def as_matrix(x: Any) -> Matrix:
    """An array, nested lists or a sparse matrix as predictors. A vector is one column."""
    if type(x) is not np.ndarray and is_instance(x, "scipy.sparse", "sparray", "spmatrix"):
        if x.ndim != 2 or x.dtype.kind not in "fiub":
            raise DataError(f"Sparse `X` must be a matrix of real numbers, but is {x.dtype} of shape {x.shape}.")
        matrix = x.tocsr()
        try:
            matrix.check_format()  # Kernels trust the indices.
        except ValueError as error:
            raise DataError(f"Sparse `X` is malformed: {error}.") from error
        return Matrix([matrix], *x.shape)
    width = width_of(array := as_numbers("X", x))
    return Matrix([array], len(array), width)


def width_of(x: Any) -> int:
    """The columns of a matrix or a vector."""
    if x.ndim not in (1, 2):
        raise DataError(f"`X` must have rows and columns, but has shape {x.shape}.")
    return int(x.shape[1]) if x.ndim == 2 else 1


def numeric_frame(x: Any) -> Matrix | None:
    """A pandas or Polars frame as predictors, if every column is plain numbers under a name of its own."""
    if is_instance(x, "polars", "DataFrame"):
        check_polars_can_run()
    if is_instance(x, "pandas", "DataFrame") and all(isinstance(t, np.dtype) and t.kind in "fiub" for t in x.dtypes):
        parts = [one.to_numpy() for _, one in x.items()]
    elif is_instance(x, "polars", "DataFrame") and all(t.is_float() for t in x.dtypes):
        parts = [one.to_numpy() for one in x]
    else:
        return None
    names = tuple(map(str, x.columns))
    plain = len(set(names)) == len(names) and not any(map(is_index_name, names))
    return Matrix(parts, len(x), len(names), names) if plain else None


T = TypeVar("T")

_UNSPLIT_ROWS = 256
_CONVERTED_CELLS = 1 << 18
"""Chunks are this small where each is converted to float64, to bound the copies."""


class ArrayRows(Rows):
    """Numeric predictors (vectors and matrices side by side, or one CSR matrix) and any responses."""

    design: Design
    height: int
    _index: type | None = np.int64

    def __init__(
        self,
        design: Design,
        x: Sequence[Any],
        y: NDArray[Any] | None,
        height: int,
        weights: NDArray[Any] | None = None,
        ids: Mapping[str, Labels] | None = None,
        chunk_rows: int | None = None,
        offset: int = 0,
        carried: Sequence[int] = (),
        tolerant: bool = False,
    ) -> None:
        self.design, self.height, self._x, self._tolerant = design, height, x, tolerant
        self._weights, self._ids, self._offset, self._carried = weights, ids or {}, offset, carried
        self._sparse = x[0] if len(x) == 1 and not isinstance(x[0], np.ndarray) else None
        self._dense = [*(x if self._sparse is None else ()), *(() if y is None else (y,))]
        self.n_responses = 0 if y is None else 1 if y.ndim == 1 else y.shape[1]
        self.n_entries = None if self._sparse is None else self._sparse.nnz
        self.weights, self.ids = None if weights is None else WEIGHTS, tuple(self._ids)
        self.float32 = self._float32_columns()
        self._chunk_rows = chunk_rows or self._default_chunk_rows()

    def _float32_columns(self) -> frozenset[int]:
        for part in self._x:
            if part.dtype.char == "f":
                narrow = [np.full(math.prod(part.shape[1:]), part.dtype.char == "f") for part in self._x]
                return frozenset(np.flatnonzero(np.concatenate(narrow)).tolist())
        return self.float32

    def _default_chunk_rows(self) -> int:
        if self.height <= _UNSPLIT_ROWS:
            return _UNSPLIT_ROWS
        if self.n_entries is not None:
            chunks = max(2, self.n_entries // max(1 << 20, min(4 * self.design.width**2, 1 << 24)))
            return max(-(-self.height // chunks), 4096)
        if {part.dtype.char for part in self._x} <= {"d", "f"}:
            return rows_per_chunk(self.height, self.design.width + 1)
        return rows_per_chunk(self.height, self.design.width + 1, _CONVERTED_CELLS)

    def map(self, work: Callable[[Block], T], *, unscreened: bool = False) -> Iterator[T]:
        return map_in_order(on_blocks(self._block, work, unscreened), range(0, self.height, self._chunk_rows))

    def map_merge(
        self, work: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, unscreened: bool = False
    ) -> T | None:
        if self.height <= self._chunk_rows:
            return on_blocks(self._block, work, unscreened)(0)
        return merge_all(self.map(work, unscreened=unscreened), merge)

    @property
    def id_labels(self) -> Sequence[Any]:
        return [one.labels for one in self._ids.values()]

    def with_own_indices(self) -> Rows:
        other = copy.copy(self)
        other._index = None
        return other

    def whole(self, complete: bool) -> Block | None:
        return self._block(0, complete, self.height) if self.height else None

    def _block(self, start: int, unscreened: bool, most: int = 0) -> Block:
        height = min(most or self._chunk_rows, self.height - start)
        rows = slice(start, start + height)
        dense = Columns(self._dense if height == self.height else [part[rows] for part in self._dense], height)
        sparse = None if self._sparse is None else Sparse.of(self._sparse, start, start + height, self._index)
        weights = None if self._weights is None else self._weights[rows].astype(np.float64, copy=False)
        block = Block(dense, sparse, self.n_responses, weights, self._offset + start, RowCounts(height))
        absent = {}
        if self._ids:
            block.ids = block.input_ids = [labels.take(rows) for labels in self._ids.values()]
            absent = {
                name: gaps for name, one in zip(self.ids, block.ids, strict=True) if (gaps := one.codes < 0).any()
            }
        if self._carried:
            block.carried = list(block.matrix().T[list(self._carried)])
        if unscreened and not absent and all_positive(weights):
            return block
        return self._screened(block, absent)

    def _screened(self, block: Block, absent: Mapping[str, Any]) -> Block:
        dense, faults = block.dense, list[Fault]() if self._tolerant else None
        weighted = None if block.weights is None else (WEIGHTS, block.weights)
        optional = frozenset(names if len(names := self.design.responses) > 1 else ())
        kept, block.counts, block.causes = screen(
            dense, self._name, absent, weighted, partial(row_at, block.start), block.sparse, None, optional, faults
        )
        if faults:
            if any(one.owner for one in faults):
                block.dense = Columns([*dense.parts[:-1], gapped(dense.parts[-1])], dense.height)
            block = with_faults(block, faults, list(map(column, names)))
        return block if kept is None else block.take(kept)

    def _name(self, stored: int) -> str:
        """That of a dense column or, after those, a sparse one."""
        place = stored if self._sparse is None else stored - self.n_responses
        if 0 <= place < self.design.width:
            return self.design.name(place)
        return self.design.responses[(place - self.design.width * (place >= 0)) % len(self.design.responses)]
