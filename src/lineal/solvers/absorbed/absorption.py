"""From rows to the effects of each of their columns, to as many digits as the fit turns out to need."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from lineal.errors import DataError
from lineal.kernels import Floats
from lineal.moments import Block, BlockSource
from lineal.moments.moments import TOO_LARGE
from lineal.moments.panel import Demeaning, PanelSums, Stacking, by_level
from lineal.solvers.absorbed.system import LevelSystem

PLAIN_ERROR = 1e-13
"""More than the effects in float64 leave in a column, beside its spread."""
_ROUNDS = 4


class Absorption:
    """The effects of each column of [X, y]. It takes one pass, and `refine` one or two more."""

    def __init__(self, rows: BlockSource, sizes: tuple[int, ...], nestings: Collection[tuple[int, int]] = ()) -> None:
        self._rows, self._stacking = rows, Stacking(sizes)
        found = self._sum(partial(PanelSums, self._stacking, nestings, True))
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
        self.demeaning = Demeaning(self._stacking, found.shift, self.system.solve(found.sums, found.squares))

    @property
    def lengths(self) -> Floats:
        """Each column's length about zero."""
        return np.asarray(np.sqrt(self.squares + self.weight * self.mean**2))

    @property
    def is_refined(self) -> bool:
        """Whether `refine` has been called."""
        return self.demeaning.corrections is not None

    def refine(self) -> None:
        """Iterative refinement: add the effects of what the present ones leave, until that is as good as none."""
        width, floor = len(self.mean), (2.0**-56 * self.lengths) ** 2
        corrections = by_level(len(self.system.weights), width + 1)
        for _ in range(_ROUNDS):
            self.demeaning = demeaning = replace(self.demeaning, corrections=corrections)
            found = self._sum(partial(_sums_within, demeaning))
            step = self.system.solve(found.sums, found.squares)
            step[self._stacking.spans[0], 1 : 1 + width] += found.shift
            corrections += step
            moved = np.einsum("i,ij,ij->j", self.system.weights, step, step)[1 : 1 + width]
            if (moved <= 1e-4 * found.squares[1 : 1 + width] + 1e10 * floor).all():  # Each round gains 11 digits.
                return

    def _sum(self, work: Callable[[Block], PanelSums]) -> PanelSums:
        found = self._rows.map_merge(work)
        if found is None or not found.n_obs:
            raise DataError("This is not the data that gave the absorbed levels: none has a row now.")
        if not math.isfinite(found.settled().squares.sum()):
            raise DataError(TOO_LARGE)
        return found


def _sums_within(demeaning: Demeaning, block: Block) -> PanelSums:
    return PanelSums(demeaning.stacking, (), False, demeaning(block))
