"""The sweep operator (Goodnight 1979): what adding or dropping columns does to a fit, without solving it again."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from lineal.kernels import Floats, Ints, products
from lineal.kernels.extended import subtract
from lineal.moments import Moments
from lineal.solvers.cholesky import EXACT_FIT_NOISE, SUM_NOISE
from lineal.solvers.least_squares import solve_subset

_MOST_LOSS = 1e3
"""How much cancellation the float64 table may suffer before it is made afresh."""


class Sweep:
    """The cross-products C of [X, y], swept on the columns that a model estimates.

    The table holds -C^-1 among those, the other columns' residual cross-products, and between them the slopes. It is
    made in extended precision and updated in float64. Whatever rounding could decide is left to `solve_subset`.
    """

    def __init__(self, moments: Moments, noise: Floats, intercept: bool) -> None:
        self._moments, self._noise, self._intercept = moments, noise, intercept
        gram = moments.gram if intercept else moments.about(np.zeros(moments.width))
        means = np.outer(gram[0, 0, 1:], gram[0, 0, 1:] * intercept / moments.weight)
        self._cross = np.array(subtract(tuple(gram[:, 1:, 1:]), (means, 0.0)))
        squares = np.abs(self._cross[0].diagonal())
        errors = np.append(noise[1:-1], EXACT_FIT_NOISE) ** 2 * (squares + intercept * moments.weight * moments.mean**2)
        self._errors = errors + SUM_NOISE * squares

    def start(self, columns: Ints) -> None:
        """Make the table for the model of these columns."""
        solution = solve_subset(self._moments, self._noise, columns, intercept=self._intercept)
        self.rss, self.rank, kept = solution.rss, solution.rank, solution.kept[1:]
        self._swept = np.isin(np.arange(self._moments.width), columns[kept])
        self.aliased, inside, outside = columns[~kept], columns[kept], np.flatnonzero(~self._swept)
        root, rows = solution.whitener[:, 1:, int(self._intercept) :][:, kept], self._cross[:, outside]
        slopes = products(products(rows[:, :, inside], root.transpose(0, 2, 1)), root)
        left = subtract(tuple(rows), tuple(products(slopes, self._cross[:, :, inside])))[0]
        table = self._table = np.empty(self._cross.shape[1:])
        table[np.ix_(inside, inside)] = -root[0] @ root[0].T
        table[np.ix_(outside, inside)], table[np.ix_(inside, outside)] = slopes[0], slopes[0].T
        table[np.ix_(outside, outside)] = (
            left[:, outside] - left[:, inside] @ slopes[0].T
        )  # Cancels the slopes' errors.
        self._peaks = np.abs(table.diagonal())
        self._judge()

    def _judge(self) -> None:
        """Find the pivots that rounding could give, and the columns on which the model's aliasing hangs."""
        squares, pivots = self._table**2, np.abs(self._table.diagonal())
        self._floors = np.where(self._swept, 0.0, self._errors + (self._errors * self._swept) @ squares)
        self._tangled = self._swept & (
            squares[self.aliased] > np.outer(self._floors[self.aliased] / _MOST_LOSS, pivots)
        ).any(axis=0)
        self._tangled[self.aliased] = True

    def trial(self, block: Ints) -> tuple[float, int] | None:
        """The RSS and rank with these columns all added, or all dropped. None unless the table is sure of them."""
        if len(block) == 1:
            k = block.item()
            pivot, floor, dropping = self._table.item(k, k), self._floors.item(k), self._swept[k]
            if self._tangled[k] or floor / _MOST_LOSS < abs(pivot) <= floor * _MOST_LOSS:
                return None
            if abs(pivot) <= floor:
                return self.rss, self.rank
            change = self._table.item(k, -1) / pivot * self._table.item(k, -1)
        elif (inverse := self._inverse(block)) is None:
            return None
        else:
            change, dropping = self._table[block, -1] @ inverse @ self._table[block, -1], self._swept[block].any()
        if (rss := self.rss - change) <= max(self.rss / _MOST_LOSS, self._floors.item(-1) * _MOST_LOSS):
            return None
        return rss, self.rank + (-len(block) if dropping else len(block))

    def _inverse(self, block: Ints) -> Floats | None:
        """That of the table's block, if its columns are clear of rounding and of each other."""
        part = self._table[np.ix_(block, block)]
        if not self._tangled[block].any() and (np.abs(part.diagonal()) > self._floors[block] * _MOST_LOSS**2).all():
            with suppress(np.linalg.LinAlgError):
                lengths = np.sqrt(np.abs(part.diagonal()))
                inverse = np.linalg.inv(part / lengths / lengths[:, None])
                if np.abs(inverse).max(initial=0.0) < _MOST_LOSS:
                    return np.asarray(inverse / lengths / lengths[:, None])
        return None

    def move(self, block: Ints | None, columns: Ints) -> None:
        """Go to the model of these columns, by sweeping the block in which it differs where that is accurate."""
        found = self.trial(block) if block is not None and self.rss else None
        if block is None or found is None or (inverse := self._inverse(block)) is None:
            self.start(columns)
            return
        table, (self.rss, self.rank) = self._table, found
        losses, slopes = self._peaks[block] / np.abs(table.diagonal()[block]), table[:, block] @ inverse
        table -= slopes @ table[block]
        table[:, block] = np.where(self._swept[block], -slopes, slopes)
        table[block] = table[:, block].T
        table[np.ix_(block, block)], self._swept[block] = -inverse, ~self._swept[block]
        pivots = np.abs(table.diagonal())
        self._peaks = np.maximum(self._peaks, pivots)
        self._peaks[block] = pivots[block] * losses
        self._judge()
        if (self._peaks > _MOST_LOSS * np.maximum(pivots, self._floors / _MOST_LOSS)).any():
            self.start(columns)
