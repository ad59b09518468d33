"""Turn a chunk of a table into a numeric block, as a recipe says."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lineal.data.block import Block, Groups, RowCounts
from lineal.data.indicators import Placement, discover_cells
from lineal.data.levels import factorize
from lineal.data.screen import all_positive, screen
from lineal.data.table import Chunk, Request
from lineal.data.values import to_numbers
from lineal.errors import DataError, quote
from lineal.formula import Level, Node, Recipe
from lineal.formula.expression import to_polars
from lineal.moments import Columns, Ints


@dataclass
class Reading:
    """Which columns are read, and the screening of their rows."""

    numeric: Mapping[str, str]
    """The kind of each column that is read as numbers."""
    labelled: Mapping[str, str]
    """The kind of each column that is read as levels or cluster ids."""
    weights: str | None
    spellings: Mapping[str, Mapping[object, Level]] = field(default_factory=dict)
    """For `factorize`, by column."""

    @property
    def request(self) -> Request:
        """The columns to ask a table for."""
        values = [*self.numeric, *([self.weights] if self.weights else [])]
        return {**dict.fromkeys(self.labelled, "label"), **dict.fromkeys(values, "value")}

    def read(self, chunk: Chunk, hasty: bool = False) -> Values:
        """The chunk's columns and its usable rows. If `hasty`, NaN and infinity are not looked for."""
        frame, height = chunk.frame, chunk.frame.height
        numbers = {name: to_numbers(frame[name], kind, chunk.locate) for name, kind in self.numeric.items()}
        labels = {name: factorize(frame[name], kind, self.spellings.get(name)) for name, kind in self.labelled.items()}
        values = Values(chunk, numbers, labels, RowCounts(height))
        if self.weights:
            values.weights = to_numbers(frame[self.weights], "number", chunk.locate).astype(np.float64, copy=False)
        absent = {name: groups.codes < 0 for name, groups in labels.items() if groups.codes.min(initial=0) < 0}
        if absent or not (hasty and all_positive(values.weights)) or any(frame[n].has_nulls() for n in numbers):
            weights = None if values.weights is None else (str(self.weights), values.weights)
            columns = Columns(list(numbers.values()), height)
            values.kept, values.counts = screen(columns, list(numbers).__getitem__, absent, weights, chunk.locate)
        return values


@dataclass
class Values:
    """The columns of a chunk, all rows, and which of those are usable."""

    chunk: Chunk
    numbers: dict[str, NDArray[Any]]
    labels: dict[str, Groups]
    counts: RowCounts
    weights: NDArray[np.float64] | None = None
    kept: Ints | None = None

    def usable(self, values: NDArray[Any]) -> NDArray[Any]:
        """The usable rows of a column."""
        return values if self.kept is None else values[self.kept]

    def columns(self, parts: Sequence[NDArray[Any]]) -> Columns:
        """The usable rows of several columns, not copied."""
        columns = Columns(parts, self.counts.n_rows)
        return columns if self.kept is None else columns.take(self.kept)

    def evaluate(self, nodes: Sequence[Node]) -> list[NDArray[Any]]:
        """Each expression on all rows. A result outside its domain in a usable row is an error."""
        computed = {node: f"e{k}" for k, node in enumerate(dict.fromkeys(nodes)) if node.op != "column"}
        if not computed:
            return [self.numbers[node.name] for node in nodes]
        inputs = {name: f"v{k}" for k, name in enumerate({n: 0 for node in computed for n in node.variables()})}
        columns = {alias: self.numbers[name].astype(np.float64, copy=False) for name, alias in inputs.items()}
        expressions = {key: to_polars(node, lambda name: pl.col(inputs[name])) for node, key in computed.items()}
        frame = pl.DataFrame(columns or None, height=self.counts.n_rows).with_columns(**expressions)
        results = {node: frame[key].to_numpy() for node, key in computed.items()}
        for node, values in results.items():
            if not (finite := self.usable(np.isfinite(values))).all():
                raise self._outside_domain(node, int(self.usable(np.arange(len(values)))[finite.argmin()]))
        return [results[node] if node in results else self.numbers[node.name] for node in nodes]

    def _outside_domain(self, node: Node, row: int) -> DataError:
        inputs = " and ".join(f"{quote(name)} is {self.numbers[name][row]:g}" for name in node.variables())
        return DataError(
            f"{quote(node)} is not a finite number at {self.chunk.locate(row)}, where {inputs}. "
            "Remove such rows, or use a transform that is defined there."
        )


@dataclass
class Coder:
    """Makes blocks. It holds no data, so it can travel to a worker."""

    recipe: Recipe
    reading: Reading
    has_response: bool
    clusters: Sequence[str] = ()
    placement: Placement | None = None
    """Where indicators go once the levels are fixed. Until then each block lists its own."""
    _dense: list[Node] = field(init=False)
    _scaled: list[Node] = field(init=False)

    def __post_init__(self) -> None:
        slots, response = self.recipe.slots, self.recipe.response.basis
        self._dense = [slot.node for slot in slots if slot.node and not slot.operands]
        self._dense += response.nodes if response and self.has_response else []
        self._scaled = [slot.node for slot in slots if slot.node and slot.operands]

    def block(self, chunk: Chunk, hasty: bool) -> Block:
        """The chunk's usable rows as numbers."""
        nodes = self._dense + self._scaled
        values = self.reading.read(chunk, hasty and not self._scaled and all(n.op == "column" for n in nodes))
        levels = {
            f: values.labels[operand.variables[0]]
            for f, operand in enumerate(self.recipe.operands)
            if operand.basis is None
        }
        if self.placement:
            values.kept = self.placement.known_rows(levels, values.kept, chunk)
        arrays = values.evaluate(nodes)
        weights = None if values.weights is None else values.usable(values.weights)
        dense = values.columns(arrays[: len(self._dense)])
        block = Block(dense, None, self.has_response, weights, chunk.start, values.counts, values.kept)
        block.groups = [Groups(g.labels, values.usable(g.codes)) for g in map(values.labels.__getitem__, self.clusters)]
        levels = {f: Groups(groups.labels, values.usable(groups.codes)) for f, groups in levels.items()}
        scales = dict(zip(self._scaled, map(values.usable, arrays[len(self._dense) :]), strict=True))
        if self.placement:
            block.order = self.placement.order
            block.sparse = self.placement.indicators(levels, scales, block.height)
        elif levels:
            block.cells, block.sparse = discover_cells(self.recipe, levels, scales, block.height)
            block.seen = [(f, level) for f, groups in levels.items() for level in groups.labels]
        return block
