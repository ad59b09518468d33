import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.stats.api as sms

import lineal
from support import table


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("chunk_rows", [None, 7])
def test_diagnostics_match_statsmodels_on_the_whitened_rows(weighted, chunk_rows):
    data = table()
    data.loc[[0, 40], "x"] = np.nan
    model = lineal.fit("y ~ g + x + z", data, weights="w" if weighted else None)
    checks, used = model.diagnose(data, chunk_rows=chunk_rows), data.dropna()
    assert checks.rows["fitted"].is_null().arg_true().to_list() == [0, 40]
    root = np.sqrt(used.w.to_numpy()) if weighted else np.ones(len(used))
    x = np.column_stack([np.ones(len(used)), used.g == "b", used.g == "c", used.x, used.z])
    theirs = sm.OLS(used.y.to_numpy() * root, x * root[:, None]).fit()
    influence, rows = theirs.get_influence(), checks.rows.drop_nulls()
    np.testing.assert_allclose(rows["fitted"], theirs.fittedvalues / root, rtol=1e-10)
    np.testing.assert_allclose(rows["residual"], theirs.resid / root, rtol=1e-9)
    np.testing.assert_allclose(rows["leverage"], influence.hat_matrix_diag, rtol=1e-10)
    np.testing.assert_allclose(rows["studentized"], influence.resid_studentized_external, rtol=1e-9)
    np.testing.assert_allclose(rows["cooks_distance"], influence.cooks_distance[0], rtol=1e-9)
    np.testing.assert_allclose(rows["dffits"], influence.dffits[0], rtol=1e-9)
    assert checks.durbin_watson == pytest.approx(sms.durbin_watson(theirs.resid), rel=1e-10)
    assert checks.jarque_bera.statistic == pytest.approx(sms.jarque_bera(theirs.resid)[0], rel=1e-10)
    assert checks.breusch_pagan.p_value == pytest.approx(sms.het_breuschpagan(theirs.resid, x)[1], rel=1e-9)
    assert checks.loo_mse == pytest.approx((influence.resid_press**2).sum() / (root**2).sum(), rel=1e-10)
    fitted = theirs.fittedvalues / root
    larger = sm.OLS(used.y.to_numpy() * root, np.column_stack([x, fitted**2, fitted**3]) * root[:, None]).fit()
    assert checks.reset.statistic == pytest.approx(larger.compare_f_test(theirs)[0], rel=1e-9)


def test_reset_is_undefined_where_the_model_is_saturated():
    assert lineal.fit("y ~ g", table()).diagnose(table()).reset.df == 0


def findings(change, formula="y ~ x + z", n=400):
    rng = np.random.default_rng(5)
    x, z, noise = rng.uniform(1, 9, n), rng.normal(size=n), rng.normal(size=n)
    data = {"x": x, "z": z, "y": 2 * x + z + noise} | change(x, z, noise)
    return " ".join(lineal.fit(formula, data).diagnose(data).findings)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x, z, e: {"y": 3 * x + x * e}, ["grows with the fitted value", "HC3"]),
        (lambda x, z, e: {"y": x**2 + e}, ["curve", "I(x**2)"]),
        (lambda x, z, e: {"y": x + e + np.roll(e, 1)}, ["similar residuals", "HAC"]),
        (lambda x, z, e: {"y": x + e + 30 * (np.arange(400) == 17)}, ["1 outlier", "row 17 (by position"]),
        (lambda x, z, e: {"x": np.where(np.arange(400) == 3, 99, x)}, ["lean heavily on 1 row", "row 3 "]),
        (lambda x, z, e: {"z": x + z / 100}, ["nearly determine `x`, `z`"]),
        (lambda x, z, e: {"y": x + np.exp(e)}, ["skewed to the right"]),
        (lambda x, z, e: {"y": x + z}, ["exact"]),
    ],
)
def test_each_fault_is_named_with_a_next_step(change, words):
    assert all(word in findings(change) for word in words)


@pytest.mark.parametrize("n", [400, 300_000])
def test_a_sound_model_has_no_findings(n):
    assert findings(lambda *_: {}, n=n) == ""


def test_other_data_is_refused():
    with pytest.raises(lineal.DataError, match="not the data"):
        lineal.fit("y ~ x", table()).diagnose(table(seed=1))


@pytest.mark.parametrize("formula", ["y ~ x + I(x**2) + z", "y ~ x * z", "y ~ x * g + z", "y ~ x + log(x) + z"])
def test_a_column_is_not_called_collinear_with_its_own_powers_and_interactions(formula):
    data = table(400).assign(x=lambda d: d.x + 100)
    checks = lineal.fit(formula, data).diagnose(data)
    assert max(checks.vif.values()) > 100
    assert "nearly determine" not in str(checks.findings)
    data["twin"] = data.z + data.w / 100
    assert "`z`, `twin`" in str(lineal.fit(formula + " + twin", data).diagnose(data).findings)


@pytest.mark.parametrize("response", ["y", "log(y)"])
def test_only_a_raw_response_is_told_to_try_a_log(response):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 900)
    data = {"x": x, "y": np.exp(x**2 / 3 + x**2 * rng.exponential(size=900) / 40)}
    found = " ".join(lineal.fit(f"{response} ~ x", data, cov="HC3").diagnose(data).findings)
    assert all(word in found for word in ("curve", "grows", "skewed"))
    assert {word in found for word in ("Try a log", "log response", "transform")} == {response == "y"}


def with_outliers(n, rows):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=n), "y": rng.normal(size=n)}, index=1000 + np.arange(n)[::-1])
    data.iloc[rows, 1] += 30
    data.iloc[0, 0] = np.nan
    return data


@pytest.mark.parametrize("n", [60, 2000])
def test_every_outlier_is_named_by_its_label_though_they_mask_each_other(n):
    data = with_outliers(n, rows := [3, 9, 17, 25, 33, 41, 58])
    for arguments in ((data,), (data[["x"]], data.y)):
        (found,) = (
            one for one in lineal.fit("y ~ x", data).diagnose(*arguments, chunk_rows=16).findings if "outlier" in one
        )
        assert "7 outliers" in found
        assert all(f"index `{label}`" in found for label in data.index[rows])


def test_many_outliers_are_counted():
    data = with_outliers(9000, np.arange(1, 200))
    assert "at least 100 outliers" in str(lineal.fit("y ~ x", data).diagnose(data).findings)


@pytest.mark.usefixtures("tiny_blocks")
def test_an_outlier_in_a_file_is_named_by_its_line(save):
    path = save(with_outliers(60, [3, 41]).to_csv(index=False))
    found = str(lineal.fit("y ~ x", path).diagnose(path).findings)
    assert "line 5 of" in found
    assert "line 43 of" in found


@pytest.mark.parametrize("seed", range(6))
def test_rounding_of_the_fitted_values_gives_reset_nothing_to_test(seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=300)
    data = {"g": np.repeat(["a", "b"], 300), "y": np.append(noise, noise + 1e-4)}
    assert [lineal.fit(formula, data).diagnose(data).reset.df for formula in ("y ~ g", "y ~ 1")] == [0, 0]
