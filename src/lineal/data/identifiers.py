"""Refuse an id column used as a factor, for the solvers that take more levels than moments can."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from functools import partial

from lineal.data.block import Block
from lineal.data.rows import Rows
from lineal.errors import LimitError, quote
from lineal.formula import Level, Recipe
from lineal.limits import MAX_LEVELS

MAX_WIDE_LEVELS = 200_000
"""Levels of one categorical column."""
_ID_SHARE = 0.9

_Seen = tuple[int, list[set[Level]]]


def refuse_ids(rows: Rows) -> None:
    """Count the levels in a pass of its own, which ends as soon as some column has too many."""
    recipe = rows.recipe
    if rows.design is None and recipe and any(operand.basis is None for operand in recipe.operands):
        seen = rows.map_merge(partial(_seen, recipe), partial(_merge, recipe))
        if seen:
            check_levels(recipe, seen[1], seen[0])


def check_levels(recipe: Recipe, levels: Sequence[Sized], n_rows: int | None) -> None:
    """Refuse an operand with too many levels, or with thousands and nearly one for each row."""
    for operand, size in zip(recipe.operands, map(len, levels), strict=True):
        if size > MAX_WIDE_LEVELS:
            reason = f"at least {size:,} levels; the limit is {MAX_WIDE_LEVELS:,}"
        elif n_rows and size > max(MAX_LEVELS, _ID_SHARE * n_rows):
            reason = f"{size:,} levels in {n_rows:,} rows, so it can predict no others"
        else:
            continue
        raise LimitError(
            f"{quote(operand.name)} has {reason}. "
            "If it is an id, leave it out of the formula; otherwise group its rare levels."
        )


def _seen(recipe: Recipe, block: Block) -> _Seen:
    slots, found = list(recipe.slots), [set[Level]() for _ in recipe.operands]
    for number, levels in block.cells:
        for operand, level in zip(slots[number].operands, levels, strict=True):
            found[operand].add(level)
    return block.counts.n_rows, found


def _merge(recipe: Recipe, left: _Seen, right: _Seen) -> _Seen:
    levels = [a | b for a, b in zip(left[1], right[1], strict=True)]
    check_levels(recipe, levels, None)
    return left[0] + right[0], levels
