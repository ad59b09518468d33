"""The weight of the rows that each pair of absorbed levels shares: the upper triangle of D'WD for dummy columns D."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lineal.kernels import Floats, Ints, Kernel, jitable
from lineal.kernels.machine import prefetch

Codes: TypeAlias = NDArray[np.uint32]
"""Levels, numbered through all the factors. Those of rows have a line for each factor."""

_WAITING_ROWS = 1 << 21


class Pairs(NamedTuple):
    """In compressed sparse rows, one for each level. Columns count from the first level of the second factor."""

    indptr: Ints
    indices: Codes
    values: NDArray[Any]
    """Whole numbers, which take less room, if the rows have no weights."""

    def to_scipy(self, start: int, stop: int, width: int) -> Any:
        """Some of the rows."""
        from scipy.sparse import csr_array

        entries, indptr = slice(self.indptr[start], self.indptr[stop]), self.indptr[start : stop + 1]
        indptr = (indptr - indptr[0]).astype(np.int32 if entries.stop - entries.start < 2**31 else np.int64)
        return csr_array((self.values[entries], self.indices[entries].view(np.int32), indptr), (stop - start, width))


class PairSums:
    """Pairs that rows are added to. They may take most of the memory that a fit has, so they grow in place."""

    def __init__(self, first: int, size: int, counting: bool) -> None:
        """`first` is the number of levels in the first factor, and `size` that in all."""
        self._first, self._size, self._type = first, size, np.dtype(np.uint32 if counting else np.float64)
        self._waiting: list[tuple[Codes, Floats]] = []
        self._pairs: Pairs | None = None

    def add(self, codes: Codes, weights: Floats) -> None:
        """Add some rows. `weights` is empty if they have none."""
        if sum(rows.shape[1] for rows, _ in self._waiting) > _WAITING_ROWS / (4 if self._pairs else 1):
            self.result()
        self._waiting.append((codes, weights))

    def take_in(self, other: PairSums) -> None:
        """Add the other's pairs."""
        if other._pairs:
            self._include(other._pairs)
        for rows in other._waiting:
            self.add(*rows)

    def result(self) -> Pairs:
        """Those of all the rows so far."""
        if self._waiting:
            codes, weights = (np.concatenate(parts, axis=-1) for parts in zip(*self._waiting, strict=True))
            self._waiting, entries = [], codes.size * (len(codes) - 1) // 2
            indptr, indices = np.zeros(self._size + 2, np.int64), np.empty(entries, np.uint32)
            pairs = Pairs(indptr[:-1], indices, np.empty(entries, self._type))
            _compress.over(entries, _compress_at_once)(codes, weights, self._first, indptr, *pairs[1:])
            self._include(_resized(pairs, indptr[-2]))
        assert self._pairs is not None
        return self._pairs

    def _include(self, new: Pairs) -> None:
        if self._pairs is None:
            self._pairs = new
            return
        pairs, new = (Pairs._make(np.require(part, None, ["W", "O"]) for part in one) for one in (self._pairs, new))
        if self._type == np.uint32:  # Counts take the least room that holds them.
            most = int(pairs.values.max()) + int(new.values.max())
            pairs, new = (
                one._replace(values=one.values.astype(np.min_scalar_type(most), copy=False)) for one in (pairs, new)
            )
        items, steps = len(new.indices) + len(new.indptr), len(pairs.indices) / 10
        more = _add_known.over(items, None, steps)(*pairs, *new, np.full(self._size - self._first, -1))
        self._pairs = _resized(pairs, pairs.indptr[-1] + more)
        _insert_others.over(items, None, steps)(*self._pairs, *new)


def _resized(pairs: Pairs, entries: int) -> Pairs:
    for array in pairs.indices, pairs.values:
        array.resize(entries, refcheck=False)
    return pairs


