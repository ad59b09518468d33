"""Each row's residual and its influence on the fit."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.inference.fit import Inference
from lineal.inference.tests import t_two_sided
from lineal.kernels import Floats
from lineal.moments import Block

_HIGH_COOK = 0.5
_MOST_KEPT = 100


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
        self._whitening, self._residual = fit.whitening, fit.residual
        self._rank, self._df = fit.solution.rank + fit.n_absorbed, fit.df_resid
        self._average = self._rank / fit.n_obs  # It stands in where the effects are too many for leverages.
        self._sigma, self._full = fit.sigma or math.nan, fit.full_leverage

    def measure(self, block: Block) -> RowMeasures:
        """The measures of a block's usable rows. Those that divide by 1 - h are NaN where h is 1."""
        residual, leverage = block.combine(self._residual)[0], self._whitening.leverages(block)
        standardized = residual / self._sigma
        if block.weights is not None:
            standardized *= np.sqrt(block.weights)
        room = 1.0 - (leverage if block.leverage is None else np.nan_to_num(leverage, nan=self._average))
        full = leverage > self._full
        leverage[full], room[full] = 1.0, np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            standardized /= np.sqrt(room)
            squares, odds = standardized * standardized, leverage / room
            left = np.maximum(self._df - squares, 0.0) if self._df > 1 else np.nan
            studentized = standardized * np.sqrt((self._df - 1) / left)
            cooks, dffits = squares * odds / self._rank, studentized * np.sqrt(odds)
        fitted = block.observed - residual
        return RowMeasures(fitted, residual, leverage, studentized, cooks, dffits, standardized)


@dataclass(frozen=True)
class Unusual:
    """The most extreme rows, in order, and the counts of those that are influential and that have leverage 1."""

    extreme: Sequence[tuple[float, float, int]] = ()
    """The size of the standardised residual, the leverage and the row."""
    influential: Sequence[tuple[float, int]] = ()
    """Cook's distance and the row."""
    n_influential: int = 0
    n_pinned: int = 0

    @staticmethod
    def of(block: Block, rows: RowMeasures) -> Unusual:
        """Those of one block."""
        sizes, cooks, positions = np.abs(rows.standardized), rows.cooks_distance, block.positions
        far, heavy = np.flatnonzero(sizes > 1), np.flatnonzero(cooks > _HIGH_COOK)
        far = far[np.argpartition(-sizes[far], _MOST_KEPT)[:_MOST_KEPT]] if len(far) > _MOST_KEPT else far
        extreme = zip(
            sizes[far].tolist(), np.nan_to_num(rows.leverage[far]).tolist(), positions[far].tolist(), strict=True
        )
        influential = zip(cooks[heavy].tolist(), positions[heavy].tolist(), strict=True)
        return Unusual() + Unusual([*extreme], [*influential], len(heavy), int(np.count_nonzero(rows.leverage == 1)))

    def __add__(self, other: Unusual) -> Unusual:
        return Unusual(
            heapq.nlargest(_MOST_KEPT, [*self.extreme, *other.extreme]),
            heapq.nlargest(_MOST_KEPT, [*self.influential, *other.influential]),
            self.n_influential + other.n_influential,
            self.n_pinned + other.n_pinned,
        )

    def outliers(self, fit: Inference, level: float) -> tuple[list[tuple[float, int]], bool]:
        """The studentised residual and number of each outlier, and whether there may be more than were kept.

        Each row is judged without the more extreme ones, which would mask it, at a Bonferroni level (Rosner 1983).
        """
        from statistics import NormalDist

        df = fit.df_resid
        found, left = [], float(df)
        for j, (size, leverage, row) in enumerate(self.extreme[: min(max(df // 5, 1), df - 1)], 1):
            found.append((size * math.sqrt((df - j) / max(left - size**2, 1e-18)), row))
            if (left := left - size**2 * (1 - leverage)) < 1e-9 * df:  # The rest is lost to rounding.
                break
        least = -NormalDist().inv_cdf(level / fit.n_obs / 2)  # No smaller t can pass, so none needs its p-value.
        tested = ((j, np.array(t)) for j, (t, _) in enumerate(found, 1) if t > least)
        count = max((j for j, t in tested if fit.n_obs * t_two_sided(t, df - j) < level), default=0)
        return found[:count], count == _MOST_KEPT
