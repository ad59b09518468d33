"""From rows to the state of a descent, whether it starts there or carries on."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lineal.data import Rows, collect, find_design, summarize
from lineal.data.passes import find_marginals
from lineal.errors import DataError, LimitError
from lineal.formula import Design
from lineal.inference import dependencies
from lineal.kernels import Floats, extend
from lineal.limits import MAX_COLUMNS
from lineal.moments import BlockSource, HeldRows, Marginals, RowCounts, Statistics
from lineal.results.prediction import FittedLine
from lineal.solvers.descent.history import Monitor
from lineal.solvers.descent.run import Descent, DescentProblem
from lineal.solvers.descent.sampler import fits_in_memory
from lineal.solvers.descent.settings import METHODS, DescentSettings, Schedule
from lineal.solvers.least_squares import Solution, solve, solve_statistics

MOMENT_COLUMNS = 1000
"""Up to this many columns, one pass forms the moments, and the loss and its gradient then need no rows."""


@dataclass(eq=False)
class DescentState:
    """Where a run has got to: all that it needs to carry on."""

    fitted: FittedLine
    record: Floats
    stop_reason: str
    settings: DescentSettings
    random_state: str
    """The state of the generator, as JSON."""
    marginals: Marginals
    statistics: Statistics | None
    """Of all the rows so far: for an automatic update to aim at their fit, and for contours."""


class _FirstPass(NamedTuple):
    design: Design
    counts: RowCounts
    marginals: Marginals
    statistics: Statistics | None = None
    solution: Solution | None = None


def run_descent(
    rows: Rows,
    settings: DescentSettings,
    schedule: Schedule | None,
    start: Callable[[Design], tuple[Floats, bool]],
    rng: np.random.Generator,
    monitor: Monitor | None,
    earlier: DescentState | None = None,
) -> DescentState:
    """Descend on these rows. `start` gives the first coefficients, and whether they are for standardised columns."""
    if settings.method != "batch":
        rows.check_rereadable(f"{METHODS[settings.method]} descent (batch descent takes one)")
    if earlier and settings.automatic and not earlier.statistics:
        design, counts, marginals, statistics, solution = _without_moments(rows)
    else:
        design, counts, marginals, statistics, solution = _first_pass(rows, bool(earlier and earlier.statistics))
    exact = (statistics.moments, solution) if statistics and solution else None
    if earlier:
        statistics = earlier.statistics + statistics if earlier.statistics and statistics else None
        solution = solve(statistics.moments, statistics.noise, intercept=design.intercept) if statistics else None
        exact = (statistics.moments, solution) if statistics and solution and settings.automatic else exact
    source = _for_many_passes(rows.coded(design), counts, settings) if settings.sampling or not exact else rows
    problem = DescentProblem(source, design.intercept, counts, marginals, exact, earlier.marginals if earlier else None)
    first, standardized = start(design)
    line, record, reason = Descent(problem, settings, rng, earlier.record if earlier else None, monitor)(
        first, schedule, standardized=standardized
    )
    null = dependencies(solution, statistics) if statistics and solution and not settings.alpha else None
    weights, counts = (
        (earlier and earlier.fitted.weights) or rows.weights,
        earlier.fitted.counts + counts if earlier else counts,
    )
    fitted = FittedLine(design, extend(line), counts, weights, null)
    return DescentState(
        fitted, record, reason, settings, json.dumps(rng.bit_generator.state), problem.pooled, statistics
    )


def _first_pass(rows: Rows, any_width: bool) -> _FirstPass:
    """Reduce the rows to their statistics, or to their marginals if they are wide and can be read again."""
    most = MAX_COLUMNS if any_width or not _is_rereadable(rows) else MOMENT_COLUMNS

    def solved(design: Design, statistics: Statistics) -> _FirstPass:
        own = replace(statistics.pick(design.cells), columns=())
        return _FirstPass(
            design, own.counts, Marginals.of(own.moments), own, solve_statistics(own, intercept=design.intercept)
        )

    try:
        return summarize(rows, solved, most_columns=most)
    except LimitError:
        if most == MAX_COLUMNS:
            raise
    return _without_moments(rows)


def _is_rereadable(rows: Rows) -> bool:
    try:
        rows.check_rereadable("descent")
    except DataError:
        return False
    return True


def _without_moments(rows: Rows) -> _FirstPass:
    rows.check_rereadable("descent without the moments of all the rows")
    design = find_design(rows)
    marginals, counts = find_marginals(rows.coded(design))
    return _FirstPass(design, counts, marginals)


def _for_many_passes(rows: Rows, counts: RowCounts, settings: DescentSettings) -> BlockSource:
    """The rows in memory, unless they are many and in a file, or are dense arrays that passes can read as they are."""
    if settings.sampling:
        held = rows.height is not None or fits_in_memory(
            counts.n_used, len(rows.spec.slots) if rows.spec else rows.least_width
        )
    else:
        held = rows.height is not None and (rows.spec is not None or rows.n_entries is not None)
    return HeldRows(collect(rows, complete=counts.n_used == counts.n_rows)) if held else rows
