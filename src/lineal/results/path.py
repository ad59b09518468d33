"""`Path`: penalised coefficients at many alphas."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from lineal.formula import Design
from lineal.kernels import Floats, Ints, Mask
from lineal.output.document import Document, Grid, number
from lineal.output.tables import to_frame
from lineal.results.base import Result
from lineal.results.penalized import PathTrace, penalty_name
from lineal.solvers.penalized.problem import Lines

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

_SHOWN_ALPHAS, _SHOWN_COLUMNS = 20, 6


@dataclass(eq=False, repr=False)
class Path(Result):
    """What `lineal.path` returns. Each array has an item or a row for each alpha.

    >>> import lineal
    >>> path = lineal.path("y ~ x", {"x": [-1, 1], "y": [0, 4]}, alphas=[2, 1])
    >>> path.names, path.table().rows()
    (['Intercept', 'x'], [(2.0, 2.0, 0.0), (1.0, 2.0, 1.0)])
    """

    _design: Design
    alphas: Floats
    """The strengths of the penalty."""
    l1_ratio: float
    """The share of the penalty that is the lasso's: 0 for ridge, 1 for lasso."""
    coef: Floats
    """A row of coefficients for each alpha, in the original units, with the intercept first if there is one."""
    gaps: Floats
    """The duality gaps: to within rounding, each objective is at most this far above its minimum."""
    converged: Mask
    """Whether the solver reached each minimum, to within `tol`."""
    spreads: Floats
    """The standard deviation of each column of X."""

    @staticmethod
    def of(design: Design, alphas: Floats, l1_ratio: float, lines: Lines, order: Ints, spreads: Floats) -> Path:
        """From the lines of `alphas[order]`."""
        coef, back = np.empty((len(alphas), design.width + design.intercept)), order.argsort()
        coef[order, int(design.intercept) :] = lines.coef
        if design.intercept:
            coef[order, 0] = lines.intercepts
        return Path(design, alphas, l1_ratio, coef, lines.gaps[back], lines.converged[back], spreads)

    @property
    def names(self) -> list[str]:
        """The name of each column of `coef`."""
        return list(self._design.coef_names)

    def table(self) -> pl.DataFrame:
        """A row for each alpha: `alpha`, then the coefficients. If a term is called that, the first is `(alpha)`."""
        first = "(alpha)" if "alpha" in self.names else "alpha"
        return to_frame(np.column_stack([self.alphas, self.coef]), [first, *self.names], orient="row")

    def to_dict(self) -> dict[str, Any]:
        """The path as plain data."""
        arrays = {name: getattr(self, name).tolist() for name in ("alphas", "coef", "gaps", "converged")}
        return {"formula": self._design.formula, "l1_ratio": self.l1_ratio, "names": self.names, **arrays}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the standardised coefficients against alpha; the 100 largest, if there are more."""
        return PathTrace.of(self._slopes, self.spreads).plot(self._design, self.alphas, self.l1_ratio, None, ax)

    def summary(self, *, full: bool = False) -> Document:
        """Some of the alphas, with the coefficients that matter most; with `full`, all of both."""
        slopes, rows = self._slopes, np.arange(len(self.alphas))
        columns = list(range(self._design.width))
        if not full:
            rows = np.unique(np.linspace(0, rows[-1], _SHOWN_ALPHAS).round().astype(int))
            if len(columns) > _SHOWN_COLUMNS:
                columns = sorted(PathTrace.of(slopes, self.spreads).columns[:_SHOWN_COLUMNS])
        places = [0] * self._design.intercept + [k + self._design.intercept for k in columns]
        header = ["alpha", "non-zero", *["Intercept"] * self._design.intercept, *map(self._design.name, columns)]
        cells = [
            [number(self.alphas[k]), f"{np.count_nonzero(slopes[k]):,}"]
            + [number(value) if value else "0" for value in self.coef[k, places]]
            for k in rows
        ]
        notes = ["For every alpha and coefficient, use `table()` or `--format csv`."]
        notes *= len(rows) * len(columns) < slopes.size
        notes += ["Some alphas did not converge. Raise `max_iter` or `tol`."] * (not self.converged.all())
        return Document(f"{penalty_name(self.l1_ratio)} path: {self._design.formula}", [Grid(header, cells)], (), notes)

    @property
    def _slopes(self) -> Floats:
        return self.coef[:, int(self._design.intercept) :]
