"""Means, slopes, contrasts and estimates, against R and against predictions on altered copies of the data."""

import itertools
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lineal
from lineal.errors import LinealWarning
from lineal.results.averages import AveragedData, Question, average
from support import cases, read_case, run_lineal, table

NUMBERS = ["estimate", "std_err", "t_value", "p_value", "lower", "upper"]
DATA = table(240).assign(
    p=lambda d: np.exp(d.y / 10),
    k=lambda d: d.firm % 3 * 2 + 4,
    flag=lambda d: d.firm % 2 == 0,
    day=lambda d: pd.Timestamp("2024-01-01") + pd.to_timedelta(d.index % 90, "D"),
    other=lambda d: np.array(["n", "s", "e"])[d.index % 3],
)


@pytest.mark.parametrize("folder", cases("effects"))
def test_effects_are_those_of_r(folder):
    case, path = read_case(folder), folder / "data.csv"
    model = lineal.fit(case["formula"], path, **({"cov": case["cov"]} if "cov" in case else {}))
    for kind in {"means", "slopes", "contrasts"} & case.keys():
        found = getattr(model, kind)(case[kind]["of"], path, by=case[kind].get("by"))
        assert found.columns[-6:] == NUMBERS
        for name in ("estimate", "std_err"):
            assert_allclose(found[name], case[kind][name], rtol=case["rtol"])
        if "p_value" in case[kind]:
            assert_allclose(found["p_value"], case[kind]["p_value"], rtol=0, atol=1e-6)
    for term, f in case.get("anova_3", {}).items():
        assert_allclose(model.anova(type=3).filter(term=term)["f"], [f], rtol=case["rtol"])


def brute_force(model, data, setting, slope=None, scale=None):
    """The weighted mean of predictions or of their central differences, and its error from a numerical gradient."""
    data, line = data.assign(**setting), model._fitted
    copies = [data] if slope is None else [data.assign(**{slope: data[slope] + h}) for h in (1e-5, -1e-5)]
    back = model._scale(scale)
    predictor = line.predictor()
    blocks = [next(predictor.open(one, None, "error", lineal.sources.ReadOptions()).blocks()) for one in copies]
    designs = [
        np.column_stack([np.ones(len(data)), block.matrix()])[:, 1 - line.design.intercept :] for block in blocks
    ]

    def value(coef):
        fits = [x @ coef + (0 if b.offset is None else b.offset) for x, b in zip(designs, blocks, strict=True)]
        fits = [back.points(one) if back else one for one in fits]
        return np.average(fits[0] if slope is None else (fits[0] - fits[1]) / 2e-5, weights=data.w)

    coef = np.asarray(model.coef)
    gradient = np.array([value(coef + h) - value(coef - h) for h in 1e-4 * np.eye(len(coef))]) / 2e-4
    return value(coef), np.sqrt(gradient @ model.cov_matrix @ gradient)


FORMULAS = [
    "g * x + h * z",
    "0 + g:h + g:x + z",
    "C(g, Sum) * C(h, Sum) * x + z",
    "C(g, ref='c') + g:ns(x, df=3) + poly(z, 2)",
    "g + bs(x, df=4):h + offset(x * z / 50)",
    "cut(x, c(-Inf, 2.6, 3.4, Inf)) * h + x + g",
    "I(g == 'b' & z > 2) + I((g in ('a', 'c')) * x) + sqrt(x**2 + z) + pmax(x, z)",
    "g + x + cut(x * z, c(-Inf, 8, Inf)) + I(x > 3):z",
]


@pytest.mark.parametrize("terms", FORMULAS)
@pytest.mark.parametrize(("response", "scale"), [("y", None), ("log(p)", "mean"), ("sqrt(p)", "median")])
def test_effects_average_predictions_on_altered_rows(terms, response, scale):
    model = lineal.fit(f"{response} ~ {terms}", DATA, weights="w", cov="HC1")
    asked = [
        model.means("g", DATA, by="other", at={"g": ["a", "b", "c"]}, scale=scale, chunk_rows=100),
        model.means("x", DATA, by="other", at={"x": [2, 4.25], "g": "b"}, scale=scale),
        model.slopes("x", DATA, by="other", at={"g": ["c", "a"]}, scale=scale),
    ]
    for row in itertools.chain.from_iterable(found.gather_every(2).to_dicts() for found in asked):
        setting = {name: row[name] for name in ("g", "x") if name in row}
        expected = brute_force(model, DATA[DATA.other == row["other"]], setting, row.get("term"), scale)
        assert_allclose([row["estimate"], row["std_err"]], expected, rtol=2e-5)


