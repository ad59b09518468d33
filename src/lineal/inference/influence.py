"""Each row's residual and its influence on the fit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.inference.fit import Inference
from lineal.inference.goodness import residual_factors
from lineal.inference.robust import FULL_LEVERAGE
from lineal.kernels import Floats
from lineal.moments import Block

_HIGH_COOK = 0.5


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
        self._rank, self._df = fit.solution.rank, fit.df_resid
        self._sigma = fit.sigma or math.nan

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


@dataclass(frozen=True)
class Unusual:
    """The most extreme rows, each as its value and its number, and the count of rows with leverage 1."""

    outlier: tuple[float, int] = (0.0, 0)
    influential: tuple[float, int] = (0.0, 0)
    n_influential: int = 0
    n_pinned: int = 0

    @staticmethod
    def of(block: Block, rows: RowMeasures) -> Unusual:
        """Those of one block."""

        def largest(values: Floats) -> tuple[float, int]:
            values = np.fmax(values, 0.0)
            at = int(values.argmax())
            return float(values[at]), block.start + (at if block.kept is None else int(block.kept[at]))

        if not block.height:
            return Unusual()
        counts = (int(np.count_nonzero(flags)) for flags in (rows.cooks_distance > _HIGH_COOK, rows.leverage == 1))
        return Unusual(largest(np.abs(rows.studentized)), largest(rows.cooks_distance), *counts)

    def __add__(self, other: Unusual) -> Unusual:
        return Unusual(
            max(self.outlier, other.outlier),
            max(self.influential, other.influential),
            self.n_influential + other.n_influential,
            self.n_pinned + other.n_pinned,
        )
