"""What a run was asked to do, its learning rate included."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from lineal.errors import LinealError, quote
from lineal.kernels import Floats
from lineal.options import check_choice, flag, is_number, real, whole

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


METHODS = {"batch": "batch", "sgd": "stochastic", "minibatch": "mini-batch"}


@dataclass
class DescentSettings:
    """The options of `lineal.descend`, checked. A function given as the rate is kept apart, as no file can hold it."""

    method: str
    batch_size: int | None
    learning_rate: float | InverseTime | str
    """A string is "auto", or "function" for a schedule that the user wrote."""
    sampling: str | None
    max_epochs: int
    tol: float | None
    atol: float | None
    standardize: bool
    loss: str
    alpha: float
    l1_ratio: float

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("loss", self.loss, ("mse", "half_mse", "half_sse"))
        self._settle_sampling()
        self.max_epochs = whole("max_epochs", self.max_epochs, 1)
        self.tol = None if self.tol is None else real("tol", self.tol)
        self.atol = None if self.atol is None else real("atol", self.atol)
        self.alpha, self.l1_ratio = real("alpha", self.alpha), real("l1_ratio", self.l1_ratio, 1.0)
        self.standardize = flag("standardize", self.standardize)

    def _settle_sampling(self) -> None:
        """The method has the last word, so that calls which compare methods can share their other options."""
        size = 32 if self.batch_size is None else whole("batch_size", self.batch_size, 1)
        order = "shuffle" if self.sampling is None else self.sampling
        check_choice("sampling", order, ("shuffle", "replacement", "sequential"))
        ways = {"batch": (None, None), "sgd": (1, order), "minibatch": (size, order)}
        self.batch_size, self.sampling = ways[self.method]

    @property
    def automatic(self) -> bool:
        """Whether the steps are the library's to choose."""
        return self.learning_rate == "auto"

    @property
    def watches(self) -> bool:
        """Whether the run was asked to converge."""
        return self.tol is not None or self.atol is not None

    @property
    def l1(self) -> float:
        """The factor of |b|_1 in J."""
        return self.alpha * self.l1_ratio

    @property
    def l2(self) -> float:
        """The factor of |b|^2 / 2 in J."""
        return self.alpha * (1 - self.l1_ratio)

    def gain(self, weight: float) -> float:
        """The user's loss over J, for rows of this total weight."""
        return {"mse": 2.0, "half_mse": 1.0, "half_sse": weight}[self.loss]


def read_rate(rate: Any) -> tuple[float | InverseTime | str, Schedule | None]:
    """A user's `learning_rate` as `DescentSettings` holds it, and as a schedule unless it is "auto"."""
    if isinstance(rate, InverseTime):
        return InverseTime(float(rate.t0), float(rate.t1)), rate
    if callable(rate):
        return "function", rate
    if is_number(rate) and rate > 0:
        return float(rate), float(rate)
    if isinstance(rate, str) and rate == "auto":
        return rate, None
    raise LinealError(
        f"`learning_rate` must be `auto`, a positive number, `InverseTime(t0, t1)` or a function of the step, "
        f"not {quote(rate)}."
    )