@pytest.mark.parametrize("response", ["log(p)", "log10(p + 1)", "I(2 * log1p(p))"])
def test_levels_that_only_shift_a_logarithm_get_their_own_means(response):
    model = lineal.fit(f"{response} ~ C(firm) + x", DATA, weights="w")
    for row in model.means("firm", DATA, scale="mean")[::5].to_dicts():
        expected = brute_force(model, DATA, {"firm": row["firm"]}, scale="mean")
        assert_allclose([row["estimate"], row["std_err"]], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("terms", "column", "name", "labels", "values"),
    [
        ("C(k) + k:x", "k", "k", [4, 6, 8], None),
        ("flag * x", "flag", "flag", [False, True], None),
        ("C(flag) * x", "flag", "flag", [False, True], None),
        ("cut(z, c(0, 2, 5)) * x", "z", "z", ["(0,2]", "(2,5]"], [1, 3]),
        ("I(z > 2) * x", "z", "I(z > 2)", [False, True], [1, 3]),
        ("C(month(day)) * x", "day", "C(month(day))", [1, 2, 3], pd.date_range("2024-01-01", periods=3, freq="MS")),
    ],
)
def test_a_column_takes_its_own_levels(terms, column, name, labels, values):
    model = lineal.fit(f"y ~ {terms}", DATA)
    found = model.means(column, DATA)
    assert found[name].to_list() == labels
    expected = [model.predict(DATA.assign(**{column: one})).mean() for one in (labels if values is None else values)]
    assert_allclose(found["estimate"], expected)
    assert_allclose(model.contrasts(column, DATA)["estimate"], [b - a for a, b in itertools.combinations(expected, 2)])
    assert model.slopes("x", DATA, by=column if values is None else name)[name].to_list() == labels


def test_dates_are_set_as_they_are_written():
    model = lineal.fit("y ~ day + month(day) + x", DATA)
    found = model.contrasts("day", DATA, at={"day": ["2024-01-15", "2024-03-01"]})
    assert found["contrast"].to_list() == ["2024-03-01 - 2024-01-15"]
    assert_allclose(found["estimate"], 46 * model.coef["day"] + 2 * model.coef["month(day)"])


def test_contrasts_have_tukeys_p_values_and_intervals():
    from scipy import stats

    expected = stats.tukey_hsd(*(rows.y for _, rows in DATA.groupby("g")))
    found, pairs = lineal.fit("y ~ g", DATA).contrasts("g", DATA, level=0.9), ([1, 2, 2], [0, 0, 1])
    assert found["contrast"].to_list() == ["b - a", "c - a", "c - b"]
    assert_allclose(found["p_value"], expected.pvalue[pairs], atol=1e-9)
    assert_allclose(found["lower"], expected.confidence_interval(0.9).low[pairs], rtol=1e-8)


@pytest.mark.parametrize(("k", "df"), [(3, 1), (4, 7), (30, 50), (1000, 3), (1000, 50_000)])
def test_the_studentised_range_is_scipys(k, df):
    from scipy import stats

    from lineal.inference.tukey import tukey_tail

    t = np.array([0.0, 2.0, 4.5, 6.0])
    assert_allclose(tukey_tail(t, k, df), stats.studentized_range.sf(t * np.sqrt(2), k, df), atol=1e-8)


@pytest.mark.parametrize("df", [1, 20, 10**9])
def test_the_range_of_two_means_is_students_t_far_into_the_tail(df):
    from lineal.inference.tests import t_two_sided
    from lineal.inference.tukey import tukey_tail

    t = np.array([0.3, 3.0, 9.0, np.nan])
    assert_allclose(tukey_tail(t, 2, df), t_two_sided(t, df), rtol=1e-7)


def test_clustered_effects_have_the_clusters_degrees_of_freedom():
    model = lineal.fit("y ~ x + h", DATA, cluster="firm")
    for found, term in [(model.slopes("x", DATA), "x"), (model.contrasts("h", DATA), "h[T.v]")]:
        expected = model.table().filter(term=term).drop("term").row(0)
        assert_allclose(found.select(NUMBERS).row(0), expected)
        assert_allclose(model.estimate(term).select(NUMBERS).row(0), expected)


