"""From scikit-learn's arguments to lineal's estimators: splitters, and sums kept between calls."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import process_routing

from lineal.data import folds, summarize
from lineal.data.arrays import ArrayRows
from lineal.data.folds import Folds
from lineal.errors import DataError, LimitError, LinealError, LinealWarning, count, listing
from lineal.estimators.samples import Job, with_sample
from lineal.formula import Design
from lineal.kernels import Ints
from lineal.limits import MAX_SPARSE_INFERENCE
from lineal.moments import Statistics
from lineal.sklearn.base import Bulky, LinearEstimator, Training, refuse_missing
from lineal.solvers.penalized.problem import Lines
from lineal.solvers.penalized.validation import Sample, Splits
from sklearn import get_config

T = TypeVar("T")


class NotConvergedWarning(LinealWarning, ConvergenceWarning):  # type: ignore[misc]
    """Filters for either library's warnings catch it."""


def warn_unless(converged: bool, text: str = "Objective did not converge. Raise `max_iter` or `tol`.") -> None:
    """Report a fit that did not converge."""
    if not converged:
        warnings.warn(text, NotConvergedWarning, stacklevel=3)


def on_sample(
    estimator: Any, training: Training, job: Job[T], dealt: Folds | None = None, *, prefer_sums: bool = False
) -> T:
    """`with_sample`, refusing NaN, and on the estimator's threads."""

    def checked(design: Design, sample: Sample, splits: Splits) -> T:
        refuse_missing(sample.counts)
        return job(design, sample, splits)

    with estimator._threads():
        return with_sample(training.rows(estimator.fit_intercept), checked, dealt, prefer_sums=prefer_sums)


class Incremental(LinearEstimator):
    """An estimator that keeps the statistics of its rows, so that more can be added."""

    _statistics: Bulky[Any]
    """Its `Statistics` or the like, or None."""

    def _solve(self, training: Training, design: Design, whole: Sample, width: int) -> None:
        """Set the fitted attributes. `width` is as `Bulky` takes it."""
        self._statistics = Bulky((whole,), width) if isinstance(whole, Statistics) else Bulky((None,))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one target, or to each column of `y`."""
        self._fit(self._training(X, y, sample_weight, several=True))
        return self

    def _fit(self, training: Training) -> None:
        on_sample(self, training, lambda design, whole, _: self._solve(training, design, whole, design.width))

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        earlier = self._statistics.get() if (fitted := hasattr(self, "coef_")) else None
        if fitted and earlier is None:
            raise LinealError("`partial_fit` cannot follow a `fit` too wide for its cross-products. Refit on all rows.")
        training = self._training(X, y, sample_weight, reset=not fitted, several=True)
        if earlier and earlier.n_responses != training.n_targets:
            raise DataError("`y` has another number of targets than it had before. Use `fit` to start again.")
        rows = training.rows(self.fit_intercept)
        if not fitted and rows.design.width > max(rows.height, MAX_SPARSE_INFERENCE):
            raise LimitError(
                f"`partial_fit` keeps the cross-products of these {rows.design.width:,} columns, which far outweigh "
                f"{count(rows.height, 'row')}. Use `fit` on all the rows, or `GradientDescentRegressor.partial_fit`."
            )
        with self._threads():
            self._add(training, rows, earlier)
        return self

    def _add(self, training: Training, rows: ArrayRows, earlier: Any) -> None:
        before = earlier or Statistics.empty(rows.design.width, training.n_targets)
        statistics = summarize(rows, lambda _, found: found, earlier=(rows.design, before))
        refuse_missing(statistics.counts)
        self._solve(training, rows.design, statistics, 0)


def set_lines(estimator: Any, lines: Sequence[Lines], y_ndim: int) -> None:
    """Set `coef_` and `intercept_` from a line for each target. One target's `coef_` is a vector."""
    estimator.coef_ = lines[0].coef[0] if len(lines) == 1 else np.array([one.coef[0] for one in lines])
    intercepts = np.array([one.intercepts[0] for one in lines])
    estimator.intercept_ = 0.0 if not estimator.fit_intercept else intercepts[0] if y_ndim == 1 else intercepts
    warn_unless(all(one.converged[0] for one in lines))


