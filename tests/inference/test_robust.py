import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import sparse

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
