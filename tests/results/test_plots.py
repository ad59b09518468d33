import datetime as dt

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import pyplot
from scipy import sparse

import lineal
from support import table

mpl.use("agg")
DATA = table()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def dots(ax):
    return np.asarray(ax.collections[0].get_offsets()).T


@pytest.mark.parametrize("terms", ["z", "log(z)", "poly(z, 3)", "0 + z + I(z**2)"])
def test_the_line_and_band_are_the_predictions_over_the_raw_variable(terms):
    data = DATA.assign(y=DATA.y.mask(DATA.index == 3))
    model = lineal.fit(f"y ~ {terms}", data)
    ax = model.plot(data, interval="prediction", level=0.8, chunk_rows=17)
    x, y = ax.lines[0].get_data()
    expected = model.predict({"z": x}, interval="prediction", level=0.8)
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(dots(ax), data.dropna()[["z", "y"]].T)
    np.testing.assert_allclose(y, expected["prediction"])
    np.testing.assert_allclose([band.min(), band.max()], [expected["lower"].min(), expected["upper"].max()])


@pytest.mark.parametrize("terms", ["g + x", "x * g", "0 + g + g:x", "0 + x:g", "C(g, ref='b') * I(x**2)"])
def test_each_level_has_its_own_line_and_colour(terms):
    model = lineal.fit(f"y ~ {terms}", DATA)
    ax = model.plot(DATA)
    colours = ax.collections[0].get_facecolors()[:, :3]
    assert len(ax.lines) == 3
    for line, text in zip(ax.lines, ax.get_legend().get_texts(), strict=True):
        x, y = line.get_data()
        np.testing.assert_allclose(y, model.predict({"x": x, "g": [text.get_text()] * len(x)}))
        assert ((colours == mpl.colors.to_rgb(line.get_color())).all(axis=1) == (DATA.g == text.get_text())).all()


@pytest.mark.parametrize("name", ["g", "firm"])
def test_one_factor_shows_the_mean_of_each_level(name):
    ax = lineal.fit(f"y ~ C({name})", DATA).plot(DATA)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), DATA.groupby(name).y.mean())


def test_a_curve_breaks_where_its_transform_is_undefined():
    data = {"x": [-3, -2, -1, 1, 2, 3], "y": [3, 2.2, 0, 0.1, 1.6, 3]}
    x, y = lineal.fit("y ~ sqrt(x**2 - 1)", data).plot(data).lines[0].get_data()
    assert (np.isnan(y) == (np.abs(x) < 1)).all()


RICH = table(240).assign(day=pd.date_range("2021-01-01", periods=240, freq="5D"), y=lambda d: np.exp(d.y / 9))


def brute_means(model, rows, name, values, **options):
    return [np.average(model.predict(rows.assign(**{name: one}), **options), weights=rows.w) for one in values]


@pytest.mark.parametrize(
    ("terms", "scale"),
    [
        ("ns(z, df=3) * g + x", None),
        ("log(z + x**2) + C(g, Sum) * x + offset(z / 50)", "mean"),
        ("z * g + cut(z, 3) + I(g == 'b'):x + C(month(day))", "median"),
    ],
)
def test_an_effect_is_the_mean_prediction_with_the_band_of_means(terms, scale):
    model, rows = lineal.fit(f"log(y) ~ {terms}", RICH, weights="w", where="w < 1.7", cov="HC1"), RICH.query("w < 1.7")
    ax = model.plot(RICH, kind="effect", x="z", by="g", scale=scale, chunk_rows=70)
    assert ax.get_ylabel() == ("y" if scale else "log(y)")
    assert dots(ax).shape[1] == len(rows)
    for level, line, band in zip("abc", ax.lines, ax.collections[1:], strict=True):
        x, y = line.get_data()
        np.testing.assert_allclose(y[::30], brute_means(model, rows[rows.g == level], "z", x[::30], scale=scale))
        means, edge = model.means("z", RICH, at={"z": x}, by="g", scale=scale).filter(g=level), band.get_paths()[0]
        ends = edge.vertices[:, 1].min(), edge.vertices[:, 1].max()
        np.testing.assert_allclose(ends, [means["lower"].min(), means["upper"].max()])


@pytest.mark.parametrize("fit", [lineal.fit, lineal.ridge, lineal.descend])
def test_partial_residuals_are_the_residuals_about_the_line_for_any_model_of_arrays(fit):
    x, y = DATA[["x", "z", "w"]].to_numpy(), DATA.y.to_numpy()
    model = fit(x, y)
    expected = y - (x - x.mean(axis=0))[:, [0, 2]] @ np.asarray(model.coef)[[1, 3]]
    ax = model.plot(x, y, x="x2")
    np.testing.assert_allclose(dots(ax), [x[:, 1], expected])
    assert len(ax.collections) == 1 + (fit is lineal.fit)


