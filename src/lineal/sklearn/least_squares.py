"""`LinearRegression`: least squares with scikit-learn's interface and lineal's inference."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from lineal.data.rows import WEIGHTS
from lineal.data.survey import Survey, Tally
from lineal.errors import LinealError
from lineal.model.least_squares.fit import solve_rows
from lineal.model.least_squares.result import Model
from lineal.moments import Floats, jit
from lineal.moments.extended import products
from lineal.render.document import Document
from lineal.sklearn.base import LinearEstimator, Training, refuse_missing
from lineal.sklearn.reading import add_rows, n_targets, set_lines, studied, warn_unless
from lineal.solvers.iterative import solve_iteratively
from lineal.solvers.least_squares import solve
from lineal.solvers.penalized.careful import shortest
from lineal.solvers.penalized.dual import SPARSE_HEIGHT, move_to_shortest, spectrum
from lineal.solvers.penalized.problem import PrecisionError, Problem, Settings
from lineal.solvers.penalized.standard import Standard
from lineal.solvers.penalized.study import Study
from lineal.solvers.penalized.tall import Summed
from lineal.solvers.penalized.wide import Stored, Wide
from lineal.solvers.scales import reciprocal
from sklearn import linear_model

_NARROW = 100
_ZERO = np.zeros(1)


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

    _survey: Survey | None
    _models: list[Model]
    _singular: Floats | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to one target, or to each column of `y`."""
        training = self._training(X, y, sample_weight, several=True)
        x, self._singular = training.x, None
        if direct := training.y.ndim == 1 and not self.positive:
            direct = x.shape[1] <= _NARROW or (isinstance(x, np.ndarray) and x.shape[1] <= len(x))
        if direct:
            found, solution = solve_rows(training.rows(self.fit_intercept))
            refuse_missing(found.tally.counts)
            self._adopt(found, [Model(found.design, found.tally, found.noise, solution, _weights(training))], 1)
            jit.count_fit()
        else:
            studied(training, self.fit_intercept, lambda study: self._solve(training, study))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        training, found = add_rows(self, X, y, sample_weight)
        whole, self._singular = Summed(found.moments, found.noise, n_targets(training)), None
        self._solve(training, Study(found.design, found.tally.counts, whole, survey=found))
        return self

    def _solve(self, training: Training, study: Study) -> None:
        whole, settings = study.whole, Settings(bool(self.fit_intercept), False, bool(self.positive))
        self._survey, self._models = study.survey, []
        if isinstance(whole, Summed) and not self.positive:
            models = [self._model(training, study, whole.target(k)) for k in range(whole.n_targets)]
            self._adopt(study.survey, models, training.y.ndim)
        elif isinstance(whole, Stored) and not self.positive and _needs_iterating(whole):
            fits = [solve_iteratively(whole.x, y, whole.weights, intercept=settings.intercept) for y in whole.y.T]
            lines, z = np.array([fit.coef for fit in fits]), Standard(whole.x, whole.weights, settings)
            for line, fit in zip(lines, fits, strict=True):
                move = move_to_shortest(z, line[1:] * z.lengths, fit.n_iter) * reciprocal(z.lengths)
                line += np.append(-z.share @ (whole.x @ move), move)
            self._set(lines, training.y.ndim)
            warn_unless(all(fit.converged for fit in fits))
        else:
            problems = whole.problems(settings)
            set_lines(self, [p.solve(_ZERO, 0.0) for p in problems], training.y.ndim == 1, training.y.ndim)
            self._singular = None if self.positive else _wide_singular_values(problems[0])

    def _model(self, training: Training, study: Study, sample: Summed) -> Model:
        design = training.design(self.fit_intercept)
        solution = solve(sample.moments, sample.noise, intercept=design.intercept)
        if not (sample.moments.assured or solution.tolerates_plain_sums()):
            raise PrecisionError
        return Model(design, Tally([sample.moments], study.counts), sample.noise, solution, _weights(training))

    def _adopt(self, found: Survey | None, models: list[Model], y_ndim: int) -> None:
        self._survey, self._models = found, models
        lines, design = np.array([model.line[0] for model in models]), models[0].design
        if models[0].rank < design.width + design.intercept:
            first = models[0]
            slopes = shortest(first.solution, first.moments, first.noise, lines[:, 1:].T, np.ones(design.width)).T
            lines[:, 0] = [model.moments.mean[-1] for model in models] - slopes @ first.moments.mean[:-1]
            lines[:, 1:] = slopes
        self._set(lines, y_ndim)

    def _set(self, lines: Floats, y_ndim: int) -> None:
        self.coef_, intercept = (lines[0, 1:], lines[0, 0]) if y_ndim == 1 else (lines[:, 1:], lines[:, 0])
        self.intercept_ = intercept if self.fit_intercept else 0.0

    def _fitted_models(self) -> list[Model]:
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
        errors = np.array([np.asarray(model.std_err)[int(model.design.intercept) :] for model in models])
        solution = models[0].solution
        lengths = np.sqrt(np.abs(models[0].moments.cross.diagonal()[:-1]))[:, None]
        parts = np.abs(solution.basis[0, 1:-1, 1:-1][:, ~solution.kept[1:]]) * lengths
        errors[:, (parts > 1e-10 * parts.sum(axis=0)).any(axis=1) & (lengths[:, 0] > 0)] = np.nan
        return errors.reshape(self.coef_.shape)

    @property
    def rank_(self) -> int:
        """The rank of X, centred if there is an intercept."""
        if getattr(self, "_singular", None) is not None:
            return int(np.count_nonzero(self.singular_))
        model = self._fitted_models()[0]
        return model.rank - model.design.intercept

    @property
    def singular_(self) -> Floats:
        """The singular values of that matrix, with its rows times the roots of the weights."""
        if (known := getattr(self, "_singular", None)) is not None:
            return np.asarray(known)
        model = self._fitted_models()[0]
        sums = model.moments.about(np.zeros(model.moments.width))[:, 1:-1, :-1]
        upper = products(model.solution.whitener.transpose(0, 2, 1), sums)[0, int(model.design.intercept) :]
        return np.pad(np.linalg.svdvals(upper), (0, min(model.n_obs, model.design.width) - len(upper)))

    def summary(self, *, full: bool = False) -> Document:
        """The summary of `model_`, for one target."""
        models = self._fitted_models()
        if len(models) > 1:
            raise LinealError("This fit has several targets. Use `model_[k].summary()` for one of them.")
        return models[0].summary(full=full)


def _weights(training: Training) -> str | None:
    return None if training.weights is None else WEIGHTS


def _needs_iterating(sample: Stored) -> bool:
    return not isinstance(sample.x, np.ndarray) and (len(sample.y) > SPARSE_HEIGHT or sample.x.shape[1] < len(sample.y))


def _wide_singular_values(problem: Problem) -> Floats | None:
    if not isinstance(problem, Wide) or (parts := spectrum(problem.z, 0.0)) is None:
        return None
    values = np.sort(np.sqrt(parts.values * problem.weight))[::-1][: problem.z.width]
    return np.pad(values, (0, min(problem.z.height, problem.z.width) - len(values)))
