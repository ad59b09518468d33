"""Two-stage least squares, from the statistics of [exogenous, endogenous, instruments, y].

The second stage regresses y - (D - F) b on the exogenous columns and F, the fit of the endogenous columns D. That has
the coefficients b of y itself, and its residuals are those from the real columns, so all inference is as usual.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lineal.errors import DataError, count, listing
from lineal.formula import Design
from lineal.inference.fit import Inference, RowMap
from lineal.inference.goodness import ratio
from lineal.inference.tests import ChiSquaredTest, FTest, chi2_tail, f_tail
from lineal.kernels import Floats, Ints, extend
from lineal.moments import Statistics
from lineal.solvers.least_squares import Solution, solve, solve_statistics


class Stage(NamedTuple):
    """One regression among the columns."""

    statistics: Statistics
    solution: Solution
    columns: Ints
    """The places in [X, y] of the columns that its coefficients multiply, and of its response."""

    @staticmethod
    def of(statistics: Statistics, columns: Ints, intercept: bool) -> Stage:
        """Regress the last of these columns on the others."""
        moments, noise = statistics.moments.select(columns), statistics.noise[np.append(0, columns + 1)]
        own = Statistics({0: moments}, noise, statistics.counts)
        return Stage(own, solve_statistics(own, intercept=intercept), columns)


@dataclass(frozen=True)
class InstrumentTests:
    """The tests that assume errors of constant variance."""

    wu_hausman: FTest
    sargan: ChiSquaredTest
    cragg_donald: float
    """The least first-stage F of any combination of the endogenous columns."""


class Stages:
    """The first stages and the second."""

    def __init__(self, design: Design, statistics: Statistics) -> None:
        self._design, self._statistics = design, statistics
        self.exogenous, self.endogenous, self.instruments = places(design)
        if not len(self.endogenous):
            raise DataError("The endogenous terms have no column, as a factor with one level has none. Leave them out.")
        known = np.append(self.exogenous, self.instruments)
        self.first = [self._regress(statistics, known, k) for k in self.endogenous]
        own, self._fits = np.append(self.exogenous, self.endogenous), statistics.width + 1 + np.arange(len(self.first))
        self._plain = self._regress(statistics, own, statistics.width)
        self._all = _beside(statistics, fits(self.first, statistics.width), self.endogenous)
        replaced = np.append(self.exogenous, self._fits)
        self._check_identified(found := self._regress(self._all, replaced, statistics.width).solution)
        adjusted = extend(np.eye(1, len(self._all.noise), statistics.width + 1))
        slopes = found.line[:, None, 1 + len(self.exogenous) :]
        adjusted[:, :, 1 + self.endogenous], adjusted[:, :, 1 + self._fits] = -slopes, slopes
        self._all = _beside(self._all, adjusted, [statistics.width])
        self.second = self._regress(self._all, replaced, self._all.width)._replace(columns=self._plain.columns)

    def _regress(self, statistics: Statistics, predictors: Ints, response: int) -> Stage:
        return Stage.of(statistics, np.append(predictors, response), self._design.intercept)

    @property
    def _n_instruments(self) -> int:
        return int(self.first[0].solution.kept[1 + len(self.exogenous) :].sum())

    def _check_identified(self, second: Solution) -> None:
        design, estimable = self._design, self._plain.solution.kept[1 + len(self.exogenous) :]
        names = [design.name(k) for k in self.endogenous[estimable]]
        if not (lost := estimable & ~second.kept[1 + len(self.exogenous) :]).any():
            return
        if self._n_instruments >= len(names):
            unmoved = listing([design.name(k) for k in self.endogenous[lost]])
            raise DataError(
                f"The instruments tell nothing of {unmoved} beyond what the other columns do. Add one that does."
            )
        aliased = [design.name(k) for k in self.instruments[~self.first[0].solution.kept[1 + len(self.exogenous) :]]]
        cause = f", as other columns or the absorbed effects determine {listing(aliased)}" * bool(aliased)
        raise DataError(
            f"There are too few instruments: {self._n_instruments} for {count(len(names), 'endogenous column')}, "
            f"{listing(names)}{cause}. Each needs one that is not among the other terms."
        )

    def tests(self, df_resid: int) -> InstrumentTests:
        """`df_resid` is that of the second stage."""
        moments, noise, intercept = self._all.moments, self._all.noise, self._design.intercept

        def added(given: Ints, more: Ints, response: int) -> tuple[float, int, float]:
            columns = np.concatenate([given, more, [response]]).astype(np.int64)
            found = solve(moments.select(columns), noise[np.append(0, columns + 1)], intercept=intercept)
            return math.fsum(found.effects[1 + len(given) :] ** 2), int(found.kept[1 + len(given) :].sum()), found.rss

        gain, df, rss = added(self._plain.columns[:-1], self._fits, self._statistics.width)
        hausman = ratio(ratio(gain, df), ratio(rss, df_resid - df))
        gain, spare, _ = added(np.append(self.exogenous, self._fits), self.instruments, self._all.width)
        sargan = moments.n_obs * ratio(gain, self.second.solution.rss) if spare else math.nan
        return InstrumentTests(
            FTest(hausman, df, max(df_resid - df, 0), f_tail(hausman, df, df_resid - df)),
            ChiSquaredTest(sargan, spare, chi2_tail(sargan, spare)),
            self._cragg_donald(df_resid - spare),
        )

    def _cragg_donald(self, df_resid: int) -> float:
        kept = np.flatnonzero(self.second.solution.kept[1 + len(self.exogenous) :])
        if not len(kept):
            return math.nan
        errors = np.zeros((len(kept), len(self._all.noise)))
        errors[range(len(kept)), 1 + self.endogenous[kept]], errors[range(len(kept)), 1 + self._fits[kept]] = 1, -1
        unexplained = self._all.moments.beside(extend(errors)).about(np.zeros(self._all.width + 1 + len(kept)))
        explained = np.linalg.qr(
            np.column_stack([self.first[k].solution.effects[1 + len(self.exogenous) :] for k in kept]), "r"
        )
        inverse = np.linalg.inv(explained)
        largest = np.linalg.eigvalsh(inverse.T @ unexplained[0, -len(kept) :, -len(kept) :] @ inverse)[-1]
        return ratio(df_resid / self._n_instruments, largest)


def places(design: Design) -> list[Ints]:
    """Those of the exogenous columns, the endogenous ones and the instruments."""
    (endogenous, instruments), starts = design.by_name.instrumented, [term.columns.start for term in design.terms]
    ends = [[*starts, design.width][len(starts) - later] for later in (endogenous + instruments, instruments)]
    return np.split(np.arange(design.width), ends)


def _spread_out(line: Floats, predictors: Ints, width: int) -> Floats:
    """Extended coefficients of some columns, as a combination of [1, X, y]."""
    out = np.zeros((2, width + 2))
    out[:, np.append(0, predictors + 1)] = line
    return out


def fits(first: Sequence[Stage], width: int) -> Floats:
    """The fit of each endogenous column, as an extended combination of [1, X, y]."""
    return np.stack([_spread_out(stage.solution.line, stage.columns[:-1], width) for stage in first], axis=1)


def _beside(statistics: Statistics, combinations: Floats, like: Sequence[int] | Ints) -> Statistics:
    """With more columns, each as noisy in absolute terms as the column that it is `like`."""
    moments = statistics.moments.beside(combinations)
    lengths = np.sqrt(np.abs(moments.gram[0].diagonal()[1:]) + moments.weight * moments.shift**2)
    own = lengths[statistics.width + 1 :]
    noise = statistics.noise[1:][like] * np.maximum(lengths[like] / np.where(own > 0, own, np.inf), 1.0)
    return replace(statistics, parts={0: moments}, noise=np.append(statistics.noise, noise), columns=())


def on_all_columns(fit: Inference, stage: Stage, stages: Sequence[Stage]) -> Inference:
    """The fit of one stage, for passes whose blocks have the columns of all the `stages`. The second is the last."""
    width, first = int(stages[-1].columns[-1]), stages[:-1] if stage is stages[-1] else ()
    centre = np.zeros(width)
    for one in stages:
        centre[one.columns[:-1]] = one.statistics.moments.shift[:-1]
    columns = np.zeros((2, width + 2, len(stage.columns)))
    columns[0, np.append(0, stage.columns[:-1] + 1), range(len(stage.columns))] = 1.0
    if first:
        columns[:, :, -len(first) :] = fits(first, width).transpose(0, 2, 1)
    residual = -_spread_out(fit.solution.line, stage.columns[:-1], width)
    residual[0, stage.columns[-1] + 1] = 1.0
    exposure = max((one.solution.exposure for one in first), default=1.0)
    return replace(fit, row_map=RowMap(np.ascontiguousarray(columns[:, :-1]), residual[:, None], centre, exposure))
