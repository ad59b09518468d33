"""`GradientDescentRegressor` as a replacement for `SGDRegressor`."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Ridge, SGDRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from lineal.sklearn.descent import GradientDescentRegressor

RNG = np.random.default_rng(0)
X = RNG.standard_normal((90, 4))
Y = 1 + X @ [2, 0, -1, 0.5] + RNG.standard_normal(90)


@parametrize_with_checks([GradientDescentRegressor(method=method) for method in ("sgd", "minibatch", "batch")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "options",
    [
        {"eta0": 0.02},
        {"learning_rate": "constant", "penalty": None, "fit_intercept": False},
        {"learning_rate": "invscaling", "power_t": 0.5, "alpha": 0.3},
        {"learning_rate": "optimal", "alpha": 0.5},
    ],
)
def test_schedules_take_the_steps_of_sgd_regressor(options):
    options = {"shuffle": False, "tol": None, "max_iter": 3, **options}
    x = X / 5
    ours, theirs = (
        kind(**options).fit(x, Y).partial_fit(x[:30], Y[:30]) for kind in (GradientDescentRegressor, SGDRegressor)
    )
    np.testing.assert_allclose([*ours.intercept_, *ours.coef_], [*theirs.intercept_, *theirs.coef_], rtol=1e-9)
    assert (ours.t_, ours.n_iter_) == (theirs.t_, theirs.n_iter_)


def test_defaults_reach_the_penalised_minimum_on_unscaled_columns():
    x = X * [1000, 1, 0.01, 50] + 300
    ours = GradientDescentRegressor(random_state=0).fit(x, Y)
    np.testing.assert_allclose(ours.coef_, Ridge(1e-4 * 90).fit(x, Y).coef_, rtol=1e-7)
    ours = GradientDescentRegressor(penalty="elasticnet", alpha=0.5, random_state=0).fit(x, Y)
    np.testing.assert_allclose(ours.coef_, ElasticNet(0.5, l1_ratio=0.15, tol=1e-14).fit(x, Y).coef_, atol=1e-8)


def test_partial_fits_add_up_to_a_fit():
    model = GradientDescentRegressor(random_state=0)
    for rows in np.array_split(np.argsort(Y), 9):
        model.partial_fit(X[rows], Y[rows])
    np.testing.assert_allclose(model.coef_, Ridge(1e-4 * 90).fit(X, Y).coef_, rtol=1e-7)


def test_a_warm_start_continues_and_too_few_epochs_warn():
    options = {"learning_rate": "constant", "shuffle": False}
    model = GradientDescentRegressor(warm_start=True, max_iter=1, tol=None, **options).fit(X, Y).fit(X, Y)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        whole = GradientDescentRegressor(max_iter=2, **options).fit(X, Y)
    np.testing.assert_allclose(model.coef_, whole.coef_, rtol=1e-12)


def test_it_takes_every_parameter_of_sgd_regressor():
    ours = GradientDescentRegressor(**SGDRegressor(average=True, tol=1e-12).get_params()).fit(X, Y)
    np.testing.assert_allclose(ours.coef_, Ridge(1e-4 * 90).fit(X, Y).coef_, rtol=1e-5)


@pytest.mark.parametrize("method", ["batch", "sgd"])
@pytest.mark.parametrize("eta0", [None, 0.05])
def test_early_stopping_ends_when_the_held_out_score_has_stopped_rising(method, eta0, capsys):
    options = {"method": method, "eta0": eta0, "random_state": 0, "validation_fraction": 0.3, "n_iter_no_change": 3}
    model = GradientDescentRegressor(early_stopping=True, verbose=1, **options).fit(X, Y)
    kept, held = next(ShuffleSplit(1, test_size=0.3, random_state=0).split(X))
    scores = np.array([r2_score(Y[held], line[0] + X[held] @ line[1:]) for line in model.run_.path[1:]])
    gained = np.append(True, scores[1:] >= np.maximum.accumulate(scores)[:-1] + 1e-3)
    assert gained[-4:].tolist() == [True, False, False, False]
    assert model.run_.n_obs == len(kept)
    assert capsys.readouterr().out.count("Epoch") == model.n_iter_ == len(scores)


def test_a_parallel_search_over_a_pipeline():
    pipeline = make_pipeline(PolynomialFeatures(), GradientDescentRegressor(random_state=0))
    search = GridSearchCV(pipeline, {"gradientdescentregressor__alpha": [0.01, 100]}, cv=2, n_jobs=2).fit(X, Y)
    assert search.best_params_ == {"gradientdescentregressor__alpha": 0.01}
