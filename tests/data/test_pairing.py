"""Rows of `X` meet their own `y`, weights and clusters, though Dask may order them anew each time that it computes."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import lineal
from support import assert_same_fit, table

DATA = table(600).assign(key=np.random.default_rng(0).permutation(600))
FRAME = dd.from_pandas(DATA, npartitions=4)
OTHER = dd.from_pandas(pd.DataFrame({"key": range(600), "extra": 1}), npartitions=3)
SHUFFLED = {
    "merge": FRAME.merge(OTHER, on="key", broadcast=False),
    "sort_values": FRAME.sort_values("firm"),
    "set_index": FRAME.set_index("year"),
}


@pytest.fixture(params=SHUFFLED)
def frame(request):
    return SHUFFLED[request.param]


def test_columns_of_a_shuffled_frame_stay_paired(frame):
    model = lineal.fit(frame[["x", "z"]], frame["y"], weights=frame.w, cluster=frame.firm)
    assert_same_fit(model, lineal.fit("y ~ x + z", DATA, weights="w", cluster="firm"))


def test_they_stay_paired_in_every_job():
    frame, model = SHUFFLED["merge"], lineal.fit(DATA[["x", "z"]], DATA.y)
    x, y = frame[["x", "z"]], frame.y
    assert model.score(x, y).r_squared == pytest.approx(model.r_squared)
    np.testing.assert_allclose(model.update(x, y).coef, model.coef)
    np.testing.assert_allclose(lineal.descend(x, y).coef, model.coef, rtol=1e-5)
    np.testing.assert_allclose(lineal.lasso(x, y, alpha=0.1).coef, lineal.lasso("y ~ x + z", DATA, alpha=0.1).coef)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda frame: (frame[["x"]].to_dask_array(lengths=True), frame.y.to_dask_array(lengths=True)),
        lambda frame: (frame[["x"]], frame.y.compute().to_numpy()),
        lambda frame: (frame[["x"]].compute(), frame.y),
        lambda frame: (frame[["x"]].compute().to_numpy(), frame.y),
        lambda frame: ("y ~ x", {"x": frame.x, "y": frame.y}),
    ],
    ids=["arrays", "numpy y", "pandas X", "numpy X", "dict"],
)
def test_columns_that_are_shuffled_apart_are_refused_until_persisted(arguments, frame):
    with pytest.raises(lineal.DataError, match=r"shuffles.*persist"):
        lineal.fit(*arguments(frame))
    np.testing.assert_allclose(lineal.fit(*arguments(frame.persist())).coef, lineal.fit("y ~ x", DATA).coef)


def test_a_result_for_each_row_needs_rows_that_keep_their_order(frame):
    model = lineal.fit("y ~ x", DATA)
    with pytest.raises(lineal.DataError, match=r"shuffles.*persist"):
        model.predict(frame)
    frame = frame.persist()
    np.testing.assert_allclose(model.predict(frame), model.predict(frame.compute()))


def test_a_dask_response_is_aligned_with_pandas_predictors_by_index():
    y = dd.from_pandas(DATA.y.sample(frac=1, random_state=0), npartitions=3, sort=False)
    assert_same_fit(lineal.fit(DATA[["x"]], y), lineal.fit("y ~ x", DATA))
    with pytest.raises(lineal.DataError, match="index of `y`"):
        lineal.fit(FRAME[["x"]], y)


def test_a_lazy_frame_is_not_paired_with_a_vector():
    with pytest.raises(lineal.DataError, match="with a formula"):
        lineal.fit(pl.from_pandas(DATA).lazy().select("x"), DATA.y)


@pytest.mark.parametrize("form", [pd.Series, list, pd.Categorical])
def test_text_clusters_with_gaps_can_stand_beside_dask_predictors(form):
    ids = form(DATA.g.where(DATA.z > 2))
    expected = lineal.fit("y ~ x", DATA.assign(g=DATA.g.where(DATA.z > 2)), cluster="g")
    for x in (FRAME[["x"]], FRAME.x.to_dask_array(lengths=True)):
        np.testing.assert_allclose(lineal.fit(x, DATA.y.tolist(), cluster=ids).std_err, expected.std_err)
