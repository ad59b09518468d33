"""Columns of labels as codes, and the levels that they make, with no Python object for each."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lineal.kernels import Ints, Kernel, jitable
from lineal.kernels.threads import CORES

Ids: TypeAlias = Any
"""The labels of clusters, groups or absorbed levels: an int64 array, or a Polars series of text.

A whole number and its digits as text are one label."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ONE_THREAD_ROWS = 50_000
_SPARSEST_TABLE = 4
"""Integers are looked up directly if their range is at most this many times their number."""


class Labels(NamedTuple):
    """A column of labels: the distinct ones, and each row's index among them, -1 where missing.

    Those of a predictor are a list, and all others are `Ids`.
    """

    labels: Any
    codes: Ints

    @staticmethod
    def of(ids: Ids) -> Labels:
        """The column with these values, none of which is missing."""
        return Labels(*distinct_integers(ids)) if isinstance(ids, np.ndarray) else _distinct_texts(ids)

    def take(self, rows: Ints | slice) -> Labels:
        """These rows only. Labels that they lack stay listed."""
        return Labels(self.labels, self.codes[rows])

    def values(self) -> Ids:
        """Each row's label."""
        return self.labels[self.codes]

    @staticmethod
    def joined(pieces: Sequence[Labels]) -> Labels:
        """Pieces of a column of ids, end to end."""
        first = pieces[0]
        if all(piece.labels is first.labels for piece in pieces):
            return first if len(pieces) == 1 else Labels(first.labels, np.concatenate([one.codes for one in pieces]))
        lists = list({id(piece.labels): piece.labels for piece in pieces}.values())
        labels, codes = Labels.of(_stacked(lists))
        recode = dict(zip(map(id, lists), np.split(codes, np.cumsum(list(map(len, lists)))), strict=False))
        return Labels(labels, np.concatenate([recoded(piece.codes, recode[id(piece.labels)]) for piece in pieces]))


def recoded(codes: Ints, new: Ints) -> Ints:
    """`new[codes]`, in which -1 stays."""
    return np.append(new, -1).take(codes, mode="wrap")


def as_text(ids: Ids) -> Any:
    """Ids as a series of text."""
    import polars as pl

    return pl.Series(ids).cast(pl.String) if isinstance(ids, np.ndarray) else ids


def _stacked(lists: list[Ids]) -> Ids:
    if all(isinstance(one, np.ndarray) for one in lists):
        return np.concatenate(lists)
    import polars as pl

    return pl.concat([as_text(one).alias("") for one in lists], rechunk=True)


def _distinct_texts(texts: Any) -> Labels:
    """By a hash of each, which is checked against the texts themselves."""
    import polars as pl

    for seed in itertools.count():
        firsts, codes = _first_rows(texts.hash(seed).to_numpy().view(np.int64))
        labels, step = texts.gather(firsts), len(texts) // CORES + _ONE_THREAD_ROWS
        parts = ((texts.slice(at, step), pl.Series(codes[at : at + step])) for at in range(0, len(texts), step))
        checks = [(pl.lit(labels).gather(own) == pl.lit(part)).all() for part, own in parts]
        if not checks or all(pl.select(check.alias(str(k)) for k, check in enumerate(checks)).row(0)):
            break
    return Labels(labels, codes)


def distinct_integers(values: NDArray[Any]) -> tuple[Ints, Ints]:
    """The sorted distinct values, and each row's index among them."""
    found, codes = _distinct(np.ascontiguousarray(values, np.int64))
    if (found[1:] > found[:-1]).all():
        return found, codes
    order, rank = found.argsort(), np.empty(len(found), np.int64)
    rank[order] = np.arange(len(found))
    return found[order], rank.take(codes)


