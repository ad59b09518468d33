"""A fitted line, and blocks of new rows to its predictions and their intervals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.data import WEIGHTS, Roles, Rows, reopen_rows
from lineal.data.rows import check_usable
from lineal.errors import DataError, LinealError, count, warn
from lineal.formula import Design, Node
from lineal.formula.scale import Scale
from lineal.inference import Dependencies, Inference
from lineal.inference.goodness import Score, error_moments, score
from lineal.inference.tests import t_critical
from lineal.kernels import Floats, Mask, add_pairs
from lineal.moments import Block, Moments, RowCounts
from lineal.options import check_choice
from lineal.output.tables import to_frame
from lineal.sources import ReadOptions

if TYPE_CHECKING:
    import polars as pl

INTERVALS = ("confidence", "prediction")
_PREDICTORS_ONLY = Roles(None, False)
_COLUMNS = ("prediction", "lower", "upper")


def _not_estimable(rows: int, design: Design) -> str:
    cause = "which column was aliased" + ", or on absorbed levels that no fitted rows connect" * bool(design.effects)
    return f"{count(rows, 'row')} cannot be estimated from the fit, as the answer would depend on {cause}"


@dataclass(slots=True)
class Missed:
    not_estimable: int = 0
    undefined: int = 0
    singletons: int = 0

    def __add__(self, other: Missed) -> Missed:
        return Missed(
            self.not_estimable + other.not_estimable,
            self.undefined + other.undefined,
            self.singletons + other.singletons,
        )

    def warn(self, design: Design) -> None:
        if self.not_estimable:
            warn(f"{_not_estimable(self.not_estimable, design)}, and got NaN.")
        if self.singletons:
            warn(f"{count(self.singletons, 'row')} got NaN, for an absorbed level that the fit dropped as a singleton.")
        if self.undefined:
            warn(f"{count(self.undefined, 'row')} got NaN, as a transform such as `log` is undefined there.")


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
    scale: Scale | None = None
    """That of the predictions, unless it is the formula's."""

    def open(self, data: Any, weights: Any, unseen: str, options: ReadOptions) -> Rows:
        """The new rows."""
        check_choice("unseen", unseen, ("error", "nan"))
        noisy = self.band is not None and self.band.noise is not None
        if weights is not None and not noisy:
            raise LinealError("`weights` affects only a prediction interval. Leave it out.")
        if weights is None and noisy and self.band and self.band.weighted:
            warn("The fit has weights, so these intervals are for new rows of weight 1. Give `weights` to set theirs.")
        roles = _PREDICTORS_ONLY if weights is None else Roles(None, False, weights)
        return reopen_rows(self.design, data, roles, options, unseen_is_missing=unseen == "nan")

    def collect(self, rows: Rows) -> Floats | pl.DataFrame:
        """All predictions: a vector, or with a band a table."""
        height = 3 if self.band else 1
        if rows.height is None:
            results = list(rows.map(self.predict))
            values = np.concatenate([np.empty((height, 0)), *(part for part, _ in results)], axis=1)
            missed = sum((part for _, part in results), Missed())
        else:
            values = np.empty((height, rows.height))

            def fill(block: Block) -> Missed:
                values[:, block.start : block.start + block.counts.n_rows], missed = self.predict(block)
                return missed

            missed = rows.map_merge(fill, unscreened=True) or Missed()
        missed.warn(self.design)
        return _frame(values) if self.band else values[0]

    def beside_input(self, rows: Rows) -> Iterator[pl.DataFrame]:
        """The rows that meet any `where`, with their predictions, a chunk at a time. A name in use gets a suffix."""
        return beside_input(rows, self.predict, _COLUMNS[: 3 if self.band else 1], Missed(), self.design)

    def errors(self, block: Block) -> tuple[Moments, int]:
        """The `error_moments` of the rows that the fit can estimate, and the number of the others."""
        if self.tolerances is None or not (outside := self._outside(block.combine(self.factors), block)).any():
            return error_moments(self.factors[:, 0], block, self.scale), 0
        return error_moments(self.factors[:, 0], block.take(np.flatnonzero(~outside)), self.scale), int(outside.sum())

    def score(self, rows: Rows, *, strict: bool = True) -> Score:
        """The errors on rows with a response. If `strict`, the fit must be able to estimate them all."""

        def work(block: Block) -> tuple[Moments, tuple[RowCounts, int]]:
            errors, doubtful = self.errors(block)
            return errors, (block.counts, doubtful)

        found = rows.map_merge(work, lambda a, b: (a[0] + b[0], add_pairs(a[1], b[1])), unscreened=True)
        check_usable(found and found[1][0])
        assert found is not None
        errors, (counts, doubtful) = found
        if doubtful and (strict or not errors.n_obs):
            raise DataError(f"{_not_estimable(doubtful, self.design)}. Leave such rows out, or the aliased terms.")
        operands = self.design.spec.operands if self.design.spec else ()
        in_no_interval = sum(counts.missing.get(one.name, 0) for one in operands if one.computed)
        centred = self.design.has_constant or self.scale is not None
        return score(errors, centred, counts.n_unseen + counts.n_singletons + doubtful + in_no_interval)

    def _outside(self, combined: Floats, block: Block) -> Mask:
        assert self.tolerances is not None
        vanishing = combined[1:] if block.strays is None else combined[1:] + block.strays
        return np.asarray((np.abs(vanishing) > self.tolerances[:, None]).any(axis=0))

    def predict(self, block: Block) -> tuple[Floats, Missed]:
        """A row of results for each output column, and the rows that got none although they are complete."""
        combined, doubtful = block.combine(self.factors), 0
        values = combined[:1] if block.offset is None else combined[:1] + block.offset
        if self.tolerances is not None:
            outside = self._outside(combined, block)
            values[0, outside], doubtful = np.nan, int(outside.sum())
        if self.band:
            half = self.band.half_width(block)
            values = np.concatenate([values, values - half, values + half])
        if self.scale:
            values = np.vstack([self.scale.points(values[:1]), np.sort(self.scale.ends(values[1:]), axis=0)])
        return block.spread(values), Missed(doubtful, block.counts.n_undefined, block.counts.n_singletons)


