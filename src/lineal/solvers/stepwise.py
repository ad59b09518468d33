"""Stepwise selection of whole terms, from the moments alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lineal.kernels import Floats, Ints
from lineal.moments import Moments
from lineal.solvers.least_squares import Solution, solve_subset

Terms = frozenset[int]


@dataclass
class Search:
    """A greedy search for the terms that minimise n log(RSS) + penalty * rank."""

    moments: Moments
    """Of every column that a model might use, and the response last."""
    noise: Floats
    intercept: bool
    factors: Sequence[frozenset[str]]
    """For each term, what it multiplies."""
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

    def walk(self, start: Terms, addable: Terms, droppable: Terms) -> Iterator[tuple[Terms, Solution]]:
        """Each model on the way, the start first. A term enters only after its margins, and leaves only before them."""
        current: Terms | None = start
        while current is not None:
            columns = self.columns(current)
            assert columns is not None
            solution = self._solve(columns)
            yield current, solution
            moves = [current - {k} for k in sorted(current & droppable) if not self._above[k] & current]
            moves += [current | {k} for k in sorted(addable - current) if self._below[k] <= current]
            best, size = self._score(solution.rss, solution.rank), len(current)
            current = None
            for move in moves:
                rss, rank = self._try(move, columns, solution)
                score = self._score(rss, rank)
                if len(move) < size and rank == solution.rank and math.isfinite(rss):  # The term was aliased.
                    current = move
                    break
                if rank != solution.rank and score < best:
                    best, current = score, move

    def _solve(self, columns: Ints) -> Solution:
        return solve_subset(self.moments, self.noise, columns, intercept=self.intercept)

    def _try(self, move: Terms, columns: Ints, solution: Solution) -> tuple[float, int]:
        """The RSS and rank of a neighbouring model. Dropping one column adds (coef / unit error)^2 to the RSS."""
        others = self.columns(move)
        if others is None:
            return math.inf, solution.rank
        if len(others) == len(columns) - 1 and solution.rss and solution.rank == len(columns) + self.intercept:
            at = int(np.append(columns[:-1] != others, True).argmax())
            if (columns[at + 1 :] == others[at:]).all():
                loss = (solution.basis[0, at + 1, -1] / solution.unit_errors[at + 1]) ** 2
                return solution.rss + float(loss), solution.rank - 1
        found = self._solve(others)
        return found.rss, found.rank

    def _score(self, rss: float, rank: int) -> tuple[float, int]:
        """Exact fits come before all others, the smallest first; but one that is exact by saturation comes last."""
        if rank >= self.moments.n_obs:
            return math.inf, rank
        return self.moments.n_obs * math.log(rss) + self.penalty * rank if rss else -math.inf, rank
