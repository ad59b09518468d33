"""Least squares as scikit-learn defines it: for several responses, and the shortest solution where there are many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lineal.formula import Design
from lineal.inference import Inference
from lineal.kernels import Floats
from lineal.moments import Statistics
from lineal.results.least_squares import Model
from lineal.solvers.iterative import solve_iteratively
from lineal.solvers.penalized.dual import SPARSE_HEIGHT, spectrum
from lineal.solvers.penalized.extended import shortest
from lineal.solvers.penalized.problem import PenalizedProblem, PenaltySettings
from lineal.solvers.penalized.validation import Sample, problems
from lineal.solvers.penalized.wide import Observations, WideProblem

_ZERO = np.zeros(1)


class ShortestFit(NamedTuple):
    """The coefficients of [1, X] with a row for each response, and whatever else came of finding them."""

    lines: Floats
    models: Sequence[Model] = ()
    singular_values: Floats | None = None
    converged: bool = True


def fit_shortest(design: Design, sample: Sample, weights: str | None, *, positive: bool) -> ShortestFit:
    """From statistics it comes with the models of `lineal.fit`, unless the slopes must be `positive`."""
    if isinstance(sample, Statistics) and not positive:
        models = [Model._solve(weights, design, sample.response(k)) for k in range(sample.n_responses)]
        return ShortestFit(_shortest_lines([model._fit for model in models]), models)
    settings = PenaltySettings(design.intercept, False, positive)
    if isinstance(sample, Observations) and not positive and _needs_iterating(sample):
        found, values = [solve_iteratively(one, shortest=True)[0] for one in sample.problems(settings)], None
    else:
        posed = problems(sample, settings)
        found, values = [one.solve(_ZERO, 0.0) for one in posed], None if positive else _singular_values(posed[0])
    return ShortestFit(np.array([one.line(0)[0] for one in found]), (), values, all(one.converged[0] for one in found))


def _shortest_lines(fits: Sequence[Inference]) -> Floats:
    lines, first = np.array([fit.solution.line[0] for fit in fits]), fits[0]
    if first.solution.rank < first.design.width + first.design.intercept:
        slopes = shortest(first.solution, first.moments, first.noise, lines[:, 1:].T, np.ones(first.design.width)).T
        lines[:, 0] = [fit.moments.mean[-1] for fit in fits] - slopes @ first.moments.mean[:-1]
        lines[:, 1:] = slopes
    return lines


def _needs_iterating(sample: Observations) -> bool:
    return not isinstance(sample.x, np.ndarray) and (len(sample.y) > SPARSE_HEIGHT or sample.x.shape[1] < len(sample.y))


def _singular_values(problem: PenalizedProblem) -> Floats | None:
    if not isinstance(problem, WideProblem) or (parts := spectrum(problem.z, 0.0)) is None:
        return None
    values = np.sort(np.sqrt(parts.values * problem.weight))[::-1][: problem.z.width]
    return np.pad(values, (0, min(problem.z.height, problem.z.width) - len(values)))
