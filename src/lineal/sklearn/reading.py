"""From scikit-learn's arguments to lineal's estimators: splitters, and sums kept between calls."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import process_routing

from lineal.data import folds, summarize
from lineal.data.folds import Folds
from lineal.errors import DataError, LinealError, LinealWarning, listing
from lineal.estimators.samples import Job, with_sample
from lineal.formula import Design
from lineal.kernels import Ints
from lineal.kernels.threads import limit_threads
from lineal.moments import Statistics
from lineal.sklearn.base import Training, refuse_missing
from lineal.solvers.penalized.problem import Lines
from lineal.solvers.penalized.validation import Sample, Splits
from sklearn import get_config

T = TypeVar("T")


class NotConvergedWarning(LinealWarning, ConvergenceWarning):  # type: ignore[misc]
    """Filters for either library's warnings catch it."""


def warn_unless(converged: bool) -> None:
    """Report a fit that did not converge."""
    if not converged:
        warnings.warn("Objective did not converge. Raise `max_iter` or `tol`.", NotConvergedWarning, stacklevel=3)


def on_sample(
    estimator: Any, training: Training, job: Job[T], dealt: Folds | None = None, *, prefer_sums: bool = False
) -> T:
    """`with_sample`, refusing NaN, and on no more threads than a positive `n_jobs`."""

    def checked(design: Design, sample: Sample, splits: Splits) -> T:
        refuse_missing(sample.counts)
        return job(design, sample, splits)

    if (n_jobs := getattr(estimator, "n_jobs", None)) is None or n_jobs < 0:
        return with_sample(training.rows(estimator.fit_intercept), checked, dealt, prefer_sums=prefer_sums)
    with limit_threads(n_jobs):
        return with_sample(training.rows(estimator.fit_intercept), checked, dealt, prefer_sums=prefer_sums)


def add_rows(estimator: Any, x: Any, y: Any, weights: Any) -> tuple[Training, Design, Statistics]:
    """Add rows to those that the estimator has seen, whose sums it keeps as `_statistics`."""
    fitted = hasattr(estimator, "coef_")
    earlier: Statistics | None = estimator._statistics if fitted else None
    if fitted and earlier is None:
        raise LinealError("`partial_fit` cannot follow a `fit` too wide for its cross-products. Refit on all the rows.")
    training = estimator._training(x, y, weights, reset=not fitted, several=True)
    if earlier and earlier.n_responses != training.n_targets:
        raise DataError("`y` has another number of targets than it had before. Use `fit` to start again.")
    rows = training.rows(estimator.fit_intercept)
    before = earlier or Statistics.empty(rows.design.width, training.n_targets)
    statistics = summarize(rows, lambda _, found: found, earlier=(rows.design, before))
    refuse_missing(statistics.counts)
    return training, rows.design, statistics


def set_lines(estimator: Any, lines: Sequence[Lines], flat: bool, y_ndim: int) -> None:
    """Set `coef_` and `intercept_` from a line for each target. If `flat`, one target's `coef_` is a vector."""
    estimator.coef_ = lines[0].coef[0] if flat and len(lines) == 1 else np.array([one.coef[0] for one in lines])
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

    @staticmethod
    def of(cv: Any, training: Training, metadata: Any) -> Splitting:
        """From a number of folds, a splitter or a list of index pairs."""
        height, splitter = len(training.y), KFold(cv) if isinstance(cv, Integral) else check_cv(cv)
        if type(splitter) is KFold and not splitter.shuffle and (count := splitter.n_splits) <= height:
            sizes = height // count + (np.arange(count) < height % count)
            return Splitting(training, np.repeat(np.arange(count), sizes))
        given = splitter.split(training.x, training.y, **(metadata.splitter.split if metadata else {}))
        every = np.arange(height)
        pairs = [(every[train], every[test]) for train, test in given]
        if not pairs:
            raise LinealError("`cv` gave no splits. A generator can be used only once: pass a list.")
        labels = np.full(height, -1)
        for k, (_, test) in enumerate(pairs):
            labels[test] = k
        whole = len(pairs) > 1 and labels.min() >= 0 and sum(len(test) for _, test in pairs) == height
        if whole and all(_is_rest(train, test, height) for train, test in pairs):
            return Splitting(training, labels)
        return Splitting(training, None, pairs)

    def held_out(self) -> list[Ints]:
        """The test rows of each split that `run` uses."""
        if self.labels is None:
            return [test for _, test in self.pairs]
        weights = self.training.weights
        used = np.unique(self.labels if weights is None else self.labels[weights > 0])
        return [np.flatnonzero(self.labels == k) for k in used]

    def run(self, estimator: Any, job: Job[T]) -> T:
        """Call `job` with all the rows and these splits."""
        if self.labels is not None:
            return on_sample(estimator, self.training, job, folds.given(self.labels, int(self.labels.max()) + 1))

        def each(work: Callable[[Sample, Sample], Any]) -> list[Any]:
            return [self._on_pair(estimator, work, *pair) for pair in self.pairs]

        return on_sample(estimator, self.training, lambda design, whole, _: job(design, whole, each))

    def _on_pair(self, estimator: Any, work: Callable[[Sample, Sample], T], train: Ints, test: Ints) -> T:
        def held_out(_design: Design, fitted: Sample, _splits: Splits) -> T:
            return on_sample(estimator, self.training.take(test), lambda _, sample, __: work(fitted, sample))

        return on_sample(estimator, self.training.take(train), held_out)


def _is_rest(train: Ints, test: Ints, height: int) -> bool:
    seen = np.zeros(height, bool)
    seen[train] = seen[test] = True
    return 0 < len(test) == height - len(train) and bool(seen.all())
