"""Fit by gradient descent, and continue a run with new rows."""

from __future__ import annotations

import json
import math
from typing import Any, Unpack

import numpy as np

from lineal.data import Rows, SourceOptions, open_rows
from lineal.data.survey import Survey, discover_design, survey
from lineal.data.vectors import as_numbers
from lineal.errors import DataError, LimitError, LinealError, check_choice, count, warn
from lineal.formula import Design, Level
from lineal.model.descent.result import DescentModel, Sums
from lineal.model.least_squares.fit import solve_rows
from lineal.moments import Floats
from lineal.solvers.descent.rates import Schedule
from lineal.solvers.descent.run import Problem, Run
from lineal.solvers.descent.settings import METHODS, Settings, read_rate
from lineal.solvers.descent.spread import Spread, measure
from lineal.solvers.descent.trace import MOST_TRACED, Monitor
from lineal.solvers.least_squares import solve
from lineal.solvers.options import refuse_unknown, whole

MOMENT_COLUMNS = 1000
"""Up to this many columns, one pass forms the moments, and the loss and its gradient then need no rows."""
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
        tol: Stop when an epoch changes the loss by no more than this share of it. None runs every epoch.
        atol: A threshold in the units of the loss, which takes the place of the default `tol`.
        init: "zeros", "random" for `rng.standard_normal(k)`, or coefficients in the original units, intercept first.
        seed: For `rng = numpy.random.default_rng(seed)`, which gives the start and then each epoch's order.
        standardize: Descend on (x - mean) / sd. The coefficients are in the original units either way.
        loss: "mse", with gradient (2/m) X'(X theta - y) over a step's m rows, or "half_sse", with X'(X theta - y).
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
    refuse_unknown(options, SourceOptions, descend)
    if method is None:
        method = "minibatch" if batch_size is not None else "batch" if sampling is None else "sgd"
    rate, schedule = read_rate(learning_rate)
    tol = None if atol is not None and tol == TOL else tol
    settings = Settings(method, batch_size, rate, sampling, max_epochs, tol, atol, standardize, loss, alpha, l1_ratio)
    rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0))
    if isinstance(init, str):
        check_choice("init", init, ("zeros", "random"))
    run = begin(open_rows(formula, data, options, weights, None, intercept), settings, schedule, init, rng)
    if settings.watches and not run.converged:
        warn(run.verdict)
    return run


def begin(
    rows: Rows,
    settings: Settings,
    schedule: Schedule | None,
    init: Any,
    rng: np.random.Generator,
    monitor: Monitor | None = None,
) -> DescentModel:
    """A new run on rows that are open."""
    _check_passes(rows, settings)
    problem, found = _first_pass(rows)
    assert rows.design is not None
    start = _start(init, rows.design, rng)
    outcome = Run(problem, settings, rng, None, monitor)(start, schedule, standardized=isinstance(init, str))
    lost = found.tally.lost_levels(rows.design) if found else {}
    sums = (
        Sums(found.moments, found.noise) if found and (settings.automatic or rows.design.width < MOST_TRACED) else None
    )
    return _result(problem, settings, schedule, rng, outcome, sums, lost, None)


def carry_on(
    run: DescentModel, rows: Rows, settings: Settings, schedule: Schedule | None, monitor: Monitor | None = None
) -> DescentModel:
    """A run continued on rows that are open."""
    _check_passes(rows, settings)
    if settings.automatic and not run.sums:
        problem, found = _by_rows(rows), None
    else:
        problem, found = _first_pass(rows, any_width=run.sums is not None)
    sums = None
    if run.sums and found:
        sums = Sums(run.sums.moments + found.moments, np.maximum(run.sums.noise, found.noise))
        if settings.automatic:
            problem.exact = sums.moments, solve(sums.moments, sums.noise, intercept=run.design.intercept)
    problem.earlier = run.spread
    rng = np.random.default_rng()
    rng.bit_generator.state = json.loads(run.random_state)
    outcome = Run(problem, settings, rng, run.record, monitor)(run.estimate, schedule)
    return _result(problem, settings, schedule, rng, outcome, sums, run.lost_levels, run)


def _check_passes(rows: Rows, settings: Settings) -> None:
    if settings.method != "batch":
        rows.check_rereadable(f"{METHODS[settings.method]} descent (batch descent takes one)")


def _first_pass(rows: Rows, *, any_width: bool = False) -> tuple[Problem, Survey | None]:
    """Summarise the rows by their moments, or by their spread if they are wide and can be read again."""
    most = math.inf if any_width or not _is_rereadable(rows) else MOMENT_COLUMNS
    if rows.in_memory:
        discover_design(rows)
    if rows.least_width > most:
        return _by_rows(rows), None
    if rows.design:
        found, solution = solve_rows(rows)
    else:
        try:
            found = survey(rows, extended=True)
        except LimitError:  # Too many levels for moments, which only reading could show.
            if most == math.inf:
                raise
            return _by_rows(rows), None
        if found.design.width > most:
            return Problem(rows, found.tally.counts, Spread.of(found.moments), None), None
        solution = solve(found.moments, found.noise, intercept=found.design.intercept)
    return Problem(rows, found.tally.counts, Spread.of(found.moments), (found.moments, solution)), found


def _is_rereadable(rows: Rows) -> bool:
    try:
        rows.check_rereadable("descent")
    except DataError:
        return False
    return True


def _by_rows(rows: Rows) -> Problem:
    rows.check_rereadable("descent without the moments of all the rows")
    discover_design(rows)
    spread, counts = measure(rows)
    return Problem(rows, counts, spread, None)


def _start(init: Any, design: Design, rng: np.random.Generator) -> Floats:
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
    return start


def _result(
    problem: Problem,
    settings: Settings,
    schedule: Schedule | None,
    rng: np.random.Generator,
    outcome: tuple[Floats, Floats, str],
    sums: Sums | None,
    lost: dict[str, list[Level]],
    earlier: DescentModel | None,
) -> DescentModel:
    rows = problem.rows
    assert rows.design is not None
    counts = earlier.counts + problem.counts if earlier else problem.counts
    weights = (earlier and earlier.weights) or rows.weights
    state = json.dumps(rng.bit_generator.state)
    run = DescentModel(rows.design, *outcome, settings, state, problem.pooled, sums, counts, weights, lost)
    if settings.learning_rate == "function":
        run.schedule = schedule
    return run
