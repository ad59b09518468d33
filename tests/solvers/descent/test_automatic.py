"""At its defaults, every method reaches the minimum."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import lineal
from lineal.results import descent_run as entry
from support import cases, read_case, table

pytestmark = pytest.mark.parametrize("method", ["batch", "sgd", "minibatch"])


@pytest.fixture(params=["moments", "passes"])
def either_route(request, monkeypatch):
    if request.param == "passes":
        monkeypatch.setattr(entry, "MOMENT_COLUMNS", 0)


def assert_optimal(run, fit, rtol=1e-7):
    assert run.converged
    assert run.loss == pytest.approx(fit.rss / fit._fit.moments.weight, rel=rtol, abs=1e-20)


def houses():
    r = np.random.default_rng(9)
    x = np.column_stack([r.uniform(500, 4000, 200), r.integers(1, 6, 200)])
    return x, 50 + 0.1 * x[:, 0] + 10 * x[:, 1] + r.normal(0, 5, 200)


@pytest.mark.parametrize("folder", cases("reference") + cases("cases"))
def test_real_and_awkward_data_reach_the_least_squares_loss(folder, method):
    case, path = read_case(folder), folder / "data.csv"
    arguments = {"weights": case.get("weights")}
    try:
        fit = lineal.fit(case["formula"], path, **arguments)
    except lineal.LinealError as error:
        with pytest.raises(type(error)):
            lineal.descend(case["formula"], path, method=method, **arguments)
        return
    run = lineal.descend(case["formula"], path, method=method, **arguments)
    assert_optimal(run, fit)
    assert run.score(path, **arguments).mse == pytest.approx(run.loss, rel=1e-7, abs=1e-20)


def test_unscaled_columns_a_small_response_and_sparse_input(method, either_route):
    x, y = houses()
    z = (x - x.mean(0)) / x.std(0)
    for a, b, wanted in [
        (x, y, [50.918, 0.09976, 9.853]),
        (z, 1e-4 * y, [0.0313096, 0.0098106, 0.0013472]),
        (sparse.csr_array(z), y, [313.096, 98.106, 13.472]),
    ]:
        for standardize in (True, False):
            np.testing.assert_allclose(lineal.descend(a, b, method=method, standardize=standardize).coef, wanted, 1e-4)


@pytest.mark.parametrize("sampling", ["replacement", "sequential"])
def test_heavy_tails_weights_and_dependent_columns(method, sampling, either_route):
    rng = np.random.default_rng(0)
    x, w = rng.standard_cauchy((3000, 6)), np.exp(2 * rng.standard_normal(3000))
    x[:, 2], x[:, 4] = 0.1, x[:, 0] - 3 * x[:, 1]
    y = np.sort(1e6 + x[:, 0] + rng.standard_normal(3000))
    run = lineal.descend(x, y, method=method, weights=w, sampling=None if method == "batch" else sampling)
    assert_optimal(run, lineal.fit(x, y, weights=w))
    assert run.coef["x3"] == 0 and (np.diff(run.history["loss"]) <= 1e-12 * run.history["loss"][1:].to_numpy()).all()


def test_sparse_columns_of_very_uneven_size_and_frequency(method, either_route):
    rng = np.random.default_rng(0)
    columns = (rng.zipf(1.3, 24_000) - 1) % 200
    x = sparse.csr_array((rng.lognormal(size=24_000) * 10.0 ** (columns % 9 - 4), (np.arange(24_000) // 6, columns)))
    x = sparse.hstack([x, rng.integers(2000, 2020, (4000, 1))], format="csr")
    y = x @ (rng.standard_normal(201) / 10.0 ** (np.arange(201) % 9 - 4)) + rng.standard_normal(4000)
    assert_optimal(lineal.descend(x, y, method=method), lineal.fit(x, y))


def test_a_million_sparse_columns(method):
    rng = np.random.default_rng(0)
    x = sparse.random_array((2000, 1_000_000), density=5e-6, rng=rng, format="csr")
    y = x @ rng.standard_normal(1_000_000)
    run = lineal.descend(x, y, method=method, max_epochs=4, tol=None)
    assert run.score(x, y).r_squared > 0.9 and run.history.columns == ["epoch", "step", "loss", "rate"]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_penalised_runs_meet_the_optimality_conditions(method, l1_ratio, standardize, intercept, either_route):
    rng = np.random.default_rng(3)
    x = (rng.standard_normal((80, 8)) + rng.standard_normal((80, 1)) + 1) * np.geomspace(0.1, 30, 8)
    y, w = 5 + x[:, 3] - 0.1 * x[:, 6] + rng.standard_normal(80), rng.uniform(1, 3, 80)
    options = {"alpha": 0.2, "l1_ratio": l1_ratio, "standardize": standardize, "intercept": intercept, "tol": 1e-16}
    run = lineal.descend(x, y, method=method, weights=w, **options)
    units = np.sqrt(np.diag(np.cov(x.T, aweights=w, ddof=0))) if standardize else 1.0
    b, residual = run._fitted.line[0][1:] * units, w * (y - run.predict(x)) / w.sum()
    pull = x.T @ residual / units - 0.2 * (1 - l1_ratio) * b
    assert run.converged and (abs(residual.sum()) < 1e-7 or not intercept)
    np.testing.assert_allclose(pull[b != 0], 0.2 * l1_ratio * np.sign(b[b != 0]), atol=1e-6)
    assert (np.abs(pull[b == 0]) <= 0.2 * l1_ratio).all() and (l1_ratio < 1 or (b == 0).any())


@pytest.mark.parametrize("rate", ["auto", 0.001])
def test_a_column_of_ones_can_stand_for_the_intercept(method, rate):
    x = np.random.default_rng(0).standard_normal((50, 1))
    options = {"method": method, "learning_rate": rate, "tol": None, "max_epochs": 30, "alpha": 0.1, "l1_ratio": 0.5}
    x -= x.mean()
    own = lineal.descend(np.column_stack([np.ones(50), x]), 3 + x[:, 0], intercept=False, **options)
    np.testing.assert_allclose(own.coef, lineal.descend(x, 3 + x[:, 0], **options).coef, rtol=1e-9)


def test_a_model_with_no_predictors_gives_the_mean(method, either_route):
    assert lineal.descend("y ~ 1", table(), method=method).coef[0] == pytest.approx(table().y.mean())


def test_running_out_of_epochs_is_reported(method):
    with pytest.warns(lineal.LinealWarning, match="did not converge in 1 epoch"):
        run = lineal.descend("y ~ x * g * z", table(), method=method, max_epochs=1)
    assert (run.converged, run.stop_reason) == (False, "max_epochs")


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("f4", "F")])
def test_dense_arrays_are_not_copied(method, dtype, order):
    x = np.asarray(np.random.default_rng(0).standard_normal((200_000, 60)), dtype, order)
    y = x[:, 0] + np.sin(x[:, 1])
    lineal.descend(x[:5000], y[:5000], method=method)
    tracemalloc.start()
    assert lineal.descend(x, y, method=method).converged
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * x.nbytes


@pytest.mark.parametrize("noise", [1.0, 1e-7])
def test_losses_carried_between_epochs_equal_those_of_a_pass(method, noise, monkeypatch):
    monkeypatch.setattr(entry, "MOMENT_COLUMNS", 0)
    rng = np.random.default_rng(0)
    x, w = sparse.random_array((400, 120), density=0.05, rng=rng, format="csr"), rng.uniform(1, 3, 400)
    y = 5 + x @ rng.standard_normal(120) + noise * rng.standard_normal(400)
    for epochs in (1, 3, 25):
        run = lineal.descend(x, y, weights=w, method=method, max_epochs=epochs, tol=None)
        assert run.loss == pytest.approx(np.average((run.predict(x) - y) ** 2, weights=w), rel=1e-7, abs=0)


def test_a_sparse_matrix_is_not_copied(method):
    rng = np.random.default_rng(0)
    columns = (rng.integers(20, size=(20_000, 100)) + 20 * np.arange(100)).astype(np.int32)
    x = sparse.csr_array((rng.standard_normal(columns.size), columns.ravel(), 100 * np.arange(20_001, dtype=np.int32)))
    y = x @ rng.standard_normal(2000)
    lineal.descend(x, y, method=method, max_epochs=2, tol=None)
    tracemalloc.start()
    lineal.descend(x, y, method=method, max_epochs=2, tol=None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * (x.data.nbytes + x.indices.nbytes)


@pytest.mark.parametrize("apart", [1.0, 0.05, 1e-7])
def test_many_columns_converge_whether_or_not_some_nearly_coincide(method, apart):
    x = np.random.default_rng(0).standard_normal((200, 61))
    x[:, 2] = x[:, 1] + apart * x[:, 2]
    x, y = x[:, 1:], x.sum(axis=1)
    assert_optimal(lineal.descend(x, y, method=method), lineal.fit(x, y))
