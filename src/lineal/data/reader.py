"""A chunk of a table to its variables: numbers and labels, with the usable rows marked."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lineal.data.conditions import Conditions, blanked
from lineal.data.faults import Fault, gapped
from lineal.data.rows import all_positive, screen
from lineal.errors import DataError, quote
from lineal.formula import Level, Node, Variable
from lineal.formula.effects import AbsorbedFactor
from lineal.formula.evaluate import evaluate
from lineal.formula.expression import column
from lineal.kernels import Ints, Mask
from lineal.moments import Columns, Labels, Levels, RowCounts
from lineal.sources import Chunk, ReadOptions, Request
from lineal.sources.codes import refuse_non_answers
from lineal.sources.ids import to_ids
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
    conditions: Conditions | None = None
    """Those in the formula. A column that only they read is not among the `numeric` ones."""
    where: Conditions | None = None
    coded: Mapping[str, Labels] = field(default_factory=dict)
    """The ids of a table in memory, which are read whole, so that all its chunks list the same labels."""
    listed: Mapping[str, Levels] = field(default_factory=dict)
    """For other ids whose labels an earlier pass found, the one list that all chunks are to have."""
    absorbed: Sequence[AbsorbedFactor] = ()
    matches: Mapping[str, Callable[[Labels], Labels]] = field(default_factory=dict)
    """For ids that a fit may have spelt otherwise, what gives its spelling."""
    is_complete: bool = False
    """Whether a pass over this table in memory found every row usable, and none a singleton."""
    optional: frozenset[str] = frozenset()
    """The columns whose missing values stay in their rows, as NaN."""
    tolerant: bool = False
    """See `Roles.tolerant`."""

    def sparing(self, responses: Sequence[Node], others: Sequence[Node]) -> ColumnReader:
        """With several responses, a reader that keeps the rows in which one of them is missing."""
        if len(responses) < 2:
            return self
        own, needed = ({name for node in nodes for name in node.variables()} for nodes in (responses, others))
        return replace(self, optional=frozenset(own - needed - {*self.ids, self.weights and self.weights.name}))

    def read(self, chunk: Chunk, unscreened: bool = False) -> Values:
        """The chunk's columns and its usable rows. If `unscreened`, NaN and infinity may not be looked for."""
        excluded = None
        if self.where:
            excluded = self.where.compute(chunk)[self.where.nodes[0]] != 1
            chunk = blanked(chunk, excluded, [*self.labelled])
        if len(chunk.totals):
            excluded = np.isin(np.arange(chunk.frame.height), chunk.totals) | (False if excluded is None else excluded)
        frame, height, options = chunk.frame, chunk.frame.height, self.options
        numbers = {name: to_numbers(chunk, variable, options) for name, variable in self.numeric.items()}
        values = Values(chunk.locate, numbers, {}, RowCounts(height), faults=[] if self.tolerant else None)
        for name, variable in self.labelled.items():
            found = to_labels(frame[name], variable, options, self.known.get(name))
            values.labels[name], values.spellings[name] = found
        values.ids = {name: self._ids(name, chunk) for name in self.ids}
        values.absorbed = [self._levels(factor, values.ids) for factor in self.absorbed]
        levels = zip(values.absorbed, self.absorbed, strict=True)
        any_strange = not self.is_complete and any(c.view(np.uint64).max(initial=0) >= one.size for c, one in levels)
        if self.weights:
            values.weights = to_numbers(chunk, self.weights, options).astype(np.float64, copy=False)
        doubtful = {} if self.is_complete else values.labels | values.ids
        absent = {name: one.codes < 0 for name, one in doubtful.items() if one.codes.min(initial=0) < 0}
        if self.conditions:
            self._add_conditions(self.conditions, chunk, values, absent)
        is_clean = unscreened and excluded is None and not any_strange and all_positive(values.weights)
        if self.is_complete:
            values.screened = True
        elif absent or not is_clean or any(one.has_nulls() for one in frame.get_columns() if one.name in numbers):
            self._screen(chunk, values, numbers, absent, excluded)
        if any_strange:
            values.has_strangers = True
            alone = (codes >= one.size for codes, one in zip(values.absorbed, self.absorbed, strict=True))
            if (singletons := values.usable(functools.reduce(np.logical_or, alone))).any():
                values.counts.n_singletons = int(np.count_nonzero(singletons))
                values.drop(singletons)
        for name, known in self.listed.items():
            values.ids[name] = Labels(known.columns[0].labels, known.find([values.ids[name]]))
        values.counts.currencies = chunk.currencies
        for name, variable in self.numeric.items():
            if variable.non_answers:
                refuse_non_answers(variable, numbers[name], values.kept, chunk)
        return values

    def _screen(
        self, chunk: Chunk, values: Values, numbers: dict[str, Any], absent: Mapping[str, Mask], excluded: Mask | None
    ) -> None:
        weights = (self.weights.name, values.weights) if self.weights and values.weights is not None else None
        columns, name_of = Columns(list(numbers.values()), chunk.frame.height), list(numbers).__getitem__
        values.kept, values.counts, values.causes = screen(
            columns, name_of, absent, weights, chunk.locate, None, excluded, self.optional, values.faults
        )
        for fault in values.faults or ():
            if isinstance(fault.owner, str):
                values.numbers[fault.owner] = gapped(numbers[fault.owner])
        values.counts.n_totals = len(chunk.totals)
        values.counts.n_excluded -= len(chunk.totals)
        values.screened = True

    def _ids(self, name: str, chunk: Chunk) -> Labels:
        if name in self.coded:
            return self.coded[name].take(slice(chunk.start, chunk.start + chunk.frame.height))
        return to_ids(chunk.frame[name], self.ids[name], self.options)

    def _levels(self, factor: AbsorbedFactor, ids: Mapping[str, Labels]) -> Ints:
        columns = [self.matches[name](ids[name]) if name in self.matches else ids[name] for name in factor.columns]
        return factor.levels.find(columns)

    def _add_conditions(self, conditions: Conditions, chunk: Chunk, values: Values, absent: dict[str, Mask]) -> None:
        """A row that a condition leaves undecided counts as missing, under the columns that it lacks."""
        values.known = known = conditions.compute(chunk)
        values.numbers = {name: known[column(name)] for name in conditions.numeric} | values.numbers
        for node in conditions.nodes:
            if (undecided := np.isnan(known[node])).any():
                for leaf in (one for one in node.walk() if one.op in ("column", "label")):
                    if leaf.name not in self.numeric:
                        absent[leaf.name] = absent.get(leaf.name, False) | (undecided & np.isnan(known[leaf]))


