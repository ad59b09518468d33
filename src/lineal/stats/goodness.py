"""How well a least-squares fit explains its own rows, and how well any line predicts other rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from lineal.data import Block, RowCounts, Rows
from lineal.data.survey import check_counts
from lineal.errors import DataError
from lineal.moments import Columns, Floats, Moments
from lineal.solvers.cholesky import EXACT_FIT_NOISE
from lineal.solvers.least_squares import Solution
from lineal.stats.record import Record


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
    mse: float
    rmse: float
    mae: float
    n_obs: int


def residual_factors(line: Floats) -> Floats:
    """The factors that make `Block.combine` give y minus the line."""
    return np.concatenate([-line, [[1.0], [0.0]]], axis=1)[:, None]


def score(rows: Rows, line: Floats, intercept: bool) -> Score:
    """Score a line in one pass."""
    total = rows.map_merge(
        partial(_errors, residual_factors(line)), lambda a, b: (a[0] + b[0], a[1] + b[1]), hasty=True
    )
    if total is None:
        raise DataError("The data has no rows.")
    moments, counts = total
    check_counts(counts)
    mae = float(moments.mean[0])
    mse = float(moments.cross[0, 0]) / moments.weight + mae * mae
    explained = 1 - ratio(mse * moments.weight, total_squares(moments, intercept))
    return Score(explained, mse, math.sqrt(mse), mae, moments.n_obs)


def _errors(factors: Floats, block: Block) -> tuple[Moments, RowCounts]:
    columns = Columns([np.abs(block.combine(factors)[0]), block.y], block.height)
    return Moments.of(columns, weights=block.weights), block.counts
