"""`PenalizedModel`: a ridge, lasso or elastic-net fit, and the cross-validation that chose it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from lineal.data import RowCounts
from lineal.errors import LinealError, count, listing
from lineal.formula import Design, Level
from lineal.model.linear import LinearModel
from lineal.model.named import defined
from lineal.model.summary import coefficient_rows, data_notes, rows_fact
from lineal.moments import Floats
from lineal.render.document import Document, Grid, number

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

_TRACED = 100
_SCREEN = 30
_CV_COLUMNS = ("alpha", "mean_error", "std_err", "non_zeros")
_FOLDS = {"rows": "{}-fold", "groups": "{}-fold (by group)", "given": "{}-fold (as given)", "loo": "leave-one-out"}
_RULES = {"min": "least error", "1se": "largest within one standard error"}


def penalty_name(l1_ratio: float) -> str:
    """What the penalty is called."""
    return "Lasso" if l1_ratio == 1 else "Ridge" if l1_ratio == 0 else "Elastic net"


@dataclass(eq=False)
class Trace:
    """The paths of the columns that matter most, largest first: each coefficient times its column's sd."""

    columns: tuple[int, ...]
    values: Floats

    @staticmethod
    def of(coef: Floats, spreads: Floats) -> Trace:
        """From a row of coefficients for each alpha."""
        sizes = np.abs(coef).max(axis=0) * spreads
        columns = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _TRACED)]
        return Trace(tuple(columns.tolist()), coef[:, columns] * spreads[columns])

    def plot(self, design: Design, alphas: Floats, l1_ratio: float, chosen: float | None, ax: Axes | None) -> Axes:
        """Draw the paths."""
        from lineal.render.paths import draw_path

        names = [design.name(k) for k in self.columns]
        return draw_path(alphas, self.values, names, f"{penalty_name(l1_ratio)} path of {design.response}", chosen, ax)


@dataclass(eq=False)
class Curve:
    """The results of cross-validation."""

    table: Floats
    """Rows of decreasing alphas, mean errors, their standard errors and counts of non-zero coefficients."""
    trace: Trace
    folds: int
    by: str
    rule: str
    n_unconverged: int


