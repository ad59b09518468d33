import re

import numpy as np
import pytest
import statsmodels.formula.api as smf

import lineal
from lineal.output.document import number
from support import run_lineal, table

DATA = table()


def fits(*terms, data=DATA):
    return [lineal.fit(f"y ~ {one}", data) for one in terms]


def cells(document):
    return {name: [cell.strip() for cell in rest] for name, *rest in document.grids[0].lines()}


def test_errors_stand_under_their_coefficients_and_figures_below():
    small, large = fits("x", "z + x")
    grid = lineal.compare({"small": small, "large": large}).grids[0]
    rows = [[cell.strip() for cell in row] for row in grid.lines()]
    assert rows[0] == ["term", "small", "large"]
    assert rows[5:7] == [["z", "", f"{large.coef['z']:.4g}***"], ["", "", f"({large.std_err['z']:.4g})"]]
    assert ["AIC", number(small.aic), number(large.aic)] in rows[7:]


@pytest.mark.parametrize(("small", "large"), [("x", "x * g"), ("0 + g", "g + z"), ("poly(x, 1)", "poly(x, 3)")])
def test_nested_models_get_the_f_test_in_either_order(small, large):
    peers = [
        smf.ols("y ~ " + t.replace("poly(x, 1)", "x").replace("poly(x, 3)", "x + I(x**2) + I(x**3)"), DATA).fit()
        for t in (small, large)
    ]
    statistic, _, df = peers[1].compare_f_test(peers[0])
    for models in (fits(small, large), fits(large, small)):
        assert lineal.compare(models).grids[1].rows[0][1:3] == [number(statistic, 4), str(int(df))]


@pytest.mark.parametrize("terms", [("x", "z + g"), ("log(z)", "z + x"), ("x", "x"), ("1", "0 + x + z")])
def test_other_models_get_no_test(terms):
    assert len(lineal.compare(fits(*terms)).grids) == 1


def test_other_rows_responses_and_weights_are_noted():
    (model,) = fits("x")
    others = {
        "different rows,": lineal.fit("y ~ x + z", DATA[1:]),
        "different responses": lineal.fit("z ~ x + g", DATA),
        "rows or weights": lineal.fit("y ~ x + z", DATA, weights="w"),
    }
    for cause, other in others.items():
        document = lineal.compare([model, other])
        assert cause in document.notes[1]
        assert len(document.grids) == 1
    assert len(lineal.compare(fits("x", "z")).notes) == 1


def test_a_long_factor_is_folded():
    models = fits("x", "x + g", data=table(600).assign(g=[f"L{k % 200:03}" for k in range(600)]))
    assert len(str(lineal.compare(models)).splitlines()) < 45
    assert cells(lineal.compare(models))["g"] == ["No", "Yes"]
    assert "g[" not in lineal.compare(models)
    assert "--full" in lineal.compare(models)
    assert all("full" not in lineal.compare(models).render(format) for format in ("latex", "html", "markdown"))
    assert "g[T.L199]" in lineal.compare(models, full=True)


def test_a_model_without_inference_has_no_errors_or_stars():
    grid = lineal.compare([*fits("x"), lineal.descend("y ~ x", DATA)]).grids[0]
    assert float(grid.rows[2][2]) == pytest.approx(float(grid.rows[2][1].strip("*")), rel=1e-3)
    assert grid.rows[3][2] == ""


@pytest.mark.parametrize("models", [[], fits("x")[0], ["m.json"]], ids=["empty", "alone", "path"])
def test_anything_but_models_is_refused(models):
    with pytest.raises(lineal.LinealError, match=r"list of models|not a fitted model"):
        lineal.compare(models)


def test_the_command_prints_the_same_table(tmp_path):
    models = dict(zip(["a_1", "<b>"], fits("x", "x + g"), strict=True))
    for name, model in models.items():
        model.save(tmp_path / f"{name}.json")
    result = run_lineal("compare", "a_1.json", "<b>.json", "--format", "latex", cwd=tmp_path)
    assert result.stdout == lineal.compare(models).to_latex() + "\n"
    assert "<b>" not in lineal.compare(models).to_html() + lineal.compare(models).to_markdown()


def test_kept_terms_come_in_order_and_the_rest_are_accounted_for():
    document = lineal.compare(fits("x + I(x**2) + z", "z + x + g + h"), keep=["z", "I(x^2)", "h[T.v]"])
    assert [row[0] for row in document.grids[0].rows[::2]] == ["z", "I(x ** 2)", "h[T.v]"]
    assert cells(document)["g"] == ["No", "Yes"]
    assert "Not shown: Intercept, x." in document.notes


