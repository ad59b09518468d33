"""From rows to the state of a descent, whether it starts there or carries on."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from lineal.data import Rows, collect, find_design, summarize
from lineal.data.passes import find_marginals
from lineal.errors import LimitError
from lineal.formula import Design
from lineal.inference import Dependencies, dependencies
from lineal.kernels import Floats, extend
from lineal.limits import MAX_SPARSE_INFERENCE
from lineal.moments import BlockSource, HeldRows, Marginals, RowCounts, Statistics
from lineal.results.descent_validation import Opener, ValidationRows, read_validation
from lineal.results.prediction import FittedLine
from lineal.solvers.descent.history import FIELDS, MOST_TRACED, Losses, Monitor, Watchers
from lineal.solvers.descent.objective import null_vector
from lineal.solvers.descent.run import Descent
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
    steps: Floats | None = None
    """Rows like those of the record, for each of the first stochastic steps."""
    validation: ValidationRows | None = None


def run_descent(
    rows: Rows,
    settings: DescentSettings,
    schedule: Schedule | None,
    start: Callable[[Design], tuple[Floats, bool]],
    rng: np.random.Generator,
    monitor: Monitor | None,
    validation: Opener | None,
    earlier: DescentState | None = None,
) -> DescentState:
    """Descend on these rows. `start` gives the first coefficients, and whether they are for standardised columns."""
    if settings.method != "batch":
        rows.check_rereadable(f"{METHODS[settings.method]} descent (batch descent takes one)")
    design, own, solution = _first_pass(rows, settings, earlier)
    coded = rows.coded(design).with_own_indices()
    marginals, counts = (Marginals.of(own.moments), own.counts) if own else find_marginals(coded)
    exact, statistics = (own.moments, solution) if own and solution else None, own
    if earlier:
        statistics = earlier.statistics + own if earlier.statistics and own else None
        solution = solve(statistics.moments, statistics.noise, intercept=design.intercept) if statistics else None
        exact = (statistics.moments, solution) if statistics and solution and settings.automatic else exact
    source = _for_many_passes(coded, counts, settings) if settings.sampling or not exact else rows
    held, losses = _validation(validation, design, settings, earlier)
    before, record = (
        (earlier.marginals, _widened(earlier.record, record_width(design, bool(held)))) if earlier else (None, None)
    )
    descent = Descent(source, design.intercept, counts.n_used == counts.n_rows, marginals, exact, before, settings)
    line, record, steps, reason = descent.run(*start(design), schedule, rng, record, Watchers(monitor, losses))
    if earlier and earlier.steps is not None:
        steps = np.vstack([_widened(part, record.shape[1]) for part in (earlier.steps, steps) if part is not None])
    fitted = FittedLine(design, extend(line), counts, rows.weights)
    if earlier:
        fitted.counts, fitted.weights = earlier.fitted.counts + counts, earlier.fitted.weights or rows.weights
    if not settings.alpha:
        if statistics and solution:
            fitted.dependencies = dependencies(solution, statistics)
        elif earlier and _can_predict(earlier.fitted, rows):
            fitted.dependencies = earlier.fitted.dependencies
        else:
            fitted.dependencies = dependencies_of_rows(design, None if earlier else source, descent.pooled)
    random_state = json.dumps(rng.bit_generator.state)
    return DescentState(fitted, record, reason, settings, random_state, descent.pooled, statistics, steps, held)


def record_width(design: Design, validated: bool) -> int:
    """The number of columns in a record."""
    return len(FIELDS) + (design.width + 1) * (design.width < MOST_TRACED) + validated


def _widened(record: Floats, width: int) -> Floats:
    """A record from before the run had validation rows has NaN for their loss."""
    return record if record.shape[1] == width else np.column_stack([record, np.full(len(record), np.nan)])


def _validation(
    opener: Opener | None, design: Design, settings: DescentSettings, earlier: DescentState | None
) -> tuple[ValidationRows | None, Losses | None]:
    """The rows that were given, or else the earlier ones. Wide ones are gone, and their loss is then unknown."""
    if opener:
        return read_validation(opener, design, settings, MOMENT_COLUMNS)
    if earlier and earlier.validation:
        return earlier.validation, earlier.validation.losses(settings) or (lambda lines: np.full(len(lines), np.nan))
    return None, None


def dependencies_of_rows(design: Design, rows: BlockSource | None, marginals: Marginals) -> Dependencies | None:
    """Those of a design too wide for moments: its constant columns, and given the rows, its empty cells."""
    spec = design.spec
    if spec is None and design.width > MAX_SPARSE_INFERENCE:  # Nor does `fit` alias any there.
        return None
    crossed = spec and any(len(term) > 1 and spec.factors.keys() & term for term in spec.terms)
    null = null_vector(rows if crossed else None, marginals, design.intercept)
    return None if null is None else Dependencies(extend(null[None]), np.array([1e-6]))


def _can_predict(fitted: FittedLine, rows: Rows) -> bool:
    """Whether a fit has dependencies, and these rows keep to them."""
    predict = fitted.predictor().predict
    return bool(fitted.dependencies) and not rows.map_merge(lambda block: predict(block)[1].not_estimable)


def _first_pass(
    rows: Rows, settings: DescentSettings, earlier: DescentState | None
) -> tuple[Design, Statistics | None, Solution | None]:
    """Reduce the rows to their statistics and solve those, unless they are wide and can be read again."""

    def solved(design: Design, statistics: Statistics) -> tuple[Design, Statistics, Solution]:
        own = replace(design.own(statistics), columns=())
        return design, own, solve_statistics(own, intercept=design.intercept)

    if not (earlier and settings.automatic and not earlier.statistics):
        if (earlier and earlier.statistics) or not rows.is_rereadable():
            return summarize(rows, solved)
        with suppress(LimitError):
            return summarize(rows, solved, most_columns=MOMENT_COLUMNS)
    rows.check_rereadable("descent without the moments of all the rows")
    return find_design(rows), None, None


def _for_many_passes(rows: Rows, counts: RowCounts, settings: DescentSettings) -> BlockSource:
    """The rows in memory, unless they are many and in a file, or are dense arrays that passes can read as they are."""
    if settings.sampling:
        slots = len(rows.spec.slots) if rows.spec else rows.least_width
        held = rows.height is not None or fits_in_memory(counts.n_used, slots)
    else:
        held = rows.height is not None and (rows.spec is not None or rows.n_entries is not None)
    return HeldRows(collect(rows, complete=counts.n_used == counts.n_rows)) if held else rows