def _distinct(values: Ints) -> tuple[Ints, Ints]:
    """The same in any order."""
    if not len(values):
        return values, values
    low = int(values.min())
    if (span := int(values.max()) - low + 1) > _SPARSEST_TABLE * len(values):
        firsts, codes = _first_rows(values)
        return values[firsts], codes
    found, codes = _look_up.over(len(values) // 4, _look_up_at_once)(_read_only(values), low, span)
    return found, codes if len(found) < span else values - low if low else values


def _read_only(values: Ints) -> Ints:
    """So that one compiled kernel serves our own arrays and those of Polars."""
    view = values.view()
    view.flags.writeable = False
    return view


def _first_rows(values: Ints) -> tuple[Ints, Ints]:
    """The first row of each distinct value, and each row's index among those."""
    return _hash.over(len(values), _hash_at_once)(_read_only(values))


def _look_up_at_once(values: Ints, low: int, span: int) -> tuple[Ints, Ints]:
    offsets, present = values - low, np.zeros(span, bool)
    present[offsets] = True
    found = np.flatnonzero(present)
    return found + low, offsets if len(found) == span else (np.cumsum(present) - 1)[offsets]


@Kernel
def _look_up(values: Ints, low: int, span: int) -> tuple[Ints, Ints]:
    """A bit for each possible value, so that the table stays in the cache. A value's code counts the bits before it."""
    words = np.zeros(span // 64 + 1, np.uint64)
    for value in values:
        place, bit = _place(value - low)
        if not words[place] & bit:
            words[place] |= bit
    before = np.zeros(len(words) + 1, np.int64)
    for k in range(len(words)):
        before[k + 1] = before[k] + _bits(words[k])
    found = np.empty(before[-1], np.int64)
    for k in range(len(words)):
        word = words[k]
        for at in range(before[k], before[k + 1]):
            found[at] = low + 64 * k + _bits(word ^ (word - np.uint64(1))) - 1
            word = np.uint64(word & (word - np.uint64(1)))
    codes = np.empty(len(values) if len(found) < span else 0, np.int64)  # With no gaps, the values serve as codes.
    for r in range(len(codes)):
        place, bit = _place(values[r] - low)
        codes[r] = before[place] + _bits(words[place] & (bit - np.uint64(1)))
    return found, codes


@jitable
def _place(offset: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(offset >> 6), np.uint64(1) << np.uint64(offset & 63)


@jitable
def _bits(word: np.uint64) -> np.int64:
    """How many are set, in the form that compilers turn into one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@jitable
def _slot(value: np.int64, found: Ints, table: NDArray[np.uint32], bits: int) -> np.uint64:
    """Where the value is in the table, or else the empty place where it belongs."""
    mixed = np.uint64(value) * _GOLDEN
    at = ((mixed ^ (mixed >> np.uint64(32))) * _GOLDEN) >> np.uint64(64 - bits)
    while table[at] and found[table[at]] != value:
        at = (at + np.uint64(1)) & np.uint64(len(table) - 1)
    return at


def _hash_at_once(values: Ints) -> tuple[Ints, Ints]:
    _, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
    return firsts[order := firsts.argsort()], order.argsort()[codes]


@Kernel
def _hash(values: Ints) -> tuple[Ints, Ints]:
    """The table holds places in `found`, from 1, and is at most a quarter full."""
    found, firsts = np.empty(len(values) + 1, np.int64), np.empty(len(values), np.int64)
    codes = np.empty(len(values), np.int64)
    count, bits, r = 0, 10, 0
    while r < len(values):
        bits += 2
        table = np.zeros(1 << bits, np.uint32)
        for k in range(1, count + 1):
            table[_slot(found[k], found, table, bits)] = k
        while r < len(values) and 4 * count < len(table):
            at = _slot(values[r], found, table, bits)
            if not table[at]:
                firsts[count], count = r, count + 1
                found[count], table[at] = values[r], count
            codes[r] = table[at] - 1
            r += 1
    return firsts[:count].copy(), codes


def _search(keys: Ints, values: Ints) -> Ints:
    """The place of each value among sorted keys, or -1."""
    distinct, codes = distinct_integers(values)
    places = np.minimum(np.searchsorted(keys, distinct), len(keys) - 1)
    return np.where(keys[places] == distinct, places, -1).take(codes) if len(keys) else np.full(len(values), -1)


class _Index:
    """Finds ids in a list of distinct ones."""

    def __init__(self, known: Ids) -> None:
        self._known, self._last = known, (None, np.empty(0, np.int64))

    @cached_property
    def _by_number(self) -> tuple[Ints, Ints]:
        order = self._known.argsort()
        return self._known[order], order

    @cached_property
    def _by_hash(self) -> tuple[int, Any, Ints, Ints]:
        texts = as_text(self._known)
        for seed in itertools.count():
            hashes = texts.hash(seed).to_numpy().view(np.int64)
            if np.diff(keys := hashes[order := hashes.argsort()]).all():
                break
        return seed, texts, keys, order

    def find(self, column: Labels) -> Ints:
        """Each row's place in the list, or -1."""
        if column.labels is self._known:
            return column.codes
        asked, places = self._last  # The blocks of a table in memory all have one list.
        if asked is not column.labels:
            self._last = column.labels, (places := self._places(column.labels))
        return recoded(column.codes, places)

    def _places(self, ids: Ids) -> Ints:
        if isinstance(ids, np.ndarray) and isinstance(self._known, np.ndarray):
            return recoded(_search(self._by_number[0], ids), self._by_number[1])
        (seed, texts, keys, order), ids = self._by_hash, as_text(ids)
        places = recoded(_search(keys, ids.hash(seed).to_numpy().view(np.int64)), order)
        return np.where((texts.gather(places.clip(0)) == ids).to_numpy(), places, -1) if len(keys) else places


@dataclass(frozen=True, eq=False)
class Levels:
    """Distinct combinations of one or more columns of ids, numbered from 0.

    >>> firm, year = Labels.of(np.array([7, 7, 9, 7])), Labels.of(np.array([2001, 2002, 2001, 2001]))
    >>> levels, codes = Levels.of([firm, year])
    >>> len(levels), codes.tolist(), levels.find([Labels.of(np.array([9, 9])), year.take(slice(2))]).tolist()
    (3, [0, 1, 2, 0], [2, -1])
    """

    columns: tuple[Labels, ...]
    """Each with a row for each level."""

    @staticmethod
    def of(ids: Sequence[Labels]) -> tuple[Levels, Ints]:
        """The levels of some rows, and the level of each row. One column has a level for every label that it lists."""
        columns, codes = [Labels(ids[0].labels, np.arange(len(ids[0].labels)))], ids[0].codes
        for more in ids[1:]:
            keys, codes = distinct_integers(codes * len(more.labels) + more.codes)
            earlier, last = np.divmod(keys, max(len(more.labels), 1))
            columns = [*(one.take(earlier) for one in columns), Labels(more.labels, last)]
        return Levels(tuple(columns)), codes

    def __len__(self) -> int:
        return len(self.columns[0].codes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Levels, (self.columns,)

    def take(self, which: Ints) -> Levels:
        """These levels, in this order."""
        return Levels(tuple(one.take(which) for one in self.columns))

    def compact(self) -> Levels:
        """The same levels, listing no label that they lack."""
        columns = []
        for labels, codes in self.columns:
            used, places = distinct_integers(codes)
            columns.append(Labels(labels if len(used) == len(labels) else labels[used], places))
        return Levels(tuple(columns))

    @cached_property
    def _finder(self) -> tuple[list[_Index], list[Ints], Ints | None]:
        """An index of each column, the combinations after each further column, and the level of each last one."""
        codes, stages = self.columns[0].codes, []
        for more in self.columns[1:]:
            keys, codes = distinct_integers(codes * len(more.labels) + more.codes)
            stages.append(keys)
        level = np.full(len(stages[-1] if stages else self.columns[0].labels), -1)
        level[codes] = np.arange(len(codes))
        in_order = np.array_equal(level, np.arange(len(level)))
        return [_Index(one.labels) for one in self.columns], stages, None if in_order else level

    def find(self, ids: Sequence[Labels]) -> Ints:
        """The level of each row, or -1 where it has none of these or a label is missing."""
        indexes, stages, level = self._finder
        codes, *others = (index.find(column) for index, column in zip(indexes, ids, strict=True))
        for keys, more, own in zip(stages, others, self.columns[1:], strict=True):
            codes = _search(keys, np.where((codes | more) < 0, -1, codes * len(own.labels) + more))
        return codes if level is None else recoded(codes, level)
