import copy
import os
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import lineal
import lineal.sklearn as ours
import sklearn
from sklearn import linear_model, model_selection
from support import case_frame, exact_fit, run_python

NAMES = ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"]
TIGHT = {"tol": 1e-13, "max_iter": 100_000}
GRID = [0.01, 30.0, 1.0, 5.0]


def arrays(n=50, p=6, targets=0):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.7) + np.resize([0, 0, 2], p)
    y = x[:, :4] @ rng.standard_normal((4, max(targets, 1))) + rng.standard_normal((n, max(targets, 1))) + 5
    return x, y if targets else y[:, 0], rng.uniform(0.5, 2, n)


def assert_agrees(name, options, x, y, w, form=np.asarray):
    mine = getattr(ours, name)(**options).fit(form(x), y, sample_weight=w)
    theirs = getattr(linear_model, name)(**options).fit(x, y, sample_weight=w)
    for attribute in (a for a in vars(theirs) if a.endswith("_")):
        value, expected = getattr(mine, attribute), getattr(theirs, attribute)
        if attribute not in ("n_iter_", "solver_"):
            assert np.shape(value) == np.shape(expected), attribute
            np.testing.assert_allclose(value, expected, rtol=1e-6, atol=1e-8, err_msg=attribute)
    np.testing.assert_allclose(mine.predict(form(x)), theirs.predict(x), atol=1e-7, strict=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", NAMES)
def test_passes_the_estimator_checks(name):
    estimator = getattr(ours, name)()
    assert estimator.get_params() == getattr(linear_model, name)().get_params()
    if name in ("LassoCV", "ElasticNetCV"):
        estimator.set_params(alphas=10)
    check_estimator(estimator)
    check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize(("p", "targets", "intercept"), [(6, 0, True), (6, 1, True), (6, 3, False), (120, 2, True)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LinearRegression", {}),
        ("Ridge", {"alpha": 3.0}),
        ("Lasso", {"alpha": 0.1, **TIGHT}),
        ("ElasticNet", {"alpha": 0.1, "positive": True, **TIGHT}),
        ("RidgeCV", {"alphas": GRID, "store_cv_results": True}),
        ("RidgeCV", {"alphas": GRID, "store_cv_results": True, "scoring": "neg_mean_absolute_error"}),
        ("RidgeCV", {"alphas": GRID, "cv": 3}),
        ("RidgeCV", {"alphas": GRID, "cv": 3, "scoring": "neg_mean_absolute_error"}),
    ],
)
def test_agrees_with_scikit_learn(name, options, p, targets, intercept, form):
    assert_agrees(name, {"fit_intercept": intercept, **options}, *arrays(50, p, targets), form)


@pytest.mark.parametrize(
    "cv",
    [
        None,
        model_selection.KFold(4, shuffle=True, random_state=0),
        model_selection.TimeSeriesSplit(3),
        model_selection.ShuffleSplit(3, test_size=0.3, random_state=0),
    ],
)
def test_any_splitter_agrees_with_scikit_learn(cv):
    assert_agrees("LassoCV", {"cv": cv, "alphas": 15, **TIGHT}, *arrays())
    assert_agrees("ElasticNetCV", {"cv": cv, "alphas": 8, "l1_ratio": [0.2, 0.9], **TIGHT}, *arrays())
    assert_agrees("RidgeCV", {"cv": cv, "alphas": GRID, "scoring": "neg_mean_squared_error"}, *arrays())


def test_options_for_several_targets_agree_with_scikit_learn():
    assert_agrees("Ridge", {"alpha": np.array([0.1, 50.0])}, *arrays(targets=2))
    assert_agrees("RidgeCV", {"alphas": GRID, "alpha_per_target": True}, *arrays(targets=3))
    assert_agrees("RidgeCV", {"alphas": GRID, "alpha_per_target": True, "scoring": "r2"}, *arrays(targets=3))
    assert_agrees("LinearRegression", {"positive": True}, *arrays(targets=2))


def test_groups_reach_the_splitter_by_routing():
    (x, y, _), groups = arrays(), np.arange(50) % 7
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"cv": model_selection.GroupKFold(3), "alphas": 5, **TIGHT}
        mine, theirs = (kind.LassoCV(**options).fit(x, y, groups=groups) for kind in (ours, linear_model))
    np.testing.assert_allclose(mine.mse_path_, theirs.mse_path_)


