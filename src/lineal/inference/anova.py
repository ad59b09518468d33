"""Analysis of variance: by term, and of one fit within another."""

from __future__ import annotations

import math

import numpy as np

from lineal.errors import LinealError, listing, quote, warn
from lineal.formula import TermSpan
from lineal.inference.coding import sum_coded
from lineal.inference.fit import Inference
from lineal.inference.goodness import ratio, total_squares
from lineal.inference.nesting import express, offset_of, restrictions, same_values
from lineal.inference.tests import FTest, f_tail
from lineal.solvers.least_squares import solve_subset


def sequential(fit: Inference, term: TermSpan) -> tuple[float, FTest]:
    """Type 1: the sum of squares that the term adds to the terms before it, and its test."""
    own = fit.estimated(term.columns)
    return math.fsum(fit.solution.effects[own] ** 2), fit.test_effects(own)


def marginal(fit: Inference, term: TermSpan) -> tuple[float, FTest]:
    """Type 2: what the term adds to all the terms that do not contain it."""
    return _added(fit, term, [other for other in fit.design.terms if other.factors > term.factors])


def _added(fit: Inference, term: TermSpan, above: list[TermSpan]) -> tuple[float, FTest]:
    """What the term adds to all the others but those `above` it."""
    own = fit.estimated(term.columns)
    numbers = np.concatenate([*(fit.estimated(other.columns) for other in above), own])
    directions, distances = fit.distances(numbers)
    given = len(numbers) - len(own)
    if fit.solution.kept[1:].all():
        return math.fsum(distances[given:] ** 2), fit.covariance.wald(directions, distances, given)
    # Which columns were aliased depends on their order, so the term goes last in a fit of its own.
    rest = [k for other in fit.design.terms if other not in (term, *above) for k in other.columns]
    refit = solve_subset(fit.moments, fit.noise, np.array([*rest, *term.columns]), intercept=fit.design.intercept)
    effects = refit.effects[len(rest) + 1 :][refit.kept[len(rest) + 1 :]]
    if fit.covariance.meat is None:
        test = fit.covariance.wald(np.eye(len(effects)), effects)
    elif len(effects) == len(own):
        test = fit.covariance.wald(directions, distances, given)
    else:
        test = FTest(math.nan, len(effects), fit.covariance.df, math.nan)
    return math.fsum(effects**2), test


def partial(fit: Inference, term: TermSpan) -> tuple[float, FTest]:
    """Type 3: what the term adds to all the others, when every factor is coded to sum to zero."""
    matrix = np.pad(sum_coded(fit.design, term), [(0, 0), (1, 0)])
    if not np.delete(matrix, np.array(term.columns, np.int64) + 1, axis=1).any():
        return _added(fit, term, [])
    if not fit.identifies(matrix).all():
        return math.nan, FTest(math.nan, len(matrix), fit.covariance.df, math.nan)
    directions, distances = fit.departures(matrix, np.zeros(len(matrix)))
    return math.fsum(distances**2), fit.covariance.wald(directions, distances)


def anova(fit: Inference, kind: int) -> list[tuple[str, int, float, float, float, float]]:
    """A row for each term and for the residuals: its name, df, sum of squares, mean square, F and p."""
    if kind not in (1, 2, 3):
        raise LinealError(f"`type` must be 1 (sequential), 2 (marginal) or 3 (partial), not {quote(kind)}.")
    test = {1: sequential, 2: marginal, 3: partial}[kind]
    tests = [(term.name, *test(fit, term)) for term in fit.design.terms]
    if undefined := [name for name, sum_sq, _ in tests if math.isnan(sum_sq)]:
        aliased = fit.names(np.append(False, ~fit.solution.kept[1:]))
        warn(
            f"Type 3 is undefined for {listing(undefined)}. It averages over every combination of levels, and the fit "
            f"aliased {listing(aliased)}, because a combination has too few rows or a term repeats another. "
            "Use type 2, merge levels, or remove the term."
        )
    rows = [(name, f.df, sum_sq, ratio(sum_sq, f.df), f.statistic, f.p_value) for name, sum_sq, f in tests]
    return [*rows, ("Residuals", fit.df_resid, fit.solution.rss, fit.sigma**2, math.nan, math.nan)]


def same_rows(a: Inference, b: Inference) -> bool:
    """Whether two fits have the same responses and weights, as far as their sums tell."""
    response = np.zeros((b.design.width + 2, a.design.width + 2))
    response[-1, -1] = 1.0
    first, second = a.moments, b.moments
    same_weights = (
        math.isclose(first.weight, second.weight) and abs(first.log_weight - second.log_weight) < 1e-9 * a.n_obs
    )
    if a.is_projected or b.is_projected:
        totals = (one.projection.tss if one.projection else total_squares(one.moments, True) for one in (a, b))
        return a.n_obs == b.n_obs and same_weights and math.isclose(*totals)
    shifted = offset_of(a.design) != offset_of(b.design) and a.design.response == b.design.response
    return a.n_obs == b.n_obs and same_weights and (shifted or same_values(a, b, response))


def nested_test(small: Inference, large: Inference) -> FTest:
    """Test what the larger model adds, under its covariance."""
    absorbed = [set(map(frozenset, one.design.by_name.absorbed)) for one in (small, large)]
    if absorbed[0] != absorbed[1] or any(one.projection and one.projection.instrumented for one in (small, large)):
        raise LinealError(
            "An F test of nested models needs the same absorbed effects in both, and no instruments. Write the "
            "hypothesis as equations, or fit the effects as terms."
        )
    if not same_rows(small, large):
        raise LinealError(
            f"The models were fitted to different rows, responses or weights ({small.n_obs:,} and {large.n_obs:,} "
            "rows). Fit both to one response, with the same weights and `where`, on rows where no column is missing."
        )
    df, names = small.df_resid - large.df_resid, (quote(small.design.formula), quote(large.design.formula))
    if not df or (recipes := express(small, large)) is None:
        raise LinealError(
            f"{names[0]} is not nested in {names[1]} as a smaller model, so there is no F test. Compare their AIC, "
            "or add the first one's terms, and its intercept and offset if it has them, to the second."
        )
    if not same_values(small, large, recipes):
        raise LinealError(
            f"{names[0]} is not nested in {names[1]}: their columns hold different values. Fit both to the same data."
        )
    if (equations := restrictions(small, large, recipes)) is not None:
        return large.test_linear(equations, -equations @ recipes[:-1, -1])
    if large.robust:
        raise LinealError(
            "A robust test needs the smaller model's coefficients to be among the larger one's. Start the larger "
            "formula with the smaller one's terms, or write the hypothesis as equations."
        )
    statistic = ratio(max(small.solution.rss - large.solution.rss, 0.0) / df, large.sigma**2)
    return FTest(statistic, df, large.df_resid, f_tail(statistic, df, large.df_resid))
