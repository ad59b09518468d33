"""From scikit-learn's arguments to lineal's studies: several targets, splitters, and sums kept between calls."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import process_routing

from lineal.data import folds
from lineal.data.arrays import ArrayRows
from lineal.data.survey import Survey, survey
from lineal.errors import DataError, LinealError, LinealWarning, listing
from lineal.formula import Design
from lineal.moments import Ints, jit
from lineal.sklearn.base import Training, refuse_missing
from lineal.solvers.penalized.problem import Lines, PrecisionError
from lineal.solvers.penalized.study import Reader, Sample, Study
from lineal.solvers.penalized.validation import over_splits
from sklearn import get_config

T = TypeVar("T")


class NotConvergedWarning(LinealWarning, ConvergenceWarning):  # type: ignore[misc]
    """Filters for either library's warnings catch it."""


def warn_unless(converged: bool) -> None:
    """Report a fit that did not converge."""
    if not converged:
        warnings.warn("Objective did not converge. Raise `max_iter` or `tol`.", NotConvergedWarning, stacklevel=3)


def n_targets(training: Training) -> int:
    """The number of responses."""
    return 1 if training.y.ndim == 1 else int(training.y.shape[1])


def joint_rows(training: Training, intercept: bool) -> ArrayRows:
    """The rows of [X, Y], with all the targets but the last among the predictors, so that one pass sums them all."""
    x, y = training.x, training.y
    if n_targets(training) == 1:
        return (training if y.ndim == 1 else training._replace(y=y[:, 0])).rows(intercept)
    parts = [x, y[:, :-1]]
    if not isinstance(x, np.ndarray):
        from scipy import sparse

        parts = [sparse.hstack([x, sparse.csr_array(parts[1])], format="csr")]
    return ArrayRows(Design(bool(intercept), x.shape[1] + y.shape[1] - 1), parts, y[:, -1], len(y), training.weights)


def studied(training: Training, intercept: bool, job: Callable[[Study], T], **options: Any) -> T:
    """Do a job on the rows, refusing NaN. The options are `Reader`'s."""

    def checked(study: Study) -> T:
        refuse_missing(study.counts)
        return job(study)

    result = Reader(joint_rows(training, intercept), n_targets=n_targets(training), **options).run(checked)
    jit.count_fit()
    return result


def add_rows(estimator: Any, x: Any, y: Any, weights: Any) -> tuple[Training, Survey]:
    """Add rows to those that the estimator has seen, whose sums it keeps as `_survey`."""
    fitted = hasattr(estimator, "coef_")
    earlier: Survey | None = estimator._survey if fitted else None
    if fitted and earlier is None:
        raise LinealError("`partial_fit` cannot follow a `fit` too wide for its cross-products. Refit on all the rows.")
    training = estimator._training(x, y, weights, reset=not fitted, several=True)
    rows = joint_rows(training, estimator.fit_intercept)
    if earlier and earlier.design.width != rows.design.width:
        raise DataError("`y` has another number of targets than it had before. Use `fit` to start again.")
    found = survey(rows, extended=True, earlier=earlier.tally if earlier else None)
    refuse_missing(found.tally.counts)
    if earlier:
        np.maximum(found.noise, earlier.noise, out=found.noise)
    found.moments.assured = True  # The earlier rows are gone, so these sums are the best there are.
    return training, found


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


class Splits(NamedTuple):
    """The splits of a `cv` argument. Where they are folds of one partition, one pass sums them all."""

    training: Training
    labels: Ints | None
    pairs: Sequence[tuple[Ints, Ints]] = ()

    @staticmethod
    def of(cv: Any, training: Training, metadata: Any) -> Splits:
        """From a number of folds, a splitter or a list of index pairs."""
        height, splitter = len(training.y), KFold(cv) if isinstance(cv, Integral) else check_cv(cv)
        if type(splitter) is KFold and not splitter.shuffle and (count := splitter.n_splits) <= height:
            sizes = height // count + (np.arange(count) < height % count)
            return Splits(training, np.repeat(np.arange(count), sizes))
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
            return Splits(training, labels)
        return Splits(training, None, pairs)

    def held_out(self) -> list[Ints]:
        """The test rows of each split that `run` uses."""
        if self.labels is None:
            return [test for _, test in self.pairs]
        weights = self.training.weights
        used = np.unique(self.labels if weights is None else self.labels[weights > 0])
        return [np.flatnonzero(self.labels == k) for k in used]

    def run(self, intercept: bool, job: Callable[[Sample, Callable[[Callable[[Sample, Sample], Any]], Any]], T]) -> T:
        """Call `job` with all the rows, and a function that maps work over the training and test samples."""
        if self.labels is None:
            return studied(self.training, intercept, lambda study: job(study.whole, self._each))
        dealt, width = folds.given(self.labels, int(self.labels.max()) + 1), self.training.x.shape[1]

        def on_folds(study: Study) -> T:
            return job(study.whole, partial(over_splits, splits=study.splits, width=width))

        return studied(self.training, intercept, on_folds, folds=dealt)

    def _each(self, work: Callable[[Sample, Sample], T]) -> list[T]:
        results = []
        for pair in self.pairs:
            train, test = (self._reader(rows) for rows in pair)
            try:
                results.append(work(train.read(None).whole, test.read(None).whole))
            except PrecisionError:
                results.append(work(train.read(True).whole, test.read(True).whole))
        return results

    def _reader(self, rows: Ints) -> Reader:
        part = self.training.take(rows)
        return Reader(joint_rows(part, True), n_targets=n_targets(part))


def _is_rest(train: Ints, test: Ints, height: int) -> bool:
    seen = np.zeros(height, bool)
    seen[train] = seen[test] = True
    return 0 < len(test) == height - len(train) and bool(seen.all())
