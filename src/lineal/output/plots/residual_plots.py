"""R's four residual plots."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lineal.output.plots import marks
from lineal.output.plots.sample import PlotSample, Ranks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNDEFINED = "Undefined: the fit leaves no residuals"
_STANDARDISED = "Standardised residual"


@dataclass
class Residuals:
    """What the plots draw."""

    sample: PlotSample
    """With `fitted`, `residual` (times the root of the weight), `standardized`, and perhaps `leverage` and `cooks`."""
    ranks: Ranks
    """Of the standardised residuals."""
    rank: int
    weighted: bool


def against_fitted(ax: Axes, found: Residuals) -> None:
    """A curve here is a shape that the model misses."""
    sample = found.sample
    x, y = sample["fitted"], sample["residual"]
    marks.frame(ax, "Residuals", "Fitted value", "Pearson residual" if found.weighted else "Residual")
    marks.points(ax, sample, x, y)
    ax.axhline(0, color=marks.GREY, linestyle="--", linewidth=1)
    marks.trend(ax, sample, x, y)
    marks.name_rows(ax, sample, x, y, y)


def normal_quantiles(ax: Axes, found: Residuals) -> None:
    """Normal errors follow the line, which passes through the quartiles."""
    ranks = found.ranks
    marks.frame(ax, "Normal Q-Q", "Normal quantile", _STANDARDISED)
    if not ranks.size:
        marks.nothing(ax, _UNDEFINED)
        return
    x, y = ranks.against_normal()
    ax.scatter(x, y, s=18 if len(x) < 300 else 7, color=marks.BLUE, alpha=0.75, linewidths=0)
    places = 1 + (ranks.size - 1) * np.array([0.25, 0.75])
    below, above = (ranks.at(end(places).astype(np.int64)) for end in (np.floor, np.ceil))
    low, high = below + (places % 1) * (above - below)
    marks.guide(ax, (0.0, (low + high) / 2), (high - low) / 1.3489795)
    if len(x) < ranks.size:
        marks.remark(ax, f"quantiles of all\n{ranks.size:,} rows")


def scale_location(ax: Axes, found: Residuals) -> None:
    """A slope here is a spread that changes with the fitted value."""
    sample = found.sample
    marks.frame(ax, "Scale-location", "Fitted value", "√|standardised residual|")
    if not found.ranks.size:
        marks.nothing(ax, _UNDEFINED)
        return
    x, y = sample["fitted"], np.sqrt(np.abs(sample["standardized"]))
    marks.points(ax, sample, x, y)
    marks.trend(ax, sample, x, y)
    ax.set_ylim(bottom=0)
    marks.name_rows(ax, sample, x, y, y)


def against_leverage(ax: Axes, found: Residuals) -> None:
    """Rows beyond the contours of Cook's distance, r^2 h / (k (1 - h)), move the fit."""
    sample = found.sample
    marks.frame(ax, "Leverage", "Leverage", _STANDARDISED)
    if not found.ranks.size:
        marks.nothing(ax, _UNDEFINED)
        return
    x, y = sample["leverage"], sample["standardized"]
    marks.points(ax, sample, x, y)
    ax.axhline(0, color=marks.GREY, linestyle="--", linewidth=1)
    right, (low, high) = 1.08 * float(x[np.isfinite(y)].max()) or 1.0, ax.get_ylim()
    ax.set(xlim=(0, right), ylim=(low, high))
    ax.locator_params(axis="x", nbins=6)
    h = np.linspace(right / 200, min(right, 0.999), 200)
    for distance, dashes in ((0.5, ":"), (1.0, "--")):
        r = np.sqrt(distance * found.rank * (1 - h) / h)
        if r[-1] < max(-low, high):
            contour = np.concatenate([h, [math.nan], h]), np.concatenate([r, [math.nan], -r])
            ax.plot(*contour, dashes, color=marks.RED, linewidth=1, label=f"Cook's distance {distance:g}")
            ax.legend(fontsize=7.5, frameon=False)
    marks.name_rows(ax, sample, x, y, sample["cooks"])


RESIDUAL_PLOTS: dict[str, Callable[..., None]] = {
    "residuals": against_fitted,
    "qq": normal_quantiles,
    "scale_location": scale_location,
    "leverage": against_leverage,
}
