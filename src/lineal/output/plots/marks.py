"""The marks that plots of a fit are made of, in one style."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.errors import LinealError, count, printable
from lineal.kernels import Floats
from lineal.output.plots.sample import SAMPLE_ROWS, PlotSample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, RED, GREY = "#2a6f9e", "#d1492e", "#7a7f87"
PALETTE = (BLUE, "#e08a1e", "#2e9470", "#b5487f", "#7a5cb8", "#8c6239", "#3bb0c9", "#8f9a27", RED, "#44484f")
_LONGEST = 48
_SPAN = 2 / 3


def label(text: object) -> str:
    """A user's text as typed, without its middle if it would crowd out the plot."""
    typed, half = str(text), _LONGEST // 2
    return literal(typed if len(typed) <= _LONGEST else f"{typed[:half]}…{typed[1 - half :]}")


def panels(ax: Any, size: int) -> Any:
    """An array of this many axes: those given, or those of a new pyplot figure."""
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        across = min(size, 2 if size == 4 else 3)
        down = math.ceil(size / across)
        figure = pyplot.figure(figsize=(4.6 * across, 3.5 * down) if size > 1 else (6.4, 4.4), layout="constrained")
        ax = [figure.add_subplot(down, across, k + 1) for k in range(size)]
    given = np.ravel(np.array(ax, object))
    if len(given) != size or not all(isinstance(one, Axes) for one in given):
        raise LinealError(f"This plot has {count(size, 'panel')}, so `ax` must be that many matplotlib axes.")
    return given


def axes_or_new(ax: Axes | None) -> Axes:
    """The given axes, or those of a new pyplot figure."""
    found: Axes = panels(ax, 1)[0]
    return found


def frame(ax: Axes, title: str, x: str, y: str) -> None:
    """Name the plot and its axes."""
    from matplotlib.ticker import AutoLocator

    if isinstance(ticks := ax.xaxis.get_major_locator(), AutoLocator):
        ticks.set_params(nbins=6)  # The default leaves room for three digits only.
    ax.set_title(title, fontsize=11, loc="left")
    ax.set(xlabel=x, ylabel=y, axisbelow=True)
    if ax.name != "3d":
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color=GREY, alpha=0.15)


def separate_thousands(axis: Any) -> None:
    """Write 250,000 on an axis of large amounts. Years and values that differ little are left alone."""
    low, high = axis.get_view_interval()
    if 1e4 <= max(-low, high) < 1e10 and high - low > 100:
        axis.set_major_formatter("{x:,.10g}")
        if axis.axis_name == "x":
            axis.axes.locator_params(axis="x", nbins=4)


def remark(ax: Axes, text: str) -> None:
    """Small print at the top right."""
    ax.set_title(text, fontsize=7.5, color=GREY, loc="right")


def points(ax: Axes, sample: PlotSample, *coordinates: Floats, faint: bool = False, **style: Any) -> Any:
    """The rows as dots, lighter the more there are or if `faint`, with a remark if they are a sample."""
    crowding = min(math.log10(max(len(sample.positions), 100) / 100) / 1.6, 1.0)
    style = {"s": 22 - 15 * crowding, "alpha": (0.75 - 0.35 * crowding) * (1 - 0.45 * faint), "linewidths": 0, **style}
    if not sample.is_whole:
        remark(ax, f"sample of {SAMPLE_ROWS:,} and extremes\nfrom {sample.n_obs:,} rows")
    return ax.scatter(*coordinates, **(style if "c" in style else {"color": BLUE, **style}))


def guide(ax: Axes, through: tuple[float, float], slope: float, **style: Any) -> None:
    """A straight line across the plot, which leaves its limits alone."""
    across, up = ax.get_xlim(), ax.get_ylim()
    ax.axline(through, slope=slope, **{"color": GREY, "linestyle": "--", "linewidth": 1, **style})
    ax.set(xlim=across, ylim=up)


def trend(ax: Axes, sample: PlotSample, x: Floats, y: Floats) -> None:
    """A local linear smooth, with tricube weights over two thirds of the rows."""
    usable = sample.uniform & np.isfinite(x) & np.isfinite(y)
    x, y = x[usable], y[usable]
    if len(x) < 8 or np.ptp(x) <= 1e-9 * np.abs(x).max():
        return
    grid = np.unique(np.quantile(x, np.linspace(0, 1, 60), method="nearest"))
    gaps = (x - grid[:, None]) / np.ptp(x)
    reach = np.maximum(np.quantile(np.abs(gaps), _SPAN, axis=1, keepdims=True), 1e-9)
    weights = (1 - np.minimum(np.abs(gaps) / reach, 1) ** 3) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centre = (weights * gaps).sum(axis=1)
    gaps -= centre[:, None]
    slope = (weights * gaps) @ y / ((weights * gaps**2).sum(axis=1) + 1e-12)
    ax.plot(grid, weights @ y - slope * centre, color=RED, linewidth=1.5)


def name_rows(ax: Axes, sample: PlotSample, x: Floats, y: Floats, size: Floats) -> None:
    """Write the row number beside the three largest, unless it would cover another."""
    spans, placed = (np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())), list[int]()
    for k in np.argsort(-np.abs(size))[:3].tolist():
        clear = all(abs(x[k] - x[j]) > 0.12 * spans[0] or abs(y[k] - y[j]) > 0.04 * spans[1] for j in placed)
        if abs(size[k]) > 0 and clear:
            side = -1 if x[k] > np.mean(ax.get_xlim()) else 1
            place: dict[str, Any] = {"xytext": (4 * side, 0), "ha": "left" if side > 0 else "right", "va": "center"}
            ax.annotate(str(sample.positions[k]), (x[k], y[k]), textcoords="offset points", fontsize=7.5, **place)
            placed.append(k)


def nothing(ax: Axes, reason: str) -> None:
    """Say why a plot is empty."""
    ax.text(0.5, 0.5, reason, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])


def literal(text: object) -> str:
    """A label that matplotlib will not read as mathematics."""
    return printable(text).replace("$", r"\$")
