"""A whole run: from summarised rows and a start to coefficients, a record and a verdict."""

from __future__ import annotations

import contextlib
import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lineal.errors import DataError
from lineal.kernels import Floats, Mask
from lineal.kernels.threads import one_blas_thread
from lineal.moments import BlockSource, Marginals, Moments, RowCounts
from lineal.solvers.descent import automatic, textbook
from lineal.solvers.descent.automatic import Gradient, Sampled
from lineal.solvers.descent.history import History, Monitor, StoppingRule, threshold
from lineal.solvers.descent.objective import FromMoments, FromRows, Objective, Point
from lineal.solvers.descent.sampler import Sampler
from lineal.solvers.descent.scaling import Penalty, Scaling, as_asked, balanced, mean_squares
from lineal.solvers.descent.settings import DescentSettings, Schedule
from lineal.solvers.descent.stepper import Stepper
from lineal.solvers.least_squares import Solution

_NEAR = 1e-3
"""A run at the user's rate has converged if its loss settled this near the minimum, relatively."""
_PROBE_EPOCHS = 50


@dataclass(eq=False)
class DescentProblem:
    """Rows whose design is fixed, and what the first pass found."""

    rows: BlockSource
    intercept: bool
    counts: RowCounts
    marginals: Marginals
    exact: tuple[Moments, Solution] | None
    """The moments that define the loss, if the data is narrow enough."""
    earlier: Marginals | None = None
    """The rows that a continued run has seen before."""

    @cached_property
    def pooled(self) -> Marginals:
        """The marginals of all rows so far."""
        return self.marginals if self.earlier is None else self.earlier + self.marginals

    def objective(self, scaling: Scaling, penalty: Penalty, weight: float | None = None) -> Objective:
        """J in these coordinates. `weight` replaces the divisor W of a sum over the rows."""
        if self.exact:
            return FromMoments(*self.exact, scaling, penalty)
        return FromRows(
            self.rows, self.counts.n_rows == self.counts.n_used, weight or self.marginals.weight, scaling, penalty
        )


class Outcome(NamedTuple):
    """Where a run ended, and why."""

    line: Floats
    record: Floats
    stop_reason: str


