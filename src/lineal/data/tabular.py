"""Blocks from a table and a formula."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from lineal.data.encoder import Encoder
from lineal.data.reader import ColumnReader
from lineal.data.rows import Roles, Rows, on_blocks
from lineal.errors import DataError, quote
from lineal.formula import Design, ModelSpec, Node, Operand, Variable
from lineal.formula.learn import Variation, learn, needs_rows
from lineal.formula.parse import Formula
from lineal.kernels import map_in_order
from lineal.moments import Block, Moments
from lineal.sources import Chunk, ReadOptions, Table
from lineal.sources.labels import KnownLevels
from lineal.sources.variables import HOLDS, infer

T = TypeVar("T")


class TableRows(Rows):
    """The rows of a table, encoded for a model."""

    spec: ModelSpec

    def __init__(
        self,
        table: Table,
        reader: ColumnReader,
        spec: ModelSpec,
        roles: Roles,
        design: Design | None = None,
        unseen_is_missing: bool = False,
    ) -> None:
        self.table, self.reader, self.spec, self._roles, self.design = table, reader, spec, roles, design
        self.weights, self.ids, self.height = roles.weights, tuple(reader.ids), table.height
        self.n_responses, self.float32 = int(roles.has_response), _float32_slots(table, spec)
        self._encoder = Encoder(spec, design, roles, unseen_is_missing)

    def coded(self, design: Design) -> Rows:
        reader = replace(self.reader, known=_known_levels(design, self.reader.options, adding=True))
        return self if self.design else TableRows(self.table, reader, self.spec, self._roles, design)

    def _on_chunks(self, work: Callable[[Block], T], unscreened: bool) -> Callable[[Chunk], T]:
        return on_blocks(partial(_encode, self.reader, self._encoder), work, unscreened and self._encoder.shows_gaps)

    def _chunks(self, original: bool) -> Iterator[Chunk]:
        chunks = self.table.chunks(self.reader.request, self.reader.options.chunk_rows, original=original)
        return self.table.watched(chunks)

    def map(self, work: Callable[[Block], T], *, unscreened: bool = False) -> Iterator[T]:
        return map_in_order(self._on_chunks(work, unscreened), self._chunks(original=False))

    def map_beside_input(self, work: Callable[[Block], T]) -> Iterator[tuple[pl.DataFrame | None, T]]:
        """One pass that yields each chunk's columns as stored, and its result."""
        run = self._on_chunks(work, False)
        return map_in_order(lambda chunk: (chunk.original, run(chunk)), self._chunks(original=True))

    def map_merge(
        self, work: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, unscreened: bool = False
    ) -> T | None:
        run = self._on_chunks(work, unscreened)
        return self.table.map_merge(self.reader.request, self.reader.options.chunk_rows, run, merge)

    def check_rereadable(self, job: str) -> None:
        self.table.check_rereadable(job)

    def count_rows_first(self) -> None:
        self.table.count_rows_first()


def _encode(reader: ColumnReader, encoder: Encoder, chunk: Chunk, unscreened: bool) -> Block:
    return encoder.block(reader.read(chunk, unscreened), chunk.start)


def bind(formula: Formula, table: Table, roles: Roles, options: ReadOptions) -> TableRows:
    """Rows for a new model: settle what each column holds, and learn the constants of `center`, `scale` and `poly`."""
    factors = {factor: None for term in formula.terms for factor in term}
    uses = {factor.node.name: "labels" for factor in factors if factor.categorical}
    bare = [factor for factor in factors if factor.node.op == "column" and not (factor.categorical or factor.degree)]
    uses |= {factor.node.name: "either" for factor in bare}
    computed = [formula.response, *(factor for factor in factors if factor.degree or factor.node.op != "column")]
    uses |= {name: "values" for factor in computed for name in factor.node.variables()}
    variables = {name: infer(table, name, options, use) for name, use in uses.items()}
    textual = {f for f in bare if (one := variables[f.node.name]).kind == "text" or one.categories is not None}
    numeric = [formula.response, *(factor for factor in factors if not (factor.categorical or factor in textual))]
    if learning := [factor for factor in numeric if needs_rows(factor)]:
        table.check_rereadable(quote(learning[0].name))
    as_numbers = {name: variables[name] for factor in numeric for name in factor.node.variables()}
    as_labels = {f.node.name: variables[f.node.name] for f in factors if f.categorical or f in textual}
    reader = _reader(table, as_numbers, as_labels, roles, options, {})
    bases = learn(numeric, partial(_measure, table, reader))
    response, *operands = (
        Operand(factor.name, tuple(factor.node.variables()), bases.get(factor), factor.ref)
        for factor in (formula.response, *factors)
    )
    number = {factor: k for k, factor in enumerate(factors)}
    terms = tuple(tuple(number[factor] for factor in term) for term in formula.terms)
    parts = (*variables.values(),), response, (*operands,), terms
    spec = ModelSpec(formula.text, formula.intercept, *parts, bool(learning), tuple(options.na), options.letter_case)
    return TableRows(table, reader, spec, roles)