@pytest.mark.parametrize("intercept", [True, False])
def test_collinear_columns_get_the_shortest_solution(intercept):
    x, y, w = arrays()
    x = np.column_stack([x, x[:, 0] + 2 * x[:, 1], np.eye(3)[np.arange(50) % 3], np.full(50, 2.0)])
    assert_agrees("LinearRegression", {"fit_intercept": intercept}, x, y, w)
    assert np.isnan(ours.LinearRegression().fit(x, y).std_err_).tolist() == [True] * 2 + [False] * 4 + [True] * 5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("estimator", [ours.LinearRegression(), ours.Ridge(1e-8), ours.RidgeCV([1e-8])])
def test_units_do_not_erase_a_column(estimator, form):
    data = case_frame("millions-beside-a-rate")
    assert estimator.fit(form(data[["revenue", "rate"]]), data.y).coef_[1] == pytest.approx(19.998294, rel=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
def test_many_sparse_collinear_columns_get_the_shortest_solution(intercept):
    rng = np.random.default_rng(0)
    part = sparse.random_array((3200, 150), density=0.02, rng=rng) * rng.uniform(0.2, 5, 150)
    y, w = rng.normal(3, 1, 3200), rng.uniform(0.5, 2, 3200)
    scales = rng.uniform(0.5, 3, 15)
    x = sparse.hstack([part * scale for scale in scales], format="csr")
    once = linear_model.LinearRegression(fit_intercept=intercept).fit(part.toarray(), y, w)
    wanted = np.outer(scales / (scales @ scales), once.coef_).ravel()
    for estimator in (ours.LinearRegression(fit_intercept=intercept), ours.Ridge(0, fit_intercept=intercept)):
        np.testing.assert_allclose(estimator.fit(x, y, w).coef_, wanted, atol=1e-9)
        assert estimator.intercept_ == pytest.approx(once.intercept_)


def test_float32_is_summed_in_float64():
    t = np.arange(1995, 2025).repeat(2).astype("f4")
    model = ours.LinearRegression().fit(np.column_stack([t, t * t]), (t - 2010) ** 2 + 3)
    np.testing.assert_allclose([model.intercept_, *model.coef_], [4040103, -4020, 1], rtol=1e-9)


def test_linear_regression_has_inference_under_the_feature_names():
    x, y, w = arrays()
    model = ours.LinearRegression().fit(pd.DataFrame(x).add_prefix("c"), y, w)
    np.testing.assert_allclose(model.std_err_, exact_fit(x, y, w)[1][1:], rtol=1e-12)
    assert isinstance(model.model_, lineal.Model)
    assert "c5" in model.summary()


@pytest.mark.parametrize("kind", [ours.LinearRegression, ours.Ridge])
@pytest.mark.parametrize("targets", [0, 2])
def test_partial_fits_equal_one_fit(kind, targets):
    x, y, w = arrays(targets=targets)
    model, whole = kind().fit(x[:2], y[:2], w[:2]), kind().fit(x, y, w)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(x * np.nan, y)
    for rows in np.array_split(np.arange(2, 50), 5):
        model.partial_fit(sparse.csr_array(x[rows]) if len(rows) % 2 else x[rows], y[rows], w[rows])
    np.testing.assert_allclose(model.coef_, whole.coef_, rtol=1e-12)
    np.testing.assert_allclose(model.intercept_, whole.intercept_, rtol=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("p", [6, 120])
def test_nan_is_refused(name, p):
    x, y, _ = arrays(p=p)
    x[3, 2] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        getattr(ours, name)().fit(x, y)


def test_searches_a_pipeline_with_several_jobs():
    x, y, _ = arrays()
    scores = []
    for kind, jobs in [(ours, 2), (linear_model, 1)]:
        steps = [kind.LinearRegression(), kind.Ridge(), kind.Lasso(0.1, **TIGHT), kind.RidgeCV()]
        pipeline = make_pipeline(StandardScaler(), kind.Ridge())
        search = model_selection.GridSearchCV(pipeline, {"ridge": steps}, cv=2, n_jobs=jobs).fit(x, y)
        scores.append(search.cv_results_["mean_test_score"])
    np.testing.assert_allclose(*scores)


def test_says_how_to_install_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None\ntry: import lineal.sklearn\nexcept ImportError as e: print(e)"
    assert "lineal[sklearn]" in run_python(code)


WEIGHTLESS_FOLD = np.arange(50) >= 10


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"cv": model_selection.LeaveOneOut()}, None),
        ({"cv": 30, "scoring": "r2"}, None),
        ({"cv": 5}, WEIGHTLESS_FOLD),
        ({"cv": 5, "scoring": "neg_mean_squared_error"}, WEIGHTLESS_FOLD),
        ({"cv": [(np.arange(30), np.arange(30, 50)), (np.arange(50), np.arange(0))]}, None),
        ({"cv": 5, "scoring": "neg_mean_squared_log_error"}, None),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_undefined_score_is_nan_and_warns(options, weights):
    x, y, _ = arrays()
    with pytest.warns(UserWarning, match="non-finite"):
        assert np.isnan(ours.RidgeCV(GRID, **options).fit(x, y - 5, weights).best_score_)
    assert_agrees("RidgeCV", {"alphas": GRID, **options}, x, y - 5, weights)


