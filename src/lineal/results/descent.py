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
from lineal.inference import ratio, residual_factors, total_squares
from lineal.kernels import Floats, extend, products
from lineal.moments import Marginals
from lineal.output.document import Document, Grid, number
from lineal.output.tables import to_frame
from lineal.results.base import coefficient_rows, data_notes, rows_fact
from lineal.results.descent_run import DescentState, run_descent
from lineal.results.linear import LinearModel
from lineal.results.prediction import FittedLine
from lineal.solvers.descent.history import EPOCH, FIELDS, LOSS, MOST_TRACED, STEP, Monitor
from lineal.solvers.descent.settings import METHODS, DescentSettings, InverseTime, Schedule, read_rate
from lineal.sources import ReadOptions, SourceOptions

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
        """The last loss: RSS/n + 2 * penalty for "mse", and RSS/2 + n * penalty for "half_sse"."""
        return float(self._state.record[-1, LOSS])

    @property
    def path(self) -> Floats | None:
        """The coefficients in each row of `history`; None if there are too many to have been kept."""
        traced = self._state.record.shape[1] > len(FIELDS)
        return self._state.record[:, len(FIELDS) + (not self._design.intercept) :].copy() if traced else None

    @cached_property
    def history(self) -> pl.DataFrame:
        """`epoch`, `step`, `loss`, the last step's `rate`, and the coefficients if there are at most 50 slopes.

        There is a row for the start, for each of the first 1,024 epochs, for 128 in each doubling after that, and
        for the last. A coefficient whose name is taken gets the suffix `_coef`.
        """
        columns = dict(zip(FIELDS, self._state.record.T, strict=False))
        if (path := self.path) is not None:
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
        **options: Unpack[SourceOptions],
    ) -> DescentModel:
        """A new run that carries on from this one with new rows: the same step count, schedule and random stream.

        At an explicit rate it makes one pass over them, or `max_epochs`. Under "auto" it descends to the fit to all
        the rows so far, which past 1,000 columns it can only approximate. The levels stay those of the first rows.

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
        rows = reopen_rows(self._design, data, self._fitted.roles(y, weights), reading)
        run = self._carry_on(rows, replace(settings, learning_rate=rate, max_epochs=epochs), schedule)
        run._state.settings = replace(run._state.settings, max_epochs=settings.max_epochs)
        if schedule is None and settings.watches and not run.converged:
            warn(run.verdict)
        return run

    def _carry_on(
        self, rows: Rows, settings: DescentSettings, schedule: Schedule | None, monitor: Monitor | None = None
    ) -> DescentModel:
        rng, start = np.random.default_rng(), self._fitted.line[0]
        rng.bit_generator.state = json.loads(self._state.random_state)
        state = run_descent(rows, settings, schedule, lambda _: (start, False), rng, monitor, self._state)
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
        ]
        title = f"{METHODS[settings.method].capitalize()} gradient descent: {self._design.formula}"
        return Document(title, [Grid(["term", "coef"], rows)], facts, self._notes(full))

    def _notes(self, full: bool) -> list[str]:
        return [self.verdict, *data_notes(self._design, self._counts, full)]

    def to_dict(self) -> dict[str, Any]:
        results = {name: getattr(self, name) for name in ("converged", "stop_reason", "n_epochs", "n_steps", "loss")}
        asked = ("method", "batch_size", "sampling", "standardize", "alpha", "l1_ratio")
        return super().to_dict() | results | {name: getattr(self._state.settings, name) for name in asked}

    def _entry(self) -> ModelEntry:
        from lineal.storage import convert, schema

        state, rate = self._state, self._state.settings.learning_rate
        settings = {name: getattr(state.settings, name) for name in schema.SettingsEntry.__struct_fields__}
        settings["learning_rate"] = (rate.t0, rate.t1) if isinstance(rate, InverseTime) else rate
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
        record = convert.read_array(entry.history, None, len(FIELDS) + size * (size <= MOST_TRACED))
        if not (len(record) and np.isfinite(record[:, :LOSS]).all()):
            raise ValueError("the history is not a record of epochs")
        np.random.PCG64().state = json.loads(entry.random_state)
        null = convert.read_dependencies(entry.dependencies, design)
        fitted = FittedLine(design, extend(line), counts, weights, null)
        marginals = Marginals(counts.n_used, entry.weight, mean, variance)
        statistics = entry.statistics and convert.read_statistics(entry.statistics, design, counts)
        settings = DescentSettings(**stored)
        return cls(DescentState(fitted, record, entry.stop_reason, settings, entry.random_state, marginals, statistics))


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
