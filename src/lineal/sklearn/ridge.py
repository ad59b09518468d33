"""`Ridge` and `RidgeCV`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from lineal.errors import LinealError, quote
from lineal.kernels import Floats
from lineal.moments import Statistics
from lineal.sklearn.base import LinearEstimator, Training
from lineal.sklearn.reading import Splitting, add_rows, on_sample, routed, set_lines
from lineal.solvers.penalized import validation
from lineal.solvers.penalized.leave_one_out import left_out
from lineal.solvers.penalized.problem import MAX_ITER, Lines, PenalizedProblem, PenaltySettings
from lineal.solvers.penalized.validation import Sample
from sklearn import linear_model

_FROM_SUMS = (None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error")


class Ridge(LinearEstimator, linear_model.Ridge):  # type: ignore[misc]
    """Minimise the sum of w (y - b0 - x'b)^2 + alpha * |b|^2, on the columns as given.

    The parameters are scikit-learn's. The method is chosen by the shape of the data, whatever `solver` says.

    >>> Ridge(alpha=2).fit([[-1], [1]], [0, 4]).coef_.round(9).tolist()
    [1.0]
    """

    _statistics: Statistics | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one target, or to each column of `y`."""
        training = self._training(X, y, sample_weight, several=True)
        on_sample(self, training, lambda _, whole, __: self._solve(training, whole))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        training, _, statistics = add_rows(self, X, y, sample_weight)
        self._solve(training, statistics)
        return self

    def _solve(self, training: Training, whole: Sample) -> None:
        alphas = _alphas("alpha", self.alpha)
        if len(alphas) not in (1, targets := training.n_targets):
            raise LinealError(
                f"Number of targets and number of penalties do not correspond: {targets} != {len(alphas)}"
            )
        limits = {"tol": min(self.tol, 1e-10), "max_iter": int(self.max_iter or MAX_ITER)}
        problems = validation.problems(whole, _settings(self)._replace(positive=bool(self.positive), **limits))
        lines = _solve_each(problems, alphas)
        set_lines(self, lines, True, training.y.ndim)
        self._statistics = whole if isinstance(whole, Statistics) else None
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
        training, alphas = self._training(X, y, sample_weight, several=True), _alphas("alphas", self.alphas)
        weights = {} if training.weights is None else {"sample_weight": training.weights}
        scoring = metadata.scorer.score if metadata else weights
        self.__dict__.pop("cv_results_", None)
        if self.cv is None:
            if not alphas.all():
                raise LinealError("With leave-one-out, `alphas` must be > 0.0. Remove the zero, or give `cv`.")
            on_sample(
                self, training, lambda _, whole, __: self._by_row(training, whole, alphas, scoring), prefer_sums=True
            )
        elif self.store_cv_results or self.alpha_per_target:
            option = "store_cv_results" if self.store_cv_results else "alpha_per_target"
            raise LinealError(f"cv!=None and {option}=True are incompatible")
        else:
            splits = Splitting.of(self.cv, training, metadata)
            splits.run(self, lambda _, whole, each: self._by_split(X, splits, whole, each, alphas, scoring))
        return self

    def _by_row(self, training: Training, whole: Sample, alphas: Floats, scoring: dict[str, Any]) -> None:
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
        self,
        x: Any,
        splits: Splitting,
        whole: Sample,
        each: Callable[..., Any],
        alphas: Floats,
        scoring: dict[str, Any],
    ) -> None:
        order, training = np.argsort(-alphas), splits.training
        summed = self.scoring in _FROM_SUMS and scoring.get("sample_weight") is training.weights

        def work(train: Sample, test: Sample) -> Any:
            lines = [problem.solve(alphas[order], 0.0) for problem in validation.problems(train, _settings(self))]
            return np.mean([self._score(test, one, k) for k, one in enumerate(lines)], axis=0) if summed else lines

        results = each(work)
        if not summed:
            pairs = zip(results, splits.held_out(), strict=True)
            results = [self._score_rows(x, training, lines, rows, scoring) for lines, rows in pairs]
        scores = np.mean(results, axis=0)[order.argsort()]
        self._finish(training, validation.problems(whole, _settings(self)), alphas, scores[None])

    def _score(self, test: Sample, lines: Lines, k: int) -> Floats:
        errors = validation.errors(test, lines, k)
        if self.scoring not in (None, "r2"):
            return -np.sqrt(errors) if "root" in self.scoring else -errors
        return 1 - errors / variance if (variance := validation.variance(test, k)) else (errors == 0).astype(np.float64)

    def _score_rows(
        self, x: Any, training: Training, lines: Sequence[Lines], rows: Any, scoring: dict[str, Any]
    ) -> list[float]:
        fitted, scorer, scores = copy.copy(self), check_scoring(self, self.scoring), []
        x = _safe_indexing(x, rows) if training.names else training.x[rows]
        given = {name: value if np.ndim(value) == 0 else np.asarray(value)[rows] for name, value in scoring.items()}
        for k in range(len(lines[0].coef)):
            set_lines(fitted, [one.take(k) for one in lines], True, training.y.ndim)
            scores.append(scorer(fitted, x, training.y[rows], **given))
        return scores

    def _finish(self, training: Training, problems: Sequence[PenalizedProblem], alphas: Floats, scores: Floats) -> None:
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=1)
        chosen, top = alphas[best], scores[np.arange(len(best)), best]
        self.alpha_, self.best_score_ = (float(chosen[0]), float(top[0])) if len(best) == 1 else (chosen, top)
        set_lines(self, _solve_each(problems, chosen), True, training.y.ndim)


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer score predictions that are already made."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


def _settings(estimator: Any) -> PenaltySettings:
    return PenaltySettings(bool(estimator.fit_intercept), standardize=False, averaged=False)


def _alphas(name: str, given: Any) -> Floats:
    alphas = np.array(given, np.float64).ravel()
    if not len(alphas) or not 0 <= alphas.min() <= alphas.max() < np.inf:
        raise LinealError(f"`{name}` must be finite and >= 0.0, not {quote(given)}.")
    return alphas


def _solve_each(problems: Sequence[PenalizedProblem], alphas: Floats) -> list[Lines]:
    """With one alpha for all the targets, or one for each."""
    return [problem.solve(alphas[k % len(alphas), None], 0.0) for k, problem in enumerate(problems)]


def _leave_one_out(
    training: Training, whole: Sample, problems: Sequence[PenalizedProblem], alphas: Floats, kept: bool
) -> tuple[Floats, Floats]:
    """The weighted sums of squared residuals by target and alpha, and if `kept` the weighted residuals by row too."""
    used = np.empty((whole.counts.n_used * kept, training.n_targets, len(alphas)))
    squares = left_out(training.rows(True), whole, problems, alphas, used if kept else None)[0] * (
        problems[0].total or 1.0
    )
    if not kept or training.weights is None:
        return squares, used
    results = np.zeros((len(training.y), *used.shape[1:]))
    results[training.weights > 0] = used
    return squares, results
