"""Fit a formula that has absorbed effects or instruments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lineal.data import find_design, summarize
from lineal.data.absorbed import level_table
from lineal.data.subset import stage_designs
from lineal.data.tabular import TableRows
from lineal.errors import LimitError, warn
from lineal.formula import Design
from lineal.formula.effects import AbsorbedFactor, FixedEffects
from lineal.inference import Inference, robust, total_squares
from lineal.inference.fit import Projection
from lineal.inference.instruments import Stage, Stages, on_all_columns
from lineal.kernels import Floats
from lineal.limits import MAX_COLUMNS, MAX_LEVEL_CELLS
from lineal.moments import Moments, Statistics
from lineal.results.describe import robust_notes
from lineal.results.projected import Instruments, ProjectedModel
from lineal.solvers.absorbed.absorption import PLAIN_ERROR, Absorption
from lineal.solvers.absorbed.leverage import Leverage
from lineal.solvers.absorbed.system import MOST_DENSE, PROBE_ERROR
from lineal.solvers.cholesky import EXACT_FIT_NOISE, PIVOT
from lineal.solvers.least_squares import dependency_slack, refine

_MOST_AMPLIFICATION = 2e3
"""Up to this factor, a fit may magnify what effects in float64 leave in its columns."""


def fit_projected(rows: TableRows, cov: str, lags: int | None) -> ProjectedModel:
    """Take any effects out of every column, and then fit one stage or two."""
    fitting = _Fitting(rows, cov)
    designs = stage_designs(fitting.design) if fitting.two_stages else [fitting.design]
    models = [fitting.model(design, stage, cov, lags) for design, stage in zip(designs, fitting.stages, strict=True)]
    model = models.pop()
    if fitting.two_stages:
        joint = replace(fitting.design, effects=model._design.effects)
        model._instruments = Instruments(joint, models, fitting.two_stages.tests(model.df_resid))
    for note in robust_notes(model._fit):
        warn(note)
    return model


class _Fitting:
    """The passes that all stages share."""

    def __init__(self, rows: TableRows, cov: str) -> None:
        self._factors, self._absorption, self._nested = rows.reader.absorbed, None, set[int]()
        if self._factors:
            rows = rows.coded(find_design(rows, for_moments=True))
            self._absorption = self._absorb(rows, cov)
        self._rows = rows
        if not ((absorption := self._absorption) and absorption.is_doubtful):
            self._summarize(rows)
        if absorption and (absorption.is_doubtful or max(map(self._amplification, self.stages)) > _MOST_AMPLIFICATION):
            absorption.refine()
            self._summarize(rows)
        if absorption and cov in ("HC2", "HC3"):
            self._rows = self._rows.transformed(Leverage(absorption.system))
        if absorption:
            del absorption.system  # Its pairs may take most of the memory.

    def _absorb(self, rows: TableRows, cov: str) -> Absorption:
        sizes = tuple(factor.size for factor in self._factors)
        _check_size(sizes, rows.least_width, cov)
        clusters = rows.ids if cov == "cluster" else ()
        self._nested = {f for f, factor in enumerate(self._factors) if set(clusters) & set(factor.columns)}
        unknown = [(f, c) for f in range(len(sizes)) for c in range(len(clusters)) if f not in self._nested]
        absorption = Absorption(rows.transformed(), sizes, unknown)
        self._nested |= absorption.nested
        return absorption

    def _summarize(self, rows: TableRows) -> None:
        rows = rows.transformed(self._absorption.demeaning) if self._absorption else rows
        summarize(rows, self._solve)
        self._rows = rows.coded(self.design)

    def _solve(self, design: Design, statistics: Statistics) -> None:
        statistics = replace(design.own(statistics), columns=())
        self.design, self._moments, self.two_stages = design, statistics.moments, None
        if absorption := self._absorption:
            errors = self._rows.noise(design)[1:] * absorption.lengths
            errors += PLAIN_ERROR * (not absorption.is_refined) * np.sqrt(absorption.squares)
            lengths = np.sqrt(_squares(statistics.moments))
            statistics.noise = statistics.noise + np.append(0.0, errors / np.where(lengths > 0, lengths, np.inf))
        if design.by_name.instrumented[0]:
            self.two_stages = Stages(design, statistics)
            self.stages = [*self.two_stages.first, self.two_stages.second]
        else:
            self.stages = [Stage.of(statistics, np.arange(design.width + 1), design.intercept)]

    def _amplification(self, stage: Stage) -> float:
        """The size of the columns that cancel in the fit's orthonormal ones, or in its residuals, beside those."""
        assert self._absorption is not None
        sizes = np.sqrt(self._absorption.squares[stage.columns]) @ np.abs(stage.solution.basis[0, 1:])
        residuals = sizes[-1] / math.sqrt(stage.solution.rss) if stage.solution.rss else math.inf
        return float(sizes[:-1][stage.solution.kept].max(initial=residuals))

    def model(self, design: Design, stage: Stage, cov: str, lags: int | None) -> ProjectedModel:
        """That of one stage."""
        solution, projection = stage.solution, self._projection(stage)
        if self._absorption:
            rounding = EXACT_FIT_NOISE * self._absorption.lengths[stage.columns] * solution.basis[0, 1:, -1]
            solution.record[PIVOT, -1] *= solution.rss > rounding @ rounding
        if solution.needs_refining and not self.two_stages:
            solution = refine(solution, self._rows, stage.statistics.noise, intercept=False)
        if self._absorption:
            design = replace(design, effects=self._effects(stage._replace(solution=solution), self._absorption))
        fit = Inference(design, stage.statistics, solution, None, projection)
        if cov != "classical":
            seen = on_all_columns(fit, stage, self.stages) if self.two_stages else fit
            fit.robust = robust.sandwich(cov, seen, self._rows, self._rows.ids, lags)
        return ProjectedModel(fit, stage.statistics, self._rows.weights)

    def _projection(self, stage: Stage) -> Projection:
        moments, instrumented = self._moments.select(stage.columns), bool(self.two_stages) and stage is self.stages[-1]
        if (absorption := self._absorption) is None:
            tss = total_squares(moments, self.design.intercept)
            return Projection(np.sqrt(moments.variance), tss, tss, instrumented=instrumented)
        squares, graph, factors = absorption.squares[stage.columns], absorption.graph, range(len(self._factors))
        floor = (EXACT_FIT_NOISE * absorption.lengths[stage.columns[-1]]) ** 2
        tss, within = (float(one * (one > floor)) for one in (squares[-1], _squares(moments)[-1]))
        ranks = graph.rank(factors), max(graph.rank([f for f in factors if f not in self._nested]), 1)
        return Projection(
            np.sqrt(squares / absorption.weight), tss, within, *ranks, instrumented, absorption.is_refined
        )

    def _effects(self, stage: Stage, absorption: Absorption) -> FixedEffects:
        """The effects; and if some rows cannot be predicted, one combination of [1, X] and effects that shows which."""

        def of(combination: Floats) -> list[Floats]:
            whole = np.zeros(self.design.width + 1)
            whole[stage.columns[: len(combination)]] = combination
            return absorption.demeaning.of(whole)

        basis, variables = stage.solution.basis[0, 1:], self.design.by_name.variable
        values = of(basis[:, -1])
        absorption.graph.normalise(values, [level_table(one, variables)[1] for one in self._factors[1:]])
        aliased = basis[:-1, 1:-1][:, ~stage.solution.kept[1:]]
        slack = dependency_slack(
            absorption.squares / absorption.weight, absorption.mean, self._rows.noise(self.design)[1:]
        )
        shares: Floats = np.random.default_rng(0).uniform(1, 2, len(aliased.T))
        tolerances = slack[stage.columns[:-1]] @ np.abs(aliased)
        pooled, tolerance = aliased @ (shares / np.where(tolerances > 0, tolerances, 1e-100)), shares.sum() + 1
        free, n_components = _free_effects(absorption, self._factors, tolerance)
        factors = tuple(one._replace(levels=one.levels.compact()) for one in self._factors)
        if not (free or len(shares)):
            return FixedEffects(factors, tuple(values))
        strays = tuple((free[f] if free else 0.0) - own for f, own in enumerate(of(pooled)))
        return FixedEffects(factors, tuple(values), strays, n_components, np.append(0.0, pooled), float(tolerance))


