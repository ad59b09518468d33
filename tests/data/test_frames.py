"""Tables and vectors as users hand them over: rows, scalars, mixed objects, indexes and narrow types."""

import tracemalloc

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import lineal
from lineal.kernels.threads import CORES
from support import assert_same_fit, table

DATA = table()


def test_a_row_of_a_frame_is_matched_by_name():
    for model in (lineal.fit(DATA[["x", "z"]], DATA.y), lineal.fit("y ~ x + z", DATA)):
        assert model.predict(DATA.iloc[3][["z", "x"]]) == model.predict(DATA)[3]


def test_a_named_series_is_a_column_of_that_name():
    model = lineal.fit(DATA.x, DATA.y)
    assert_same_fit(model, by_formula := lineal.fit("y ~ x", DATA))
    for new in (DATA, DATA.x, DATA.x.to_numpy()):
        np.testing.assert_allclose(model.predict(new), by_formula.predict(DATA.x))


def test_single_values_in_a_dict_stand_for_every_row():
    model = lineal.fit("y ~ x + g", DATA)
    expected = model.predict({"x": [1.0, 2.0], "g": ["b", "b"]})
    assert model.predict({"x": [1.0, 2.0], "g": "b"}).tolist() == expected.tolist()
    assert model.predict({"x": 1.0, "g": "b"}).tolist() == expected[:1].tolist()


def test_a_model_of_an_array_says_why_it_cannot_match_names():
    with pytest.raises(lineal.DataError, match="fitted to an array"):
        lineal.fit(DATA[["x", "z"]].to_numpy(), DATA.y).predict(DATA[["z", "x"]])


def test_weights_are_aligned_with_a_dict_of_series():
    part = DATA[5:]
    model = lineal.fit("y ~ x", {"y": part.y, "x": part.x}, weights=part.w.sort_values())
    assert_same_fit(model, lineal.fit("y ~ x", part, weights="w"))


def test_indexes_of_different_depths_are_refused():
    with pytest.raises(lineal.DataError, match="index"):
        lineal.fit("y ~ x", DATA.set_index(["g", "h"]), weights=DATA.w)


@pytest.mark.parametrize("data", [DATA, pl.from_pandas(DATA)], ids=["pandas", "polars"])
def test_a_frame_of_one_column_serves_as_a_vector(data):
    model = lineal.fit(data[["x", "g"]], data[["y"]], weights=data[["w"]])
    assert_same_fit(model, lineal.fit("y ~ x + g", DATA, weights="w"))


@pytest.mark.parametrize("gap", [None, pd.NA, pd.NaT, np.nan, np.float32("nan")], ids=repr)
def test_every_mark_of_a_missing_value_drops_its_row(gap):
    columns = DATA.to_dict("list")
    columns["x"][0] = columns["g"][1] = gap
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for data in (columns, records):
        assert_same_fit(lineal.fit("y ~ x + g", data), lineal.fit("y ~ x + g", DATA[2:]))
    assert lineal.fit(np.array(columns["x"], object), DATA.y).n_obs == len(DATA) - 1


def test_numpy_and_python_numbers_mix_exactly():
    ids = [np.int64(2**60), 2**60 + 1, 2**60, 2**60 + 1]
    assert lineal.fit("y ~ C(id)", {"y": [1, 2, 1, 2], "id": ids}).rank == 2
    assert lineal.fit("y ~ b", {"y": [3, 1, 3], "b": [np.True_, False, True]}).coef["b"] == 2


def test_dates_are_the_same_levels_in_a_frame_and_a_file(tmp_path):
    data, path = DATA.assign(day=pd.to_datetime("2020-01-01") + pd.to_timedelta(DATA.firm, "D")), tmp_path / "a.csv"
    data.to_csv(path, index=False)
    for first, second in [(data, path), (path, data)]:
        model = lineal.fit("y ~ C(day)", first)
        assert model.predict(second).tolist() == model.predict(first).tolist()
        assert_same_fit(model.update(second), model.update(first))


