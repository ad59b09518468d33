"""Categorical terms as sparse columns, made from level codes: one entry for each slot in each row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lineal.data.block import Groups
from lineal.data.levels import distinct_integers
from lineal.data.table import Chunk
from lineal.errors import DataError, listing, quote
from lineal.formula import Cell, Design, Level, Node, Recipe
from lineal.moments import Ints, Sparse

Scales = Mapping[Node, NDArray[Any]]


def combinations(factors: Sequence[Groups]) -> tuple[list[tuple[Level, ...]], Ints]:
    """The combinations of levels that occur, and each row's index among them."""
    found: list[tuple[Level, ...]] = [()]
    codes = factors[0].codes
    for k, factor in enumerate(factors):
        size = len(factor.labels)
        joint, codes = distinct_integers(codes * size + factor.codes if k else codes)
        found = [(*found[code // size], factor.labels[code % size]) for code in joint.tolist()]
    return found, codes


def discover_cells(
    recipe: Recipe, levels: Mapping[int, Groups], scales: Scales, height: int
) -> tuple[list[Cell], Sparse]:
    """A column for each combination of levels that occurs, reference levels included."""
    cells: list[Cell] = []
    columns, values = [], []
    for slot, number in recipe.slots.items():
        if slot.operands:
            found, codes = combinations([levels[f] for f in slot.operands])
            columns.append(codes + len(cells))
            values.append(scales[slot.node] if slot.node else 1.0)
            cells += [(number, combination) for combination in found]
    return cells, _rows_of(columns, values, height, len(cells))


def _rows_of(columns: Sequence[Ints], values: Sequence[Any], height: int, width: int) -> Sparse:
    indices, entries = np.empty((height, len(columns)), np.int64), np.empty((height, len(columns)))
    for k, (column, value) in enumerate(zip(columns, values, strict=True)):
        indices[:, k], entries[:, k] = column, value
    return Sparse(np.arange(0, indices.size + 1, len(columns)), indices.ravel(), entries.ravel(), width)


class Placement:
    """Where the columns of a fixed design are stored in a block."""

    def __init__(self, design: Design, has_response: bool, unseen_is_missing: bool) -> None:
        self._recipe, self._lenient = design.by_name, unseen_is_missing
        self._remedy = (
            "Leave such rows out, or refit with them."
            if has_response
            else "To predict NaN for such rows, set `unseen` to `nan`."
        )
        self._levels = {f: dict.fromkeys(levels) for f, levels in enumerate(design.levels) if levels}
        cells = [column.cell for column in design.columns]
        dense = sorted((k for k, cell in enumerate(cells) if not cell[1]), key=lambda k: cells[k][0])
        sparse = [k for k, cell in enumerate(cells) if cell[1]]
        self._column = {cells[k]: j for j, k in enumerate(sparse)}
        order = [*dense, *[design.width] * has_response, *sparse]
        self.order = None if order == sorted(order) else np.array(order, np.int64)

    def known_rows(self, levels: Mapping[int, Groups], kept: Ints | None, chunk: Chunk) -> Ints | None:
        """The usable rows, less those with a level that the fit did not have; by default these are refused."""
        for f, groups in levels.items():
            unseen = np.array([label not in self._levels[f] for label in groups.labels], bool)
            if not unseen.any():
                continue
            rows = np.arange(len(groups.codes)) if kept is None else kept
            strange = unseen[groups.codes[rows]]
            if strange.any() and not self._lenient:
                row = int(rows[strange.argmax()])
                raise DataError(
                    f"{quote(self._recipe.operands[f].variables[0])} has the level "
                    f"{quote(groups.labels[groups.codes[row]])} at {chunk.locate(row)}, which the fit did not have. "
                    f"It had {listing(self._levels[f])}. {self._remedy}"
                )
            kept = rows[~strange]
        return kept

    def indicators(self, levels: Mapping[int, Groups], scales: Scales, height: int) -> Sparse | None:
        """The design's sparse columns. A row at a reference level stores a zero."""
        if not self._column:
            return None
        columns, values = [], []
        for slot, number in self._recipe.slots.items():
            if slot.operands:
                found, codes = combinations([levels[f] for f in slot.operands])
                column = np.array([self._column.get((number, one), -1) for one in found], np.int64)[codes]
                columns.append(np.maximum(column, 0))
                values.append((column >= 0) * scales[slot.node] if slot.node else column >= 0)
        return _rows_of(columns, values, height, len(self._column))
