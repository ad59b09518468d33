"""`PenalizedModel`: a ridge, lasso or elastic-net fit, and the cross-validation that chose it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from lineal.errors import LinealError, count, listing
from lineal.formula import Design
from lineal.kernels import Floats
from lineal.output.document import Document, Grid, number
from lineal.output.tables import to_frame
from lineal.results.base import coefficient_rows, data_notes, defined, rows_fact
from lineal.results.linear import LinearModel
from lineal.results.prediction import FittedLine

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

    from lineal.storage.schema import ModelEntry

_TRACED = 100
_SCREEN = 30
_CV_COLUMNS = ("alpha", "mean_error", "std_err", "non_zeros")
_SAVED = ("alpha", "l1_ratio", "standardize", "positive", "unpenalized", "converged", "gap", "n_iter", "mse")
_FOLDS = {"rows": "{}-fold", "groups": "{}-fold (by group)", "given": "{}-fold (as given)", "loo": "leave-one-out"}
_RULES = {"min": "least error", "1se": "largest within one standard error"}


def penalty_name(l1_ratio: float) -> str:
    """What the penalty is called."""
    return "Lasso" if l1_ratio == 1 else "Ridge" if l1_ratio == 0 else "Elastic net"


@dataclass(eq=False)
class PathTrace:
    """The paths of the columns that matter most, largest first: each coefficient times its column's sd."""

    columns: tuple[int, ...]
    values: Floats

    @staticmethod
    def of(coef: Floats, spreads: Floats) -> PathTrace:
        """From a row of coefficients for each alpha."""
        sizes = np.abs(coef).max(axis=0) * spreads
        columns = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _TRACED)]
        return PathTrace(tuple(columns.tolist()), coef[:, columns] * spreads[columns])

    def plot(self, design: Design, alphas: Floats, l1_ratio: float, chosen: float | None, ax: Axes | None) -> Axes:
        """Draw the paths."""
        from lineal.output.plots.paths import draw_path

        names = [design.name(k) for k in self.columns]
        return draw_path(alphas, self.values, names, f"{penalty_name(l1_ratio)} path of {design.response}", chosen, ax)


