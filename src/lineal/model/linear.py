"""What every fitted model can do, however it was fitted: predict, score, summarise, save."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Unpack, overload

import numpy as np

from lineal.data import SourceOptions, reopen_rows
from lineal.errors import LinealError
from lineal.formula import Design
from lineal.model.named import Named
from lineal.model.prediction import Predictor
from lineal.moments import Floats
from lineal.render.document import Document
from lineal.stats.goodness import Score, score

if TYPE_CHECKING:
    import polars as pl


@dataclass(eq=False, repr=False)
class LinearModel(ABC):
    """A fitted line, y = b0 + b1 x1 + ... + bk xk. It never holds the training rows.

    The dataclass fields of a subclass are its model file: see `lineal.model.file`.
    """

    kind: ClassVar[str]
    """Names the subclass in a model file."""

    design: Design

    @property
    @abstractmethod
    def line(self) -> Floats:
        """The coefficients of [1, X] as an extended vector, zero where absent or aliased."""

    @abstractmethod
    def summary(self, *, full: bool = False) -> Document:
        """The fit on one screen; with `full`, every coefficient however many."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with None for an aliased or undefined number."""

    @cached_property
    def coef(self) -> Named:
        """The coefficients, intercept first."""
        return self._named(self.line[0])

    def table(self) -> pl.DataFrame:
        """A row for each coefficient."""
        import polars as pl

        return pl.DataFrame({"term": self.coef.keys(), "coef": np.asarray(self.coef)})

    def predictor(self, interval: str | None = None, level: float = 0.95) -> Predictor:
        """What turns blocks into predictions."""
        if interval is not None:
            raise LinealError("Only a least-squares fit has intervals. Leave out `interval`, or use `lineal.fit`.")
        return Predictor(self.design, self.line[:, None])

    @overload
    def predict(
        self, data: Any, *, interval: None = None, unseen: str = ..., **options: Unpack[SourceOptions]
    ) -> Floats: ...

    @overload
    def predict(
        self,
        data: Any,
        *,
        interval: str,
        level: float = ...,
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
        weights: Any = None,
        unseen: str = "error",
        **options: Unpack[SourceOptions],
    ) -> Floats | pl.DataFrame:
        """One prediction for every row of `data`, NaN where an input is missing.

        Columns are matched by name, or by position in an array. A level that the fit did not have is an error, or
        NaN with `unseen="nan"`. A row whose prediction depends on which column was aliased gets NaN and a warning.

        With `interval`, the result is a table of `prediction`, `lower` and `upper`: x'b -/+ t sqrt(x'Vx) for
        "confidence", with sigma^2 / w added under the root for "prediction". `weights` gives the w of the new rows.

        >>> import lineal
        >>> model = lineal.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]})
        >>> model.predict({"x": [10, None]}).round(2).tolist()
        [20.15, nan]
        >>> model.predict({"x": [10]}, interval="prediction").columns
        ['prediction', 'lower', 'upper']
        """
        if interval is None and level != 0.95:
            raise LinealError('`level` affects only an interval. Set `interval` to "confidence" or "prediction".')
        predictor = self.predictor(interval, level)
        return predictor.collect(predictor.open(data, weights, unseen, options))

    def score(self, data: Any, y: Any = None, *, weights: Any = None, **options: Unpack[SourceOptions]) -> Score:
        """R^2 = 1 - RSS/TSS, MSE, RMSE and MAE on the complete rows of a table, or of `(X, y)`.

        The errors are on the scale of the formula's response, and unweighted unless `weights` is given.

        >>> import lineal
        >>> model = lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]})
        >>> model.score({"x": [3, 4], "y": [8, 8]}).mae
        1.0
        """
        rows = reopen_rows(self.design, data, y, options, has_response=True, weights=weights)
        self.predictor().check_estimable(rows)
        return score(rows, self.line, self.design.intercept)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as versioned JSON, replacing the file only once the new one is whole.

        >>> import lineal, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     lineal.fit([0, 1, 2], [1, 3, 5]).save(f"{folder}/m.json")
        ...     lineal.load(f"{folder}/m.json").coef["x1"]
        2.0
        """
        from lineal.model.file import save

        save(self, path)

    def to_sql(self, dialect: str = "duckdb") -> str:
        """The prediction as one SQL expression, which is NULL where `predict(unseen="nan")` gives NaN.

        It needs the extra `sql`. `dialect` is one of SQLGlot's, such as "sqlite", "postgres" or "bigquery".

        >>> import lineal, sqlite3
        >>> expression = lineal.fit("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 5]}).to_sql("sqlite")
        >>> sqlite3.connect(":memory:").execute(f"SELECT {expression} FROM (SELECT 10 AS x)").fetchone()
        (21.0,)
        """
        from lineal.render.sql import prediction_sql

        predictor, moments = self.predictor(), getattr(self, "moments", None)
        return prediction_sql(self.design, predictor.factors, predictor.tolerances, dialect, moments)

    def plot(
        self,
        data: Any = None,
        y: Any = None,
        *,
        kind: str | None = None,
        ax: Any = None,
        weights: Any = None,
        terms: str | list[str] | None = None,
        interval: str | None = None,
        level: float | None = None,
        **options: Unpack[SourceOptions],
    ) -> Any:
        """Draw the model with a table or with `(X, y)`, and return the matplotlib axes (an array, for several).

        The data is read once. Past 4,000 rows the plot shows a sample and the extreme rows, and says so.

        Args:
            kind: "line", "plane", "actual", "residuals", "qq", "scale_location", "coefficients"; and for least
                squares "leverage", "diagnostics" (R's four) and "added_variable". By default a line for one
                variable or a number and a factor, a plane for two numbers, and otherwise actual against predicted.
                Without data, the coefficients.
            ax: The axes to draw on, one for each panel. By default those of a new pyplot figure.
            terms: The terms or coefficients to show, for "coefficients" and "added_variable".
            interval: The band of a line: "confidence" (the default for least squares), "prediction" or "none".
            level: The coverage of bands and intervals, 0.95 by default.

        >>> import lineal
        >>> data = {"x": [1, 2, 4, 8], "y": [1.0, 3.5, 4.5, 7.0]}
        >>> lineal.fit("y ~ log(x)", data).plot(data).get_xlabel()
        'x'
        """
        from lineal.model.figures.plots import Choices, plot

        if isinstance(y, str) and kind is None:
            y, kind = None, y
        return plot(self, kind, ax, Choices(terms, interval, level), data, y, weights, options)

    def report(
        self,
        data: Any,
        y: Any = None,
        path: str | os.PathLike[str] | None = None,
        *,
        weights: Any = None,
        **options: Unpack[SourceOptions],
    ) -> None:
        """Write one self-contained HTML page, as `report(data, path)` or `report(X, y, path)`. The data is read once.

        It has the summary and plots, and for least squares the findings, ANOVA and variance inflation factors.

        >>> import lineal
        >>> data, path = {"x": [0, 1, 2, 3], "y": [1.0, 3.5, 4.5, 7.0]}, getfixture("tmp_path") / "report.html"
        >>> lineal.fit("y ~ x", data).report(data, path)
        >>> path.read_text("utf-8").startswith("<!doctype html>")
        True
        """
        from lineal.model.figures.report import report

        if path is None:
            y, path = None, y
        report(self, path, data, y, weights, options)

    def check(self) -> None:
        """Raise ValueError unless the fields fit together, as kernels take on trust. Called on a loaded model."""
        self.design.check()
        if self.line.shape != (2, self.design.width + 1):
            raise ValueError("the coefficients do not match the columns")

    def _named(self, values: Floats) -> Named:
        """Numbers for [1, X], by the names of the coefficients."""
        return Named(self.design, values if self.design.intercept else values[1:])

    def __repr__(self) -> str:
        return self.summary().to_text()

    def _repr_html_(self) -> str:
        return self.summary().to_html()
