"""An estimate over time, with its band."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lineal.kernels import Floats
from lineal.output.plots.marks import GREY, PALETTE, axes_or_new, frame, label, nothing, remark

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BANDS = len(PALETTE)
_STEPS, _WIDEST = 2_000, 4.0


class Course(NamedTuple):
    """One group's estimates, in the order of their times."""

    name: str
    time: Any
    estimate: Floats
    margin: Floats


def draw_courses(courses: Sequence[Course], name: str, across: str, level: float, ax: Axes | None) -> Axes:
    """A line and a band for each course, with gaps where there is no estimate."""
    ax, lines = axes_or_new(ax), []
    frame(ax, f"Coefficient of {label(name)}", label(across), "estimate")
    if not any(np.isfinite(one.estimate).any() for one in courses):
        nothing(ax, "No window has an estimate")
        return ax
    for (_, time, estimate, margin), colour in zip(courses, PALETTE, strict=False):
        starts = np.arange(0, len(time), len(time) // _STEPS + 1)  # A long band is drawn as its outline.
        low, high = np.fmin.reduceat(estimate - margin, starts), np.fmax.reduceat(estimate + margin, starts)
        ax.fill_between(time[starts], low, high, color=colour, alpha=0.2, linewidth=0)
        known = np.pad(np.isfinite(estimate), 1)
        alone = np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]).tolist()
        lines += ax.plot(time, estimate, color=colour, linewidth=1.3, marker=".", markevery=alone)
    _limit_view(ax, courses)
    if (limits := ax.get_ylim())[0] < 0 < limits[1]:
        ax.axhline(0.0, color=GREY, linewidth=0.8, zorder=1)
    if courses[0].time.dtype.kind == "M":
        from matplotlib import dates

        ticks: Any = dates
        ax.xaxis.set_major_formatter(ticks.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    if len(courses) > 1:
        ax.legend(lines, [label(one.name) for one in courses], frameon=False, fontsize="small")
    remark(ax, f"{100 * level:g}% confidence band")
    return ax


def _limit_view(ax: Axes, courses: Sequence[Course]) -> None:
    """Let the few very wide bands run off the plot, as those of the first small windows would flatten the rest."""
    ends = []
    for _, _, estimate, margin in courses:
        usual = margin <= _WIDEST * np.median(margin[margin > 0]) if (margin > 0).any() else np.isfinite(estimate)
        ends += [estimate[usual] + sign * np.nan_to_num(margin[usual]) for sign in (-1, 1)]
    shown = np.concatenate(ends)
    if (room := 0.05 * np.ptp(shown)) > 1e-9 * np.abs(shown).max():
        ax.set_ylim(shown.min() - room, shown.max() + room)