@dataclass(eq=False)
class Validation:
    """The results of cross-validation."""

    table: Floats
    """Rows of decreasing alphas, mean errors, their standard errors and counts of non-zero coefficients."""
    trace: PathTrace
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

    _fitted: FittedLine
    alpha: float
    """The strength of the penalty, as given or as cross-validation chose it."""
    l1_ratio: float
    """The share of the penalty that is the lasso's: 0 for ridge, 1 for lasso."""
    standardize: bool
    """Whether the penalty was on the coefficients of standardised columns."""
    positive: bool
    """Whether the penalised coefficients were kept from going below zero."""
    unpenalized: tuple[str, ...]
    """The terms or columns that the penalty left alone."""
    converged: bool
    """Whether the solver reached the minimum, to within `tol`."""
    gap: float
    """The duality gap: to within rounding, the objective is at most this far above its minimum."""
    n_iter: int
    """The number of iterations that the solver took."""
    mse: float
    """The weighted mean squared residual on the training rows."""
    _null_mse: float
    _validation: Validation | None

    def __post_init__(self) -> None:
        super().__init__(self._fitted.design, self._fitted.counts, self._fitted.weights)

    @property
    def _error_variance(self) -> float:
        return self.mse

    @property
    def r_squared(self) -> float:
        """1 - RSS/TSS on the training rows, uncentred without an intercept."""
        return 1 - self.mse / self._null_mse if self._null_mse else math.nan

    @property
    def selected(self) -> list[str]:
        """The columns whose coefficient is not zero."""
        return [self._design.name(k) for k in np.flatnonzero(self._fitted.line[0, 1:]).tolist()]

    @property
    def cv(self) -> pl.DataFrame:
        """A row for each alpha tried: the held-out mean squared error, its standard error, and the non-zero slopes."""
        return to_frame(dict(zip(_CV_COLUMNS, self._validated().table, strict=True))).cast({"non_zeros": int})

    def plot_path(self, ax: Axes | None = None) -> Axes:
        """Draw the standardised coefficients against the alphas that were tried; the 100 largest, if there are more."""
        validation = self._validated()
        return validation.trace.plot(self._design, validation.table[0], self.l1_ratio, self.alpha, ax)

    def plot_cv(self, ax: Axes | None = None) -> Axes:
        """Draw the held-out error against alpha, with a band of one standard error."""
        from lineal.output.plots.paths import draw_errors

        validation = self._validated()
        title = f"{penalty_name(self.l1_ratio)}, {_FOLDS[validation.by].format(validation.folds)} cross-validation"
        return draw_errors(validation.table[0], validation.table[1], validation.table[2], title, self.alpha, ax)

    def _validated(self) -> Validation:
        if self._validation is None:
            raise _NotValidatedError('This fit was given its alpha. Fit with `alpha="cv"`, or use `lineal.path`.')
        return self._validation

    def _troubles(self) -> list[str]:
        """What did not converge."""
        notes = [f"The fit did not converge: its duality gap is {self.gap:.3g}."] * (not self.converged)
        if self._validation and self._validation.n_unconverged:
            notes.append(f"In cross-validation, {count(self._validation.n_unconverged, 'fit')} did not converge.")
        return [f"{note} Raise `max_iter` or `tol`." for note in notes]

    def summary(self, *, full: bool = False) -> Document:
        coef, first, width = np.asarray(self.coef), int(self._design.intercept), self._design.width
        used = np.flatnonzero(coef[first:])
        notes = []
        if brief := not full and width > _SCREEN and len(used) < width:
            rows = [["Intercept", number(coef[0])]] * first
            rows += [[self._design.name(k), number(coef[k + first])] for k in used[:_SCREEN].tolist()]
            rows += [[f"... {len(used) - _SCREEN:,} more"]] * (len(used) > _SCREEN)
            notes.append("Zeros are left out. To list every coefficient, use `summary(full=True)` or `--full`.")
        else:
            rows = coefficient_rows(self._design, lambda k: [number(coef[k]) if coef[k] else "0"], full)
        facts = [rows_fact(self._counts, self._weights), *self._penalty_facts()]
        facts += [("Non-zero", f"{len(used):,} of {count(width, 'slope')}"), ("R-squared", number(self.r_squared, 4))]
        facts.append(("Converged", f"{'yes' if self.converged else 'no'}, duality gap {self.gap:.2g}"))
        notes += self._notes(full or brief)
        title = f"{penalty_name(self.l1_ratio)}: {self._design.formula}"
        return Document(title, [Grid(["term", "coef"], rows)], facts, notes)

    def _notes(self, full: bool) -> list[str]:
        return self._troubles() + self._edge_note() + data_notes(self._design, self._counts, full)

    def _penalty_facts(self) -> list[tuple[str, str]]:
        parts = [f"alpha {self.alpha:.5g}", *[f"l1_ratio {self.l1_ratio:g}"] * (0 < self.l1_ratio < 1)]
        parts.append("on standardised columns" if self.standardize else "on the columns as given")
        facts = [("Penalty", ", ".join(parts + ["slopes kept positive"] * self.positive))]
        facts += [("Unpenalised", listing(self.unpenalized))] * bool(self.unpenalized)
        if validation := self._validation:
            _, mean, std_err, _ = validation.table[:, validation.table[0].tolist().index(self.alpha)]
            method = _FOLDS[validation.by].format(validation.folds)
            facts.append(("Chosen by", f"{method} cross-validation of {count(validation.table.shape[1], 'alpha')}"))
            error = f"{number(mean)}, standard error {number(std_err, 3)}"
            facts.append(("CV error", f"{error} ({_RULES[validation.rule]})"))
        return facts

    def _edge_note(self) -> list[str]:
        if self._validation and self._validation.table.shape[1] > 1 and 0 < self.alpha == self._validation.table[0, -1]:
            return ["The error is least at the smallest alpha tried, so the data may need little or no penalty."]
        return []

    def to_dict(self) -> dict[str, Any]:
        plain = ("alpha", "l1_ratio", "standardize", "positive", "converged", "gap", "n_iter", "mse")
        result = super().to_dict() | {name: getattr(self, name) for name in plain}
        cv = None
        if validation := self._validation:
            *errors, non_zeros = validation.table
            columns = [*(list(map(defined, row)) for row in errors), non_zeros.astype(int).tolist()]
            cv = {"folds": validation.folds, "rule": validation.rule, **dict(zip(_CV_COLUMNS, columns, strict=True))}
        return {**result, "unpenalized": list(self.unpenalized), "cv": cv}

    def _entry(self) -> ModelEntry:
        from lineal.storage import convert, schema

        validation = None
        if found := self._validation:
            table, values = convert.write_array(found.table), convert.write_array(found.trace.values)
            validation = schema.ValidationEntry(
                table, found.trace.columns, values, found.folds, found.by, found.rule, found.n_unconverged
            )
        return schema.PenalizedEntry(
            **convert.write_common(self._design, self._counts, self._weights),
            **{name: getattr(self, name) for name in _SAVED},
            line=convert.write_array(self._fitted.line),
            null_mse=self._null_mse,
            validation=validation,
            dependencies=convert.write_dependencies(self._fitted.dependencies),
        )

    @classmethod
    def _read(cls, entry: Any) -> Self:
        from lineal.storage import convert

        (design, counts, weights), validation = convert.read_common(entry), None
        if stored := entry.validation:
            table, columns = convert.read_array(stored.table, 4, None), stored.traced_columns
            finite = np.isfinite(table[[0, 3]]).all()
            if not (finite and entry.alpha in table[0] and max(columns, default=-1) < design.width):
                raise ValueError("the cross-validation does not match the fit")
            trace = PathTrace(columns, convert.read_array(stored.traced_values, table.shape[1], len(columns)))
            validation = Validation(table, trace, stored.folds, stored.by, stored.rule, stored.n_unconverged)
        line = convert.read_array(entry.line, 2, design.width + 1)
        fitted = FittedLine(design, line, counts, weights, convert.read_dependencies(entry.dependencies, design))
        fields = {name: getattr(entry, name) for name in _SAVED}
        return cls(fitted, **fields, _null_mse=entry.null_mse, _validation=validation)


class _NotValidatedError(LinealError, AttributeError):
    """Also an `AttributeError`, so that `hasattr(model, "cv")` answers."""
