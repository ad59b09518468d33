"""Plots of a fit: its line or plane among the data, its predictions, and its coefficients."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lineal.kernels import Floats
from lineal.output.document import number
from lineal.output.plots import marks
from lineal.output.plots.marks import BLUE, GREY, PALETTE, RED, label
from lineal.output.plots.sample import PlotSample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED_LEVELS = 30


class Axis(NamedTuple):
    """A numeric predictor: its name and kind, its value in each sampled row, and a grid over its range."""

    name: str
    kind: str
    values: Floats
    grid: Floats


@dataclass
class Surface:
    """The predictions over a grid of one or two variables."""

    response: str
    numbers: Sequence[Axis]
    factor: str | None
    levels: Sequence[object]
    heights: Floats
    """The predictions and then any lower and upper bounds, each with an axis for the levels and one for each number."""
    band: str
    """What the bounds are."""


def lines(ax: Axes, sample: PlotSample, surface: Surface) -> None:
    """The data, and a fitted line and its band for each level."""
    (x,), several = surface.numbers, len(surface.levels) > 1
    marks.frame(ax, f"Fit{surface.band}", label(x.name), label(surface.response))
    if len(surface.levels) > len(PALETTE):
        marks.points(ax, sample, x.values, sample["y"], color=GREY)
        breaks = np.full((len(surface.levels), 1), np.nan)
        across = np.tile(np.append(x.grid, np.nan), len(breaks))
        ax.plot(across, np.hstack([surface.heights[0], breaks]).ravel(), color=BLUE, linewidth=0.6, alpha=0.5)
        ax.legend(ax.lines[-1:], [f"{len(breaks):,} levels of {label(surface.factor)}"], fontsize=9, frameon=False)
    else:
        colours = np.array(PALETTE)[sample["level"].astype(int)] if several else BLUE
        marks.points(ax, sample, x.values, sample["y"], color=colours)
        handles = []
        for (line, *band), colour in zip(surface.heights.swapaxes(0, 1), PALETTE if several else [RED], strict=False):
            handles += ax.plot(x.grid, line, color=colour, linewidth=2)
            if band:
                ax.fill_between(x.grid, band[0], band[1], color=colour, alpha=0.18, linewidth=0)
        if several:
            names = [label(level) for level in surface.levels]
            ax.legend(handles, names, title=label(surface.factor), fontsize=9, frameon=False)
    _show_dates(ax.xaxis, x)


def level_means(ax: Axes, sample: PlotSample, surface: Surface) -> None:
    """The data at each level of a factor, and the fitted value with its interval."""
    marks.frame(ax, f"Fit{surface.band}", label(surface.factor), label(surface.response))
    places, (fitted, *band) = np.arange(len(surface.levels)), surface.heights
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(sample.positions))
    marks.points(ax, sample, sample["level"] + jitter, sample["y"])
    few = len(places) <= _NAMED_LEVELS
    ax.plot(places, fitted, "o", color=RED, markersize=6 if few else 2)
    if band:
        ax.vlines(places, band[0], band[1], color=RED, linewidth=2 if few else 0.6)
    named = places if few else places[:: len(places) // 12]
    names = [label(surface.levels[k]) for k in named]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 30 else {}
    ax.set_xticks(named, names, **slant)


def plane(ax: Any, sample: PlotSample, surface: Surface) -> None:
    """The fitted surface among the data: in perspective on 3D axes, and as filled contours on flat ones."""
    (a, b), y = surface.numbers, sample["y"]
    grid, fitted = np.meshgrid(a.grid, b.grid, indexing="ij"), surface.heights[0, 0]
    marks.frame(ax, "Fitted surface", label(a.name), label(b.name))
    if ax.name == "3d":
        ax.plot_surface(*grid, fitted, color=BLUE, alpha=0.25, shade=False, edgecolor=BLUE, linewidth=0.15)
        colours = np.where(sample["residual"] > 0, RED, BLUE)
        marks.points(ax, sample, a.values, b.values, y, color=colours, depthshade=False)
        ax.set_zlabel(label(surface.response))
        ax.locator_params(nbins=5)
        ax.tick_params(labelsize=8)
        ax.xaxis.labelpad = ax.yaxis.labelpad = ax.zaxis.labelpad = 9
        ax.set_box_aspect(None, zoom=0.92)
    else:
        dots = marks.points(ax, sample, a.values, b.values, c=y, alpha=1, edgecolors="white", linewidths=0.4, zorder=2)
        ax.contourf(*grid, fitted, levels=12, norm=dots.norm, cmap=dots.cmap, alpha=0.5)
        ax.figure.colorbar(dots, ax=ax, label=label(surface.response))
    _show_dates(ax.xaxis, a)
    _show_dates(ax.yaxis, b)


def _show_dates(axis: Any, variable: Axis) -> None:
    if variable.kind == "date":
        dates = importlib.import_module("matplotlib.dates")  # It has no type hints.
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def actual(ax: Axes, sample: PlotSample, response: str) -> None:
    """The response against its prediction, with the line of equality."""
    marks.frame(ax, "Actual and predicted", f"Predicted {label(response)}", f"Actual {label(response)}")
    marks.points(ax, sample, sample["fitted"], sample["y"])
    middle = float(np.median(sample["fitted"]))
    marks.guide(ax, (middle, middle), 1.0, color=RED, linestyle="-", linewidth=1.5)


def added_variable(ax: Axes, sample: PlotSample, name: str, response: str, coef: float) -> None:
    """What the other columns leave of the response, against what they leave of one column. The slope is its `coef`."""
    x = sample[f"alone {name}"]
    y = sample["error"] + coef * x
    marks.frame(ax, f"Slope {number(coef, 4)}", f"{label(name)} | others", f"{label(response)} | others")
    marks.points(ax, sample, x, y)
    marks.guide(ax, (0.0, 0.0), coef, color=RED, linestyle="-", linewidth=1.5)
    marks.name_rows(ax, sample, x, y, x * sample["error"])


def coefficients(ax: Axes, names: Sequence[str], values: Floats, title: str) -> None:
    """A dot for each estimate. `values` holds the estimates and then any lower and upper bounds."""
    (estimates, *bounds), places = values, np.arange(len(names))
    marks.frame(ax, title, "Estimate", "")
    ax.axvline(0, color=GREY, linestyle="--", linewidth=1)
    if bounds:
        ax.hlines(places, bounds[0], bounds[1], color=BLUE, linewidth=2)
    ax.plot(estimates, places, "o", color=BLUE, markersize=6 if len(names) < 15 else 4)
    size = 10 if len(names) < 15 else 7
    ax.set_yticks(places, [label(name) for name in names], fontsize=size)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    for place, estimate in zip(places.tolist(), estimates.tolist(), strict=True):
        text = "aliased" if np.isnan(estimate) else number(estimate, 3)
        ax.text(1.02, place, text, transform=ax.get_yaxis_transform(), va="center", fontsize=size - 1, color=GREY)
