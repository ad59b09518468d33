"""Fit by gradient descent."""

from __future__ import annotations

from functools import partial
from typing import Any, Unpack

import numpy as np

from lineal.data import Roles, Rows, open_rows
from lineal.data.arrays import as_numbers
from lineal.data.folds import read_seed
from lineal.errors import LinealError, count, warn
from lineal.formula import Design
from lineal.kernels import Floats
from lineal.options import check_choice
from lineal.results.descent import DescentModel
from lineal.results.descent_run import run_descent
from lineal.results.descent_validation import Opener, split_validation
from lineal.solvers.descent.history import Monitor
from lineal.solvers.descent.settings import DescentSettings, Schedule, read_rate
from lineal.sources import ReadOptions, SourceOptions, rereadable
from lineal.sources.opening import options_for

TOL = 1e-8


def descend(
    formula: Any,
    data: Any = None,
    *,
    method: str | None = None,
    batch_size: int | None = None,
    learning_rate: Schedule | str = "auto",
    sampling: str | None = None,
    max_epochs: int = 1000,
    tol: float | None = TOL,
    atol: float | None = None,
    init: Any = "zeros",
    seed: int | None = 0,
    standardize: bool = True,
    loss: str = "mse",
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    validation: Any = None,
    weights: Any = None,
    intercept: bool | None = None,
    **options: Unpack[SourceOptions],
) -> DescentModel:
    """Fit y = b0 + b1 x1 + ... + bk xk by repeating theta <- theta - rate * gradient.

    It takes `(formula, data)` or `(X, y)`, as `lineal.fit` does. The minimum is that of
    RSS/(2n) + alpha * (l1_ratio * |b|_1 + (1 - l1_ratio)/2 * |b|^2), over the standardised slopes b.

    Args:
        method: "batch" takes each gradient over all rows, "sgd" over one, and "minibatch" over `batch_size` (32).
            By default it is "minibatch" if `batch_size` is given, "sgd" if only `sampling` is, and otherwise "batch".
        learning_rate: A number, an `InverseTime`, or a function of the step t = 0, 1, ... gives the textbook step and
            nothing else. "auto" takes the rate from the curvature, and adds momentum and variance reduction.
        sampling: Each epoch visits the rows `rng.permutation(n)` for "shuffle" (the default),
            `rng.integers(n, size=n)` for "replacement", or `range(n)` for "sequential".
        max_epochs: The most passes over the rows.
        tol: Stop when an epoch changes the loss by no more than this share of it. None runs every epoch.
        atol: A threshold in the units of the loss, which takes the place of the default `tol`.
        init: "zeros", "random" for `rng.standard_normal(k)`, or coefficients in the original units, intercept first.
        seed: For `rng = numpy.random.default_rng(seed)`, which gives the start and then each epoch's order.
        standardize: Descend on (x - mean) / sd. The coefficients are in the original units either way.
        loss: "mse", with gradient (2/m) X'(X theta - y) over a step's m rows; "half_mse", which is RSS/(2n), with
            half of that; or "half_sse", with X'(X theta - y).
        alpha, l1_ratio: The strength of the penalty, and the share of it that is the lasso's.
        validation: Rows whose loss is recorded beside the training loss: a table, a path, `(X, y)` or
            `(X, y, weights)`; or the fraction of the data to hold out, which `seed` picks.
        weights, intercept, options: As for `lineal.fit`.

    A run that was asked to converge and did not gives a warning. One that diverges raises `DivergenceError`.

    >>> data = {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]}
    >>> run = descend("y ~ x", data)
    >>> run.converged, round(run.coef["x"], 6)
    (True, 1.9)
    >>> step = descend("y ~ x", data, learning_rate=0.1, standardize=False, max_epochs=1, tol=None)
    >>> np.round(step.coef, 6).tolist()
    [0.8, 1.675]
    """
    reading = ReadOptions.of(options, descend)
    if method is None:
        method = "minibatch" if batch_size is not None else "batch" if sampling is None else "sgd"
    rate, schedule = read_rate(learning_rate)
    tol = None if atol is not None and tol == TOL else tol
    settings = DescentSettings(
        method, batch_size, rate, sampling, max_epochs, tol, atol, standardize, loss, alpha, l1_ratio
    )
    seed = read_seed(seed)
    if isinstance(init, str):
        check_choice("init", init, ("zeros", "random"))
    if validation is not None:
        formula, data = (formula, rereadable(data)) if isinstance(formula, str) else (rereadable(formula), data)
    source, y = (data, None) if isinstance(formula, str) else (formula, data)
    rows = open_rows(formula, data, reading if validation is None else options_for(source, reading), weights, intercept)
    rows, held = split_validation(validation, rows, source, Roles(y, True, weights), reading, seed)
    run = begin(rows, settings, schedule, init, np.random.default_rng(seed), validation=held)
    if settings.watches and not run.converged:
        warn(run.verdict)
    return run


def begin(
    rows: Rows,
    settings: DescentSettings,
    schedule: Schedule | None,
    init: Any,
    rng: np.random.Generator,
    monitor: Monitor | None = None,
    validation: Opener | None = None,
) -> DescentModel:
    """A new run on rows that are open."""
    state = run_descent(rows, settings, schedule, partial(_start, init, rng), rng, monitor, validation)
    return DescentModel(state, schedule)


def _start(init: Any, rng: np.random.Generator, design: Design) -> tuple[Floats, bool]:
    """The first coefficients of [1, X], and whether they are those of the standardised columns."""
    size, start = design.width + design.intercept, np.zeros(design.width + 1)
    if isinstance(init, str):
        values = rng.standard_normal(size) if init == "random" else np.zeros(size)
    else:
        values = as_numbers("init", init)
        if values.shape not in ((size,), (size, 1)) or not np.isfinite(values).all():
            raise LinealError(
                f"`init` must be {count(size, 'finite number')}, one for each coefficient"
                f"{', intercept first' * design.intercept}; or `zeros` or `random`."
            )
    start[len(start) - size :] = values.ravel()
    return start, isinstance(init, str)
