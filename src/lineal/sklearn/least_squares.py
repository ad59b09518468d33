"""`LinearRegression`: least squares with scikit-learn's interface and lineal's inference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lineal.data import WEIGHTS
from lineal.data.arrays import ArrayRows
from lineal.data.groups import Grouping
from lineal.errors import LinealError, UnavailableError
from lineal.estimators.samples import most_summed
from lineal.estimators.shortest import ResponseModels, ShortestFit, fit_shortest, shortest_of
from lineal.formula import Design
from lineal.kernels import Floats, products
from lineal.moments import Statistics
from lineal.output.document import Document
from lineal.results.grouped import GroupedFits, fit_groups
from lineal.results.least_squares import Model
from lineal.sklearn.base import Bulky, Training, refuse_missing
from lineal.sklearn.reading import Incremental, warn_unless
from lineal.solvers.penalized.validation import Sample
from sklearn import linear_model


class LinearRegression(Incremental, linear_model.LinearRegression):  # type: ignore[misc]
    """Minimise the sum of w (y - b0 - x'b)^2. Where columns are collinear, b is the shortest solution.

    The parameters are scikit-learn's. The rank is judged against the rounding noise of the inputs, whatever their
    units, so `tol` has no part in it.

    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1.0, 3.5, 4.5, 7.0])
    >>> model.coef_.tolist(), model.std_err_.round(4).tolist(), round(model.model_.r_squared, 4)
    ([1.9], [0.2121], 0.9757)
    """

    _models: Bulky[Sequence[Model]]
    _known: dict[str, Any]
    """The attributes that are found when first read, and that a pickle keeps."""

    def _solve(self, training: Training, design: Design, whole: Sample, width: int) -> None:
        weights = None if training.weights is None else WEIGHTS
        self._set(training, fit_shortest(design, whole, weights, positive=bool(self.positive)), width)
        super()._solve(training, design, whole, width)

    def _fit(self, training: Training) -> None:
        if training.n_targets > 1 and not self.positive:
            rows = training.rows(self.fit_intercept)
            if rows.least_width <= most_summed(rows, 1, False):
                with self._threads():
                    return self._fit_many(training, rows, None, rows.least_width)
        return super()._fit(training)

    def _add(self, training: Training, rows: ArrayRows, earlier: Any) -> None:
        if training.n_targets == 1 or isinstance(earlier, Statistics) or (self.positive and earlier is None):
            super()._add(training, rows, earlier)
        elif self.positive:
            raise LinealError("`positive` has been set since these targets were first fitted. Refit on all rows.")
        else:
            self._fit_many(training, rows, earlier, 0)

    def _fit_many(self, training: Training, rows: ArrayRows, earlier: GroupedFits | None, width: int) -> None:
        """Several targets share one factorisation, as in `lineal.fit_many`. Sums that will be added to are extended."""
        fits = fit_groups(rows, Grouping(()), earlier=earlier, extended=not width)
        refuse_missing(fits.statistics.header.counts)
        self._set(training, shortest_of(fits), width)
        self._statistics = Bulky((fits,), width)

    def _set(self, training: Training, found: ShortestFit, width: int) -> None:
        lines, models, singular, converged = found
        self._models = Bulky((models,), width if models else 0)
        self._known = {} if singular is None else {"singular_": singular, "rank_": int(np.count_nonzero(singular))}
        self.coef_, intercept = (lines[0, 1:], lines[0, 0]) if training.y.ndim == 1 else (lines[:, 1:], lines[:, 0])
        self.intercept_ = intercept if self.fit_intercept else 0.0
        warn_unless(converged)

    def _fitted_models(self) -> Sequence[Model]:
        check_is_fitted(self)
        if not (models := self._models.get()):
            raise UnavailableError("A fit with `positive=True`, or too wide for its cross-products, has no inference.")
        return models

    def _recall(self, name: str, find: Callable[[Sequence[Model]], Any]) -> Any:
        check_is_fitted(self)
        if name not in self._known:
            self._known[name] = find(self._fitted_models())
        return self._known[name]

    def __getstate__(self) -> Any:
        if "_models" in vars(self) and not self._models.is_pickled:
            _ = self.std_err_, self.rank_, self.singular_
        return super().__getstate__()

    @property
    def model_(self) -> Any:
        """The fit as a `lineal.Model`, or a list of them for a matrix `y`. It aliases collinear columns."""
        models = self._fitted_models()
        return models[0] if self.coef_.ndim == 1 else list(models)

    @property
    def std_err_(self) -> Floats:
        """The standard errors of `coef_`. They are NaN for columns that take part in a collinearity."""
        return np.reshape(self._recall("std_err_", _standard_errors), self.coef_.shape)

    @property
    def rank_(self) -> int:
        """The rank of X, centred if there is an intercept."""
        return int(self._recall("rank_", lambda models: models[0].rank - models[0]._design.intercept))

    @property
    def singular_(self) -> Floats:
        """The singular values of that matrix, with its rows times the roots of the weights."""
        return np.asarray(self._recall("singular_", _singular_values))

    def summary(self, *, full: bool = False) -> Document:
        """The summary of `model_`, for one target."""
        models = self._fitted_models()
        if len(models) > 1:
            raise LinealError("This fit has several targets. Use `model_[k].summary()` for one of them.")
        return models[0].summary(full=full)


def _standard_errors(models: Sequence[Model]) -> Floats:
    errors = models.fits.std_err[0] if isinstance(models, ResponseModels) else [one._fit.std_err for one in models]
    return np.where(models[0]._fit.unidentified, np.nan, errors)[:, 1:]


def _singular_values(models: Sequence[Model]) -> Floats:
    fit = models[0]._fit
    sums = fit.moments.about(np.zeros(fit.moments.width))[:, 1:-1, :-1]
    upper = products(fit.solution.whitener.transpose(0, 2, 1), sums)[0, int(fit.design.intercept) :]
    return np.pad(np.linalg.svdvals(upper), (0, min(fit.n_obs, fit.design.width) - len(upper)))
