import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import lineal
from support import case_frame, table

DATA = table()


@pytest.mark.parametrize("cov", [None, "HC3"])
@pytest.mark.parametrize(
    "text", ["x = 2 * z", "x + z = 1, g[T.b] = 0", "x = z = 0", "Intercept / 2 = x:g[T.c] - 1", "I(z ** 2)"]
)
def test_linear_hypotheses_match_statsmodels(text, cov):
    formula = "y ~ x * g + z + I(z**2)"
    wanted = smf.ols(formula, DATA).fit(cov_type=cov or "nonrobust").f_test(text)
    found = lineal.fit(formula, DATA, cov=cov).test(text.replace(" ** ", "**"))
    assert (found.statistic, found.df, found.p_value) == pytest.approx(
        (wanted.fvalue, wanted.df_num, wanted.pvalue), rel=1e-9
    )


def test_a_repeated_equation_counts_once():
    model = lineal.fit("y ~ x + z", DATA)
    assert model.test(["x = 1", "2 * x = 2"]) == model.test("x = 1")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x * z = 0", "not linear"),
        ("xx = 0", "Did you mean `x`"),
        ("x = 1, x = 2", "contradict"),
        ("1 = 2", "constrain"),
        ("I(2 * x)", "aliased"),
        ("x < 1", "Expected"),
    ],
)
def test_a_faulty_hypothesis_says_why(text, words):
    with pytest.raises(lineal.LinealError, match=words):
        lineal.fit("y ~ x + z + I(2 * x)", DATA).test(text)


def rss(formula, data=DATA):
    return smf.ols(formula, data).fit().ssr


def test_nested_models_are_compared_by_their_residuals():
    small, large = lineal.fit("y ~ x", DATA), lineal.fit("y ~ x * g", DATA)
    assert large.test(small).statistic == pytest.approx((rss("y ~ x") - rss("y ~ x * g")) / 4 / large.sigma**2)
    assert small.test(large) == large.test(small)
    curved = lineal.fit("y ~ poly(x, 2)", DATA).test(small)
    assert curved.p_value == pytest.approx(lineal.fit("y ~ x + I(x**2)", DATA).p_value[2])
    with pytest.raises(lineal.LinealError, match="different rows"):
        large.test(lineal.fit("y ~ x", DATA[1:]))
    with pytest.raises(lineal.LinealError, match="not nested"):
        large.test(lineal.fit("y ~ z", DATA))


@pytest.mark.parametrize("robust", [None, "hc3"])
def test_type_2_anova_matches_statsmodels(robust):
    wanted = sm.stats.anova_lm(smf.ols("y ~ g * h + x * g", DATA).fit(), typ=2, robust=robust)
    found = lineal.fit("y ~ g * h + x * g", DATA, cov=robust).anova(type=2)
    assert dict(found.select("term", "f")[:-1].rows()) == pytest.approx(wanted.F[:-1].to_dict(), rel=1e-9)


def test_anova_with_an_empty_cell_compares_models():
    data = case_frame("empty-interaction-cell")
    found = lineal.fit("y ~ a * b", data).anova(type=2)
    both = rss("y ~ a + b", data)
    assert found["df"].to_list() == [2, 1, 1, 35]
    wanted = [rss("y ~ b", data) - both, rss("y ~ a", data) - both, both - found["sum_sq"][-1]]
    np.testing.assert_allclose(found["sum_sq"][:3], wanted, rtol=1e-10)


def test_nested_arrays_are_not_matched_by_their_made_up_names():
    large, small = (lineal.fit(DATA[columns].to_numpy(), DATA.y) for columns in (["x", "z"], ["z"]))
    assert large.test(small).statistic == pytest.approx(large.t_value["x1"] ** 2)
    assert large.test(lineal.fit(DATA.x.to_numpy(), DATA.y)).statistic == pytest.approx(large.t_value["x2"] ** 2)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("y ~ x", "y ~ 0 + x + z + w"),
        ("y ~ 1", "y ~ 0 + x + z"),
        ("y ~ log(x + 5)", "y ~ x + z + w"),
        ("y ~ x + z", "y ~ I(x + z) + w + g"),
        ("y ~ x:z", "y ~ x + z + g"),
        ("y ~ x:h", "y ~ x * g + h"),
        ("y ~ 0 + x", "y ~ 0 + center(x) + z"),
        ("y ~ poly(w, 2)", "y ~ w + I(w**3) + x"),
        ("y ~ C(year)", "y ~ year * x * z * g"),
        ("y ~ x", "y ~ scale(x)"),
    ],
)
def test_models_that_are_not_nested_get_no_test(small, large):
    with pytest.raises(lineal.LinealError, match="not nested"):
        lineal.fit(large, DATA).test(lineal.fit(small, DATA))


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("y ~ 0 + x", "y ~ x"),
        ("y ~ 0", "y ~ x"),
        ("y ~ x", "y ~ 0 + g + x"),
        ("y ~ 0 + g", "y ~ g * h"),
        ("y ~ x", "y ~ 0 + I(w / 4) + I(1 - w / 4) + x"),
        ("y ~ I(x - 2 * z)", "y ~ x + z"),
        ("y ~ year + I(year**2)", "y ~ poly(year, 4)"),
        ("y ~ poly(x, 2)", "y ~ poly(x, 3) + z"),
        ("y ~ scale(x) + C(g, ref='b')", "y ~ x * g"),
        ("y ~ x + log(year)", "y ~ x + C(year)"),
        ("y ~ x:g", "y ~ g * x"),
        ("y ~ z", "y ~ x + I(x + z) + z + w"),
    ],
)
def test_nesting_is_found_however_it_is_written(small, large):
    small, large = lineal.fit(small, DATA), lineal.fit(large, DATA)
    found = large.test(small)
    assert found.df == large.rank - small.rank
    assert found.statistic == pytest.approx((small.rss - large.rss) / found.df / large.sigma**2, rel=1e-9)


@pytest.mark.parametrize("large", ["y ~ x + z", "y ~ poly(x, 2) + z"])
@pytest.mark.parametrize(
    "changed",
    [
        {"y": -DATA.y},
        {"y": DATA.y[::-1].to_numpy()},
        {"x": DATA.x[::-1].to_numpy()},
        {"x": DATA.x**2},
        {"w": DATA.w[::-1].to_numpy()},
    ],
)
def test_fits_to_other_values_under_the_same_names_get_no_test(changed, large):
    with pytest.raises(lineal.LinealError, match="different"):
        lineal.fit(large, DATA, weights="w").test(lineal.fit("y ~ x", DATA.assign(**changed), weights="w"))


def test_the_order_of_rows_and_of_an_arrays_columns_does_not_matter():
    large = lineal.fit(DATA[["x", "w", "z"]].to_numpy(), DATA.y, cov="HC1")
    small = lineal.fit(DATA[["z", "x"]].to_numpy()[::-1], DATA.y.to_numpy()[::-1])
    assert large.test(small).statistic == pytest.approx(large.t_value["x2"] ** 2)
    with pytest.raises(lineal.LinealError, match="not nested"):
        large.test(lineal.fit(DATA.year.to_numpy(), DATA.y))
