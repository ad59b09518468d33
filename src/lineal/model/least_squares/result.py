"""`Model`: a least-squares fit and its inference."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np

from lineal.data import Rows, SourceOptions, reopen_rows
from lineal.data.rows import WEIGHTS
from lineal.data.survey import Tally
from lineal.errors import DataError, check_choice
from lineal.model.linear import LinearModel
from lineal.model.named import Named
from lineal.model.prediction import INTERVALS, Band, Predictor, dependencies
from lineal.moments import Floats, Moments
from lineal.render.document import Document
from lineal.solvers.least_squares import Solution
from lineal.stats import goodness
from lineal.stats.collinearity import condition_number
from lineal.stats.covariance import Covariance, classical
from lineal.stats.distributions import t_critical, t_two_sided
from lineal.stats.inference import Inference
from lineal.stats.record import FTest

if TYPE_CHECKING:
    import polars as pl

    from lineal.model.least_squares.diagnosis import Diagnosis


@dataclass(eq=False, repr=False)
class Model(LinearModel):
    """A least-squares fit, as `lineal.fit` returns it. Statistics are computed when first read; undefined ones are NaN.

    >>> import lineal
    >>> model = lineal.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]})
    >>> model.coef["x"], round(model.std_err["x"], 4), round(model.r_squared, 4), model.df_resid
    (1.9, 0.2121, 0.9757, 2)
    """

    kind: ClassVar[str] = "least_squares"

    tally: Tally
    noise: Floats
    solution: Solution
    weights: str | None = None
    """The name of the weights."""
    robust: Covariance | None = None

    @cached_property
    def moments(self) -> Moments:
        """The moments of [X, y]."""
        return self.tally.arranged(self.design)[0]

    @cached_property
    def inference(self) -> Inference:
        """The fit as the functions of `lineal.stats` take it."""
        covariance = self.robust or classical(self.rss, self.df_resid)
        return Inference(self.design, self.moments, self.noise, self.solution, covariance)

    @property
    def line(self) -> Floats:
        return self.solution.line

    @cached_property
    def coef(self) -> Named:
        """The coefficients, intercept first, NaN where aliased."""
        return self._named(np.where(self.solution.kept, self.line[0], np.nan))

    @cached_property
    def std_err(self) -> Named:
        """The standard errors: sigma sqrt(diag((X'WX)^-1)), or those of the robust covariance."""
        if self.robust is None:
            return self._named(self.solution.unit_errors * self.sigma)
        errors = np.sqrt(self.robust.variances(self.inference.contrasts))
        return self._named(np.where(self.solution.kept, errors, np.nan))

    @cached_property
    def t_value(self) -> Named:
        """Each coefficient over its standard error."""
        errors = np.asarray(self.std_err)
        return Named(self.design, np.asarray(self.coef) / np.where(errors > 0, errors, np.nan))

    @cached_property
    def p_value(self) -> Named:
        """The two-sided p-value of each t."""
        return Named(self.design, t_two_sided(np.asarray(self.t_value), self.inference.covariance.df))

    @cached_property
    def standardized_coef(self) -> Named:
        """Each coefficient times sd(x) / sd(y); NaN for the intercept."""
        spread = np.sqrt(np.diag(self.moments.cross).clip(min=0.0))
        scale = self._named(np.append(np.nan, spread[:-1]) * goodness.ratio(1.0, spread[-1]))
        return Named(self.design, np.asarray(self.coef) * np.asarray(scale))

    @property
    def cov_matrix(self) -> Floats:
        """The covariance matrix of the coefficients, NaN in the rows and columns of aliased ones."""
        contrasts = np.where(self.solution.kept[:, None], self.inference.contrasts, np.nan)
        return self.inference.covariance.matrix(contrasts[1 - self.design.intercept :])

    @property
    def aliased(self) -> list[str]:
        """The columns that depend on earlier ones, and so have no coefficient."""
        return [self.design.name(k) for k in np.flatnonzero(~self.solution.kept[1:]).tolist()]

    @property
    def n_obs(self) -> int:
        """The rows used."""
        return self.tally.parts[0].n_obs

    @property
    def rank(self) -> int:
        """The coefficients estimated, k."""
        return self.solution.rank

    @property
    def df_resid(self) -> int:
        """n - k."""
        return self.n_obs - self.solution.rank

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals."""
        return self.solution.rss

    @property
    def sigma(self) -> float:
        """sqrt(RSS / (n - k))."""
        return math.sqrt(goodness.ratio(self.rss, self.df_resid))

    @property
    def variance_ml(self) -> float:
        """The maximum-likelihood estimate of the error variance, RSS / n."""
        return self.rss / self.n_obs

    @property
    def r_squared(self) -> float:
        """1 - RSS/TSS, with TSS about the weighted mean, or about zero without an intercept."""
        return goodness.r_squared(self.solution, self.moments, self.design.intercept)

    @property
    def adj_r_squared(self) -> float:
        """1 - (1 - R^2) (n - 1) / (n - k), with n for n - 1 without an intercept."""
        return 1 - (1 - self.r_squared) * goodness.ratio(self.n_obs - self.design.intercept, self.df_resid)

    @cached_property
    def f_test(self) -> FTest:
        """The test that every coefficient but the intercept is zero, under the model's covariance."""
        return self.inference.test_overall()

    @property
    def f_statistic(self) -> float:
        """The statistic of `f_test`."""
        return self.f_test.statistic

    @property
    def log_likelihood(self) -> float:
        """-n/2 (log(2 pi RSS / n) + 1) + sum(log w) / 2."""
        return goodness.log_likelihood(self.rss, self.moments)

    @property
    def aic(self) -> float:
        """-2 log L + 2 (k + 1): sigma counts as a parameter."""
        return 2 * (self.rank + 1) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """-2 log L + log(n) (k + 1)."""
        return math.log(self.n_obs) * (self.rank + 1) - 2 * self.log_likelihood

    @cached_property
    def condition_number(self) -> float:
        """That of X with centred columns of length 1 (uncentred without an intercept), so units do not change it."""
        return condition_number(self.inference)

    def bounds(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """The ends of each coefficient's confidence interval, coef -/+ t * std_err, as two arrays."""
        half = t_critical(level, self.inference.covariance.df) * np.asarray(self.std_err)
        return np.asarray(self.coef) - half, np.asarray(self.coef) + half

    def conf_int(self, level: float = 0.95) -> pl.DataFrame:
        """The confidence intervals as a table of `term`, `lower` and `upper`.

        >>> import lineal
        >>> lineal.fit([0, 1, 2, 3], [1.0, 3.5, 4.5, 7.0]).conf_int(0.9)["lower"].round(2).to_list()
        [-0.01, 1.28]
        """
        return self.table(level).select("term", "lower", "upper")

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each coefficient: `term`, `coef`, `std_err`, `t_value`, `p_value`, `lower`, `upper`."""
        lower, upper = self.bounds(level)
        columns = {name: np.asarray(getattr(self, name)) for name in ("std_err", "t_value", "p_value")}
        return super().table().with_columns(**columns, lower=lower, upper=upper)

    def summary(self, *, full: bool = False, level: float = 0.95) -> Document:
        """The fit on one screen, with what happened to the data. `full` lists every coefficient, however many."""
        from lineal.model.least_squares.describe import summarise

        return summarise(self, full, level)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with None for an aliased or undefined number."""
        from lineal.model.least_squares.describe import as_dict

        return as_dict(self)

    @cached_property
    def _points(self) -> Predictor:
        if self.solution.kept[1:].all():
            return super().predictor()
        vectors, tolerances = dependencies(self.inference)
        return Predictor(self.design, np.concatenate([self.line[:, None], vectors], axis=1), tolerances)

    def predictor(self, interval: str | None = None, level: float = 0.95) -> Predictor:
        if interval is None:
            return self._points
        check_choice("interval", interval, INTERVALS)
        noise = self.sigma**2 if interval == "prediction" else None
        band = Band(self.inference, t_critical(level, self.inference.covariance.df), noise, self.weights is not None)
        return Predictor(self.design, self._points.factors, self._points.tolerances, band)

    def anova(self, type: int = 2) -> pl.DataFrame:
        """A row for each term and for the residuals: `term`, `df`, `sum_sq`, `mean_sq`, `f`, `p_value`.

        Type 1 tests each term after those before it; type 2, after all that do not contain it. Under a robust
        covariance each F is the Wald test of the same hypothesis.

        >>> import lineal
        >>> lineal.fit([0, 1, 2, 3], [1.0, 3.5, 4.5, 7.0]).anova(type=1)["sum_sq"].round(2).to_list()
        [18.05, 0.45]
        """
        from lineal.model.least_squares.hypotheses import anova_table

        return anova_table(self, type)

    def test(self, hypothesis: str | Sequence[str] | Model) -> FTest:
        """The F test of linear equations in the coefficients, or of a smaller model nested in this one.

        For L b = c with q equations, F = (Lb - c)' (L V L')^-1 (Lb - c) / q, with V the model's covariance.

        >>> import lineal
        >>> data = {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]}
        >>> model = lineal.fit("y ~ x", data)
        >>> round(model.test("x = 2").p_value, 3), round(model.test(lineal.fit("y ~ 1", data)).statistic, 1)
        (0.684, 80.2)
        """
        from lineal.model.least_squares.hypotheses import run_test

        return run_test(self, hypothesis)

    def diagnose(self, data: Any, y: Any = None, *, weights: Any = None, **options: Unpack[SourceOptions]) -> Diagnosis:
        """Residuals, influence and tests of the assumptions, from the data that was fitted. Print it for findings.

        >>> import lineal
        >>> data = {"x": [0, 1, 2, 3, None], "y": [1.0, 3.5, 4.5, 7.0, 9.0]}
        >>> lineal.fit("y ~ x", data).diagnose(data).rows["leverage"].round(2).to_list()
        [0.7, 0.3, 0.3, 0.7, None]
        """
        from lineal.model.least_squares.diagnosis import diagnose

        return diagnose(self, self.reopen(data, y, weights, options))

    def update(self, data: Any, y: Any = None, *, weights: Any = None, **options: Unpack[SourceOptions]) -> Model:
        """A new model, equal to a refit on the old rows and these, new levels included. The old rows are not needed.

        >>> import lineal
        >>> lineal.fit([0, 1], [1.0, 3.5]).update([2, 3], [4.5, 7.0]).coef["x1"]
        1.9
        """
        from lineal.model.least_squares.fit import update

        return update(self, data, y, weights, options)

    def reopen(self, data: Any, y: Any, weights: Any, options: SourceOptions, *, fixed: bool = True) -> Rows:
        """Rows with a response, weighted and screened as the fitted ones were."""
        if weights is None and self.weights == WEIGHTS:
            raise DataError("The model was fitted with a vector of weights. Give `weights` for these rows too.")
        weights = self.weights if weights is None else weights
        complete = [name for name in self.tally.counts.missing if fixed and name[:1] != "("]  # Cluster ids, say.
        return reopen_rows(
            self.design, data, y, options, has_response=True, weights=weights, complete=complete, fixed=fixed
        )

    def check(self) -> None:
        super().check()
        size, (moments,) = self.design.width + 2, self.tally.parts
        slots = self.design.by_name.slots
        stored = sum(not slot.operands for slot in slots) + 1 + len(self.tally.cells)
        found = [self.noise, self.solution.basis, self.solution.record, moments.shift, moments.gram]
        shapes = [(size,), (2, size, size), (4, size), (stored,), (2, stored + 1, stored + 1)]
        if [array.shape for array in found] != shapes or moments.n_obs < max(self.rank, 1) or not moments.weight > 0:
            raise ValueError("the stored sums do not match the columns")
        if self.design.recipe and self.tally.design(self.design.recipe) != self.design:
            raise ValueError("the stored sums do not match the levels")
