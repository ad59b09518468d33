"""The pass for many fits: `ManyStatistics` of each group, and of each set of responses that have the same rows.

A block is summed where it is read if its groups are long. Otherwise its sums would be larger than its rows, so the
rows wait, and are added straight to the total.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from lineal.data.faults import FaultyBlock, groups_by_response
from lineal.data.levels import check_levels
from lineal.data.passes import column_noise
from lineal.data.rows import EXCLUDED, Rows
from lineal.errors import DataError, LimitError, count
from lineal.formula import ModelSpec, Variable
from lineal.formula.effects import AbsorbedFactor
from lineal.kernels import Ints, Mask
from lineal.limits import MAX_COLUMNS, MAX_GROUP_CELLS, MAX_LEVELS
from lineal.moments import Block, Labels, NotFiniteError, Precision, Statistics
from lineal.moments.labels import Levels, recoded
from lineal.moments.long_groups import responses_of, sum_around_gaps, sum_long_groups, with_responses
from lineal.moments.many import ManyMoments
from lineal.moments.moments import TOO_LARGE

Responses: TypeAlias = tuple[int, ...]
USABLE, DROPPED = "(usable)", "(dropped)"
"""Tallies beside those of `Block.causes`: with several responses the rows that have some, and the rows that do not."""

_WHOLE = np.zeros(1, np.int64)
_LONG_ROWS = 24
_ALONE_CELLS, _ALONE_WIDTH = 300_000, 8
"""A group with this many products, in this many columns, is summed as a single fit's rows are."""


class _Waiting(NamedTuple):
    block: Block
    codes: Ints


S = TypeVar("S", bound=ManyMoments | _Waiting, covariant=True)


@dataclass(eq=False)
class ManyStatistics(Generic[S]):
    """All that one pass keeps of the rows."""

    groups: Levels
    header: Statistics
    """The columns, their noise, the levels and the counts of all the rows, with no moments."""
    batches: Mapping[Responses, S]
    tallies: dict[str, Ints]
    """For each group, the rows that were dropped for each cause."""
    faults: dict[tuple[int, int], str] = field(default_factory=dict)
    """For each group and response that has a fault, the error for the first."""

    def reorder(self: ManyStatistics[ManyMoments], order: Ints) -> None:
        """Keep these groups, in this order."""
        if not np.array_equal(order, np.arange(len(self.groups))):
            self.groups = self.groups.take(order)
            self.tallies = {cause: rows[order] for cause, rows in self.tallies.items()}
            if self.faults:
                places = dict(zip(order.tolist(), range(len(order)), strict=True))
                self.faults = {(places[group], k): text for (group, k), text in self.faults.items()}
            for moments in self.batches.values():
                moments.reorder(order)


Part: TypeAlias = ManyStatistics[ManyMoments | _Waiting]


@dataclass(frozen=True)
class Grouping:
    """Which ids of a block give its groups."""

    places: Sequence[int]
    variables: Sequence[Variable] = ()
    matches: Mapping[int, Callable[[Labels], Labels]] = field(default_factory=dict)
    """For those that a fit may have spelt otherwise, what gives its spelling."""

    @staticmethod
    def of(
        rows: Rows, names: Sequence[str], fitted: Sequence[tuple[Variable, Labels]] = (), adding: bool = False
    ) -> Grouping:
        """By the ids with these names. `fitted` has the variable and the labels that each had in a fit."""
        places, reader = [rows.ids.index(name) for name in names], getattr(rows, "reader", None)
        if reader is None or not fitted:
            found = [reader.ids[name] if reader else Variable(name, "number") for name in names]
            return Grouping(places, [one for one, _ in fitted] or found)
        from lineal.data.absorbed import with_fitted_levels
        from lineal.data.binding import extended

        variables = {name: one for name, (one, _) in zip(names, fitted, strict=True)}
        factor = AbsorbedFactor(tuple(names), Levels(tuple(labels for _, labels in fitted)), 0)
        matches = with_fitted_levels(reader, [factor], variables, adding).matches
        found = [extended(one, reader.ids[name]) for name, one in variables.items()]
        return Grouping(places, found, {rows.ids.index(name): match for name, match in matches.items()})

    def ids(self, ids: Sequence[Labels], height: int) -> list[Labels]:
        """Those columns. Without any, all rows are in one group."""
        found = [_distinct(self.matches[k](ids[k])) if k in self.matches else ids[k] for k in self.places]
        return found or [Labels(_WHOLE, np.zeros(height, np.int64))]

    def find(self, groups: Levels, block: Block) -> Ints:
        """The group of each usable row, or -1."""
        return groups.find(self.ids(block.ids, block.height))


