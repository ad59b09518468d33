"""`IterativeModel`: least squares on a sparse matrix too wide for inference."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from lineal.errors import UnavailableError, count, quote
from lineal.inference import ratio
from lineal.kernels import extend
from lineal.limits import MAX_SPARSE_INFERENCE
from lineal.output.document import Document, Grid, number
from lineal.results.base import coefficient_rows, data_notes, rows_fact
from lineal.results.least_squares import Model
from lineal.results.linear import LinearModel
from lineal.results.prediction import FittedLine

if TYPE_CHECKING:
    from lineal.storage.schema import ModelEntry

NOT_CONVERGED = "The iterations did not converge, as the columns are nearly collinear. `ridge` would be stable."


class IterativeModel(LinearModel):
    """What `lineal.fit` returns for a very wide sparse matrix: coefficients, but no standard errors."""

    kind: ClassVar[str] = "iterative"

    rss: float
    """The weighted sum of squared residuals."""
    converged: bool
    """Whether the solver reached the minimum."""
    n_iter: int
    """The number of iterations that the solver took."""

    def __init__(self, fitted: FittedLine, rss: float, tss: float, converged: bool, n_iter: int) -> None:
        super().__init__(fitted.design, fitted.counts, fitted.weights)
        self._fitted, self.rss, self._tss, self.converged, self.n_iter = fitted, rss, tss, converged, n_iter

    @property
    def _error_variance(self) -> float:
        return self._rss / self.n_obs if self._weights is None else math.nan

    @property
    def r_squared(self) -> float:
        """1 - RSS/TSS, uncentred without an intercept."""
        return 1 - ratio(self.rss, self._tss)

    def summary(self, *, full: bool = False) -> Document:
        """The first coefficients, or with `full` all of them, and how the solver ended."""
        grid = Grid(["term", "coef"], coefficient_rows(self._design, lambda k: [number(self.coef[k])], full))
        facts = [
            rows_fact(self._counts, self._weights),
            ("R-squared", number(self.r_squared, 4)),
            ("Solver", f"LSMR, {count(self.n_iter, 'iteration')}"),
        ]
        return Document(f"Least squares: {self.formula}", [grid], facts, self._notes(full))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"rss": self.rss, "converged": self.converged, "n_iter": self.n_iter}

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(Model, name):
            raise UnavailableError(
                f"A fit to over {MAX_SPARSE_INFERENCE:,} sparse columns has no {quote(name)}, as it forms no "
                "cross-products. Use fewer columns."
            )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _notes(self, full: bool) -> list[str]:
        wide = f"With over {MAX_SPARSE_INFERENCE:,} sparse columns there are no standard errors, and none is aliased."
        return [wide, *[NOT_CONVERGED] * (not self.converged), *data_notes(self._design, self._counts, full)]

    def _entry(self) -> ModelEntry:
        from lineal.storage import convert, schema

        common, line = (
            convert.write_common(self._design, self._counts, self._weights),
            convert.write_array(self._fitted.line[0]),
        )
        return schema.IterativeEntry(
            **common, line=line, rss=self.rss, tss=self._tss, converged=self.converged, n_iter=self.n_iter
        )

    @classmethod
    def _read(cls, entry: Any) -> Self:
        from lineal.storage import convert

        design, counts, weights = convert.read_common(entry)
        fitted = FittedLine(design, extend(convert.read_array(entry.line, design.width + 1)), counts, weights)
        return cls(fitted, entry.rss, entry.tss, entry.converged, entry.n_iter)
