"""Rows for a rolling fit: read with their groups and times, unusable ones too, and put in order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lineal.data.conditions import blanked
from lineal.data.encoder import Encoder
from lineal.data.faults import FaultyBlock
from lineal.data.passes import SMALLEST, out_of_range
from lineal.data.rows import Roles
from lineal.data.tabular import TableRows
from lineal.kernels import Floats, Ints, Mask, map_in_order
from lineal.moments import Block, Labels
from lineal.moments.labels import Levels
from lineal.moments.parts import sort_by_key
from lineal.sources import Chunk
from lineal.sources.spool import releasing_queries
from lineal.sources.times import Clock


@dataclass
class Stretch:
    """Some input rows that have a group and a time, in their input order."""

    stop: int
    """How many input rows have been read."""
    positions: Ints
    ids: Sequence[Labels]
    times: NDArray[Any]
    """Empty without an order."""
    columns: Sequence[NDArray[Any]] = ()
    """Those of [X, y], and then perhaps what rounding took from each."""
    weights: Floats | None = None
    """Zero for a row that is not usable. None if all are 1."""
    faulty: Mask | None = None
    """The rows that leave their windows without a fit, if there may be any."""
    first_fault: str = ""

    def take(self, rows: Ints) -> Stretch:
        """These rows only."""
        ids, columns = [one.take(rows) for one in self.ids], [one[rows] for one in self.columns]
        times = self.times[rows] if len(self.times) else self.times
        weights = None if self.weights is None else self.weights[rows]
        faulty = None if self.faulty is None else self.faulty[rows]
        return Stretch(self.stop, self.positions[rows], ids, times, columns, weights, faulty, self.first_fault)

    @staticmethod
    def joined(pieces: Sequence[Stretch]) -> Stretch:
        """The pieces end to end."""
        if len(pieces) == 1:
            return pieces[0]
        ids = [Labels.joined(column) for column in zip(*(one.ids for one in pieces), strict=True)]
        vectors = zip(*([one.positions, one.times, *one.columns] for one in pieces), strict=True)
        (positions, times, *columns), weights = map(np.concatenate, vectors), None
        if any(one.weights is not None for one in pieces):
            weights = np.concatenate([one.all_weights for one in pieces])
        found = Stretch(pieces[-1].stop, positions, ids, times, columns, weights)
        if first := next((one.first_fault for one in pieces if one.first_fault), ""):
            marks = [np.zeros(len(one.positions), bool) if one.faulty is None else one.faulty for one in pieces]
            found.faulty, found.first_fault = np.concatenate(marks), first
        return found

    @property
    def all_weights(self) -> Floats:
        """The weights, even if all are 1."""
        return np.ones(len(self.positions)) if self.weights is None else self.weights

    def by_group(self, within: Ints | None = None) -> tuple[Ints, Ints]:
        """Where each group starts among the rows when sorted by group, and that order. Ties are as in `within`."""
        if not self.ids:
            return np.array([0, len(self.positions)]), np.arange(len(self.positions)) if within is None else within
        levels, groups = Levels.of(self.ids)
        starts, order = sort_by_key(groups if within is None else groups.take(within), len(levels))
        return starts, order if within is None else within.take(order)

    def in_order(self) -> tuple[Ints, Ints, NDArray[Any]]:
        """The same by group and then by time, and the times in that order. Ties keep their input order."""
        starts, order = self.by_group()
        times = self.times.take(order) if len(self.times) else self.times.copy()
        if len(_steps_back(times, starts)):
            order = self.by_group(_stable_order(self.times))[1]
            times = self.times.take(order)
        return starts, order, times


def _stable_order(times: NDArray[Any]) -> Ints:
    if times.dtype.kind == "i" and int(times.max()) - int(low := times.min()) < len(times):
        return sort_by_key(times - low, len(times))[1]
    order = pl.DataFrame({"time": times}).select(pl.arg_sort_by("time", maintain_order=True))
    return order.to_series().to_numpy().astype(np.int64)


def _steps_back(times: NDArray[Any], starts: Ints) -> Ints:
    """The rows that are earlier than the one before them in their group."""
    back = np.zeros(starts[-1] + 1, bool)
    np.less(times[1:], times[:-1], out=back[1 : len(times)])
    back[starts] = False
    return np.flatnonzero(back)


class Beside(NamedTuple):
    """What the results of a chunk's rows need of the input."""

    copied: pl.DataFrame
    offset: Floats | None

    @staticmethod
    def joined(pieces: Sequence[Beside]) -> Beside:
        """The pieces end to end."""
        offsets = [one.offset for one in pieces if one.offset is not None]
        return Beside(pl.concat([one.copied for one in pieces]), np.concatenate(offsets) if offsets else None)

    def after(self, count: int) -> Beside:
        """Without so many rows at the start."""
        return Beside(self.copied.slice(count), None if self.offset is None else self.offset[count:])


