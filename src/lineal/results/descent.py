"""The result of gradient descent."""

from __future__ import annotations

import json
import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack

import numpy as np

from lineal.data import Rows, reopen_rows
from lineal.errors import LinealError, count, warn
from lineal.formula import Design
from lineal.inference import ratio, residual_factors, total_squares
from lineal.kernels import Floats, extend, products
from lineal.moments import Marginals, RowCounts
from lineal.output.document import Document, Grid, number
from lineal.output.tables import to_frame
from lineal.results.base import coefficient_rows, data_notes, defined, rows_fact
from lineal.results.descent_run import DescentState, record_width, run_descent
from lineal.results.descent_validation import Opener, ValidationRows, split_validation
from lineal.results.linear import LinearModel
from lineal.results.prediction import FittedLine
from lineal.solvers.descent.history import EPOCH, FIELDS, LOSS, MOST_TRACED, STEP, Monitor
from lineal.solvers.descent.settings import METHODS, DescentSettings, InverseTime, Schedule, read_rate
from lineal.sources import ReadOptions, SourceOptions, rereadable
from lineal.sources.opening import options_for

if TYPE_CHECKING:
    import polars as pl

    from lineal.storage.schema import ModelEntry


class DescentModel(LinearModel):
    """A line that gradient descent found, with the record of how it got there.

    >>> import lineal
    >>> run = lineal.descend([0, 1, 2], [1, 3, 5], learning_rate=0.25, max_epochs=3, tol=None)
    >>> run.stop_reason, run.n_epochs, run.history["x1"].round(2).to_list()
    ('max_epochs', 3, [0.0, 1.0, 1.5, 1.75])
    """

    kind: ClassVar[str] = "descent"

    def __init__(self, state: DescentState, schedule: Schedule | None = None) -> None:
        super().__init__(state.fitted.design, state.fitted.counts, state.fitted.weights)
        self._state, self._fitted, self._schedule = state, state.fitted, schedule

    @property
    def stop_reason(self) -> str:
        """`tol` or `atol` if it converged; `stalled` if the loss settled short of its minimum; `max_epochs`."""
        return self._state.stop_reason

    @property
    def _error_variance(self) -> float:
        return (1 - self.r_squared) * float(
            self._state.marginals.scales(None if self._design.intercept else 0.0)[-1]
        ) ** 2

    @property
    def r_squared(self) -> float:
        """1 - RSS/TSS on all the rows so far, uncentred without an intercept; NaN past 1,000 columns."""
        if (statistics := self._state.statistics) is None:
            return math.nan
        residual = residual_factors(self._fitted.line)
        rss = products(products(residual, statistics.moments.about(np.zeros(statistics.width + 1))), residual)
        return 1 - ratio(max(float(rss[0, 0, 0]), 0.0), total_squares(statistics.moments, self._design.intercept))

    @property
    def converged(self) -> bool:
        """Whether the loss met the threshold, and was then found to be at its minimum."""
        return self.stop_reason in ("tol", "atol")

    @property
    def n_epochs(self) -> int:
        """The number of passes over the rows, those of updates included."""
        return int(self._state.record[-1, EPOCH])

    @property
    def n_steps(self) -> int:
        """The number of steps, those of updates included."""
        return int(self._state.record[-1, STEP])

    @property
    def loss(self) -> float:
        """The last loss: RSS/n + 2 * penalty for "mse", half that for "half_mse", n/2 times it for "half_sse"."""
        return float(self._state.record[-1, LOSS])

    @property
    def validation_loss(self) -> float | None:
        """The last loss on the validation rows, without the penalty; None if the run has none."""
        return float(self._state.record[-1, -1]) if self._state.validation else None

    @property
    def path(self) -> Floats | None:
        """The coefficients in each row of `history`; None if there are too many to have been kept."""
        return self._path(self._state.record)

    def _path(self, record: Floats) -> Floats | None:
        first, size = len(FIELDS) + (not self._design.intercept), self._design.width + 1
        return record[:, first : len(FIELDS) + size].copy() if size <= MOST_TRACED else None

    @cached_property
    def history(self) -> pl.DataFrame:
        """A table of `epoch`, `step`, `loss`, any `validation_loss`, the last step's `rate`, and up to 51 coefficients.

        There is a row for the start, for each of the first 1,024 epochs, for 128 in each doubling after that, and
        for the last. A coefficient whose name is taken gets the suffix `_coef`.
        """
        return self._frame(self._state.record)

    @cached_property
    def step_history(self) -> pl.DataFrame:
        """`history`, with a row too for each of the first 5,000 steps, or 50,000/k for k = 11 to 51 coefficients.

        >>> import lineal
        >>> run = lineal.descend([0, 1, 2], [1, 3, 5], method="sgd", learning_rate=0.1, max_epochs=2, tol=None)
        >>> run.step_history["epoch"].to_list()
        [0, 1, 1, 1, 2, 2, 2]
        """
        return self._frame(self._step_record)

    @cached_property
    def _step_record(self) -> Floats:
        rows = np.vstack([part for part in (self._state.record, self._state.steps) if part is not None])
        return rows[np.unique(rows[:, STEP], return_index=True)[1]]

    def _frame(self, record: Floats) -> pl.DataFrame:
        columns = dict(zip(FIELDS, record.T, strict=False))
        if self._state.validation:
            columns["validation_loss"], columns["rate"] = record[:, -1], columns.pop("rate")
        if (path := self._path(record)) is not None:
            for name, values in zip(self._design.coef_names, path.T, strict=True):
                while name in columns:
                    name += "_coef"
                columns[name] = values
        return to_frame(columns).cast({"epoch": int, "step": int})

    @property
    def verdict(self) -> str:
        """How the run ended, in words."""
        epochs = count(self.n_epochs, "epoch")
        if self.converged:
            return f"Converged in {epochs}, to within `{self.stop_reason}`."
        if self.stop_reason == "stalled":
            return (
                f"Gradient descent did not converge: after {epochs} the loss had almost stopped changing, but was "
                "short of its minimum. Change the learning rate, or use `auto`."
            )
        if not self._state.settings.watches:
            return f"Ran {epochs}, with no test of convergence."
        other = "loosen `tol`" if self._state.settings.automatic else "use the learning rate `auto`"
        return f"Gradient descent did not converge in {epochs}. Raise `max_epochs`, or {other}."

    def update(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        learning_rate: Any = None,
        max_epochs: int | None = None,
        validation: Any = None,
        **options: Unpack[SourceOptions],
    ) -> DescentModel:
        """A new run that carries on from this one with new rows: the same step count, schedule and random stream.

        At an explicit rate it makes one pass over them, or `max_epochs`. Under "auto" it descends to the fit to all
        the rows so far, which past 1,000 columns it can only approximate. The levels stay those of the first rows.
        So do the validation rows, unless `validation` names others, or a fraction of the new rows.

        >>> import lineal
        >>> round(lineal.descend([0, 1], [1.0, 3.5], method="sgd").update([2, 3], [4.5, 7.0]).coef["x1"], 4)
        1.9
        """
        settings, reading = self._state.settings, ReadOptions.of(options, self.update)
        if learning_rate is None:
            learning_rate = self._schedule if settings.learning_rate == "function" else settings.learning_rate
            if learning_rate is None:
                raise LinealError("A model file cannot hold a function. Give this run's `learning_rate` again.")
        rate, schedule = read_rate(learning_rate)
        epochs = max_epochs if max_epochs is not None else settings.max_epochs if schedule is None else 1
        roles, data = self._fitted.roles(y, weights), data if validation is None else rereadable(data)
        rows = reopen_rows(self._design, data, roles, reading if validation is None else options_for(data, reading))
        rows, held = split_validation(validation, rows, data, roles, reading, seed=self.n_steps)
        state = self._carry_on(
            rows, replace(settings, learning_rate=rate, max_epochs=epochs), schedule, None, held
        )._state
        state.settings = replace(state.settings, max_epochs=settings.max_epochs)
        state.fitted = replace(state.fitted, design=_remembering(self._design, reading))
        run = DescentModel(state, schedule)
        if schedule is None and settings.watches and not run.converged:
            warn(run.verdict)
        return run

    def _carry_on(
        self,
        rows: Rows,
        settings: DescentSettings,
        schedule: Schedule | None,
        monitor: Monitor | None = None,
        validation: Opener | None = None,
    ) -> DescentModel:
        rng, start = np.random.default_rng(), self._fitted.line[0]
        rng.bit_generator.state = json.loads(self._state.random_state)
        state = run_descent(rows, settings, schedule, lambda _: (start, False), rng, monitor, validation, self._state)
        return DescentModel(state, schedule)

    def summary(self, *, full: bool = False) -> Document:
        settings, coef = self._state.settings, self.coef
        rows = coefficient_rows(self._design, lambda k: [number(coef[k])], full)
        facts = [
            rows_fact(self._counts, self._weights),
            ("Steps", f"{self.n_steps:,} in {count(self.n_epochs, 'epoch')}{_sampling(settings)}"),
            ("Rate", _rate(settings)),
            *[("Penalty", f"alpha {settings.alpha:g}, l1_ratio {settings.l1_ratio:g}")] * (settings.alpha > 0),
            ("Loss", f"{number(self.loss, 8)} ({settings.loss})"),
            *self._validation_facts(),
        ]
        title = f"{METHODS[settings.method].capitalize()} gradient descent: {self._design.formula}"
        return Document(title, [Grid(["term", "coef"], rows)], facts, self._notes(full))

    def _validation_facts(self) -> list[tuple[str, str]]:
        record, held = self._state.record, self._state.validation
        if held is None:
            return []
        if math.isnan(record[-1, -1]):
            return [("Validation loss", "unknown: for data this wide, `update` needs `validation` again")]
        best, last = record[np.nanargmin(record[:, -1])], number(record[-1, -1], 8)
        text = f"{last} on {count(held.n_obs, 'row')}{', without the penalty' * (self._state.settings.alpha > 0)}"
        if (lowest := number(best[-1], 8)) != last:
            text += f"; lowest at epoch {best[EPOCH]:,.0f}, {lowest}"
        return [("Validation loss", text)]

    def _notes(self, full: bool) -> list[str]:
        notes, held = [self.verdict, *data_notes(self._design, self._counts, full)], self._state.validation
        if self._counts.n_held_out:
            notes.append(f"Held out {count(self._counts.n_held_out, 'row')} for validation.")
        if held and held.n_unseen:
            notes.append(f"The validation loss leaves out {count(held.n_unseen, 'row')} with a level new to the fit.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        results = {name: getattr(self, name) for name in ("converged", "stop_reason", "n_epochs", "n_steps", "loss")}
        if held := self._state.validation:
            loss = defined(self._state.record[-1, -1])
            results |= {"validation_loss": loss, "n_validation": held.n_obs, "n_validation_unseen": held.n_unseen}
        asked = ("method", "batch_size", "sampling", "standardize", "alpha", "l1_ratio")
        return super().to_dict() | results | {name: getattr(self._state.settings, name) for name in asked}

    def _entry(self) -> ModelEntry:
        from lineal.storage import convert, schema

        state, rate = self._state, self._state.settings.learning_rate
        settings = {name: getattr(state.settings, name) for name in schema.SettingsEntry.__struct_fields__}
        settings["learning_rate"] = (rate.t0, rate.t1) if isinstance(rate, InverseTime) else rate
        held, sums = state.validation, state.validation and state.validation.statistics
        held_sums = convert.write_statistics(sums, self._design) if sums else None
        return schema.DescentEntry(
            **convert.write_common(self._design, self._counts, self._weights),
            line=convert.write_array(self._fitted.line[0]),
            history=convert.write_array(state.record),
            stop_reason=state.stop_reason,
            settings=schema.SettingsEntry(**settings),
            random_state=state.random_state,
            weight=state.marginals.weight,
            mean=convert.write_array(state.marginals.mean),
            variance=convert.write_array(state.marginals.variance),
            statistics=convert.write_statistics(state.statistics, self._design) if state.statistics else None,
            dependencies=convert.write_dependencies(self._fitted.dependencies),
            steps=None if state.steps is None else convert.write_array(state.steps),
            validation=schema.HeldOutEntry(held.n_obs, held.n_unseen, held_sums) if held else None,
        )

    @classmethod
    def _read(cls, entry: Any) -> Self:
        from lineal.storage import convert

        design, counts, weights = convert.read_common(entry)
        size = design.width + 1
        stored = {name: getattr(entry.settings, name) for name in entry.settings.__struct_fields__}
        if isinstance(rate := stored["learning_rate"], tuple):
            stored["learning_rate"] = InverseTime(*rate)
        line, mean, variance = (convert.read_array(one, size) for one in (entry.line, entry.mean, entry.variance))
        width = record_width(design, bool(entry.validation))
        record, steps = (one and convert.read_array(one, None, width) for one in (entry.history, entry.steps))
        if not all(len(rows) and np.isfinite(rows[:, :LOSS]).all() for rows in (record, steps) if rows is not None):
            raise ValueError("the history is not a record of epochs")
        np.random.PCG64().state = json.loads(entry.random_state)
        null = convert.read_dependencies(entry.dependencies, design)
        fitted = FittedLine(design, extend(line), counts, weights, null)
        marginals = Marginals(counts.n_used, entry.weight, mean, variance)
        statistics = entry.statistics and convert.read_statistics(entry.statistics, design, counts)
        if held := entry.validation:
            sums = held.statistics and convert.read_statistics(held.statistics, design, RowCounts(held.n_obs))
            held = ValidationRows(held.n_obs, held.n_unseen, sums)
        progress = record, entry.stop_reason, DescentSettings(**stored), entry.random_state
        return cls(DescentState(fitted, *progress, marginals, statistics, steps, held))


def _remembering(design: Design, reading: ReadOptions) -> Design:
    """The design, with the missing-value codes, letter case and date order that an update gave."""
    if not (reading.na or (design.spec and (reading.letter_case or reading.date_order or reading.first_year))):
        return design
    spec = design.by_name
    na, letter_case = tuple(dict.fromkeys([*spec.na, *reading.na])), reading.letter_case or spec.letter_case
    variables = tuple(
        replace(one, date_order=one.date_order or reading.date_order, first_year=one.first_year or reading.first_year)
        if one.kind == "date"
        else one
        for one in spec.variables
    )
    levels = design.levels or ((),) * len(spec.operands)
    return replace(design, spec=replace(spec, variables=variables, na=na, letter_case=letter_case), levels=levels)


def _sampling(settings: DescentSettings) -> str:
    ways = {"shuffle": "reshuffled each epoch", "replacement": "drawn with replacement", "sequential": "in order"}
    return f", of {count(settings.batch_size or 1, 'row')} each, {ways[settings.sampling]}" if settings.sampling else ""


def _rate(settings: DescentSettings) -> str:
    rate = settings.learning_rate
    if isinstance(rate, InverseTime):
        text = f"{rate.t0:g} / (t + {rate.t1:g})"
    else:
        text = "a function of the step" if rate == "function" else rate if isinstance(rate, str) else f"{rate:g}"
    return text + ", on standardised columns" * settings.standardize
