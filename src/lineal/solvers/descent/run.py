"""A whole run: from summarised rows and a start to coefficients, a record and a verdict."""

from __future__ import annotations

import contextlib
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from lineal.errors import DataError
from lineal.kernels import Floats, Mask
from lineal.kernels.threads import one_blas_thread
from lineal.moments import BlockSource, Marginals, Moments
from lineal.solvers.descent import automatic, textbook
from lineal.solvers.descent.automatic import Gradient, Sampled
from lineal.solvers.descent.history import History, StoppingRule, Watchers, threshold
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
class Descent:
    """One call of `descend` or `update`, on rows whose design is fixed."""

    rows: BlockSource
    intercept: bool
    complete: bool
    """Whether every row is usable."""
    marginals: Marginals
    exact: tuple[Moments, Solution] | None
    """The moments that define the loss, if the data is narrow enough."""
    earlier: Marginals | None
    """The rows that a continued run has seen before."""
    settings: DescentSettings

    def __post_init__(self) -> None:
        self.pooled = self.marginals if self.earlier is None else self.earlier + self.marginals
        settings, mean, variance = self.settings, float(self.pooled.mean[-1]), float(self.pooled.variance[-1])
        self._gain = settings.gain(self.exact[0].weight if self.exact else self.marginals.weight)
        null = (variance + mean**2 * (not self.intercept)) / 2
        atol, noise = (settings.atol or 0.0) / self._gain, 1e-24 * null + 1e-30 * mean**2
        self._rule = StoppingRule(settings.watches, settings.tol or 0.0, atol, noise, null)

    def run(
        self,
        start: Floats,
        standardized: bool,
        schedule: Schedule | None,
        rng: np.random.Generator,
        record: Floats | None,
        watchers: Watchers,
    ) -> tuple[Floats, Floats, Floats | None, str]:
        """The last line, the records of all epochs and of the new steps, and the reason for stopping.

        A `standardized` start is not in the original units.
        """
        settings, n_obs, sampler = self.settings, self.marginals.n_obs, None
        with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
            if not self.exact:
                stack.enter_context(one_blas_thread())  # Between passes too, or idle threads spin into the next.
            if settings.batch_size and settings.sampling:
                sampler = Sampler(self.rows, n_obs, len(start) - 1, settings.batch_size, settings.sampling, rng)
                stack.callback(sampler.close)
            steps = sampler.steps if sampler else 1
            history = stack.enter_context(History(record, len(start), self._gain, steps, settings.max_epochs, watchers))
            history.most_steps *= bool(self.exact)  # Without moments, each step's loss would take a pass.
            rare = sampler.rare if sampler else None
            if schedule is None:
                line = start
                if standardized and start.any():
                    line = as_asked(self.pooled, settings, self.intercept, rare)[0].line(start)
                objective, share = self._balanced(line, rare)
                line, reason = self._automatic(objective, share, line, sampler, history)
            else:
                scaling, penalty = as_asked(self.pooled, settings, self.intercept, rare)
                objective, theta = self._objective(scaling, penalty), start if standardized else scaling.theta(start)
                line, reason = self._textbook(objective, theta, schedule, sampler, history)
            return line, history.rows(), history.step_rows(objective.losses, objective.scaling), reason

    def _objective(self, scaling: Scaling, penalty: Penalty, weight: float | None = None) -> Objective:
        """J in these coordinates. `weight` replaces the divisor W of a sum over the rows."""
        if self.exact:
            return FromMoments(*self.exact, scaling, penalty)
        return FromRows(self.rows, self.complete, self.marginals, weight or self.marginals.weight, scaling, penalty)

    def _textbook(
        self, objective: Objective, theta: Floats, schedule: Schedule, sampler: Sampler | None, history: History
    ) -> tuple[Floats, str]:
        parts, pooled = (objective, schedule, self.settings, self._rule, history), self.pooled
        if sampler:
            stepper = Stepper(sampler, objective.scaling, history)
            loop: textbook.Textbook = textbook.Stochastic(*parts, stepper, pooled.weight / pooled.n_obs)
        else:
            loop = (textbook.BatchOnMoments if self.exact else textbook.BatchOnRows)(*parts)
        point = _finite(objective.at(theta))
        history.start(point.loss, objective.scaling.line(theta))
        point, settled = loop.run(point)
        line = objective.scaling.line(point.theta)
        if not settled:
            return line, "max_epochs"
        return line, self._met(point.loss) if self._is_near_minimum(line, point.loss) else "stalled"

    def _is_near_minimum(self, line: Floats, loss: float) -> bool:
        """A loss also stops changing where the rate is too small, so see how much lower automatic steps can go."""
        rule = self._rule
        objective = self._objective(*balanced(self.pooled, self.settings, self.intercept, None))
        allowed = max(_NEAR * loss, math.sqrt(rule.tol) * loss, 100 * rule.atol, 1e6 * rule.noise)
        probe = automatic.epochs(objective, Gradient(objective), objective.at(objective.scaling.theta(line)), rule)
        for point, converged in itertools.islice(probe, _PROBE_EPOCHS):
            if converged or loss - point.loss > allowed:
                break
        return loss - point.loss <= allowed

    def _automatic(
        self, objective: Objective, share: float, line: Floats, sampler: Sampler | None, history: History
    ) -> tuple[Floats, str]:
        scaling, marginals = objective.scaling, self.marginals
        theta, guide, gain = scaling.theta(line), None, self._gain
        if sampler:
            guide = Sampled(objective, Stepper(sampler, scaling, history), share * marginals.n_obs / marginals.weight)
            gain = self.settings.gain(sampler.batch * marginals.weight / marginals.n_obs)
        steer = guide or Gradient(objective)
        start = _finite(objective.at(theta))
        history.start(start.loss, line)
        for point, converged in automatic.epochs(objective, steer, start, self._rule):
            loss = (point.loss - objective.penalty.pulled(point.theta)) / share
            if sampler and history.room:
                steer.trace[sampler.steps - 1 :] = point.theta
                history.add_steps(steer.trace, np.full(history.room, steer.rate / gain))
            history.add(1, max(loss, 0.0), steer.rate / gain, point.theta[None], scaling)
            history.advance(sampler is None)
            if converged or history.epoch == history.end:
                break
        return scaling.line(point.theta), self._met(point.loss) if converged else "max_epochs"

    def _balanced(self, line: Floats, rare: Mask | None) -> tuple[Objective, float]:
        """The objective, and the share of it that these rows give.

        Without moments, earlier rows are remembered as a pull to their coefficients, by the diagonal of their Hessian.
        """
        scaling, penalty = balanced(self.pooled, self.settings, self.intercept, rare)
        if self.exact or self.earlier is None:
            return self._objective(scaling, penalty), 1.0
        share = self.marginals.weight / self.pooled.weight
        pull = (1 - share) * np.append(1.0, mean_squares(self.earlier, scaling.centre)) * scaling.factor**2
        penalty = replace(penalty, l1=share * penalty.l1, l2=share * penalty.l2, pull=pull, anchor=scaling.theta(line))
        return self._objective(scaling, penalty, self.pooled.weight), share

    def _met(self, loss: float) -> str:
        """The threshold that ended the run."""
        absolute = self.settings.tol is None or self._rule.atol >= threshold(self._rule, loss)
        return "atol" if self.settings.atol is not None and absolute else "tol"


def _finite(point: Point) -> Point:
    if not math.isfinite(point.loss):
        raise DataError("The loss at the start overflows. Start nearer to zero, or rescale the largest columns.")
    return point
