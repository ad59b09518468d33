"""Diagnostics in plain words. A finding needs both a small p-value and an effect large enough to matter."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lineal.data import Block
from lineal.errors import count, listing
from lineal.model.least_squares.result import Model
from lineal.moments import Floats
from lineal.render.document import number, probability
from lineal.stats.collinearity import Inflation
from lineal.stats.distributions import t_two_sided
from lineal.stats.influence import RowMeasures
from lineal.stats.residual_tests import ResidualTests

_SIGNIFICANT = 0.01
_SHARE = 0.005
"""The least share of variance that a pattern must explain, since with enough rows everything is significant."""
_HIGH_VIF = 10.0
_HIGH_COOK = 0.5


@dataclass(frozen=True)
class Unusual:
    """The most extreme rows, each as its value and its number, and the count of rows with leverage 1."""

    outlier: tuple[float, int] = (0.0, 0)
    influential: tuple[float, int] = (0.0, 0)
    n_influential: int = 0
    n_pinned: int = 0

    @staticmethod
    def of(block: Block, rows: RowMeasures) -> Unusual:
        """Those of one block."""

        def largest(values: Floats) -> tuple[float, int]:
            values = np.fmax(values, 0.0)
            at = int(values.argmax())
            return float(values[at]), block.start + (at if block.kept is None else int(block.kept[at]))

        if not block.height:
            return Unusual()
        counts = (int(np.count_nonzero(flags)) for flags in (rows.cooks_distance > _HIGH_COOK, rows.leverage == 1))
        return Unusual(largest(np.abs(rows.studentized)), largest(rows.cooks_distance), *counts)

    def __add__(self, other: Unusual) -> Unusual:
        return Unusual(
            max(self.outlier, other.outlier),
            max(self.influential, other.influential),
            self.n_influential + other.n_influential,
            self.n_pinned + other.n_pinned,
        )


def findings(model: Model, tests: ResidualTests, factors: list[Inflation], unusual: Unusual) -> list[str]:
    """What is wrong, the gravest first, each with a next step."""
    if model.rss == 0:
        return ["The fit is exact, so there are no residuals to check. See whether a term is made from the response."]
    return [
        *_form(tests),
        *_spread(model, tests),
        *_order(model, tests),
        *_rows(model, unusual),
        *_overlap(factors),
        *_shape(tests),
    ]


def _form(tests: ResidualTests) -> Iterator[str]:
    reset = tests.reset
    if reset.p_value < _SIGNIFICANT and reset.statistic * reset.df > _SHARE * reset.df_resid:
        yield (
            f"The residuals curve with the fitted value (RESET p {probability(reset.p_value)}), so the model misses "
            "some of the shape. Try a log, a square such as `I(x**2)`, or an interaction."
        )


def _spread(model: Model, tests: ResidualTests) -> Iterator[str]:
    test = tests.breusch_pagan
    if test.p_value < _SIGNIFICANT and test.statistic > _SHARE * model.n_obs:
        pattern = "changes with the predictors"
        if tests.spread_trend**2 > test.statistic / model.n_obs / 4:
            pattern = f"{'grows' if tests.spread_trend > 0 else 'shrinks'} with the fitted value"
        step = 'The classical standard errors mislead; HC3 errors would suit: `cov="HC3"`.'
        if model.robust:
            step = "The robust errors allow for that, but prediction intervals do not. Try weights or a log response."
        yield f"The spread of the residuals {pattern} (Breusch-Pagan p {probability(test.p_value)}). {step}"


def _order(model: Model, tests: ResidualTests) -> Iterator[str]:
    correlation = 1 - tests.durbin_watson / 2
    allowed = model.robust is not None and model.robust.name in ("HAC", "cluster")
    if abs(correlation) > max(0.1, 2.58 / math.sqrt(model.n_obs)) and not allowed:
        yield (
            f"Neighbouring rows have {'similar' if correlation > 0 else 'opposite'} residuals (Durbin-Watson "
            f'{number(tests.durbin_watson, 3)}). If the rows are in time order use `cov="HAC"`; '
            "if they come in groups, `cluster`."
        )


def _rows(model: Model, unusual: Unusual) -> Iterator[str]:
    size, row = unusual.outlier
    if model.df_resid > 1 and model.n_obs * t_two_sided(np.array(size), model.df_resid - 1) < _SIGNIFICANT:
        yield (
            f"Row {row:,} (counting from 0) is an outlier, {number(min(size, 1e9), 3)} standard errors from the fit. "
            "Check it for a recording error."
        )
    if unusual.n_influential:
        size, row = unusual.influential
        yield (
            f"The coefficients lean heavily on {count(unusual.n_influential, 'row')}, most on row {row:,} (counting "
            f"from 0; Cook's distance {number(size, 3)}). Refit without it to see whether your conclusions hold."
        )
    if unusual.n_pinned:
        yield (
            f"The fit passes exactly through {count(unusual.n_pinned, 'row')} (leverage 1), as for a level seen once, "
            "so nothing checks that part of it. Group rare levels."
        )


def _overlap(factors: list[Inflation]) -> Iterator[str]:
    high = {one.term: size for one in factors if one.df and (size := one.gvif ** (1 / one.df)) > _HIGH_VIF}
    if high:
        yield (
            f"The other terms nearly determine {listing(high)} (VIF up to {number(max(high.values()), 3)}), so those "
            "coefficients are imprecise, though predictions are not. Drop or combine terms, or `center` the "
            "columns in powers and interactions."
        )


def _shape(tests: ResidualTests) -> Iterator[str]:
    if tests.jarque_bera.p_value < _SIGNIFICANT and (abs(tests.skewness) > 0.5 or abs(tests.kurtosis - 3) > 1):
        shape = "have heavy tails" if tests.kurtosis > 3 else "have short tails"
        if abs(tests.skewness) > 0.5:
            shape = f"are skewed to the {'right' if tests.skewness > 0 else 'left'}"
        yield (
            f"The residuals {shape} (Jarque-Bera p {probability(tests.jarque_bera.p_value)}), so prediction "
            "intervals, and tests on few rows, are rough. A transform of the response may help."
        )
