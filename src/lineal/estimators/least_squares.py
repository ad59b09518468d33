"""Fit by least squares."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Unpack, overload

from numpy.typing import NDArray

from lineal.data import Rows, collect, open_rows, summarize
from lineal.errors import LimitError, warn
from lineal.formula import Design
from lineal.inference import robust, total_squares
from lineal.kernels import extend
from lineal.limits import MAX_SPARSE_INFERENCE
from lineal.moments import Columns, Moments
from lineal.results.describe import robust_notes
from lineal.results.iterative import NOT_CONVERGED, IterativeModel
from lineal.results.least_squares import Model
from lineal.results.prediction import FittedLine
from lineal.solvers.least_squares import refine
from lineal.sources import ReadOptions, SourceOptions

_MOST_UNDETERMINED = 2_000
"""Past this many columns, `fit` forms no cross-products for fewer rows than columns."""


@overload
def fit(
    formula: str | NDArray[Any],
    data: Any,
    *,
    weights: Any = ...,
    intercept: bool | None = ...,
    cov: str | None = ...,
    cluster: Any = ...,
    lags: int | None = ...,
    time: Any = ...,
    **options: Unpack[SourceOptions],
) -> Model: ...


@overload
def fit(formula: object, data: Any, **options: Any) -> Model | IterativeModel: ...


def fit(
    formula: Any,
    data: Any = None,
    *,
    weights: Any = None,
    intercept: bool | None = None,
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    **options: Any,
) -> Model | IterativeModel:
    """Fit y = b0 + b1 x1 + ... + bk xk by minimising the sum of w (y - x'b)^2.

    Call it as `fit(formula, data)`, where the data is a pandas, Polars, Arrow or Dask table, a LazyFrame, a dict
    of columns, a path or a glob; or as `fit(X, y)`, with dense or sparse arrays or a frame of predictors.
    `y ~ x | firm + year` absorbs fixed effects, and `y ~ x | price ~ z1 + z2` has instruments for `price`.

    Args:
        weights: A column's name or a vector, inversely proportional to the variance. Zero leaves a row out.
        intercept: For arrays, True by default. A formula says `0 +` instead.
        cov: "classical" (the default), "HC0" to "HC3", "HAC" for Newey-West, or "DK" for Driscoll-Kraay.
        cluster: One or two columns, by name or as vectors, for clustered errors.
        lags: For Newey-West; floor(4 (n/100)^(2/9)) by default. For Driscoll-Kraay, floor(T^(1/4)).
        time: For Driscoll-Kraay, the period of each row, by name or as a vector.
        options: How the source is read: see `ReadOptions`.

    Rows with a missing value are dropped, and a column that depends on earlier ones is aliased. The summary says so.
    A sparse matrix of more than 5,000 columns is solved iteratively, and its result has no standard errors.

    >>> fit("y ~ x + g", {"y": [1, 3, 6, 8], "x": [0, 1, 2, 3], "g": list("aabb")}).coef.to_dict()
    {'Intercept': 1.0, 'x': 2.0, 'g[T.b]': 1.0}
    """
    reading = ReadOptions.of(options, fit)
    rows = open_rows(formula, data, reading, weights, intercept, takes_bars=True, cluster=cluster, time=time)
    name = (
        "classical" if cov is cluster is lags is time is None else robust.choose(cov, rows.ids, lags, time is not None)
    )
    if name != "classical":
        rows.check_rereadable("robust errors")
    if rows.spec and (rows.spec.absorbed or rows.spec.instrumented[0]):
        from lineal.data.tabular import TableRows
        from lineal.estimators.projected import fit_projected

        assert isinstance(rows, TableRows)
        return fit_projected(rows, name, lags)
    if rows.design and rows.n_entries is not None and rows.design.width > MAX_SPARSE_INFERENCE:
        if name != "classical":
            raise LimitError(f"Standard errors need a sparse `X` of at most {MAX_SPARSE_INFERENCE:,} columns.")
        return _iterate(rows, rows.design)
    if rows.least_width > _MOST_UNDETERMINED and rows.has_few_rows():
        raise LimitError(
            f"The model has {rows.least_width:,} columns and fewer rows, so least squares cannot tell their "
            "effects apart. Use `ridge` or `lasso`, or fewer columns."
        )
    model = refined(summarize(rows, partial(Model._solve, rows.weights)), rows)
    if name == "classical":
        return model
    classical = model._fit
    found = replace(classical, robust=robust.sandwich(name, classical, rows.coded(classical.design), rows.ids, lags))
    for note in robust_notes(found):
        warn(note)
    return Model(found, model._statistics, rows.weights)


def refined(model: Model, rows: Rows) -> Model:
    """The model after one more pass, if its last digits need that. A stream that was too large to copy does without."""
    fit = model._fit
    if not (fit.solution.needs_refining and rows.is_rereadable()):
        return model
    solution = refine(fit.solution, rows.coded(fit.design), fit.noise, intercept=fit.design.intercept)
    return Model(replace(fit, solution=solution), model._statistics, rows.weights)


def _iterate(rows: Rows, design: Design) -> IterativeModel:
    from lineal.solvers.iterative import solve_iteratively
    from lineal.solvers.penalized.problem import PenaltySettings
    from lineal.solvers.penalized.wide import Observations

    held = Observations.of(collect(rows))
    (problem,) = held.problems(PenaltySettings(design.intercept, standardize=False))
    lines, rss = solve_iteratively(problem)
    if not lines.converged[0]:
        warn(NOT_CONVERGED)
    tss = total_squares(Moments.of(Columns([held.y], len(held.y)), weights=held.weights), design.intercept)
    fitted = FittedLine(design, extend(lines.line(0)[0]), held.counts, rows.weights)
    return IterativeModel(fitted, rss, tss, bool(lines.converged[0]), int(lines.n_iter[0]))
