"""How well a least-squares fit explains its own rows, and how well any line predicts other rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lineal.formula.scale import Scale
from lineal.inference.tests import Record
from lineal.kernels import Floats
from lineal.moments import Block, Columns, Moments
from lineal.solvers.cholesky import EXACT_FIT_NOISE
from lineal.solvers.least_squares import Solution


def ratio(top: float, bottom: float) -> float:
    """top / bottom, or NaN where the bottom is not positive."""
    return top / bottom if bottom > 0 else math.nan


def total_squares(moments: Moments, intercept: bool) -> float:
    """The last column's sum of squares, about zero without an intercept. Zero if it varies by rounding only."""
    weight, sums = moments.weight, float(moments.gram[0, 0, -1])
    centred = float(moments.gram[0, -1, -1]) - sums * sums / weight
    level = weight * float(moments.mean[-1]) ** 2
    return centred + level if not intercept else centred if centred > level * EXACT_FIT_NOISE**2 else 0.0


def r_squared(solution: Solution, moments: Moments, intercept: bool) -> float:
    """The explained share of the sum of squares, computed so that it is accurate near 0 as well as near 1."""
    explained = math.fsum(solution.effects[intercept:] ** 2)
    return ratio(explained, explained + solution.rss) if total_squares(moments, intercept) else math.nan


def log_likelihood(rss: float, moments: Moments) -> float:
    """The Gaussian log-likelihood at its maximum; NaN for an exact fit, where it is unbounded."""
    n = moments.n_obs
    return (moments.log_weight - n * (math.log(2 * math.pi * rss / n) + 1)) / 2 if rss > 0 else math.nan


@dataclass(frozen=True)
class Score(Record):
    """The errors of predictions on `n_obs` complete rows."""

    r_squared: float
    """1 - RSS/TSS on these rows. It is negative if the predictions are worse than a constant."""
    mse: float
    """The mean squared error."""
    rmse: float
    """The root of the mean squared error, in the units of the response."""
    mae: float
    """The mean absolute error."""
    n_obs: int
    """The number of rows that were scored."""
    n_unseen: int = 0
    """Further rows that got no prediction: the fit did not have their level, or their combination of levels."""

    def __iter__(self) -> Iterator[str]:
        return (name for name in vars(self) if name != "n_unseen" or self.n_unseen)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def residual_factors(line: Floats) -> Floats:
    """The factors that make `Block.combine` give y minus the line."""
    return np.concatenate([-line, [[1.0], [0.0]]], axis=1)[:, None]


def error_moments(line: Floats, block: Block, scale: Scale | None = None) -> Moments:
    """The moments of a line's absolute errors, and of the response."""
    return moments_of_errors(block.combine(residual_factors(line))[0], block, scale)


def moments_of_errors(errors: Floats, block: Block, scale: Scale | None) -> Moments:
    """The same, from each row's error on the formula's scale."""
    y = block.y if block.effects is None else block.y + block.effects
    if scale:
        whole = block.observed
        y = scale.ends(whole)
        errors = y - scale.points(whole - errors)
    return Moments.of(Columns([np.abs(errors), y], block.height), weights=block.weights)


def score(errors: Moments, intercept: bool, n_unseen: int = 0) -> Score:
    """From the `error_moments` of all the rows."""
    mae = float(errors.mean[0])
    mse = float(errors.variance[0]) + mae * mae
    explained = 1 - ratio(mse * errors.weight, total_squares(errors, intercept))
    return Score(explained, mse, math.sqrt(mse), mae, errors.n_obs, n_unseen)
