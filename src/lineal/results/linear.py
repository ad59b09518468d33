"""What every fitted model can do, however it was fitted: predict, score, summarise, save."""

from __future__ import annotations

import math
import os
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Unpack, overload

import numpy as np

from lineal.data import Roles, reopen_rows
from lineal.errors import LinealError
from lineal.formula import Design
from lineal.formula.scale import SCALES, Scale, original_scale, transform_of
from lineal.inference.goodness import Score
from lineal.kernels import Floats
from lineal.moments import RowCounts
from lineal.options import check_choice
from lineal.output.tables import to_frame, with_index
from lineal.results.base import Named, Result, defined
from lineal.results.prediction import FittedLine
from lineal.sources import ReadOptions, SourceOptions, rereadable
from lineal.sources.interop import row_index

if TYPE_CHECKING:
    import polars as pl

    from lineal.storage.schema import ModelEntry


class LinearModel(Result):
    """A fitted line, y = b0 + b1 x1 + ... + bk xk. It never holds the training rows."""

    kind: ClassVar[str]
    """How it was fitted, as the model file and `to_dict` say it."""
    _fitted: FittedLine

    def __init__(self, design: Design, counts: RowCounts, weights: str | None) -> None:
        self._design, self._counts, self._weights = design, counts, weights

    @abstractmethod
    def _entry(self) -> ModelEntry:
        """What its model file holds."""

    @abstractmethod
    def _notes(self, full: bool) -> list[str]:
        """What happened to the data and in the solver."""

    @property
    @abstractmethod
    def r_squared(self) -> float:
        """1 - RSS/TSS on the training rows, with TSS about the weighted mean, or about zero without an intercept."""

    @property
    @abstractmethod
    def _error_variance(self) -> float:
        """That of a training row of average weight; NaN if it is not known."""

    def _scale(self, scale: str | None) -> Scale | None:
        """The original scale that this option names."""
        if scale is None:
            return None
        check_choice("scale", scale, SCALES)
        if math.isnan(variance := self._error_variance if scale == "mean" else 0.0):
            raise LinealError('This fit has no estimate of sigma, which the mean needs. Set `scale` to "median".')
        return original_scale(self._design.by_name.response.nodes[0], variance)

    @property
    def formula(self) -> str:
        """The formula as typed, or one that describes the arrays."""
        return self._design.formula

    @property
    def n_obs(self) -> int:
        """The number of rows used, those of updates included."""
        return self._counts.n_used

    @cached_property
    def coef(self) -> Named:
        """The coefficients, intercept first."""
        return Named(self._design, self._fitted.line[0])

    def table(self) -> pl.DataFrame:
        """A row for each coefficient."""
        return to_frame({"term": self.coef.keys(), "coef": np.asarray(self.coef)})

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with None for an aliased or undefined number."""
        return {
            "kind": self.kind,
            "formula": self.formula,
            "coef": self.coef.to_dict(),
            "r_squared": defined(self.r_squared),
            "n_obs": self.n_obs,
            "n_dropped": self._counts.n_missing,
            "missing": dict(sorted(self._counts.missing.items())),
            "notes": self._notes(True),
        }

    @overload
    def predict(
        self,
        data: Any,
        *,
        interval: None = None,
        scale: str | None = ...,
        unseen: str = ...,
        **options: Unpack[SourceOptions],
    ) -> Floats: ...

    @overload
    def predict(
        self,
        data: Any,
        *,
        interval: str,
        level: float = ...,
        scale: str | None = ...,
        weights: Any = ...,
        unseen: str = ...,
        **options: Unpack[SourceOptions],
    ) -> pl.DataFrame: ...

    def predict(
        self,
        data: Any,
        *,
        interval: str | None = None,
        level: float = 0.95,
        scale: str | None = None,
        weights: Any = None,
        unseen: str = "error",
        **options: Unpack[SourceOptions],
    ) -> Floats | pl.DataFrame:
        """One prediction for every row of `data`, NaN where an input is missing.

        Columns are matched by name, or by position in an array. A level that the fit did not have is an error, or
        NaN with `unseen="nan"`. A row gets NaN and a warning where a transform is undefined, or where its
        prediction depends on which column was aliased.

        With `interval`, the result is a table of `prediction`, `lower` and `upper`: x'b -/+ t sqrt(x'Vx) for
        "confidence", with sigma^2 / w added under the root for "prediction". `weights` gives the w of the new rows.

        Predictions are on the scale of the formula's response. Where that is a logarithm or a root, `scale="median"`
        undoes it, and `scale="mean"` first allows for the errors, as exp(x'b + sigma^2 / 2) does.

        >>> import lineal
        >>> model = lineal.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]})
        >>> model.predict({"x": [10, None]}).round(2).tolist()
        [20.15, nan]
        >>> model.predict({"x": [10]}, interval="prediction").columns
        ['prediction', 'lower', 'upper']
        """
        if interval is None and level != 0.95:
            raise LinealError('`level` affects only an interval. Set `interval` to "confidence" or "prediction".')
        predictor = self._fitted.predictor(interval, level, self._scale(scale))
        found = predictor.collect(predictor.open(data, weights, unseen, ReadOptions.of(options, self.predict)))
        return found if isinstance(found, np.ndarray) else with_index(found, row_index(data))

    def residuals(self, data: Any, y: Any = None, *, unseen: str = "error", **options: Unpack[SourceOptions]) -> Any:
        """The response less its prediction for every row: a series with the index of pandas data, or else an array.

        They are unweighted and on the formula's scale, and NaN where a value is missing or the fit's `where` fails.

        >>> import lineal
        >>> data = {"x": [0, 1, 2, 3, None], "y": [1.0, 3.5, 4.5, 7.0, 9.0]}
        >>> lineal.fit("y ~ x", data).residuals(data).round(2).tolist()
        [-0.15, 0.45, -0.45, 0.15, nan]
        """
        from lineal.results.residuals import residuals

        return residuals(self._fitted, data, y, unseen, ReadOptions.of(options, self.residuals))

    def score(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        scale: str | None = None,
        unseen: str = "error",
        **options: Unpack[SourceOptions],
    ) -> Score:
        """R^2 = 1 - RSS/TSS, MSE, RMSE and MAE on the complete rows of a table, or of `(X, y)`.

        The errors are unweighted unless `weights` is given, and on the formula's scale unless `scale` is, as in
        `predict`. With `unseen="nan"`, rows with a level that the fit did not have are counted and left out.

        >>> import lineal
        >>> model = lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]})
        >>> model.score({"x": [3, 4], "y": [8, 8]}).mae
        1.0
        """
        check_choice("unseen", unseen, ("error", "nan"))
        roles, reading = Roles(y, True, weights), ReadOptions.of(options, self.score)
        rows = reopen_rows(self._design, data, roles, reading, unseen_is_missing=unseen == "nan")
        return self._fitted.predictor(scale=self._scale(scale)).score(rows, strict=unseen == "error")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `lineal.load`. An earlier model there is replaced only once this is whole.

        >>> import lineal, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lineal.fit([0, 1, 2], [1, 3, 5]).save(f"{folder}/m.json")
        ...     lineal.load(f"{folder}/m.json").coef["x1"]
        2.0
        """
        from lineal.storage.file import save

        save(self.kind, self._entry(), path)

    def to_sql(self, dialect: str = "duckdb", *, scale: str | None = None) -> str:
        """The prediction as one SQL expression, which is NULL where `predict(unseen="nan")` gives NaN.

        It needs the extra `sql`. `dialect` is one of SQLGlot's, such as "sqlite", "postgres" or "bigquery".
        `scale` undoes a logarithm or a root of the response, as in `predict`.

        >>> import lineal, sqlite3
        >>> expression = lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}).to_sql("sqlite")
        >>> sqlite3.connect(":memory:").execute(f"SELECT {expression} FROM (SELECT 10 AS x)").fetchone()
        (21.0,)
        """
        from lineal.output.sql.expression import prediction_sql

        predictor, fit = self._fitted.predictor(), self._fitted.inference
        moments, original = fit.moments if fit and not fit.n_absorbed else None, self._scale(scale)
        return prediction_sql(self._design, predictor.factors, predictor.tolerances, dialect, moments, original)

    def plot(
        self,
        data: Any = None,
        y: Any = None,
        *,
        kind: str | None = None,
        x: str | None = None,
        by: str | None = None,
        scale: str | None = None,
        ax: Any = None,
        weights: Any = None,
        terms: str | list[str] | None = None,
        interval: str | None = None,
        level: float | None = None,
        **options: Unpack[SourceOptions],
    ) -> Any:
        """Draw the model with a table or with `(X, y)`, and return the matplotlib axes (an array, for several).

        The data is read once, or twice for an effect. Past 4,000 rows the plot shows a sample and the extreme rows.

        Args:
            kind: "effect", "line", "plane", "actual", "residuals", "qq", "scale_location", "coefficients"; "event",
                for a factor's coefficients along its levels; and for least squares
                "leverage", "diagnostics" (R's four) and "added_variable". By default a line for one
                variable or a number and a factor, a plane for two numbers, and otherwise actual against predicted.
                With `x`, its effect; without data, the coefficients.
            x: The column whose effect is drawn: the mean prediction with it set to each value in every row.
            by: Another of the model's columns. Each level, or each of a few values, gets a line.
            scale: "mean" or "median", to show a logged or rooted response in its original units.
            ax: The axes to draw on, one for each panel. By default those of a new pyplot figure.
            terms: The terms or coefficients to show, for "coefficients", "event" and "added_variable".
            interval: The band of a line: "confidence" (the default for least squares), "prediction" or "none".
            level: The coverage of bands and intervals, 0.95 by default.

        >>> import lineal
        >>> data = {"x": [1, 2, 4, 8], "y": [1.0, 3.5, 4.5, 7.0]}
        >>> lineal.fit("y ~ log(x)", data).plot(data).get_xlabel()
        'x'
        """
        from lineal.results.figures.gather import Source
        from lineal.results.figures.plots import Choices, plot

        if isinstance(y, str) and kind is None:
            y, kind = None, y
        source = Source(rereadable(data), y, weights, ReadOptions.of(options, self.plot))
        return plot(self._fitted, kind, ax, Choices(terms, interval, level, x, by, self._scale(scale)), source)

    def report(
        self,
        data: Any,
        y: Any = None,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        weights: Any = None,
        **options: Unpack[SourceOptions],
    ) -> None:
        """Write one self-contained HTML page, as `report(data, path)` or `report(X, y, path)`.

        It says in plain words what each column does to the response, and how well the model predicts. The checks
        and the full tables follow.

        >>> import lineal
        >>> data, path = {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]}, getfixture("tmp_path") / "report.html"
        >>> lineal.fit("y ~ x", data).report(data, path)
        >>> path.read_text("utf-8").startswith("<!doctype html>")
        True
        """
        from lineal.results.figures.gather import Source
        from lineal.results.report import report

        if path is None:
            y, path = None, y
        scale = None
        if transform_of(self._design.by_name.response.nodes[0]):
            scale = self._scale("median" if math.isnan(self._error_variance) else "mean")
        report(
            self,
            self._fitted,
            scale,
            path,
            title,
            Source(rereadable(data), y, weights, ReadOptions.of(options, self.report)),
        )
