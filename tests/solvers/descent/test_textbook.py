"""At an explicit rate, every iterate is that of a plain NumPy loop."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import lineal
from lineal.kernels import compiling
from lineal.results import descent_run as entry
from lineal.solvers.descent import sampler, stepper
from support import table

SIZES = {"batch": None, "sgd": 1, "minibatch": 7}


def data(n=40, p=3, seed=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(0.5, 1, (n, p))
    return x, 2 + x @ rng.normal(size=p) + rng.normal(size=n)


def loop(
    x, y, rate, size, epochs, *, sampling="shuffle", loss="mse", init="zeros", w=None, alpha=0, l1_ratio=0, steps=False
):
    """Theta at the start and after each epoch or step, as a student would compute it."""
    rng, n, t = np.random.default_rng(0), len(y), 0
    x, w = np.column_stack([np.ones(n), x]), np.ones(n) if w is None else w
    theta = rng.standard_normal(x.shape[1]) if init == "random" else np.zeros(x.shape[1])
    path, slopes = [theta], np.arange(len(theta)) > 0
    for _ in range(epochs):
        order = np.arange(n)
        if size and sampling != "sequential":
            order = rng.permutation(n) if sampling == "shuffle" else [rng.integers(n) for _ in range(n)]
        for start in range(0, n, size or n):
            i = order[start : start + (size or n)]
            eta, m = rate(t) if callable(rate) else rate, len(i)
            gain = {"mse": 2, "half_mse": 1, "half_sse": m * w.mean()}[loss]
            gradient = x[i].T @ (w[i] * (x[i] @ theta - y[i])) / (m * w.mean())
            theta = theta - eta * gain * (gradient + alpha * (1 - l1_ratio) * slopes * theta)
            theta = np.sign(theta) * np.maximum(np.abs(theta) - eta * gain * alpha * l1_ratio * slopes, 0)
            t += 1
            if steps or start + m == n:
                path.append(theta)
    return np.array(path)


def run(x, y, rate, method, epochs, **options):
    options = {"standardize": False, "tol": None, "batch_size": SIZES[method], **options}
    return lineal.descend(x, y, method=method, learning_rate=rate, max_epochs=epochs, **options)


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-11)


@pytest.mark.parametrize("rate", [0.004, lineal.InverseTime(0.5, 100), lambda t: 0.005 / math.sqrt(1 + t)])
@pytest.mark.parametrize("loss", ["mse", "half_mse", "half_sse"])
@pytest.mark.parametrize("method", SIZES)
def test_iterates_and_losses_equal_a_plain_loop(method, loss, rate, either_mode):
    x, y = data()
    for sampling in [None] if method == "batch" else ["shuffle", "replacement", "sequential"]:
        found = run(x, y, rate, method, 4, loss=loss, sampling=sampling, init="random")
        path = loop(x, y, rate, SIZES[method], 4, loss=loss, sampling=sampling, init="random")
        assert_close(found.path, path)
        squares = ((path[:, :1] + path[:, 1:] @ x.T - y) ** 2).sum(axis=1)
        divisor = {"mse": len(y), "half_mse": 2 * len(y), "half_sse": 2}[loss]
        np.testing.assert_allclose(found.history["loss"], squares / divisor, rtol=1e-12)


@pytest.mark.parametrize("loss", ["mse", "half_mse", "half_sse"])
@pytest.mark.parametrize("method", SIZES)
def test_every_step_and_its_penalised_loss_equal_a_plain_loop(method, loss, either_mode, monkeypatch):
    monkeypatch.setattr(stepper, "_CALL_CELLS", 200)
    (x, y), w, rate = data(), np.linspace(0.5, 3, 40), lineal.InverseTime(0.5, 100)
    options = {"loss": loss, "alpha": 0.2, "l1_ratio": 0.4}
    found = run(x, y, rate, method, 3, weights=w, **options).step_history
    path = loop(x, y, rate, SIZES[method], 3, w=w, steps=True, **options)
    assert_close(found[:, 4:], path)
    penalty = 0.2 * (0.4 * np.abs(path[:, 1:]) + 0.3 * path[:, 1:] ** 2).sum(axis=1)
    half = (path[:, :1] + path[:, 1:] @ x.T - y) ** 2 @ w / (2 * w.sum()) + penalty
    np.testing.assert_allclose(found["loss"], half * {"mse": 2, "half_mse": 1, "half_sse": w.sum()}[loss], rtol=1e-12)
    steps = np.arange(len(path))
    assert_close(found["step"], steps)
    assert_close(found["epoch"], np.ceil(3 * steps / steps[-1]))
    assert_close(found["rate"][1:], rate(steps[:-1]))


@given(
    st.sampled_from(list(SIZES)),
    st.sampled_from(["mse", "half_mse", "half_sse"]),
    st.sampled_from([0.0, 0.4, 1.0]),
    st.sampled_from([2, 20, 150, 1100]),
    st.booleans(),
)
def test_weights_penalties_and_sparse_rows_equal_a_plain_loop(method, loss, l1_ratio, p, is_sparse):
    x, y = data(30, p)
    x[:, 1:] *= np.random.default_rng(2).random((30, p - 1)) < 0.1
    w, options = np.linspace(0.5, 3, 30), {"loss": loss, "alpha": 0.2, "l1_ratio": l1_ratio}
    found = run(sparse.csr_array(x) if is_sparse else x, y, 0.001, method, 3, weights=w, **options)
    assert_close(found.coef, loop(x, y, 0.001, SIZES[method], 3, w=w, **options)[-1])


@pytest.mark.parametrize("alpha", [40.0, 50.0, 60.0])
def test_a_ridge_that_wipes_or_flips_sparse_coefficients_stays_exact(alpha):
    x, y = sparse.random_array((300, 150), density=0.02, rng=0, format="csr"), data(300)[1]
    assert_close(run(x, y, 0.01, "sgd", 2, alpha=alpha).coef, loop(x.toarray(), y, 0.01, 1, 2, alpha=alpha)[-1])


@pytest.mark.parametrize("method", SIZES)
def test_standardising_is_the_same_loop_on_standardised_columns(method):
    frame = table(60)
    x = np.column_stack([frame.x, frame.g == "b", frame.g == "c", np.log(frame.z)])
    theta = loop((x - x.mean(0)) / x.std(0), frame.y.to_numpy(), 0.01, SIZES[method], 3, init="random")[-1]
    slopes = theta[1:] / x.std(0)
    found = run("y ~ x + g + log(z)", frame, 0.01, method, 3, standardize=True, init="random")
    assert_close(found.coef, [theta[0] - x.mean(0) @ slopes, *slopes])


@pytest.mark.parametrize("layout", [np.asfortranarray, np.float32, lambda x: x[::-1].copy()[::-1], np.int8])
def test_any_array_layout_and_missing_rows_give_the_same_steps(layout):
    x, y = data(50, 18)
    x, y[[3, 20]] = np.round(2 * x), np.nan
    kept = ~np.isnan(y)
    assert_close(run(layout(x), y, 0.001, "minibatch", 2).path, loop(x[kept], y[kept], 0.001, 7, 2))


def test_orders_drawn_ahead_and_short_calls_change_nothing(monkeypatch):
    monkeypatch.setattr(sampler, "_DRAW_AHEAD", 1)
    monkeypatch.setattr(stepper, "_CALL_CELLS", 150)
    x, y = data()
    assert_close(run(x, y, 0.01, "minibatch", 2).update(x, y).path, loop(x, y, 0.01, 7, 3))


def test_batch_steps_by_passes_equal_those_from_moments(monkeypatch):
    frame, options = table(), {"weights": "w", "standardize": True, "chunk_rows": 25}
    wanted = run("y ~ g * x + z", frame, 0.05, "batch", 9, **options)
    monkeypatch.setattr(entry, "MOMENT_COLUMNS", 0)
    assert_close(run("y ~ g * x + z", frame, 0.05, "batch", 9, **options)._state.record, wanted._state.record)


@pytest.mark.parametrize("rate", [lambda t: 0.01 / (1 + t) ** 0.5, lambda t: 0.01 if t < 3000 else 0.001])
def test_long_schedules_are_right_whether_or_not_they_take_arrays(rate):
    x, y = data(5000, 1)
    assert_close(run(x, y, rate, "sgd", 1).path, loop(x, y, rate, 1, 1))


@pytest.mark.parametrize("rate", ["auto", 0.01])
@pytest.mark.parametrize("method", SIZES)
def test_a_seed_repeats_a_run_bit_for_bit_compiled_or_not(method, rate, monkeypatch):
    records = []
    for mode in ("interpreted", "compiled"):
        monkeypatch.setattr(compiling, "MODE", mode)
        records.append(
            run("y ~ x * g + z", table(), rate, method, 3, standardize=True, init="random", seed=5)._state.record
        )
    np.testing.assert_array_equal(*records)


@pytest.mark.parametrize("method", SIZES)
@pytest.mark.parametrize("loss", ["mse", "half_sse"])
def test_divergence_raises_and_names_a_rate_that_is_stable(method, loss):
    x, y = data()
    with pytest.raises(lineal.DivergenceError) as error:
        run(100 * x, y, 0.1, method, 500, loss=loss)
    stable = run(100 * x, y, float(re.search(r"rate of (\S+)", str(error.value))[1]), method, 50, loss=loss)
    assert stable.loss < stable.history["loss"][0]


def test_a_rate_just_past_the_limit_raises_and_one_just_inside_does_not():
    x, y = data()
    design = np.column_stack([np.ones(40), x])
    limit = 1 / np.linalg.eigvalsh(design.T @ design / 40)[-1]
    assert run(x, y, 0.99 * limit, "batch", 5000, tol=1e-10).converged
    with pytest.raises(lineal.DivergenceError):
        run(x, y, 1.01 * limit, "batch", 50)


def test_thresholds_stop_at_the_first_small_change():
    x, y = data()
    losses = run(x, y, 0.1, "batch", 500).history["loss"].to_numpy()
    changes = -np.diff(losses)
    relative, absolute = run(x, y, 0.1, "batch", 500, tol=1e-7), run(x, y, 0.1, "batch", 500, tol=1e-8, atol=1e-11)
    assert (relative.stop_reason, relative.n_epochs) == ("tol", 1 + np.argmax(changes <= 1e-7 * losses[1:]))
    assert (absolute.stop_reason, absolute.n_epochs) == ("atol", 1 + np.argmax(changes <= 1e-11))
    assert run(x, 1e-6 * y, 0.1, "batch", 500, tol=1e-7).n_epochs == relative.n_epochs


@pytest.mark.parametrize("method", SIZES)
def test_a_rate_too_small_to_move_is_not_taken_for_convergence(method):
    with pytest.warns(lineal.LinealWarning, match="short of its minimum"):
        found = run(*data(), 1e-13, method, 100, tol=1e-8)
    assert (found.converged, found.stop_reason) == (False, "stalled")


def test_the_history_of_a_long_run_is_short_and_ends_at_the_last_epoch():
    found = run(*data(20, 1), lineal.InverseTime(5, 500), "batch", 1_000_003)
    epochs = found.history["epoch"].to_numpy()
    assert len(epochs) < 2500 and epochs[-1] == 1_000_003 and (np.diff(epochs) > 0).all()
    assert epochs[:1000].tolist() == list(range(1000))
    np.testing.assert_allclose(found.history["rate"], 5 / (np.maximum(epochs - 1, 0) + 500))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("method", ["sgd", "minibatch"])
def test_rows_gathered_from_columns_give_the_steps_of_a_plain_loop(method, dtype, either_mode, monkeypatch):
    monkeypatch.setattr(sampler, "_GATHERED_SHARE", 0.5)
    monkeypatch.setattr(sampler, "_LEAST_GATHERED", 0)
    (x, y), w = data(300, 6), np.linspace(0.5, 3, 300)
    x, y[[3, 20]] = np.asfortranarray(x, dtype), np.nan
    kept = ~np.isnan(y)
    wanted = loop(x[kept], y[kept], 0.001, SIZES[method], 2, w=w[kept], sampling="replacement")
    assert_close(run(x, y, 0.001, method, 2, weights=w, sampling="replacement").path, wanted)


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_rows_are_read_as_they_are_stored(index, either_mode):
    """With repeated columns, stored zeros, columns out of order, and one that is often filled."""
    rng, y = np.random.default_rng(0), data(60)[1]
    columns, values = rng.integers(1100, size=(60, 5)), rng.integers(-2, 3, 300).astype(float)
    columns[:, 1], columns[:, 3] = 7, columns[:, 0]
    x = sparse.csr_array((values, columns.ravel(), 5 * np.arange(61)), shape=(60, 1100))
    x.indices, x.indptr = x.indices.astype(index), x.indptr.astype(index)
    found, wanted = run(x, y, 0.001, "sgd", 2), loop(x.toarray(), y, 0.001, 1, 2)[-1]
    assert_close(found.coef, wanted)
    assert_close(found.loss, np.mean((wanted[0] + x @ wanted[1:] - y) ** 2))
