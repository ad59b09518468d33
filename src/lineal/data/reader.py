"""A chunk of a table to its variables: numbers and labels, with the usable rows marked."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lineal.data.rows import all_positive, screen
from lineal.errors import DataError, quote
from lineal.formula import Level, Node, Variable
from lineal.formula.expression import to_polars
from lineal.kernels import Ints, Mask
from lineal.moments import Columns, Labels, RowCounts
from lineal.sources import Chunk, ReadOptions, Request
from lineal.sources.labels import KnownLevels
from lineal.sources.values import to_labels, to_numbers


@dataclass
class ColumnReader:
    """Reads a chunk's columns as what they mean, and screens its rows."""

    options: ReadOptions
    numeric: Mapping[str, Variable]
    labelled: Mapping[str, Variable]
    """The categorical predictors."""
    ids: Mapping[str, Variable]
    weights: Variable | None
    known: Mapping[str, KnownLevels]
    request: Request

    def read(self, chunk: Chunk, unscreened: bool = False) -> Values:
        """The chunk's columns and its usable rows. If `unscreened`, NaN and infinity may not be looked for."""
        frame, height, options = chunk.frame, chunk.frame.height, self.options
        numbers = {name: to_numbers(chunk, variable, options) for name, variable in self.numeric.items()}
        values = Values(chunk.locate, numbers, {}, RowCounts(height))
        for name, variable in self.labelled.items():
            found = to_labels(frame[name], variable, options, self.known.get(name))
            values.labels[name], values.spellings[name] = found
        values.ids = {name: to_labels(frame[name], one, options, is_id=True)[0] for name, one in self.ids.items()}
        if self.weights:
            values.weights = to_numbers(chunk, self.weights, options).astype(np.float64, copy=False)
        absent = {
            name: one.codes < 0 for name, one in (values.labels | values.ids).items() if one.codes.min(initial=0) < 0
        }
        if absent or not (unscreened and all_positive(values.weights)) or any(frame[n].has_nulls() for n in numbers):
            weights = (self.weights.name, values.weights) if self.weights and values.weights is not None else None
            columns = Columns(list(numbers.values()), height)
            values.kept, values.counts = screen(columns, list(numbers).__getitem__, absent, weights, chunk.locate)
            values.counts.blame_totals(len(chunk.totals))
            values.screened = True
        return values


@dataclass
class Values:
    """The variables of some rows, and which of those rows are usable."""

    locate: Callable[[int], str]
    numbers: dict[str, NDArray[Any]]
    labels: dict[str, Labels]
    counts: RowCounts
    spellings: dict[str, list[tuple[Level, Level]]] = field(default_factory=dict)
    ids: dict[str, Labels] = field(default_factory=dict)
    weights: NDArray[np.float64] | None = None
    kept: Ints | None = None
    screened: bool = False

    def drop(self, unusable: Mask) -> None:
        """Leave out some of the usable rows."""
        self.kept = self.usable(np.arange(self.counts.n_rows))[~unusable]

    def usable(self, values: NDArray[Any]) -> NDArray[Any]:
        """The usable rows of a column."""
        return values if self.kept is None else values[self.kept]

    def usable_labels(self, labels: Labels) -> Labels:
        """Those of a column of labels."""
        return Labels(labels.labels, self.usable(labels.codes))

    def columns(self, parts: Sequence[NDArray[Any]]) -> Columns:
        """The usable rows of several columns, not copied."""
        columns = Columns(parts, self.counts.n_rows)
        return columns if self.kept is None else columns.take(self.kept)

    def evaluate(self, nodes: Sequence[Node], *, lenient: bool = False) -> list[NDArray[Any]]:
        """Each expression on all rows. A usable row outside its domain is an error, or if `lenient` is dropped."""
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
                if not lenient:
                    raise self._outside_domain(node, int(self.usable(np.arange(len(values)))[finite.argmin()]))
                self.counts.n_undefined += int(np.count_nonzero(~finite))
                self.drop(~finite)
        return [results[node] if node in results else self.numbers[node.name] for node in nodes]

    def _outside_domain(self, node: Node, row: int) -> DataError:
        inputs = " and ".join(f"{quote(name)} is {self.numbers[name][row]:g}" for name in node.variables())
        return DataError(
            f"{quote(node)} is not a finite number at {self.locate(row)}, where {inputs}. "
            "Remove such rows, or use a transform that is defined there."
        )
