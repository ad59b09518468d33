"""The two things that a fit does with rows: `summarize` them, or if it cannot work from statistics, `collect` them.

A summary finds moments, levels and dropped rows together, so that a source is read once.
Each block sums a column for every combination of levels that it has, reference levels included. Merging lines
those columns up by name, and the design's columns are picked out at the end, when all levels are known.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from lineal.data.folds import Folds
from lineal.data.levels import check_levels, design_of
from lineal.data.rows import Rows, check_usable
from lineal.errors import DataError, LimitError, quote
from lineal.formula import Design, ModelSpec
from lineal.kernels import Floats, add_pairs
from lineal.limits import MAX_COLUMNS, MAX_HELD_CELLS, MAX_LEVELS, MAX_SPARSE_COLUMNS, MAX_WIDE_LEVELS
from lineal.moments import (
    NOISE,
    Block,
    Columns,
    Labels,
    Marginals,
    Precision,
    PrecisionError,
    RowCounts,
    Sparse,
    Statistics,
)
from lineal.moments.dependent import with_dependencies_checked
from lineal.moments.marginals import NOISE32
from lineal.moments.parts import moments_by_key

T = TypeVar("T")

_EXTENDED_WORK = 3_000_000
"""Up to this many products, extended precision costs too little to be worth avoiding."""
_ID_SHARE = 0.9
"""A column with thousands of levels, and more than this many for each row, is an id."""
SMALLEST, LARGEST = 1e-130, 1e140


def summarize(
    rows: Rows,
    solve: Callable[[Design, Statistics], T],
    *,
    folds: Folds | None = None,
    earlier: tuple[Design, Statistics] | None = None,
    most_columns: int = MAX_COLUMNS,
) -> T:
    """Reduce the rows to their statistics, and give what `solve` makes of those and of the design.

    The statistics have every column that the rows have; `Design.own` picks the design's. Large data in memory
    is summed in float64. If `solve` raises `PrecisionError`, one more pass checks the dependent columns where those are
    the only cause, and otherwise sums again in extended precision. Each block of a stream judges for itself, so none is
    read twice. `earlier` is a fit's own, to which these rows are added.
    """
    width = check_width(rows, most_columns)
    if earlier is None and (rows.height is None or rows.height * (width + 2) ** 2 > _EXTENDED_WORK):
        with suppress(PrecisionError):
            design, found = _sum(rows, "checked" if rows.height is None else "plain", folds, None, most_columns)
            with suppress(PrecisionError):
                return solve(design, found)
            if folds is None:
                return solve(design, with_dependencies_checked(found, rows))
    return solve(*_sum(rows, "extended", folds, earlier, most_columns))


def check_width(rows: Rows, most_columns: int = MAX_COLUMNS) -> int:
    """The columns that are known so far, unless they are too many for their cross-products."""
    if (width := rows.least_width) > most_columns:
        raise LimitError(
            f"The model has {width:,} columns; the limit for least squares with inference is {most_columns:,}. "
            "Use `ridge`, `lasso` or `descend`, which take wider data."
        )
    return width


def _sum(
    rows: Rows, precision: Precision, folds: Folds | None, earlier: tuple[Design, Statistics] | None, most: int
) -> tuple[Design, Statistics]:
    spec, design = rows.spec if rows.design is None else None, rows.design
    slots = [slot for slot, _ in design.cells] if design and design.spec and rows.float32 else None
    work = partial(_of_block, spec, precision, folds, rows.float32, slots, most)
    merge = partial(_merge, spec, MAX_LEVELS, most) if spec and spec.factors else operator.add
    found = rows.map_merge(work, merge, unscreened=True)
    if earlier:  # Those rows are gone, so their sums are the best there are.
        before = earlier[1].pooled(replace(earlier[1].moments, precise=True))
        found = merge(before, found) if found else before
    check_usable(found.counts if found else None)
    assert found is not None
    if spec:
        design, found = design_of(spec, found, earlier and earlier[0])
    assert design is not None
    check_magnitudes(design, found)
    return design, with_centring_noise(design, found) if design.spec and design.spec.learned else found


def _of_block(
    spec: ModelSpec | None,
    precision: Precision,
    folds: Folds | None,
    float32: frozenset[int],
    slots: Sequence[int] | None,
    most: int,
    block: Block,
) -> Statistics:
    if spec and spec.factors:
        check_levels(spec, block.columns, MAX_LEVELS, most)
    if folds is None:
        parts = {0: block.moments(precision)}
    else:
        names = folds.names(block)
        parts = dict(zip(names, moments_by_key(block, folds.assign(block), len(names), precision), strict=True))
    noise = column_noise(block, float32, slots)
    return Statistics(parts, noise, block.counts, block.n_responses, block.columns, block.levels)


def column_noise(block: Block, float32: frozenset[int], slots: Sequence[int] | None) -> Floats:
    """The relative rounding noise of each column of a block's [1, X, Y]."""
    noise = np.empty(1 + block.width + block.n_responses)
    noise.fill(NOISE)
    if block.sparse:  # These are summed row by row and about zero, and each step may round the same way.
        noise[block.predictor_places()[1]] = max(NOISE, 2.0**-52 * math.sqrt(block.height))
    if float32:
        places = slots or [slot for slot, _ in block.columns] or range(block.width)
        noise[[k for k, slot in enumerate(places, 1) if slot in float32]] = NOISE32
    return noise


