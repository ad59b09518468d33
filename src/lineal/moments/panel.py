"""What one pass keeps for absorbed effects: sums by level and by pair of levels. And rows less their effects."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lineal.kernels import Floats, Ints, Kernel
from lineal.kernels.extended import add, subtract, two_sum
from lineal.kernels.machine import LANES, get, padded, put
from lineal.moments import origin
from lineal.moments.block import Block
from lineal.moments.columns import TILE, Columns, load
from lineal.moments.labels import Labels
from lineal.moments.pairs import Codes, PairSums, fetch_level

_UNSEEN = -1
_PIECE_ROWS = 4096


@dataclass(frozen=True)
class Stacking:
    """Numbers the levels of all the factors in one run, the largest factor first."""

    sizes: tuple[int, ...]
    """The levels of each factor, in the formula's order."""

    @cached_property
    def order(self) -> list[int]:
        """The factors from the largest down."""
        return sorted(range(len(self.sizes)), key=lambda f: -self.sizes[f])

    @cached_property
    def spans(self) -> list[slice]:
        """The numbers that each factor's levels get."""
        ends = itertools.pairwise([0, *itertools.accumulate(self.sizes[f] for f in self.order)])
        return [slice(*span) for _, span in sorted(zip(self.order, ends, strict=True))]

    def codes(self, block: Block) -> Codes:
        """Those of a block's rows."""
        codes = np.empty((len(self.sizes), block.height), np.uint32)
        for line, f in zip(codes, self.order, strict=True):
            np.add(block.absorbed[f], self.spans[f].start, out=line, casting="unsafe")
        return codes


def by_level(size: int, width: int) -> Floats:
    """Zeros with whole lanes for each level, which start on cache lines."""
    raw = np.zeros(size * padded(width) + LANES)
    skip = -raw.ctypes.data % 64 // 8
    return raw[skip : skip + size * padded(width)].reshape(size, padded(width))


def _all_dense(block: Block) -> Columns:
    return Columns([block.matrix(), block.responses], block.height) if block.sparse else block.dense


class _Rows(NamedTuple):
    columns: Columns
    weights: Floats
    codes: Codes
    clusters: Sequence[Labels]


