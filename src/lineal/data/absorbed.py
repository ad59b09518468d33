"""The levels of absorbed factors: which the usable rows have, and which are left once singletons are dropped."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from lineal.data.reader import ColumnReader, Values
from lineal.data.rows import check_usable
from lineal.errors import DataError, count, quote
from lineal.formula import Variable
from lineal.formula.effects import AbsorbedFactor
from lineal.kernels import Ints, map_in_order
from lineal.moments import Labels, RowCounts
from lineal.moments.labels import Ids, Levels, as_text
from lineal.sources import Table
from lineal.sources.codes import levels_of_codes
from lineal.sources.held import held
from lineal.sources.ids import as_levels, shown, sorting, to_ids
from lineal.sources.labels import KnownLevels

T = TypeVar("T")

_PENDING_ROWS = 1 << 19


def with_coded_ids(table: Table, reader: ColumnReader) -> ColumnReader:
    """The reader with the ids of a table in memory read once, for all passes."""
    if not (table.height and reader.ids) or reader.coded:
        return reader
    chunks = list(table.chunks(dict.fromkeys(reader.ids, False), table.height))

    def code(name: str) -> Labels:
        return Labels.joined([to_ids(chunk.frame[name], reader.ids[name], reader.options) for chunk in chunks])

    run = map_in_order if table.height > 50_000 else map
    return replace(reader, coded=dict(zip(reader.ids, run(code, reader.ids), strict=True)))


@dataclass
class Tally:
    """How many rows have each combination of some ids. Rows wait until they outnumber the levels that are counted."""

    waiting: list[Sequence[Labels]]
    counted: tuple[tuple[Levels, Ints], ...] = ()

    def __add__(self, other: Tally) -> Tally:
        both = Tally(self.waiting + other.waiting, self.counted + other.counted)
        rows = sum(len(ids[0].codes) for ids in both.waiting) * (not both._is_of_one_table())
        if len(both.counted) > 1 or rows > _PENDING_ROWS + sum(len(levels) for levels, _ in both.counted):
            return Tally([], (both.result(),))
        return both

    def _is_of_one_table(self) -> bool:
        """Whether the rows are only views of the codes of a table in memory."""
        return len(self.waiting) > 1 and self.waiting[0][0].labels is self.waiting[-1][0].labels

    def result(self) -> tuple[Levels, Ints]:
        """The levels that some row has, and how many rows each has."""
        pieces = [*(levels.columns for levels, _ in self.counted), *self.waiting]
        levels, codes = Levels.of([Labels.joined(column) for column in zip(*pieces, strict=True)])
        sizes, at = np.bincount(codes, minlength=len(levels)), 0
        for _, before in self.counted:
            sizes[codes[at : at + len(before)]] += before - 1
            at += len(before)
        return (levels, sizes) if sizes.all() else (levels.take(np.flatnonzero(sizes)), sizes[sizes > 0])


def find_absorbed(
    table: Table,
    reader: ColumnReader,
    factors: Sequence[tuple[str, ...]],
    clusters: Iterable[str],
    prepare: Callable[[Values], object] | None = None,
) -> tuple[Table, ColumnReader]:
    """The table, held if it is small, and a reader that gives each row's levels and drops singletons.

    `prepare` drops any rows that the reader alone would not.
    """
    table = held(table, reader.request, reader.options.chunk_rows)
    table.check_rereadable("absorbed effects")
    reader = replace(with_coded_ids(table, reader), absorbed=(), listed={}, is_complete=False)
    clusters = [] if reader.coded else list(clusters)
    wanted = list(dict.fromkeys([*factors, *((name,) for name in clusters)]))

    def tally(values: Values) -> tuple[Any, ...]:
        ids = ([values.usable_labels(values.ids[name]) for name in columns] for columns in wanted)
        return values.counts, *(Tally([columns]) for columns in ids)

    found = _scan(table, reader, prepare, tally, lambda a, b: tuple(map(operator.add, a, b)))
    check_usable(found and found[0])
    counts, *tallies = found
    levels, sizes = zip(*(map_in_order if counts.n_rows > 50_000 else map)(Tally.result, tallies), strict=True)
    listed = {name: levels[wanted.index((name,))].compact() for name in clusters}
    levels, sizes = levels[: len(factors)], sizes[: len(factors)]
    absorbed = [AbsorbedFactor(columns, one, len(one)) for columns, one in zip(factors, levels, strict=True)]
    if any((one == 1).any() for one in sizes):
        partners = None
        if len(factors) > 1:
            work = partial(_Partners.of, tuple(map(len, levels)))
            partners = _scan(table, replace(reader, absorbed=absorbed), prepare, work, operator.add).total()
        absorbed = _without_singletons(absorbed, sizes, partners, counts)
    is_complete = table.height == counts.n_used and all(one.size == len(one.levels) for one in absorbed)
    return table, replace(reader, absorbed=absorbed, listed=listed, is_complete=is_complete)


def _scan(
    table: Table,
    reader: ColumnReader,
    prepare: Callable[[Values], object] | None,
    work: Callable[[Values], T],
    merge: Callable[[T, T], T],
) -> Any:
    def run(chunk: Any) -> T:
        values = reader.read(chunk)
        if prepare:
            prepare(values)
        return work(values)

    return table.map_merge(reader.request, reader.options.chunk_rows, run, merge)


@dataclass
class _Partners:
    """For each level, the sum of its rows' levels in each factor. Once it has one row left, that names the row."""

    sizes: tuple[int, ...]
    waiting: list[Sequence[Ints]]
    sums: list[Ints] | None = None

    @staticmethod
    def of(sizes: tuple[int, ...], values: Values) -> _Partners:
        return _Partners(sizes, [list(map(values.usable, values.absorbed))])

    def __add__(self, other: _Partners) -> _Partners:
        sums = list(map(np.add, self.sums, other.sums)) if self.sums and other.sums else self.sums or other.sums
        both = _Partners(self.sizes, self.waiting + other.waiting, sums)
        if sum(len(codes[0]) for codes in both.waiting) > _PENDING_ROWS + sum(self.sizes):
            return _Partners(self.sizes, [], both.total())
        return both

    def total(self) -> list[Ints]:
        sums = [np.zeros((len(self.sizes), size), np.int64) for size in self.sizes]
        for rows in self.waiting:
            _add_partners(sums, rows, 1)
        return list(map(np.add, sums, self.sums)) if self.sums else sums


