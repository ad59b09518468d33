"""Plots against the strength of a penalty."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from lineal.moments import Floats
from lineal.render.canvas import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED = 10


def draw_path(
    alphas: Floats, values: Floats, names: Sequence[str], title: str, chosen: float | None, ax: Axes | None
) -> Axes:
    """A line for each column of `values`. The first few get a colour and a name."""
    ax, order = axes_or_new(ax), np.argsort(alphas)
    marker = "o" if len(alphas) == 1 else None
    ax.axhline(0.0, color="black", linewidth=0.6)
    if len(names) > _NAMED:
        ax.plot(alphas[order], values[order, _NAMED:], color="0.75", linewidth=0.7, marker=marker)
    lines = ax.plot(alphas[order], values[order, :_NAMED], marker=marker) if names else []
    labels = [literal(name) for name in names[:_NAMED]]
    if chosen is not None:
        lines.append(ax.axvline(chosen, color="0.3", linestyle="--", linewidth=1.0))
        labels.append(f"alpha {chosen:.3g}")
    if lines:
        ax.legend(lines, labels, loc="upper left", bbox_to_anchor=(1.0, 1.0), frameon=False, fontsize="small")
    return _label(ax, alphas, title, "coefficient × sd of its column")


def draw_errors(alphas: Floats, mean: Floats, std_err: Floats, title: str, chosen: float, ax: Axes | None) -> Axes:
    """The held-out error, a band of one standard error, and the chosen alpha."""
    ax, mean = axes_or_new(ax), np.where(np.isfinite(mean), mean, np.nan)
    ax.fill_between(alphas, mean - std_err, mean + std_err, alpha=0.25, linewidth=0, label="± one standard error")
    ax.plot(alphas, mean, marker=".", markersize=4, label="mean")
    ax.axvline(chosen, color="0.3", linestyle="--", linewidth=1.0, label=f"alpha {chosen:.3g}")
    ax.legend(frameon=False, fontsize="small")
    return _label(ax, alphas, title, "held-out mean squared error")


def _label(ax: Axes, alphas: Floats, title: str, quantity: str) -> Axes:
    if alphas.all():
        ax.set_xscale("log")
    elif alphas.any():
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
        ax.set_xlim(0.0, alphas.max())
    ax.set(xlabel="alpha", ylabel=quantity, title=literal(title))
    return ax