@dataclass
class Values:
    """The variables of some rows, and which of those rows are usable."""

    locate: Callable[[int], str]
    numbers: dict[str, NDArray[Any]]
    labels: dict[str, Labels]
    counts: RowCounts
    spellings: dict[str, list[tuple[Level, Level]]] = field(default_factory=dict)
    ids: dict[str, Labels] = field(default_factory=dict)
    absorbed: Sequence[Ints] = ()
    """Each row's level in each absorbed factor, -1 where the factor has no such level."""
    weights: NDArray[np.float64] | None = None
    kept: Ints | None = None
    screened: bool = False
    has_strangers: bool = False
    """Whether any row, usable or not, may have an absorbed level that the fit lacks."""
    causes: dict[str, Ints] = field(default_factory=dict)
    """See `Block.causes`."""
    known: dict[Node, Any] = field(default_factory=dict)
    """The expressions that have been computed."""
    faults: list[Fault] | None = None
    """Those found so far. None if they are errors."""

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

    def evaluate(
        self, nodes: Sequence[Node], *, lenient: bool = False, optional: Sequence[int] = ()
    ) -> list[NDArray[Any]]:
        """Each expression on all rows. A usable row outside its domain is a fault, or if `lenient` is only dropped.

        `optional` has the places of several responses, in which a fault leaves a gap and the row stays.
        """
        if all(node.op == "column" for node in nodes):
            return [self.numbers[node.name] for node in nodes]
        self.known |= {column(name): values for name, values in self.numbers.items()}
        results = [evaluate(node, self.known) for node in nodes]
        for k, (node, values) in enumerate(zip(nodes, results, strict=True)):
            if node.op != "column" and not (finite := self.usable(self._is_defined(node, values))).all():
                if not lenient:
                    rows = self.usable(np.arange(len(values)))[~finite]
                    describe = functools.partial(_outside_domain, node, self.numbers, self.locate)
                    if self.faults is None:
                        raise DataError(describe(int(rows[0])))
                    self.faults.append(Fault(rows, describe, optional.index(k) if k in optional else None))
                    if k in optional:
                        results[k] = gapped(values)
                        continue
                self.counts.n_undefined += int(np.count_nonzero(~finite))
                self.drop(~finite)
        return results

    def _is_defined(self, node: Node, values: NDArray[Any]) -> Mask:
        """Where an expression is finite, or else one of its columns is missing."""
        defined: Mask = np.isfinite(values)
        for name in self.causes.keys() & node.variables() if self.causes else ():
            defined[self.causes[name]] = True
        return defined


def _outside_domain(node: Node, numbers: Mapping[str, NDArray[Any]], locate: Callable[[int], str], row: int) -> str:
    while node.op == "piecewise":
        node = node.args[0]
    inputs = " and ".join(f"{quote(name)} is {numbers[name][row]:g}" for name in node.variables() if name in numbers)
    return (
        f"{quote(node)} is not a finite number at {locate(row)}, where {inputs}. "
        "Remove such rows, or use a transform that is defined there."
    )
