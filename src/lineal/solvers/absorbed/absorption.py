"""From rows to the effects of each of their columns, to as many digits as the fit turns out to need."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.errors import DataError
from lineal.kernels import Floats
from lineal.kernels.extended import add
from lineal.moments import Block, BlockSource
from lineal.moments.moments import TOO_LARGE
from lineal.moments.panel import Demeaning, PanelSums, Stacking, by_level
from lineal.solvers.absorbed.system import UNSOLVED, LevelSystem

PLAIN_ERROR = 1e-13
"""More than the effects in float64 leave in a column, beside its spread."""
_LEAST_GAIN, _MOST_ROUNDS = 1e-2, 30


class Absorption:
    """The effects of each column of [X, y]. It takes one pass, and `refine` one or two more."""

    def __init__(self, rows: BlockSource, sizes: tuple[int, ...], nestings: Collection[tuple[int, int]] = ()) -> None:
        self._rows, self._stacking = rows, Stacking(sizes)
        found, is_weighted = self._sum(partial(_sums_of, self._stacking, nestings))
        weights, totals = found.sums[:, 0].copy(), found.sums[: max(sizes)].sum(axis=0)
        if not (weights > 0).all():
            raise DataError("This is not the data that gave the absorbed levels: some have no row now.")
        own, self.n_obs, self.weight = slice(1, 1 + len(found.shift)), found.n_obs, float(totals[0])
        self.nested = {f for f, _ in found.nested}
        """The factors whose levels each lie within one cluster."""
        self.mean: Floats = found.shift + totals[own] / self.weight
        self.squares: Floats = np.maximum(found.squares[own] - totals[own] ** 2 / self.weight, 0.0)
        """Each column's sum of squares about its mean."""
        self.system = LevelSystem(self._stacking, weights, found.pairs.result() if len(sizes) > 1 else None)
        self.graph = self.system.graph
        self.demeaning = Demeaning(
            self._stacking, found.shift, self.system.solve(found.sums, found.squares, probing=True)
        )
        self.is_doubtful = (len(sizes) == 2 or bool(is_weighted)) and not self.system.vanishes(found.sums[:, 0])
        """Whether the probe may show an error. With three factors it may also show what is not identified."""

    @property
    def lengths(self) -> Floats:
        """Each column's length about zero."""
        return np.asarray(np.sqrt(self.squares + self.weight * self.mean**2))

    @property
    def is_refined(self) -> bool:
        """Whether `refine` has been called."""
        return self.demeaning.corrections is not None

    def refine(self) -> None:
        """Iterative refinement: add the effects of what the present ones leave, until that is as good as none.

        The probe shows how much a round gains, in every row alike. Where it gains little, a stronger method takes over.
        """
        effects, own, floor = self.demeaning.effects, slice(1, 1 + len(self.mean)), (2.0**-90 * self.lengths) ** 2
        corrections, stray, gain = by_level(len(effects), own.stop), 1.0, 1e-11
        moved = np.full(len(floor), np.inf)
        for _ in range(_MOST_ROUNDS):
            self.demeaning = replace(self.demeaning, corrections=corrections)
            before, (found, stray) = stray, self._sum(partial(_sums_within, self.demeaning))
            gain = max(stray / before, 1e-11) if stray > 1e-25 else gain
            if gain > _LEAST_GAIN:
                self.system.strengthen()
            step = self.system.solve(found.sums, found.squares, probing=False)
            step[:, 0] = step[:, own.stop]
            step = step[:, : own.stop]
            for rows in (slice(start, start + 4096) for start in range(0, len(step), 4096)):
                at = rows, slice(own.stop)
                effects[at], corrections[at] = add((effects[at], corrections[at]), (step[rows], 0.0))
            earlier, moved = moved, np.einsum("i,ij,ij->j", self.system.weights, step, step)[own]
            is_settled = (moved * gain**2 <= 1e-26 * found.squares[own] + floor) | (moved > earlier / 100)
            if stray * gain <= 1e-14 and is_settled.all():
                return
        raise DataError(UNSOLVED)

    def _sum(self, work: Callable[[Block], tuple[PanelSums, float]]) -> tuple[PanelSums, float]:
        found = self._rows.map_merge(work, lambda a, b: (a[0] + b[0], max(a[1], b[1])))
        if found is None or not found[0].n_obs:
            raise DataError("This is not the data that gave the absorbed levels: none has a row now.")
        if not math.isfinite(found[0].settled().squares.sum()):
            raise DataError(TOO_LARGE)
        return found


def _sums_of(stacking: Stacking, nestings: Collection[tuple[int, int]], block: Block) -> tuple[PanelSums, float]:
    """The sums, and whether the rows have weights."""
    return PanelSums(stacking, block, nestings, paired=True), block.weights is not None


def _sums_within(demeaning: Demeaning, block: Block) -> tuple[PanelSums, float]:
    """The sums of what the effects leave of each column and then of the probe, and the most that they leave of that."""
    within, probe = demeaning(block), demeaning.left_of_probe(block)
    within.dense = within.dense.beside([probe])
    return PanelSums(demeaning.stacking, within, shifted=False), float(np.abs(probe).max(initial=0.0))
