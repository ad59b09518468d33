import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import lineal
from lineal.solvers import least_squares
from support import exact_fit


@given(st.integers(0, 99), st.integers(0, 9), st.booleans())
def test_small_fits_agree_with_exact_arithmetic_however_collinear(seed, closeness, weighted):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(25, 1)) + rng.normal(size=(25, 3)) * 10.0**-closeness + [0, 50, -7]
    y, weights = x @ [1, 2, 3] + rng.normal(size=25), rng.uniform(0.1, 5, 25) if weighted else None
    model, (coef, errors) = lineal.fit(x, y, weights=weights), exact_fit(x, y, weights)
    slack = 4e-16 + 1e-29 * 100.0**closeness
    np.testing.assert_array_less(np.abs(model.coef - coef), slack * (np.abs(coef) + errors))
    np.testing.assert_allclose(model.std_err, errors, rtol=slack + 4e-16)


@given(st.integers(-60, 60), st.sampled_from([0, 1, 1e3, 1e6]), st.integers(0, 3))
def test_units_and_offsets_change_no_fitted_value_and_no_verdict(exponent, offset, column):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 4))
    x[:, 2] = x[:, 0] - 2 * x[:, 1]
    x[:, 3] = x[:, 0] + 1e-3 * x[:, 3]
    y, changed = rng.normal(size=40), x.copy()
    changed[:, column] = (x[:, column] + offset) * 10.0**exponent
    before, after = lineal.fit(x, y), lineal.fit(changed, y)
    assert before.aliased == after.aliased == ["x3"]
    np.testing.assert_allclose(after.predict(changed), before.predict(x), atol=1e-12 * (1 + offset))


def test_a_column_computed_in_float32_is_aliased_at_that_noise():
    x = np.random.default_rng(0).normal(size=(200, 3)).astype("f4")
    x[:, 2] = x[:, 0] + x[:, 1]
    assert lineal.fit(x, x[:, 0] ** 2).aliased == ["x3"]
    assert lineal.fit("y ~ .", {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": x[:, 0] ** 2}).aliased == ["c"]


def test_centring_does_not_hide_that_a_column_is_a_shifted_copy():
    x = np.random.default_rng(0).normal(size=50)
    assert lineal.fit("y ~ scale(a) + center(b)", {"a": x, "b": x + 1e6, "y": x**2}).aliased == ["center(b)"]


def test_float32_sums_are_taken_in_float64():
    x = np.random.default_rng(1).integers(1000, 10000, (200000, 3))
    model = lineal.fit(x.astype("f4"), (7 + x @ [4, -2, 1]).astype("f4"))
    np.testing.assert_allclose(model.coef, [7, 4, -2, 1], rtol=1e-13)


def test_float32_quadratic_in_year():
    t = np.repeat(np.arange(1995, 2025), 2).astype("f4")
    model = lineal.fit(np.column_stack([t, t * t]), (t - 2010) ** 2 + 3)
    np.testing.assert_allclose(model.coef, [4040103, -4020, 1], rtol=1e-14)


@pytest.mark.parametrize(("closeness", "noise", "extended"), [(1, 1, False), (1e-4, 1, True), (1, 1e-6, True)])
def test_precision_is_chosen_by_conditioning(closeness, noise, extended):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200_000, 1)) + closeness * rng.normal(size=(200_000, 4))
    y = x.sum(axis=1) + noise * rng.normal(size=200_000)
    model = lineal.fit(x, y)
    assert model._fit.moments.precise == extended
    exact = lineal.fit(x[:9], y[:9]).update(x[9:], y[9:])
    np.testing.assert_allclose(model.coef[1:], exact.coef[1:], rtol=1e-13)
    np.testing.assert_allclose(model.std_err, exact.std_err, rtol=1e-13)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("collinear", [True, False])
def test_wide_fits_by_lapack_equal_the_extended_solution(intercept, collinear, monkeypatch):
    rng = np.random.default_rng(0)
    x, y = rng.normal(0.1, 1, (2000, 320)), rng.normal(size=2000)
    x[:, 7] = x[:, 3] - x[:, 4] if collinear else x[:, 7]
    quick = lineal.fit(x, y, intercept=intercept)
    monkeypatch.setattr(least_squares, "_LAPACK_SIZE", 10**6)
    exact = lineal.fit(x, y, intercept=intercept)
    assert quick.aliased == exact.aliased == ["x8"] * collinear
    np.testing.assert_allclose(quick.coef, exact.coef, atol=1e-14)
    np.testing.assert_allclose(quick.std_err, exact.std_err, rtol=1e-13)
    assert quick.f_statistic == pytest.approx(exact.f_statistic, rel=1e-13)


def test_integer_weights_give_the_coefficients_of_repeated_rows():
    rng = np.random.default_rng(0)
    x, y, times = rng.normal(size=(30, 2)), rng.normal(size=30), rng.integers(0, 4, 30)
    repeated = lineal.fit(np.repeat(x, times, axis=0), np.repeat(y, times))
    np.testing.assert_allclose(lineal.fit(x, y, weights=times).coef, repeated.coef, rtol=1e-15)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_magnitudes_whose_squares_do_not_fit_are_refused(scale):
    with pytest.raises(lineal.DataError, match="Rescale"):
        lineal.fit(np.array([1.0, 2, 4, 8]) * scale, [1, 2, 3, 5])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.usefixtures("either_mode")
def test_no_verdict_hangs_on_order_units_weights_or_the_kernels(seed):
    rng = np.random.default_rng(seed)
    base, lone = rng.integers(-9, 10, (40, 3)) * (rng.random((40, 3)) < 0.5), np.arange(40) == seed
    x = np.column_stack([base + rng.choice([0, 1e3, 1e7], 3), base[:, 0] - 2 * base[:, 1], np.full(40, 0.1), lone])
    x, y, weights = x * 10.0 ** rng.integers(-20, 20, 6), rng.normal(size=40), 10 ** rng.uniform(-3, 3, 40)
    model = lineal.fit(x, y, weights=weights, chunk_rows=7 + seed)
    assert (model.aliased, model.unidentified, model.df_resid) == (["x4", "x5"], ["Intercept", "x1", "x2"], 35)
    assert np.isfinite(model.predict(x)).all()
    assert (model.diagnose(x, y, weights=weights).rows["leverage"] == 1).arg_true().to_list() == [seed]
    assert lineal.fit(x, x[:, 0] / x[:, 0].std() + 5, weights=weights).rss == 0


def test_long_sparse_columns_far_from_zero_are_aliased_despite_the_rounding_of_their_sums():
    rng = np.random.default_rng(0)
    parts = rng.integers(0, 3, (2_000_000, 2)) * 0.1
    x = sparse.csr_array(np.column_stack([parts, parts.sum(axis=1)]) + 1e5)
    assert lineal.fit(x, rng.normal(size=len(parts))).aliased == ["x3"]
