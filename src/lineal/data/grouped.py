"""One pass over the variables of any source, for sums within the groups that `by` makes."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lineal.data.encoder import combinations
from lineal.data.reader import Values
from lineal.data.rows import Rows
from lineal.data.scenarios import check_cells, level_node, stored_factors
from lineal.data.tabular import TableRows
from lineal.formula import Design, Level, Node, Operand
from lineal.formula.evaluate import evaluate
from lineal.formula.expression import column
from lineal.kernels import Floats, Ints
from lineal.moments import Block, Labels, RowCounts
from lineal.sources.ids import as_levels
from lineal.sources.labels import as_level, value_of

T = TypeVar("T")

_PIECE_CELLS = 1 << 20


@dataclass
class GroupSums:
    """A row of sums for each group. They merge by `+`, whichever groups each has met."""

    groups: Sequence[tuple[Level, ...]]
    sums: Floats

    def __add__(self, other: GroupSums) -> GroupSums:
        place = dict(zip(dict.fromkeys([*self.groups, *other.groups]), itertools.count()))
        check_cells(len(place) * self.sums.shape[1])
        sums = np.pad(self.sums, [(0, len(place) - len(self.groups)), (0, 0)])
        sums[[place[group] for group in other.groups]] += other.sums
        return GroupSums(list(place), sums)


class RowPiece(NamedTuple):
    """Some usable rows."""

    known: dict[Node, Any]
    """The leaves of the model's expressions."""
    weights: Floats
    labels: dict[str, Labels]
    """The model's factors, and the ids."""

    def groups(self, by: Sequence[str | Node]) -> tuple[list[tuple[Level, ...]], Ints]:
        """The groups that these labels or expressions make, and each row's number among them."""
        if not by:
            return [()], np.zeros(len(self.weights), np.int64)
        return combinations([self.labels[one] if isinstance(one, str) else self._labels_of(one) for one in by])

    def _labels_of(self, node: Node) -> Labels:
        distinct, codes = np.unique(evaluate(node, self.known), return_inverse=True)
        labels = [as_level(value, "number") for value in distinct.tolist()]
        return Labels(labels if node.op == "column" else list(map(bool, labels)), codes)


def sum_pieces(
    rows: Rows, design: Design, work: Callable[[RowPiece], list[GroupSums]], cells: int
) -> tuple[list[GroupSums], RowCounts] | None:
    """Add up `work` over the usable rows, in pieces that are small where it holds many `cells` for each row."""
    most, ids = max(_PIECE_CELLS // (cells + 8), 512), rows.ids

    def total(pieces: Iterator[RowPiece], counts: RowCounts) -> tuple[list[GroupSums], RowCounts]:
        return functools.reduce(_add_each, map(work, pieces), []), counts

    def merge(a: Any, b: Any) -> tuple[list[GroupSums], RowCounts]:
        return _add_each(a[0], b[0]), a[1] + b[1]

    if isinstance(rows, TableRows):
        kinds = {name: variable.kind for name, variable in rows.reader.ids.items()}
        return rows.merge_values(lambda values: total(_of_values(values, design, kinds, most), values.counts), merge)
    return rows.map_merge(lambda block: total(_of_block(block, design, ids, most), block.counts), merge)


def _add_each(a: list[GroupSums], b: list[GroupSums]) -> list[GroupSums]:
    return list(map(operator.add, a, b)) if a and b else a or b


def _listed(ids: Labels, kind: str = "number") -> Labels:
    return Labels(as_levels(ids.labels, kind), ids.codes)


def _of_values(values: Values, design: Design, kinds: Mapping[str, str], most: int) -> Iterator[RowPiece]:
    spec = design.by_name
    texts = {node: value for node, value in values.known.items() if node.op == "text"}
    leaves = {node: value for node, value in values.known.items() if node.op == "label"}
    leaves |= {column(name): value for name, value in values.numbers.items()}
    for name in spec.factors.values():
        for f in stored_factors(design, name)[:1]:
            place, (labels, codes) = dict(zip(design.levels[f], itertools.count())), values.labels[name]
            leaves[level_node(spec.operands[f])] = np.array([*(place.get(one, -1) for one in labels), -1])[codes]
    labels = {name: _listed(one, kinds[name]) for name, one in values.ids.items()} | values.labels
    height = values.counts.n_rows if values.kept is None else len(values.kept)
    for start in range(0, height, most):
        at: Any = slice(start, start + most) if values.kept is None else values.kept[start : start + most]
        yield RowPiece(
            texts | {node: value[at] for node, value in leaves.items()},
            np.ones(min(most, height - start)) if values.weights is None else values.weights[at],
            {name: one.take(at) for name, one in labels.items()},
        )


def _of_block(block: Block, design: Design, ids: Sequence[str], most: int) -> Iterator[RowPiece]:
    for _, piece in block.split(most) if block.height else ():
        known = dict(zip(map(column, design.names), piece.matrix().T, strict=True))
        weights = np.ones(piece.height) if piece.weights is None else piece.weights
        yield RowPiece(known, weights, dict(zip(ids, map(_listed, piece.ids), strict=True)))


def group_key(target: str | Operand, rows: Rows, design: Design) -> tuple[str | Node, Sequence[Level]]:
    """What `RowPiece.groups` knows a column by, and the levels whose order the model or the source declares."""
    spec = design.by_name
    if isinstance(target, Operand):
        return (target.nodes[0], ()) if target.basis else (target.name, design.levels[spec.operands.index(target)])
    if factors := stored_factors(design, target):
        return target, design.levels[factors[0]]
    if target not in rows.ids:
        return column(target), ()
    return target, (rows.reader.ids[target].categories or ()) if isinstance(rows, TableRows) else ()


def in_order(groups: Sequence[tuple[Level, ...]], declared: Sequence[Sequence[Level]]) -> list[int]:
    """The places of the groups when sorted: declared levels as declared, numbers by value, and text by code point."""
    ranks = [dict(zip(levels, itertools.count())) for levels in declared]

    def key(level: Level, rank: dict[Level, int]) -> tuple[int, bool, float, str]:
        number = value if isinstance(value := value_of(level), int | float) else None
        return rank.get(level, len(rank)), number is None, number or 0, str(level)

    return sorted(range(len(groups)), key=lambda k: list(map(key, groups[k], ranks)))
