"""Blocks from a table and a formula."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import polars as pl

from lineal.data.encoder import Encoder
from lineal.data.reader import ColumnReader, Values
from lineal.data.rows import Roles, Rows, on_blocks
from lineal.formula import Design, ModelSpec
from lineal.kernels import Mask, map_in_order
from lineal.moments import Block
from lineal.sources import Chunk, ReadOptions, Table
from lineal.sources.labels import KnownLevels
from lineal.sources.spool import releasing_queries

T = TypeVar("T")

_DENSE_CELLS = 1 << 21


class TableRows(Rows):
    """The rows of a table, encoded for a model."""

    spec: ModelSpec
    _steps: tuple[Callable[[Block], Block], ...] = ()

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
        self.weights, self.ids, self.height = roles.weights, tuple(dict.fromkeys(roles.ids.values())), table.height
        self.n_responses, self.float32 = len(spec.response.nodes) * roles.has_response, _float32_slots(table, spec)
        self._encoder = Encoder(spec, design, roles, unseen_is_missing)

    @property
    def id_labels(self) -> Sequence[Any]:
        known = {name: levels.columns[0] for name, levels in self.reader.listed.items()} or self.reader.coded
        return [known[name].labels for name in self.ids] if known else ()

    def coded(self, design: Design, unseen_is_missing: bool = False) -> TableRows:
        reader = replace(self.reader, known=known_levels(design, self.reader.options, adding=True))
        return self if self.design else TableRows(self.table, reader, self.spec, self._roles, design, unseen_is_missing)

    def transformed(self, *steps: Callable[[Block], Block]) -> TableRows:
        """The same rows, whose blocks go through these steps. Chunks stay small if that makes sparse columns dense."""
        rows = self.in_chunks_of(max(_DENSE_CELLS // (self.least_width + 8), 512) if self.spec.factors else None)
        rows._steps = (*self._steps, *steps)
        return rows

    def in_chunks_of(self, most: int | None) -> TableRows:
        rows, options = copy.copy(self), self.reader.options
        rows.reader = replace(self.reader, options=replace(options, chunk_rows=options.chunk_rows or most))
        return rows

    def _on_chunks(self, work: Callable[[Block], T], unscreened: bool) -> Callable[[Chunk], T]:
        return on_blocks(
            partial(_encode, self.reader, self._encoder, self._steps), work, unscreened and self._encoder.shows_gaps
        )

    def _chunks(self, original: bool) -> Iterator[Chunk]:
        chunks = self.table.chunks(self.reader.request, self.reader.options.chunk_rows, original=original)
        return self.table.watched(chunks)

    def map(self, work: Callable[[Block], T], *, unscreened: bool = False) -> Iterator[T]:
        with releasing_queries():
            yield from map_in_order(self._on_chunks(work, unscreened), self._chunks(original=False))

    def map_beside_input(self, work: Callable[[Block], T]) -> Iterator[tuple[pl.DataFrame | None, Mask | None, T]]:
        """One pass that yields each chunk's columns as stored, which of its rows meet any `where`, and its result."""
        run, where = self._on_chunks(work, False), self.reader.where

        def beside(chunk: Chunk) -> tuple[pl.DataFrame | None, Mask | None, T]:
            return chunk.original, where.compute(chunk)[where.nodes[0]] == 1 if where else None, run(chunk)

        return map_in_order(beside, self._chunks(original=True))

    def map_merge(
        self, work: Callable[[Block], T], merge: Callable[[T, T], T] = operator.add, *, unscreened: bool = False
    ) -> T | None:
        run = self._on_chunks(work, unscreened)
        return self.table.map_merge(self.reader.request, self.reader.options.chunk_rows, run, merge)

    def merge_values(self, work: Callable[[Values], T], merge: Callable[[T, T], T]) -> T | None:
        """As `map_merge`, for work on the variables themselves. Their usable rows are those that a block would have."""
        reader, encoder = self.reader, self._encoder

        def run(chunk: Chunk) -> T:
            encoder.evaluate(values := reader.read(chunk))
            return work(values)

        return self.table.map_merge(reader.request, reader.options.chunk_rows, run, merge)

    def check_rereadable(self, job: str) -> None:
        self.table.check_rereadable(job)

    def count_rows_first(self) -> None:
        self.table.count_rows_first()


def _encode(
    reader: ColumnReader, encoder: Encoder, steps: Sequence[Callable[[Block], Block]], chunk: Chunk, unscreened: bool
) -> Block:
    block = encoder.block(reader.read(chunk, unscreened), chunk.start)
    for step in steps:
        block = step(block)
    return block


def known_levels(design: Design, options: ReadOptions, *, adding: bool) -> dict[str, KnownLevels]:
    spec = design.by_name
    return {
        name: KnownLevels(design.levels[f], spec.variable[name], options.letter_case == "ignore", adding=adding)
        for f, name in spec.factors.items()
    }


def _float32_slots(table: Table, spec: ModelSpec) -> frozenset[int]:
    """Float32 columns that enter as they are. Where one is also transformed, its noise cancels between the two."""
    nodes = [(number, slot.node) for slot, number in spec.slots.items() if slot.node]
    transformed = {name for _, node in nodes if node.op != "column" for name in node.variables()}
    plain = ((number, node.name) for number, node in nodes if node.op == "column" and node.name not in transformed)
    return frozenset(number for number, name in plain if table.storage(name).dtype == pl.Float32)
