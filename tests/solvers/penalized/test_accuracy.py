"""Every solver against the optimum in 80-digit arithmetic."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

import lineal
from lineal.estimators import samples
from lineal.solvers.penalized import dual, working
from support import exact_fit

pytestmark = pytest.mark.filterwarnings("error")


def optimum(x, y, coef, alpha, l1_ratio, standardize):
    """The minimum on the support and signs of `coef`, after checking that it is the minimum over all coefficients."""
    with mpmath.workdps(80):
        z = np.vectorize(mpmath.mpf, otypes=[object])(np.column_stack([x, y]))
        mean = z.sum(axis=0) / len(y)
        cross = (z - mean).T @ (z - mean) / len(y)
        units = np.array([mpmath.sqrt(v) if standardize else 1 for v in cross.diagonal()[:-1]])
        l1, l2 = units * alpha * l1_ratio, units**2 * alpha * (1 - l1_ratio)
        on = np.flatnonzero(coef[1:] if l1_ratio else cross.diagonal()[:-1] > 1e-60 * mean[:-1] ** 2)
        b, signs = np.zeros(x.shape[1], object), np.sign(coef[1:])
        if len(on):
            matrix = mpmath.matrix((cross[np.ix_(on, on)] + np.diag(l2[on])).tolist())
            b[on] = list(mpmath.lu_solve(matrix, (cross[on, -1] - (l1 * signs)[on]).tolist()))
        assert not l1_ratio or (b * signs >= 0).all()
        gradient = cross[:-1, -1] - cross[:-1, :-1] @ b
        assert all(abs(gradient[j]) <= l1[j] * (1 + 1e-9) + 1e-60 for j in np.flatnonzero(b == 0))
        return np.append(mean[-1] - mean[:-1] @ b, b).astype(float)


def awkward(kind, n=40, p=6):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((n, p))
    y = x[:, :4] @ [2, -1, 1, 0.5] + rng.standard_normal(n)
    if kind == "scaled":
        x *= 10.0 ** np.resize([9, -7, 0, 4, -3, 6], p)
    elif kind == "offset":
        x, y = x + 10.0 ** np.resize([9, 0, 7], p), y + 1e8
    elif kind == "constant":
        x[:, 1], x[:, 4] = 0.1, 0.0
    elif kind == "duplicated":
        x[:, 4], x[:, 5] = x[:, 0], -x[:, 1]
    elif kind == "collinear":
        x[:, 1], x[:, 5] = x[:, 0] + 1e-6 * x[:, 1], x[:, 2] + 1e-8 * x[:, 5]
    elif kind == "powers":
        x[:, :6] = np.linspace(5, 9, n)[:, None] ** np.arange(1, 7)
    return x, y


@pytest.fixture(params=["summed", "stored", "sparse"])
def route(request, monkeypatch):
    """Returns X in the form that takes one route through the solvers."""
    if request.param != "summed":
        monkeypatch.setattr(samples, "most_summed", lambda *_: -1)
    return sparse.csr_array if request.param == "sparse" else np.asarray


def assert_optimal(x, y, path, standardize, tolerance):
    for alpha, coef in zip(path.alphas, path.coef, strict=True):
        truth, spread = optimum(x, y, coef, alpha, path.l1_ratio, standardize), x.std(axis=0)
        size = max(np.abs(truth[1:] * spread).max(), 1e-3)
        assert np.abs((coef - truth)[1:] * spread).max() <= tolerance * size, alpha
        assert abs(coef[0] - truth[0]) <= tolerance * (abs(truth[0]) + np.abs(x.mean(axis=0) * truth[1:]).sum())
    assert path.converged.all()


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("kind", ["scaled", "offset", "constant", "duplicated", "collinear", "powers"])
def test_awkward_columns_reach_the_optimum(route, kind, l1_ratio, standardize):
    x, y = awkward(kind)
    path = lineal.path(route(x), y, alphas=np.logspace(0, -14, 8), l1_ratio=l1_ratio, standardize=standardize)
    stored = samples.most_summed.__name__ == "<lambda>"  # Centring in float64 costs digits, as it does in QR.
    assert_optimal(x, y, path, standardize, 1e-6 if stored and kind in ("collinear", "powers") else 1e-8)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("kind", ["scaled", "offset", "duplicated"])
def test_more_columns_than_rows_reach_the_optimum(route, kind, l1_ratio, standardize):
    x, y = awkward(kind, 9, 16)
    path = lineal.path(route(x), y, alphas=[0.3, 1e-3, 1e-9], l1_ratio=l1_ratio, standardize=standardize)
    assert_optimal(x, y, path, standardize, 1e-7)


@pytest.mark.parametrize("fit", [lineal.ridge, lineal.lasso])
@pytest.mark.parametrize("kind", ["scaled", "offset", "collinear", "powers"])
def test_no_penalty_is_least_squares(kind, fit):
    x, y = awkward(kind)
    coef, truth = fit(x, y, alpha=0).coef, exact_fit(x, y)[0]
    np.testing.assert_allclose(coef[1:], truth[1:], rtol=1e-13)
    # The intercept goes with the slopes as they are rounded, so that the line passes through the means.
    assert abs(coef[0] - truth[0]) <= 1e-15 * (abs(y.mean()) + np.abs(x.mean(axis=0) * truth[1:]).sum())


def test_no_penalty_shares_equally_between_duplicates(route):
    x, y = awkward("duplicated")
    a, b = exact_fit(x[:, :4], y)[0][1:3] / 2
    np.testing.assert_allclose(lineal.ridge(route(x), y, alpha=0).coef[[1, 2, 5, 6]], [a, b, a, -b], rtol=1e-9)


def test_a_column_nearly_equal_to_an_unpenalised_one_is_kept(route):
    x, y = awkward("collinear")
    found = lineal.ridge(route(x), y, alpha=0, unpenalized=["x1", "x3"])
    np.testing.assert_allclose(found.coef[1:], exact_fit(x, y)[0][1:], rtol=1e-6)


def test_plain_sums_are_redone_when_too_coarse():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((150_000, 3))
    x[:, 1] = x[:, 0] + 1e-7 * x[:, 1]
    y = x @ [1, 2, 3] + 1e-6 * rng.standard_normal(len(x))
    np.testing.assert_allclose(lineal.ridge(x, y, alpha=1e-28).coef[1:], lineal.fit(x, y).coef[1:], rtol=1e-9)


def violation(x, y, coef, alpha, l1_ratio, w, intercept=True, free=(), positive=False):
    """How far the optimality conditions are from holding, on standardised columns."""
    w = w / w.sum()
    spread = np.sqrt(w @ (x - w @ x) ** 2)
    b, residual = coef[intercept:] * spread, y - x @ coef[intercept:] - coef[0] * intercept
    held = alpha * ~np.isin(np.arange(len(b)), free)
    pull = (w * residual) @ x / spread - held * (1 - l1_ratio) * b
    assert not positive or (b * held >= 0).all()
    slack = np.where(positive & (held > 0), pull, np.abs(pull)) - held * l1_ratio
    worst = np.where(b == 0, slack.clip(min=0), np.abs(pull - held * l1_ratio * np.sign(b))).max()
    return max(worst, abs(w @ residual) * intercept)


@given(
    st.integers(0, 10**6),
    st.sampled_from([(30, 5), (12, 40), (200, 120), (40, 400)]),
    st.sampled_from([0.0, 0.3, 1.0]),
    st.tuples(*[st.booleans()] * 4),
)
def test_paths_meet_the_optimality_conditions(seed, shape, l1_ratio, flags):
    intercept, positive, is_sparse, has_free = flags
    rng = np.random.default_rng(seed)
    x = (rng.standard_normal(shape) + rng.standard_normal((shape[0], 1))) * (rng.random(shape) < 0.6)
    x[0] += 1
    y, w = x[:, :3].sum(axis=1) + rng.standard_normal(shape[0]), rng.uniform(0.2, 3, shape[0])
    options = {"weights": w, "intercept": intercept, "positive": positive, "unpenalized": ["x2", "x5"] * has_free}
    path = lineal.path(sparse.csr_array(x) if is_sparse else x, y, alphas=9, l1_ratio=l1_ratio, **options)
    for alpha, coef in zip(path.alphas, path.coef, strict=True):
        assert violation(x, y, coef, alpha, l1_ratio, w, intercept, [1, 4] * has_free, positive) < 1e-9
    if l1_ratio:
        assert np.count_nonzero(path.coef[0]) == intercept + 2 * has_free < np.count_nonzero(path.coef[1])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.2, 1.0])
def test_iterative_solvers_stay_within_their_gap(monkeypatch, form, l1_ratio):
    rng = np.random.default_rng(2)
    x = rng.uniform(1, 2, (80, 600)) * (rng.random((80, 600)) < 0.2)
    y, w = x[:, :5].sum(axis=1) + rng.standard_normal(80), rng.uniform(0.5, 2, 80)
    options = {"alphas": [0.5, 0.05], "l1_ratio": l1_ratio, "weights": w, "unpenalized": "x9"}
    exact = lineal.path(x, y, **options)
    for module, name in [(working, "DENSE_LIMIT"), (working, "SPARSE_LIMIT"), (dual, "SPARSE_HEIGHT")]:
        monkeypatch.setattr(module, name, 0)
    np.testing.assert_allclose(lineal.path(form(x), y, **options).coef, exact.coef, atol=1e-5)

    def objective(path):
        b = np.delete(path.coef[:, 1:] * path.spreads, 8, axis=1)
        loss = (y - path.coef[:, :1] - path.coef[:, 1:] @ x.T) ** 2 @ w / w.sum() / 2
        return loss + path.alphas * (l1_ratio * np.abs(b) + (1 - l1_ratio) / 2 * b**2).sum(axis=1)

    rough = lineal.path(form(x), y, tol=1e-3, **options)
    assert (objective(rough) - objective(exact) <= rough.gaps + 1e-14).all()


def test_positive_without_a_penalty_is_non_negative_least_squares(route):
    x, y = awkward("plain")
    found = lineal.lasso(route(x), y, alpha=0, positive=True, intercept=False)
    np.testing.assert_allclose(found.coef, optimize.nnls(x, y)[0], atol=1e-12)


def test_interpreted_and_compiled_kernels_solve_alike(either_mode):
    x, y = awkward("plain", 9, 16)
    assert_optimal(x, y, lineal.path(x, y, alphas=[1.0, 0.1, 1e-4]), True, 1e-10)


def test_running_out_of_sweeps_is_reported():
    x, y = awkward("plain", 30, 60)
    with pytest.warns(lineal.LinealWarning, match="did not converge"):
        model = lineal.lasso(x, y, alpha=1e-3, max_iter=1)
    assert not model.converged
    assert model.gap > 1e-6
    assert "did not converge" in model.summary()
