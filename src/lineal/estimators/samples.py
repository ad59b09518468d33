"""Rows in the form that suits their shape, whole and by fold: as statistics if those fit, and otherwise held."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from lineal.data import Rows, collect, find_design, summarize
from lineal.data.folds import Folds
from lineal.errors import DataError, LimitError, count
from lineal.formula import Design
from lineal.kernels import Ints
from lineal.limits import MAX_COLUMNS, MAX_HELD_CELLS
from lineal.moments import NOISE, Block, RowCounts, Statistics
from lineal.moments.marginals import NOISE32
from lineal.solvers.penalized.validation import Sample, Splits, over_splits
from lineal.solvers.penalized.wide import Observations

T = TypeVar("T")

Job: TypeAlias = Callable[[Design, Sample, Splits], T]

_SMALL_CELLS = 1 << 17
_SPARSE_CELLS = 1 << 22
_MEMORY_CELLS = 20_000_000
_STREAM_CELLS = 50_000_000
"""The cells of cross-products, over all folds, that each kind of source may use."""
_FOLD_WIDTH = 600
"""Past this many columns, the rows of a model with factors are smaller than the cross-products of all its folds."""


def with_sample(rows: Rows, job: Job[T], folds: Folds | None = None, *, prefer_sums: bool = False) -> T:
    """What a job makes of the design, all the rows, and their splits by fold.

    With `prefer_sums`, sparse data that has more rows than columns is summed whenever that is possible.
    """
    most, summed = most_summed(rows, folds.count if folds else 1, prefer_sums), False
    in_turn = bool(folds and rows.spec and rows.spec.factors and rows.is_rereadable())

    def on_statistics(design: Design, statistics: Statistics) -> T:
        nonlocal summed
        summed, own = True, design.own(statistics)
        return job(design, own, _checked(own.splits() if folds else None, design, own.counts))

    if rows.least_width <= (first := min(most, _FOLD_WIDTH) if in_turn else most):
        try:
            return summarize(rows, on_statistics, folds=folds, most_columns=first)
        except LimitError:
            if summed:
                raise
            rows.check_rereadable("a model too wide for its cross-products")
    design = find_design(rows)
    try:
        whole, splits = _hold(rows.coded(design), design, folds, in_turn)
    except LimitError:
        if not first < design.width <= most:
            raise
    else:
        return job(design, whole, splits)
    return summarize(rows, on_statistics, folds=folds, most_columns=most)


def most_summed(rows: Rows, n_parts: int, prefer_sums: bool) -> int:
    """The most columns for which cross-products are the better form."""
    if rows.height is None:
        if n_parts * rows.least_width**2 > _SPARSE_CELLS and rows.has_few_rows():
            return 0
        if n_parts == 1 and not (rows.spec and rows.spec.factors) and rows.is_rereadable():
            return MAX_COLUMNS
        return math.isqrt(_STREAM_CELLS // n_parts) - 2
    if rows.n_entries is not None and not prefer_sums:
        cells = max(_SPARSE_CELLS, rows.n_entries)
    else:
        cells = max(_MEMORY_CELLS, rows.height * rows.least_width)
    small = min(math.isqrt(_SMALL_CELLS // n_parts) - 2, 100)
    return max(small, min(math.isqrt(cells // n_parts) - 2, rows.height, MAX_COLUMNS))


def _hold(rows: Rows, design: Design, folds: Folds | None, in_turn: bool) -> tuple[Sample, Splits]:
    """The rows in memory. If `in_turn` and they are tall, each split is summed when its turn comes."""
    block = collect(rows, too_large=_too_large(design.width, folds))
    whole: Sample
    if in_turn and design.width <= min(block.height, math.isqrt(_SPARSE_CELLS)):
        whole = summarize(rows, lambda _, statistics: statistics)
        take: Callable[[Ints], Sample] = partial(_summed_rows, whole, block)
    else:
        slots = ([slot for slot, _ in design.cells] or range(design.width)) if rows.float32 else -1
        whole = Observations.of(block, np.where(np.isin(slots, list(rows.float32)), NOISE32, NOISE))
        take = whole.take

    def split(k: int) -> tuple[Sample, Sample]:
        return take(np.flatnonzero(labels != k)), take(np.flatnonzero(labels == k))

    labels = folds.assign(block) if folds else np.empty(0, np.int64)
    return whole, _checked([partial(split, k) for k in np.unique(labels)] if folds else None, design, whole.counts)


def _summed_rows(whole: Statistics, block: Block, rows: Ints) -> Statistics:
    return whole.pooled(block.take(rows).moments())


def _checked(splits: Sequence[Callable[[], tuple[Sample, Sample]]] | None, design: Design, counts: RowCounts) -> Splits:
    if splits is not None:
        check_folds(len(splits), counts)
    return partial(over_splits, splits or (), design.width)


def check_folds(folds: int, counts: RowCounts) -> None:
    """Refuse to cross-validate with nothing to train on."""
    if folds < 2:
        raise DataError(
            "Cross-validation needs usable rows in two folds or more, and the data has "
            f"{count(counts.n_used, 'sample')}, in one fold. Give a number for `alpha`, or more data."
        )


def _too_large(width: int, folds: Folds | None) -> LimitError:
    fewer = "fewer `folds`, a number for `alpha`, " if folds and width <= MAX_COLUMNS else ""
    return LimitError(
        f"With {width:,} columns this fit must hold its rows in memory, and they pass the limit of {MAX_HELD_CELLS:,} "
        f"values ({MAX_HELD_CELLS // 4:,} with factors). Use {fewer}fewer columns or levels, or `descend` with an "
        "`alpha`, which streams. Or load the data yourself: there is no limit on a table in memory."
    )
