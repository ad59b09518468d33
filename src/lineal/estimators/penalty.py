"""The options of a penalised fit, and the fit at one alpha or at the one that cross-validation chooses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.data import Rows
from lineal.data.arrays import as_numbers
from lineal.errors import DataError, LimitError, LinealError, quote, warn
from lineal.estimators.samples import check_folds
from lineal.formula import Design
from lineal.inference import Dependencies, dependencies
from lineal.kernels import Floats
from lineal.limits import MAX_ALPHAS
from lineal.moments import Statistics
from lineal.options import flag, real, whole
from lineal.results.descent_run import MOMENT_COLUMNS, dependencies_of_rows
from lineal.results.penalized import PathTrace, PenalizedModel, Validation
from lineal.results.prediction import FittedLine
from lineal.solvers.least_squares import solve_statistics
from lineal.solvers.penalized import validation
from lineal.solvers.penalized.problem import MAX_ITER, TOL, Lines, PenalizedProblem, PenaltySettings
from lineal.solvers.penalized.validation import Sample, Splits, errors, problems
from lineal.sources import SourceOptions


class PathOptions(SourceOptions, total=False):
    """What `lineal.path` and every penalised fit take, besides their own arguments and `ReadOptions`."""

    weights: Any
    """A column's name or a vector. The mean squared error and the standardising are then weighted."""
    intercept: bool | None
    """For arrays, True by default. A formula says `0 +` instead."""
    unpenalized: str | Sequence[str] | None
    """Terms or columns, by name, that the penalty leaves alone."""
    positive: bool
    """Keep the penalised coefficients from going below zero."""
    tol: float
    """The duality gap that counts as converged, relative to the variance of the response."""
    max_iter: int
    """The most rounds of coordinate descent at one alpha."""


class PenaltyOptions(PathOptions, total=False):
    """What `lineal.ridge`, `lineal.lasso` and `lineal.elastic_net` take besides `PathOptions`."""

    alphas: Any
    """The alphas that cross-validation tries, or how many."""
    groups: Any
    """A column's name or a vector. Rows of one group go to one fold."""
    seed: int | None
    """Sets the folds; 0 by default. None draws new ones."""


def as_alphas(name: str, given: Any, otherwise: str = "") -> Floats:
    """One penalty or a list of them, checked."""
    values = np.array(as_numbers(name, given), np.float64, ndmin=1)
    if values.ndim != 1 or not len(values) or not 0 <= values.min() <= values.max() < np.inf:
        raise LinealError(f"`{name}` must be finite numbers from 0 up{otherwise}, not {quote(given)}.")
    return values


def read_alphas(alphas: Any) -> int | Floats:
    """A count, or the values as given."""
    if alphas is None or isinstance(alphas, int | np.integer):
        return 100 if alphas is None else whole("alphas", alphas, 1, MAX_ALPHAS)
    values = as_alphas("alphas", alphas, ", or a count")
    if len(values) > MAX_ALPHAS:
        raise LimitError(f"{len(values):,} alphas are too many; the limit is {MAX_ALPHAS:,}.")
    return values


def read_settings(standardize: Any, options: PathOptions) -> PenaltySettings:
    """All the settings that do not depend on the design."""
    return PenaltySettings(
        standardize=flag("standardize", standardize),
        positive=flag("positive", options.get("positive", False)),
        tol=real("tol", options.get("tol", TOL)),
        max_iter=whole("max_iter", options.get("max_iter", MAX_ITER), 1),
    )


def complete(settings: PenaltySettings, design: Design, options: PathOptions) -> PenaltySettings:
    """The settings with the design's intercept and its unpenalised columns."""
    given = options.get("unpenalized")
    terms = () if given is None else design.find_terms("unpenalized", given)
    columns = {k for term in terms for k in term.columns if k >= 0}
    return settings._replace(intercept=design.intercept, unpenalized=tuple(sorted(columns)))


