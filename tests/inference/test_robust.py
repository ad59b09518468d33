import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import sparse, stats

import lineal
from support import assert_same_fit, case_frame, exact_inverse, rational, table

FORMULA = "y ~ g + x + z + x:g"


def theirs(data, weighted, **options):
    return smf.wls(FORMULA, data, weights=data.w if weighted else 1.0).fit(use_t=True, **options)


def assert_errors_match(model, wanted):
    assert model.std_err.to_dict() == pytest.approx(wanted.bse.to_dict(), rel=1e-10)
    assert model.p_value.to_dict() == pytest.approx(wanted.pvalues.to_dict(), rel=1e-8)
    assert model.f_statistic == pytest.approx(wanted.fvalue, rel=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("chunk_rows", [None, 7])
class TestAgainstStatsmodels:
    def fit(self, weighted, chunk_rows, **options):
        return lineal.fit(FORMULA, table(), weights="w" if weighted else None, chunk_rows=chunk_rows, **options)

    @pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3"])
    def test_white(self, weighted, chunk_rows, cov):
        assert_errors_match(self.fit(weighted, chunk_rows, cov=cov), theirs(table(), weighted, cov_type=cov))

    def test_clustered(self, weighted, chunk_rows):
        wanted = theirs(table(), weighted, cov_type="cluster", cov_kwds={"groups": table().firm})
        assert_errors_match(self.fit(weighted, chunk_rows, cluster="firm"), wanted)

    @pytest.mark.filterwarnings("ignore")
    def test_clustered_two_ways(self, weighted, chunk_rows):
        wanted = theirs(
            table(), weighted, cov_type="cluster", cov_kwds={"groups": table()[["firm", "year"]].to_numpy()}
        )
        model = self.fit(weighted, chunk_rows, cluster=["firm", "year"])
        order = model.coef.keys()
        np.testing.assert_allclose(model.cov_matrix, wanted.cov_params().loc[order, order], rtol=1e-9)
        assert model.to_dict()["df_test"] == 8

    @pytest.mark.parametrize("lags", [0, 3, 20])
    def test_newey_west(self, weighted, chunk_rows, lags):
        wanted = theirs(table(), weighted, cov_type="HAC", cov_kwds={"maxlags": lags})
        assert_errors_match(self.fit(weighted, chunk_rows, cov="HAC", lags=lags), wanted)


@pytest.mark.parametrize("cov", ["HC0", "HC3", "cluster", "HAC"])
def test_ill_conditioned_errors_agree_with_exact_arithmetic(cov):
    rng = np.random.default_rng(0)
    t = np.arange(1990.0, 2030)
    x, y, groups = np.column_stack([t, t**2, t**3, t**4]), rng.normal(size=40) + t, np.arange(40) % 8
    design = rational(np.column_stack([np.ones(40), x]))
    lever = design @ exact_inverse(design.T @ design)
    residual = rational(y) - design @ (lever.T @ rational(y))
    scores = lever * (residual / (1 - (lever * design).sum(axis=1)) if cov == "HC3" else residual)[:, None]
    links = {
        "cluster": (groups == groups[:, None]) * (8 / 7 * 39 / 35),
        "HAC": np.maximum(1 - abs(t - t[:, None]) / 4, 0),
    }
    wanted = np.sqrt(np.diag(scores.T @ rational(links.get(cov, np.eye(40))) @ scores).astype(float))
    options = {"cluster": {"cluster": groups}, "HAC": {"lags": 3}}.get(cov, {})
    np.testing.assert_allclose(lineal.fit(x, y, cov=cov, chunk_rows=9, **options).std_err, wanted, rtol=1e-10)


@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"cov": "HC3"}, {"cov": "HAC"}, {"cluster": "firm"}])
@pytest.mark.parametrize("intercept", [True, False])
def test_large_arrays_tables_and_sparse_matrices_agree(options, intercept):
    data = table(300_000).rename(columns={"x": "x1", "z": "x2"})
    data.loc[5, "x1"] = np.nan
    wanted = lineal.fit(f"y ~ {intercept:d} + x1 + x2", data, **options)
    options = {"cluster": data.firm.astype(str)} if "cluster" in options else options
    for x in (data[["x1", "x2"]].to_numpy(), sparse.csr_array(data[["x1", "x2"]])):
        assert_same_fit(lineal.fit(x, data.y, intercept=intercept, **options), wanted)


def test_a_row_of_leverage_one_leaves_only_its_own_error_undefined():
    data = case_frame("leverage-one-hc3")
    with pytest.warns(lineal.LinealWarning, match=r"`g\[T.solo\]` is undefined"):
        model = lineal.fit("y ~ x + g", data, cov="HC3")
    without = lineal.fit("y ~ x + g", data[data.g != "solo"], cov="HC3")
    assert model.std_err.to_dict() == pytest.approx({**without.std_err.to_dict(), "g[T.solo]": None})


def test_f_is_undefined_with_fewer_clusters_than_terms():
    model = lineal.fit(FORMULA, table(), cluster="h")
    assert np.isnan(model.f_statistic)
    assert "clustered by h (2 clusters), factor G/(G-1) * (n-1)/(n-k); t on 1 df" in model.summary()


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "HC9"},
        {"cov": "cluster"},
        {"cov": "HC3", "cluster": "firm"},
        {"lags": 2},
        {"cov": "HAC", "lags": 500},
        {"cluster": ["g", "h", "firm"]},
    ],
)
def test_options_that_cannot_take_effect_are_refused(options):
    with pytest.raises(lineal.LinealError, match=r"cov|cluster|lags"):
        lineal.fit("y ~ x", table(), **options)


