"""What a run was asked to do."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

from lineal.errors import LinealError, check_choice, quote
from lineal.solvers.descent.rates import InverseTime, Schedule, is_number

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
        self.tol = None if self.tol is None else _not_negative("tol", self.tol)
        self.atol = None if self.atol is None else _not_negative("atol", self.atol)
        self.alpha, self.l1_ratio = _not_negative("alpha", self.alpha), _not_negative("l1_ratio", self.l1_ratio)
        if self.l1_ratio > 1:
            raise LinealError(f"`l1_ratio` must be from 0 (ridge) to 1 (lasso), not {quote(self.l1_ratio)}.")
        if self.standardize not in (True, False):
            raise LinealError(f"`standardize` must be True or False, not {quote(self.standardize)}.")
        self.standardize = bool(self.standardize)

    def _settle_sampling(self) -> None:
        if self.method != "minibatch" and self.batch_size not in (None, 1 if self.method == "sgd" else None):
            raise LinealError("`batch_size` applies only where `method` is `minibatch`. Set that, or leave it out.")
        if self.method == "batch":
            if self.sampling is not None:
                raise LinealError("Batch descent uses every row in every step, so leave out `sampling`.")
            return
        usual = 1 if self.method == "sgd" else 32
        self.batch_size = usual if self.batch_size is None else whole("batch_size", self.batch_size, 1)
        self.sampling = "shuffle" if self.sampling is None else self.sampling
        check_choice("sampling", self.sampling, ("shuffle", "replacement", "sequential"))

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


def whole(name: str, value: Any, least: int) -> int:
    """An option that counts something."""
    if not (isinstance(value, numbers.Integral) or is_number(value)) or value < least or value != int(value):
        raise LinealError(f"`{name}` must be a whole number from {least} up, not {quote(value)}.")
    return int(value)


def _not_negative(name: str, value: Any) -> float:
    if not (is_number(value) and value >= 0):
        raise LinealError(f"`{name}` must be a number from 0 up, not {quote(value)}.")
    return float(value)
