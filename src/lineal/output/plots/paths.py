"""Plots of the way that a solver took: against the strength of a penalty, or down the loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lineal.kernels import Floats, Mask
from lineal.output.plots.marks import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED, _GRID, _CONTOURS = 10, 70, 12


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


def draw_losses(curves: Mapping[str, Floats], across: str, up: str, log: bool, ax: Axes | None) -> Axes:
    """A line for each curve, given as rows of time and loss. A third column is a validation loss."""
    from matplotlib.ticker import MaxNLocator

    ax = axes_or_new(ax)
    lines, labels = [], []
    for label, (time, loss, *held) in ((label, curve.T) for label, curve in curves.items()):
        lines += ax.plot(time, loss)
        labels += [f"{label}, training", f"{label}, validation"] if held else [label]
        if held:
            lines += ax.plot(time, held[0], linestyle="--", color=lines[-1].get_color() if len(curves) > 1 else None)
    if log and any((curve[:, 1] > 0).any() for curve in curves.values()):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel=across, ylabel=up)
    ax.legend(lines, [literal(label) for label in labels], loc="upper right")
    return ax


def draw_paths(
    paths: Mapping[str, tuple[Floats, Mask]],
    loss: Callable[[Floats], Floats],
    lowest: Floats,
    names: Sequence[str],
    ax: Axes | None,
) -> Axes:
    """Paths, given as rows of two coefficients, from a ring to a cross, with a dot on the marked rows.

    `loss` takes such rows, and `lowest` is in view. Paths of more steps are thinner, and lie beneath the others.
    """
    ax, points = axes_or_new(ax), np.vstack([*(path for path, _ in paths.values()), lowest])
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.25 * np.where(high > low, high - low, np.where(high != 0, np.abs(high), 1.0))
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, _GRID).T)
    heights = loss(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
    levels = np.unique(heights.min() + np.ptp(heights) * np.linspace(0.04, 0.95, _CONTOURS) ** 3)
    if len(levels) > 1:
        ax.contour(across, up, heights, levels, colors="0.78", linewidths=0.7, zorder=1)
    lines = []
    for path, marked in paths.values():
        share = float(marked.mean())
        (line,) = ax.plot(*path.T, marker=".", markersize=4, markevery=marked.tolist(), zorder=2 + share / 2)
        line.set_linewidth(0.5 + share**0.5 / 2)
        lines.append(line)
        ax.scatter(*path[0], facecolors="white", edgecolors=line.get_color(), zorder=3)
        ax.scatter(*path[-1], marker="x", color=line.get_color(), zorder=3)
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    ax.legend(lines, [literal(label) for label in paths])
    return ax