class Descent:
    """One call of `descend` or `update`."""

    def __init__(
        self,
        problem: DescentProblem,
        settings: DescentSettings,
        rng: np.random.Generator,
        record: Floats | None,
        monitor: Monitor | None,
    ) -> None:
        self._monitor = monitor
        self.problem, self.settings, self._rng, self._record = problem, settings, rng, record
        self._gain = settings.gain(problem.exact[0].weight if problem.exact else problem.marginals.weight)
        mean, variance = float(problem.pooled.mean[-1]), float(problem.pooled.variance[-1])
        null = (variance + mean**2 * (not problem.intercept)) / 2
        noise = 1e-24 * null + 1e-30 * mean**2
        self._rule = StoppingRule(
            settings.watches, settings.tol or 0.0, (settings.atol or 0.0) / self._gain, noise, null
        )

    def __call__(self, start: Floats, schedule: Schedule | None, *, standardized: bool = False) -> Outcome:
        """Descend from coefficients in the original units, or from those of the columns as `standardize` has them."""
        problem, settings = self.problem, self.settings
        with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
            sampler = None
            if not problem.exact:
                stack.enter_context(one_blas_thread())  # Between passes too, or idle threads spin into the next.
            if settings.batch_size and settings.sampling:
                sampler = Sampler(
                    problem.rows,
                    problem.marginals.n_obs,
                    len(start) - 1,
                    settings.batch_size,
                    settings.sampling,
                    self._rng,
                )
                stack.callback(sampler.close)
            steps = sampler.steps if sampler else 1
            history = stack.enter_context(History(self._record, self._gain, steps, settings.max_epochs, self._monitor))
            rare = sampler.rare if sampler else None
            scaling, penalty = as_asked(problem.pooled, settings, problem.intercept, rare)
            line = scaling.line(start) if standardized else start
            if schedule is None:
                line, reason = self._automatic(line, sampler, history)
            else:
                theta = start if standardized else scaling.theta(start)
                line, reason = self._textbook(problem.objective(scaling, penalty), theta, schedule, sampler, history)
        return Outcome(line, history.rows(), reason)

    def _textbook(
        self, objective: Objective, theta: Floats, schedule: Schedule, sampler: Sampler | None, history: History
    ) -> tuple[Floats, str]:
        parts, pooled = (objective, schedule, self.settings, self._rule, history), self.problem.pooled
        if sampler:
            stepper = Stepper(sampler, objective.scaling, history.advance)
            loop: textbook.Textbook = textbook.Stochastic(*parts).on(stepper, pooled.weight / pooled.n_obs)
        else:
            loop = (textbook.BatchOnMoments if self.problem.exact else textbook.BatchOnRows)(*parts)
        point = _finite(objective.at(theta))
        history.start(point.loss, objective.scaling.line(theta))
        point, settled = loop.run(point)
        line = objective.scaling.line(point.theta)
        if not settled:
            return line, "max_epochs"
        return line, self._met(point.loss) if self._is_near_minimum(line, point.loss) else "stalled"

    def _is_near_minimum(self, line: Floats, loss: float) -> bool:
        """A loss also stops changing where the rate is too small, so see how much lower automatic steps can go."""
        problem, rule = self.problem, self._rule
        objective = problem.objective(*balanced(problem.pooled, self.settings, problem.intercept, None))
        allowed = max(_NEAR * loss, math.sqrt(rule.tol) * loss, 100 * rule.atol, 1e6 * rule.noise)
        probe = automatic.epochs(objective, Gradient(objective), objective.scaling.theta(line), rule)
        for point, converged in itertools.islice(probe, _PROBE_EPOCHS):
            if converged or loss - point.loss > allowed:
                break
        return loss - point.loss <= allowed

    def _automatic(self, line: Floats, sampler: Sampler | None, history: History) -> tuple[Floats, str]:
        objective, share = self._balanced(line, sampler.rare if sampler else None)
        scaling, marginals = objective.scaling, self.problem.marginals
        theta, guide, gain = scaling.theta(line), None, self._gain
        if sampler:
            guide = Sampled(
                objective, Stepper(sampler, scaling, history.advance), share * marginals.n_obs / marginals.weight
            )
            gain = self.settings.gain(sampler.batch * marginals.weight / marginals.n_obs)
        steer = guide or Gradient(objective)
        history.start(_finite(objective.at(theta)).loss, line)
        for point, converged in automatic.epochs(objective, steer, theta, self._rule):
            loss = (point.loss - objective.penalty.pulled(point.theta)) / share
            history.add(1, max(loss, 0.0), steer.rate / gain, point.theta[None], scaling)
            history.advance(sampler is None)
            if converged or history.epoch == history.end:
                break
        return scaling.line(point.theta), self._met(point.loss) if converged else "max_epochs"

    def _balanced(self, line: Floats, rare: Mask | None) -> tuple[Objective, float]:
        """The objective, and the share of it that these rows give.

        Without moments, earlier rows are remembered as a pull to their coefficients, by the diagonal of their Hessian.
        """
        problem, earlier = self.problem, self.problem.earlier
        scaling, penalty = balanced(problem.pooled, self.settings, problem.intercept, rare)
        if problem.exact or earlier is None:
            return problem.objective(scaling, penalty), 1.0
        share = problem.marginals.weight / problem.pooled.weight
        pull = (1 - share) * np.append(1.0, mean_squares(earlier, scaling.centre)) * scaling.factor**2
        penalty = replace(penalty, l1=share * penalty.l1, l2=share * penalty.l2, pull=pull, anchor=scaling.theta(line))
        return problem.objective(scaling, penalty, problem.pooled.weight), share

    def _met(self, loss: float) -> str:
        """The threshold that ended the run."""
        absolute = self.settings.tol is None or self._rule.atol >= threshold(self._rule, loss)
        return "atol" if self.settings.atol is not None and absolute else "tol"


def _finite(point: Point) -> Point:
    if not math.isfinite(point.loss):
        raise DataError("The loss at the start overflows. Start nearer to zero, or rescale the largest columns.")
    return point
