"""Stepwise selection of whole terms, from the moments alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lineal.kernels import Floats, Ints
from lineal.moments import Moments
from lineal.solvers.least_squares import solve_subset
from lineal.solvers.sweep import Sweep

Terms = frozenset[int]
_TIE = 1e-8
"""Changes of the criterion that agree to this share are tied, and the first term wins. Rounding stays far below it."""


@dataclass
class Search:
    """A greedy search for the terms that minimise n log(RSS) + penalty * rank."""

    moments: Moments
    """Of every column that a model might use, and the response last."""
    noise: Floats
    intercept: bool
    factors: Sequence[frozenset[str]]
    """For each term, what it multiplies."""
    categorical: Collection[str]
    columns: Callable[[Terms], Ints | None]
    """The columns of a model; None if the moments lack some."""
    penalty: float

    def __post_init__(self) -> None:
        products = [k for k, factors in enumerate(self.factors) if len(factors) > 1]
        self._above = [{k for k in products if self.factors[k] > own} for own in self.factors]
        self._below: list[set[int]] = [set() for _ in self.factors]
        for term, above in enumerate(self._above):
            for other in above:
                self._below[other].add(term)
        self._blocks = {k: self._difference(frozenset(self._below[k]), k) for k in self._fixed_terms()}

    def _fixed_terms(self) -> Iterator[int]:
        """The terms that have the same columns in any model, and change no other's: their margins come before them."""
        earlier = {frozenset[str]()} if self.intercept else set()
        for k, own in enumerate(self.factors):
            if all(own - {name} in earlier for name in own if name in self.categorical):
                yield k
            earlier.add(own)

    def _difference(self, terms: Terms, k: int) -> Ints | None:
        """The columns that adding or dropping a term adds or drops; None if it also recodes other terms."""
        smaller, larger = self.columns(terms - {k}), self.columns(terms | {k})
        if smaller is None or larger is None or not np.isin(smaller, larger).all():
            return None
        return np.setdiff1d(larger, smaller)

    def _block(self, terms: Terms, k: int) -> Ints | None:
        return self._blocks[k] if k in self._blocks else self._difference(terms, k)

    def walk(self, current: Terms, addable: Terms, droppable: Terms) -> Iterator[tuple[Terms, float, int]]:
        """Each model on the way, with its RSS and rank. A term enters after its margins, and leaves before them."""
        sweep, block = Sweep(self.moments, self.noise, self.intercept), None
        while (columns := self.columns(current)) is not None:
            sweep.move(block, columns)
            yield current, sweep.rss, sweep.rank
            moves = [k for k in sorted(current & droppable) if not self._above[k] & current]
            moves += [k for k in sorted(addable - current) if self._below[k] <= current]
            if (best := self._best(sweep, current, moves)) is None:
                return
            block, current = self._block(current, best), current ^ {best}

    def _best(self, sweep: Sweep, current: Terms, moves: list[int]) -> int | None:
        """The term to add or drop. Exact fits beat all others, the smallest first, unless they are saturated."""
        best, n_obs = None, self.moments.n_obs
        least, fewest = 0.0 if sweep.rss else -math.inf, sweep.rank
        for k in moves:
            block = self._block(current, k)
            exact = not (sweep.rss or len(sweep.aliased))
            if exact and block is not None and (k not in current or 0 < len(block) <= sweep.rank - fewest):
                continue  # It cannot give a smaller exact fit.
            rss, rank = (block is not None and sweep.trial(block)) or self._solve(current ^ {k}, sweep.rank)
            if k in current and rank == sweep.rank and math.isfinite(rss):  # The term was aliased.
                return k
            if rank == sweep.rank or rank >= n_obs or (rss and not sweep.rss):
                continue
            change = n_obs * math.log(rss / sweep.rss) + self.penalty * (rank - sweep.rank) if rss else -math.inf
            if change < least - _TIE * (self.penalty + abs(least)) or (not rss and (least > change or rank < fewest)):
                best, least, fewest = k, change, rank
        return best

    def _solve(self, terms: Terms, rank: int) -> tuple[float, int]:
        if (columns := self.columns(terms)) is None:
            return math.inf, rank
        found = solve_subset(self.moments, self.noise, columns, intercept=self.intercept)
        return found.rss, found.rank
