import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from threadpoolctl import threadpool_limits

import lineal
from lineal.estimators import samples
from support import SHARED, case_frame, needs_shared, table

pytestmark = pytest.mark.filterwarnings("error::lineal.LinealWarning")
ALPHAS = [2.0, 0.5, 0.1, 0.03, 0.01, 1e-3, 1e-6]


def arrays(n=60, p=5):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p)) * 10.0 ** np.resize([0, 5, -4], p) + 3
    x[:, -1] = np.arange(n) == 7  # Constant in the training rows of one fold.
    return x, x[:, 0] + 1e-5 * x[:, 1] + rng.standard_normal(n), rng.uniform(0.5, 2, n)


@needs_shared
@pytest.mark.parametrize("options", [{}, {"tol": 1e-16}])
def test_matches_glmnet(options):
    folder = SHARED / "reference" / "glmnet-uscrime"
    reference = json.loads((folder / "path.json").read_text())
    for fit in reference["fits"]:
        penalty = {"alpha": fit["sklearn_alpha"], "l1_ratio": fit["sklearn_l1_ratio"]}
        model = lineal.elastic_net(reference["formula"], folder / "data.csv", **penalty, **options)
        np.testing.assert_allclose(model.coef, [fit["coef_tight"][name] for name in model.coef.to_dict()], rtol=1e-8)


def test_the_intercept_is_left_alone():
    data = case_frame("control-plain").eval("y = y + 100")
    ridge = lineal.ridge("y ~ x + z", data, alpha=30 / len(data), standardize=False)
    np.testing.assert_allclose(ridge.coef, [102.96941, 1.12321, -0.54229], atol=1e-5)
    lasso = lineal.lasso("y ~ x + z", data, alpha=0.5, standardize=False)
    np.testing.assert_allclose(lasso.coef, [102.98212, 1.17953, -0.34128], atol=1e-5)


def test_sparse_millions_do_not_erase_a_rate():
    data = case_frame("millions-beside-a-rate")
    model = lineal.ridge(sparse.csr_array(data[["revenue", "rate"]]), data.y, alpha=1e-10, standardize=False)
    assert model.coef["x2"] == pytest.approx(19.998294, rel=1e-6)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(("p", "form"), [(5, np.asarray), (5, sparse.csr_array), (130, np.asarray)])
def test_cv_errors_equal_refitting_each_fold(p, form, l1_ratio, standardize):
    x, y, w = arrays(p=p)
    fold, options = np.arange(60) ** 2 % 7, {"alphas": ALPHAS, "l1_ratio": l1_ratio, "standardize": standardize}
    model = lineal.elastic_net(form(x), y, folds=fold, weights=w, **options)
    errors, weights = [], []
    for test in (fold == k for k in set(fold)):
        coef = lineal.path(x[~test], y[~test], weights=w[~test], **options).coef
        errors.append(np.average((y[test] - coef[:, :1] - coef[:, 1:] @ x[test].T) ** 2, axis=1, weights=w[test]))
        weights.append(w[test].sum())
    mean = np.average(errors, axis=0, weights=weights)
    variance = np.average((errors - mean) ** 2, axis=0, weights=weights) / (len(errors) - 1)
    np.testing.assert_allclose(model.cv["mean_error"], mean, rtol=1e-8)
    np.testing.assert_allclose(model.cv["std_err"], np.sqrt(variance), rtol=1e-7)
    assert model.alpha == ALPHAS[mean.argmin()]


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"unpenalized": "x1"}])
@pytest.mark.parametrize(("n", "p"), [(25, 5), (12, 20), (15, 130)])
def test_leave_one_out_equals_refitting_without_each_row(n, p, options):
    x, y, _ = arrays(n, p)
    x[:, 3] = x[:, 1]
    options = {"alphas": ALPHAS, "standardize": False, **options}
    quick, slow = lineal.ridge(x, y, folds="loo", **options), lineal.ridge(x, y, folds=np.arange(n), **options)
    np.testing.assert_allclose(quick.cv.to_numpy()[:, :3], slow.cv.to_numpy()[:, :3], rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"groups": "firm", "seed": 3}, {"folds": "loo"}])
def test_every_source_and_chunk_size_gives_one_answer(tmp_path, options):
    dd = pytest.importorskip("dask.dataframe")
    data = table().sort_values("g", ignore_index=True)
    data.loc[[3, 50], "x"] = np.nan
    data.to_csv(tmp_path / "d.csv", index=False)
    options = {"weights": "w", "alphas": 12, **options}
    expected = lineal.ridge("y ~ x * g + z", data, **options)
    sources = [(data, 7), (tmp_path / "d.csv", 1), (tmp_path / "d.csv", None), (pl.from_pandas(data).lazy(), 33)]
    for source, chunk_rows in [*sources, (dd.from_pandas(data, npartitions=4), None)]:
        model = lineal.ridge("y ~ x * g + z", source, chunk_rows=chunk_rows, **options)
        np.testing.assert_allclose(model.cv.to_numpy(), expected.cv.to_numpy(), rtol=1e-9)
        np.testing.assert_allclose(model.coef, expected.coef, rtol=1e-9)


