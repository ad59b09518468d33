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
from lineal.moments import RowCounts, Statistics
from lineal.solvers.penalized.validation import Sample, Splits, over_splits
from lineal.solvers.penalized.wide import Observations

T = TypeVar("T")

Job: TypeAlias = Callable[[Design, Sample, Splits], T]

_SMALL_CELLS = 1 << 17
_SPARSE_CELLS = 1 << 22
_MEMORY_CELLS = 20_000_000
_STREAM_CELLS = 50_000_000
"""The cells of cross-products, over all folds, that each kind of source may use."""


def with_sample(rows: Rows, job: Job[T], folds: Folds | None = None, *, prefer_sums: bool = False) -> T:
    """What a job makes of the design, all the rows, and their splits by fold.

    With `prefer_sums`, sparse data that has more rows than columns is summed whenever that is possible.
    """
    if rows.least_width <= (most := _most_summed(rows, folds.count if folds else 1, prefer_sums)):
        summed = False

        def on_statistics(design: Design, statistics: Statistics) -> T:
            nonlocal summed
            summed, own = True, statistics.pick(design.cells)
            return job(design, own, _checked(own.splits() if folds else None, design, own.counts))

        try:
            return summarize(rows, on_statistics, folds=folds, most_columns=most)
        except LimitError:
            if summed:
                raise
            rows.check_rereadable("a model too wide for its cross-products")
    design = find_design(rows)
    block = collect(rows.coded(design), too_large=_too_large(design.width, folds))
    whole, splits = Observations.of(block), None
    if folds:
        labels = folds.assign(block)
        splits = [partial(_split, whole, labels, k) for k in np.unique(labels)]
    del block
    return job(design, whole, _checked(splits, design, whole.counts))


def _most_summed(rows: Rows, n_parts: int, prefer_sums: bool) -> int:
    """The most columns for which cross-products are the better form."""
    if rows.height is None:
        return (
            MAX_COLUMNS
            if n_parts == 1 and not (rows.spec and rows.spec.factors)
            else math.isqrt(_STREAM_CELLS // n_parts) - 2
        )
    if rows.n_entries is not None and not prefer_sums:
        cells = max(_SPARSE_CELLS, rows.n_entries)
    else:
        cells = max(_MEMORY_CELLS, rows.height * rows.least_width)
    small = min(math.isqrt(_SMALL_CELLS // n_parts) - 2, 100)
    return max(small, min(math.isqrt(cells // n_parts) - 2, rows.height, MAX_COLUMNS))


def _split(whole: Observations, labels: Ints, k: int) -> tuple[Sample, Sample]:
    return whole.take(np.flatnonzero(labels != k)), whole.take(np.flatnonzero(labels == k))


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
