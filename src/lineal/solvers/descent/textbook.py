"""Descent at the user's rate: theta <- theta - rate * gradient, and nothing else."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from lineal.errors import DivergenceError, count
from lineal.kernels import Floats, Ints, Kernel, jitable
from lineal.solvers.descent.history import History, StoppingRule, threshold
from lineal.solvers.descent.kernels import StepConstants
from lineal.solvers.descent.objective import FromMoments, Objective, Point
from lineal.solvers.descent.scaling import soft
from lineal.solvers.descent.settings import DescentSettings, Schedule, rates_of
from lineal.solvers.descent.stepper import Stepper

_EXPLODED = 1e30
"""A loss this many times the first one ends a run at once."""
_CALL_CELLS = 1 << 25
_CALL_STEPS = 1 << 15


@dataclass(eq=False)
class Textbook(ABC):
    """The loop over epochs, with its stopping rule and its watch for divergence."""

    objective: Objective
    schedule: Schedule
    settings: DescentSettings
    rule: StoppingRule
    history: History

    def run(self, point: Point) -> tuple[Point, bool]:
        """The last point, and whether the run ended because the loss had settled."""
        start, settled = point.loss, False
        self.rate, self.ceiling, self.lowest = 0.0, _EXPLODED * max(start, self.rule.null), start
        while self.history.epoch < self.history.end and not settled:
            point, settled = self.advance(point)
            if not (point.loss <= self.ceiling and np.isfinite(point.theta).all()):
                raise self._divergence()
        if self.has_grown(start, point.loss) and self.rate > 2 * self.safe_rate():
            raise self._divergence()
        return point, settled

    @abstractmethod
    def advance(self, point: Point) -> tuple[Point, bool]:
        """Run and record one epoch or more."""

    def has_grown(self, start: float, loss: float) -> bool:
        """Whether the loss at the end points to divergence. A schedule may overshoot on purpose."""
        return loss > (start if callable(self.schedule) else self.lowest) * (1 + 1e-6) + self.rule.noise

    def safe_rate(self) -> float:
        """A stable rate: half of the limit, 2 over the largest curvature."""
        return 1 / (self.history.gain * self.objective.steepest() or math.inf)

    def rates(self, first: int, steps: int) -> Floats:
        """The user's rates for some steps."""
        rates = rates_of(self.schedule, first, steps)
        self.rate = float(rates[-1])
        if self.history.first_rate is None:
            self.history.first_rate = float(rates[0])
        return rates

    def arrive(self, before: Point, theta: Floats) -> tuple[Point, bool]:
        """Record the end of one epoch."""
        point = self.objective.at(theta)
        self.lowest = min(self.lowest, point.loss)
        self.history.add(1, point.loss, self.rate, theta[None], self.objective.scaling)
        return point, _has_settled(self.rule, before.loss, point.loss)

    def _divergence(self) -> DivergenceError:
        safe = self.safe_rate()
        digit = 10.0 ** (math.floor(math.log10(safe)) - 1) if 0 < safe < math.inf else math.nan
        stable = f"A rate of {safe // digit * digit:.2g} or less is stable here. Use that, or" if digit > 0 else "Use"
        hint = "" if self.settings.standardize else " Standardised columns often allow a far larger rate."
        return DivergenceError(
            f"Gradient descent diverged within {count(self.history.epoch, 'epoch')}: the learning rate is too large. "
            f"{stable} `auto`.{hint}"
        )


class BatchOnRows(Textbook):
    """A pass over the rows for each step."""

    def advance(self, point: Point) -> tuple[Point, bool]:
        rate = self.history.gain * self.rates(self.history.step, 1)[0]
        self.history.advance(1)
        theta = soft(point.theta - rate * point.gradient, rate * self.objective.penalty.l1)
        return self.arrive(point, np.asarray(theta))


