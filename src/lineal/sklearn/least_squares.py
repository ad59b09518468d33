"""`LinearRegression`: least squares with scikit-learn's interface and lineal's inference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lineal.data import WEIGHTS
from lineal.errors import LinealError
from lineal.estimators.shortest import fit_shortest
from lineal.formula import Design
from lineal.kernels import Floats, products
from lineal.moments import Statistics
from lineal.output.document import Document
from lineal.results.least_squares import Model
from lineal.sklearn.base import LinearEstimator, Training
from lineal.sklearn.reading import add_rows, on_sample, warn_unless
from lineal.solvers.penalized.validation import Sample
from sklearn import linear_model


class _NoInferenceError(LinealError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` answers."""


class LinearRegression(LinearEstimator, linear_model.LinearRegression):  # type: ignore[misc]
    """Minimise the sum of w (y - b0 - x'b)^2. Where columns are collinear, b is the shortest solution.

    The parameters are scikit-learn's. The rank is judged against the rounding noise of the inputs, whatever their
    units, so `tol` has no part in it.

    >>> model = LinearRegression().fit([[0], [1], [2], [3]], [1.0, 3.5, 4.5, 7.0])
    >>> model.coef_.tolist(), model.std_err_.round(4).tolist(), round(model.model_.r_squared, 4)
    ([1.9], [0.2121], 0.9757)
    """

    _statistics: Statistics | None
    _models: Sequence[Model]
    _singular: Floats | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one target, or to each column of `y`."""
        training = self._training(X, y, sample_weight, several=True)
        on_sample(self, training, lambda design, whole, _: self._solve(training, design, whole))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        self._solve(*add_rows(self, X, y, sample_weight))
        return self

    def _solve(self, training: Training, design: Design, whole: Sample) -> None:
        weights = None if training.weights is None else WEIGHTS
        lines, self._models, self._singular, converged = fit_shortest(
            design, whole, weights, positive=bool(self.positive)
        )
        self._statistics = whole if isinstance(whole, Statistics) else None
        self.coef_, intercept = (lines[0, 1:], lines[0, 0]) if training.y.ndim == 1 else (lines[:, 1:], lines[:, 0])
        self.intercept_ = intercept if self.fit_intercept else 0.0
        warn_unless(converged)

    def _fitted_models(self) -> Sequence[Model]:
        check_is_fitted(self)
        if not self._models:
            raise _NoInferenceError("A fit with `positive=True`, or too wide for its cross-products, has no inference.")
        return self._models

    @property
    def model_(self) -> Any:
        """The fit as a `lineal.Model`, or a list of them for a matrix `y`. It aliases collinear columns."""
        models = self._fitted_models()
        return models[0] if self.coef_.ndim == 1 else models

    @property
    def std_err_(self) -> Floats:
        """The standard errors of `coef_`. They are NaN for columns that take part in a collinearity."""
        models = self._fitted_models()
        errors = np.array([model._fit.std_err[1:] for model in models])
        errors[:, models[0]._fit.unidentified[1:]] = np.nan
        return errors.reshape(self.coef_.shape)

    @property
    def rank_(self) -> int:
        """The rank of X, centred if there is an intercept."""
        if getattr(self, "_singular", None) is not None:
            return int(np.count_nonzero(self.singular_))
        model = self._fitted_models()[0]
        return model.rank - model._design.intercept

    @property
    def singular_(self) -> Floats:
        """The singular values of that matrix, with its rows times the roots of the weights."""
        if (known := getattr(self, "_singular", None)) is not None:
            return np.asarray(known)
        model = self._fitted_models()[0]._fit
        sums = model.moments.about(np.zeros(model.moments.width))[:, 1:-1, :-1]
        upper = products(model.solution.whitener.transpose(0, 2, 1), sums)[0, int(model.design.intercept) :]
        return np.pad(np.linalg.svdvals(upper), (0, min(model.n_obs, model.design.width) - len(upper)))

    def summary(self, *, full: bool = False) -> Document:
        """The summary of `model_`, for one target."""
        models = self._fitted_models()
        if len(models) > 1:
            raise LinealError("This fit has several targets. Use `model_[k].summary()` for one of them.")
        return models[0].summary(full=full)
