import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lineal
from lineal.errors import LinealWarning
from support import table

DATA = table().set_axis([f"row {k % 100}" for k in range(120)]).rename_axis("id")


def test_residuals_are_the_response_less_the_prediction_for_every_row(tmp_path):
    data = DATA.assign(x=DATA.x.where(DATA.firm > 0), y=DATA.y.where(DATA.firm < 11))
    data.to_csv(tmp_path / "d.csv")
    for model in (lineal.fit("y ~ x * g + offset(z)", data, weights="w"), lineal.ridge("y ~ x + g", data, alpha=1)):
        expected = (data.y - model.predict(data)).rename("residual")
        pd.testing.assert_series_equal(model.residuals(data), expected)
        for source in (pl.from_pandas(data), tmp_path / "d.csv"):
            found = model.residuals(source, chunk_rows=50)
            assert type(found) is np.ndarray
            assert_allclose(found, expected)


def test_rows_outside_the_fits_where_have_no_residual():
    model = lineal.fit("y ~ x + g", DATA, where="g != 'c' & z > 2")
    found = model.residuals(DATA)
    assert found.count() == model.n_obs
    assert_allclose((found**2).sum(), model.rss)
    assert model.residuals(DATA.drop(columns="z"), unseen="nan").count() == (DATA.g != "c").sum()


def test_a_residual_that_aliasing_decides_is_undefined():
    empty = (DATA.g == "a") & (DATA.h == "v")
    with pytest.warns(LinealWarning, match="aliased"):
        assert lineal.fit("y ~ g * h", DATA[~empty]).residuals(DATA).isna().equals(empty)


def test_array_models_have_residuals():
    x, y = DATA[["x", "z"]], DATA.y
    expected = lineal.fit("y ~ x + z", DATA).residuals(DATA)
    pd.testing.assert_series_equal(lineal.fit(x, y).residuals(x, y), expected)
    assert_allclose(lineal.fit(x.to_numpy(), y).residuals(x.to_numpy(), y.to_numpy()), expected)


def test_tables_of_rows_reach_pandas_with_the_datas_index():
    model = lineal.fit("y ~ x + g", DATA)
    assert type(model.predict(DATA)) is np.ndarray
    for rows in (model.predict(DATA, interval="confidence"), model.diagnose(DATA).rows):
        pd.testing.assert_index_equal(rows.to_pandas().index, DATA.index)
        assert isinstance(rows.sort(rows.columns[0]).to_pandas().index, pd.RangeIndex)
    assert len(model.predict(DATA.iloc[0], interval="confidence").to_pandas()) == 1