@dataclass(eq=False)
class FittedLine:
    """What every kind of model knows, and all that its predictions, plots and SQL need."""

    design: Design
    line: Floats
    """The coefficients of [1, X] as an extended vector, zero where absent or aliased."""
    counts: RowCounts
    weights: str | None
    """The name of the weights."""
    dependencies: Dependencies | None = None
    inference: Inference | None = None
    """Only least squares has it."""

    @cached_property
    def _points(self) -> Predictor:
        if self.dependencies is None:
            return Predictor(self.design, self.line[:, None])
        factors = np.concatenate([self.line[:, None], self.dependencies.vectors], axis=1)
        return Predictor(self.design, factors, self.dependencies.tolerances)

    def predictor(self, interval: str | None = None, level: float = 0.95, scale: Scale | None = None) -> Predictor:
        """What turns blocks into predictions."""
        if interval is None:
            return replace(self._points, scale=scale) if scale else self._points
        if (fit := self.inference) is None:
            raise LinealError("Only a least-squares fit has intervals. Leave out `interval`, or use `lineal.fit`.")
        if self.design.effects:
            raise LinealError(
                "An interval would need the errors of the absorbed effects, which are not estimated. Leave out "
                "`interval`, or fit the factors as terms, as in `+ C(firm)`."
            )
        check_choice("interval", interval, INTERVALS)
        noise = fit.sigma**2 if interval == "prediction" else None
        band = Band(fit, t_critical(level, fit.covariance.df), noise, self.weights is not None)
        return Predictor(self.design, self._points.factors, self._points.tolerances, band, scale)

    def roles(self, y: Any, weights: Any) -> Roles:
        """Those of more rows, which are weighted as the fitted ones were."""
        return roles_like(self.weights, y, weights)

    def measured(
        self, data: Any, y: Any, weights: Any, options: ReadOptions, carried: Sequence[str | Node] = ()
    ) -> tuple[FittedLine, Rows]:
        """The fitted rows as least squares saw them, and the line whose inference measures their influence."""
        return self, self.fitted_rows(data, y, weights, options, carried)

    def fitted_rows(
        self, data: Any, y: Any, weights: Any, options: ReadOptions, carried: Sequence[str | Node] = ()
    ) -> Rows:
        """The rows that were fitted. Those that a column outside the formula dropped, a cluster id say, go again."""
        roles, known = self.roles(y, weights), self.design.by_name.variable
        ids = {name: name for name in self.counts.missing if name[:1] != "(" and name not in (*known, self.weights)}
        ids = ids if self.design.spec or not isinstance(data, np.ndarray) else {}
        return reopen_rows(self.design, data, replace(roles, ids=ids, carried=carried), options)


def _frame(values: Floats) -> pl.DataFrame:
    return to_frame(values, _COLUMNS[: len(values)], orient="col")


def beside_input(
    rows: Rows, predict: Callable[[Block], tuple[Floats, Missed]], names: Sequence[str], total: Missed, design: Design
) -> Iterator[pl.DataFrame]:
    """Each chunk as it is stored, with the columns that `predict` gives it. At the end, `total` warns."""
    from lineal.data.tabular import TableRows

    assert isinstance(rows, TableRows)
    for original, wanted, (values, missed) in rows.map_beside_input(predict):
        assert original is not None
        suffix, total = "", total + missed
        while any(name + suffix in original.columns for name in names):
            suffix += "_new"
        added = to_frame({name + suffix: column for name, column in zip(names, values, strict=True)})
        both = original.hstack(added.fill_nan(None))
        yield both if wanted is None else both.filter(wanted)
    total.warn(design)


def roles_like(fitted: str | None, y: Any, weights: Any) -> Roles:
    """Those of more rows for a fit whose weights had this name."""
    if weights is None and fitted == WEIGHTS:
        raise DataError("The model was fitted with a vector of weights. Give `weights` for these rows too.")
    return Roles(y, True, fitted if weights is None else weights, as_fitted=True)
