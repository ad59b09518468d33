"""One epoch of steps over the rows that a sampler gives."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lineal.kernels import Floats
from lineal.kernels.machine import LANES, padded
from lineal.moments import Block
from lineal.moments.columns import NO_ENTRIES
from lineal.solvers.descent import kernels
from lineal.solvers.descent.history import History
from lineal.solvers.descent.kernels import CUT, DRIFT, LASSO, PACE, RIDGE, SHRUNK, THETA, RowView, StepConstants
from lineal.solvers.descent.sampler import Sampler
from lineal.solvers.descent.scaling import Scaling

_CALL_CELLS = 1 << 23
"""The work of one call, small enough that Ctrl-C is answered promptly."""
_NO_MIXING = np.empty((0, 0))


class Stepper:
    """Lines the columns up as the kernel wants them, the buffered ones first, and runs it."""

    def __init__(self, sampler: Sampler, scaling: Scaling, history: History) -> None:
        self.sampler, self._scaling, self._history = sampler, scaling, history
        rare = sampler.rare[sampler.sparse_places]
        self.buffered = np.concatenate([[0], sampler.dense_places, sampler.sparse_places[~rare]])
        """The places in theta of the columns that every step moves."""
        self._rare, size = sampler.sparse_places[rare], padded(len(self.buffered))
        self._slots = np.empty(len(sampler.rare), np.int64)
        self._slots[self.buffered] = range(len(self.buffered))
        self._slots[self._rare] = size + np.arange(len(self._rare))
        self._table, self._lines = np.zeros((CUT + 1, size)), np.zeros((len(self._rare), LANES))
        self._lines[:, SHRUNK] = 1.0
        self._last: tuple[Block, RowView] | None = None
        self.longest = 0.0
        """The largest weighted squared length of a row in the last epoch."""
        self.trace = np.empty((0, len(self._slots)))
        """Theta after each of the last epoch's steps, as far as the history has room."""

    def set(self, *, pace: Floats | float, drift: Floats | float, ridge: Floats, lasso: Floats | float = 0.0) -> None:
        """Fix the terms of the step, as `take_steps` names them."""
        for row, values in ((PACE, pace), (DRIFT, drift), (RIDGE, ridge), (LASSO, lasso)):
            self._store(row, values)

    def _store(self, row: int, values: Floats | float) -> None:
        spread = np.broadcast_to(values, len(self._slots))
        self._table[row, : len(self.buffered)], self._lines[:, row] = spread[self.buffered], spread[self._rare]

    def run(
        self,
        theta: Floats,
        rates: Callable[[int], Floats],
        constants: StepConstants,
        *,
        mixing: Floats = _NO_MIXING,
        in_order: bool = False,
    ) -> Floats:
        """Theta after an epoch. `rates` gives those of the steps over the next so many rows."""
        size, used, self.longest = self._table.shape[1], len(self.buffered), 0.0
        centre, factor = np.zeros((2, size))
        centre[1:used], factor[:used] = self._scaling.centre[self.buffered[1:]], self._scaling.factor[self.buffered]
        transform = centre, factor, np.pad(mixing, ((0, 0), (0, size - used))) if len(mixing) else mixing
        self._store(THETA, theta)
        trace = blank = np.empty((self._history.room, size))
        for block, order in self.sampler.batches(in_order=in_order):
            view = self._view(block)
            cells = size + 6 + mixing.size // 4 + len(view.values) // block.dense.height
            most = max(_CALL_CELLS // (cells * constants.batch), 1) * constants.batch
            for start in range(0, len(order), most):
                part = order[start : start + most]
                kernel = kernels.take_steps.sized((cells * len(part) + len(self._rare)) / LANES)
                longest = kernel(view, part, rates(len(part)), transform, constants, self._table, self._lines, blank)
                self.longest, blank = max(self.longest, longest), blank[-(-len(part) // constants.batch) :]
                self._history.advance(len(part) / self.sampler.n_obs)
        self.trace = trace[:, self._slots] if len(trace) else self.trace[:0]
        return np.take(np.append(self._table[THETA], self._lines[:, THETA]), self._slots)

    def _view(self, block: Block) -> RowView:
        """The block with its sparse columns scaled, renumbered, and rid of stored zeros."""
        if self._last is None or self._last[0] is not block:
            indptr, indices, values, _ = block.sparse or NO_ENTRIES
            if not (stored := values != 0).all():
                indptr, indices, values = np.append(0, np.cumsum(stored))[indptr], indices[stored], values[stored]
            places = self.sampler.sparse_places[indices]
            scaled = values * self._scaling.factor[places]
            self._last = block, kernels.view_of(block.dense, block.weights, indptr, self._slots[places], scaled)
        return self._last[1]
