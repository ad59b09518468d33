"""Variables to a numeric block. A categorical term is sparse, with one entry for each slot in each row."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lineal.data.faults import with_faults
from lineal.data.reader import Values
from lineal.data.rows import Roles
from lineal.errors import DataError, listing, quote
from lineal.formula import Cell, Design, Level, ModelSpec, Node
from lineal.formula.effects import EFFECTS, STRAYS
from lineal.formula.evaluate import evaluate, powers, rounding_error
from lineal.formula.expression import CONDITIONS, apply
from lineal.kernels import Floats, Ints, Mask
from lineal.moments import Block, Labels, NotFiniteError, RowCounts, Sparse
from lineal.moments.labels import distinct_integers
from lineal.options import as_written
from lineal.sources.labels import as_level

Scales = Mapping[Node, NDArray[Any]]


def combinations(factors: Sequence[Labels]) -> tuple[list[tuple[Level, ...]], Ints]:
    """The combinations of levels that occur, and each row's index among them."""
    found: list[tuple[Level, ...]] = [()]
    codes = factors[0].codes
    for k, factor in enumerate(factors):
        size = len(factor.labels)
        joint, codes = distinct_integers(codes * size + factor.codes if k else codes)
        found = [(*found[code // size], factor.labels[code % size]) for code in joint.tolist()]
    return found, codes


def discover_cells(
    spec: ModelSpec, levels: Mapping[int, Labels], scales: Scales, height: int
) -> tuple[list[Cell], Sparse]:
    """A column for each combination of levels that occurs, reference levels included."""
    cells: list[Cell] = []
    columns, values = [], []
    for slot, number in spec.slots.items():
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

    def __init__(self, design: Design) -> None:
        self._spec = design.by_name
        cells = [column.cell for column in design.columns]
        dense = sorted((k for k, cell in enumerate(cells) if not cell[1]), key=lambda k: cells[k][0])
        sparse = [k for k, cell in enumerate(cells) if cell[1]]
        self._column, self._coding = {cells[k]: j for j, k in enumerate(sparse)}, None
        if design.coding:
            from scipy.sparse import csr_array

            own = [(k, cells[k], 1) for k in sparse]
            targets, names, signs = zip(*own, *design.coding, strict=True)
            rows = [self._column.setdefault(name, len(self._column)) for name in names]
            self._coding = csr_array((np.array(signs, float), (rows, np.searchsorted(sparse, targets))))
        self.places = None if dense + sparse == list(range(len(cells))) else np.array(dense + sparse, np.int64)

    def indicators(self, levels: Mapping[int, Labels], scales: Scales, height: int) -> Sparse | None:
        """The design's sparse columns. A row at a reference level stores a zero."""
        if not self._column:
            return None
        columns, values = [], []
        for slot, number in self._spec.slots.items():
            if slot.operands:
                found, codes = combinations([levels[f] for f in slot.operands])
                column = np.array([self._column.get((number, one), -1) for one in found], np.int64)[codes]
                columns.append(np.maximum(column, 0))
                values.append((column >= 0) * scales[slot.node] if slot.node else column >= 0)
        found_cells = _rows_of(columns, values, height, len(self._column))
        return found_cells if self._coding is None else Sparse.of(found_cells.to_scipy() @ self._coding, 0, height)


def _remainders(nodes: Mapping[int, Node], known: dict[Node, Any]) -> dict[int, Floats]:
    return {k: error for k, node in nodes.items() if (error := rounding_error(node, known)).any()}


def _unseen_ids(columns: Sequence[str], values: Values, row: int) -> tuple[str, str, str]:
    labels = (values.ids[name].labels[int(values.ids[name].codes[row])] for name in columns)
    return "^".join(columns), "^".join(map(str, labels)), ""


class Encoder:
    """Makes blocks from variables. It holds no data, so it can travel to a worker.

    Without a design, each block names its own columns, which is how a first pass finds the levels.
    """

    def __init__(self, spec: ModelSpec, design: Design | None, roles: Roles, unseen_is_missing: bool = False) -> None:
        self._spec, self._has_response, self._carried = spec, roles.has_response, roles.carried
        self._ids, self._effects = list(dict.fromkeys(roles.ids.values())), design and design.effects
        self._placement, self._unseen_is_missing = design and Placement(design), unseen_is_missing
        self._places = {f: dict(zip(design.levels[f], itertools.count())) for f in spec.factors} if design else {}
        self._dense = [slot.node for slot in spec.slots if slot.node and not slot.operands]
        self._cells: list[Cell] = [(number, ()) for number in range(len(self._dense))]
        self._powers = {k: node for k, node in enumerate(self._dense) if max(powers(node).values()) > 1}
        self._offset = [design.offset] if design and design.offset else list(spec.offset.nodes) if spec.offset else []
        self._n_responses = len(responses := spec.response.nodes * roles.has_response)
        self._dense += [apply("-", node, *self._offset) if self._offset else node for node in responses]
        self._computed = {one.name: one.computed for one in spec.operands if one.computed}
        self._scaled = [slot.node for slot in spec.slots if slot.node and slot.operands]
        transformed = self._scaled or self._offset or self._computed
        self.shows_gaps = not transformed and all(node.op == "column" for node in self._dense)
        """Whether a missing number reaches the sums as it is, so that screening can wait for them."""

    def evaluate(self, values: Values) -> list[NDArray[Any]]:
        """The numbers that a block is made of. `values` gains its computed levels, and loses the rows that fail."""
        for name, node in self._computed.items():
            self._compute_levels(name, node, values)
        for f in self._places:
            self._drop_unseen(f, values)
        for columns, codes in zip(self._spec.absorbed, values.absorbed, strict=False):
            if values.has_strangers and (strange := values.usable(codes) < 0).any():
                self._drop_or_refuse(values, strange, functools.partial(_unseen_ids, columns, values))
        if self._effects:
            values.numbers = values.numbers | self._effects.of_rows(values.absorbed)
        several = range(len(self._cells), len(self._dense)) if self._n_responses > 1 else ()
        nodes = self._dense + self._scaled + self._offset
        arrays = values.evaluate(nodes, lenient=not self._has_response, optional=several)
        if several and (values.causes or values.faults):  # A row with no response must not bring its levels.
            gaps = (np.isnan(values.usable(one)) for one in arrays[len(self._cells) : len(self._dense)])
            if (void := functools.reduce(np.logical_and, gaps)).any():
                values.drop(void)
                values.counts.n_missing += int(np.count_nonzero(void))
        return arrays

    def block(self, values: Values, start: int = 0) -> Block:
        """The usable rows as numbers."""
        factors, arrays = self._spec.factors, self.evaluate(values)
        weights = None if values.weights is None else values.usable(values.weights)
        dense = values.columns(arrays[: len(self._dense)])
        block = Block(dense, None, self._n_responses, weights, start, values.counts, values.kept)
        block.causes, block.input_ids = values.causes, [values.ids[name] for name in self._ids]
        block.ids = [values.usable_labels(values.ids[name]) for name in self._ids]
        block.absorbed = list(map(values.usable, values.absorbed))
        if self._offset:
            block.offset = values.usable(arrays.pop()).astype(np.float64, copy=False)
        if self._effects:
            block.effects = values.usable(values.numbers[EFFECTS.name])
            block.strays = values.usable(values.numbers[STRAYS.name]) if self._effects.strays else None
        if self._powers:
            block.remainders = functools.cache(functools.partial(_remainders, self._powers, values.known))
        levels = {f: values.usable_labels(values.labels[name]) for f, name in factors.items()}
        scales = dict(zip(self._scaled, map(values.usable, arrays[len(self._dense) :]), strict=True))
        if self._placement:
            block.places = self._placement.places
            block.sparse = self._placement.indicators(levels, scales, block.height)
            block.carried = [values.usable(self._carry(name, values)) for name in self._carried]
        elif levels:
            cells, block.sparse = discover_cells(self._spec, levels, scales, block.height)
            block.columns = self._cells + cells
            block.levels = [(f, *pair) for f, name in factors.items() for pair in values.spellings[name]]
        else:
            block.columns = self._cells
        return with_faults(block, values.faults, self._spec.response.nodes) if values.faults else block

    def _compute_levels(self, name: str, node: Node, values: Values) -> None:
        """The levels of `cut`, or of `C()` around an expression. A value that is in no interval is missing."""
        (numbers,) = values.evaluate([node], lenient=not self._has_response)
        intervals = self._spec.variable[name].categories
        if intervals and (outside := int(np.count_nonzero(values.usable(numbers) < 0))):
            values.causes[name] = values.usable(np.arange(len(numbers)))[values.usable(numbers) < 0]
            values.drop(values.usable(numbers) < 0)
            values.counts += (
                RowCounts(0, outside, 0, {name: outside}) if self._has_response else RowCounts(0, n_undefined=outside)
            )
        usable = values.usable(numbers)
        whole = np.abs(usable).max(initial=0) < 2**53 and (usable == np.floor(usable)).all()
        distinct, found = (
            distinct_integers(usable.astype(np.int64)) if whole else np.unique(usable, return_inverse=True)
        )
        as_number = functools.partial(as_level, kind="number")
        kind: Callable[[Any], Any] = (
            intervals.__getitem__ if intervals else bool if node.op in CONDITIONS else as_number
        )
        codes = np.zeros(len(numbers), np.int64)
        codes[slice(None) if values.kept is None else values.kept] = found
        values.labels[name] = Labels(levels := list(map(kind, distinct.tolist())) or [0], codes)
        values.spellings[name] = list(zip(levels, levels, strict=True))[: len(distinct)]

    def _carry(self, name: str | Node, values: Values) -> NDArray[Any]:
        if isinstance(name, Node):
            return np.broadcast_to(evaluate(name, values.known), values.counts.n_rows)
        if name not in values.labels:
            return values.numbers[name].astype(np.float64, copy=False)
        places = next(self._places[f] for f, one in self._spec.factors.items() if one == name)
        labels, codes = values.labels[name]
        return np.array([*(places.get(label, -1) for label in labels), -1], np.float64)[codes]

    def _drop_unseen(self, f: int, values: Values) -> None:
        """Drop the usable rows that have a level which the fit did not; by default these are refused."""
        name, known = self._spec.factors[f], self._places[f]
        labels, codes = values.labels[name]
        unseen = np.array([label not in known for label in labels], bool)
        if not unseen.any() or not (strange := unseen[values.usable(codes)]).any():
            return

        def describe(row: int) -> tuple[str, Level, str]:
            label = dict(values.spellings[name]).get(labels[codes[row]], labels[codes[row]])
            return name, label, f"It had {listing(known)}. "

        self._drop_or_refuse(values, strange, describe)

    def _drop_or_refuse(self, values: Values, strange: Mask, describe: Callable[[int], tuple[str, Level, str]]) -> None:
        """`describe` gives a row's column, its label there, and what the fit had."""
        if not values.screened:  # The row may be one that the fit dropped.
            raise NotFiniteError
        if not self._unseen_is_missing:
            name, label, known = describe(row := int(values.usable(np.arange(values.counts.n_rows))[strange.argmax()]))
            remedy = f"To predict NaN for such rows, set {as_written('unseen', 'nan')}."
            if self._has_response:
                remedy = 'Leave such rows out, as `score` does with unseen="nan", or refit with them.'
            raise DataError(
                f"{quote(name)} has the level {quote(label)} at {values.locate(row)}, which the fit did not have. "
                f"{known}{remedy}"
            )
        values.counts.n_unseen += int(np.count_nonzero(strange))
        values.drop(strange)
