"""Split rows at random into those to fit and those to hold out, the same way whatever the source and its chunks."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from lineal.data.folds import Folds, by_share
from lineal.data.rows import Rows
from lineal.formula import Design
from lineal.moments import Block, RowCounts
from lineal.moments.labels import distinct_integers

T = TypeVar("T")


class SplitRows(Rows):
    """The rows that are `held` out, or the others. The rest count as `n_held_out`."""

    def __init__(self, rows: Rows, share: float, seed: int, *, held: bool) -> None:
        rows.check_rereadable("holding out rows")
        self._rows, self._select = rows, partial(_select, by_share(rows, share, seed), held)
        self.design, self.spec, self.weights, self.ids = rows.design, rows.spec, rows.weights, rows.ids
        self.height, self.n_entries, self.float32 = rows.height, rows.n_entries, rows.float32

    def coded(self, design: Design, unseen_is_missing: bool = False) -> Rows:
        """Levels are found on one side of the split, so a row that has another is on the other side."""
        other = copy.copy(self)
        other._rows, other.design = self._rows.coded(design, True), design
        return other

    def whole(self, complete: bool) -> Block | None:
        block = self._rows.whole(False)
        return block and self._select(block)

    def map(self, work: Callable[[Block], T], *, unscreened: bool = False) -> Iterator[T]:
        return self._rows.map(partial(_on_part, self._select, work))

    def map_merge(
        self, work: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, unscreened: bool = False
    ) -> T | None:
        return self._rows.map_merge(partial(_on_part, self._select, work), merge)


def _on_part(select: Callable[[Block], Block], work: Callable[[Block], T], block: Block) -> T:
    return work(select(block))


def _select(folds: Folds, held: bool, block: Block) -> Block:
    part = block.take(np.flatnonzero((folds.assign(block) == 0) == held))
    unseen = 0 if held else block.counts.n_unseen
    part.counts += RowCounts(0, n_unseen=-unseen, n_held_out=block.height - part.height + unseen)
    if not (part.columns and part.sparse):
        return part
    # Levels are being discovered, and one that only the other rows have must get no column.
    (used, indices), dense = distinct_integers(part.sparse.indices), part.width - part.sparse.width
    columns = [*part.columns[:dense], *(part.columns[dense + k] for k in used.tolist())]
    return replace(part, sparse=part.sparse._replace(indices=indices, width=len(used)), columns=columns)
