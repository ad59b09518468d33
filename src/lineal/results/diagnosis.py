"""`Diagnosis`: the checks of a least-squares fit, for each row and for the model."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from lineal.data import Rows
from lineal.errors import DataError, quote
from lineal.inference import FTest, Inference, Influence, RowMeasures
from lineal.inference.collinearity import Inflation, inflation
from lineal.inference.residual_tests import Checks, ResidualTests, Units, residual_tests
from lineal.inference.tests import ChiSquaredTest
from lineal.kernels import add_pairs
from lineal.moments import Block
from lineal.output.document import Document, Grid, number, probability
from lineal.output.tables import to_frame, with_index
from lineal.results.base import Result, defined
from lineal.results.findings import findings
from lineal.sources.interop import is_instance

if TYPE_CHECKING:
    import polars as pl


@dataclass(eq=False, repr=False)
class Diagnosis(Result):
    """What `Model.diagnose` returns. Printed, it gives its findings in plain words, each with a next step."""

    _fit: Inference
    _tests: ResidualTests
    _inflation: list[Inflation]
    findings: list[str]
    """Each problem that was found, in plain words. It is empty if there is none."""
    _weighted: bool = False
    _measures: list[RowMeasures] = field(default_factory=list)
    _index: Any = None

    @cached_property
    def rows(self) -> pl.DataFrame:
        """A row for each input row, null where it was dropped or the measure is undefined.

        With h the leverage and r = sqrt(w) e / (sigma sqrt(1 - h)) the `standardized` residual: `studentized` is r
        with sigma from the other rows, `cooks_distance` is r^2 h / (k (1 - h)), and `dffits` is the studentised
        residual times sqrt(h / (1 - h)).
        """
        import polars as pl

        parts = [
            to_frame(dict(zip(RowMeasures._fields, part, strict=True)), nan_to_null=True) for part in self._measures
        ]
        return with_index(pl.concat(parts), self._index)

    @property
    def vif(self) -> dict[str, float]:
        """For each term, 1 / (1 - R^2) on the others; for a term of several columns, the generalised VIF."""
        return {one.term: one.gvif for one in self._inflation}

    @property
    def gvif(self) -> pl.DataFrame:
        """A row for each term: `term`, `df`, `gvif`, and `gvif_adjusted`, which is gvif^(1 / (2 df))."""
        import polars as pl

        schema = {"term": pl.String(), "df": pl.Int64(), "gvif": pl.Float64()}
        table = to_frame(self._inflation, schema, orient="row")
        return table.with_columns(gvif_adjusted=pl.col("gvif") ** (0.5 / pl.col("df")))

    @property
    def breusch_pagan(self) -> ChiSquaredTest:
        """Koenker's test of constant variance: n R^2 of the squared residuals on the predictors."""
        return self._tests.breusch_pagan

    @property
    def durbin_watson(self) -> float:
        """The sum of (e_t - e_t-1)^2 over the sum of e^2, in row order. It is near 2 for independent errors."""
        return self._tests.durbin_watson

    @property
    def jarque_bera(self) -> ChiSquaredTest:
        """The test of normal errors: n/6 (skewness^2 + (kurtosis - 3)^2 / 4)."""
        return self._tests.jarque_bera

    @property
    def reset(self) -> FTest:
        """Ramsey's test of the functional form: what the square and cube of the fitted values add."""
        return self._tests.reset

    @property
    def loo_mse(self) -> float:
        """The leave-one-out error: the weighted mean of (e / (1 - h))^2."""
        return self._tests.loo_mse

    def to_dict(self) -> dict[str, Any]:
        """The checks of the model as plain data."""
        tests = {name: getattr(self, name) for name in ("breusch_pagan", "jarque_bera", "reset")}
        return {
            "formula": self._fit.design.formula,
            **{name: test.to_dict() for name, test in tests.items()},
            "durbin_watson": defined(self.durbin_watson),
            "loo_mse": defined(self.loo_mse),
            "vif": {term: defined(value) for term, value in self.vif.items()},
            "findings": self.findings,
        }

    def summary(self, *, full: bool = False) -> Document:
        """The tests and the findings."""
        tests = {
            "Breusch-Pagan (constant spread)": self.breusch_pagan,
            "RESET (straight fit)": self.reset,
            "Jarque-Bera (normal errors)": self.jarque_bera,
        }
        rows = [[name, number(test["statistic"], 4), probability(test["p_value"])] for name, test in tests.items()]
        largest = max((one.gvif ** (1 / one.df) for one in self._inflation if one.df), default=math.nan)
        rows += [
            ["Durbin-Watson (independent errors)", number(self.durbin_watson, 4)],
            ["Largest VIF, per column", number(largest, 4)],
            ["Leave-one-out RMSE", number(math.sqrt(self.loo_mse), 4)],
        ]
        if self._fit.is_projected:  # Some checks do not apply.
            rows = [row for row in rows if row[1] != number(math.nan)]
        notes = self.findings or ["None of these checks found a problem."]
        return Document(f"Diagnostics: {self._fit.design.formula}", [Grid(["check", "value", "p"], rows)], notes=notes)

    def plot(self, kind: str = "diagnostics", *, ax: Any = None) -> Any:
        """R's four residual plots, or one: "residuals", "qq", "scale_location" or "leverage". Returns the axes.

        >>> import lineal
        >>> x, y = [0, 1, 2, 3], [1.0, 3.5, 4.5, 7.0]
        >>> lineal.fit(x, y).diagnose(x, y).plot("qq").get_xlabel()
        'Normal quantile'
        """
        from lineal.results.figures.plots import plot_measures

        return plot_measures(self._fit, self._weighted, self._measures, kind, ax)


