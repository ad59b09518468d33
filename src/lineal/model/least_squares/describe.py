"""A least-squares fit as a summary and as plain data."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.errors import count, listing
from lineal.model.named import Named, defined
from lineal.model.summary import coefficient_rows, data_notes, rows_fact
from lineal.render.document import Document, Grid, number, probability

if TYPE_CHECKING:
    from lineal.model.least_squares.result import Model

_VECTORS = ("coef", "std_err", "t_value", "p_value")
_SCALARS = (
    "r_squared",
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


def summarise(model: Model, full: bool, level: float) -> Document:
    """The coefficients, the figures of the fit, and notes."""
    (lower, upper), aliased = model.bounds(level), np.isnan(model.coef)

    def cells(k: int) -> list[str]:
        if aliased[k]:
            return ["aliased"]
        estimate = [number(model.coef[k]), number(model.std_err[k], 4), number(model.t_value[k], 3)]
        return [*estimate, probability(model.p_value[k]), number(lower[k], 4), number(upper[k], 4)]

    header = ["term", "coef", "std err", "t", "p", f"{50 * (1 - level):g}%", f"{50 * (1 + level):g}%"]
    grid = Grid(header, coefficient_rows(model.design, cells, full))
    return Document(f"Least squares: {model.design.formula}", [grid], _facts(model), notes(model, full))


def _facts(model: Model) -> list[tuple[str, str]]:
    test, covariance = model.f_test, model.inference.covariance
    centring = "" if model.design.intercept else ", uncentred"
    return [
        rows_fact(model.tally.counts, model.weights),
        ("Std errors", f"{covariance.description}; t on {covariance.df:,} df"),
        ("R-squared", f"{number(model.r_squared, 4)}, adjusted {number(model.adj_r_squared, 4)}{centring}"),
        ("Sigma", f"{number(model.sigma)} on {model.df_resid:,} df; ML variance {number(model.variance_ml)}"),
        (
            "F",
            f"{number(test.statistic, 4)} on {test.df:,} and {test.df_resid:,} df, p {probability(test.p_value)}",
        ),
        (
            "Likelihood",
            f"log {number(model.log_likelihood)}, AIC {number(model.aic)}, BIC {number(model.bic)}",
        ),
        ("Condition", number(model.condition_number, 3)),
    ]


def notes(model: Model, full: bool = True) -> list[str]:
    """What happened to the data, and why any number is undefined."""
    found = data_notes(model.design, model.tally.counts, model.tally.lost_levels(model.design), full)
    if model.aliased:
        found.append(f"Aliased, as earlier columns determine them: {listing(model.aliased)}.")
    if model.df_resid == 0:
        found.append("No residual degrees of freedom are left, so standard errors and tests are undefined.")
    elif math.isnan(model.r_squared):
        found.append("The response is constant, so R-squared, t, p and F are undefined.")
    elif model.rss == 0:
        found.append("The fit is exact to rounding error, so t, p, F and the likelihood are undefined.")
    else:
        found += robust_notes(model)
        if model.robust and model.f_test.df and math.isnan(model.f_statistic):
            found.append("The robust covariance cannot test all the terms at once, so F is undefined.")
    return found


def robust_notes(model: Model) -> list[str]:
    """Why a robust standard error is undefined, if one is."""
    if model.robust is None or model.robust.scale is None:
        return []
    undefined = np.flatnonzero(np.isnan(model.std_err) & ~np.isnan(model.coef))
    if not len(undefined):
        return []
    cause = "two-way clustering gives a negative variance"
    if model.robust.blind is not None:
        cause = f"the leverage of {count(len(model.robust.blind), 'row')} is 1, as for a level seen once"
    names = listing(model.design.coef_names[k] for k in undefined)
    return [f"The {model.robust.name} standard error of {names} is undefined: {cause}."]


def as_dict(model: Model) -> dict[str, Any]:
    """What `Model.to_dict` returns."""
    lower, upper = (Named(model.design, ends).to_dict() for ends in model.bounds())
    return {
        "formula": model.design.formula,
        **{name: getattr(model, name).to_dict() for name in _VECTORS},
        "lower": lower,
        "upper": upper,
        **{name: defined(getattr(model, name)) for name in _SCALARS},
        "f_p_value": defined(model.f_test.p_value),
        "n_obs": model.n_obs,
        "df_model": model.f_test.df,
        "df_resid": model.df_resid,
        "cov": model.inference.covariance.name,
        "df_test": model.inference.covariance.df,
        "aliased": model.aliased,
        "n_dropped": model.tally.counts.n_missing,
        "missing": dict(sorted(model.tally.counts.missing.items())),
        "notes": notes(model),
    }