def test_folds_of_one_row_or_one_value_agree_with_scikit_learn():
    (x, y, _), cv = arrays(), model_selection.LeaveOneOut()
    assert_agrees("RidgeCV", {"alphas": GRID, "cv": cv, "scoring": "neg_mean_squared_error"}, x, y, None)
    assert_agrees("LassoCV", {"alphas": 5, "cv": cv, **TIGHT}, x, y, None)
    assert_agrees("RidgeCV", {"alphas": GRID, "cv": 5}, x, np.where(WEIGHTLESS_FOLD, y, 2.0), None)


@pytest.mark.parametrize("kind", [ours.LassoCV, ours.ElasticNetCV])
def test_a_fold_without_weight_has_no_mean_error(kind):
    with pytest.raises(ValueError, match="no row of any weight"):
        kind().fit(*arrays()[:2], WEIGHTLESS_FOLD)


@pytest.mark.parametrize("scoring", ["neg_max_error", lambda model, x, y: -np.ptp(model.predict(x) - y)])
@pytest.mark.filterwarnings("ignore:The scoring")
def test_a_scorer_that_takes_no_weights_gets_none(scoring):
    x, y, w = arrays()
    assert_agrees("RidgeCV", {"alphas": GRID, "cv": 5, "scoring": scoring}, x, y, w * WEIGHTLESS_FOLD)
    for cv in (None, 5):
        with pytest.warns(UserWarning, match="does not support sample_weight"):
            assert np.isfinite(ours.RidgeCV(GRID, cv=cv, scoring=scoring).fit(x, y, w).best_score_)


@pytest.mark.parametrize("columns", [range(6), list("abcdef")])
def test_a_scorer_gets_the_data_as_it_was_given(columns):
    def scoring(model, x, y, sample_weight):
        assert x.index.equals(y.index) and x.index.equals(sample_weight.index)
        return -((y - model.predict(x)).abs() * sample_weight).iloc[1:].sum() - model.alpha / 100

    (x, y, w), index = arrays(), np.arange(50)[::-1]
    data = pd.DataFrame(x, index, columns), pd.Series(y, index), pd.Series(w, index)
    mine, theirs = (kind.RidgeCV(GRID, cv=3, scoring=scoring).fit(*data) for kind in (ours, linear_model))
    assert (mine.alpha_, mine.best_score_) == pytest.approx((theirs.alpha_, theirs.best_score_))


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
def test_the_default_grid_is_scikit_learns_even_where_its_last_alpha_is_best(name):
    x, y, _ = arrays()
    x[:, 0] *= 1e4
    assert_agrees(name, {"alphas": 8, **TIGHT}, x, y + x[:, 0], None)


