"""How one coefficient varies over many fits."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from lineal.errors import count
from lineal.kernels import Floats
from lineal.output.plots.marks import BLUE, GREY, RED, frame, label, nothing, remark

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED = 30


def draw_spread(ax: Axes, term: str, coef: Floats, lower: Floats, upper: Floats, name: Callable[[int], str]) -> None:
    """A few fits each with its interval, in order of size; or a histogram of many. `name` names a fit."""
    order = np.argsort(coef)[: np.count_nonzero(~np.isnan(coef))]
    frame(ax, f"{label(term)} in {count(len(order), 'fit')}", "coefficient", "fits" if len(order) > _NAMED else "")
    if not len(order):
        nothing(ax, "No fit estimates it")
        return
    values, said = coef[order], [f"{len(coef) - len(order):,} without an estimate"] * (len(order) < len(coef))
    if len(order) <= _NAMED:
        ax.hlines(range(len(order)), lower[order], upper[order], color=BLUE, linewidth=1.5)
        ax.plot(values, range(len(order)), "o", color=BLUE, markersize=4)
        ax.set_yticks(range(len(order)), [label(name(k)) for k in order.tolist()], fontsize=8)
        ax.set_ylim(-0.7, len(order) - 0.3)
    else:
        low, high = np.quantile(values, [0.25, 0.75])
        inside = values[np.abs(values - (low + high) / 2) <= 5 * (high - low)] if high > low else values
        said += [f"{len(values) - len(inside):,} beyond the axis"] * (len(inside) < len(values))
        bins = int(np.clip(np.sqrt(len(inside)), 10, 60)) if np.ptp(inside) > 1e-12 * np.abs(inside).max() else 1
        ax.hist(inside, bins, color=BLUE, alpha=0.8, edgecolor="white", linewidth=0.3)
    ax.axvline(median := float(np.median(values)), color=RED, linestyle="--", linewidth=1)
    if ax.get_xlim()[0] < 0 < ax.get_xlim()[1]:
        ax.axvline(0, color=GREY, linewidth=0.8)
    remark(ax, "\n".join([f"median {median:.4g}", *said]))
