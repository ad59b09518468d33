"""ANOVA tables, linear hypotheses and nested models, for a least-squares fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lineal.errors import LinealError, quote, warn
from lineal.formula.hypothesis import parse_hypothesis
from lineal.model.least_squares.result import Model
from lineal.stats import anova
from lineal.stats.distributions import f_tail
from lineal.stats.goodness import ratio, total_squares
from lineal.stats.record import FTest

if TYPE_CHECKING:
    import polars as pl


def anova_table(model: Model, kind: int) -> pl.DataFrame:
    """What `Model.anova` returns."""
    import polars as pl

    if kind not in (1, 2):
        raise LinealError(f"`type` must be 1 (sequential) or 2 (marginal), not {quote(kind)}.")
    terms = [(anova.sequential if kind == 1 else anova.marginal)(model.inference, term) for term in model.design.terms]
    rows = [(t.term, t.df, t.sum_sq, ratio(t.sum_sq, t.df), t.test.statistic, t.test.p_value) for t in terms]
    rows.append(("Residuals", model.df_resid, model.rss, model.sigma**2, math.nan, math.nan))
    return pl.DataFrame(rows, ["term", "df", "sum_sq", "mean_sq", "f", "p_value"], orient="row").fill_nan(None)


def run_test(model: Model, hypothesis: str | Sequence[str] | Model) -> FTest:
    """What `Model.test` returns."""
    if isinstance(hypothesis, Model):
        return nested_test(*sorted([model, hypothesis], key=lambda one: one.rank))
    if isinstance(hypothesis, list | tuple) and all(isinstance(text, str) for text in hypothesis):
        hypothesis = ", ".join(hypothesis)
    if not isinstance(hypothesis, str):
        raise LinealError('A hypothesis is text, such as "a = 2 * b", or a nested least-squares model.')
    return model.inference.test_linear(*parse_hypothesis(hypothesis, model.design.coef_names))


def same_rows(a: Model, b: Model) -> bool:
    """Whether two fits have the same responses and weights, as far as their sums tell."""
    sums = [[m.n_obs, m.moments.weight, *(total_squares(m.moments, c) for c in (True, False))] for m in (a, b)]
    return bool(np.allclose(sums[0], sums[1], rtol=1e-9, atol=0))


def _same_columns(a: Model, b: Model, names: set[str]) -> bool:
    """Whether these names stand for the same values in both fits, as far as their sums tell. In arrays they may not."""
    sums = []
    for model in (a, b):
        place = {name: k for k, name in enumerate(model.design.names)}
        sums.append(model.moments.select(np.array([*map(place.__getitem__, sorted(names)), model.design.width])))
    lengths = np.sqrt(np.diag(sums[0].cross).clip(min=0.0))
    slack = 1e-9 * (lengths / math.sqrt(sums[0].weight) + np.abs(sums[0].mean))
    same_means = (np.abs(sums[0].mean - sums[1].mean) <= slack).all()
    return bool(same_means and (np.abs(sums[0].cross - sums[1].cross) <= 1e-9 * np.outer(lengths, lengths)).all())


def nested_test(small: Model, large: Model) -> FTest:
    """Test what the larger model adds, under its covariance."""
    if not same_rows(small, large):
        raise LinealError(
            f"The models were fitted to different rows, responses or weights ({small.n_obs:,} and {large.n_obs:,} "
            "rows). Drop the rows with missing values first, and fit both to the rest."
        )
    df = large.rank - small.rank
    estimated = [{name for name, value in m.coef.items() if not math.isnan(value)} for m in (small, large)]
    if df and estimated[0] <= estimated[1] and _same_columns(small, large, estimated[0] - {"Intercept"}):
        added = [name in estimated[1] - estimated[0] for name in large.design.coef_names]
        return large.inference.test_linear(np.eye(len(added))[added], np.zeros(df))
    used = [set(m.design.by_name.predictors) for m in (small, large)]
    if not (df and used[0] <= used[1] and large.rss <= small.rss * (1 + 1e-9)):
        raise LinealError(
            f"{quote(small.design.formula)} is not nested in {quote(large.design.formula)}. Compare their AIC."
        )
    if large.robust:
        raise LinealError("A robust test needs the smaller model's coefficients to be among the larger one's.")
    terms = [{term.factors for term in m.design.terms} for m in (small, large)]
    if estimated[0] <= estimated[1] or not terms[0] <= terms[1]:
        warn("The models have different terms. The test is valid only if the larger can express the smaller.")
    statistic = ratio(max(small.rss - large.rss, 0.0) / df, large.sigma**2)
    return FTest(statistic, df, large.df_resid, f_tail(statistic, df, large.df_resid))
