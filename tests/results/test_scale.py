"""Predictions and scores on the original scale of the response."""

import numpy as np
import pytest
from scipy import integrate, stats

import lineal
from support import table

DATA, NEW = (table(200, seed).assign(y=lambda d: np.exp(2 + d.y / 20)) for seed in (0, 1))
INVERSES = {
    "y": lambda v: v,
    "log(y)": np.exp,
    "log10(y / 1000)": lambda v: 1000 * 10**v,
    "log2(y)": lambda v: 2**v,
    "log(y, 3)": lambda v: 3**v,
    "log1p(y)": np.expm1,
    "I(100 * log(2 + y) - 1)": lambda v: np.exp((v + 1) / 100) - 2,
    "I(-log(y))": lambda v: np.exp(-v),
    "log(100 - y)": lambda v: 100 - np.exp(v),
    "sqrt(y)": np.square,
    "I(y^(1/3))": lambda v: v**3,
    "I(y^0.25)": lambda v: v**4,
}


@pytest.mark.parametrize("response", INVERSES)
def test_the_median_undoes_the_transform_and_the_mean_integrates_over_the_errors(response):
    model, undo = lineal.fit(f"{response} ~ x + g + offset(z / 100)", DATA), INVERSES[response]
    plain = model.predict(NEW, interval="prediction").to_numpy()
    median, mean = (model.predict(NEW, interval="prediction", scale=scale).to_numpy() for scale in ("median", "mean"))
    np.testing.assert_allclose(median, np.column_stack([undo(plain[:, 0]), np.sort(undo(plain[:, 1:]))]), rtol=1e-12)
    assert (mean[:, 1:] == median[:, 1:]).all()
    expected = integrate.quad(lambda e: undo(plain[0, 0] + model.sigma * e) * stats.norm.pdf(e), -10, 10)[0]
    assert mean[0, 0] == pytest.approx(expected, rel=1e-9)
    errors, found = NEW.y - mean[:, 0], model.score(NEW, scale="mean")
    assert (found.mse, found.mae) == pytest.approx(((errors**2).mean(), errors.abs().mean()), rel=1e-9)
    assert found.r_squared == pytest.approx(1 - found.mse / NEW.y.var(ddof=0))


def test_the_mean_does_not_depend_on_the_units_of_the_weights():
    small, large = (lineal.fit("log(y) ~ x", DATA, weights=DATA.w * unit) for unit in (1, 1e6))
    np.testing.assert_allclose(small.predict(NEW, scale="mean"), large.predict(NEW, scale="mean"), rtol=1e-12)


@pytest.mark.parametrize("estimator", [lineal.lasso, lineal.descend])
def test_other_models_use_their_mean_squared_residual(estimator):
    model = estimator("log(y) ~ x + z", DATA)
    expected = np.exp(model.predict(NEW) + model.score(DATA).mse / 2)
    np.testing.assert_allclose(model.predict(NEW, scale="mean"), expected, rtol=1e-10)


def test_the_lower_end_under_a_root_stops_at_zero():
    model = lineal.fit("sqrt(y) ~ x", {"x": [0, 1, 2, 3], "y": [0, 2, 3, 10]})
    assert model.predict({"x": [0]}, interval="prediction", scale="median")["lower"][0] == 0


def test_a_response_that_is_neither_logged_nor_rooted_is_refused():
    with pytest.raises(lineal.LinealError, match="neither"):
        lineal.fit("I(1 / y) ~ x", DATA).predict(NEW, scale="median")


def test_a_score_can_count_and_leave_out_rows_that_training_never_saw():
    train = DATA[(DATA.g != "c") & ((DATA.g != "b") | (DATA.h != "v"))]
    model, seen = lineal.fit("y ~ g * h", train), (NEW.g != "c") & ((NEW.g != "b") | (NEW.h != "v"))
    found = model.score(NEW, unseen="nan")
    assert (found.n_obs, found.n_unseen) == (seen.sum(), (~seen).sum())
    assert found.rmse == pytest.approx(model.score(NEW[seen]).rmse, rel=1e-12)
    with pytest.raises(lineal.DataError, match='unseen="nan"'):
        model.score(NEW)


def test_coefficients_reach_pandas_with_their_names():
    model = lineal.fit("y ~ x + g", DATA)
    assert model.std_err.to_pandas().to_dict() == model.std_err.to_dict()