def test_levels_too_many_for_sums_are_held_sparse(monkeypatch):
    data = table().assign(z=lambda d: d.z.mask(d.index == 4) + 1e8)
    expected = lineal.lasso("y ~ x + z + C(firm) * h", data, alphas=ALPHAS[:5], weights="w")
    monkeypatch.setattr(samples, "most_summed", lambda *_: 8)
    monkeypatch.setattr(samples, "_SPARSE_CELLS", 0)
    model = lineal.lasso("y ~ x + z + C(firm) * h", data, alphas=ALPHAS[:5], weights="w", chunk_rows=50)
    np.testing.assert_allclose(model.cv["mean_error"], expected.cv["mean_error"], rtol=1e-6)
    np.testing.assert_allclose(model.predict(data), expected.predict(data), atol=1e-6)
    assert model.n_obs == 119


def test_a_file_too_large_to_hold_is_refused_and_a_table_is_not(tmp_path, monkeypatch):
    table().to_csv(tmp_path / "d.csv", index=False)
    monkeypatch.setattr("lineal.data.passes.MAX_HELD_CELLS", 400)
    for name in ("_STREAM_CELLS", "_MEMORY_CELLS"):
        monkeypatch.setattr(samples, name, 400)
    with pytest.raises(lineal.LimitError, match="hold its rows in memory"):
        lineal.lasso("y ~ x + C(firm)", tmp_path / "d.csv", chunk_rows=50)
    assert lineal.lasso("y ~ x + C(firm)", table(), alphas=3).n_obs == 120


