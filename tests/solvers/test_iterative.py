import numpy as np
import pytest
from scipy import sparse

import lineal
from lineal.solvers import iterative
from support import case_frame


@pytest.mark.parametrize("intercept", [True, False])
def test_iterations_reach_the_direct_answer_on_uneven_columns(intercept, monkeypatch):
    monkeypatch.setattr("lineal.estimators.least_squares.MAX_SPARSE_INFERENCE", 0)
    rng = np.random.default_rng(0)
    x = sparse.random_array((400, 30), density=0.2, rng=0).toarray() * 10.0 ** rng.integers(-8, 8, 30)
    x[:, 0] = 1.7e12 + rng.normal(size=400) * 1e3
    y, weights = rng.normal(size=400), rng.uniform(0.5, 2, 400)
    found = lineal.fit(sparse.csr_array(x), y, weights=weights, intercept=intercept)
    direct = lineal.fit(x, y, weights=weights, intercept=intercept)
    assert found.converged
    np.testing.assert_allclose(found.coef, direct.coef, rtol=1e-9)
    assert found.rss == pytest.approx(direct.rss, rel=1e-12)


def test_sparse_and_badly_scaled_equals_dense():
    data = case_frame("millions-beside-a-rate")
    assert lineal.fit(sparse.csr_array(data[["revenue", "rate"]]), data.y).coef[2] == pytest.approx(19.998293945304425)


def wide():
    x = sparse.random_array((60_000, 20_000), density=3e-4, rng=0, format="csr")
    y = x @ np.random.default_rng(1).normal(size=20_000) + np.random.default_rng(2).normal(3, 1, 60_000)
    return x, y


def test_a_very_wide_fit_meets_the_normal_equations_and_saves(tmp_path):
    x, y = wide()
    y[7] = np.nan
    lineal.fit(x, y).save(tmp_path / "m.json")
    model = lineal.load(tmp_path / "m.json")
    residuals = np.nan_to_num(y - model.predict(x))
    assert (model.converged, model.to_dict()["n_obs"]) == (True, 59_999)
    assert max(np.abs(x.T @ residuals).max(), abs(residuals.sum())) < 1e-9
    assert "no standard errors" in model.summary()
    with pytest.raises(lineal.LimitError, match="5,000"):
        lineal.fit(x, y, cov="HC1")


def test_failure_to_converge_is_reported(monkeypatch):
    monkeypatch.setattr(iterative, "_MOST_ITERATIONS", 3)
    with pytest.warns(lineal.LinealWarning, match="did not converge"):
        assert not lineal.fit(*wide()).converged


def test_a_wide_sparse_fit_says_why_it_has_no_inference():
    model = lineal.fit(sparse.eye_array(5001, format="csr"), np.arange(5001.0), intercept=False)
    assert not hasattr(model, "std_err")
    with pytest.raises(lineal.LimitError, match="5,000 sparse columns has no `update`"):
        model.update(sparse.eye_array(5001), np.arange(5001.0))
