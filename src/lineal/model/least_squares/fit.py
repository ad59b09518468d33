"""Fit by least squares, and add rows to a fit."""

from __future__ import annotations

from typing import Any, Unpack, cast

import numpy as np

from lineal.data import Rows, SourceOptions, open_rows
from lineal.data.arrays import ArrayRows
from lineal.data.survey import Survey, survey
from lineal.errors import LimitError, LinealError, quote, warn
from lineal.limits import MAX_SPARSE_INFERENCE
from lineal.model.least_squares.describe import robust_notes
from lineal.model.least_squares.result import Model
from lineal.moments import jit
from lineal.solvers.least_squares import Solution, solve
from lineal.stats import robust


def fit(
    formula: Any,
    data: Any = None,
    *,
    weights: Any = None,
    intercept: bool | None = None,
    cov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    **options: Unpack[SourceOptions],
) -> Model:
    """Fit y = b0 + b1 x1 + ... + bk xk by minimising the sum of w (y - x'b)^2.

    Call it as `fit(formula, data)`, where the data is a pandas, Polars, Arrow or Dask table, a LazyFrame, a dict
    of columns, a path or a glob; or as `fit(X, y)`, with dense or sparse arrays or a frame of predictors.

    Args:
        weights: A column's name or a vector, inversely proportional to the variance. Zero leaves a row out.
        intercept: For arrays, True by default. A formula says `0 +` instead.
        cov: "classical" (the default), "HC0" to "HC3", or "HAC" for Newey-West.
        cluster: One or two columns, by name or as vectors, for clustered errors.
        lags: For Newey-West; floor(4 (n/100)^(2/9)) by default.
        options: How the source is read: see `SourceOptions`.

    Rows with a missing value are dropped, and a column that depends on earlier ones is aliased. The summary says so.
    A sparse matrix of more than 5,000 columns is solved iteratively, and its result has no standard errors.

    >>> fit("y ~ x + g", {"y": [1, 3, 6, 8], "x": [0, 1, 2, 3], "g": list("aabb")}).coef.to_dict()
    {'Intercept': 1.0, 'x': 2.0, 'g[T.b]': 1.0}
    """
    rows = open_rows(formula, data, options, weights, cluster, intercept, "cluster")
    name = "classical" if cov is cluster is lags is None else robust.choose(cov, rows.clusters, lags)
    if name != "classical":
        rows.check_rereadable("robust errors")
    if isinstance(rows, ArrayRows) and rows.is_sparse and rows.design.width > MAX_SPARSE_INFERENCE:
        from lineal.model.least_squares.iterative import fit_iteratively

        if name != "classical":
            raise LimitError(f"Standard errors need a sparse `X` of at most {MAX_SPARSE_INFERENCE:,} columns.")
        return cast("Model", fit_iteratively(rows))
    found, solution = solve_rows(rows)
    model = Model(found.design, found.tally, found.noise, solution, rows.weights)
    if name != "classical":
        model.robust = robust.sandwich(name, rows, solution, found.moments, lags)
        for note in robust_notes(model):
            warn(note)
    jit.count_fit()
    return model


def solve_rows(rows: Rows) -> tuple[Survey, Solution]:
    """Survey and solve, and do both again in extended precision if plain sums lost digits."""
    found = survey(rows)
    solution = solve(found.moments, found.noise, intercept=found.design.intercept)
    if not (found.moments.assured or solution.tolerates_plain_sums()):
        found = survey(rows, extended=True)
        solution = solve(found.moments, found.noise, intercept=found.design.intercept)
    return found, solution


def update(model: Model, data: Any, y: Any, weights: Any, options: SourceOptions) -> Model:
    """What `Model.update` returns."""
    if model.robust:
        raise LinealError(
            f"A fit with {model.robust.name} errors cannot be updated exactly: they need the residuals of the old "
            "rows. Refit on all the rows, or update a fit with classical errors."
        )
    if model.design.recipe and model.design.recipe.learned:
        raise LinealError(
            f"{quote(model.design.formula)} cannot be updated exactly: `center`, `scale` and `poly` depend on all "
            "the rows. Refit, or write fixed constants, as in `I(x - 10)` or `poly(x, 2, raw=True)`."
        )
    rows = model.reopen(data, y, weights, options, fixed=False)
    found = survey(rows, extended=True, earlier=model.tally)
    noise = found.noise
    earlier = dict(zip(model.design.names, model.noise[1:].tolist(), strict=False))
    noise[1:-1] = np.maximum(noise[1:-1], [earlier.get(name, 0.0) for name in found.design.names])
    solution = solve(found.moments, noise, intercept=found.design.intercept)
    return Model(found.design, found.tally, noise, solution, model.weights or rows.weights)