def exact_sandwich(x, y, weights, cov, first, second):
    """The coefficients and their covariance, as fractions."""
    design, w, (n, k) = rational(x), rational(weights), x.shape
    lever = (design * w[:, None]) @ exact_inverse((design.T * w) @ design)
    coef, room = lever.T @ rational(y), 1 - (lever * design).sum(axis=1)
    scores = lever * (rational(y) - design @ coef)[:, None]

    def clustered(ids):
        sums = np.array([scores[ids == one].sum(axis=0) for one in set(ids)])
        return sums.T @ sums * len(sums) * (n - 1) / ((len(sums) - 1) * (n - k))

    if cov == "one-way":
        return coef, clustered(first)
    if cov == "two-way":
        return coef, clustered(first) + clustered(second) - clustered(first * n + second)
    if cov == "HAC":
        lagged = [scores[j:].T @ scores[: n - j] * (4 - j) / 4 for j in (1, 2, 3)]
        return coef, scores.T @ scores + sum(one + one.T for one in lagged)
    return coef, (scores.T / room ** {"HC2": 1, "HC3": 2}.get(cov, 0)) @ scores * n / (n - k * (cov == "HC1"))


@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3", "HAC", "one-way", "two-way"])
@pytest.mark.parametrize(("ratio", "loud", "weighted"), [(1e4, 0, False), (1e9, 1, True), (1e12, 2, False)])
def test_one_groups_huge_residuals_do_not_blur_the_errors_of_others(cov, ratio, loud, weighted, tmp_path):
    rng, row = np.random.default_rng(3), np.arange(60)
    group, first, second = rng.permutation(row % 3), row // 2 % 15, row // 4
    y = rng.normal(size=60) * np.where(group == loud, ratio, 1)
    weights = rng.integers(1, 5, 60) if weighted else np.ones(60)
    data = {"y": y, "g": np.array(list("abc"))[group], "w": weights, "first": first, "second": second}
    options = {"one-way": {"cluster": "first"}, "two-way": {"cluster": ["first", "second"]}}.get(cov, {"cov": cov})
    lineal.fit("y ~ g", data, weights="w", chunk_rows=7, **options).save(tmp_path / "m.json")
    model, cells = lineal.load(tmp_path / "m.json"), np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1]])
    coef, wanted = exact_sandwich(cells[group], y, weights, cov, first, second)
    np.testing.assert_allclose(model.std_err, np.sqrt(np.diag(wanted).astype(float)), rtol=1e-11)
    band = model.predict({"g": list("abc")}, interval="confidence")
    errors = (band["upper"] - band["lower"]) / 2 / stats.t.ppf(0.975, model.f_test.df_resid)
    np.testing.assert_allclose(errors, np.sqrt(np.diag(cells @ wanted @ cells.T).astype(float)), rtol=1e-11)
    assert model.test("g[T.b] = g[T.c]").statistic == pytest.approx(
        float((coef[1] - coef[2]) ** 2 / (wanted[1, 1] + wanted[2, 2] - 2 * wanted[1, 2])), rel=1e-11
    )
    overall = float(coef[1:] @ exact_inverse(wanted[1:, 1:]) @ coef[1:] / 2)
    found = [model.f_statistic, model.anova()["f"][0], model.test("g[T.b], g[T.c]").statistic]
    np.testing.assert_allclose(found, overall, rtol=1e-11 + 1e-15 * ratio)


@pytest.mark.parametrize("options", [{"cov": "HC0"}, {"cov": "HAC", "lags": 2}, {"cluster": np.arange(400_000) // 8}])
def test_a_quiet_group_in_large_arrays_has_the_error_of_its_own_fit(options):
    rng, loud = np.random.default_rng(0), np.arange(400_000) >= 200_000
    y = rng.normal(size=400_000) * np.where(loud, 1e9, 1)
    alone = lineal.fit(loud * 1.0, np.where(loud, y / 1e9, y), **options)
    assert lineal.fit(loud * 1.0, y, **options).std_err[0] == pytest.approx(alone.std_err[0], rel=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_variance_that_cancels_is_zero_and_not_rounding_noise(seed):
    with pytest.warns(lineal.LinealWarning, match="is zero"):
        model = lineal.fit("y ~ g", table(seed=seed), cluster="g", weights="w")
    assert not np.any(model.std_err)
    assert np.isnan([*np.asarray(model.p_value), model.f_statistic, model.test("g[T.b]").statistic]).all()


@pytest.mark.parametrize("trend", ["", " + I(period + 2000) + I((period + 2000)**2)"])
@pytest.mark.filterwarnings("ignore:.*negative variance")
def test_two_way_clustering_with_dummies_keeps_no_dense_row_for_each_cell(trend):
    rng, row = np.random.default_rng(0), np.arange(40_000)
    data = pd.DataFrame({"firm": row // 200, "period": row % 200, "x": rng.normal(size=40_000)})
    data["y"] = data.x + rng.normal(size=40_000)
    lineal.fit("y ~ x + C(firm)" + trend, data[:600], cluster=["firm", "period"])
    tracemalloc.start()
    try:
        lineal.fit("y ~ x + C(firm)" + trend, data, cluster=["firm", "period"])
        assert tracemalloc.get_traced_memory()[1] < 40_000 * 200 * 8 / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cov": "HAC"}, {"cluster": np.arange(40) % 8}])
def test_a_sparse_column_far_from_zero_loses_no_digits(options):
    x, y = np.random.default_rng(0).normal(size=(2, 40, 1))
    wanted = lineal.fit(x + 1e8, y[:, 0], **options)
    np.testing.assert_allclose(lineal.fit(sparse.csr_array(x + 1e8), y[:, 0], **options).std_err, wanted.std_err, 1e-12)
