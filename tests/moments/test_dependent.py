import numpy as np
import pytest

import lineal
from lineal.data import passes
from lineal.solvers.least_squares import solve_subset

N = 40_000


@pytest.fixture
def sums(monkeypatch):
    """The precision of each set of sums that is taken."""
    taken, usual = [], passes._sum
    monkeypatch.setattr(passes, "_sum", lambda rows, how, *more: taken.append(how) or usual(rows, how, *more))
    return taken


def extended(fit, *data, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "_EXTENDED_WORK", np.inf)
        return fit(*data, **options)


def collinear(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(N, 9))
    if kind == "offset":
        x += 1e7
    if kind == "float32":
        x = x.astype("f4")
    x[:, 3] = x[:, 0] - 0.3 * x[:, 1]
    if kind == "several":
        x[:, 4], x[:, 5], x[:, 7] = x[:, 3], 2.5, x[:, 6] > 0
        x[:, 8] = 1 - x[:, 7]
    if kind == "lopsided":
        x[:, 3] = x[:, 0] + 1e-7 * x[:, 1]
    if kind == "text":
        x[:, 3] = [float(f"{value:.15g}") for value in x[:, 3]]
    y = x[:, :3] @ [1.0, 2.0, 3.0] + rng.normal(size=N)
    if kind == "missing":
        x[::7, 2] = x[:9000, 0] = np.nan
    return x, y


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["plain", "offset", "float32", "several", "lopsided", "text", "missing"])
def test_aliased_columns_need_no_extended_sums_and_give_the_same_fit(kind, weighted, sums):
    x, y = collinear(kind)
    options = {"weights": np.random.default_rng(1).uniform(0, 9, N) if weighted else None, "chunk_rows": 9000}
    model = lineal.fit(x, y, **options)
    assert sums == ["plain"]
    exact = extended(lineal.fit, x, y, **options)
    assert (model.aliased, model.unidentified) == (exact.aliased, exact.unidentified)
    assert "x4" in model.aliased
    np.testing.assert_allclose(model.coef[1:], exact.coef[1:], rtol=1e-13, atol=1e-14)
    np.testing.assert_allclose(model.std_err, exact.std_err, rtol=1e-13)
    np.testing.assert_allclose(model.predict(x[-50:]), exact.predict(x[-50:]), rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("gap", [1e-4, 1e-7, 1e-10, 1e-12])
def test_a_nearly_dependent_column_keeps_every_digit(gap, sums):
    x, y = collinear("plain")
    x[:, 3] += gap * np.random.default_rng(2).normal(size=N)
    model = lineal.fit(x, y)
    assert (sums, model.aliased) == (["plain", "extended"], [])
    np.testing.assert_array_equal(model.coef, extended(lineal.fit, x, y).coef)


@pytest.mark.parametrize("kind", ["float32", "lopsided", "offset"])
def test_the_rebuilt_sums_serve_a_model_in_which_the_column_is_not_aliased(kind, either_mode):
    x, y = collinear(kind)
    fits = lineal.fit(x, y)._fit, extended(lineal.fit, x, y)._fit
    found, wanted = (solve_subset(one.moments, one.noise, np.array([0, 3, 2]), intercept=True) for one in fits)
    np.testing.assert_allclose(found.line[0, 1:], wanted.line[0, 1:], rtol=1e-13)


def test_later_rows_can_break_the_dependency():
    (x, y), rng = collinear("plain"), np.random.default_rng(3)
    more = rng.normal(size=(5, 9)), rng.normal(size=5)
    found, wanted = lineal.fit(x, y).update(*more), extended(lineal.fit, x, y).update(*more)
    assert found.aliased == []
    np.testing.assert_allclose(found.coef, wanted.coef, rtol=1e-13, atol=1e-14)


def test_a_formula_takes_the_same_pass(sums):
    x, y = collinear("plain")
    data = {"y": y} | {f"x{k}": column for k, column in enumerate(x.T)}
    model = lineal.fit("y ~ . + I(x5 + x6)", data)
    assert (sums, model.aliased) == (["plain"], ["x3", "I(x5 + x6)"])
