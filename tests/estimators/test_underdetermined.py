"""Least squares where the rows cannot settle every coefficient."""

import numpy as np
import pytest
from scipy import sparse

import lineal
from lineal.estimators import samples
from lineal.sklearn import LinearRegression


def test_few_rows_of_many_columns_are_refused_with_advice_that_works():
    x = np.random.default_rng(0).standard_normal((50, 10_000))
    with pytest.raises(lineal.LimitError, match="Use `ridge`"):
        lineal.fit(x, x[:, 0])
    assert lineal.ridge(x, x[:, 0], alpha=1).converged


@pytest.mark.parametrize(("offsets", "kind"), [([1e6, 10, 1e4], "f8"), ([0, 0, 0], "f4")])
def test_lsmr_does_not_fit_the_rounding_of_collinear_columns(monkeypatch, offsets, kind):
    monkeypatch.setattr(samples, "most_summed", lambda *_: -1)
    a, b, y = np.random.default_rng(0).standard_normal((3, 48))
    x = np.column_stack([a, b, a + b])
    found = LinearRegression().fit(sparse.csr_array((x + offsets).astype(kind)), y)
    np.testing.assert_allclose(found.coef_, np.linalg.lstsq(x - x.mean(axis=0), y)[0], atol=1e-7)
