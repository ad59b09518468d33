"""Runs on every source, continued, saved, drawn and refused."""

import json

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import lineal
from lineal.results import descent_run as entry
from lineal.solvers.descent import sampler
from support import run_lineal, run_python, table

FORMULA = "y ~ x * g + log(z)"
METHODS = ["batch", "sgd", "minibatch"]


@pytest.fixture
def path(tmp_path):
    table(300).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


@pytest.mark.parametrize("method", METHODS)
def test_a_file_in_any_chunks_gives_the_steps_of_the_frame(path, method):
    options = {"method": method, "learning_rate": 0.003, "max_epochs": 3, "tol": None, "weights": "w"}
    wanted = lineal.descend(FORMULA, table(300), **options)
    np.testing.assert_allclose(
        lineal.descend(FORMULA, path, chunk_rows=7, **options)._state.record, wanted._state.record, 1e-10
    )


def test_a_large_file_in_order_gives_the_steps_of_the_frame(path, monkeypatch):
    options = {"method": "minibatch", "learning_rate": 0.01, "max_epochs": 2, "tol": None, "sampling": "sequential"}
    wanted = lineal.descend(FORMULA, table(300), weights="w", **options)
    monkeypatch.setattr(sampler, "HELD_BYTES", 3000)
    np.testing.assert_allclose(
        lineal.descend(FORMULA, path, weights="w", **options)._state.record, wanted._state.record, 1e-10
    )


@pytest.mark.parametrize("sampling", ["shuffle", "replacement"])
@pytest.mark.parametrize(("rate", "near"), [("auto", 1e-7), (lineal.InverseTime(5, 1000), 3e-3)])
def test_a_large_file_sorted_by_its_response_is_still_fitted(tmp_path, monkeypatch, sampling, rate, near):
    frame = table(30_000).sort_values("y")
    frame.to_parquet(path := tmp_path / "sorted.parquet")
    monkeypatch.setattr(sampler, "HELD_BYTES", 200_000)
    options = {"method": "sgd", "sampling": sampling, "learning_rate": rate, "max_epochs": 5, "tol": None}
    run = lineal.descend("y ~ x + z + g", path, **options)
    assert run.n_steps == 150_000
    assert run.score(frame).mse == pytest.approx(lineal.fit("y ~ x + z + g", frame).score(frame).mse, rel=near)


@pytest.mark.parametrize("levels", [1100, 5500])
def test_a_file_with_more_levels_than_moments_allow(tmp_path, levels):
    ids = np.arange(3 * levels) % levels
    frame = pl.DataFrame({"id": [f"k{k}" for k in ids], "y": np.sin(ids) + np.repeat([-1, 0, 1], levels)})
    frame.write_parquet(tmp_path / "ids.parquet")
    run = lineal.descend("y ~ id", tmp_path / "ids.parquet")
    assert run.converged and run.loss == pytest.approx(2 / 3)


@pytest.mark.parametrize("most", [0, 1000], ids=["passes", "moments"])
def test_batch_descent_on_a_cluster_gives_the_local_answer(monkeypatch, most):
    import dask.dataframe as dd
    from distributed import Client

    monkeypatch.setattr(entry, "MOMENT_COLUMNS", most)
    options = {"learning_rate": 0.05, "max_epochs": 3, "tol": None}
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        run = lineal.descend(FORMULA, dd.from_pandas(table(), npartitions=3), **options)
    np.testing.assert_allclose(run._state.record, lineal.descend(FORMULA, table(), **options)._state.record, 1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rate", [0.01, lineal.InverseTime(2, 200)])
def test_a_saved_run_carries_on_where_it_stopped(tmp_path, method, rate):
    options = {"method": method, "learning_rate": rate, "tol": None, "weights": "w"}
    first = lineal.descend(FORMULA, table(), max_epochs=2, **options)
    first.save(tmp_path / "run.json")
    loaded = lineal.load(tmp_path / "run.json")
    assert loaded.history.equals(first.history) and str(loaded) == str(first)
    np.testing.assert_array_equal(loaded.predict(table()), first.predict(table()))
    whole = lineal.descend(FORMULA, table(), max_epochs=5, **options)
    np.testing.assert_allclose(
        loaded.update(table()).update(table(), max_epochs=2)._state.record, whole._state.record, 1e-10
    )
    assert loaded.n_epochs == 2


def test_a_loaded_run_asks_for_its_function_again(tmp_path):
    run = lineal.descend(FORMULA, table(), learning_rate=lambda t: 0.1 / (1 + t), max_epochs=2, tol=None)
    run.save(tmp_path / "run.json")
    loaded = lineal.load(tmp_path / "run.json")
    with pytest.raises(lineal.LinealError, match="learning_rate"):
        loaded.update(table())
    assert loaded.update(table(), learning_rate=run._schedule).history.equals(run.update(table()).history)


@pytest.mark.parametrize("method", METHODS)
def test_automatic_updates_reach_the_fit_to_all_rows(method):
    frame = table(200).sort_values("y")
    run = lineal.descend("y ~ x * z", frame[:1], method=method)
    for start, stop in [(1, 2), (2, 90), (90, 199), (199, 200)]:
        run = run.update(frame[start:stop])
    assert run.converged and run.n_obs == 200
    np.testing.assert_allclose(run.coef, lineal.fit("y ~ x * z", frame).coef, rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_updates_without_moments_remember_earlier_rows(method, monkeypatch):
    monkeypatch.setattr(entry, "MOMENT_COLUMNS", 0)
    rng = np.random.default_rng(0)
    x = rng.normal(5, 2, (2000, 10))
    y = x.sum(axis=1) + rng.standard_normal(2000)
    run = lineal.descend(x[:50], y[:50], method=method)
    for start in range(50, 2000, 50):
        run = run.update(x[start : start + 50], y[start : start + 50])
    assert run.score(x, y).mse < 1.01 * lineal.fit(x, y).score(x, y).mse


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"method": "batch", "batch_size": 10, "sampling": "replacement"}, 1),
        ({"method": "sgd", "batch_size": 10}, 120),
        ({"batch_size": 10}, 12),
        ({"sampling": "sequential"}, 120),
        ({}, 1),
    ],
)
def test_the_method_has_the_last_word_and_otherwise_follows_the_other_options(options, steps):
    assert lineal.descend("y ~ x", table(), learning_rate=0.01, max_epochs=1, tol=None, **options).n_steps == steps


