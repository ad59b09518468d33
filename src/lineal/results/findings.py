"""Diagnostics in plain words. A finding needs both a small p-value and an effect large enough to matter."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

from lineal.errors import count, listing
from lineal.inference import Inference
from lineal.inference.collinearity import Inflation, collinear
from lineal.inference.influence import Unusual
from lineal.inference.residual_tests import ResidualTests
from lineal.output.document import number, probability

_SIGNIFICANT = 0.01
_SHARE = 0.005
"""The least share of variance that a pattern must explain, since with enough rows everything is significant."""
_HIGH_VIF = 10.0
_MOST_NAMED = 20

Locate = Callable[[list[int]], Mapping[int, str]]
"""Says where the rows at these positions are, for those that it knows better than by their position."""


def findings(
    fit: Inference, tests: ResidualTests, factors: list[Inflation], unusual: Unusual, locate: Locate
) -> list[str]:
    """What is wrong, the gravest first, each with a next step."""
    if fit.solution.rss == 0:
        return ["The fit is exact, so there are no residuals to check. See whether a term is made from the response."]
    response = fit.design.by_name.response
    raw = response.variables == (response.name,)
    positive = float(fit.moments.mean[-1]) > math.sqrt(fit.moments.variance[-1]) / 4
    loggable = raw and positive and not fit.is_projected and not fit.design.by_name.offset
    return [
        *_form(tests, loggable),
        *_spread(fit, tests, loggable),
        *_order(fit, tests),
        *_rows(fit, unusual, locate),
        *_overlap(fit, factors),
        *_shape(tests, raw),
    ]


def _form(tests: ResidualTests, loggable: bool) -> Iterator[str]:
    reset = tests.reset
    if reset.p_value < _SIGNIFICANT and reset.statistic * reset.df > _SHARE * reset.df_resid:
        yield (
            f"The residuals curve with the fitted value (RESET p {probability(reset.p_value)}), so the model misses "
            f"some of the shape. Try {'a log, ' * loggable}a curve such as `I(x**2)` or `ns(x, 4)`, or an interaction."
        )


def _spread(fit: Inference, tests: ResidualTests, loggable: bool) -> Iterator[str]:
    test = tests.breusch_pagan
    if test.p_value < _SIGNIFICANT and test.statistic > _SHARE * fit.n_obs:
        pattern = "changes with the predictors"
        if tests.spread_trend**2 > test.statistic / fit.n_obs / 4:
            pattern = f"{'grows' if tests.spread_trend > 0 else 'shrinks'} with the fitted value"
        step = 'The classical standard errors mislead; HC3 errors would suit: `cov="HC3"`.'
        if fit.n_absorbed:
            step = "The classical standard errors mislead; in a panel, `cluster` by its units."
        if fit.robust:
            remedy = "weights or a log response" if loggable and tests.spread_trend > 0 else "weights"
            step = f"The robust errors allow for that, but prediction intervals do not. Try {remedy}."
        yield f"The spread of the residuals {pattern} (Breusch-Pagan p {probability(test.p_value)}). {step}"


def _order(fit: Inference, tests: ResidualTests) -> Iterator[str]:
    correlation = 1 - tests.durbin_watson / 2
    allowed = fit.robust is not None and fit.robust.name in ("HAC", "DK", "cluster")
    if fit.n_absorbed:  # The effects themselves make the residuals within a level correlate.
        allowed |= correlation < 0
    if abs(correlation) > max(0.1, 2.58 / math.sqrt(fit.n_obs)) and not allowed:
        yield (
            f"Neighbouring rows have {'similar' if correlation > 0 else 'opposite'} residuals (Durbin-Watson "
            f'{number(tests.durbin_watson, 3)}). If the rows are in time order use `cov="HAC"`; '
            "if they come in groups, `cluster`."
        )


def _rows(fit: Inference, unusual: Unusual, locate: Locate) -> Iterator[str]:
    outliers, more = unusual.outliers(fit, _SIGNIFICANT)
    far, heavy = ([row for _, row in found[:_MOST_NAMED]] for found in (outliers, unusual.influential))
    places = locate(far + heavy) if far or heavy else {}

    def named(rows: list[int], total: int) -> str:
        text = "; ".join(places.get(row, f"row {row:,}") for row in rows)
        text += "" if rows[0] in places else " (by position, counting from 0)"
        return text + ("; and others less extreme" if total > len(rows) else "")

    if outliers:
        yield (
            f"The data has {'at least ' * more}{count(len(outliers), 'outlier')}, up to "
            f"{number(min(max(outliers)[0], 1e9), 3)} standard errors from the fit: {named(far, len(outliers))}. "
            "Check for recording errors."
        )
    if heavy:
        yield (
            f"The coefficients lean heavily on {count(unusual.n_influential, 'row')} (Cook's distance up to "
            f"{number(unusual.influential[0][0], 3)}): {named(heavy, unusual.n_influential)}. "
            f"Refit without {'them' if heavy[1:] else 'it'} to see whether your conclusions hold."
        )
    if unusual.n_pinned:
        yield (
            f"The fit passes exactly through {count(unusual.n_pinned, 'row')} (leverage 1), "
            + (
                "each the only link between some absorbed levels, so nothing checks the differences of their effects."
                if fit.n_absorbed
                else "as for a level seen once, so nothing checks that part of it. Group rare levels."
            )
        )


def _overlap(fit: Inference, factors: list[Inflation]) -> Iterator[str]:
    if high := collinear(fit, factors, _HIGH_VIF):
        yield (
            f"The other terms nearly determine {listing(high)} (VIF up to {number(max(high.values()), 3)}), so those "
            "coefficients are imprecise, though predictions are not. Drop or combine terms."
        )


def _shape(tests: ResidualTests, raw: bool) -> Iterator[str]:
    if tests.jarque_bera.p_value < _SIGNIFICANT and (abs(tests.skewness) > 0.5 or abs(tests.kurtosis - 3) > 1):
        shape = "have heavy tails" if tests.kurtosis > 3 else "have short tails"
        if abs(tests.skewness) > 0.5:
            shape = f"are skewed to the {'right' if tests.skewness > 0 else 'left'}"
        yield (
            f"The residuals {shape} (Jarque-Bera p {probability(tests.jarque_bera.p_value)}), so prediction "
            "intervals, and tests on few rows, are rough. "
            + (
                "A transform of the response may help."
                if raw
                else "Check the most extreme rows, and look for a missing term."
            )
        )
