"""The result of gradient descent."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np

from lineal.data import RowCounts, SourceOptions, reopen_rows
from lineal.data.rows import WEIGHTS
from lineal.errors import DataError, LinealError, count, warn
from lineal.formula import Level
from lineal.model.linear import LinearModel
from lineal.model.summary import coefficient_rows, data_notes, rows_fact
from lineal.moments import Floats, Moments
from lineal.moments.extended import extend
from lineal.render.document import Document, Grid, number
from lineal.solvers.descent.rates import InverseTime
from lineal.solvers.descent.settings import METHODS, Settings, read_rate
from lineal.solvers.descent.spread import Spread
from lineal.solvers.descent.trace import EPOCH, FIELDS, LOSS, MOST_TRACED, STEP

if TYPE_CHECKING:
    import polars as pl


@dataclass(eq=False)
class Sums:
    """What a run keeps of its rows: for an automatic update to aim at the fit to all of them, and for contours."""

    moments: Moments
    noise: Floats


@dataclass(eq=False, repr=False)
class DescentModel(LinearModel):
    """A line that gradient descent found, with the record of how it got there.

    >>> import lineal
    >>> run = lineal.descend([0, 1, 2], [1, 3, 5], learning_rate=0.25, max_epochs=3, tol=None)
    >>> run.stop_reason, run.n_epochs, run.history["x1"].round(2).to_list()
    ('max_epochs', 3, [0.0, 1.0, 1.5, 1.75])
    """

    kind: ClassVar[str] = "descent"

    estimate: Floats
    """The coefficients of [1, X]."""
    record: Floats
    stop_reason: str
    """`tol` or `atol` if it converged; `stalled` if the loss stopped changing short of its minimum; `max_epochs`."""
    settings: Settings
    random_state: str
    """The state of the generator, as JSON."""
    spread: Spread
    sums: Sums | None
    counts: RowCounts
    weights: str | None
    lost_levels: dict[str, list[Level]]

    @cached_property
    def line(self) -> Floats:
        return extend(self.estimate)

    @cached_property
    def schedule(self) -> Any:
        """The `learning_rate` that an update continues with."""
        if self.settings.learning_rate == "function":
            raise LinealError("A model file cannot hold a function. Give this run's `learning_rate` again.")
        return self.settings.learning_rate

    @property
    def converged(self) -> bool:
        """Whether the loss met the threshold, and was then found to be at its minimum."""
        return self.stop_reason in ("tol", "atol")

    @property
    def n_epochs(self) -> int:
        """The number of passes over the rows, those of updates included."""
        return int(self.record[-1, EPOCH])

    @property
    def n_steps(self) -> int:
        """The number of steps, those of updates included."""
        return int(self.record[-1, STEP])

    @property
    def n_obs(self) -> int:
        """The number of rows used, those of updates included."""
        return self.spread.n_obs

    @property
    def loss(self) -> float:
        """The last loss: RSS/n + 2 * penalty for "mse", and RSS/2 + n * penalty for "half_sse"."""
        return float(self.record[-1, LOSS])

    @property
    def path(self) -> Floats | None:
        """The coefficients in each row of `history`; None if there are too many to have been kept."""
        traced = self.record.shape[1] > len(FIELDS)
        return self.record[:, len(FIELDS) + (not self.design.intercept) :].copy() if traced else None

    @cached_property
    def history(self) -> pl.DataFrame:
        """`epoch`, `step`, `loss`, the last step's `rate`, and the coefficients if there are at most 50 slopes.

        There is a row for the start, for each of the first 1,024 epochs, for 128 in each doubling after that, and
        for the last. A coefficient whose name is taken gets the suffix `_coef`.
        """
        import polars as pl

        columns = dict(zip(FIELDS, self.record.T, strict=False))
        if (path := self.path) is not None:
            for name, values in zip(self.design.coef_names, path.T, strict=True):
                while name in columns:
                    name += "_coef"
                columns[name] = values
        return pl.DataFrame(columns).cast({"epoch": pl.Int64, "step": pl.Int64})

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
        if not self.settings.watches:
            return f"Ran {epochs}, with no test of convergence."
        other = "loosen `tol`" if self.settings.automatic else "use the learning rate `auto`"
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
        from lineal.model.descent.fit import carry_on

        if weights is None and self.weights == WEIGHTS:
            raise DataError("The run was fitted with a vector of weights. Give `weights` for these rows too.")
        weights = self.weights if weights is None else weights
        rows = reopen_rows(self.design, data, y, options, has_response=True, weights=weights)
        rate, schedule = read_rate(self.schedule if learning_rate is None else learning_rate)
        epochs = max_epochs if max_epochs is not None else self.settings.max_epochs if schedule is None else 1
        run = carry_on(self, rows, replace(self.settings, learning_rate=rate, max_epochs=epochs), schedule)
        run.settings.max_epochs = self.settings.max_epochs
        if schedule is None and run.settings.watches and not run.converged:
            warn(run.verdict)
        return run

    def summary(self, *, full: bool = False) -> Document:
        settings, coef = self.settings, self.coef
        rows = coefficient_rows(self.design, lambda k: [number(coef[k])], full)
        facts = [
            rows_fact(self.counts, self.weights),
            ("Steps", f"{self.n_steps:,} in {count(self.n_epochs, 'epoch')}{_sampling(settings)}"),
            ("Rate", _rate(settings)),
            *[("Penalty", f"alpha {settings.alpha:g}, l1_ratio {settings.l1_ratio:g}")] * (settings.alpha > 0),
            ("Loss", f"{number(self.loss, 8)} ({settings.loss})"),
        ]
        title = f"{METHODS[settings.method].capitalize()} gradient descent: {self.design.formula}"
        notes = [self.verdict, *data_notes(self.design, self.counts, self.lost_levels, full)]
        return Document(title, [Grid(["term", "coef"], rows)], facts, notes)

    def to_dict(self) -> dict[str, Any]:
        results = ("converged", "stop_reason", "n_epochs", "n_steps", "loss", "n_obs")
        asked = ("method", "batch_size", "sampling", "standardize", "alpha", "l1_ratio")
        return {
            "formula": self.design.formula,
            "coef": self.coef.to_dict(),
            **{name: getattr(self, name) for name in results},
            **{name: getattr(self.settings, name) for name in asked},
        }

    def check(self) -> None:
        super().check()
        size, spread = self.design.width + 1, self.spread
        found = [self.estimate.shape, spread.mean.shape, spread.variance.shape, self.record.shape[1:]]
        wanted: list[tuple[int, ...]] = [(size,), (size,), (size,), (len(FIELDS) + size * (size <= MOST_TRACED),)]
        if self.sums:
            found += [self.sums.moments.shift.shape, self.sums.moments.gram.shape, self.sums.noise.shape]
            wanted += [(size,), (2, size + 1, size + 1), (size + 1,)]
        if found != wanted or not (spread.n_obs > 0 and spread.weight > 0 and len(self.record)):
            raise ValueError("the stored sums or history do not match the columns")
        if self.stop_reason not in ("tol", "atol", "stalled", "max_epochs"):
            raise ValueError("the reason for stopping is unknown")
        np.random.PCG64().state = json.loads(self.random_state)


def _sampling(settings: Settings) -> str:
    ways = {"shuffle": "reshuffled each epoch", "replacement": "drawn with replacement", "sequential": "in order"}
    return f", of {count(settings.batch_size or 1, 'row')} each, {ways[settings.sampling]}" if settings.sampling else ""


def _rate(settings: Settings) -> str:
    rate = settings.learning_rate
    if isinstance(rate, InverseTime):
        text = f"{rate.t0:g} / (t + {rate.t1:g})"
    else:
        text = "a function of the step" if rate == "function" else rate if isinstance(rate, str) else f"{rate:g}"
    return text + ", on standardised columns" * settings.standardize
