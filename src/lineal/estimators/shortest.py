"""Least squares as scikit-learn defines it: for several responses, and the shortest solution where there are many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lineal.formula import Design
from lineal.inference import Inference
from lineal.kernels import Floats
from lineal.moments import Statistics
from lineal.results.grouped import GroupedFits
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
        lines = np.array([model._fit.solution.line[0] for model in models])
        means = np.array([model._fit.moments.mean[-1] for model in models])
        return ShortestFit(_shortest_lines(models[0]._fit, lines, means), models)
    settings = PenaltySettings(design.intercept, False, positive)
    if isinstance(sample, Observations) and not positive and _needs_iterating(sample):
        found, values = [solve_iteratively(one, shortest=True)[0] for one in sample.problems(settings)], None
    else:
        posed = problems(sample, settings)
        found, values = [one.solve(_ZERO, 0.0) for one in posed], None if positive else _singular_values(posed[0])
    return ShortestFit(np.array([one.line(0)[0] for one in found]), (), values, all(one.converged[0] for one in found))


def shortest_of(fits: GroupedFits) -> ShortestFit:
    """From the fits of several responses on the same rows, whose models are made when they are asked for."""
    models, batches = ResponseModels(fits), fits.batches.values()
    order = np.argsort(np.concatenate(list(fits.batches)))
    lines = np.concatenate([one.lines[0, 0] for one in batches])[order]
    means = np.concatenate([one.moments.means()[0, fits.design.width :] for one in batches])[order]
    return ShortestFit(_shortest_lines(models[0]._fit, lines, means), models)


class ResponseModels(Sequence[Model]):
    """The model of each response."""

    def __init__(self, fits: GroupedFits) -> None:
        self.fits, self._made = fits, dict[int, Model]()

    def __len__(self) -> int:
        return self.fits.n_responses

    def __getitem__(self, k: Any) -> Any:
        if (k := range(len(self))[k]) not in self._made:
            self._made[k] = self.fits.model(0, k)
        return self._made[k]


def _shortest_lines(first: Inference, lines: Floats, means: Floats) -> Floats:
    if first.solution.rank < first.design.width + first.design.intercept:
        slopes = shortest(first.solution, first.moments, first.noise, lines[:, 1:].T, np.ones(first.design.width)).T
        lines[:, 0] = means - slopes @ first.moments.mean[:-1]
        lines[:, 1:] = slopes
    return lines


def _needs_iterating(sample: Observations) -> bool:
    return not isinstance(sample.x, np.ndarray) and (len(sample.y) > SPARSE_HEIGHT or sample.x.shape[1] < len(sample.y))


def _singular_values(problem: PenalizedProblem) -> Floats | None:
    if not isinstance(problem, WideProblem) or (parts := spectrum(problem.z, 0.0)) is None:
        return None
    values = np.sort(np.sqrt(parts.values * problem.weight))[::-1][: problem.z.width]
    return np.pad(values, (0, min(problem.z.height, problem.z.width) - len(values)))