def conclude(fit: Inference, checks: Checks, data: Any = None, rows: Rows | None = None) -> Diagnosis:
    """The diagnosis from the checks of all the rows. `data` has their labels, or `rows` their lines."""
    tests, factors = residual_tests(fit, checks.sums, Units.of(fit)), inflation(fit)
    return Diagnosis(fit, tests, factors, findings(fit, tests, factors, checks.unusual, partial(_locate, data, rows)))


def _locate(data: Any, rows: Rows | None, positions: list[int]) -> dict[int, str]:
    """Rows by their pandas labels, or by their places in files, which are read again as far as the last of them."""
    if is_instance(data, "pandas", "DataFrame", "Series"):
        labels = zip(positions, data.index[positions].tolist(), strict=True)
        return {row: f"index {quote(label)}" for row, label in labels} if data.index.is_unique else {}
    from lineal.data.tabular import TableRows
    from lineal.sources.files.base import FileTable

    found: dict[int, str] = {}
    if isinstance(rows, TableRows) and isinstance(rows.table, FileTable):
        with suppress(DataError):
            rows.check_rereadable("line numbers")
            for chunk in rows.table.chunks(rows.reader.request):
                inside = (row for row in positions if 0 <= row - chunk.start < chunk.frame.height)
                found |= {row: chunk.locate(row - chunk.start) for row in inside}
                if max(positions) in found:
                    break
    return found


def diagnose(fit: Inference, rows: Rows, data: Any = None, *, keep_rows: bool) -> Diagnosis:
    """The checks of the model, in one pass. Unless the measures of every row are kept, it takes bounded memory."""
    influence, units = Influence(fit), Units.of(fit)

    def work(block: Block) -> tuple[Checks, list[RowMeasures]]:
        measures = influence.measure(block)
        return Checks.of(block, measures, units), [RowMeasures(*map(block.spread, measures))] if keep_rows else []

    rows.count_rows_first()
    checks, kept = rows.map_merge(work, add_pairs, unscreened=True) or (Checks(), [])
    return replace(conclude(fit, checks, data, rows), _weighted=rows.weights is not None, _measures=kept)