def rebind(
    design: Design, table: Table, roles: Roles, options: ReadOptions, *, adding: bool, unseen_is_missing: bool
) -> TableRows:
    """Other rows for a fitted model. If `adding`, their levels are left open, so that a pass can add to them."""
    spec = design.by_name
    operands = [*[spec.response] * roles.has_response, *spec.operands]
    uses = dict.fromkeys(spec.factors.values(), "labels")
    uses |= (numeric := {name: "values" for operand in operands if operand.basis for name in operand.variables})
    found = {name: infer(table, name, options, use, spec.variable[name]) for name, use in uses.items()}
    as_numbers, as_labels = ({name: found[name] for name in names} for names in (numeric, spec.factors.values()))
    reader = _reader(table, as_numbers, as_labels, roles, options, _known_levels(design, options, adding=adding))
    if not (adding and (design.spec or options.na)):
        return TableRows(table, reader, spec, roles, design, unseen_is_missing)
    variables = tuple(_extended(one, found.get(one.name, one)) for one in spec.variables)
    spec = replace(spec, variables=variables, na=tuple(options.na), letter_case=options.letter_case)
    return TableRows(table, reader, spec, roles)


def _extended(fitted: Variable, found: Variable) -> Variable:
    """What a model knows of a variable once it has more rows."""
    categories = fitted.categories
    if categories and found.categories:
        known = [level for level in found.categories if level in categories]
        agrees = tuple(known) == categories
        categories = found.categories if agrees else tuple(dict.fromkeys([*categories, *found.categories]))
    spelling = "padded" if found.spelling == "padded" and fitted.spelling != "typed" else fitted.spelling
    return replace(fitted, categories=categories, spelling=spelling, date_order=fitted.date_order or found.date_order)


def _known_levels(design: Design, options: ReadOptions, *, adding: bool) -> dict[str, KnownLevels]:
    spec = design.by_name
    return {
        name: KnownLevels(design.levels[f], spec.variable[name], options.letter_case == "ignore", adding=adding)
        for f, name in spec.factors.items()
    }


def _reader(
    table: Table,
    numeric: Mapping[str, Variable],
    labelled: Mapping[str, Variable],
    roles: Roles,
    options: ReadOptions,
    known: Mapping[str, KnownLevels],
) -> ColumnReader:
    ids = {name: infer(table, name, options, "labels") for name in roles.ids.values()}
    weights = None if roles.weights is None else infer(table, roles.weights, options, "values")
    if weights and weights.kind != "number":
        raise DataError(f"The weights {quote(weights.name)} hold {HOLDS[weights.kind]}. Convert them to numbers.")
    request = {one.name: one.is_plain(table.notation.decimal) for one in (*numeric.values(), *filter(None, [weights]))}
    request |= dict.fromkeys([*labelled, *ids], False)
    return ColumnReader(options, numeric, labelled, ids, weights, known, request)


def _measure(table: Table, reader: ColumnReader, nodes: list[Node]) -> list[Variation]:
    def prepare(chunk: Chunk, _unscreened: bool) -> Block:
        values = reader.read(chunk)
        return Block(values.columns(values.evaluate(nodes)), None, 0, None, chunk.start, values.counts)

    work = on_blocks(prepare, Block.moments, False)
    moments: Moments | None = table.map_merge(reader.request, reader.options.chunk_rows, work, operator.add)
    if moments is None or not moments.n_obs:
        raise DataError("No row has all the values that the formula uses.")
    columns = zip(moments.mean.tolist(), np.diag(moments.cross).tolist(), strict=True)
    return [Variation(moments.n_obs, mean, squares) for mean, squares in columns]


def _float32_slots(table: Table, spec: ModelSpec) -> frozenset[int]:
    """Float32 columns that enter as they are. Where one is also transformed, its noise cancels between the two."""
    nodes = [(number, slot.node) for slot, number in spec.slots.items() if slot.node]
    transformed = {name for _, node in nodes if node.op != "column" for name in node.variables()}
    plain = ((number, node.name) for number, node in nodes if node.op == "column" and node.name not in transformed)
    return frozenset(number for number, name in plain if table.storage(name).dtype == pl.Float32)
