"""The weight of the rows that each pair of absorbed levels shares: the upper triangle of D'WD for dummy columns D."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lineal.kernels import Floats, Ints, Kernel

Codes: TypeAlias = NDArray[np.uint32]
"""Levels, numbered through all the factors. Those of rows have a line for each factor."""

_WAITING_ROWS = 1 << 21
_BAND = 1 << 16


class Pairs(NamedTuple):
    """In compressed sparse rows, one for each level. Columns count from the first level of the second factor."""

    indptr: Ints
    indices: Codes
    values: NDArray[Any]
    """Whole numbers, which take half the room, if the rows have no weights."""

    def to_scipy(self, start: int, stop: int, width: int) -> Any:
        """Some of the rows."""
        from scipy.sparse import csr_array

        entries, indptr = slice(self.indptr[start], self.indptr[stop]), self.indptr[start : stop + 1]
        indptr = (indptr - indptr[0]).astype(np.int32 if entries.stop - entries.start < 2**31 else np.int64)
        return csr_array((self.values[entries], self.indices[entries].view(np.int32), indptr), (stop - start, width))


class PairSums:
    """Pairs that rows are added to. They are kept in bands of levels, so that adding never copies them all at once."""

    def __init__(self, first: int, size: int, counting: bool) -> None:
        """`first` is the number of levels in the first factor, and `size` that in all."""
        self._first, self._size, self._type = first, size, np.uint32 if counting else np.float64
        self._waiting: list[tuple[Codes, Floats]] = []
        self._bands: list[Any] = []

    def add(self, codes: Codes, weights: Floats) -> None:
        """Add some rows. `weights` is empty if they have none."""
        if sum(rows.shape[1] for rows, _ in self._waiting) > _WAITING_ROWS:
            self._flush()
        self._waiting.append((codes, weights))

    def take_in(self, other: PairSums) -> None:
        """Add the other's pairs."""
        self._add_bands(other._bands)
        for rows in other._waiting:
            self.add(*rows)

    def _add_bands(self, bands: list[Any]) -> None:
        if not self._bands:
            self._bands = bands
            return
        for k, band in enumerate(bands):
            self._bands[k] = self._bands[k] + band

    def _flush(self) -> None:
        pairs, width = self._compressed(), self._size - self._first
        starts = range(0, self._size, _BAND)
        self._add_bands([pairs.to_scipy(start, min(start + _BAND, self._size), width).copy() for start in starts])

    def _compressed(self) -> Pairs:
        codes, weights = (np.concatenate(parts, axis=-1) for parts in zip(*self._waiting, strict=True))
        self._waiting = []
        entries = codes.size * (len(codes) - 1) // 2
        pairs = Pairs(np.zeros(self._size + 2, np.int64), np.empty(entries, np.uint32), np.empty(entries, self._type))
        _compress.over(entries, _compress_at_once)(codes, weights, self._first, *pairs)
        return Pairs(pairs.indptr[:-1], pairs.indices[: pairs.indptr[-2]], pairs.values[: pairs.indptr[-2]])

    def result(self) -> Pairs:
        """The pairs, which it then no longer holds."""
        if not self._bands:
            return self._compressed()
        if self._waiting:
            self._flush()
        indptr = np.cumsum(np.concatenate([[0], *(np.diff(band.indptr) for band in self._bands)]))
        pairs, at = Pairs(indptr, np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], self._type)), 0
        while self._bands:
            band = self._bands.pop(0)
            pairs.indices[at : at + band.nnz], pairs.values[at : at + band.nnz] = band.indices, band.data
            at += band.nnz
        return pairs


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
    indptr[:] = np.cumsum(indptr)
    for a in range(factors - 1):
        for r in range(height):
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