class StretchReader:
    """Reads rows whose design is settled. One that lacks only its response or its weight still has its predictors."""

    def __init__(self, rows: TableRows, clock: Clock | None, copied: Sequence[str]) -> None:
        spec, reader = rows.spec, rows.reader
        self.rows, self.clock, self._copied = rows, clock, copied
        self._encoder, self._lenient = (Encoder(spec, rows.design, Roles(None, y), True) for y in (True, False))
        needed = {name: one for name, one in reader.numeric.items() if name in spec.predictors}
        self._of_predictors = replace(reader, numeric=needed, ids={}, weights=None)

    def read(self, at_once: bool) -> Iterator[tuple[Stretch, Beside]]:
        """One pass. A table in memory may be taken `at_once`, so that its columns are not copied."""
        table, reader = self.rows.table, self.rows.reader
        request = {**reader.request, **({self.clock.variable.name: False} if self.clock else {})}
        request |= dict.fromkeys(self._copied, False)
        chunks = table.chunks(request, reader.options.chunk_rows or (table.height if at_once else None))
        with releasing_queries():
            yield from map_in_order(self._read, table.watched(chunks))

    def _read(self, chunk: Chunk) -> tuple[Stretch, Beside]:
        reader, height = self.rows.reader, chunk.frame.height
        values = reader.read(chunk)
        block = self._encoder.block(values)
        inputs = (values.numbers[name] for name in self._of_predictors.numeric)
        columns, offset = self._columns(block, chunk, block.kept is not None and any(np.isinf(x).any() for x in inputs))
        self._refuse_tiny(columns)
        weights = block.weights
        if block.kept is not None:
            weights = np.zeros(height)
            weights[block.kept] = 1.0 if block.weights is None else block.weights
        ids, times, outside = list(values.ids.values()), np.empty(0, np.int64), self._excluded(chunk)
        if self.clock:
            times, missing = self.clock.read(blanked(chunk, outside, ()) if outside.any() else chunk)
            outside = outside if missing is None else outside | missing
        for labels in ids:
            outside |= labels.codes < 0
        stretch = Stretch(
            chunk.start + height, np.arange(chunk.start, chunk.start + height), ids, times, columns, weights
        )
        if isinstance(block, FaultyBlock) and (first := block.first_faults(np.where(outside, -1, 0))):
            stretch.faulty, stretch.first_fault = np.zeros(height, bool), first[0, 0]
            stretch.faulty[np.concatenate([one.rows for one in block.faults[0]])] = True
        copied = pl.DataFrame([chunk.frame[name] for name in self._copied] or None, height=height)
        return stretch.take(np.flatnonzero(~outside)) if outside.any() else stretch, Beside(copied, offset)

    def _refuse_tiny(self, columns: Sequence[NDArray[Any]]) -> None:
        """Squares that vanish would pass for those of a constant column. The first rows clear nearly every one."""
        design = self.rows.design
        assert design is not None
        for name, values in zip([*design.names, design.response], columns, strict=False):
            if not (np.abs(values[:64], dtype=float) >= SMALLEST).any():
                largest = float(np.fmax.reduce(np.abs(values), initial=0.0))
                if 0 < largest < SMALLEST:
                    raise out_of_range(name, largest)

    def _excluded(self, chunk: Chunk) -> Mask:
        where = self.rows.reader.where
        excluded: Mask = where.compute(chunk)[where.nodes[0]] != 1 if where else np.zeros(chunk.frame.height, bool)
        excluded[list(chunk.totals)] = True
        return excluded

    def _columns(self, block: Block, chunk: Chunk, any_infinite: bool) -> tuple[list[NDArray[Any]], Floats | None]:
        """Those of `Stretch`, and the offset. Dense columns have a value in every row, usable or not."""
        columns, offset, spec = list(block.dense.parts), None, self.rows.spec
        if spec.factors or spec.offset or any_infinite:
            x = block if block.kept is None else self._lenient.block(self._of_predictors.read(chunk))
            columns = [*x.spread(x.matrix().T), columns[-1]]
            offset = None if x.offset is None else x.spread(x.offset)
        if block.remainders:
            places = block.predictor_places()[0] - 1
            lost, zeros = {places[k]: one for k, one in block.remainders().items()}, np.zeros(chunk.frame.height)
            columns += [lost.get(place, zeros) for place in range(len(columns))]
        return columns, offset


