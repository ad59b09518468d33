"""The first pass: moments, levels and dropped rows together, so that a source is read once.

Each block sums a column for every combination of levels that it has, reference levels included. Merging lines
those columns up by label, and the design's columns are picked out at the end, when all levels are known.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lineal.data.block import Block, RowCounts
from lineal.data.levels import order_levels
from lineal.data.rows import Rows
from lineal.errors import DataError, LimitError, count, quote
from lineal.formula import Cell, Design, Level, Recipe
from lineal.limits import MAX_COLUMNS, MAX_LEVELS, MAX_SPARSE_COLUMNS, MAX_WIDE_LEVELS
from lineal.moments import Floats, Ints, Moments, Precision

NOISE = 2.0**-47
"""The relative rounding noise of a float64 input, with room for text written at 15 digits."""
NOISE32 = 2.0**-23
_EXTENDED_WORK = 3_000_000
"""Up to this many products, extended precision costs too little to be worth avoiding."""
_ID_SHARE = 0.9
"""A column with thousands of levels, and more than this many for each row, is an id."""
_SMALLEST, _LARGEST = 1e-130, 1e140


@dataclass(eq=False, slots=True)
class Tally:
    """What a pass keeps of the rows. It merges by `+`."""

    parts: list[Moments]
    """For each fold, or for all rows, the moments of the dense columns, the response and then the cells."""
    counts: RowCounts
    cells: Sequence[Cell] = ()
    seen: Sequence[tuple[int, Level]] = ()
    """Each operand's levels, those of dropped rows included."""

    def __add__(self, other: Tally) -> Tally:
        cells = list(dict.fromkeys([*self.cells, *other.cells]))
        parts = [a + b for a, b in zip(self._widened(cells), other._widened(cells), strict=True)]
        return Tally(parts, self.counts + other.counts, cells, list(dict.fromkeys([*self.seen, *other.seen])))

    def _widened(self, cells: list[Cell]) -> list[Moments]:
        if not self.parts or cells == list(self.cells):
            return self.parts
        dense = self.parts[0].width - len(self.cells)
        index = np.concatenate([np.arange(dense), self._find(cells, dense)])
        return [part.select(index) for part in self.parts]

    def _find(self, cells: Iterable[Cell], dense: int) -> Ints:
        where = {cell: dense + k for k, cell in enumerate(self.cells)}
        return np.array([where.get(cell, -1) if cell[1] else cell[0] for cell in cells], np.int64)

    def arranged(self, design: Design) -> list[Moments]:
        """The moments of the design's columns and then the response, for each fold."""
        if not self.cells and self.parts[0].width == design.width + 1:
            return self.parts
        dense = self.parts[0].width - len(self.cells)
        index = np.append(self._find((column.cell for column in design.columns), dense), dense - 1)
        return [part.select(index) for part in self.parts]

    def design(self, recipe: Recipe) -> Design:
        """The design that the levels of the usable rows give."""
        levels = tuple(
            () if operand.basis else order_levels(operand, recipe.kinds[operand.variables[0]], found)
            for operand, found in zip(recipe.operands, _levels(recipe, self.cells), strict=True)
        )
        return Design.of(recipe, levels)

    def lost_levels(self, design: Design) -> dict[str, list[Level]]:
        """By operand, the levels that are declared or occur, but in no usable row."""
        lost: dict[str, list[Level]] = {}
        if design.recipe:
            operands, kept = design.recipe.operands, list(map(set, design.levels))
            declared = [(f, level) for f, operand in enumerate(operands) for level in operand.order or ()]
            for f, level in dict.fromkeys([*declared, *sorted(self.seen, key=str)]):
                if level not in kept[f]:
                    lost.setdefault(operands[f].name, []).append(level)
        return lost


@dataclass(eq=False, slots=True)
class Survey:
    """The result of the first pass."""

    design: Design
    tally: Tally
    folds: list[Moments]
    """The moments of [X, y] for each fold; one item without folds."""
    moments: Moments
    """The moments of [X, y] over all usable rows."""
    noise: Floats
    """The relative rounding noise of each column of [1, X, y]."""


def survey(
    rows: Rows,
    *,
    extended: bool | None = None,
    folds: tuple[int, Callable[[Block], Ints]] | None = None,
    earlier: Tally | None = None,
) -> Survey:
    """Read the rows once, and fix their design for later passes.

    By default large data in memory is summed in plain float64, and the caller checks that this was enough;
    each block of a stream judges for itself. `folds` is their number and a function that gives each row's fold.
    `earlier` is the tally of rows to add to.
    """
    recipe, design = rows.recipe, rows.design
    width = rows.least_width
    if width > MAX_COLUMNS:
        raise _too_wide(width)
    precision: Precision = "checked" if rows.height is None else "plain"
    if extended or (extended is None and rows.height is not None and rows.height * (width + 2) ** 2 <= _EXTENDED_WORK):
        precision = "extended"
    work = partial(_tally, recipe, precision, folds)
    tally = rows.map_merge(work, partial(_merge, recipe), hasty=True)
    if earlier:
        tally = _merge(recipe, earlier, tally) if tally else earlier
    tally = _check_usable(tally)
    if design is None:
        assert recipe is not None
        if (design := tally.design(recipe)).width > MAX_COLUMNS:
            raise _too_wide(design.width)
        rows.fix(design)
        parts = tally.arranged(design)
    else:
        parts = tally.parts
    moments = sum(parts[1:], parts[0])
    _check_magnitudes(design, moments)
    return Survey(design, tally, parts, moments, _noise(rows, design, moments))


