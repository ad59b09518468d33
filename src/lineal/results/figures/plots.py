"""`LinearModel.plot`: which plot to draw, what it needs from the rows, and on which axes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lineal.errors import LinealError, listing, quote
from lineal.formula.scale import Scale
from lineal.inference import Inference, RowMeasures
from lineal.inference.tests import t_critical
from lineal.options import check_choice
from lineal.output.plots import fit_plots, marks
from lineal.output.plots.residual_plots import RESIDUAL_PLOTS, Residuals
from lineal.output.plots.sample import PlotSample, Ranks
from lineal.results.base import Named, shown_columns
from lineal.results.describe import aliased_names
from lineal.results.figures.event import event_painter
from lineal.results.figures.gather import Needs, Sketch, Source, open_plotted, sketch
from lineal.results.figures.surface import Effect, View, average_effects, whole_surface
from lineal.results.figures.variables import PlotVariable, pictured
from lineal.results.figures.wording import Wording
from lineal.results.prediction import INTERVALS, FittedLine
from lineal.sources import SourceOptions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS = ("line", "plane", "effect", "actual", *RESIDUAL_PLOTS, "diagnostics", "coefficients", "event", "added_variable")
_LEAST_SQUARES_ONLY = ("leverage", "diagnostics", "added_variable")
_TAKEN_BY = {
    "terms": ("coefficients", "event", "added_variable"),
    "interval": ("line", "effect"),
    "level": ("line", "effect", "coefficients", "event"),
    "x": ("effect", "event"),
    "by": ("effect",),
    "scale": ("line", "plane", "effect", "actual"),
}
_MOST_ADDED = 6
_LEVEL = 0.95

Painter: TypeAlias = Callable[["Axes"], None]


@dataclass(frozen=True)
class Choices:
    """The options that only some kinds take."""

    terms: str | Sequence[str] | None = None
    interval: str | None = None
    level: float | None = None
    x: str | None = None
    by: str | None = None
    scale: Scale | None = None
    words: Wording | None = None
    """For labels in plain words, in place of the formula's."""

    def check(self, model: FittedLine, kind: str) -> None:
        """Refuse those that would have no effect."""
        for name, kinds in _TAKEN_BY.items():
            if getattr(self, name) is not None and kind not in kinds:
                raise LinealError(f"`{name}` has no effect on the plot {quote(kind)}. Leave it out.")
        if self.interval is not None:
            check_choice("interval", self.interval, (*INTERVALS, "none"))
        if kind == "effect" and self.interval == "prediction":
            raise LinealError("An effect is an average over rows, so it has no prediction band. Leave out `interval`.")
        if self.level is not None and self.interval == "none":
            raise LinealError("`level` has no effect without an interval. Leave it out.")
        if self.level is not None and model.inference and kind in ("coefficients", "event"):
            t_critical(self.level, 1)
        elif self.level is not None or self.interval in INTERVALS:
            model.predictor("confidence", self.coverage)

    @property
    def coverage(self) -> float:
        """`level`, or its default."""
        return _LEVEL if self.level is None else self.level

    def response(self, model: FittedLine) -> str:
        """The name of the response, on the scale that is shown."""
        if self.scale:
            return self.words.expression(self.scale.name) if self.words else self.scale.name
        return self.words.response if self.words else model.design.response

    def name(self, name: str) -> str:
        """That of a coefficient."""
        return self.words.name(name) if self.words else name

    def view(self, model: FittedLine, by: PlotVariable | None = None, *, banded: bool = True) -> View:
        """How to show predictions, with a line for each level of `by`."""
        crowded = bool(by and by.levels and len(by.levels.labels) > len(marks.PALETTE))
        if crowded and (self.interval in INTERVALS or self.level):
            raise LinealError(
                f"Bands are drawn for at most {len(marks.PALETTE)} levels. Leave out `interval` and `level`."
            )
        banded &= bool(model.inference and model.inference.df_resid > 0 and not crowded and self.interval != "none")
        return View(
            self.response(model), self.scale, (self.interval or "confidence") if banded else None, self.coverage
        )


