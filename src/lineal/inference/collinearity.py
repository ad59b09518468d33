"""How nearly the columns depend on each other, from the moments alone."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineal.inference.fit import Inference
from lineal.kernels import Floats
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
    lengths, found = _lengths(fit), []
    for term in fit.design.terms:
        numbers = fit.estimated(term.columns)
        if len(numbers) <= 1:
            gvif = float((fit.solution.unit_errors[numbers] * lengths[numbers])[0] ** 2) if len(numbers) else math.nan
        else:
            alone = solve_subset(fit.moments, fit.noise, numbers - 1, intercept=fit.design.intercept)
            triangle = np.linalg.qr(fit.contrasts[numbers].T, mode="r")
            with np.errstate(over="ignore"):
                gvif = float(np.exp(np.log(alone.record[PIVOT, 1:-1] * np.diag(triangle) ** 2).sum()))
        found.append(Inflation(term.name, len(numbers), gvif))
    return found
