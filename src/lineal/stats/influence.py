"""Each row's residual and its influence on the fit."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lineal.data import Block
from lineal.moments import Floats
from lineal.stats.goodness import ratio, residual_factors
from lineal.stats.inference import Inference
from lineal.stats.robust import FULL_LEVERAGE


class RowMeasures(NamedTuple):
    """One value for each row, as R's `fitted`, `residuals`, `hatvalues`, `rstudent`, `cooks.distance` and so on."""

    fitted: Floats
    residual: Floats
    leverage: Floats
    studentized: Floats
    cooks_distance: Floats
    dffits: Floats
    standardized: Floats


class Influence:
    """Computes the measures for blocks of the rows that were fitted."""

    def __init__(self, fit: Inference) -> None:
        self._whitening, self._residual = fit.whitening, residual_factors(fit.solution.line)
        self._rank, self._df = fit.solution.rank, fit.moments.n_obs - fit.solution.rank
        self._sigma = math.sqrt(ratio(fit.solution.rss, self._df)) or math.nan

    def measure(self, block: Block) -> RowMeasures:
        """The measures of a block's usable rows. Those that divide by 1 - h are NaN where h is 1."""
        residual, leverage = block.combine(self._residual)[0], self._whitening.lengths(block)
        standardized = residual / self._sigma
        if block.weights is not None:
            leverage *= block.weights
            standardized *= np.sqrt(block.weights)
        room = 1.0 - leverage
        full = leverage > FULL_LEVERAGE
        leverage[full], room[full] = 1.0, np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            standardized /= np.sqrt(room)
            squares, odds = standardized * standardized, leverage / room
            left = np.maximum(self._df - squares, 0.0) if self._df > 1 else np.nan
            studentized = standardized * np.sqrt((self._df - 1) / left)
            cooks, dffits = squares * odds / self._rank, studentized * np.sqrt(odds)
        return RowMeasures(block.y - residual, residual, leverage, studentized, cooks, dffits, standardized)