def _free_effects(
    absorption: Absorption, factors: Sequence[AbsorbedFactor], tolerance: float
) -> tuple[list[Floats], int]:
    """Effects that add up to zero in every fitted row, and pass the tolerance in any row whose sum is not identified.

    Also the most connected components that two factors have. There are no such effects if every sum is identified.
    """
    graph, demeaning = absorption.graph, absorption.demeaning
    if len(factors) == 2:
        size, of = graph.between(0, 1)
        return [4 * tolerance * of[0].astype(float), -4 * tolerance * of[1].astype(float)] * (size > 1), size
    probe = [demeaning.effects[span, 0] / PROBE_ERROR for span in demeaning.stacking.spans]
    most = max((graph.between(f, g).size for f in range(len(factors)) for g in range(f)), default=1)
    return probe if max(map(np.ptp, probe)) > 1 else [], most


def _squares(moments: Moments) -> Floats:
    """Each column's sum of squares about zero."""
    return np.asarray(moments.weight * (moments.variance + moments.mean**2))


def _check_size(sizes: tuple[int, ...], width: int, cov: str) -> None:
    if sum(sizes) * (width + 2) > MAX_LEVEL_CELLS or width > MAX_COLUMNS:
        raise LimitError(
            f"The model has {width:,} columns and {sum(sizes):,} absorbed levels, and needs a sum for every column "
            f"in every level; the limit is {MAX_LEVEL_CELLS:,}. Absorb its other factors too."
        )
    if cov in ("HC2", "HC3") and sum(sizes) - max(sizes) > MOST_DENSE:
        raise LimitError(
            f"{cov} errors need each row's leverage, which takes at most {MOST_DENSE:,} absorbed levels beside those "
            f"of the largest factor, and there are {sum(sizes) - max(sizes):,}. Use `HC1` or clustered errors."
        )
