"""`Model`: a least-squares fit and its inference."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

import numpy as np

from lineal.data import reopen_rows, summarize
from lineal.errors import LinealError, quote
from lineal.formula import Design
from lineal.formula.hypothesis import parse_hypothesis
from lineal.inference import FTest, Inference, dependencies, ratio
from lineal.inference.collinearity import condition_number
from lineal.inference.goodness import log_likelihood, r_squared
from lineal.inference.tests import t_two_sided
from lineal.kernels import Floats
from lineal.moments import Marginals, Statistics
from lineal.output.document import Document, number, probability
from lineal.output.tables import to_frame
from lineal.results.base import Named, data_notes, defined, rows_fact
from lineal.results.describe import UNIDENTIFIED, aliased_names, coefficient_grid, fit_notes
from lineal.results.meaning import EffectsModel
from lineal.results.prediction import FittedLine
from lineal.solvers.least_squares import Solution, solve_statistics
from lineal.sources import ReadOptions, SourceOptions
from lineal.sources.interop import row_index, shuffles, unpaired

if TYPE_CHECKING:
    import polars as pl

    from lineal.results.diagnosis import Diagnosis
    from lineal.storage.schema import ModelEntry
_SCALARS = (
    "adj_r_squared",
    "sigma",
    "variance_ml",
    "rss",
    "f_statistic",
    "log_likelihood",
    "aic",
    "bic",
    "condition_number",
)


def check_updatable(design: Design, robust: str | None) -> None:
    """Refuse a fit to which rows cannot be added exactly. `robust` names its covariance, unless that is classical."""
    if robust:
        raise LinealError(
            f"A fit with {robust} errors cannot be updated exactly: they need the residuals of the old "
            "rows. Refit on all the rows, or update a fit with classical errors."
        )
    if design.spec and design.spec.learned:
        raise LinealError(
            f"{quote(design.formula)} cannot be updated exactly: the constants of its transforms depend on all "
            "the rows. Refit, or fix them, as in `I(x - 10)`, `poly(x, 2, raw=True)`, `cut(x, c(0, 5, 10))` or "
            "`ns(x, knots=c(3, 6), Boundary.knots=c(0, 10))`."
        )


class Model(EffectsModel):
    """A least-squares fit, as `lineal.fit` returns it. Statistics are computed when first read; undefined ones are NaN.

    >>> import lineal
    >>> model = lineal.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]})
    >>> model.coef["x"], round(model.std_err["x"], 4), round(model.r_squared, 4), model.df_resid
    (1.9, 0.2121, 0.9757, 2)
    """

    kind: ClassVar[str] = "least_squares"

    def __init__(self, fit: Inference, statistics: Statistics, weights: str | None) -> None:
        """`statistics` are those of every column that the rows had, reference levels included, for `update`."""
        super().__init__(fit.design, statistics.counts, weights)
        self._fit, self._statistics = fit, statistics

    @classmethod
    def _solve(cls, weights: str | None, design: Design, statistics: Statistics) -> Self:
        own = design.own(statistics)
        return cls(Inference(design, own, solve_statistics(own, intercept=design.intercept)), statistics, weights)

    @cached_property
    def _fitted(self) -> FittedLine:  # type: ignore[override]
        fit = self._fit
        return FittedLine(
            fit.design, fit.solution.line, self._counts, self._weights, dependencies(fit.solution, fit.statistics), fit
        )

    @cached_property
    def coef(self) -> Named:
        """The coefficients, intercept first, NaN where aliased."""
        return Named(self._design, self._fit.coef)

    @cached_property
    def std_err(self) -> Named:
        """The standard errors: sigma sqrt(diag((X'WX)^-1)), or those of the robust covariance."""
        return Named(self._design, self._fit.std_err)

    @cached_property
    def t_value(self) -> Named:
        """Each coefficient over its standard error."""
        return Named(self._design, self._fit.t_value)

    @cached_property
    def p_value(self) -> Named:
        """The two-sided p-value of each t."""
        return Named(self._design, t_two_sided(self._fit.t_value, self._fit.covariance.df))

    @cached_property
    def standardized_coef(self) -> Named:
        """Each coefficient times sd(x) / sd(y); NaN for the intercept."""
        spread = Marginals.of(self._fit.moments).scales(noise=0.0)
        return Named(self._design, self._fit.coef * np.append(np.nan, spread[:-1]) * ratio(1.0, spread[-1]))

    @property
    def cov_matrix(self) -> Floats:
        """The covariance matrix of the coefficients, NaN in the rows and columns of aliased ones."""
        contrasts = np.where(self._fit.solution.kept[:, None], self._fit.contrasts, np.nan)
        return self._fit.covariance.matrix(contrasts[1 - self._design.intercept :])

    @property
    def aliased(self) -> list[str]:
        """The columns that depend on earlier ones, and so have no coefficient."""
        return aliased_names(self._fit)

    @property
    def unidentified(self) -> list[str]:
        """The coefficients that would change if another column had been aliased, and so mean nothing alone."""
        return self._fit.names(self._fit.unidentified)

    @property
    def rank(self) -> int:
        """The coefficients estimated, k."""
        return self._fit.solution.rank

    @property
    def df_resid(self) -> int:
        """n - k, in which k also counts the rank of any absorbed effects."""
        return self._fit.df_resid

    @property
    def rss(self) -> float:
        """The weighted sum of squared residuals."""
        return self._fit.solution.rss

    @property
    def sigma(self) -> float:
        """sqrt(RSS / (n - k))."""
        return self._fit.sigma

    @property
    def variance_ml(self) -> float:
        """The maximum-likelihood estimate of the error variance, RSS / n."""
        return self.rss / self.n_obs

    @property
    def _error_variance(self) -> float:
        return self._fit.error_variance

    @property
    def r_squared(self) -> float:
        """1 - RSS/TSS, with TSS about the weighted mean, or about zero without an intercept."""
        return r_squared(self._fit.solution, self._fit.moments, self._design.intercept)

    @property
    def adj_r_squared(self) -> float:
        """1 - (1 - R^2) (n - 1) / (n - k), with n for n - 1 without an intercept."""
        return 1 - (1 - self.r_squared) * ratio(self.n_obs - self._design.has_constant, self.df_resid)

    @property
    def within_r_squared(self) -> float:
        """With absorbed effects, the share that the columns explain of what those leave; otherwise NaN."""
        return math.nan

    @cached_property
    def fixed_effects(self) -> dict[str, pl.DataFrame]:
        """For each absorbed factor, a table of `level` and `effect`."""
        return {}

    @cached_property
    def first_stage(self) -> dict[str, Model]:
        """For each endogenous column, its fit to the instruments and the other terms."""
        return {}

    @cached_property
    def f_test(self) -> FTest:
        """The test that every coefficient but the intercept is zero, under the model's covariance."""
        return self._fit.test_overall()

    @property
    def f_statistic(self) -> float:
        """The statistic of `f_test`."""
        return self.f_test.statistic

    @property
    def log_likelihood(self) -> float:
        """-n/2 (log(2 pi RSS / n) + 1) + sum(log w) / 2."""
        return log_likelihood(self.rss, self._fit.moments)

    @property
    def aic(self) -> float:
        """-2 log L + 2 (k + 1): sigma counts as a parameter."""
        return 2 * (self.rank + self._fit.n_absorbed + 1) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """-2 log L + log(n) (k + 1)."""
        return math.log(self.n_obs) * (self.rank + self._fit.n_absorbed + 1) - 2 * self.log_likelihood

    @cached_property
    def condition_number(self) -> float:
        """That of X with centred columns of length 1 (uncentred without an intercept), so units do not change it."""
        return condition_number(self._fit)

    def conf_int(self, level: float = 0.95) -> pl.DataFrame:
        """The confidence intervals as a table of `term`, `lower` and `upper`.

        >>> import lineal
        >>> lineal.fit([0, 1, 2, 3], [1.0, 3.5, 4.5, 7.0]).conf_int(0.9)["lower"].round(2).to_list()
        [-0.01, 1.28]
        """
        return self.table(level).select("term", "lower", "upper")

    def table(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each coefficient: `term`, `coef`, `std_err`, `t_value`, `p_value`, `lower`, `upper`.

        If any coefficient is `unidentified`, a last column of that name marks them.
        """
        lower, upper = (np.asarray(Named(self._design, ends)) for ends in self._fit.bounds(level))
        columns = {name: np.asarray(getattr(self, name)) for name in ("std_err", "t_value", "p_value")}
        marked = self._fit.unidentified[1 - self._design.intercept :]
        marks = {"unidentified": marked} if marked.any() else {}
        return super().table().with_columns(**columns, lower=lower, upper=upper, **marks)

    def summary(self, *, full: bool = False, level: float = 0.95) -> Document:
        """The fit on one screen, with what happened to the data. `full` lists every coefficient, however many."""
        test, covariance = self.f_test, self._fit.covariance
        centring = "" if self._design.has_constant else ", uncentred"
        facts = [
            rows_fact(self._counts, self._weights),
            ("Std errors", f"{covariance.description}; t on {covariance.df:,} df"),
            ("R-squared", f"{number(self.r_squared, 4)}, adjusted {number(self.adj_r_squared, 4)}{centring}"),
            ("Sigma", f"{number(self.sigma)} on {self.df_resid:,} df; ML variance {number(self.variance_ml)}"),
            (
                "F",
                f"{number(test.statistic, 4)} on {test.df:,} and {test.df_resid:,} df, p {probability(test.p_value)}",
            ),
            ("Likelihood", f"log {number(self.log_likelihood)}, AIC {number(self.aic)}, BIC {number(self.bic)}"),
            ("Condition", number(self.condition_number, 3)),
        ]
        notes = self._notes(full) + [UNIDENTIFIED] * bool(self._fit.unidentified.any())
        return Document(f"Least squares: {self.formula}", [coefficient_grid(self._fit, full, level)], facts, notes)

    def _notes(self, full: bool) -> list[str]:
        return data_notes(self._design, self._counts, full) + fit_notes(self._fit)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with None for an aliased or undefined number."""
        lower, upper = (Named(self._design, ends).to_dict() for ends in self._fit.bounds(0.95))
        return super().to_dict() | {
            **{name: getattr(self, name).to_dict() for name in ("std_err", "t_value", "p_value")},
            "lower": lower,
            "upper": upper,
            **{name: defined(getattr(self, name)) for name in _SCALARS},
            "f_p_value": defined(self.f_test.p_value),
            "df_model": self.f_test.df,
            "df_resid": self.df_resid,
            "cov": self._fit.covariance.name,
            "df_test": self._fit.covariance.df,
            "aliased": self.aliased,
            "unidentified": self.unidentified,
        }

    def anova(self, type: int = 2) -> pl.DataFrame:
        """A row for each term and for the residuals: `term`, `df`, `sum_sq`, `mean_sq`, `f`, `p_value`.

        Type 1 tests each term after those before it; type 2, after all that do not contain it; type 3, after all
        the others, with factors coded to sum to zero. Under a robust covariance each F is the Wald test of the same
        hypothesis.

        >>> import lineal
        >>> lineal.fit([0, 1, 2, 3], [1.0, 3.5, 4.5, 7.0]).anova(type=1)["sum_sq"].round(2).to_list()
        [18.05, 0.45]
        """
        from lineal.inference.anova import anova

        columns = ["term", "df", "sum_sq", "mean_sq", "f", "p_value"]
        return to_frame(anova(self._fit, type), columns, orient="row").fill_nan(None)

    def test(self, hypothesis: str | Sequence[str] | Model) -> FTest:
        """The F test of linear equations in the coefficients, or of a smaller model nested in this one.

        For L b = c with q equations, F = (Lb - c)' (L V L')^-1 (Lb - c) / q, with V the model's covariance.

        >>> import lineal
        >>> data = {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]}
        >>> model = lineal.fit("y ~ x", data)
        >>> round(model.test("x = 2").p_value, 3), round(model.test(lineal.fit("y ~ 1", data)).statistic, 1)
        (0.684, 80.2)
        """
        if isinstance(hypothesis, Model):
            from lineal.inference.anova import nested_test

            return nested_test(*sorted([self._fit, hypothesis._fit], key=lambda fit: fit.solution.rank))
        if isinstance(hypothesis, list | tuple) and all(isinstance(text, str) for text in hypothesis):
            hypothesis = ", ".join(hypothesis)
        if not isinstance(hypothesis, str):
            raise LinealError('A hypothesis is text, such as "a = 2 * b", or a nested least-squares model.')
        return self._fit.test_hypothesis(*parse_hypothesis(hypothesis, self._design))

    def diagnose(self, data: Any, y: Any = None, *, weights: Any = None, **options: Unpack[SourceOptions]) -> Diagnosis:
        """Residuals, influence and tests of the assumptions, from the data that was fitted. Print it for findings.

        >>> import lineal
        >>> data = {"x": [0, 1, 2, 3, None], "y": [1.0, 3.5, 4.5, 7.0, 9.0]}
        >>> lineal.fit("y ~ x", data).diagnose(data).rows["leverage"].round(2).to_list()
        [0.7, 0.3, 0.3, 0.7, None]
        """
        if shuffles(data):
            raise unpaired("diagnose")
        found = self._diagnose(data, y, weights, ReadOptions.of(options, self.diagnose), keep_rows=True)
        return replace(found, _index=row_index(data, y))

    def _diagnose(self, data: Any, y: Any, weights: Any, options: ReadOptions, *, keep_rows: bool) -> Diagnosis:
        from lineal.results.diagnosis import diagnose

        line, rows = self._fitted.measured(data, y, weights, options)
        assert line.inference is not None
        found = diagnose(line.inference, rows, data, keep_rows=keep_rows)
        return replace(found, findings=self._findings() + found.findings)

    def update(self, data: Any, y: Any = None, *, weights: Any = None, **options: Unpack[SourceOptions]) -> Model:
        """A new model, equal to a refit on the old rows and these, new levels included. The old rows are not needed.

        >>> import lineal
        >>> lineal.fit([0, 1], [1.0, 3.5]).update([2, 3], [4.5, 7.0]).coef["x1"]
        1.9
        """
        check_updatable(self._design, self._fit.robust.name if self._fit.robust else None)
        roles, reading = self._fitted.roles(y, weights), ReadOptions.of(options, self.update)
        rows = reopen_rows(self._design, data, roles, reading, adding=True)
        solve = partial(Model._solve, self._weights or rows.weights)
        return summarize(rows, solve, earlier=(self._design, self._statistics))

    def _entry(self) -> ModelEntry:
        from lineal.storage.schema import LeastSquaresEntry

        return LeastSquaresEntry(**self._fields())

    def _fields(self) -> dict[str, Any]:
        from lineal.storage import convert

        solution, robust = self._fit.solution, self._fit.robust
        return convert.write_common(self._design, self._counts, self._weights) | {
            "statistics": convert.write_statistics(self._statistics, self._design),
            "basis": convert.write_array(solution.basis),
            "record": convert.write_array(solution.record),
            "robust": robust and convert.write_covariance(robust),
        }

    @classmethod
    def _read(cls, entry: Any) -> Self:
        from lineal.storage import convert

        design, counts, weights = convert.read_common(entry)
        size, statistics = design.width + 2, convert.read_statistics(entry.statistics, design, counts)
        solution = Solution(convert.read_array(entry.basis, 2, size, size), convert.read_array(entry.record, 4, size))
        if solution.rank != solution.kept.sum() or solution.rank > counts.n_used or not solution.rss >= 0:
            raise ValueError("the solution does not match the rows")
        robust = entry.robust and convert.read_covariance(entry.robust, solution.rank)
        return cls(Inference(design, design.own(statistics), solution, robust), statistics, weights)
