"""One epoch of steps over a deck of rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lineal.moments import Floats
from lineal.solvers.descent.deck import Deck, Hand
from lineal.solvers.descent.kernels import (
    CUT,
    DRIFT,
    LASSO,
    PACE,
    RIDGE,
    SHRUNK,
    THETA,
    Dials,
    Frame,
    Slab,
    quickest,
    slab_of,
    take_steps,
)
from lineal.solvers.descent.scaling import Scaling

_CALL_CELLS = 1 << 23
"""The work of one call, small enough that Ctrl-C is answered promptly."""
_NO_MIXING = np.empty((0, 0))


class Sweep:
    """Lines the columns up as the kernel wants them, the buffered ones first, and runs it."""

    def __init__(self, deck: Deck, scaling: Scaling, advance: Callable[[float], None]) -> None:
        self.deck, self._scaling, self._advance = deck, scaling, advance
        rare = deck.rare[deck.sparse_places]
        self.buffered = np.concatenate([[0], deck.dense_places, deck.sparse_places[~rare]])
        """The places in theta of the columns that every step moves."""
        self._places = np.concatenate([self.buffered, deck.sparse_places[rare]])
        self._slots = np.empty_like(self._places)
        self._slots[self._places] = np.arange(len(self._places))
        self._table = np.zeros((CUT + 1, len(self._places)))
        self._table[SHRUNK] = 1.0
        self._last: tuple[Hand, Slab] | None = None
        self.longest = 0.0
        """The largest weighted squared length of a row in the last epoch."""

    def set(self, *, pace: Floats | float, drift: Floats | float, ridge: Floats, lasso: Floats | float = 0.0) -> None:
        """Fix the terms of the step, as `take_steps` names them."""
        for row, values in ((PACE, pace), (DRIFT, drift), (RIDGE, ridge), (LASSO, lasso)):
            self._table[row] = values if isinstance(values, float) else values[self._places]

    def run(
        self,
        theta: Floats,
        rates: Callable[[int], Floats],
        dials: Dials,
        *,
        mixing: Floats = _NO_MIXING,
        in_order: bool = False,
    ) -> Floats:
        """Theta after an epoch. `rates` gives those of the steps over the next so many rows."""
        frame = Frame(self._scaling.centre[self.buffered], self._scaling.factor[self.buffered], mixing)
        self._table[THETA], self.longest = theta[self._places], 0.0
        for hand, order in self.deck.deal(in_order=in_order):
            slab, size = self._slab(hand), len(self.buffered)
            cells = size + 6 + mixing.size // 4 + len(slab.values) // hand.dense.height
            most = max(_CALL_CELLS // (cells * dials.batch), 1) * dials.batch
            for start in range(0, len(order), most):
                part = order[start : start + most]
                kernel = quickest(take_steps, size, 2 * cells * len(part) + len(self._places))
                self.longest = max(self.longest, kernel(slab, part, rates(len(part)), frame, dials, self._table))
                self._advance(len(part) / self.deck.n_obs)
        return np.take(self._table[THETA], self._slots)

    def _slab(self, hand: Hand) -> Slab:
        """The hand with its sparse columns scaled, renumbered, and rid of stored zeros."""
        if self._last is None or self._last[0] is not hand:
            indptr, indices, values, _ = hand.sparse
            if not (stored := values != 0).all():
                indptr, indices, values = np.append(0, np.cumsum(stored))[indptr], indices[stored], values[stored]
            places = self.deck.sparse_places[indices]
            scaled = values * self._scaling.factor[places]
            self._last = hand, slab_of(hand.dense, hand.weights, indptr, self._slots[places], scaled)
        return self._last[1]
