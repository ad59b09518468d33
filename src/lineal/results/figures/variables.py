"""A model's predictors as the axes of plots: what a pass carries for each, and the values that it is set to."""

from __future__ import annotations

import datetime as dt
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lineal.data.scenarios import (
    Setting,
    at_values,
    every_level,
    level_keys,
    only_steps,
    require_column,
    stored_factors,
)
from lineal.formula import Design, Node, Operand
from lineal.formula.evaluate import evaluate
from lineal.formula.expression import CONDITIONS, DATE_PARTS, apply, column
from lineal.kernels import Floats, Mask
from lineal.output.plots.fit_plots import Axis
from lineal.output.plots.sample import PlotSample
from lineal.results.figures.wording import Wording, amount, level_name
from lineal.sources import ReadOptions

_OTHER = "(any other)"
_FEW = 4
_CALENDAR = {
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
}


class Dimension(NamedTuple):
    """A predictor, as a plot shows it and as the model is given it."""

    axis: Axis
    setting: Setting
    usable: Mask
    """The points of the grid at which the model is defined. The setting has only those."""


@dataclass(frozen=True, eq=False)
class PlotVariable:
    """A column, or the term with levels that is all the model makes of it."""

    design: Design
    name: str
    """As `means` takes it."""
    columns: tuple[str, ...]
    carried: str | Node
    """What gives each row's value, or its place among the levels."""
    levels: Setting | None = None
    operand: Operand | None = None

    @staticmethod
    def named(design: Design, name: object) -> PlotVariable:
        """The one that a user's name means."""
        target, options = require_column(design, name), ReadOptions()
        if isinstance(target, str) and stored_factors(design, target):
            return PlotVariable(design, target, (target,), target, every_level(design, target, options, boolean=False))
        if operand := only_steps(design, target) if isinstance(target, str) else target:
            levels = every_level(design, operand, options, boolean=False)
            carried = operand.nodes[0] if operand.basis else operand.name
            return PlotVariable(design, operand.name, operand.variables, carried, levels, operand)
        assert isinstance(target, str)
        label, nodes = Node("label", name=target), (node for one in design.by_name.right_side for node in one.nodes)
        if not (tests := [part for node in nodes for part in node.walk() if label in part.args]):
            return PlotVariable(design, target, (target,), target)
        texts = list(dict.fromkeys(arg for test in tests for arg in test.args if arg.op == "text"))
        steps = (apply("*", len(texts) - k, apply("==", label, text)) for k, text in enumerate(texts))
        place = functools.reduce(functools.partial(apply, "-"), steps, Node("number", value=len(texts)))
        levels = at_values(design, target, [*(text.name for text in texts), _OTHER], options)
        return PlotVariable(design, target, (target,), place, levels)

    @property
    def key(self) -> str:
        """What a sample calls its values."""
        return f"value of {self.name}"

    @property
    def has_groups(self) -> bool:
        """Whether the model's own levels sort the rows into groups."""
        return self.levels is not None and (self.operand is not None or isinstance(self.carried, str))

    @property
    def is_condition(self) -> bool:
        """Whether its levels say if something holds."""
        return bool(self.operand and self.operand.nodes[0].op in CONDITIONS)

    @property
    def is_seasonal(self) -> bool:
        """Whether it is a date of which the model uses a part, such as the month."""
        nodes = (part for one in self.design.by_name.right_side for node in one.nodes for part in node.walk())
        return self._kind == "date" and any(one.op in DATE_PARTS and self.name in one.variables() for one in nodes)

    @property
    def title(self) -> str:
        """Its name in plain words."""
        return Wording(self.design).operand(self.operand) if self.operand else self.name

    def across(self, sample: PlotSample, steps: int, *, smooth: bool = False) -> Dimension:
        """Every level, or a grid over the rows' range. Unless `smooth`, 0 and 1 alone are levels."""
        values = _known(sample[self.key])
        if self.levels or not (smooth or np.setxor1d(values, [0.0, 1.0]).size):
            return self.groups(sample)
        low, high = float(values.min()), float(values.max())
        grid = np.linspace(low, high if high > low else low + max(abs(low), 1.0) * 1e-9, steps)
        if not smooth:  # Quantiles put more of the grid where the rows are.
            dense = np.quantile(values, np.linspace(0, 1, steps // 3), method="nearest")
            grid = np.unique(np.concatenate([grid, dense, self.landmarks(sample, 0.05)]))
        return self._at(Axis(self.title, self._kind, sample[self.key], grid))

    def groups(self, sample: PlotSample) -> Dimension:
        """Every level, or of a number a few values, to the nearest of which each row belongs."""
        values = sample[self.key]
        if self.levels:
            node = self.operand and self.operand.computed
            calendar = _CALENDAR.get(node.op) if node else None
            names = [calendar[one - 1] if calendar else level_name(one) for one in self.levels.labels]
            axis = Axis(self.title, "text", np.nan_to_num(values), np.arange(len(names), dtype=float), names)
            return Dimension(axis, self.levels, np.ones(len(names), bool))
        chosen = distinct if len(distinct := np.unique(_known(values))) <= _FEW else self.landmarks(sample, 0.1)
        nearest = np.abs(values[:, None] - chosen).argmin(axis=1).astype(float)
        found = self._at(Axis(self.title, "text", nearest, chosen, [self.written(one) for one in chosen]))
        return found._replace(axis=found.axis._replace(grid=np.arange(len(chosen), dtype=float)))

    def landmarks(self, sample: PlotSample, share: float) -> Floats:
        """Round values near the median, and near the quantiles that leave this share of the rows on each side.

        Seasons would confound two dates, so these are whole years apart, in the middle of a month, on one weekday.
        """
        values = _known(sample[self.key])
        if self.is_seasonal and (years := (np.ptp(values) - 50) // 365.25) >= 1:
            month = np.datetime64(int(values.min()) + 17, "D").astype("M8[M]").astype("M8[D]").astype(float)
            ends = month + 14 + values.min() % 1 + np.array([0, 7 * round(years * 365.25 / 7)])
            if self._defined(ends).all():
                return np.asarray(ends)
        exact = np.quantile(_known(sample[self.key][sample.uniform]), [share, 0.5, 1 - share], method="nearest")
        if exact[0] == exact[2]:
            return np.unique([values.min(), exact[1], values.max()])
        rounded = exact.round(1 - int(np.floor(np.log10(exact[2] - exact[0]))))
        fits = (rounded >= values.min()) & (rounded <= values.max()) & self._defined(rounded)
        return np.unique(np.where(fits, rounded, exact))

    def written(self, value: float, digits: int = 6) -> str:
        """One of its values."""
        if self._kind != "date":
            return amount(value, digits) if digits > 4 or abs(value) < 10**digits else f"{value:,.0f}"
        moment = dt.datetime(1970, 1, 1) + dt.timedelta(minutes=round(value * 1440))
        return moment.isoformat(" ", "minutes").removesuffix(" 00:00")

    @property
    def _kind(self) -> str:
        return self.design.by_name.variable[self.name].kind

    def _at(self, axis: Axis) -> Dimension:
        usable = self._defined(axis.grid)
        return Dimension(
            axis, Setting(self.name, axis.grid[usable].tolist(), {column(self.name): axis.grid[usable]}), usable
        )

    def _defined(self, grid: Floats) -> Mask:
        """Where its own transforms are finite, and give levels that the fit had."""
        usable = np.ones(len(grid), bool)
        for f, operand in enumerate(self.design.by_name.right_side):
            for node in operand.nodes if operand.variables == (self.name,) else ():
                values = evaluate(node, {column(self.name): grid})
                usable &= np.isin(values, level_keys(self.design, f)) if operand.computed else np.isfinite(values)
        return usable


def _known(values: Floats) -> Floats:
    """A value can be missing in a usable row, if other columns decide its condition."""
    return values[~np.isnan(values)]


def pictured(design: Design) -> list[PlotVariable]:
    """The predictors, numbers first, if they are all that a line or a plane needs: one, or two with a number."""
    names = design.by_name.predictors if (design.spec or design.width < 3) and not design.effects else []
    found = sorted((PlotVariable.named(design, name) for name in names[:3]), key=lambda one: bool(one.levels))
    return found if len(found) == 1 or (len(found) == 2 and not found[0].levels) else []
