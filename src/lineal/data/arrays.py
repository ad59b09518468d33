"""Blocks from NumPy arrays and SciPy sparse matrices, viewed in place."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lineal.data.block import Block, Groups, RowCounts
from lineal.data.engine import map_in_order, merge_all, rows_per_chunk
from lineal.data.levels import distinct_integers
from lineal.data.rows import WEIGHTS, Rows, on_blocks
from lineal.data.screen import all_positive, screen
from lineal.formula import Design
from lineal.moments import Columns, Floats, Sparse

T = TypeVar("T")

_CONVERTED_CELLS = 1 << 18
"""Chunks are this small where each is converted to float64, to bound the copies."""


class ArrayRows(Rows):
    """Numeric predictors (vectors and matrices side by side, or one CSR matrix) and an optional response."""

    design: Design
    height: int

    def __init__(
        self,
        design: Design,
        x: Sequence[Any],
        y: NDArray[Any] | None,
        height: int,
        weights: NDArray[Any] | None = None,
        groups: Mapping[str, Groups] | None = None,
        chunk_rows: int | None = None,
        offset: int = 0,
    ) -> None:
        self.design, self.height, self.x, self.y = design, height, x, y
        self._weights, self.groups, self._offset = weights, groups or {}, offset
        self.is_sparse = len(x) == 1 and not isinstance(x[0], np.ndarray)
        self._dense = [*(() if self.is_sparse else x), *(() if y is None else (y,))]
        self._order = None
        if weights is not None:
            self.weights = WEIGHTS
        if groups:
            self.clusters = tuple(groups)
        if self.is_sparse and y is not None:
            self._order = np.roll(np.arange(design.width + 1), 1)
        self.float32 = self._float32_columns()
        self._chunk_rows = chunk_rows or self._default_chunk_rows()

    @property
    def weight_values(self) -> Floats | None:
        """All the weights."""
        return None if self._weights is None else self._weights.astype(np.float64, copy=False)

    def _float32_columns(self) -> frozenset[int]:
        for part in self.x:
            if part.dtype.char == "f":
                narrow = [np.full(math.prod(part.shape[1:]), part.dtype.char == "f") for part in self.x]
                return frozenset(np.flatnonzero(np.concatenate(narrow)).tolist())
        return self.float32

    def _default_chunk_rows(self) -> int:
        if self.is_sparse:
            return max(
                -(-self.height // max(2, self.x[0].nnz // max(1 << 20, min(4 * self.design.width**2, 1 << 24)))), 4096
            )
        if {part.dtype.char for part in self.x} <= {"d", "f"}:
            return rows_per_chunk(self.height, self.design.width + 1)
        return rows_per_chunk(self.height, self.design.width + 1, _CONVERTED_CELLS)

    def map(self, work: Callable[[Block], T], *, hasty: bool = False) -> Iterator[T]:
        return map_in_order(on_blocks(self._block, work, hasty), range(0, self.height, self._chunk_rows))

    def map_merge(
        self, work: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, hasty: bool = False
    ) -> T | None:
        if self.height <= self._chunk_rows:
            return on_blocks(self._block, work, hasty)(0)
        return merge_all(self.map(work, hasty=hasty), merge)

    def _block(self, start: int, hasty: bool) -> Block:
        height = min(self._chunk_rows, self.height - start)
        rows = slice(start, start + height)
        dense = Columns(self._dense if height == self.height else [part[rows] for part in self._dense], height)
        sparse = Sparse.of(self.x[0], start, start + height) if self.is_sparse else None
        weights = None if self._weights is None else self._weights[rows].astype(np.float64, copy=False)
        block = Block(dense, sparse, self.y is not None, weights, self._offset + start, RowCounts(height))
        block.order = self._order
        if self.groups:
            block.groups = [_part(groups, rows) for groups in self.groups.values()]
        elif hasty and all_positive(weights):
            return block
        absent = {name: groups.codes < 0 for name, groups in zip(self.groups, block.groups, strict=True)}
        if hasty and all_positive(weights) and not any(mask.any() for mask in absent.values()):
            return block
        kept, block.counts = screen(
            dense,
            lambda j: self.design.name(j if self._order is None else int(self._order[j])),
            absent,
            None if weights is None else (WEIGHTS, weights),
            lambda row: f"row {block.start + row:,} (counting from 0)",
            sparse,
        )
        return block if kept is None else block.take(kept)


def _part(groups: Groups, rows: slice) -> Groups:
    """Some rows of the groups, with only the labels that they have."""
    present, codes = distinct_integers(groups.codes[rows])
    gap = int(len(present) > 0 and present[0] == -1)
    return Groups(list(map(groups.labels.__getitem__, present[gap:].tolist())), codes - gap)