def _add_partners(sums: list[Ints], rows: Sequence[Ints], sign: int) -> None:
    for f, own in enumerate(rows):
        for g, other in enumerate(rows):
            if f != g:
                np.add.at(sums[f][g], own, other if sign > 0 else -other)


def _without_singletons(
    factors: list[AbsorbedFactor], sizes: Sequence[Ints], partners: list[Ints] | None, counts: RowCounts
) -> list[AbsorbedFactor]:
    """Drop the rows that are alone in a level, and then those that this leaves alone, until none is."""
    alone = [np.flatnonzero(one == 1) for one in sizes]
    worst = max(range(len(factors)), key=lambda f: len(alone[f]))
    advice = f"{quote(factors[worst].name)} has {count(len(sizes[worst]), 'level')} in {count(counts.n_used, 'row')}"
    while any(map(len, alone)):
        for f, suspects in enumerate(alone):
            levels, alone[f] = np.unique(suspects[sizes[f][suspects] == 1]), suspects[:0]
            rows = [levels if g == f or not partners else partners[f][g, levels] for g in range(len(factors))]
            _add_partners(partners or [], rows, -1)
            for g, codes in enumerate(rows):
                np.subtract.at(sizes[g], codes, 1)
                alone[g] = np.append(alone[g], codes[sizes[g][codes] == 1])
    if not sizes[0].any():
        raise DataError(
            f"Every row is alone in a level of an absorbed factor, or is once the others are dropped: {advice}. "
            "Absorb coarser factors, or fewer. A measured column goes before the `|`."
        )
    orders = (np.argsort(one == 0, kind="stable") for one in sizes)
    return [
        AbsorbedFactor(factor.columns, factor.levels.take(order), int(np.count_nonzero(left)))
        for factor, order, left in zip(factors, orders, sizes, strict=True)
    ]


def level_table(factor: AbsorbedFactor, variables: Mapping[str, Variable]) -> tuple[pl.DataFrame, Ints]:
    """The levels that the fit has, with a column for each of the factor's, and the order that sorts them."""
    own, columns = [variables[name] for name in factor.columns], factor.levels.take(np.arange(factor.size)).compact()
    table = pl.DataFrame(
        [shown(ids.labels, one).gather(ids.codes) for ids, one in zip(columns.columns, own, strict=True)]
    )
    return table, sorting(table, own).to_numpy().astype(np.int64)


def with_fitted_levels(
    reader: ColumnReader, factors: Sequence[AbsorbedFactor], fitted: Mapping[str, Variable], adding: bool = False
) -> ColumnReader:
    """The reader of new rows for a model with these factors. Labels match by value, as those of a predictor do."""
    matches: dict[str, Callable[[Labels], Labels]] = {}
    for factor in factors:
        for name, column in zip(factor.columns, factor.levels.columns, strict=True):
            own, new = fitted[name], reader.ids[name]
            if (
                own.kind != new.kind
                or "padded" in (own.spelling, new.spelling)
                or own.zoned != new.zoned
                or own.value_labels
            ):
                matches[name] = _Respelling(column.labels, own, new, adding)
    return replace(reader, absorbed=factors, matches=matches)


@dataclass
class _Respelling:
    """Gives a column of ids the spelling that a fit had."""

    known: Ids
    fitted: Variable
    source: Variable
    adding: bool

    @cached_property
    def _levels(self) -> KnownLevels:
        levels = [one for one in as_levels(self.known, self.fitted.kind) if one is not None]
        return KnownLevels(levels, self.fitted, False, adding=self.adding)

    def __call__(self, column: Labels) -> Labels:
        used, codes = Labels.of(column.codes)
        ids = column.labels[used[used >= 0]]
        labels, texts = as_levels(ids, self.fitted.kind), as_text(ids).to_list()
        stored = as_levels(ids, self.source.kind) if self.source.spelling == "typed" else texts
        if not self.source.value_labels and (decoded := levels_of_codes(self.source, self.fitted)):
            stored = labels = [decoded.get(label, label) for label in labels]
        found = (self._levels.match(*pair, self.source) for pair in zip(stored, labels, strict=True))
        spelt = [text if level is None else str(level) for text, level in zip(texts, found, strict=True)]
        return Labels(pl.Series(spelt, dtype=pl.String), codes - int((used < 0).any()))
