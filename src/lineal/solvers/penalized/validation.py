"""K-fold cross-validation, and the alphas that it tries."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from lineal.data.engine import map_in_order
from lineal.moments import Floats
from lineal.solvers.penalized.problem import Problem
from lineal.solvers.penalized.study import Sample, Split

T = TypeVar("T")

_THREAD_WIDTH = 40
_LEAST_RATIO = 1e-3


def grid(problem: Problem, l1_ratio: float, count: int, n_obs: int) -> Floats:
    """Alphas evenly spaced in their logarithm, from a fit that is all but null to one that is all but unpenalised.

    The lasso's start where the first column enters, and go down by 1e-4, or 1e-2 with more columns than rows. They
    go further where the columns' units differ, or a ridge term would still shrink much.
    """
    units = problem.lengths[(problem.factors > 0) & (problem.lengths > 0)]
    if problem.settings.standardize or not len(units):
        units = np.ones(len(units) or 1)
    depth = 1e-4 if n_obs > len(problem.lengths) else 1e-2
    top, bottom = 100 * (units**2).sum(), depth / 100 * units.min() ** 2
    if l1_ratio > 0 and (first := problem.first_alpha()) > 1e-14 * np.sqrt(problem.total) * units.min():
        top = first * (1 + 1e-10) / max(l1_ratio, _LEAST_RATIO)
        ridge_bottom = 100 * bottom / (1 - l1_ratio) if l1_ratio < 1 else np.inf
        bottom = min(top * depth * units.min() / units.max(), ridge_bottom)
    return geometric(top, bottom, count)


def geometric(top: float, bottom: float, count: int) -> Floats:
    """`np.geomspace`, without the overhead that a small fit would notice."""
    return np.asarray(top * (bottom / top) ** (np.arange(count) / max(count - 1, 1)))


def over_splits(work: Callable[[Sample, Sample], T], splits: Sequence[Split], width: int) -> list[T]:
    """The result for each training and held-out sample; on all cores where the columns are enough to pay for it."""
    if width < _THREAD_WIDTH:
        return [work(*split()) for split in splits]
    return list(map_in_order(lambda split: work(*split()), splits))


def pooled(errors: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean of the folds' errors under the folds' weights, and its standard error."""
    share = weights / weights.sum()
    mean = share @ errors
    scale = np.where(mean > 0, mean, 1.0)  # Squares of squares can overflow.
    return mean, scale * np.sqrt(share @ ((errors - mean) / scale) ** 2 / (len(errors) - 1))


def choose(mean: Floats, std_err: Floats, rule: str) -> int:
    """Of decreasing alphas, the one with the least error, or for "1se" the first within a standard error of it."""
    best = int(mean.argmin())
    return best if rule == "min" else int((mean <= mean[best] + std_err[best]).argmax())