@pytest.mark.parametrize("name", [*NAMES, "GradientDescentRegressor"])
def test_a_pickle_grows_with_the_columns_and_not_their_square(name):
    x, y, _ = arrays(400, 210)
    model = getattr(ours, name)(**{"alphas": [1.0]} if "CV" in name else {}).fit(x, y)
    data = pickle.dumps(model)
    assert len(data) < 50 * 210
    np.testing.assert_array_equal(pickle.loads(data).predict(x), model.predict(x))


def test_a_wide_pickle_keeps_its_attributes_and_says_how_to_keep_the_rest():
    x, y, _ = arrays(400, 210)
    loaded, model = pickle.loads(pickle.dumps(ours.LinearRegression().fit(x, y))), ours.LinearRegression().fit(x, y)
    for name in ("std_err_", "rank_", "singular_"):
        np.testing.assert_array_equal(getattr(pickle.loads(pickle.dumps(loaded)), name), getattr(model, name))
    for use in (loaded.summary, lambda: loaded.partial_fit(x, y)):
        with pytest.raises(lineal.LinealError, match="Train with `partial_fit`"):
            use()
    assert copy.deepcopy(model).partial_fit(x, y).model_.n_obs == 800


@pytest.mark.parametrize("kind", [ours.LinearRegression, ours.Ridge, ours.GradientDescentRegressor])
@pytest.mark.parametrize(("p", "first"), [(6, "fit"), (210, "partial_fit")])
def test_a_pickle_carries_on_if_it_is_narrow_or_was_trained_in_parts(kind, p, first):
    x, y, _ = arrays(600, p)
    model = pickle.loads(pickle.dumps(getattr(kind(), first)(x[:300], y[:300])))
    np.testing.assert_allclose(model.partial_fit(x[300:], y[300:]).coef_, kind().fit(x, y).coef_, atol=1e-4)


@pytest.mark.parametrize("name", [*NAMES, "GradientDescentRegressor"])
def test_few_rows_of_many_columns_take_little_memory(name):
    x, y, _ = arrays(20, 6000)
    model = getattr(ours, name)(**{"alphas": [1.0, 0.1]} if "CV" in name else {})
    if name == "GradientDescentRegressor":
        model.set_params(max_iter=3, tol=None)
    model.fit(x, y)  # Loading the kernels takes memory too.
    tracemalloc.start()
    model.fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * x.nbytes
    if name in ("LinearRegression", "Ridge"):
        with pytest.raises(lineal.LimitError, match="Use `fit`"):
            type(model)().partial_fit(x, y)


def test_thread_limits_keep_the_work_on_one_thread():
    code = """
import threading, numpy as np, threadpoolctl, lineal.sklearn as ours
from lineal.kernels import threads
started, start, threads.CORES = [], threading.Thread.start, 4
threading.Thread.start = lambda thread: (started.append(thread), start(thread))
x = np.random.default_rng(0).standard_normal((60_000, 41))
y = x[:, 0] + x[::-1, 1]
with threadpoolctl.threadpool_limits(4):
    ours.LinearRegression(n_jobs=1).fit(x, y).partial_fit(x, y)
    ours.LassoCV(n_jobs=1, alphas=3).fit(x, y), ours.ElasticNetCV(n_jobs=1, alphas=3).fit(x, y)
    with threadpoolctl.threadpool_limits(1):
        for name in ours.__all__:
            getattr(ours, name)().fit(x, y)
    print(len(started))
    ours.LinearRegression().fit(x, y)
    print(len(started) > 0)
"""
    unlimited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    assert run_python(code, env=unlimited).split() == ["0", "True"]
