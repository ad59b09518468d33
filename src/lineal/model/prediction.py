"""Blocks of new rows to predictions and their intervals."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.data import Block, Rows, SourceOptions, reopen_rows
from lineal.errors import DataError, LinealError, check_choice, count, warn
from lineal.formula import Design
from lineal.moments import Floats
from lineal.moments.extended import extend
from lineal.stats.inference import Inference

if TYPE_CHECKING:
    import polars as pl

INTERVALS = ("confidence", "prediction")
_MOST_DEPENDENCIES = 8
_COLUMNS = ("prediction", "lower", "upper")
_NOT_ESTIMABLE = "cannot be estimated from the fit, as the answer would depend on which column was aliased"


@dataclass
class Band:
    """How wide an interval is."""

    fit: Inference
    critical: float
    noise: float | None
    """sigma^2 for a prediction interval; None for a confidence interval."""
    weighted: bool
    """Whether the fit had weights."""

    def half_width(self, block: Block) -> Floats:
        """For each usable row."""
        variances = np.empty(block.height)
        for rows, white in self.fit.whitening.pieces(block):
            variances[rows] = self.fit.covariance.variances(white)
        if self.noise is not None:
            variances += self.noise / (1.0 if block.weights is None else block.weights)
        return self.critical * np.sqrt(variances)


@dataclass
class Predictor:
    """Predicts blocks of rows."""

    design: Design
    factors: Floats
    """Extended rows over [1, X]: the coefficients, then each dependency among the training columns."""
    tolerances: Floats | None = None
    """How far from zero each dependency may be in a row that the fit can estimate."""
    band: Band | None = None

    def open(self, data: Any, weights: Any, unseen: str, options: SourceOptions) -> Rows:
        """The new rows."""
        check_choice("unseen", unseen, ("error", "nan"))
        noisy = self.band is not None and self.band.noise is not None
        if weights is not None and not noisy:
            raise LinealError("`weights` affects only a prediction interval. Leave it out.")
        if weights is None and noisy and self.band and self.band.weighted:
            warn("The fit has weights, so these intervals are for new rows of weight 1. Give `weights` to set theirs.")
        lenient = unseen == "nan"
        return reopen_rows(
            self.design, data, None, options, has_response=False, weights=weights, unseen_is_missing=lenient
        )

    def collect(self, rows: Rows) -> Floats | pl.DataFrame:
        """All predictions: a vector, or with a band a table."""
        height = 3 if self.band else 1
        if rows.height is None:
            results = list(rows.map(self._predict))
            values = np.concatenate([np.empty((height, 0)), *(part for part, _ in results)], axis=1)
            _warn(sum(doubtful for _, doubtful in results))
        else:
            values = np.empty((height, rows.height))

            def fill(block: Block) -> int:
                values[:, block.start : block.start + block.counts.n_rows], doubtful = self._predict(block)
                return doubtful

            _warn(rows.map_merge(fill, hasty=True) or 0)
        return _frame(values) if self.band else values[0]

    def beside_input(self, rows: Rows) -> Iterator[pl.DataFrame]:
        """A table's own columns and then the predictions, a chunk at a time. A name in use gets a suffix."""
        from lineal.data.tabular import TableRows

        assert isinstance(rows, TableRows)
        total = 0
        for original, (values, doubtful) in rows.map_beside_input(self._predict):
            assert original is not None
            suffix, total = "", total + doubtful
            while any(name + suffix in original.columns for name in _COLUMNS[: len(values)]):
                suffix += "_new"
            yield original.hstack([column.alias(column.name + suffix).fill_nan(None) for column in _frame(values)])
        _warn(total)

    def check_estimable(self, rows: Rows) -> None:
        """Refuse rows that would be predicted as NaN although they are complete."""
        if self.tolerances is not None and (doubtful := rows.map_merge(lambda block: self._predict(block)[1])):
            raise DataError(f"{count(doubtful, 'row')} {_NOT_ESTIMABLE}. Leave such rows out, or the aliased terms.")

    def _predict(self, block: Block) -> tuple[Floats, int]:
        """A row of results for each output column, and how many rows could not be estimated."""
        combined, doubtful = block.combine(self.factors), 0
        values = combined[:1]
        if self.tolerances is not None:
            outside = (np.abs(combined[1:]) > self.tolerances[:, None]).any(axis=0)
            values[0, outside], doubtful = np.nan, int(outside.sum())
        if self.band:
            half = self.band.half_width(block)
            values = np.vstack([values, values - half, values + half])
        return block.spread(values), doubtful


def dependencies(fit: Inference) -> tuple[Floats, Floats]:
    """The combinations of [1, X] that vanish on the training rows, and how nearly.

    There is one for each aliased column. Many are pooled under irregular weights, so that a prediction's cost does not
    grow with their number: one sum for those that vanish exactly, and one for the rest.
    """
    aliased, basis = np.flatnonzero(~fit.solution.kept[1:]) + 1, fit.solution.basis[:, :-1]
    spread = np.sqrt(np.diag(fit.moments.cross).clip(min=0.0) / fit.moments.weight)
    slack = (1e-7 * spread + 100 * fit.noise[1:] * np.hypot(spread, fit.moments.mean))[:-1]
    tolerances = np.array([slack @ np.abs(basis[0, 1:, j]) for j in aliased])
    if len(aliased) <= _MOST_DEPENDENCIES:
        return basis[:, :, aliased].transpose(0, 2, 1), tolerances
    shares, exact = np.random.default_rng(0).uniform(1, 2, len(aliased)), tolerances == 0
    weights = np.zeros((2, basis.shape[2]))
    weights[0, aliased[exact]], weights[1, aliased[~exact]] = shares[exact], shares[~exact] / tolerances[~exact]
    return extend(weights @ basis[0].T), np.array([0.0, shares[~exact].sum()])


def _frame(values: Floats) -> pl.DataFrame:
    import polars as pl

    return pl.DataFrame(dict(zip(_COLUMNS, values, strict=False)))


def _warn(doubtful: int) -> None:
    if doubtful:
        warn(f"{count(doubtful, 'row')} {_NOT_ESTIMABLE}, and got NaN.")
