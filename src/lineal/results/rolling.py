"""The table of a rolling fit: the names of its columns, and the plot of a coefficient over time."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from lineal.data.timeline import Beside
from lineal.errors import DataError, LinealError, listing, quote, suggest, warn
from lineal.formula import Design
from lineal.inference.tests import t_critical
from lineal.kernels import Floats, Ints
from lineal.output.plots.bands import MOST_BANDS, Course, draw_courses
from lineal.output.tables import to_frame
from lineal.sources import Chunk
from lineal.sources.frames import FrameTable
from lineal.sources.options import DEFAULTS
from lineal.sources.times import Clock

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ERROR, _STATISTICS = "_std_err", ("n_obs", "r_squared", "forecast")


def _apart(names: Sequence[str], taken: Collection[str], suffix: str) -> list[str]:
    """The names, with a suffix on those that are taken."""
    found, used = [], {*names, *taken}
    for name in names:
        if name in taken:
            while name in used:
                name += suffix
            used.add(name)
        found.append(name)
    return found


def _column_names(coef_names: Sequence[str]) -> list[str]:
    """The coefficients, their errors and the statistics. A coefficient gives way where two would be alike."""
    others = [*(name + _ERROR for name in coef_names), *_STATISTICS]
    return [*_apart(coef_names, others, "_coef"), *others]


class RollingTable:
    """Names the results of a design's windows, and makes frames of them."""

    def __init__(self, design: Design) -> None:
        self._names = _column_names(design.coef_names)
        self._absent = () if design.intercept else (0, design.width + 1)
        if moved := {old: new for old, new in zip(design.coef_names, self._names, strict=False) if old != new}:
            warn(f"The results have a column {listing(moved)}, so look for coefficients in {listing(moved.values())}.")

    def frame(self, out: Floats, n_obs: Ints, beside: Beside) -> pl.DataFrame:
        """From what a `WindowFitter` gives. `beside` may go on for more rows."""
        if beside.offset is not None:
            out[-1] += beside.offset[: len(n_obs)]
        columns = [pl.Series(values, nan_to_null=True) for k, values in enumerate(out) if k not in self._absent]
        counts = pl.Series(n_obs)
        columns.insert(-2, counts if n_obs.min() >= 0 else counts.set(counts < 0, None))
        names = [*_apart(beside.copied.columns, self._names, "_input"), *self._names]
        named = dict(zip(names, [*beside.copied.head(len(n_obs)), *columns], strict=True))
        return pl.DataFrame(named) if beside.copied.width else to_frame(named)


def plot_rolling(
    fits: Any, coef: str, *, order: Any = None, by: Any = None, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Plot one coefficient of a rolling fit over time, with its confidence band.

    Args:
        fits: What `rolling` returned, or some of its rows, in Polars or pandas and with any further columns.
        coef: The coefficient's name.
        order: Each row's time, as a column of `fits` or a vector. By default, the rows are numbered.
        by: Each row's group, likewise. Up to ten groups each get a line.
        level: The coverage of the band, at each time by itself.
    """
    t_critical(level, 1)
    table = FrameTable(fits)
    given = {"(order)": order, "(by)": by}
    table.attach({name: one for name, one in given.items() if not isinstance(one, str | None)})
    time, group = (None if one is None else one if isinstance(one, str) else name for name, one in given.items())
    estimate, margin = _band(table, coef, level)
    frame = pl.DataFrame({"estimate": estimate, "margin": margin}).with_columns(
        time=_times(table, time) if time else pl.int_range(pl.len()), group=table.column(group) if group else pl.lit("")
    )
    parts = frame.drop_nulls(["time", "group"]).sort("group", "time", maintain_order=True)
    if (groups := parts["group"].n_unique()) > MOST_BANDS:
        raise LinealError(
            f"There are {groups:,} groups, and a plot has room for {MOST_BANDS}. Give it only their rows."
        )
    courses = [
        Course(str(part["group"][0]), *(part[name].to_numpy() for name in ("time", "estimate", "margin")))
        for part in parts.partition_by("group")
    ]
    across = "row" if time is None else order if isinstance(order, str) else getattr(order, "name", None) or ""
    return draw_courses(courses, coef, str(across), level, ax)


def _band(table: FrameTable, coef: str, level: float) -> tuple[Any, Any]:
    """The estimates, and how far the band reaches from them. Each window has its own degrees of freedom."""
    from scipy.special import stdtrit

    names = list(table.names)
    stop = names.index("n_obs") if "n_obs" in names else 0
    errors = [name for name in names[:stop] if name.endswith(_ERROR)]
    suffixed = ([name.removesuffix(_ERROR) for name in errors[k:]] for k in range(len(errors)))
    coefs = next((found for found in suffixed if {*_column_names(found)[:-2]} <= {*names}), None)
    if coefs is None:
        raise DataError("`fits` must be a table from `lineal.rolling`, with its coefficients, errors and `n_obs`.")
    if coef not in coefs:
        raise LinealError(f"There is no coefficient {quote(coef)}. {suggest(str(coef), coefs)}")
    *estimates, error, n_obs = (
        table.column(name).cast(pl.Float64).to_numpy()
        for name in [*_column_names(coefs)[: len(coefs)], coef + _ERROR, "n_obs"]
    )
    df, places = np.unique(n_obs - np.isfinite(estimates).sum(axis=0), return_inverse=True)
    return estimates[coefs.index(coef)], stdtrit(df, (1 + level) / 2)[places] * error


def _times(table: FrameTable, name: str) -> pl.Series:
    """Numbers, or dates in their local time."""
    clock = Clock.of(table, name, DEFAULTS)
    values, missing = clock.read(Chunk(table.column(name).alias(name).to_frame()))
    times = pl.Series(values) if missing is None else pl.Series(values).set(pl.Series(missing), None)
    if clock.variable.kind == "date":
        moments = times.cast(pl.Datetime("ns" if clock.tick == 1 else "us", "UTC"))
        return moments.dt.convert_time_zone(clock.zone or "UTC").dt.replace_time_zone(None)
    return times if clock.variable.kind == "number" else times * (clock.tick / 1e9)