def test_factors_with_one_label_share_a_row():
    document = lineal.compare(fits("x", "x + g", "x + C(g)"), keep="x", labels={"g": "Groups", "C(g)": "Groups"})
    assert cells(document)["Groups"] == ["No", "Yes", "Yes"]


def test_labels_reach_levels_interactions_and_the_response():
    labels = {"x": "Size & <b>", "g": "Group", "g[T.c]": "Third", "y": "Price", "Intercept": "Constant"}
    document = lineal.compare(fits("x * g", "g * x"), labels=labels)
    names = ["Constant", "Size & <b>", "Group: b", "Third", "Size & <b> × Group: b", "Size & <b> × Third"]
    assert [row[0] for row in document.grids[0].rows[::2]] == names
    assert all(row[1] == row[2] for row in document.grids[0].rows)
    assert cells(document)["Response"] == ["Price", "Price"]
    assert document.to_latex().isascii()
    assert "<b>" not in document.to_html()


def test_digits_are_decimal_places_but_never_round_a_number_to_nothing():
    (model,) = fits("x + I(z * 1e6)")
    found = cells(lineal.compare([model], digits=2, stars=False))
    assert (found["x"], found["R-squared"]) == ([f"{model.coef['x']:.2f}"], [f"{model.r_squared:.2f}"])
    assert float(found[model.coef.keys()[2]][0]) == pytest.approx(model.coef[2], rel=0.05)


def test_stars_follow_the_levels_given():
    (model,) = fits("x + h")
    p = model.p_value["h[T.v]"]
    document = lineal.compare([model], stars=[p / 2, (1 + p) / 2])
    assert (cells(document)["h[T.v]"][0].count("*"), cells(document)["x"][0].count("*")) == (1, 2)
    assert f"** p < {p / 2:g}." in document.notes[0]


def test_models_are_scored_on_the_test_rows_that_all_can_predict():
    models, test = [*fits("x", "z + g"), lineal.ridge("y ~ x + h", DATA)], table(seed=1)
    test.loc[:2, "x"], test.loc[2:6, "g"] = np.nan, "new"
    document = lineal.compare(models, data=test, weights="w", where="z > 0", chunk_rows=17, digits=9)
    scores = [model.score(test[7:], weights="w") for model in models]
    for name, key in {
        "Test RMSE": "rmse",
        "Test MAE": "mae",
        "Test R-squared": "r_squared",
        "Test rows": "n_obs",
    }.items():
        assert list(map(float, cells(document)[name])) == pytest.approx([one[key] for one in scores], abs=1e-9)
    assert "7 test rows left out" in document.notes[-1]
    assert "5 for (2)" in document.notes[-1]


def test_arrays_are_scored_too():
    x, y = DATA[["x", "z"]].to_numpy(), DATA.y.to_numpy()
    model = lineal.fit(x[:60], y[:60])
    assert cells(lineal.compare([model], x[60:], y[60:]))["Test RMSE"] == [number(model.score(x[60:], y[60:]).rmse)]


def test_errors_are_brought_to_one_scale_or_said_not_to_be():
    plain, logged, other = (lineal.fit(f"{response} ~ x", DATA) for response in ("z", "log(z)", "w"))
    document = lineal.compare([plain, logged], data=DATA)
    assert cells(document)["Test RMSE"] == [number(m.score(DATA, scale="mean").rmse) for m in (plain, logged)]
    assert "predicted mean" in document.notes[-1]
    assert "different scales" in lineal.compare([logged, other], data=DATA).notes[-1]
    assert "Test errors in" not in lineal.compare([logged, logged], data=DATA)


@pytest.mark.parametrize(
    "options", [{"keep": ["xx"]}, {"labels": {"q": "Q"}}, {"labels": ["x"]}, {"stars": [5]}, {"scale": "mean"}], ids=str
)
def test_options_that_would_do_nothing_are_refused(options):
    with pytest.raises(lineal.LinealError, match=next(iter(options))):
        lineal.compare(fits("x"), **options)


def test_the_label_of_a_column_goes_into_its_transforms():
    data = table().assign(**{"sale price": lambda d: d.z + d.w})
    models = [lineal.fit("log(`sale price`) ~ x + log(z) + C(firm)", data)]
    labels = {"sale price": "Price", "z": "Size", "firm": "Firm"}
    text = lineal.compare(models, data, labels=labels, keep="log(z)", scale="median").to_markdown()
    assert all(
        re.search(row, text) for row in (r"log\(Size\)", r"Firm +\| +Yes", r"log\(Price\)", r"errors in +\| +Price")
    )
