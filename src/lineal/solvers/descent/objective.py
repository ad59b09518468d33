"""J, its gradient and its curvature: from `Moments` at no cost per row, or else by passes over the rows."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lineal.kernels import Floats, Ints
from lineal.moments import Block, BlockSource, Marginals, Moments, reciprocal
from lineal.solvers.descent.kernels import add_gradient, view_of
from lineal.solvers.descent.scaling import Penalty, Scaling, mean_squares
from lineal.solvers.least_squares import Solution

FLAT = 1e-6
"""The least curvature that is assumed where the true one is unknown, relative to a diagonal of ones."""
_FEW = 50
"""Up to this many columns, singular values cost too little to be worth avoiding."""
_CARRIED = 100.0
"""A loss is found afresh once it carries the rounding of this many of its size."""
_NULL = 1e-13
"""Singular values this far below the largest are rounding noise."""


class Point(NamedTuple):
    """Coefficients, with J and the gradient of its smooth part."""

    theta: Floats
    loss: float
    gradient: Floats
    fallen: float = 0.0
    """The sum of the losses that this one was found from by subtraction, whose rounding it carries."""


class Objective(ABC):
    """J as a function of theta."""

    def __init__(self, scaling: Scaling, penalty: Penalty) -> None:
        self.scaling, self.penalty = scaling, penalty

    @abstractmethod
    def squares(self, theta: Floats, response: float) -> tuple[float, Floats]:
        """|Z theta - response * y|^2 / 2W, weighted, and its gradient. `response` is 1 or 0."""

    def at(self, theta: Floats) -> Point:
        """Evaluate J."""
        loss, gradient = self.squares(theta, 1.0)
        return Point(theta, loss + self.penalty.value(theta), gradient + self.penalty.gradient(theta))

    def reach(self, point: Point, theta: Floats, fall: float, change: Floats) -> Point:
        """The point at theta, where J is lower than at `point` by `fall`, and the gradient differs by `change`."""
        return self.at(theta)

    def losses(self, thetas: Floats) -> Floats:
        """J at each row."""
        return np.array([self.at(theta).loss for theta in thetas])

    def bend(self, direction: Floats) -> tuple[float, Floats]:
        """d'Hd and Hd, for the Hessian H."""
        half, product = self.squares(direction, 0.0)
        extra = self.penalty.curvature * direction
        return 2 * half + float(extra @ direction), product + extra

    def steepest(self, pace: Floats | float = 1.0, rounds: int = 30) -> float:
        """The largest eigenvalue of diag(pace) H, by power iteration, which approaches it from below."""
        vector = np.random.default_rng(0).standard_normal(len(self.scaling.factor))
        root, value = np.sqrt(pace), 1.0
        for _ in range(rounds):
            vector = root * self.bend(root * vector / (np.linalg.norm(vector) or 1.0))[1]
            value = float(np.linalg.norm(vector))
        return value

    def gap(self, slope: Floats) -> float:
        """How far J can be above its minimum, given a subgradient, in balanced coordinates."""
        curvature = self.penalty.curvature[1:][self.scaling.factor[1:] > 0].min(initial=1.0)
        return float(slope @ slope) / (2 * max(float(curvature), FLAT))


class FromRows(Objective):
    """Each evaluation is one pass, on all cores or on a cluster. Rows that are `complete` need no screening."""

    def __init__(
        self, rows: BlockSource, complete: bool, marginals: Marginals, weight: float, scaling: Scaling, penalty: Penalty
    ) -> None:
        super().__init__(scaling, penalty)
        self._rows, self._complete, self._marginals, self._weight = rows, complete, marginals, weight

    def reach(self, point: Point, theta: Floats, fall: float, change: Floats) -> Point:
        """J is quadratic, so this needs no pass until rounding has built up."""
        loss, fallen = point.loss - fall, point.fallen + point.loss
        return Point(theta, loss, point.gradient + change, fallen) if fallen < _CARRIED * loss else self.at(theta)

    def squares(self, theta: Floats, response: float) -> tuple[float, Floats]:
        scaling = self.scaling
        if not (response or theta[1:].any()):  # The constant's products with the columns are their means.
            means = (np.append(1.0, self._marginals.mean[:-1]) - scaling.centre) * scaling.factor
            product = means * (theta[0] * scaling.factor[0] * self._marginals.weight / self._weight)
            return float(product[0] * theta[0]) / 2, product
        work = partial(_block_squares, scaling.centre, scaling.level, theta * scaling.factor, response)
        total: Floats | None = self._rows.map_merge(work, unscreened=self._complete)
        assert total is not None
        return float(total[-1]) / (2 * self._weight), total[:-1] * scaling.factor / self._weight


def null_vector(rows: BlockSource | None, marginals: Marginals, intercept: bool) -> Floats | None:
    """A combination of [1, X] that vanishes on these rows, and by chance on no row outside their span.

    It is what remains of random coefficients once their fit is taken out, by conjugate gradients. Without the rows,
    or if that fails, it covers only the columns that never vary. Its values are near 1 where they are not zero.
    """
    centre = np.append(0.0, marginals.mean[:-1] * intercept)
    spreads = np.append(float(intercept), np.sqrt(mean_squares(marginals, centre)))
    scaling = Scaling(centre, reciprocal(spreads))
    random = np.random.default_rng(0).uniform(1, 2, len(centre))
    null = np.where(spreads > 0, 0.0, random / np.where(centre, np.abs(centre), 1.0))
    null[0] = -null @ centre
    if rows:
        from scipy.sparse.linalg import LinearOperator, cg

        objective = FromRows(rows, False, marginals, marginals.weight, scaling, Penalty(0 * centre, 0 * centre))
        hessian = LinearOperator((len(centre),) * 2, lambda theta: objective.bend(theta)[1], dtype=np.float64)
        fit, failed = cg(hessian, hessian @ random, rtol=1e-14, maxiter=2000)
        rest = (random - fit) * (spreads > 0)
        if not failed and np.abs(rest).max() > 1e-4 and objective.bend(rest)[0] * marginals.n_obs < 1e-14:
            null += scaling.line(rest)
    return null if null.any() else None


