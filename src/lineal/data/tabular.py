"""Blocks from a table and a formula."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from lineal.data.block import Block
from lineal.data.coder import Coder, Reading
from lineal.data.engine import map_in_order
from lineal.data.frames import FrameTable
from lineal.data.indicators import Placement
from lineal.data.levels import as_level, moment
from lineal.data.rows import Rows, on_blocks
from lineal.data.table import Chunk, Kind, Table
from lineal.errors import DataError, quote
from lineal.formula import Design, Node, Operand, Recipe, Variable
from lineal.formula.learn import Basis, Spread, learn, needs_rows
from lineal.formula.parse import Factor, Formula, mentioned, parse
from lineal.moments import Moments

T = TypeVar("T")


class TableRows(Rows):
    """The rows of a table, coded by a recipe."""

    recipe: Recipe

    def __init__(
        self,
        table: Table,
        recipe: Recipe,
        weights: str | None = None,
        clusters: Sequence[str] = (),
        chunk_rows: int | None = None,
        *,
        has_response: bool = True,
    ) -> None:
        self.table, self.recipe, self.design, self._chunk_rows = table, recipe, None, chunk_rows
        self.weights, self.clusters, self.in_memory = weights, tuple(clusters), table.in_memory
        operands = [*[recipe.response] * has_response, *recipe.operands]
        numeric = [name for operand in operands if operand.basis for name in operand.variables]
        labelled = [operand.variables[0] for operand in operands if not operand.basis]
        reading = _reading(table, recipe.kinds, numeric, labelled, weights, clusters)
        self._coder = Coder(recipe, reading, has_response, self.clusters)
        self.float32 = _float32_slots(table, recipe)
        if isinstance(table, FrameTable):
            self.height = table.height

    def spell_as(self, design: Design) -> None:
        """Write dates that are levels as this design does, since each source has its own way."""
        dates = {name for name, kind in self._coder.reading.labelled.items() if kind == "date"}
        self._coder.reading.spellings = {
            operand.variables[0]: {moment(level): level for level in levels}
            for operand, levels in zip(self.recipe.operands, design.levels, strict=False)
            if levels and operand.variables[0] in dates
        }

    def fix(self, design: Design, *, unseen_is_missing: bool = False) -> None:
        self.design = design
        self._coder = replace(self._coder, placement=Placement(design, self._coder.has_response, unseen_is_missing))

    def map(self, work: Callable[[Block], T], *, hasty: bool = False) -> Iterator[T]:
        return map_in_order(on_blocks(self._coder.block, work, hasty), self._chunks(original=False))

    def map_beside_input(self, work: Callable[[Block], T]) -> Iterator[tuple[pl.DataFrame | None, T]]:
        """One pass that yields each chunk's columns as stored, and its result."""
        run = on_blocks(self._coder.block, work, hasty=False)
        return map_in_order(lambda chunk: (chunk.original, run(chunk)), self._chunks(original=True))

    def map_merge(
        self, work: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, hasty: bool = False
    ) -> T | None:
        run = on_blocks(self._coder.block, work, hasty)
        return self.table.map_merge(self._coder.reading.request, self._chunk_rows, run, merge)

    def check_rereadable(self, job: str) -> None:
        self.table.check_rereadable(job)

    def count_rows_first(self) -> None:
        self.table.count_rows_first()

    def _chunks(self, original: bool) -> Iterator[Chunk]:
        request = self._coder.reading.request
        return self.table.watched(self.table.chunks(request, self._chunk_rows, original=original))


def read_formula(text: str, table: Table) -> Formula:
    """Parse a formula against a table, with `.` spelling each column as the formula itself does."""
    spelling = {table.find(name): name for name in mentioned(text)}

    def others(response: list[str]) -> list[str]:
        taken = set(map(table.find, response))
        return [spelling.get(name, name) for name in table.names if name not in taken]

    return parse(text, others)


