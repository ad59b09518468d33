"""Analysis of variance: by term, and of one fit within another."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from lineal.errors import LinealError, quote, warn
from lineal.formula import TermSpan
from lineal.inference.fit import Inference
from lineal.inference.goodness import ratio, total_squares
from lineal.inference.tests import FTest, f_tail
from lineal.solvers.least_squares import solve_subset


class TermTest(NamedTuple):
    """A term's sum of squares, and its F test under the fit's covariance."""

    term: str
    df: int
    sum_sq: float
    test: FTest


def sequential(fit: Inference, term: TermSpan) -> TermTest:
    """Type 1: what the term adds to the terms before it."""
    own = fit.estimated(term.columns)
    return TermTest(term.name, len(own), math.fsum(fit.solution.effects[own] ** 2), fit.test_effects(own))


def marginal(fit: Inference, term: TermSpan) -> TermTest:
    """Type 2: what the term adds to all the terms that do not contain it."""
    above = [other for other in fit.design.terms if other.factors > term.factors]
    own = fit.estimated(term.columns)
    numbers = np.concatenate([*(fit.estimated(other.columns) for other in above), own])
    directions, distances = fit.distances(numbers)
    given = len(numbers) - len(own)
    if fit.solution.kept[1:].all():
        sum_sq = math.fsum(distances[given:] ** 2)
        return TermTest(term.name, len(own), sum_sq, fit.covariance.wald(directions, distances, given))
    # Which columns were aliased depends on their order, so the term goes last in a fit of its own.
    rest = [k for other in fit.design.terms if not other.factors >= term.factors for k in other.columns]
    refit = solve_subset(fit.moments, fit.noise, np.array([*rest, *term.columns]), intercept=fit.design.intercept)
    effects = refit.effects[len(rest) + 1 :][refit.kept[len(rest) + 1 :]]
    if fit.covariance.meat is None:
        test = fit.covariance.wald(np.eye(len(effects)), effects)
    elif len(effects) == len(own):
        test = fit.covariance.wald(directions, distances, given)
    else:
        test = FTest(math.nan, len(effects), fit.covariance.df, math.nan)
    return TermTest(term.name, len(effects), math.fsum(effects**2), test)


def anova(fit: Inference, kind: int) -> list[tuple[str, int, float, float, float, float]]:
    """A row for each term and for the residuals: its name, df, sum of squares, mean square, F and p."""
    if kind not in (1, 2):
        raise LinealError(f"`type` must be 1 (sequential) or 2 (marginal), not {quote(kind)}.")
    terms = [(sequential if kind == 1 else marginal)(fit, term) for term in fit.design.terms]
    rows = [(t.term, t.df, t.sum_sq, ratio(t.sum_sq, t.df), t.test.statistic, t.test.p_value) for t in terms]
    return [*rows, ("Residuals", fit.df_resid, fit.solution.rss, fit.sigma**2, math.nan, math.nan)]


def same_rows(a: Inference, b: Inference) -> bool:
    """Whether two fits have the same responses and weights, as far as their sums tell."""
    sums = [[m.n_obs, m.moments.weight, *(total_squares(m.moments, c) for c in (True, False))] for m in (a, b)]
    return bool(np.allclose(sums[0], sums[1], rtol=1e-9, atol=0))


def _same_columns(a: Inference, b: Inference, names: set[str]) -> bool:
    """Whether these names stand for the same values in both fits, as far as their sums tell. In arrays they may not."""
    sums = []
    for model in (a, b):
        place = {name: k for k, name in enumerate(model.design.names)}
        sums.append(model.moments.select(np.array([*map(place.__getitem__, sorted(names)), model.design.width])))
    lengths = np.sqrt(np.diag(sums[0].cross).clip(min=0.0))
    slack = 1e-9 * (lengths / math.sqrt(sums[0].weight) + np.abs(sums[0].mean))
    same_means = (np.abs(sums[0].mean - sums[1].mean) <= slack).all()
    return bool(same_means and (np.abs(sums[0].cross - sums[1].cross) <= 1e-9 * np.outer(lengths, lengths)).all())


def nested_test(small: Inference, large: Inference) -> FTest:
    """Test what the larger model adds, under its covariance."""
    if not same_rows(small, large):
        raise LinealError(
            f"The models were fitted to different rows, responses or weights ({small.n_obs:,} and {large.n_obs:,} "
            "rows). Drop the rows with missing values first, and fit both to the rest."
        )
    df = small.df_resid - large.df_resid
    estimated = [
        set(itertools.compress(m.design.coef_names, m.solution.kept[1 - m.design.intercept :])) for m in (small, large)
    ]
    if df and estimated[0] <= estimated[1] and _same_columns(small, large, estimated[0] - {"Intercept"}):
        added = [name in estimated[1] - estimated[0] for name in large.design.coef_names]
        return large.test_linear(np.eye(len(added))[added], np.zeros(df))
    used = [set(m.design.by_name.predictors) for m in (small, large)]
    if not (df and used[0] <= used[1] and large.solution.rss <= small.solution.rss * (1 + 1e-9)):
        raise LinealError(
            f"{quote(small.design.formula)} is not nested in {quote(large.design.formula)}. Compare their AIC."
        )
    if large.robust:
        raise LinealError("A robust test needs the smaller model's coefficients to be among the larger one's.")
    terms = [{term.factors for term in m.design.terms} for m in (small, large)]
    if estimated[0] <= estimated[1] or not terms[0] <= terms[1]:
        warn("The models have different terms. The test is valid only if the larger can express the smaller.")
    statistic = ratio(max(small.solution.rss - large.solution.rss, 0.0) / df, large.sigma**2)
    return FTest(statistic, df, large.df_resid, f_tail(statistic, df, large.df_resid))
