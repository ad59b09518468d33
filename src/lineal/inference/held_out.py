"""The errors of a least-squares fit on rows that it did not see: from their moments, or by leaving each row out."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from lineal.formula.scale import Scale
from lineal.inference.fit import Dependencies, Inference
from lineal.inference.goodness import moments_of_errors, ratio, residual_factors, total_squares
from lineal.kernels import Floats, extend, products
from lineal.moments import Block, Moments

_LIGHTEST = 1e-4
"""The least weight, as a share of the mean, at which one row that breaks a dependency still shows in the sums."""


@dataclass(frozen=True)
class HeldOut:
    """What the errors of some held-out rows come to. They merge by `+`."""

    rss: float
    response: Moments
    n_unseen: int = 0
    """Further rows, which the training rows cannot predict."""

    @staticmethod
    def of_errors(errors: Moments, n_unseen: int) -> HeldOut:
        """From the `error_moments` of the rows."""
        rss = float(errors.variance[0] + errors.mean[0] ** 2) * errors.weight
        return HeldOut(rss, errors.select(np.array([1])), n_unseen)

    def __add__(self, other: HeldOut) -> HeldOut:
        return HeldOut(self.rss + other.rss, self.response + other.response, self.n_unseen + other.n_unseen)

    @property
    def rmse(self) -> float:
        """The root of the weighted mean of the squared errors."""
        return math.sqrt(ratio(self.rss, self.response.weight))

    def r_squared(self, centred: bool) -> float:
        """1 - RSS/TSS."""
        return 1 - ratio(self.rss, total_squares(self.response, centred)) if self.response.n_obs else math.nan


def from_moments(line: Floats, dependencies: Dependencies | None, held: Moments) -> HeldOut | None:
    """A line's errors on the rows that these moments of [X, y] summarise. None if it may not predict them all."""
    if dependencies:
        broken = _squares(np.pad(dependencies.vectors, [(0, 0), (0, 0), (0, 1)]), held)
        if (broken > _LIGHTEST * held.weight / held.n_obs * dependencies.tolerances**2).any():
            return None
    rss = max(float(_squares(residual_factors(line), held)[0]), 0.0)
    return HeldOut(rss, held.select(np.array([held.width - 1])))


def _squares(factors: Floats, moments: Moments) -> Floats:
    """The weighted sum of squares of each extended combination of [1, X, y]."""
    moved = factors.copy()
    moved[:, :, :1] = products(factors, extend(np.append(1.0, moments.shift)[None]))
    return np.asarray(products(products(moved, moments.gram), moved)[0].diagonal())


def leave_one_out(fit: Inference, scale: Scale | None, block: Block) -> HeldOut:
    """Each fitted row's error under the fit to all the others, e / (1 - h). They cannot predict it if h is 1."""
    errors, leverage = block.combine(residual_factors(fit.solution.line))[0], fit.whitening.leverages(block)
    free = leverage <= fit.full_leverage
    seen = block if free.all() else block.take(np.flatnonzero(free))
    found = moments_of_errors(errors[free] / (1 - leverage[free]), seen, scale)
    return HeldOut.of_errors(found, block.height - seen.height)
