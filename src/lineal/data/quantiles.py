"""Exact quantiles in bounded memory: each pass counts values in bins, and the next looks inside those that matter."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from lineal.errors import DataError, quote
from lineal.formula import Node
from lineal.formula.learn import Quantiles
from lineal.kernels import Floats, Ints

_BINS = 1 << 15

_Range: TypeAlias = tuple[Node, int, int]
"""An expression, and the lowest and highest key to count."""
Pass: TypeAlias = Callable[[list[Node], Callable[[Sequence[Floats]], Any], Callable[[Any, Any], Any]], Any]
"""Works on the usable values of some expressions in each chunk, and merges the results."""


def _keys(bits: Ints) -> Ints:
    """The bits of floats as integers in the same order, and back."""
    return bits ^ ((bits >> 63) & np.int64(2**63 - 1))


def _key(value: float) -> int:
    return int(_keys(np.array([value + 0.0]).view(np.int64))[0])


@dataclass
class _Histogram:
    """The counts of keys that have lost their last `shift` bits."""

    shift: int
    bins: Ints
    counts: Ints

    @staticmethod
    def of(bins: Ints, counts: Ints | None = None, shift: int = 0) -> _Histogram:
        """From sorted bins, with the least further shift that leaves few enough."""
        changes = (bins[1:] ^ bins[:-1]).view(np.uint64)
        more = int(np.partition(changes, -_BINS)[-_BINS]).bit_length() if len(changes) >= _BINS else 0
        starts = np.flatnonzero(np.append(True, changes >> np.uint64(more) > 0)[: len(bins)])
        totals = np.diff(starts, append=len(bins)) if counts is None else np.add.reduceat(counts, starts)
        return _Histogram(shift + more, bins[starts] >> more, totals)

    def __add__(self, other: _Histogram) -> _Histogram:
        shift = max(self.shift, other.shift)
        bins = np.concatenate([one.bins >> (shift - one.shift) for one in (self, other)])
        order = np.argsort(bins, kind="stable")
        return _Histogram.of(bins[order], np.append(self.counts, other.counts)[order], shift)

    def narrow(self, within: _Range, rank: int) -> tuple[_Range, int]:
        """The bin that holds the value of this rank, and its rank there."""
        below = np.cumsum(self.counts)
        k = int(np.searchsorted(below, rank, side="right"))
        low = int(self.bins[k]) << self.shift
        high = low + (1 << self.shift) - 1
        return (within[0], max(low, within[1]), min(high, within[2])), rank - int(below[k] - self.counts[k])


def _count(ranges: Sequence[_Range], run: Pass) -> dict[_Range, _Histogram]:
    nodes = list(dict.fromkeys(node for node, _, _ in ranges))

    def work(columns: Sequence[Floats]) -> list[_Histogram]:
        ordered = (_keys(np.sort(values.astype(np.float64) + 0.0).view(np.int64)) for values in columns)
        keys = dict(zip(nodes, ordered, strict=True))
        spans = ((keys[node], np.searchsorted(keys[node], [low, high + 1])) for node, low, high in ranges)
        return [_Histogram.of(values[start:stop]) for values, (start, stop) in spans]

    found = run(nodes, work, lambda left, right: [a + b for a, b in zip(left, right, strict=True)])
    return dict(zip(ranges, found, strict=True))


def quantiles(wanted: Sequence[Quantiles], run: Pass) -> list[list[float]]:
    """R's default quantiles (type 7). That takes one pass for up to 32,768 distinct values, and mostly two for more."""
    ranges = [(one.node, _key(one.limits[0]), _key(one.limits[1])) for one in wanted]
    histograms = _count(list(dict.fromkeys(ranges)), run)
    sizes = [int(histograms[one].counts.sum()) for one in ranges]
    if 0 in sizes:
        raise DataError(f"No value of {quote(wanted[sizes.index(0)].node)} is between the boundary knots. Move them.")
    places = [[share * (size - 1) for share in one.shares] for one, size in zip(wanted, sizes, strict=True)]
    ranks = {(k, side(place)) for k, own in enumerate(places) for place in own for side in (math.floor, math.ceil)}
    sought = {(k, rank): (ranges[k], rank) for k, rank in ranks}
    while True:
        sought = {
            key: histograms[within].narrow(within, rank) if within[1] < within[2] else (within, rank)
            for key, (within, rank) in sought.items()
        }
        if not (wide := list(dict.fromkeys(within for within, _ in sought.values() if within[1] < within[2]))):
            break
        histograms = _count(wide, run)
    value = {key: float(_keys(np.array([within[1]])).view(np.float64)[0]) for key, (within, _) in sought.items()}

    def between(k: int, place: float) -> float:
        low, high = value[k, math.floor(place)], value[k, math.ceil(place)]
        return low + (high - low) * (place % 1)

    return [[between(k, place) for place in own] for k, own in enumerate(places)]