def plot(model: FittedLine, kind: str | None, ax: Any, choices: Choices, source: Source) -> Any:
    """What `LinearModel.plot` returns."""
    if kind is None:
        kind = "effect" if choices.x is not None else "coefficients" if source.data is None else default_kind(model)
    check_choice("kind", kind, KINDS)
    if kind in _LEAST_SQUARES_ONLY and not model.inference:
        raise LinealError(f"Only a least-squares fit has the plot {quote(kind)}. Use `residuals`, or `lineal.fit`.")
    choices.check(model, kind)
    if kind in ("coefficients", "event"):
        source.options.refuse(list(SourceOptions.__annotations__), "the coefficient plot, which reads no data")
        if source.weights is not None:
            raise LinealError("The option `weights` has no effect on the coefficient plot. Leave it out.")
        named = choices.x if choices.terms is None else choices.terms
        return _draw(
            [event_painter(model, named, choices.coverage) if kind == "event" else coefficient_painter(model, choices)],
            ax,
        )
    if source.data is None:
        raise LinealError(f"The plot {quote(kind)} needs the data, as a model does not hold its rows.")
    if kind == "effect":
        return _draw([_effect_painter(model, choices, source)], ax)
    needs = Needs(
        _pictured(model, kind) if kind in ("line", "plane") else (),
        standardized=kind in ("qq", "scale_location", "leverage", "diagnostics"),
        added=_added(model, choices.terms) if kind == "added_variable" else (),
    )
    found = painters(model, kind, needs, sketch(model, needs, source), choices)
    if kind == "plane" and ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(6.4, 5.2), layout="constrained").add_subplot(projection="3d")
    return _draw(found, ax)


def default_kind(model: FittedLine) -> str:
    """The plot that shows the most of this model. A plane through collinear points would be arbitrary."""
    kind = _shape(pictured(model.design))
    return "actual" if kind == "plane" and model.predictor().tolerances is not None else kind


def _shape(predictors: Sequence[PlotVariable]) -> str:
    return "actual" if not predictors else "plane" if predictors[1:] and not predictors[1].levels else "line"


def painters(model: FittedLine, kind: str, needs: Needs, found: Sketch, choices: Choices) -> list[Painter]:
    """What draws each panel of a plot."""
    sample, scale = found.sample, choices.scale
    if kind == "added_variable":
        response, coef = replace(choices, scale=None).response(model), Named(model.design, model.line[0])
        draw = partial(fit_plots.added_variable, sample=sample, response=response)
        return [partial(draw, key=f"alone {name}", name=choices.name(name), coef=coef[name]) for name in needs.added]
    if kind not in ("actual", "line", "plane"):
        return _residual_painters(kind, found.residuals(model))
    if scale:
        y, fitted = scale.ends(sample["y"]), scale.points(sample["fitted"])
        sample = replace(sample, columns={**sample.columns, "y": y, "fitted": fitted})
    if kind == "actual":
        return [partial(fit_plots.actual, sample=sample, response=choices.response(model))]
    view = choices.view(model, next(iter(needs.predictors[1:]), None), banded=kind == "line")
    surface = whole_surface(model, needs.predictors, sample, view)
    return [partial(fit_plots.lines if kind == "line" else fit_plots.plane, sample=sample, surface=surface)]


def _effect_painter(model: FittedLine, choices: Choices, source: Source) -> Painter:
    names = [one for one in model.design.by_name.predictors if not any(one in f for f in model.design.by_name.absorbed)]
    if choices.x is None and len(names) != 1:
        raise LinealError(f"An effect plot needs `x`, the column to vary. Choose from {listing(names) or 'none'}.")
    x = PlotVariable.named(model.design, names[0] if choices.x is None else choices.x)
    by = None if choices.by is None else PlotVariable.named(model.design, choices.by)
    if by and set(by.columns) & set(x.columns):
        raise LinealError(f"`x` and `by` both use {quote(by.columns[0])}. Leave out `by`, or name another column.")
    view, predictors = choices.view(model, by), [x, by] if by else [x]
    rows = open_plotted(model, source, [one.carried for one in predictors], fitted=False)
    rows.check_rereadable("an effect plot")
    effect = Effect(x, by, sketch(model, Needs(predictors), source, rows).sample, bool(view.scale))
    surface = effect.surface(model, average_effects(model, [(effect, view.scale)], source)[0], view)
    if np.isnan(surface.heights[0]).all():
        raise LinealError(
            f"The effect of {quote(x.name)} would depend on which column was aliased. Refit without the aliased terms."
        )
    return partial(fit_plots.lines, sample=effect.sample, surface=surface)


