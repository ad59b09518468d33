"""The record of a run, in bounded memory, and the rule that ends it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lineal.kernels import Floats, Ints, jitable
from lineal.solvers.descent.scaling import Scaling

FIELDS = ("epoch", "step", "loss", "rate")
EPOCH, STEP, LOSS, RATE = range(4)
MOST_TRACED = 51
"""The longest line, the constant's place included, that the record holds for each epoch."""

Monitor: TypeAlias = Callable[[int, float, Floats], bool]
"""Is shown each epoch's number, loss and coefficients of [1, X], and says whether to end the run there."""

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


class History:
    """Rows of `FIELDS` and then, where there are few enough, the coefficients in the original units."""

    def __init__(
        self, earlier: Floats | None, gain: float, steps: int, max_epochs: int, monitor: Monitor | None
    ) -> None:
        self.epoch, self.step = (0, 0) if earlier is None else (int(earlier[-1, EPOCH]), int(earlier[-1, STEP]))
        self.end, self.gain, self._steps = self.epoch + max_epochs, gain, steps
        self.monitor = monitor
        self.first_rate: float | None = None
        self._parts = [] if earlier is None else [earlier[np.isin(earlier[:, EPOCH], _KEPT)]]
        self._latest: Floats | None = None
        self._bar: Any = None
        self._fresh = earlier is None

    def marks(self, count: int) -> Ints:
        """Which of the next epochs, numbered from 1, are recorded. The last one always is."""
        first, last = np.searchsorted(_KEPT, [self.epoch + 1, self.epoch + count])
        return np.append(_KEPT[first:last] - self.epoch, count)

    def start(self, loss: float, line: Floats) -> None:
        """Record the starting point, unless this continues a run."""
        if self._fresh:
            self._parts.append(np.append([0, 0, self.gain * loss, 0], line if len(line) <= MOST_TRACED else [])[None])

    def add(self, ahead: Any, losses: Any, rates: Any, thetas: Floats, scaling: Scaling) -> None:
        """Record the epochs that are this far ahead, and move on to the last of them."""
        rows = np.empty((len(thetas), len(FIELDS) + thetas.shape[1] * (thetas.shape[1] <= MOST_TRACED)))
        rows[:, EPOCH], rows[:, STEP] = self.epoch + ahead, self.step + ahead * self._steps
        rows[:, LOSS], rows[:, RATE] = self.gain * losses, rates
        if rows.shape[1] > len(FIELDS):
            rows[:, len(FIELDS) :] = scaling.line(thetas)
        self.epoch, self.step = int(rows[-1, EPOCH]), int(rows[-1, STEP])
        if self.monitor and self.monitor(self.epoch, float(rows[-1, LOSS]), scaling.line(thetas[-1])):
            self.end = self.epoch
        kept = _KEPT[np.searchsorted(_KEPT, self.epoch)] == self.epoch
        self._latest = None if kept else rows[-1:]
        if kept or len(rows) > 1:
            self._parts.append(rows if kept else rows[:-1])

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
