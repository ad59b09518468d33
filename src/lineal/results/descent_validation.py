"""Rows that a descent is judged on and never steps on."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from lineal.data import Roles, Rows, reopen_rows, summarize
from lineal.data.holdout import SplitRows
from lineal.data.passes import find_marginals
from lineal.errors import DataError, LimitError, LinealError, quote
from lineal.formula import Design
from lineal.moments import Statistics
from lineal.options import is_number
from lineal.solvers.descent.history import Losses
from lineal.solvers.descent.objective import FromMoments, FromRows, Objective
from lineal.solvers.descent.scaling import Penalty, Scaling
from lineal.solvers.descent.settings import DescentSettings
from lineal.solvers.least_squares import solve, solve_statistics
from lineal.sources import ReadOptions
from lineal.sources.interop import is_path, shuffles, unpaired
from lineal.sources.opening import options_for
from lineal.sources.options import DEFAULTS, FILE_OPTIONS

Opener: TypeAlias = Callable[[Design], Rows]
"""Opens the validation rows, once the training rows have settled the design."""


@dataclass(eq=False)
class ValidationRows:
    """What a run keeps of its validation rows."""

    n_obs: int
    n_unseen: int
    """Further rows, left out as they have a level that the training rows do not."""
    statistics: Statistics | None
    """None for wide data, whose loss takes a pass over the rows."""

    def losses(self, settings: DescentSettings) -> Losses | None:
        """The loss on these rows without the penalty, if the statistics give it."""
        if self.statistics is None:
            return None
        moments = self.statistics.moments
        solution = solve(moments, self.statistics.noise, intercept=True)
        return _in_units(FromMoments(moments, solution, *_plain(moments.width)), settings.gain(moments.weight))


def split_validation(
    validation: Any, rows: Rows, data: Any, roles: Roles, reading: ReadOptions, seed: int
) -> tuple[Rows, Opener | None]:
    """The rows to train on, and those that the option names. `rows` were opened from `data` with these roles."""
    if validation is None:
        return rows, None
    if not np.isscalar(validation) or isinstance(validation, str):
        return rows, partial(_open_other, validation, data, roles.weights, reading)
    if not (is_number(fraction := np.asarray(validation).item()) and 0.001 <= fraction <= 0.999):
        raise LinealError(
            f"`validation` must be a table, a path, `(X, y)` or a share from 0.001 to 0.999, not {quote(validation)}."
        )
    if shuffles(data):
        raise unpaired("validation")

    def held(design: Design) -> Rows:
        return SplitRows(reopen_rows(design, data, roles, reading, unseen_is_missing=True), fraction, seed, held=True)

    return SplitRows(rows, fraction, seed, held=False), held


def _open_other(validation: Any, data: Any, weights: Any, reading: ReadOptions, design: Design) -> Rows:
    """Options that say how a source is written carry over only to another of its kind."""
    y, weights = None, weights if isinstance(weights, str) else None
    if isinstance(validation, tuple) and not is_path(validation):
        if len(validation) not in (2, 3):
            raise LinealError("A tuple must be `(X, y)` or `(X, y, weights)`.")
        validation, y, weights = (*validation, weights)[:3]
    own = ["last_line"] if _kind(validation) == _kind(data) else [*FILE_OPTIONS, "scheduler"]
    defaults = {name: getattr(DEFAULTS, name) for name in own if name != "storage_options"}
    reading = options_for(validation, replace(reading, **defaults))
    return reopen_rows(design, validation, Roles(y, True, weights, as_fitted=True), reading, unseen_is_missing=True)


def _kind(data: Any) -> object:
    if not is_path(data):
        return type(data)
    from lineal.sources.files.paths import format_of

    return format_of(os.fspath(data[0] if isinstance(data, list | tuple) else data))


def read_validation(
    opener: Opener, design: Design, settings: DescentSettings, most_columns: int
) -> tuple[ValidationRows, Losses | None]:
    """Reduce the rows to their statistics, unless they are wide and can be read again."""
    try:
        rows = opener(design)
        with suppress(LimitError):
            statistics = summarize(rows, _checked, most_columns=most_columns)
            found = ValidationRows(statistics.counts.n_used, statistics.counts.n_unseen, statistics)
            return found, found.losses(settings)
        rows.check_rereadable(f"a loss on over {most_columns:,} columns")
        marginals, counts = find_marginals(rows)
    except LinealError as error:
        raise DataError(f"In `validation`: {error}") from error
    objective = FromRows(rows, counts.n_used == counts.n_rows, marginals, marginals.weight, *_plain(design.width + 1))
    return ValidationRows(counts.n_used, counts.n_unseen, None), _in_units(objective, settings.gain(marginals.weight))


def _checked(design: Design, statistics: Statistics) -> Statistics:
    own = replace(design.own(statistics), columns=())
    solve_statistics(own, intercept=True)
    return own


def _plain(size: int) -> tuple[Scaling, Penalty]:
    return Scaling(np.zeros(size), np.ones(size)), Penalty(np.zeros(size), np.zeros(size))


def _in_units(objective: Objective, gain: float) -> Losses:
    return lambda lines: gain * objective.losses(lines)
