import json

import numpy as np
import pytest
import statsmodels.formula.api as smf

import lineal
from support import case_frame, table


def test_classical_inference_matches_statsmodels():
    data = table()
    model, theirs = lineal.fit("y ~ x + z", data), smf.ols("y ~ x + z", data).fit()
    np.testing.assert_allclose(model.conf_int(0.9).drop("term"), theirs.conf_int(0.1), rtol=1e-11)
    np.testing.assert_allclose(model.cov_matrix, theirs.cov_params(), rtol=1e-11)
    np.testing.assert_allclose(model.t_value, theirs.tvalues, rtol=1e-11)
    assert model.f_test.p_value == pytest.approx(theirs.f_pvalue, rel=1e-10)
    assert model.variance_ml == pytest.approx(np.mean(theirs.resid**2))
    standardised = (data[["y", "x", "z"]] - data[["y", "x", "z"]].mean()) / data[["y", "x", "z"]].std()
    assert model.condition_number == pytest.approx(np.linalg.cond(standardised[["x", "z"]]))
    np.testing.assert_allclose(model.standardized_coef[1:], smf.ols("y ~ x + z", standardised).fit().params[1:])


def test_a_constant_response_leaves_the_tests_undefined():
    model = lineal.fit("y ~ x + z", case_frame("constant-response"))
    found = model.to_dict()
    assert found["coef"] == {"Intercept": 7.3, "x": 0, "z": 0}
    assert {found["r_squared"], found["f_statistic"], *found["p_value"].values()} == {None}
    assert "The response is constant" in model.summary()


def test_without_residual_freedom_there_are_coefficients_but_no_errors():
    model = lineal.fit("y ~ x1 + x2 + x3", case_frame("more-columns-than-rows"))
    assert np.isfinite(model.coef).all()
    assert np.isnan(model.std_err).all()
    assert "No residual degrees of freedom" in model.summary()


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0", "y ~ x + I(2 * x)", "y ~ one", "y ~ 0 + one"])
@pytest.mark.parametrize("rows", [1, 2, 30])
@pytest.mark.parametrize("cov", [None, "HC3", "HAC"])
@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
def test_degenerate_models_still_report(formula, rows, cov):
    data = table(rows).assign(one="only")
    model = lineal.fit(formula, data, cov=cov)
    assert json.loads(json.dumps(model.to_dict(), allow_nan=False))["n_obs"] == rows
    assert formula in model.summary()
    assert model.anova()["term"][-1] == "Residuals"
    assert formula in repr(model.diagnose(data))
    assert model.predict(data, interval="prediction").height == rows


def test_many_levels_do_not_drown_the_summary():
    data = table(2000).assign(shop=lambda d: [f"s{k % 200}" for k in range(len(d))])
    model = lineal.fit("y ~ shop + x", data)
    text = str(model.summary())
    assert len(text.splitlines()) < 30
    assert "195 more of shop" in text
    assert "\nx " in text
    assert len(str(model.summary(full=True)).splitlines()) > 200


def test_names_stay_text_in_every_format():
    name = "<b>$x_1$</b>|\x1b[2J"
    summary = lineal.fit("y ~ .", table()[["x", "y"]].rename(columns={"x": name})).summary()
    assert "\x1b" not in summary.to_text()
    assert "&lt;b&gt;$x_1$&lt;/b&gt;" in summary._repr_html_()
    assert r"&lt;b&gt;\$x_1\$&lt;/b&gt;\|" in summary.to_markdown()
    assert r"\textless{}b\textgreater{}\$x\_1\$" in summary.to_latex()


def test_coefficients_cannot_be_changed_by_accident_and_suggest_names():
    model = lineal.fit("y ~ year", table())
    np.asarray(model.coef)[:] = 0
    assert model.coef["year"] != 0
    with pytest.raises(KeyError, match="Did you mean `year`"):
        model.coef["yaer"]


def panel(order=0):
    """Education never varies within a person; experience does."""
    rng, person = np.random.default_rng(0), np.arange(48) // 8
    education, experience = np.array([9, 12, 16, 11, 18, 14])[person], rng.normal(size=48)
    wage = 2 * education + experience + rng.normal(size=48)
    return {"id": (person + order) % 6, "education": education, "experience": experience, "wage": wage}


@pytest.mark.parametrize("cov", [None, "HC1"])
def test_coefficients_that_depend_on_the_aliasing_are_marked_and_stay_so_in_a_file(cov, tmp_path):
    model, renumbered = (lineal.fit("wage ~ education + experience + C(id)", panel(k), cov=cov) for k in (0, 2))
    assert model.coef["education"] != pytest.approx(renumbered.coef["education"])
    assert model.coef["experience"] == pytest.approx(renumbered.coef["experience"])
    model.save(tmp_path / "m.json")
    wanted = [name for name in model.coef.to_dict() if name not in ("experience", *model.aliased)]
    for one in (model, lineal.load(tmp_path / "m.json")):
        assert one.unidentified == one.to_dict()["unidentified"] == wanted
        assert one.table().filter("unidentified")["term"].to_list() == wanted
        lines = str(one.summary(full=True)).splitlines()
        assert [line.split()[0] for line in lines if line.endswith("(!)")] == wanted
        assert "Not identified" in one.summary()


def test_tests_and_anova_tell_what_is_identified():
    model = lineal.fit("wage ~ education + experience + C(id)", panel())
    with pytest.warns(lineal.LinealWarning, match="depends on which column was aliased"):
        model.test("education = 0")
    within = lineal.fit("wage ~ experience + C(id)", panel())
    assert model.test("experience = 1").statistic == pytest.approx(within.test("experience = 1").statistic)
    assert model.test("Intercept + 9 * education").statistic == pytest.approx(within.t_value["Intercept"] ** 2)
    assert model.anova().select("df", "f").row(0) == (0, None)
    assert model.anova()["f"][1] == pytest.approx(within.anova()["f"][0])
    assert model.test(lineal.fit("wage ~ education + experience", panel())).df == 4


def test_a_fit_without_aliasing_has_no_marks():
    model = lineal.fit("wage ~ education + experience", panel())
    assert model.unidentified == []
    assert "unidentified" not in model.table()
    assert "(!)" not in model.summary()