@dataclass
class Survey:
    """What a first pass finds, so that a second can let go of each row as soon as no window needs it."""

    n_rows: int
    levels: Levels | None
    ends: Ints
    """The position of each group's last row."""
    cuts: dict[int, int]
    """Once so many rows have been read, how many of them no later row ties with."""
    disorder: int | None = None
    """The position of a row that is earlier than the one before it in its group. The rest is then unknown."""

    @staticmethod
    def of(stretches: Iterable[Stretch]) -> Survey:
        """From all the rows."""
        found, stretches = Survey(0, None, np.empty(0, np.int64), {}), iter(stretches)
        batch, last, reach = list[Stretch](), list[Stretch](), dict[int, int]()
        for stretch in stretches:
            batch.append(replace(stretch, columns=(), weights=None))
            found.n_rows = stretch.stop
            if sum(len(one.positions) for one in batch) >= len(found.ends) / 2:
                last, reach[stretch.stop] = found._add([*last, *batch])
                batch = []
            if found.disorder is not None:
                return replace(found, n_rows=max((one.stop for one in stretches), default=found.n_rows))
        if batch:
            last, reach[found.n_rows] = found._add([*last, *batch])
        earliest = found.n_rows
        for stop in reversed(reach):
            found.cuts[stop], earliest = min(stop, earliest), min(earliest, reach[stop])
        if last and last[0].ids:
            found.levels, groups = Levels.of(last[0].ids)
            ends, found.ends = found.ends, np.full(len(found.levels), -1)
            found.ends[groups] = ends
        return found

    def numbered(self, stretch: Stretch) -> Stretch:
        """The rows with the numbers of their groups as ids, which are the same in every stretch."""
        ids = [] if self.levels is None else [Labels(self._numbers, self.levels.find(stretch.ids))]
        return replace(stretch, ids=ids)

    @cached_property
    def _numbers(self) -> Ints:
        return np.arange(len(self.ends))

    def _add(self, pieces: list[Stretch]) -> tuple[list[Stretch], int]:
        """The first row of each group's last period, and the earliest of those so far that a new row ties with."""
        both, known = Stretch.joined(pieces), len(self.ends)
        starts, order = both.by_group()
        lasts, opens = starts[1:][np.diff(starts) > 0] - 1, np.ones(len(order) + 1, bool)
        if len(both.times):
            times = both.times[order]
            if len(back := _steps_back(times, starts)):
                self.disorder = int(both.positions[order[back]].min())
            opens[1:-1] = times[1:] != times[:-1]
            opens[starts] = True
        reach = int(both.positions[order[(order < known) & ~opens[1:]]].min(initial=both.stop))
        self.ends = np.append(self.ends, both.positions[known:])[order[lasts]]
        periods = np.flatnonzero(opens)
        return [both.take(order[periods[np.searchsorted(periods, lasts, "right") - 1]])], reach
