"""The coefficient table of a least-squares fit, and the notes under it."""

from __future__ import annotations

import math

import numpy as np

from lineal.errors import count, listing
from lineal.inference import Inference
from lineal.inference.goodness import r_squared
from lineal.inference.tests import t_two_sided
from lineal.output.document import Grid, number, probability
from lineal.results.base import coefficient_rows

UNIDENTIFIED = (
    "(!) Not identified: these coefficients, with their errors and tests, depend on which column was aliased, "
    "and would change with the order of the terms or levels."
)


def aliased_names(fit: Inference) -> list[str]:
    """The columns that have no coefficient."""
    return fit.names(np.append(False, ~fit.solution.kept[1:]))


def coefficient_grid(fit: Inference, full: bool, level: float) -> Grid:
    """Each coefficient that is shown, with its test and its interval."""
    (lower, upper), coef, t_value = fit.bounds(level), fit.coef, fit.t_value
    p_value, marked = t_two_sided(t_value, fit.covariance.df), fit.unidentified

    def cells(place: int) -> list[str]:
        if np.isnan(coef[k := place + 1 - fit.design.intercept]):
            return ["aliased"]
        estimate = [number(coef[k]), number(fit.std_err[k], 4), number(t_value[k], 3), probability(p_value[k])]
        return [*estimate, number(lower[k], 4), number(upper[k], 4), *["(!)"] * int(marked[k])]

    header = ["term", "coef", "std err", "t", "p", f"{50 * (1 - level):g}%", f"{50 * (1 + level):g}%"]
    return Grid(header + [""] * bool(marked.any()), coefficient_rows(fit.design, cells, full))


def fit_notes(fit: Inference) -> list[str]:
    """What was aliased, and why any number is undefined."""
    aliased, causes = (
        np.append(False, ~fit.solution.kept[1:]),
        "earlier columns" + " and effects" * bool(fit.n_absorbed),
    )
    absorbed = aliased & bool(fit.n_absorbed) & ((fit.noise[:-1] >= 1) | (fit.moments.gram[0].diagonal()[:-1] == 0))
    verdicts = {"the absorbed effects": fit.names(absorbed), causes: fit.names(aliased & ~absorbed)}
    notes = [f"Aliased, as {cause} determine them: {listing(names)}." for cause, names in verdicts.items() if names]
    if fit.df_resid == 0:
        return [*notes, "No residual degrees of freedom are left, so standard errors and tests are undefined."]
    if math.isnan(r_squared(fit.solution, fit.moments, fit.design.intercept)):
        return [*notes, "The response is constant, so R-squared, t, p and F are undefined."]
    if fit.solution.rss == 0:
        return [*notes, "The fit is exact to rounding error, so t, p, F and the likelihood are undefined."]
    notes += robust_notes(fit)
    if fit.robust and (test := fit.test_overall()).df and math.isnan(test.statistic):
        notes.append("The robust covariance cannot test all the terms at once, so F is undefined.")
    return notes


def robust_notes(fit: Inference) -> list[str]:
    """Why a robust standard error is undefined or zero, if one is."""
    if fit.robust is None or not fit.robust.scale:
        return []
    cause = "two-way clustering gives a negative variance"
    if fit.robust.blind is not None:
        cause = f"the leverage of {count(len(fit.robust.blind), 'row')} is 1, as for a level seen once"
    verdicts = {
        f"undefined: {cause}": np.isnan(fit.std_err) & fit.solution.kept,
        "zero, so t and p are undefined: the residuals that bear on it vanish or cancel": fit.std_err == 0,
    }
    return [
        f"The {fit.robust.name} standard error of {listing(fit.names(which))} is {verdict}."
        for verdict, which in verdicts.items()
        if which.any()
    ]
