"""Read rows into the form that suits their shape, whole and by fold."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from lineal.data import Block, RowCounts, Rows
from lineal.data.arrays import ArrayRows
from lineal.data.folds import Folds
from lineal.data.screen import all_positive
from lineal.data.survey import Survey, check_counts, discover_design, survey
from lineal.errors import DataError, LimitError, count
from lineal.formula import Design, Level
from lineal.limits import MAX_COLUMNS, MAX_HELD_CELLS
from lineal.moments import Columns, Floats, Ints, Moments
from lineal.solvers.penalized.problem import PrecisionError
from lineal.solvers.penalized.tall import Summed
from lineal.solvers.penalized.wide import Stored

T = TypeVar("T")
Sample: TypeAlias = Summed | Stored
Split: TypeAlias = Callable[[], tuple[Sample, Sample]]
"""Makes the training rows and the held-out rows."""

_SMALL_CELLS = 1 << 17
_SPARSE_CELLS = 1 << 22
_MEMORY_CELLS = 20_000_000
_STREAM_CELLS = 50_000_000
"""The cells of cross-products, over all folds, that each kind of source may use."""


@dataclass(eq=False, slots=True)
class Study:
    """What one pass leaves for fitting and cross-validation."""

    design: Design
    counts: RowCounts
    whole: Sample
    splits: Sequence[Split] = ()
    survey: Survey | None = None
    lost: dict[str, list[Level]] = field(default_factory=dict)
    """By operand, the levels that are in no usable row."""


class Reader(NamedTuple):
    """How to read: the last `n_targets` columns of [X, y] are responses."""

    rows: Rows
    folds: Folds | None = None
    n_targets: int = 1
    prefer_sums: bool = False
    """Whether sparse data with more rows than columns should be summed whenever that is possible."""

    def run(self, job: Callable[[Study], T]) -> T:
        """Do a job on the rows, and again from extended sums if plain ones prove too coarse."""
        try:
            return job(self.read(None))
        except PrecisionError:
            return job(self.read(True))

    def read(self, extended: bool | None) -> Study:
        """Sum the rows where their cross-products fit, and otherwise hold them."""
        rows = self.rows
        width = rows.least_width
        if self._can_sum(width + 1 - self.n_targets):
            try:
                return self._summed(extended)
            except LimitError:  # Levels made it too wide.
                rows.check_rereadable("a model too wide for its cross-products")
        return self._stored()

    def _can_sum(self, width: int) -> bool:
        rows, cells = self.rows, (self.folds.count if self.folds else 1) * (width + 2) ** 2
        if cells <= _SMALL_CELLS and width <= 100:
            return True
        if rows.height is None:
            return cells <= _STREAM_CELLS or (self.folds is None and width <= MAX_COLUMNS)
        if width > min(rows.height, MAX_COLUMNS):
            return False
        if isinstance(rows, ArrayRows) and rows.is_sparse and not self.prefer_sums:
            return cells <= max(_SPARSE_CELLS, rows.x[0].nnz)
        return cells <= max(_MEMORY_CELLS, rows.height * width)

    def _summed(self, extended: bool | None) -> Study:
        rows, folds = self.rows, self.folds
        parts = (folds.count, folds.assign) if folds else None
        if rows.recipe and any(operand.basis is None for operand in rows.recipe.operands):
            number, assign = parts or (1, None)
            most = _STREAM_CELLS if rows.height is None else _MEMORY_CELLS
            parts = number, partial(_guarded, assign, int(np.sqrt(most / number)))
        found = survey(rows, extended=extended, folds=parts)
        sample = partial(Summed, noise=found.noise, n_targets=self.n_targets)
        study = Study(found.design, found.tally.counts, sample(found.moments), survey=found)
        if rows.recipe:
            study.lost = found.tally.lost_levels(found.design)
        if folds:
            held = [part for part in found.folds if part.n_obs]
            check_folds(len(held), study.counts)
            empty = Moments.empty(found.moments.width)
            # Training sums are added up, not subtracted from the whole, so a column constant in them stays so exactly.
            before = itertools.accumulate(held[:-1], initial=empty)
            after = reversed(list(itertools.accumulate(reversed(held[1:]), initial=empty)))
            study.splits = [
                partial(lambda a, b, test: (sample(a + b), sample(test)), *parts)
                for parts in zip(before, after, held, strict=True)
            ]
        return study

    def _stored(self) -> Study:
        design = discover_design(self.rows)
        x, y, weights, labels, counts = self._gather()
        width = design.width + 1 - self.n_targets
        if self.n_targets > 1:
            others = x[:, width:]
            x, y = x[:, :width], np.column_stack([others if isinstance(x, np.ndarray) else others.toarray(), y])
        whole = Stored(x, y.reshape(len(y), -1), weights)
        study = Study(design, counts, whole)
        if self.folds:
            study.splits = [partial(_split, whole, labels, k) for k in np.unique(labels)]
            check_folds(len(study.splits), counts)
        return study

    def _gather(self) -> _Piece:
        rows = self.rows
        if isinstance(rows, ArrayRows) and (piece := self._in_place(rows)):
            return piece
        pieces, held = [], 0
        for piece in rows.map(partial(_piece, self.folds)):
            pieces.append(piece)
            if len(piece.y):
                held += piece.x.size * (1 if isinstance(piece.x, np.ndarray) else 4)
            if held > MAX_HELD_CELLS and not rows.in_memory:
                raise _too_large(piece.x.shape[1], self.folds)
        counts = sum((piece.counts for piece in pieces), RowCounts(0))
        check_counts(counts)
        xs, ys, weights, labels, _ = zip(*(piece for piece in pieces if len(piece.y)), strict=True)
        if all(isinstance(x, np.ndarray) for x in xs):
            x = np.concatenate(xs)
        else:
            from scipy import sparse

            x = sparse.vstack(list(map(sparse.csr_array, xs)), format="csr")
        weighted = None if weights[0] is None else np.concatenate(weights)
        return _Piece(x, np.concatenate(ys), weighted, np.concatenate(labels), counts)

    def _in_place(self, rows: ArrayRows) -> _Piece | None:
        """The arrays themselves, if no row is to be dropped."""
        if len(rows.x) > 1 or rows.groups or not rows.height or not all_positive(rows.weight_values):
            return None
        x, y, weights, counts = rows.x[0], np.asarray(rows.y, np.float64), rows.weight_values, RowCounts(rows.height)
        with np.errstate(all="ignore"):
            if x.ndim < 2 or not np.isfinite((x @ np.ones(x.shape[1]) + y + (0 if weights is None else weights)).sum()):
                return None
        block = Block(Columns([y], rows.height), None, True, weights, 0, counts)
        return _Piece(x, y, weights, _labels(self.folds, block), counts)


class _Piece(NamedTuple):
    x: Any
    y: Floats
    weights: Floats | None
    labels: Ints
    counts: RowCounts


def _piece(folds: Folds | None, block: Block) -> _Piece:
    if not block.height:
        return _Piece(None, np.empty(0), None, np.empty(0, np.int64), block.counts)
    x = block.sparse_matrix() if block.sparse else block.matrix()
    return _Piece(x, block.y, block.weights, _labels(folds, block), block.counts)


def _too_large(width: int, folds: Folds | None) -> LimitError:
    fewer = "fewer `folds`, a number for `alpha`, " if folds and width <= MAX_COLUMNS else ""
    return LimitError(
        f"With {width:,} columns this fit must hold its rows in memory, and they pass the limit of {MAX_HELD_CELLS:,} "
        f"values ({MAX_HELD_CELLS // 4:,} with factors). Use {fewer}fewer columns or levels, or `descend` with an "
        "`alpha`, which streams. Or load the data yourself: there is no limit on a table in memory."
    )


def _labels(folds: Folds | None, block: Block) -> Ints:
    return folds.assign(block) if folds else np.zeros(block.height, np.int64)


def _guarded(assign: Callable[[Block], Ints] | None, most: int, block: Block) -> Ints:
    """Each row's fold, once it is clear that the levels leave room for the sums."""
    if block.width > most:
        raise LimitError("The cross-products of so many columns would not fit in memory.")
    return assign(block) if assign else np.zeros(block.height, np.int64)


def _split(whole: Stored, labels: Ints, k: int) -> tuple[Sample, Sample]:
    return whole.take(np.flatnonzero(labels != k)), whole.take(np.flatnonzero(labels == k))


def check_folds(folds: int, counts: RowCounts) -> None:
    """Refuse to cross-validate with nothing to train on."""
    if folds < 2:
        raise DataError(
            "Cross-validation needs usable rows in two folds or more, and the data has "
            f"{count(counts.n_used, 'sample')}, in one fold. Give a number for `alpha`, or more data."
        )
