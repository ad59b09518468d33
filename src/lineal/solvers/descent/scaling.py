"""The coordinates that descent works in, and the penalty as it appears in them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lineal.kernels import Floats, Mask, jitable
from lineal.moments import Marginals, reciprocal
from lineal.solvers.descent.settings import DescentSettings


@dataclass(frozen=True, eq=False)
class Scaling:
    """Coordinates theta in which y - level is fitted to the columns ([1, X] - centre) * factor.

    A factor of zero removes a column: the constant of a model without an intercept, or one that never varies.
    """

    centre: Floats
    factor: Floats
    level: float = 0.0

    def line(self, theta: Floats) -> Floats:
        """Coefficients in the original units, along the last axis."""
        line = theta * self.factor
        line[..., 0] += self.level - line @ self.centre
        return line + 0.0

    def theta(self, line: Floats) -> Floats:
        """The inverse of `line`."""
        theta = line * reciprocal(self.factor)
        theta[0] = self.factor[0] * (line[0] + line @ self.centre - self.level)
        return theta


@dataclass(frozen=True, eq=False)
class Penalty:
    """The sum of l1 |theta| + l2 theta^2 / 2, and of pull (theta - anchor)^2 / 2, which stands for earlier rows."""

    l1: Floats
    l2: Floats
    pull: Floats | float = 0.0
    anchor: Floats | float = 0.0

    @property
    def curvature(self) -> Floats:
        """The diagonal that the penalty adds to the Hessian."""
        return self.l2 + self.pull

    def value(self, theta: Floats) -> float:
        """The whole penalty."""
        return float(self.l1 @ np.abs(theta) + (self.l2 * theta) @ theta / 2) + self.pulled(theta)

    def pulled(self, theta: Floats) -> float:
        """The part that stands for earlier rows."""
        return 0.0 if isinstance(self.pull, float) else float(self.pull @ (theta - self.anchor) ** 2) / 2

    def gradient(self, theta: Floats) -> Floats:
        """The gradient of the smooth parts."""
        return self.l2 * theta + self.pull * (theta - self.anchor)


def as_asked(
    marginals: Marginals, settings: DescentSettings, intercept: bool, rare: Mask | None
) -> tuple[Scaling, Penalty]:
    """The columns as they are, or standardised. The `rare` ones are not centred, as that would fill them."""
    centre, units = _centre(marginals, intercept and settings.standardize, rare), _units(marginals, settings)
    # Without an intercept, a constant column may stand for one.
    sizes = np.where(units > 0, units, np.abs(marginals.mean[:-1]) * (not intercept))
    penalised = np.append(False, units > 0)
    scaling = Scaling(centre, np.append(float(intercept), reciprocal(sizes)))
    return scaling, Penalty(settings.l1 * penalised, settings.l2 * penalised)


def balanced(
    marginals: Marginals, settings: DescentSettings, intercept: bool, rare: Mask | None
) -> tuple[Scaling, Penalty]:
    """The same objective, in coordinates that give its Hessian a diagonal of ones."""
    centre, units = _centre(marginals, intercept, rare), _units(marginals, settings)
    squares = mean_squares(marginals, centre)
    factor = reciprocal(np.sqrt(squares + settings.l2 * units**2)) * (squares > 0)
    scaling = Scaling(centre, np.append(float(intercept), factor), float(marginals.mean[-1]) * intercept)
    sizes = np.append(0.0, units * factor)
    return scaling, Penalty(settings.l1 * sizes, settings.l2 * sizes**2)


def mean_squares(marginals: Marginals, centre: Floats) -> Floats:
    """Those of the columns of X, about a centre of [1, X]."""
    return marginals.scales(np.append(centre[1:], 0.0))[:-1] ** 2


def _centre(marginals: Marginals, wanted: bool, rare: Mask | None) -> Floats:
    centre = np.append(0.0, marginals.mean[:-1] * wanted)
    return centre if rare is None else np.where(rare, 0.0, centre)


def _units(marginals: Marginals, settings: DescentSettings) -> Floats:
    """What each column is divided by before its coefficient is penalised."""
    return marginals.scales()[:-1] if settings.standardize else np.ones(len(marginals.mean) - 1)


@jitable
def soft(value: Floats | float, threshold: Floats | float) -> Floats | float:
    """Move towards zero by the threshold, and stop there: the step that an L1 penalty takes."""
    moved: Floats | float = value - np.minimum(np.maximum(value, -threshold), threshold)
    return moved
