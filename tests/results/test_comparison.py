import pytest
import statsmodels.formula.api as smf

import lineal
from lineal.output.document import number
from support import run_lineal, table

DATA = table()


def fits(*terms, data=DATA):
    return [lineal.fit(f"y ~ {one}", data) for one in terms]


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
    assert "195 more of g" in lineal.compare(models)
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