def test_the_rows_are_those_that_the_fit_would_use():
    data = DATA.assign(y=DATA.y.where(DATA.index % 7 > 0), firm=DATA.firm.where(DATA.index % 11 > 0))
    model = lineal.fit("y ~ g * x", data, weights="w", where="z > 2", cluster="firm")

    def check(given, rows, weighted=True, **options):
        expected = np.average(model.predict(rows.assign(g="a")), weights=rows.w if weighted else None)
        assert_allclose(model.means("g", given, **options)["estimate"][0], expected)

    check(data, data.query("z > 2").dropna())
    check(data, data.query("z > 2 & x > 3").dropna(), where="x > 3")
    check(data.drop(columns=["y", "firm"]), data.query("z > 2"))
    check(data[["g", "x"]], data, weighted=False)


def test_unseen_levels_stop_the_average_or_are_left_out():
    model = lineal.fit("y ~ g * x", DATA[DATA.g != "c"])
    with pytest.raises(lineal.LinealError, match="did not have"):
        model.slopes("x", DATA)
    assert_allclose(*(model.slopes("x", one, unseen="nan")["estimate"] for one in (DATA, DATA[DATA.g != "c"])))


@settings(max_examples=8)
@given(st.integers(1, 240), st.integers(0, 100))
def test_order_and_chunks_change_nothing(chunk_rows, seed):
    model, shuffled = lineal.fit("y ~ g * log(z) + h", DATA), DATA.sample(frac=1, random_state=seed)
    a, b = model.means("g", DATA, by=["h", "k"]), model.means("g", shuffled, by=["h", "k"], chunk_rows=chunk_rows)
    assert a.drop(NUMBERS).equals(b.drop(NUMBERS))
    assert_allclose(a.select(NUMBERS), b.select(NUMBERS), rtol=1e-9)


def test_every_source_and_a_saved_model_agree(tmp_path):
    import dask.dataframe

    model = lineal.fit("log(p) ~ g * ns(x, df=2) + flag", DATA, weights="w", where="z > 1.5")
    model.save(tmp_path / "m.json")
    DATA.to_csv(tmp_path / "d.csv", index=False)
    DATA.to_parquet(tmp_path / "d.parquet")
    expected, saved = model.contrasts("flag", DATA, by="k", scale="mean"), lineal.load(tmp_path / "m.json")
    frames = [pl.from_pandas(DATA).lazy(), dask.dataframe.from_pandas(DATA, npartitions=3)]
    for source in [tmp_path / "d.csv", tmp_path / "d.parquet", *frames]:
        found = saved.contrasts("flag", source, by="k", scale="mean")
        assert found.drop(NUMBERS).equals(expected.drop(NUMBERS))
        assert_allclose(found.select(NUMBERS), expected.select(NUMBERS), rtol=1e-9)


def test_array_models_go_by_column_name():
    import dask.array
    from scipy import sparse

    frame, y = DATA[["x", "k"]], DATA.y.to_numpy()
    x, expected = frame.to_numpy(), lineal.fit("y ~ x + k", DATA).means("x", DATA, at={"x": [1, 2]}, by="k")
    model, named = lineal.fit(x, y), lineal.fit(frame, y)
    tables = [model.means("x1", one, at={"x1": [1, 2]}, by="x2") for one in (x, sparse.csr_array(x))]
    tables += [model.means("x1", dask.array.from_array(x, 100), y, at={"x1": [1, 2]}, by=DATA.k.to_numpy())]
    tables += [named.means("x", frame, one, at={"x": [1, 2]}, by="k") for one in (None, y)]
    for found in tables:
        assert_allclose(found.to_numpy(), expected.to_numpy(), rtol=1e-9)
    assert_allclose(named.slopes("x", frame, y)["std_err"], named.std_err["x"])


