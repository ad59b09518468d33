"""Rows in the fit's orthonormal basis, where every later sum is well-conditioned.

With T the whitener, q = [1, x] T. Leverage is w |q|^2, and any covariance is T M T' for a matrix M of sums over q.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lineal.kernels import Floats, extend, products
from lineal.moments import Block, Moments

PLAIN_EXPOSURE = 1e4
"""How much float64 may be let to amplify its rounding errors."""
_PIECE_CELLS = 1 << 16


class Whitening:
    """The map from [1, X] to the orthonormal basis, in extended precision if it is `delicate`."""

    def __init__(self, factors: Floats, centre: Floats, delicate: bool) -> None:
        """`factors` is T', extended, and `centre` is near the mean of X."""
        self._factors, self.centre, self.delicate = np.ascontiguousarray(factors), centre, delicate
        self._shifted, self.rank = self._about(centre), factors.shape[1]
        self._offsets = np.abs(factors[0, :, 1:] * centre).max(axis=0, initial=0.0)

    def _about(self, point: Floats) -> Floats:
        """The factors for [1, X - point], where float64 loses nothing to offsets."""
        moved = self._factors.copy()
        moved[:, :, :1] = products(self._factors, extend(np.append(1.0, point)[None]))
        return moved

    def is_delicate(self, block: Block) -> bool:
        """Whether a block needs extended precision. Its sparse columns cannot be centred, so their offsets count."""
        if self.delicate or not block.sparse:
            return self.delicate
        places = block.predictor_places()[1]
        return bool((self._offsets[places - 1] > PLAIN_EXPOSURE * np.abs(self._shifted[0, :, 0]).sum()).any())

    def of_sums(self, point: Floats, delicate: bool) -> Whitening:
        """The same map for blocks whose columns are sums of [1, X - point]."""
        return Whitening(np.insert(self._about(point), 0, 0.0, axis=2), np.zeros(len(point) + 1), delicate)

    def pieces(self, block: Block) -> Iterator[tuple[slice, Floats]]:
        """The block's whitened rows, unweighted, a cache-sized piece at a time."""
        most = max(_PIECE_CELLS // (block.width + 1), 256)
        if self.is_delicate(block):
            return ((rows, piece.combine(self._factors).T) for rows, piece in block.split(most))
        return block.products(self.centre, self._shifted[0].T, most)

    def leverages(self, block: Block) -> Floats:
        """w q'q for each row, and what any absorbed effects add."""
        out = np.empty(block.height)
        for rows, white in self.pieces(block):
            out[rows] = np.einsum("ij,ij->i", white, white)
        out = out if block.weights is None else out * block.weights
        return out if block.leverage is None else out + block.leverage

    def cross(self, moments: Moments) -> Floats:
        """The sum of w q q' over the rows that these moments of [X, y] summarise."""
        gram = moments.about(np.append(self.centre, 0.0))[:, :-1, :-1]
        if self.delicate:
            return np.asarray(products(products(self._shifted, gram), self._shifted)[0])
        return np.asarray(self._shifted[0] @ gram[0] @ self._shifted[0].T)
