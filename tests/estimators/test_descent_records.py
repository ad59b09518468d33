"""The record of each step, the validation loss, and descent on every kind of term."""

import json
import math

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import lineal
from lineal.data import open_rows
from lineal.data.folds import by_share
from lineal.results import descent_run as entry
from lineal.solvers.descent import sampler
from lineal.sources import ReadOptions
from support import run_lineal, table

METHODS = ["batch", "sgd", "minibatch"]
FORMULA = "y ~ x + g"
TRAIN, TEST = table(100), table(40, seed=1)
SHORT = {"learning_rate": 0.002, "max_epochs": 3, "tol": None}


def squares(history, frame, weights=1.0):
    """The weighted sum of squares of `FORMULA` at each row of a history."""
    x = np.column_stack([np.ones(len(frame)), frame.x, frame.g == "b", frame.g == "c"])
    return ((history[:, -4:].to_numpy() @ x.T - frame.y.to_numpy()) ** 2 * np.asarray(weights)).sum(axis=1)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-10, atol=1e-12)


def test_a_long_run_keeps_its_first_steps_and_then_its_epochs():
    run = lineal.descend(FORMULA, table(3000), method="sgd", **SHORT)
    assert run.step_history["step"].to_list() == [*range(5001), 6000, 9000]
    assert run.step_history.filter(pl.col("step") % 3000 == 0).equals(run.history)


def test_steps_carry_on_through_a_file_and_an_update(tmp_path):
    options = {"method": "minibatch", "sampling": "sequential", **SHORT}
    lineal.descend(FORMULA, TRAIN, **options).save(tmp_path / "m.json")
    both = lineal.load(tmp_path / "m.json").update(TRAIN, max_epochs=2)
    assert_close(both.step_history, lineal.descend(FORMULA, TRAIN, **options | {"max_epochs": 5}).step_history)


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x + I(x + z / 50)"])
def test_automatic_steps_are_noisy_and_close_in_on_the_fit(formula):
    run = lineal.descend(formula, TRAIN, method="sgd")
    loss = run.step_history["loss"].to_numpy()
    assert len(loss) == run.n_steps + 1
    assert (np.diff(loss[:200]) > 0).any()
    np.testing.assert_allclose(loss[-100:], run.loss, rtol=1e-6)


@pytest.mark.parametrize("rate", [0.002, "auto"])
@pytest.mark.parametrize("loss", ["mse", "half_mse", "half_sse"])
@pytest.mark.parametrize("method", METHODS)
def test_the_validation_loss_is_that_of_each_iterate_and_changes_nothing(method, loss, rate):
    options = SHORT | {"method": method, "loss": loss, "learning_rate": rate, "alpha": 0.1, "weights": "w"}
    run, plain = (lineal.descend(FORMULA, TRAIN, validation=held, **options) for held in (TEST, None))
    history, divisor = run.step_history, {"mse": TEST.w.sum(), "half_mse": 2 * TEST.w.sum(), "half_sse": 2}[loss]
    assert_close(history["validation_loss"], squares(history, TEST, TEST.w) / divisor)
    assert history.drop("validation_loss").equals(plain.step_history)
    assert (run.validation_loss, plain.validation_loss) == (history["validation_loss"][-1], None)


def held_out(share, seed):
    """Which of 100 rows a fraction takes."""
    rows = open_rows(FORMULA, TRAIN, ReadOptions())
    return by_share(rows, share, seed).assign(next(rows.blocks())) == 0


def test_a_fraction_holds_out_the_rows_that_cross_validation_does():
    run = lineal.descend(FORMULA, TRAIN, validation=0.25, seed=5, tol=1e-16)
    assert run.n_obs == 75
    assert run.validation_loss == pytest.approx(lineal.cross_validate(FORMULA, TRAIN, holdout=0.25, seed=5).rmse ** 2)


@pytest.mark.parametrize("method", METHODS)
def test_a_fraction_equals_splitting_by_hand_from_every_source(method, tmp_path, monkeypatch):
    frame, held = TRAIN.copy(), held_out(0.2, 3)
    frame.loc[np.flatnonzero(held)[4], "g"], frame.loc[::9, "x"] = "A", np.nan
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    options = {"method": method, "seed": 3, "weights": "w", "where": "z > 1.2", "sampling": "sequential", **SHORT}
    wanted = lineal.descend(FORMULA, frame[~held], validation=frame[held], **options)
    monkeypatch.setattr(sampler, "HELD_BYTES", 2000)
    for source, reading in ((frame, {}), (path, {"chunk_rows": 3}), (dd.from_pandas(frame, 3), {})):
        run = lineal.descend(FORMULA, source, validation=0.2, **options, **reading)
        assert_close(run.step_history, wanted.step_history)
        assert run.n_obs == wanted.n_obs
        assert "leaves out 1 row with a level" in str(run)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("most", [1000, 1])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array, da.from_array])
def test_arrays_narrow_and_wide_are_split_or_take_a_pair(method, most, kind, monkeypatch):
    monkeypatch.setattr(entry, "MOMENT_COLUMNS", most)
    x, y, w, held = *(TRAIN[name].to_numpy() for name in (["x", "z"], "y", "w")), held_out(0.3, 0)
    run = lineal.descend(kind(x), y, weights=w, validation=0.3, method=method, **SHORT)
    other = kind(x[held]), y[held], w[held]
    wanted = lineal.descend(x[~held], y[~held], weights=w[~held], validation=other, method=method, **SHORT)
    assert_close(run.step_history, wanted.step_history)
    assert_close(run.validation_loss, np.average((run.predict(x) - y)[held] ** 2, weights=w[held]))
    assert math.isnan(run.update(x, y, weights=w).validation_loss) == (most == 1)


