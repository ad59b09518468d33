"""The record of a run, in bounded memory, and the rule that ends it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lineal.kernels import Floats, Ints, jitable
from lineal.kernels.threads import one_blas_thread
from lineal.solvers.descent.scaling import Scaling

FIELDS = ("epoch", "step", "loss", "rate")
EPOCH, STEP, LOSS, RATE = range(4)
MOST_TRACED = 51
"""The longest line, the constant's place included, that the record holds for each epoch."""

Monitor: TypeAlias = Callable[[int, float, Floats], bool]
"""Is shown each epoch's number, loss and coefficients of [1, X], and says whether to end the run there."""
Losses: TypeAlias = Callable[[Floats], Floats]
"""Gives the loss at each row of coefficients."""

_MOST_STEPS, _MOST_STEP_CELLS = 5000, 50_000
"""How many of the first steps are recorded one by one, and how many coefficients they may have in all."""
_KEPT = np.concatenate([np.arange(1024), *(np.arange(128, 256) << k for k in range(3, 45))])
"""Every early epoch, where most happens, and then 128 for each doubling."""


class StoppingRule(NamedTuple):
    """When a run ends, in units of J."""

    watches: bool
    tol: float
    atol: float
    noise: float
    """A difference that rounding alone can make."""
    null: float
    """The loss of a model with no predictors, as a yardstick."""


@jitable
def threshold(rule: StoppingRule, loss: float) -> float:
    """The largest difference from this loss that counts as none."""
    return max(rule.tol * loss, rule.atol, rule.noise)


class Watchers(NamedTuple):
    """What follows a run."""

    monitor: Monitor | None
    validation: Losses | None
    """Of coefficients of [1, X], in the user's units."""


class History:
    """Rows of `FIELDS`, the coefficients in the original units if they are few, and any validation loss."""

    def __init__(
        self, earlier: Floats | None, size: int, gain: float, steps: int, max_epochs: int, watchers: Watchers
    ) -> None:
        self.epoch, self.step = (0, 0) if earlier is None else (int(earlier[-1, EPOCH]), int(earlier[-1, STEP]))
        self.end, self.gain, self._steps = self.epoch + max_epochs, gain, steps
        self.monitor, self._validation = watchers
        self._traced = size * (size <= MOST_TRACED)
        self.most_steps = min(_MOST_STEPS, _MOST_STEP_CELLS // size) if self._traced else 0
        self._first = self.epoch, self.step
        self._thetas: list[Floats] = []
        self._rates: list[Floats] = []
        self.first_rate: float | None = None
        self._parts = [] if earlier is None else [earlier[np.isin(earlier[:, EPOCH], _KEPT)]]
        self._latest: Floats | None = None
        self._bar: Any = None
        self._fresh = earlier is None

    @property
    def room(self) -> int:
        """How many steps of the next epoch are recorded."""
        return min(max(self.most_steps - self.step, 0), self._steps)

    def marks(self, count: int) -> Ints:
        """Which of the next epochs, numbered from 1, are recorded. The last one always is."""
        first, last = np.searchsorted(_KEPT, [self.epoch + 1, self.epoch + count])
        return np.append(_KEPT[first:last] - self.epoch, count)

    def start(self, loss: float, line: Floats) -> None:
        """Record the starting point, unless this continues a run."""
        if self._fresh:
            self._parts.append(self._rows((0, 0, self.gain * loss, 0), line[None]))

    def add(self, ahead: Any, losses: Any, rates: Any, thetas: Floats, scaling: Scaling) -> None:
        """Record the epochs that are this far ahead, and move on to the last of them."""
        fields = self.epoch + ahead, self.step + ahead * self._steps, self.gain * losses, rates
        rows = self._rows(fields, scaling.line(thetas) if self._traced or self._validation else thetas)
        self.epoch, self.step = int(rows[-1, EPOCH]), int(rows[-1, STEP])
        if self.monitor and self.monitor(self.epoch, float(rows[-1, LOSS]), scaling.line(thetas[-1])):
            self.end = self.epoch
        kept = _KEPT[np.searchsorted(_KEPT, self.epoch)] == self.epoch
        self._latest = None if kept else rows[-1:]
        if kept or len(rows) > 1:
            self._parts.append(rows if kept else rows[:-1])

    def add_steps(self, thetas: Floats, rates: Floats) -> None:
        """Keep the steps of an epoch that there was `room` for. Their losses wait, to be found all at once."""
        self._thetas.append(thetas)
        self._rates.append(rates[: len(thetas)])

    def step_rows(self, losses: Losses, scaling: Scaling) -> Floats | None:
        """The record of the steps of this call, given J as a function of theta."""
        if not self._thetas:
            return None
        thetas, (epoch, step) = np.concatenate(self._thetas), self._first
        done = np.arange(len(thetas))
        with one_blas_thread():  # Woken threads would spin for far longer than these products take.
            fields = epoch + 1 + done // self._steps, step + 1 + done, self.gain * losses(thetas)
            return self._rows((*fields, np.concatenate(self._rates)), scaling.line(thetas))

    def _rows(self, fields: tuple[Any, Any, Any, Any], lines: Floats) -> Floats:
        rows = np.empty((len(lines), len(FIELDS) + self._traced + bool(self._validation)))
        rows[:, EPOCH], rows[:, STEP], rows[:, LOSS], rows[:, RATE] = fields
        if self._traced:
            rows[:, len(FIELDS) : len(FIELDS) + self._traced] = lines
        if self._validation:
            rows[:, -1] = self._validation(lines)
        return rows

    def rows(self) -> Floats:
        """The record so far. The start shows the rate of the first step."""
        rows = np.vstack([*self._parts, *([] if self._latest is None else [self._latest])])
        if self._fresh:
            rows[0, RATE] = rows[1, RATE] if self.first_rate is None else self.first_rate
        return rows

    def __enter__(self) -> History:
        if sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm

            shape = "Descending |{bar}| epoch {n:,.1f} of {total:,}, {elapsed}"
            self._bar = tqdm(total=self.end - self.epoch, delay=1.0, leave=False, miniters=0, bar_format=shape)
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, epochs: float) -> None:
        """Move the progress bar, which a terminal shows after a second."""
        if self._bar is not None:
            self._bar.update(min(epochs, self._bar.total - self._bar.n))