def test_only_what_aliasing_decides_is_undefined():
    data = DATA[(DATA.g != "a") | (DATA.h != "v")]
    model = lineal.fit("y ~ g * h + center(x) + I(2 * center(x))", data)
    with pytest.warns(LinealWarning, match="aliased"):
        assert model.means("g", data)["estimate"].is_nan().to_list() == [True, False, False]
    with pytest.warns(LinealWarning, match="aliased"):
        assert model.contrasts("g", data)["p_value"].is_nan().to_list() == [True, True, False]
    with pytest.warns(LinealWarning, match="aliased"):
        assert model.estimate("center(x)")["estimate"].is_nan().all()
    assert_allclose(model.slopes("x", data)["estimate"], lineal.fit("y ~ g * h + x", data).coef["x"])
    assert model.means("g", data, at={"h": "u"})["std_err"].is_finite().all()


def test_a_level_seen_once_leaves_other_robust_contrasts_defined():
    data = DATA.assign(g=DATA.g.where(DATA.index > 0, "0"))
    with pytest.warns(LinealWarning):
        found = lineal.fit("y ~ g", data, cov="HC3").contrasts("g", data)
    assert found["std_err"].is_nan().to_list() == [True] * 3 + [False] * 3


def test_estimate_combines_coefficients():
    model = lineal.fit("y ~ x * g", DATA)
    found = model.estimate(["x + x:g[T.b], 2 * `x` - 1", "`Intercept`"])
    assert found["term"].to_list() == ["x + x:g[T.b]", "2 * `x` - 1", "`Intercept`"]
    assert_allclose(found.select(NUMBERS).row(0), model.slopes("x", DATA, by="g").select(NUMBERS).row(1))
    assert_allclose(found["p_value"][1], model.test("2 * x = 1").p_value)
    with pytest.raises(lineal.LinealError, match="use `test`"):
        model.estimate("x = 1")


@pytest.mark.parametrize(
    ("terms", "kind", "column", "options", "message"),
    [
        ("cut(x, 3)", "slopes", "x", {}, "only by steps.*levels with `contrasts`"),
        ("g", "slopes", "g", {}, "only by steps.*levels with `contrasts`"),
        ("I(x > 2) + I(x > 3)", "slopes", "x", {}, r"only by steps.*at=\{'x'"),
        ("x", "means", "x", {}, r"no levels.*at=\{'x'"),
        ("x", "means", "y", {}, "not a column that the model predicts from"),
        ("g", "means", "g", {"at": {"g": "d"}}, "which the fit did not have"),
        ("g", "means", "g", {"by": "othre"}, "Did you mean `other`"),
        ("log(z)", "means", "z", {"at": {"z": -1}}, "not a finite number"),
        ("z", "means", "z", {"at": {"z": [1, None]}}, "missing"),
        ("cut(z, c(0, 2, 5))", "means", "z", {"at": {"z": 9}}, "no level that the fit had"),
        ("z", "means", "z", {"at": {"z": "high"}}, "`at` sets `z` to `high`, but it holds numbers"),
        ("z", "contrasts", "z", {"at": {"z": 1}}, "needs two values"),
    ],
)
def test_what_cannot_be_answered_is_refused(terms, kind, column, options, message):
    with pytest.raises(lineal.LinealError, match=message):
        getattr(lineal.fit(f"y ~ {terms}", DATA), kind)(column, DATA, **options)


def test_one_pass_answers_several_questions():
    model = lineal.fit("y ~ g * x", DATA)
    questions = [Question("g"), Question("x", slope=True, by="h")]
    together = average(model._fitted, questions, AveragedData(DATA))
    for question, found in zip(questions, together, strict=True):
        assert_allclose(found.functions, average(model._fitted, [question], AveragedData(DATA))[0].functions)


def test_the_command_prints_effects(tmp_path):
    model, saved, path = lineal.fit("log(p) ~ g * x + flag", DATA), tmp_path / "m.json", tmp_path / "d.csv"
    model.save(saved)
    DATA.to_csv(path, index=False)
    options = ["--by", "h", "--at", "x=-2,3.5", "--at", "flag=true", "--scale", "mean", "--level", "0.9"]
    printed = run_lineal("means", saved, path, "g", *options, "--format", "json")
    expected = model.means("g", DATA, by="h", at={"x": [-2, 3.5], "flag": True}, scale="mean", level=0.9)
    assert_allclose(pl.DataFrame(json.loads(printed.stdout)["means"])["x", "lower"], expected["x", "lower"])
    piped = run_lineal("contrasts", saved, "-", "g", input=path.read_text())
    assert "c - b" in piped.stdout
    assert "Tukey" in piped.stdout