def routed(estimator: Any, weights: Any, params: Mapping[str, Any]) -> Any:
    """The metadata for the splitter and the scorer, or None where routing is off."""
    if get_config()["enable_metadata_routing"]:
        return process_routing(estimator, "fit", sample_weight=weights, **params)
    if params:
        raise LinealError(
            f"`fit` takes {listing(params)} only with `sklearn.set_config(enable_metadata_routing=True)`."
        )
    return None


class Splitting(NamedTuple):
    """The splits of a `cv` argument. Where they are folds of one partition, one pass sums them all."""

    training: Training
    labels: Ints | None
    pairs: Sequence[tuple[Ints, Ints]] = ()
    has_void: bool = False
    """Whether some split holds out no row of any weight. Its held-out sample is then None."""

    @staticmethod
    def of(cv: Any, training: Training, metadata: Any, given: tuple[Any, Any] | None = None) -> Splitting:
        """From a number of folds, a splitter or a list of index pairs. A splitter sees the `given` X and y, if any."""
        height, splitter = len(training.y), KFold(cv) if isinstance(cv, Integral) else check_cv(cv)
        if type(splitter) is KFold and not splitter.shuffle and (number := splitter.n_splits) <= height:
            labels = np.repeat(np.arange(number), height // number + (np.arange(number) < height % number))
            if training.weights is None or np.bincount(labels, training.weights).all():
                return Splitting(training, labels)
        every = np.arange(height)
        splits = splitter.split(*given or training[:2], **(metadata.splitter.split if metadata else {}))
        if not (pairs := [(every[train], every[test]) for train, test in splits]):
            raise LinealError("`cv` gave no splits. A generator can be used only once: pass a list.")
        labels, has_void = np.full(height, -1), any(_is_void(training, test) for _, test in pairs)
        for k, (_, test) in enumerate(pairs):
            labels[test] = k
        whole = len(pairs) > 1 and labels.min() >= 0 and sum(len(test) for _, test in pairs) == height
        if whole and not has_void and all(_is_rest(train, test, height) for train, test in pairs):
            return Splitting(training, labels)
        return Splitting(training, None, pairs, has_void)

    def held_out(self, k: int) -> Ints:
        """The test rows of one split."""
        return self.pairs[k][1] if self.labels is None else np.flatnonzero(self.labels == k)

    def run(self, estimator: Any, job: Job[T]) -> T:
        """Call `job` with all the rows and these splits."""
        if self.labels is not None:
            return on_sample(estimator, self.training, job, folds.given(self.labels, int(self.labels.max()) + 1))

        def on_rows(rows: Ints, work: Callable[[Sample], Any]) -> Any:
            return on_sample(estimator, self.training.take(rows), lambda _, sample, __: work(sample))

        def on_pair(work: Callable[[Sample, Any], Any], train: Ints, test: Ints) -> Any:
            if _is_void(self.training, test):
                return on_rows(train, lambda fitted: work(fitted, None))
            return on_rows(train, lambda fitted: on_rows(test, partial(work, fitted)))

        def each(work: Callable[[Sample, Sample], Any]) -> list[Any]:
            return [on_pair(work, *pair) for pair in self.pairs]

        return on_sample(estimator, self.training, lambda design, whole, _: job(design, whole, each))


def _is_void(training: Training, rows: Ints) -> bool:
    return not (len(rows) if training.weights is None else training.weights[rows].any())


def _is_rest(train: Ints, test: Ints, height: int) -> bool:
    seen = np.zeros(height, bool)
    seen[train] = seen[test] = True
    return len(test) == height - len(train) and bool(seen.all())