@dataclass(eq=False, repr=False)
class PenalizedModel(LinearModel):
    """A penalised fit. It has no standard errors or p-values: the usual ones do not hold for shrunken coefficients.

    >>> import lineal
    >>> model = lineal.lasso("y ~ x", {"x": range(20), "y": [2 * k + k % 3 for k in range(20)]})
    >>> model.converged, model.selected, model.cv.columns
    (True, ['x'], ['alpha', 'mean_error', 'std_err', 'non_zeros'])
    """

    kind: ClassVar[str] = "penalized"

    coefficients: Floats
    alpha: float
    l1_ratio: float
    standardize: bool
    positive: bool
    unpenalized: tuple[str, ...]
    converged: bool
    gap: float
    """The duality gap: to within rounding, the objective is at most this far above its minimum."""
    n_iter: int
    mse: float
    """The weighted mean squared residual on the training rows."""
    null_mse: float
    counts: RowCounts
    weights: str | None
    lost: dict[str, list[Level]]
    curve: Curve | None

    @property
    def line(self) -> Floats:
        return self.coefficients

    @property
    def n_obs(self) -> int:
        """The rows used."""
        return self.counts.n_used

    @property
    def r_squared(self) -> float:
        """1 - RSS/TSS on the training rows, uncentred without an intercept."""
        return 1 - self.mse / self.null_mse if self.null_mse else math.nan

    @property
    def selected(self) -> list[str]:
        """The columns whose coefficient is not zero."""
        return [self.design.name(k) for k in np.flatnonzero(self.line[0, 1:]).tolist()]

    @property
    def cv(self) -> pl.DataFrame:
        """A row for each alpha tried: the held-out mean squared error, its standard error, and the non-zero slopes."""
        import polars as pl

        return pl.DataFrame(dict(zip(_CV_COLUMNS, self._curve().table, strict=True))).cast({"non_zeros": pl.Int64})

    def plot_path(self, ax: Axes | None = None) -> Axes:
        """Draw the standardised coefficients against the alphas that were tried; the 100 largest, if there are more."""
        curve = self._curve()
        return curve.trace.plot(self.design, curve.table[0], self.l1_ratio, self.alpha, ax)

    def plot_cv(self, ax: Axes | None = None) -> Axes:
        """Draw the held-out error against alpha, with a band of one standard error."""
        from lineal.render.paths import draw_errors

        curve = self._curve()
        title = f"{penalty_name(self.l1_ratio)}, {_FOLDS[curve.by].format(curve.folds)} cross-validation"
        return draw_errors(curve.table[0], curve.table[1], curve.table[2], title, self.alpha, ax)

    def _curve(self) -> Curve:
        if self.curve is None:
            raise _NotValidatedError('This fit was given its alpha. Fit with `alpha="cv"`, or use `lineal.path`.')
        return self.curve

    def troubles(self) -> list[str]:
        """What did not converge."""
        notes = [f"The fit did not converge: its duality gap is {self.gap:.3g}."] * (not self.converged)
        if self.curve and self.curve.n_unconverged:
            notes.append(f"In cross-validation, {count(self.curve.n_unconverged, 'fit')} did not converge.")
        return [f"{note} Raise `max_iter` or `tol`." for note in notes]

    def summary(self, *, full: bool = False) -> Document:
        coef, first, width = np.asarray(self.coef), int(self.design.intercept), self.design.width
        used = np.flatnonzero(coef[first:])
        notes = self.troubles() + self._edge_note()
        if brief := not full and width > _SCREEN and len(used) < width:
            rows = [["Intercept", number(coef[0])]] * first
            rows += [[self.design.name(k), number(coef[k + first])] for k in used[:_SCREEN].tolist()]
            rows += [[f"... {len(used) - _SCREEN:,} more"]] * (len(used) > _SCREEN)
            notes.append("Zeros are left out. To list every coefficient, use `summary(full=True)` or `--full`.")
        else:
            rows = coefficient_rows(self.design, lambda k: [number(coef[k]) if coef[k] else "0"], full)
        facts = [rows_fact(self.counts, self.weights), *self._penalty_facts()]
        facts += [("Non-zero", f"{len(used):,} of {count(width, 'slope')}"), ("R-squared", number(self.r_squared, 4))]
        facts.append(("Converged", f"{'yes' if self.converged else 'no'}, duality gap {self.gap:.2g}"))
        notes += data_notes(self.design, self.counts, self.lost, full or brief)
        title = f"{penalty_name(self.l1_ratio)}: {self.design.formula}"
        return Document(title, [Grid(["term", "coef"], rows)], facts, notes)

    def _penalty_facts(self) -> list[tuple[str, str]]:
        parts = [f"alpha {self.alpha:.5g}", *[f"l1_ratio {self.l1_ratio:g}"] * (0 < self.l1_ratio < 1)]
        parts.append("on standardised columns" if self.standardize else "on the columns as given")
        facts = [("Penalty", ", ".join(parts + ["slopes kept positive"] * self.positive))]
        facts += [("Unpenalised", listing(self.unpenalized))] * bool(self.unpenalized)
        if curve := self.curve:
            _, mean, std_err, _ = curve.table[:, curve.table[0].tolist().index(self.alpha)]
            method = _FOLDS[curve.by].format(curve.folds)
            facts.append(("Chosen by", f"{method} cross-validation of {count(curve.table.shape[1], 'alpha')}"))
            facts.append(("CV error", f"{number(mean)}, standard error {number(std_err, 3)} ({_RULES[curve.rule]})"))
        return facts

    def _edge_note(self) -> list[str]:
        if self.curve and self.curve.table.shape[1] > 1 and 0 < self.alpha == self.curve.table[0, -1]:
            return ["The error is least at the smallest alpha tried, so the data may need little or no penalty."]
        return []

    def to_dict(self) -> dict[str, Any]:
        plain = ("alpha", "l1_ratio", "standardize", "positive", "converged", "gap", "n_iter", "n_obs", "mse")
        result = {"kind": self.kind, "formula": self.design.formula, "coef": self.coef.to_dict()}
        result |= {name: getattr(self, name) for name in plain}
        cv = None
        if curve := self.curve:
            columns = [list(map(defined, row)) for row in curve.table[:3]] + [curve.table[3].astype(int).tolist()]
            cv = {"folds": curve.folds, "rule": curve.rule, **dict(zip(_CV_COLUMNS, columns, strict=True))}
        return {**result, "r_squared": defined(self.r_squared), "unpenalized": list(self.unpenalized), "cv": cv}

    def check(self) -> None:
        super().check()
        if curve := self.curve:
            columns, table = curve.trace.columns, curve.table
            if table.ndim != 2 or len(table) != 4 or curve.trace.values.shape != (table.shape[1], len(columns)):
                raise ValueError("the cross-validation does not match its alphas")
            if not all(0 <= k < self.design.width for k in columns) or not np.isfinite(table[[0, 3]]).all():
                raise ValueError("the path does not match the columns")


class _NotValidatedError(LinealError, AttributeError):
    """Also an `AttributeError`, so that `hasattr(model, "cv")` answers."""