def _merge(spec: ModelSpec, most_levels: int, most_columns: int, left: Statistics, right: Statistics) -> Statistics:
    if len(cells := {*left.columns, *right.columns}) > len(left.columns):
        check_levels(spec, cells, most_levels, most_columns)
    return left + right


def find_design(rows: Rows, *, for_moments: bool = False) -> Design:
    """The design alone, for work on rows or, within tighter limits, for moments. It takes a pass only for levels."""
    if rows.design:
        return rows.design
    spec = rows.spec
    assert spec is not None
    limits = (MAX_LEVELS, MAX_COLUMNS) if for_moments else (MAX_WIDE_LEVELS, MAX_SPARSE_COLUMNS)
    found: Statistics | None = Statistics({}, np.zeros(2), RowCounts(1))
    if spec.factors:
        found = rows.map_merge(_levels_of_block, partial(_merge, spec, *limits))
    check_usable(found.counts if found else None)
    assert found is not None
    most = min(max(MAX_LEVELS, int(_ID_SHARE * found.counts.n_rows)), limits[0])
    check_levels(spec, found.columns, most, limits[1])
    return design_of(spec, found)[0]


def _levels_of_block(block: Block) -> Statistics:
    return Statistics({}, np.zeros(block.width + 2), block.counts, 1, block.columns, block.levels)


def find_marginals(rows: Rows) -> tuple[Marginals, RowCounts]:
    """The means and variances of rows whose design is settled, and is too wide for moments."""
    found = rows.map_merge(lambda block: (block.marginals(), block.counts), add_pairs, unscreened=True)
    check_usable(found and found[1])
    assert found is not None
    return found


def check_magnitudes(design: Design, statistics: Statistics) -> None:
    moments = statistics.moments
    for k, mean in enumerate(moments.shift.tolist()):
        if abs(mean) > LARGEST or (0 < abs(mean) < SMALLEST and moments.gram[0, k + 1, k + 1] < SMALLEST**2):
            name = design.response if k >= statistics.width else design.name(k) if not statistics.columns else None
            name = name or ":".join(list(design.by_name.slots)[statistics.columns[k][0]].names)
            raise out_of_range(name, mean)


def out_of_range(name: str, value: float) -> DataError:
    """The error for a column whose squares overflow or vanish."""
    return DataError(
        f"{quote(name)} is about {value:.0e}, and its squares do not fit in "
        f"floating point. Rescale it to between {SMALLEST:g} and {LARGEST:g}."
    )


def with_centring_noise(design: Design, statistics: Statistics) -> Statistics:
    """A centred column keeps the rounding noise of the mean that it lost."""
    spec, noise, variance = design.by_name, statistics.noise.copy(), statistics.moments.variance
    offsets: dict[tuple[str, ...], float] = {
        (op.name,): op.basis.offset for op in spec.operands if op.basis and op.basis.offset
    }
    slots = list(spec.slots)
    for k, (number, levels) in enumerate(statistics.columns or design.cells):
        if not levels and variance[k] > 0:
            noise[k + 1] *= 1 + offsets.get(slots[number].names, 0.0) / math.sqrt(variance[k])
    return replace(statistics, noise=noise)


_SPARSE_CELL = 4
"""What a sparse value counts as, with its index and the copies that solvers make."""


def collect(rows: Rows, *, complete: bool = False, too_large: LimitError | None = None) -> Block:
    """All the usable rows as one block, for rows whose design is settled. Arrays are viewed where they lie.

    `complete` says that an earlier pass dropped none. Rows that are not in memory already raise `too_large`, if given,
    once they pass `MAX_HELD_CELLS`.
    """
    if (whole := rows.whole(complete)) is not None:
        check_usable(whole.counts)
        return whole
    blocks, counts, cells = [], RowCounts(0), 0
    for block in rows.blocks():
        counts += block.counts
        blocks += [block] * bool(block.height)
        cells += block.height * block.dense.width + (_SPARSE_CELL * len(block.sparse.values) if block.sparse else 0)
        if too_large and cells > MAX_HELD_CELLS and rows.height is None:
            raise too_large
    check_usable(counts)
    return _joined(blocks, counts)


def _joined(blocks: list[Block], counts: RowCounts) -> Block:
    """The rows end to end. Each block is let go once it is copied."""
    first = blocks[0]
    kept = np.concatenate([block.positions for block in blocks]) if counts.n_used < counts.n_rows else None
    weights = None if first.weights is None else np.concatenate([block.weights for block in blocks])
    ids = [Labels.joined(pieces) for pieces in zip(*(block.ids for block in blocks), strict=True)]
    sparse = first.sparse and Sparse.stacked([block.sparse for block in blocks if block.sparse])
    dense, at = np.empty((counts.n_used, first.dense.width)), 0
    while blocks:
        block = blocks.pop(0)
        dense[at : at + block.height], at = block.dense.to_array(), at + block.height
    columns = Columns(np.hsplit(dense, [first.dense.width - first.n_responses]), len(dense))
    return Block(columns, sparse, first.n_responses, weights, 0, counts, kept, first.places, ids)
