"""Estimates, errors and intervals of linear functions of the coefficients, and of their differences in pairs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lineal.errors import count, warn
from lineal.inference.fit import Inference
from lineal.inference.tests import t_critical, t_two_sided
from lineal.inference.tukey import tukey_critical, tukey_tail
from lineal.kernels import Floats, Mask

_BATCH_CELLS = 1 << 20
_CANCELS = 1e-4


class Estimates(NamedTuple):
    """Values with their variances, and whether the fit identifies each."""

    values: Floats
    variances: Floats
    identified: Mask


def estimates(fit: Inference, functions: Floats) -> Estimates:
    """Each row of `functions` has the multiples of the coefficients of [1, X], and then a constant."""
    matrix = functions[:, :-1]
    variances = fit.covariance.variances(matrix @ fit.contrasts)
    if fit.n_absorbed:  # Whatever has a share of the constant has one of the effects, whose errors are not estimated.
        variances[np.abs(matrix[:, 0]) > 0] = np.nan
    return Estimates(matrix @ fit.solution.line[0] + functions[:, -1], variances, fit.identifies(matrix))


def differences(fit: Inference, functions: Floats) -> Estimates:
    """Each function less each earlier one: b - a, c - a, c - b.

    Pairs are many, so their variances come from the covariances of the functions. Only where those cancel or are
    undefined is the pair's own difference worked out.
    """
    first, second = np.triu_indices(len(functions), 1)
    relative = functions - functions[0]
    values, variances, identified = estimates(fit, relative)
    covariances = fit.covariance.matrix(relative[:, :-1] @ fit.contrasts)[first, second]
    sizes = variances[first] + variances[second]
    found = Estimates(values[second] - values[first], sizes - 2 * covariances, identified[first] & identified[second])
    doubtful = np.flatnonzero(~(found.identified & (found.variances > _CANCELS * sizes)))
    for start in range(0, len(doubtful), step := _BATCH_CELLS // functions.shape[1] + 1):
        pairs = doubtful[start : start + step]
        exact = estimates(fit, functions[second[pairs]] - functions[first[pairs]])
        found.values[pairs], found.variances[pairs], found.identified[pairs] = exact
    return found


def effect_columns(fit: Inference, found: Estimates, level: float, family: int = 2) -> dict[str, Floats]:
    """The numbers of a table of effects. Differences among a `family` of means get Tukey's adjustment."""
    df, identified = fit.covariance.df, found.identified
    critical = t_critical(level, df)
    if not identified.all():
        warn(
            f"The table has NaN in {count(int((~identified).sum()), 'row')}, where the answer would depend on which "
            "column was aliased, as it does where no fitted row has some combination of levels."
        )
    estimate, std_err = (np.where(identified, one, np.nan) for one in (found.values, np.sqrt(found.variances)))
    if undefined := int((identified & np.isnan(std_err)).sum()):
        cause = f"The fit's {fit.covariance.name} covariance leaves"
        cause = "The absorbed effects have no errors of their own, which leaves" if fit.n_absorbed else cause
        warn(f"{cause} the error undefined in {count(undefined, 'row')}.")
    t_value = estimate / np.where(std_err > 0, std_err, np.nan)
    if family > 2 and df > 0:
        p_value, critical = tukey_tail(t_value, family, df), tukey_critical(level, family, df)
    else:
        p_value = t_two_sided(t_value, df)
    ends = {"lower": estimate - critical * std_err, "upper": estimate + critical * std_err}
    return {"estimate": estimate, "std_err": std_err, "t_value": t_value, "p_value": p_value, **ends}