def bind(
    formula: Formula, table: Table, weights: str | None, clusters: Sequence[str], chunk_rows: int | None
) -> TableRows:
    """Settle which factors are categorical, and learn the constants of `center`, `scale` and `poly`."""
    factors = {factor: None for term in formula.terms for factor in term}
    categorical = {factor: _is_categorical(factor, table) for factor in factors}
    numeric = [formula.response, *(factor for factor in factors if not categorical[factor])]
    value_kinds = {name: _numeric_kind(table, name) for f in numeric for name in f.node.variables()}
    labelled = [factor.node.name for factor in factors if categorical[factor]]
    kinds = {name: _label_kind(table, name) for name in labelled} | value_kinds
    if learning := [factor for factor in numeric if needs_rows(factor)]:
        table.check_rereadable(quote(learning[0].name))
    reading = _reading(table, kinds, list(value_kinds), labelled, weights, clusters)
    bases = learn(numeric, lambda nodes: _measure(table, reading, chunk_rows, nodes))
    number = {factor: k for k, factor in enumerate(factors)}
    recipe = Recipe(
        formula.text,
        formula.intercept,
        tuple(Variable(name, kind) for name, kind in kinds.items()),
        _operand(formula.response, bases, table, kinds),
        tuple(_operand(factor, bases, table, kinds) for factor in factors),
        tuple(tuple(number[factor] for factor in term) for term in formula.terms),
        learned=bool(learning),
    )
    return TableRows(table, recipe, weights, clusters, chunk_rows)


def _is_categorical(factor: Factor, table: Table) -> bool:
    if factor.categorical or factor.degree or factor.node.op != "column":
        return factor.categorical
    return table.level_order(factor.node.name) is not None or table.kind(factor.node.name) == "text"


def _numeric_kind(table: Table, name: str) -> Kind:
    """Text counts as numbers here, so that reading it shows the first value that is not one."""
    kind = table.kind(name)
    return "number" if kind == "text" else kind


def _label_kind(table: Table, name: str) -> Kind:
    try:
        return table.kind(name)
    except DataError:  # Values that are ambiguous as numbers or dates are still distinct labels.
        table.find(name)
        return "text"


def _operand(factor: Factor, bases: Mapping[Factor, Basis], table: Table, kinds: Mapping[str, Kind]) -> Operand:
    if factor in bases:
        return Operand(factor.name, tuple(factor.node.variables()), bases[factor])
    name = factor.node.name
    declared = table.level_order(name)
    order = tuple(level for value in declared or () if (level := as_level(value, kinds[name])) is not None)
    return Operand(factor.name, (name,), None, factor.ref, order, factor.categorical or declared is not None)


def _reading(
    table: Table,
    kinds: Mapping[str, str],
    numeric: Sequence[str],
    labelled: Sequence[str],
    weights: str | None,
    clusters: Sequence[str],
) -> Reading:
    for name in (*numeric, *labelled, *filter(None, [weights])):
        table.find(name)
    labels = {name: _label_kind(table, name) for name in clusters} | {name: kinds[name] for name in labelled}
    return Reading({name: kinds[name] for name in numeric}, labels, weights)


def _measure(table: Table, reading: Reading, chunk_rows: int | None, nodes: list[Node]) -> list[Spread]:
    def prepare(chunk: Chunk, _hasty: bool) -> Block:
        values = reading.read(chunk)
        return Block(values.columns(values.evaluate(nodes)), None, False, None, chunk.start, values.counts)

    moments: Moments | None
    moments = table.map_merge(reading.request, chunk_rows, on_blocks(prepare, Block.moments, False), operator.add)
    if moments is None or not moments.n_obs:
        raise DataError("No row has all the values that the formula uses.")
    columns = zip(moments.mean.tolist(), np.diag(moments.cross).tolist(), strict=True)
    return [Spread(moments.n_obs, mean, squares) for mean, squares in columns]


def _float32_slots(table: Table, recipe: Recipe) -> frozenset[int]:
    """Float32 columns that enter as they are. Where one is also transformed, its noise cancels between the two."""
    nodes = [(number, slot.node) for slot, number in recipe.slots.items() if slot.node]
    transformed = {name for _, node in nodes if node.op != "column" for name in node.variables()}
    plain = ((number, node.name) for number, node in nodes if node.op == "column" and node.name not in transformed)
    return frozenset(number for number, name in plain if table.is_float32(name))
