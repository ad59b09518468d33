import numpy as np
import pytest

import lineal
from support import assert_same_fit, table


@pytest.mark.parametrize("formula", ["y ~ x * g + h", "y ~ 0 + g:h + log(z)", "y ~ x + z"])
def test_an_update_equals_a_refit_even_with_a_new_reference_level(formula, tmp_path):
    data = table().sort_values("g", ascending=False)
    data.iloc[[2, 110], 0] = np.nan
    lineal.fit(formula, data[:30], weights="w").save(tmp_path / "m.json")
    old = lineal.load(tmp_path / "m.json")
    updated, refit = old.update(data[30:70]).update(data[70:]), lineal.fit(formula, data, weights="w")
    assert_same_fit(updated, refit, rtol=1e-14)
    assert str(updated.summary()) == str(refit.summary())
    np.testing.assert_allclose(updated.predict(data, interval="confidence"), refit.predict(data, interval="confidence"))
    assert old.n_obs <= 30


def test_an_aliased_column_comes_back_once_new_rows_separate_it():
    x, y = np.array([[1, 2], [2, 4], [3, 6], [4, 1], [5, 3.0]]), np.array([1, 3, 2, 5, 4.0])
    old = lineal.fit(x[:3], y[:3])
    assert old.aliased == ["x2"]
    assert_same_fit(old.update(x[3:], y[3:]), lineal.fit(x, y))
    assert_same_fit(old.update({"x1": x[3:, 0], "x2": x[3:, 1], "y": y[3:]}), lineal.fit(x, y))


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ scale(x)", {}, "depend on all"),
        ("y ~ x", {"cov": "HC1"}, "old rows"),
        ("y ~ x", {"weights": np.ones(120)}, "weights"),
    ],
)
def test_an_update_that_cannot_be_exact_is_refused(formula, options, words):
    with pytest.raises(lineal.LinealError, match=words):
        lineal.fit(formula, table(), **options).update(table(seed=1))