class BatchOnMoments(Textbook):
    """Many steps in one call, at a cost that does not depend on the rows."""

    objective: FromMoments

    def run(self, point: Point) -> tuple[Point, bool]:
        self._equations, self._stride = self.objective.normal_equations(), 256
        return super().run(point)

    def advance(self, point: Point) -> tuple[Point, bool]:
        objective, history, size = self.objective, self.history, len(point.theta)
        steps = 1 if history.monitor else min(self._stride, history.end - history.epoch, _CALL_CELLS // size**2 + 1)
        self._stride = min(8 * self._stride, _CALL_STEPS)  # Short at first, as most runs settle early.
        rates, marks = self.rates(history.step, steps), history.marks(steps)
        squares = objective.root.T.copy(), objective.effects, objective.base, objective.penalty.l1, objective.penalty.l2
        out = np.empty((len(marks), size + 2))
        kernel = _batch_steps.sized(steps * size * (size + 4) / 16)
        limits = history.gain, point.loss, self.ceiling
        rows, settled = kernel(*self._equations, squares, point.theta.copy(), rates, marks, self.rule, limits, out)
        ahead, losses, thetas = out[:rows, 0].astype(np.int64), out[:rows, 1], out[:rows, 2:]
        self.rate, self.lowest = float(rates[ahead[-1] - 1]), min(self.lowest, float(losses.min()))
        history.add(ahead, losses, rates[ahead - 1], thetas, objective.scaling)
        history.advance(int(ahead[-1]))
        return Point(thetas[-1], float(losses[-1]), point.gradient), settled


@dataclass(eq=False)
class Stochastic(Textbook):
    """A step for each row, or for each batch of rows."""

    stepper: Stepper
    mean_weight: float

    def __post_init__(self) -> None:
        settings, penalty = self.settings, self.objective.penalty
        self._constants = StepConstants(
            self.stepper.sampler.batch, 1 / self.mean_weight, False, settings.l1, settings.l2
        )
        self.stepper.set(pace=1.0, drift=0.0, ridge=penalty.l2, lasso=penalty.l1)

    def advance(self, point: Point) -> tuple[Point, bool]:
        step, batch, room = self.history.step, self._constants.batch, self.history.room
        used: list[Floats] = []

        def rates(height: int) -> Floats:
            nonlocal step
            asked = self.rates(step, -(-height // batch))
            if step < self.history.step + room:
                used.append(asked)
            step += len(asked)
            scaled = asked * self.settings.gain(batch * self.mean_weight)
            scaled[-1] = asked[-1] * self.settings.gain((height % batch or batch) * self.mean_weight)
            return scaled

        theta = self.stepper.run(point.theta, rates, self._constants)
        if room:
            self.history.add_steps(self.stepper.trace, np.concatenate(used))
        return self.arrive(point, theta)

    def has_grown(self, start: float, loss: float) -> bool:
        """The loss of a stable run is noisy, so only one far above both yardsticks counts."""
        return loss > 10 * max(start, self.rule.null)

    def safe_rate(self) -> float:
        """The rate at which not even the longest row overshoots."""
        batch, zeros = self._constants.batch, np.zeros(len(self.objective.penalty.l2))
        self.stepper.run(zeros, lambda height: np.zeros(-(-height // batch)), self._constants, in_order=True)
        curvature = self.settings.gain(batch * self.mean_weight) * (self.stepper.longest + self.settings.l2)
        return 1 / (curvature or math.inf)


@jitable
def _has_settled(rule: StoppingRule, before: float, loss: float) -> bool:
    return rule.watches and abs(before - loss) <= threshold(rule, loss)


@Kernel
def _batch_steps(
    hessian: Floats,
    target: Floats,
    squares: tuple[Floats, Floats, float, Floats, Floats],
    theta: Floats,
    rates: Floats,
    marks: Ints,
    rule: StoppingRule,
    limits: tuple[float, float, float],
    out: Floats,
) -> tuple[int, bool]:
    """Fill a row of `out` with the epoch, loss and theta at each mark and at an early end. Returns how many."""
    (root, effects, base, l1, l2), (gain, loss, ceiling) = squares, limits
    gradient, residuals, row, penalised = np.empty(len(theta)), np.empty(len(effects)), 0, l1.any() or l2.any()
    for k in range(len(rates)):
        rate = gain * rates[k]
        for j in range(len(theta)):
            gradient[j] = hessian[0, j] * theta[0] - target[j]
        for i in range(1, len(theta)):  # By columns, which vectorises without changing the rounding.
            value = theta[i]
            for j in range(len(theta)):
                gradient[j] += hessian[i, j] * value
        for j in range(len(theta)):
            if penalised:
                theta[j] = soft(theta[j] - rate * (gradient[j] + l2[j] * theta[j]), rate * l1[j])
            else:
                theta[j] -= rate * gradient[j]
        if rule.watches or k + 1 == marks[row]:
            before, loss = loss, base
            for i in range(len(effects)):
                residuals[i] = -effects[i]
            for j in range(len(theta)):
                value = theta[j]
                for i in range(len(effects)):
                    residuals[i] += root[j, i] * value
            for i in range(len(effects)):
                loss += residuals[i] * residuals[i] / 2
            for j in range(len(theta) if penalised else 0):
                loss += l1[j] * abs(theta[j]) + l2[j] * theta[j] * theta[j] / 2
            settled = _has_settled(rule, before, loss)
            ended = settled or not loss <= ceiling
            if ended or k + 1 == marks[row]:
                out[row, 0], out[row, 1] = k + 1, loss
                for j in range(len(theta)):
                    out[row, j + 2] = theta[j]
                row += 1
                if ended:
                    return row, settled
    return row, False
