"""Samples of either form, their errors under cross-validation, and the alphas that it tries."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from lineal.kernels import Floats, map_in_order
from lineal.moments import Statistics
from lineal.solvers.penalized.problem import Lines, PenalizedProblem, PenaltySettings
from lineal.solvers.penalized.tall import TallProblem, mean_squared_errors
from lineal.solvers.penalized.wide import Observations

T = TypeVar("T")

_THREAD_WIDTH = 40
_LEAST_RATIO = 1e-3
_TIED = 1e-12

Sample: TypeAlias = Statistics | Observations
Splits: TypeAlias = Callable[[Callable[[Sample, Sample], Any]], list[Any]]
"""Applies a function to the training rows and the held-out rows of every split."""


def problems(sample: Sample, settings: PenaltySettings) -> Sequence[PenalizedProblem]:
    """One for each response."""
    if isinstance(sample, Observations):
        return sample.problems(settings)
    return [TallProblem(sample.response(k), settings) for k in range(sample.n_responses)]


def errors(sample: Sample, lines: Lines, k: int = 0, *, rough: bool = False) -> Floats:
    """The mean squared error of each line on one response. If `rough`, sums in float64 will do."""
    if isinstance(sample, Observations):
        return sample.mean_squared_errors(lines, k)
    return mean_squared_errors(sample.response(k).moments, lines, rough=rough)


def variance(sample: Sample, k: int = 0) -> float:
    """That of one response."""
    return sample.variance(k) if isinstance(sample, Observations) else float(sample.moments.variance[sample.width + k])


def held_out_errors(
    splits: Splits, settings: PenaltySettings, alphas: Floats, l1_ratio: float
) -> tuple[Floats, Floats, int]:
    """Each split's errors at decreasing alphas, its weight, and how many of all those fits did not converge."""

    def work(train: Sample, test: Sample) -> tuple[Floats, float, int]:
        lines = problems(train, settings)[0].solve(alphas, l1_ratio)
        return errors(test, lines), test.weight, int(np.count_nonzero(~lines.converged))

    found, weights, missed = zip(*splits(work), strict=True)
    return np.array(found), np.array(weights), sum(missed)


def grid(problem: PenalizedProblem, l1_ratio: float, count: int, n_obs: int) -> Floats:
    """Alphas evenly spaced in their logarithm, from a fit that is all but null to one that is all but unpenalised.

    The lasso's start where the first column enters, and go down by 1e-4, or 1e-2 with more columns than rows. They
    go further where the columns' units differ, or a ridge term would still shrink much.
    """
    units = _units(problem)
    depth = 1e-4 if n_obs > len(problem.lengths) else 1e-2
    top, bottom = 100 * (units**2).sum(), depth / 100 * units.min() ** 2
    if l1_ratio > 0 and (first := problem.first_alpha()) > 1e-14 * np.sqrt(problem.total) * units.min():
        top = first * (1 + 1e-10) / max(l1_ratio, _LEAST_RATIO)
        ridge_bottom = 100 * bottom / (1 - l1_ratio) if l1_ratio < 1 else np.inf
        bottom = min(top * depth * units.min() / units.max(), ridge_bottom)
    return geometric(top, bottom, count)


def _units(problem: PenalizedProblem) -> Floats:
    """The spread of each penalised column, as the penalty sees it."""
    units = problem.lengths[(problem.factors > 0) & (problem.lengths > 0)]
    return np.ones(len(units) or 1) if problem.settings.standardize or not len(units) else units


def geometric(top: float, bottom: float, count: int) -> Floats:
    """`np.geomspace`, without the overhead that a small fit would notice."""
    return np.asarray(top * (bottom / top) ** (np.arange(count) / max(count - 1, 1)))


def further(problem: PenalizedProblem, l1_ratio: float, alphas: Floats, mean: Floats, n_obs: int) -> Floats:
    """The next decade of a grid, if a smaller alpha could do better by enough to tell.

    It could while the last alpha is the best, or still keeps out a column whose effect would stand above the noise.
    """
    if len(alphas) < 2 or not mean[-1] > 1e-26 * mean[0] or alphas[-1] < 1e-40 * alphas[0]:
        return alphas[:0]
    step = alphas[-2] / alphas[-1]
    gaining = least(mean) == len(mean) - 1 and (mean[-2] - mean[-1]) / (step - 1) > mean[-1] * min(1e-4, 1 / n_obs)
    barring = alphas[-1] * l1_ratio > _units(problem).min() * math.sqrt(mean[-1] / n_obs)
    if not (gaining or (barring and mean.min() < mean[0])):
        return alphas[:0]
    return np.asarray(alphas[-1] / step ** np.arange(1, 1 + min(math.ceil(1 / math.log10(step)), len(alphas))))


def over_splits(
    splits: Sequence[Callable[[], tuple[Sample, Sample]]], width: int, work: Callable[[Sample, Sample], T]
) -> list[T]:
    """The result for each training and held-out sample; on all cores where the columns are enough to pay for it."""
    if width < _THREAD_WIDTH:
        return [work(*split()) for split in splits]
    return list(map_in_order(lambda split: work(*split()), splits))


def pooled(by_fold: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean of the folds' errors under the folds' weights, and its standard error."""
    share = weights / weights.sum()
    mean = share @ by_fold
    scale = np.where(mean > 0, mean, 1.0)  # Squares of squares can overflow.
    return mean, scale * np.sqrt(share @ ((by_fold - mean) / scale) ** 2 / (len(by_fold) - 1))


def choose(mean: Floats, std_err: Floats, rule: str) -> int:
    """Of decreasing alphas, the one with the least error, or for "1se" the first within a standard error of it."""
    return least(mean, std_err[least(mean)] if rule == "1se" else 0.0)


def least(errors: Floats, allowance: float = 0.0) -> int:
    """The first place whose error is within `allowance` of the least. Errors that differ by rounding are tied."""
    lowest = np.fmin.reduce(errors, axis=None)
    return int((errors <= lowest + _TIED * abs(lowest) + allowance).argmax())