def discover_design(rows: Rows) -> Design:
    """Fix the design without forming moments, for solvers that work on rows. It takes a pass only to find levels."""
    if rows.design is None:
        recipe = rows.recipe
        assert recipe is not None
        tally: Tally | None = Tally([], RowCounts(1))
        if any(operand.basis is None for operand in recipe.operands):
            tally = rows.map_merge(lambda block: Tally([], block.counts, block.cells), partial(_merge_wide, recipe))
        tally = _check_usable(tally)
        _check_levels(recipe, tally.cells, min(max(MAX_LEVELS, int(_ID_SHARE * tally.counts.n_rows)), MAX_WIDE_LEVELS))
        design = tally.design(recipe)
        if design.width > MAX_SPARSE_COLUMNS:
            raise LimitError(
                f"The formula expands to {design.width:,} columns; the limit is {MAX_SPARSE_COLUMNS:,}. "
                "Use fewer interactions of categorical columns."
            )
        rows.fix(design)
        return design
    return rows.design


def _tally(
    recipe: Recipe | None, precision: Precision, folds: tuple[int, Callable[[Block], Ints]] | None, block: Block
) -> Tally:
    if recipe and block.cells:
        _check_size(recipe, block.cells)
    if folds is None:
        parts = [block.moments(precision)]
    else:
        fold = folds[1](block)
        parts = [block.take(np.flatnonzero(fold == k)).moments(precision) for k in range(folds[0])]
    return Tally(parts, block.counts, block.cells, block.seen)


def _merge(recipe: Recipe | None, left: Tally, right: Tally) -> Tally:
    if recipe and right.cells:
        _check_size(recipe, list({*left.cells, *right.cells}))
    return left + right


def _levels(recipe: Recipe, cells: Iterable[Cell]) -> list[dict[Level, None]]:
    slots, found = list(recipe.slots), [dict[Level, None]() for _ in recipe.operands]
    for number, levels in cells:
        for f, level in zip(slots[number].operands, levels, strict=True):
            found[f][level] = None
    return found


def _merge_wide(recipe: Recipe, left: Tally, right: Tally) -> Tally:
    total = left + right
    _check_levels(recipe, total.cells, MAX_WIDE_LEVELS)
    return total


def _check_levels(recipe: Recipe, cells: Sequence[Cell], most: int) -> None:
    if len(cells) > most:
        for operand, levels in zip(recipe.operands, _levels(recipe, cells), strict=True):
            if len(levels) > most:
                raise LimitError(
                    f"{quote(operand.name)} has at least {len(levels):,} levels; the limit here is {most:,}. "
                    "If it is an id, leave it out of the formula; otherwise group its rare levels."
                )


def _check_size(recipe: Recipe, cells: Sequence[Cell]) -> None:
    _check_levels(recipe, cells, MAX_LEVELS)
    if len(cells) > MAX_COLUMNS:
        slot = list(recipe.slots)[Counter(number for number, _ in cells).most_common(1)[0][0]]
        name = ":".join(recipe.operands[f].name for f in slot.operands)
        raise LimitError(
            f"The formula expands to at least {len(cells):,} columns, most of them from {quote(name)}; "
            f"the limit is {MAX_COLUMNS:,}. Group rare levels, or use fewer interactions."
        )


def _too_wide(width: int) -> LimitError:
    return LimitError(
        f"The model has {width:,} columns; the limit for least squares with inference is {MAX_COLUMNS:,}. "
        "Use `ridge`, `lasso` or `descend`, which take wider data."
    )


def _check_usable(tally: Tally | None) -> Tally:
    if tally is None or not tally.counts.n_rows:
        raise DataError("The data has no rows.")
    check_counts(tally.counts)
    return tally


def check_counts(counts: RowCounts) -> None:
    """Refuse data of which every row was dropped, saying why."""
    if not counts.n_used:
        causes = [f"{quote(name)} is missing in {rows:,}" for name, rows in Counter(counts.missing).most_common(5)]
        causes += [f"the weight is zero in {counts.n_zero_weight:,}"] * bool(counts.n_zero_weight)
        raise DataError(f"None of the {count(counts.n_rows, 'row')} is usable: {', '.join(causes) or 'no data'}.")


def _check_magnitudes(design: Design, moments: Moments) -> None:
    for k, mean in enumerate(moments.shift.tolist()):
        if abs(mean) > _LARGEST or (0 < abs(mean) < _SMALLEST and moments.gram[0, k + 1, k + 1] < _SMALLEST**2):
            raise DataError(
                f"{quote([*design.names, design.response][k])} is about {mean:.0e}, and its squares do not fit in "
                f"floating point. Rescale it to between {_SMALLEST:g} and {_LARGEST:g}."
            )


def _noise(rows: Rows, design: Design, moments: Moments) -> Floats:
    noise = np.empty(design.width + 2)
    noise.fill(NOISE)
    if design.recipe is None:
        if rows.float32:
            noise[[k + 1 for k in rows.float32]] = NOISE32
        return noise
    offsets = {op.name: op.basis.offset for op in design.recipe.operands if op.basis and op.basis.offset}
    for k, column in enumerate(design.columns):
        if column.cell[0] in rows.float32:
            noise[k + 1] = NOISE32
        if column.name in offsets and (squares := moments.gram[0, k + 1, k + 1]) > 0:
            noise[k + 1] *= 1 + offsets[column.name] * np.sqrt(moments.weight / squares)
    return noise
