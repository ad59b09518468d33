import datetime as dt

import matplotlib as mpl
import numpy as np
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


def test_any_linear_model_has_the_plots_that_need_no_inference(tmp_path):
    fit = lineal.fit("y ~ x", DATA)
    model, residual = lineal.ridge("y ~ x", DATA, alpha=0), DATA.y - fit.predict(DATA)
    assert len(model.plot(DATA).collections) == 1
    np.testing.assert_allclose(dots(model.plot(DATA, kind="qq"))[1], np.sort(residual / residual.std(ddof=0)), 5e-4)
    model.report(DATA, tmp_path / "plain.html")
    assert (tmp_path / "plain.html").read_text("utf-8").count("<img") == 5
    for options in ({"kind": "leverage"}, {"kind": "added_variable"}, {"interval": "prediction"}):
        with pytest.raises(lineal.LinealError, match="Only a least-squares fit"):
            model.plot(DATA, **options)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA, {"kind": "residual"}, "Did you mean `residuals`"),
        (DATA, {"kind": "line"}, "use `actual`"),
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