class PanelSums:
    """The sums of w [1, X - shift, y - shift] in each level, their squares in all, and the pairs of levels.

    They are too large to copy for each block. So `a + b` adds to `a` in place, and uses up both.
    """

    shift: Floats
    sums: Floats
    squares: Floats

    def __init__(
        self,
        stacking: Stacking,
        block: Block,
        nestings: Collection[tuple[int, int]] = (),
        *,
        paired: bool = False,
        shifted: bool = True,
    ) -> None:
        """`nestings` asks of some factors and some of the block's ids whether each level lies within one id.

        Those ids must have the same labels in every block. Residuals are not `shifted`, as a heavy row's is near zero.
        """
        self._shifted = shifted
        self._stacking, self._nestings, self.n_obs = stacking, nestings, block.height
        self._weighted, self._paired = block.weights is not None, paired and len(stacking.sizes) > 1
        weights = np.empty(0) if block.weights is None else np.require(block.weights, np.float64, ["C", "W"])
        self._waiting = [_Rows(_all_dense(block), weights, stacking.codes(block), block.ids)] * bool(block.height)
        self._is_started = self._is_spent = False

    def __add__(self, other: PanelSums) -> PanelSums:
        if self._is_spent or other._is_spent:
            raise AssertionError("these sums have been merged before")
        if other._is_started and not self._is_started:
            return other + self
        total = object.__new__(PanelSums)
        total.__dict__, self.__dict__ = self.__dict__, {"_is_spent": True}
        total.n_obs, total._waiting = total.n_obs + other.n_obs, total._waiting + other._waiting
        if other._is_started:
            total._take_in(other)
        other.__dict__ = {"_is_spent": True}
        return total.settled()

    def settled(self) -> PanelSums:
        """With every row in the sums."""
        while self._waiting:
            columns, weights, codes, clusters = self._waiting.pop(0)
            if not self._is_started:
                self._start(columns)
            kernel = _scatter.over(codes.size * 2, lambda *args, own=columns: _scatter_at_once(own, *args[2:]))
            kernel(columns.layout(), columns.rows, weights, self.shift, codes, self.sums, self.squares)
            if self._paired:
                self.pairs.add(codes, weights)
            for f, c in list(self.nested):
                own = codes[self._stacking.order.index(f)] - self._stacking.spans[f].start
                self._meet((f, c), own, clusters[c].codes)
        return self

    def _start(self, columns: Columns) -> None:
        sizes, self._is_started, self.shift = self._stacking.sizes, True, np.zeros(columns.width)
        self.sums = by_level(sum(sizes), columns.width + 1)
        self.squares = np.zeros(self.sums.shape[1])
        self.pairs = PairSums(max(sizes), sum(sizes), not self._weighted)
        self.nested = {(f, c): np.full(sizes[f], _UNSEEN) for f, c in self._nestings}
        if self._shifted:
            origin.guess_mean_kernel.sized(columns.width)(columns.layout(), columns.rows, columns.height, self.shift)

    def _meet(self, nesting: tuple[int, int], levels: Any, keys: Ints) -> None:
        before = self.nested[nesting][levels]
        self.nested[nesting][levels] = keys
        if (self.nested[nesting][levels] != keys).any() or ((before != keys) & (before != _UNSEEN)).any():
            del self.nested[nesting]

    def _take_in(self, other: PanelSums) -> None:
        step = np.zeros(self.sums.shape[1])
        step[1 : 1 + len(self.shift)] = other.shift - self.shift
        totals = other.sums[: max(self._stacking.sizes)].sum(axis=0)
        self.squares += other.squares + step * (2 * totals + step * totals[0])
        for rows in (slice(start, start + _PIECE_ROWS) for start in range(0, len(self.sums), _PIECE_ROWS)):
            self.sums[rows] += other.sums[rows] + other.sums[rows, :1] * step
        self.pairs.take_in(other.pairs)
        self.nested = {nesting: keys for nesting, keys in self.nested.items() if nesting in other.nested}
        for nesting in list(self.nested):
            levels = np.flatnonzero(other.nested[nesting] != _UNSEEN)
            self._meet(nesting, levels, other.nested[nesting][levels])


def _scatter_at_once(
    columns: Columns, weights: Floats, shift: Floats, codes: Codes, sums: Floats, squares: Floats
) -> None:
    for j, values in enumerate([np.ones(columns.height), *(columns.to_array() - shift).T]):
        weighted = values * weights if len(weights) else values
        squares[j] += (weighted * values).sum()
        for line in codes:
            np.add.at(sums[:, j], line, weighted)


@Kernel
def _scatter(
    layout: Ints, rows: Ints, weights: Floats, shift: Floats, codes: Codes, sums: Floats, squares: Floats
) -> None:
    (factors, height), lanes = codes.shape, sums.shape[1]
    tile, part, largest = np.zeros((TILE, lanes)), np.zeros((1, lanes)), codes[0]
    tile[:, 0] = 1.0
    for start in range(0, height, TILE):
        count = min(TILE, height - start)
        for j in range(len(layout)):
            load(layout, j, rows, start, count, shift[j], tile[:, j + 1])
        for j in range(0, lanes, LANES):
            square = get(part, (0, j)) * 0.0
            for r in range(count):
                fetch_level(sums, j, largest, start + r, 24)
                values = get(tile, (r, j))
                weighted = values * (weights[start + r] if len(weights) else 1.0)
                square = square + weighted * values
                for f in range(factors):
                    level = np.int64(codes[f, start + r])
                    put(sums, (level, j), get(sums, (level, j)) + weighted)
            put(part, (0, j), square)
        for j in range(lanes):
            squares[j] += part[0, j]


