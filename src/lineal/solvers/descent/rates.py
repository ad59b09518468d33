"""Learning rates, and their evaluation for many steps at a time."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from lineal.errors import LinealError, quote
from lineal.moments import Floats
from lineal.solvers.options import is_number

Schedule: TypeAlias = float | Callable[[Any], Any]

_ONE_BY_ONE = 2048
"""Up to this many steps, calling a function for each costs too little to be worth avoiding."""


@dataclass(frozen=True)
class InverseTime:
    """The learning rate t0 / (t + t1), where t counts steps from 0.

    >>> rate = InverseTime(t0=5, t1=50)
    >>> rate(0), rate(450)
    (0.1, 0.01)
    """

    t0: float
    t1: float

    def __post_init__(self) -> None:
        for name, value in (("t0", self.t0), ("t1", self.t1)):
            if not (is_number(value) and value > 0):
                raise LinealError(f"`{name}` must be a positive number, not {quote(value)}.")

    def __call__(self, t: Any) -> Any:
        return self.t0 / (t + self.t1)


def rates_of(schedule: Schedule, first: int, count: int) -> Floats:
    """The rates of `count` steps, from step `first` on."""
    if not callable(schedule):
        return np.full(count, schedule)
    if isinstance(schedule, InverseTime):
        return np.asarray(schedule(np.arange(first, first + count, dtype=np.float64)))
    steps = range(first, first + count)
    rates = _all_at_once(schedule, steps) if count > _ONE_BY_ONE else None
    if rates is None:
        values = list(map(schedule, steps))
        try:
            rates = np.fromiter(values, np.float64, count)
        except (TypeError, ValueError) as error:
            raise LinealError(f"`learning_rate` must return one number for each step: {error}.") from error
    if len(wrong := np.flatnonzero(~((rates >= 0) & (rates < np.inf)))):
        raise LinealError(
            f"`learning_rate` gave {rates[wrong[0]]:g} at step {steps[wrong[0]]:,}. "
            "A rate must be a finite number, and not negative."
        )
    return rates


def _all_at_once(schedule: Callable[[Any], Any], steps: range) -> Floats | None:
    """The rates from one call with an array, if the function takes one and agrees with single calls."""
    with contextlib.suppress(Exception), np.errstate(all="raise"):  # A real fault shows again in the single calls.
        given = schedule(np.arange(steps.start, steps.stop, dtype=np.float64))
        rates = np.array(np.broadcast_to(given, len(steps)), np.float64)
        if all(math.isclose(rates[k], schedule(steps[k]), rel_tol=1e-14) for k in (0, len(steps) // 2, -1)):
            return rates
    return None