@dataclass(eq=False, slots=True)
class PenalizedFit:
    """A penalised problem on rows that have been read."""

    rows: Rows
    design: Design
    whole: Sample
    settings: PenaltySettings
    l1_ratio: float
    unpenalized: tuple[str, ...]

    def at(self, alpha: float) -> PenalizedModel:
        """The fit at a given alpha."""
        return self._model(problems(self.whole, self.settings)[0].solve(np.array([alpha]), self.l1_ratio), alpha, None)

    def validated(self, splits: Splits, wanted: int | Floats, rule: str, by: str) -> PenalizedModel:
        """The fit at the alpha of least held-out error. A grid of our own grows while its last alpha is best."""
        problem, n_obs = problems(self.whole, self.settings)[0], self.whole.counts.n_used
        ours = isinstance(wanted, int)
        more = validation.grid(problem, self.l1_ratio, int(wanted), n_obs) if ours else np.unique(wanted)[::-1].copy()
        table, folds, missed = np.empty((3, 0)), n_obs, 0
        while len(more):
            if by == "loo":
                mean, std_err = self._leave_one_out(problem, more)
            else:
                by_fold, weights, unconverged = validation.held_out_errors(splits, self.settings, more, self.l1_ratio)
                mean, std_err = validation.pooled(by_fold, weights)
                folds, missed = len(weights), missed + unconverged
            table = np.hstack([table, [more, mean, std_err]])
            more = validation.further(problem, self.l1_ratio, table[0], table[1], n_obs) if ours else more[:0]
        lines, best = problem.solve(table[0], self.l1_ratio), validation.choose(table[1], table[2], rule)
        table = np.vstack([table, np.count_nonzero(lines.coef, axis=1)])
        found = Validation(table, PathTrace.of(lines.coef, problem.spreads), folds, by, rule, missed)
        return self._model(lines.take(best), float(table[0, best]), found)

    def _leave_one_out(self, problem: PenalizedProblem, alphas: Floats) -> tuple[Floats, Floats]:
        from lineal.solvers.penalized.leave_one_out import left_out

        check_folds(n_obs := self.whole.counts.n_used, self.whole.counts)
        summed = alphas * problem.weight * (n_obs - 1) / n_obs
        mean, fourth = left_out(self.rows.coded(self.design), self.whole, [problem], summed)[:, 0] / problem.weight
        if not (finite := np.isfinite(mean)).any():
            raise DataError(
                "Leave-one-out is undefined here: some row alone determines an unpenalised coefficient. "
                "Penalise that column, or use a number of `folds`."
            )
        spread = np.subtract(fourth, mean**2, out=np.zeros(len(mean)), where=finite).clip(min=0.0)
        unit = problem.total or 1.0
        return mean * unit, np.sqrt(spread / (n_obs - 1)) * unit

    def _dependencies(self, alpha: float) -> Dependencies | None:
        """Those among the columns that have no penalty to settle what aliasing leaves open."""
        design, whole = self.design, self.whole
        free = np.array(self.settings.unpenalized if alpha else range(design.width), np.int64)
        if not len(free):
            return None
        if isinstance(whole, Statistics):
            part = whole.pooled().select(free)
        elif alpha == 0:
            return dependencies_of_rows(design, self.rows.coded(design), whole.marginals())
        elif len(free) <= MOMENT_COLUMNS:
            part = whole.summed(free)
        else:
            return None
        if found := dependencies(solve_statistics(part, intercept=design.intercept), part):
            vectors = np.zeros((*found.vectors.shape[:2], design.width + 1))
            vectors[:, :, np.append(0, free + 1)] = found.vectors
            return Dependencies(vectors, found.tolerances)
        return None

    def _model(self, lines: Lines, alpha: float, found: Validation | None) -> PenalizedModel:
        design, whole = self.design, self.whole
        zero = replace(lines, coef=0.0 * lines.coef, centre=0.0 * lines.centre, offsets=np.zeros(1))
        model = PenalizedModel(
            FittedLine(design, lines.line(0), whole.counts, self.rows.weights, self._dependencies(alpha)),
            alpha,
            self.l1_ratio,
            self.settings.standardize,
            self.settings.positive,
            self.unpenalized,
            converged=bool(lines.converged[0]),
            gap=float(lines.gaps[0]),
            n_iter=int(lines.n_iter[0]),
            mse=float(errors(whole, lines, rough=True)[0]),
            _null_mse=validation.variance(whole) if design.intercept else float(errors(whole, zero)[0]),
            _validation=found,
        )
        for note in model._troubles():
            warn(note)
        return model
