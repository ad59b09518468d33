"""`IterativeModel`: least squares on a sparse matrix too wide for inference."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, NoReturn

import numpy as np

from lineal.data import RowCounts
from lineal.data.arrays import ArrayRows
from lineal.data.survey import check_counts
from lineal.errors import DataError, LimitError, count, quote, warn
from lineal.limits import MAX_SPARSE_INFERENCE
from lineal.model.least_squares.result import Model
from lineal.model.linear import LinearModel
from lineal.model.named import defined
from lineal.model.summary import coefficient_rows, data_notes, rows_fact
from lineal.moments import Columns, Floats, Moments
from lineal.moments.extended import extend
from lineal.render.document import Document, Grid, number
from lineal.solvers.iterative import solve_iteratively
from lineal.stats.goodness import ratio, total_squares

_NOT_CONVERGED = "The iterations did not converge, as the columns are nearly collinear. `ridge` would be stable."


class UnavailableError(LimitError, AttributeError):
    """Only a fit with full inference has this."""


@dataclass(eq=False, repr=False)
class IterativeModel(LinearModel):
    """What `lineal.fit` returns for a very wide sparse matrix: coefficients, but no standard errors."""

    kind: ClassVar[str] = "iterative"

    coefficients: Floats
    counts: RowCounts
    weights: str | None
    rss: float
    tss: float
    converged: bool
    n_iter: int

    @property
    def line(self) -> Floats:
        return extend(self.coefficients)

    @property
    def n_obs(self) -> int:
        """The rows used."""
        return self.counts.n_used

    @property
    def r_squared(self) -> float:
        """1 - RSS/TSS, uncentred without an intercept."""
        return 1 - ratio(self.rss, self.tss)

    def summary(self, *, full: bool = False) -> Document:
        """The first coefficients, or with `full` all of them, and how the solver ended."""
        grid = Grid(["term", "coef"], coefficient_rows(self.design, lambda k: [number(self.coef[k])], full))
        facts = [
            rows_fact(self.counts, self.weights),
            ("R-squared", number(self.r_squared, 4)),
            ("Solver", f"LSMR, {count(self.n_iter, 'iteration')}"),
        ]
        return Document(f"Least squares: {self.design.formula}", [grid], facts, self._notes(full))

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data."""
        return {
            "formula": self.design.formula,
            "coef": self.coef.to_dict(),
            "r_squared": defined(self.r_squared),
            **{name: getattr(self, name) for name in ("rss", "n_obs", "converged", "n_iter")},
            "notes": self._notes(True),
        }

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(Model, name):
            raise UnavailableError(
                f"A fit to over {MAX_SPARSE_INFERENCE:,} sparse columns has no {quote(name)}, as it forms no "
                "cross-products. Use fewer columns."
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _notes(self, full: bool) -> list[str]:
        wide = f"With over {MAX_SPARSE_INFERENCE:,} sparse columns there are no standard errors, and none is aliased."
        return [wide, *[_NOT_CONVERGED] * (not self.converged), *data_notes(self.design, self.counts, {}, full)]


def fit_iteratively(rows: ArrayRows) -> IterativeModel:
    """Fit the usable rows of a sparse matrix."""
    found = list(rows.map(lambda block: (block.positions, block.counts)))
    counts = reduce(operator.add, (part for _, part in found), RowCounts(0))
    check_counts(counts)
    x, y, weights = rows.x[0], np.asarray(rows.y, np.float64), rows.weight_values
    if counts.n_used < counts.n_rows:
        kept = np.concatenate([positions for positions, _ in found])
        x, y, weights = x[kept], y[kept], None if weights is None else weights[kept]
    if not math.isfinite(max(float(np.abs(v).max(initial=0.0)) for v in (x.data, y)) * 1e160):
        raise DataError("Some values are so large that their squares overflow. Rescale the largest columns.")
    solution = solve_iteratively(x, y, weights, intercept=rows.design.intercept)
    if not solution.converged:
        warn(_NOT_CONVERGED)
    tss = total_squares(Moments.of(Columns([y], len(y)), weights=weights), rows.design.intercept)
    return IterativeModel(
        rows.design, solution.coef, counts, rows.weights, solution.rss, tss, solution.converged, solution.n_iter
    )
