"""The covariance of the coefficients, held in the fit's orthonormal basis, and Wald statistics from it."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lineal.inference.tests import FTest, f_tail
from lineal.kernels import Floats, Mask

_TOUCHES = 1e-7
_SINGULAR = 1e-13
"""A variance this small, beside the terms that cancel in it, is rounding noise."""


@dataclass(eq=False)
class Covariance:
    """`scale * T meat T'` for the whitener T. A contrast is a row of `L T`, for a linear function `L coef`."""

    name: str
    description: str
    df: int
    """The degrees of freedom for t and F."""
    scale: float | None
    """None where the covariance is undefined."""
    meat: Floats | None = None
    """None stands for the identity: the classical case."""
    blind: Floats | None = None
    """Directions, one in each row, in which the variance is 0/0."""
    rotation: Floats | None = None
    """Where variances differ vastly, T is turned to these columns, so that large ones do not round small ones away."""

    def matrix(self, contrasts: Floats) -> Floats:
        """The covariance matrix of the contrasts."""
        weighted = contrasts if self.meat is None else contrasts @ self.meat
        matrix = weighted @ contrasts.T * self._scale
        undefined = self.undefined(contrasts)
        matrix[undefined] = matrix[:, undefined] = np.nan
        return matrix

    def is_clustered_by(self, name: str) -> bool:
        """Whether this column gave clusters."""
        return re.search(rf"(?:^clustered by| and) {re.escape(name)} \(", self.description) is not None

    def variances(self, contrasts: Floats) -> Floats:
        """The variance of each contrast. Two-way clustering can make one negative, which gives NaN."""
        weighted = contrasts if self.meat is None else contrasts @ self.meat
        variances = np.einsum("ij,ij->i", weighted, contrasts)
        if self.meat is not None:
            noise = _SINGULAR * (contrasts * contrasts) @ self._spread**2
            variances = np.where(
                self.undefined(contrasts) | (variances < -noise), np.nan, variances * (variances > noise)
            )
        return np.asarray(np.abs(variances) * self._scale)

    def undefined(self, contrasts: Floats) -> Mask:
        """Which contrasts reach into a blind direction."""
        if self.blind is None:
            return np.zeros(len(contrasts), bool)
        reach = np.linalg.norm(contrasts @ self.blind.T, axis=1)
        return np.asarray(reach > _TOUCHES * np.linalg.norm(contrasts, axis=1))

    def wald(self, directions: Floats, distances: Floats, given: int = 0) -> FTest:
        """The F test that estimates, at these distances from zero along orthonormal directions, are zero.

        With `given`, it tests what the others add to the first `given` directions.
        """
        df, statistic = len(distances) - given, math.nan
        if df > 0 and self._scale > 0 and not self.undefined(directions).any():
            if self.meat is not None:
                distances = _decorrelate(self.meat, self._spread, directions, distances)
            statistic = math.fsum(distances[given:] ** 2) / df / self._scale
        return FTest(statistic, df, self.df, f_tail(statistic, df, self.df))

    @cached_property
    def _spread(self) -> Floats:
        """For each coordinate, the root of the size that the meat's rounding errors are relative to."""
        assert self.meat is not None
        largest = np.abs(self.meat).max(initial=0.0) or 1.0
        return np.asarray(
            np.sqrt(np.abs(self.meat.diagonal()).clip(largest * (1.0 if self.rotation is None else 1e-16)))
        )

    @property
    def _scale(self) -> float:
        return math.nan if self.scale is None else self.scale


def orthonormalise(contrasts: Floats, estimates: Floats) -> tuple[Floats, Floats]:
    """Independent contrasts as orthonormal directions, in order, and their estimates as distances along those."""
    basis, triangle = np.linalg.qr(contrasts.T)
    lengths = np.linalg.norm(triangle, axis=0)
    return basis.T, np.linalg.solve((triangle / lengths).T, estimates / lengths)


def _decorrelate(meat: Floats, spread: Floats, directions: Floats, distances: Floats) -> Floats:
    """NaN where their covariance is singular, as it is with fewer clusters than restrictions."""
    directions, distances = orthonormalise(directions * spread, distances)
    covariance = directions @ (meat / spread / spread[:, None]) @ directions.T
    spectrum = np.linalg.eigvalsh(covariance)
    if spectrum[0] <= _SINGULAR * max(spectrum[-1], 1.0):
        return distances * np.nan
    return np.asarray(np.linalg.solve(np.linalg.cholesky(covariance), distances), np.float64)
