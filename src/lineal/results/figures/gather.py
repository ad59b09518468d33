"""The one pass over the rows that serves any plots of a model, and its checks too, in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lineal.data import WEIGHTS, Roles, Rows, reopen_rows
from lineal.errors import DataError
from lineal.formula import Node
from lineal.inference import Inference, Influence, ratio, residual_factors
from lineal.inference.residual_tests import Checks, Units, check_same_data
from lineal.kernels import Floats, products
from lineal.moments import Block
from lineal.output.plots.residual_plots import Residuals
from lineal.output.plots.sample import PlotSample, Ranks
from lineal.results.figures.variables import PlotVariable
from lineal.results.prediction import FittedLine
from lineal.sources import ReadOptions
from lineal.sources.files.paths import Pipe


class Source(NamedTuple):
    """The arguments that give a plot its rows."""

    data: Any
    y: Any
    weights: Any
    options: ReadOptions


@dataclass(frozen=True)
class Needs:
    """What a pass must find, beyond the response, the fitted values and the residuals."""

    predictors: Sequence[PlotVariable] = ()
    standardized: bool = False
    added: Sequence[str] = ()
    """The coefficients that get an added-variable plot."""
    checks: bool = False


@dataclass
class Sketch:
    """What a pass keeps. It merges by `+`."""

    sample: PlotSample
    ranks: Ranks
    rss: float
    weighted: bool
    checks: Checks

    def __add__(self, later: Sketch) -> Sketch:
        parts = self.sample + later.sample, self.ranks + later.ranks, self.rss + later.rss
        return Sketch(*parts, self.weighted, self.checks + later.checks)

    def residuals(self, model: FittedLine) -> Residuals:
        """For the residual plots. Without leverages, residuals are standardised by their root mean square."""
        if model.inference:
            return Residuals(
                self.sample, self.ranks, model.inference.solution.rank + model.inference.n_absorbed, self.weighted
            )
        unit = ratio(1.0, (self.rss / self.sample.n_obs) ** 0.5)
        sample = replace(self.sample, columns={**self.sample.columns, "standardized": self.sample["residual"] * unit})
        ranks = Ranks(self.ranks.values * unit, self.ranks.counts * (self.rss > 0))
        return Residuals(sample, ranks, 0, self.weighted)


def open_plotted(model: FittedLine, source: Source, carried: Sequence[str | Node] = (), *, fitted: bool = True) -> Rows:
    """The rows. Unless they must be the `fitted` ones, they may be new, and may come without a vector of weights."""
    data, y, weights, options = source
    try:
        if fitted and model.inference:
            return model.fitted_rows(data, y, weights, options, carried)
        weights = model.weights if weights is None and model.inference and model.weights != WEIGHTS else weights
        return reopen_rows(model.design, data, Roles(y, True, weights, carried=carried, as_fitted=True), options)
    except DataError as error:
        if isinstance(data, Pipe) and data.file.origin and not data.file.origin.read(0, 1):
            raise DataError(f"{error} A pipe can be read only once: if the fit read it, save it to a file.") from error
        raise


def sketch(model: FittedLine, needs: Needs, source: Source, rows: Rows | None = None) -> Sketch:
    """Read the data once. `rows` are the source's, if it is open already."""
    fit = model.inference if needs.standardized or needs.added else None
    carried = [one.carried for one in needs.predictors]
    if fit and fit.projection:
        model, rows = model.measured(*source, carried)
    rows = rows or open_plotted(model, source, carried, fitted=bool(fit))
    rows.count_rows_first()
    found = rows.map_merge(_Sketcher(model, needs), unscreened=True)
    if found is None or not found.sample.n_obs:
        raise DataError("No row has all the values that the model uses, so there is nothing to draw.")
    if fit:
        check_same_data(fit, found.sample.n_obs, found.rss)
    return found


class _Sketcher:
    """The work on each block."""

    def __init__(self, model: FittedLine, needs: Needs) -> None:
        self._needs, self._factors, fit = needs, residual_factors(model.line), model.inference
        self._influence = Influence(fit) if fit and needs.standardized else None
        self._units = Units.of(fit) if fit and needs.checks else None
        self._alone = _partial_factors(fit, needs.added) if fit and needs.added else None

    def __call__(self, block: Block) -> Sketch:
        columns = dict(zip((one.key for one in self._needs.predictors), block.carried, strict=True))
        y, checks = block.observed, Checks()
        if self._influence:
            measures = self._influence.measure(block)
            error = measures.residual
            columns.update(leverage=measures.leverage, cooks=measures.cooks_distance)
            columns.update(standardized=measures.standardized)
            checks = Checks.of(block, measures, self._units) if self._units else checks
        else:
            error = block.combine(self._factors)[0]
        residual = error if block.weights is None else error * np.sqrt(block.weights)
        columns.update(y=y, fitted=y - error, residual=residual)
        if self._alone is not None:
            columns.update(
                zip((f"alone {name}" for name in self._needs.added), block.combine(self._alone), strict=True)
            )
            columns["error"] = error
        ranks = Ranks.of(columns.get("standardized", residual) if self._needs.standardized else residual[:0])
        rss = float(np.einsum("i,i", residual, residual))
        return Sketch(PlotSample.of(block.positions, columns), ranks, rss, block.weights is not None, checks)


def _partial_factors(fit: Inference, names: Sequence[str]) -> Floats:
    """The combinations of [1, X] that give each column's residual on the others.

    With V = (X'WX)^-1, that residual is X V[:, j] / V[j, j] (Frisch, Waugh and Lovell).
    """
    numbers = [fit.design.coef_names.index(name) + 1 - fit.design.intercept for name in names]
    whitener = fit.solution.whitener
    rows = whitener[:, numbers] / fit.solution.unit_errors[numbers, None] ** 2
    return np.asarray(products(np.ascontiguousarray(rows), whitener))
