"""Analysis of variance by term."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineal.formula import TermSpan
from lineal.solvers.least_squares import solve_subset
from lineal.stats.inference import Inference
from lineal.stats.record import FTest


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