def _distinct(column: Labels) -> Labels:
    labels, codes = Labels.of(column.labels)
    return Labels(labels, recoded(column.codes, codes))


def _gaps(block: Block) -> Mask:
    """For each response, the usable rows that lack it. It has no columns if none can."""
    if block.n_responses > 1 and block.causes and block.height:
        parts = responses_of(block).parts
        gaps = np.ascontiguousarray(np.isnan(parts[0]).T) if len(parts) == 1 else np.array(list(map(np.isnan, parts)))
        return gaps.take(block.dense.rows, axis=1) if len(block.dense.rows) else gaps
    return np.zeros((block.n_responses, 0), bool)


def _alike(gaps: Mask) -> list[Responses]:
    """The sets of responses that have the same rows."""
    if not gaps.size:
        return [tuple(range(len(gaps)))]
    sets: dict[bytes, list[int]] = {}
    for k, row in enumerate(np.packbits(gaps, axis=1)):
        sets.setdefault(row.tobytes(), []).append(k)
    return list(map(tuple, sets.values()))


def _own_rows(block: Block, codes: Ints, which: Responses, gaps: Mask) -> tuple[Block, Ints]:
    own = with_responses(block, which)
    return (own.take(rows := np.flatnonzero(~gaps[which[0]])), codes[rows]) if gaps[which[0]].any() else (own, codes)


def by_responses(block: Block, codes: Ints, sets: Sequence[Responses]) -> Iterator[tuple[Responses, Block, Ints]]:
    """Each set of responses that have the same rows, with a block of them and its rows' groups."""
    gaps = _gaps(block)
    return ((which, *_own_rows(block, codes, which, gaps)) for which in sets)


@dataclass(frozen=True)
class _Summing:
    """The work on a block, which can travel to a worker."""

    grouping: Grouping
    precision: Precision
    spec: ModelSpec | None
    """Where levels are being discovered."""
    float32: frozenset[int]
    slots: Sequence[int] | None
    only: tuple[Levels, Sequence[Responses]] | None
    """The groups and the sets of responses, in a pass that sums some again."""

    def __call__(self, block: Block) -> list[Part]:
        if self.spec:
            check_levels(self.spec, block.columns, MAX_LEVELS, MAX_COLUMNS)
        noise = column_noise(with_responses(block, [0]), self.float32, self.slots)
        header = Statistics({}, noise, block.counts, 1, block.columns, block.levels)
        tallies, faults = dict[str, Ints](), dict[tuple[int, int], str]()
        if self.only:
            codes = self.grouping.find(groups := self.only[0], block)
            block, codes = block.take(rows := np.flatnonzero(codes >= 0)), codes[rows]
        else:
            groups, codes, tallies = self._tally(block)
            faults = block.first_faults(codes) if isinstance(block, FaultyBlock) else faults
            codes = codes if block.kept is None else codes[block.kept]
        gaps = _gaps(block)
        sets = self.only[1] if self.only else _alike(gaps)
        at_once = len(groups) == 1 and len(sets) > 1 and self.precision == "plain"
        batches = {
            which: found or self._reduce(*_own_rows(block, codes, which, gaps), len(groups))
            for which, found in zip(
                sets, sum_around_gaps(block, sets, gaps) if at_once else [None] * len(sets), strict=True
            )
        }
        return [ManyStatistics(groups, header, batches, tallies, faults)]

    def _tally(self, block: Block) -> tuple[Levels, Ints, dict[str, Ints]]:
        """The groups of the input rows, that of each such row or -1, and the tallies."""
        ids, causes = self.grouping.ids(block.input_ids, block.counts.n_rows), dict(block.causes)
        if block.kept is None:
            groups, codes = Levels.of(ids)
        else:
            grouped = functools.reduce(np.logical_and, (one.codes >= 0 for one in ids))
            grouped[causes.pop(EXCLUDED, _WHOLE[:0])] = False
            codes = np.full(len(grouped), -1)
            groups, codes[grouped] = Levels.of([one.take(np.flatnonzero(grouped)) for one in ids])
            grouped[block.kept] = False
            causes[DROPPED] = np.flatnonzero(grouped)
        tallies = {cause: np.bincount(codes[rows] + 1, minlength=len(groups) + 1)[1:] for cause, rows in causes.items()}
        if block.n_responses > 1:
            tallies[USABLE] = np.bincount(codes if block.kept is None else codes[block.kept], minlength=len(groups))
        return groups, codes, {cause: rows for cause, rows in tallies.items() if rows.any()}

    def _reduce(self, block: Block, codes: Ints, size: int) -> ManyMoments | _Waiting:
        width, precise = block.dense.width + (block.sparse.width if block.sparse else 0), self.precision != "plain"
        if size == 1 or (width >= _ALONE_WIDTH and block.height * width * block.width >= 2 * _ALONE_CELLS * size):
            found = sum_long_groups(block, codes, size, self.precision)
        elif block.height >= _LONG_ROWS * size:
            found = ManyMoments.empty(size, block.width + 1, block.n_responses, precise=precise)
            found.add_rows(block, codes)
        else:
            return _Waiting(_to_keep(block, precise), codes)
        if not (np.isfinite(found.hi).all() and np.isfinite(found.lo).all()):
            raise NotFiniteError
        return found


