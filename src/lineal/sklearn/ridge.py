"""`Ridge` and `RidgeCV`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import _check_method_params

from lineal.errors import LinealError, warn
from lineal.estimators.penalty import as_alphas
from lineal.formula import Design
from lineal.kernels import Floats
from lineal.sklearn.base import LinearEstimator, Training
from lineal.sklearn.reading import Incremental, Splitting, on_sample, routed, set_lines
from lineal.solvers.penalized import validation
from lineal.solvers.penalized.leave_one_out import left_out
from lineal.solvers.penalized.problem import MAX_ITER, Lines, PenalizedProblem, PenaltySettings
from lineal.solvers.penalized.validation import Sample, Splits
from sklearn import linear_model

_FROM_SUMS = (None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error")


class Ridge(Incremental, linear_model.Ridge):  # type: ignore[misc]
    """Minimise the sum of w (y - b0 - x'b)^2 + alpha * |b|^2, on the columns as given.

    The parameters are scikit-learn's. The method is chosen by the shape of the data, whatever `solver` says.

    >>> Ridge(alpha=2).fit([[-1], [1]], [0, 4]).coef_.round(9).tolist()
    [1.0]
    """

    def _solve(self, training: Training, design: Design, whole: Sample, width: int) -> None:
        alphas = as_alphas("alpha", np.ravel(self.alpha))
        if len(alphas) not in (1, targets := training.n_targets):
            raise LinealError(
                f"Number of targets and number of penalties do not correspond: {targets} != {len(alphas)}"
            )
        limits = {"tol": min(self.tol, 1e-10), "max_iter": int(self.max_iter or MAX_ITER)}
        problems = validation.problems(whole, _settings(self)._replace(positive=bool(self.positive), **limits))
        lines = _solve_each(problems, alphas)
        set_lines(self, lines, training.y.ndim)
        super()._solve(training, design, whole, width)
        self.solver_ = "lineal" if self.solver == "auto" else self.solver
        self.n_iter_ = np.array([int(one.n_iter[0]) for one in lines])


class RidgeCV(LinearEstimator, linear_model.RidgeCV):  # type: ignore[misc]
    """`Ridge` with the alpha that scores best: by exact leave-one-out, or over the splits of `cv`.

    >>> x, y = [[0], [1], [2], [3], [4]], [0.1, 0.9, 2.2, 2.8, 4.1]
    >>> RidgeCV(alphas=[0.01, 1, 100]).fit(x, y).alpha_
    0.01
    """

    alpha_: Any
    best_score_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, and fit to all the rows with it."""
        metadata = routed(self, sample_weight, params)
        training, alphas = self._training(X, y, sample_weight, several=True), as_alphas("alphas", self.alphas)
        scoring = metadata.scorer.score if metadata else self._weighing(training, sample_weight)
        self.__dict__.pop("cv_results_", None)
        if self.cv is None:
            if not alphas.all():
                raise LinealError("With leave-one-out, `alphas` must be > 0.0. Remove the zero, or give `cv`.")
            job = partial(self._by_row, training, alphas, scoring)
            on_sample(self, training, lambda _, whole, __: job(whole), prefer_sums=True)
        elif self.store_cv_results or self.alpha_per_target:
            option = "store_cv_results" if self.store_cv_results else "alpha_per_target"
            raise LinealError(f"cv!=None and {option}=True are incompatible")
        else:
            given = indexable(X, y)
            splits = Splitting.of(self.cv, training, metadata, given)
            summed = self.scoring in _FROM_SUMS and scoring.get("sample_weight") is sample_weight
            by_rows = partial(self._score_rows, given, splits, scoring)
            splits.run(self, lambda _, whole, each: self._by_split(training, whole, each, alphas, summed, by_rows))
        return self

    def _weighing(self, training: Training, weights: Any) -> dict[str, Any]:
        """The weights for the scorer, if it takes them."""
        if weights is None:
            return {}
        scorer = check_scoring(self, self.scoring)
        if getattr(scorer, "_accept_sample_weight", lambda: "sample_weight" in signature(scorer).parameters)():
            return {
                "sample_weight": weights if hasattr(weights, "__len__") and self.cv is not None else training.weights
            }
        warn(f"The scoring {scorer} does not support sample_weight, so the held-out rows count equally.")
        return {}

    def _by_row(self, training: Training, alphas: Floats, scoring: dict[str, Any], whole: Sample) -> None:
        problems, kept = validation.problems(whole, _settings(self)), self.store_cv_results or self.scoring is not None
        squares, results = _leave_one_out(training, whole, problems, alphas, kept)
        apart = self.alpha_per_target and len(problems) > 1
        if self.scoring is None:
            scores = -(squares if apart else squares.mean(axis=0, keepdims=True)) / len(training.y)
            results *= results
        else:
            root = np.ones(len(results)) if training.weights is None else np.sqrt(training.weights)
            y, scorer = training.y.reshape(len(root), -1), check_scoring(self, self.scoring)
            results = y[:, :, None] - results / np.where(root > 0, root, 1.0)[:, None, None]
            columns: Any = range(len(problems)) if apart else [0 if training.y.ndim == 1 else slice(None)]
            scores = np.array([[scorer(_Echo(), one[k].T, y[:, k], **scoring) for one in results.T] for k in columns])
        if self.store_cv_results:
            self.cv_results_ = results[:, 0] if training.y.ndim == 1 else results
        self._finish(training, problems, alphas, scores)

    def _by_split(
        self, training: Training, whole: Sample, each: Splits, alphas: Floats, summed: bool, by_rows: Callable[..., Any]
    ) -> None:
        """Score a split from its sums where those settle it, and otherwise with the scorer."""
        order = np.argsort(-alphas)

        def work(train: Sample, test: Sample | None) -> Floats | list[Lines]:
            lines = [problem.solve(alphas[order], 0.0) for problem in validation.problems(train, _settings(self))]
            scores = [self._score(test, one, k) for k, one in enumerate(lines)] if summed and test else np.nan
            return lines if np.isnan(scores).any() else np.mean(scores, axis=0)

        results = [by_rows(k, one, alphas[order]) if isinstance(one, list) else one for k, one in enumerate(each(work))]
        scores = np.mean(results, axis=0)[order.argsort()]
        self._finish(training, validation.problems(whole, _settings(self)), alphas, scores[None])

    def _score(self, test: Sample, lines: Lines, k: int) -> Floats:
        errors = validation.errors(test, lines, k)
        if self.scoring not in (None, "r2"):
            return -np.sqrt(errors) if "root" in self.scoring else -errors
        return 1 - errors / (validation.variance(test, k) or np.nan)

    def _score_rows(
        self, given: Any, splits: Splitting, scoring: dict[str, Any], k: int, lines: Sequence[Lines], alphas: Floats
    ) -> Floats:
        """As in `GridSearchCV`, the scorer gets a `Ridge` and the data as it was given, and a failure scores NaN."""
        rows, fitted = splits.held_out(k), Ridge(fit_intercept=self.fit_intercept)
        fitted.__dict__.update({name: value for name, value in vars(self).items() if name.endswith("_in_")})
        x, y = (_safe_indexing(part, rows) for part in given)
        scorer, scores = check_scoring(fitted, self.scoring), np.full(len(alphas), np.nan)
        params = _check_method_params(given[0], scoring, rows)
        for i, alpha in enumerate(alphas):
            set_lines(fitted.set_params(alpha=alpha), [one.take(i) for one in lines], splits.training.y.ndim)
            try:
                scores[i] = scorer(fitted, x, y, **params)
            except Exception as error:
                warn(f"Scoring failed on split {k}, which scores NaN: {error!r}")
        return scores

    def _finish(self, training: Training, problems: Sequence[PenalizedProblem], alphas: Floats, scores: Floats) -> None:
        if not np.isfinite(scores).all():
            warn(
                f"One or more of the test scores are non-finite: {scores.squeeze()}. If all are, `alpha_` is merely "
                'the first. For folds of one row, use `cv=None` or `scoring="neg_mean_squared_error"`.'
            )
        perfect = float(self.scoring == "r2" or (self.scoring is None and self.cv is not None))
        best = np.array([validation.least(perfect - row) for row in scores])
        chosen, top = alphas[best], scores[np.arange(len(best)), best]
        self.alpha_, self.best_score_ = (float(chosen[0]), float(top[0])) if len(best) == 1 else (chosen, top)
        set_lines(self, _solve_each(problems, chosen), training.y.ndim)


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer score predictions that are already made."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


def _settings(estimator: Any) -> PenaltySettings:
    return PenaltySettings(bool(estimator.fit_intercept), standardize=False, averaged=False)


def _solve_each(problems: Sequence[PenalizedProblem], alphas: Floats) -> list[Lines]:
    """With one alpha for all the targets, or one for each."""
    return [problem.solve(alphas[k % len(alphas), None], 0.0) for k, problem in enumerate(problems)]


def _leave_one_out(
    training: Training, whole: Sample, problems: Sequence[PenalizedProblem], alphas: Floats, kept: bool
) -> tuple[Floats, Floats]:
    """The weighted sums of squared residuals by target and alpha, and if `kept` the weighted residuals by row too."""
    used = np.empty((whole.counts.n_used * kept, training.n_targets, len(alphas)))
    squares = left_out(training.rows(True), whole, problems, alphas, used if kept else None)[0]
    squares *= problems[0].total or 1.0
    if not kept or training.weights is None:
        return squares, used
    results = np.zeros((len(training.y), *used.shape[1:]))
    results[training.weights > 0] = used
    return squares, results
