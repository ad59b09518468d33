"""A model as a function of one or two predictors, whatever its formula makes of them, averaged over any others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lineal.data.counterfactual import Expansion
from lineal.data.scenarios import Scenarios
from lineal.formula.scale import Scale
from lineal.inference.effects import estimates
from lineal.inference.tests import t_critical
from lineal.kernels import Floats
from lineal.output.plots.fit_plots import Surface
from lineal.output.plots.sample import PlotSample
from lineal.results.averages import AveragedData, Averages, Question, average
from lineal.results.figures.gather import Source
from lineal.results.figures.variables import Dimension, PlotVariable
from lineal.results.prediction import FittedLine

_LINE_STEPS, _PLANE_STEPS = 200, 25
_SCALED_STEPS = 48
"""On an original scale, each point of a line may cost a prediction for every row."""


def heights(model: FittedLine, functions: Floats, interval: str | None, level: float) -> Floats:
    """The values of linear functions of the coefficients, then any bounds. NaN where aliasing would decide them."""
    flat, fit, predictor = functions.reshape(-1, functions.shape[-1]), model.inference, model.predictor()
    values = flat[:, :-1] @ model.line[0] + flat[:, -1]
    if fit:
        _, variances, identified = estimates(fit, np.nan_to_num(flat))
        values[~identified] = np.nan
    elif predictor.tolerances is not None:
        limits = np.maximum(np.abs(flat[:, :1]), 1) * predictor.tolerances
        values[(np.abs(flat[:, :-1] @ predictor.factors[0, 1:].T) > limits).any(axis=1)] = np.nan
    if fit and interval:
        half = t_critical(level, fit.covariance.df) * np.sqrt(variances + fit.sigma**2 * (interval == "prediction"))
        values = np.array([values, values - half, values + half])
    return np.asarray(values.reshape(-1, *functions.shape[:-1]))


def _laid_out(functions: Floats, dimensions: Sequence[Dimension]) -> Floats:
    """With an axis for each dimension, and NaN at the points that are not usable."""
    masks = [one.usable for one in dimensions]
    whole = np.full((*map(len, masks), functions.shape[-1]), np.nan)
    whole[np.ix_(*masks)] = functions.reshape(*(mask.sum() for mask in masks), -1)
    return whole


@dataclass(frozen=True)
class View:
    """How predictions are shown."""

    response: str
    scale: Scale | None
    interval: str | None
    level: float

    def title(self, subject: str, banded: bool = True) -> str:
        """What is drawn, and what its band is."""
        return subject + (f", {100 * self.level:g}% {self.interval}" if self.interval and banded else "")


def whole_surface(model: FittedLine, predictors: Sequence[PlotVariable], sample: PlotSample, view: View) -> Surface:
    """That of a model with no other predictors. It needs no pass, as every row would give the same."""
    x, *rest = predictors
    solid = bool(rest) and not rest[0].levels
    axes = [one.across(sample, _PLANE_STEPS, smooth=True) for one in predictors] if solid else []
    axes, by = axes or [x.across(sample, _LINE_STEPS)], [one.groups(sample) for one in rest if one.levels]
    expansion = Expansion(model.design, Scenarios([one.setting for one in by + axes]))
    functions = _laid_out(expansion.columns(np.ones((1, 1, 1))), by + axes)
    values = heights(model, functions if by else functions[None], view.interval, view.level)
    if scale := view.scale:
        ends = scale.ends if view.interval == "prediction" else scale.points
        values = np.concatenate([scale.points(values[:1]), np.sort(ends(values[1:]), axis=0)])
    title = "Fitted surface" if solid else view.title("Fit")
    return Surface(title, view.response, [one.axis for one in axes], by[0].axis if by else None, values, sample["y"])


class Effect:
    """The mean prediction over the values of one predictor, for each group of another."""

    def __init__(self, x: PlotVariable, by: PlotVariable | None, sample: PlotSample, scaled: bool) -> None:
        self.x, self.by, self.sample = x, by, sample
        self.across = x.across(sample, _SCALED_STEPS if scaled else _LINE_STEPS)
        self.groups = by.groups(sample) if by else None

    def question(self, scale: Scale | None) -> Question:
        """Levels are each averaged over their own rows. A number is set to each of its few values in all the rows."""
        at = {self.x.name: self.across.setting}
        if self.by and self.groups and not self.by.has_groups:
            return Question(self.x.name, at={self.by.name: self.groups.setting, **at}, scale=scale)
        return Question(self.x.name, by=self.by and self.by.name, at=at, scale=scale)

    def functions(self, found: Averages) -> Floats:
        """The answer to its question, with an axis for the groups and one for the grid."""
        if not (groups := self.groups):
            return _laid_out(found.functions, [self.across])[None]
        if found.question.by:
            present = set(found.labels[0][1])
            groups = groups._replace(usable=np.array([level in present for level in groups.setting.labels]))
        return _laid_out(found.functions, [groups, self.across])

    def surface(self, model: FittedLine, functions: Floats, view: View) -> Surface:
        """The lines, and the partial residuals: each row's residual, added to its line."""
        values, x, by = heights(model, functions, view.interval, view.level), self.across.axis, None
        places = np.zeros(len(x.values), int)
        if self.groups:
            places = (by := self.groups.axis).values.astype(int)
        line = np.full(len(places), np.nan)
        for k, own in enumerate(values[0]):
            if (known := ~np.isnan(own) | bool(x.levels)).any():
                line[places == k] = np.interp(x.values[places == k], x.grid[known], own[known])
        y, fitted = self.sample["y"], self.sample["fitted"]
        partial = line + (y - fitted)
        if view.scale:
            partial = view.scale.ends(_on_formula_scale(view.scale, line, np.append(y, fitted)) + (y - fitted))
        subject = "Effect in each group's own rows" if self.by and self.by.has_groups else "Effect"
        values = values[:1] if model.design.effects else values
        return Surface(view.title(subject, len(values) > 1), view.response, [x], by, values, partial)


def _on_formula_scale(scale: Scale, values: Floats, near: Floats) -> Floats:
    """The predictions that `scale` takes to these values, read from a table."""
    table = np.linspace(near.min() - np.ptp(near), near.max() + np.ptp(near), 20_001)
    order = np.argsort(points := scale.points(table), kind="stable")
    return np.asarray(np.interp(values, points[order], table[order]))


def average_effects(model: FittedLine, asked: Sequence[tuple[Effect, Scale | None]], source: Source) -> list[Floats]:
    """The `functions` of each effect on its scale, in one pass."""
    found = average(model, [effect.question(scale) for effect, scale in asked], AveragedData(*source))
    return [effect.functions(one) for (effect, _), one in zip(asked, found, strict=True)]
