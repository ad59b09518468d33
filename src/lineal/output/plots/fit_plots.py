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
    """A variable: its name and kind, its value in each sampled row, and the values at which the model is drawn."""

    name: str
    kind: str
    values: Floats
    grid: Floats
    levels: Sequence[str] = ()
    """The name of each point of the grid, if it has no points between them. `values` are then places in it."""


@dataclass
class Surface:
    """The predictions over a grid of one or two variables, for each group."""

    title: str
    response: str
    axes: Sequence[Axis]
    by: Axis | None
    heights: Floats
    """The predictions and then any lower and upper bounds, each with an axis for the groups and one for each grid."""
    y: Floats
    """The height of each sampled row."""


def lines(ax: Axes, sample: PlotSample, surface: Surface) -> None:
    """The rows, and for each group a line with its band, or over levels a mark for each with its interval."""
    (x,), by = surface.axes, surface.by
    marks.frame(ax, surface.title, label(x.name), label(surface.response))
    size = len(by.levels) if by else 1
    shifts = (np.arange(size) - (size - 1) / 2) * 0.7 / size * bool(x.levels)
    groups = by.values.astype(int) if by else np.zeros(len(x.values), int)
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(groups)) / size * bool(x.levels)
    colours = np.array(PALETTE)[groups] if 1 < size <= len(PALETTE) else GREY if size > 1 else BLUE
    marks.points(ax, sample, x.values + shifts[groups] + jitter, surface.y, faint=True, color=colours)
    if by and size > len(PALETTE):
        across, up = (
            np.pad(one, [(0, 0), (0, 1)], constant_values=np.nan) for one in (x.grid[None], surface.heights[0])
        )
        ax.plot(np.tile(across[0], size), up.ravel(), color=BLUE, linewidth=0.6, alpha=0.5)
        ax.legend(ax.lines[-1:], [f"{size:,} levels of {label(by.name)}"], fontsize=9, frameon=False)
    else:
        for k, colour in enumerate(PALETTE[:size] if size > 1 else [RED]):
            (_marks if x.levels else _curve)(ax, x.grid + shifts[k], surface.heights[:, k], colour)
        if by and size > 1:
            ax.legend(ax.lines[-size:], list(map(label, by.levels)), title=label(by.name), fontsize=9, edgecolor="none")
    marks.separate_thousands(ax.xaxis)
    marks.separate_thousands(ax.yaxis)
    _name_levels(ax, x.levels)
    _show_dates(ax.xaxis, x)


def _curve(ax: Axes, x: Floats, heights: Floats, colour: str) -> None:
    ax.plot(x, heights[0], color=colour, linewidth=2)
    if len(heights) > 1:
        ax.fill_between(x, heights[1], heights[2], color=colour, alpha=0.2, linewidth=0)


def _marks(ax: Axes, x: Floats, heights: Floats, colour: str) -> None:
    few = len(x) <= _NAMED_LEVELS
    ax.plot(x, heights[0], "_", color=colour, markersize=min(20, 120 / len(x)) if few else 2, mew=2, zorder=3)
    if len(heights) > 1:
        ax.vlines(x, heights[1], heights[2], color=colour, linewidth=min(10, 60 / len(x)) if few else 0.6, alpha=0.45)


def _name_levels(ax: Axes, levels: Sequence[str]) -> None:
    if levels:
        named = range(0, len(levels), 1 if len(levels) <= _NAMED_LEVELS else len(levels) // 12)
        names = [label(levels[k]) for k in named]
        slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len(names) * max(map(len, names)) > 35 else {}
        ax.set_xticks(named, names, **slant)
        ax.set_xlim(-0.6, len(levels) - 0.4)


def plane(ax: Any, sample: PlotSample, surface: Surface) -> None:
    """The fitted surface among the data: in perspective on 3D axes, and as filled contours on flat ones."""
    (a, b), y = surface.axes, surface.y
    grid, fitted = np.meshgrid(a.grid, b.grid, indexing="ij"), surface.heights[0, 0]
    marks.frame(ax, surface.title, label(a.name), label(b.name))
    if ax.name == "3d":
        ax.plot_surface(*grid, fitted, color=BLUE, alpha=0.25, shade=False, edgecolor=BLUE, linewidth=0.15)
        colours = np.where(y > sample["fitted"], RED, BLUE)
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
    marks.separate_thousands(ax.xaxis)
    marks.separate_thousands(ax.yaxis)
    middle = float(np.median(sample["fitted"]))
    marks.guide(ax, (middle, middle), 1.0, color=RED, linestyle="-", linewidth=1.5)


def added_variable(ax: Axes, sample: PlotSample, key: str, name: str, response: str, coef: float) -> None:
    """What the other columns leave of the response, against what they leave of one column. The slope is its `coef`."""
    x = sample[key]
    y = sample["error"] + coef * x
    marks.frame(
        ax, f"Slope {number(coef, 4)}", f"{label(name)}, net of the rest", f"{label(response)}, net of the rest"
    )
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


def event(ax: Axes, levels: Sequence[Any], values: Floats, held: Sequence[str], title: str, x: str, y: str) -> None:
    """A coefficient for each level, with any bounds. `held` says why some are fixed at zero."""
    numeric = all(type(level) in (int, float) for level in levels) and len(levels) > 1
    numeric = numeric and np.diff(levels).max() <= 10 * np.median(np.diff(levels))  # Such as -1000 for never.
    places, (estimates, *bounds) = np.array(levels if numeric else range(len(levels)), float), values
    marks.frame(ax, label(title) if len(title) > 70 else marks.literal(title), label(x), f"Change in {label(y)}")
    ax.axhline(0, color=GREY, linestyle="--", linewidth=1)
    if bounds:
        ax.vlines(places, bounds[0], bounds[1], color=BLUE, linewidth=2 if len(places) < 40 else 1)
    ax.plot(places, estimates, "o", color=BLUE, markersize=6 if len(places) < 40 else 3)
    for reason, colour in ("reference", RED), ("aliased", GREY):
        if len(fixed := places[[one == reason for one in held]]):
            ax.plot(fixed, 0 * fixed, "o", color=colour, markerfacecolor="white", markersize=7)
            ax.annotate(reason, (fixed[0], 0), (0, 8), textcoords="offset points", ha="center", color=colour, size=8)
    ax.margins(x=0.07)
    step = -(-len(places) // 12)
    ax.set_xticks(places[::step], [f"{one:g}" if type(one) is float else label(one) for one in levels[::step]])
    ax.tick_params(axis="x", labelrotation=0 if max(len(str(one)) for one in levels) < 6 else 30)