@Kernel
def _add_known(indptr: Ints, indices: Codes, values: Any, starts: Ints, columns: Codes, more: Any, place: Ints) -> int:
    """Move the values of new pairs that are among the old to those, and count the others."""
    left = 0
    for level in range(len(indptr) - 1):
        for e in range(indptr[level], indptr[level + 1] if starts[level + 1] > starts[level] else 0):
            place[indices[e]] = e
        for e in range(starts[level], starts[level + 1]):
            if place[columns[e]] >= indptr[level]:
                values[place[columns[e]]] += more[e]
                more[e] = 0
            left += more[e] != 0
    return left


@Kernel
def _insert_others(indptr: Ints, indices: Codes, values: Any, starts: Ints, columns: Codes, more: Any) -> None:
    """Spread the old pairs over the longer arrays, from the end, with the new ones between."""
    at = len(indices)
    for level in range(len(indptr) - 2, -1, -1):
        start, stop, indptr[level + 1] = indptr[level], indptr[level + 1], at
        for e in range(starts[level], starts[level + 1]):
            if more[e] != 0:
                at -= 1
                indices[at], values[at] = columns[e], more[e]
        for e in range(stop - 1, start - 1, -1):
            at -= 1
            indices[np.uint64(at)], values[np.uint64(at)] = indices[np.uint64(e)], values[np.uint64(e)]


def _compress_at_once(codes: Codes, weights: Floats, first: int, indptr: Ints, indices: Codes, values: Any) -> None:
    upper, lower = (codes[side].ravel().astype(np.int64) for side in np.triu_indices(len(codes), 1))
    keys, places = np.unique(upper * len(indptr) + lower, return_inverse=True)
    indptr[:] = np.searchsorted(keys, np.arange(len(indptr)) * len(indptr))
    indices[: len(keys)] = keys % len(indptr) - first
    values[: len(keys)] = np.bincount(places, np.resize(weights, len(places)) if len(weights) else None)


@Kernel
def _compress(codes: Codes, weights: Floats, first: int, indptr: Ints, indices: Codes, values: Any) -> None:
    """Sort the pairs by their row in two sweeps, and then add up those that are alike, in place."""
    factors, height = codes.shape
    for a in range(factors - 1):
        for r in range(height):
            indptr[codes[a, r] + np.uint32(2)] += factors - 1 - a
    for level in range(1, len(indptr)):
        indptr[level] += indptr[level - 1]
    addresses = int(np.int64(indptr.ctypes.data)), int(np.int64(indices.ctypes.data))
    for a in range(factors - 1):
        for r in range(height):
            prefetch(addresses[0] + 8 * codes[a, min(r + 32, height - 1)])
            prefetch(addresses[1] + 4 * indptr[codes[a, min(r + 16, height - 1)] + np.uint32(1)])
            at = np.uint64(indptr[codes[a, r] + np.uint32(1)])
            indptr[codes[a, r] + np.uint32(1)] += factors - 1 - a
            for b in range(a + 1, factors):
                indices[at] = codes[b, r] - first
                if len(weights):
                    values[at] = weights[r]
                at += np.uint64(1)
    place, count, entry = np.full(len(indptr) - first, -1), 0, 0
    for level in range(len(indptr) - 2):
        start, stop = count, indptr[level + 1]
        for e in range(np.uint64(entry), np.uint64(stop)):
            column, value = indices[e], values[e] if len(weights) else 1
            is_new = place[column] < start
            at = np.uint64(count if is_new else place[column])
            indices[at], values[at], place[column] = column, value + (0 if is_new else values[at]), at
            count += is_new
        entry, indptr[level + 1] = stop, count


@jitable
def fetch_level(table: Floats, lane: int, levels: Any, at: Any, ahead: int) -> None:
    """Start reading the row of a table for the level that is so far ahead in a list."""
    place: Any = np.int64(at) + ahead
    level = levels[min(max(place, 0), len(levels) - 1)]
    prefetch(int(np.int64(table.ctypes.data)) + 8 * (level * table.shape[1] + lane))