def _to_keep(block: Block, precise: bool) -> Block:
    """A block that is known to be finite, without what summing does not need."""
    if not block.causes:
        dense = block.dense.parts if block.kept is None else [block.dense.to_array()]
        parts = *dense, block.weights, block.sparse.values if block.sparse else None
        if not all(np.isfinite(part).all() for part in parts if part is not None):
            raise NotFiniteError
    remainders = dict(block.remainders()).copy if block.remainders and precise else None
    return replace(block, remainders=remainders, ids=(), input_ids=(), causes={}, offset=None)


def sum_by_group(
    rows: Rows,
    grouping: Grouping,
    precision: Precision,
    earlier: ManyStatistics[ManyMoments] | None = None,
    only: tuple[Levels, Sequence[Responses]] | None = None,
) -> ManyStatistics[ManyMoments] | None:
    """One pass, whose rows are added to a copy of any `earlier` statistics. None if there are no rows at all."""
    spec, design, precise = rows.spec if rows.design is None else None, rows.design, precision != "plain"
    spec = spec if spec and spec.factors else None
    slots = [slot for slot, _ in design.cells] if design and design.spec and rows.float32 else None
    work = _Summing(grouping, precision, spec, rows.float32, slots, only)
    parts = rows.map_merge(work, partial(_merge, spec, precise), unscreened=True) or []
    if earlier:
        copies = {which: replace(_select(one, which, which), precise=True) for which, one in earlier.batches.items()}
        tallies = {cause: counted.copy() for cause, counted in earlier.tallies.items()}
        parts = [replace(earlier, batches=copies, tallies=tallies), *parts]
    if not parts:
        return None
    total = _pool(spec, precise, parts)
    for moments in total.batches.values():
        moments.settle()
        if not math.isfinite(moments.hi.max(initial=0.0)):
            raise DataError(TOO_LARGE)
    return total


def _merge(spec: ModelSpec | None, precise: bool, left: list[Part], right: list[Part]) -> list[Part]:
    """Parts wait until they are worth a new index of the groups, which keeps time and memory linear."""
    first, *rest = parts = left + right
    waiting = sum(
        len(part.groups) if isinstance(one, ManyMoments) else len(one.codes)
        for part in rest
        for one in part.batches.values()
    )
    return [_pool(spec, precise, parts)] if 2 * waiting >= len(first.groups) else parts


def _pool(spec: ModelSpec | None, precise: bool, parts: Sequence[Part]) -> ManyStatistics[ManyMoments]:
    """The sum of the parts, in the arrays of the first."""
    header = functools.reduce(Statistics.__add__, (part.header for part in parts))
    if spec:
        check_levels(spec, header.columns, MAX_LEVELS, MAX_COLUMNS)
    groups, places = _all_groups([part.groups for part in parts])
    sets = common_sets([list(part.batches) for part in parts])
    _check_size(len(groups), header.width + 1, sets)
    total = ManyStatistics[ManyMoments](groups, header, batches := {}, {})
    for part, at in zip(parts, places, strict=True):
        columns, holder = _places(part.header, header), {k: which for which in part.batches for k in which}
        for which in sets:
            source = part.batches[has := holder[which[0]]]
            if isinstance(source, ManyMoments):
                source = source if columns is None and has == which else _select(source, has, which, columns)
                if which not in batches:
                    batches[which] = source
                    source.grow(len(groups))
                else:
                    batches[which].add_sums(np.arange(len(part.groups)) if at is None else at, source)
                continue
            if which not in batches:
                batches[which] = ManyMoments.empty(len(groups), header.width + 1, len(which), precise=precise)
            block = with_responses(source.block, np.searchsorted(has, which).tolist())
            batches[which].add_rows(block, source.codes if at is None else at[source.codes], columns)
        for cause, rows in part.tallies.items():
            counted = total.tallies.setdefault(cause, np.zeros(len(groups), np.int64))
            counted[slice(len(rows)) if at is None else at] += rows
        for (group, k), text in part.faults.items():
            total.faults.setdefault((group if at is None else int(at[group]), k), text)
    return total


