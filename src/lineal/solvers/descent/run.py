"""A whole run: from summarised rows and a start to coefficients, a record and a verdict."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from lineal.data import RowCounts, Rows
from lineal.data.arrays import ArrayRows
from lineal.data.engine import map_in_order, merge_all, one_blas_thread
from lineal.errors import DataError
from lineal.moments import Floats, Mask, Moments
from lineal.solvers.descent import automatic, textbook
from lineal.solvers.descent.deck import Deck
from lineal.solvers.descent.directions import Gradient, Sampled
from lineal.solvers.descent.objective import FromMoments, FromRows, Objective, Point, Summed
from lineal.solvers.descent.rates import Schedule
from lineal.solvers.descent.scaling import Penalty, Scaling, as_asked, balanced
from lineal.solvers.descent.settings import Settings
from lineal.solvers.descent.spread import Spread
from lineal.solvers.descent.sweep import Sweep
from lineal.solvers.descent.trace import Monitor, Rule, Trace, threshold
from lineal.solvers.least_squares import Solution

_NEAR = 1e-3
"""A run at the user's rate has converged if its loss settled this near the minimum, relatively."""
_PROBE_EPOCHS = 50


@dataclass(eq=False)
class Problem:
    """Rows whose design is fixed, and what the first pass found."""

    rows: Rows
    counts: RowCounts
    spread: Spread
    exact: tuple[Moments, Solution] | None
    """The moments that define the loss, if the data is narrow enough."""
    earlier: Spread | None = None
    """The rows that a continued run has seen before."""

    @cached_property
    def pooled(self) -> Spread:
        """The spread of all rows so far."""
        return self.spread if self.earlier is None else self.earlier + self.spread

    @property
    def intercept(self) -> bool:
        """Whether the model has one."""
        return self.rows.design is not None and self.rows.design.intercept

    @cached_property
    def _summed(self) -> Summed:
        rows = self.rows
        if rows.in_memory and not (isinstance(rows, ArrayRows) and not rows.is_sparse):
            blocks = list(rows.blocks())
            return lambda work: merge_all(map_in_order(work, blocks), operator.add)
        return partial(rows.map_merge, hasty=self.counts.n_rows == self.counts.n_used)

    def objective(self, scaling: Scaling, penalty: Penalty, weight: float | None = None) -> Objective:
        """J in these coordinates. `weight` replaces the divisor W of a sum over the rows."""
        if self.exact:
            return FromMoments(*self.exact, scaling, penalty)
        return FromRows(self._summed, weight or self.spread.weight, scaling, penalty)


class Outcome(NamedTuple):
    """Where a run ended, and why."""

    line: Floats
    record: Floats
    stop_reason: str


class Run:
    """One call of `descend` or `update`."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        rng: np.random.Generator,
        record: Floats | None,
        monitor: Monitor | None,
    ) -> None:
        self._monitor = monitor
        self.problem, self.settings, self._rng, self._record = problem, settings, rng, record
        self._gain = settings.gain(problem.exact[0].weight if problem.exact else problem.spread.weight)
        mean, variance = float(problem.pooled.mean[-1]), float(problem.pooled.variance[-1])
        null = (variance + mean**2 * (not problem.intercept)) / 2
        noise = 1e-24 * null + 1e-30 * mean**2
        self._rule = Rule(settings.watches, settings.tol or 0.0, (settings.atol or 0.0) / self._gain, noise, null)

    def __call__(self, start: Floats, schedule: Schedule | None, *, standardized: bool = False) -> Outcome:
        """Descend from coefficients in the original units, or from those of the columns as `standardize` has them."""
        problem, settings = self.problem, self.settings
        with contextlib.ExitStack() as stack, np.errstate(all="ignore"):
            deck = None
            if not problem.exact:
                stack.enter_context(one_blas_thread())  # Between passes too, or idle threads spin into the next.
            if settings.batch_size and settings.sampling:
                deck = Deck(problem.rows, problem.spread.n_obs, settings.batch_size, settings.sampling, self._rng)
                stack.callback(deck.close)
            steps = deck.steps if deck else 1
            trace = stack.enter_context(Trace(self._record, self._gain, steps, settings.max_epochs, self._monitor))
            rare = deck.rare if deck else None
            scaling, penalty = as_asked(problem.pooled, settings, problem.intercept, rare)
            line = scaling.line(start) if standardized else start
            if schedule is None:
                line, reason = self._automatic(line, deck, trace)
            else:
                theta = start if standardized else scaling.theta(start)
                line, reason = self._textbook(problem.objective(scaling, penalty), theta, schedule, deck, trace)
        return Outcome(line, trace.rows(), reason)

    def _textbook(
        self, objective: Objective, theta: Floats, schedule: Schedule, deck: Deck | None, trace: Trace
    ) -> tuple[Floats, str]:
        parts, pooled = (objective, schedule, self.settings, self._rule, trace), self.problem.pooled
        if deck:
            sweep = Sweep(deck, objective.scaling, trace.advance)
            loop: textbook.Textbook = textbook.Stochastic(*parts).on(sweep, pooled.weight / pooled.n_obs)
        else:
            loop = (textbook.BatchOnMoments if self.problem.exact else textbook.BatchOnRows)(*parts)
        point = _finite(objective.at(theta))
        trace.start(point.loss, objective.scaling.line(theta))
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

    def _automatic(self, line: Floats, deck: Deck | None, trace: Trace) -> tuple[Floats, str]:
        objective, share = self._balanced(line, deck.rare if deck else None)
        scaling, spread = objective.scaling, self.problem.spread
        theta, guide, gain = scaling.theta(line), None, self._gain
        if deck:
            guide = Sampled(objective, Sweep(deck, scaling, trace.advance), share * spread.n_obs / spread.weight)
            gain = self.settings.gain(deck.batch * spread.weight / spread.n_obs)
        steer = guide or Gradient(objective)
        trace.start(_finite(objective.at(theta)).loss, line)
        for point, converged in automatic.epochs(objective, steer, theta, self._rule):
            loss = (point.loss - objective.penalty.pulled(point.theta)) / share
            trace.add(1, max(loss, 0.0), steer.rate / gain, point.theta[None], scaling)
            trace.advance(deck is None)
            if converged or trace.epoch == trace.end:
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
        share = problem.spread.weight / problem.pooled.weight
        pull = (1 - share) * np.append(1.0, earlier.squares(scaling.centre[1:])) * scaling.factor**2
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
