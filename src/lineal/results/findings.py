"""Diagnostics in plain words. A finding needs both a small p-value and an effect large enough to matter."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from lineal.errors import count, listing
from lineal.inference import Inference
from lineal.inference.collinearity import Inflation
from lineal.inference.influence import Unusual
from lineal.inference.residual_tests import ResidualTests
from lineal.inference.tests import t_two_sided
from lineal.output.document import number, probability

_SIGNIFICANT = 0.01
_SHARE = 0.005
"""The least share of variance that a pattern must explain, since with enough rows everything is significant."""
_HIGH_VIF = 10.0


def findings(fit: Inference, tests: ResidualTests, factors: list[Inflation], unusual: Unusual) -> list[str]:
    """What is wrong, the gravest first, each with a next step."""
    if fit.solution.rss == 0:
        return ["The fit is exact, so there are no residuals to check. See whether a term is made from the response."]
    return [
        *_form(tests),
        *_spread(fit, tests),
        *_order(fit, tests),
        *_rows(fit, unusual),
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


def _spread(fit: Inference, tests: ResidualTests) -> Iterator[str]:
    test = tests.breusch_pagan
    if test.p_value < _SIGNIFICANT and test.statistic > _SHARE * fit.n_obs:
        pattern = "changes with the predictors"
        if tests.spread_trend**2 > test.statistic / fit.n_obs / 4:
            pattern = f"{'grows' if tests.spread_trend > 0 else 'shrinks'} with the fitted value"
        step = 'The classical standard errors mislead; HC3 errors would suit: `cov="HC3"`.'
        if fit.robust:
            step = "The robust errors allow for that, but prediction intervals do not. Try weights or a log response."
        yield f"The spread of the residuals {pattern} (Breusch-Pagan p {probability(test.p_value)}). {step}"


def _order(fit: Inference, tests: ResidualTests) -> Iterator[str]:
    correlation = 1 - tests.durbin_watson / 2
    allowed = fit.robust is not None and fit.robust.name in ("HAC", "cluster")
    if abs(correlation) > max(0.1, 2.58 / math.sqrt(fit.n_obs)) and not allowed:
        yield (
            f"Neighbouring rows have {'similar' if correlation > 0 else 'opposite'} residuals (Durbin-Watson "
            f'{number(tests.durbin_watson, 3)}). If the rows are in time order use `cov="HAC"`; '
            "if they come in groups, `cluster`."
        )


def _rows(fit: Inference, unusual: Unusual) -> Iterator[str]:
    size, row = unusual.outlier
    if fit.df_resid > 1 and fit.n_obs * t_two_sided(np.array(size), fit.df_resid - 1) < _SIGNIFICANT:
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
