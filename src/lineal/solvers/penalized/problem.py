"""What is asked of a penalised solver, and what it answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lineal.kernels import Floats, Mask, extend, products

TOL = 1e-12
MAX_ITER = 10_000
EXPOSURE_LIMIT = 1e7
"""The most that a float64 solve may amplify rounding errors. It leaves about nine digits."""
_FINEST_TOL = 1e-13


class PenaltySettings(NamedTuple):
    """What stays the same along a path and over the folds."""

    intercept: bool = True
    standardize: bool = True
    positive: bool = False
    unpenalized: tuple[int, ...] = ()
    tol: float = TOL
    max_iter: int = MAX_ITER
    averaged: bool = True
    """Whether alpha weighs against the mean of the squared residuals, and not against their sum."""

    def allowed_gap(self, total: float) -> float:
        """The duality gap that counts as converged, for a response of this mean square."""
        return max(self.tol, _FINEST_TOL) * total

    def factors(self, lengths: Floats, spreads: Floats, alive: Mask) -> Floats:
        """The penalty factors of columns with these root mean squares and standard deviations."""
        factors = np.divide(spreads if self.standardize else 1.0, lengths, out=np.ones(len(lengths)), where=alive)
        if self.unpenalized:
            factors[list(self.unpenalized)] *= ~alive[list(self.unpenalized)]
        return factors


class ScaledSolutions(NamedTuple):
    """Solutions for columns of length 1, one row or item for each alpha."""

    coef: Floats
    gaps: Floats
    n_iter: Floats
    converged: Mask

    @staticmethod
    def zeros(count: int, width: int) -> ScaledSolutions:
        """Room for solutions, to be filled in."""
        return ScaledSolutions(np.zeros((count, width)), np.zeros(count), np.ones(count), np.ones(count, bool))

    def take(self, index: Any) -> ScaledSolutions:
        """Some of the solutions."""
        return ScaledSolutions(*(part[index] for part in self))

    def put(self, index: Any, other: ScaledSolutions) -> None:
        """Overwrite some of the solutions."""
        for mine, theirs in zip(self, other, strict=True):
            mine[index] = theirs


@dataclass(eq=False, slots=True)
class Lines:
    """For each alpha, the line y - centre_y = offset + (x - centre_x)'coef, in the original units."""

    coef: Floats
    centre: Floats
    """A point of [X, y] near the means, which keeps large offsets out of the sums."""
    offsets: Floats
    gaps: Floats
    n_iter: Floats
    converged: Mask

    @property
    def intercepts(self) -> Floats:
        """The intercept of each line."""
        return np.asarray(self.centre[-1] - self.coef @ self.centre[:-1] + self.offsets)

    def take(self, k: int) -> Lines:
        """One of the lines."""
        at = slice(k, k + 1)
        return Lines(self.coef[at], self.centre, self.offsets[at], self.gaps[at], self.n_iter[at], self.converged[at])

    def line(self, k: int) -> Floats:
        """The coefficients of [1, X] as an extended vector."""
        line = np.zeros((2, len(self.centre)))
        line[0, 0], line[0, 1:] = self.offsets[k], self.coef[k]
        point = np.concatenate([[1.0], -self.centre[:-1], self.centre[-1:]])
        line[:, 0] = products(extend(np.append(line[0], 1.0)[None]), extend(point[None]))[:, 0, 0]
        return line


class PenalizedProblem(ABC):
    """One response and its predictors, ready to be solved at any alpha."""

    settings: PenaltySettings
    weight: float
    total: float
    """The mean square of the response, about its mean if there is an intercept."""
    lengths: Floats
    """The root mean square of each column, likewise; zero where it is constant."""
    spreads: Floats
    """The standard deviation of each column."""
    factors: Floats

    def solve(self, alphas: Floats, l1_ratio: float, start: Floats | None = None) -> Lines:
        """The solutions for decreasing alphas. `start` is a guess at the first."""
        if not self.settings.averaged:
            alphas = alphas / self.weight
        start = np.zeros(len(self.lengths)) if start is None else start * self.lengths
        if self.settings.positive:
            start = np.where(self.factors > 0, np.maximum(start, 0.0), start)
        return self._solve(alphas, l1_ratio, start)

    def first_alpha(self) -> float:
        """The least alpha at which the lasso sets every penalised coefficient to zero."""
        pull = self.null_gradient()
        penalized = self.factors > 0
        pull = (pull if self.settings.positive else np.abs(pull))[penalized]
        return float((pull / self.factors[penalized]).max(initial=0.0))

    @abstractmethod
    def null_gradient(self) -> Floats:
        """Z'r for the residual r on the unpenalised columns alone."""

    @abstractmethod
    def _solve(self, alphas: Floats, l1_ratio: float, start: Floats) -> Lines: ...
