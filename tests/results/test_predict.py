import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import lineal
from support import case_frame, table


def test_columns_are_matched_by_name():
    data = case_frame("control-plain")
    model = lineal.fit(data[["x", "z"]], data.y)
    assert model.predict(pd.DataFrame({"z": [0, 1], "x": [1, 0]})) == pytest.approx([4.62498, 2.21328], abs=1e-5)
    assert model.predict([1, 0]) == pytest.approx([4.62498], abs=1e-5)
    with pytest.raises(lineal.DataError, match="3 columns"):
        model.predict(np.ones((2, 3)))


def test_an_unseen_level_is_an_error_or_nan():
    model, new = lineal.fit("y ~ x + g", table()), {"x": [1, 1], "g": ["a", "q"]}
    with pytest.raises(lineal.DataError, match="`g` has the level `q` at row 1"):
        model.predict(new)
    assert np.isnan(model.predict(new, unseen="nan")).tolist() == [False, True]


def test_every_row_comes_back_with_nan_where_an_input_is_missing():
    model = lineal.fit("y ~ x + z + g", case_frame("control-plain"))
    new, wanted = {"x": [1, np.nan, 2], "z": [0, 0, 0], "g": list("abc")}, [4.43344, np.nan, 6.41861]
    np.testing.assert_allclose(model.predict(new), wanted, atol=1e-5)
    assert model.predict(new, interval="prediction")["upper"].is_nan().to_list() == [False, True, False]
    assert np.isnan(model.predict({"x": [None], "z": [None], "g": [None]}, interval="confidence").to_numpy()).all()
    assert model.predict({"x": [], "z": [], "g": []}).shape == (0,)


def test_infinite_inputs_are_refused_even_under_a_zero_coefficient():
    with pytest.raises(lineal.DataError, match="infinite"):
        lineal.fit([[1, 0], [2, 0], [3, 0]], [1, 2, 4]).predict([[1, np.inf]])


@pytest.mark.parametrize("formula", ["y ~ center(x) * g + poly(z, 3)", "y ~ 0 + scale(x):h"])
def test_one_row_is_predicted_with_the_constants_and_levels_of_the_fit(formula):
    data = table()
    model = lineal.fit(formula, data, chunk_rows=7)
    assert model.predict(data[:1]) == pytest.approx(lineal.fit(formula, data).predict(data)[:1], rel=1e-12)


def test_a_cell_that_the_data_cannot_estimate_is_nan_with_a_warning():
    data = case_frame("empty-interaction-cell")
    model = lineal.fit("y ~ a * b", data)
    assert np.isfinite(model.predict(data)).all()
    with pytest.warns(lineal.LinealWarning, match="1 row cannot be estimated"):
        assert np.isnan(model.predict({"a": ["q", "q"], "b": ["v", "u"]})).tolist() == [True, False]
    with pytest.raises(lineal.DataError, match="cannot be estimated"):
        model.score({"a": ["q"], "b": ["v"], "y": [1]})


@pytest.mark.parametrize("cov", [None, "HC3"])
def test_intervals_match_statsmodels(cov):
    data, new = table(), table(seed=1)
    theirs = smf.wls("y ~ x * g + z", data, weights=data.w).fit(cov_type=cov or "nonrobust", use_t=True)
    wanted = theirs.get_prediction(new, weights=new.w).summary_frame(alpha=0.1)
    model = lineal.fit("y ~ x * g + z", data, weights="w", cov=cov)
    np.testing.assert_allclose(model.predict(new, interval="confidence", level=0.9)["lower"], wanted.mean_ci_lower)
    np.testing.assert_allclose(
        model.predict(new, interval="prediction", level=0.9, weights="w")["upper"], wanted.obs_ci_upper
    )
    with pytest.warns(lineal.LinealWarning, match="weight 1"):
        model.predict(new, interval="prediction")


def test_score_follows_its_definitions():
    model, new = lineal.fit("y ~ x + g", table()), table(seed=1)
    errors, found = new.y - model.predict(new), model.score(new, chunk_rows=50)
    mse = (errors**2).mean()
    wanted = {
        "r_squared": 1 - mse / new.y.var(ddof=0),
        "mse": mse,
        "rmse": mse**0.5,
        "mae": errors.abs().mean(),
        "n_obs": 120,
    }
    assert dict(found) == pytest.approx(wanted, rel=1e-13)
    arrays = lineal.fit(new.x.to_numpy(), new.y, intercept=False)
    assert arrays.score(new.x.to_numpy(), new.y).r_squared == pytest.approx(arrays.r_squared, rel=1e-13)


def test_a_level_without_an_interval_is_refused():
    with pytest.raises(lineal.LinealError, match="`interval`"):
        lineal.fit("y ~ x", table()).predict(table(), level=0.9)


@pytest.mark.filterwarnings("ignore::lineal.LinealWarning")
def test_among_many_empty_cells_exactly_the_observed_ones_are_predicted():
    data, formula = table(150), "y ~ x + I(x + 273.15) + C(firm) * C(year)"
    model, seen = lineal.fit(formula, data), set(zip(data.firm, data.year, strict=True))
    cells = pd.MultiIndex.from_product([range(12), range(2000, 2009)], names=["firm", "year"])
    assert len(model.aliased) > 20
    assert np.isfinite(model.predict(cells.to_frame().assign(x=2.5))).tolist() == [cell in seen for cell in cells]
    connection = duckdb.connect()
    connection.register("new", new := cells.to_frame(index=False).assign(x=2.5))
    in_sql = np.array(connection.execute(f"SELECT {model.to_sql()} FROM new").fetchall(), float)[:, 0]
    np.testing.assert_allclose(in_sql, model.predict(new), atol=1e-10)


@pytest.mark.parametrize("fit", [lineal.fit, lineal.lasso, lineal.descend])
@pytest.mark.parametrize("term", ["log(z)", "g:log(z)", "poly(log(z), 2)", "I(1 / z)"])
def test_a_row_outside_the_domain_of_a_transform_is_nan_with_a_warning(fit, term, tmp_path):
    model, new = fit(f"y ~ x + {term}", table()), table(5, seed=1)
    expected = np.where(new.index == 3, np.nan, model.predict(new))
    new.loc[3, "z"] = 0
    new.to_csv(tmp_path / "new.csv")
    for data in (new, tmp_path / "new.csv"):
        with pytest.warns(lineal.LinealWarning, match="1 row got NaN"):
            np.testing.assert_allclose(model.predict(data, chunk_rows=2), expected)
    with pytest.raises(lineal.DataError, match="not a finite number at row 3"):
        model.score(new)


def test_such_a_row_has_no_interval_and_leaves_the_others_theirs():
    model, new = lineal.fit("y ~ log(z) + g", table()), {"z": [0, 2, -1, 2], "g": list("abaq"), "w": [1, 2, 3, 4]}
    with pytest.warns(lineal.LinealWarning, match="2 rows got NaN"):
        found = model.predict(new, interval="prediction", weights="w", unseen="nan").to_numpy()
    assert np.isnan(found[[0, 2, 3]]).all()
    assert tuple(found[1]) == model.predict({"z": 2, "g": "b", "w": 2}, interval="prediction", weights="w").row(0)
