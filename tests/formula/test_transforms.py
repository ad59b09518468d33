"""Splines, intervals, offsets, date parts, sum coding and other packages' spellings."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

import lineal
from lineal.data import quantiles
from lineal.formula.arithmetic import ConditionParser
from lineal.formula.derivative import derivative
from lineal.formula.evaluate import evaluate
from lineal.formula.expression import column
from lineal.formula.learn import Quantiles, lower
from support import SHARED, assert_same_fit, cases, needs_shared, read_case, table

DATA, NEW = table(300), table(40, seed=1)


def same_numbers(model, other, new=NEW, other_new=None):
    np.testing.assert_allclose(model.coef, other.coef, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(model.std_err, other.std_err, rtol=1e-9)
    np.testing.assert_allclose(model.predict(new), other.predict(new if other_new is None else other_new), rtol=1e-9)


@pytest.mark.parametrize("folder", cases("terms"))
@pytest.mark.parametrize("chunk_rows", [None, 17])
def test_terms_agree_with_r(folder, chunk_rows, tmp_path):
    case = read_case(folder)
    lineal.fit(case["formula"], folder / "data.csv", where=case.get("where"), chunk_rows=chunk_rows).save(
        tmp_path / "m"
    )
    model, expect = lineal.load(tmp_path / "m"), case["expect"]
    rtol = expect.pop("rtol")
    assert {key: model.to_dict()[key] for key in expect} == pytest.approx(expect, rel=rtol)
    found = model.predict(case["predict"].pop("data"), interval="prediction")
    for name, values in case["predict"].items():
        np.testing.assert_allclose(found[name], values, rtol=rtol)


@needs_shared
@pytest.mark.parametrize("terms", ["poly(x, 10, raw=True)", " + ".join(f"I(x^{k})" for k in range(1, 11))])
@pytest.mark.parametrize("from_file", [False, True])
def test_unrounded_powers_give_filip_thirteen_digits(terms, from_file, either_mode):
    certified, path = (
        json.loads((SHARED / "nist" / "certified.json").read_text())["filip"],
        SHARED / "nist" / "filip.csv",
    )
    data = path if from_file else pl.read_csv(path)
    model = lineal.fit(f"y ~ {terms}", data)
    np.testing.assert_allclose(model.coef, np.array(certified["coef"], float), rtol=1e-13)
    assert model.score(data).mse * model.n_obs == pytest.approx(model.sigma**2 * model.df_resid, rel=1e-12)


@pytest.mark.parametrize(("degree", "df"), [(1, 4), (2, 5), (3, 3), (3, 9)])
def test_b_splines_are_those_of_scipy_inside_and_beyond_the_data(degree, df):
    inner = np.quantile(DATA.x, np.linspace(0, 1, df - degree + 2)[1:-1])
    knots = np.r_[[DATA.x.min()] * (degree + 1), inner, [DATA.x.max()] * (degree + 1)]
    basis = BSpline(knots, np.eye(df + 1)[:, 1:], degree)
    new = pd.DataFrame({"x": [-3, DATA.x.min(), *inner, 3.3, DATA.x.max(), 9]})
    model = lineal.fit(f"y ~ bs(x, df={df}, degree={degree})", DATA)
    same_numbers(model, lineal.fit(basis(DATA.x), DATA.y.to_numpy()), new, basis(new.x))


def test_natural_splines_span_the_truncated_powers_that_are_straight_at_both_ends():
    knots = np.quantile(DATA.x, np.linspace(0, 1, 6))

    def basis(x):
        d = [(np.maximum(x - k, 0) ** 3 - np.maximum(x - knots[-1], 0) ** 3) / (knots[-1] - k) for k in knots[:-1]]
        return np.column_stack([x, *(one - d[-1] for one in d[:-1])])

    new = np.linspace(-5, 12, 50)
    found = lineal.fit("y ~ ns(x, 5)", DATA).predict({"x": new})
    np.testing.assert_allclose(found, lineal.fit(basis(DATA.x.to_numpy()), DATA.y).predict(basis(new)), rtol=1e-9)


def test_knots_come_from_the_rows_that_are_used():
    data = DATA.assign(z=DATA.z.where(DATA.x > 2.5))
    used = data[(data.x > 2.5) & (data.g != "a")]
    assert_same_fit(lineal.fit("y ~ ns(x, 4) + z", data, where="g != 'a'"), lineal.fit("y ~ ns(x, 4) + z", used))


@given(
    st.lists(st.floats(-1e9, 1e9) | st.sampled_from([0.0, -0.0, 1.0, 1 + 2**-52]), min_size=1, max_size=200),
    st.integers(1, 50),
    st.integers(2, 8),
)
def test_quantiles_are_exact_however_few_bins_there_are(values, chunk, bins):
    shares, values = (0.0, 0.1, 1 / 3, 0.5, 1.0), np.array(values)

    def run(nodes, work, merge):
        total = work([values[:0]])
        for start in range(0, len(values), chunk):
            total = merge(total, work([values[start : start + chunk]]))
        return total

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantiles, "_BINS", bins)
        (found,) = quantiles.quantiles([Quantiles(column("x"), shares)], run)
    np.testing.assert_allclose(found, np.quantile(values, shares), rtol=0, atol=4e-16 * np.abs(values).max())


@pytest.mark.parametrize(
    ("call", "options", "levels"),
    [
        ("c(0, 2, 4, Inf)", {"bins": [0, 2, 4, np.inf]}, ["(2,4]", "(4,Inf]"]),
        ("c(2, 3, 5), right=FALSE", {"bins": [2, 3, 5], "right": False}, ["[3,5)"]),
        ("[1, 3, 4], include.lowest=TRUE", {"bins": [1, 3, 4], "include_lowest": True}, ["(3,4]"]),
        ("breaks=c(-Inf, 2, Inf), labels=c('z', 'a')", {"bins": [-np.inf, 2, np.inf]}, ["a"]),
        ("3", {"bins": 3}, ["(2.33,3.67]", "(3.67,5]"]),
    ],
)
def test_cut_makes_the_intervals_of_pandas_under_the_names_of_r(call, options, levels):
    data = DATA.assign(k=DATA.z.round())
    model = lineal.fit(f"y ~ x * cut(k, {call})", data)
    binned = data.assign(b=pd.cut(data.k, **options).astype("category").cat.rename_categories(str))
    other = lineal.fit("y ~ x * b", binned)
    inside = binned.b.notna()
    same_numbers(model, other, data[inside], binned[inside])
    assert [name.partition("[T.")[2][:-1] for name in model.coef.keys()[2 : 2 + len(levels)]] == levels
    assert model.to_dict()["n_dropped"] == (~inside).sum()


def test_a_new_value_in_no_interval_gets_nan_and_a_warning():
    with pytest.warns(lineal.LinealWarning):
        found = lineal.fit("y ~ cut(z, c(1, 3, 5))", DATA).predict({"z": [2, 7]})
    assert np.isnan(found).tolist() == [False, True]


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("log2(z)", lambda d: np.log2(d.z)),
        ("log(z, 7)", lambda d: np.log(d.z) / np.log(7)),
        ("log(z, base=10)", lambda d: np.log10(d.z)),
        ("asinh(x)", lambda d: np.arcsinh(d.x)),
        ("sin(2 * pi * x / 12)", lambda d: np.sin(2 * np.pi * d.x / 12)),
        ("np.cos(x)", lambda d: np.cos(d.x)),
        ("pmin(x, z, 3)", lambda d: np.minimum(d.x, d.z).clip(upper=3)),
        ("np.maximum(x - 3, 0)", lambda d: (d.x - 3).clip(lower=0)),
    ],
)
def test_functions(term, values):
    same_numbers(lineal.fit(f"y ~ {term}", DATA), lineal.fit("y ~ v", DATA.assign(v=values)), NEW, NEW.assign(v=values))


def test_a_column_called_pi_is_not_the_constant():
    data = DATA.assign(pi=DATA.z)
    assert lineal.fit("y ~ I(pi * x)", data).coef[1] == lineal.fit("y ~ I(z * x)", data).coef[1]


@pytest.mark.parametrize("estimator", [lineal.fit, lineal.stepwise, lineal.ridge, lineal.descend])
def test_an_offset_is_taken_off_the_response_and_added_to_predictions(estimator, tmp_path):
    estimator("y ~ x + offset(2 * z) + g + offset(w)", DATA).save(tmp_path / "m.json")
    model, net = lineal.load(tmp_path / "m.json"), estimator("I(y - (2 * z + w)) ~ x + g", DATA)
    np.testing.assert_allclose(model.predict(NEW), net.predict(NEW) + 2 * NEW.z + NEW.w, rtol=1e-9)
    assert model.score(NEW).mse == pytest.approx(np.mean((NEW.y - model.predict(NEW)) ** 2))


@pytest.mark.parametrize("terms", ["C(g, Sum)", "x * C(g, Sum) * C(h, Sum)", "C(g, Sum) * h", "h + h:C(g, Sum)"])
@pytest.mark.parametrize("cov", ["classical", "HC3"])
def test_sum_coding_is_that_of_statsmodels(terms, cov, tmp_path):
    lineal.fit(f"y ~ {terms}", DATA, cov=cov, chunk_rows=70).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    other = smf.ols(f"y ~ {terms}", DATA).fit(cov_type=cov.replace("classical", "nonrobust"))
    for name, value in other.params.items():
        assert (model.coef[name], model.std_err[name]) == pytest.approx((value, other.bse[name]), rel=1e-9)
    np.testing.assert_allclose(model.predict(NEW), other.predict(NEW), rtol=1e-10)


def test_sum_coding_follows_a_new_last_level_through_an_update():
    early, late = DATA[DATA.g != "c"], DATA[DATA.g == "c"]
    assert_same_fit(lineal.fit("y ~ x * C(g, Sum)", early).update(late), lineal.fit("y ~ x * C(g, Sum)", DATA))


def test_penalties_shrink_the_sum_coded_columns():
    x = formulaic.model_matrix("x + C(g, contr.sum)", DATA).to_numpy()[:, 1:]
    found = lineal.lasso("y ~ x + C(g, contr.sum)", DATA, alpha=0.1).coef
    np.testing.assert_allclose(found, lineal.lasso(x, DATA.y, alpha=0.1).coef, rtol=1e-7)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("factor(firm)", "C(firm)"),
        ("as.factor(firm)", "C(firm)"),
        ("relevel(factor(g), ref = 'b')", "C(g, ref='b')"),
        ('relevel(g, "b")', "C(g, ref='b')"),
        ('C(g, Treatment("b"))', "C(g, ref='b')"),
        ("C(firm, Treatment(reference=3))", "C(firm, ref=3)"),
        ("C(g, contr.sum)", "C(g, Sum)"),
        ('Q("floor area")', "`floor area`"),
        ("log(Q('floor area'))", "log(`floor area`)"),
        ("poly(x, 2, raw = TRUE)", "poly(x, 2, raw=True)"),
        ("bs(x, knots = c(2, 3.0))", "bs(x, knots=[2, 3])"),
    ],
)
def test_other_packages_spellings_give_the_same_model(theirs, ours):
    data = DATA.assign(**{"floor area": DATA.z}).drop(columns=["year", "w"])
    assert lineal.fit(f"y ~ {theirs}", data).coef.to_dict() == lineal.fit(f"y ~ {ours}", data).coef.to_dict()
    assert lineal.fit(f"y ~ . + {theirs}", data).n_obs == len(data)


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York"])
@pytest.mark.parametrize("source", ["pandas", "polars", "parquet", "objects"])
def test_parts_of_dates_are_local_to_the_zone_of_the_fit(zone, source, tmp_path):
    t = pd.Series(pd.date_range("2021-12-25", periods=300, freq="31h", tz=zone))
    data = DATA.assign(t=t)
    parts = data.assign(a=t.dt.year, m=t.dt.month, d=t.dt.day_of_week + 1, hour=t.dt.hour)
    data.to_parquet(tmp_path / "d.parquet")
    objects = {"y": data.y, "t": list(t.dt.to_pydatetime())}
    given = {"pandas": data, "polars": pl.from_pandas(data), "parquet": tmp_path / "d.parquet", "objects": objects}
    lineal.fit("y ~ year(t) + C(month(t)) + weekday(t) + hour(t)", given[source]).save(tmp_path / "m.json")
    elsewhere = data.assign(t=t.dt.tz_convert("Asia/Tokyo")) if zone else data
    same_numbers(lineal.load(tmp_path / "m.json"), lineal.fit("y ~ a + C(m) + d + hour", parts), elsewhere, parts)


def test_times_with_only_offsets_have_no_known_hour_until_the_advice_is_followed():
    t = pd.Series([datetime(2024, 1, 1, k % 24, tzinfo=ZoneInfo("Europe/Paris")) for k in range(300)])
    for written in (t.astype(str), t.dt.tz_convert("+01:00")):
        with pytest.raises(lineal.DataError, match="tz_convert"):
            lineal.fit("y ~ hour(t)", DATA.assign(t=written))
    assert lineal.fit("y ~ hour(t)", {"t": t, "y": 2 * t.dt.hour}).coef[1] == 2


@pytest.mark.parametrize(
    "text",
    [
        "x^3 * z - 1 / x",
        "z^x + x^z + x^x",
        "log(x) + log2(x) + log10(x) * log1p(x) + log(z, x + 1)",
        "exp(-x) * sqrt(x) / abs(x - 2)",
        "sin(x) * cos(2 * x) + asinh(x)",
        "pmin(x, z) + pmax(x^2, 4) + (x > 2) * x",
    ],
)
def test_derivatives_agree_with_finite_differences(text):
    node, x, z = lower(ConditionParser(text).condition([])), np.array([0.7, 1.9, 3.1]), np.array([1.5, 2.5, 2.0])

    def at(node, step):
        return evaluate(node, {column("x"): x + step, column("z"): z})

    np.testing.assert_allclose(at(derivative(node, "x"), 0), (at(node, 1e-6) - at(node, -1e-6)) / 2e-6, rtol=1e-7)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("bs(x, df=2)", "Raise `df`"),
        ("bs(x, df=5, knots=2)", "not both"),
        ("ns(x, knots=c(2, 99))", "between its ends"),
        ("ns(x, degree=2)", "`df=`"),
        ("ns(I(x > 9), 3)", "distinct values"),
        ("cut(x)", "needs its `breaks`"),
        ("cut(x, c(1, 1))", "distinct breaks"),
        ("cut(x, c(1, 2, 3), labels='a')", "2 intervals"),
        ("x:offset(z)", "cannot interact"),
        ("x - offset(z)", r"offset\(-x\)"),
        ("log(bs(x))", "term of its own"),
        ("relevel(firm, ref=2)", "position"),
        ("C(g, Helmert)", "Sum"),
        ("month(x)", "column of dates"),
        ("pmax(x)", "two or more"),
        ("I(x + 'a')", "only be compared"),
        ("x > 2", r"inside `I\(...\)`"),
    ],
)
def test_a_faulty_term_says_what_to_do(term, words):
    with pytest.raises(lineal.LinealError, match=words):
        lineal.fit(f"y ~ {term}", DATA)


@pytest.mark.parametrize("right", ["TRUE", "FALSE"])
def test_float32_values_on_a_break_fall_where_they_print(right):
    data, formula = {"y": [1, 2, 4, 8], "r": [0.1, 0.2, 0.3, 0.4]}, f"y ~ cut(r, c(0.1, 0.2, 0.4), right={right})"
    assert_same_fit(lineal.fit(formula, data | {"r": np.float32(data["r"])}), lineal.fit(formula, data))


def test_a_score_counts_the_rows_in_no_interval():
    assert lineal.fit("y ~ cut(z, c(1, 2, 4))", DATA).score(NEW).n_unseen == (NEW.z > 4).sum()


def test_the_advice_for_updating_curves_gives_the_fit_to_all_rows():
    with pytest.raises(lineal.LinealError, match=r"Boundary\.knots"):
        lineal.fit("y ~ ns(x, 3)", DATA).update(NEW)
    formula = "y ~ ns(x, knots=c(3, 4), Boundary.knots=c(0, 10)) + cut(z, c(0, 3, 10))"
    assert_same_fit(lineal.fit(formula, DATA).update(NEW), lineal.fit(formula, pd.concat([DATA, NEW])))
