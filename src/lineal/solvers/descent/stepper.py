"""One epoch of steps over the rows that a sampler gives."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lineal.kernels import Floats
from lineal.kernels.machine import LANES, padded
from lineal.solvers.descent import kernels
from lineal.solvers.descent.history import History
from lineal.solvers.descent.kernels import CUT, DRIFT, FACTOR, LASSO, PACE, RIDGE, SHRUNK, THETA, StepConstants
from lineal.solvers.descent.sampler import Sampler
from lineal.solvers.descent.scaling import Scaling

_CALL_CELLS = 1 << 21
"""The work of one call, small enough that its rates take little memory and Ctrl-C is answered promptly."""
_STORED = 1 << 13
"""Records are filled this many at a time, which stay in the cache from one field to the next."""
_NO_MIXING = np.empty((0, 0))


class Stepper:
    """Lines the columns up as the kernel wants them, the buffered ones first, and runs it."""

    def __init__(self, sampler: Sampler, scaling: Scaling, history: History) -> None:
        self.sampler, self._scaling, self._history = sampler, scaling, history
        self._often = np.flatnonzero(~sampler.rare[sampler.sparse_places])
        self.buffered = np.concatenate([[0], sampler.dense_places, sampler.sparse_places[self._often]])
        """The places in theta of the columns that every step moves."""
        self._table = _aligned(LASSO + 1, padded(len(self.buffered)))
        self._records = _aligned(len(sampler.sparse_places), RIDGE + 1)
        self._terms: tuple[Floats | float, ...] = ()
        self.longest = 0.0
        """The largest weighted squared length of a row in the last epoch."""
        self.trace = np.empty((0, len(sampler.filled)))
        """Theta after each of the last epoch's steps, as far as the history has room."""

    def set(self, *, pace: Floats | float, drift: Floats | float, ridge: Floats, lasso: Floats | float = 0.0) -> None:
        """Fix the terms of the step, as `take_steps` names them."""
        self._terms = pace, drift, ridge, lasso

    def _store(self, theta: Floats, corrects: bool) -> Floats:
        """Fill the table and the records. These hold theta over the root of the pace, which is returned."""
        pace, drift, ridge, lasso = (np.broadcast_to(term, len(theta)) for term in self._terms)
        for row, values in ((THETA, theta), (PACE, pace), (DRIFT, drift), (RIDGE, ridge), (LASSO, lasso)):
            self._table[row, : len(self.buffered)] = values[self.buffered]
        root = np.empty(len(records := self._records))
        for start in range(0, len(records), _STORED):
            lines, places = records[start : start + _STORED], self.sampler.sparse_places[start : start + _STORED]
            root[start : start + _STORED] = roots = np.sqrt(paces := pace[places])
            lines[:, THETA], lines[:, FACTOR] = theta[places], roots * self._scaling.factor[places]
            if corrects:
                lines[:, DRIFT], lines[:, RIDGE] = roots * drift[places], paces * ridge[places]
            else:
                lines[:, SHRUNK], lines[:, CUT] = 1.0, 0.0
        records[self._often, FACTOR] = np.arange(len(self._often), 0, -1) - len(self.buffered)
        return root

    def run(
        self,
        theta: Floats,
        rates: Callable[[int], Floats],
        constants: StepConstants,
        *,
        mixing: Floats = _NO_MIXING,
        in_order: bool = False,
    ) -> Floats:
        """Theta after an epoch. `rates` gives those of the steps over the next so many rows.

        Theta must start at zero where the pace is not 1.
        """
        size, used, self.longest = self._table.shape[1], len(self.buffered), 0.0
        centre, factor = np.zeros((2, size))
        centre[1:used], factor[:used] = self._scaling.centre[self.buffered[1:]], self._scaling.factor[self.buffered]
        transform = centre, factor, np.pad(mixing, ((0, 0), (0, size - used))) if len(mixing) else mixing
        root, records = self._store(theta, constants.corrects), self._records
        trace = blank = np.empty((self._history.room, size))
        for block, order in self.sampler.batches(in_order=in_order):
            view = kernels.view_of(block)
            cells = size + 6 + mixing.size // 4 + len(view.values) // block.height
            most = max((_CALL_CELLS + LANES * len(records)) // (cells * constants.batch), 1) * constants.batch
            for start in range(0, len(order), most):
                part = order[start : start + most]
                kernel = kernels.take_steps.sized((cells * len(part) + len(records)) / LANES)
                longest = kernel(view, part, rates(len(part)), transform, constants, self._table, records, blank)
                self.longest, blank = max(self.longest, longest), blank[-(-len(part) // constants.batch) :]
                self._history.advance(len(part) / self.sampler.n_obs)
        moved, self.trace = np.empty(len(theta)), np.empty((len(trace), len(theta)))
        moved[self.sampler.sparse_places] = records[:, THETA] * root
        moved[self.buffered], self.trace[:, self.buffered] = self._table[THETA, :used], trace[:, :used]
        return moved


def _aligned(height: int, width: int) -> Floats:
    """Zeros that start on a cache line."""
    spare = np.zeros(height * width + LANES)
    return spare[-spare.ctypes.data % 64 // 8 :][: height * width].reshape(height, width)
