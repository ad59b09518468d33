"""Ridge's leave-one-out residuals, e_i / (1 - h_i), for all alphas at once.

In an orthonormal basis U of the columns that also diagonalises the penalty, ridge damps each direction by
d = alpha / (value + alpha). So I - H = (I - UU') + U diag(d) U', which is summed without cancellation.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lineal.errors import LimitError
from lineal.kernels import Floats, add_pairs, extend, products
from lineal.limits import MAX_COLUMNS
from lineal.moments import Block, BlockSource, PrecisionError, Statistics, reciprocal
from lineal.solvers.least_squares import solve
from lineal.solvers.penalized.dual import graded_svd, spectrum
from lineal.solvers.penalized.extended import shortest
from lineal.solvers.penalized.problem import PenalizedProblem
from lineal.solvers.penalized.validation import Sample
from lineal.solvers.penalized.wide import Observations, WideProblem

_PIECE_CELLS = 1 << 16
_PLAIN_EXPOSURE = 1e6
_SATURATED = 1e-11
"""A row whose leverage without a penalty is this near to 1 is fitted exactly."""


def _residuals(u: Floats, y: Floats, effects: Floats, damping: Floats) -> Floats:
    """By row, response and alpha; infinite where a row cannot be predicted. `u` is overwritten."""
    outside = y - u @ effects
    numerators = (u @ (effects[:, :, None] * damping[:, None]).reshape(len(damping), -1)).reshape(*y.shape, -1)
    u *= u
    rest = 1.0 - u.sum(axis=1)
    outside[rest < _SATURATED] = rest[rest < _SATURATED] = 0.0
    denominators = u @ damping
    denominators += rest[:, None]
    numerators += outside[:, :, None]
    with np.errstate(all="ignore"):
        numerators /= denominators[:, None]
    if not rest.all():
        numerators[np.broadcast_to(denominators[:, None] < 1e-26, numerators.shape)] = np.inf
    return numerators


@dataclass(eq=False)
class Smoother:
    """Gives the residuals of blocks of the rows that were summed."""

    directions: Floats
    """Extended rows over [1, X] that give U."""
    at_centre: Floats
    centre: Floats
    """A point of [X, Y]."""
    effects: Floats
    damping: Floats
    plain: bool
    """Whether float64 is enough to find U."""

    @staticmethod
    def of(sample: Statistics, problem: PenalizedProblem, alphas: Floats) -> Smoother:
        """For penalties of alpha * |b|^2 against the weighted sum of squares."""
        intercept, moments, width = problem.settings.intercept, sample.moments, len(problem.lengths)
        first = sample.response(0)
        solution = solve(first.moments, first.noise, intercept=intercept)
        if not moments.precise and (solution.exposure > _PLAIN_EXPOSURE or solution.rank < width + intercept):
            raise PrecisionError
        whitener, metric = solution.whitener, problem.factors * problem.lengths
        slopes = shortest(solution, first.moments, first.noise, whitener[0, 1:, int(intercept) :], metric)
        _, costs, turn = graded_svd(metric[:, None] * slopes)
        rotation = np.eye(solution.rank)
        rotation[intercept:, intercept:] = turn
        directions = products(extend(rotation.T), whitener)
        strengths = np.append(np.zeros(int(intercept)), costs**2)[:, None] * alphas
        centre = moments.shift if intercept else np.zeros(moments.width)
        centred = directions.copy()
        centred[:, :, :1] = products(directions, extend(np.append(1.0, centre[:width])[None]))
        effects = products(centred, moments.about(centre)[:, width + 1 :, : width + 1])[0]
        plain = solution.exposure <= _PLAIN_EXPOSURE
        return Smoother(directions, centred[0, :, 0], centre, effects, strengths / (1.0 + strengths), plain)

    def residuals(self, block: Block) -> Iterator[tuple[slice, Floats]]:
        """For pieces of a block, their place in it and their residuals times the roots of the weights."""
        width, y = block.width, block.responses
        for rows, piece in block.split(max(_PIECE_CELLS // (width + self.damping[:1].size * y.shape[1] + 1), 256)):
            if self.plain:
                x = piece.matrix()
                x -= self.centre[:width]
                u = x @ self.directions[0, :, 1:].T
                u += self.at_centre
            else:
                u = piece.combine(self.directions).T
            targets = y[rows] - self.centre[width:]
            if piece.weights is not None:
                u, targets = (np.sqrt(piece.weights)[:, None] * part for part in (u, targets))
            yield rows, _residuals(u, targets, self.effects, self.damping)


def left_out(
    rows: BlockSource, whole: Sample, problems: Sequence[PenalizedProblem], alphas: Floats, out: Floats | None = None
) -> Floats:
    """The sums of w e^2 and of w e^4, by response and alpha, with e in units of the first response's spread.

    The alphas weigh against the sum of squares. `out` gets sqrt(w) e for each usable row, in order.
    """
    scale = math.sqrt(problems[0].total) or 1.0
    if isinstance(whole, Observations):
        residuals = _wide_residuals(problems, alphas)
        if out is not None:
            out[:] = residuals
        return _power_sums(residuals / scale, whole.weights)
    smoother = Smoother.of(whole, problems[0], alphas)
    shape = (2, len(problems), len(alphas))

    def work(block: Block, keep: bool = False) -> tuple[Floats, list[Floats]]:
        total, kept = np.zeros(shape), []
        for at, residuals in smoother.residuals(block) if block.height else ():
            total += _power_sums(residuals / scale, None if block.weights is None else block.weights[at])
            kept += [residuals] * keep
        return total, kept

    complete = whole.counts.n_used == whole.counts.n_rows
    found = rows.map_merge(partial(work, keep=out is not None), add_pairs, unscreened=complete)
    assert found is not None
    if out is not None:
        np.concatenate(found[1], out=out)
    return found[0]


def _power_sums(residuals: Floats, weights: Floats | None) -> Floats:
    squares = np.square(residuals, out=residuals)
    weighted = squares if weights is None else squares / weights[:, None, None]
    return np.array([squares.sum(axis=0), np.einsum("ijk,ijk->jk", weighted, squares)])


def _wide_residuals(problems: Sequence[Any], alphas: Floats) -> Floats:
    """What `Smoother.residuals` gives, for all the rows of `WideProblem` problems on the same columns."""
    first: WideProblem = problems[0]
    z, alphas = first.z, alphas / first.weight
    if z.height > MAX_COLUMNS or (parts := spectrum(z, float(alphas.min()))) is None:
        raise LimitError(
            f"Leave-one-out cannot be done on {z.height:,} rows by {z.width:,} columns: its matrices would not fit in "
            "memory. Use k-fold cross-validation."
        )
    u, y = np.column_stack([z.basis, parts.left]), np.column_stack([problem.y for problem in problems])
    damping = np.zeros((u.shape[1], len(alphas)))
    damping[z.basis.shape[1] :] = alphas * reciprocal(parts.values[:, None] + alphas)
    if len(parts.values) + z.basis.shape[1] == z.height and not alphas.all():  # The limit as alpha goes to zero.
        damping[z.basis.shape[1] :, alphas == 0] = parts.values.min() / parts.values[:, None]
    return np.asarray(_residuals(u, y, u.T @ y, damping) * np.sqrt(first.weight))
