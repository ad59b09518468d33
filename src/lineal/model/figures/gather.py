"""The one pass over the rows that serves any plots of a model, and its checks too, in bounded memory."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineal.data import Block, Rows, SourceOptions, reopen_rows
from lineal.data.files.sources import Source, find_sources
from lineal.data.rows import WEIGHTS
from lineal.data.sources import is_path
from lineal.errors import DataError
from lineal.model.figures.surface import Variables
from lineal.model.least_squares.diagnosis import Checks, Examiner
from lineal.model.least_squares.result import Model
from lineal.model.linear import LinearModel
from lineal.moments import Floats
from lineal.moments.extended import products
from lineal.render.residual_plots import Residuals
from lineal.render.sample import Ranks, Sample
from lineal.stats.goodness import ratio, residual_factors
from lineal.stats.influence import Influence
from lineal.stats.residual_tests import check_same_data


@dataclass(frozen=True)
class Needs:
    """What a pass must find, beyond the response, the fitted values and the residuals."""

    variables: Variables | None = None
    standardized: bool = False
    added: Sequence[str] = ()
    """The coefficients that get an added-variable plot."""
    checks: bool = False


@dataclass
class Sketch:
    """What a pass keeps. It merges by `+`."""

    sample: Sample
    ranks: Ranks
    rss: float
    weighted: bool
    checks: Checks

    def __add__(self, later: Sketch) -> Sketch:
        parts = self.sample + later.sample, self.ranks + later.ranks, self.rss + later.rss
        return Sketch(*parts, self.weighted, self.checks + later.checks)

    def residuals(self, model: LinearModel) -> Residuals:
        """For the residual plots. Without leverages, residuals are standardised by their root mean square."""
        if isinstance(model, Model):
            return Residuals(self.sample, self.ranks, model.rank, self.weighted)
        unit = ratio(1.0, (self.rss / self.sample.n_obs) ** 0.5)
        sample = replace(self.sample, columns={**self.sample.columns, "standardized": self.sample["residual"] * unit})
        ranks = Ranks(self.ranks.values * unit, self.ranks.counts * (self.rss > 0))
        return Residuals(sample, ranks, 0, self.weighted)


def sketch(model: LinearModel, needs: Needs, data: Any, y: Any, weights: Any, options: SourceOptions) -> Sketch:
    """Read the data once."""
    fitted_rows = isinstance(model, Model) and bool(needs.standardized or needs.added)
    try:
        rows = _open(model, needs, fitted_rows, data, y, weights, options)
    except DataError as error:
        if any(source.is_stream for source in sources_of(data)):
            raise DataError(f"{error} A pipe can be read only once: if the fit read it, save it to a file.") from error
        raise
    rows.count_rows_first()
    found = rows.map_merge(_Sketcher(model, needs), hasty=True)
    if found is None or not found.sample.n_obs:
        raise DataError("No row has all the values that the model uses, so there is nothing to draw.")
    if fitted_rows and isinstance(model, Model):
        check_same_data(model.inference, found.sample.n_obs, found.rss)
    return found


def sources_of(data: Any) -> list[Source]:
    """The files that the data names, if it is paths."""
    return find_sources(data if isinstance(data, list | tuple) else [data]) if is_path(data) else []


def _open(
    model: LinearModel, needs: Needs, fitted_rows: bool, data: Any, y: Any, weights: Any, options: SourceOptions
) -> Rows:
    wide = copy.copy(model)
    wide.design = needs.variables.widen() if needs.variables else model.design
    if isinstance(wide, Model):
        if fitted_rows:
            return wide.reopen(data, y, weights, options)
        weights = wide.weights if weights is None and wide.weights != WEIGHTS else weights
    return reopen_rows(wide.design, data, y, options, has_response=True, weights=weights)


class _Sketcher:
    """The work on each block."""

    def __init__(self, model: LinearModel, needs: Needs) -> None:
        self._needs, self._factors = needs, residual_factors(model.line)
        self._influence = self._examiner = self._alone = None
        if isinstance(model, Model):
            self._influence = Influence(model.inference) if needs.standardized else None
            self._examiner = Examiner(model) if needs.checks else None
            self._alone = _partial_factors(model, needs.added) if needs.added else None

    def __call__(self, block: Block) -> Sketch:
        columns: dict[str, Floats] = {}
        if self._needs.variables:
            block, columns = self._needs.variables.separate(block)
        y, checks = block.y, Checks()
        if self._influence:
            measures = self._influence.measure(block)
            error = measures.residual
            columns.update(leverage=measures.leverage, cooks=measures.cooks_distance)
            columns.update(standardized=measures.standardized)
            checks = self._examiner.check(block, measures) if self._examiner else checks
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
        return Sketch(Sample.of(block.positions, columns), ranks, rss, block.weights is not None, checks)


def _partial_factors(model: Model, names: Sequence[str]) -> Floats:
    """The combinations of [1, X] that give each column's residual on the others.

    With V = (X'WX)^-1, that residual is X V[:, j] / V[j, j] (Frisch, Waugh and Lovell).
    """
    numbers = [model.design.coef_names.index(name) + 1 - model.design.intercept for name in names]
    whitener = model.solution.whitener
    rows = whitener[:, numbers] / model.solution.unit_errors[numbers, None] ** 2
    return np.asarray(products(np.ascontiguousarray(rows), whitener))
