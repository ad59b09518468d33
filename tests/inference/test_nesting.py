import numpy as np
import pandas as pd
import pytest

import lineal
from support import table

pytestmark = pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
DATA = table(300).assign(day=pd.date_range("2021-01-01", periods=300, freq="3D"), tied=lambda d: d.z.clip(2.5).round())


def fit(terms, **options):
    return lineal.fit(f"y ~ {terms}", DATA, **options)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("x", "ns(x, 4)"),
        ("x", "ns(x, 30)"),
        ("x", "bs(x, 6)"),
        ("x", "0 + bs(x, 6, intercept=TRUE)"),
        ("x", "ns(x, knots=3, Boundary.knots=c(2, 4))"),
        ("ns(x, 1)", "ns(x, 2)"),
        ("log(z)", "ns(log(z), 3)"),
        ("day", "ns(day, 5)"),
        ("poly(x, 3)", "bs(x, 5)"),
        ("poly(year, 3, raw=True)", "bs(year, 5)"),
        ("ns(x, 2)", "ns(x, 4)"),
        ("ns(x, 5)", "ns(x, 15)"),
        ("ns(x, knots=c(2, 4))", "bs(x, knots=c(2, 4))"),
        ("bs(x, knots=3)", "bs(x, knots=c(2, 3, 4))"),
        ("bs(x, knots=3)", "bs(x, knots=c(3, 3))"),
        ("x * g", "ns(x, 3) * C(g, Sum)"),
        ("x * z", "ns(x, 3) * ns(z, 3)"),
        ("x + pmax(x - 3, 0)", "bs(x, knots=c(2, 3), degree=1)"),
        ("x", "pmin(x, 3) + pmax(x, 3)"),
        ("g", "C(g, Sum) + x"),
        ("C(g, Sum)", "g + x"),
        ("C(g, Sum) + C(h, Sum)", "g * h"),
        ("g + h", "C(g, Sum) * C(h, Sum)"),
        ("cut(z, c(0, 3, 9))", "cut(z, c(1, 2, 3, 4, 5))"),
        ("cut(log(z), c(-1, 1, 9))", "cut(log(z), c(0, 0.5, 1, 2))"),
        ("cut(z, 2)", "cut(z, 6)"),
        ("cut(firm, c(-1, 3.2, 20))", "cut(firm, c(-1, 3.2, 3.7, 8, 20))"),
        ("cut(firm, c(-1, 4, 20))", "C(firm)"),
        ("I(z > 3)", "cut(z, c(0, 2, 3, 9))"),
        ("I(z > 2 & z <= 3)", "C(cut(z, c(0, 2, 3, 9)), Sum)"),
        ("C(z > 3)", "I(z <= 3) + x"),
        ("I(g == 'a')", "g"),
        ("I(g in ('a', 'c')) * x", "C(g, Sum) * x"),
        ("I(g != 'b' | h == 'u')", "g * h"),
        ("I(year >= 2004)", "C(year)"),
        ("month(day)", "C(month(day))"),
        ("I(weekday(day) > 5)", "C(weekday(day))"),
        ("ns(year, 3)", "C(year)"),
        ("log2(z)", "log(z) + x"),
        ("x + offset(z)", "x + g + offset(z)"),
        ("x + offset(z)", "x + z"),
        ("x + offset(2 * z)", "x + ns(z, 3)"),
        ("x", "x + z + offset(z)"),
    ],
)
def test_nested_pairs_get_the_f_of_their_residuals(small, large):
    small, large = fit(small, weights="w"), fit(large, weights="w")
    rss, df = [(DATA.w * (DATA.y - one.predict(DATA)) ** 2).sum() for one in (small, large)], large.rank - small.rank
    test = large.test(small)
    assert (test.df, test.statistic) == (df, pytest.approx((rss[0] - rss[1]) / df / large.sigma**2, rel=1e-7))
    assert len(lineal.compare([small, large]).grids) == 2


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("poly(x, 2)", "ns(x, 8)"),
        ("poly(x, 4)", "bs(x, 30)"),
        ("ns(x, 3)", "ns(x, 4)"),
        ("bs(x, knots=3)", "ns(x, knots=c(1.5, 2, 3, 4))"),
        ("bs(x, knots=3.001)", "bs(x, knots=c(2, 3))"),
        ("ns(x, knots=3, Boundary.knots=c(2, 4))", "bs(x, knots=3, Boundary.knots=c(2, 4))"),
        ("x", "0 + ns(x, 4)"),
        ("x", "ns(z, 4)"),
        ("z", "cut(z, 9)"),
        ("cut(z, 2)", "cut(z, 5)"),
        ("I(firm >= 4)", "cut(firm, c(-1, 4, 8, 20))"),
        ("I(g == 'a')", "h + x"),
        ("C(g, Sum):x", "g + x + h"),
        ("x + offset(z)", "x + g"),
        ("x", "x + g + offset(z)"),
        ("x + offset(log(z))", "x + z"),
    ],
)
def test_other_pairs_are_refused(small, large):
    with pytest.raises(lineal.LinealError, match="not nested"):
        fit(large).test(fit(small))


def test_an_offset_tests_its_coefficient_under_robust_errors():
    large = fit("x + z", cov="HC3")
    assert large.test(fit("x + offset(-z)")).statistic == pytest.approx(large.test("z = -1").statistic)


def test_subsets_must_hold_the_same_rows():
    assert fit("ns(x, 3)", where="z > 2").test(fit("x", where="2 < z")).df == 2
    half = np.sort(DATA.z)[149:151].mean()
    with pytest.raises(lineal.LinealError, match="different rows"):
        fit("ns(x, 3)", where=f"z > {half}").test(fit("x", where=f"z < {half}"))
    with pytest.raises(lineal.LinealError, match="different values"):
        fit("x + w", where=f"z > {half}").test(fit("x + offset(w)", where=f"z < {half}"))


@pytest.mark.parametrize(
    "terms", ["bs(x, 12) * g", "x + pmax(x - 1, 0)", "ns(x, 5) + I(x > 3)", "x + cut(x, 9)", "day + year(day)"]
)
def test_curves_of_one_column_are_not_called_collinear(terms):
    assert "nearly determine" not in str(fit(terms + " + z").diagnose(DATA))


def test_a_curve_that_another_column_determines_is_called_collinear():
    data = DATA.assign(twin=DATA.x + DATA.w / 100)
    assert "nearly determine" in str(lineal.fit("y ~ ns(x, 4) + twin", data).diagnose(data))
