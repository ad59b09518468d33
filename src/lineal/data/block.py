"""`Block`: consecutive usable rows as numbers, which is all that solvers and statistics see of a source."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from lineal.formula import Cell, Level
from lineal.moments import Columns, Floats, Ints, Moments, NotFiniteError, Precision, Sparse
from lineal.moments.combine import combine


@dataclass(slots=True)
class RowCounts:
    """What happened to the input's rows."""

    n_rows: int
    n_missing: int = 0
    n_zero_weight: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    """Rows dropped, by the column that is missing in them. A row can count under several."""

    @property
    def n_used(self) -> int:
        """The rows that remain."""
        return self.n_rows - self.n_missing - self.n_zero_weight

    def __add__(self, other: RowCounts) -> RowCounts:
        return RowCounts(
            self.n_rows + other.n_rows,
            self.n_missing + other.n_missing,
            self.n_zero_weight + other.n_zero_weight,
            dict(Counter(self.missing) + Counter(other.missing)),
        )


class Groups(NamedTuple):
    """A column of labels: the distinct ones, and each row's index among them, -1 where missing."""

    labels: Sequence[Level]
    codes: Ints

    def take(self, rows: Ints) -> Groups:
        """These rows only. Labels that they lack stay listed."""
        return Groups(self.labels, self.codes[rows])


@dataclass(slots=True)
class Block:
    """Rows of [X, y], stored as dense columns (the response last, if there is one) and then sparse ones."""

    dense: Columns
    sparse: Sparse | None
    has_response: bool
    weights: Floats | None
    start: int
    """How many input rows come before this block."""
    counts: RowCounts
    kept: Ints | None = None
    """Which of the block's input rows these are, if not all."""
    order: Ints | None = None
    """The place in [X, y] of each stored column, if they are not stored in that order."""
    groups: Sequence[Groups] = ()
    """The cluster columns."""
    cells: Sequence[Cell] = ()
    """While levels are being discovered: what each sparse column stands for."""
    seen: Sequence[tuple[int, Level]] = ()
    """While levels are being discovered: each operand's levels, those of dropped rows included."""

    @property
    def height(self) -> int:
        """The number of usable rows."""
        return self.dense.height

    @property
    def width(self) -> int:
        """The number of columns in X."""
        return self.dense.width - self.has_response + (self.sparse.width if self.sparse else 0)

    @property
    def y(self) -> Floats:
        """The response."""
        return Columns(self.dense.parts[-1:], self.height, self.dense.rows).to_array()[:, 0]

    @property
    def positions(self) -> Ints:
        """Each row's number in the whole input."""
        return self.start + (np.arange(self.height) if self.kept is None else self.kept)

    def take(self, rows: Ints) -> Block:
        """These rows only. Dense values are not copied."""
        return replace(
            self,
            dense=self.dense.take(rows),
            sparse=self.sparse and self.sparse.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            kept=rows if self.kept is None else self.kept[rows],
            groups=[groups.take(rows) for groups in self.groups],
        )

    def split(self, most: int) -> Iterator[tuple[slice, Block]]:
        """Consecutive pieces of at most this many rows, each with its place in the block."""
        if self.height <= most:
            yield slice(None), self
            return
        for start in range(0, self.height, most):
            rows = slice(start, min(start + most, self.height))
            piece = self.take(np.arange(rows.start, rows.stop))
            if self.kept is None:  # Plain slices load faster than gathered rows.
                piece.dense = Columns([part[rows] for part in self.dense.parts], piece.height)
            yield rows, piece

    def beside(self, responses: Sequence[Floats]) -> Block:
        """The same X, with other columns in place of the response. The last of them counts as the response."""
        size = self.dense.width - 1
        parts = [*self.dense.parts[:-1], *map(self.spread, responses)]
        order = self.order
        if order is not None:
            order = np.concatenate([order[:size], self.width + np.arange(len(responses)), order[size + 1 :]])
        return replace(self, dense=Columns(parts, self.height, self.dense.rows), order=order)

    def moments(self, precision: Precision = "extended", weights: Floats | None = None) -> Moments:
        """The moments of [X, y], under the block's weights or the ones given."""
        moments = Moments.of(self.dense, self.sparse, self.weights if weights is None else weights, precision)
        if weights is None and self.weights is not None:
            moments.log_weight = float(np.log(self.weights).sum())
        return moments if self.order is None else moments.select(np.argsort(self.order))

    def combine(self, factors: Floats) -> Floats:
        """`factors @ [1, X].T`, or `factors @ [1, X, y].T`, for extended factors with a row for each output."""
        if self.has_response and factors.shape[2] == self.width + 1:
            factors = np.concatenate([factors, np.zeros((*factors.shape[:2], 1))], axis=2)
        if self.order is not None:
            factors = factors[:, :, np.concatenate([[0], self.order + 1])]
        out = combine(self.dense, self.sparse, factors)
        if not math.isfinite(out[0].max(initial=0.0) + out[0].min(initial=0.0)):
            raise NotFiniteError
        return out

    def matrix(self) -> Floats:
        """A dense copy of X."""
        stored = self.dense.to_array()
        if self.sparse:
            indicators = np.zeros((self.height, self.sparse.width))
            np.add.at(indicators, (self.sparse.row_of_entries(), self.sparse.indices), self.sparse.values)
            stored = np.hstack([stored, indicators])
        return stored[:, : self.width] if self.order is None else stored[:, np.argsort(self.order)[: self.width]]

    def sparse_matrix(self) -> Any:
        """X as a SciPy CSR array."""
        from scipy import sparse

        parts = [sparse.csr_array(self.dense.to_array()), *([self.sparse.to_scipy()] if self.sparse else [])]
        stored = sparse.hstack(parts, format="csr")
        stored.sum_duplicates()
        stored.eliminate_zeros()
        return stored[:, : self.width] if self.order is None else stored[:, np.argsort(self.order)[: self.width]]

    def spread(self, values: Floats) -> Floats:
        """Values for the usable rows, along the last axis, laid out over all input rows with NaN between."""
        if self.kept is None:
            return values
        out = np.full((*values.shape[:-1], self.counts.n_rows), np.nan)
        out[..., self.kept] = values
        return out