def test_validation_rows_are_saved_kept_by_an_update_and_can_be_replaced(tmp_path):
    first = lineal.descend(FORMULA, TRAIN, method="sgd", validation=TEST, **SHORT)
    first.save(tmp_path / "m.json")
    loaded, more = lineal.load(tmp_path / "m.json"), table(50, seed=2)
    assert (str(loaded), loaded.to_dict()) == (str(first), first.to_dict())
    history = loaded.update(more).step_history
    assert_close(history["validation_loss"], squares(history, TEST) / 40)
    late = lineal.descend(FORMULA, TRAIN, method="sgd", **SHORT).update(more, validation=TRAIN)
    assert late.history["validation_loss"].is_nan().to_list() == [True] * 4 + [False]
    assert_close(late.validation_loss, late.score(TRAIN).mse)
    loaded.update(more, validation=0.2).save(tmp_path / "m.json")
    assert lineal.load(tmp_path / "m.json").n_obs == 140


def test_the_validation_loss_is_dashed_beside_the_training_loss():
    run = lineal.descend(FORMULA, TRAIN, validation=TEST[:2], **SHORT)
    ax = lineal.plot_loss(run, ax=Figure().add_subplot())
    assert [text.get_text() for text in ax.get_legend().texts] == ["batch, training", "batch, validation"]
    assert_close(ax.lines[1].get_ydata(), squares(run.history, TEST[:2]) / 2)


@pytest.mark.parametrize("validation", [0, 1, 1.5, True, math.nan, (1, 2, 3, 4), "absent.csv", TEST[["x"]], TEST[:0]])
def test_bad_validation_rows_are_refused_by_name(validation):
    with pytest.raises(lineal.LinealError, match="validation"):
        lineal.descend(FORMULA, TRAIN, validation=validation)


def test_the_command_validates_writes_every_step_and_spares_the_validation_file(tmp_path):
    TRAIN.to_csv(data := tmp_path / "train.csv", index=False, sep=";")
    TEST.to_parquet(test := tmp_path / "test.parquet")
    flags = "--separator ; --method sgd --loss half_mse --learning-rate 0.002 --max-epochs 3 --tol none --format json"
    command = ["descend", data, FORMULA, *flags.split(), "--every-step", "--validation"]
    for text, held in ((test, TEST), ("0.2", 0.2)):
        result = run_lineal(*command, text, "--history", tmp_path / "h.csv")
        wanted = lineal.descend(FORMULA, TRAIN, method="sgd", loss="half_mse", validation=held, **SHORT)
        assert_close(json.loads(result.stdout)["validation_loss"], wanted.validation_loss)
        assert_close(pl.read_csv(tmp_path / "h.csv"), wanted.step_history)
    assert "is an input" in run_lineal(*command, test, "--history", test).stderr


@pytest.mark.parametrize("way", ["held", "spilled", "wide"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ ns(x, df=3) + bs(z, df=4) + offset(log(z))",
        "y ~ x * C(g, Sum) + C(h, Sum) + C(firm, Sum)",
        "y ~ cut(z, 3) + I(x > 3 & h == 'u') + pmax(x - 2, 0) + I(x**2)",
    ],
)
def test_every_kind_of_term_under_where_reaches_the_fit(formula, method, way, tmp_path, monkeypatch):
    table(300).sort_values("firm").to_parquet(path := tmp_path / "data.parquet")
    monkeypatch.setattr(
        *{"wide": (entry, "MOMENT_COLUMNS", 1)}.get(way, (sampler, "HELD_BYTES", 9000 if way == "spilled" else 10**7))
    )
    options = {"where": "year > 2001", "weights": "w", "chunk_rows": 160}
    source = table(300) if way == "wide" else path
    run = lineal.descend(formula, source, method=method, tol=1e-14, validation=TEST, **options)
    fit = lineal.fit(formula, path, **options)
    np.testing.assert_allclose(run.coef, fit.coef, atol=1e-4)
    assert run.n_obs == fit.n_obs
    assert_close(run.validation_loss, run.score(TEST, unseen="nan", **options).mse)


def test_an_update_keeps_the_condition_the_offset_and_the_coding():
    formula, more = "y ~ x + C(g, Sum) + offset(z)", table(80, seed=2)
    run = lineal.descend(formula, TRAIN, method="sgd", where="h == 'u'", tol=1e-14).update(more)
    fit = lineal.fit(formula, TRAIN, where="h == 'u'").update(more)
    np.testing.assert_allclose(run.predict(TEST), fit.predict(TEST), atol=1e-5)
    assert (run.n_obs, run.r_squared) == (fit.n_obs, pytest.approx(fit.r_squared))


@pytest.mark.parametrize("first", [("y ~ x", TRAIN), (TRAIN[["x"]], TRAIN.y)])
def test_a_missing_value_code_that_an_update_brings_is_remembered(first, tmp_path):
    more = {"x": [1.0, -999, 3], "y": [2.0, 3, 4]}
    lineal.descend(*first).update(more, na="-999").save(tmp_path / "m.json")
    run = lineal.load(tmp_path / "m.json")
    assert np.isnan(run.predict(more)).tolist() == [False, True, False]
    assert run.update(more).n_obs == 104


def test_a_date_order_that_an_update_brings_is_remembered():
    run = lineal.descend("y ~ day", {"day": ["2024-01-01", "2024-01-20", "2024-03-01"], "y": [1, 2, 5]})
    run = run.update({"day": ["01/02/2024"], "y": [3]}, date_order="dmy")
    assert run.predict({"day": ["03/04/2024"]}) == run.predict({"day": ["2024-04-03"]})