def test_a_misspelt_option_is_matched_with_those_of_descent():
    with pytest.raises(lineal.LinealError, match="Did you mean `max_epochs`"):
        lineal.descend("y ~ x", table(), epochs=5)


def test_a_given_start_is_in_the_original_units():
    best = lineal.fit(FORMULA, table())
    run = lineal.descend(FORMULA, table(), init=best.coef, learning_rate=0.1)
    assert (run.n_epochs, run.converged) == (1, True)
    np.testing.assert_allclose(run.path[0], best.coef, rtol=1e-12)


def test_a_column_named_like_a_field_keeps_both():
    run = lineal.descend("y ~ rate", {"rate": [0, 1, 2], "y": [1, 3, 4]})
    assert run.history.columns == ["epoch", "step", "loss", "rate", "Intercept", "rate_coef"]


@pytest.mark.parametrize(
    "options",
    [
        {"method": "adam"},
        {"batch_size": 0, "method": "minibatch"},
        {"sampling": "sorted", "method": "batch"},
        {"learning_rate": -1},
        {"learning_rate": "fast"},
        {"learning_rate": lambda t: None},
        {"learning_rate": lambda t: "a"},
        {"max_epochs": 0},
        {"tol": float("nan")},
        {"init": [1.0]},
        {"init": "ones"},
        {"seed": -1},
        {"loss": "mae"},
        {"alpha": "cv"},
        {"l1_ratio": 2},
        {"standardize": "no"},
        {"standardize": np.ones(2)},
        {"learning_rate": 10**400},
        {"momentum": 0.9},
    ],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(lineal.LinealError, match=next(iter(options))):
        lineal.descend("y ~ x", table(), **options)


def test_plots_draw_each_history_over_contours_of_the_loss():
    runs = {f"_${method}": lineal.descend("y ~ x + z", table(), method=method) for method in METHODS}
    curves = lineal.plot_loss(runs, against="step", ax=Figure().add_subplot())
    paths = lineal.plot_paths(list(runs.values()), terms=["z", "x"], ax=Figure().add_subplot())
    for run, curve, path in zip(runs.values(), curves.lines, paths.lines, strict=True):
        np.testing.assert_array_equal(curve.get_xydata(), run.step_history.select("step", "loss"))
        np.testing.assert_array_equal(path.get_xydata(), run.step_history.select("z", "x"))
    assert curves.get_legend().texts[0].get_text() == r"_\$batch"
    contours, frame = paths.collections[0], table()
    z, x = contours.get_paths()[6].vertices[0]
    loss = ((runs["_$batch"].coef[0] + x * frame.x + z * frame.z - frame.y) ** 2).mean()
    assert loss == pytest.approx(contours.levels[6], rel=0.01)


def test_the_command_gives_the_functions_run(path, tmp_path):
    flags = "--method minibatch --batch-size 9 --learning-rate 5,500 --tol none --max-epochs 2 --format json"
    result = run_lineal("descend", path, FORMULA, *flags.split(), "--history", tmp_path / "h.csv")
    options = {"batch_size": 9, "learning_rate": lineal.InverseTime(5, 500), "tol": None, "max_epochs": 2}
    wanted = lineal.descend(FORMULA, path, method="minibatch", **options)
    assert json.loads(result.stdout) == wanted.to_dict()
    assert pl.read_csv(tmp_path / "h.csv").equals(wanted.history)


def test_standard_input_serves_stochastic_descent(path):
    options = FORMULA, "--method", "sgd", "--max-epochs", 2, "--format", "json"
    piped = run_lineal("descend", "-", *options, input=path.read_text())
    assert json.loads(piped.stdout)["coef"] == json.loads(run_lineal("descend", path, *options).stdout)["coef"]


def test_small_runs_do_not_load_numba():
    code = (
        "import lineal, sys\nfor m in 'batch', 'sgd': lineal.descend(range(50), [k % 7 for k in range(50)], method=m)"
    )
    assert run_python(code + "\nprint('numba' in sys.modules)") == "False\n"


@pytest.mark.parametrize("rate", ["auto", 0.1])
@pytest.mark.parametrize("formula", [FORMULA, "y ~ 0 + g + center(x)"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_converged_penalised_run_equals_the_elastic_net(formula, l1_ratio, rate):
    options = {"alpha": 0.1, "l1_ratio": l1_ratio, "weights": "w"}
    run = lineal.descend(formula, table(), learning_rate=rate, tol=1e-15, max_epochs=100_000, **options)
    assert run.converged
    np.testing.assert_allclose(run.coef, lineal.elastic_net(formula, table(), **options).coef, atol=1e-5)


def assert_unknown(run, data, absent):
    with pytest.warns(lineal.LinealWarning, match="cannot be estimated"):
        np.testing.assert_array_equal(np.isnan(run.predict(data)), absent)


@pytest.mark.parametrize("most", [0, 1000], ids=["passes", "moments"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("formula", "g", "h"), [("x + g * h", "a", "u"), ("x + g * h", "c", "v"), ("0 + x:g:h", "b", "u")]
)
def test_an_empty_cell_is_not_predicted(tmp_path, monkeypatch, formula, g, h, method, most):
    duckdb = pytest.importorskip("duckdb")
    monkeypatch.setattr(entry, "MOMENT_COLUMNS", most)
    monkeypatch.setattr(sampler, "HELD_BYTES", 3000)
    data = table()
    absent = ((data.g == g) & (data.h == h)).to_numpy()
    data[~absent].to_csv(path := tmp_path / "d.csv", index=False)
    lineal.descend(f"y ~ {formula}", path, method=method, weights="w").save(tmp_path / "run.json")
    run = lineal.load(tmp_path / "run.json")
    assert_unknown(run, data, absent)
    in_sql = duckdb.from_df(data).select(f"({run.to_sql()}) IS NULL").fetchall()
    np.testing.assert_array_equal(np.ravel(in_sql), absent)
    assert_unknown(run.update(data[~absent][:40]), data, absent)
    assert np.isfinite(run.update(data).predict(data)).all()


@pytest.mark.parametrize("most", [0, 1000], ids=["passes", "moments"])
@pytest.mark.parametrize("method", METHODS)
def test_a_sparse_column_that_no_row_filled_is_not_predicted_without_a_penalty(monkeypatch, method, most):
    monkeypatch.setattr(entry, "MOMENT_COLUMNS", most)
    x, y = sparse.csr_array(np.eye(4)[np.arange(40) % 4, 1:]), np.sin(np.arange(40))
    absent = np.arange(40) % 4 == 2
    assert_unknown(lineal.descend(x[~absent], y[~absent], method=method), x, absent)
    assert np.isfinite(lineal.descend(x[~absent], y[~absent], method=method, alpha=0.1).predict(x)).all()


def test_empty_cells_are_found_among_more_columns_than_moments_allow():
    rng = np.random.default_rng(0)
    g, h = np.divmod(np.arange(34 * 34), 34)
    cells, absent = pl.DataFrame({"g": g, "h": h}), rng.random(len(g)) < 0.1
    data = cells[np.flatnonzero(~absent).repeat(rng.integers(1, 6, (~absent).sum()))]
    data = data.with_columns(y=rng.normal(size=len(data)))
    assert_unknown(lineal.descend("y ~ C(g) * C(h)", data, max_epochs=2, tol=None), cells, absent)


@pytest.mark.parametrize("seed", range(4))
def test_rounding_does_not_decide_a_run_at_the_limit_of_stability(seed, either_mode):
    x, y = np.random.default_rng(seed).normal(3, 2, (2, 30))
    with pytest.warns(lineal.LinealWarning, match="did not converge"):
        assert lineal.descend(x, y, learning_rate=1.0).stop_reason == "stalled"