def test_a_float32_sum_is_aliased_in_every_source():
    data = DATA[["x", "z", "y"]].astype("float32").assign(total=lambda one: one.x + one.z)
    for source in (data, pl.from_pandas(data).lazy(), dd.from_pandas(data, npartitions=2)):
        assert lineal.fit("y ~ x + z + total", source).aliased == ["total"]
    x = data[["x", "z", "total"]].to_numpy()
    assert lineal.fit(sparse.csr_array(x), data.y).aliased == ["x3"]
    assert lineal.fit(x, data.y, chunk_rows=7).aliased == ["x3"]


def test_narrow_weights_are_not_converted_whole():
    x = np.random.default_rng(0).normal(size=(2, 4_000_000))
    weights = np.ones(x.shape[1], np.int8)
    lineal.fit(*x, weights=weights)
    tracemalloc.start()
    lineal.fit(*x, weights=weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (CORES + 1) * 5 * 2**20


def test_only_predict_suggests_its_option_for_a_new_level():
    model, new = lineal.descend("y ~ g", DATA), DATA.assign(g="q")
    for method in (model.score, model.update):
        with pytest.raises(lineal.DataError, match=r"`q`.*refit"):
            method(new)
    with pytest.raises(lineal.DataError, match='unseen="nan"'):
        model.predict(new)


def test_a_vector_of_labels_is_called_by_its_option():
    with pytest.raises(lineal.DataError, match=r"\(groups\)"):
        lineal.lasso("y ~ x", DATA, groups=[1, 2, 3, 4])
    with pytest.raises(lineal.DataError, match=r"\(cluster\)"):
        lineal.fit("y ~ x", DATA, cluster=[1, 2, 3, 4])


def test_a_sparse_matrix_that_is_also_a_dict_is_a_matrix():
    x = DATA[["x", "z"]].to_numpy()
    assert_same_fit(lineal.fit(sparse.dok_array(x), DATA.y), lineal.fit(x, DATA.y))


def test_a_shuffled_series_beside_a_dask_frame_is_refused():
    shuffled = DATA.sample(frac=0.5, random_state=0)
    with pytest.raises(lineal.DataError, match="index of `y`"):
        lineal.fit(dd.from_pandas(shuffled[["x"]], npartitions=2), shuffled.y)


def test_dask_series_and_numbered_columns_are_matched_by_name():
    frame = dd.from_pandas(DATA, npartitions=2)
    np.testing.assert_allclose(lineal.fit(frame.x, frame.y).predict(frame.x), lineal.fit("y ~ x", DATA).predict(DATA))
    numbered = frame[["x", "z"]].rename(columns={"x": 0, "z": 1})
    model = lineal.fit(numbered, frame.y)
    assert model.score(numbered[[1, 0]], frame.y).r_squared == pytest.approx(model.r_squared)


def test_a_dask_column_that_starts_empty_is_typed_by_its_first_values():
    data = DATA.assign(g=DATA.g.astype(object).where(DATA.index >= 60, None))
    with dask.config.set({"dataframe.convert-string": False}):
        assert_same_fit(lineal.fit("y ~ g", dd.from_pandas(data, npartitions=4)), lineal.fit("y ~ g", data))


def test_a_dot_leaves_out_the_indexes_that_pandas_wrote(tmp_path):
    DATA[["y", "x"]].to_csv(path := tmp_path / "a.csv")
    pd.read_csv(path).to_csv(path)
    frame = pd.read_csv(path)
    assert "Unnamed: 0.1" in frame
    for data in (path, frame, pl.read_csv(path), dd.from_pandas(frame, npartitions=2)):
        assert lineal.fit("y ~ .", data).coef.keys() == ["Intercept", "x"]
    assert lineal.fit(frame.drop(columns="y"), frame.y).coef.keys() == ["Intercept", "x"]
