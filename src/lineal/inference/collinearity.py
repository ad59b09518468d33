"""How nearly the columns depend on each other, from the moments alone."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineal.inference.fit import Inference
from lineal.kernels import Floats, Ints
from lineal.solvers.cholesky import PIVOT
from lineal.solvers.least_squares import solve_subset


class Inflation(NamedTuple):
    """A term's generalised variance inflation factor (Fox and Monette 1992), which for one column is the VIF."""

    term: str
    df: int
    gvif: float


def _lengths(fit: Inference) -> Floats:
    """The length of each column of [1, X], centred if the model has an intercept."""
    squares = np.diag(fit.moments.cross) + (0.0 if fit.design.intercept else fit.moments.weight * fit.moments.mean**2)
    return np.asarray(np.sqrt(np.append(fit.moments.weight, squares[:-1]).clip(min=0.0)))


def condition_number(fit: Inference) -> float:
    """The ratio of the extreme singular values of X, with columns of length 1, centred if there is an intercept."""
    numbers = fit.estimated(range(fit.design.width))
    if not len(numbers):
        return 1.0
    lengths = _lengths(fit)[numbers]
    cross = fit.moments.cross if fit.design.intercept else fit.moments.about(np.zeros(fit.moments.width))[0, 1:, 1:]
    correlation = cross[np.ix_(numbers - 1, numbers - 1)] / np.outer(lengths, lengths)
    inverse_root = fit.contrasts[numbers] * lengths[:, None]
    largest = np.linalg.eigvalsh(correlation)[-1] * np.linalg.eigvalsh(inverse_root @ inverse_root.T)[-1]
    return math.sqrt(largest)


def inflation(fit: Inference) -> list[Inflation]:
    """For each term, det(its block of X'X) * det(its block of the inverse), without its aliased columns."""
    lengths, none = _lengths(fit), np.empty(0, np.int64)
    numbers = {term.name: fit.estimated(term.columns) for term in fit.design.terms}
    return [Inflation(name, len(own), _gvif(fit, lengths, own, none)) for name, own in numbers.items()]


def collinear(fit: Inference, factors: list[Inflation], limit: float) -> dict[str, float]:
    """The terms whose VIF per column passes the limit even without the other terms that use their variables.

    A column's overlap with its own powers and interactions depends on its origin, and harms no conclusion.
    """
    spec, lengths, found = fit.design.by_name, _lengths(fit), {}
    variables = [{name for f in term for name in spec.operands[f].variables} for term in spec.terms]
    numbers = [fit.estimated(term.columns) for term in fit.design.terms]
    for k, one in enumerate(factors):
        if one.df and one.gvif ** (1 / one.df) > limit:
            kin = [numbers[j] for j, others in enumerate(variables) if j != k and others & variables[k]]
            gvif = _gvif(fit, lengths, numbers[k], np.concatenate(kin)) if kin else one.gvif
            found[one.term] = gvif ** (1 / one.df)
    return {term: size for term, size in found.items() if size > limit}


def _gvif(fit: Inference, lengths: Floats, own: Ints, left_out: Ints) -> float:
    if not len(own):
        return math.nan
    if len(own) == 1 and not len(left_out):
        return float(lengths[own[0]] * fit.solution.unit_errors[own[0]]) ** 2
    if len(own) == 1:
        pivots = lengths[own] ** 2
    else:
        pivots = solve_subset(fit.moments, fit.noise, own - 1, intercept=fit.design.intercept).record[PIVOT, 1:-1]
    triangle = np.linalg.qr(fit.contrasts[np.append(left_out, own)].T, mode="r")
    with np.errstate(over="ignore"):
        return float(np.exp(np.log(pivots * np.diag(triangle)[len(left_out) :] ** 2).sum()))
