"""What a run was asked to do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lineal.errors import LinealError, check_choice, quote
from lineal.solvers.descent.rates import InverseTime, Schedule
from lineal.solvers.options import flag, is_number, number, whole

METHODS = {"batch": "batch", "sgd": "stochastic", "minibatch": "mini-batch"}


@dataclass
class Settings:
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
        check_choice("loss", self.loss, ("mse", "half_sse"))
        self._settle_sampling()
        self.max_epochs = whole("max_epochs", self.max_epochs, 1)
        self.tol = None if self.tol is None else number("tol", self.tol)
        self.atol = None if self.atol is None else number("atol", self.atol)
        self.alpha, self.l1_ratio = number("alpha", self.alpha), number("l1_ratio", self.l1_ratio, 1.0)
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
        return 2.0 if self.loss == "mse" else weight


def read_rate(rate: Any) -> tuple[float | InverseTime | str, Schedule | None]:
    """A user's `learning_rate` as `Settings` holds it, and as a schedule unless it is "auto"."""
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