def _block_squares(centre: Floats, level: float, slopes: Floats, response: float, block: Block) -> Floats:
    """The sums of w r ([1, X] - centre), and then of w r^2."""
    size = block.dense.width
    places = slice(None) if block.places is None else np.append(0, 1 + block.places)
    centre, view, table = centre[places], view_of(block), np.zeros((len(slopes) + 1, 2))
    table[:-1, 0] = slopes[places]
    table[0, 0] -= np.einsum("i,i", centre[size:], table[size:-1, 0])
    sums, kernel = table[:, 1], add_gradient.sized((block.height * size + len(view.values)) / 16)
    sums[-1] = kernel(view, block.dense.rows, block.height, np.append(level, centre[1:size]), response, table)
    with np.errstate(all="ignore"):
        sums[size:-1] -= centre[size:] * sums[0]
    if block.places is not None:
        sums[places] = sums[:-1].copy()
    return sums


class FromMoments(Objective):
    """The squares as base + |root theta - effects|^2 / 2, a form in which nothing cancels however good the fit."""

    def __init__(self, moments: Moments, solution: Solution, scaling: Scaling, penalty: Penalty) -> None:
        super().__init__(scaling, penalty)
        weight, factor, kept = moments.weight, scaling.factor, solution.kept[1:]
        self._moments = moments
        self._means = np.append(1.0, moments.mean[:-1] - scaling.centre[1:]) * factor
        self._level = float(moments.mean[-1]) - scaling.level
        self.base = solution.rss / (2 * weight)
        self.root = np.zeros((1 + int(kept.sum()), len(factor)))
        self.root[0] = factor[0] * self._means
        self.root[1:, 1:] = _triangle(solution) * (factor[1:] / math.sqrt(weight))
        self.effects = np.append(factor[0] * self._level, solution.effects[1:][kept] / math.sqrt(weight))

    def squares(self, theta: Floats, response: float) -> tuple[float, Floats]:
        residual = self.root @ theta - response * self.effects
        return response * self.base + float(residual @ residual) / 2, residual @ self.root

    def losses(self, thetas: Floats) -> Floats:
        residuals = thetas @ self.root.T - self.effects
        squares = np.einsum("ij,ij->i", residuals, residuals) + thetas**2 @ self.penalty.l2
        return np.asarray(self.base + squares / 2 + np.abs(thetas) @ self.penalty.l1)

    def normal_equations(self) -> tuple[Floats, Floats]:
        """Z'WZ / W and Z'Wy / W, straight from the sums."""
        factor, cross = self.scaling.factor[1:], self._moments.cross / self._moments.weight
        hessian, target = np.outer(self._means, self._means), self._means * self._level
        hessian[1:, 1:] += cross[:-1, :-1] * np.outer(factor, factor)
        target[1:] += cross[:-1, -1] * factor
        return hessian, target

    def spectrum(self, columns: Ints) -> tuple[Floats, Floats]:
        """The square roots of the eigenvalues of this part of the Hessian, largest first, and their vectors as rows."""
        stacked = np.vstack([self.root[:, columns], np.diag(np.sqrt(self.penalty.curvature[columns]))])
        if len(columns) > _FEW:
            hessian = stacked.T @ stacked
            with suppress(np.linalg.LinAlgError):  # Where no direction is nearly flat, the squares lose nothing.
                np.linalg.cholesky(hessian - FLAT * np.trace(hessian) * np.eye(len(columns)))
                values, vectors = np.linalg.eigh(hessian)
                return np.sqrt(values[::-1]), vectors.T[::-1].copy()
        _, values, vectors = np.linalg.svd(np.linalg.qr(stacked, mode="r"))
        return np.where(values > _NULL * values.max(initial=0.0), values, 0.0), vectors

    @cached_property
    def whole_spectrum(self) -> tuple[Floats, Floats]:
        """The spectrum of the whole Hessian."""
        return self.spectrum(np.arange(self.root.shape[1]))

    @property
    def flattest(self) -> float:
        """The smallest eigenvalue of the Hessian that is not zero."""
        values = self.whole_spectrum[0]
        return float(values[values > 0].min(initial=1.0)) ** 2

    def steepest(self, pace: Floats | float = 1.0, rounds: int = 30) -> float:
        hessian = self.root.T @ self.root + np.diag(self.penalty.curvature)
        return float(np.linalg.eigvalsh(hessian * np.sqrt(np.outer(pace, pace)))[-1])

    def gap(self, slope: Floats) -> float:
        """g' H^-1 g / 2: the exact gap, or under an L1 penalty a bound on it."""
        values, vectors = self.whole_spectrum
        scaled = (vectors @ slope) * reciprocal(np.where(values > 0, values, math.sqrt(FLAT)))
        return float(scaled @ scaled) / 2


def _triangle(solution: Solution) -> Floats:
    """R such that R'R is the cross-products of X, about the means if there is an intercept, with a row per rank."""
    kept, basis = solution.kept[1:], solution.basis[0, 1:-1, 1:-1]
    # Solving for the rows of R, by substitution, keeps R b accurate even where b is huge.
    triangle = np.linalg.inv(basis[np.ix_(kept, kept)].T[::-1, ::-1])[::-1, ::-1].T
    root = np.empty((len(triangle), len(kept)))
    root[:, kept], root[:, ~kept] = triangle, -triangle @ basis[np.ix_(kept, ~kept)]
    return root