@pytest.mark.parametrize("response", ["log(y)", "sqrt(y)", "I(-log10(y + 1))"])
def test_with_no_other_column_the_effect_is_the_line_among_the_data_in_their_own_units(response):
    model = lineal.fit(f"{response} ~ z + g", RICH)
    for ax in (model.plot(RICH, scale="mean"), model.plot(RICH, x="z", by="g", scale="mean")):
        x, y = ax.lines[0].get_data()
        np.testing.assert_allclose(y, model.predict({"z": x, "g": ["a"] * len(x)}, scale="mean"))
        np.testing.assert_allclose(dots(ax), [RICH.z, RICH.y], rtol=1e-4)
    actual = model.plot(RICH, kind="actual", scale="median")
    np.testing.assert_allclose(dots(actual), [model.predict(RICH, scale="median"), RICH.y])


def test_a_number_as_by_is_set_to_a_few_values_and_a_factor_as_x_to_its_levels():
    model = lineal.fit("y ~ g * z + x", RICH, weights="w")
    ax = model.plot(RICH, x="g", by="z")
    values = [float(text.get_text()) for text in ax.get_legend().get_texts()]
    np.testing.assert_allclose(values, RICH.z.quantile([0.1, 0.5, 0.9]), atol=0.1)
    for value, line in zip(values, ax.lines, strict=True):
        np.testing.assert_allclose(line.get_ydata(), brute_means(model, RICH.assign(z=value), "g", "abc"))


@pytest.mark.parametrize(
    ("terms", "groups"),
    [
        ("cut(z, c(0, 2, Inf))", RICH.z > 2),
        ("I(g == 'b')", RICH.g == "b"),
        ("I(g == 'a') + I(g == 'b')", RICH.g),
        ("C(month(day))", RICH.day.dt.month),
        ("C(g, Sum)", RICH.g),
        ("C(firm) + firm", RICH.firm),
    ],
)
def test_any_term_with_levels_shows_each_among_its_own_rows(terms, groups):
    ax = lineal.fit(f"y ~ {terms}", RICH).plot(RICH)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), RICH.y.groupby(groups).mean())
    np.testing.assert_array_equal(dots(ax)[0].round(), pd.factorize(groups, sort=True)[0])


def test_an_effect_over_dates_breaks_in_the_months_that_the_fit_lacked():
    model = lineal.fit("y ~ day + C(month(day)) + x", RICH, where="month(day) != 6")
    x, y = model.plot(RICH, x="day").lines[0].get_data()
    np.testing.assert_array_equal(np.isnan(y), pd.to_datetime(x, unit="D").month == 6)


def test_a_column_that_is_missing_where_another_decides_its_condition_has_an_effect():
    data = DATA.assign(x=DATA.x.mask(DATA.z > 4))
    x, y = lineal.fit("y ~ I(x > 3 | z > 3) + g", data).plot(data, x="x").lines[0].get_data()
    assert x[0] == data.x.min()
    assert len(np.unique(y.round(9))) == 2


def test_an_offset_is_a_variable_of_the_line():
    model = lineal.fit("y ~ g + offset(log(z))", DATA)
    x, y = model.plot(DATA).lines[0].get_data()
    np.testing.assert_allclose(y, model.coef["Intercept"] + np.log(x))


def test_an_effect_that_aliasing_decides_is_refused():
    with pytest.raises(lineal.LinealError, match="which column was aliased"):
        lineal.fit("y ~ x + z", data := DATA.assign(z=2 * DATA.x)).plot(data, x="x")


def test_dates_are_shown_as_dates():
    data = {"day": [dt.date(2020 + k, 1, 1) for k in range(5)], "y": [1, 3, 2, 5, 4]}
    assert "2022" in [text.get_text() for text in lineal.fit("y ~ day", data).plot(data).get_xticklabels()]


def test_the_default_kind_follows_the_variables():
    x, y = DATA[["x", "z", "w"]].to_numpy(), DATA.y
    assert lineal.fit(x[:, 0], y).plot(x[:, 0], y).get_xlabel() == "x1"
    assert lineal.fit(x[:, :2], y).plot(sparse.csr_array(x[:, :2]), y).name == "3d"
    assert lineal.fit("y ~ x * log(z)", DATA).plot(DATA).name == "3d"
    assert lineal.fit(x, y).plot(x, y).get_xlabel() == "Predicted y"
    assert lineal.fit(x, y).plot().get_xlabel() == "Estimate"
    assert lineal.fit(DATA[["z"]], y).plot(DATA).get_xlabel() == "z"
    flat = pyplot.subplot()
    assert lineal.fit("y ~ x + z", DATA).plot(DATA, ax=flat) is flat