def _check_size(size: int, p: int, sets: Sequence[Responses]) -> None:
    if (cells := size * sum(p * (p + 1) // 2 + len(which) * (p + 1) for which in sets)) > MAX_GROUP_CELLS:
        raise LimitError(
            f"{count(size, 'group')} of {p:,} columns need {cells:,} sums; the limit is {MAX_GROUP_CELLS:,}. "
            "Use fewer columns, levels or responses, or fit some of the groups at a time with `where`."
        )


def _all_groups(parts: Sequence[Levels]) -> tuple[Levels, list[Ints | None]]:
    """The groups of the first part and then any new ones, and the place of each part's among them; None if the same."""
    first = parts[0]
    places = [None if _same(first, part) else first.find(part.columns) for part in parts]
    new = [(part, at, np.flatnonzero(at < 0)) for part, at in zip(parts, places, strict=True) if at is not None]
    if not any(len(unknown) for *_, unknown in new):
        return first, places
    pieces = [first, *(part.take(unknown).compact() for part, _, unknown in new)]
    columns = [Labels.joined(column) for column in zip(*(one.columns for one in pieces), strict=True)]
    fresh, codes = Levels.of([one.take(slice(len(first), None)) for one in columns])
    used, codes = Labels.of(codes)
    done = 0
    for _, at, unknown in new:
        at[unknown], done = len(first) + codes[done : done + len(unknown)], done + len(unknown)
    both = zip(columns, fresh.take(used).columns, strict=True)
    return Levels(tuple(Labels(old.labels, np.append(old.codes[: len(first)], one.codes)) for old, one in both)), places


def _same(a: Levels, b: Levels) -> bool:
    pairs = zip(a.columns, b.columns, strict=True)
    return a is b or all(x.labels is y.labels and np.array_equal(x.codes, y.codes) for x, y in pairs)


def common_sets(partitions: Sequence[Sequence[Responses]]) -> list[Responses]:
    """The largest sets of responses that each of these partitions keeps together."""
    if all(one == partitions[0] for one in partitions):
        return list(partitions[0])
    holders = [{k: which[0] for which in one for k in which} for one in partitions]
    sets: dict[tuple[int, ...], list[int]] = {}
    for k in sorted(holders[0]):
        sets.setdefault(tuple(holder[k] for holder in holders), []).append(k)
    return list(map(tuple, sets.values()))


def _places(have: Statistics, wanted: Statistics) -> Ints | None:
    if tuple(have.columns) == tuple(wanted.columns) or (have.width and not have.columns):
        return None
    return places_of(have.columns, wanted.columns)


def places_of(have: Sequence[object], wanted: Sequence[object]) -> Ints:
    """Where each wanted column is, or -1."""
    where = {name: k for k, name in enumerate(have)}
    return np.array([where.get(name, -1) for name in wanted], np.int64)


def _select(moments: ManyMoments, has: Responses, which: Responses, columns: Ints | None = None) -> ManyMoments:
    return moments.select(np.arange(moments.p - 1) if columns is None else columns, np.searchsorted(has, which))


def clear_faulty(total: ManyStatistics[ManyMoments]) -> None:
    """Empty the sums of each fit that has a fault. Responses that differ in these no longer share a batch."""
    if not total.faults:
        return
    faulty, batches = groups_by_response(total.faults), {}
    for has, moments in total.batches.items():
        sets: dict[tuple[int, ...], list[int]] = {}
        for k in has:
            sets.setdefault(tuple(faulty.get(k, ())), []).append(k)
        for at, which in sets.items():
            own = batches[tuple(which)] = moments if len(sets) == 1 else _select(moments, has, tuple(which))
            own.put(np.array(at, np.int64), ManyMoments.empty(len(at), own.p, len(which), precise=own.precise))
    total.batches = batches


def sum_again(
    rows: Rows, grouping: Grouping, total: ManyStatistics[ManyMoments], coarse: Mapping[Responses, Mask]
) -> None:
    """Replace float64 sums by extended ones, in one pass, where `coarse` marks a group and a response."""
    at = np.flatnonzero(np.any([marks.any(axis=1) for marks in coarse.values()], axis=0))
    batches, wanted = {}, []
    for has, moments in total.batches.items():
        again = coarse[has].any(axis=0)
        for which in (tuple(np.compress(side, has).tolist()) for side in (again, ~again) if side.any()):
            batches[which] = moments if which == has else _select(moments, has, which)
        wanted += [tuple(np.compress(again, has).tolist())] * bool(again.any())
    found = sum_by_group(rows, grouping, "extended", only=(total.groups.take(at), wanted))
    assert found is not None
    for which, moments in found.batches.items():
        batches[which].put(at, _select(moments, which, which, _places(found.header, total.header)))
    total.batches = batches
    clear_faulty(total)
