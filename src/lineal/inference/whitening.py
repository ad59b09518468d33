"""Rows in the fit's orthonormal basis, where every later sum is well-conditioned.

With T the whitener, q = [1, x] T. Leverage is w |q|^2, and any covariance is T M T' for a matrix M of sums over q.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lineal.kernels import Floats, Ints, extend, products
from lineal.moments import Block, Columns, Moments
from lineal.moments.combine import sum_groups
from lineal.solvers.least_squares import Solution

_PLAIN_EXPOSURE = 1e4
_PIECE_CELLS = 1 << 16


class Whitening:
    """The map from [1, X] to the orthonormal basis, in extended precision where the design needs it."""

    def __init__(self, solution: Solution, moments: Moments) -> None:
        self.delicate = solution.exposure > _PLAIN_EXPOSURE
        self._centre = moments.shift[:-1]
        self._factors = np.ascontiguousarray(solution.whitener.transpose(0, 2, 1))
        self._shifted = self._factors.copy()  # For [1, X - centre], where float64 loses nothing to offsets.
        self._shifted[:, :, :1] = products(self._factors, extend(np.append(1.0, self._centre)[None]))
        self.rank = self._factors.shape[1]

    def pieces(self, block: Block) -> Iterator[tuple[slice, Floats]]:
        """The block's whitened rows, unweighted, a cache-sized piece at a time."""
        most = max(_PIECE_CELLS // (block.width + 1), 256)
        if self.delicate:
            return ((rows, piece.combine(self._factors).T) for rows, piece in block.split(most))
        return block.products(self._centre, self._shifted[0].T, most)

    def lengths(self, block: Block, meat: Floats | None = None) -> Floats:
        """q'q for each row, or q' meat q."""
        out = np.empty(block.height)
        for rows, white in self.pieces(block):
            out[rows] = np.einsum("ij,ij->i", white, white if meat is None else white @ meat)
        return out

    def cross(self, moments: Moments) -> Floats:
        """The sum of w q q' over the rows that these moments of [X, y] summarise."""
        gram = moments.about(np.append(self._centre, 0.0))[:, :-1, :-1]
        if self.delicate:
            return np.asarray(products(products(self._shifted, gram), self._shifted)[0])
        return np.asarray(self._shifted[0] @ gram[0] @ self._shifted[0].T)

    def group_sums(self, block: Block, scale: Floats, codes: Ints, groups: int) -> Floats:
        """For each group, the sum of scale * q over its rows."""
        if self.delicate:
            white = Columns([block.combine(self._factors).T], block.height)
            return sum_groups(white, None, np.zeros(self.rank), scale, codes, groups)[:, 1:]
        return block.group_sums(self._centre, self._shifted[0].T, scale, codes, groups)