def coefficient_painter(model: FittedLine, choices: Choices) -> Painter:
    """By default it leaves out the intercept, whose size would flatten the rest, and folds long factors."""
    design = model.design
    if choices.terms is None:
        places = [k + design.intercept for k in shown_columns(design, False) if isinstance(k, int)]
        places = places or [0] * design.intercept
    else:
        places = _places(model, choices.terms)
    values, title = [fit.coef if (fit := model.inference) else model.line[0]], "Coefficients"
    if fit and fit.df_resid > 0:
        values += fit.bounds(choices.coverage)
        title += f", {100 * choices.coverage:g}% confidence"
    names = ["Intercept" if k < design.intercept else choices.name(design.name(k - design.intercept)) for k in places]

    def paint(ax: Axes) -> None:
        fit_plots.coefficients(ax, names, np.array(values)[:, 1 - design.intercept :][:, places], title)
        if choices.terms is None and len(places) < design.width:
            ax.set_xlabel(f"Estimate ({len(places)} of {design.width:,} shown)")

    return paint


def plot_measures(fit: Inference, weighted: bool, measures: list[RowMeasures], kind: str, ax: Any) -> Any:
    """What `Diagnosis.plot` returns."""
    check_choice("kind", kind, ("diagnostics", *RESIDUAL_PLOTS))

    def samples() -> Iterator[PlotSample]:
        start = 0
        for part in measures:
            used, residual = np.flatnonzero(~np.isnan(part.fitted)), part.residual
            if weighted:
                residual = np.nan_to_num(part.standardized * np.sqrt(1 - part.leverage) * fit.sigma)
            columns = {"fitted": part.fitted, "residual": residual, "leverage": part.leverage}
            columns.update(standardized=part.standardized, cooks=part.cooks_distance)
            yield PlotSample.of(start + used, {name: values[used] for name, values in columns.items()})
            start += len(part.fitted)

    ranks = functools.reduce(operator.add, (Ranks.of(part.standardized) for part in measures))
    found = Residuals(functools.reduce(operator.add, samples()), ranks, fit.solution.rank + fit.n_absorbed, weighted)
    return _draw(_residual_painters(kind, found), ax)


def leading_columns(fit: Inference) -> list[str]:
    """The columns for added-variable plots: all, or of many those with the largest |t|, numbers before levels."""
    design, size = fit.design, np.nan_to_num(np.abs(fit.t_value))[1:]
    estimated = np.flatnonzero(fit.solution.kept[1:]).tolist()
    estimated.sort(key=lambda k: (bool(design.columns[k].cell[1]), -size[k]))
    return [design.name(k) for k in sorted(estimated[:_MOST_ADDED])]


def _residual_painters(kind: str, found: Residuals) -> list[Painter]:
    return [partial(draw, found=found) for name, draw in RESIDUAL_PLOTS.items() if kind in (name, "diagnostics")]


def _draw(found: Sequence[Painter], ax: Any) -> Any:
    axes = marks.panels(ax, len(found))
    for paint, one in zip(found, axes, strict=True):
        paint(one)
    return axes[0] if len(axes) == 1 else axes


def _pictured(model: FittedLine, kind: str) -> list[PlotVariable]:
    if _shape(predictors := pictured(model.design)) != kind:
        wanted = "two numeric variables" if kind == "plane" else "one variable, or one number and one factor"
        raise LinealError(
            f"A {kind} needs a model of {wanted}. For this one, use {quote(default_kind(model))}, or `effect` with `x`."
        )
    return predictors


def _places(model: FittedLine, terms: str | Sequence[str]) -> list[int]:
    """The places in `coef` of these coefficients or terms."""
    found = model.design.find_terms("terms", terms or [terms])
    return list(dict.fromkeys(k + model.design.intercept for term in found for k in term.columns))


def _added(model: FittedLine, terms: str | Sequence[str] | None) -> list[str]:
    assert model.inference is not None
    if model.inference.projection and model.inference.projection.instrumented:
        raise LinealError("Two-stage least squares has no added-variable plot. Draw those of its `first_stage`.")
    known = model.design.coef_names
    names = leading_columns(model.inference) if terms is None else [known[k] for k in _places(model, terms)]
    for name in set(names) & set(aliased_names(model.inference)):
        raise LinealError(f"{quote(name)} is aliased, so it adds nothing to the other columns. Leave it out.")
    if not 0 < len(names) <= 4 * _MOST_ADDED:
        raise LinealError(f"Added-variable plots need from 1 to {4 * _MOST_ADDED} columns, not {len(names):,}.")
    return names