@pytest.mark.parametrize(
    "options", [{"folds": 5, "rule": "1se", "seed": 2}, {"groups": "firm"}, {"folds": "loo", "seed": 1}]
)
def test_the_chosen_alpha_refits_with_the_other_options_left_in_the_call(options):
    chosen = lineal.ridge("y ~ x + z", table(), **options)
    refit = lineal.ridge("y ~ x + z", table(), alpha=chosen.alpha, **options)
    np.testing.assert_allclose(refit.coef, chosen.coef, rtol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_a_duplicate_beside_a_nearly_collinear_pair_does_not_spoil_least_squares(seed, form):
    from lineal.sklearn.least_squares import LinearRegression

    a, b, c, y = np.random.default_rng(seed).standard_normal((4, 40))
    x = np.column_stack([1e-3 * a, 1e-3 * (a + 1e-11 * b), 1e3 * (c + 5), 1e4 * (c + 7)])
    wanted = lineal.fit(x, y).predict(x)
    np.testing.assert_allclose(lineal.ridge(form(x), y, alpha=0, standardize=False).predict(x), wanted, atol=1e-4)
    np.testing.assert_allclose(LinearRegression().fit(form(x), y).predict(x), wanted, atol=1e-4)


def test_held_rows_do_not_fit_the_rounding_noise_of_an_unpenalized_column(monkeypatch):
    a, y = np.random.default_rng(0).standard_normal((2, 40))
    x = np.column_stack([a + 1e4, a])
    monkeypatch.setattr(samples, "most_summed", lambda *_: -1)
    model = lineal.lasso(x, y, alpha=0, unpenalized="x1")
    np.testing.assert_allclose(model.predict(x), lineal.fit(x, y).predict(x), atol=1e-9)


def test_the_one_standard_error_rule_takes_the_largest_alpha_in_reach():
    model = lineal.lasso("y ~ x + z + g + h", table(), rule="1se")
    best = model.cv.sort("mean_error").row(0, named=True)
    assert model.alpha == model.cv.filter(pl.col("mean_error") <= best["mean_error"] + best["std_err"])["alpha"].max()
    assert model.alpha > best["alpha"]


@pytest.mark.parametrize("fit", [lineal.ridge, lineal.lasso, lineal.elastic_net])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_default_alphas_reach_a_good_fit_in_any_units(fit, standardize):
    x = np.random.default_rng(0).standard_normal((200, 2))
    assert fit(x * [1e6, 1e-3], 1e7 * x.sum(axis=1), standardize=standardize).r_squared > 0.9999


def test_unpenalized_terms_keep_their_least_squares_values():
    model = lineal.lasso("y ~ I(x**2) + g + z", table(), alpha=1e3, unpenalized=["g", "I(x^2)"])
    np.testing.assert_allclose(model.coef, [*lineal.fit("y ~ I(x**2) + g", table()).coef, 0], rtol=1e-11)


def test_whole_weights_repeat_rows():
    x, y, _ = arrays()
    w = np.arange(60) % 3
    repeated = lineal.elastic_net(x.repeat(w, axis=0), y.repeat(w), alpha=0.05)
    np.testing.assert_allclose(lineal.elastic_net(x, y, alpha=0.05, weights=w).coef, repeated.coef, rtol=1e-10)


@pytest.mark.parametrize("fit", [lineal.ridge, lineal.lasso])
def test_degenerate_data_gives_the_mean(fit):
    assert fit("y ~ 1", {"y": [1, 2, 6]}).coef.to_dict() == {"Intercept": 3.0}
    assert list(fit([1, 2, 3], [0.1, 0.1, 0.1]).coef) == pytest.approx([0.1, 0], abs=1e-16)
    assert list(fit([5, 5, 5], [1, 2, 6]).coef) == [3, 0]
    assert list(fit([[1, 2]], [4], alpha=1).coef) == [4, 0, 0]
    assert list(fit(np.ones((3, 200)), [1, 2, 6]).coef) == pytest.approx([3] + [0] * 200)


def test_a_saved_model_predicts_and_reads_the_same(tmp_path):
    model = lineal.elastic_net("y ~ x + g", data := table(), unpenalized="x")
    model.save(tmp_path / "m.json")
    loaded = lineal.load(tmp_path / "m.json")
    assert (loaded.to_dict(), repr(loaded)) == (model.to_dict(), repr(model))
    np.testing.assert_array_equal(loaded.predict(data), model.predict(data))
    assert model.r_squared == pytest.approx(model.score(data).r_squared)
    assert "p_value" not in json.dumps(model.to_dict(), allow_nan=False)


def test_a_path_keeps_the_order_of_its_alphas():
    x, y, _ = arrays(p=130)
    path = lineal.path(pd.DataFrame(x).add_prefix("c"), y, alphas=[0.1, 1.0, 0.1, 0.02])
    for alpha, coef in zip([0.1, 1.0, 0.1, 0.02], path.coef, strict=True):
        np.testing.assert_allclose(coef, lineal.lasso(x, y, alpha=alpha).coef, rtol=1e-8)
    assert path.table().columns[:3] == ["alpha", "Intercept", "c0"]


def test_plots_show_the_curve_and_the_paths():
    model = lineal.lasso("y ~ x + z", table(), alphas=[1, 0.1, 0])
    curve = model.plot_cv(Figure().add_subplot()).lines[0]
    np.testing.assert_array_equal(curve.get_ydata(), model.cv["mean_error"])
    for ax in (model.plot_path(Figure().add_subplot()), lineal.path("y ~ x + z", table()).plot(Figure().add_subplot())):
        assert [text.get_text() for text in ax.get_legend().get_texts()][:2] == ["x", "z"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"alpha": -1}, "from 0 up"),
        ({"alpha": "auto"}, 'or "cv"'),
        ({"alpha": float("nan")}, "from 0 up"),
        ({"alpha": 1, "alphas": [1, 2]}, "Leave one out"),
        ({"alpha": 10**400}, "from 0 up"),
        ({"seed": np.arange(3)}, "whole number"),
        ({"folds": [1, 2]}, "folds"),
        ({"alphas": np.ones(10_001)}, "too many"),
        ({"l1_ratio": 2}, "from 0 to 1"),
        ({"folds": 1}, "from 2 up"),
        ({"folds": "loo"}, "for ridge"),
        ({"folds": np.zeros(120)}, "two groups or folds"),
        ({"alphas": [1, -1]}, "from 0 up"),
        ({"unpenalized": "xx"}, "Did you mean `x`"),
        ({"wieghts": "w"}, "Did you mean `weights`"),
        ({"standardize": "no"}, "True or False"),
        ({"max_iter": 0}, "from 1 up"),
        ({"weights": np.arange(120) == 0}, "two folds"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(lineal.LinealError, match=words):
        lineal.elastic_net("y ~ x", table(), **options)


@pytest.mark.parametrize("fit", [lineal.ridge, lineal.lasso, lineal.elastic_net])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("spread", [1e4, 1e7])
def test_the_default_alphas_go_on_while_the_last_is_best(fit, standardize, spread):
    x, z, noise = np.random.default_rng(0).standard_normal((3, 2000))
    data = {"x": spread * x, "z": z, "y": spread * x + 3 * z + noise}
    model = fit("y ~ x + z", data, standardize=standardize)
    assert model.coef["z"] == pytest.approx(lineal.fit("y ~ x + z", data).coef["z"], abs=0.03)
    assert model.mse < 1.05


def peak_memory(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("held", [True, False])
def test_many_levels_are_summed_a_fold_at_a_time_if_the_rows_can_be_held(tmp_path, monkeypatch, held):
    table().to_csv(path := tmp_path / "d.csv", index=False)
    options = {"alphas": ALPHAS[:5], "weights": "w", "chunk_rows": 50}
    expected = lineal.lasso("y ~ x + C(firm) * h", path, **options)
    monkeypatch.setattr(samples, "_FOLD_WIDTH", 8)
    monkeypatch.setattr("lineal.data.passes.MAX_HELD_CELLS", 10**6 * held)
    model = lineal.lasso("y ~ x + C(firm) * h", path, **options)
    np.testing.assert_allclose(model.cv.to_numpy(), expected.cv.to_numpy(), rtol=1e-10)


def test_the_memory_for_many_levels_does_not_grow_with_the_folds(tmp_path):
    table(2100).assign(id=np.arange(2100) % 700).to_csv(path := tmp_path / "d.csv", index=False)
    lineal.ridge("y ~ x + g", path, alphas=[1.0])
    with threadpool_limits(1):
        assert peak_memory(lambda: lineal.ridge("y ~ x + C(id)", path, alphas=[1.0])) < 10 * 16 * 700**2


def test_a_file_of_few_rows_and_many_columns_is_held(tmp_path, monkeypatch):
    x, y, _ = arrays(12, 120)
    pl.DataFrame(x).with_columns(y=y).write_csv(path := tmp_path / "d.csv")
    monkeypatch.setattr(samples, "_SPARSE_CELLS", 100**2)
    monkeypatch.setattr(samples, "summarize", None)
    np.testing.assert_allclose(lineal.ridge("y ~ .", path, alpha=1).coef, lineal.ridge(x, y, alpha=1).coef, rtol=1e-9)


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize("empty", [("a", "u"), ("a", "v"), ("c", "v")])
@pytest.mark.parametrize("options", [{"alpha": 0}, {"alpha": 0.1, "unpenalized": ["g", "h", "g:h"]}])
def test_an_empty_cell_that_no_penalty_settles_is_not_predicted(tmp_path, monkeypatch, options, empty, held):
    data = table()
    absent = ((data.g == empty[0]) & (data.h == empty[1])).to_numpy()
    if held:
        monkeypatch.setattr(samples, "most_summed", lambda *_: -1)
    lineal.lasso("y ~ x + g * h", data[~absent], **options).save(tmp_path / "m.json")
    with pytest.warns(lineal.LinealWarning, match="cannot be estimated"):
        np.testing.assert_array_equal(np.isnan(lineal.load(tmp_path / "m.json").predict(data)), absent)
    assert np.isfinite(lineal.lasso("y ~ x + g * h", data[~absent], alpha=0.1).predict(data)).all()


@pytest.mark.parametrize("seed", range(3))
def test_alphas_that_tie_give_the_largest_in_any_order_of_rows(monkeypatch, seed):
    monkeypatch.setattr(samples, "most_summed", lambda *_: -1)
    rng = np.random.default_rng(seed)
    x, y, w = np.tile(rng.normal(size=6), (48, 1)), rng.normal(size=48), rng.uniform(0.5, 2, 48)
    for options in ({"folds": "loo"}, {"unpenalized": "x1"}, {"rule": "1se"}):
        model = lineal.ridge(x, y, weights=w, alphas=21, **options)
        assert model.alpha == model.cv["alpha"][0]


def test_held_float32_columns_have_the_rank_that_their_precision_shows():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(30, 5)) @ rng.normal(size=(5, 200)), rng.normal(size=30)
    wanted = np.linalg.lstsq(x - x.mean(axis=0), y, rcond=1e-10)[0]
    found = lineal.ridge(x.astype(np.float32), y, alpha=0, standardize=False)
    np.testing.assert_allclose(found.coef[1:], wanted, atol=1e-7)


def test_iterations_do_not_fit_the_rounding_of_offset_columns(monkeypatch):
    monkeypatch.setattr(samples, "most_summed", lambda *_: -1)
    monkeypatch.setattr("lineal.solvers.penalized.working.DENSE_LIMIT", 0)
    monkeypatch.setattr("lineal.solvers.penalized.dual.SPARSE_HEIGHT", 0)
    a, b, y = np.random.default_rng(0).standard_normal((3, 48))
    x = np.column_stack([a, b, a + b])
    wanted = np.linalg.lstsq(x - x.mean(axis=0), y)[0]
    found = lineal.ridge(sparse.csr_array(x + np.array([1e6, 10, 1e4])), y, alpha=0, standardize=False)
    np.testing.assert_allclose(found.coef[1:], wanted, atol=1e-7)
