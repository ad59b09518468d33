"""Solve a study at one alpha, or choose alpha by cross-validation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from lineal.data import Rows
from lineal.errors import DataError, count, warn
from lineal.model.penalized.result import Curve, PenalizedModel, Trace
from lineal.moments import Floats
from lineal.solvers.penalized import leave_one_out, validation
from lineal.solvers.penalized.problem import Lines, Problem, Settings
from lineal.solvers.penalized.study import Sample, Study, check_folds
from lineal.solvers.penalized.wide import Stored


@dataclass(eq=False, slots=True)
class Search:
    """What a penalised fit was asked to do."""

    rows: Rows
    settings: Settings
    l1_ratio: float
    unpenalized: tuple[str, ...]

    def at(self, study: Study, alpha: float) -> PenalizedModel:
        """The fit at a given alpha."""
        lines = study.whole.problems(self.settings)[0].solve(np.array([alpha]), self.l1_ratio)
        return self._model(study, lines, alpha, None)

    def validated(self, study: Study, alphas: int | Floats, rule: str, by: str) -> PenalizedModel:
        """The fit at the alpha that the study's folds choose, or leave-one-out if it has none."""
        problem, n_obs = study.whole.problems(self.settings)[0], study.counts.n_used
        if isinstance(alphas, int):
            alphas = validation.grid(problem, self.l1_ratio, alphas, n_obs)
        else:
            alphas = np.unique(alphas)[::-1].copy()
        lines = problem.solve(alphas, self.l1_ratio)
        if study.splits:
            results = validation.over_splits(partial(self._fold, alphas), study.splits, study.design.width)
            errors, weights, missed = map(np.array, zip(*results, strict=True))
            mean, std_err = validation.pooled(errors, weights)
        else:
            check_folds(n_obs, study.counts)
            (mean, std_err), missed = self._leave_one_out(study, problem, alphas), np.zeros(1)
        best = validation.choose(mean, std_err, rule)
        non_zeros = np.count_nonzero(lines.coef, axis=1).astype(np.float64)
        table, folds = np.array([alphas, mean, std_err, non_zeros]), len(study.splits) or n_obs
        curve = Curve(table, Trace.of(lines.coef, problem.spreads), folds, by, rule, int(missed.sum()))
        return self._model(study, lines.take(best), float(alphas[best]), curve)

    def _fold(self, alphas: Floats, train: Sample, test: Sample) -> tuple[Floats, float, int]:
        lines = train.problems(self.settings)[0].solve(alphas, self.l1_ratio)
        return test.errors(lines), test.weight, int(np.count_nonzero(~lines.converged))

    def _leave_one_out(self, study: Study, problem: Problem, alphas: Floats) -> tuple[Floats, Floats]:
        n_obs, whole, scale = study.counts.n_used, study.whole, math.sqrt(problem.total) or 1.0
        summed = alphas * problem.weight * (n_obs - 1) / n_obs
        if isinstance(whole, Stored):
            residuals = leave_one_out.wide_residuals([problem], summed)
            sums: Floats | None = leave_one_out.error_sums(residuals[:, 0], whole.weights, scale)
        else:
            smoother = leave_one_out.Smoother.of(whole, problem, summed)
            sums = self.rows.map_merge(partial(smoother.sums, scale))
        assert sums is not None
        mean, fourth = sums / problem.weight
        if not (finite := np.isfinite(mean)).any():
            raise DataError(
                "Leave-one-out is undefined here: some row alone determines an unpenalised coefficient. "
                "Penalise that column, or use a number of `folds`."
            )
        variance = np.subtract(fourth, mean**2, out=np.zeros(len(mean)), where=finite).clip(min=0.0)
        return mean * scale**2, np.sqrt(variance / (n_obs - 1)) * scale**2

    def _model(self, study: Study, lines: Lines, alpha: float, curve: Curve | None) -> PenalizedModel:
        null = Lines(
            0.0 * lines.coef, np.zeros(len(lines.centre)), np.zeros(1), lines.gaps, lines.n_iter, lines.converged
        )
        total = study.whole.variance(0) if study.design.intercept else float(study.whole.errors(null)[0])
        model = PenalizedModel(
            study.design,
            lines.line(0),
            alpha,
            self.l1_ratio,
            self.settings.standardize,
            self.settings.positive,
            self.unpenalized,
            converged=bool(lines.converged[0]),
            gap=float(lines.gaps[0]),
            n_iter=int(lines.n_iter[0]),
            mse=float(study.whole.errors(lines, rough=True)[0]),
            null_mse=total,
            counts=study.counts,
            weights=self.rows.weights,
            lost=study.lost,
            curve=curve,
        )
        for note in model.troubles():
            warn(note)
        return model


def warn_of_path(lines: Lines) -> None:
    """Warn where some alphas did not converge."""
    if missed := int(np.count_nonzero(~lines.converged)):
        warn(
            f"The path did not converge at {count(missed, 'alpha')}; the largest duality gap is "
            f"{lines.gaps.max():.3g}. Raise `max_iter` or `tol`."
        )
