"""`Lasso`, `ElasticNet` and their cross-validated forms."""

from __future__ import annotations

from numbers import Integral, Number
from typing import Any, Self

import numpy as np

from lineal.errors import DataError, LinealError
from lineal.estimators.penalty import as_alphas
from lineal.formula import Design
from lineal.kernels import Floats
from lineal.options import real
from lineal.sklearn.base import LinearEstimator
from lineal.sklearn.reading import Splitting, on_sample, routed, set_lines, warn_unless
from lineal.solvers.penalized.problem import MAX_ITER, Lines, PenalizedProblem, PenaltySettings
from lineal.solvers.penalized.validation import Sample, Splits, geometric, held_out_errors, least, problems
from sklearn import linear_model

_RESOLUTION = 1e-15


class _Net(LinearEstimator):
    """What the four share. Only the elastic nets have an `l1_ratio` parameter."""

    n_iter_: Any
    dual_gap_: Any

    def _settings(self) -> PenaltySettings:
        limits = float(self.tol), int(self.max_iter or MAX_ITER)
        return PenaltySettings(bool(self.fit_intercept), False, bool(self.positive), (), *limits)

    def _adopt(self, lines: list[Lines], y_ndim: int) -> None:
        set_lines(self, lines, y_ndim)
        n_iter, gaps = [int(one.n_iter[0]) for one in lines], np.array([one.gaps[0] for one in lines])
        self.n_iter_, self.dual_gap_ = (n_iter[0], gaps[0]) if len(lines) == 1 else (n_iter, gaps)


class _Fixed(_Net):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit to one target, or to each column of `y`. The input is checked whatever `check_input` says."""
        training = self._training(X, y, None if isinstance(sample_weight, Number) else sample_weight, several=True)
        earlier = np.atleast_2d(self.coef_) if self.warm_start and hasattr(self, "coef_") else None

        def job(_design: Design, whole: Sample, _splits: Splits) -> list[Lines]:
            posed, alphas = problems(whole, self._settings()), np.array([self.alpha], np.float64)
            usable = earlier is not None and earlier.shape == (len(posed), training.x.shape[1])
            starts: Any = earlier if usable else [None] * len(posed)
            return [p.solve(alphas, float(self.l1_ratio), start) for p, start in zip(posed, starts, strict=True)]

        self._adopt(on_sample(self, training, job), training.y.ndim)
        return self


class _Validated(_Net):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha by the mean of the splits' errors, and fit to all the rows with it."""
        metadata = routed(self, sample_weight, params)
        training = self._training(X, y, None if isinstance(sample_weight, Number) else sample_weight)
        if (splits := Splitting.of(self.cv, training, metadata)).has_void:
            raise DataError("A split of `cv` holds out no row of any weight. Drop the rows of weight 0, or shuffle.")
        splits.run(self, self._search)
        return self

    def _search(self, _design: Design, whole: Sample, splits: Splits) -> None:
        settings = self._settings()
        ratios = np.array([real("l1_ratio", ratio, 1.0) for ratio in np.ravel(getattr(self, "l1_ratio", 1.0))])
        problem = problems(whole, settings)[0]
        grids = np.array([self._grid(problem, ratio) for ratio in ratios])

        results = [held_out_errors(splits, settings, grid, ratio) for grid, ratio in zip(grids, ratios, strict=True)]
        errors = np.array([by_fold.T for by_fold, _, _ in results])
        i, k = np.unravel_index(least(errors.mean(axis=2)), grids.shape)
        self._adopt([problem.solve(grids[i, k : k + 1], float(ratios[i]))], 1)
        self.alpha_, self.mse_path_ = grids[i, k], np.squeeze(errors)
        self.alphas_ = grids if isinstance(self.alphas, Integral) and len(grids) > 1 else grids[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[i]
        warn_unless(not any(missed for _, _, missed in results))

    def _grid(self, problem: PenalizedProblem, ratio: float) -> Floats:
        if not isinstance(self.alphas, Integral):
            return np.sort(as_alphas("alphas", np.ravel(self.alphas)))[::-1].copy()
        if ratio == 0:
            raise LinealError("Automatic alpha grid generation is not supported for l1_ratio=0. Give `alphas`.")
        if (top := problem.first_alpha() / ratio) == 0:
            return np.full(int(self.alphas), _RESOLUTION)
        return geometric(top, top * self.eps, int(self.alphas))


class ElasticNet(_Fixed, linear_model.ElasticNet):  # type: ignore[misc]
    """Minimise RSS/(2n) + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio)/2 * |b|^2), on the columns as given.

    >>> ElasticNet(alpha=2).fit([[-1], [1]], [0, 4]).coef_.round(9).tolist()
    [0.5]
    """


class Lasso(_Fixed, linear_model.Lasso):  # type: ignore[misc]
    """Minimise RSS/(2n) + alpha * |b|_1, on the columns as given.

    >>> Lasso(alpha=0.5).fit([[-1], [1]], [0, 4]).coef_.round(9).tolist()
    [1.5]
    """


class ElasticNetCV(_Validated, linear_model.ElasticNetCV):  # type: ignore[misc]
    """`ElasticNet` with the alpha, and of a list the `l1_ratio`, that has the least held-out squared error.

    >>> x, y = [[k] for k in range(10)], [2.0 * k for k in range(10)]
    >>> float(ElasticNetCV(l1_ratio=[0.5, 1.0]).fit(x, y).l1_ratio_)
    1.0
    """


class LassoCV(_Validated, linear_model.LassoCV):  # type: ignore[misc]
    """`Lasso` with the alpha that has the least held-out squared error. One pass over the rows serves all the folds.

    >>> x, y = [[k] for k in range(10)], [2.0 * k for k in range(10)]
    >>> LassoCV().fit(x, y).coef_.round(2).tolist()
    [2.0]
    """