@pytest.mark.parametrize("route", ["model", "diagnosis"])
def test_the_residual_plots_show_the_weighted_measures(route):
    model = lineal.fit("y ~ x + g", DATA, weights="w")
    axes = model.plot(DATA, "diagnostics") if route == "model" else model.diagnose(DATA, chunk_rows=50).plot()
    peer = smf.wls("y ~ x + g", DATA, weights=DATA.w).fit()
    leverage = (peer.model.wexog * peer.model.pinv_wexog.T).sum(axis=1)
    standardized = peer.wresid / np.sqrt(peer.scale * (1 - leverage))
    np.testing.assert_allclose(dots(axes[0]), [peer.fittedvalues, peer.wresid])
    np.testing.assert_allclose(dots(axes[1])[1], np.sort(standardized), rtol=5e-4)
    np.testing.assert_allclose(dots(axes[2])[1], np.sqrt(np.abs(standardized)))
    np.testing.assert_allclose(dots(axes[3]), [leverage, standardized])


@pytest.mark.parametrize("constant", ["1", "0"])
def test_added_variable_plots_show_the_residuals_on_the_other_columns(constant):
    model = lineal.fit(f"y ~ {constant} + x + g + z", DATA, weights="w")
    partial = [smf.wls(f"{name} ~ {constant} + x + g", DATA, weights=DATA.w).fit().resid for name in "zy"]
    np.testing.assert_allclose(dots(model.plot(DATA, kind="added_variable", terms="z")), partial, atol=1e-10)
    assert len(model.plot(DATA, kind="added_variable")) == model._design.width


def test_the_coefficient_plot_shows_the_intervals():
    model = lineal.fit("y ~ x + g", DATA, cov="HC3")
    ends = np.array(model.plot(level=0.9).collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, model.conf_int(0.9).drop("term")[1:])
    assert [text.get_text() for text in model.plot(terms=["Intercept", "g"]).get_yticklabels()] == [
        "Intercept",
        "g[T.b]",
        "g[T.c]",
    ]


def test_a_large_file_is_sampled_with_its_outlier_and_says_so(tmp_path):
    data = table(30_000)
    data.loc[12_345, ["x", "y"]] = 6.0, -15.0  # Extreme in neither x nor y.
    data.to_parquet(path := tmp_path / "big.parquet")
    ax = lineal.fit("y ~ x", path).plot(path, chunk_rows=7000)
    assert [6.0, -15.0] in dots(ax).T.tolist()
    assert dots(ax).shape[1] < 4250
    assert "30,000 rows" in ax.get_title("right")


def test_names_and_levels_show_as_typed():
    data = {"$x^$": DATA.x, "_g": DATA.g.map({"a": "_a", "b": "$\\b$", "c": "<b>c</b>"}), "y": DATA.y}
    ax = lineal.fit("y ~ `$x^$` + _g", data).plot(data)
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$\b\$", "<b>c</b>", "_a"]
    assert ax.get_xlabel() == r"\$x^\$"


def test_any_linear_model_has_the_plots_that_need_no_inference():
    fit = lineal.fit("y ~ x", DATA)
    model, residual = lineal.ridge("y ~ x", DATA, alpha=0), DATA.y - fit.predict(DATA)
    assert len(model.plot(DATA).collections) == 1
    np.testing.assert_allclose(dots(model.plot(DATA, kind="qq"))[1], np.sort(residual / residual.std(ddof=0)), 5e-4)
    for options in ({"kind": "leverage"}, {"kind": "added_variable"}, {"interval": "prediction"}):
        with pytest.raises(lineal.LinealError, match="Only a least-squares fit"):
            model.plot(DATA, **options)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"kind": "residual"}, "Did you mean `residuals`"),
        (DATA, {"kind": "line"}, "use `actual`"),
        (DATA, {"kind": "effect"}, "needs `x`"),
        (DATA, {"x": "xx"}, "Did you mean `x`"),
        (DATA, {"x": "x", "by": "x"}, "both use"),
        (DATA, {"x": "x", "interval": "prediction"}, "no prediction band"),
        (DATA, {"kind": "qq", "by": "g"}, "no effect"),
        (None, {"kind": "qq"}, "needs the data"),
        (DATA[:50], {"kind": "leverage"}, "not the data that the model was fitted to"),
        (DATA[:0], {}, "nothing to draw"),
        (DATA, {"kind": "qq", "level": 0.9}, "no effect"),
        (None, {"level": 95}, "between 0 and 1"),
        (None, {"colour": "red"}, "no option `colour`"),
        (None, {"terms": "xx"}, "Did you mean `x`"),
        (DATA, {"kind": "diagnostics", "ax": [1, 2]}, "4 panels"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why_and_opens_no_figure(data, options, message):
    with pytest.raises(lineal.LinealError, match=message):
        lineal.fit("y ~ x + z + g", DATA).plot(data, **options)
    assert not pyplot.get_fignums()
