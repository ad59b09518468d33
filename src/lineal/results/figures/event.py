"""The event-study plot: one factor's coefficients along its levels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lineal.data.grouped import in_order
from lineal.errors import LinealError, listing, warn
from lineal.formula import Design, Level
from lineal.output.plots import fit_plots
from lineal.results.prediction import FittedLine

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def event_painter(model: FittedLine, named: str | Sequence[str] | None, level: float) -> Callable[[Axes], None]:
    """`named` is a term, or the column that has the levels. By default it is the factor that has the most."""
    design, fit = model.design, model.inference
    term, f, columns = _chosen(design, named)
    spec, levels = design.by_name, design.levels[f]
    order = [levels[k] for k in in_order([(one,) for one in levels], [spec.variable[spec.factors[f]].categories or ()])]
    values = np.array([fit.coef, *fit.bounds(level)] if fit else [model.line[0]])
    shown = np.column_stack([values[:, columns[one] + 1] if one in columns else np.nan * values[:, 0] for one in order])
    marks = [
        "reference" if one not in columns else "aliased" * bool(np.isnan(shown[0, k])) for k, one in enumerate(order)
    ]
    doubtful = [bool(fit and one in columns and fit.unidentified[columns[one] + 1]) for one in order]
    if any(doubtful) and list(filter(None, marks)) != ["aliased"]:  # A lone aliased level is just a reference.
        warn(
            "These coefficients are not identified: their trend depends on which level was aliased. Hold two levels "
            "at zero by choice, as in `i(time, ref=c(-1, -5))`, or add units that are never treated."
        )
        term = f"NOT IDENTIFIED: {term}"
    title = term + f", {100 * level:g}% confidence" * bool(fit)
    x = spec.operands[f].variables[0] if not spec.operands[f].computed else spec.operands[f].name
    return partial(fit_plots.event, levels=order, values=shown, held=marks, title=title, x=x, y=design.response)


def _chosen(design: Design, named: str | Sequence[str] | None) -> tuple[str, int, dict[Level, int]]:
    """A term, its factor, and the column of each level that has one."""
    spec, found = design.by_name, []
    slots = list(spec.slots)
    for span, term in zip(design.terms, spec.terms, strict=True):
        for f in (f for f in term if f in spec.factors and not spec.operands[f].sum_coded):
            cells = (design.columns[k].cell for k in span.columns)
            columns = {
                dict(zip(slots[slot].operands, own, strict=True)).get(f): k
                for k, (slot, own) in zip(span.columns, cells, strict=True)
            }
            if len(columns) == len(span.columns) > 0:
                found.append((span.name, f, {one: k for one, k in columns.items() if one is not None}))
    if named is not None:
        by_column = [one for one in found if named in spec.operands[one[1]].variables]
        found = by_column or [one for one in found if one[0] in [t.name for t in design.find_terms("terms", named)]]
    if not found:
        raise LinealError(
            "An event plot needs a term with a coefficient for each level, such as `i(year, treated, ref=2005)`."
        )
    ranks = [(len(design.levels[f]), name.count(":")) for name, f, _ in found]
    if len(tied := [one for one, rank in zip(found, ranks, strict=True) if rank == max(ranks)]) > 1:
        raise LinealError(f"The plot could show {listing([one[0] for one in tied])}. Name one in `terms`.")
    return tied[0]