@dataclass(frozen=True)
class Demeaning:
    """Takes from each column its effects, which leaves its variation within the levels."""

    stacking: Stacking
    shift: Floats
    effects: Floats
    """A row for each level, and after one spare column a column for each of [X - shift, y - shift]."""
    corrections: Floats | None = None
    """Likewise, for what those effects leave. With these, nothing is rounded on the way."""

    def __call__(self, block: Block) -> Block:
        columns, codes, lost = _all_dense(block), self.stacking.codes(block), dict[int, Floats]()
        if self.corrections is None:
            out = np.empty((columns.width, block.height))
            kernel = _demean.over(codes.size * 2, lambda *args: _demean_at_once(columns, *args[2:]))
            kernel(columns.layout(), columns.rows, self.shift, codes, self.effects, out)
        else:
            out, low = self._exactly(block, columns, codes, self.corrections)
            lost = dict(enumerate(low[: block.width]))
        dense = Columns([out[: block.width].T, out[block.width :].T], block.height)
        return replace(block, dense=dense, sparse=None, places=None, remainders=(lambda: lost) if lost else None)

    def _exactly(self, block: Block, columns: Columns, codes: Codes, corrections: Floats) -> Floats:
        out, own = np.zeros((2, columns.width, block.height)), slice(1, 1 + columns.width)
        out[0] = columns.to_array().T
        for k, lost in (block.remainders() if block.remainders else {}).items():
            out[1, block.predictor_places()[0][k] - 1] = lost if block.kept is None else lost[block.kept]
        for rows in (slice(start, start + _PIECE_ROWS) for start in range(0, block.height, _PIECE_ROWS)):
            left = add(two_sum(out[0, :, rows].T, -self.shift), (out[1, :, rows].T, 0.0))
            for line in codes[:, rows]:
                left = subtract(left, two_sum(self.effects.take(line, 0)[:, own], corrections.take(line, 0)[:, own]))
            out[0, :, rows], out[1, :, rows] = left[0].T, left[1].T
        return out

    def left_of_probe(self, block: Block) -> Floats:
        """For each row, zero less the spare column's effects and corrections."""
        assert self.corrections is not None
        left = 0.0, 0.0
        for line in self.stacking.codes(block):
            left = subtract(left, (self.effects[line, 0], self.corrections[line, 0]))
        return np.asarray(left[0])

    def of(self, combination: Floats) -> list[Floats]:
        """For each factor, the effects of a combination of [X, y]. The first factor's hold the constant."""
        own = slice(1, 1 + len(combination))
        total = np.einsum("ij,j", self.effects[:, own], combination)  # BLAS would leave threads spinning.
        total += 0.0 if self.corrections is None else np.einsum("ij,j", self.corrections[:, own], combination)
        total[self.stacking.spans[0]] += self.shift @ combination
        return [total[span] for span in self.stacking.spans]


def _demean_at_once(columns: Columns, shift: Floats, codes: Codes, effects: Floats, out: Floats) -> None:
    out[:] = (columns.to_array() - shift - sum(effects.take(line, 0) for line in codes)[:, 1 : 1 + len(shift)]).T  # type: ignore[index]


@Kernel
def _demean(layout: Ints, rows: Ints, shift: Floats, codes: Codes, effects: Floats, out: Floats) -> None:
    (factors, height), lanes = codes.shape, effects.shape[1]
    tile, largest = np.zeros((TILE, lanes)), codes[0]
    for start in range(0, height, TILE):
        count = min(TILE, height - start)
        for j in range(0, lanes, LANES):
            for r in range(count):
                fetch_level(effects, j, largest, start + r, 24)
                total = get(effects, (np.int64(codes[0, start + r]), j))
                for f in range(1, factors):
                    total = total + get(effects, (np.int64(codes[f, start + r]), j))
                put(tile, (r, j), total)
        for j in range(len(layout)):
            values = out[j, start : start + count]
            load(layout, j, rows, start, count, shift[j], values)
            for r in range(count):
                values[r] -= tile[r, j + 1]
